"""`ksharp drop`."""

from collections.abc import Iterator

import click

from ksharp.cli.options import Command, with_settings
from ksharp.cli.pin import timeout_option
from ksharp.errors import KsharpError
from ksharp.kafka.store import KafkaStore, open_store
from ksharp.limits import MAX_MODEL_NAME_BYTES
from ksharp.names import Names
from ksharp.pipeline.commands import Commander
from ksharp.roles.recovery import later_tiers
from ksharp.settings.connection import ConnectionSettings
from ksharp.text import duration_text


@click.command(cls=Command)
@click.option("--model", required=True, help="The model to erase.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
@timeout_option
@with_settings(connection=ConnectionSettings)
def drop(model: str, yes: bool, timeout_s: float, connection: ConnectionSettings) -> None:
    """Erase a model, with its centers and history.

    Stop its records first: any that the workers have yet to read start it afresh.
    """
    if len(model.encode(errors="replace")) > MAX_MODEL_NAME_BYTES or not _is_text(model):
        raise click.UsageError(f"A model's name is text of at most {MAX_MODEL_NAME_BYTES} bytes.")
    store, names = open_store(connection), connection.names
    commander = Commander(store, names, timeout_s)
    remains = list(_remains(store, names))
    if not yes:
        click.confirm(f"Erase model {model!r} from {names.pipeline} for good?", abort=True)
    version = commander.send("drop", model)
    click.echo(
        f"Erased model {model!r}, last at version {version}, from the state, centers and history.\n"
        "Its place is free, and a later record of it would start it afresh. What may remain:"
    )
    width = max(len(topic) for topic, _ in remains)
    for topic, fate in remains:
        click.echo(f"  {topic:{width}}  {fate}")


def _is_text(argument: str) -> bool:
    return argument.encode(errors="replace").decode() == argument


def _remains(store: KafkaStore, names: Names) -> Iterator[tuple[str, str]]:
    """Each topic that may still hold something of a model, with what and for how long."""
    yield names.vectors, "its records, which ksharp never deletes"
    for topic in (*map(names.tier_input, later_tiers(store, names)), names.summaries):
        yield topic, f"means and samples, {_retention(store, topic) or 'until they are merged'}"
    retained = {
        names.rejects: "rejected records",
        names.labels: "keys, labels and kept fields",
        names.outliers: "outlying records",
        names.events: "centers and examples",
    }
    for topic in filter(store.has_topic, retained):
        yield topic, f"{retained[topic]}, {_retention(store, topic) or 'for ever'}"
    compacted = names.state, names.centers, names.history, names.progress
    for topic in filter(store.has_topic, compacted):
        roll_ms = _setting(store, topic, "segment.ms")
        due = f" ({duration_text(roll_ms / 1000)} or more)" if roll_ms else ""
        yield topic, f"old values, until compacted{due}"


def _retention(store: KafkaStore, topic: str) -> str | None:
    """None if the topic has none."""
    if (retention_ms := _setting(store, topic, "retention.ms")) is None:
        return "for the topic's retention"
    if retention_ms < 0:
        return None
    return f"for its retention of {duration_text(retention_ms / 1000)}"


def _setting(store: KafkaStore, topic: str, name: str) -> int | None:
    try:
        value = store.topic_config(topic).get(name)
    except KsharpError:  # this user may not ask
        return None
    return int(value) if value else None

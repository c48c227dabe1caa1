"""`ksharp drop`."""

import click

from ksharp.cli.options import Command, with_settings
from ksharp.cli.pin import timeout_option
from ksharp.kafka.store import open_store
from ksharp.limits import MAX_MODEL_NAME_BYTES
from ksharp.pipeline.commands import Commander
from ksharp.pipeline.erasure import remains
from ksharp.settings.connection import ConnectionSettings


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
    if not yes:
        click.confirm(f"Erase model {model!r} from {names.pipeline} for good?", abort=True)
    version = commander.send("drop", model)
    click.echo(
        f"Erased model {model!r}, last at version {version}, from the state, centers and history.\n"
        "Its place is free, and a later record of it would start it afresh.\n"
        "If the merger keeps running, the brokers' disks hold no more than this:"
    )
    fates = dict(remains(store, names))
    width = max(map(len, fates))
    for topic, fate in fates.items():
        click.echo(f"  {topic:{width}}  {fate}")


def _is_text(argument: str) -> bool:
    return argument.encode(errors="replace").decode() == argument

"""`ksharp name`."""

import click

from ksharp.cli.options import Command, with_settings
from ksharp.cli.pin import only_document, sole_model_option, timeout_option
from ksharp.core.model.names import Name, checked_name
from ksharp.errors import KsharpError
from ksharp.kafka.store import open_store
from ksharp.pipeline.commands import Commander
from ksharp.pipeline.history import PastResults
from ksharp.settings.connection import ConnectionSettings
from ksharp.stored.codec import MAX_INTEGER


@click.command(cls=Command)
@click.argument("text", default="")
@click.option(
    "--cluster",
    "cluster_id",
    type=click.IntRange(0, MAX_INTEGER),
    metavar="ID",
    required=True,
    help="The cluster's id, as `ksharp centers` shows it.",
)
@sole_model_option
@timeout_option
@with_settings(connection=ConnectionSettings)
def name(
    text: str, cluster_id: int, model: str | None, timeout_s: float, connection: ConnectionSettings
) -> None:
    """Name a cluster. With no TEXT, take the name back.

    The name stays with the id. If the cluster retires, it moves to the main successor.
    """
    try:
        text = checked_name(text)
    except KsharpError as error:
        raise click.UsageError(f"TEXT: {error}.") from None
    store, names = open_store(connection), connection.names
    commander = Commander(store, names, timeout_s)
    model = only_document(PastResults(store.stable(), names, model).in_use, model, names).model
    commander.send("name", model, Name(cluster_id, text))
    outcome = f"is now called {text!r}" if text else "has its automatic name again"
    click.echo(f"Cluster {cluster_id} of model {model!r} {outcome}.")

"""`ksharp centers`."""

import json
from contextlib import suppress
from itertools import chain
from pathlib import Path
from threading import Event

import click

from ksharp.cli.options import Command, with_settings
from ksharp.errors import KsharpError
from ksharp.files import save_centers
from ksharp.kafka.store import open_store
from ksharp.pipeline.inspect import CentersReader
from ksharp.report.terminal import centers_table, show
from ksharp.settings.connection import ConnectionSettings
from ksharp.topics.centers import Document


@click.command(cls=Command)
@click.option("--follow", "-f", is_flag=True, help="Wait for each new result, until Ctrl-C.")
@click.option("--json", "as_json", is_flag=True, help="Print each centers document on one line.")
@click.option("--model", help="Only this model.")
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also save the centers, as .json, .csv or .npy.",
)
@with_settings(connection=ConnectionSettings)
def centers(
    follow: bool,
    as_json: bool,
    model: str | None,
    output: Path | None,
    connection: ConnectionSettings,
) -> None:
    """Show a pipeline's latest centers."""
    if follow and output:
        raise click.UsageError("--output saves one result. Drop it, or --follow.")
    names = connection.names
    reader = CentersReader(open_store(connection), names)
    latest = [document for document in reader.latest() if model in (None, document["model"])]
    if not (latest or follow):
        of_model = "" if model is None else f" of model {model!r}"
        raise KsharpError(
            f"No centers{of_model} yet in {names.centers}. Check --topic and --name, and that a "
            "worker and a merger are running; --follow waits."
        )
    if output:
        save_centers(latest, output)
    with suppress(KeyboardInterrupt):
        for document in chain(latest, reader.follow(Event()) if follow else ()):
            if model in (None, document["model"]):
                _show(document, as_json)


def _show(document: Document, as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps(document))
    else:
        show(centers_table(document))

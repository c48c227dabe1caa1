"""`ksharp centers`."""

from contextlib import suppress
from pathlib import Path
from threading import Event

import click

from ksharp.cli.options import Command, with_settings
from ksharp.errors import KsharpError
from ksharp.files import save_centers
from ksharp.kafka.store import open_store
from ksharp.pipeline.history import PastResults
from ksharp.pipeline.inspect import CentersReader
from ksharp.report.terminal import show_centers
from ksharp.settings.connection import ConnectionSettings
from ksharp.settings.define import FILE, Moment

version_option = click.option(
    "--version", type=click.IntRange(min=1), help="A past result, by its version."
)
at_option = click.option(
    "--at", "at_ms", type=Moment(), help="The result as of an age such as 24h, or a date and time."
)


@click.command(cls=Command)
@click.option("--follow", "-f", is_flag=True, help="Wait for each new result, until Ctrl-C.")
@click.option("--json", "as_json", is_flag=True, help="Print each centers document on one line.")
@click.option("--model", help="Only this model.")
@version_option
@at_option
@click.option(
    "--output", "-o", type=FILE, help="Also save the centers, as .json, .csv, .npz or .npy."
)
@with_settings(connection=ConnectionSettings)
def centers(
    follow: bool,
    as_json: bool,
    model: str | None,
    version: int | None,
    at_ms: int | None,
    output: Path | None,
    connection: ConnectionSettings,
) -> None:
    """Show a pipeline's centers: those in use, or a past result."""
    if sum(map(bool, (follow, version, at_ms))) > 1:
        raise click.UsageError("Give only one of --follow, --version and --at.")
    if follow and output:
        raise click.UsageError("--output saves one result. Drop it, or --follow.")
    store, names = open_store(connection), connection.names
    reader = CentersReader(store, names, baselines=bool(output))
    if version:
        latest = PastResults(store.stable(), names, model).version(version)
    elif at_ms:
        latest = PastResults(store.stable(), names, model).at(at_ms)
    else:
        latest = [document for document in reader.latest() if model in (None, document.model)]
    if not (latest or follow):
        of_model = "" if model is None else f" of model {model!r}"
        raise KsharpError(
            f"No centers{of_model} yet in {names.centers}. Check --topic and --name, and that a "
            "worker and a merger are running; --follow waits."
        )
    if output:
        save_centers(latest, output)
    with suppress(KeyboardInterrupt):
        for document in latest:
            show_centers(document, as_json)
        for update in reader.follow(Event()) if follow else ():
            if update.parts and model in (None, update.model):
                show_centers(update.document(), as_json)

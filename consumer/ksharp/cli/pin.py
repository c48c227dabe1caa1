"""`ksharp pin` and `ksharp unpin`."""

from pathlib import Path

import click
from msgspec import UNSET

from ksharp.cli.centers import at_option, version_option
from ksharp.cli.options import Command, with_settings
from ksharp.errors import KsharpError
from ksharp.files.documents import read_for_model
from ksharp.kafka.store import open_store
from ksharp.names import Names
from ksharp.pipeline.commands import Commander
from ksharp.pipeline.history import PastResults
from ksharp.settings.connection import ConnectionSettings
from ksharp.settings.define import EXISTING_FILE, Duration
from ksharp.stored.document import Document, load_centers
from ksharp.text import printable

timeout_option = click.option(
    "--timeout",
    "timeout_s",
    type=Duration(),
    default="60s",
    show_default=True,
    help="How long to wait for the merger.",
)
sole_model_option = click.option("--model", help="Which model, if there are several.")


@click.command(cls=Command)
@click.argument("path", metavar="[FILE]", required=False, type=EXISTING_FILE)
@version_option
@at_option
@sole_model_option
@timeout_option
@with_settings(connection=ConnectionSettings)
def pin(
    path: Path | None,
    version: int | None,
    at_ms: int | None,
    model: str | None,
    timeout_s: float,
    connection: ConnectionSettings,
) -> None:
    """Freeze the centers that labellers and clients use.

    They are a past result, those in FILE, or by default the newest. The merger goes on learning.
    """
    if sum(choice is not None for choice in (path, version, at_ms)) > 1:
        raise click.UsageError("Give only one of FILE, --version and --at.")
    store, names = open_store(connection), connection.names
    commander = Commander(store, names, timeout_s)
    past = PastResults(store.stable(), names, model)
    in_use = only_document(past.in_use, model, names)
    if path:
        document = read_for_model(path, load_centers(in_use).space, in_use.model)
        if document.baselines:  # The pipeline's own go on learning, and are used.
            document.baselines.parts = UNSET
    elif version:
        [document] = past.version(version)
    elif at_ms:
        [document] = past.at(at_ms)
    else:
        document = next(past.learned(in_use.model), in_use)
    pinned = commander.send("pin-file" if path else "pin", in_use.model, document)
    what = f"{printable(str(path))}, as version {pinned}" if path else f"version {pinned}"
    click.echo(
        f"Pinned model {in_use.model!r} to {what}. It was at version {in_use.version}.\n"
        "Labellers and clients use the pin until `ksharp unpin`. The merger goes on learning."
    )


@click.command(cls=Command)
@sole_model_option
@timeout_option
@with_settings(connection=ConnectionSettings)
def unpin(model: str | None, timeout_s: float, connection: ConnectionSettings) -> None:
    """Let labellers and clients use the newest centers again."""
    commander = Commander(open_store(connection), connection.names, timeout_s)
    pinned = [one.model for one in commander.status.pins]
    if model is None and not pinned:
        click.echo("No model is pinned, so nothing has changed.")
        return
    if model is None and len(pinned) > 1:
        raise KsharpError(f"Several models are pinned, such as {pinned[0]!r}. Give --model.")
    model = pinned[0] if model is None else model
    version = commander.send("unpin", model)
    click.echo(
        f"Unpinned model {model!r} from version {version}. "
        "Labellers and clients use its newest result."
    )


def only_document(documents: dict[str, Document], model: str | None, names: Names) -> Document:
    if len(documents) > 1:
        raise KsharpError(f"There are several models, such as {min(documents)!r}. Give --model.")
    if not documents:
        of_model = "" if model is None else f" of model {model!r}"
        raise KsharpError(
            f"No centers{of_model} in {names.centers}. `ksharp centers` shows the models. To begin "
            "from a file, start the merger with --init."
        )
    return next(iter(documents.values()))

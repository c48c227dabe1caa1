"""`ksharp report`: one model as an HTML page, saved or served."""

import signal
import sys
from pathlib import Path
from threading import Event

import click

from ksharp.cli.options import Command, files_argument, model_option, with_files_or_pipeline
from ksharp.errors import MissingTopicError, NoResultError, needs_extra
from ksharp.files.saving import check_destination, write_file
from ksharp.offline.reporting import LiveReport, subject_of_files, subject_of_pipeline
from ksharp.offline.study import read_pipeline
from ksharp.report.contents import contents_of
from ksharp.report.live import live_application
from ksharp.report.page import chart_library, render_page
from ksharp.settings.algorithm import AlgorithmSettings, with_default_k
from ksharp.settings.connection import ConnectionSettings
from ksharp.settings.define import FILE
from ksharp.settings.files import FileSettings
from ksharp.settings.model import ModelSettings

_ALGORITHM = with_default_k(
    None, "Number of clusters, or auto. Files need it; a pipeline has its own."
)


@click.command(cls=Command)
@files_argument
@click.option(
    "-o",
    "--output",
    type=FILE,
    default="ksharp-report.html",
    show_default=True,
    help="The page to write.",
)
@click.option(
    "--serve", is_flag=True, help="Serve a pipeline's report, live, instead of saving it."
)
@click.option(
    "--listen",
    "address",  # not `listen`, which a --config file may open to all for the services' metrics
    default="127.0.0.1:8484",
    show_default=True,
    help="HOST:PORT for --serve. Port 0 picks one. The page has no login.",
)
@model_option
@with_files_or_pipeline(_ALGORITHM)
def report(
    paths: tuple[Path, ...],
    output: Path,
    serve: bool,
    address: str,
    wanted_model: str | None,
    threads: int | None,
    algorithm: AlgorithmSettings,
    model: ModelSettings,
    files: FileSettings,
    connection: ConnectionSettings,
) -> None:
    """Write an HTML report on the clusters.

    It makes one pass over the FILEs, or reads the state of the pipeline on --topic.
    """
    with needs_extra("report", "`ksharp report`"):
        chart_library()
    if serve:
        if paths:
            raise click.UsageError("--serve follows a pipeline. Give its --topic, and no FILE.")
        _serve(LiveReport(connection, algorithm, wanted_model), wanted_model, address)
        return
    if output.suffix in (".json", ".csv", ".npz", ".npy"):  # as in a command copied from `fit`
        raise click.UsageError(
            f"The report is HTML, and {output} is a name for centers. Use .html."
        )
    check_destination(output, paths)
    if not paths:
        subject = subject_of_pipeline(
            read_pipeline(connection), connection, algorithm, wanted_model
        )
    elif algorithm.k:
        subject = subject_of_files(paths, files, model, algorithm, threads, wanted_model)
    else:
        raise click.UsageError("A report on files needs -k: a number, or auto.")
    write_file(output, render_page(contents_of(subject)))
    click.echo(output)


def _serve(live: LiveReport, wanted_model: str | None, listen: str) -> None:
    from ksharp.ops.server import listening

    try:
        live.contents(wanted_model)  # so that a wrong setting shows here, and not in a browser
    except (MissingTopicError, NoResultError) as error:  # It may start with its pipeline.
        click.echo(f"{error} The page will show the first result.", err=True)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(0))
    with listening(listen, live_application(live.contents)) as bound:
        host, port = bound
        click.echo(f"http://{f'[{host}]' if ':' in host else host}:{port}/")
        Event().wait()

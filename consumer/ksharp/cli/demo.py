"""`ksharp demo`."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, get_args

import click
from msgspec import structs
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar

from ksharp.cli.options import Command, with_settings
from ksharp.core.kernels.loops import log_kernels
from ksharp.core.space import Metric
from ksharp.errors import KsharpError
from ksharp.files import VectorFiles, open_vectors
from ksharp.pipeline import demo_fleet
from ksharp.pipeline.demo import WORKERS, Demo, DemoStatus
from ksharp.report.incidents import incident_lines
from ksharp.report.reading import tell, tell_what_was_read
from ksharp.report.terminal import centers_table, show
from ksharp.settings.algorithm import AlgorithmSettings, k_setting
from ksharp.settings.connection import ConnectionSettings
from ksharp.settings.files import FileSettings
from ksharp.settings.input import InputSettings
from ksharp.settings.model import ModelSettings
from ksharp.settings.pipeline import PipelineSettings
from ksharp.settings.service import ServiceSettings
from ksharp.stored.document import Document
from ksharp.threads import limit_threads

_FILE_K = 8
_LEAST_OUTLIERS = 5  # of an incident, as for the alert; shorter runs are mostly chance
_CONNECTION = ConnectionSettings(topic="vectors")
_SERVICE = ServiceSettings(flush_interval_s=0.5, emit_interval_s=0.5, outliers=99.9)


@dataclass(frozen=True, kw_only=True)
class _DemoAlgorithm(AlgorithmSettings):
    k: int | Literal["auto"] = k_setting(
        None, f"Number of clusters, or auto. By default auto, or {_FILE_K} for files."
    )


@click.command(cls=Command)
@click.argument("paths", metavar="[FILE]...", nargs=-1, type=click.Path(path_type=Path))
@click.option(
    "--metric",
    type=click.Choice(get_args(Metric)),
    default="euclidean",
    help="Distance to use for files.",
)
@with_settings(algorithm=_DemoAlgorithm, files=FileSettings)
def demo(
    paths: tuple[Path, ...], metric: Metric, algorithm: AlgorithmSettings, files: FileSettings
) -> None:
    """Run the pipeline on an embedded broker.

    It finds the kinds of host and the faults in a made-up fleet, or clusters your files' rows.
    """
    beside = files.weight_column, files.time_column, files.model_column, files.text_column
    if any(beside) or files.keep:
        raise click.UsageError("The demo sends vectors alone. `ksharp fit` takes other columns.")
    if not paths and metric != "euclidean":
        raise click.UsageError("--metric is for a FILE. The made-up readings are Euclidean.")
    log_kernels()
    limit_threads(1)  # the roles share this process's cores
    if paths:
        _cluster(open_vectors(paths, files), metric, replace(algorithm, k=algorithm.k or _FILE_K))
    else:
        _watch_fleet(replace(algorithm, k=algorithm.k or "auto"))


def _cluster(source: VectorFiles, metric: Metric, algorithm: AlgorithmSettings) -> None:
    model = ModelSettings(dim=source.dim, metric=metric)
    pipeline = Demo(PipelineSettings(_CONNECTION, algorithm, model, InputSettings(), _SERVICE))
    tell(f"Sending your rows through {WORKERS} workers and a merger.")
    last = _watch(pipeline.run(source.vectors()))
    tell_what_was_read(source)
    # The records were bare vectors, so the merger does not know the columns' names.
    document = structs.replace(_result(last), columns=list(source.columns))
    show(centers_table(document, news=False))
    _account(last)


def _watch_fleet(algorithm: AlgorithmSettings) -> None:
    model, input = demo_fleet.MODEL, demo_fleet.INPUT
    pipeline = Demo(PipelineSettings(_CONNECTION, algorithm, model, input, _SERVICE))
    records = list(demo_fleet.readings(algorithm.seed))
    click.echo(
        f"Streaming {demo_fleet.DAYS} days of readings from {len(demo_fleet.HOSTS)} made-up hosts "
        f"through an embedded broker, such as\n{records[0].decode()}"
    )
    pipeline.preload(records)
    last = _watch(pipeline.run())
    document = _result(last)
    click.secho(f"\nClusters: {len(document.clusters)}, named by what stands out", bold=True)
    for cluster in document.clusters:
        click.echo(f"{cluster.weight / document.weight:4.0%}  {cluster.name}")
    incidents = [one for one in pipeline.incidents() if one.count >= _LEAST_OUTLIERS]
    click.secho(f"\nIncidents: {len(incidents)}, where a host left its own pattern", bold=True)
    click.echo("\n".join([*incident_lines(incidents), ""]))
    _account(last)


def _result(last: DemoStatus) -> Document:
    if last.document is None:
        raise KsharpError(f"None of the {last.sent:,} rows holds a vector that can be clustered.")
    return last.document


def _account(last: DemoStatus) -> None:
    click.echo(f"Sent {last.sent:,}, counted {last.counted:,}, rejected {last.rejected:,}.")
    if last.counted + last.rejected != last.sent:
        raise KsharpError("The counts differ. The embedded broker does not guarantee delivery.")


def _watch(statuses: Generator[DemoStatus, None, None]) -> DemoStatus:
    """On a terminal, a table that settles; elsewhere, a line for each result."""
    console = Console(stderr=True)
    shown = None
    live = Live(console=console, transient=True, redirect_stdout=False)
    with closing(statuses), live:  # closing stops the threads, on Ctrl-C too
        for status in statuses:
            document = status.document
            if console.is_terminal:
                live.update(_picture(status))
            elif document and document is not shown:
                shown = document
                console.print(f"{_counts(status)}, cost at most {document.cost_bound:.6g}")
    return status


def _picture(status: DemoStatus) -> RenderableType:
    bar = ProgressBar(status.sent or None, status.counted + status.rejected, width=40)
    table = centers_table(status.document, news=False) if status.document else ""
    return Group(_counts(status), bar, "", table)


def _counts(status: DemoStatus) -> str:
    return f"Counted {status.counted:,} of {status.sent:,} sent"

"""`ksharp demo`."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

import click
import numpy as np
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar

from ksharp.cli.options import Command, with_settings
from ksharp.core.arrays import Float32s
from ksharp.core.space import Metric
from ksharp.errors import KsharpError
from ksharp.files import open_vectors
from ksharp.report.reading import tell_what_was_read
from ksharp.report.terminal import centers_table, show
from ksharp.settings.algorithm import AlgorithmSettings, k_setting
from ksharp.settings.connection import ConnectionSettings
from ksharp.settings.files import FileSettings
from ksharp.settings.input import InputSettings
from ksharp.settings.model import ModelSettings
from ksharp.settings.pipeline import PipelineSettings
from ksharp.settings.service import ServiceSettings

if TYPE_CHECKING:
    from ksharp.pipeline.demo import DemoStatus

_BLOBS = 8
_DIM = 3
_BATCHES = 60
_BATCH_ROWS = 5000


@dataclass(frozen=True, kw_only=True)
class _DemoAlgorithm(AlgorithmSettings):
    k: int | Literal["auto"] = k_setting(_BLOBS)


@click.command(cls=Command)
@click.argument("paths", metavar="[FILE]...", nargs=-1, type=click.Path(path_type=Path))
@click.option(
    "--metric", type=click.Choice(get_args(Metric)), default="euclidean", help="Distance to use."
)
@with_settings(algorithm=_DemoAlgorithm, files=FileSettings)
def demo(
    paths: tuple[Path, ...], metric: Metric, algorithm: AlgorithmSettings, files: FileSettings
) -> None:
    """Run the pipeline on an embedded broker.

    It clusters generated data, or the rows of your files.
    """
    from ksharp.pipeline.demo import WORKERS, Demo
    from ksharp.threads import limit_threads

    beside = files.weight_column, files.time_column, files.model_column, files.text_column
    if any(beside) or files.keep:
        raise click.UsageError("The demo sends vectors alone. `ksharp fit` takes other columns.")
    source = open_vectors(paths, files) if paths else None
    settings = PipelineSettings(
        ConnectionSettings(topic="vectors"),
        algorithm,
        ModelSettings(dim=source.dim if source else _DIM, metric=metric),
        InputSettings(),
        ServiceSettings(flush_interval_s=0.5, emit_interval_s=0.5),
    )
    limit_threads(1)  # the roles share this process's cores
    origin = "your rows" if source else f"points from {_BLOBS} blobs"
    click.echo(f"Sending {origin} through {WORKERS} workers and a merger.", err=True)
    batches = source.vectors() if source else _blobs(algorithm.seed)
    with closing(Demo(settings).run(batches)) as statuses:  # stops its threads, on Ctrl-C too
        last = _watch(statuses)
    if source:
        tell_what_was_read(source)
    if last.document is None:
        raise KsharpError(f"None of the {last.sent:,} rows holds a vector that can be clustered.")
    show(centers_table(last.document, news=False))
    click.echo(f"Sent {last.sent:,}, counted {last.counted:,}, rejected {last.rejected:,}.")
    if last.counted + last.rejected != last.sent:
        raise KsharpError("The counts differ. The embedded broker does not guarantee delivery.")


def _watch(statuses: Iterator["DemoStatus"]) -> "DemoStatus":
    """On a terminal, a table that settles; elsewhere, a line for each result."""
    console = Console(stderr=True)
    shown = None
    with Live(console=console, transient=True, redirect_stdout=False) as live:
        for status in statuses:
            document = status.document
            if console.is_terminal:
                live.update(_picture(status))
            elif document and document is not shown:
                shown = document
                console.print(f"{_counts(status)}, cost at most {document.cost_bound:.6g}")
    return status


def _picture(status: "DemoStatus") -> RenderableType:
    bar = ProgressBar(status.sent or None, status.counted + status.rejected, width=40)
    table = centers_table(status.document, news=False) if status.document else ""
    return Group(_counts(status), bar, "", table)


def _counts(status: "DemoStatus") -> str:
    return f"Counted {status.counted:,} of {status.sent:,} sent"


def _blobs(seed: int) -> Iterator[Float32s]:
    """The blobs appear one after another, so that the centers have to move."""
    rng = np.random.default_rng(seed)
    means = rng.uniform(-50, 50, (_BLOBS, _DIM))
    for batch in range(_BATCHES):
        blobs = rng.integers(min(_BLOBS, 2 + batch // 6), size=_BATCH_ROWS)
        yield rng.normal(means[blobs]).astype(np.float32)

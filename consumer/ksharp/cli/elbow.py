"""`ksharp elbow`: cost against k, from one summary."""

import json
from dataclasses import dataclass
from pathlib import Path

import click
from rich.console import Console

from ksharp.cli.options import Command, files_argument, model_option, threads_option, with_settings
from ksharp.core.solve.elbow import Elbow
from ksharp.limits import MAX_K
from ksharp.offline.fit import fit_files
from ksharp.offline.study import study_files, study_pipeline
from ksharp.report.terminal import plain_table
from ksharp.settings.algorithm import AlgorithmSettings
from ksharp.settings.connection import ConnectionSettings
from ksharp.settings.define import setting
from ksharp.settings.files import FileSettings
from ksharp.settings.model import ModelSettings

_K = click.IntRange(1, MAX_K)
_BAR_WIDTH = 30


@dataclass(frozen=True, kw_only=True)
class _Algorithm(AlgorithmSettings):
    k: int = setting("Largest k to try.", _K, 20, flags=("-k", "--max-k"))


@click.command(cls=Command)
@files_argument
@click.option("--min-k", type=_K, default=1, show_default=True, help="Smallest k to try.")
@click.option("--json", "as_json", is_flag=True, help="Print the curve as JSON.")
@model_option
@threads_option
@with_settings(
    algorithm=_Algorithm, model=ModelSettings, files=FileSettings, connection=ConnectionSettings
)
def elbow(
    paths: tuple[Path, ...],
    min_k: int,
    as_json: bool,
    wanted_model: str | None,
    threads: int | None,
    algorithm: AlgorithmSettings,
    model: ModelSettings,
    files: FileSettings,
    connection: ConnectionSettings,
) -> None:
    """Plot the k-means cost against k, and suggest a k.

    It makes one pass over the FILEs, or reads the state of the pipeline on --topic.
    """
    if min_k > algorithm.k:
        raise click.UsageError(f"--min-k is {min_k}, above --max-k of {algorithm.k}.")
    if paths:
        fitted = fit_files(paths, files, model, algorithm, threads)
        study = study_files(fitted, paths, algorithm, wanted_model)
    else:
        study, *_ = study_pipeline(connection, algorithm, wanted_model)
    curve = study.elbow(min_k, algorithm.k)
    if as_json:
        points = [
            {"k": k, "cost_bound": cost} for k, cost in zip(curve.ks, curve.costs, strict=True)
        ]
        click.echo(
            json.dumps({"model": study.model, "suggested_k": curve.suggested, "curve": points})
        )
    else:
        _show(curve)


def _show(curve: Elbow) -> None:
    console = Console()
    mark = "#" if console.options.ascii_only else "█"
    table = plain_table("k", "cost at most", "change", "")
    table.columns[-1].justify = "left"
    for k, cost, before in zip(curve.ks, curve.costs, [0.0, *curve.costs], strict=False):
        bar = mark * round(_BAR_WIDTH * cost / (curve.costs[0] or 1))
        table.add_row(
            str(k),
            f"{cost:.6g}",
            f"{cost / before - 1:.1%}" if before else "",
            f"{bar} knee" if k == curve.suggested else bar,
        )
    console.print(table)
    if curve.suggested:
        click.echo(f"Suggested: -k {curve.suggested}. More clusters gain much less.")
    else:
        click.echo(
            f"No clear knee from k={curve.ks[0]} to {curve.ks[-1]}. "
            "Try a larger --max-k, or choose k by what the clusters are for."
        )

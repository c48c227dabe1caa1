"""`ksharp elbow`: the search of -k auto, from one summary."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import click
from rich.console import Console

from ksharp.cli.options import Command, files_argument, model_option, with_files_or_pipeline
from ksharp.limits import DEFAULT_MAX_K, MAX_K
from ksharp.offline.fit import fit_files
from ksharp.offline.study import read_pipeline, study_files, study_pipeline
from ksharp.report.plain_table import PlainTable
from ksharp.report.study import Elbow
from ksharp.report.terminal import show
from ksharp.settings.algorithm import AlgorithmSettings, k_setting
from ksharp.settings.connection import ConnectionSettings
from ksharp.settings.define import setting
from ksharp.settings.files import FileSettings
from ksharp.settings.model import ModelSettings

_K = click.IntRange(1, MAX_K)
_BAR_WIDTH = 30


@dataclass(frozen=True, kw_only=True)
class _Algorithm(AlgorithmSettings):
    k: int | Literal["auto"] = k_setting("auto", "A number is taken for --max-k.")
    max_k: int = setting(
        "Largest k to try.", _K, None, default_text=f"a pipeline's own, or {DEFAULT_MAX_K}"
    )


@click.command(cls=Command)
@files_argument
@click.option("--min-k", type=_K, default=1, show_default=True, help="Smallest k to try.")
@click.option("--json", "as_json", is_flag=True, help="Print the curve as JSON.")
@model_option
@with_files_or_pipeline(_Algorithm)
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
    """Plot cost and silhouette against k, and suggest a k.

    It makes one pass over the FILEs, or reads the state of the pipeline on --topic.
    """
    most_k = algorithm.max_k or (None if algorithm.k == "auto" else algorithm.k)
    algorithm = replace(algorithm, k="auto", max_k=most_k or DEFAULT_MAX_K)
    if min_k > algorithm.max_k:
        raise click.UsageError(f"--min-k is {min_k}, above --max-k of {algorithm.max_k}.")
    if paths:
        fitted = fit_files(paths, files, model, algorithm, threads)
        study = study_files(fitted, paths, algorithm, wanted_model)
    else:
        study = study_pipeline(read_pipeline(connection), connection, algorithm, wanted_model)
    curve = study.elbow(min_k, most_k if study.held else algorithm.max_k)
    if as_json:
        rows = zip(curve.ks, curve.costs, curve.silhouettes, strict=True)
        points = [{"k": k, "cost_bound": cost, "silhouette": score} for k, cost, score in rows]
        choice = {"suggested_k": curve.suggested, "k": curve.chosen, "k_verdict": curve.verdict}
        click.echo(json.dumps({"model": study.model, **choice, "curve": points}))
    else:
        _show(curve)


def _show(curve: Elbow) -> None:
    mark = "#" if Console().options.ascii_only else "█"
    table = PlainTable("k", "cost at most", "change", "silhouette", texts=[""])
    rows = zip(curve.ks, curve.costs, [0.0, *curve.costs], curve.silhouettes, strict=False)
    for k, cost, before, silhouette in rows:
        bar = mark * round(_BAR_WIDTH * cost / (curve.costs[0] or 1))
        table.add_row(
            str(k),
            f"{cost:.6g}",
            f"{cost / before - 1:.1%}" if before else "",
            "" if silhouette is None else f"{silhouette:.3f}",
            f"{bar} best" if k == curve.suggested else bar,
        )
    show(table)
    if curve.verdict == "unclear":
        click.echo(
            f"No clear k from {curve.ks[0]} to {curve.ks[-1]}, and -k auto takes {curve.chosen}. "
            "Choose k by what the clusters are for."
        )
    else:
        limit = " That is --max-k, so try a larger one." * (curve.verdict == "at_max_k")
        click.echo(f"Suggested: -k {curve.chosen}, as -k auto takes.{limit}")

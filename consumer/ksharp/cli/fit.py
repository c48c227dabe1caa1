"""`ksharp fit`: the pipeline's algorithm over files, with no broker."""

import sys
from pathlib import Path

import click

from ksharp.cli.options import Command, files_argument, threads_option, with_settings
from ksharp.files import save_centers
from ksharp.files.saving import check_centers_path, check_destination
from ksharp.files.streams import STDIN
from ksharp.offline.fit import fit_files
from ksharp.report.terminal import show_centers
from ksharp.settings.algorithm import AlgorithmSettings
from ksharp.settings.define import FILE
from ksharp.settings.files import FileSettings
from ksharp.settings.model import ModelSettings


@click.command(cls=Command)
@files_argument
@click.option("--json", "as_json", is_flag=True, help="Print each model's centers document.")
@click.option("-o", "--output", type=FILE, help="Save the centers as .json, .csv, .npz or .npy.")
@threads_option
@with_settings(algorithm=AlgorithmSettings, model=ModelSettings, files=FileSettings)
def fit(
    paths: tuple[Path, ...],
    as_json: bool,
    output: Path | None,
    threads: int | None,
    algorithm: AlgorithmSettings,
    model: ModelSettings,
    files: FileSettings,
) -> None:
    """Cluster files in one pass, with no broker.

    A FILE is CSV, TSV, JSON Lines, Parquet, .npy, .npz or .fvecs, gzipped or not. With none, or
    with '-', standard input is read.
    """
    if not paths and sys.stdin.isatty():
        raise click.UsageError("Give a FILE, or pipe one in.")
    if output:
        check_centers_path(output, several_models=bool(files.model_column or model.model_by))
        check_destination(output, paths)
    fitted = fit_files(paths or [Path(STDIN)], files, model, algorithm, threads)
    results = fitted.results()
    documents = [fitted.document(results[name]) for name in sorted(results)]
    if output:
        save_centers(documents, output)
    for document in documents:
        show_centers(document, as_json)

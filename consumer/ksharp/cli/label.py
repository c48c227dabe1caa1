"""`ksharp label`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from ksharp.cli.options import Command, files_argument, with_settings
from ksharp.embed.model_files import embedding_of
from ksharp.errors import KsharpError
from ksharp.files.documents import read_documents
from ksharp.files.saving import check_destination
from ksharp.settings.define import FILE
from ksharp.settings.files import FileSettings
from ksharp.settings.model import ModelSettings
from ksharp.settings.pipeline import GROUPS_WITHOUT_K, PipelineSettings
from ksharp.stored.document import load_centers


@click.command(cls=Command)
@files_argument
@click.option(
    "-o", "--output", type=FILE, help="Save the labels of files as .parquet, .csv or .jsonl."
)
@with_settings(**GROUPS_WITHOUT_K, files=FileSettings)
def label(paths: tuple[Path, ...], output: Path | None, files: FileSettings, **groups: Any) -> None:
    """Label each vector with its nearest cluster.

    With --topic it is a service that writes NAME.labels, by the pipeline's centers or those of
    --centers. With FILE and --centers it prints labels: all, or with --outliers only those.
    """
    settings = PipelineSettings(**groups)
    centers_path = settings.service.centers
    if not (centers_path if paths else settings.connection.topic):
        raise click.UsageError("Give FILE and --centers together, or --topic.")
    if output and not paths:
        raise click.UsageError("-o saves the labels of a FILE. A topic's go to NAME.labels.")
    if paths and centers_path:
        from ksharp.offline.label import label_files

        if output:
            check_destination(output, [*paths, centers_path])
        service, space_of = settings.service, settings.model.bare_space
        label_files(paths, centers_path, files, space_of, service.outliers, output, service.threads)
        return
    from ksharp.cli.services import serve_roles  # The metrics' library loads slowly.

    if centers_path:
        settings = replace(settings, model=_in_space_of(centers_path, settings.model))
    serve_roles(["labeller"], settings)


def _in_space_of(path: Path, model: ModelSettings) -> ModelSettings:
    """The file's dim, metric, scales and --baseline-by hold, where it has them."""
    documents = read_documents(path, model.bare_space, embedding_of(model.embed))
    document = next(iter(documents.values()))
    space = load_centers(document).space
    if document.baselines and not model.baseline_by:
        model = replace(model, baseline_by=document.baselines.by)
    if model.dim not in (None, space.dim):
        raise KsharpError(f"--dim is {model.dim}, but --centers has {space.dim} numbers a center.")
    return replace(model, dim=space.dim, metric=space.metric, scales=space.scales)

"""`ksharp label`."""

from pathlib import Path
from typing import Any

import click

from ksharp.cli.options import Command, with_settings
from ksharp.cli.services import serve_roles
from ksharp.settings.files import FileSettings
from ksharp.settings.pipeline import GROUPS_WITHOUT_K, PipelineSettings


@click.command(cls=Command)
@click.argument("paths", metavar="[FILE]...", nargs=-1, type=click.Path(path_type=Path))
@click.option(
    "--centers",
    "centers_path",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Label by these centers: .json, .npz, .csv or .npy.",
)
@with_settings(**GROUPS_WITHOUT_K, files=FileSettings)
def label(
    paths: tuple[Path, ...], centers_path: Path | None, files: FileSettings, **groups: Any
) -> None:
    """Label each vector with its nearest cluster.

    With --topic it is a service that writes NAME.labels. With FILE and --centers it prints labels.
    """
    if bool(paths) != bool(centers_path):
        raise click.UsageError("Give FILE and --centers together, or --topic and neither.")
    if centers_path:
        from ksharp.offline.label import label_files

        label_files(paths, centers_path, files, lambda dim: groups["model"].spec(dim).space)
    else:
        serve_roles(["labeller"], PipelineSettings(**groups))

"""`ksharp label`."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from ksharp.cli.options import Command, with_settings
from ksharp.cli.services import serve_roles
from ksharp.core.scales import AUTO
from ksharp.core.space import Space
from ksharp.errors import KsharpError
from ksharp.settings.files import FileSettings
from ksharp.settings.model import ModelSettings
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

    With --topic it is a service that writes NAME.labels. With FILE and --centers it prints labels,
    and then --outliers prints no others.
    """
    if bool(paths) != bool(centers_path):
        raise click.UsageError("Give FILE and --centers together, or --topic and neither.")
    if centers_path:
        from ksharp.offline.label import label_files

        space_of = partial(_space_of_bare_centers, groups["model"])
        label_files(paths, centers_path, files, space_of, groups["service"].outliers)
    else:
        serve_roles(["labeller"], PipelineSettings(**groups))


def _space_of_bare_centers(model: ModelSettings, dim: int) -> Space:
    if model.scales == AUTO:
        raise KsharpError("it holds no scales, and --scales auto cannot tell which it was fit with")
    return model.spec(dim).space

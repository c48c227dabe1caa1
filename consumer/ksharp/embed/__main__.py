"""`python -m ksharp.embed MODEL FOLDER`: copy a model, for use with no network."""

import shutil
from pathlib import Path

import click

from ksharp.embed.encoder import encoder_for
from ksharp.embed.model_files import model_files
from ksharp.errors import KsharpError


@click.command()
@click.argument("model")
@click.argument("folder", type=click.Path(path_type=Path))
def copy(model: str, folder: Path) -> None:
    """Copy MODEL to FOLDER, which must be new, for --embed FOLDER."""
    try:
        files = model_files(model)
        shutil.copytree(files.tokenizer.parent, folder)
    except (KsharpError, OSError) as error:
        raise click.ClickException(str(error)) from error
    dim = files.dim or encoder_for(model).dim
    click.echo(f"{folder} holds {files.embedding}: dim {dim}, {files.size_mib} MiB.")


if __name__ == "__main__":
    copy()

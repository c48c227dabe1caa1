"""What standard error says while files are read, and afterwards."""

import os
import sys
from collections.abc import Iterator, Sequence
from typing import TypeVar

import click

from ksharp.files import VectorFiles
from ksharp.files.columns import listing, positions
from ksharp.text import printable

T = TypeVar("T")


def with_progress(source: VectorFiles, batches: Iterator[T]) -> Iterator[T]:
    """Pass on `source.batches()` or `source.vectors()`, under a bar if there is a terminal."""
    if not (sys.stderr.isatty() or {"TTY_COMPATIBLE", "FORCE_COLOR"} & os.environ.keys()):
        yield from batches
        return
    from rich import console, progress  # It loads slowly.

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=console.Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task("Reading", total=None)
        for batch in batches:
            share = source.share_read()
            bar.update(
                task,
                description=f"Read {source.rows_read:,} rows",
                total=None if share is None else 1,
                completed=share or 0,
            )
            yield batch


def tell(message: str) -> None:
    click.echo(printable(message), err=True)


def columns_used(columns: Sequence[str]) -> str:
    return (
        f"columns 1-{len(columns)}"
        if list(columns) == positions(len(columns))
        else listing(columns)
    )


def tell_what_was_read(source: VectorFiles) -> None:
    used = columns_used(source.columns)
    summary = f"Read {source.rows_read:,} x {source.dim} numbers from {used}."
    for line in (*source.notes, summary, *source.outcome_lines()):
        tell(line)

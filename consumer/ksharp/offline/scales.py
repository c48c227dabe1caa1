"""`--scales auto` over files."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from ksharp.core.admit import Rows, admit
from ksharp.core.scales import ScaleSample
from ksharp.core.space import Space
from ksharp.files import open_vectors
from ksharp.files.streams import STDIN
from ksharp.settings.files import FileSettings


def learn_scales_first(
    paths: Sequence[Path], settings: FileSettings, batches: Iterator[Rows], dim: int
) -> tuple[tuple[float, ...], Iterator[Rows]]:
    """The scales, and all of the files' batches.

    Files are sampled in a pass of their own. A pipe cannot be read twice, so its start must serve.
    """
    sample = ScaleSample(dim)

    def take(batch: Rows) -> None:
        sample.add(admit(Rows.of(batch.vectors), Space(dim)).points.vectors)

    if all(str(path) != STDIN and path.is_file() for path in paths):
        with open_vectors(paths, settings) as source:
            for batch in source.batches():
                take(batch)
        return sample.scales(), batches
    held, rows = [], 0
    for batch in batches:
        take(batch)
        held.append(batch)
        if (rows := rows + len(batch.vectors) + len(batch.rejects)) >= sample.capacity:
            break
    return sample.scales(), chain(held, batches)

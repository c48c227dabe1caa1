"""What every reader yields."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ksharp.core.admit import MILLISECONDS, Rows
from ksharp.core.arrays import Ints
from ksharp.core.rejects import Reject
from ksharp.errors import KsharpError
from ksharp.settings.files import FileSettings

BLOCK_BYTES = 8 * 2**20
# Narrow rows cost more in bookkeeping than in bytes.
MAX_BLOCK_ROWS = 65_536

# What a column beside the vector is for. Each has a setting named ROLE_column.
ColumnUse = Literal["weight", "time", "model", "label", "key"]


@dataclass(frozen=True)
class Reader:
    """One open file."""

    dim: int
    columns: tuple[str, ...]  # a name for each dimension, or the one column or array that holds all
    blocks: Iterator[Rows]  # a record's index is its line or row, from 1
    unit: Literal["line", "row"] = "row"
    total_rows: int | None = None
    notes: tuple[str, ...] = ()  # what was passed over, for the user to see


def numbered_rows(
    vectors: NDArray[Any], places: Ints, values: dict[Any, NDArray[Any]], bad: dict[int, Reject]
) -> Rows:
    """One vector for each line or row in `places`. Those at the positions in `bad` hold none."""
    keys = dict(zip(places.tolist(), values.pop("key"), strict=True)) if "key" in values else {}
    rejects = [bad[at].at(int(places[at])) for at in sorted(bad)]
    good = np.delete(np.arange(len(places)), list(bad)) if bad else slice(None)
    batch = Rows.of(vectors[good], places[good], **{use: values[use][good] for use in values})
    return replace(batch, rejects=rejects, keys=keys)


def block_rows(row_bytes: int) -> int:
    return max(1, min(MAX_BLOCK_ROWS, BLOCK_BYTES // row_bytes))


def ms_per_time_unit(file: str, settings: FileSettings) -> float:
    """For a time column that has turned out to hold numbers."""
    if settings.time_column_unit is None:
        raise KsharpError(
            f"{file}: the time column {settings.time_column!r} holds numbers. "
            "Give their unit with --time-column-unit s, ms, us or ns."
        )
    return MILLISECONDS[settings.time_column_unit]

"""What every reader yields."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ksharp.core.arrays import Ints
from ksharp.decode.columns import MILLISECONDS
from ksharp.decode.outcomes import Reason
from ksharp.errors import KsharpError
from ksharp.settings.files import FileSettings

BLOCK_BYTES = 8 * 2**20
# Narrow rows cost more in bookkeeping than in bytes.
MAX_BLOCK_ROWS = 65_536

# What a column beside the vector is for. Each has a setting named ROLE_column.
ColumnUse = Literal["weight", "time", "model", "label", "key"]


@dataclass(frozen=True)
class FileRows:
    """Consecutive rows of one file, not yet admitted to a space."""

    file: str
    unit: Literal["line", "row"]
    places: Ints  # (n,), each row's line or row in the file, from 1
    vectors: NDArray[Any]  # (n, dim), of any numeric type
    # Weights and times (in ms) are float64, and NaN where unreadable. The rest are str or None,
    # but labels may be integers.
    extras: dict[ColumnUse, NDArray[Any]] = field(default_factory=dict)
    # Rows that hold no vector of the right length, by index. They are NaN in `vectors`.
    faults: dict[int, Reason] = field(default_factory=dict)

    def place(self, row: int) -> str:
        return f"{self.file}, {self.unit} {self.places[row]}"

    def without_faults(self) -> "FileRows":
        if not self.faults:
            return self
        rows = np.delete(np.arange(len(self.vectors)), list(self.faults))
        extras = {use: values[rows] for use, values in self.extras.items()}
        return FileRows(self.file, self.unit, self.places[rows], self.vectors[rows], extras)


@dataclass(frozen=True)
class Reader:
    """One open file."""

    dim: int
    columns: tuple[str, ...]  # a name for each dimension, or the one column or array that holds all
    blocks: Iterator[FileRows]
    total_rows: int | None = None
    notes: tuple[str, ...] = ()  # what was passed over, for the user to see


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

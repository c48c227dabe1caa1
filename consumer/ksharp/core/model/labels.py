"""What is said of each labelled vector: one at a time, or a batch as columns."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from ksharp.core.arrays import Float64s, Ints, Mask
from ksharp.core.columns import Columnar


class Cause(Struct):
    """One dimension's part in an outlier. Values are in the original units."""

    name: str
    value: float
    expected: float
    share: float


class Label(NamedTuple):
    """Either `cluster` or `reason` is None."""

    row: int | None = None  # None for a whole record
    model: str | None = None
    version: int | None = None
    cluster: int | None = None
    name: str | None = None
    distance: float | None = None
    outlier_score: float | None = None
    outlier_percentile: float | None = None
    why: list[Cause] | None = None
    reason: str | None = None
    time_ms: int | None = None  # its event time
    source: str | None = None  # under --baseline-by


@dataclass(frozen=True, eq=False)
class Labels(Columnar):
    """A Label's fields, but for `row`, as columns. In place of None, numbers are -1 or NaN."""

    model: NDArray[np.object_]
    version: Ints
    cluster: Ints
    name: NDArray[np.object_]
    distance: Float64s
    outlier_score: Float64s
    outlier_percentile: Float64s
    why: NDArray[np.object_]
    reason: NDArray[np.object_]
    time_ms: Ints
    source: NDArray[np.object_] | None = None

    @classmethod
    def missing(cls, count: int, reason: Any) -> Self:
        """For rows that have no cluster. `reason` is one for all, or one for each."""
        none, no_id, nan = repeated(None, count), np.full(count, -1), np.full(count, np.nan)
        reasons = repeated(reason, count)
        return cls(none, no_id, no_id, none, nan, nan, nan, none, reasons, no_id)

    def dated(self, times_ms: Ints | None) -> Self:
        """With the points' event times."""
        if times_ms is None:
            return self
        return replace(self, time_ms=np.where(times_ms > 0, times_ms, -1))

    def outliers(self, percentile: float) -> Mask:
        return self.outlier_percentile >= percentile

    def each(self, rows: Iterable[int | None]) -> list[Label]:
        """`rows` says where each vector lies in its record."""
        columns = (np.where(nulls(one), np.array(None), one) for one in self.columns().values())
        return list(map(Label, rows, *(column.tolist() for column in columns)))

    def _default(self, name: str) -> NDArray[Any]:
        return repeated(None, len(self))


def nulls(column: NDArray[Any]) -> Mask:
    """Where a column's numbers stand for None."""
    return np.zeros(len(column), bool) if column.dtype == object else ~(column >= 0)


def repeated(value: Any, count: int) -> NDArray[np.object_]:
    """Unlike np.full, it makes no copy of a string for each row."""
    column = np.empty(count, object)
    column[:] = value
    return column

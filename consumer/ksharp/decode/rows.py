"""Collects the rows that a batch's records yield, in the batch's order."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ksharp.core.arrays import Ints
from ksharp.decode.outcomes import Refusal, Reject
from ksharp.decode.paths import Path
from ksharp.decode.ports import RecordRows
from ksharp.decode.vectors import Found


class RowCollector:
    """`paths` lead to the fields, other than the vector, that are wanted of each record."""

    def __init__(self, records: int, dim: int, paths: Sequence[Path]) -> None:
        self.sizes = np.zeros(records, np.int64)  # each record's rows, good or bad
        self.fields: dict[Path, list[Any]] = {path: [None] * records for path in paths}
        self.skipped: list[int] = []
        self._dim = dim
        self._blocks: list[RecordRows] = []
        self._singles: dict[int, NDArray[Any]] = {}
        self._refused_records: dict[int, Refusal] = {}
        self._refused_rows: defaultdict[int, dict[int, Refusal]] = defaultdict(dict)

    def waiting(self) -> list[int]:
        """The records that have yielded no row so far."""
        indices: list[int] = np.flatnonzero(self.sizes == 0).tolist()
        return indices

    def add_block(self, block: RecordRows) -> None:
        self._blocks.append(block)
        self.sizes[block.members] = len(block.vectors) // len(block.members)

    def add_record(self, index: int, found: Found) -> None:
        self.sizes[index] = len(found.vectors) + len(found.refused)
        self._singles[index] = found.vectors
        if found.refused:
            self._refused_rows[index] = found.refused

    def add_fields(self, index: int, document: Any) -> None:
        for path, values in self.fields.items():
            values[index] = path.probe(document)

    def refuse_record(self, index: int, refusal: Refusal) -> None:
        self._refused_records.setdefault(index, refusal.bare())

    def refuse_row(self, index: int, row: int, refusal: Refusal) -> None:
        self._refused_rows[index].setdefault(row, refusal)

    def gather(self) -> tuple[NDArray[Any], Ints, Ints]:
        """The rows that were found, in the batch's order, with the record and row of each."""
        indices = np.repeat(np.arange(len(self.sizes)), self.sizes)
        starts = np.cumsum(self.sizes) - self.sizes
        rows = np.arange(len(indices)) - starts[indices]
        if self._refused_rows:
            holes = [
                starts[i] + np.fromiter(bad, np.int64) for i, bad in self._refused_rows.items()
            ]
            indices, rows = (np.delete(part, np.concatenate(holes)) for part in (indices, rows))
        return self._interleave(indices), indices, rows

    def rejects(self) -> list[Reject]:
        rejects = {
            index: _reject_rows(index, refused, int(self.sizes[index]))
            for index, refused in self._refused_rows.items()
        }
        for index, refusal in self._refused_records.items():
            rejects[index] = Reject(index, refusal.reason, refusal.detail)
        return [rejects[index] for index in sorted(rejects)]

    def _interleave(self, indices: Ints) -> NDArray[Any]:
        parts = list(self._blocks)
        if self._singles:
            singles = np.concatenate(list(self._singles.values()))
            parts.append(
                RecordRows(np.fromiter(self._singles, np.int64), _like(singles, self._blocks))
            )
        if len(parts) == 1:
            return parts[0].vectors
        dtype = np.result_type(np.float32, *(part.vectors for part in parts))
        vectors = np.empty((len(indices), self._dim), dtype)
        owners = np.empty(len(self.sizes), np.int64)
        for number, part in enumerate(parts):
            owners[part.members] = number
        order = np.argsort(owners[indices], kind="stable")
        ends = np.cumsum([len(part.vectors) for part in parts], dtype=np.int64)
        for part, places in zip(parts, np.split(order, ends), strict=False):
            vectors[places] = part.vectors
        return vectors


def _like(singles: NDArray[Any], blocks: Sequence[RecordRows]) -> NDArray[Any]:
    """A few odd records need not widen a float32 batch, if float32 holds them exactly."""
    if not blocks or any(block.vectors.itemsize > 4 for block in blocks):
        return singles
    narrow = singles.astype(np.float32)
    return narrow if np.array_equal(narrow, singles, equal_nan=True) else singles


def _reject_rows(index: int, refused: dict[int, Refusal], size: int) -> Reject:
    rows = sorted(refused)
    first = refused[rows[0]]
    detail = first.detail if size == 1 else f"row {rows[0]}: {first.detail}"
    return Reject(index, first.reason, detail, () if len(rows) == size else tuple(rows))

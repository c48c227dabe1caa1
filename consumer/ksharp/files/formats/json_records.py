"""A batch of a JSON file's rows. The scanner reads those that it is sure of, as on a topic."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ksharp.core.admit import Rows
from ksharp.core.arrays import Ints, Mask
from ksharp.core.deferred import objects
from ksharp.core.rejects import Reject
from ksharp.decode.candidates import leaves
from ksharp.decode.json_format import parse_json
from ksharp.decode.paths import EVERY, Path
from ksharp.decode.scanner import Scanned, Scanner
from ksharp.decode.spellings import DTYPES
from ksharp.decode.vectors import VectorReader
from ksharp.files.lines import Block, Line
from ksharp.files.table import Needs, TableRows, follow, joined
from ksharp.settings.files import FileSettings

Steps = tuple[str, ...]

# Past this many keys that the first rows lack, keys are data, and no more are looked for.
_MOST_LATE_KEYS = 64
_LATE_KEYS_SHOWN = 5


class Plan:
    """What to take from each record. It also notes numbers under keys that the first rows lack."""

    def __init__(self, paths: Sequence[Path], sample: list[Any], settings: FileSettings) -> None:
        self.paths = paths
        self.needs = Needs([], None, set())
        self.scanner: Scanner | None = None
        self._sample, self._settings = sample, settings
        self._keys: set[Steps] | None = None  # all that are known, while new ones are looked for
        self._most_keys = 0
        self._late: list[tuple[int, Steps]] = []  # with a place that has it; any thread appends

    def narrow(self, needs: Needs) -> None:
        if not needs.vector:
            return
        self.needs = needs
        if not (needs.dim or self._settings.columns):
            self._keys = {steps for one in self._sample for steps in _keys(one)}
            self._most_keys = len(self._keys) + _MOST_LATE_KEYS
        self.scanner = self._new_scanner()

    def notice(self, records: "Records") -> None:
        """`records` are those that the scanner passed over, as it does any with an unknown key."""
        if (known := self._keys) is None or not len(records):
            return
        found, noted = set(known), known | {tuple(path.steps) for path in self.paths}
        for place, document in zip(records.places.tolist(), records.documents, strict=True):
            found.update(_keys(document))
            for steps, value in leaves(document):
                if (
                    steps
                    and steps not in noted
                    and (value is None or isinstance(value, int | float))
                ):
                    noted.add(steps)
                    self._late.append((place, steps))
        if found != known:
            self._keys = found if len(found) <= self._most_keys else None
            self.scanner = self._new_scanner()

    def notes(self, where: str) -> Iterator[str]:
        """To be read after the last row."""
        firsts = {steps: place for place, steps in sorted(self._late, reverse=True)}
        for steps in sorted(firsts, key=firsts.__getitem__)[:_LATE_KEYS_SHOWN]:
            yield (
                f"Warning: {where} {firsts[steps]} has {'.'.join(steps)[:80]!r}, which the first "
                "rows lack, so it is left out of the vector. To use it, give every row a value."
            )

    def _new_scanner(self) -> Scanner | None:
        needs, settings = self.needs, self._settings
        vector = [self.paths[index] for index in needs.vector]
        if needs.dim:
            reader = VectorReader(needs.dim, vector[0], (), DTYPES.get(settings.dtype or ""))
        elif settings.decimal == "." and not any(path.spreads or not path.steps for path in vector):
            reader = VectorReader(len(vector), Path(None), vector, None)
        else:
            return None
        return Scanner(
            "json", reader, [self.paths[index] for index in needs.others], self._keys or ()
        )


@dataclass(frozen=True)
class Records(TableRows):
    """`data` holds each row's bytes."""

    plan: Any = None

    @classmethod
    def of(cls, lines: list[Line]) -> Self:
        places = np.array([number for number, _ in lines], np.int64)
        return cls(places, objects([text.encode() for _, text in lines]))

    @classmethod
    def of_block(cls, block: Block) -> Self:
        lines = io.BytesIO(block.data).readlines()
        records = cls(block.first_line + np.arange(len(lines)), objects(lines))
        empty = list(map(bytes.isspace, lines))
        return records[~np.array(empty)] if any(empty) else records

    def lines(self) -> list[Line]:
        return list(zip(self.places.tolist(), map(bytes.decode, self.data), strict=True))

    @cached_property
    def documents(self) -> list[Any]:
        return list(map(_parsed, self.data))

    def valid_documents(self) -> list[Any]:
        return [one for one in self.documents if type(one) is not Reject]

    def found(self, path: Path) -> NDArray[Any]:
        return objects([follow(path, one) for one in self.documents])

    def column(self, index: int) -> NDArray[Any]:
        return self.found(self.plan.paths[index])

    def plain_numbers(self, indices: Sequence[int]) -> NDArray[Any]:
        self.plan.notice(self)
        return super().plain_numbers(indices)

    def vectors(self, index: int, dim: int, dtype: np.dtype[Any] | None) -> Rows:
        reader = VectorReader(dim, self.plan.paths[index], (), dtype)
        return reader.read_all(range(len(self)), lambda row: parse_json(self.data[row].strip()))

    def parsed(self) -> TableRows:
        if not (scanner := self.plan.scanner):
            return self
        scanned = scanner.scan(self.data.tolist())
        return _Scanned(self.places, self, scanned, np.arange(len(self)))


@dataclass(frozen=True)
class _Scanned(TableRows):
    """`data` is the Records, which read what the scanner has not."""

    scanned: Scanned
    rows: Ints  # in `scanned`

    def __getitem__(self, rows: slice | Ints | Mask) -> Self:
        return replace(super().__getitem__(rows), rows=self.rows[rows])

    def column(self, index: int) -> NDArray[Any]:
        return objects(self.deferred(index).tolist())

    def deferred(self, index: int) -> Any:
        column = self.scanned.columns[self.data.plan.paths[index]][self.rows]
        if not (others := np.flatnonzero(~self.scanned.parsed[self.rows])).size:
            return column
        order = np.arange(len(self))
        order[others] = len(self) + np.arange(len(others))
        return np.concatenate([column, self.data[others].column(index)])[order]

    def cells(self, rows: Ints, columns: Ints) -> NDArray[Any]:
        return np.asarray(self.data.cells(rows, columns))

    def plain_numbers(self, indices: Sequence[int]) -> NDArray[Any]:
        if indices is not self.data.plan.needs.vector:
            return super().plain_numbers(indices)
        self.data.plan.notice(self.data[~self.scanned.parsed[self.rows]])
        plain = self._plain()
        if len(plain.vectors) == len(self):
            return plain.vectors
        numbers = np.full((len(self), len(indices)), np.nan)
        numbers[plain.indices] = plain.vectors
        return numbers

    def vectors(self, index: int, dim: int, dtype: np.dtype[Any] | None) -> Rows:
        others = np.flatnonzero(self.scanned.counts[self.rows] == 0)
        return joined(self._plain(), self.data[others].vectors(index, dim, dtype), others)

    def _plain(self) -> Rows:
        taken = np.zeros(len(self.scanned.counts), bool)
        taken[self.rows] = True
        plain = self.scanned.rows(taken)
        return replace(plain, indices=(taken.cumsum() - 1)[plain.indices])


def _parsed(value: bytes) -> Any:
    try:
        return parse_json(value.strip())
    except Reject as reject:
        return reject.at()


def _keys(document: Any) -> Iterator[Steps]:
    """The path to each value in it, through maps alone."""
    waiting: list[tuple[Steps, Any]] = [((), document)]
    for steps, node in waiting:
        for name, value in node.items() if type(node) is dict else ():
            if name not in ("", EVERY):
                yield (*steps, name)
                waiting.append(((*steps, name), value))

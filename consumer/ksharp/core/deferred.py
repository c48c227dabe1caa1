"""A column whose values are made only for the rows that are asked for."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ksharp.core.arrays import Ints, members_of

# Gives the values at these places of one batch.
Source = Callable[[Ints], Sequence[Any] | NDArray[Any]]


@dataclass(frozen=True, eq=False)
class Deferred:
    """Stands in for an array of objects. Few of a chunk's texts are sampled, so few are decoded.

    Indexing, `np.copy` and `np.concatenate` leave it deferred. `tolist` and `np.asarray` read it.
    """

    sources: tuple[Source, ...]
    owners: Ints  # (n,), each row's source
    places: Ints  # (n,), each row's place there
    nbytes: int  # that the sources keep in memory

    dtype = np.dtype(object)

    @classmethod
    def of(cls, source: Source, rows: int, nbytes: int) -> "Deferred":
        return cls((source,), np.zeros(rows, np.int64), np.arange(rows), nbytes)

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, rows: Any) -> Any:
        if isinstance(rows, int | np.integer):
            return self[[rows]].tolist()[0]
        return replace(self, owners=self.owners[rows], places=self.places[rows])

    def __iter__(self) -> Iterator[Any]:
        return iter(self.tolist())

    def tolist(self) -> list[Any]:
        return list(self.sources[0](self.places) if len(self.sources) == 1 else np.asarray(self))

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray[np.object_]:
        values = np.empty(len(self), object)
        members = members_of(self.owners, len(self.sources))
        for source, rows in zip(self.sources, members, strict=True):
            if len(rows):
                values[rows] = objects(source(self.places[rows]))
        return values

    def __array_function__(self, function: Any, _: Any, arguments: Any, options: Any) -> Any:
        if function is np.copy:
            return self
        return _concatenate(arguments[0]) if function is np.concatenate else NotImplemented


def objects(values: Sequence[Any] | NDArray[Any]) -> NDArray[np.object_]:
    """Unlike `np.array`, it never looks inside a value."""
    return np.fromiter(values, object, len(values))


def _concatenate(parts: Sequence[Deferred | NDArray[Any]]) -> Deferred:
    sources: list[Source] = []
    owners, places = [], []
    for part in parts:
        one = part if isinstance(part, Deferred) else Deferred.of(part.__getitem__, len(part), 0)
        owners.append(one.owners + len(sources))
        places.append(one.places)
        sources += one.sources
    nbytes = sum(part.nbytes for part in parts)
    return Deferred(tuple(sources), np.concatenate(owners), np.concatenate(places), nbytes)

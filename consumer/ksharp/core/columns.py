"""Rows held as one array a column, which are taken and concatenated together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ksharp.core.arrays import Ints, Mask
from ksharp.core.deferred import Deferred

_ARRAYS = np.ndarray, Deferred


@dataclass(frozen=True, eq=False)
class Columnar:
    """Every field that holds an array is a column, so a new one needs no other code here."""

    def __post_init__(self) -> None:
        if len({len(value) for value in vars(self).values() if isinstance(value, _ARRAYS)}) > 1:
            lengths = {name: len(column) for name, column in self.columns().items()}
            raise ValueError(f"Columns must have one length, found {lengths}.")

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def __getitem__(self, rows: slice | Ints | Mask) -> Self:
        return self.map(lambda column: column[rows])

    def columns(self) -> dict[str, Any]:
        """The columns that are present, by name."""
        return {name: value for name, value in vars(self).items() if isinstance(value, _ARRAYS)}

    def map(self, change: Callable[[Any], NDArray[Any]]) -> Self:
        """The change must leave all columns as long as one another."""
        # This runs for every batch and model, and `replace` would take four times as long.
        changed, values = object.__new__(type(self)), vars(self)
        for name in self.__dataclass_fields__:
            value = values[name]
            vars(changed)[name] = change(value) if isinstance(value, _ARRAYS) else value
        return changed

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """The rows of one or more parts. One that lacks a column supplies its default."""
        if len(parts) == 1:
            return parts[0]
        names = dict.fromkeys(name for part in parts for name in part.columns())
        stacked = {name: np.concatenate([part.filled(name) for part in parts]) for name in names}
        return replace(parts[0], **stacked)

    def filled(self, name: str) -> Any:
        """A column, or its default if it is absent."""
        column = getattr(self, name)
        return self._default(name) if column is None else column

    def _default(self, name: str) -> NDArray[Any]:
        raise ValueError(f"Only some of the parts have the column {name!r}.")

"""Accepted vectors, with what is known about each."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ksharp.core.arrays import Float64s, Floats, Ints, members_of
from ksharp.core.columns import Columnar

DEFAULT_MODEL = "default"


@dataclass(frozen=True, eq=False)
class Points(Columnar):
    """Rows that have passed `Space.admit`. A column is None where its feature is off."""

    vectors: Floats  # (n, dim), float32 or float64
    weights: Float64s | None = None  # (n,)
    times_ms: Ints | None = None  # (n,), event time since the epoch; 0 for a row that has none
    models: NDArray[np.object_] | None = None  # (n,), str
    # These two may be `Deferred`: take the rows that are needed, and then call `tolist`.
    texts: NDArray[np.object_] | None = None  # (n,), UTF-8 bytes or None
    fields: NDArray[np.object_] | None = None  # (n,), a JSON object as bytes
    sources: NDArray[np.object_] | None = None  # (n,), str; empty for a row that names none

    def rows_by_model(self) -> dict[str, Ints]:
        """Each model's rows, ascending, in the order that the models first occur."""
        return self._rows_by_model

    @cached_property
    def _rows_by_model(self) -> dict[str, Ints]:
        if self.models is None:
            return {DEFAULT_MODEL: np.arange(len(self))} if len(self) else {}
        names = self.models.tolist()
        codes = {name: code for code, name in enumerate(dict.fromkeys(names))}
        labels = np.fromiter(map(codes.__getitem__, names), np.int64, len(names))
        return dict(zip(codes, members_of(labels, len(codes)), strict=False))

    def _default(self, name: str) -> NDArray[Any]:
        if name == "times_ms":
            return np.zeros(len(self), np.int64)
        return np.ones(len(self)) if name == "weights" else super()._default(name)

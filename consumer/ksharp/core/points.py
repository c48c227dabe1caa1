"""Accepted vectors, with what is known about each."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ksharp.core.arrays import Float64s, Floats, Ints
from ksharp.core.columns import Columnar

DEFAULT_MODEL = "default"


@dataclass(frozen=True, eq=False)
class Points(Columnar):
    """Rows that have passed `Space.admit`. A column is None where its feature is off."""

    vectors: Floats  # (n, dim), float32 or float64
    weights: Float64s | None = None  # (n,)
    times_ms: Ints | None = None  # (n,), event time since the epoch
    models: NDArray[np.object_] | None = None  # (n,), str

    def _default(self, name: str) -> NDArray[Any]:
        return np.ones(len(self)) if name == "weights" else super()._default(name)

"""Why a vector is an outlier: the few dimensions that add most to its score."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from ksharp.core.arrays import Floats, Ints
from ksharp.core.deferred import objects
from ksharp.core.model.labels import Cause
from ksharp.core.model.rounding import significant
from ksharp.core.space import Space, dimension_names

_CAUSES = 3
_NAME_CHARACTERS = 100  # keeps a label small


def causes(
    vectors: Floats, expected: Floats, losses: Floats, space: Space, columns: tuple[str, ...]
) -> NDArray[np.object_]:
    """For each vector a list, the greatest loss first. A missing field is no cause."""
    fields = _greatest(np.where(np.isnan(vectors), -1, losses), _CAUSES)
    scales = space.original_units(np.ones(space.dim))[fields]
    picked = np.arange(len(fields))[:, None], fields
    totals = losses.sum(axis=1, keepdims=True)
    parts = (
        _names(space.dim, columns)[fields],
        significant(vectors[picked] * scales, 15),  # without the error of scaling and back
        significant(expected[picked] * scales, 7),
        (losses[picked] / np.where(totals > 0, totals, 1)).round(3),
    )
    found = list(map(Cause, *(part.ravel().tolist() for part in parts)))
    starts = np.arange(len(fields)) * fields.shape[1]
    ends = starts + (~np.isnan(parts[1])).sum(axis=1)  # A missing field comes last.
    return objects([found[at:end] for at, end in zip(starts.tolist(), ends.tolist(), strict=True)])


@lru_cache(8)
def _names(dim: int, columns: tuple[str, ...]) -> NDArray[np.object_]:
    names = dimension_names(dim, columns)
    return objects([one[:_NAME_CHARACTERS].encode(errors="replace").decode() for one in names])


def _greatest(values: Floats, count: int) -> Ints:
    """The places of each row's greatest values, in order. It overwrites them."""
    places = np.empty((len(values), min(count, values.shape[1])), np.int64)
    for column in places.T:
        column[:] = values.argmax(axis=1)
        values[np.arange(len(values)), column] = -np.inf
    return places

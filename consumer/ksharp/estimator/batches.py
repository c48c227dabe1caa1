"""Checks the estimator's input. A batch is taken whole, or refused whole."""

from collections.abc import Iterable, Iterator
from itertools import starmap
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse

from ksharp.core.admit import EventClock, Rows, admit, as_numbers
from ksharp.core.arrays import Float64s, Floats, Mask
from ksharp.core.kept import TEXT
from ksharp.core.points import Points
from ksharp.core.rejects import RejectReason, describe
from ksharp.core.space import Space
from ksharp.core.spec import Spec
from ksharp.decode.candidates import as_candidate
from ksharp.decode.paths import Path
from ksharp.decode.vectors import VectorReader
from ksharp.errors import KsharpError
from ksharp.limits import MAX_DIM, MAX_MAGNITUDE
from ksharp.runtime.records import system_clock

Matrix = Any  # (n, dim): a numpy array, or a sparse matrix in CSR form

_DENSE_VALUES = 2**20  # of a sparse matrix, made dense at once
_WORDS: dict[RejectReason, str] = {
    "not_finite": "X holds NaN or infinity",
    "out_of_range": f"X holds a value beyond ±{MAX_MAGNITUDE:g}",
    "zero_vector": "X is zero, and so has no direction for the cosine metric",
    "bad_weight": "sample_weight: {}",
    "bad_time": "timestamps: {}",
}


class InputError(KsharpError, ValueError):
    """A wrong parameter or batch. scikit-learn's tools expect a ValueError."""


def parse_written_vectors(X: Any) -> Any:
    """Vectors that are written as text, base64 and the like, read as a topic's. Others stay."""
    is_column = getattr(X, "ndim", None) == 1 and X.dtype.kind in "OU"
    items = X.tolist() if is_column else X
    if type(items) not in (list, tuple) or not items:
        return X
    first = items[0][0] if type(items[0]) is list and items[0] else items[0]
    found = type(first) in (str, dict, list) and as_candidate("vector", items[:200], None)
    if not found and type(first) is not str:
        return items
    if not found or found.dtype or not 0 < found.dim <= MAX_DIM:
        raise InputError(f"X expects vectors, found {describe(items[0])}. Pass their numbers.")
    reader = VectorReader(found.dim, Path(None), (), None)
    batch = reader.read_all(range(len(items)), items.__getitem__)
    for bad in batch.rejects:
        raise InputError(f"Row {bad.index} of X: {bad.detail}. Mend or drop it.")
    if len(batch.vectors) > len(items):
        raise InputError("X holds several vectors in a row. Give each a row of its own.")
    return batch.vectors


def admit_batch(
    rows: Matrix,
    sample_weight: ArrayLike | None,
    timestamps: ArrayLike | None,
    texts: ArrayLike | None,
    spec: Spec,
) -> Iterator[Points]:
    """Rows as points of the model's space, but for those of no weight. All are checked first."""
    if spec.forgetting and timestamps is None:
        raise InputError("half_life and window need each row's event time. Pass timestamps=.")
    values, weightless = _weights(sample_weight, rows.shape[0])
    if timestamps is not None:
        values["time"] = _one_a_row("timestamps", np.asarray(timestamps), rows.shape[0])
    if texts is not None:
        values[TEXT] = _texts(texts, rows.shape[0])
    clock = EventClock.of(spec.forgetting, system_clock().wall_ms, "s")

    def admitted(part: slice, dense: NDArray[Any]) -> Points:
        batch = Rows.of(dense, **{name: column[part] for name, column in values.items()})
        points = _whole(batch, spec.space, clock, part.start)
        return points[~weightless[part]] if weightless[part].any() else points

    if issparse(rows):
        for part, dense in dense_slices(rows):
            admitted(part, dense)
    return starmap(admitted, dense_slices(rows))


def admit_rows(rows: Matrix, space: Space) -> Iterator[Floats]:
    for part, dense in dense_slices(rows):
        yield _whole(Rows.of(dense), space, EventClock(), part.start).vectors


def dense_slices(rows: Matrix) -> Iterator[tuple[slice, NDArray[Any]]]:
    """A dense matrix whole, and a sparse one a few rows at a time."""
    count, dim = rows.shape
    if not issparse(rows):
        yield slice(0, count), rows
        return
    step = max(1, _DENSE_VALUES // dim)
    for start in range(0, count, step):
        yield slice(start, start + step), rows[start : start + step].toarray()


def admit_weights(sample_weight: ArrayLike | None, count: int) -> Float64s | None:
    if sample_weight is None:
        return None
    values, weightless = _weights(sample_weight, count)
    weights = _whole(Rows.of(np.zeros((count, 1)), **values), Space(1), EventClock()).weights
    return np.where(weightless, 0, np.asarray(weights))


def _weights(sample_weight: ArrayLike | None, count: int) -> tuple[dict[str, Any], Mask]:
    """In scikit-learn a weight of 0 leaves a row out. It is checked as if it weighed 1."""
    if sample_weight is None:
        return {}, np.zeros(count, np.bool_)
    given = _one_a_row("sample_weight", np.asarray(sample_weight), count)
    weights = given.astype(np.float64) if given.dtype == bool else as_numbers(given)
    return {"weight": np.where(weights == 0, 1, weights)}, weights == 0


def _texts(texts: Any, count: int) -> NDArray[np.object_]:
    """A list of words is one text, though numpy would take it for a dimension."""
    is_column = isinstance(texts, Iterable) and not isinstance(texts, str | bytes)
    column = np.fromiter(texts, object) if is_column else None
    if column is None or len(column) != count:
        found = describe(texts) if column is None else len(column)
        raise InputError(f"texts expects one text for each of {count} rows, found {found}.")
    return column


def _whole(batch: Rows, space: Space, clock: EventClock, first_row: int = 0) -> Points:
    admitted = admit(batch, space, clock)
    if bad := admitted.rejects:
        raise InputError(
            f"Row {first_row + bad[0].index} of {_WORDS[bad[0].reason].format(bad[0].detail)}. "
            f"Mend or drop the bad rows, {len(bad)} of {len(batch.vectors)}, "
            "and pass the batch again."
        )
    return admitted.points


def _one_a_row(name: str, values: NDArray[Any], count: int) -> NDArray[Any]:
    if values.shape not in ((), (count,)):
        raise InputError(
            f"{name} expects one value, or one for each of {count} rows, "
            f"found the shape {values.shape}."
        )
    return np.broadcast_to(values, count)

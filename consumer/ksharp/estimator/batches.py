"""The estimator's door. A batch is taken whole, or refused whole."""

import time
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ksharp.core.admit import EventClock, Rows, admit, as_numbers
from ksharp.core.arrays import Float64s, Floats, Mask
from ksharp.core.points import Points
from ksharp.core.rejects import RejectReason
from ksharp.core.space import Space
from ksharp.core.spec import Spec
from ksharp.errors import KsharpError
from ksharp.limits import MAX_MAGNITUDE

_WORDS: dict[RejectReason, str] = {
    "not_finite": "X holds NaN or infinity",
    "out_of_range": f"X holds a value beyond ±{MAX_MAGNITUDE:g}",
    "zero_vector": "X is zero, and so has no direction for the cosine metric",
    "bad_weight": "sample_weight: {}",
    "bad_time": "timestamps: {}",
}


class InputError(KsharpError, ValueError):
    """A wrong parameter or batch. scikit-learn's tools expect a ValueError."""


def admit_batch(
    rows: NDArray[Any],
    sample_weight: ArrayLike | None,
    timestamps: ArrayLike | None,
    spec: Spec,
) -> Points:
    """Rows (n, dim) as points of the model's space, but for those of no weight."""
    if spec.forgetting and timestamps is None:
        raise InputError("half_life and window need each row's event time. Pass timestamps=.")
    values, weightless = _weights(sample_weight, len(rows))
    if spec.forgetting and timestamps is not None:
        values["time"] = _one_a_row("timestamps", np.asarray(timestamps), len(rows))
    clock = EventClock(time.time_ns() // 10**6, spec.forgetting.clock_skew_ms, "s")
    points = _whole(Rows.of(rows, **values), spec.space, clock)
    return points[~weightless] if weightless.any() else points


def admit_rows(rows: NDArray[Any], space: Space) -> Floats:
    return _whole(Rows.of(rows), space, EventClock()).vectors


def admit_weights(sample_weight: ArrayLike | None, count: int) -> Float64s | None:
    values, weightless = _weights(sample_weight, count)
    weights = _whole(Rows.of(np.zeros((count, 1)), **values), Space(1), EventClock()).weights
    return None if weights is None else np.where(weightless, 0, weights)


def _weights(sample_weight: ArrayLike | None, count: int) -> tuple[dict[str, Any], Mask]:
    """In scikit-learn a weight of 0 leaves a row out. It is checked as if it weighed 1."""
    if sample_weight is None:
        return {}, np.zeros(count, np.bool_)
    given = _one_a_row("sample_weight", np.asarray(sample_weight), count)
    weights = given.astype(np.float64) if given.dtype == bool else as_numbers(given)
    return {"weight": np.where(weights == 0, 1, weights)}, weights == 0


def _whole(batch: Rows, space: Space, clock: EventClock) -> Points:
    admitted = admit(batch, space, clock)
    if bad := admitted.rejects:
        raise InputError(
            f"Row {bad[0].index} of {_WORDS[bad[0].reason].format(bad[0].detail)}. Mend or drop "
            f"the bad rows, {len(bad)} of {len(batch.vectors)}, and pass the batch again."
        )
    return admitted.points


def _one_a_row(name: str, values: NDArray[Any], count: int) -> NDArray[Any]:
    if values.shape not in ((), (count,)):
        raise InputError(
            f"{name} expects one value, or one for each of {count} rows, "
            f"found the shape {values.shape}."
        )
    return np.broadcast_to(values, count)

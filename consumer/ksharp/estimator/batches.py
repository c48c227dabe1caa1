"""The estimator's door. A batch is taken whole, or refused whole."""

import time
from datetime import UTC, datetime
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ksharp.core.arrays import Float64s, Floats, Ints
from ksharp.core.points import Points
from ksharp.core.space import Fault, Space
from ksharp.core.spec import Spec
from ksharp.errors import KsharpError
from ksharp.limits import MAX_MAGNITUDE, MAX_WEIGHT, MIN_WEIGHT

_FAULTS: dict[Fault, str] = {
    "not_finite": "holds NaN or infinity",
    "out_of_range": f"holds a value beyond ±{MAX_MAGNITUDE:g}",
    "zero_vector": "is zero, and so has no direction for the cosine metric",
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
    weights = admit_weights(sample_weight, len(rows))
    forgetting = spec.forgetting
    times_ms = _times_ms(timestamps, len(rows), forgetting.clock_skew_ms) if forgetting else None
    points = Points(admit_rows(rows, spec.space), weights, times_ms)
    return points if weights is None or weights.all() else points[weights > 0]


def admit_rows(rows: NDArray[Any], space: Space) -> Floats:
    vectors, faults = space.admit(rows)
    for row, fault in faults.items():
        raise InputError(
            f"Row {row} of X {_FAULTS[fault]}. "
            f"Mend or drop the bad rows, {len(faults)} of {len(rows)}, and pass the batch again."
        )
    return vectors


def admit_weights(sample_weight: ArrayLike | None, count: int) -> Float64s | None:
    if sample_weight is None:
        return None
    weights = _one_a_row("sample_weight", np.asarray(sample_weight, np.float64), count)
    good = (weights == 0) | ((weights >= MIN_WEIGHT) & (weights <= MAX_WEIGHT))
    if not good.all():
        raise InputError(
            f"sample_weight expects 0, or {MIN_WEIGHT:g} to {MAX_WEIGHT:g}, "
            f"found {weights[good.argmin()]:g} in row {good.argmin()}."
        )
    return weights


def _times_ms(timestamps: ArrayLike | None, count: int, skew_ms: int) -> Ints:
    if timestamps is None:
        raise InputError("half_life and window need each row's event time. Pass timestamps=.")
    stamps = _one_a_row("timestamps", np.asarray(timestamps), count)
    if stamps.dtype.kind == "O" and all(isinstance(stamp, datetime) for stamp in stamps):
        times_ms = np.array([_datetime_ms(stamp) for stamp in stamps])
    elif stamps.dtype.kind == "M":
        times_ms = (stamps - np.datetime64(0, "ms")) / np.timedelta64(1, "ms")
    elif stamps.dtype.kind in "iuf":
        times_ms = stamps.astype(np.float64) * 1000
    else:
        raise InputError(
            f"timestamps expects numbers, datetime or datetime64, found {stamps.dtype}."
        )
    # One stamp from the far future would age all that the model knows.
    good = (times_ms >= 0) & (times_ms <= time.time() * 1000 + skew_ms)
    if not good.all():
        raise InputError(
            f"timestamps expects times from 1970 until now, found {stamps[good.argmin()]} "
            f"in row {good.argmin()}. Numbers count seconds since 1970."
        )
    rounded: Ints = times_ms.round().astype(np.int64)
    return rounded


def _datetime_ms(stamp: datetime) -> float:
    """In UTC unless it names a zone, as a datetime64 is."""
    return stamp.replace(tzinfo=stamp.tzinfo or UTC).timestamp() * 1000


def _one_a_row(name: str, values: NDArray[Any], count: int) -> NDArray[Any]:
    if values.shape not in ((), (count,)):
        raise InputError(
            f"{name} expects one value, or one for each of {count} rows, "
            f"found the shape {values.shape}."
        )
    return np.broadcast_to(values, count)

"""The ranges of a model's fields, as a document and the merger's state hold them."""

from typing import Annotated

import numpy as np
from msgspec import UNSET, Meta, Struct, UnsetType

from ksharp.core.model.ranges import Ranges
from ksharp.stored.codec import Unreadable, bounded

_MOST = 1e40
_Factor = Annotated[float, Meta(ge=1 / _MOST, le=_MOST)]


class FieldRanges(Struct):
    """Each list has a number for each dimension, divided by its scale."""

    medians: list[float]
    lows: list[float]  # A value below its low, or above its high, is an outlier by itself
    highs: list[float]
    # Only with scales. Scores measure a value as asinh((value - median) / width)
    widths: list[Annotated[float, Meta(ge=1, le=_MOST)]] | None
    variance: Annotated[float, Meta(ge=0, le=_MOST)]  # The clusters' own, so measured
    unit: _Factor  # Scores are divided by this


def pack_ranges(ranges: Ranges | None) -> FieldRanges | UnsetType:
    if ranges is None:
        return UNSET
    columns = ranges.medians.tolist(), ranges.lows.tolist(), ranges.highs.tolist()
    widths = None if ranges.widths is None else ranges.widths.tolist()
    return FieldRanges(*columns, widths, ranges.variance, min(max(ranges.unit, 1 / _MOST), _MOST))


def unpack_ranges(stored: FieldRanges | UnsetType, dim: int) -> Ranges | None:
    if stored is UNSET:
        return None
    columns = [stored.medians, stored.lows, stored.highs]
    if set(map(len, columns if stored.widths is None else [*columns, stored.widths])) != {dim}:
        raise Unreadable(f"expected {dim} numbers in each list of 'ranges'")
    medians, lows, highs = bounded(np.array(columns), "ranges", _MOST)
    if not ((lows < medians) & (medians < highs)).all():
        raise Unreadable("expected each median of 'ranges' to lie between its low and its high")
    widths = None if stored.widths is None else np.array(stored.widths)
    return Ranges(medians, lows, highs, widths, stored.variance, stored.unit)

"""A model's last result, as the merger's state and a saved estimator hold it."""

import numpy as np
from msgspec import UNSET, Struct, UnsetType, field

from ksharp.core.arrays import Float64s
from ksharp.core.model.change_point import Usual
from ksharp.core.model.choice import Choice
from ksharp.core.model.matching import means
from ksharp.core.model.names import Naming
from ksharp.core.model.result import Result
from ksharp.core.model.staleness import Staleness
from ksharp.core.solve.solver import Solution
from ksharp.core.space import Space
from ksharp.stored.cells import MOST_COORDINATE, MOST_ERROR, MOST_WEIGHT
from ksharp.stored.codec import Count, NonNegative, Positive, TimeMs, Unreadable, array, binary
from ksharp.stored.document import Percentile, pack_calibration, unpack_calibration
from ksharp.stored.ranges import FieldRanges, pack_ranges, unpack_ranges

_ANCHOR_STEPS = 127
# In standard deviations of a cluster. A finer step would store noise, which does not compress.
_LEAST_ANCHOR_STEP = 0.02


class Anchors(Struct):
    """The mean of each id's members: its center, plus its row of counts times its step."""

    steps: bytes  # float64[ids]
    counts: bytes  # int8[ids][dim]


class StoredResult(Struct, kw_only=True):
    """Fields that have a default came with schema 2 of the state."""

    centers: bytes  # float64[ids][dim], after scales
    anchors: Anchors | UnsetType = UNSET
    version: Count  # 0 for given centers that are not published yet
    k: Positive
    count: Count
    time_ms: TimeMs
    ids: list[Count]
    weights: bytes  # float64[ids]
    costs: bytes  # float64[ids]
    first_seen_ms: list[Count] = field(default_factory=list)  # 0 where it is not known
    next_id: Count
    born: tuple[Count, ...]
    retired: tuple[Count, ...]
    center_shift: NonNegative | None
    fit_ratio: NonNegative | None
    usual: Usual = field(default_factory=Usual)
    staleness: Staleness | None = None
    outlier_percentiles: list[Percentile] | None = None
    ranges: FieldRanges | UnsetType = UNSET
    source_percentiles: list[Percentile] | UnsetType = UNSET
    trimmed_weight: NonNegative = 0.0
    columns: tuple[str, ...] = ()
    choice: Choice | None = None  # Only under -k auto
    silhouette: float | None = None
    naming: Naming = field(default_factory=Naming)


# A field that Result has too is stored as it is, unless it is one of these.
_CONVERTED = {"anchors", "ids", "first_seen_ms", "ranges"}
_SHARED = (Result.__dataclass_fields__.keys() & StoredResult.__struct_fields__) - _CONVERTED


def pack_result(result: Result) -> StoredResult:
    return StoredResult(
        **{name: getattr(result, name) for name in _SHARED},
        centers=binary(result.centers),
        anchors=_pack_anchors(result),
        ids=result.ids.tolist(),
        weights=binary(result.weights),
        costs=binary(result.costs),
        first_seen_ms=result.first_seen_ms.tolist(),
        outlier_percentiles=pack_calibration(result.calibration),
        ranges=pack_ranges(result.ranges),
        source_percentiles=pack_calibration(result.source_calibration) or UNSET,
    )


def unpack_result(stored: StoredResult, model: str, space: Space) -> Result:
    ids, k = stored.ids, len(stored.ids)
    solution = Solution(
        array(stored.centers, "centers", (k, space.dim), MOST_COORDINATE),
        array(stored.weights, "weights", (k,), MOST_WEIGHT),
        array(stored.costs, "costs", (k,), MOST_ERROR),
    )
    if not ids or solution.weights.min() <= 0 or solution.costs.min() < 0:
        raise Unreadable("expected a result to have clusters, each with weight and cost")
    if stored.next_id <= max(ids) or len(stored.first_seen_ms) not in (0, k):
        raise Unreadable("expected 'next_id' above all ids, and a 'first_seen_ms' for each")
    if len(stored.naming.themes) not in (0, k):
        raise Unreadable("expected a theme for each cluster, or for none")
    return Result(
        **{name: getattr(stored, name) for name in _SHARED},
        model=model,
        ids=np.array(ids, np.int64),
        solution=solution,
        anchors=_unpack_anchors(stored.anchors, solution, space),
        first_seen_ms=np.array(stored.first_seen_ms or [0] * k, np.int64),
        calibration=unpack_calibration(stored.outlier_percentiles),
        ranges=unpack_ranges(stored.ranges, space.dim),
        source_calibration=unpack_calibration(stored.source_percentiles or None),
    )


def _pack_anchors(result: Result) -> Anchors:
    """In whole steps from the centers: an anchor needs few digits, and changes at every result."""
    offsets = result.anchors - result.centers
    deviations = np.sqrt(result.costs / result.weights / offsets.shape[1])
    steps = np.maximum(np.abs(offsets).max(axis=1) / _ANCHOR_STEPS, _LEAST_ANCHOR_STEP * deviations)
    counts = np.rint(offsets / np.where(steps > 0, steps, 1)[:, None])
    return Anchors(binary(steps), binary(counts, "i1"))


def _unpack_anchors(stored: Anchors | UnsetType, solution: Solution, space: Space) -> Float64s:
    if stored is UNSET:
        return means(solution, space.metric)
    shape = solution.centers.shape
    steps = array(stored.steps, "steps", shape[:1], MOST_COORDINATE)
    counts = array(stored.counts, "counts", shape, _ANCHOR_STEPS, "i1")
    anchors: Float64s = solution.centers + steps[:, None] * counts
    return anchors

"""`-k auto`: which k of a curve to take, and when to trace the curve again."""

from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from ksharp.core.arrays import Float64s
from ksharp.core.model.curve import Curve

Verdict = Literal["clear", "unclear", "at_max_k"]

# Without clusters, cost falls as a power of k: a straight line on log-log axes. A knee is a step
# that is this many times steeper than the falls after it. A uniform square reaches 2.2, at k=4.
_SHARPNESS = 3.0
# Or it is a k at which all clusters have this gap. The halves of a uniform line have 6.
_LEAST_GAP = 10.0
_LENIENCY = 0.8  # the k in use needs only this much of either, so that it does not come and go
_RECORDS_APART = 4  # with fewer for each cluster, a gap may be chance
_LEAST_FALL = 0.02  # of the cost, or of 25 clusters' cost. Less may be the solver's luck
_FEW_CLUSTERS = 25
_REACH = 3  # falls count up to so many times k. Far beyond, small data runs out of rows
_LEAST_STEPS_AFTER = 2
# Twice the clusters must add this much silhouette. The curve is flat near its top.
_PRICE_OF_DOUBLING = 0.005
# Small clusters fit chance, so this is taken off, over their mean number of records.
_PRICE_OF_SMALLNESS = 0.6
# A clear k beats the reference's silhouette by this fraction of its distance from 0 or 1, where a
# uniform cube has 0.3, and by this much.
_CLEAR_FRACTION, _CLEAR_EXCESS = 0.5, 0.02
# Each cluster more or less must gain about this fraction of one cluster's part in the silhouette.
# More keeps k steadier, and overlooks a fainter group.
_HYSTERESIS = 0.4

# A search is due when clusters are born, or the silhouette has moved by this fraction of its
# distance from 0 or 1, beyond noise.
_SILHOUETTE_MOVE, _SILHOUETTE_NOISE = 0.05, 0.003
# The merger earns such a search with every so many results, and may save up a few.
_RESULTS_PER_SEARCH, _SAVED_SEARCHES = 50, 4
# With no sign of change, one is due when the count has grown by this factor. Or else when this
# fraction of the remembered records is new, which in the merger takes so many results too.
_GROWTH, _TURNOVER, _QUIET_RESULTS = 4, 1 / 3, 250


class Pick(NamedTuple):
    at: int  # the index in the curve
    verdict: Verdict


class Choice(Struct, frozen=True):
    """What a result remembers of the last search for k."""

    max_k: int
    verdict: Verdict = "unclear"
    count: int = 0  # The model's, then
    silhouette: float = 0.0  # Of the result that followed
    debt: int = 0  # The results that must follow before its searches are paid for
    age: int = 0  # The results since

    def is_due(
        self, count: int, records: float, silhouette: float, *, births: int, rationed: bool
    ) -> bool:
        """The model remembers `records`. The rest is of a result at the old k."""
        if count >= _GROWTH * self.count:
            return True
        room = _SILHOUETTE_MOVE * min(abs(self.silhouette), 1 - self.silhouette)
        if births or abs(silhouette - self.silhouette) > room + _SILHOUETTE_NOISE:
            affordable = self.debt <= (_SAVED_SEARCHES - 1) * _RESULTS_PER_SEARCH
            return affordable or self._has_doubled(count) or not rationed
        rested = self.age >= _QUIET_RESULTS or not rationed
        return rested and count - self.count >= _TURNOVER * records

    def after_result(self) -> "Choice":
        return replace(self, debt=max(0, self.debt - 1), age=self.age + 1)

    def after_search(self, verdict: Verdict, count: int, silhouette: float) -> "Choice":
        debt = self.debt + _RESULTS_PER_SEARCH * (not self._has_doubled(count))
        debt = min(debt, _SAVED_SEARCHES * _RESULTS_PER_SEARCH)
        return Choice(self.max_k, verdict, count, silhouette, debt)

    def _has_doubled(self, count: int) -> bool:
        """Doublings are few, however long the stream, so a search after one is free."""
        return count >= 2 * self.count


def pick(
    curve: Curve, max_k: int, current: int | None = None, least_k: int = 1, *, births: int = 0
) -> Pick:
    """The k whose silhouette most exceeds the reference's, or a knee in the cost beyond that.

    The silhouette sees groups that overlap, as texts do. It cannot tell near groups apart while
    others lie far away, and the cost can. The `current` k stays unless another is clearly better,
    or somewhat better if it has `births`, and so loses ids anyway.
    """
    ks, silhouettes = curve.ks, curve.silhouettes
    excess = _excess(curve)
    scores = excess - _PRICE_OF_DOUBLING * np.log2(ks) - _PRICE_OF_SMALLNESS * ks / curve.records
    scores[ks < min(max(2, least_k), ks[-1])] = -np.inf
    room = np.minimum(curve.references, 1 - curve.references)
    stands_out = excess >= np.maximum(_CLEAR_FRACTION * room, _CLEAR_EXCESS)
    best = int(scores.argmax())
    knee = max((at for at in _knees(curve, current) if ks[at] >= least_k), default=None)
    if knee is not None and (knee >= best or not stands_out[best]):
        return Pick(knee, "clear")
    if current and current in ks and best != knee:
        held = int(np.searchsorted(ks, current))
        margin = _HYSTERESIS * np.sqrt(abs(ks[best] - ks[held])) / max(ks[best], ks[held])
        if scores[best] - scores[held] <= margin * abs(silhouettes[held]) / (2 if births else 1):
            best = held
    if not stands_out[best]:
        return Pick(best, "unclear")
    return Pick(best, "at_max_k" if ks[best] == max_k else "clear")


def _excess(curve: Curve) -> Float64s:
    """Of silhouette over the reference. Lopsided sizes count less: one outlier would score 1."""
    shares = (one.weights / one.weights.sum() for one in curve.solutions)
    balance = np.array([1 - one @ one for one in shares]) / (1 - 1 / np.maximum(curve.ks, 2))
    excess = curve.silhouettes - curve.references
    discounted: Float64s = np.minimum(excess, balance * excess)
    return discounted


def _knees(curve: Curve, current: int | None) -> list[int]:
    ks, costs = curve.ks, curve.costs
    log_ks, log_costs = np.log(ks), np.log(np.maximum(costs, np.finfo(np.float64).tiny))
    leniency = np.where(ks == current, _LENIENCY, 1)
    # Small groups hardly bend the cost, however far apart they lie.
    apart = (curve.gaps >= _LEAST_GAP * leniency) & (ks * _RECORDS_APART <= curve.records)

    def is_knee(at: int) -> bool:
        later = np.flatnonzero((ks > ks[at]) & (ks <= _REACH * ks[at]))
        # Where values are skipped, the bend may lie anywhere among them.
        if ks[at] - ks[at - 1] > 1 or len(later) < _LEAST_STEPS_AFTER:
            return False
        fall = log_costs[at - 1] - log_costs[at]
        slopes = (log_costs[at] - log_costs[later]) / (log_ks[later] - log_ks[at])
        sharpness = _SHARPNESS * leniency[at]
        steep = fall / (log_ks[at] - log_ks[at - 1]) >= sharpness * slopes.max()
        return bool(steep and fall >= _LEAST_FALL * min(1, _FEW_CLUSTERS / ks[at]))

    def has_two_groups(at: int) -> bool:
        """Not just one, and its outliers."""
        weights = curve.solutions[at].weights
        return bool(np.sort(weights)[-2] / weights.sum() * curve.records >= _RECORDS_APART - 0.5)

    return [at for at in range(1, len(ks)) if has_two_groups(at) and (apart[at] or is_knee(at))]

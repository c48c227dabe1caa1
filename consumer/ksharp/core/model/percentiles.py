"""Where an outlier score stands among the scores of a model's own data."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ksharp.core.arrays import Float64s, Ints, Mask, effective_size

_PERCENTILES = np.array([0, 10, 25, 50, 75, 90, 95, 98, 99, 99.5, 99.8, 99.9, 99.99, 99.999])
# By a smaller sample, percentile 99.9 flags over twice its share about one time in three.
LEAST_RECORDS = 1500
# Once a model has percentiles, this share will do: a flood's few, heavy rows must not end them.
_SHARE_TO_CARRY_ON = 0.5
# A percentile with fewer records above it is extrapolated. More is steadier, and assumes more.
_LEAST_RECORDS_ABOVE = 6
_TAIL_RECORDS = 40  # that it is extrapolated from, with the same trade
_LIGHTEST_SHAPE = -0.25  # a lighter tail would end so soon that ordinary records lay beyond it
# Scores this many times above all the rest are left out, if they are few enough. Otherwise an
# outlier that repeats would become the yardstick, and rank ever lower.
_GAP = 2.5
_MOST_SHARE_BEYOND_GAP = 0.01
# So is a burst of any size, such as a flood: a period that has over this share of its weight above
# the usual period's 99th percentile. More periods find shorter bursts, each from fewer records.
_BURST_SHARE = 0.1
_TOP_SHARE = 0.01
_PERIODS = 16
_LEAST_FAULTY_ROWS = 4  # of one source, which fewer may be by chance
_ROUNDS = 8  # in which faulty sources are left out, as the worst hide the others
# A repeated vector ranks below its copies, however each was rounded.
_MARGIN = 1 + 1e-4
_DECIMALS = 3
_LEAST_RARITY = -np.log(100)


@dataclass(frozen=True, eq=False)
class Calibration:
    """The score at each of some percentiles. Neither falls, and percentiles are below 100."""

    percentiles: Float64s
    scores: Float64s

    def rank(self, scores: Float64s) -> Float64s:
        """The percentage of the data that scores lower."""
        return as_percentiles(self.rarities(scores))

    def rarities(self, scores: Float64s) -> Float64s:
        """-log of the percentage that scores no lower."""
        rarities = np.interp(scores, self.scores, self._rarities, right=np.inf)
        rarities[scores <= self.scores[0]] = _LEAST_RARITY
        return rarities

    def score_at(self, percentile: float) -> float:
        return float(np.interp(percentile, self.percentiles, self.scores))

    @cached_property
    def _rarities(self) -> Float64s:
        return -np.log(100 - self.percentiles)


def as_percentiles(rarities: Float64s) -> Float64s:
    ranks: Float64s = (100 - np.exp(-rarities)).clip(min=0).round(_DECIMALS)
    return ranks


def is_enough(weights: Float64s, *, calibrated: bool) -> bool:
    """Whether a sample can give percentiles to a model, which may be `calibrated` already."""
    least = LEAST_RECORDS * (_SHARE_TO_CARRY_ON if calibrated else 1)
    return round(effective_size(weights)) >= least


def calibrate(scores: Float64s, weights: Float64s) -> Calibration:
    """From the scores and weights, oldest first, of a fair sample that `is_enough`."""
    calm = ~in_bursts(scores, weights)
    scores, weights = scores[calm], weights[calm]
    records = effective_size(weights)
    order = np.argsort(-scores)
    scores, weights = scores[order], weights[order] / weights.sum()
    few = weights.cumsum()[:-1] <= _MOST_SHARE_BEYOND_GAP
    start = np.flatnonzero(few & (scores[:-1] > _GAP * scores[1:])).max(initial=-1) + 1
    scores, above = scores[start:], weights[start:].cumsum() / weights[start:].sum()
    tails = 1 - _PERCENTILES / 100
    steps = np.interp(tails, above, scores)
    rare = tails < _LEAST_RECORDS_ABOVE / records
    steps[rare] = _far_tail(scores, above, _TAIL_RECORDS / records, tails[rare])
    return Calibration(_PERCENTILES, _MARGIN * np.maximum.accumulate(steps))


def _far_tail(scores: Float64s, above: Float64s, top_share: float, tails: Float64s) -> Float64s:
    """The scores that these small shares exceed, by a generalised Pareto fit to the top share.

    Scores fall, and `above` is the share of the weight down to each. The fit is Hosking and
    Wallis's, by probability-weighted moments.
    """
    places = (np.arange(_TAIL_RECORDS) + 0.5) / _TAIL_RECORDS
    middles = above - np.diff(above, prepend=0) / 2
    start = float(np.interp(top_share, middles, scores))
    excess = np.interp(places * top_share, middles, scores) - start
    mean, spread = float(excess.mean()), float(np.mean(excess * (1 - 2 * places)))
    shape = max(2 - mean / spread if spread > 0 else -np.inf, _LIGHTEST_SHAPE)
    rarities = np.log(top_share / tails)
    growth = np.expm1(shape * rarities) / shape if shape else rarities
    far: Float64s = start + mean * (1 - shape) * growth
    return far


def periods_of(weights: Float64s) -> Ints:
    """For rows that are oldest first, which of some periods of equal weight each is in."""
    places: Float64s = (weights.cumsum() - weights / 2) / weights.sum()
    return (_PERIODS * places).astype(np.int64)


def in_bursts(scores: Float64s, weights: Float64s) -> Mask:
    """The rows, oldest first, of periods in which high scores were many times too common."""
    periods = periods_of(weights)
    totals = np.bincount(periods, weights)
    order = np.lexsort((scores, periods))
    reached = (totals.cumsum() - _TOP_SHARE * totals)[totals > 0]
    tops = scores[order[np.searchsorted(weights[order].cumsum()[:-1], reached)]]
    high = np.bincount(periods, weights * (scores > _MARGIN * np.median(tops)))
    bursting: Mask = (high > _BURST_SHARE * totals)[periods]
    return bursting


def in_faulty_groups(scores: Float64s, weights: Float64s, *groupings: Ints) -> Mask:
    """The rows of groups, such as devices, in which high scores were many times too common."""
    numbered = [np.unique(groups, return_inverse=True)[1] for groups in groupings]
    faulty = np.zeros(len(scores), bool)
    for _ in range(_ROUNDS):
        rest, found = weights * ~faulty, faulty.copy()
        top = scores > np.quantile(scores, 1 - _TOP_SHARE, weights=rest, method="inverted_cdf")
        for groups in numbered:
            common = np.bincount(groups, rest * top) > _BURST_SHARE * np.bincount(groups, rest)
            found |= (common & (np.bincount(groups, top) >= _LEAST_FAULTY_ROWS))[groups]
        if found.sum() == faulty.sum() or weights[found].sum() > weights.sum() / 2:
            break
        faulty = found
    return faulty

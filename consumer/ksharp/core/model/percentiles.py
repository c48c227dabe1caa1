"""Where an outlier score stands among the scores of a model's own data."""

from dataclasses import dataclass

import numpy as np

from ksharp.core.arrays import Float64s

_PERCENTILES = np.array([0, 10, 25, 50, 75, 90, 95, 98, 99, 99.5, 99.8, 99.9, 99.99, 99.999])
# A smaller sample says too little about its top hundredth.
LEAST_RECORDS = 1000
# A percentile with fewer records above it is extrapolated. More is steadier, and assumes more.
_LEAST_RECORDS_ABOVE = 6
# Scores this many times above all the rest are left out, if they are few enough. Otherwise an
# outlier that repeats would become the yardstick, and rank ever lower.
_GAP = 2.5
_MOST_SHARE_BEYOND_GAP = 0.01
# A repeated vector ranks below its copies, however each was rounded.
_MARGIN = 1 + 1e-4
_DECIMALS = 3


@dataclass(frozen=True, eq=False)
class Calibration:
    """The score at each of some percentiles. Neither falls, and percentiles are below 100."""

    percentiles: Float64s
    scores: Float64s

    def rank(self, scores: Float64s) -> Float64s:
        """The percentage of the data that scores lower."""
        rarities = np.interp(scores, self.scores, -np.log(100 - self.percentiles), right=np.inf)
        rarities[scores <= self.scores[0]] = -np.log(100)
        ranks: Float64s = (100 - np.exp(-rarities)).clip(min=0).round(_DECIMALS)
        return ranks


def calibrate(scores: Float64s, weights: Float64s) -> Calibration | None:
    """From a fair sample's scores and weights. None if it is too small to say."""
    records = weights.sum() ** 2 / (weights @ weights) if len(weights) else 0
    if round(records) < LEAST_RECORDS:
        return None
    order = np.argsort(-scores)
    scores, weights = scores[order], weights[order] / weights.sum()
    few = weights.cumsum()[:-1] <= _MOST_SHARE_BEYOND_GAP
    start = np.flatnonzero(few & (scores[:-1] > _GAP * scores[1:])).max(initial=-1) + 1
    scores, above = scores[start:], weights[start:].cumsum() / weights[start:].sum()

    def score_below(shares: Float64s) -> Float64s:
        return np.interp(shares, above, scores)

    # Past the sample's reach, the tail goes on as the power law of its last tenfold thinning.
    tails, rarest = 1 - _PERCENTILES / 100, _LEAST_RECORDS_ABOVE / records
    high, lower = score_below(np.array([rarest, 10 * rarest]))
    beyond = high * (high / lower) ** np.log10(rarest / tails.clip(max=rarest))
    return Calibration(_PERCENTILES, _MARGIN * np.where(tails < rarest, beyond, score_below(tails)))

"""A change point: a sudden, lasting rise of the fit ratio, beyond the model's usual variation.

It is Page's CUSUM on the logarithm of each result's fit ratio, in standard deviations.
"""

import math
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from ksharp.core.model.drift import Fit

# Each result adds its deviations, less this allowance, to the evidence. A change takes this much.
_ALLOWANCE, _ENOUGH_EVIDENCE = 1.5, 7.0
# Of the logarithm. On a busy stream any rise is beyond chance, but one under 6% matters to no one.
_LEAST_DEVIATION = 0.04
# One row counts for at most this many deviations, so that a lone outlier is no change.
_MOST_DEVIATIONS_A_ROW = 3.0
# In results. The level follows a daily cycle, and the variation remembers the turns of one.
_LEVEL_MEMORY, _VARIANCE_MEMORY = 10, 200
_FIRST_RESULTS = 3  # which only teach what is usual


class Usual(Struct, frozen=True):
    """How a model's log fit ratio has behaved."""

    results: Annotated[int, Meta(ge=0)] = 0
    level: Annotated[float, Meta(ge=-1e3, le=1e3)] = 0.0
    variance: Annotated[float, Meta(ge=0, le=1e9)] = (
        0.0  # About the level, beyond the error of sampling
    )
    evidence: Annotated[float, Meta(ge=0, le=1e9)] = 0.0  # Of a change
    change_point_ms: Annotated[int, Meta(ge=0)] = 0  # When the last one was found; 0 if none was

    def after(self, fit: Fit, now_ms: int) -> "Usual":
        value, results = math.log(fit.ratio), self.results + 1
        if not self.results:
            return replace(self, results=1, level=value)
        noise = math.sqrt(fit.error**2 + max(self.variance, _LEAST_DEVIATION**2))
        most = _MOST_DEVIATIONS_A_ROW * math.sqrt(fit.rows) * noise
        excess = min(max(value - self.level, -most), most)
        evidence = max(0.0, self.evidence + excess / noise - _ALLOWANCE)
        if results <= _FIRST_RESULTS:
            evidence = 0.0
        if evidence >= _ENOUGH_EVIDENCE:
            return Usual(results, value, self.variance, 0.0, now_ms)
        # One large step, such as a fall as the model learns, says little of what is usual.
        step = min(max(excess, -2 * noise), 2 * noise)
        variance = _followed(self.variance, step**2 - fit.error**2, results, _VARIANCE_MEMORY)
        level = _followed(self.level, self.level + min(excess, 2 * noise), results, _LEVEL_MEMORY)
        return Usual(results, level, max(variance, 0.0), evidence, self.change_point_ms)


def _followed(mean: float, value: float, count: int, memory: int) -> float:
    return mean + (value - mean) / min(count, memory)

"""What the outlier scores of a model's sample say about a result: percentiles, and drift."""

from dataclasses import replace

import numpy as np

from ksharp.core.arrays import Float64s
from ksharp.core.model.percentiles import calibrate, is_enough
from ksharp.core.model.result import Result
from ksharp.core.model.scoring import Centers
from ksharp.core.sample.rows import Sample
from ksharp.core.spec import Spec

# A large model's sample is scored at even steps. More rows place a higher percentile, more slowly.
_MOST_ROWS = 2**14


def assessed(result: Result, last: Result | None, sample: Sample | None, spec: Spec) -> Result:
    """The result with its calibration and fit ratio. The sample is oldest first."""
    if sample is None or not len(rows := np.flatnonzero(sample.counts)):
        return result
    ages = sample.counts[::-1].cumsum()[::-1] - sample.counts / 2  # in records
    rows = rows[:: -(len(rows) // _MOST_ROWS + 1)][::-1]
    vectors, weights = sample.vectors[rows], sample.shares(spec.forgetting)[rows]

    def scores(by: Result) -> Float64s:
        return Centers.of(by, spec.space).assign(vectors)[2]

    if is_enough(weights):
        result = replace(result, calibration=calibrate(scores(result), weights))
    if last and (new := ages[rows] < result.count - last.count).any():
        # Geometric means, since on heavy tails a plain mean is that of its few largest values.
        logs = 2 * np.log(scores(last))
        usual = 0 if new.all() else np.average(logs[~new], weights=weights[~new])
        ratio = np.exp(np.average(logs[new], weights=weights[new]) - usual)
        result = replace(result, fit_ratio=float(ratio))
    return result

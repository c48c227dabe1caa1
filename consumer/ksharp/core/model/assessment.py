"""What the outlier scores of a model's sample say about a result: percentiles, and drift."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ksharp.core.model.calibrating import calibrated, with_source_percentiles
from ksharp.core.model.drift import fit_of
from ksharp.core.model.result import Result
from ksharp.core.model.scoring import Centers
from ksharp.core.sample.rows import Sample
from ksharp.core.spec import Spec
from ksharp.core.summary import Summary

# A large model's sample is scored at even steps. More rows place a higher percentile, more slowly.
_MOST_ROWS = 2**14
# Fewer lie on their own centers, and anything new would seem to fit far worse.
_LEAST_VECTORS_PER_CLUSTER = 10


def assessed(
    result: Result,
    last: Result | None,
    sample: Sample | None,
    cells: Callable[[], Summary],
    spec: Spec,
    wall_ms: int,
) -> Result:
    """The result with its calibration and fit ratio. The sample is oldest first."""
    if last:
        result = replace(result, usual=last.usual)
    if sample is None or not len(rows := np.flatnonzero(sample.counts)):
        return result
    ages = sample.counts[::-1].cumsum()[::-1] - sample.counts / 2  # in records
    rows = rows[:: -(len(rows) // _MOST_ROWS + 1)][::-1]
    vectors, weights = sample.vectors[rows], sample.shares(spec.forgetting)[rows]
    result = calibrated(result, last, (vectors, weights), cells, spec.space)
    if sample.sources is not None:
        result = with_source_percentiles(result, last, sample[rows], weights, spec)
    settled = last and last.count >= _LEAST_VECTORS_PER_CLUSTER * len(last.ids)
    if last and settled and (new := ages[rows] < result.count - last.count).any():
        _, distances, scores = Centers.of(last, spec.space).assign(vectors)
        costs = distances if spec.space.metric == "cosine" else distances**2
        fit = fit_of(costs, scores, weights, new, last.cost_bound / last.weight)
        result = replace(result, fit_ratio=fit.ratio, usual=last.usual.after(fit, wall_ms))
    return result

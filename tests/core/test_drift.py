import numpy as np
import pytest

from ksharp.core.model.drift import Fit
from ksharp.core.solve.solver import price
from ksharp.core.summary import Summary


@pytest.mark.parametrize(("summaries", "tolerance"), [(8, 1e-12), (300, 0.03)])
def test_the_fit_is_exact_at_first_and_close_once_it_is_sampled(summaries, tolerance):
    rng = np.random.default_rng(0)
    centers, fit, cost = rng.normal(size=(3, 2)), Fit(), 0
    for index in range(summaries):
        weights = np.tile([1.0, 9.0], 500)
        summary = Summary(weights, rng.normal(index / 100, size=(1000, 2)), weights)
        fit = fit.plus(summary, centers, "euclidean", rng)
        cost += price(summary, centers, "euclidean").cost_bound
    assert fit.weight == 5000 * summaries
    assert fit.cost == pytest.approx(cost, rel=tolerance)

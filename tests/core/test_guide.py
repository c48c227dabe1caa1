"""Cells that are cut inside a model's clusters."""

import numpy as np
import pytest

from ksharp.core.clusterer import Clusterer
from ksharp.core.kernels.nearest import nearest
from ksharp.core.params import choose_params
from ksharp.core.points import Points
from ksharp.core.reduce.guide import Guide
from ksharp.core.reduce.reducers import reduce_points, reduce_summary
from ksharp.core.solve.solver import evaluate
from tests.core.streams import as_cells, moments, true_cost
from tests.support.live_models import setup

K, DIM, ROWS = 20, 32, 4000
PARAMS = choose_params(K, DIM, cells=160, chunk_size=ROWS)
CENTERS = 0.5 * np.random.default_rng(0).normal(size=(K, DIM))


def overlapping(count, seed=1):
    rng = np.random.default_rng(seed)
    return CENTERS[rng.integers(K, size=count)] + rng.normal(size=(count, DIM))


def guide_after(chunks):
    """Of a model that has seen so many chunks of `overlapping`."""
    labels, distances = nearest(overlapping(10 * ROWS, seed=2), CENTERS)
    weights, costs = (np.bincount(labels, one) * chunks / 10 for one in (None, distances))
    return Guide.of(CENTERS, weights, costs, "euclidean")


def reduced(rows, guide):
    return reduce_points(rows, None, PARAMS.cells, PARAMS, np.random.default_rng(0), guide).summary


def looseness(summary, rows):
    return evaluate(summary, CENTERS, "euclidean").cost_bound / true_cost(rows, CENTERS)


def test_guided_cells_straddle_no_border_where_blind_ones_do():
    rows, rng = overlapping(ROWS), np.random.default_rng(0)
    guided = reduced(rows, guide_after(1))
    again = reduce_summary(guided, 3 * K, PARAMS, rng, guide_after(1))

    assert looseness(reduced(rows, None), rows) > 1.02
    assert looseness(guided, rows) == pytest.approx(1)
    assert looseness(again, rows) == pytest.approx(1)


@pytest.mark.parametrize("chunks", [1, 1000])
@pytest.mark.parametrize(
    "centers",
    [CENTERS + 1e6, CENTERS[:1], np.zeros((K, DIM)), overlapping(80), overlapping(500)],
    ids=["far", "one", "equal", "the most", "too many"],
)
def test_any_guide_gives_a_valid_summary(centers, chunks):
    rows, weights = overlapping(ROWS), np.full(len(centers), chunks * ROWS / len(centers))
    summary = reduced(rows, Guide.of(centers, weights, 40 * weights, "euclidean"))

    assert len(summary) <= PARAMS.cells
    assert moments(summary) == pytest.approx(moments(as_cells(rows)))
    assert looseness(summary, rows) >= 1


def test_a_mature_model_is_sent_fewer_cells():
    rows = overlapping(ROWS)
    young, mature = (reduced(rows, guide_after(chunks)) for chunks in (1, 1000))

    assert K < len(mature) < len(young) / 2
    assert looseness(mature, rows) == pytest.approx(1)


@pytest.mark.parametrize(("size", "distance"), [(1, 200), (80, 12)], ids=["outlier", "new group"])
@pytest.mark.parametrize("axis", range(4))
def test_what_is_new_to_a_mature_model_gets_cells_of_its_own(size, distance, axis):
    rows, place = overlapping(ROWS), distance * np.eye(DIM)[axis]
    rows[:size] = place + np.random.default_rng(3).normal(size=(size, DIM))

    summary = reduced(rows, guide_after(1000))

    assert summary.weights[summary.means[:, axis] > 0.75 * distance].sum() >= 0.8 * size


def test_batching_and_threads_change_nothing_with_routes_and_whole_clusters():
    spec, params = setup(200, DIM, cells=600, chunk_size=3000, cell_budget=2400)
    rows = Points(overlapping(45_000).astype(np.float32))

    def centers(batch_size, threads):
        clusterer = Clusterer(spec, params, 0, threads=threads)
        for start in range(0, len(rows), batch_size):
            clusterer.add(rows[start : start + batch_size])
        return clusterer.results()["default"].centers

    assert np.array_equal(centers(50_000, 3), centers(333, 1))

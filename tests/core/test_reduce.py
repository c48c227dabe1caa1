"""Seeded properties of reduction and of the levels."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from ksharp.core.params import choose_params
from ksharp.core.reduce.levels import Levels
from ksharp.core.reduce.reducers import reduce_points, reduce_summary
from ksharp.core.solve.solver import evaluate, solve
from tests.core.streams import as_cells, blobs, moments, true_cost

pytestmark = pytest.mark.filterwarnings("error")


def awkward_points(rng):
    """Heavy tails, repeats, an offset, a scale and weights of any range, all by chance."""
    count, dim = int(rng.integers(1, 1500)), int(rng.choice([1, 2, 7, 40]))
    points = rng.standard_t(rng.choice([1.5, 30]), size=(count, dim))
    points = points[rng.integers(rng.integers(1, count + 1), size=count)]
    points = (points + rng.choice([0, 1e4])) * 10.0 ** rng.integers(-6, 7)
    weights = 10 ** (rng.choice([0, 1, 25]) * rng.uniform(-1, 1, count))
    return points.astype(rng.choice([np.float32, np.float64])), weights


@pytest.mark.parametrize("seed", range(60))
def test_reduction_conserves_moments_and_the_bound_holds(seed):
    rng = np.random.default_rng(seed)
    points, weights = awkward_points(rng)
    points.flags.writeable = weights.flags.writeable = False
    params, cells = (
        choose_params(int(rng.integers(1, 12)), points.shape[1]),
        int(rng.integers(2, 400)),
    )

    first = reduce_points(points, weights, cells, params, rng).summary
    second = reduce_summary(first, cells // 2, params, rng)
    solution = solve(second, params, rng)

    assert len(first) <= cells
    assert len(second) <= cells // 2
    assert (second.weights > 0).all()
    assert not np.shares_memory(first.means, points)
    assert not np.shares_memory(first.weights, weights)
    size = float(np.abs(points).max())
    noise = weights.sum() * (1e-13 * size) ** 2  # of float64 itself, in the means
    *found, scatter = moments(second)
    *expected, expected_scatter = moments(as_cells(points, weights))
    assert np.allclose(found, expected, rtol=1e-12, atol=1e-13 * size)
    assert scatter == pytest.approx(expected_scatter, rel=1e-9, abs=noise)
    assert solution.cost_bound >= true_cost(points, solution.centers, weights) - noise
    assert len(solution.centers) == min(params.k, len(np.unique(second.means, axis=0)))
    assert solution.weights.sum() == pytest.approx(weights.sum(), rel=1e-12)


def test_scaling_by_powers_of_two_changes_nothing_else():
    points, params = blobs(np.eye(6) * 4, 500), choose_params(6, 6)
    plain = reduce_points(points, None, 200, params, np.random.default_rng(0)).summary
    weights = np.full(len(points), 2.0**-30)
    scaled = reduce_points(points * 2**20, weights, 200, params, np.random.default_rng(0)).summary
    assert (scaled.means == plain.means * 2**20).all()
    assert (scaled.errors == plain.errors * 2**10).all()


def test_a_weight_prices_as_repetition():
    rng = np.random.default_rng(0)
    points, counts = blobs(np.eye(3) * 50, 400), rng.integers(1, 6, size=1200)
    summaries = (
        reduce_points(points, counts.astype(float), 100, choose_params(3, 3), rng).summary,
        reduce_points(
            np.repeat(points, counts, axis=0), None, 100, choose_params(3, 3), rng
        ).summary,
    )
    weighted, repeated = (evaluate(summary, np.eye(3) * 50, "euclidean") for summary in summaries)
    assert (weighted.weights == repeated.weights).all()
    assert np.allclose(weighted.costs, repeated.costs, rtol=1e-10)


def test_threads_give_what_one_thread_gives():
    points = blobs(np.eye(20) * 3, 500).astype(np.float32)

    def means(seed):
        return reduce_points(
            points, None, 500, choose_params(20, 20), np.random.default_rng(seed)
        ).summary.means

    with ThreadPoolExecutor(4) as pool:
        assert all(map(np.array_equal, pool.map(means, range(8)), map(means, range(8))))


def test_heavy_tails_are_followed_down_to_the_bulk():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(30_000, 4))
    points[:120] *= 10 ** rng.uniform(2, 12, size=(120, 1))
    summary = reduce_points(points, None, 500, choose_params(10, 4), rng).summary
    assert summary.errors.sum() < 30_000


@pytest.mark.parametrize("reducer", ["adaptive", "kmeans#", "kmeans++"])
@pytest.mark.parametrize(("levels", "budget"), [(1, 300), (2, 300), (5, 600), (64, 6), (3, 1)])
def test_levels_keep_the_budget_and_the_moments(reducer, levels, budget):
    rng, held = np.random.default_rng(0), Levels()
    params = choose_params(3, 2, reducer=reducer, levels=levels, chunk_size=2)
    batches = [rng.normal(index, size=(rng.integers(1, 200), 2)) for index in range(25)]
    for batch in batches:
        held.add(as_cells(batch), budget)
        held.shrink(budget, params, rng)
        assert held.cells <= budget
        assert len(held.blocks) <= levels
    assert np.allclose(moments(held.summary()), moments(as_cells(np.vstack(batches))), rtol=1e-10)


@pytest.mark.parametrize("levels", [1, 2, 3, 4])
def test_as_many_levels_are_used_as_are_asked_for(levels):
    rng, held, params = np.random.default_rng(0), Levels(), choose_params(2, 1, levels=levels)
    for _ in range(400):
        held.add(as_cells(rng.normal(size=(100, 1))), 300)
        held.shrink(300, params, rng)
    assert len(held.blocks) == levels


def test_blocks_stand_still_within_the_budget_and_a_trickle_makes_few():
    rng, held, params = np.random.default_rng(0), Levels(), choose_params(3, 2)
    first = as_cells(rng.normal(size=(2000, 2)))
    for summary in [first, *(as_cells(point) for point in rng.normal(size=(3000, 1, 2)))]:
        held.add(summary, params.cell_budget)
        held.shrink(params.cell_budget, params, rng)
    assert held.cells == 5000
    assert held.blocks[0][0] is first
    assert len(held.blocks[0]) < 16


def test_a_smaller_budget_takes_effect_at_once():
    rng, held, params = np.random.default_rng(0), Levels(), choose_params(4, 2)
    for _ in range(30):
        held.add(as_cells(rng.normal(size=(300, 2))), 2000)
        held.shrink(2000, params, rng)
    held.shrink(12, params, rng)
    assert 4 <= held.cells <= 12
    assert held.summary().weight == 9000


def test_quality_holds_through_ten_thousand_summaries():
    rng, held, params = np.random.default_rng(0), Levels(), choose_params(10, 8, cells=256)
    population = blobs(rng.normal(size=(30, 8)) * 1.5, 2000)
    costs = []
    for count in range(1, 10_001):
        sample = population[rng.integers(len(population), size=256)]
        held.add(as_cells(sample), 3072)
        held.shrink(3072, params, rng)
        if count in (10, 10_000):
            costs.append(true_cost(population, solve(held.summary(), params, rng).centers))
    assert costs[1] <= 1.02 * costs[0]

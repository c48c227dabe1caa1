from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits

from ksharp.core import seeding
from ksharp.core.params import Seeding, choose_params
from ksharp.core.reduce.reducers import reduce_points
from ksharp.core.solve import solver
from ksharp.core.solve.solver import evaluate, settle, solve
from tests.core.streams import as_cells, blobs, cluster, true_cost

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("k", [10, 40])
def test_one_pass_matches_batch_k_means_on_digits(k):
    points = load_digits().data
    solution = cluster([points], k, chunk_size=600, cells=300)
    cost = true_cost(points, solution.centers)
    assert cost <= 1.02 * KMeans(k, n_init=10, random_state=0).fit(points).inertia_
    assert cost <= solution.cost_bound <= 1.15 * cost


@pytest.mark.parametrize("method", get_args(Seeding))
def test_local_search_finds_every_blob_from_any_seeding(method):
    centers = np.random.default_rng(0).normal(size=(60, 12)) * 30
    points = blobs(centers, 40)
    solution = solve(
        as_cells(points), choose_params(60, 12, seeding=method), np.random.default_rng(0)
    )
    assert solution.weights.tolist() == [40] * 60


def test_a_large_problem_finds_every_blob_from_the_reducers_cells():
    points = blobs(np.random.default_rng(0).normal(size=(300, 64)) * 3, 10)
    solution = solve(as_cells(points), choose_params(300, 64), np.random.default_rng(0))
    assert solution.weights.tolist() == [10] * 300


@pytest.mark.parametrize(("count", "method"), [(399, "greedy"), (400, "afkmc2")])
def test_the_default_seeding_takes_chains_from_m_k_points_on(count, method):
    def picks(method):
        points, weights = blobs([[0, 0]], count), np.ones(count)
        rngs = map(np.random.default_rng, range(5))
        return [seeding.seed(points, weights, 2, method, rng).tolist() for rng in rngs]

    assert picks("greedy") != picks("afkmc2")
    assert picks(choose_params(2, 2).seeding) == picks(method)


def moved_data(how, rng):
    """Points before and after a change."""
    centers = rng.normal(size=(20, 6)) * 10
    if how == "far blob":
        return blobs(centers, 100), blobs([*centers[1:], np.full(6, 500)], 100)
    if how == "all new":
        return blobs(centers, 100), blobs(rng.normal(size=(20, 6)) * 10 + 1e4, 100)
    if how == "blob divides":
        return blobs(centers, 100), blobs([*centers[2:], centers[0] + 1.5, centers[0] - 1.5], 100)
    square = rng.random((4000, 2))
    if how == "weight shifts":
        islands = np.vstack([square[:2000], square[2000:] + 10])
        return islands[1700:], islands[:2300]
    return square, square**2


@pytest.mark.parametrize("how", ["far blob", "all new", "blob divides", "weight shifts", "skew"])
def test_a_warm_start_is_as_good_as_a_cold_one_when_the_data_moves(how):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        before, after = map(as_cells, moved_data(how, rng))
        params = choose_params(20, before.means.shape[1])
        stale = solve(before, params, rng).centers
        # Settled first, the centers are a trap that descent alone shows no sign of.
        for warm in (stale, settle(after, stale, params).centers):
            cold_cost = solve(after, params, rng).cost_bound
            assert solve(after, params, rng, warm).cost_bound <= 1.02 * cold_cost


def test_a_warm_start_on_steady_data_keeps_its_centers():
    rng, params = np.random.default_rng(0), choose_params(12, 4)
    centers = rng.normal(size=(12, 4)) * 5
    warm = solve(as_cells(blobs(centers, 500)), params, rng).centers
    solution = solve(as_cells(blobs(centers, 500, seed=1)), params, rng, warm)
    assert np.abs(solution.centers - warm).max() < 0.3


@pytest.mark.parametrize("given", [1, 3, 30])
def test_a_warm_start_may_have_another_k(given):
    points, rng = blobs(np.eye(10) * 30, 100), np.random.default_rng(0)
    solution = solve(as_cells(points), choose_params(10, 10), rng, points[rng.choice(1000, given)])
    assert solution.weights.tolist() == [100] * 10


def test_settle_only_descends_and_drops_centers_without_weight():
    cells = as_cells([[0], [1], [10], [11], [20], [21]])
    solution = settle(cells, np.array([[0.0], [1], [500], [15]]), choose_params(4, 1))
    assert len(solution.centers) == 3
    assert (
        solution.cost_bound <= evaluate(cells, np.array([[0.0], [1], [15]]), "euclidean").cost_bound
    )


def test_each_cluster_reports_its_own_weight_and_cost():
    cells = replace(as_cells([[0], [2], [10]], np.array([1.0, 3, 5])), errors=np.array([1.0, 2, 4]))
    evaluated = evaluate(cells, np.array([[1.0], [12], [99]]), "euclidean")
    assert evaluated.weights.tolist() == [4, 5, 0]
    assert evaluated.costs.tolist() == pytest.approx([7, 24, 0])
    assert evaluated.cost_bound == pytest.approx(31)


@pytest.mark.parametrize("center", [0.5, -3.0])
def test_the_bound_allows_for_means_that_were_rounded(center):
    rounded = replace(as_cells([[0.5]], np.array([8.0])), rounding=8 * 0.25**2)
    worst = 8 * (abs(0.5 - center) + 0.25) ** 2
    assert evaluate(rounded, np.array([[center]]), "euclidean").cost_bound == pytest.approx(worst)


def test_cosine_has_unit_centers_and_its_own_bound():
    rng, params = np.random.default_rng(0), choose_params(8, 24, metric="cosine")
    directions = rng.normal(size=(8, 24))
    points = blobs(directions, 600, spread=0.7)
    points /= np.linalg.norm(points, axis=1, keepdims=True)

    solution = solve(reduce_points(points, None, 500, params, rng).summary, params, rng)

    cost = (1 - (points @ solution.centers.T).max(axis=1)).sum()
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    assert np.allclose(np.linalg.norm(solution.centers, axis=1), 1)
    assert cost <= solution.cost_bound <= 1.15 * cost
    assert cost <= 1.005 * (1 - (points @ directions.T).max(axis=1)).sum()


def test_a_large_problem_escapes_a_trap_too():
    centers = np.random.default_rng(1).normal(size=(40, 128))
    points = blobs(centers, 400)
    trap = np.vstack([centers[2:], centers[2] + 0.01, centers[:2].mean(axis=0)])
    cells, params = as_cells(points), choose_params(40, 128)
    assert points.size > solver._PROBE_VALUES
    assert settle(cells, trap, params).weights.max() == 800
    assert solve(cells, params, np.random.default_rng(0), trap).weights.tolist() == [400] * 40

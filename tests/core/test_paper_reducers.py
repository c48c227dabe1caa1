from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from ksharp.core.divergences import squared_euclidean
from ksharp.core.params import choose_params
from ksharp.core.reduce.paper_reducers import (
    draws_per_round,
    kmeans_plus_plus,
    kmeans_sharp,
    sharp_run,
)
from ksharp.core.summary import Summary
from tests.support.goodness import follows

both = pytest.mark.parametrize("reducer", [kmeans_sharp, kmeans_plus_plus])
PARAMS = choose_params(4, 3, chunk_size=64)


def weighted_points(count, rng):
    return Summary(rng.uniform(0.5, 5, count), rng.normal(size=(count, 3)), np.zeros(count))


def squared_distances(points, centers):
    return ((points[:, None] - centers) ** 2).sum(axis=2)


def test_rounds_draw_independently_by_weight_then_by_distance_to_earlier_rounds():
    points, weights = np.array([[0.0], [1], [3], [7]]), np.array([4, 1, 2, 0.5])
    law = {}
    for picks in product(range(4), repeat=4):
        first, second = list(picks[:2]), list(picks[2:])
        mass = weights * squared_distances(points, points[first]).min(axis=1)
        law[picks] = (weights[first] / weights.sum()).prod() * (mass[second] / mass.sum()).prod()
    rng = np.random.default_rng(0)
    runs = [sharp_run(squared_euclidean(points), points, weights, 2, 2, rng) for _ in range(2000)]
    assert follows([tuple(run.picks) for run in runs], law)


@pytest.mark.parametrize(("k", "draws"), [(1, 3), (2, 3), (8, 9), (25, 14), (1000, 30)])
def test_a_round_draws_three_log_k_points(k, draws):
    assert draws_per_round(k) == draws


def test_the_cheapest_of_three_log_n_runs_is_kept():
    chunk = weighted_points(64, np.random.default_rng(1))
    rng, replay = np.random.default_rng(2), np.random.default_rng(2)
    sites = kmeans_sharp(chunk, 100, PARAMS, rng).sites
    # Chunks of 64 at k=4 are the paper's for a stream of 2¹⁰ points: 30 runs of 4 rounds of 6.
    measure = squared_euclidean(chunk.means)
    runs = [sharp_run(measure, chunk.means, chunk.weights, 4, 6, replay) for _ in range(30)]
    assert rng.random() == replay.random()
    cost = chunk.weights @ squared_distances(chunk.means, sites).min(axis=1)
    assert cost == pytest.approx(min(run.cost for run in runs))


@both
def test_a_site_is_an_input_point_and_its_cell_is_all_that_lies_nearest(reducer):
    rng = np.random.default_rng(2)
    chunk = weighted_points(300, rng)
    reduced = reducer(chunk, 100, PARAMS, rng)
    distances = squared_distances(chunk.means, reduced.sites)
    assert not distances.min(axis=0).any()
    for cell in range(len(reduced)):
        inside = distances.argmin(axis=1) == cell
        points, weights = chunk.means[inside], chunk.weights[inside]
        mean = np.average(points, axis=0, weights=weights)
        assert reduced.weights[cell] == pytest.approx(weights.sum())
        assert reduced.means[cell] == pytest.approx(mean)
        assert reduced.errors[cell] == pytest.approx(weights @ ((points - mean) ** 2).sum(axis=1))


@both
def test_the_next_level_samples_the_sites_and_joins_the_means(reducer):
    rng = np.random.default_rng(3)
    level = replace(weighted_points(300, rng), sites=rng.normal(size=(300, 3)))
    reduced = reducer(level, 100, PARAMS, rng)
    distances = squared_distances(level.sites, reduced.sites)
    assert not distances.min(axis=0).any()
    assert reduced.weights == pytest.approx(np.bincount(distances.argmin(axis=1), level.weights))
    assert reduced.weights @ reduced.means == pytest.approx(level.weights @ level.means)


@both
@pytest.mark.parametrize("cells", [1, 3, 10])
def test_a_tight_limit_on_cells_is_kept(reducer, cells):
    rng = np.random.default_rng(4)
    assert 1 <= len(reducer(weighted_points(100, rng), cells, PARAMS, rng)) <= cells


@both
def test_equal_points_make_one_cell(reducer):
    chunk = Summary(np.ones(500), np.full((500, 3), 0.1), np.zeros(500))
    reduced = reducer(chunk, 100, PARAMS, np.random.default_rng(5))
    assert (reduced.weights.tolist(), reduced.errors.tolist()) == ([500], [0])

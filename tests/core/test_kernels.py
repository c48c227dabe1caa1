"""Every build of the inner loops against a direct computation, and so against one another."""

from unittest.mock import patch

import numpy as np
import pytest

from ksharp.core.kernels import loops, numpy_loops
from ksharp.core.kernels.loops import Nearest, Shortlists, measure, pool, reassign, unit
from ksharp.core.solve.lloyd import Problem, descend
from tests.core.clouds import PLACES, cloud, squared_distances

DIMS = [1, 3, 16, 37, 144]

pytestmark = pytest.mark.usefixtures("each_build")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_reassign_finds_the_two_nearest_on_each_list(dtype):
    rng = np.random.default_rng(0)
    for dim in DIMS:
        for offset, scale in PLACES:
            points = cloud(rng, 300, dim, dtype, offset, scale)
            centers = np.vstack([points[:40], cloud(rng, 40, dim, np.float64, offset, scale)])
            choices = [rng.permutation(80)[:size] for size in (0, 1, 2, 16, 17, 48, 70, 9)]
            lists = Shortlists(np.cumsum([0, *map(len, choices)]), np.concatenate(choices))
            homes = np.append([7, 7], rng.integers(7, size=298))  # the last group is tiny
            at = Nearest(homes.copy(), np.full(300, -1.0), homes.copy(), np.full(300, -1.0))

            reassign(points, np.arange(290), centers, lists, at)

            exact = squared_distances(points, centers)
            for row, home in enumerate(homes):
                found = [at.distances[row], at.rival_distances[row]]
                if row >= 290 or home == 0:
                    assert (at.labels[row], found) == (home, [-1, -1])
                    continue
                chosen = [at.labels[row], at.rivals[row]]
                best = np.sort(exact[row, choices[home]])[[0, min(1, len(choices[home]) - 1)]]
                assert set(chosen) <= set(choices[home])
                assert np.allclose(found, exact[row, chosen], rtol=1e-3, atol=0)
                assert np.allclose(found, best, rtol=1e-3, atol=0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("count", [1, 4, 8, 50])
def test_reassign_tells_close_centers_apart_far_from_the_rows_old_one(dtype, count):
    centers, rows = np.array([[0.0], [10_000], [10_001]]), np.arange(count)
    points = (10_000.9 + rows[:, None] / 1000).astype(dtype)
    at = Nearest(np.zeros(count, np.int64), np.empty(count), rows.copy(), np.empty(count))
    reassign(points, rows, centers, Shortlists(np.array([0, 3]), np.arange(3)), at)
    assert (set(at.labels), set(at.rivals)) == ({2}, {1})
    assert np.allclose(at.distances, squared_distances(points, centers)[:, 2], rtol=1e-3, atol=0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_pool_gives_each_label_its_weight_mean_and_error(dtype):
    rng = np.random.default_rng(1)
    for dim in DIMS:
        for offset, scale in PLACES:
            points = cloud(rng, 200, dim, dtype, offset, scale)
            weights, labels = 10 ** rng.uniform(-8, 8, 200), rng.integers(1, 6, size=200)

            cells = pool(points, np.arange(190), weights, labels, 7)

            assert not cells.weights[[0, 6]].any()
            for label in range(1, 6):
                rows = np.flatnonzero(labels[:190] == label)
                mean = np.average(points[rows].astype(np.float64), 0, weights[rows])
                error = weights[rows] @ squared_distances(points[rows], mean[None])[:, 0]
                assert cells.weights[label] == pytest.approx(weights[rows].sum(), rel=1e-12)
                assert np.allclose(cells.means[label], mean, rtol=1e-12, atol=1e-12 * scale)
                assert cells.errors[label] == pytest.approx(error, rel=1e-8, abs=0)


def test_pool_of_equal_points_is_exact():
    points = np.full((1000, 19), 0.1)
    weights = np.random.default_rng(2).random(1000)
    cells = pool(points, np.arange(1000), weights, np.zeros(1000, np.int64), 1)
    assert (cells.means == 0.1).all()
    assert cells.errors[0] == 0


def test_measure_takes_the_pairs_given():
    rng = np.random.default_rng(3)
    points, centers = cloud(rng, 50, 21, np.float32), cloud(rng, 9, 21)
    rows, labels = rng.integers(50, size=80), rng.integers(9, size=80)
    expected = squared_distances(points, centers)[rows, labels]
    assert np.allclose(measure(points, rows, centers, labels), expected, rtol=1e-13)


@pytest.mark.parametrize("on_sphere", [False, True])
@pytest.mark.parametrize("spread", [0, 8], ids=["even weights", "lopsided weights"])
def test_a_descent_takes_the_same_steps_as_in_numpy(on_sphere, spread):
    rng = np.random.default_rng(4)
    points = cloud(rng, 400, 5)
    points = unit(points) if on_sphere else points
    problem = Problem(points, 10 ** rng.uniform(-spread, spread, 400), on_sphere, 0.0)
    labels = rng.integers(20, size=400)

    found = descend(problem, labels, 1e-4)

    with patch.object(loops, "backend", numpy_loops):
        expected = descend(problem, labels, 1e-4)
    assert (found.nearest_to.labels == expected.nearest_to.labels).all()
    assert found.centers == pytest.approx(expected.centers, abs=1e-9)
    assert found.cost < problem.clusters(labels, 20).errors.sum() * 0.7


def test_unit_takes_vectors_of_any_length():
    for dtype, scales in (np.float32, [1e-44, 1, 1e37]), (np.float64, [1e-320, 1e-160, 1, 1e300]):
        rows = (np.array(scales)[:, None] * np.ones(36)).astype(dtype)
        assert unit(rows) == pytest.approx(np.full(rows.shape, 1 / 6), rel=2e-7)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_huber_counts_a_far_gap_in_proportion(dtype):
    rng = np.random.default_rng(0)
    for dim in DIMS:
        points, targets = rng.normal(size=(50, dim)).astype(dtype), rng.normal(size=(4, dim))
        labels, losses = rng.integers(4, size=50), np.empty(50)
        loops.backend.huber(points, targets, labels, 1.5, losses)
        gaps = np.abs(points - targets[labels])
        assert losses == pytest.approx(np.where(gaps < 1.5, gaps**2, 3 * gaps - 2.25).sum(axis=1))

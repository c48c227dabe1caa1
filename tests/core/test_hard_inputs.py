"""Inputs that are known to break k-means programs, with and without the compiled loops."""

import numpy as np
import pytest

from ksharp.core.kernels import loops, numpy_loops
from ksharp.core.space import Space
from tests.core.streams import blobs, cluster, true_cost

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(params=["installed", "numpy"], autouse=True)
def _loops(request, monkeypatch):
    if request.param == "numpy":
        monkeypatch.setattr(loops, "backend", numpy_loops)


def assert_found(solution, centers, within):
    assert len(solution.centers) == len(centers)
    gaps = np.linalg.norm(np.asarray(centers)[:, None] - solution.centers, axis=2)
    assert gaps.min(axis=1).max() <= within


@pytest.mark.parametrize("arrival", ["sorted", "shuffled", "a blob a partition"])
def test_blobs_are_found_in_any_order(arrival):
    centers = 100 * np.eye(10, 16)
    points = blobs(centers, 5000)
    partitions = {
        "sorted": [points],
        "shuffled": [np.random.default_rng(0).permutation(points)],
        "a blob a partition": np.split(points, 10),
    }[arrival]
    assert_found(cluster(partitions, 10, chunk_size=16_000), centers, within=0.15)


def test_five_outliers_among_a_million_get_centers():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(1_000_005, 5)).astype(np.float32)
    outliers = 1e5 * np.eye(5)
    points[rng.choice(len(points), 5, replace=False)] = outliers
    solution = cluster([points], 6)
    assert_found(solution, [*outliers, np.zeros(5)], within=0.01)
    assert sorted(solution.weights) == [1] * 5 + [1_000_000]


def test_many_copies_of_one_point_leave_room_for_the_rest():
    others = np.random.default_rng(0).normal(size=(10, 3))
    solution = cluster([np.vstack([np.full((9990, 3), 0.3), others])], 8)
    assert len(np.unique(solution.centers, axis=0)) == 8
    assert np.isfinite(solution.centers).all()
    assert (solution.weights > 0).all()


@pytest.mark.parametrize(("distinct", "rows"), [(9, 17), (9, 10_000), (1, 10_000), (3, 3), (1, 1)])
def test_fewer_distinct_points_than_k_each_get_a_center(distinct, rows):
    values = np.random.default_rng(0).normal(size=(distinct, 4))
    solution = cluster([values[np.arange(rows) % distinct]], 10)
    assert_found(solution, values, within=0)
    assert solution.cost_bound == 0


def test_near_blobs_far_from_the_origin_are_told_apart():
    centers = [[0, 0], [1e8, 0], [1e8 + 10, 0]]
    points = np.random.default_rng(0).permutation(blobs(centers, 5000))
    solution = cluster([points], 3)
    assert_found(solution, centers, within=0.1)
    assert 1 <= solution.cost_bound / true_cost(points, solution.centers) < 1.01


@pytest.mark.parametrize("scale", [1e-25, 1e-6, 1e6, 1e13])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_any_scale_gives_the_same_clusters(scale, dtype):
    centers = 20 * np.eye(5)
    points = (scale * blobs(centers, 600)).astype(dtype)
    solution = cluster([points], 5, cells=200)
    assert_found(solution, scale * centers, within=0.3 * scale)
    assert 1 <= solution.cost_bound / true_cost(points, solution.centers) < 1.01


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16, np.uint32, np.int64])
def test_integers_are_clustered_as_their_floats(dtype):
    points = np.random.default_rng(0).integers(min(np.iinfo(dtype).max, 2**40), size=(600, 3))
    admitted, _ = Space(3).admit(points.astype(dtype))
    expected = cluster([points.astype(admitted.dtype)], 4, cells=100)
    assert (cluster([admitted], 4, cells=100).centers == expected.centers).all()


def test_small_weights_count_beside_a_large_one():
    points = list(np.random.default_rng(0).normal(size=(1001, 1, 2)))
    weights = [np.array([2.0**24]), *np.ones((1000, 1))]
    assert cluster(points, 3, weights=weights, cell_budget=200).weights.sum() == 16_778_216


def test_far_points_of_no_weight_take_no_center():
    points = np.array([[1.0], [1], [5], [5], [100], [100]])
    weights = np.array([1e8] * 4 + [1e-8] * 2)
    for seed in range(30):
        assert_found(cluster([points], 2, seed, [weights]), [[1], [5]], within=1e-12)


def test_one_center_is_the_weighted_mean():
    solution = cluster([np.zeros((9000, 1)), np.full((1000, 1), 10.0)], 1)
    assert solution.centers.tolist() == [[1]]
    assert solution.weights.tolist() == [10_000]
    assert solution.cost_bound == pytest.approx(90_000)


def test_opposite_vectors_get_a_unit_center_under_cosine():
    solution = cluster([np.array([[0.6, 0.8], [-0.6, -0.8]])], 1, metric="cosine")
    assert np.linalg.norm(solution.centers) == pytest.approx(1)
    assert solution.cost_bound == pytest.approx(2)

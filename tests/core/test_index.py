"""The index over centers, on every build, against direct distances."""

import pickle

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from ksharp.core.kernels import loops
from ksharp.core.kernels.index import CenterIndex
from ksharp.core.kernels.packed import Lists, PackedCenters
from tests.core.clouds import PLACES, cloud, squared_distances

pytestmark = pytest.mark.usefixtures("each_build")


def topics(rng, count, dim):
    """Like embeddings: many dimensions, of which a few carry most of the variance."""
    return cloud(rng, count, dim) / np.arange(1, dim + 1) ** 0.5


def assert_exact(points, centers):
    exact = cdist(points, centers, "sqeuclidean")
    labels, distances = CenterIndex(centers).nearest(points)
    assert (labels == exact.argmin(axis=1)).all()
    assert np.allclose(distances, exact.min(axis=1), rtol=1e-12, atol=0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("dim", [1, 9, 37, 300])
def test_nearest_is_exact_at_any_offset_and_scale(dtype, dim):
    rng = np.random.default_rng(4)
    for offset, scale in [*PLACES, (1e8, 1), (0, 1e-25)]:
        # One cloud, and then two, so that no one origin serves both.
        for places in [offset], [0, offset]:
            points = np.vstack([cloud(rng, 100, dim, dtype, at, scale) for at in places])
            centers = np.vstack([cloud(rng, 70, dim, np.float64, at, scale) for at in places])
            assert_exact(points, centers)


def test_nearest_is_exact_where_rounding_errors_all_point_one_way():
    rng = np.random.default_rng(0)
    signs = rng.choice([-1.0, 1.0], size=(100, 512))
    centers = np.vstack([signs, -signs, signs * rng.uniform(0.99, 1.01, size=(100, 1))])
    assert_exact(signs * rng.uniform(0.99, 1.01, size=(100, 1)), centers)
    assert_exact(np.eye(512)[::5] + 0.003, centers)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_points_too_far_out_for_float32_still_find_their_centers(dtype):
    rng = np.random.default_rng(1)
    points, centers = cloud(rng, 20, 40, dtype, 0, 1e14), cloud(rng, 60, 40, np.float64, 0, 1e-30)
    for search in CenterIndex(centers).nearest, CenterIndex(centers).estimate:
        labels, distances = search(points)
        assert np.allclose(distances, squared_distances(points, centers).min(axis=1), rtol=1e-12)
        assert labels.max() < 60


def test_nearest_takes_any_layout_and_gives_ties_to_the_first():
    points = np.asfortranarray(np.arange(40, dtype=np.int16).reshape(10, 4))[::-1]
    labels, distances = CenterIndex(points[[3, 3, 9]]).nearest(points)
    assert labels.tolist() == [0] * 7 + [2] * 3
    assert distances[3] == 0
    assert CenterIndex(points).nearest(points[:0])[0].shape == (0,)


@pytest.mark.parametrize("kind", ["topics", "heavy tails", "tight groups"])
def test_assign_costs_hardly_more_than_nearest(kind):
    rng = np.random.default_rng(2)
    rows = topics(rng, 1200, 150)
    if kind == "heavy tails":
        rows *= np.exp(3 * rng.normal(size=(1200, 1)))
    if kind == "tight groups":
        rows += 1e3 * cloud(rng, 3, 150)[rng.integers(3, size=1200)]
    points, index = rows[200:].astype(np.float32), CenterIndex(rows[:200])
    exact = cdist(points, index.centers, "sqeuclidean")

    found, distances = index.rank(points, 2)

    each, best = np.arange(1000), np.sort(exact, axis=1)
    labels, rivals = found.T
    assert (labels != rivals).all()
    assert (exact[each, labels] / best[:, 0]).mean() < 1.0002
    assert (exact[each, rivals] / best[:, 1]).mean() < 1.0005
    assert np.allclose(distances[:, 0], exact[each, labels], rtol=0.02, atol=0)


@pytest.mark.parametrize("kind", ["topics", "heavy tails", "a plane", "equal"])
def test_a_route_finds_distinct_centers_that_are_nearly_the_nearest(kind):
    rng = np.random.default_rng(2)
    rows = cloud(rng, 1000, 2) if kind == "a plane" else topics(rng, 1000, 60)
    if kind == "heavy tails":
        rows *= np.exp(3 * rng.normal(size=(1000, 1)))
    points, centers = rows[400:], rows[:400] * (kind != "equal")
    exact = cdist(points, centers, "sqeuclidean")

    found, distances = CenterIndex(centers).route(points, 16)

    assert all(len(set(row)) == 16 for row in found.tolist())
    taken = exact[np.arange(600), found[:, 0]]
    assert (taken / exact.min(axis=1)).mean() < 1.02
    assert np.allclose(distances[:, 0], taken, rtol=0.1, atol=0)


def test_bytes_are_used_only_where_they_tell_the_centers_apart():
    rng = np.random.default_rng(3)
    centers = topics(rng, 200, 150)
    assert PackedCenters(centers).in_bytes == loops.backend.has_bytes()
    assert not PackedCenters(centers + 1e3 * cloud(rng, 2, 150).repeat(100, axis=0)).in_bytes


@pytest.mark.parametrize("count", [300, 5000])
def test_an_answer_does_not_depend_on_the_batch(count):
    rng = np.random.default_rng(4)
    points, index = topics(rng, 2100, 40), CenterIndex(topics(rng, count, 40))
    whole, copy = index.estimate(points), pickle.loads(pickle.dumps(index))
    parts = [copy.estimate(part) for part in np.split(points, [1, 8, 1000])]
    for together, apart in zip(whole, zip(*parts, strict=True), strict=True):
        assert (together == np.concatenate(apart)).all()


def test_many_centers_are_searched_by_list_at_little_cost():
    rng = np.random.default_rng(5)
    points, index = topics(rng, 500, 40), CenterIndex(topics(rng, 9000, 40))
    exact = cdist(points, index.centers, "sqeuclidean")
    assert exact[np.arange(500), index.assign(points)].sum() < 1.005 * exact.min(axis=1).sum()
    assert (index.nearest(points)[0] == exact.argmin(axis=1)).all()


@pytest.mark.parametrize("count", [1, 5, 40, 300])
def test_neighbours_are_the_center_and_those_nearest(count):
    centers = cloud(np.random.default_rng(5), 300, 6, offset=1e6)
    expected = np.argsort(squared_distances(centers, centers), axis=1)[:, :count]
    assert (np.sort(CenterIndex(centers).neighbours(count)) == np.sort(expected)).all()


def test_equal_centers_are_each_their_own_neighbour():
    found = CenterIndex(np.ones((60, 30))).neighbours(3)
    assert all(center in row and len(set(row)) == 3 for center, row in enumerate(found))


@pytest.mark.parametrize("dim", [2, 40])
def test_nearest_by_lists_is_exact_at_any_offset_and_with_ties(dim, monkeypatch):
    monkeypatch.setattr("ksharp.core.kernels.index._MOST_FLAT_CENTERS", 50)
    monkeypatch.setattr("ksharp.core.kernels.index._LEAST_SKIPPED", 0)
    rng = np.random.default_rng(6)
    for offset, scale in [*PLACES, (0, 1e-25)]:
        rows = offset + cloud(rng, 700, dim, scale=scale) * np.exp(rng.normal(size=(700, 1)))
        assert_exact(rows[200:].astype(np.float32), rows[:300])
    grid = rng.integers(9, size=(700, dim)).astype(np.float64)
    assert_exact(np.vstack([grid[300:], 1e5 * grid[:5]]), grid[:300])


def test_an_exact_search_skips_the_lists_that_lie_too_far_away():
    """A radius that is too short hides a list, so the search cannot have looked at it."""
    heads, centers = np.array([[0.0], [10]]), np.array([[-3.0], [2], [10]])
    packed = PackedCenters(centers, Lists(heads, np.array([0, 1, 1]), np.arange(3), 1))
    assert packed.nearest(np.ones((1, 1))).labels == [[1]]
    packed._radii[1] = 1
    assert packed.nearest(np.ones((1, 1))).labels == [[0]]

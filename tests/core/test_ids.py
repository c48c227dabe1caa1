import numpy as np
import pytest

from ksharp.core.model.ids import NEW, predecessors
from ksharp.core.solve.solver import Solution, solve
from tests.support.live_models import WINDOW, blobs, clustered, points, setup


def clusters(centers, radius=1.0):
    centers = np.array(centers, dtype=float).reshape(len(centers), -1)
    return Solution(centers, np.ones(len(centers)), np.full(len(centers), radius**2))


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ([0, 100, 200], [201, -1, 99], [2, 0, 1]),
        ([0, 100, 200], [30, 130, 230], [0, 1, 2]),
        ([0, 100, 200], [0, 100, 900], [0, 1, NEW]),
        ([0, 100], [-1, 0.5, 100], [NEW, 0, 1]),
        ([0, 1, 100], [0.9, 100], [1, 2]),
        ([0], [1000], [0]),
    ],
    ids=["reordered", "drifted", "replaced", "split", "joined", "alone"],
)
def test_clusters_pair_with_their_predecessors(old, new, expected):
    assert predecessors(clusters(old), clusters(new), "euclidean").tolist() == expected


def test_a_center_that_is_moved_to_other_data_is_new_however_wide_the_clusters():
    old, new = clusters([0, 1, 10], radius=50), clusters([0.4, 9.5, 11], radius=50)
    assert predecessors(old, new, "euclidean").tolist() == [0, 2, NEW]


def test_births_are_listed_while_the_data_has_too_few_vectors():
    clusterer = clustered(*setup(10, 2), points([[0, 0], [50, 0], [0, 50]]))
    first = clusterer.results()["default"]
    clusterer.add(points(np.random.default_rng(0).uniform(0, 50, (1000, 2))))
    second = clusterer.results()["default"]
    assert (first.ids.tolist(), first.born) == ([0, 1, 2], (0, 1, 2))
    assert (second.count, len(second.ids)) == (1003, 10)
    assert set(second.ids) == (set(first.ids) - set(second.retired)) | set(second.born)
    assert min(second.born) == 3


@pytest.mark.parametrize("seed", range(3))
def test_keeping_ids_never_traps_the_model_when_the_data_moves(seed):
    rng = np.random.default_rng(seed)
    spec, params = setup(12, 4, WINDOW, chunk_size=600, cells=200)
    clusterer, centers = clustered(spec, params), rng.uniform(0, 30, (12, 4))
    for hour in range(0, 24, 4):
        centers[rng.integers(12, size=3)] = rng.uniform(0, 30, (3, 4))
        clusterer.add(points(blobs(rng, centers, each=50), hours=hour))
        cold = solve(clusterer.summary(), params, rng)
        assert clusterer.results()["default"].cost_bound <= 1.02 * cold.cost_bound

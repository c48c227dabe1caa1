import numpy as np
import pytest

from ksharp.core.params import choose_params
from ksharp.core.reduce.reducers import reduce_points
from ksharp.core.solve.elbow import elbow
from ksharp.core.solve.solver import solve


def curve(rows, ks, cells=300):
    rng, params = np.random.default_rng(0), choose_params(3, rows.shape[1])
    return elbow(reduce_points(rows, None, cells, params, rng).summary, ks, params, rng)


def blobs(centers):
    rows = np.repeat(centers, 300, axis=0)
    return rows + np.random.default_rng(1).normal(size=rows.shape)


@pytest.mark.parametrize(
    "centers",
    [
        pytest.param(30 * np.eye(2), id="a pair"),
        pytest.param(6 * np.eye(7, 32), id="overlapping"),
        pytest.param(np.random.default_rng(2).uniform(0, 200, (8, 2)), id="scattered"),
        pytest.param(np.array([[0, 0], [1e8, 0], [1e8 + 20, 0]]), id="nested"),
    ],
)
def test_the_number_of_blobs_is_suggested(centers):
    assert curve(blobs(centers), range(1, 13)).suggested == len(centers)


@pytest.mark.parametrize("dim", [1, 2, 32])
@pytest.mark.parametrize("shape", ["normal", "uniform"])
def test_data_without_clusters_has_no_knee(shape, dim):
    rows = getattr(np.random.default_rng(3), shape)(size=(3000, dim))
    assert curve(rows, range(1, 13)).suggested is None


def test_running_out_of_cells_is_no_knee():
    rows = np.random.default_rng(4).normal(size=(1000, 2))
    assert curve(rows, range(1, 13), cells=6).suggested is None


def test_copies_of_a_few_vectors_are_clusters_and_single_vectors_are_not():
    rows = np.random.default_rng(5).normal(size=(4, 3))
    assert curve(np.repeat(rows, 50, axis=0), range(1, 9)).suggested == 4
    assert curve(rows, range(1, 9)).suggested is None


def test_the_curve_starts_at_the_scatter_and_never_rises():
    rows = blobs(10 * np.eye(3))
    found = curve(rows, [5, 1, 3, 3, 2])
    assert found.ks == [1, 2, 3, 5]
    assert found.costs[0] == pytest.approx(((rows - rows.mean(axis=0)) ** 2).sum())
    assert found.costs == sorted(found.costs, reverse=True)


def test_a_large_summary_gets_the_curve_of_full_solves():
    rows = blobs(np.random.default_rng(6).uniform(0, 30, (10, 6)))
    rng = np.random.default_rng(0)
    summary = reduce_points(rows, None, len(rows), choose_params(3, 6), rng).summary
    found = elbow(summary, [1, 4, 10, 16], choose_params(3, 6), rng)
    full = [solve(summary, choose_params(k, 6), rng).cost_bound for k in found.ks]
    assert found.costs == pytest.approx(full, rel=0.01)

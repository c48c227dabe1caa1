"""Large results lose digits, but neither their quality nor their bound."""

import json

import numpy as np
import pytest

from ksharp.core.kernels.nearest import nearest
from ksharp.core.model.rounding import rounded, significant
from ksharp.core.solve.solver import evaluate
from ksharp.core.space import Space
from ksharp.core.summary import Summary

K, DIM = 100, 200


def solved(rows, space):
    """The points, and centers that are the means of five each."""
    points = space.admit(rows)[0]
    centers = points.reshape(-1, 5, space.dim).mean(axis=1)
    if space.metric == "cosine":
        centers /= np.linalg.norm(centers, axis=1, keepdims=True)
    cells = Summary(np.ones(len(points)), points, np.zeros(len(points)))
    return points, evaluate(cells, centers, space.metric)


def groups(k=K, spread=1.0):
    rng = np.random.default_rng(0)
    return rng.normal(size=(k, DIM)).repeat(5, axis=0) + spread * rng.normal(size=(5 * k, DIM))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("spread", [1, 1e-4])
@pytest.mark.parametrize("scale", [1e-30, 1, 1e9])
def test_the_cost_hardly_grows_and_stays_under_its_bound(metric, spread, scale):
    space = Space(DIM, metric)
    points, exact = solved(scale * groups(spread=spread), space)

    short = rounded(exact, space)

    labels, distances = nearest(points, short.centers)
    if metric == "cosine":
        distances = 1 - np.vecdot(points, short.centers[labels])
    assert (np.bincount(labels, distances) <= short.costs).all()
    assert distances.sum() < 1.0001 * exact.cost_bound
    assert short.cost_bound < 1.005 * exact.cost_bound


@pytest.mark.parametrize("scales", [None, tuple(np.linspace(0.7, 1.9, DIM))])
def test_centers_print_in_under_half_the_bytes(scales):
    space = Space(DIM, scales=scales)
    exact = solved(groups(), space)[1]
    before, after = (
        len(json.dumps(space.original_units(one.centers).tolist()))
        for one in (exact, rounded(exact, space))
    )
    assert after < before / 2


def test_a_column_in_small_units_keeps_its_meaning():
    rows = groups()
    rows[:, 0] = 7 + 1e-6 * rows[:, 0]
    exact = solved(rows, Space(DIM))[1]
    moves = rounded(exact, Space(DIM)).centers[:, 0] - exact.centers[:, 0]
    assert np.abs(moves).max() < 0.01 * exact.centers[:, 0].std()


@pytest.mark.parametrize("rows", [groups(k=10), groups(spread=0).astype("f4").astype("f8")])
def test_small_results_and_clusters_of_equal_vectors_stay_exact(rows):
    exact = solved(rows, Space(DIM))[1]
    assert (rounded(exact, Space(DIM)).centers == exact.centers).all()


def test_significant_digits_are_those_that_formatting_gives():
    rng = np.random.default_rng(0)
    values = np.append(rng.normal(size=3000) * 10.0 ** rng.integers(-30, 30, 3000), [0, np.nan])
    expected = np.array([float(f"{value:.7g}") for value in values])
    assert np.array_equal(significant(values, 7), expected, equal_nan=True)
    assert np.array_equal(significant(expected / 0.3 * 0.3, 15), expected, equal_nan=True)

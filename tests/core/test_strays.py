import numpy as np
import pytest

from tests.support.live_models import (
    HALF_LIFE,
    MergerRig,
    blobs,
    clustered,
    points,
    setup,
    true_cost,
)

PLACES = np.array([[0.0, 0], [30, 0], [0, 30]])


def finds_every_place(centers):
    return np.linalg.norm(PLACES[:, None] - centers, axis=2).min(axis=1).max() < 1


def centers_of(document):
    return np.array([cluster["center"] for cluster in document["clusters"]])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("unit", [None, 1e-6, 1e6])
def test_a_stray_loses_its_center_once_it_has_faded(unit):
    rig = MergerRig(*setup(3, 2, HALF_LIFE, cells=100))
    rig.merge(points([[1e14, 0]], 0, unit))
    before, after = (rig.merge(points(blobs(rig.rng, PLACES), hour, unit)) for hour in (9, 11))
    assert centers_of(before).max() == pytest.approx(1e14)
    assert finds_every_place(centers_of(after))
    assert after["count"] == 601


def test_one_pass_forgets_it_too_and_nothing_nearby(rng):
    rows, hours = blobs(rng, PLACES, each=200), rng.uniform(0, 30, 600)
    batch = points(np.vstack([[1e14, 0], rows]), np.append(0, hours))
    result = clustered(*setup(3, 2, HALF_LIFE), batch).results()["default"]
    weights = 0.5 ** (hours.max() - hours)
    assert finds_every_place(result.centers)
    assert result.weight == pytest.approx(weights.sum(), rel=1e-6)
    assert result.cost_bound >= true_cost(rows, result.centers, weights) * (1 - 1e-6)


def test_clusters_that_a_stray_had_merged_part_again(rng):
    rows = rng.permutation(blobs(rng, PLACES, each=20_000))
    batch = points(np.vstack([[1e14, 0], rows]), np.linspace(0, 20, len(rows) + 1))
    clusterer = clustered(*setup(3, 2, HALF_LIFE, chunk_size=1000, cells=100), batch)
    assert finds_every_place(clusterer.results()["default"].centers)


@pytest.mark.parametrize("chunk_size", [None, 4000])
def test_trim_leaves_out_strays_of_any_size_and_bounds_the_rest(rng, chunk_size):
    strays = rng.choice([-1, 1], (24, 2)) * 10 ** rng.uniform(3, 14, (24, 2))
    rows = rng.permutation(np.vstack([blobs(rng, PLACES, each=10_000), strays]))
    spec, params = setup(3, 2, trim=0.001, chunk_size=chunk_size)

    result = clustered(spec, params, points(rows)).results()["default"]

    assert finds_every_place(result.centers)
    assert 24 <= result.trimmed_weight <= 0.001 * len(rows)
    assert result.weight + result.trimmed_weight == len(rows)
    costs = np.sort(((rows[:, None] - result.centers) ** 2).sum(axis=2).min(axis=1))
    assert 1 <= result.cost_bound / costs[: round(result.weight)].sum() < 1.01


def test_a_group_earns_a_center_once_it_outweighs_the_trim():
    rig = MergerRig(*setup(4, 2, trim=0.01, cells=200))
    rig.merge(points(blobs(rig.rng, PLACES, each=1000)))
    few, many = (rig.merge(points(blobs(rig.rng, [[900, 900]], each=20))) for _ in range(2))
    assert centers_of(few).max() < 40
    assert few["trimmed_weight"] >= 20
    assert centers_of(many).max() == pytest.approx(900, abs=2)


@pytest.mark.parametrize("half_lives", [5, 13, 30])
def test_faded_weight_is_under_the_bound_or_counted_as_trimmed(rng, half_lives):
    rows = np.vstack([rng.normal(size=(1700, 2)), np.zeros((300, 2))])
    hours = np.repeat([0, half_lives], [1700, 300])
    result = clustered(*setup(3, 2, HALF_LIFE), points(rows, hours)).results()["default"]
    weights = 0.5 ** (half_lives - hours)
    assert result.weight + result.trimmed_weight == pytest.approx(weights.sum(), rel=1e-12)
    covered = result.cost_bound >= true_cost(rows, result.centers, weights)
    assert covered == (result.trimmed_weight == 0)

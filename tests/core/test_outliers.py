import numpy as np
import pytest

from ksharp.core.model.labels import Cause
from ksharp.core.model.percentiles import calibrate, is_enough
from ksharp.core.model.scoring import Centers
from ksharp.core.space import Space
from tests.support.live_models import MergerRig, blobs, clustered, points, setup


def fitted(rows, k):
    spec, params = setup(k, rows.shape[1])
    return Centers.of(clustered(spec, params, points(rows)).results()["default"], spec.space)


def scores(centers, rows):
    return centers.assign(np.array(rows, float))[2]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("k", [1, 8, 100])
@pytest.mark.parametrize(("offset", "unit"), [(0, 1), (1e8, 1), (0, 1e-6)])
def test_typical_members_score_near_one(rng, k, offset, unit):
    rows = offset + unit * rng.normal(size=(900, 6))
    assert np.median(scores(fitted(rows, k), rows)) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("copies", [1, 30, 300])
def test_an_outlier_with_a_center_of_its_own_stays_one(rng, copies):
    usual, outlier = rng.normal(size=(2000, 4)), [0, 0, 693_375_640, 0]
    centers = fitted(np.vstack([usual, [outlier] * copies]), 8)

    [label] = centers.labels(np.array([outlier], float)).each([0])

    assert label.distance == pytest.approx(0, abs=1e-3)
    assert label.outlier_score > 100 * scores(centers, usual).max()
    assert label.why[0] == Cause("x3", 693_375_640, pytest.approx(0, abs=2), 1)


def test_a_small_wide_cluster_shelters_nothing(rng):
    usual = rng.normal(size=(2000, 3))
    centers = fitted(np.vstack([usual, 300 + 40 * rng.normal(size=(5, 3))]), 2)
    assert scores(centers, [[290, 310, 300]])[0] > 3 * scores(centers, usual).max()


def test_a_vector_between_many_tight_clusters_is_an_outlier(rng):
    rows = blobs(rng, 100 * np.eye(20), each=100)
    centers = fitted(rows, 20)
    strays = [np.zeros(20), 80 * np.eye(20)[0]]
    assert scores(centers, strays).min() > scores(centers, rows).max()


def test_a_large_model_scores_as_a_small_one_does(rng):
    def of_size(k):
        places, ones = rng.normal(size=(k, 8)), np.ones(k)
        return Centers("m", 1, k, Space(8), np.arange(k), places, ones, ones)

    probes = rng.normal(size=(400, 8)) * np.repeat([1, 4], 200)[:, None]
    small, large = (scores(of_size(k), probes).reshape(2, -1).mean(axis=1) for k in (400, 3000))
    assert large == pytest.approx(small, rel=0.1)


def test_why_names_the_three_columns_that_differ_most_in_their_own_units():
    space, one = Space(4, scales=(1.0, 1000.0, 0.1, 1.0)), np.ones(1)
    centers = Centers(
        "m", 1, 1, space, [7] * one, np.ones((1, 4)), one, 400 * one, None, (*"abcd",)
    )

    usual, far = centers.labels(np.array([[1.0, 1, 1, 1], [1, 91, -29, 16]])).each([0, 1])

    assert usual.why is None
    assert far.why == [
        Cause("b", 91_000, 1000, 0.8),
        Cause("c", -2.9, 0.1, 0.16),
        Cause("d", 16, 1, 0.04),
    ]


TAILS = {
    "light": lambda rng, size: np.sqrt(rng.chisquare(30, size)),
    "heavy": lambda rng, size: 1 + rng.pareto(2, size),
}


@pytest.mark.parametrize("draw", TAILS.values(), ids=TAILS)
@pytest.mark.parametrize("size", [2000, 8000])
def test_a_percentile_flags_its_share_of_new_scores(rng, draw, size):
    fresh = draw(rng, 100_000)
    ranks = [calibrate(draw(rng, size), np.ones(size)).rank(fresh) for _ in range(9)]
    for percentile in (50, 99, 99.9):
        flagged = np.median([100 * np.mean(rank >= percentile) for rank in ranks])
        assert 0.6 < flagged / (100 - percentile) < 1.5


def test_too_small_a_sample_gives_no_percentile():
    assert is_enough(np.ones(1500), calibrated=False)
    assert not is_enough(np.ones(1499), calibrated=False)
    assert not is_enough(0.99 ** np.arange(5000), calibrated=True)


def test_percentiles_outlast_a_chunk_that_outweighs_the_model(rng):
    rig = MergerRig(*setup(2, 2, cells=500))
    young, grown, swamped = (
        rig.merge(points(rng.normal(size=(count, 2))))["outlier_percentiles"]
        for count in (1000, 1000, 30_000)
    )
    assert young is None
    assert grown
    assert swamped


def test_dozens_of_models_have_percentiles_in_one_pass(rng):
    batch = points(rng.normal(size=(120_000, 2)), models=np.tile([*map(str, range(30))], 4000))
    clusterer = clustered(*setup(2, 2, model_by="key", chunk_size=100_000), batch)
    assert all(one.calibration for one in clusterer.results().values())


def test_a_repeated_outlier_does_not_become_the_yardstick(rng):
    sample = np.append(TAILS["light"](rng, 5000), [500.0] * 40)
    assert calibrate(sample, np.ones(len(sample))).rank(np.array([500.0])) == 100


def test_equal_scores_are_not_flagged():
    sample = np.tile([1.0, 2.0], 1000)
    ranks = calibrate(sample, np.ones(2000)).rank(np.array([1, 2 + 1e-9, 2.1]))
    assert ranks == pytest.approx([0, 60, 100], abs=15)


def test_nor_does_a_flood_of_any_size(rng):
    before, flood, after = (TAILS["light"](rng, size) for size in (3000, 2000, 1000))
    calibration = calibrate(np.concatenate([before, 2 * flood, after]), np.ones(6000))
    assert np.median(calibration.rank(2 * flood)) > 99.9
    assert np.mean(calibration.rank(before) >= 99) == pytest.approx(0.01, abs=0.005)


def test_a_flood_scores_high_until_it_is_half_of_the_model(rng):
    usual, flood = rng.normal(size=(1200, 4)), rng.normal(12, 0.1, (800, 4))
    centers = fitted(np.vstack([usual, flood]), 10)
    assert scores(centers, flood).min() > np.quantile(scores(centers, usual), 0.99)

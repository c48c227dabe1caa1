import numpy as np
import pytest

from tests.support.live_models import MergerRig, points, setup


def heavy_tailed(rng, count):
    return np.exp(2 * rng.normal(size=(count, 4)))


@pytest.fixture
def rig():
    rig = MergerRig(*setup(8, 4))
    rig.merge(points(heavy_tailed(rig.rng, 5000)))
    return rig


def fit_ratio(rig, vectors):
    return rig.merge(points(vectors))["drift"]["fit_ratio"]


def test_the_fit_ratio_stays_near_one_on_heavy_tails(rig):
    ratios = [fit_ratio(rig, heavy_tailed(rig.rng, 500)) for _ in range(8)]
    assert ratios == pytest.approx([1] * 8, abs=0.25)


def test_it_stays_high_through_a_flood_that_has_won_a_center(rig):
    flood = rig.rng.normal([300, 300, 0, 0], size=(100, 4))
    ratios = [fit_ratio(rig, np.vstack([flood, heavy_tailed(rig.rng, 100)])) for _ in range(6)]
    assert min(ratios) > 2
    centers = np.array([cluster["center"] for cluster in rig.newest()["clusters"]])
    assert np.linalg.norm(centers - flood.mean(axis=0), axis=1).min() < 30

import numpy as np
import pytest
from scipy.stats import ortho_group

from ksharp.core.model.change_point import Usual
from ksharp.core.model.drift import Fit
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


def test_a_model_of_a_few_vectors_has_no_fit_ratio():
    rig = MergerRig(*setup(8, 4))
    assert [fit_ratio(rig, rig.rng.normal(size=(5, 4))) for _ in range(4)] == [None] * 4


@pytest.mark.parametrize("batch", [20, 300])
def test_a_rotation_is_a_change_point_though_the_ratio_stays_under_two(batch):
    rig = MergerRig(*setup(6, 48, metric="cosine"))
    themes = rig.rng.normal(size=(6, 48))

    def embeddings(count):
        rows = themes[rig.rng.integers(6, size=count)] + 2 * rig.rng.normal(size=(count, 48))
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    for count in [2000] + 8 * [batch]:
        assert rig.merge(points(embeddings(count)))["drift"].get("change_point_ms") is None
    rig.restart()
    rotation = ortho_group.rvs(48, random_state=0)
    drifts = [rig.merge(points(embeddings(batch) @ rotation))["drift"] for _ in range(3)]
    assert max(drift["fit_ratio"] for drift in drifts) < 2
    assert drifts[-1]["change_point_ms"] == rig.status().newest.change_point_ms > 0


@pytest.mark.parametrize(
    ("rows", "swing"), [(1, 0), (30, 0), (10_000, 0), (30, 0.7), (10_000, 0.7)]
)
def test_chance_and_a_slow_cycle_make_no_change_point(rows, swing):
    rng, usual, error = np.random.default_rng(0), Usual(), rows**-0.5
    steps = np.arange(1, 20_000)
    noise = error * rng.standard_t(6, len(steps)) / 1.22
    for step, value in enumerate(swing * np.sin(steps / 100) + noise):
        usual = usual.after(Fit(np.exp(value), error, rows), step + 1)
    assert not usual.change_point_ms

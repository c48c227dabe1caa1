"""No field hides another, a reading may lack one, and a model with a small sample is scored."""

import numpy as np
import pytest

from ksharp.core.model.scoring import Centers
from ksharp.core.scales import learn_scales
from tests.support.documents import load_centers
from tests.support.live_models import MergerRig, clustered, points, setup


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def judge(rows, probes):
    """The probes' labels, by a document of the rows."""
    rig = MergerRig(*setup(10, rows.shape[1], scales=learn_scales(rows), trim=0.001))
    scales = np.array(rig.spec.space.scales)
    return load_centers(rig.merge(points(rows / scales))).labels(np.array(probes) / scales)


def beside_two_normal_fields(rng, third):
    return np.column_stack([rng.normal([40, 50], [5, 4], (len(third), 2)), third])


def causes(labels):
    """Each outlier's first cause, and None for any other row."""
    flagged = labels.outliers(99.9)
    return [why[0].name if odd else None for why, odd in zip(labels.why, flagged, strict=True)]


@pytest.mark.parametrize("learned_faults", [0, 20])
def test_a_constant_field_that_changes_is_an_outlier(rng, learned_faults):
    errors = np.append(np.zeros(3000), [0.01] * learned_faults)
    labels = judge(beside_two_normal_fields(rng, errors), [[40, 50, 0], [40, 50, 0.01]])
    assert causes(labels) == [None, "x3"]


def test_a_long_tail_hides_no_fault_beside_it(rng):
    rows = beside_two_normal_fields(rng, rng.lognormal(10, 2, 3000))
    labels = judge(rows, [[40, 50, 2e4], [40, 50, 1e6], [100, 50, 2e4], [40, 2, 2e4]])
    assert causes(labels) == [None, None, "x1", "x2"]


def test_a_busy_reading_is_typical_where_most_are_idle(rng):
    busy = rng.normal([500, 60], [50, 5], (3000, 2))
    rows = np.where(rng.random((3000, 1)) < 0.6, [0, 2], busy)
    labels = judge(rows, [[0, 2], [500, 60], [0, 60], [500, 2]])
    assert labels.outliers(99.9).tolist() == [False, False, True, True]
    assert labels.outlier_score[1] == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("rounded_share", [0, 0.002, 0.7])
def test_rounding_to_float32_is_no_change(rng, rounded_share):
    single = float(np.float32(3.3))
    rows = beside_two_normal_fields(rng, np.where(rng.random(3000) < rounded_share, single, 3.3))
    labels = judge(rows, [[40, 50, 3.3], [40, 50, single], [40, 50, 3.2]])
    assert causes(labels) == [None, None, "x3"]


def test_a_rare_value_that_keeps_coming_is_not_outside_the_range(rng):
    rows = beside_two_normal_fields(rng, rng.random(6000) < 0.005)
    assert causes(judge(rows, [[40, 50, 1], [40, 50, 100]])) == [None, "x3"]


def test_a_reading_is_judged_on_the_fields_that_it_has(rng):
    rows = beside_two_normal_fields(rng, rng.normal(1e6, 1e4, 3000))
    labels = judge(rows, [[40, 50, np.nan], [np.nan, 150, 1e6]])
    assert causes(labels) == [None, "x2"]
    assert [cause.name for cause in labels.why[1]] == ["x2", "x3"]
    assert (labels.cluster >= 0).all()


@pytest.mark.slow
def test_models_with_small_samples_have_percentiles(rng):
    spec, params = setup(4, 3, model_by="key", cell_budget=256, cells=128, chunk_size=15_000)
    sizes = np.tile(np.geomspace(1, 1000, 30), 2000)[:, None]
    names = np.tile([*map(str, range(30))], 2000)
    clusterer = clustered(spec, params, points(sizes * rng.normal(size=(60_000, 3)), models=names))

    models = [Centers.of(one, spec.space) for one in clusterer.results().values()]

    fresh = np.vstack([rng.normal(size=(3000, 3)), [0, 15, 0]])
    flagged = np.array([m.labels(sizes[int(m.model)] * fresh).outliers(99.9) for m in models])
    assert 0.0005 < flagged[:, :-1].mean() < 0.002
    assert flagged[:, -1].all()


def test_a_flood_does_not_become_the_yardstick_of_a_small_sample(rng):
    rig = MergerRig(*setup(4, 3, cell_budget=128, cells=64))
    rig.merge(points(rng.normal(size=(3000, 3))))
    flood = rng.normal([0, 15, 0], 1, (1000, 3))
    assert load_centers(rig.merge(points(flood))).labels(flood).outliers(99.9).all()

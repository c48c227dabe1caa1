"""Ids from result to result, through restarts."""

import numpy as np
import pytest

from ksharp.topics.centers import load_centers
from tests.support.live_models import FOREVER, HALF_LIFE, WINDOW, MergerRig, blobs, points, setup


def ids_at(document, places):
    return load_centers(document).assign(places)[0].tolist()


@pytest.mark.parametrize("forgetting", [HALF_LIFE, WINDOW])
def test_drifting_blobs_keep_their_ids_and_a_far_one_gets_a_new_id(forgetting):
    rig = MergerRig(*setup(5, 5, forgetting, cells=60))
    centers, velocity = 40 * np.eye(5), rig.rng.normal(size=(5, 5)) / 5
    seen = []
    for hour in range(50):
        if hour == 25:
            rig.restart()
        centers += velocity
        seen.append(ids_at(rig.merge(points(blobs(rig.rng, centers, 40), hour)), centers))
    assert sorted(seen[0]) == [0, 1, 2, 3, 4]
    assert seen == [seen[0]] * 50

    centers[2] = -500
    document = rig.merge(points(blobs(rig.rng, centers, 40), hours=70))
    assert ids_at(document, centers) == [*seen[0][:2], 5, *seen[0][3:]]
    assert (document["born"], document["retired"]) == ([5], [seen[0][2]])


STEADY = {
    "more clusters than blobs": (8, lambda rng: blobs(rng, 20 * np.eye(5), each=200)),
    "fewer clusters than blobs": (3, lambda rng: blobs(rng, 20 * np.eye(5), each=200)),
    "no clusters at all": (10, lambda rng: rng.uniform(size=(1000, 5))),
}


@pytest.mark.parametrize(("k", "sample"), STEADY.values(), ids=STEADY)
def test_no_id_changes_in_100_results_of_a_steady_stream(k, sample):
    rig = MergerRig(*setup(k, 5, FOREVER, cells=150, cell_budget=900))
    for index in range(101):
        if index % 20 == 10:
            rig.restart()
        rig.merge(points(sample(rig.rng)))
    _, *later = rig.documents()
    assert len(later) == 100
    assert not [one["version"] for one in later if one["born"] or one["retired"]]


@pytest.mark.parametrize(("metric", "unit", "axes"), [("euclidean", 1, 4), ("cosine", 1 / 50, 3)])
def test_drift_tells_a_steady_stream_from_one_that_moved(metric, unit, axes):
    rig = MergerRig(*setup(3, 4, HALF_LIFE, metric=metric, cells=200))
    centers = 50 * np.eye(3, 4)

    def drift_after(centers, hours):
        vectors, _ = rig.spec.space.admit(blobs(rig.rng, centers, each=500))
        rig.restart()
        return rig.merge(points(vectors, hours))["drift"]

    assert drift_after(centers, 0) == {"center_shift": None, "fit_ratio": None}
    steady = drift_after(centers, 100)
    assert steady["center_shift"] < 0.25 * unit
    assert steady["fit_ratio"] == pytest.approx(1, abs=0.1)
    moved = drift_after(centers + np.array([0, 0, 0, 6]), 200)
    assert moved["center_shift"] == pytest.approx(6 * unit, rel=0.05)
    assert moved["fit_ratio"] == pytest.approx(1 + 36 / axes, rel=0.1)
    assert rig.observer.reports[-1].results[0].fit_ratio == moved["fit_ratio"]

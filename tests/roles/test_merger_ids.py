"""Ids from result to result, through restarts."""

import json

import numpy as np
import pytest

from tests.support.documents import load_centers
from tests.support.live_models import (
    EPOCH_MS,
    FOREVER,
    HALF_LIFE,
    HOUR_MS,
    WINDOW,
    MergerRig,
    blobs,
    points,
    setup,
)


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
    hours = [(one["first_seen_ms"] - EPOCH_MS) / HOUR_MS for one in document["clusters"]]
    assert hours == [0, 0, 0, 0, 70]


def test_a_slide_is_noticed_though_the_merger_restarts_at_every_step():
    rig = MergerRig(*setup(2, 1, HALF_LIFE))
    for step, share in enumerate(np.clip(np.arange(-2, 26) / 20, 0, 1)):
        rig.restart()
        places = np.append(12.0 * (rig.rng.random(100) < share), np.full(50, 200.0))
        rig.merge(points(places + rig.rng.normal(size=150), step / 2))
    assert [one["born"] for one in rig.documents() if one["retired"]] == [[2]]
    events = [json.loads(record.value()) for record in rig.log.read(rig.names.events)]
    [retired] = [one for one in events if one["event"] == "retired"]
    assert retired["successors"] == [{"cluster": 2, "share": 1}]


STEADY = {
    "more clusters than blobs": (8, 0, lambda rng: blobs(rng, 20 * np.eye(5), each=200)),
    "fewer clusters than blobs": (3, 0, lambda rng: blobs(rng, 20 * np.eye(5), each=200)),
    # Its first arrangement comes from a small sample, and must not cost the model 1% for ever.
    "no clusters at all": (10, 10, lambda rng: rng.uniform(size=(1000, 5))),
}


@pytest.mark.parametrize(("k", "births", "sample"), STEADY.values(), ids=STEADY)
def test_ids_stay_through_100_results_of_a_steady_stream(k, births, sample):
    rig = MergerRig(*setup(k, 5, FOREVER, cells=150, cell_budget=900))
    for index in range(101):
        if index % 20 == 10:
            rig.restart()
        rig.merge(points(sample(rig.rng)))
    _, *later = rig.documents()
    assert len(later) == 100
    assert sum(len(one["born"]) for one in later) <= births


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
    assert steady["fit_ratio"] == pytest.approx(1, abs=0.15)
    moved = drift_after(centers + np.array([0, 0, 0, 3]), 200)
    assert moved["center_shift"] == pytest.approx(3 * unit, rel=0.05)
    assert moved["fit_ratio"] == pytest.approx(1 + 9 / axes, rel=0.2)
    assert rig.observer.reports[-1].merger.results[0].fit_ratio == moved["fit_ratio"]

"""Pinned or given centers, against the data that came after them."""

import json

import numpy as np
import pytest

from ksharp.core.model.given import given_result
from ksharp.stored.document import Document, load_centers
from tests.support.live_models import MergerRig, blobs, points, setup, true_cost
from tests.support.schemas import validate

THEN, NOW = [[0, 0], [20, 0], [0, 20]], [[60, 60], [80, 60], [60, 80]]


def stale_events(rig):
    events = [json.loads(record.value()) for record in rig.log.read(rig.names.events)]
    return [event for event in events if event["event"] == "stale"]


def centers_of(document):
    return [cluster["center"] for cluster in document["clusters"]]


@pytest.fixture
def rig():
    rig = MergerRig(*setup(3, 2))
    rig.then = blobs(rig.rng, THEN)
    assert rig.merge(points(rig.then))["drift"].get("staleness") is None
    return rig


def test_a_pin_becomes_stale_once_and_a_new_pin_is_fresh(rig):
    rig.command("pin", document=(pinned := rig.newest()))
    assert rig.status().newest.staleness.ratio == pytest.approx(1)
    for _ in range(2):
        rig.merge(points(blobs(rig.rng, NOW, each=1000)))
        rig.restart()
    staleness = rig.status().newest.staleness
    assert staleness.imbalance > 1.4
    [event] = stale_events(rig)
    validate(event, "event")
    assert (event["version"], event["staleness"] > 10) == (staleness.stale_since, True)
    assert rig.newest()["version"] == pinned["version"]

    rig.command("unpin")
    assert rig.status().newest.staleness is None
    rig.command("pin", document=rig.newest())
    assert not rig.status().newest.staleness.stale_since


def test_given_centers_are_compared_with_long_after_the_model_has_left_them(rig):
    given = rig.newest()
    first = given_result(load_centers(Document.from_dict(given)), 3)
    rig = MergerRig(*setup(3, 2), first_results=lambda: [first])
    batches = [blobs(rig.rng, centers) for centers in (THEN, THEN, NOW, NOW)]
    ratios = []
    for batch in batches:
        ratios.append((live := rig.merge(points(batch)))["drift"]["staleness"])
        rig.restart()
    assert ratios[:2] == pytest.approx([1, 1], abs=0.05)
    costs = [true_cost(np.vstack(batches), centers_of(one)) for one in (given, live)]
    assert ratios[-1] == pytest.approx(costs[0] / costs[1], rel=0.02)
    assert len(stale_events(rig)) == 1

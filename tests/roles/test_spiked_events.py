import json

import numpy as np

from tests.support.live_models import EPOCH_MS, HOUR_MS, MergerRig, blobs, points, setup
from tests.support.schemas import validate


def test_a_spike_has_one_event_though_it_lasts_and_the_merger_restarts():
    rig, places = MergerRig(*setup(4, 4)), 30 * np.eye(4)
    rig.merge(points(blobs(rig.rng, np.tile(places, (30, 1)), 5), np.repeat(np.arange(30), 20)))
    news = []
    for hour in 30, 31:
        rig.merge(points(blobs(rig.rng, [*places, *[places[2]] * 12], 5), hour))
        news += [one for report in rig.observer.reports for one in report.merger.news]
        rig.restart()
    events = [json.loads(record.value()) for record in rig.log.read(rig.names.events)]
    [event] = [one for one in events if one["event"] == "spiked"]
    validate(event, "event")
    [cluster] = [one for one in rig.newest()["clusters"] if one["center"][2] > 20]
    assert (event["cluster"], event["name"]) == (cluster["id"], cluster["name"])
    assert (event["count"], round(event["expected"])) == (65, 5)
    assert event["first_seen_ms"] == EPOCH_MS + 30 * HOUR_MS
    assert news == [("default", "spiked", cluster["name"])]

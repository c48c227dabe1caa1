"""`ksharp timeline` after a backfill, on a pipeline that does not forget."""

import json
from collections import Counter

from ksharp.settings.connection import ConnectionSettings
from tests.support.processes import run_ksharp

HOUR_MS = 3_600_000
START_MS = 1_709_251_200_000


def test_a_backfill_is_counted_and_labelled_by_event_time(kafka, start_ksharp):
    times_ms = [START_MS + minute * 60_000 for minute in range(0, 3000, 5)]
    topic = kafka.create_topic()
    kafka.produce(topic, [json.dumps({"v": [t % 600_000], "t": t}).encode() for t in times_ms])
    pipeline = ("--bootstrap-servers", kafka.bootstrap, "--topic", topic)
    flags = ("--dim=1", "--format=json", "--field=v", "--time-field=t", "--flush-interval=200ms")
    service = start_ksharp("run", *pipeline, *flags, "-k2", "--emit-interval=200ms")

    def lines():
        return list(
            map(json.loads, run_ksharp("timeline", *pipeline, "--json").stdout.splitlines())
        )

    service.wait_until(lambda: sum(one["count"] for one in lines()) == len(times_ms), "counts")
    found = Counter()
    for one in lines():
        found[one["cluster"], one["start_ms"] // HOUR_MS] += one["count"]
    assert (len(found), set(found.values())) == (100, {6})

    labeller = start_ksharp("label", *pipeline, *flags)
    labels = ConnectionSettings(topic=topic).names.labels
    labeller.wait_until(lambda: len(kafka.read(labels)) >= len(times_ms), "labels")
    assert sorted(json.loads(one.value())["time_ms"] for one in kafka.read(labels)) == times_ms

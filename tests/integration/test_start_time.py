import time
from datetime import UTC, datetime

import msgpack
import pytest

HOUR_MS = 3_600_000


@pytest.mark.parametrize("form", ["age", "date"])
def test_a_first_run_starts_at_a_time(pipeline, form):
    now_ms = time.time_ns() // 10**6
    pipeline.send(40, timestamp=now_ms - 3 * HOUR_MS)
    pipeline.send(9, timestamp=now_ms - HOUR_MS, partition=0)  # the other has nothing so new
    date = datetime.fromtimestamp((now_ms - 2 * HOUR_MS) / 1000, UTC).isoformat()
    pipeline.start("run", "--start", "2h" if form == "age" else date)
    pipeline.await_document(count=9)
    pipeline.send(6)
    pipeline.await_document(count=15, missed=0, gap_offsets=0)


def test_auto_scales_come_from_the_records_that_the_pipeline_takes(pipeline):
    now_ms = time.time_ns() // 10**6
    produce, old = pipeline.kafka.produce, msgpack.packb([1.0, 2.0, 3.0])
    produce(pipeline.topic, [old] * 2000, timestamp=now_ms - 3 * HOUR_MS, headers={"kind": "cpu"})
    produce(pipeline.topic, [old] * 40_000)
    pipeline.send(1500, headers={"kind": "cpu"})

    pipeline.start("run", "--scales", "auto", "--start", "1h", "--where", "header:kind=cpu")

    document = pipeline.await_document(count=1500, rejected=0, skipped=40_000)
    assert document["scales"] == pytest.approx([81, 81], rel=0.05)

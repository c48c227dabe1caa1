import time
from datetime import UTC, datetime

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

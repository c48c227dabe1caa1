"""A steady stream of records, so that there is always work to disturb."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

_TICK_S = 0.02
_RECORDS_A_SHIFT = 3000
# Event time runs fast, so that a run has many steps of the timeline and hours of a baseline.
_HOUR_MS = 3_600_000
_MS_A_RECORD = 300
_HOURS_AGO = 6 * 24  # at the start, which is within the broker's retention
_LATE_SHARE, _MOST_LATE_MS = 0.05, 2 * _HOUR_MS


class Feed:
    """A context manager. On exit every record is stored, and `sent` says how many."""

    def __init__(self, kafka, topic, partitions, workload, shifting):
        self.sent = 0
        self._producer = kafka.producer({"message.timeout.ms": 0})
        self._topic = topic
        self._partitions = partitions
        self._workload = workload
        self._shifting = shifting
        self._rng = random.Random(0)
        self._start_ms = (int(1000 * time.time()) // _HOUR_MS - _HOURS_AGO) * _HOUR_MS
        self._stop = Event()
        self._thread = ThreadPoolExecutor(1)

    def __enter__(self):
        self._sending = self._thread.submit(self._send)
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.shutdown()
        self._sending.result()

    def _send(self):
        while not self._stop.wait(_TICK_S):
            for partition in range(self._partitions):
                key, value = self._workload.next()
                self._producer.produce(
                    self._topic, value, key, partition, timestamp=self._time_ms()
                )
                self.sent += 1
                if self._shifting and self.sent % _RECORDS_A_SHIFT == 0:
                    self._workload.shift()
            self._producer.poll(0)
        assert self._producer.flush(120) == 0, "the cluster did not take all records"

    def _time_ms(self):
        late_ms = self._rng.randrange(_MOST_LATE_MS) if self._rng.random() < _LATE_SHARE else 0
        time_ms = self._start_ms + max(0, self.sent * _MS_A_RECORD - late_ms)
        return min(time_ms, int(1000 * time.time()))

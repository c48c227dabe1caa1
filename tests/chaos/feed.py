"""A steady stream of records, so that there is always work to disturb."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

_TICK_S = 0.02
_LINGER_MS = 100  # or three brokers spend most of their time on one-record requests
_RECORDS_A_SHIFT = 3000
_HOUR_MS = 3_600_000
_MS_A_RECORD = 300
_HOURS_AGO = 6 * 24  # at the start, which is within the broker's retention
_LATE_SHARE, _MOST_LATE_MS = 0.05, 2 * _HOUR_MS


def fast_times_ms(rng):
    """Event times, some late, that give a run many steps of a timeline and hours of a baseline."""
    start_ms = (int(1000 * time.time()) // _HOUR_MS - _HOURS_AGO) * _HOUR_MS
    for time_ms in itertools.count(start_ms, _MS_A_RECORD):
        late_ms = rng.randrange(_MOST_LATE_MS) if rng.random() < _LATE_SHARE else 0
        yield min(max(start_ms, time_ms - late_ms), int(1000 * time.time()))


class Feed:
    """A context manager. On exit every record is stored, and `sent` says how many."""

    def __init__(self, kafka, topic, partitions, workload, times_ms=None, shifting=False):
        """Without `times_ms`, a record has the time at which it is sent."""
        self.sent = 0
        self._producer = kafka.producer({"message.timeout.ms": 0, "linger.ms": _LINGER_MS})
        self._topic = topic
        self._partitions = partitions
        self._workload = workload
        self._times_ms = times_ms or itertools.repeat(0)
        self._shifting = shifting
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
                (key, value), time_ms = self._workload.next(), next(self._times_ms)
                self._producer.produce(self._topic, value, key, partition, timestamp=time_ms)
                self.sent += 1
                if self._shifting and self.sent % _RECORDS_A_SHIFT == 0:
                    self._workload.shift()
            self._producer.poll(0)
        assert self._producer.flush(120) == 0, "the cluster did not take all records"

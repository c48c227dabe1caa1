"""A pipeline's incidents, from its outliers topic."""

import time
from collections.abc import Iterable, Iterator
from contextlib import closing

from ksharp.core.model.incidents import GAP_MS, Incident, Incidents, source_name
from ksharp.errors import KsharpError
from ksharp.kafka.store import KafkaStore
from ksharp.names import Names
from ksharp.runtime.ports import Extent
from ksharp.runtime.records import Record
from ksharp.stored.codec import from_json, reading
from ksharp.stored.labels import LabelRecord
from ksharp.units import DAY_MS

_POLL_S = 0.2
_REPORT_S = 2.0  # outliers that come within this long make one line


class OutliersReader:
    def __init__(self, store: KafkaStore, names: Names, since_ms: int, percentile: float) -> None:
        self._store, self._topic = store.stable(), names.outliers
        if not self._store.has_topic(self._topic):
            raise KsharpError(
                f"There is no topic {self._topic}. Check --topic and --name, and run a labeller "
                "with --outliers 99.9."
            )
        self._since_ms, self._percentile = since_ms, percentile
        self._incidents = Incidents()
        self._newest_ms = 0
        # An outlier is written after its event, so none that counts lies before these.
        self._next = dict(self._store.offsets_at(self._topic, since_ms)) if since_ms else {}

    def so_far(self) -> list[Incident]:
        extents = self._store.extents(self._topic).items()
        stretches = {p: Extent(self._next.get(p, at.first), at.end) for p, at in extents}
        self._add(self._store.read_between(self._topic, stretches))
        return list(self._incidents)

    def follow(self) -> Iterator[list[Incident]]:
        """After `so_far`: each incident as it begins, whenever it has doubled, and at its end."""
        told = {one: one.count for one in self._incidents}
        with closing(self._store.tail([self._topic])) as tail:
            while True:
                until_s = time.monotonic() + _REPORT_S
                while time.monotonic() < until_s:
                    self._add(tail.poll(_POLL_S))
                self._incidents.forget(self._newest_ms - DAY_MS)
                told = {one: told.get(one, 0) for one in self._incidents}
                if news := [one for one, count in told.items() if self._is_news(one, count)]:
                    told |= {one: one.count for one in news}
                    yield news

    def _is_news(self, incident: Incident, told: int) -> bool:
        over = incident.end_ms + GAP_MS < self._newest_ms
        return incident.count >= (told + 1 if over else 2 * told)

    def _add(self, records: Iterable[Record]) -> None:
        for record in records:
            if record.offset() < self._next.get(record.partition(), 0):
                continue
            self._next[record.partition()] = record.offset() + 1
            with reading(f"Offset {record.offset()} of {self._topic}"):
                label = from_json(record.value(), LabelRecord)
            time_ms = label.time_ms or label.timestamp_ms or record.timestamp()[1]
            if time_ms >= self._since_ms and (label.outlier_percentile or 0) >= self._percentile:
                name = source_name(
                    label.source or None, label.model, label.fields or {}, record.key()
                )
                self._incidents.add(name, time_ms, label.outlier_score or 0, label.why or ())
                self._newest_ms = max(self._newest_ms, time_ms)

"""A producer, workers, a merger and labellers in one process, on the embedded broker."""

from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from threading import Event
from typing import Any

from numpy.typing import NDArray
from prometheus_client import CollectorRegistry

from ksharp.core.model.incidents import Incident
from ksharp.kafka.embedded import EmbeddedSink, EmbeddedSource, EmbeddedStore
from ksharp.ops.metrics import Metrics, RoleName
from ksharp.pipeline.incidents import OutliersReader
from ksharp.pipeline.jobs import SET_UP
from ksharp.pipeline.scales import ScaleLearner
from ksharp.runtime.loop import Loop
from ksharp.runtime.records import Output, system_clock
from ksharp.runtime.threads import HelperThread, running
from ksharp.settings.pipeline import PipelineSettings
from ksharp.stored.centers import DocumentFollower
from ksharp.stored.document import Document
from ksharp.stored.vectors import pack_vectors

WORKERS = 2


@dataclass(frozen=True)
class DemoStatus:
    sent: int
    rejected: int
    document: Document | None

    @property
    def counted(self) -> int:
        return self.document.count if self.document else 0


class Demo:
    def __init__(self, settings: PipelineSettings) -> None:
        self._settings = settings
        self._names = settings.connection.names
        self._stop = Event()
        self._store = EmbeddedStore(self._names.vectors, WORKERS, self._stop)
        self._registry = CollectorRegistry()
        self._metrics = Metrics(self._registry, self._names.pipeline)
        self._sent = 0

    def preload(self, records: Iterable[bytes]) -> None:
        """Before `run`, records of one row each: no more than the embedded broker holds."""
        values = list(records)
        self._send(values, len(values))
        ScaleLearner(self._store, self._settings).learn()

    def run(self, batches: Iterable[NDArray[Any]] = ()) -> Generator[DemoStatus, None, None]:
        """How things stand, several times a second, until every row is accounted for."""
        loops = [*(self._loop("worker", p) for p in range(WORKERS)), self._loop("merger", 0)]
        centers = EmbeddedSource(self._store, "demo", self._names.centers, 0)
        with closing(centers), ThreadPoolExecutor(1) as producer, running(loops, self._stop):
            feeding = producer.submit(self._feed, batches)
            centers.poll(1, 0)
            centers.resume({0: 0})
            follower, document = DocumentFollower(), None
            while not self._stop.is_set():
                fed = feeding.done()
                *_, document = document, *follower.documents(centers.poll(100, 0.1).records)
                status = DemoStatus(self._sent, self._records("worker", "rejected"), document)
                yield status
                if fed:
                    feeding.result()
                    if status.counted + status.rejected >= status.sent:
                        return

    def incidents(self) -> list[Incident]:
        """After `run`, label the preloaded records by the last result."""
        self._stop.clear()
        with running([self._loop("labeller", p) for p in range(WORKERS)], self._stop):
            while self._records("labeller", "labelled") < self._sent and not self._stop.wait(0.1):
                pass
        return OutliersReader(self._store, self._names, since_ms=0, percentile=0).so_far()

    def _loop(self, role: RoleName, partition: int) -> Loop:
        setup = SET_UP[role](self._store, self._settings)
        source = EmbeddedSource(self._store, setup.group, setup.topic, partition)
        sink = EmbeddedSink(self._store, setup.transactional_id, setup.topic)
        observer = self._metrics.observer(role)
        return Loop(source, sink, setup.job, observer, HelperThread(), system_clock)

    def _feed(self, batches: Iterable[NDArray[Any]]) -> None:
        for batch in batches:
            if self._stop.is_set():
                return
            self._send(pack_vectors(batch), len(batch))

    def _send(self, values: Iterable[bytes], rows: int) -> None:
        self._store.feed(
            Output(self._names.vectors, None, value, partition=index % WORKERS)
            for index, value in enumerate(values)
        )
        self._sent += rows

    def _records(self, role: RoleName, outcome: str) -> int:
        labels = {"pipeline": self._names.pipeline, "role": role, "outcome": outcome}
        return int(self._registry.get_sample_value("ksharp_records_total", labels) or 0)

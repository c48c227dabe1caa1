"""A pipeline's results and models, for readers outside it."""

import logging
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from threading import Event
from typing import NamedTuple

from ksharp.core.model.model import Model
from ksharp.core.model.result import Result
from ksharp.core.spec import Spec
from ksharp.core.summary import Summary
from ksharp.errors import MissingTopicError, NoResultError, TransientError
from ksharp.kafka.store import KafkaStore
from ksharp.kafka.topics import exists
from ksharp.names import Names
from ksharp.roles.merger.job import reading_state
from ksharp.runtime.ports import Store
from ksharp.stored.centers import DocumentFollower, Update
from ksharp.stored.codec import Unreadable
from ksharp.stored.document import Document
from ksharp.stored.state.state import State, read_state

log = logging.getLogger(__name__)

_POLL_S = 0.2
_LOOK_AGAIN_S = 5.0
_LIVE_READS = 3


class CentersReader:
    def __init__(self, store: KafkaStore, names: Names, *, baselines: bool = False) -> None:
        """With `baselines`, the latest documents hold them, as a saved one does."""
        self._baselines = baselines
        self._store = store.stable()
        self._topic = names.centers
        self._topic_id: str | None = None
        self._follower = DocumentFollower(baselines=baselines)

    def latest(self) -> list[Document]:
        """Each model's newest document, by name. Call it once, before `follow`."""
        if not self._find_topic():
            return []
        documents = self._follower.catch_up(self._store.read(self._topic))
        for document in documents:
            if document.baselines and self._baselines:
                document.baselines.parts = self._follower.baselines(document.model)
        return sorted(documents, key=lambda document: document.model)

    def follow(self, stop: Event) -> Iterator[Update]:
        """Each later change. It waits for the topic, and through a broker's outage."""
        while not stop.is_set():
            try:
                if self._find_topic():
                    yield from self._tail(stop)
            except (TransientError, MissingTopicError) as error:
                log.warning("%s", error)
            stop.wait(_POLL_S)

    def _tail(self, stop: Event) -> Iterator[Update]:
        """Until the topic is deleted, which a consumer is not always told."""
        topic_id, looked_s = self._topic_id, time.monotonic()
        with closing(self._store.tail([self._topic])) as tail:
            while not stop.is_set():
                yield from self._follower.follow(tail.poll(_POLL_S))
                if time.monotonic() - looked_s > _LOOK_AGAIN_S:
                    if self._store.topic_id(self._topic) != topic_id:
                        return
                    looked_s = time.monotonic()

    def _find_topic(self) -> bool:
        """A topic that was made again starts its offsets over, so what was seen is forgotten."""
        if not exists(self._store, self._topic):
            return False
        if (topic_id := self._store.topic_id(self._topic)) != self._topic_id:
            self._topic_id, self._follower = topic_id, DocumentFollower(baselines=self._baselines)
        return True


class LiveModels(NamedTuple):
    spec: Spec
    models: dict[str, Model]
    results: dict[str, Result]
    pinned_versions: dict[str, int]

    @property
    def summaries(self) -> dict[str, Summary]:
        return {name: model.summary() for name, model in self.models.items()}


def read_models(store: Store, names: Names) -> LiveModels:
    """Every model that has a result, as of one commit of a merger that may be running."""
    state = _read_live(store, names)
    results = {one.name: one.result for one in state.models if one.result and one.panes}
    if state.ledger is None or not results:
        raise NoResultError(
            f"Pipeline {names.pipeline} has no result yet. Check that its workers and merger run."
        )
    models = {one.name: one for one in state.models if one.name in results}
    pinned = {name: pin.version for name, pin in state.pins.items()}
    return LiveModels(state.ledger.spec, models, results, pinned)


def _read_live(store: Store, names: Names) -> State:
    # Compaction may drop a record in favour of one past the end of this read.
    for _ in range(_LIVE_READS - 1):
        with suppress(Unreadable):
            return read_state(store.read(names.state))
    with reading_state(names):
        return read_state(store.read(names.state))

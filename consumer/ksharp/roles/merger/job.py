"""Restores the merger from its state topic."""

from contextlib import AbstractContextManager
from dataclasses import dataclass

from ksharp.errors import KsharpError, TransientError
from ksharp.names import Names
from ksharp.roles.claims import check_settings, read_progress
from ksharp.roles.merger.role import PARTITION, Merger, MergerTopics
from ksharp.roles.merger.state import MergerPlan, MergerState
from ksharp.roles.outlet import Outlet
from ksharp.runtime.ports import Restored, Store
from ksharp.runtime.records import Checkpoint
from ksharp.topics.fields import Unreadable, reading
from ksharp.topics.progress import Progress
from ksharp.topics.state.ledger import Ledger
from ksharp.topics.state.state import State, StateWriter, resume_state


@dataclass(frozen=True)
class MergerJob:
    store: Store
    names: Names
    plan: MergerPlan

    def restore(self, partitions: frozenset[int]) -> Restored:
        store, names = self.store, self.names
        stored, writer = self._resume()
        state = MergerState(self.plan, self._ledger(stored), stored, writer)
        outlets = (Outlet.of(store, one) for one in (names.summaries, names.centers, names.rejects))
        merger = Merger(
            self.plan, state, MergerTopics(names, *outlets), read_progress(store, names)
        )
        merger.pass_deleted(self._first_summary(state.offset))
        gauges = state.gauges(state.last_results())
        return Restored(merger, {PARTITION: state.offset}, store.tail([names.progress]), gauges)

    def verify(self, checkpoint: Checkpoint | None) -> None:
        self.store.topic_id(self.names.summaries)

    def _resume(self) -> tuple[State, StateWriter]:
        topic = self.names.state
        end = self.store.extents(topic)[PARTITION].end
        with reading_state(self.names):
            try:
                return resume_state(self.store.read(topic), self.store.record_limit_bytes(topic))
            except Unreadable as error:
                # A merger that was frozen in mid-read may wake to find its successor's writes.
                if self.store.extents(topic)[PARTITION].end != end:
                    raise TransientError(f"{topic} was written while it was read") from error
                raise

    def _ledger(self, state: State) -> Ledger:
        topic_id = self.store.topic_id(self.names.summaries)
        ledger = state.ledger or Ledger(self.plan.spec, topic_id)
        if ledger.summaries_topic_id != topic_id:
            raise KsharpError(
                f"Topic {self.names.summaries} was deleted and made again, so the merger's offset "
                "no longer applies. Go on under a new --name; "
                f"the centers so far stay in {self.names.centers}."
            )
        if state.models:
            pinned = Progress(proven=ledger.spec.by_setting())
            check_settings(pinned, self.names, self.plan.spec.by_setting())
        ledger.spec = self.plan.spec
        return ledger

    def _first_summary(self, offset: int) -> int:
        """The oldest offset that the topic keeps. It must still reach the merger's."""
        extent = self.store.extents(self.names.summaries)[PARTITION]
        if offset > extent.end:
            raise KsharpError(
                f"The merger has read {self.names.summaries} to offset {offset}, but it "
                f"now ends at {extent.end}: the broker lost records. Go on under a new --name."
            )
        return extent.first


def reading_state(names: Names) -> AbstractContextManager[None]:
    remedy = "It is left as it is. To start over from the input, use a new --name."
    return reading(f"The state in {names.state}", remedy)

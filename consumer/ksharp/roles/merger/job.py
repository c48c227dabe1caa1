"""The merger's dealings with the log: restoring it, and reading its state from outside."""

import weakref
from contextlib import AbstractContextManager
from dataclasses import KW_ONLY, dataclass, field

from ksharp.core.model.models import Models
from ksharp.core.params import Params
from ksharp.core.spec import Spec
from ksharp.errors import KsharpError, TransientError
from ksharp.names import Names
from ksharp.roles.claims import check_settings, read_progress
from ksharp.roles.merger.intake import Intake
from ksharp.roles.merger.publisher import Publisher
from ksharp.roles.merger.role import PARTITION, Merger
from ksharp.roles.merger.schedule import Schedule
from ksharp.runtime.ports import Restored, Store
from ksharp.runtime.records import Checkpoint
from ksharp.topics.fields import Unreadable, reading
from ksharp.topics.progress import Progress
from ksharp.topics.state.ledger import Ledger
from ksharp.topics.state.state import State, StateWriter, resume_state


@dataclass
class MergerJob:
    store: Store
    names: Names
    spec: Spec
    params: Params
    _: KW_ONLY
    seed: int
    emit_interval_s: float
    max_models: int
    _merger: "weakref.ref[Merger] | None" = field(default=None, init=False)

    def restore(self, partitions: frozenset[int]) -> Restored:
        names, limit_bytes = self.names, self.store.record_limit_bytes
        state, writer = self._resume()
        ledger = self._ledger(state)
        deleted_offsets = self._deleted_offsets(ledger)
        progress = read_progress(self.store, names)
        skips = {offset for topic, _, offset in progress.skips if topic == names.summaries}
        models = Models(self.spec, self.params, self.max_models, state.models)
        merger = Merger(
            names,
            Intake(ledger, models, self.seed, skips, names.rejects, limit_bytes(names.rejects)),
            Publisher(
                ledger,
                models,
                state.publications,
                self.params,
                self.seed,
                names.centers,
                limit_bytes(names.centers),
            ),
            writer,
            Schedule(self.emit_interval_s),
            limit_bytes(names.summaries),
        )
        merger.pass_deleted(deleted_offsets)
        # The loop owns the role, and its memory must go when the loop drops it.
        self._merger = weakref.ref(merger)
        self._tell_starts(merger, progress)
        return Restored(merger, {PARTITION: ledger.offset}, report=merger.gauges())

    def verify(self, checkpoint: Checkpoint | None) -> None:
        merger = self._merger() if self._merger else None
        if merger and merger.starts is None:
            self._tell_starts(merger, read_progress(self.store, self.names))
        else:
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

    def _tell_starts(self, merger: Merger, progress: Progress) -> None:
        if origin := progress.origins.get(self.names.worker_group()):
            merger.learn_starts(origin.starts, progress.merged)

    def _ledger(self, state: State) -> Ledger:
        topic_id = self.store.topic_id(self.names.summaries)
        ledger = state.ledger or Ledger(self.spec, topic_id)
        if ledger.summaries_topic_id != topic_id:
            raise KsharpError(
                f"Topic {self.names.summaries} was deleted and made again, so the merger's offset "
                "no longer applies. Go on under a new --name; "
                f"the centers so far stay in {self.names.centers}."
            )
        if state.models:
            pinned = Progress(proven=ledger.spec.by_setting())
            check_settings(pinned, self.names, self.spec.by_setting())
        ledger.spec = self.spec
        return ledger

    def _deleted_offsets(self, ledger: Ledger) -> int:
        extent = self.store.extents(self.names.summaries)[PARTITION]
        if ledger.offset > extent.end:
            raise KsharpError(
                f"The merger has read {self.names.summaries} to offset {ledger.offset}, but it "
                f"now ends at {extent.end}: the broker lost records. Go on under a new --name."
            )
        return max(0, extent.first - ledger.offset)


def reading_state(names: Names) -> AbstractContextManager[None]:
    remedy = "It is left as it is. To start over from the input, use a new --name."
    return reading(f"The state in {names.state}", remedy)

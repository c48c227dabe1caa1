"""Restores the merger from its state topic."""

import logging
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial

from ksharp.core.spec import Spec
from ksharp.errors import KsharpError, TransientError
from ksharp.names import Names
from ksharp.roles.claims import check_settings, read_progress
from ksharp.roles.merger.audit import Audit
from ksharp.roles.merger.history import History
from ksharp.roles.merger.models import MergerPlan, ModelStore
from ksharp.roles.merger.publisher import Publisher
from ksharp.roles.merger.role import PARTITION, Merger, MergerTopics
from ksharp.roles.output import OutputTopic
from ksharp.roles.topic_ids import TopicWatch, made_again
from ksharp.runtime.ports import Restored, Store
from ksharp.runtime.records import Checkpoint
from ksharp.stats import Report
from ksharp.stored.centers import published_versions
from ksharp.stored.codec import reading
from ksharp.stored.history import KEY_PREFIX_BYTES, read_history
from ksharp.stored.progress import Progress
from ksharp.stored.state.ledger import Ledger
from ksharp.stored.state.state import State, StateWriter, resume_state

log = logging.getLogger(__name__)


class MergerJob:
    def __init__(self, store: Store, names: Names, plan: MergerPlan) -> None:
        self.store = store
        self.names = names
        self.plan = plan
        self._watch = TopicWatch(store)
        self._audit: Audit | None = None

    def restore(self, partitions: frozenset[int]) -> Restored:
        store, names = self.store, self.names
        self._watch.begin([names.summaries, names.state, names.centers, names.progress])
        progress = read_progress(store, names)
        stored, writer, versions = self._resume(progress)
        former = stored.ledger.spec if stored.ledger else self.plan.spec
        ledger, publisher = self._ledger(stored), self._publisher(stored, writer)
        models = ModelStore(self.plan, stored.models, ledger, publisher, writer)
        publisher.restore_lost(versions, models.last_results())
        self._apply_plan(models, ledger, former)
        models.expire_texts()
        topics = MergerTopics(
            names,
            summaries=OutputTopic.of(store, names.summaries),
            rejects=OutputTopic.of(store, names.rejects),
            events=OutputTopic.of(store, names.events) if store.has_topic(names.events) else None,
        )
        self._audit = Audit(store, names, progress)
        merger = Merger(self.plan, ledger, models, publisher, topics, self._audit)
        merger.pass_deleted(self._first_summary(ledger.offset))
        gauges = Report(merger=models.stats(list(models.last_results().values())))
        side, trim = store.tail([names.progress]), partial(store.trim, names.summaries)
        return Restored(merger, {PARTITION: ledger.offset}, side, gauges, after_commit=trim)

    def verify(self, checkpoint: Checkpoint | None) -> None:
        self._watch.check()
        self.store.topic_id(self.names.summaries)  # a standby watches nothing
        if self._audit:
            self._audit.step()

    def _resume(self, progress: Progress) -> tuple[State, StateWriter, dict[str, int]]:
        """The state, its writer, and the version of each model in the centers topic."""
        store, names = self.store, self.names
        end = store.extents(names.state)[PARTITION].end
        try:
            versions = published_versions(store.read(names.centers))
            with reading_state(names):
                limit_bytes = store.record_limit_bytes(names.state)
                stored, writer = resume_state(store.read(names.state), limit_bytes)
            check_state(names, stored, progress, versions)
        except KsharpError as error:
            # A merger that was frozen in mid-read may wake to find its successor's writes.
            if store.extents(names.state)[PARTITION].end != end:
                raise TransientError(f"{names.state} was written while it was read") from error
            raise
        return stored, writer, versions

    def _publisher(self, stored: State, writer: StateWriter) -> Publisher:
        store, names, plan = self.store, self.names, self.plan
        limit_bytes, history = store.record_limit_bytes(names.centers), None
        if store.has_topic(names.history):
            forgets = bool(plan.spec.forgetting)
            held = read_history(store.read(names.history), lambda _: forgets)
            history = History(held, _versions(stored), plan.history_bytes, forgets=forgets)
            # A document is split once, for both topics.
            limit_bytes = min(
                limit_bytes, store.record_limit_bytes(names.history) - KEY_PREFIX_BYTES
            )
        return Publisher(plan.spec, stored, writer, history, limit_bytes)

    def _apply_plan(self, models: ModelStore, ledger: Ledger, former: Spec) -> None:
        """Carry out a change of half-life, or --init."""
        plan = self.plan
        if models.by_name and former != plan.spec:
            log.info("changing the half-life", extra={"from_ms": former.forgetting.half_life_ms})
            models.change_half_life()
        if plan.first_results and (models.by_name or ledger.used.by_slot):
            log.info("--init is for a first run, so it is not applied. See `ksharp pin`")
        elif plan.first_results:
            for result in plan.first_results():
                models.start_from(result)

    def _ledger(self, state: State) -> Ledger:
        topic_id = self.store.topic_id(self.names.summaries)
        ledger = state.ledger or Ledger(self.plan.spec, topic_id)
        if made_again(ledger.summaries_topic_id, topic_id):
            log.warning(
                "topic %s was deleted and made again: going on from its start. "
                "Summaries that were not merged by then will show as gap_offsets",
                self.names.summaries,
            )
            ledger.offset = 0
        ledger.summaries_topic_id = topic_id
        if state.models and ledger.spec != _former_spec(self.plan):
            fixed = Progress(proven=ledger.spec.by_setting())
            check_settings(fixed, self.names, self.plan.spec.by_setting())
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


def check_state(names: Names, state: State, progress: Progress, versions: dict[str, int]) -> None:
    """Refuse a state that is behind what was published from it. `versions` are the documents'."""
    known = _versions(state)
    ahead = [name for name, version in versions.items() if version > known.get(name, 0)]
    if ahead:
        proof = f"{names.centers} has version {versions[ahead[0]]} of model {ahead[0]!r}"
    elif progress.merged and state.ledger is None:
        proof = f"{names.progress} says that input has been merged"
    else:
        return
    raise KsharpError(
        f"The state in {names.state} was deleted or set back: {proof}. Going on would count from "
        "zero, and give old versions and ids new meanings. Restore that topic, or start over "
        "under a new --name; --init with the output of `ksharp centers --json` keeps the ids."
    )


def _versions(state: State) -> dict[str, int]:
    return {model.name: model.result.version for model in state.models if model.result}


def _former_spec(plan: MergerPlan) -> Spec:
    """The plan's, but for a half-life that is being changed on purpose."""
    half_life_ms = plan.former_half_life_ms or plan.spec.forgetting.half_life_ms
    return replace(plan.spec, forgetting=replace(plan.spec.forgetting, half_life_ms=half_life_ms))


def reading_state(names: Names) -> AbstractContextManager[None]:
    remedy = "It is left as it is. To start over from the input, use a new --name."
    return reading(f"The state in {names.state}", remedy)

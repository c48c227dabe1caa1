"""The merger: it folds summaries, and commits state, centers and its offset together."""

import logging
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from ksharp.core.model.result import Result
from ksharp.decode.field_names import field_names
from ksharp.errors import KsharpError
from ksharp.names import Names
from ksharp.roles.claims import check_settings
from ksharp.roles.merger.audit import Audit
from ksharp.roles.merger.commands import Commands
from ksharp.roles.merger.excess import Excess
from ksharp.roles.merger.schedule import Schedule
from ksharp.roles.merger.state import MergerPlan, MergerState
from ksharp.roles.merger.status import with_loss_times
from ksharp.roles.outlet import Outlet, read_summary
from ksharp.roles.pending import Pending
from ksharp.runtime.records import Batch, Checkpoint, Now, Output, Record
from ksharp.topics.commands import is_command
from ksharp.topics.events import Event, event_output
from ksharp.topics.progress import merged_output
from ksharp.topics.state.entries import Write
from ksharp.topics.summaries import SummaryMessage
from ksharp.topics.tally import Tally

log = logging.getLogger(__name__)

PARTITION = 0
_BATCH_RECORDS = 32
_BATCH_BYTES = 32 * 2**20
_MOST_UNSAVED_NUMBERS = 2**24  # 128 MiB, which is more than a default budget of cells


@dataclass(frozen=True)
class MergerTopics:
    names: Names
    summaries: Outlet
    rejects: Outlet
    events: Outlet | None  # None if the pipeline goes without


class Merger:
    """Decides when its state is published and saved. It follows the progress topic on the side."""

    def __init__(
        self, plan: MergerPlan, state: MergerState, topics: MergerTopics, audit: Audit
    ) -> None:
        self._plan = plan
        self._state = state
        self._topics = topics
        self._audit = audit
        self._progress = audit.progress
        self._schedule = Schedule(plan.emit_interval_s)
        self._commands = Commands(state)
        self._commanded = False  # somebody waits for an answer
        self._pending = Pending()
        self._events = Counter[str]()  # since the last checkpoint
        self._excess = Excess(plan.max_models, topics.rejects)
        self._changed = bool(state.unsolved())
        self._mid_summary = False  # the last record was a part that more should follow
        self._answered = False
        self._rounds_left = False
        self._unsaved_numbers = 0
        self._learn_starts()

    def pass_deleted(self, first_offset: int) -> None:
        """Go on after summaries that retention took before they were read."""
        if (missed := first_offset - self._state.offset) > 0:
            where = {"start": self._state.offset, "end": first_offset}
            log.warning("summaries were deleted before they were merged", extra=where)
            self._state.advance(first_offset)
            self._state.count(Tally(missed_summary_offsets=missed))
            self._pending.records["missed"] += missed
            self._changed = True

    def room(self) -> int:
        return max(1, min(_BATCH_RECORDS, _BATCH_BYTES // self._topics.summaries.limit_bytes))

    def accept(self, batch: Batch, now: Now) -> None:
        state = self._state
        self._schedule.turned(now.steady_s, bool(batch.records))
        if self._progress.follow(batch.side) and state.starts is None:
            self._learn_starts()
        for record in batch.records:
            if is_command(record):
                self._commanded |= self._commands.accept(record, now.wall_ms)
            else:
                self._fold(record)
        if batch.records:
            self._unsaved_numbers = state.unsaved_numbers()
        offset = batch.positions.get(PARTITION, state.offset)
        self._changed |= offset != state.offset
        state.advance(offset)
        if (horizon := self._audit.horizon) and offset >= horizon.end:
            self._audit.horizon = None
            self._changed |= state.settle(horizon.offsets)

    def due(self, now: Now, closing: bool) -> bool:
        return (closing and self._changed) or self._time_to_publish(now) or self._crowded()

    def checkpoint(self, now: Now) -> Checkpoint:
        """Publish and save. When all that is due is to make room, only save.

        A transaction that outlasts its timeout would be tried again for ever, so many large
        models are saved early and published in rounds, with no input taken between those.
        """
        results: list[Result] = []
        outputs = self._announce(self._state.take_removals(now.wall_ms))
        if self._time_to_publish(now) or not self._crowded():
            results, published = self._publish(now)
            outputs += published
        for reject in self._excess.take(now):
            self._pending.add(reject)
            self._pending.rejects["too_many_models"] += 1
        pending, self._pending, self._unsaved_numbers = self._pending, Pending(), 0
        names, state = self._topics.names, self._state
        outputs = [
            *_outputs(names.centers, state.take_documents()),
            *_outputs(names.history, state.take_history()),
            *outputs,
            *pending.outputs,
            *_outputs(names.state, state.save()),
        ]
        events, self._events = self._events, Counter()
        report = replace(
            state.gauges(results),
            records=pending.records,
            rejects=pending.rejects,
            vectors=pending.vectors,
            events=events,
        )
        return Checkpoint(outputs, {PARTITION: state.offset}, report)

    def _learn_starts(self) -> None:
        """Learn where the input began, and publish again if that changes what is covered."""
        state, progress, names = self._state, self._progress, self._topics.names
        if origin := progress.origins.get(names.worker_group()):
            check_settings(progress, names, {})
            state.starts = origin.starts
            outdated = state.unpublished_omissions() or progress.merged != state.merged()
            self._changed |= bool(state.offset) and (outdated or progress.status is None)

    def _fold(self, record: Record) -> None:
        state, pending, spec = self._state, self._pending, self._plan.spec
        if (message := read_summary(record, spec, self._progress.skips, vet=self._vet)) is None:
            state.count(Tally(skipped_summaries=1))
            pending.records["skipped"] += 1
            return
        excess = state.fold(message, record.offset())
        self._excess.add(excess, record)
        pending.records["rejected" if excess else "accepted"] += 1
        pending.vectors += sum(p.count for p in message.pieces) - sum(p.count for p in excess)
        self._mid_summary = bool(message.pieces) and not message.ranges

    def _vet(self, message: SummaryMessage) -> None:
        if overlap := self._state.overlap(message):
            raise KsharpError(
                f"{overlap} of the input offsets that it stands for are merged already, and would "
                "count twice. If more such summaries follow, start over under a new --name."
            )

    def _time_to_publish(self, now: Now) -> bool:
        if self._rounds_left or self._commanded:
            return True
        if not self._changed:
            return False
        awaited = not self._answered and bool(self._state.unsolved())
        return self._schedule.due(now.steady_s, awaited=awaited, mid_summary=self._mid_summary)

    def _crowded(self) -> bool:
        # One model's cells are replaced rather than added to, so saving early would gain nothing.
        many_cells = self._state.models > 1 and self._unsaved_numbers >= _MOST_UNSAVED_NUMBERS
        return many_cells or self._excess.full

    def _publish(self, now: Now) -> tuple[list[Result], list[Output]]:
        state = self._state
        fields: Any = (self._progress.settings or {}).get("fields")
        state.columns = tuple(field_names(fields or ()))
        results = state.renew(now.wall_ms)
        outputs: list[Output] = []
        for result in results:
            outputs += self._announce(state.publish(result, now.wall_ms))
        self._answered |= any(result.count for result in results)
        self._mid_summary = self._commanded = False
        self._rounds_left = self._changed = bool(state.unsolved())
        if not self._rounds_left:
            status = with_loss_times(state.status(), self._progress.status, now.wall_ms)
            outputs.append(merged_output(self._topics.names, state.merged(), status))
            self._schedule.began(now.steady_s)
        return results, outputs

    def _announce(self, events: Iterable[Event]) -> list[Output]:
        outputs = []
        for event in events:
            self._events[event.kind] += 1
            if outlet := self._topics.events:
                outputs.append(event_output(outlet.topic, outlet.limit_bytes, event))
        return outputs


def _outputs(topic: str, writes: list[Write]) -> list[Output]:
    return [Output(topic, key, value, partition=PARTITION) for key, value in writes]

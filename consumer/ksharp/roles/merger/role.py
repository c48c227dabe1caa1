"""The merger: it folds summaries, and commits state, centers and its offset together."""

import logging
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from ksharp.core.model.model import Model
from ksharp.core.model.result import Result
from ksharp.decode.field_names import field_names
from ksharp.errors import KsharpError
from ksharp.names import Names
from ksharp.roles.claims import check_settings
from ksharp.roles.merger.audit import Audit
from ksharp.roles.merger.backlog import Backlog, work_of
from ksharp.roles.merger.commands import Commands
from ksharp.roles.merger.excess import Excess
from ksharp.roles.merger.models import MergerPlan, ModelStore
from ksharp.roles.merger.publisher import Publisher
from ksharp.roles.merger.reporting import merger_status
from ksharp.roles.merger.schedule import Schedule
from ksharp.roles.merger.sweeps import sweep, sweep_is_due
from ksharp.roles.output import OutputTopic, read_summary
from ksharp.roles.pending import Pending
from ksharp.runtime.records import Batch, Checkpoint, Now, Output, Record
from ksharp.stats import News
from ksharp.stored.commands import is_command
from ksharp.stored.events import Event, event_output
from ksharp.stored.progress import Merged, merged_output
from ksharp.stored.state.entries import Write
from ksharp.stored.state.ledger import Ledger
from ksharp.stored.summaries import SummaryMessage
from ksharp.stored.tally import Tally

log = logging.getLogger(__name__)

PARTITION = 0
_BATCH_RECORDS = 32
_BATCH_BYTES = 32 * 2**20
_GAPS_LOGGED = 10
_MOST_UNSAVED_NUMBERS = 2**24  # 128 MiB, which is more than a default budget of cells


@dataclass(frozen=True)
class MergerTopics:
    names: Names
    summaries: OutputTopic
    rejects: OutputTopic
    events: OutputTopic | None  # None if the pipeline goes without


class Merger:
    """Decides when models are published and saved. It also follows the progress topic."""

    def __init__(
        self,
        plan: MergerPlan,
        ledger: Ledger,
        models: ModelStore,
        publisher: Publisher,
        topics: MergerTopics,
        audit: Audit,
    ) -> None:
        self._plan = plan
        self._ledger, self._models, self._publisher = ledger, models, publisher
        self._topics = topics
        self._audit = audit
        self._progress = audit.progress
        self._schedule = Schedule(plan.emit_interval_s)
        self._commands = Commands(ledger, models, publisher)
        self._commanded = False  # somebody waits for an answer
        self._pending = Pending()
        self._events = Counter[str]()  # since the last checkpoint
        self._news: dict[News, int] = {}  # likewise
        self._excess = Excess(plan.max_models, topics.rejects)
        unsolved, history = bool(models.unsolved()), publisher.history
        self._changed = unsolved or bool(history and history.has_writes)
        self._awaited = unsolved  # a result that should not wait for the interval
        self._backlog = Backlog(audit.progress.merged.covered if audit.progress.merged else {})
        self._due: list[Model] = []  # for the later rounds of this emit
        self._mid_summary = False  # the last record was a part that more should follow
        self._answered = False
        self._logged_gap_offsets = 0
        self._learn_starts()

    def pass_deleted(self, first_offset: int) -> None:
        """Go on after summaries that retention took before they were read."""
        if (missed := first_offset - self._ledger.offset) > 0:
            where = {"start": self._ledger.offset, "end": first_offset}
            log.warning("summaries were deleted before they were merged", extra=where)
            self._ledger.offset = first_offset
            self._ledger.tally += Tally(missed_summary_offsets=missed)
            self._pending.records["missed"] += missed
            self._changed = True

    def room(self) -> int:
        return max(1, min(_BATCH_RECORDS, _BATCH_BYTES // self._topics.summaries.limit_bytes))

    def accept(self, batch: Batch, now: Now) -> None:
        ledger = self._ledger
        self._schedule.turned(now.steady_s, bool(batch.records))
        if self._progress.follow(batch.side) and ledger.starts is None:
            self._learn_starts()
        for record in batch.records:
            if is_command(record):
                self._commanded |= self._commands.accept(record, now.wall_ms)
            else:
                self._fold(record)
        offset = batch.positions.get(PARTITION, ledger.offset)
        self._changed |= offset != ledger.offset
        ledger.offset = offset
        if (horizon := self._audit.horizon) and offset >= horizon.end:
            self._audit.horizon = None
            self._changed |= ledger.settle(horizon.offsets)

    def due(self, now: Now, closing: bool) -> bool:
        return (closing and self._changed) or self._time_to_publish(now) or self._crowded()

    def checkpoint(self, now: Now) -> Checkpoint:
        """Publish and save. When all that is due is to make room, only save.

        A transaction that outlasts its timeout would be tried again for ever, so many large
        models are saved early and published in rounds, with no input taken between those.
        """
        results: list[Result] = []
        outputs = self._announce(self._publisher.take_removals(now.wall_ms))
        if self._time_to_publish(now) or not self._crowded():
            results, published = self._publish(now)
            outputs += published
        for reject in self._excess.take(now):
            self._pending.add(reject)
            self._pending.rejects["too_many_models"] += 1
        pending, self._pending = self._pending, Pending()
        names, history = self._topics.names, self._publisher.history
        outputs = [
            *_outputs(names.centers, self._publisher.take_documents()),
            *_outputs(names.history, history.take() if history else []),
            *outputs,
            *pending.outputs,
            *sweep(self._ledger, now.wall_ms, names, history=history is not None),
            *_outputs(names.state, self._models.save()),
        ]
        events, self._events = self._events, Counter()
        stats = self._models.stats(results, len(self._backlog))
        stats, self._news = replace(stats, news=self._news), {}
        report = replace(pending.report(), events=events, merger=stats)
        return Checkpoint(outputs, {PARTITION: self._ledger.offset}, report)

    def _learn_starts(self) -> None:
        """Learn where the input began, and publish again if that changes what is covered."""
        ledger, progress, names = self._ledger, self._progress, self._topics.names
        if origin := progress.origins.get(names.worker_group()):
            check_settings(progress, names, {})
            ledger.starts = origin.starts
            outdated = ledger.omissions() != ledger.published or progress.merged != self._merged()
            self._changed |= bool(ledger.offset) and (outdated or progress.status is None)

    def _fold(self, record: Record) -> None:
        pending, spec = self._pending, self._plan.spec
        if (message := read_summary(record, spec, self._progress.skips, vet=self._vet)) is None:
            self._ledger.tally += Tally(skipped_summaries=1)
            pending.records["skipped"] += 1
            return
        excess = self._models.fold(message, record.offset())
        self._excess.add(excess, record)
        pending.records["rejected" if excess else "accepted"] += 1
        pending.vectors += sum(p.count for p in message.pieces) - sum(p.count for p in excess)
        self._awaited |= bool(message.pieces) and not self._answered
        self._mid_summary = bool(message.pieces or message.samples) and not message.ranges

    def _vet(self, message: SummaryMessage) -> None:
        if overlap := self._ledger.overlap(message):
            raise KsharpError(
                f"{overlap} of the input offsets that it stands for are merged already, and would "
                "count twice. If more such summaries follow, start over under a new --name."
            )

    def _time_to_publish(self, now: Now) -> bool:
        if self._due or self._commanded or sweep_is_due(self._ledger, now.wall_ms):
            return True
        behind = bool(self._backlog)
        return (self._changed or behind) and self._schedule.due(
            now.steady_s, awaited=self._awaited, behind=behind, mid_summary=self._mid_summary
        )

    def _crowded(self) -> bool:
        # One model's cells are replaced rather than added to, so saving early would gain nothing.
        models = self._models
        many_cells = len(models.by_name) > 1 and models.unsaved_numbers >= _MOST_UNSAVED_NUMBERS
        return many_cells or self._excess.full

    def _publish(self, now: Now) -> tuple[list[Result], list[Output]]:
        ledger, models, publisher = self._ledger, self._models, self._publisher
        omissions = ledger.omissions()
        self._log_gaps(omissions.gap_offsets)
        fields: Any = (self._progress.settings or {}).get("fields")
        self._due = self._due or self._begin_emit(now)
        results = models.next_results(self._due, now.wall_ms, tuple(field_names(fields or ())))
        outputs: list[Output] = []
        for result in results:
            outputs += self._announce(publisher.publish(result, now.wall_ms, omissions))
            ledger.published = omissions
        self._answered |= any(result.count for result in results)
        self._mid_summary = self._commanded = self._changed = False
        self._awaited = self._backlog.lacks_first_results
        if not self._due:
            published = models.last_results(), publisher.publications, publisher.pins
            status = merger_status(ledger, *published, self._progress.status, now.wall_ms)
            status.waiting, status.waiting_since_ms = len(self._backlog), self._backlog.since_ms
            outputs.append(merged_output(self._topics.names, self._merged(), status))
        return results, outputs

    def _begin_emit(self, now: Now) -> list[Model]:
        due = self._backlog.take(
            self._models.unsolved(),
            self._publisher.owed,
            self._ledger.covered(),
            now.wall_ms,
            allowance=self._schedule.allowance,
            saves=self._models.unsaved_models,
        )
        self._schedule.began(now.steady_s, sum(map(work_of, due)))
        return due

    def _merged(self) -> Merged:
        models, name = self._models, self._publisher.newest
        last = None if name is None else models.by_name[name].result
        newest = (last.model, self._publisher.version_in_use(last)) if last else None
        backlog, merged = self._backlog, self._ledger.covered()
        full = models.closed and not backlog.lacks_first_results
        known = backlog.known(merged) if backlog else None
        return Merged(
            backlog.covered(merged), len(self._publisher.publications), full, newest, known
        )

    def _log_gaps(self, gap_offsets: int) -> None:
        if gap_offsets > self._logged_gap_offsets:
            gaps = self._ledger.coverage.gaps(self._ledger.starts or {})[:_GAPS_LOGGED]
            log.warning("%d input offsets are in no summary", gap_offsets, extra={"gaps": gaps})
        self._logged_gap_offsets = gap_offsets

    def _announce(self, events: Iterable[Event]) -> list[Output]:
        outputs = []
        for event in events:
            self._events[event.event] += 1
            if event.event in ("emerged", "spiked"):
                self._news[News(event.model, event.event, event.name)] = event.made_ms
            if target := self._topics.events:
                outputs.append(event_output(target.topic, target.limit_bytes, event))
        return outputs


def _outputs(topic: str, writes: list[Write]) -> list[Output]:
    return [Output(topic, key, value, partition=PARTITION) for key, value in writes]

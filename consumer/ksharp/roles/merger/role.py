"""The merger: it folds summaries, and commits state, centers and its offset together."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from ksharp.core.model.result import Result
from ksharp.names import Names
from ksharp.roles.merger.intake import Intake, Pending
from ksharp.roles.merger.publisher import Publisher
from ksharp.roles.merger.schedule import Schedule
from ksharp.runtime.records import Batch, Checkpoint, Now, Offsets, Output, Report
from ksharp.topics.progress import Merged, merged_output
from ksharp.topics.state.state import StateWriter

log = logging.getLogger(__name__)

PARTITION = 0
_BATCH_RECORDS = 32
_BATCH_BYTES = 32 * 2**20
_MOST_REJECT_BYTES = 8 * 2**20
_MOST_UNSAVED_NUMBERS = 2**24  # 128 MiB, which is more than a default budget of cells
_GAPS_LOGGED = 10


class Merger:
    def __init__(
        self,
        names: Names,
        intake: Intake,
        publisher: Publisher,
        writer: StateWriter,
        schedule: Schedule,
        summary_limit_bytes: int,
    ) -> None:
        self._names = names
        self._intake = intake
        self._publisher = publisher
        self._writer = writer
        self._schedule = schedule
        self._room = max(1, min(_BATCH_RECORDS, _BATCH_BYTES // summary_limit_bytes))
        self._ledger = intake.ledger
        self._models = intake.models

        self.starts: Offsets | None = None  # where the input began, once a worker has said so
        self._pending = Pending()
        self._changed = bool(publisher.unsolved())
        self._answered = False
        self._rounds_left = False
        self._unsaved_numbers = 0
        self._logged_gap_offsets = 0

    def learn_starts(self, starts: Offsets, announced: Merged | None) -> None:
        """Also makes up for whatever the last commit could not yet say."""
        self.starts = starts
        outdated = self._ledger.omissions(starts) != self._ledger.published
        self._changed |= bool(self._ledger.offset) and (outdated or announced != self._merged())

    def pass_deleted(self, offsets: int) -> None:
        """Go on after summaries that retention took before they were read."""
        if offsets:
            where = {"start": self._ledger.offset, "end": self._ledger.offset + offsets}
            log.warning("summaries were deleted before they were merged", extra=where)
            self._ledger.offset += offsets
            self._ledger.missed_summary_offsets += offsets
            self._pending.records["missed"] += offsets
            self._changed = True

    def room(self) -> int:
        return self._room

    def accept(self, batch: Batch, now: Now) -> None:
        self._schedule.turned(now.steady_s, bool(batch.records))
        for record in batch.records:
            self._intake.fold(record, self._pending)
        if batch.records:
            cells = self._writer.unsaved_cells(self._models.by_name.values())
            self._unsaved_numbers = cells * self._ledger.spec.space.dim
        offset = batch.positions.get(PARTITION, self._ledger.offset)
        self._changed |= offset != self._ledger.offset
        self._ledger.offset = offset

    def due(self, now: Now, closing: bool) -> bool:
        return (closing and self._changed) or self._time_to_publish(now) or self._crowded()

    def checkpoint(self, now: Now) -> Checkpoint:
        """Publish and save. When all that is due is to make room, only save.

        A transaction that outlasts its timeout would be tried again for ever, so many large
        models are saved early and published in rounds, with no input taken between those.
        """
        results: list[Result] = []
        outputs: list[Output] = []
        if self._time_to_publish(now) or not self._crowded():
            results, outputs = self._publish(now)
        pending, self._pending, self._unsaved_numbers = self._pending, Pending(), 0
        outputs += pending.rejects + self._save(results)
        rejects = {"too_many_models": len(pending.rejects)} if pending.rejects else {}
        report = replace(
            self._report(results), records=pending.records, vectors=pending.vectors, rejects=rejects
        )
        return Checkpoint(outputs, {PARTITION: self._ledger.offset}, report)

    def gauges(self) -> Report:
        """The gauges, with every model's last result."""
        return self._report(self._publisher.last_results())

    def _time_to_publish(self, now: Now) -> bool:
        if self._rounds_left or not self._changed:
            return self._rounds_left
        awaited = not self._answered and bool(self._publisher.unsolved())
        return self._schedule.due(
            now.steady_s, awaited=awaited, mid_summary=self._pending.mid_summary
        )

    def _crowded(self) -> bool:
        # One model's cells are replaced rather than added to, so saving early would gain nothing.
        many_cells = (
            len(self._models.by_name) > 1 and self._unsaved_numbers >= _MOST_UNSAVED_NUMBERS
        )
        return many_cells or self._pending.reject_bytes >= _MOST_REJECT_BYTES

    def _publish(self, now: Now) -> tuple[list[Result], list[Output]]:
        omissions = self._ledger.omissions(self.starts or {})
        self._log_gaps(omissions.gap_offsets)
        results = self._publisher.renew(omissions)
        outputs = []
        for result in results:
            outputs += self._publisher.publish(result, omissions, now.wall_ms)
        self._answered |= bool(results)
        self._rounds_left = self._changed = bool(self._publisher.unsolved())
        if not self._rounds_left:
            merged = self._merged()
            outputs.append(merged_output(self._names, merged.covered, merged.models, merged.full))
            self._schedule.began(now.steady_s)
        return results, outputs

    def _save(self, results: Sequence[Result]) -> list[Output]:
        renewed = [self._models.by_name[result.model] for result in results]
        changed = dict.fromkeys([*self._models.take_touched(), *renewed])
        writes = self._writer.write(self._ledger, changed, self._publisher.publications)
        return [Output(self._names.state, key, value, partition=PARTITION) for key, value in writes]

    def _merged(self) -> Merged:
        covered = {} if self.starts is None else self._ledger.covered(self.starts)
        return Merged(covered, len(self._models.by_name), self._models.full)

    def _log_gaps(self, gap_offsets: int) -> None:
        if gap_offsets > self._logged_gap_offsets:
            gaps = self._ledger.coverage.gaps(self.starts or {})[:_GAPS_LOGGED]
            log.warning("%d input offsets are in no summary", gap_offsets, extra={"gaps": gaps})
        self._logged_gap_offsets = gap_offsets

    def _report(self, results: Sequence[Result]) -> Report:
        coverage = self._ledger.coverage
        return Report(
            results=[self._publisher.stats(result) for result in results],
            state_bytes=self._writer.size_bytes,
            state_cells=self._models.cells,
            models=len(self._models.by_name),
            gap_offsets=coverage.gap_offsets(self.starts or {}),
            overlap_offsets=coverage.overlap_offsets,
        )

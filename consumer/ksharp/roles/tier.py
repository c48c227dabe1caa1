"""A worker of a later tier: summaries in, smaller summaries out."""

import logging
from collections.abc import Collection
from dataclasses import dataclass

from ksharp.core.reduce.pieces import Piece, condense
from ksharp.errors import KsharpError
from ksharp.roles.claims import check_settings
from ksharp.roles.cursor import Cursor, Reading
from ksharp.roles.outlet import Outlet, cut_rng, summary_outputs
from ksharp.roles.worker import WorkerPlan
from ksharp.runtime.ports import Restored
from ksharp.runtime.records import Batch, Checkpoint, Now, Record, Report
from ksharp.topics.summaries import Losses, SummaryMessage, Tally, decode_summary

log = logging.getLogger(__name__)

FAN_IN = 16  # full summaries that go into one
_BATCH_RECORDS = 8
_MAX_RANGES = 4096


class Tier:
    """Counts and source ranges pass through untouched, so the merger's audit still holds."""

    def __init__(
        self,
        plan: WorkerPlan,
        tier: int,
        cursor: Cursor,
        outlet: Outlet,
        skips: Collection[tuple[str, int, int]],
    ) -> None:
        self._plan = plan
        self._tier = tier
        self._cursor = cursor
        self._outlet = outlet
        self._skips = skips
        self._start_afresh()

    def room(self) -> int:
        return _BATCH_RECORDS

    def accept(self, batch: Batch, now: Now) -> None:
        for record in batch.records:
            if (message := self._decode(record)) is None:
                self._skipped += 1
                continue
            self._pieces += message.pieces
            self._cells += sum(len(piece.summary) for piece in message.pieces)
            self._tally += message.tally
            self._losses += message.losses
            self._ranges += message.ranges
            self._accepted += 1
        self._cursor.advance(batch.positions, now)

    def due(self, now: Now, closing: bool) -> bool:
        full = self._cells >= FAN_IN * self._plan.params.cells or len(self._ranges) >= _MAX_RANGES
        return full or self._cursor.due(now, self._plan.flush_interval_s, closing)

    def checkpoint(self, now: Now) -> Checkpoint:
        plan = self._plan
        cut = self._cursor.cut()
        rng = cut_rng(plan.seed, cut)
        pieces = condense(self._pieces, plan.spec, plan.params, rng)
        losses = self._losses + Losses(self._skipped, cut.missed)
        message = SummaryMessage(pieces, self._tally, self._ranges, losses)
        summary = summary_outputs(message, plan.spec, self._outlet, rng)
        records = {"accepted": self._accepted, "skipped": self._skipped, "missed": cut.missed}
        report = Report(records, vectors=self._tally.accepted)
        self._start_afresh()
        return Checkpoint([*summary, *cut.outputs], cut.offsets, report)

    def _start_afresh(self) -> None:
        self._pieces: list[Piece] = []
        self._ranges: list[tuple[int, int, int]] = []
        self._tally = Tally()
        self._losses = Losses()
        self._cells = self._accepted = self._skipped = 0

    def _decode(self, record: Record) -> SummaryMessage | None:
        """None for a summary that is unreadable, and that the user has given up."""
        try:
            return decode_summary(record.value() or b"", self._plan.spec)
        except KsharpError as error:
            partition, offset = record.partition(), record.offset()
            if (record.topic(), partition, offset) in self._skips:
                where = {"partition": partition, "offset": offset}
                log.warning("skipped an unreadable summary, as asked", extra=where)
                return None
            raise KsharpError(
                f"Cannot read offset {offset} of {record.topic()} partition {partition}. {error} "
                "To go on without its vectors, run: ksharp skip-summary "
                f"--tier {self._tier} --partition {partition} --offset {offset}"
            ) from error


@dataclass(frozen=True)
class TierJob:
    reading: Reading
    plan: WorkerPlan
    tier: int
    output: str

    def restore(self, partitions: frozenset[int]) -> Restored:
        cursor, progress = self.reading.restore(partitions)
        check_settings(progress, self.reading.names, self.plan.spec.by_setting())
        outlet = Outlet.of(self.reading.store, self.output)
        worker = Tier(self.plan, self.tier, cursor, outlet, progress.skips)
        return Restored(worker, dict(cursor.positions))

    def verify(self, checkpoint: Checkpoint | None) -> None:
        self.reading.verify()

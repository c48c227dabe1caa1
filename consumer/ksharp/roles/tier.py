"""A worker of a later tier: summaries in, smaller summaries out."""

from collections import Counter
from functools import partial

from ksharp.core.model.timeline import ENTRIES_PER_CELL
from ksharp.core.reduce.pieces import Piece, condense
from ksharp.core.sample.chunks import Samples, condense_samples
from ksharp.roles.claims import check_settings
from ksharp.roles.cursor import Cursor, Reading
from ksharp.roles.guides import CentersFeed, KnownGuides
from ksharp.roles.output import (
    OutputTopic,
    Skips,
    cut_rng,
    empty_summary,
    read_summary,
    summary_outputs,
)
from ksharp.roles.pending import Pending
from ksharp.roles.worker import WorkerPlan
from ksharp.runtime.ports import Restored
from ksharp.runtime.records import Batch, Checkpoint, Now
from ksharp.stored.centers import SWEEP_KEY
from ksharp.stored.summaries import SummaryMessage
from ksharp.stored.tally import Tally

FAN_IN = 16  # full summaries that go into one
_BATCH_RECORDS = 8
_MAX_RANGES = 4096


class Tier:
    """Counts and source ranges pass through untouched, so the merger's audit still holds."""

    def __init__(
        self, plan: WorkerPlan, tier: int, cursor: Cursor, target: OutputTopic, skips: Skips
    ) -> None:
        self._plan = plan
        self._tier = tier
        self._cursor = cursor
        self._target = target
        self._skips = skips
        self._guides = KnownGuides(plan.spec.space, plan.params)
        self._sweep_seen = False
        self._start_afresh()

    def take_sweep(self) -> list[int]:
        """Its partitions, if the merger has swept since the last call. They need a sweep too."""
        seen, self._sweep_seen = self._sweep_seen, False
        return sorted(self._cursor.positions) if seen else []

    def room(self) -> int:
        return _BATCH_RECORDS

    def accept(self, batch: Batch, now: Now) -> None:
        self._guides.learn(batch.side)
        self._sweep_seen |= any(record.key() == SWEEP_KEY for record in batch.side)
        for record in batch.records:
            message = read_summary(record, self._plan.spec, self._skips, self._tier)
            self._pending.records["accepted" if message else "skipped"] += 1
            if message is None:
                self._tally += Tally(skipped_summaries=1)
                continue
            self._pieces += message.pieces
            for piece in message.pieces:
                self._cells[piece.model] += len(piece.summary)
                self._entries += len(piece.summary.time_counts or ())
                self._sample_rows += len(piece.sums or ())
            self._samples += message.samples
            self._sample_rows += sum(len(sample) for _, sample in message.samples)
            self._tally += message.tally
            self._ranges += message.ranges
        self._cursor.advance(batch.positions, now)

    def due(self, now: Now, closing: bool) -> bool:
        rows = max(self._cells.total(), self._sample_rows, self._entries // ENTRIES_PER_CELL)
        full = rows >= FAN_IN * self._plan.params.cells or len(self._ranges) >= _MAX_RANGES
        return full or self._cursor.due(now, self._plan.flush_interval_s, closing)

    def checkpoint(self, now: Now) -> Checkpoint:
        plan, pending = self._plan, self._pending
        cut = self._cursor.cut()
        rng = cut_rng(plan.seed, cut)
        pending.vectors, pending.records["missed"] = self._tally.accepted, cut.missed
        guides = self._guides.guides_for(self._cells)
        pieces = condense(self._pieces, plan.spec, plan.params, rng, guides)
        tally = self._tally + Tally(missed_summary_offsets=cut.missed)
        samples = condense_samples(self._samples, plan.spec.forgetting, plan.params, rng)
        message = SummaryMessage(pieces, tally, self._ranges, samples)
        summary = summary_outputs(message, plan.spec, self._target, rng)
        self._start_afresh()
        return Checkpoint([*summary, *cut.outputs], cut.offsets, pending.report())

    def _start_afresh(self) -> None:
        self._pieces: list[Piece] = []
        self._samples: Samples = []
        self._ranges: list[tuple[int, int, int]] = []
        self._tally = Tally()
        self._pending = Pending()
        self._cells: Counter[str] = Counter()  # by model
        self._sample_rows = 0
        self._entries = 0  # of counts by time


class TierJob:
    def __init__(self, reading: Reading, plan: WorkerPlan, tier: int, output: str) -> None:
        self._reading = reading
        self._plan = plan
        self._tier = tier
        self._output = output
        self._centers = CentersFeed(reading.store, reading.names.centers)
        self._role: Tier | None = None

    def restore(self, partitions: frozenset[int]) -> Restored:
        cursor, progress = self._reading.restore(partitions)
        check_settings(progress, self._reading.names, self._plan.spec.by_setting())
        target = OutputTopic.of(self._reading.store, self._output)
        worker = self._role = Tier(self._plan, self._tier, cursor, target, progress.skips)
        trim = partial(self._reading.store.trim, self._reading.topic)
        self._centers.retry()
        return Restored(worker, dict(cursor.positions), self._centers, after_commit=trim)

    def verify(self, checkpoint: Checkpoint | None) -> None:
        self._reading.verify()
        self._centers.retry()
        if self._role and (partitions := self._role.take_sweep()):
            spec, topic = self._plan.spec, self._reading.topic
            self._reading.store.write([empty_summary(spec, topic, one) for one in partitions])

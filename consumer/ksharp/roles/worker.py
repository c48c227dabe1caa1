"""The worker: records in, summaries out."""

from dataclasses import dataclass
from itertools import chain

import numpy as np

from ksharp.core.admit import Admitted
from ksharp.core.arrays import Rng
from ksharp.core.params import Params
from ksharp.core.reduce.chunker import Chunker
from ksharp.core.rejects import Reject
from ksharp.core.sample.chunks import reduce_chunk
from ksharp.core.spec import Spec
from ksharp.decode.columns import timestamps_ms
from ksharp.decode.ports import Decoder
from ksharp.roles.batches import BATCH_VALUES, BatchSizer, dated, positions_after
from ksharp.roles.cursor import Cursor, Reading
from ksharp.roles.first_run import SettingsClaim
from ksharp.roles.guides import CentersFeed, KnownGuides
from ksharp.roles.held_chunks import HeldChunks
from ksharp.roles.output import OutputTopic, cut_rng, summary_outputs
from ksharp.roles.pending import Pending
from ksharp.runtime.ports import Restored
from ksharp.runtime.records import Batch, Checkpoint, Now, Record
from ksharp.stored.progress import Settings
from ksharp.stored.rejects import reject_output
from ksharp.stored.summaries import SummaryMessage
from ksharp.stored.tally import Tally

REJECT_BUDGET_BYTES = 8 * 2**20


@dataclass(frozen=True)
class WorkerPlan:
    spec: Spec
    params: Params
    seed: int
    flush_interval_s: float
    most_chunks: int = 1  # in one summary


class Worker:
    """Fills one chunk across all its partitions."""

    def __init__(
        self,
        plan: WorkerPlan,
        decoder: Decoder,
        cursor: Cursor,
        summaries: OutputTopic,
        rejects: OutputTopic,
    ) -> None:
        self._plan = plan
        self._decoder = decoder
        self._cursor = cursor
        self._summaries = summaries
        self._rejects = rejects
        chunk_size, dim = plan.params.chunk_size, plan.params.dim
        self._sizer = BatchSizer(dim, chunk_size)
        self._chunk = Chunker(chunk_size, dim, spare_rows=BATCH_VALUES // dim)
        self._guides = KnownGuides(plan.spec.space, plan.params)
        self._held = HeldChunks(plan.spec, plan.params, plan.most_chunks)
        self._pending = Pending()
        self._rejected_rows = 0
        self._vectors_done = 0
        self._left_over: tuple[Batch, Admitted, int] | None = None  # for the next chunk

    def room(self) -> int:
        return self._sizer.records

    def accept(self, batch: Batch, now: Now) -> None:
        self._guides.learn(batch.side)
        if not batch.records:
            self._cursor.advance(batch.positions, now)
            return
        admitted = self._decoder.decode(batch.records, now.wall_ms)
        self._sizer.saw(admitted)
        if admitted.points.times_ms is None:
            admitted = dated(admitted, timestamps_ms(batch.records), now.wall_ms)
        self._fill(batch, admitted, 0, now)
        while self._may_hold(now):
            positions = chain(*sorted(self._cursor.positions.items()))
            self._reduce_chunk(np.random.default_rng([self._plan.seed, *positions]))
            if self._left_over and not self._full():
                self._fill(*self._left_over, now)

    def due(self, now: Now, closing: bool) -> bool:
        return self._full() or self._cursor.due(now, self._plan.flush_interval_s, closing)

    def checkpoint(self, now: Now) -> Checkpoint:
        plan, pending = self._plan, self._pending
        cut = self._cursor.cut()
        rng = cut_rng(plan.seed, cut)
        if self._chunk.rows:
            self._reduce_chunk(rng)
        pieces, samples = self._held.take(rng)
        pending.records["missed"] = cut.missed
        tally = Tally(pending.vectors, self._rejected_rows, pending.records["skipped"], cut.missed)
        summary = summary_outputs(
            SummaryMessage(pieces, tally, cut.ranges, samples), plan.spec, self._summaries, rng
        )

        self._pending, self._rejected_rows = Pending(), 0
        if self._left_over:
            self._fill(*self._left_over, now)
        outputs = [*summary, *pending.outputs, *cut.outputs]
        return Checkpoint(outputs, cut.offsets, pending.report())

    def _may_hold(self, now: Now) -> bool:
        """Whether a full chunk may wait for the next, which must fill before the flush is due."""
        return (
            self._chunk.full
            and self._held.may_wait(self._chunk_index())
            and not self._cursor.due(now, self._plan.flush_interval_s / 2, closing=False)
        )

    def _chunk_index(self) -> int:
        return max(self._vectors_done, self._guides.merged_vectors) // self._plan.params.chunk_size

    def _reduce_chunk(self, rng: Rng) -> None:
        plan, known, full = self._plan, self._guides, self._chunk.full
        chunk, index = self._chunk.take(), self._chunk_index()
        guides = known.guides_for({name: len(rows) for name, rows in chunk.rows_by_model().items()})
        reduced = reduce_chunk(chunk, index, plan.spec, plan.params, guides, rng, sent=True)
        if full:
            known.solve_missing(reduced.pieces, rng)
        self._held.add(reduced, guides, rng)
        self._pending.vectors += len(chunk)
        self._vectors_done += len(chunk)

    def _fill(self, batch: Batch, admitted: Admitted, first: int, now: Now) -> None:
        """Add the batch's records from `first` on, until one of them fills the chunk."""
        records, indices = batch.records, admitted.indices
        low = int(np.searchsorted(indices, first))
        high = low + self._chunk.fitting(len(indices) - low, indices[low:])
        fills = self._chunk.rows + high - low >= self._plan.params.chunk_size
        end = int(indices[high - 1]) + 1 if fills else len(records)
        for reject in admitted.rejects:
            if first <= reject.index < end:
                self._add_reject(records[reject.index], reject)
                if self._full():
                    end = reject.index + 1
        if (high := int(np.searchsorted(indices, end))) > low:
            self._chunk.append(admitted.points[low:high])
        skipped = sum(first <= index < end for index in admitted.skipped)
        rejected = sum(first <= reject.index < end for reject in admitted.rejects)
        accepted = end - first - skipped - rejected
        self._pending.records.update(accepted=accepted, rejected=rejected, skipped=skipped)

        whole = end == len(records)
        self._left_over = None if whole else (batch, admitted, end)
        self._cursor.advance(batch.positions if whole else positions_after(records[first:end]), now)

    def _add_reject(self, record: Record, reject: Reject) -> None:
        output = reject_output(self._rejects.topic, record, reject, self._rejects.limit_bytes)
        self._pending.add(output)
        self._pending.rejects[reject.reason] += 1
        self._rejected_rows += len(reject.rows) or 1

    def _full(self) -> bool:
        return (
            self._chunk.full or self._pending.size_bytes >= REJECT_BUDGET_BYTES or self._held.full
        )


class WorkerJob:
    def __init__(
        self, reading: Reading, plan: WorkerPlan, decoder: Decoder, output: str, settings: Settings
    ) -> None:
        store, names = reading.store, reading.names
        self._reading = reading
        self._plan = plan
        self._decoder = decoder
        self._output = output
        self._claim = SettingsClaim(store, names, plan.spec, settings, decoder)
        self._centers = CentersFeed(store, names.centers)

    def restore(self, partitions: frozenset[int]) -> Restored:
        store, names = self._reading.store, self._reading.names
        cursor, progress = self._reading.restore(partitions)
        self._claim.check(progress)
        outputs = OutputTopic.of(store, self._output), OutputTopic.of(store, names.rejects)
        worker = Worker(self._plan, self._decoder, cursor, *outputs)
        self._centers.retry()
        return Restored(
            worker, dict(cursor.positions), self._centers, prepare=self._decoder.prepare
        )

    def verify(self, checkpoint: Checkpoint | None) -> None:
        origin = self._reading.verify()
        self._centers.retry()
        if checkpoint:
            self._claim.confirm(checkpoint.report, origin.starts)

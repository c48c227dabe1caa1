"""The worker: records in, summaries out."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from ksharp.core.admit import Admitted
from ksharp.core.arrays import Rng
from ksharp.core.params import Params
from ksharp.core.reduce.chunker import PointBuffer
from ksharp.core.reduce.pieces import summarize
from ksharp.core.rejects import Reject
from ksharp.core.spec import Spec
from ksharp.decode.ports import Decoder
from ksharp.decode.suggest import suggest
from ksharp.errors import KsharpError
from ksharp.roles.batches import BATCH_VALUES, BatchSizer, dated, newest_records, positions_after
from ksharp.roles.claims import check_settings, pin_settings, release_settings
from ksharp.roles.cursor import Cursor, Reading
from ksharp.roles.guides import CentersFeed, KnownGuides
from ksharp.roles.held_chunks import HeldChunks
from ksharp.roles.outlet import Outlet, cut_rng, summary_outputs
from ksharp.roles.pending import Pending
from ksharp.runtime.ports import Restored
from ksharp.runtime.records import Batch, Checkpoint, Now, Offsets, Record, Report, system_clock
from ksharp.topics.progress import Progress, Settings, proven_output
from ksharp.topics.rejects import reject_output
from ksharp.topics.summaries import SummaryMessage
from ksharp.topics.tally import Tally

REJECT_BUDGET_BYTES = 8 * 2**20
# So many bad records with no vector in sight point to a wrong setting.
EARLY_REJECTS_LIMIT = 10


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
        self, plan: WorkerPlan, decoder: Decoder, cursor: Cursor, summaries: Outlet, rejects: Outlet
    ) -> None:
        self._plan = plan
        self._decoder = decoder
        self._cursor = cursor
        self._summaries = summaries
        self._rejects = rejects
        chunk_size, dim = plan.params.chunk_size, plan.params.dim
        self._sizer = BatchSizer(dim, chunk_size)
        # The record that fills a chunk may hold more rows than there is room for.
        self._chunk = PointBuffer(chunk_size + BATCH_VALUES // dim, dim)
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
        self._fill(batch, dated(admitted, batch.records, now.wall_ms), 0, now)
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
            self._chunk.rows >= self._plan.params.chunk_size
            and self._held.may_wait(self._chunk_index())
            and not self._cursor.due(now, self._plan.flush_interval_s / 2, closing=False)
        )

    def _chunk_index(self) -> int:
        return max(self._vectors_done, self._guides.merged_vectors) // self._plan.params.chunk_size

    def _reduce_chunk(self, rng: Rng) -> None:
        spec, params, known = self._plan.spec, self._plan.params, self._guides
        chunk = self._chunk.points()
        guides = known.guides_for({name: len(rows) for name, rows in chunk.rows_by_model().items()})
        pieces = summarize(chunk, spec, params.for_chunk(self._chunk_index()), rng, guides)
        # After 1, 2, 4 and so on earlier chunks, which makes these solves a vanishing share.
        earlier = self._vectors_done // params.chunk_size
        if len(chunk) >= params.chunk_size and earlier.bit_count() == 1:
            known.stand_in(pieces, rng)
        self._held.add(chunk, self._chunk_index(), pieces, guides, rng)
        self._pending.vectors += len(chunk)
        self._vectors_done += len(chunk)
        self._chunk.clear()

    def _fill(self, batch: Batch, admitted: Admitted, first: int, now: Now) -> None:
        """Add the batch's records from `first` on, until one of them fills the chunk."""
        records, indices = batch.records, admitted.indices
        low = int(np.searchsorted(indices, first))
        filling = low + self._plan.params.chunk_size - self._chunk.rows - 1
        end = int(indices[filling]) + 1 if filling < len(indices) else len(records)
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
            self._chunk.rows >= self._plan.params.chunk_size
            or self._pending.size_bytes >= REJECT_BUDGET_BYTES
            or self._held.full
        )


class WorkerJob:
    def __init__(
        self, reading: Reading, plan: WorkerPlan, decoder: Decoder, output: str, settings: Settings
    ) -> None:
        """`settings` are all that is to be pinned once a vector has been read under them."""
        self._settings = settings
        self._reading = reading
        self._plan = plan
        self._decoder = decoder
        self._output = output
        self._centers = CentersFeed(reading.store, reading.names.centers)
        self._proven = False  # some vector has been read under the pinned settings

    def restore(self, partitions: frozenset[int]) -> Restored:
        store, names = self._reading.store, self._reading.names
        cursor, progress = self._reading.restore(partitions)
        check_settings(progress, names, self._settings)
        unpinned = self._settings.keys() - (progress.settings or {}).keys()
        self._proven = progress.proven is not None and not unpinned
        # A running pipeline adopts settings that it lacks, such as --fields, if its input fits.
        if progress.proven and unpinned:
            newest = self._decode_sample(newest_records(store, names.vectors, {}))
            if len(newest.points) > len(newest.rejects):
                self._pin_settings()
        outlets = Outlet.of(store, self._output), Outlet.of(store, names.rejects)
        worker = Worker(self._plan, self._decoder, cursor, *outlets)
        self._centers.retry()
        return Restored(
            worker, dict(cursor.positions), self._centers, prepare=self._decoder.prepare
        )

    def verify(self, checkpoint: Checkpoint | None) -> None:
        origin = self._reading.verify()
        self._centers.retry()
        if checkpoint and not self._proven:
            self._prove(checkpoint.report, origin.starts)

    def _prove(self, report: Report, starts: Offsets) -> None:
        """Pin the settings for good once they are seen to read a vector."""
        if not (report.vectors or report.rejects):
            return
        store, names = self._reading.store, self._reading.names
        progress = pin_settings(store, names, self._plan.spec.by_setting())
        first_run = progress.proven is None
        if report.vectors or (first_run and self._topic_has_vectors(report, starts, progress)):
            self._pin_settings()

    def _pin_settings(self) -> None:
        store, names = self._reading.store, self._reading.names
        progress = pin_settings(store, names, self._settings)
        if progress.proven is None:
            store.write([proven_output(names, progress.settings or self._settings)])
        self._proven = True

    def _decode_sample(self, sample: Sequence[Record]) -> Admitted:
        self._decoder.prepare(sample)
        return self._decoder.decode(sample, system_clock().wall_ms)

    def _topic_has_vectors(self, report: Report, starts: Offsets, progress: Progress) -> bool:
        """Bad records may fill one partition, or a topic's start. If they fill all of it, stop."""
        store, names = self._reading.store, self._reading.names
        sample = newest_records(store, names.vectors, starts)
        admitted = self._decode_sample(sample)
        count = max(len(admitted.rejects), report.records["rejected"])
        if len(admitted.points) or count < EARLY_REJECTS_LIMIT:
            return len(admitted.points) > 0
        release_settings(store, names, progress.claims)
        guess = suggest(sample)
        likely = f" The records look like {guess.flags}." if guess and guess.flags else ""
        raise KsharpError(
            f"None of {count} records tried in {names.vectors}, the newest among them, holds a "
            f"vector, so the topic is left for the next run.{likely} "
            f"{self._decoder.hint(admitted.rejects)}"
        )

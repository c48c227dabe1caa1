"""How many workers at full speed one merger can follow, by CPU time and with no broker.

A worker's time is summarizing and encoding alone, so real workers are slower and more of them
fit. The merger's is decoding and folding, plus one solve and checkpoint each emit interval.
"""

import statistics
import time
from collections.abc import Sequence
from itertools import cycle, islice

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.datasets import mixture
from benchmarks.measure import parser, print_table, timed
from ksharp.core.arrays import Floats
from ksharp.core.params import Params, choose_params
from ksharp.core.points import DEFAULT_MODEL, Points
from ksharp.core.sample.chunks import reduce_chunk
from ksharp.core.space import Space
from ksharp.core.spec import Spec
from ksharp.names import Names
from ksharp.roles.guides import KnownGuides
from ksharp.roles.held_chunks import MOST_CHUNKS, HeldChunks
from ksharp.roles.merger.job import MergerJob
from ksharp.roles.merger.models import MergerPlan
from ksharp.runtime.records import Batch, Now, Record
from ksharp.settings.service import ServiceSettings
from ksharp.stored.summaries import SummaryMessage, encode_summary
from tests.support.memory_log import MemoryLog

NAMES = Names("bench", "vectors")
INTERVAL_S = ServiceSettings().emit_interval_s
CHUNKS, SUMMARIES = 4, 5  # distinct ones; the stream repeats them


class _Pipeline:
    """A real merger, and the steps of a worker that follows its centers."""

    def __init__(self, rows: Floats, params: Params) -> None:
        self._log, self._params, self._spec = MemoryLog(), params, Spec(Space(params.dim))
        self._log.create_pipeline(NAMES)
        plan = MergerPlan(self._spec, params, 0, INTERVAL_S, max_models=1)
        self._merger = MergerJob(self._log.store, NAMES, plan).restore(frozenset({0})).role
        self._guides = KnownGuides(self._spec.space, params)
        self._chunks = cycle(np.split(rows, CHUNKS))
        self._rng = np.random.default_rng(0)

    def work(self) -> tuple[float, int, list[Record]]:
        """A worker's seconds for one summary, the chunks in it, and its records."""
        spec, params, rng = self._spec, self._params, self._rng
        guides = self._guides.guides_for({DEFAULT_MODEL: params.chunk_size})
        index = self._guides.merged_vectors // params.chunk_size
        held, waits = HeldChunks(spec, params, MOST_CHUNKS), True
        began_s = time.process_time()
        while waits and not held.full:
            chunk, waits = Points(next(self._chunks)), held.may_wait(index)
            held.add(reduce_chunk(chunk, index, spec, params, guides, rng, sent=True), guides, rng)
        chunks, (pieces, samples) = held.chunks, held.take(rng)
        limit_bytes = self._log.store.record_limit_bytes(NAMES.summaries)
        values = encode_summary(SummaryMessage(pieces, samples=samples), spec, limit_bytes)
        seconds = time.process_time() - began_s
        self._log.produce(NAMES.summaries, values)
        return seconds, chunks, self._log.read(NAMES.summaries)[-len(values) :]

    def merge(self, summaries: Sequence[list[Record]], count: int) -> tuple[float, float]:
        """The merger's seconds to fold a summary, over `count` of them, and for one checkpoint."""
        now, began_s = Now(0, 0), time.process_time()
        for records in islice(cycle(summaries), count):
            self._merger.accept(Batch(records), now)
        fold_s = (time.process_time() - began_s) / count
        checkpoint_s, checkpoint = timed(lambda: self._merger.checkpoint(now), 1)
        for output in checkpoint.outputs:
            if output.topic == NAMES.centers:
                self._log.append(output)
        self._guides.learn(self._log.read(NAMES.centers))
        return fold_s, checkpoint_s


def _row(dim: int, k: int, per_round: int, rounds: int) -> list[str]:
    params = choose_params(k, dim)
    pipeline = _Pipeline(mixture(CHUNKS * params.chunk_size, dim, 3 * k), params)
    # The stream's start: no guide and a cold solve, then a young guide and levels to fill.
    for count in (2, 60):
        pipeline.merge([pipeline.work()[-1] for _ in range(2)], count)
    seconds, chunks, summaries = zip(*(pipeline.work() for _ in range(SUMMARIES)), strict=True)
    worker_s = statistics.median(seconds)
    _, *measured = [pipeline.merge(summaries, per_round) for _ in range(rounds + 1)]
    fold_s, checkpoint_s = np.median(measured, axis=0)
    # A merger that is behind gives at most a third of its time to checkpoints.
    folding_share = max(1 - checkpoint_s / INTERVAL_S, 2 / 3)
    milliseconds = [f"{1000 * seconds:.1f}" for seconds in (worker_s, fold_s, checkpoint_s)]
    workers = folding_share * worker_s / fold_s
    return [str(dim), str(k), str(statistics.median(chunks)), *milliseconds, f"{workers:.0f}"]


def main() -> None:
    quick = parser(__doc__).parse_args().quick
    shapes = [(128, 100)] if quick else [(16, 100), (128, 100), (768, 256)]
    with threadpool_limits(1):
        print_table(
            f"One merger, with a result every {INTERVAL_S:g} s",
            [
                "dim",
                "k",
                "Chunks a summary",
                "Making one, ms",
                "Folding one, ms",
                "Checkpoint, ms",
                "Workers",
            ],
            (_row(dim, k, *((30, 1) if quick else (60, 2))) for dim, k in shapes),
        )


if __name__ == "__main__":
    main()

"""How many workers at full speed, and how many keys, one merger can follow. It needs no broker.

A worker's time is summarizing and encoding alone, so real workers are slower and more of them
fit. The merger's is decoding and folding, plus one solve and checkpoint each emit interval.
With many keys the real loop runs on a log in memory, whose clock moves by the merger's CPU time.
"""

import gc
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle, islice

import numpy as np
from numpy.typing import NDArray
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
from ksharp.pipeline.jobs import set_up_merger
from ksharp.roles.claims import read_progress
from ksharp.roles.guides import KnownGuides
from ksharp.roles.held_chunks import MOST_CHUNKS, HeldChunks
from ksharp.roles.merger.job import MergerJob
from ksharp.roles.merger.models import MergerPlan
from ksharp.runtime.loop import Loop
from ksharp.runtime.ports import T
from ksharp.runtime.records import Batch, Now, Record
from ksharp.settings.service import ServiceSettings
from ksharp.stored.summaries import SummaryMessage, encode_summary
from ksharp.stored.tally import Tally
from tests.support.memory_log import MemoryLog
from tests.support.memory_loop import Recorder
from tests.support.memory_pipeline import pipeline_settings

NAMES = Names("bench", "vectors")
INTERVAL_S = ServiceSettings().emit_interval_s
FLUSH_S = ServiceSettings().flush_interval_s
RATE, KEYS_K, KEYS_DIM = 1000, 10, 16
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


class _OnTheClock:
    """A Helper whose tasks move the log's clock on by their CPU time."""

    def __init__(self, log: MemoryLog) -> None:
        self._log = log
        self.busy_s = 0.0

    def run(self, task: Callable[[], T], keep_alive: Callable[[], None]) -> T:
        seconds, outcome = timed(task, 1)
        self._log.advance(seconds)
        self.busy_s += seconds
        return outcome


class _Keys:
    """A merger at its defaults, and a worker's summaries of keys that follow Zipf's law."""

    def __init__(self, keys: int) -> None:
        settings = pipeline_settings(topic="vectors", k=KEYS_K, dim=KEYS_DIM, model_by="key")
        self._names, self._spec = settings.connection.names, settings.model.spec()
        self._params = settings.algorithm.params(self._spec.space)
        self._log = log = MemoryLog()
        log.create_pipeline(self._names)
        setup = set_up_merger(log.store, settings)
        self._helper, self._heard = _OnTheClock(log), Recorder()
        ports = log.source(setup.group, setup.topic), log.sink(setup.group)
        self._loop = Loop(*ports, setup.job, self._heard, self._helper, log.clock)
        self._rng = np.random.default_rng(0)
        self._rows = mixture(100_000, KEYS_DIM, 3 * KEYS_K)
        self._keys = np.array([f"key {key}" for key in range(keys)], object)
        self._sent = 0
        self._send(self._keys)  # every key is new at once

    def follow(self, seconds: float) -> list[str]:
        """The row's figures for this much of the stream."""
        log, chances = self._log, 1 / np.arange(1, len(self._keys) + 1)
        began_s, busy_s, reports = log.now_s, self._helper.busy_s, len(self._heard.reports)
        flushes = 0
        while log.now_s < began_s + seconds:
            while began_s + FLUSH_S * flushes <= log.now_s:
                keys = self._rng.choice(self._keys, int(RATE * FLUSH_S), p=chances / chances.sum())
                self._send(keys)
                flushes += 1
            self._loop.turn()
        took_s, later = log.now_s - began_s, self._heard.reports[reports:]
        results = [one for report in later for one in report.merger.results]
        progress = read_progress(log.store, self._names)
        since_ms = progress.status.waiting_since_ms or log.clock().wall_ms
        merged = sum(report.vectors for report in self._heard.reports)
        return [
            f"{(self._helper.busy_s - busy_s) / took_s:.0%}",
            f"{(self._sent - merged) / RATE:.0f}",
            f"{progress.merged.models:,}",
            f"{len(results) / took_s:.0f}",
            f"{took_s / max(1, sum(one.model == self._keys[0] for one in results)):.0f}",
            f"{(log.clock().wall_ms - since_ms) / 1000:.0f}",
        ]

    def _send(self, keys: NDArray[np.object_]) -> None:
        rows = self._rows[self._rng.integers(len(self._rows), size=len(keys))]
        times_ms = np.full(len(keys), self._log.clock().wall_ms)
        chunk, spec = Points(rows, times_ms=times_ms, models=keys), self._spec
        pieces, samples = reduce_chunk(chunk, 9, spec, self._params, {}, self._rng, sent=True)[:2]
        limit_bytes = self._log.store.record_limit_bytes(self._names.summaries)
        ranges = [(0, self._sent, self._sent + len(keys))]
        message = SummaryMessage(pieces, Tally(len(keys)), ranges, samples)
        self._log.produce(self._names.summaries, encode_summary(message, spec, limit_bytes))
        self._sent += len(keys)


def _key_rows(counts: Sequence[int], seconds: float) -> Iterator[list[str]]:
    for count in counts:
        keys = _Keys(count)
        yield [f"{count:,}", "first", *keys.follow(seconds)]
        yield ["", "second", *keys.follow(seconds)]


def _print_workers(quick: bool) -> None:
    shapes = [(128, 100)] if quick else [(16, 100), (128, 100), (768, 256)]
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


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--keys", type=int, nargs="+", help="only the table of these many keys")
    options.add_argument("--seconds", type=float, default=60, help="of stream, for each half")
    arguments = options.parse_args()
    quick = arguments.quick
    gc.set_threshold(50_000)  # as in a service
    with threadpool_limits(1):
        if not arguments.keys:
            _print_workers(quick)
        print_table(
            f"{RATE:,} vectors a second, k={KEYS_K}, {KEYS_DIM} dimensions",
            [
                *("Keys", "Half", "Busy", "Uncommitted input, s", "Models published"),
                *("Results a second", "Between the busiest key's, s", "Longest wait, s"),
            ],
            _key_rows(arguments.keys or ([30] if quick else [300, 10_000]), arguments.seconds),
        )


if __name__ == "__main__":
    main()

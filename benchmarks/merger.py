"""How many workers at full speed one merger can follow, by CPU time and with no broker.

A worker's time is summarizing and encoding alone, so real workers are slower and more of them
fit. The merger's is decoding and folding, plus one solve and checkpoint each emit interval.
"""

import statistics
import time
from collections.abc import Iterator
from itertools import cycle, islice

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.datasets import mixture, patches
from benchmarks.measure import parser, print_table, timed
from ksharp.core.arrays import Floats
from ksharp.core.params import Params, choose_params
from ksharp.core.points import Points
from ksharp.core.reduce.pieces import summarize
from ksharp.core.space import Space
from ksharp.core.spec import Spec
from ksharp.names import Names
from ksharp.roles.merger.job import MergerJob
from ksharp.roles.merger.state import MergerPlan
from ksharp.runtime.records import Batch, Now, Record
from ksharp.settings.service import ServiceSettings
from ksharp.topics.summaries import SummaryMessage, encode_summary
from tests.support.memory_log import MemoryLog

NAMES = Names("bench", "vectors")
INTERVAL_S = ServiceSettings().emit_interval_s
DISTINCT_CHUNKS = 12


def _work(log: MemoryLog, rows: Floats, params: Params) -> tuple[float, list[list[Record]]]:
    """A worker's seconds for one chunk, and each chunk's records."""
    spec, rng = Spec(Space(params.dim)), np.random.default_rng(0)
    limit_bytes = log.store.record_limit_bytes(NAMES.summaries)
    seconds, summaries = [], []
    for start in range(0, len(rows) - params.chunk_size + 1, params.chunk_size):
        began_s = time.process_time()
        pieces = summarize(Points(rows[start : start + params.chunk_size]), spec, params, rng)
        values = encode_summary(SummaryMessage(pieces), spec, limit_bytes)
        seconds.append(time.process_time() - began_s)
        log.produce(NAMES.summaries, values)
        summaries.append(log.read(NAMES.summaries)[-len(values) :])
    return statistics.median(seconds), summaries


def _row(name: str, rows: Floats, params: Params, per_round: int, rounds: int) -> list[str]:
    log = MemoryLog()
    log.create_pipeline(NAMES)
    worker_s, summaries = _work(log, rows, params)
    spec = Spec(Space(params.dim))
    job = MergerJob(log.store, NAMES, MergerPlan(spec, params, 0, INTERVAL_S, max_models=1))
    merger, now, stream = job.restore(frozenset({0})).role, Now(0, 0), cycle(summaries)

    def fold() -> None:
        for records in islice(stream, per_round):
            merger.accept(Batch(records), now)

    # The first round fills the levels and makes the cold solve.
    _, *measured = [
        (timed(fold, 1)[0] / per_round, timed(lambda: merger.checkpoint(now), 1)[0])
        for _ in range(rounds + 1)
    ]
    fold_s, checkpoint_s = np.median(measured, axis=0)
    # A merger that is behind gives at most a third of its time to checkpoints.
    folding_share = max(1 - checkpoint_s / INTERVAL_S, 2 / 3)
    milliseconds = [f"{1000 * seconds:.1f}" for seconds in (worker_s, fold_s, checkpoint_s)]
    return [name, *milliseconds, f"{folding_share * worker_s / fold_s:.1f}"]


def main() -> None:
    arguments = parser(__doc__).parse_args()
    chunks, per_round, rounds = (3, 30, 1) if arguments.quick else (DISTINCT_CHUNKS, 150, 3)

    def rows() -> Iterator[list[str]]:
        for dim, k in [(128, 100)] if arguments.quick else [(16, 100), (128, 100), (768, 256)]:
            params = choose_params(k, dim)
            vectors = mixture(chunks * params.chunk_size, dim, 3 * k)
            yield _row(f"Mixture, {dim} dimensions, k={k}", vectors, params, per_round, rounds)
        if arguments.data:
            params = choose_params(100, 144)
            vectors = patches(arguments.data)[: chunks * params.chunk_size]
            yield _row("Patches, k=100", vectors, params, per_round, rounds)

    if not arguments.data:
        print("Skipped the patches, which need --data.")
    with threadpool_limits(1):
        print_table(
            f"One merger, with a result every {INTERVAL_S:g} s",
            ["Data", "Worker, ms a chunk", "Folding, ms a chunk", "Checkpoint, ms", "Workers"],
            rows(),
        )


if __name__ == "__main__":
    main()

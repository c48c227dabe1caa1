"""A real worker on Apache Kafka, per CPU-second, beside the loop that users write.

It needs Linux, and starts a broker unless TEST_KAFKA_BOOTSTRAP names one. The data is generated.
"""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle, islice, product
from statistics import median
from typing import Any

import msgpack
import msgpack_numpy
import numpy as np
import orjson
from sklearn.cluster import MiniBatchKMeans
from threadpoolctl import threadpool_limits

from benchmarks.datasets import mixture
from benchmarks.measure import parser, print_table, timed, true_cost
from benchmarks.messages import FEATURES, FORMATS, GUIDES, READINGS, TEXTS, Shape, Workload
from benchmarks.streams import (
    BATCH_RECORDS,
    KEYS,
    K,
    Rate,
    Stream,
    broker,
    loop_rate,
    new_topic,
    pipeline,
)
from ksharp.core.arrays import Float32s, Float64s
from ksharp.core.params import choose_params
from ksharp.estimator import StreamingKMeans
from tests.support.clients import Kafka
from tests.support.registry import Registry, serve_registry

MATRIX_ROWS = 512
_CHUNKS = 6
_SCRIPT_SHARE = 3  # It reads a third of the topic, which is the pool many times over.
pack32 = partial(msgpack.packb, use_single_float=True)
dump32 = partial(orjson.dumps, option=orjson.OPT_SERIALIZE_NUMPY)
unpack = partial(msgpack.unpackb, use_list=False)


@dataclass(frozen=True)
class Case:
    name: str
    write: Callable[[Any], bytes]
    read: Callable[[bytes], Any] = unpack  # for the peer
    flags: Sequence[str] = ()
    dim: int = 128
    rows: int = 1


FLOAT32 = Case("msgpack, float32", lambda row: pack32(row.tolist()))
FLOAT64 = Case("msgpack, float64", lambda row: msgpack.packb(row.tolist()))
VECTOR_CASES = [
    FLOAT64,
    FLOAT32,
    Case("JSON", dump32, orjson.loads, ("--format", "json")),
    Case("msgpack, 16 dimensions", lambda row: pack32(row.tolist()), dim=16),
]
_RAW = ("--format", "raw", "--dtype", "float32le")
MATRIX_CASES = [
    Case("raw float32", np.ndarray.tobytes, flags=_RAW, rows=MATRIX_ROWS),
    Case("msgpack arrays", lambda rows: pack32(rows.tolist()), rows=MATRIX_ROWS),
    Case("msgpack-numpy", msgpack_numpy.packb, rows=MATRIX_ROWS),
]
_TABLES = ["guides", "features", "formats", "bare"]
_RATIOS = ["Speed ratio", "Cost ratio"]


class Bench:
    def __init__(self, kafka: Kafka, repeats: int) -> None:
        self._kafka = kafka
        self._repeats = repeats

    def against_script(self, load: Workload) -> list[str]:
        """With the settings of the guide for such records."""
        peer = _peer(load.shape.k)
        with self._filled(load, load.values) as stream:
            some = replace(stream, records=stream.records // _SCRIPT_SHARE)
            theirs = loop_rate(some, lambda messages: peer.partial_fit(load.parse(messages)))
            ours, centers = self._worker(replace(stream, flags=load.flags(load.shape.guide_flags)))
        rows, their_centers = load.scaled(load.rows), peer.cluster_centers_
        if not load.shape.fields:
            their_centers = load.scaled(their_centers)
        cost = true_cost(rows, load.scaled(centers)) / true_cost(rows, their_centers)
        return [load.title, *_compare(ours, theirs), f"{cost:.3f}"]

    def features(self, load: Workload) -> Iterator[list[str]]:
        def rate(stream: Stream, flags: str) -> float:
            return self._worker(replace(stream, flags=load.flags(flags)), merge=False)[0]

        with self._filled(load, load.values) as stream:
            plain = rate(stream, "")
            yield ["None", f"{plain:,.0f}", "1.00×"]
            for flags in FEATURES:
                if load.flags(flags) != load.flags(""):
                    yield [f"`{flags.format('')}`", *_compare(rate(stream, flags), plain)[::2]]
        with self._filled(load, load.damaged()) as stream:
            yield ["1% bad records", *_compare(rate(stream, ""), plain)[::2]]

    def against_loop(self, case: Case) -> list[str]:
        rows, values = self._encode(case)
        peer = _peer(K)

        def learn(messages: list[Any]) -> None:
            peer.partial_fit(np.array([case.read(one.value()) for one in messages], np.float32))

        with self._stream(case) as stream:
            stream.send(values)
            theirs = loop_rate(stream, learn)
            ours, centers = self._worker(stream)
        cost = true_cost(rows, centers) / true_cost(rows, peer.cluster_centers_)
        return [case.name, *_compare(ours, theirs), f"{cost:.3f}"]

    def against_estimator(self, case: Case) -> list[str]:
        rows, values = self._encode(case)
        with self._stream(case) as stream:
            stream.send(values)
            ours, centers = self._worker(stream)
        theirs, in_memory = _estimate(rows, stream.records * stream.rows)
        cost = true_cost(rows, centers) / true_cost(rows, in_memory)
        return [case.name, *_compare(ours, theirs), f"{cost:.3f}"]

    def scale_out(self, case: Case) -> Iterator[list[str]]:
        values = self._encode(case)[1]
        walls = []
        for workers in (1, 2):
            rates = [self._together(case, values, workers) for _ in range(self._repeats)]
            walls.append(median(rate.per_wall_s for rate in rates))
            per_cpu_s = median(rate.per_cpu_s for rate in rates)
            yield [
                str(workers),
                f"{walls[-1]:,.0f}",
                f"{walls[-1] / walls[0]:.2f}×",
                f"{per_cpu_s:,.0f}",
            ]

    def _encode(self, case: Case) -> tuple[Float32s, list[bytes]]:
        """A pool of records, which the topic repeats."""
        rows = mixture(20 * BATCH_RECORDS, case.dim, 2 * K)
        items = rows if case.rows == 1 else rows.reshape(-1, case.rows, case.dim)
        return rows, [case.write(item) for item in items]

    @contextmanager
    def _stream(self, case: Case) -> Iterator[Stream]:
        chunks = 8 if case.rows == 1 else 16
        vectors = chunks * choose_params(K, case.dim).chunk_size
        with new_topic(self._kafka) as topic:
            yield Stream(self._kafka, topic, case.dim, vectors // case.rows, case.rows, case.flags)

    @contextmanager
    def _filled(self, load: Workload, values: list[bytes]) -> Iterator[Stream]:
        dim, k = load.shape.dim, load.shape.k
        with new_topic(self._kafka) as topic:
            records = _CHUNKS * choose_params(k, dim).chunk_size
            stream = Stream(self._kafka, topic, dim, records, rows=1, k=k)
            stream.send(values, keyed=True)
            yield stream

    def _worker(self, stream: Stream, merge: bool = True) -> tuple[float, Float64s]:
        rates, centers = [], np.empty(0)
        for repeat in range(self._repeats):
            with pipeline(stream) as running:
                running.start_workers(1)
                rates.append(running.rate().per_cpu_s)
                if merge and repeat == 0:
                    centers = running.centers(stream.records * stream.rows)
        return median(rates), centers

    def _together(self, case: Case, values: list[bytes], workers: int) -> Rate:
        with self._stream(case) as stream, pipeline(stream) as running:
            running.start_workers(workers)
            stream.send(values)
            return running.rate()


def _peer(k: int) -> MiniBatchKMeans:
    return MiniBatchKMeans(k, batch_size=BATCH_RECORDS, compute_labels=False, random_state=0)


def _estimate(rows: Float32s, vectors: int) -> tuple[float, Float64s]:
    """The median rate over the last three quarters. A worker never solves, so no solve is timed."""
    estimator = StreamingKMeans(n_clusters=K, random_state=0)
    batches = cycle(rows.reshape(-1, BATCH_RECORDS, rows.shape[1]))
    chunk = choose_params(K, rows.shape[1]).chunk_size
    quarter = math.ceil(max(1, round(vectors / 4 / chunk)) * chunk / BATCH_RECORDS)

    def feed() -> None:
        for batch in islice(batches, quarter):
            estimator.partial_fit(batch)

    feed()
    seconds, _ = timed(feed)
    return quarter * BATCH_RECORDS / seconds, np.asarray(estimator.cluster_centers_)


def _compare(ours: float, theirs: float) -> list[str]:
    return [f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.2f}×"]


def _scripts(bench: Bench, registry: Registry, cases: Sequence[tuple[Shape, str]]) -> None:
    print_table(
        "Records as users send them, with their guide's settings: records per CPU-second",
        ["Records", "Worker", "Consume, parse, MiniBatchKMeans", *_RATIOS],
        (bench.against_script(Workload(*case, registry)) for case in cases),
    )


def _features(bench: Bench, load: Workload) -> None:
    print_table(
        f"Each feature, with {KEYS:,} keys, on {load.title}: records per CPU-second",
        ["Settings", "Worker", "Against none"],
        bench.features(load),
    )


def _bare(bench: Bench) -> None:
    print_table(
        f"One vector a record, k={K}, 128 dimensions unless stated: vectors per CPU-second",
        ["Records", "Worker", "Consume, parse, MiniBatchKMeans", *_RATIOS],
        map(bench.against_loop, VECTOR_CASES),
    )
    print_table(
        f"{MATRIX_ROWS} vectors a record: vectors per CPU-second",
        ["Records", "Worker", "Estimator in memory", *_RATIOS],
        map(bench.against_estimator, MATRIX_CASES),
    )
    print_table(
        f"Workers side by side, sharing {os.cpu_count()} cores with the broker",
        ["Workers", "Vectors a second", "Against one", "Vectors per CPU-second"],
        bench.scale_out(FLOAT32),
    )


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--full", action="store_true", help="every table, on every format")
    options.add_argument("--tables", nargs="+", choices=_TABLES, help="only these")
    options.add_argument(
        "--formats", nargs="+", choices=FORMATS, help="of the formats and features"
    )
    options.add_argument("--repeats", type=int, default=1, help="runs to take the median of")
    given = options.parse_args()
    tables = given.tables or _TABLES[: 4 if given.full else 1 if given.quick else 2]
    formats = given.formats or (FORMATS if given.full else FORMATS[:1])
    with broker() as kafka, serve_registry() as registry, threadpool_limits(1):
        bench = Bench(kafka, given.repeats)
        if "guides" in tables:
            _scripts(bench, registry, GUIDES[:1] if given.quick else GUIDES)
        if "formats" in tables:
            _scripts(bench, registry, list(product((READINGS, TEXTS), formats)))
        for name in formats if "features" in tables else ():
            _features(bench, Workload(READINGS, name, registry, extras=True))
        if "bare" in tables:
            _bare(bench)


if __name__ == "__main__":
    main()

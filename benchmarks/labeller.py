"""A real labeller on Apache Kafka, per CPU-second, beside the loop that users write.

The labeller also gives each vector its outlier score and percentile, and commits in transactions.
It needs Linux, and starts a broker unless TEST_KAFKA_BOOTSTRAP names one. The data is generated.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import orjson
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

from benchmarks.measure import parser, print_table
from benchmarks.messages import FEATURES, FORMATS, GUIDES, READINGS, TEXTS, Workload
from benchmarks.streams import KEYS, Stream, broker, loop_rate, new_topic, pipeline
from ksharp.core.arrays import Float64s
from tests.support.clients import Kafka
from tests.support.registry import serve_registry

LEARNED_RECORDS = 20_000


def _script(stream: Stream, load: Workload, centers: Float64s) -> float:
    """Records per CPU-second of: consume, parse, KMeans.predict in float32, and produce."""
    narrow = load.scaled(centers).astype(np.float32)
    model = KMeans(len(narrow), init=narrow, n_init=1, max_iter=1).fit(narrow)
    producer = stream.kafka.producer()
    with new_topic(stream.kafka) as topic:

        def label(messages: list[Any]) -> None:
            clusters = model.predict(load.parse(messages)).tolist()
            for one, cluster in zip(messages, clusters, strict=True):
                value = {"partition": one.partition(), "offset": one.offset(), "cluster": cluster}
                producer.produce(topic, orjson.dumps(value), one.key())
            producer.poll(0)

        rate = loop_rate(stream, label)
        producer.flush()
    return rate


def _rates(
    kafka: Kafka, load: Workload, flags: str, *, script: bool = False, bad: bool = False
) -> list[float]:
    """The labeller's, and the script's if it is asked for."""
    shape = load.shape
    with new_topic(kafka) as topic:
        learned = Stream(kafka, topic, shape.dim, LEARNED_RECORDS, 1, load.flags(flags), shape.k)
        more = replace(learned, records=150_000 if shape.fields else 60_000)
        whole = replace(learned, records=LEARNED_RECORDS + more.records)
        learned.send(load.values, keyed=True)
        with pipeline(whole) as running:
            running.start("worker", "--flush-interval=500ms")
            centers = running.settled_centers()
            running.stop()
            more.send(load.damaged() if bad else load.values, keyed=True)
            ours = running.labeller_rate()
        return [ours, _script(whole, load, centers)] if script else [ours]


def _against_script(kafka: Kafka, load: Workload) -> list[str]:
    ours, theirs = _rates(kafka, load, load.shape.guide_flags, script=True)
    return [load.title, f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.2f}×"]


def _features(kafka: Kafka, load: Workload) -> Iterator[list[str]]:
    [plain] = _rates(kafka, load, "")
    yield ["None", f"{plain:,.0f}", "1.00×"]
    for flags in [*(one for one in FEATURES if load.flags(one) != load.flags("")), ""]:
        [rate] = _rates(kafka, load, flags, bad=not flags)
        name = f"`{flags.format('')}`" if flags else "1% bad records"
        yield [name, f"{rate:,.0f}", f"{rate / plain:.2f}×"]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--full", action="store_true", help="every format, and each feature")
    options.add_argument(
        "--features", nargs="+", choices=FORMATS, help="only each feature, on these"
    )
    given = options.parse_args()
    cases = GUIDES[:1] if given.quick else [*GUIDES, (replace(TEXTS, k=1000), "msgpack")]
    if given.full:
        cases += [case for case in product((READINGS, TEXTS), FORMATS) if case not in cases]
    with broker() as kafka, serve_registry() as registry, threadpool_limits(1):
        if not given.features:
            print_table(
                "Labelling, with each guide's settings: records per CPU-second",
                ["Records", "Labeller", "Consume, parse, predict, produce", "Speed ratio"],
                (_against_script(kafka, Workload(*case, registry)) for case in cases),
            )
        for name in given.features or FORMATS * given.full:
            load = Workload(READINGS, name, registry, extras=True)
            print_table(
                f"Each feature, with {KEYS:,} keys, on {load.title}: records per CPU-second",
                ["Settings", "Labeller", "Against none"],
                _features(kafka, load),
            )


if __name__ == "__main__":
    main()

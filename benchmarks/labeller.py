"""A real labeller on Apache Kafka, per CPU-second, beside the loop that users write.

The labeller also gives each vector its outlier score and percentile, and commits in transactions.
It needs Linux, and starts a broker unless TEST_KAFKA_BOOTSTRAP names one. The data is generated.
"""

from dataclasses import replace
from typing import Any

import msgpack
import numpy as np
import orjson
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

from benchmarks.datasets import mixture
from benchmarks.measure import parser, print_table
from benchmarks.streams import Stream, broker, loop_rate, new_topic, pipeline
from ksharp.core.arrays import Float64s

K, DIM = 1000, 384
LEARNED_ROWS = 10_000


def _usual_loop(stream: Stream, centers: Float64s) -> float:
    """Vectors per CPU-second of: consume, unpack, KMeans.predict in float32, and produce."""
    narrow = centers.astype(np.float32)
    model = KMeans(len(narrow), init=narrow, n_init=1, max_iter=1).fit(narrow)
    producer = stream.kafka.producer()
    with new_topic(stream.kafka) as topic:

        def label(messages: list[Any]) -> None:
            rows = [msgpack.unpackb(one.value(), use_list=False) for one in messages]
            clusters = model.predict(np.array(rows, np.float32)).tolist()
            for one, cluster in zip(messages, clusters, strict=True):
                value = {"partition": one.partition(), "offset": one.offset(), "cluster": cluster}
                producer.produce(topic, orjson.dumps(value), one.key())
            producer.poll(0)

        rate = loop_rate(stream, label)
        producer.flush()
    return rate


def main() -> None:
    records = 60_000 if parser(__doc__).parse_args().quick else 120_000
    rows = mixture(2 * LEARNED_ROWS, DIM, 2 * K)
    values = [msgpack.packb(row.tolist(), use_single_float=True) for row in rows]
    with broker() as kafka, new_topic(kafka) as topic, threadpool_limits(1):
        learned = Stream(kafka, topic, DIM, LEARNED_ROWS, rows=1, k=K)
        whole = replace(learned, records=LEARNED_ROWS + records)
        learned.send(values)
        with pipeline(whole) as running:
            running.start("worker", "--flush-interval=500ms")
            centers = running.centers(LEARNED_ROWS)
            running.stop()
            replace(learned, records=records).send(values)
            ours = running.labeller_rate()
        theirs = _usual_loop(whole, centers)
    print_table(
        f"Labelling, k={K:,}, {DIM} dimensions, float32 msgpack: vectors per CPU-second",
        ["Labeller", "Consume, unpack, predict, produce", "Speed ratio"],
        [[f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.2f}×"]],
    )


if __name__ == "__main__":
    main()

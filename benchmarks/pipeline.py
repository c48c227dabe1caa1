"""Real data through two workers and a merger on Apache Kafka, with one of each killed."""

from pathlib import Path

import numpy as np

from benchmarks.datasets import Reference, load, references
from benchmarks.measure import parser, print_table, true_cost
from ksharp.topics.vectors import pack_vectors
from tests.support.clients import Kafka
from tests.support.kafka import start_kafka
from tests.support.pipeline import DEFAULT_INTERVALS, await_restored, own_pipeline

RUNS = {("kddcup99_10pct", 25), ("fashion_mnist", 100)}


def run(kafka: Kafka, folder: Path, reference: Reference) -> list[str]:
    rows = load(folder, reference.name)
    first, second, third = np.array_split(rows, 3)
    shape = {"partitions": 4, "k": reference.k, "dim": rows.shape[1]}
    with own_pipeline(kafka, *DEFAULT_INTERVALS, **shape) as pipeline:
        merger, *workers = (pipeline.start(role) for role in ("merger", "worker", "worker"))
        for worker in workers:
            await_restored(worker)
        kafka.produce(pipeline.topic, pack_vectors(first))
        merger.wait_until(pipeline.documents, "a first result")
        kafka.produce(pipeline.topic, pack_vectors(second))
        for role, service in ("worker", workers[0]), ("merger", merger):
            service.kill()
            pipeline.start(role)
        kafka.produce(pipeline.topic, pack_vectors(third))
        pipeline.await_no_lag()
        pipeline.await_no_lag(pipeline.names.merger_group, pipeline.names.summaries)
        document = pipeline.documents()[-1]
    cost = true_cost(rows, np.array([cluster["center"] for cluster in document["clusters"]]))
    counts = f"{len(rows):,}", f"{document['count']:,}"
    ratios = f"{cost / reference.batch_cost:.3f}", f"{document['cost_bound'] / cost:.3f}"
    return [reference.name, str(reference.k), *counts, *ratios]


def main() -> None:
    folder = parser(__doc__).parse_args().data
    if folder is None:
        print("Skipped the pipeline on real data, which needs --data.")
        return
    with start_kafka() as kafka:
        print_table(
            "Through Kafka, with a worker and the merger killed",
            ["Set", "k", "Sent", "Counted", "Cost ratio", "Bound ÷ true cost"],
            (run(kafka, folder, one) for one in references(folder) if (one.name, one.k) in RUNS),
        )


if __name__ == "__main__":
    main()

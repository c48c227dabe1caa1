"""Real data through two workers and a merger on Apache Kafka, with default settings."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from benchmarks.datasets import Reference, load, references
from benchmarks.measure import parser, print_table, true_cost
from benchmarks.streams import broker
from ksharp.core.arrays import Floats
from ksharp.stored.vectors import pack_vectors
from tests.support.clients import Kafka
from tests.support.pipeline import DEFAULT_INTERVALS, Pipeline, await_restored, own_pipeline

ROWS_A_RECORD = 16
TRICKLE_S = 40  # long enough for several results, which must keep their ids

Feed = Callable[[Pipeline, Floats], int]  # starts the services, and returns the vectors sent


def backlog(pipeline: Pipeline, rows: Floats) -> int:
    send(pipeline, rows)
    start_services(pipeline)
    return len(rows)


def backlog_of_ten_passes(pipeline: Pipeline, rows: Floats) -> int:
    rng = np.random.default_rng(0)
    for _ in range(10):
        send(pipeline, rows[rng.permutation(len(rows))])
    start_services(pipeline)
    return 10 * len(rows)


def trickle(pipeline: Pipeline, rows: Floats) -> int:
    start_services(pipeline)
    for part in np.array_split(rows, TRICKLE_S):
        send(pipeline, part)
        time.sleep(1)
    return len(rows)


def shuffled_trickle(pipeline: Pipeline, rows: Floats) -> int:
    return trickle(pipeline, np.random.default_rng(0).permutation(rows))


def a_worker_and_the_merger_killed(pipeline: Pipeline, rows: Floats) -> int:
    first, second, third = np.array_split(rows, 3)
    start_services(pipeline)
    merger, worker, _ = pipeline.services
    send(pipeline, first)
    merger.wait_until(pipeline.documents, "a first result")
    send(pipeline, second)
    for role, service in ("worker", worker), ("merger", merger):
        service.kill()
        pipeline.start(role)
    send(pipeline, third)
    return len(rows)


RUNS: list[tuple[str, int, Feed]] = [
    ("wordnet", 1000, backlog_of_ten_passes),
    ("wordnet", 1000, trickle),
    ("kddcup99_10pct", 25, a_worker_and_the_merger_killed),
]
MORE_RUNS: list[tuple[str, int, Feed]] = [
    *(("wordnet", k, feed) for k in (100, 1000, 4096) for feed in (backlog, shuffled_trickle)),
    *(("wordnet", k, feed) for k in (100, 4096) for feed in (backlog_of_ten_passes, trickle)),
    ("fashion_mnist", 100, a_worker_and_the_merger_killed),
]


def start_services(pipeline: Pipeline) -> None:
    _, *workers = (pipeline.start(role) for role in ("merger", "worker", "worker"))
    for worker in workers:
        await_restored(worker)


def send(pipeline: Pipeline, rows: Floats) -> None:
    pipeline.kafka.produce(pipeline.topic, pack_vectors(rows, ROWS_A_RECORD))


def run(kafka: Kafka, rows: Floats, reference: Reference, feed: Feed) -> list[str]:
    shape = {"partitions": 4, "k": reference.k, "dim": rows.shape[1]}
    with own_pipeline(kafka, *DEFAULT_INTERVALS, **shape) as pipeline:
        sent = feed(pipeline, rows)
        pipeline.await_no_lag()
        pipeline.await_no_lag(pipeline.names.merger_group, pipeline.names.summaries)
        document = pipeline.documents()[-1]
    cost = true_cost(rows, np.array([cluster["center"] for cluster in document["clusters"]]))
    bound = document["cost_bound"] / cost * len(rows) / sent
    figures = f"{document['count']:,}", f"{cost / reference.batch_cost:.3f}", f"{bound:.3f}"
    how = feed.__name__.replace("_", " ")
    return [reference.name, str(reference.k), how, f"{sent:,}", *figures]


def table(kafka: Kafka, folder: Path, runs: list[tuple[str, int, Feed]]) -> Iterator[list[str]]:
    known = references(folder) + references(folder, "embeddings.json")
    by_name = {(one.name, one.k): one for one in known}
    for name, k, feed in runs:
        yield run(kafka, load(folder, name), by_name[name, k], feed)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--full", action="store_true", help="more values of k, and more feeds")
    options = arguments.parse_args()
    if options.data is None:
        print("Skipped the pipeline on real data, which needs --data.")
        return
    runs = RUNS[-1:] if options.quick else RUNS + options.full * MORE_RUNS
    with broker() as kafka:
        print_table(
            "Through Kafka with two workers",
            ["Set", "k", "Feed", "Sent", "Counted", "Cost ratio", "Bound over true cost"],
            table(kafka, options.data, runs),
        )


if __name__ == "__main__":
    main()

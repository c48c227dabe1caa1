"""One pass with default settings, against scikit-learn's batch k-means and MiniBatchKMeans."""

import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.cluster import KMeans, MiniBatchKMeans
from sklearn.datasets import load_digits, load_sample_image

from benchmarks import datasets
from benchmarks.contenders import BATCH_ROWS, batches
from benchmarks.measure import parser, print_table, true_cost
from ksharp.core.arrays import Floats
from ksharp.estimator import StreamingKMeans

LONG_STREAM_CHUNK = 2048  # small, so that a stream of many summaries is quick to make


@dataclass(frozen=True)
class Case:
    name: str
    rows: Floats
    k: int
    batch_cost: float


def one_pass(rows: Floats, k: int, seed: int) -> StreamingKMeans:
    model = StreamingKMeans(k, compute_labels=False, random_state=seed)
    for batch in batches(rows):
        model.partial_fit(batch)
    return model


def mini_batch_cost(rows: Floats, k: int, seed: int) -> float:
    model = MiniBatchKMeans(k, batch_size=BATCH_ROWS, compute_labels=False, random_state=seed)
    for batch in batches(rows):
        model.partial_fit(batch)
    return true_cost(rows, model.cluster_centers_)


def reference_cases(folder: Path, quick: bool) -> Iterator[Case]:
    for reference in datasets.references(folder)[: 4 if quick else None]:
        rows = datasets.load(folder, reference.name)
        yield Case(reference.name, rows, reference.k, reference.batch_cost)


def other_cases(quick: bool) -> Iterator[Case]:
    """Sets that come with scikit-learn, and a generated one, with their batch costs made here."""
    sets = [("digits", load_digits().data, 10), ("digits", load_digits().data, 50)]
    if not quick:
        pixels = load_sample_image("china.jpg").reshape(-1, 3).astype(np.float32)
        sets += [("photo pixels", pixels, 64), ("mixture", datasets.mixture(60_000, 128, 300), 100)]
    for name, rows, k in sets:
        batch = KMeans(k, n_init=10, random_state=0).fit(rows)
        yield Case(name, rows, k, true_cost(rows, batch.cluster_centers_))


def cost_rows(cases: Iterator[Case], seed: int) -> Iterator[list[object]]:
    columns: list[list[float]] = []
    for case in cases:
        orders = [datasets.ordered(case.rows, order, seed) for order in datasets.ORDERS]
        costs, bounds = [], []
        for rows in orders:
            model = one_pass(rows, case.k, seed)
            costs.append(true_cost(rows, model.cluster_centers_))
            bounds.append(model.cost_bound_ / costs[-1])
        peer = mini_batch_cost(orders[1], case.k, seed) / case.batch_cost
        columns.append([cost / case.batch_cost for cost in costs])
        spans = f"{min(bounds):.3f}-{max(bounds):.3f}", f"{peer:.3g}"
        yield [case.name, case.k, *(f"{ratio:.3f}" for ratio in columns[-1]), *spans]
    means = (f"{statistics.geometric_mean(column):.3f}" for column in zip(*columns, strict=True))
    yield ["geometric mean", "", *means, "", ""]


def long_stream_rows(rows: Floats, k: int, summaries: int, seed: int) -> Iterator[list[object]]:
    """Each chunk is a fresh sample, and every cost is taken on all the rows."""
    model = StreamingKMeans(k, chunk_size=LONG_STREAM_CHUNK, random_state=seed)
    rng, first = np.random.default_rng(seed), 0.0
    for count in range(1, summaries + 1):
        model.partial_fit(rows[rng.integers(len(rows), size=LONG_STREAM_CHUNK)])
        if count in (10, 100, 1000, 10_000):
            cost = true_cost(rows, model.cluster_centers_) / len(rows)
            first = first or cost
            bound = model.cost_bound_ / model.cluster_weights_.sum() / cost
            yield [f"{count:,}", f"{cost / first:.3f}", f"{bound:.3f}"]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--seed", type=int, default=0)
    arguments.add_argument("--full", action="store_true", help="more sets, and a longer stream")
    options = arguments.parse_args()
    header = ["Set", "k", *datasets.ORDERS, "Bound over true cost", "MiniBatchKMeans, shuffled"]
    if options.data:
        cases = reference_cases(options.data, options.quick)
        print_table("Cost over batch cost: reference sets", header, cost_rows(cases, options.seed))
        stream = datasets.patches(options.data, images=1000 if options.quick else 20_000)
    else:
        print("No --data: the reference sets are skipped, and the long stream is generated.")
        stream = datasets.mixture(16_000 if options.quick else 320_000, 144, 300)
    if options.full or not options.data:
        cases = other_cases(options.quick)
        print_table("Cost over batch cost: other sets", header, cost_rows(cases, options.seed))
    summaries = 100 if options.quick else 10_000 if options.full else 1000
    print_table(
        "A long stream, k=100",
        ["Summaries", "Cost over that after 10", "Bound over cost"],
        long_stream_rows(stream, 100, summaries, options.seed),
    )


if __name__ == "__main__":
    main()

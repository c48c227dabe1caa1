"""Cost on the newest data of a drifting stream, beside MiniBatchKMeans and Spark's decay rule.

After each batch, every method's centers are priced on the next batch, which none has seen. Each
method is shown at the best of its settings for that stream.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans, MiniBatchKMeans

from benchmarks.datasets import load
from benchmarks.measure import parser, print_table, true_cost
from ksharp.core.arrays import Float64s
from ksharp.core.clusterer import Clusterer
from ksharp.core.forgetting import Forgetting
from ksharp.core.model.model import Finish
from ksharp.core.params import choose_params
from ksharp.core.points import Points
from ksharp.core.space import Space
from ksharp.core.spec import Spec

K = 20
DIM = 16
BATCH_ROWS = 1000
BATCH_MS = 1000
HALF_LIVES = (0.125, 0.25, 0.5, 1, 2, 8)  # in batches

Batches = Sequence[Float64s]
Method = Callable[[Batches], Iterator[Float64s]]


@dataclass(frozen=True)
class Drift:
    step: float = 0.0  # of each blob's walk, by axis and batch, in standard deviations
    jumps: float = 0.0  # blobs that are replaced, by batch

    def batches(self, count: int) -> Batches:
        rng = np.random.default_rng(0)
        centers = 3 * rng.standard_normal((K, DIM))
        batches = []
        for _ in range(count):
            centers += self.step * rng.standard_normal((K, DIM))
            replaced = rng.random(K) < self.jumps / K
            centers[replaced] = 3 * rng.standard_normal((replaced.sum(), DIM))
            noise = rng.standard_normal((BATCH_ROWS, DIM))
            batches.append(centers[rng.integers(K, size=BATCH_ROWS)] + noise)
        return batches


def ksharp(batches: Batches, half_life: float) -> Iterator[Float64s]:
    dim = batches[0].shape[1]
    spec = Spec(Space(dim), Forgetting(half_life_ms=round(half_life * BATCH_MS)))
    clusterer = Clusterer(spec, choose_params(K, dim, chunk_size=BATCH_ROWS), seed=0)
    for index, batch in enumerate(batches):
        clusterer.add(Points(batch, times_ms=np.full(len(batch), index * BATCH_MS)))
        (result,) = clusterer.results(Finish(sampled=False)).values()
        yield result.centers


def mini_batch(batches: Batches, rows: int, reassignment_ratio: float) -> Iterator[Float64s]:
    start = _first_centers(batches[0])
    model = MiniBatchKMeans(K, init=start, reassignment_ratio=reassignment_ratio, random_state=0)
    for batch in batches:
        for first in range(0, len(batch), rows):
            model.partial_fit(batch[first : first + rows])
        yield model.cluster_centers_


def spark(batches: Batches, half_life: float) -> Iterator[Float64s]:
    """StreamingKMeans's update: decay the weights, move to the new means, and revive the dead."""
    centers, weights = _first_centers(batches[0]), np.zeros(K)
    for batch in batches:
        labels = cdist(batch, centers, "sqeuclidean").argmin(axis=1)
        weights *= 0.5 ** (1 / half_life)
        for label in np.unique(labels):
            rows = batch[labels == label]
            weights[label] += len(rows)
            centers[label] += len(rows) / weights[label] * (rows.mean(axis=0) - centers[label])
        light, heavy = weights.argmin(), weights.argmax()
        if weights[light] < 1e-8 * weights[heavy]:
            weights[[light, heavy]] = (weights[light] + weights[heavy]) / 2
            nudge = 1e-14 * np.maximum(np.abs(centers[heavy]), 1)
            centers[[light, heavy]] = centers[heavy] - nudge, centers[heavy] + nudge
        yield centers


def _first_centers(batch: Float64s) -> Float64s:
    """Both peers start from batch k-means, which is better than their own starts."""
    return KMeans(K, n_init=10, random_state=0).fit(batch).cluster_centers_


def _best(batches: Batches, method: Callable, grid: list[dict[str, float]]) -> tuple[float, str]:
    costs = [_next_batch_cost(batches, partial(method, **settings)) for settings in grid]
    best = grid[int(np.argmin(costs))]
    return min(costs), ", ".join(f"{name} {value:g}" for name, value in best.items())


def _next_batch_cost(batches: Batches, method: Method) -> float:
    costs = map(true_cost, batches[1:], method(batches[:-1]))
    return sum(costs) / sum(map(len, batches[1:]))


def _row(name: str, batches: Batches) -> list[str]:
    half_lives = [{"half_life": half_life} for half_life in HALF_LIVES]
    mini_batches = [
        {"rows": rows, "reassignment_ratio": ratio}
        for rows, ratio in product((100, 250, 1000), (0, 0.01, 0.1, 0.5, 0.9))
    ]
    own, settings = _best(batches, ksharp, half_lives)
    peers = _best(batches, spark, half_lives), _best(batches, mini_batch, mini_batches)
    return [name, f"{own:.4g} ({settings})", *(f"{c / own:.3f} ({best})" for c, best in peers)]


def _changing_classes(folder: Path, count: int) -> Batches:
    """Fashion-MNIST, three classes at a time. One gives way to another every five batches."""
    rng = np.random.default_rng(0)
    images = load(folder, "fashion_mnist")
    with np.load(folder / "fashion_mnist.npz") as archive:
        labels = archive["labels"].astype(int)
    pools = (np.flatnonzero((labels - index // 5) % 10 < 3) for index in range(count))
    return [images[rng.choice(pool, BATCH_ROWS)].astype(np.float64) for pool in pools]


def main() -> None:
    arguments = parser(__doc__).parse_args()
    count = 6 if arguments.quick else 40
    streams = {
        "Blobs wander": Drift(step=0.2).batches(count),
        "Blobs are replaced": Drift(jumps=0.3).batches(count),
        "Both": Drift(step=0.2, jumps=0.3).batches(count),
    }
    if arguments.data:
        streams["Image classes come and go"] = _changing_classes(arguments.data, count)
    else:
        print("Skipped the stream of images, which needs --data.")
    print_table(
        f"Cost per vector on the next batch: k={K}, {count} batches of {BATCH_ROWS:,}",
        ["Stream", "ksharp", "Spark's rule ÷ ksharp", "MiniBatchKMeans ÷ ksharp"],
        (_row(name, batches) for name, batches in streams.items()),
    )


if __name__ == "__main__":
    main()

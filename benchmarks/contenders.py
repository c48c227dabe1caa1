"""ksharp and its peers, each as a function from a stream of batches to centers."""

from collections.abc import Callable, Sequence

import numpy as np
from sklearn.cluster import MiniBatchKMeans

from ksharp.core.arrays import Floats
from ksharp.core.space import Metric
from ksharp.estimator import StreamingKMeans

BATCH_ROWS = 4096

Contender = Callable[[Sequence[Floats], int], Floats]


def batches(rows: Floats, passes: int = 1) -> list[Floats]:
    return [rows[start : start + BATCH_ROWS] for start in range(0, len(rows), BATCH_ROWS)] * passes


def shuffled_passes(rows: Floats, passes: int) -> list[Floats]:
    """Batches of so many passes. To spare memory, three orders take turns."""
    rng = np.random.default_rng(0)
    orders = [batches(rows[rng.permutation(len(rows))]) for _ in range(min(passes, 3))]
    return [batch for index in range(passes) for batch in orders[index % 3]]


def ksharp(stream: Sequence[Floats], k: int, metric: Metric = "euclidean") -> Floats:
    model = StreamingKMeans(k, metric=metric, compute_labels=False, random_state=0)
    for batch in stream:
        model.partial_fit(batch)
    return model.cluster_centers_


def mini_batch(stream: Sequence[Floats], k: int) -> Floats:
    """At its fastest: it makes no labels, and does not pay for k-means++."""
    model = MiniBatchKMeans(
        k, init="random", batch_size=BATCH_ROWS, compute_labels=False, random_state=0
    )
    return _feed(model, stream)


def default_mini_batch(stream: Sequence[Floats], k: int) -> Floats:
    return _feed(MiniBatchKMeans(k, random_state=0), stream)


def faiss_on_a_sample(stream: Sequence[Floats], k: int) -> Floats:
    """Its defaults: all rows are held in memory, and 256 of them for each center are used."""
    return _faiss(stream, k)


def faiss_on_all(stream: Sequence[Floats], k: int) -> Floats:
    return _faiss(stream, k, max_points_per_centroid=2**20)


def spherical_faiss(stream: Sequence[Floats], k: int) -> Floats:
    return _faiss(stream, k, max_points_per_centroid=2**20, spherical=True)


def super_kmeans(stream: Sequence[Floats], k: int, quantizer: str = "f32") -> Floats:
    """It takes all rows at once. Pass them as one batch, so that joining them is not timed."""
    from superkmeans import SuperKMeans

    [rows] = stream
    return SuperKMeans(k, rows.shape[1], quantizer=quantizer, n_threads=1).train(rows)


def bico(stream: Sequence[Floats], k: int) -> Floats:
    from bico import BICO

    model = BICO(k, random_state=0, fit_coreset=True)
    for batch in stream:
        model.partial_fit(batch.astype(np.float64))
    return model.partial_fit().cluster_centers_


def river(stream: Sequence[Floats], k: int) -> Floats:
    """Its first centers are rows: from its own Gaussian start, most centers never get a point."""
    from river.cluster import KMeans

    model = KMeans(k, halflife=0.05, seed=0)
    for center, row in zip(model.centers.values(), stream[0].tolist(), strict=False):
        center.update(enumerate(row))
    for batch in stream:
        for row in batch.tolist():
            model.learn_one(dict(enumerate(row)))
    return np.array([list(center.values()) for center in model.centers.values()])


def _feed(model: MiniBatchKMeans, stream: Sequence[Floats]) -> Floats:
    for batch in stream:
        model.partial_fit(batch)
    return model.cluster_centers_


def _faiss(stream: Sequence[Floats], k: int, **options: int) -> Floats:
    import faiss

    model = faiss.Kmeans(stream[0].shape[1], k, niter=25, seed=0, **options)
    model.train(np.concatenate(stream))
    return model.centroids

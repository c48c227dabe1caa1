"""The mean silhouette (Rousseeuw, 1987) under squared distance.

A row's mean squared distance to a cluster follows from that cluster's mean and variance. So the
clusters stand for all of the data, and only the rows that are scored are a sample.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np

from ksharp.core.arrays import Float64s, Floats
from ksharp.core.forgetting import Forgetting
from ksharp.core.kernels.index import CenterIndex
from ksharp.core.kernels.loops import as_points, measure
from ksharp.core.model.matching import means, variances
from ksharp.core.sample.rows import Sample
from ksharp.core.solve.solver import Solution
from ksharp.core.space import Metric
from ksharp.core.summary import Summary

# A larger sample is scored at even steps. More rows give a steadier figure, more slowly.
_MOST_ROWS = 4096
# Rows of a cluster with fewer records than this have no one to be near, and score 0.
_LEAST_RECORDS = 1.5
_FEW_TEXTS = 30  # up to this many, as of canned messages, each may be a cluster


@dataclass(frozen=True, eq=False)
class Probes:
    """The rows that a silhouette is taken over."""

    # (n, dim + 1). The last value is 0, where a cluster has its standard deviation.
    points: Floats
    shares: Float64s  # (n,), of the weight
    records: float  # that the model remembers, with a text that repeats counted once

    @classmethod
    def of(cls, vectors: Floats, weights: Float64s, records: float) -> Self:
        step = -(-len(vectors) // _MOST_ROWS)
        vectors, weights = vectors[::step], weights[::step]
        points = np.zeros((len(vectors), vectors.shape[1] + 1), vectors.dtype)
        points[:, :-1] = vectors
        return cls(as_points(points), weights / weights.sum(), records)

    @classmethod
    def of_sample(cls, sample: Sample | None, forgetting: Forgetting) -> Self | None:
        if sample is None or not (counted := sample.counts > 0).any():
            return None
        records = float(sample.counts @ sample.decays(forgetting))
        if sample.texts is not None:
            records = min(records, _distinct(sample.texts[counted].tolist(), records))
        return cls.of(sample.vectors[counted], sample.shares(forgetting)[counted], records)

    @classmethod
    def of_cells(cls, summary: Summary) -> Self:
        """For a model that has no sample."""
        return cls.of(summary.means, summary.weights, max(summary.weight, len(summary)))

    def silhouette(self, solution: Solution, metric: Metric) -> float | None:
        """From -1 to 1. None for one cluster."""
        if (k := len(solution.centers)) < 2:
            return None
        deviations = np.sqrt(np.maximum(variances(solution, metric), 0))
        clusters = np.column_stack([means(solution, metric), deviations])
        own = CenterIndex(np.column_stack([solution.centers, np.zeros(k)])).assign(self.points)
        first, second = CenterIndex(clusters).rank(self.points, 2)[0].T
        rows = np.arange(len(own))
        outside = measure(self.points, rows, clusters, np.where(first == own, second, first))
        sizes = self.records * solution.weights[own] / solution.weights.sum()
        # A row's distance to itself does not count, which matters in a small cluster.
        inside = measure(self.points, rows, clusters, own)
        inside /= 1 - 1 / np.maximum(sizes, _LEAST_RECORDS)
        greater = np.maximum(np.maximum(inside, outside), np.finfo(np.float64).tiny)
        scores = np.where(sizes < _LEAST_RECORDS, 0, (outside - inside) / greater)
        return round(float(self.shares @ scores), 4)


def _distinct(texts: list[bytes | None], records: float) -> float:
    """About how many of the records differ, or else each text's copies would make a fine cluster.

    By Good and Turing, a record outside the sample is new as often as one inside occurs only once.
    """
    counts = Counter(text or row for row, text in enumerate(texts))
    if len(counts) <= _FEW_TEXTS:
        return records
    once = list(counts.values()).count(1)
    return len(counts) + once / len(texts) * max(records - len(texts), 0)

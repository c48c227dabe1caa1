"""Ward's agglomerative clustering of weighted points. SciPy's takes no weights."""

from dataclasses import dataclass

import numpy as np

from ksharp.core.arrays import Float64s, Ints
from ksharp.core.divergences import squared_euclidean
from ksharp.core.kernels.loops import close_gaps

MOST_POINTS = 1024  # past which callers should do without


@dataclass(frozen=True, eq=False)
class Dendrogram:
    """The merges that take n points down to one cluster, the cheapest first."""

    pairs: Ints  # (n - 1, 2), the first point of each of the two clusters, in rising order
    costs: Float64s  # (n - 1,), what each adds to the squared error

    def cut(self, k: int) -> Ints:
        """Each point's cluster, when k are left."""
        labels = np.arange(len(self.pairs) + 1)
        for kept, joined in self.pairs[: max(0, len(labels) - k)][::-1].tolist():
            labels[joined] = labels[kept]
        return close_gaps(labels)[0]


def ward(points: Float64s, weights: Float64s) -> Dendrogram:
    """By the nearest-neighbour chain and the Lance-Williams update, in O(n²) time and memory."""
    count, weights = len(points), weights.copy()
    squared = squared_euclidean(points)(points)
    costs = np.minimum(squared, squared.T) / np.add.outer(1 / weights, 1 / weights)
    np.fill_diagonal(costs, np.inf)
    pairs, heights = np.empty((count - 1, 2), np.int64), np.empty(count - 1)
    reached, chain = np.zeros(count), [0]
    for step in range(count - 1):
        while True:
            row = costs[chain[-1]]
            nearest = int(row.argmin())
            if len(chain) > 1 and row[chain[-2]] <= row[nearest]:
                break
            chain.append(nearest)
        pairs[step] = kept, joined = sorted((chain.pop(), chain.pop()))
        cost, both = costs[kept, joined], weights[kept] + weights[joined]
        # Rounding must not put a merge before those that it builds on.
        heights[step] = reached[kept] = max(cost, reached[kept], reached[joined])
        row = (weights + weights[kept]) * costs[kept] + (weights + weights[joined]) * costs[joined]
        costs[kept] = costs[:, kept] = (row - weights * cost) / (weights + both)
        costs[joined] = costs[:, joined] = np.inf
        weights[kept] = both
        chain = chain or [0]
    order = np.argsort(heights, kind="stable")
    return Dendrogram(pairs[order], heights[order])

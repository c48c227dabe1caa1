"""A model's clusters, inside which cells are cut so that none of them straddles two."""

from dataclasses import dataclass

import numpy as np

from ksharp.core.arrays import Float64s, Floats, Mask, Rng
from ksharp.core.kernels.index import CenterIndex
from ksharp.core.kernels.loops import Nearest, sums
from ksharp.core.params import Params
from ksharp.core.space import Metric

# A model is young until it has seen so many chunks, and this many vectors for each cluster.
_YOUNG_CHUNKS, _YOUNG_ROWS_PER_CLUSTER = 2, 128
# The least chance that a familiar cluster is cut all the same. More keeps a long stream's
# borders freer to move, and takes more time and cells.
_LEAST_CUT_SHARE = 0.125
# A cluster is familiar if its part of a chunk has at most so many times the usual weight, and the
# usual error for that weight. Less notices a fainter change, and cuts more clusters by chance.
_FAMILIAR_WEIGHT, _FAMILIAR_ERROR = 1.35, 1.06
_MOST_CAREFUL_CENTERS = 2048  # past which only a route is affordable


@dataclass(frozen=True, eq=False)
class Guide:
    """Any guide, however stale, gives a valid summary. A good one gives a cheaper result."""

    index: CenterIndex
    # Each cluster's weight and squared error, over the vectors that the centers were solved for.
    weights: Float64s
    errors: Float64s

    @staticmethod
    def of(centers: Floats, weights: Float64s, costs: Float64s, metric: Metric) -> "Guide":
        errors = 2 * costs if metric == "cosine" else costs
        return Guide(CenterIndex(centers), weights, errors)

    @property
    def centers(self) -> Float64s:
        return self.index.centers

    def assign(self, points: Floats, *, carefully: bool) -> Nearest:
        careful = carefully and len(self.weights) <= _MOST_CAREFUL_CENTERS
        labels, distances = (self.index.rank if careful else self.index.route)(points, 1)
        return Nearest(labels[:, 0], distances[:, 0])

    def left_whole(self, at: Nearest, weights: Float64s, params: Params, rng: Rng) -> Mask:
        """The clusters whose part of a chunk may be one cell, as it holds nothing new.

        A young model needs them all cut. An outlier, a new group or a surge shows in a cluster's
        error or weight, which has it cut at any age. Trimming takes whole cells, so under it all
        are cut.
        """
        if params.trim:
            return np.zeros(len(self.errors), bool)
        young_rows = max(_YOUNG_CHUNKS * params.chunk_size, _YOUNG_ROWS_PER_CLUSTER * params.max_k)
        chunk_share = float(weights.sum() / self.weights.sum())
        cut_share = max(_LEAST_CUT_SHARE, chunk_share * young_rows / len(weights))
        count = len(self.weights)
        totals, errors = (sums(at.labels, one, count) for one in (weights, weights * at.distances))
        familiar = totals <= _FAMILIAR_WEIGHT * chunk_share * self.weights
        familiar &= errors * self.weights <= _FAMILIAR_ERROR * totals * self.errors
        return familiar & (rng.random(count) >= cut_share)

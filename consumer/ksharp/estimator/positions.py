"""Where each cluster stands in the estimator's arrays.

scikit-learn's tools take a label for a position, and BERTopic takes it to last from batch to batch.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from ksharp.core.arrays import Float64s, Ints
from ksharp.core.kernels.index import CenterIndex
from ksharp.core.model.result import Result

# Pairing takes cubic time, so more new clusters than this take the free positions in order.
_MOST_PAIRED = 1024


@dataclass(frozen=True, eq=False)
class Positions:
    result: Result
    order: Ints  # for each position, the cluster's index in the result

    @property
    def centers(self) -> Float64s:
        return self.result.centers[self.order]

    @cached_property
    def index(self) -> CenterIndex:
        return CenterIndex(self.centers)

    @property
    def ids(self) -> Ints:
        return self.result.ids[self.order]


def place(result: Result, last: Positions | None) -> Positions:
    """A cluster keeps its position, and a new one takes that of the nearest one to retire."""
    count = len(result.ids)
    order = np.full(count, -1)
    if last is not None:
        last_ids = last.ids[:count]
        _, kept, indices = np.intersect1d(last_ids, result.ids, return_indices=True)
        order[kept] = indices
        free, new = np.flatnonzero(order[: len(last_ids)] < 0), np.setdiff1d(range(count), order)
        if 0 < len(free) <= len(new) <= _MOST_PAIRED:
            rows, columns = linear_sum_assignment(cdist(last.centers[free], result.centers[new]))
            order[free[rows]] = new[columns]
    order[order < 0] = np.setdiff1d(range(count), order)
    return Positions(result, order)

"""Labels vectors by a model's published centers: cluster, distance and outlier score."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ksharp.core.arrays import Float64s, Floats, Ints
from ksharp.core.kernels.nearest import nearest
from ksharp.core.points import DEFAULT_MODEL, Points
from ksharp.core.space import Metric, Space

# A spread below this share of a center's length is rounding, not a measure of the cluster.
_LEAST_RELATIVE_SPREAD = 1e-12
_LEAST_SPREAD = 1e-30


@dataclass(frozen=True, eq=False)
class Centers:
    model: str
    version: int
    count: int
    space: Space
    ids: Ints  # (k,)
    centers: Float64s  # (k, dim), in the clustering space
    spreads: Float64s  # (k,), each cluster's root mean square distance; positive

    def assign(self, vectors: Floats) -> tuple[Ints, Float64s, Float64s]:
        """Ids, distances and outlier scores of vectors that have passed `space.admit`.

        A distance is Euclidean, or 1 - cosine. A score is the Euclidean distance in spreads.
        """
        labels, squared = nearest(vectors, self.centers)
        lengths = np.sqrt(squared)
        distances = squared / 2 if self.space.metric == "cosine" else lengths
        return self.ids[labels], distances, lengths / self.spreads[labels]


def cluster_spreads(
    centers: Float64s, weights: Float64s, costs: Float64s, metric: Metric
) -> Float64s:
    """A cluster of equal vectors has no spread of its own, and takes the whole model's."""
    least = _LEAST_SPREAD + _LEAST_RELATIVE_SPREAD * np.linalg.norm(centers, axis=1)
    with np.errstate(over="ignore", invalid="ignore"):
        errors = costs * (2 if metric == "cosine" else 1)
        own, overall = np.sqrt(errors / weights), np.sqrt(errors.sum() / weights.sum())
    spreads: Float64s = np.where(own > least, own, np.fmax(overall, least))
    return spreads


class Label(NamedTuple):
    """Either `cluster` or `reason` is None."""

    row: int | None = None  # None for a whole record
    model: str | None = None
    version: int | None = None
    cluster: int | None = None
    distance: float | None = None
    outlier_score: float | None = None
    reason: str | None = None


def label_points(
    points: Points, rows: Sequence[int | None], models: Mapping[str, Centers]
) -> list[Label]:
    """Each point's label, in order. `rows` says where each lies in its record."""
    labels = [Label()] * len(points)
    for model, members in members_by_model(points).items():
        if centers := models.get(model):
            answers = (column.tolist() for column in centers.assign(points.vectors[members]))
            for member, *answer in zip(members, *answers, strict=True):
                labels[member] = Label(rows[member], model, centers.version, *answer)
        else:
            for member in members:
                labels[member] = Label(rows[member], model, reason="no_model")
    return labels


def members_by_model(points: Points) -> dict[str, list[int]]:
    names = [DEFAULT_MODEL] * len(points) if points.models is None else points.models.tolist()
    members = defaultdict(list)
    for index, name in enumerate(names):
        members[name].append(index)
    return members

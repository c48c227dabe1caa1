"""Labels vectors by a model's centers: cluster, distance, outlier score, percentile and why."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from ksharp.core.arrays import Float64s, Floats, Ints
from ksharp.core.kernels.index import CenterIndex
from ksharp.core.model.labels import Cause, Labels, repeated
from ksharp.core.model.outliers import Scorer
from ksharp.core.model.percentiles import Calibration
from ksharp.core.model.result import Result
from ksharp.core.points import DEFAULT_MODEL, Points
from ksharp.core.space import Space, dimension_names

# A label says why from this percentile up, or from this score while there is no percentile.
WHY_PERCENTILE = 99.0
_WHY_SCORE = 2.0
_CAUSES = 3
_NAME_CHARACTERS = 100  # keeps a label small


@dataclass(frozen=True, eq=False)
class Centers:
    """All that labelling needs of a result. Vectors must have been admitted to its space."""

    model: str
    version: int
    count: int
    space: Space
    ids: Ints  # (k,)
    centers: Float64s  # (k, dim), in the clustering space
    weights: Float64s  # (k,)
    costs: Float64s  # (k,)
    calibration: Calibration | None = None
    columns: tuple[str, ...] = ()
    names: Mapping[int, str] = field(default_factory=dict)  # by id

    @classmethod
    def of(cls, result: Result, space: Space) -> Self:
        clusters = result.ids, result.centers, result.weights, result.costs
        scoring = result.calibration, result.columns
        return cls(result.model, result.version, result.count, space, *clusters, *scoring)

    def predict(self, vectors: Floats) -> Ints:
        """The id of each vector's nearest cluster."""
        return self.ids[self._index.nearest(vectors)[0]]

    def assign(self, vectors: Floats) -> tuple[Ints, Float64s, Float64s]:
        """Ids, distances and outlier scores. A distance is Euclidean, or 1 - cosine."""
        nearest, squared = self._index.nearest(vectors)
        distances = squared / 2 if self.space.metric == "cosine" else np.sqrt(squared)
        return self.ids[nearest], distances, self._scorer.scores(vectors, nearest)

    def labels(self, vectors: Floats, why_percentile: float = WHY_PERCENTILE) -> Labels:
        """They say why from the 99th percentile up, or from `why_percentile` if that is lower."""
        ids, distances, scores = self.assign(vectors)
        if self.calibration:
            ranks = self.calibration.rank(scores)
            unusual = np.flatnonzero(ranks >= min(why_percentile, WHY_PERCENTILE))
        else:
            ranks, unusual = np.full(len(ids), np.nan), np.flatnonzero(scores >= _WHY_SCORE)
        whys, reasons = repeated(None, len(ids)), repeated(None, len(ids))
        if len(unusual):
            whys[unusual] = np.fromiter(self._why(vectors[unusual]), object, len(unusual))
        models, versions = repeated(self.model, len(ids)), np.full(len(ids), self.version)
        names = np.fromiter(map(self.names.get, ids.tolist()), object, len(ids))
        rest = ranks, whys, reasons, np.full(len(ids), -1)
        return Labels(models, versions, ids, names, distances, scores, *rest)

    def _why(self, vectors: Floats) -> list[list[Cause]]:
        expected, shares = self._scorer.explain(vectors)
        values = self.space.original_units(vectors.astype(np.float64))
        expected = self.space.original_units(expected)
        return [
            [
                Cause(
                    self._names[at],
                    float(f"{values[row, at]:.15g}"),  # without the error of scaling and back
                    float(f"{expected[row, at]:.7g}"),
                    round(float(shares[row, at]), 3),
                )
                for at in largest
            ]
            for row, largest in enumerate(np.argsort(-shares, kind="stable")[:, :_CAUSES].tolist())
        ]

    @cached_property
    def _index(self) -> CenterIndex:
        return CenterIndex(self.centers)

    @cached_property
    def _scorer(self) -> Scorer:
        errors = self.costs * (2 if self.space.metric == "cosine" else 1)
        return Scorer(self.centers, self.weights, errors / self.weights)

    @cached_property
    def _names(self) -> list[str]:
        names = dimension_names(self.space.dim, self.columns)
        return [name[:_NAME_CHARACTERS].encode(errors="replace").decode() for name in names]


def label_points(
    points: Points, models: Mapping[str, Centers], why_percentile: float = WHY_PERCENTILE
) -> Labels:
    """Each point's label, in order."""
    if points.models is None and (centers := models.get(DEFAULT_MODEL)):
        return centers.labels(points.vectors, why_percentile).dated(points.times_ms)
    if not (members := points.rows_by_model()):
        return Labels.missing(0, None)
    parts = [
        centers.labels(points.vectors[rows], why_percentile)
        if (centers := models.get(model))
        else Labels.missing(len(rows), "no_model", model)
        for model, rows in members.items()
    ]
    places = np.empty(len(points), np.int64)
    places[np.concatenate(list(members.values()))] = np.arange(len(points))
    return Labels.concatenate(parts)[places].dated(points.times_ms)

"""Labels vectors by a model's centers: cluster, distance, outlier score, percentile and why."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ksharp.core.arrays import Float64s, Floats, Ints
from ksharp.core.deferred import objects
from ksharp.core.kernels.index import CenterIndex
from ksharp.core.model.labels import Cause, Labels, repeated
from ksharp.core.model.outliers import Scorer
from ksharp.core.model.percentiles import Calibration
from ksharp.core.model.ranges import Ranges
from ksharp.core.model.result import Result
from ksharp.core.model.rounding import significant
from ksharp.core.model.source_scores import Gaps, SourceScorer
from ksharp.core.points import DEFAULT_MODEL, Points
from ksharp.core.space import Space, dimension_names

# A label says why from this percentile up, or from this score while there is no percentile.
WHY_PERCENTILE = 99.0
_WHY_SCORE = 2.0
# A field that is far outside its range scores as this percentile does, or as this without any.
_ESCAPE_PERCENTILE = 99.99
_ESCAPE_SCORE = 3.0
# Beside a baseline, the clusters' score counts to this power, and up to this percentile. More
# catches more of what is odd for the fleet, and more often flags a source that is merely unusual.
_FLEET_POWER, _FLEET_PERCENTILE = 0.25, 99.0
_CAUSES = 3
_NAME_CHARACTERS = 100  # keeps a label small
_TINY = 1e-30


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
    ranges: Ranges | None = None
    # With both, a reading that has a baseline is judged against that too.
    source_calibration: Calibration | None = None
    source_scorer: SourceScorer | None = None

    @classmethod
    def of(cls, result: Result, space: Space) -> Self:
        clusters = result.ids, result.centers, result.weights, result.costs
        scoring = result.calibration, result.columns
        head = result.model, result.version, result.count, space
        return cls(*head, *clusters, *scoring, ranges=result.ranges)

    def predict(self, vectors: Floats) -> Ints:
        """The id of each vector's nearest cluster."""
        return self.ids[self._index.nearest(vectors)[0]]

    def assign(self, vectors: Floats) -> tuple[Ints, Float64s, Float64s]:
        """Ids, distances and outlier scores. A distance is Euclidean, or 1 - cosine.

        A vector with NaN for some fields is judged on the others.
        """
        whole = self._completed(vectors)
        nearest, squared = self._index.nearest(whole)
        distances = squared / 2 if self.space.metric == "cosine" else np.sqrt(squared)
        scores = self.cluster_scores(whole, nearest)
        if self.ranges:
            rows, escapes = self.ranges.escapes(vectors)
            table = self.calibration
            least = table.score_at(_ESCAPE_PERCENTILE) if table else _ESCAPE_SCORE
            scores[rows] = np.maximum(scores[rows], least * escapes.max(axis=1))
        return self.ids[nearest], distances, scores

    def cluster_scores(self, vectors: Floats, nearest: Ints) -> Float64s:
        """Outlier scores by the clusters alone. `nearest` has the index of each vector's center."""
        scores = self._scorer.scores(self._compressed(vectors), nearest)
        return scores / self.ranges.unit if self.ranges else scores

    def blended(self, scores: Float64s, gaps: Gaps) -> Float64s:
        """For the readings that have a baseline: their scores by the clusters, and by that."""
        most = self.calibration.score_at(_FLEET_PERCENTILE) if self.calibration else 1
        blended: Float64s = gaps.scores * scores.clip(1, max(most, 1)) ** _FLEET_POWER
        return blended

    def labels(
        self,
        vectors: Floats,
        why_percentile: float = WHY_PERCENTILE,
        sources: NDArray[np.object_] | None = None,
        times_ms: Ints | None = None,
    ) -> Labels:
        """They say why from the 99th percentile up, or from `why_percentile` if that is lower."""
        ids, distances, scores = self.assign(vectors)
        least = min(why_percentile, WHY_PERCENTILE)
        ranks = self.calibration.rank(scores) if self.calibration else np.full(len(ids), np.nan)
        unusual = ranks >= least if self.calibration else scores >= _WHY_SCORE
        whys, reasons = repeated(None, len(ids)), repeated(None, len(ids))
        if sources is not None and self.source_scorer and self.source_calibration:
            gaps = self.source_scorer.gaps(vectors, sources.tolist(), times_ms)
            scores[gaps.rows] = self.blended(scores[gaps.rows], gaps)
            ranks[gaps.rows] = self.source_calibration.rank(scores[gaps.rows])
            unusual[gaps.rows] = False
            odd = ranks[gaps.rows] >= least
            causes = self._causes(vectors[gaps.rows[odd]], gaps.expected[odd], gaps.losses[odd])
            whys[gaps.rows[odd]] = objects(causes)
        if unusual.any():
            whys[unusual] = objects(self._why(vectors[unusual]))
        models, versions = repeated(self.model, len(ids)), np.full(len(ids), self.version)
        names = np.fromiter(map(self.names.get, ids.tolist()), object, len(ids))
        rest = ranks, whys, reasons, np.full(len(ids), -1)
        named = None if sources is None else np.where(sources == "", np.array(None), sources)
        return Labels(models, versions, ids, names, distances, scores, *rest, named)

    def _why(self, vectors: Floats) -> list[list[Cause]]:
        places, losses = self._scorer.explain(self._compressed(self._completed(vectors)))
        losses[np.isnan(vectors)] = 0
        if self.ranges:  # A field that is outside its range outweighs all that are not.
            rows, escapes = self.ranges.escapes(vectors)
            losses[rows] += escapes * losses[rows].sum(axis=1, keepdims=True).clip(min=_TINY)
        return self._causes(vectors, self.centers[places], losses)

    def _causes(self, vectors: Floats, expected: Floats, losses: Floats) -> list[list[Cause]]:
        shares = losses / losses.sum(axis=1, keepdims=True).clip(min=_TINY)
        fields = _greatest(np.where(np.isnan(vectors), -1, shares), _CAUSES)
        scales = self.space.original_units(np.ones(self.space.dim))[fields]
        picked = np.arange(len(fields))[:, None], fields
        columns = (
            self._names[fields],
            significant(vectors[picked] * scales, 15),  # without the error of scaling and back
            significant(expected[picked] * scales, 7),
            shares[picked].round(3),
        )
        causes = list(map(Cause, *(column.ravel().tolist() for column in columns)))
        starts = np.arange(len(fields)) * fields.shape[1]
        ends = starts + (~np.isnan(columns[1])).sum(axis=1)  # A missing field comes last.
        return [causes[at:end] for at, end in zip(starts.tolist(), ends.tolist(), strict=True)]

    def _completed(self, vectors: Floats) -> Floats:
        """With each missing field taken from the center that is nearest in the other fields."""
        if self.space.metric == "cosine" or not np.isnan(np.vdot(vectors, vectors)):
            return vectors
        rows = np.flatnonzero(np.isnan(vectors).any(axis=1))
        origin = self.centers[self.weights.argmax()]  # Far from it, products would lose the gaps.
        present, centers = ~np.isnan(vectors[rows]), self.centers - origin
        known = np.where(present, vectors[rows] - origin, 0)
        nearest = (present @ (centers**2).T - 2 * known @ centers.T).argmin(axis=1)
        whole = vectors.astype(np.float64)
        whole[rows] = np.where(present, vectors[rows], self.centers[nearest])
        return whole

    def _compressed(self, vectors: Floats) -> Floats:
        return self.ranges.compressed(vectors) if self.ranges else vectors

    @cached_property
    def _index(self) -> CenterIndex:
        return CenterIndex(self.centers)

    @cached_property
    def _scorer(self) -> Scorer:
        if self.ranges and self.ranges.widths is not None:
            centers = self._compressed(self.centers).astype(np.float64)
            return Scorer(centers, self.weights, np.full(len(centers), self.ranges.variance))
        errors = self.costs * (2 if self.space.metric == "cosine" else 1)
        return Scorer(self.centers, self.weights, errors / self.weights)

    @cached_property
    def _names(self) -> NDArray[np.object_]:
        names = dimension_names(self.space.dim, self.columns)
        return objects([one[:_NAME_CHARACTERS].encode(errors="replace").decode() for one in names])


def _greatest(values: Floats, count: int) -> Ints:
    """The places of each row's greatest values, in order. It overwrites them."""
    places = np.empty((len(values), min(count, values.shape[1])), np.int64)
    for column in places.T:
        column[:] = values.argmax(axis=1)
        values[np.arange(len(values)), column] = -np.inf
    return places


def label_points(
    points: Points, models: Mapping[str, Centers], why_percentile: float = WHY_PERCENTILE
) -> Labels:
    """Each point's label, in order."""
    if points.models is None and (centers := models.get(DEFAULT_MODEL)):
        labels = centers.labels(points.vectors, why_percentile, points.sources, points.times_ms)
        return labels.dated(points.times_ms)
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

"""Labels vectors by a model's centers: cluster, distance, outlier score, percentile and why."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, compress
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ksharp.core.arrays import Float64s, Floats, Ints, Mask
from ksharp.core.deferred import objects
from ksharp.core.kernels.index import CenterIndex
from ksharp.core.model.causes import causes
from ksharp.core.model.labels import Labels, repeated
from ksharp.core.model.outliers import Scorer
from ksharp.core.model.percentiles import Calibration, as_percentiles
from ksharp.core.model.ranges import Ranges
from ksharp.core.model.result import Result
from ksharp.core.model.source_scores import Gaps, SourceScorer
from ksharp.core.points import DEFAULT_MODEL, Points
from ksharp.core.space import Space

# A label says why from this percentile up, or from this score while there is no percentile.
WHY_PERCENTILE = 99.0
_WHY_SCORE = 2.0
# A field that is far outside its range scores as this percentile does, or as this without any.
_ESCAPE_PERCENTILE = 99.99
_ESCAPE_SCORE = 3.0
# Beside a baseline, the clusters' score counts to this power, and up to this percentile. More
# catches more of what is odd for the fleet, and more often flags a source that is merely unusual.
_FLEET_POWER, _FLEET_PERCENTILE = 0.25, 99.0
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
        nearest, distances, scores = _Batch.of(self, vectors).assign()
        return self.ids[nearest], distances, scores

    def cluster_scores(self, vectors: Floats, nearest: Ints) -> Float64s:
        """Outlier scores by the clusters alone. `nearest` has the index of each vector's center."""
        return _Batch.of(self, vectors).cluster_scores(nearest)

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
        batch, least = _Batch.of(self, vectors), min(why_percentile, WHY_PERCENTILE)
        labels = batch.labels()
        unusual = batch.unusual(labels, least)
        if sources is not None and self.source_scorer and self.source_calibration:
            gaps = self.source_scorer.gaps(vectors, sources.tolist(), times_ms)
            scores = self.blended(labels.outlier_score[gaps.rows], gaps)
            ranks = self.source_calibration.rank(scores)
            labels.outlier_score[gaps.rows], labels.outlier_percentile[gaps.rows] = scores, ranks
            unusual[gaps.rows], odd = False, ranks >= least
            found = vectors[gaps.rows[odd]], gaps.expected[odd], gaps.losses[odd]
            labels.why[gaps.rows[odd]] = causes(*found, self.space, self.columns)
        batch.explain(labels, unusual)
        if sources is None:
            return labels
        return replace(labels, source=np.where(sources == "", np.array(None), sources))

    def _completed(self, vectors: Floats) -> Floats:
        """With each missing field taken from the center that is nearest in the other fields."""
        origin = self.centers[self.weights.argmax()]  # Far from it, products would lose the gaps.
        present, centers = ~np.isnan(vectors), self.centers - origin
        known = np.where(present, vectors - origin, 0)
        nearest = (present @ (centers**2).T - 2 * known @ centers.T).argmin(axis=1)
        return np.where(present, vectors, self.centers[nearest])

    @cached_property
    def _kind(self) -> Hashable:
        """Models of one kind are scored by the same steps."""
        compressed = self.ranges is not None and self.ranges.widths is not None
        return self.columns, self.calibration is None, self.ranges is None, compressed

    @cached_property
    def _index(self) -> CenterIndex:
        return CenterIndex(self.centers)

    @cached_property
    def _scorer(self) -> Scorer:
        if self.ranges and self.ranges.widths is not None:
            centers = self.ranges.compressed(self.centers).astype(np.float64)
            return Scorer(centers, self.weights, np.full(len(centers), self.ranges.variance))
        errors = self.costs * (2 if self.space.metric == "cosine" else 1)
        return Scorer(self.centers, self.weights, errors / self.weights)

    @cached_property
    def _names(self) -> NDArray[np.object_]:
        return objects(list(map(self.names.get, self.ids.tolist())))


@dataclass(frozen=True, eq=False)
class _Batch:
    """Vectors of models of one kind, sorted by model.

    Little is done model by model, so that a thousand models cost not much more than one.
    """

    models: Sequence[Centers]
    sizes: list[int]  # each one's number of vectors
    vectors: Floats

    @classmethod
    def of(cls, centers: Centers, vectors: Floats) -> Self:
        return cls([centers], [len(vectors)], vectors)

    def assign(self) -> tuple[Ints, Float64s, Float64s]:
        """The index of each vector's center in its model, its distance and its outlier score."""
        whole, space = self._whole, self.models[0].space
        found = [one._index.nearest(whole[rows]) for one, rows in self._parts]
        nearest, squared = map(np.concatenate, zip(*found, strict=True))
        scores = self.cluster_scores(nearest)
        if self._ranges and len((escaped := self._ranges.escapes(self.vectors))[0]):
            rows, escapes = escaped
            part = self._at(rows)
            tables = [one.calibration for one in part.models]
            least = [one.score_at(_ESCAPE_PERCENTILE) if one else _ESCAPE_SCORE for one in tables]
            scores[rows] = np.maximum(scores[rows], part._by_row(least) * escapes.max(axis=1))
        return nearest, squared / 2 if space.metric == "cosine" else np.sqrt(squared), scores

    def cluster_scores(self, nearest: Ints) -> Float64s:
        vectors = self._compressed
        scores = [one._scorer.scores(vectors[rows], nearest[rows]) for one, rows in self._parts]
        units = [one.ranges.unit if one.ranges else 1 for one in self.models]
        divided: Float64s = np.concatenate(scores) / self._by_row(units)
        return divided

    def labels(self) -> Labels:
        """They do not say why yet."""
        (nearest, distances, scores), count = self.assign(), len(self.vectors)
        starts = np.cumsum([0, *(len(one.ids) for one in self.models[:-1])])
        places = nearest + self._by_row(starts)
        tables = [(one.calibration, rows) for one, rows in self._parts if one.calibration]
        rarities = [table.rarities(scores[rows]) for table, rows in tables]
        return Labels(
            model=self._by_row(objects([one.model for one in self.models])),
            version=self._by_row([one.version for one in self.models]),
            cluster=np.concatenate([one.ids for one in self.models])[places],
            name=np.concatenate([one._names for one in self.models])[places],
            distance=distances,
            outlier_score=scores,
            outlier_percentile=(
                as_percentiles(np.concatenate(rarities)) if tables else np.full(count, np.nan)
            ),
            why=repeated(None, count),
            reason=repeated(None, count),
            time_ms=np.full(count, -1),
        )

    def unusual(self, labels: Labels, percentile: float) -> Mask:
        calibrated = self.models[0].calibration
        return labels.outliers(percentile) if calibrated else labels.outlier_score >= _WHY_SCORE

    def explain(self, labels: Labels, rows: Mask) -> None:
        """Have the labels of these rows say why."""
        if rows.any():
            labels.why[rows] = self._at(np.flatnonzero(rows))._why()

    def _why(self) -> NDArray[np.object_]:
        expected, losses = np.empty(self.vectors.shape), np.empty(self.vectors.shape)
        for one, part in self._parts:
            places, losses[part] = one._scorer.explain(self._compressed[part])
            expected[part] = one.centers[places]
        losses[np.isnan(self.vectors)] = 0
        if self._ranges:  # A field that is outside its range outweighs all that are not.
            rows, escapes = self._ranges.escapes(self.vectors)
            losses[rows] += escapes * losses[rows].sum(axis=1, keepdims=True).clip(min=_TINY)
        return causes(self.vectors, expected, losses, self.models[0].space, self.models[0].columns)

    def _at(self, rows: Ints) -> "_Batch":
        """For ascending rows."""
        sizes = np.diff(rows.searchsorted(np.cumsum(self.sizes)), prepend=0)
        models = list(compress(self.models, sizes.tolist()))
        return _Batch(models, sizes[sizes > 0].tolist(), self.vectors[rows])

    def _by_row(self, values: ArrayLike) -> NDArray[Any]:
        return np.repeat(values, self.sizes, axis=0)

    @cached_property
    def _parts(self) -> list[tuple[Centers, slice]]:
        edges = list(accumulate(self.sizes, initial=0))
        return list(zip(self.models, map(slice, edges, edges[1:]), strict=True))

    @cached_property
    def _ranges(self) -> Ranges | None:
        each = [one.ranges for one in self.models if one.ranges]
        return Ranges.by_row(each, self.sizes) if each else None

    @cached_property
    def _whole(self) -> Floats:
        vectors = self.vectors
        if self.models[0].space.metric == "cosine" or not np.isnan(np.vdot(vectors, vectors)):
            return vectors
        # The type is kept, or one row's gap would change how the others are rounded.
        rows, whole = np.flatnonzero(np.isnan(vectors).any(axis=1)), vectors.copy()
        partial = self._at(rows)
        for one, part in partial._parts:
            whole[rows[part]] = one._completed(partial.vectors[part])
        return whole

    @cached_property
    def _compressed(self) -> Floats:
        return self._ranges.compressed(self._whole) if self._ranges else self._whole


def label_points(
    points: Points, models: Mapping[str, Centers], why_percentile: float = WHY_PERCENTILE
) -> Labels:
    """Each point's label, in order."""
    if points.models is None and (centers := models.get(DEFAULT_MODEL)):
        labels = centers.labels(points.vectors, why_percentile, points.sources, points.times_ms)
        return labels.dated(points.times_ms)
    if not (members := points.rows_by_model()):
        return Labels.missing(0, None)
    kinds: dict[Hashable, list[str]] = defaultdict(list)
    for model in members:
        kinds[models[model]._kind if model in models else None].append(model)
    parts, order = [], []
    for kind, names in kinds.items():
        order.append(rows := np.concatenate([members[name] for name in names]))
        sizes = [len(members[name]) for name in names]
        if kind is None:
            unknown = Labels.missing(len(rows), "no_model")
            parts.append(replace(unknown, model=objects(names).repeat(sizes)))
            continue
        batch = _Batch([models[name] for name in names], sizes, points.vectors[rows])
        parts.append(labels := batch.labels())
        batch.explain(labels, batch.unusual(labels, min(why_percentile, WHY_PERCENTILE)))
    places = np.empty(len(points), np.int64)
    places[np.concatenate(order)] = np.arange(len(points))
    return Labels.concatenate(parts)[places].dated(points.times_ms)

"""The centers document: one model's result as users read it."""

from collections.abc import Collection
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import UNSET, Meta, Struct, UnsetType, field
from msgspec.structs import asdict

from ksharp.core.model.choice import Verdict
from ksharp.core.model.names import ClusterName, by_id, phrase
from ksharp.core.model.percentiles import Calibration
from ksharp.core.model.result import Result
from ksharp.core.model.scoring import Centers
from ksharp.core.model.source_scores import SourceScorer
from ksharp.core.sample.profiles import Example, Profile
from ksharp.core.space import Embedding, Metric, Space
from ksharp.core.spec import Spec
from ksharp.limits import MAX_DIM, MAX_K
from ksharp.stored.baselines import BaselinePart, join_parts
from ksharp.stored.cells import MOST_COORDINATE
from ksharp.stored.codec import (
    AboveZero,
    Count,
    Dim,
    ModelName,
    NonNegative,
    Positive,
    TimeMs,
    Unreadable,
    UpToMaxK,
    Versioned,
    bounded,
    from_builtins,
    reading,
)
from ksharp.stored.ranges import FieldRanges, pack_ranges, unpack_ranges
from ksharp.stored.tally import Omissions, Tally

SCHEMA = 1

_MOST_VARIANCE = 4 * MAX_DIM * MOST_COORDINATE**2


class Cluster(Struct):
    id: Count
    center: list[float]  # In the original units
    weight: AboveZero
    cost: NonNegative
    # When the id was born: in event time, or without any by the merger's clock
    first_seen_ms: TimeMs | None = None
    recent_share: NonNegative | UnsetType = UNSET  # Its share of the recent records
    keywords: list[str] | UnsetType = UNSET  # Best first
    examples: list[Example] | UnsetType = UNSET  # Best first
    name: ClusterName = ""  # Its keywords in a phrase, or the name that `ksharp name` gave it
    name_given: bool | UnsetType = UNSET  # True if `ksharp name` gave it
    theme: Count | UnsetType = UNSET  # The id of its theme
    # Only if it is mostly copies of one message: their fraction of its sampled records
    copies: Annotated[float, Meta(gt=0, le=1)] | UnsetType = UNSET


class Theme(Struct):
    """A group of related clusters. Its id lasts as a cluster's does."""

    id: Count
    name: ClusterName
    keywords: list[str]
    clusters: list[Count]  # Their ids


class EmergingGroup(Struct):
    """Recent records that resemble one another and little that came before."""

    center: list[float]
    count: Count  # Its recent records, estimated from the sample
    first_seen_ms: TimeMs | None  # The time of its oldest sampled record
    keywords: list[str]
    examples: list[Example]
    name: ClusterName = ""  # Its keywords in a phrase, if it has any
    id: Count | None = None  # It stays the same from version to version. It is no cluster's id
    cluster: Count | None = None  # The cluster that it has become, if any


Group = Cluster | EmergingGroup


class Window(Struct):
    start_ms: TimeMs
    end_ms: TimeMs  # Exclusive


class Drift(Struct):
    center_shift: NonNegative | None = None
    fit_ratio: NonNegative | None = None
    change_point_ms: TimeMs | UnsetType = UNSET  # When the fit ratio last rose suddenly
    # Today's cost under the pinned or --init centers, over that under the live ones
    staleness: NonNegative | UnsetType = UNSET
    imbalance: NonNegative | UnsetType = UNSET  # Of those centers' clusters: 1 if all weigh alike
    live_imbalance: NonNegative | UnsetType = UNSET


class Percentile(Struct):
    percentile: Annotated[float, Meta(ge=0, lt=100)]
    score: NonNegative


class SourceBaselines(Struct):
    """Under --baseline-by."""

    by: str | None  # What names a reading's source
    sources: Count
    # As in the document, for readings that have a baseline. Null while there are too few
    outlier_percentiles: list[Percentile] | None
    time_column: str | UnsetType = UNSET  # Of the files that ksharp fit read
    time_column_unit: Literal["s", "ms", "us", "ns"] | UnsetType = UNSET
    # Only in a saved document. On NAME.centers they are records of their own
    parts: list[BaselinePart] | UnsetType = UNSET


class Document(Versioned, kw_only=True):
    """JSON on NAME.centers, under the key MODEL or MODEL/PART. See docs/reference/centers.md."""

    NEWEST = SCHEMA
    model: ModelName
    version: Count  # Rises with each result of this model. A pin brings back an earlier one
    made_ms: TimeMs | UnsetType = UNSET  # Absent from ksharp fit
    pinned_ms: TimeMs | UnsetType = UNSET  # When ksharp pin put this document in use
    k: Count = 0  # The number of clusters asked for, or chosen by -k auto
    max_k: UpToMaxK | UnsetType = UNSET  # Only under -k auto
    # Only under -k auto: whether k stands out, and whether a higher --max-k might score better
    k_verdict: Verdict | UnsetType = UNSET
    # How well the clusters are separated, from -1 to 1. Null without two clusters and a sample
    silhouette: Annotated[float, Meta(ge=-1, le=1)] | None = None
    dim: Dim
    metric: Metric
    scales: list[AboveZero] | UnsetType = UNSET
    embed: str | UnsetType = UNSET  # The model that made the vectors, as NAME@DIGEST
    columns: list[str] | UnsetType = UNSET  # The names of the dimensions
    count: Count  # Vectors accepted so far
    weight: NonNegative = 0.0  # Their weight after forgetting
    cost_bound: NonNegative = 0.0  # An upper bound on their cost
    trimmed_weight: NonNegative = 0.0  # Left out of the clusters, the weight and the bound
    rejected: Count = 0  # Input records that were refused, in the whole pipeline
    skipped: Count = 0  # Tombstones, deletes, and records that --where does not match
    missed: Count = 0  # Input offsets deleted before a worker read them
    excess_vectors: Count = 0  # Vectors of models past --max-models
    skipped_summaries: Count = 0  # Unreadable summaries passed over on request
    missed_summary_offsets: Count = 0  # Summaries deleted before the merger read them
    gap_offsets: Count = 0  # Input offsets in no summary
    overlap_offsets: Count = 0  # Input offsets in more than one summary
    time_ms: TimeMs | UnsetType = UNSET  # The model's newest event time
    half_life_ms: Positive | UnsetType = UNSET
    window: Window | UnsetType = UNSET
    drift: Drift = field(default_factory=Drift)
    # The outlier score at some percentiles of the model's data. Null while there is too little
    outlier_percentiles: list[Percentile] | None = None
    ranges: FieldRanges | UnsetType = UNSET  # What outlier scores need to know of each field
    baselines: SourceBaselines | UnsetType = UNSET
    born: list[Count] = field(default_factory=list)
    retired: list[Count] = field(default_factory=list)
    recent_records: Count | UnsetType = UNSET  # How many sampled records recent shares rest on
    emerging: list[EmergingGroup] = field(default_factory=list)  # The surest first
    themes: list[Theme] = field(default_factory=list)  # Only past 20 clusters
    part: Count | UnsetType = UNSET  # From 0. Only on a document that is split
    parts: UpToMaxK | UnsetType = UNSET
    clusters: list[Cluster]

    @property
    def has_examples(self) -> bool:
        return any(cluster.examples for cluster in self.clusters)

    @property
    def pinned(self) -> bool:
        return self.pinned_ms is not UNSET

    def as_dict(self) -> dict[str, Any]:
        plain: dict[str, Any] = msgspec.to_builtins(self)
        return plain

    @staticmethod
    def from_dict(plain: object) -> "Document":
        with reading("The centers document"):
            return from_builtins(plain, Document)


def to_document(
    result: Result, spec: Spec, made_ms: int | UnsetType = UNSET, omissions: Tally | None = None
) -> Document:
    space, forgetting, description = spec.space, spec.forgetting, result.description
    window = forgetting.window_at(result.time_ms)
    return Document(
        SCHEMA,
        model=result.model,
        version=result.version,
        made_ms=made_ms,
        k=result.k,
        max_k=result.choice.max_k if result.choice else UNSET,
        k_verdict=result.choice.verdict if result.choice else UNSET,
        silhouette=result.silhouette,
        dim=space.dim,
        metric=space.metric,
        scales=list(space.scales or ()) or UNSET,
        embed=str(space.embedding or "") or UNSET,
        columns=list(result.columns) or UNSET,
        count=result.count,
        weight=result.weight,
        cost_bound=result.cost_bound,
        trimmed_weight=result.trimmed_weight,
        **asdict((omissions or Tally()).to(Omissions)),
        time_ms=result.time_ms if forgetting else result.time_ms or UNSET,
        half_life_ms=forgetting.half_life_ms or UNSET,
        window=Window(*window) if window else UNSET,
        drift=_drift(result),
        outlier_percentiles=pack_calibration(result.calibration),
        ranges=pack_ranges(result.ranges),
        baselines=_baselines(result, spec),
        born=list(result.born),
        retired=list(result.retired),
        recent_records=description.recent_records or UNSET,
        emerging=[
            EmergingGroup(
                space.original_units(group.sighting.center).tolist(),
                group.count,
                group.sighting.first_seen_ms or None,
                group.profile.keywords,
                group.profile.examples,
                phrase(group.profile.keywords),
                group.sighting.id,
                result.cluster_of_group(group.sighting.id),
            )
            for group in description.emerging
        ],
        themes=_themes(result),
        clusters=_clusters(result, space),
    )


def _baselines(result: Result, spec: Spec) -> SourceBaselines | UnsetType:
    if result.fleet is None:
        return UNSET
    percentiles = pack_calibration(result.source_calibration)
    return SourceBaselines(spec.baseline_by, len(result.fleet.counts), percentiles)


def _drift(result: Result) -> Drift:
    old = result.staleness
    staleness = (old.ratio, old.imbalance, old.live_imbalance) if old else ()
    change_point_ms = result.usual.change_point_ms or UNSET
    return Drift(result.center_shift, result.fit_ratio, change_point_ms, *staleness)


def _clusters(result: Result, space: Space) -> list[Cluster]:
    columns = result.ids, space.original_units(result.centers), result.weights, result.costs
    first_seen_ms = [time_ms or None for time_ms in result.first_seen_ms.tolist()]
    clusters = list(map(Cluster, *(column.tolist() for column in columns), first_seen_ms))
    if (shares := result.description.recent_shares) is not None:
        for cluster, share in zip(clusters, shares.tolist(), strict=True):
            cluster.recent_share = float(f"{share:.4g}")
    for cluster, profile in zip(clusters, result.description.profiles or (), strict=False):
        cluster.keywords, cluster.examples = profile.keywords, profile.examples
    given, themes = by_id(result.naming.given), result.theme_by_id
    for index, (cluster, name) in enumerate(zip(clusters, result.names, strict=True)):
        cluster.name, cluster.name_given = name, cluster.id in given or UNSET
        cluster.theme = themes.get(cluster.id, UNSET)
        cluster.copies = result.description.copies.get(index, UNSET)
    return clusters


def _themes(result: Result) -> list[Theme]:
    names = by_id(result.naming.theme_names)
    themes = {
        one: Theme(one, names.get(one, f"theme {one}"), [], [])
        for one in sorted(set(result.naming.themes))
    }
    for theme, keywords in zip(themes.values(), result.description.theme_keywords, strict=False):
        theme.keywords = keywords
    for cluster_id, one in result.theme_by_id.items():
        themes[one].clusters.append(cluster_id)
    return list(themes.values())


def profile_of(group: Group) -> Profile:
    return Profile(group.keywords or [], group.examples or [], group.name)


def load_centers(document: Document) -> Centers:
    """What labelling needs of a document, after the checks that its types cannot make."""
    clusters, scales, baselines = document.clusters, document.scales, document.baselines
    with reading("The centers document"):
        if document.parts:
            raise Unreadable("it is one part of several, which `ksharp centers --json` joins")
        ids = [cluster.id for cluster in clusters]
        if not 1 <= len(set(ids)) == len(ids) <= MAX_K:
            raise Unreadable(f"expected 1 to {MAX_K} clusters, each with an id of its own")
        rows = [cluster.center for cluster in clusters]
        if set(map(len, rows if scales is UNSET else [*rows, scales])) != {document.dim}:
            raise Unreadable(f"expected {document.dim} numbers in each center, and in the scales")
        weights, costs = np.array([(cluster.weight, cluster.cost) for cluster in clusters]).T.copy()
        with np.errstate(over="ignore"):
            centers = bounded(np.array(rows) / np.array(scales or 1), "center", MOST_COORDINATE)
            bounded(costs / weights, "cost", _MOST_VARIANCE)
        return Centers(
            document.model,
            document.version,
            document.count,
            Space(
                document.dim,
                document.metric,
                tuple(scales) if scales else None,
                Embedding.parse(document.embed or None),
            ),
            np.array(ids, np.int64),
            centers,
            weights,
            costs,
            unpack_calibration(document.outlier_percentiles),
            tuple(document.columns or ()),
            {cluster.id: cluster.name for cluster in clusters if cluster.name},
            unpack_ranges(document.ranges, document.dim),
            unpack_calibration(baselines.outlier_percentiles) if baselines else None,
            load_baselines(baselines.parts or (), document.dim) if baselines else None,
        )


def load_baselines(parts: Collection[BaselinePart], dim: int) -> SourceScorer | None:
    with reading("The baselines"):
        return SourceScorer(join_parts(parts, dim), dim) if parts else None


def pack_calibration(calibration: Calibration | None) -> list[Percentile] | None:
    if calibration is None:
        return None
    return list(map(Percentile, calibration.percentiles.tolist(), calibration.scores.tolist()))


def unpack_calibration(steps: list[Percentile] | None) -> Calibration | None:
    if steps is None:
        return None
    table = np.array([(step.percentile, step.score) for step in steps])
    if not steps or (np.diff(table, axis=0) < 0).any():
        raise Unreadable("expected 'outlier_percentiles' in rising order")
    return Calibration(*table.T)

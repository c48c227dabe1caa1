"""The figures that a role reports with each checkpoint, for metrics and logs."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

RECENT_CHANGE_S = 3600  # for which a change point needs attention, as in its alert


class ClusterStats(NamedTuple):
    id: int
    share: float
    recent_share: float | None
    name: str = ""


class News(NamedTuple):
    """An event that an alert calls by name."""

    model: str
    event: str
    name: str


class Suspect(NamedTuple):
    """A source whose outliers come too thick to be chance."""

    source: str
    field: str  # that is most often their first cause
    outliers: int


class FleetStats(NamedTuple):
    sources: int
    excess_readings: int  # of sources past the limit
    silent_s: Mapping[str, float]  # by source, the one that fell silent last first


@dataclass(frozen=True)
class ResultStats:
    """One model's newest published result."""

    model: str
    version: int
    made_ms: int
    count: int
    weight: float
    cost_bound: float
    clusters: int
    center_shift: float | None = None
    fit_ratio: float | None = None
    change_point_s: float | None = None
    staleness: float | None = None
    imbalance: float | None = None
    stale: bool | None = None
    silhouette: float | None = None
    at_max_k: bool | None = None  # only under -k auto
    emerging: int = 0  # groups
    heaviest: Sequence[ClusterStats] = ()
    fleet: FleetStats | None = None


@dataclass(frozen=True)
class MergerStats:
    """Gauges. None leaves one as it is."""

    results: Sequence[ResultStats] = ()
    news: Mapping[News, int] = field(default_factory=dict)  # since the last, with times in ms
    state_bytes: int | None = None
    state_cells: int | None = None
    models: int | None = None
    waiting_models: int | None = None
    pinned_models: int | None = None
    history_bytes: int | None = None
    model_names: Container[str] | None = None
    gap_offsets: int | None = None
    overlap_offsets: int | None = None


@dataclass(frozen=True)
class Report:
    """Increments, which are counted only once their checkpoint is committed."""

    # Input records by outcome: accepted, rejected, skipped, missed, labelled, unlabelled.
    records: Mapping[str, int] = field(default_factory=dict)
    rejects: Mapping[str, int] = field(default_factory=dict)  # by reason
    vectors: int = 0
    events: Mapping[str, int] = field(default_factory=dict)  # by kind
    outliers: int = 0
    expected_outliers: float = 0.0  # of as many labels on a steady stream
    suspects: Sequence[Suspect] = ()
    merger: MergerStats = field(default_factory=MergerStats)

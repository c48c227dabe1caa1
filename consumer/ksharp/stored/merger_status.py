"""The merger's short report on itself. It lies in the progress topic, which is quick to read."""

from msgspec import UNSET, Struct, UnsetType, field
from msgspec.structs import asdict

from ksharp.core.model.choice import Verdict
from ksharp.core.model.staleness import Staleness
from ksharp.stored.codec import Count, ModelName, NonNegative, TimeMs
from ksharp.stored.commands import Answer
from ksharp.stored.tally import Omissions

# Of pins, groups, sources or paths. More would not fit the smallest record that a topic may have.
MOST_LISTED = 5


class ResultStatus(Struct, omit_defaults=True):
    model: ModelName
    version: Count
    made_ms: TimeMs
    count: Count
    clusters: Count
    center_shift: NonNegative | None
    fit_ratio: NonNegative | None
    change_point_ms: TimeMs | None = None
    staleness: Staleness | None = None
    k_verdict: Verdict | None = None  # Only under -k auto


class PinStatus(Struct):
    model: ModelName
    version: Count
    since_ms: TimeMs


class GroupStatus(Struct):
    """An emerging group."""

    model: ModelName
    count: Count
    first_seen_ms: TimeMs
    caption: str


class SilentSource(Struct):
    source: ModelName
    silent_ms: Count  # In event time


class FleetStatus(Struct):
    """Under --baseline-by."""

    sources: Count
    excess_readings: Count  # Of sources past the limit
    silent: Count  # Sources, of which `latest_silent` lists those that fell silent last
    latest_silent: list[SilentSource]


class MergerStatus(Struct):
    """JSON: part of the record under the key `merged` on NAME.progress."""

    offset: Count  # Of the next summary
    count: Count  # Vectors, over all results
    omissions: Omissions
    newest: ResultStatus | None
    worst_fit: ResultStatus | None  # Among the recent results of other models
    pinned: Count  # Models, of which `pins` lists the first
    pins: list[PinStatus]
    emerging: list[GroupStatus]  # The largest
    answers: list[Answer]  # To the last commands
    lost_ms: dict[str, TimeMs] = field(default_factory=dict)  # When each kind of loss last grew
    waiting: Count = 0  # Models with vectors that are in no result yet, for lack of time
    waiting_since_ms: TimeMs | None = None  # Of the one that has waited longest
    stalest: ResultStatus | None = None  # Among the other models
    scored: Count | None = None  # Models that have outlier percentiles
    fleet: FleetStatus | UnsetType = UNSET

    def losses(self) -> dict[str, int]:
        """The omissions that have occurred and are not a record's own fault."""
        counts = asdict(self.omissions) | {"rejected": 0, "skipped": 0}
        return {name: count for name, count in counts.items() if count}

"""One model as an entry of the merger's state. Its blocks are entries of their own."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from msgspec import UNSET, Struct, UnsetType, field
from msgspec.structs import astuple

from ksharp.core.fleet.baselines import HourTable
from ksharp.core.model.model import Model
from ksharp.core.model.spikes import Announced
from ksharp.core.reduce.levels import Levels
from ksharp.core.sample.profiles import Profile
from ksharp.core.sample.reservoir import Reservoir
from ksharp.core.sample.rows import Sample
from ksharp.core.sample.sightings import Sighting
from ksharp.core.spec import Spec
from ksharp.core.summary import Summary
from ksharp.stored.baselines import StoredFleet, pack_fleet, unpack_fleet
from ksharp.stored.cells import MOST_COORDINATE
from ksharp.stored.codec import (
    Count,
    ModelName,
    NonNegative,
    TimeMs,
    Unreadable,
    UpToMaxK,
    array,
    binary,
    from_json,
)
from ksharp.stored.merger_status import GroupStatus
from ksharp.stored.state.result import StoredResult, pack_result, unpack_result

Block = Summary | Sample | HourTable


class RecentShare(Struct):
    id: Count
    share: NonNegative


class Publication(Struct):
    """What is kept of a model's last document. The last three fields came with schema 2."""

    made_ms: TimeMs
    parts: UpToMaxK  # The records that the model has in the centers topic
    recent_shares: list[RecentShare] = field(default_factory=list)  # Of the heaviest clusters
    emerging: list[GroupStatus] = field(default_factory=list)
    # JSON: keywords and examples by cluster id, for the event of a cluster that retires
    profiles: bytes = b""
    baseline_keys: list[bytes] | UnsetType = UNSET  # Of its baselines in the centers topic

    def last_profiles(self) -> dict[int, Profile]:
        return from_json(self.profiles or b"{}", dict[int, Profile])


class StoredPane(Struct):
    start_ms: TimeMs
    levels: list[list[Count]]  # By level, the numbers of its block/N entries


class StoredSighting(Struct):
    """An emerging group that has been announced."""

    center: bytes  # float64[dim], after scales
    first_seen_ms: TimeMs
    last_seen_ms: TimeMs
    id: Count | None = None  # Where it is absent, its place in the list


class StoredSpike(Struct):
    """A spike that has been announced."""

    cluster: Count
    start_ms: TimeMs
    end_ms: TimeMs
    next_id: Count  # The model's, at that time


class StoredModel(Struct, kw_only=True):
    """msgpack on NAME.state: an entry model/N."""

    # The large arrays come first, where they keep their places: only changed slices are written.

    given: bytes | None = None  # float64[k][dim]: the centers of --init
    result: StoredResult | None
    fleet: StoredFleet | UnsetType = UNSET  # Under --baseline-by
    model: ModelName
    # The newest event time. Weights are as of this, rounded down to 16 half-lives
    now_ms: TimeMs
    count: Count
    changed: bool  # Since the result
    panes: list[StoredPane]
    sample: list[Count] = field(default_factory=list)  # Its sample/N entries, oldest first
    sightings: list[StoredSighting] = field(default_factory=list)
    spikes: list[StoredSpike] = field(default_factory=list)
    outgrown: bool = False  # Results no longer descend from the given centers
    publication: Publication | None


def pack_model(
    model: Model, publication: Publication | None, slots: Mapping[Block, int]
) -> StoredModel:
    return StoredModel(
        given=None if model.given is None else binary(model.given),
        result=pack_result(model.result) if model.result else None,
        fleet=pack_fleet(model.fleet, slots.__getitem__) if model.fleet else UNSET,
        model=model.name,
        now_ms=model.now_ms,
        count=model.count,
        changed=model.changed,
        panes=[
            StoredPane(start_ms, [[slots[block] for block in level] for level in levels.blocks])
            for start_ms, levels in model.panes.items()
        ],
        sample=[slots[block] for block in model.reservoir.blocks],
        sightings=[
            StoredSighting(binary(one.center), one.first_seen_ms, one.last_seen_ms, one.id)
            for one in model.sightings
        ],
        spikes=[StoredSpike(*one) for one in model.spikes],
        outgrown=model.outgrown,
        publication=publication,
    )


def unpack_model(
    stored: StoredModel,
    spec: Spec,
    block_at: Callable[[int], Summary],
    sample_at: Callable[[int], Sample],
    table_at: Callable[[int], HourTable] | None = None,
) -> Model:
    if not all(any(pane.levels) for pane in stored.panes):
        raise Unreadable("expected each pane to hold a block")
    if stored.publication:
        stored.publication.last_profiles()  # Damage should show now, not when a cluster retires.
    result = unpack_result(stored.result, stored.model, spec.space) if stored.result else None
    fleet = (
        unpack_fleet(stored.fleet, spec.space.dim, table_at) if stored.fleet and table_at else None
    )
    given = None
    if result and stored.given is not None:
        dim = spec.space.dim
        k = max(1, len(stored.given) // (8 * dim)) if stored.outgrown else len(result.ids)
        given = array(stored.given, "given", (k, dim), MOST_COORDINATE)
    return Model(
        name=stored.model,
        forgetting=spec.forgetting,
        now_ms=stored.now_ms,
        count=stored.count,
        panes={
            pane.start_ms: Levels([list(map(block_at, level)) for level in pane.levels])
            for pane in stored.panes
        },
        result=result and replace(result, fleet=fleet),
        changed=stored.changed,
        reservoir=Reservoir(list(map(sample_at, stored.sample))),
        sightings=tuple(
            _unpack_sighting(one, at, spec.space.dim) for at, one in enumerate(stored.sightings)
        ),
        spikes=tuple(Announced(*astuple(one)) for one in stored.spikes),
        given=given,
        outgrown=stored.outgrown,
        fleet=fleet,
    )


def _unpack_sighting(stored: StoredSighting, place: int, dim: int) -> Sighting:
    center = array(stored.center, "center", (dim,), MOST_COORDINATE)
    number = place if stored.id is None else stored.id
    return Sighting(center, stored.first_seen_ms, stored.last_seen_ms, number)

"""One model as an entry of the merger's state. Its blocks are entries of their own."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ksharp.core.arrays import Float64s
from ksharp.core.model.matching import means
from ksharp.core.model.model import Model
from ksharp.core.model.result import Result
from ksharp.core.reduce.levels import Levels
from ksharp.core.sample.description import Sighting
from ksharp.core.sample.reservoir import Reservoir
from ksharp.core.sample.rows import Sample
from ksharp.core.solve.solver import Solution
from ksharp.core.space import Space
from ksharp.core.spec import Spec
from ksharp.core.summary import Summary
from ksharp.limits import MAX_K
from ksharp.topics.cells import MOST_COORDINATE, MOST_ERROR, MOST_WEIGHT
from ksharp.topics.centers import pack_calibration, unpack_calibration, unpack_columns
from ksharp.topics.descriptions import unpack_profiles
from ksharp.topics.fields import Fields, Unreadable, binary, naturals
from ksharp.topics.status import GroupStatus, pack_group, unpack_group

Block = Summary | Sample

_ANCHOR_STEPS = 127
# Of a cluster's standard deviation. A finer step would store noise, which does not compress.
_LEAST_ANCHOR_STEP = 0.02


@dataclass(frozen=True)
class Publication:
    """What is kept of a model's last document."""

    made_ms: int
    parts: int  # the records that the model has in the centers topic
    # For metrics and the status: those of the heaviest clusters, by id, and what is emerging.
    recent_shares: Mapping[int, float] = field(default_factory=dict)
    emerging: tuple[GroupStatus, ...] = ()
    profiles: bytes = b""  # for the event of a cluster that retires


def pack_model(
    model: Model, publication: Publication | None, slots: Mapping[Block, int]
) -> dict[str, Any]:
    """The large arrays come first. They keep their places, so only their changes are written."""
    return {
        "given": None if model.given is None else binary(model.given),
        "result": None if model.result is None else _pack_result(model.result),
        "model": model.name,
        "now_ms": model.now_ms,
        "count": model.count,
        "changed": model.changed,
        "panes": [
            {
                "start_ms": start_ms,
                "levels": [[slots[block] for block in level] for level in levels.blocks],
            }
            for start_ms, levels in model.panes.items()
        ],
        "sample": [slots[block] for block in model.reservoir.blocks],
        "sightings": [_pack_sighting(sighting) for sighting in model.sightings],
        "publication": publication and _pack_publication(publication),
    }


def unpack_model(
    packed: Fields,
    spec: Spec,
    block_at: Callable[[int], Summary],
    sample_at: Callable[[int], Sample],
) -> tuple[Model, Publication | None]:
    model = Model(
        name=packed.model_name(),
        forgetting=spec.forgetting,
        now_ms=packed.time_ms("now_ms"),
        count=packed.integer("count"),
        panes={
            pane.time_ms("start_ms"): _unpack_levels(pane, block_at)
            for pane in packed.maps("panes")
        },
        changed=packed.take("changed", bool),
    )
    if packed.has("sample"):
        model.reservoir = Reservoir([sample_at(slot) for slot in packed.integers("sample")])
        sightings = packed.maps("sightings")
        model.sightings = tuple(_unpack_sighting(one, spec.space.dim) for one in sightings)
    if not packed.has("result"):
        return model, None
    model.result = _unpack_result(packed.map("result"), model.name, spec.space)
    if packed.has("given"):
        model.given = packed.array("given", "<f8", model.result.centers.shape, MOST_COORDINATE)
    return model, _unpack_publication(packed.map("publication"))


def _pack_publication(publication: Publication) -> dict[str, Any]:
    shares = publication.recent_shares.items()
    return {
        "made_ms": publication.made_ms,
        "parts": publication.parts,
        "recent_shares": [{"id": cluster_id, "share": share} for cluster_id, share in shares],
        "emerging": [pack_group(group) for group in publication.emerging],
        "profiles": publication.profiles,
    }


def _unpack_publication(packed: Fields) -> Publication:
    made_ms, parts = packed.time_ms("made_ms"), packed.integer("parts", least=1, most=MAX_K)
    if not packed.has("profiles"):  # schema 1
        return Publication(made_ms, parts)
    shares = {one.integer("id"): one.number("share") for one in packed.maps("recent_shares")}
    unpack_profiles(profiles := packed.take("profiles", bytes))
    emerging = tuple(map(unpack_group, packed.maps("emerging")))
    return Publication(made_ms, parts, shares, emerging, profiles)


def _unpack_levels(pane: Fields, block_at: Callable[[int], Summary]) -> Levels:
    slots = [naturals(level, "levels") for level in pane.take("levels", list)]
    if not any(slots):
        raise Unreadable("expected a pane to hold a block")
    return Levels([[block_at(slot) for slot in level] for level in slots])


def _pack_sighting(sighting: Sighting) -> dict[str, Any]:
    return {
        "center": binary(sighting.center),
        "first_seen_ms": sighting.first_seen_ms,
        "last_seen_ms": sighting.last_seen_ms,
    }


def _unpack_sighting(packed: Fields, dim: int) -> Sighting:
    center = packed.array("center", "<f8", (dim,), MOST_COORDINATE)
    return Sighting(center, packed.time_ms("first_seen_ms"), packed.time_ms("last_seen_ms"))


def _pack_result(result: Result) -> dict[str, Any]:
    return {
        "centers": binary(result.centers),
        "anchors": _pack_anchors(result),
        "version": result.version,
        "k": result.k,
        "count": result.count,
        "time_ms": result.time_ms,
        "ids": result.ids.tolist(),
        "weights": binary(result.weights),
        "costs": binary(result.costs),
        "first_seen_ms": result.first_seen_ms.tolist(),
        "next_id": result.next_id,
        "born": result.born,
        "retired": result.retired,
        "center_shift": result.center_shift,
        "fit_ratio": result.fit_ratio,
        "outlier_percentiles": pack_calibration(result.calibration),
        "trimmed_weight": result.trimmed_weight,
        "columns": result.columns,
    }


def _pack_anchors(result: Result) -> dict[str, Any]:
    """In whole steps from the centers: an anchor needs few digits, and changes at every result."""
    offsets = result.anchors - result.centers
    deviations = np.sqrt(result.costs / result.weights / offsets.shape[1])
    steps = np.maximum(np.abs(offsets).max(axis=1) / _ANCHOR_STEPS, _LEAST_ANCHOR_STEP * deviations)
    counts = np.rint(offsets / np.where(steps > 0, steps, 1)[:, None])
    return {"steps": binary(steps), "counts": binary(counts, "i1")}


def _unpack_anchors(result: Fields, solution: Solution, space: Space) -> Float64s:
    if not result.has("anchors"):  # schema 1
        return means(solution, space.metric)
    packed, shape = result.map("anchors"), solution.centers.shape
    steps = packed.array("steps", "<f8", shape[:1], MOST_COORDINATE)
    counts = packed.array("counts", "i1", shape, _ANCHOR_STEPS)
    anchors: Float64s = solution.centers + steps[:, None] * counts
    return anchors


def _unpack_result(packed: Fields, model: str, space: Space) -> Result:
    ids, dim = packed.integers("ids"), space.dim
    solution = Solution(
        packed.array("centers", "<f8", (len(ids), dim), MOST_COORDINATE),
        packed.array("weights", "<f8", (len(ids),), MOST_WEIGHT),
        packed.array("costs", "<f8", (len(ids),), MOST_ERROR),
    )
    if not ids or solution.weights.min() <= 0 or solution.costs.min() < 0:
        raise Unreadable("expected a result to have clusters, each with weight and cost")
    first_seen_ms = [0] * len(ids)
    if packed.has("first_seen_ms"):
        first_seen_ms = naturals(packed.take("first_seen_ms", list), "first_seen_ms", len(ids))
    return Result(
        model=model,
        version=packed.integer("version"),
        k=packed.integer("k", least=1),
        count=packed.integer("count"),
        time_ms=packed.time_ms("time_ms"),
        ids=np.array(ids, np.int64),
        solution=solution,
        anchors=_unpack_anchors(packed, solution, space),
        first_seen_ms=np.array(first_seen_ms, np.int64),
        next_id=packed.integer("next_id", least=max(ids) + 1),
        born=tuple(packed.integers("born")),
        retired=tuple(packed.integers("retired")),
        center_shift=packed.number("center_shift") if packed.has("center_shift") else None,
        fit_ratio=packed.number("fit_ratio") if packed.has("fit_ratio") else None,
        calibration=unpack_calibration(packed),
        trimmed_weight=packed.number("trimmed_weight") if packed.has("trimmed_weight") else 0.0,
        columns=unpack_columns(packed),
    )

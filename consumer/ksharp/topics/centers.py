"""The centers topic: each model's result as a JSON document, whole or in parts."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, cast, get_args
from urllib.parse import unquote

import numpy as np
import orjson

from ksharp.core.arrays import Float64s
from ksharp.core.model.percentiles import Calibration
from ksharp.core.model.result import Result
from ksharp.core.model.scoring import Centers
from ksharp.core.sample.description import Description
from ksharp.core.space import Metric, Space
from ksharp.core.spec import Spec
from ksharp.errors import KsharpError
from ksharp.limits import MAX_DIM, MAX_K
from ksharp.runtime.records import Record
from ksharp.topics.cells import MOST_COORDINATE
from ksharp.topics.descriptions import describe_document, without_profile
from ksharp.topics.fields import Fields, Unreadable, bounded, reading
from ksharp.topics.tally import OMISSION_KEYS, Tally

SCHEMA = 1

Document = dict[str, Any]

# Room for `part`, `parts` and the key's suffix.
_NUMBERING_BYTES = 40
_MOST_VARIANCE = 4 * MAX_DIM * MOST_COORDINATE**2
_VERSION = re.compile(rb'"version": ?([0-9]{1,19})')


def to_document(
    result: Result,
    spec: Spec,
    made_ms: int,
    omissions: Tally | None = None,
    description: Description | None = None,
) -> Document:
    space = spec.space
    clusters = zip(
        result.ids.tolist(),
        space.original_units(result.centers).tolist(),
        result.weights.tolist(),
        result.costs.tolist(),
        [time_ms or None for time_ms in result.first_seen_ms.tolist()],
        strict=True,
    )
    document = {
        "schema": SCHEMA,
        "model": result.model,
        "version": result.version,
        "made_ms": made_ms,
        "k": result.k,
        "dim": space.dim,
        "metric": space.metric,
        **({} if space.scales is None else {"scales": list(space.scales)}),
        **({"columns": list(result.columns)} if result.columns else {}),
        "count": result.count,
        "weight": result.weight,
        "cost_bound": result.cost_bound,
        "trimmed_weight": result.trimmed_weight,
        **(omissions or Tally()).pack(OMISSION_KEYS),
        **_event_time(result.time_ms, spec),
        "drift": {"center_shift": result.center_shift, "fit_ratio": result.fit_ratio},
        "outlier_percentiles": pack_calibration(result.calibration),
        "born": list(result.born),
        "retired": list(result.retired),
        "clusters": [
            {
                "id": cluster_id,
                "center": center,
                "weight": weight,
                "cost": cost,
                "first_seen_ms": seen_ms,
            }
            for cluster_id, center, weight, cost, seen_ms in clusters
        ],
    }
    describe_document(document, description or Description(), space)
    return document


def part_key(model: str, part: int) -> bytes:
    name = model.replace("%", "%25").replace("/", "%2F")
    return (f"{name}/{part}" if part else name).encode()


def published_versions(records: Iterable[Record]) -> dict[str, int]:
    """Each model's newest version, in the order written. It parses and keeps no document."""
    versions: dict[str, int] = {}
    for record in records:
        if (model := _model_of(record.key())) is not None:
            versions.pop(model, None)
            if found := _VERSION.search(record.value() or b""):
                versions[model] = int(found[1])
    return versions


def _model_of(key: bytes | None) -> str | None:
    """The model whose document, or first part, has this key."""
    return None if not key or b"/" in key else unquote(key.decode(errors="replace"))


def split_document(document: Document, limit_bytes: int) -> list[tuple[bytes, bytes]]:
    """Keys and values. Each part has every field, and some of the clusters.

    What a result can do without never stops it: where a record is too small, it goes without a
    cluster's examples, an emerging group, or the columns' names.
    """
    head = {name: value for name, value in document.items() if name != "clusters"}
    if len(dump_json({"columns": head.get("columns")})) > limit_bytes // 2:
        del head["columns"]
    key = part_key(document["model"], 0)
    bare: Document = head | {"emerging": []}
    room_bytes = limit_bytes - len(key) - len(_part(bare, [])) - _NUMBERING_BYTES
    clusters = [_cluster(cluster, room_bytes) for cluster in document["clusters"]]
    # Every part repeats the groups, so they may take only half of it.
    spare_bytes = min(room_bytes // 2, room_bytes - 1 - max(map(len, clusters)))
    head["emerging"] = []
    for group in document.get("emerging", ()):
        if (size_bytes := len(dump_json(group)) + 1) <= spare_bytes:
            head["emerging"].append(group)
            spare_bytes, room_bytes = spare_bytes - size_bytes, room_bytes - size_bytes
    groups = _grouped(clusters, room_bytes)
    if len(groups) == 1:
        return [(key, _part(head, groups[0]))]
    return [
        (part_key(head["model"], part), _part(head | {"part": part, "parts": len(groups)}, group))
        for part, group in enumerate(groups)
    ]


class DocumentJoiner:
    """Whole documents from the centers topic's records, in whatever order the parts come."""

    def __init__(self) -> None:
        self._parts: dict[str, dict[int, Document]] = {}

    def add(self, key: bytes | None, value: bytes | None) -> Document | None:
        """The document that this record completes, if any."""
        if value is None:
            return None
        with reading(f"The centers record with key {key!r:.80}"):
            document = _loads(value)
            fields = Fields(document)
            fields.check_schema(SCHEMA)
            model, version = fields.model_name(), fields.integer("version")
            fields.take("clusters", list)
            if not fields.has("parts"):
                self._parts.pop(model, None)
                return document
            count = fields.integer("parts", least=1, most=MAX_K)
            held = self._parts.setdefault(model, {})
            held[fields.integer("part", most=count - 1)] = document
        if not all(part in held and held[part]["version"] == version for part in range(count)):
            return None
        del self._parts[model]
        head = {name: item for name, item in document.items() if name not in ("part", "parts")}
        return head | {"clusters": [one for part in range(count) for one in held[part]["clusters"]]}


def _event_time(time_ms: int, spec: Spec) -> Document:
    if window := spec.forgetting.window_at(time_ms):
        return {"time_ms": time_ms, "window": {"start_ms": window[0], "end_ms": window[1]}}
    if half_life_ms := spec.forgetting.half_life_ms:
        return {"time_ms": time_ms, "half_life_ms": half_life_ms}
    return {}


def _cluster(cluster: Document, room_bytes: int) -> bytes:
    whole = _dump_cluster(cluster)
    return whole if len(whole) < room_bytes else _dump_cluster(without_profile(cluster))


def _grouped(clusters: list[bytes], room_bytes: int) -> list[list[bytes]]:
    groups: list[list[bytes]] = [[]]
    used_bytes = 0
    for cluster in clusters:
        size_bytes = len(cluster) + 1
        if size_bytes > room_bytes:
            raise KsharpError(
                f"One cluster needs {size_bytes} bytes, and a record of the centers topic has "
                f"room for {room_bytes}. Raise max.message.bytes on that topic."
            )
        if used_bytes + size_bytes > room_bytes:
            groups.append([])
            used_bytes = 0
        groups[-1].append(cluster)
        used_bytes += size_bytes
    return groups


def _part(head: Document, clusters: list[bytes]) -> bytes:
    # Numbers are slow to print, so each cluster is printed once and spliced in.
    return b'%s,"clusters":[%s]}' % (dump_json(head)[:-1], b",".join(clusters))


def _dump_cluster(cluster: Document) -> bytes:
    # orjson prints numbers ten times as fast, but refuses some values of users' fields.
    center = b'"center":' + orjson.dumps(cluster["center"])
    return dump_json(cluster | {"center": 0}).replace(b'"center":0', center, 1)


def dump_json(value: Document) -> bytes:
    return json.dumps(value, separators=(",", ":"), allow_nan=False).encode()


def _loads(value: bytes) -> Document:
    try:
        document: Document = json.loads(value)
    except (ValueError, RecursionError) as error:
        raise Unreadable(f"expected JSON ({error})") from error
    return document


class DocumentFollower:
    """Whole documents, each once, though the same records may be offered again."""

    def __init__(self, removed: Callable[[str], object] = lambda _: None) -> None:
        """`removed` is told, in its turn, the name of each model that is no longer published."""
        self._removed = removed
        self._joiner = DocumentJoiner()
        self._seen: dict[int, int] = {}

    def catch_up(self, records: Iterable[Record]) -> Iterator[Document]:
        """Each model's latest document. Those that compaction has yet to drop are not parsed."""
        latest = {record.key(): record for record in records}
        return self.follow(sorted(latest.values(), key=lambda record: record.offset()))

    def follow(self, records: Iterable[Record]) -> Iterator[Document]:
        for record in records:
            if record.offset() > self._seen.get(record.partition(), -1):
                self._seen[record.partition()] = record.offset()
                if document := self._joiner.add(record.key(), record.value()):
                    yield document
                elif record.value() is None and (model := _model_of(record.key())):
                    self._removed(model)


def load_centers(document: object) -> Centers:
    with reading("The centers document"):
        fields = Fields(document)
        fields.check_schema(SCHEMA)
        if fields.has("parts"):
            raise Unreadable("it is one part of several, which `ksharp centers --json` joins")
        space = _space(fields)
        clusters = fields.maps("clusters")
        ids = [cluster.integer("id") for cluster in clusters]
        if not 1 <= len(set(ids)) == len(ids) <= MAX_K:
            raise Unreadable(f"expected 1 to {MAX_K} clusters, each with an id of its own")
        centers = np.array([_numbers(cluster, "center", space.dim) for cluster in clusters])
        with np.errstate(over="ignore"):
            centers = bounded(centers / np.array(space.scales or 1), "center", MOST_COORDINATE)
        weights = np.array([cluster.number("weight") for cluster in clusters])
        costs = np.array([cluster.number("cost") for cluster in clusters])
        if not weights.all():
            raise Unreadable("expected every cluster to have weight")
        with np.errstate(over="ignore"):
            bounded(costs / weights, "cost", _MOST_VARIANCE)
        return Centers(
            fields.model_name(),
            fields.integer("version"),
            fields.integer("count"),
            space,
            np.array(ids, np.int64),
            centers,
            weights,
            costs,
            unpack_calibration(fields),
            unpack_columns(fields),
        )


def unpack_columns(fields: Fields) -> tuple[str, ...]:
    return tuple(map(str, fields.take("columns", list))) if fields.has("columns") else ()


def pack_calibration(calibration: Calibration | None) -> list[Document] | None:
    if calibration is None:
        return None
    steps = zip(calibration.percentiles.tolist(), calibration.scores.tolist(), strict=True)
    return [{"percentile": percentile, "score": score} for percentile, score in steps]


def unpack_calibration(fields: Fields) -> Calibration | None:
    if not fields.has("outlier_percentiles"):
        return None
    steps = fields.maps("outlier_percentiles")
    table = np.array([[step.number("percentile"), step.number("score")] for step in steps])
    if not steps or table[-1, 0] >= 100 or (np.diff(table, axis=0) < 0).any():
        raise Unreadable("expected 'outlier_percentiles' in rising order, and below 100")
    return Calibration(*table.T)


def _space(fields: Fields) -> Space:
    dim = fields.integer("dim", least=1, most=MAX_DIM)
    metric = cast(Metric, fields.choice("metric", get_args(Metric)))
    if not fields.has("scales"):
        return Space(dim, metric)
    scales = _numbers(fields, "scales", dim)
    if not (np.isfinite(scales).all() and scales.min() > 0):
        raise Unreadable("expected positive, finite scales")
    return Space(dim, metric, tuple(scales.tolist()))


def _numbers(fields: Fields, name: str, dim: int) -> Float64s:
    values: list[Any] = fields.take(name, list)
    if len(values) != dim or not set(map(type, values)) <= {int, float}:
        raise Unreadable(f"expected {name!r} to hold {dim} numbers and nothing else")
    try:
        return np.array(values, np.float64)
    except OverflowError as error:
        raise Unreadable(f"expected {name!r} to hold finite numbers") from error

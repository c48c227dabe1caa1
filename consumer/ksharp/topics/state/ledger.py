"""The merger's account of the pipeline as a whole: one entry of its state."""

import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, cast, get_args

from ksharp.core.forgetting import Forgetting
from ksharp.core.model.used import UsedNumbers
from ksharp.core.space import Metric, Space
from ksharp.core.spec import Spec
from ksharp.limits import MAX_DIM
from ksharp.runtime.records import Record
from ksharp.topics.commands import Answer, pack_answer, unpack_answer
from ksharp.topics.coverage import Coverage, Range
from ksharp.topics.fields import Fields, Unreadable, binary, naturals
from ksharp.topics.state.entries import MANIFEST_KEY
from ksharp.topics.tally import INPUT_KEYS, LOSS_KEYS, OMISSION_KEYS, Tally

_MERGER_KEYS = ("excess_vectors", *LOSS_KEYS)


@dataclass
class Ledger:
    spec: Spec
    summaries_topic_id: str
    offset: int = 0  # of the next summary
    tally: Tally = field(default_factory=Tally)
    coverage: Coverage = field(default_factory=Coverage)
    published: Tally = field(default_factory=Tally)  # the omissions in the newest document
    used: UsedNumbers = field(default_factory=UsedNumbers)
    answers: list[Answer] = field(default_factory=list)  # to the last few commands

    def omissions(self, starts: Mapping[int, int]) -> Tally:
        """What the whole pipeline has not counted, or cannot vouch for."""
        return replace(
            self.tally,
            accepted=0,
            gap_offsets=self.coverage.gap_offsets(starts),
            overlap_offsets=self.coverage.overlap_offsets,
        )


def pack_ledger(ledger: Ledger) -> dict[str, Any]:
    coverage = ledger.coverage
    return {
        "meaning": _pack_spec(ledger.spec),
        "summaries_topic_id": ledger.summaries_topic_id,
        "offset": ledger.offset,
        "tally": ledger.tally.pack(INPUT_KEYS),
        "coverage": [
            {"partition": partition, "edges": [edge for covered in ranges for edge in covered]}
            for partition, ranges in sorted(coverage.ranges.items())
        ],
        "overlap_offsets": coverage.overlap_offsets,
        "lost_offsets": coverage.lost_offsets,
        **ledger.tally.pack(_MERGER_KEYS),
        "published": ledger.published.pack(OMISSION_KEYS),
        "settled": sorted(coverage.settled.items()),
        "used": [[slot, *numbers] for slot, numbers in sorted(ledger.used.by_slot.items())],
        "answers": [pack_answer(answer) for answer in ledger.answers],
    }


def unpack_ledger(packed: Fields) -> Ledger:
    return Ledger(
        spec=_unpack_spec(packed.map("meaning")),
        summaries_topic_id=packed.take("summaries_topic_id", str),
        offset=packed.integer("offset"),
        tally=Tally.unpack(packed.map("tally"), INPUT_KEYS) + Tally.unpack(packed, _MERGER_KEYS),
        coverage=Coverage(
            {item.integer("partition"): _unpack_ranges(item) for item in packed.maps("coverage")},
            packed.integer("overlap_offsets"),
            packed.integer("lost_offsets"),
            {row[0]: row[1] for row in _rows(packed, "settled", 2)},
        ),
        published=Tally.unpack(packed.map("published"), OMISSION_KEYS),
        used=UsedNumbers({slot: (version, id_) for slot, version, id_ in _rows(packed, "used", 3)}),
        answers=[*map(unpack_answer, packed.maps("answers"))] if packed.has("answers") else [],
    )


def read_ledger(records: Iterable[Record]) -> Ledger | None:
    """The newest ledger in the state topic, without holding the models. Raises Unreadable."""
    parts: dict[bytes, bytes] = {}
    newest = b""
    for record in records:
        if (key := record.key() or b"").startswith(b"ledger/"):
            parts[key] = record.value() or b""
        elif key == MANIFEST_KEY:
            newest = b"".join(parts.get(b"ledger/%d" % part, b"") for part in range(len(parts)))
    return unpack_ledger(Fields.unpack(newest)) if newest else None


def _rows(packed: Fields, key: str, length: int) -> list[list[int]]:
    """Schema 1 has none."""
    rows = packed.take(key, list) if packed.has(key) else []
    return [naturals(row, key, length=length) for row in rows]


def _unpack_ranges(packed: Fields) -> list[Range]:
    edges = naturals(packed.take("edges", list), "edges")
    if not edges or len(edges) % 2 or any(low >= high for low, high in pairwise(edges)):
        raise Unreadable("expected 'edges' to rise, in pairs")
    return list(zip(edges[::2], edges[1::2], strict=True))


def _pack_spec(spec: Spec) -> dict[str, Any]:
    space = spec.space
    return {
        "dim": space.dim,
        "metric": space.metric,
        "scales": None if space.scales is None else binary(space.scales),
        "half_life_ms": spec.forgetting.half_life_ms,
        "window_ms": spec.forgetting.window_ms,
        "pane_ms": spec.forgetting.pane_ms,
        "model_by": spec.model_by,
    }


def _unpack_spec(packed: Fields) -> Spec:
    dim = packed.integer("dim", least=1, most=MAX_DIM)
    metric = cast(Metric, packed.choice("metric", get_args(Metric)))
    scales = None
    if packed.has("scales"):
        scales = tuple(packed.array("scales", "<f8", (dim,), sys.float_info.max).tolist())
    half_life_ms, window_ms, pane_ms = (
        packed.integer(key, least=1) if packed.has(key) else None
        for key in ("half_life_ms", "window_ms", "pane_ms")
    )
    forgetting = Forgetting(half_life_ms=half_life_ms, window_ms=window_ms, pane_ms=pane_ms)
    model_by = packed.take("model_by", str) if packed.has("model_by") else None
    return Spec(Space(dim, metric, scales), forgetting, model_by)

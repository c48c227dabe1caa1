"""The merger's account of the pipeline as a whole: one entry of its state."""

import sys
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from itertools import pairwise
from typing import Any, cast, get_args

from ksharp.core.forgetting import Forgetting
from ksharp.core.space import Metric, Space
from ksharp.core.spec import Spec
from ksharp.limits import MAX_DIM
from ksharp.topics.centers import Omissions
from ksharp.topics.coverage import Coverage, Range
from ksharp.topics.fields import Fields, Unreadable, binary, naturals
from ksharp.topics.summaries import Tally


@dataclass
class Ledger:
    spec: Spec
    summaries_topic_id: str
    offset: int = 0  # of the next summary
    tally: Tally = field(default_factory=Tally)
    coverage: Coverage = field(default_factory=Coverage)
    excess_vectors: int = 0
    skipped_summaries: int = 0
    missed_summary_offsets: int = 0
    published: Omissions = field(default_factory=Omissions)  # as in the newest document

    def omissions(self, starts: Mapping[int, int]) -> Omissions:
        return Omissions(
            rejected=self.tally.rejected,
            skipped=self.tally.skipped,
            missed=self.tally.missed,
            excess_vectors=self.excess_vectors,
            skipped_summaries=self.skipped_summaries,
            missed_summary_offsets=self.missed_summary_offsets,
            gap_offsets=self.coverage.gap_offsets(starts),
            overlap_offsets=self.coverage.overlap_offsets,
        )

    def covered(self, starts: Mapping[int, int]) -> dict[int, int]:
        """The input offsets below which nothing more will come."""
        # Once a summary is lost, a gap may be for ever, and nobody should wait on it.
        if self.skipped_summaries or self.missed_summary_offsets:
            return dict(starts) | self.coverage.highest()
        return self.coverage.unbroken(starts)


def pack_ledger(ledger: Ledger) -> dict[str, Any]:
    coverage = ledger.coverage
    return {
        "meaning": _pack_spec(ledger.spec),
        "summaries_topic_id": ledger.summaries_topic_id,
        "offset": ledger.offset,
        "tally": asdict(ledger.tally),
        "coverage": [
            {"partition": partition, "edges": [edge for covered in ranges for edge in covered]}
            for partition, ranges in sorted(coverage.ranges.items())
        ],
        "overlap_offsets": coverage.overlap_offsets,
        "lost_offsets": coverage.lost_offsets,
        "excess_vectors": ledger.excess_vectors,
        "skipped_summaries": ledger.skipped_summaries,
        "missed_summary_offsets": ledger.missed_summary_offsets,
        "published": asdict(ledger.published),
    }


def unpack_ledger(packed: Fields) -> Ledger:
    published = packed.map("published")
    return Ledger(
        spec=_unpack_spec(packed.map("meaning")),
        summaries_topic_id=packed.take("summaries_topic_id", str),
        offset=packed.integer("offset"),
        tally=Tally.unpack(packed.map("tally")),
        coverage=Coverage(
            {item.integer("partition"): _unpack_ranges(item) for item in packed.maps("coverage")},
            packed.integer("overlap_offsets"),
            packed.integer("lost_offsets"),
        ),
        excess_vectors=packed.integer("excess_vectors"),
        skipped_summaries=packed.integer("skipped_summaries"),
        missed_summary_offsets=packed.integer("missed_summary_offsets"),
        published=Omissions(*(published.integer(member.name) for member in fields(Omissions))),
    )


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
        **asdict(spec.forgetting),
        "model_by": spec.model_by,
    }


def _unpack_spec(packed: Fields) -> Spec:
    dim = packed.integer("dim", least=1, most=MAX_DIM)
    metric = cast(Metric, packed.choice("metric", get_args(Metric)))
    scales = None
    if packed.has("scales"):
        scales = tuple(packed.array("scales", "<f8", (dim,), sys.float_info.max).tolist())
    durations_ms = [
        packed.integer(member.name, least=1) if packed.has(member.name) else None
        for member in fields(Forgetting)
    ]
    model_by = packed.take("model_by", str) if packed.has("model_by") else None
    return Spec(Space(dim, metric, scales), Forgetting(*durations_ms), model_by)

"""The merger's account of the pipeline as a whole: one entry of its state."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import pairwise

import msgspec
from msgspec import UNSET, Struct, UnsetType

from ksharp.core.forgetting import Forgetting
from ksharp.core.model.used import UsedNumbers
from ksharp.core.space import Embedding, Metric, Space
from ksharp.core.spec import Spec
from ksharp.runtime.records import Offsets, Record
from ksharp.stored.codec import (
    Count,
    Dim,
    Positive,
    TimeMs,
    Unreadable,
    array,
    binary,
    from_msgpack,
)
from ksharp.stored.commands import Answer
from ksharp.stored.coverage import Coverage, Range
from ksharp.stored.state.entries import MANIFEST_KEY
from ksharp.stored.summaries import SummaryMessage
from ksharp.stored.tally import InputCounts, Omissions, Tally

_ANSWERS_KEPT = 32  # as many commands as a batch can hold


class Sweeping(Struct):
    """The writes that follow a drop, until the brokers' disks are rid of the model."""

    dropped_ms: TimeMs
    due_ms: TimeMs  # Of the next write


@dataclass
class Ledger:
    """Which input has been merged, and what became of it."""

    spec: Spec
    summaries_topic_id: str
    offset: int = 0  # of the next summary
    tally: Tally = field(default_factory=Tally)
    coverage: Coverage = field(default_factory=Coverage)
    published: Tally = field(default_factory=Tally)  # the omissions in the newest document
    used: UsedNumbers = field(default_factory=UsedNumbers)
    answers: list[Answer] = field(default_factory=list)  # to the last few commands
    sweeping: Sweeping | None = None
    starts: Offsets | None = None  # where the input began, once a worker has said so; not stored

    def record(self, message: SummaryMessage, excess_vectors: int) -> None:
        self.tally += message.tally + Tally(excess_vectors=excess_vectors)
        for offsets in message.ranges:
            self.coverage.add(*offsets)

    def overlap(self, message: SummaryMessage) -> int:
        """How many of its input offsets are merged already."""
        overlap = sum(self.coverage.overlap(*offsets) for offsets in message.ranges)
        # A gap that is no longer tracked counts as covered, and its summary may just be late.
        return 0 if overlap <= self.coverage.lost_offsets else overlap

    def settle(self, offsets: Offsets) -> bool:
        """Expect no more summaries of the input below these. True if coverage changed."""
        before = self.omissions(), self.covered()
        self.coverage.settled |= offsets
        return (self.omissions(), self.covered()) != before

    def answer(self, answer: Answer) -> None:
        self.answers = [*self.answers, answer][-_ANSWERS_KEPT:]

    def covered(self) -> Offsets:
        return {} if self.starts is None else self.coverage.unbroken(self.starts)

    def omissions(self) -> Tally:
        """What the whole pipeline has not counted, or cannot vouch for."""
        return replace(
            self.tally,
            accepted=0,
            gap_offsets=self.coverage.gap_offsets(self.starts or {}),
            overlap_offsets=self.coverage.overlap_offsets,
        )


class StoredSpec(Struct):
    """The fixed settings."""

    dim: Dim
    metric: Metric
    scales: bytes | None  # float64[dim]
    half_life_ms: Positive | None
    window_ms: Positive | None
    pane_ms: Positive | None
    model_by: str | None
    embed: str | UnsetType = UNSET  # NAME@DIGEST


class CoveredRanges(Struct):
    partition: Count
    edges: list[Count]  # Rising, in pairs: a range's first offset, and the one after its last


class StoredLedger(Struct):
    """msgpack on NAME.state: the entry `ledger`. The fields from `settled` on are optional."""

    meaning: StoredSpec
    summaries_topic_id: str
    offset: Count  # Of the next summary
    tally: InputCounts
    coverage: list[CoveredRanges]  # The input offsets that are merged
    overlap_offsets: Count
    lost_offsets: Count  # In gaps that are no longer tracked
    excess_vectors: Count
    skipped_summaries: Count
    missed_summary_offsets: Count
    published: Omissions  # As in the newest document
    # A partition, and the offset below which no more summaries will come
    settled: list[tuple[Count, Count]] = msgspec.field(default_factory=list)
    # A slot of model names, and the last version and next id of its removed models
    used: list[tuple[Count, Count, Count]] = msgspec.field(default_factory=list)
    answers: list[Answer] = msgspec.field(default_factory=list)
    sweeping: Sweeping | None = None


def pack_ledger(ledger: Ledger) -> StoredLedger:
    coverage, tally = ledger.coverage, ledger.tally
    return StoredLedger(
        pack_spec(ledger.spec),
        ledger.summaries_topic_id,
        ledger.offset,
        tally.to(InputCounts),
        [
            CoveredRanges(partition, [edge for covered in ranges for edge in covered])
            for partition, ranges in sorted(coverage.ranges.items())
        ],
        coverage.overlap_offsets,
        coverage.lost_offsets,
        tally.excess_vectors,
        tally.skipped_summaries,
        tally.missed_summary_offsets,
        ledger.published.to(Omissions),
        sorted(coverage.settled.items()),
        [(slot, *numbers) for slot, numbers in sorted(ledger.used.by_slot.items())],
        ledger.answers,
        ledger.sweeping,
    )


def unpack_ledger(stored: StoredLedger) -> Ledger:
    ranges = {one.partition: _ranges(one.edges) for one in stored.coverage}
    return Ledger(
        unpack_spec(stored.meaning),
        stored.summaries_topic_id,
        stored.offset,
        replace(
            Tally.of(stored.tally),
            excess_vectors=stored.excess_vectors,
            skipped_summaries=stored.skipped_summaries,
            missed_summary_offsets=stored.missed_summary_offsets,
        ),
        Coverage(ranges, stored.overlap_offsets, stored.lost_offsets, dict(stored.settled)),
        Tally.of(stored.published),
        UsedNumbers({slot: (version, next_id) for slot, version, next_id in stored.used}),
        stored.answers,
        stored.sweeping,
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
    return unpack_ledger(from_msgpack(newest, StoredLedger)) if newest else None


def pack_spec(spec: Spec) -> StoredSpec:
    space, forgetting = spec.space, spec.forgetting
    scales = binary(space.scales) if space.scales else None
    durations_ms = forgetting.half_life_ms, forgetting.window_ms, forgetting.pane_ms
    embed = str(space.embedding) if space.embedding else UNSET
    return StoredSpec(space.dim, space.metric, scales, *durations_ms, spec.model_by, embed)


def unpack_spec(stored: StoredSpec) -> Spec:
    scales = None
    if stored.scales is not None:
        scales = tuple(array(stored.scales, "scales", (stored.dim,), sys.float_info.max).tolist())
    forgetting = Forgetting(stored.half_life_ms, stored.window_ms, stored.pane_ms)
    space = Space(stored.dim, stored.metric, scales, Embedding.parse(stored.embed or None))
    return Spec(space, forgetting, stored.model_by)


def _ranges(edges: list[int]) -> list[Range]:
    if not edges or len(edges) % 2 or any(low >= high for low, high in pairwise(edges)):
        raise Unreadable("expected 'edges' to rise, in pairs")
    return list(zip(edges[::2], edges[1::2], strict=True))

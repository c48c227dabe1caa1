"""What became of a pipeline's input: the counts that summaries, state and documents carry."""

from dataclasses import dataclass
from typing import TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from ksharp.stored.codec import Count

S = TypeVar("S", bound=Struct)


class InputCounts(Struct):
    accepted: Count  # Vectors
    rejected: Count  # Rows or whole records
    skipped: Count  # Tombstones, deletes, and records that --where does not match
    missed: Count  # Input offsets that were deleted before a worker read them


class LostSummaries(Struct):
    skipped_summaries: Count  # Unreadable, and given up by the user
    missed_summary_offsets: Count  # Deleted before a later tier or the merger read them


class Omissions(Struct):
    """All that no model has counted, as in a centers document."""

    rejected: Count
    skipped: Count
    missed: Count
    excess_vectors: Count  # Of models past --max-models
    skipped_summaries: Count
    missed_summary_offsets: Count
    gap_offsets: Count  # Input offsets in no summary
    overlap_offsets: Count  # Input offsets in more than one


@dataclass(frozen=True)
class Tally:
    """The sum of all three. Each format stores the part that it needs."""

    accepted: int = 0
    rejected: int = 0
    skipped: int = 0
    missed: int = 0
    excess_vectors: int = 0
    skipped_summaries: int = 0
    missed_summary_offsets: int = 0
    gap_offsets: int = 0
    overlap_offsets: int = 0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(**{name: count + vars(other)[name] for name, count in vars(self).items()})

    @property
    def lost_summaries(self) -> bool:
        """Whether some input ranges will never reach the merger."""
        return bool(self.skipped_summaries or self.missed_summary_offsets)

    def to(self, part: type[S]) -> S:
        return msgspec.convert(vars(self), part)

    @staticmethod
    def of(part: InputCounts | LostSummaries | Omissions) -> "Tally":
        return Tally(**asdict(part))

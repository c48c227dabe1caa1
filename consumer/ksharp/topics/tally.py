"""What became of a pipeline's input: the counts that summaries, state and documents carry."""

from collections.abc import Iterable
from dataclasses import dataclass

from ksharp.topics.fields import Fields

# Stored keys. Each format holds some of these groups.
INPUT_KEYS = ("accepted", "rejected", "skipped", "missed")
LOSS_KEYS = ("skipped_summaries", "missed_summary_offsets")
OMISSION_KEYS = (
    *("rejected", "skipped", "missed", "excess_vectors"),
    *("skipped_summaries", "missed_summary_offsets", "gap_offsets", "overlap_offsets"),
)


@dataclass(frozen=True)
class Tally:
    accepted: int = 0  # vectors
    rejected: int = 0  # rows or whole records
    skipped: int = 0  # tombstones and deletes
    missed: int = 0  # input offsets that were deleted before a worker read them
    excess_vectors: int = 0  # of models past the limit
    skipped_summaries: int = 0  # unreadable, and given up by the user
    missed_summary_offsets: int = 0  # deleted before a later tier or the merger read them
    gap_offsets: int = 0  # input offsets in no summary
    overlap_offsets: int = 0  # input offsets in more than one

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(**{name: count + vars(other)[name] for name, count in vars(self).items()})

    @property
    def lost_summaries(self) -> bool:
        """Whether some input ranges will never reach the merger."""
        return bool(self.skipped_summaries or self.missed_summary_offsets)

    def pack(self, keys: Iterable[str]) -> dict[str, int]:
        return {key: getattr(self, key) for key in keys}

    @staticmethod
    def unpack(packed: Fields, keys: Iterable[str]) -> "Tally":
        return Tally(**{key: packed.integer(key) for key in keys})

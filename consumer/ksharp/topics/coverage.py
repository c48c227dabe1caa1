"""The audit of which input offsets have been merged."""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping
from dataclasses import dataclass, field

Range = tuple[int, int]  # the first offset, and the one after the last

# Tiers reorder ranges, but not this far. Past it, the oldest gap is given up for lost.
MAX_RANGES = 1024


@dataclass
class Coverage:
    """Ranges may come in any order. `starts` is where each partition's input began."""

    ranges: dict[int, list[Range]] = field(default_factory=dict)  # ascending, none touching
    overlap_offsets: int = 0
    lost_offsets: int = 0  # in gaps that are no longer tracked

    def add(self, partition: int, start: int, end: int) -> int:
        """Returns how many of these offsets were covered already."""
        if start == end:
            return 0
        ranges = self.ranges.setdefault(partition, [])
        first = bisect_left(ranges, start, key=lambda covered: covered[1])
        after = bisect_right(ranges, end, key=lambda covered: covered[0])
        touched = ranges[first:after]
        overlap = sum(min(end, high) - max(start, low) for low, high in touched)
        if touched:
            start, end = min(start, touched[0][0]), max(end, touched[-1][1])
        ranges[first:after] = [(start, end)]
        if len(ranges) > MAX_RANGES:
            self.lost_offsets += ranges[1][0] - ranges[0][1]
            ranges[:2] = [(ranges[0][0], ranges[1][1])]
        self.overlap_offsets += overlap
        return overlap

    def gaps(self, starts: Mapping[int, int]) -> list[tuple[int, int, int]]:
        """Each hole below a covered offset, as partition, start and end."""
        holes = []
        for partition, ranges in sorted(self.ranges.items()):
            edge = starts.get(partition, ranges[0][0])
            for start, end in ranges:
                if start > edge:
                    holes.append((partition, edge, start))
                edge = end
        return holes

    def gap_offsets(self, starts: Mapping[int, int]) -> int:
        return self.lost_offsets + sum(end - start for _, start, end in self.gaps(starts))

    def highest(self) -> dict[int, int]:
        return {partition: ranges[-1][1] for partition, ranges in self.ranges.items()}

    def unbroken(self, starts: Mapping[int, int]) -> dict[int, int]:
        """By partition, the offset below which nothing is awaited."""
        first_holes = {partition: start for partition, start, _ in reversed(self.gaps(starts))}
        return dict(starts) | self.highest() | first_holes

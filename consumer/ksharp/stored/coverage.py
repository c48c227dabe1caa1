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
    settled: dict[int, int] = field(default_factory=dict)  # no more will come below these

    def add(self, partition: int, start: int, end: int) -> int:
        """Returns how many of these offsets were covered already."""
        if start == end:
            return 0
        overlap = self.overlap(partition, start, end)
        ranges = self.ranges.setdefault(partition, [])
        touching = _touching(ranges, start, end)
        if touched := ranges[touching]:
            start, end = min(start, touched[0][0]), max(end, touched[-1][1])
        ranges[touching] = [(start, end)]
        if len(ranges) > MAX_RANGES:
            self.lost_offsets += ranges[1][0] - ranges[0][1]
            ranges[:2] = [(ranges[0][0], ranges[1][1])]
        self.overlap_offsets += overlap
        return overlap

    def overlap(self, partition: int, start: int, end: int) -> int:
        ranges = self.ranges.get(partition, [])
        touched = ranges[_touching(ranges, start, end)]
        return sum(min(end, high) - max(start, low) for low, high in touched)

    def gaps(self, starts: Mapping[int, int]) -> list[tuple[int, int, int]]:
        """Each hole below a covered or settled offset, as partition, start and end."""
        holes = []
        for partition in sorted(self.ranges.keys() | self.settled.keys()):
            ranges, settled = self.ranges.get(partition, []), self.settled.get(partition, 0)
            # A partition that was added later is read from 0, which its first range may not show.
            edge = starts.get(partition, 0 if partition in self.settled else ranges[0][0])
            for start, end in [*ranges, (settled, settled)]:
                if start > edge:
                    holes.append((partition, edge, start))
                edge = max(edge, end)
        return holes

    def gap_offsets(self, starts: Mapping[int, int]) -> int:
        return self.lost_offsets + sum(end - start for _, start, end in self.gaps(starts))

    def highest(self) -> dict[int, int]:
        return {partition: ranges[-1][1] for partition, ranges in self.ranges.items()}

    def unbroken(self, starts: Mapping[int, int]) -> dict[int, int]:
        """By partition, the offset below which nothing is awaited."""
        awaited = {
            partition: max(start, self.settled.get(partition, 0))
            for partition, start, end in reversed(self.gaps(starts))
            if end > self.settled.get(partition, 0)
        }
        reached = dict(starts)
        for partition, offset in [*self.highest().items(), *self.settled.items()]:
            reached[partition] = max(offset, reached.get(partition, 0))
        return reached | awaited


def _touching(ranges: list[Range], start: int, end: int) -> slice:
    first = bisect_left(ranges, start, key=lambda covered: covered[1])
    return slice(first, bisect_right(ranges, end, key=lambda covered: covered[0]))

"""How far a role has read its partitions, and how much of that is not yet committed."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ksharp.errors import KsharpError, TransientError
from ksharp.names import Names
from ksharp.roles.claims import Start, check_origin, claim_origin, read_progress
from ksharp.roles.topic_ids import TopicWatch, gained_id, made_again
from ksharp.runtime.ports import Store
from ksharp.runtime.records import Now, Offsets, Output
from ksharp.stored.progress import Origin, Progress, offset_output

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Cut:
    """The input that one checkpoint accounts for."""

    ranges: list[tuple[int, int, int]]  # partition, previous end, new end
    offsets: Offsets
    missed: int  # offsets in the ranges that were gone before they could be read
    outputs: list[Output]  # the new ends, for the progress topic


class Cursor:
    def __init__(
        self,
        names: Names,
        group: str,
        covered: Offsets,
        starts: Offsets,
        by_group: Offsets,
        absent: Sequence[str],
    ) -> None:
        self._absent = absent
        self._names = names
        self._group = group
        self._covered = dict(covered)
        self._missed = sum(starts[partition] - covered[partition] for partition in starts)
        # The group's offsets are what lag is measured by, so they are put right if they differ.
        self._saved = {p: min(by_group.get(p, 0), covered[p]) for p in starts}
        self._moved_s: float | None = None
        self.positions = dict(starts)

    def advance(self, positions: Offsets, now: Now) -> None:
        self.positions.update(positions)
        if self._moved_s is None and self.positions != self._saved:
            self._moved_s = now.steady_s

    def due(self, now: Now, interval_s: float, closing: bool) -> bool:
        """Whether something uncommitted has waited long enough."""
        if self._moved_s is None:
            return False
        return closing or now.steady_s - self._moved_s >= interval_s

    def cut(self) -> Cut:
        """Everything since the last cut."""
        ranges = [
            (partition, self._covered[partition], end)
            for partition, end in sorted(self.positions.items())
            if end > self._covered[partition]
        ]
        outputs = [
            offset_output(self._names, self._group, p, end, self._absent) for p, _, end in ranges
        ]
        cut = Cut(ranges, dict(self.positions), self._missed, outputs)
        self._covered = self._saved = dict(self.positions)
        self._missed = 0
        self._moved_s = None
        return cut


class Reading:
    """One group's reading of one topic, as the log remembers it."""

    def __init__(self, store: Store, names: Names, group: str, topic: str, start: Start) -> None:
        self.store = store
        self.names = names
        self.group = group
        self.topic = topic
        self.absent: list[str] = []  # paths that no record has had, to commit with the offsets
        self._start = start
        self._origin: Origin | None = None
        self._watch = TopicWatch(store)

    def verify(self) -> Origin:
        """Stop if the topic is no longer the one that the offsets belong to."""
        if self._origin is None or gained_id(self.store, self._origin):
            self._origin = claim_origin(self.store, self.names, self.group, self.topic, self._start)
        elif self.topic == self.names.vectors:
            check_origin(self.store, self.names, self._origin, self.topic)
        self._watch.check()
        return self._origin

    def restore(
        self, partitions: frozenset[int], followed: Collection[str] = ()
    ) -> tuple[Cursor, Progress]:
        """A cursor at the later of the progress topic's and the group's offsets.

        From now on `verify` also notices if one of the `followed` topics is made again.
        """
        self._watch.begin(
            [
                one
                for one in (self.topic, self.names.progress, *followed)
                if one != self.names.vectors
            ]
        )
        origin = self.verify()
        # The group first: that waits out a predecessor's pending commit, which progress then shows.
        by_group = self.store.committed(self.group, self.topic, partitions)
        progress = read_progress(self.store, self.names)
        stale = made_again(origin.topic_id, self.store.topic_id(self.topic))
        if stale or progress.origins.get(self.group) != origin:
            self._origin = None
            raise TransientError(f"{self.names.progress} no longer has the origin of {self.group}.")
        extents = self.store.extents(self.topic)
        if not partitions <= extents.keys():
            raise TransientError(f"A broker has yet to learn of {self.topic}'s new partitions.")
        known = {**origin.starts, **progress.offsets.get(self.group, {})}
        covered = {partition: known.get(partition, 0) for partition in partitions}
        starts = {}
        for partition, offset in covered.items():
            first, end = extents[partition]
            starts[partition] = start = max(offset, by_group.get(partition, 0), first)
            if start > end:
                raise KsharpError(
                    f"Partition {partition} of {self.topic} ends at offset {end}, but {self.group} "
                    f"has reached {start}: the broker has lost records. Go on under a new --name."
                )
            if start > offset:
                log.warning(
                    "missed offsets %d to %d of %s partition %d: deleted or passed over unread",
                    *(offset, start - 1, self.topic, partition),
                )
        return Cursor(self.names, self.group, covered, starts, by_group, self.absent), progress

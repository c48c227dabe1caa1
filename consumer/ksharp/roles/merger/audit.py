"""Proves that a summary is lost rather than late, though no later input shows the gap."""

from typing import NamedTuple

from ksharp.names import Names
from ksharp.roles.recovery import later_tiers
from ksharp.runtime.ports import Store
from ksharp.runtime.records import Offsets
from ksharp.stored.progress import Progress


class Horizon(NamedTuple):
    """Whatever is left of the input below `offsets` lies in the summaries below `end`."""

    offsets: Offsets
    end: int


class Audit:
    """Follows the workers' committed offsets down the tiers, without ever waiting.

    A worker commits its offsets with its summary. So once each tier has read as far as its topic
    reached after that, the summaries topic holds all that will ever come of that input.
    """

    def __init__(self, store: Store, names: Names, progress: Progress) -> None:
        self.progress = progress  # the merger keeps it up to date
        self.horizon: Horizon | None = None  # the merger clears it once it has read that far
        self._store = store
        self._names = names
        self._offsets: Offsets = {}
        self._tiers: list[int] = []  # those that have yet to pass `_offsets` on
        self._ends: Offsets | None = None  # what the first of them must read
        self._underway = False

    def step(self) -> None:
        store, names = self._store, self._names
        if self.horizon or not (self._underway or self._begin()):
            return
        while self._tiers:
            if not self._passed(self._tiers[0]):
                return
            self._tiers, self._ends = self._tiers[1:], None
        self.horizon = Horizon(self._offsets, store.extents(names.summaries)[0].end)
        self._underway = False

    def _begin(self) -> bool:
        offsets = dict(self.progress.offsets.get(self._names.worker_group(), {}))
        if offsets == self._offsets:
            return False
        self._tiers = list(later_tiers(self._store, self._names))
        self._offsets, self._underway = offsets, True
        return True

    def _passed(self, tier: int) -> bool:
        if not self._store.has_topic(topic := self._names.tier_input(tier)):
            return True
        extents = self._store.extents(topic)
        if self._ends is None:
            self._ends = {partition: extent.end for partition, extent in extents.items()}
        read_to = self.progress.offsets.get(self._names.worker_group(tier), {})
        # A topic that was made again may never reach the old ends.
        return all(
            max(first, read_to.get(partition, 0)) >= min(end, self._ends.get(partition, 0))
            for partition, (first, end) in extents.items()
        )

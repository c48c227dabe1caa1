"""A model's sources: when each was heard from, and how their readings become baselines."""

from dataclasses import dataclass, field, replace

import numpy as np

from ksharp.core.arrays import Float64s, Ints, Mask
from ksharp.core.fleet.baselines import HOURS, Baselines, HourTable, Spread, half_life_hours
from ksharp.core.fleet.sums import HourSums
from ksharp.core.forgetting import Forgetting
from ksharp.units import DAY_MS, HOUR_MS

# The most sources, up to 32 fields. With more fields there are fewer, in the same memory.
_MOST_SOURCES, _MOST_VALUES = 2**14, 2**19
# An hour is learned as if it lay at most this many deviations from its baseline. So an incident
# widens its source's deviations only slowly, however wild it is.
_MOST_DEVIATIONS = 4.0
# An hour of this many readings, whose mean lies further than that, is an incident. So many of the
# latest are remembered, to be left out of percentiles.
_INCIDENT_READINGS, _INCIDENTS = 3, 2**14
# In its first day a source learns without waiting for the hour to end, from this many readings.
_FIRST_READINGS = 16
# Late readings wait for the next hour, unless they are this many rows for each source.
_LATE_ROWS = 1
# A source is silent after this many of its usual gaps and this long. A day later it is taken to be
# retired, and after a week it gives its place to a new one.
_SILENT_GAPS, _SILENT_MS, _RETIRED_MS, _GONE_MS = 6, 900_000, DAY_MS, 7 * DAY_MS
_READINGS_FOR_GAP = 10


def _no_rows() -> Ints:
    return np.empty(0, np.int64)


def most_sources(dim: int) -> int:
    return min(_MOST_SOURCES, _MOST_VALUES // dim)


def hour_keys(rows: Ints, times_ms: Ints) -> Ints:
    """One number for a source and an hour."""
    return times_ms // HOUR_MS * _MOST_SOURCES + rows


@dataclass(frozen=True, eq=False)
class Fleet:
    """Immutable. Each array has a value for each of the baselines' sources.

    An hour is learned once it is over. So no reading is judged by those just before it, and of all
    the tables only one changes, once an hour.
    """

    baselines: Baselines = field(default_factory=Baselines)
    first_ms: Ints = field(default_factory=_no_rows)
    last_ms: Ints = field(default_factory=_no_rows)
    counts: Ints = field(default_factory=_no_rows)
    waiting: HourSums | None = None  # not learned yet
    excess: int = 0  # readings of sources past the limit
    incidents: Ints = field(default_factory=_no_rows)  # as `hour_keys`, the latest last

    @property
    def now_ms(self) -> int:
        return int(self.last_ms.max(initial=0))

    def add(self, sums: HourSums, forgetting: Forgetting) -> "Fleet":
        fleet, sums = self._enrol(sums)
        if not (waiting := HourSums.join([fleet.waiting, sums])):
            return fleet
        rows, hour = fleet.baselines.rows_of(waiting.sources), fleet.now_ms // HOUR_MS
        due, over = fleet._early(waiting, rows), waiting.hours < hour
        if hour > self.now_ms // HOUR_MS or over.sum() > _LATE_ROWS * len(fleet.counts):
            due |= over
        if not due.any():
            return replace(fleet, waiting=waiting)
        learned, odd = _learn(fleet.baselines, waiting[due], rows[due], half_life_hours(forgetting))
        incidents = np.append(fleet.incidents, hour_keys(rows, waiting.last_ms)[due][odd])
        left = waiting[~due] or None
        return replace(fleet, baselines=learned, waiting=left, incidents=incidents[-_INCIDENTS:])

    def silent(self) -> list[tuple[str, int]]:
        """Sources that would have been heard from by now, and when they last were. Newest first."""
        quiet_ms = self.now_ms - self.last_ms
        gaps_ms = (self.last_ms - self.first_ms) / self.counts
        overdue_ms = quiet_ms - np.maximum(_SILENT_GAPS * gaps_ms, _SILENT_MS)
        silent = (overdue_ms > 0) & (overdue_ms < _RETIRED_MS) & (self.counts >= _READINGS_FOR_GAP)
        rows = np.flatnonzero(silent)
        # One that is always off at this hour is not missed.
        if table := self.baselines.tables.get(self.now_ms // HOUR_MS % HOURS):
            rows = rows[
                (table.take(rows).weights > 0) | (self.now_ms - self.first_ms[rows] < DAY_MS)
            ]
        rows = rows[np.argsort(quiet_ms[rows], kind="stable")]
        return [(self.baselines.sources[row], int(self.last_ms[row])) for row in rows.tolist()]

    def _enrol(self, sums: HourSums) -> tuple["Fleet", HourSums]:
        """With the sums' sources, as far as there is room; and the sums of those that it has."""
        fleet, rows = self, self.baselines.rows_of(sums.sources)
        if new := tuple(dict.fromkeys(sums.sources[rows < 0])):
            most = most_sources(sums.means.shape[1])
            gone = self.last_ms < sums.last_ms.max() - _GONE_MS
            gone[rows[rows >= 0]] = False
            if len(self.counts) + len(new) > most and gone.any():
                fleet = self._keep(np.flatnonzero(~gone))
            if new := new[: most - len(fleet.counts)]:
                sources = fleet.baselines.sources + new
                fleet = replace(fleet, baselines=replace(fleet.baselines, sources=sources))
            rows = fleet.baselines.rows_of(sums.sources)
        excess = self.excess + int(sums.counts[rows < 0].sum())
        sums, rows = sums[rows >= 0], rows[rows >= 0]
        added = np.zeros(len(fleet.baselines.sources) - len(fleet.counts), np.int64)
        first_ms = np.append(fleet.first_ms, added + np.iinfo(np.int64).max)
        last_ms, counts = np.append(fleet.last_ms, added), np.append(fleet.counts, added)
        np.minimum.at(first_ms, rows, sums.last_ms)
        np.maximum.at(last_ms, rows, sums.last_ms)
        np.add.at(counts, rows, sums.counts.astype(np.int64))
        return replace(
            fleet, first_ms=first_ms, last_ms=last_ms, counts=counts, excess=excess
        ), sums

    def _keep(self, rows: Ints) -> "Fleet":
        tables = {slot: table.take(rows) for slot, table in self.baselines.tables.items()}
        kept = Baselines(tuple(self.baselines.sources[row] for row in rows.tolist()), tables)
        waiting = self.waiting and self.waiting[kept.rows_of(self.waiting.sources) >= 0]
        heard = self.first_ms[rows], self.last_ms[rows], self.counts[rows]
        return Fleet(kept, *heard, waiting or None, self.excess)

    def _early(self, sums: HourSums, rows: Ints) -> Mask:
        """The sums of young sources that at least double what is known of their hour."""
        young = self.last_ms[rows] - self.first_ms[rows] < DAY_MS
        early: Mask = young & (sums.counts >= _FIRST_READINGS)
        slots = sums.hours % HOURS
        for slot in self.baselines.tables.keys() & set(slots[early].tolist()):
            at = np.flatnonzero(early & (slots == slot))
            early[at] = sums.counts[at] >= self.baselines.tables[slot].take(rows[at]).weights
        return early


def _learn(
    baselines: Baselines, sums: HourSums, rows: Ints, half_life: float
) -> tuple[Baselines, Ints]:
    """Hour by hour, so that a backlog is learned as the live stream would have been.

    Also gives the places of the sums that were incidents.
    """
    members, places = np.unique(rows, return_inverse=True)
    size, dim, hours = len(members), sums.means.shape[1], sums.hours
    own = {slot: table.take(members) for slot, table in baselines.tables.items()}
    order, odd = np.argsort(hours, kind="stable"), []
    for step, at in enumerate(np.split(order, np.flatnonzero(np.diff(hours[order])) + 1)):
        if step % HOURS == 0:
            spread = Spread(own.values(), size, dim)
        hour = int(hours[at[0]])
        table = own.get(hour % HOURS) or HourTable.empty(hour, size, dim)
        table = own[hour % HOURS] = _faded(table, hour, half_life)
        weights = sums.counts[at] * 2 ** ((hour - table.hour) / half_life)
        odd.append(at[_fold(table, places[at], sums[at], weights, spread)])

    tables, everyone = dict(baselines.tables), np.arange(len(baselines.sources))
    for slot in np.unique(hours % HOURS).tolist():
        old = tables.get(slot) or HourTable.empty(own[slot].hour, 0, dim)
        tables[slot] = _faded(old.take(everyone), own[slot].hour, half_life)
        for whole, part in zip(tables[slot].columns, own[slot].columns, strict=True):
            whole[members] = part
    return replace(baselines, tables=tables), np.concatenate(odd)


def _faded(table: HourTable, hour: int, half_life: float) -> HourTable:
    if hour <= table.hour:
        return table
    decay = 2 ** ((table.hour - hour) / half_life)
    return replace(table, hour=hour, weights=(table.weights * decay).astype(np.float32))


def _fold(table: HourTable, rows: Ints, sums: HourSums, weights: Float64s, spread: Spread) -> Mask:
    """Changes the table in place, and says which sums were incidents.

    Sums that lie far from the table are first pulled towards it.
    """
    before = table.weights[rows].astype(np.float64)
    gaps = sums.means - table.means[rows]
    most = _MOST_DEVIATIONS * spread.deviations(table, rows)
    pull = most / np.maximum(np.sqrt(gaps**2 + sums.variances), most)
    pull[(before == 0) | ~spread.known[rows]] = 1
    odd: Mask = ((np.abs(gaps) > most) & (pull < 1)).any(axis=1)
    gaps *= pull
    # Nor does a flood of such readings outweigh the baseline.
    weights = np.where((pull < 1).any(axis=1), np.minimum(weights, before), weights)
    share = (weights / (before + weights).clip(min=np.finfo(float).tiny))[:, None]
    variances = np.square(table.deviations[rows], dtype=np.float64) + share * gaps**2
    table.deviations[rows] = np.sqrt((1 - share) * variances + share * pull**2 * sums.variances)
    table.means[rows] += share * gaps
    table.weights[rows] = before + weights
    return odd & (sums.counts >= _INCIDENT_READINGS) & (sums.last_ms > 0)

"""Spikes: steps in which a cluster is far above its own usual share of the records.

Each run of steps is judged by those before it, so a backfill finds what live traffic would have.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ksharp.core.arrays import Float64s, Ints, Mask, running_sums
from ksharp.core.model.timeline import Timeline
from ksharp.core.time_counts import DAY, HOUR, REACHES, step_start
from ksharp.units import HOUR_MS, MINUTE_MS

MOST_SPIKES = 64
MOST_WATCHED_CLUSTERS = 4096  # More are a vector index, whose results would take much longer.
# The widths of step that are judged, and how many steps of each must come before.
_LEAST_HISTORY = {HOUR: 2, 10: 7}
_RUNS = (1, 2, 4)  # in steps
_LEAST_RECORDS = 8
# A spike has so many times its usual odds, and lasts while it has the second.
_RATIO, _LASTING_RATIO = 3.0, 2.0
# Its count and share are so many standard deviations over their means, since some clusters are
# always bursty.
_DEVIATIONS = 4.0
# The least log-likelihood ratios. Each 2.3 more make chance spikes ten times rarer.
_EVIDENCE, _RATE_EVIDENCE = 16.0, 11.0
# It is part of a cycle if another day had this fraction of its excess within an hour of that time.
_RECURRING_SHARE = 0.4
_LAGS = (np.arange(1, 8)[:, None] * (DAY // HOUR) + [-1, 0, 1]).ravel()  # in hours
# On a stream's first day no cycle is known, so the other clusters' mix must be steady: its
# chi-square is at most so much for each cluster, and for each record.
_STEADY_NOISE, _STEADY_DRIFT = 1.5, 0.05
_CLUSTERS_OF_ONE_INCIDENT = 3


class Spike(NamedTuple):
    cluster: int  # its id
    start_ms: int
    end_ms: int  # exclusive
    records: int
    expected: float  # records at its usual share


class Announced(NamedTuple):
    """A spike that has had its event."""

    cluster: int
    start_ms: int
    end_ms: int
    next_id: int  # the model's, at that time

    def covers(self, spike: Spike) -> bool:
        """An incident often gets a cluster of its own later, and is then the same incident."""
        if spike.start_ms > self.end_ms + HOUR_MS or spike.end_ms < self.start_ms - HOUR_MS:
            return False
        inherited = spike.cluster >= self.next_id and spike.start_ms <= self.start_ms + HOUR_MS
        return spike.cluster == self.cluster or inherited


def find_spikes(timeline: Timeline) -> list[Spike]:
    """Those of about the last week, the latest to end first."""
    edges_ms = timeline.edges_ms
    if edges_ms[-1] - edges_ms[0] < HOUR_MS:
        return []
    grids = {width: _Grid(timeline, width) for width in _LEAST_HISTORY}
    found: dict[int, list[Spike]] = {}
    for grid in grids.values():
        for spike in grid.spikes(grids[HOUR]):
            own = found.setdefault(spike.cluster, [])
            if not any(spike.start_ms <= o.end_ms and o.start_ms <= spike.end_ms for o in own):
                own.append(spike._replace(end_ms=min(spike.end_ms, int(edges_ms[-1]))))
    spikes = (spike for own in found.values() for spike in own)
    return sorted(spikes, key=lambda one: (-one.end_ms, -one.records))[:MOST_SPIKES]


def unannounced(
    spikes: Sequence[Spike], announced: Sequence[Announced], next_id: int
) -> tuple[list[Spike], tuple[Announced, ...]]:
    """The spikes that are new, and what to remember for the next call."""
    new = [spike for spike in spikes if not any(one.covers(spike) for one in announced)]
    remembered = list(announced)
    for spike in spikes:
        for at, one in enumerate(remembered):
            if one.cluster == spike.cluster and one.covers(spike):
                remembered[at] = one._replace(end_ms=max(one.end_ms, spike.end_ms))
                break
        else:
            remembered.append(Announced(spike.cluster, spike.start_ms, spike.end_ms, next_id))
    return new, tuple(sorted(remembered, key=lambda one: -one.end_ms)[: 2 * MOST_SPIKES])


class _Runs(NamedTuple):
    clusters: Ints  # by place, not id
    starts: Ints
    ends: Ints


class _Grid:
    """The part of a timeline that is known in steps of one width."""

    def __init__(self, timeline: Timeline, width: int) -> None:
        oldest, newest = (timeline.edges_ms[[0, -1]] // MINUTE_MS - [0, 1]).tolist()
        first = step_start(max(oldest, newest - REACHES[width]), width)
        self._edges_ms = np.arange(first, newest + width + 1, width) * MINUTE_MS
        self._ids, self._least_history = timeline.ids, _LEAST_HISTORY[width]
        self._counts = timeline.regrouped(self._edges_ms).counts
        # A run may have no other day because a window has dropped it, and then it is no news.
        self._first_day = timeline.whole or newest - oldest <= (_LAGS[2] + 1) * HOUR
        # Before each step: each cluster's records, and all records.
        self._own = running_sums(self._counts)
        self._all = self._own.sum(axis=0)

    def spikes(self, hours: "_Grid") -> Iterator[Spike]:
        runs = self._high_runs()
        if not len(runs.starts):
            return
        in_hours = runs._replace(
            starts=(self._edges_ms[runs.starts] - hours._edges_ms[0]) // HOUR_MS,
            ends=-((hours._edges_ms[0] - self._edges_ms[runs.ends]) // HOUR_MS),
        )
        own, everyone = self._within(*runs)
        odds = self._odds(runs.clusters, runs.starts)
        excess_then, known = hours._excess_on_other_days(in_hours, own, odds)
        recurs = excess_then >= _RECURRING_SHARE * (own - odds * (everyone - own))
        # Many clusters that rise at once are a change of shift, unless other days had none.
        rising = np.unique([in_hours.ends, runs.clusters], axis=1)[0]
        few = np.bincount(rising)[in_hours.ends] <= _CLUSTERS_OF_ONE_INCIDENT
        chosen = np.flatnonzero(~recurs & (known | (few & self._first_day)))
        done: dict[int, int] = {}  # by cluster, the step at which its last spike ended
        for at in chosen[np.argsort(runs.ends[chosen], kind="stable")].tolist():
            cluster, start, end = (int(column[at]) for column in runs)
            if start < done.get(cluster, 0):
                continue
            if known[at] or hours._steady(in_hours.starts[at], in_hours.ends[at]):
                done[cluster], spike = self._extended(cluster, start, end)
                yield spike

    def _high_runs(self) -> _Runs:
        totals = np.diff(self._all)
        bars = _bars(self._counts, np.ones(len(totals)))
        bars[:, : self._least_history] = np.inf
        parts = []
        for length in _RUNS:
            counts = self._own[:, length:] - self._own[:, :-length]
            high = counts >= np.maximum(length * bars[:, : counts.shape[1]], _LEAST_RECORDS)
            clusters, starts = np.nonzero(high)
            parts.append((clusters, starts, starts + length))
        runs = _Runs(*map(np.concatenate, zip(*parts, strict=True)))
        if not len(runs.starts):
            return runs
        own, everyone = self._within(*runs)
        own_before, all_before = self._within(runs.clusters, 0 * runs.starts, runs.starts)
        high = own >= _RATIO * self._odds(runs.clusters, runs.starts) * (everyone - own)
        # Its rate has risen too, so its share has not done so just because the others fell silent.
        usual = (own_before + 0.5) * (runs.ends - runs.starts) / runs.starts
        high &= own >= _LASTING_RATIO * usual
        high &= own * np.log(own / usual) - own + usual >= _RATE_EVIDENCE
        # The last step is not over, and the others' records may be yet to come.
        others = (totals - self._counts)[runs.clusters, -2:]
        missing = (runs.ends == len(totals)) * np.maximum(others[:, 0] - others[:, 1], 0)
        high &= own >= _bars(self._counts, totals)[runs.clusters, runs.starts] * (
            everyone + missing
        )
        evidence = _fit(own, everyone) + _fit(own_before, all_before)
        high &= evidence - _fit(own + own_before, everyone + all_before) >= _EVIDENCE
        return _Runs(*(column[high] for column in runs))

    def _excess_on_other_days(
        self, runs: _Runs, own: Ints, odds: Float64s
    ) -> tuple[Float64s, Mask]:
        """The greatest at about each run's time of day, and whether a whole such day is known.

        Later days count only where there is no earlier one, or a long spike would hide itself.
        """
        size = self._counts.shape[1]
        earlier = runs.starts > _LAGS[2]
        lags = np.append(-_LAGS, _LAGS)
        then = ((edges[:, None] + lags).clip(0, size) for edges in (runs.starts, runs.ends))
        own_then, all_then = self._within(runs.clusters[:, None], *then)
        others, others_then = self._within(*runs)[1] - own, all_then - own_then
        growth = np.clip(others[:, None] / np.maximum(others_then, 1), 1, _RATIO)  # of all traffic
        excess = growth * (own_then - odds[:, None] * others_then)
        excess[earlier, len(_LAGS) :] = 0
        return excess.max(axis=1), earlier | (runs.ends + _LAGS[2] < size)

    def _steady(self, start: int, end: int) -> bool:
        """Whether the mix is the same in both halves of what came before a run, and in the run."""
        if start < self._least_history:
            return False
        middle = min(int(np.searchsorted(self._all, self._all[start] / 2)), start - 1)
        pairs = [0, middle, start], [0, start, end]
        return all(_alike(np.diff(self._own[:, edges]).astype(float)) for edges in pairs)

    def _extended(self, cluster: int, start: int, end: int) -> tuple[int, Spike]:
        """The whole spike of which this run is part, and the step that it ends before."""
        own = self._counts[cluster]
        expected = self._odds(np.array(cluster), np.array(start)) * (np.diff(self._all) - own)
        # It takes in the steps on either side for as long as they add to its excess.
        gains = running_sums(own - _LASTING_RATIO * expected - 1)
        peak = start + int(np.diff(gains)[start:end].argmax())
        low = np.flatnonzero(np.diff(gains) <= 0)
        start = int(low[low < peak].max(initial=-1)) + 1
        end = peak + 1
        while end < len(own) and (gains[end + 1 : end + 3] > gains[end]).any():
            end += 1
        times_ms = self._edges_ms[[start, end]].tolist()
        records, usual = int(own[start:end].sum()), float(expected[start:end].sum())
        return end, Spike(int(self._ids[cluster]), times_ms[0], times_ms[1], records, usual)

    def _within(self, clusters: Ints, starts: Ints, ends: Ints) -> tuple[Ints, Ints]:
        own = self._own[clusters, ends] - self._own[clusters, starts]
        return own, self._all[ends] - self._all[starts]

    def _odds(self, clusters: Ints, steps: Ints) -> Float64s:
        """Each cluster's records for one of the others', before that step."""
        own = self._own[clusters, steps]
        odds: Float64s = (own + 0.5) / (self._all[steps] - own + 0.5)
        return odds


def _bars(counts: Ints, sizes: NDArray[Any]) -> Float64s:
    """For each step, how high a count must be for its size, by the spread of the steps before."""
    before = np.maximum(running_sums(sizes)[:-1], 1)
    means = running_sums(counts)[:, :-1] / before
    squares = running_sums(counts / np.maximum(sizes, 1) * counts)[:, :-1] / before
    # What chance explains of the spread is left to the test of evidence.
    variances = squares - means**2 - means * np.arange(len(sizes)) / before
    bars: Float64s = means + _DEVIATIONS * np.sqrt(np.maximum(variances, 0))
    return bars


def _fit(own: Ints, everyone: Ints) -> Float64s:
    """The log-likelihood of a binomial count at its own share."""
    parts = np.array([own, everyone - own])
    fit: Float64s = (parts * np.log(np.maximum(parts, 1) / np.maximum(everyone, 1))).sum(axis=0)
    return fit


def _alike(counts: Float64s) -> bool:
    """Pearson's test that two columns have one mix, but for the rows that differ most."""
    for _ in range(min(_CLUSTERS_OF_ONE_INCIDENT, len(counts) - 1)):
        counts = np.delete(counts, _chi_squares(counts).argmax(), axis=0)
    allowed = _STEADY_NOISE * counts.any(axis=1).sum() + _STEADY_DRIFT * counts.sum(axis=0).min()
    return bool(_chi_squares(counts).sum() <= allowed)


def _chi_squares(counts: Float64s) -> Float64s:
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / (counts.sum() or 1)
    parts: Float64s = ((counts - expected) ** 2 / np.where(expected > 0, expected, 1)).sum(axis=1)
    return parts

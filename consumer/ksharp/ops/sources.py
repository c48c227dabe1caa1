"""Series that name a source. They stay few, however many sources there are."""

import heapq
from collections.abc import Callable, Mapping, Sequence
from itertools import islice

from ksharp.ops import catalogue
from ksharp.ops.catalogue import MAX_SOURCE_LABELS, Metric
from ksharp.ops.series import Series
from ksharp.stats import MergerStats, Suspect

# A source stays a suspect for this long after its last outlier. Less would end an alert between two
# readings of a slow source.
_SUSPECT_S = 900.0
_LABEL_CHARACTERS = 100


class _Gauge:
    """A gauge whose series are replaced as a whole."""

    def __init__(self, series: Series, metric: Metric) -> None:
        self._series, self._metric = series, metric
        self._shown: set[tuple[str, ...]] = set()

    def show(self, values: Mapping[tuple[str, ...], float]) -> None:
        cut = {tuple(one[:_LABEL_CHARACTERS] for one in key): at for key, at in values.items()}
        for labels in self._shown - cut.keys():
            self._series.remove(self._metric, *labels)
        for labels, value in cut.items():
            self._series.gauge(self._metric, *labels).set(value)
        self._shown = set(cut)


class SuspectGauges:
    def __init__(self, series: Series, steady_s: Callable[[], float]) -> None:
        self._gauge = _Gauge(series, catalogue.SOURCE_OUTLIERS)
        self._steady_s = steady_s
        self._suspects: dict[str, tuple[Suspect, float]] = {}  # with when it is cleared

    def add(self, suspects: Sequence[Suspect]) -> None:
        """A source keeps its place while it is a suspect, so that its alert does not flap."""
        now_s = self._steady_s()
        held = {name: one for name, one in self._suspects.items() if one[1] > now_s}
        known = [one for one in suspects if one.source in held]
        new = (one for one in suspects if one.source not in held)
        worst = heapq.nlargest(MAX_SOURCE_LABELS - len(held), new, lambda one: one.outliers)
        held |= {one.source: (one, now_s + _SUSPECT_S) for one in [*known, *worst]}
        if held != self._suspects:
            self._suspects = held
            self._gauge.show({(one.source, one.field): one.outliers for one, _ in held.values()})


class FleetGauges:
    def __init__(self, series: Series) -> None:
        totals = catalogue.SOURCES, catalogue.EXCESS_READINGS, catalogue.SILENT_SOURCES
        self._totals = [_Gauge(series, metric) for metric in totals]
        self._silences = _Gauge(series, catalogue.SOURCE_SILENCE)

    def show(self, stats: MergerStats) -> None:
        """Only a pipeline of one model has a fleet."""
        if stats.models == 0:
            self.clear()
        if stats.results and (fleet := stats.results[0].fleet):
            counts = fleet.sources, fleet.excess_readings, len(fleet.silent_s)
            for gauge, count in zip(self._totals, counts, strict=True):
                gauge.show({(): count})
            latest = islice(fleet.silent_s.items(), MAX_SOURCE_LABELS)
            self._silences.show({(source,): seconds for source, seconds in latest})

    def clear(self) -> None:
        for gauge in (*self._totals, self._silences):
            gauge.show({})

"""What the loop does, as metrics and health."""

import time
from collections.abc import Callable, Mapping
from importlib.metadata import version
from typing import Literal, get_args

from prometheus_client import CollectorRegistry, ProcessCollector, disable_created_metrics

from ksharp.core.rejects import RejectReason
from ksharp.ops import catalogue
from ksharp.ops.catalogue import MAX_MODEL_LABELS, Metric
from ksharp.ops.health import Health
from ksharp.ops.reject_log import RejectLog
from ksharp.ops.series import Families, Series
from ksharp.ops.sources import FleetGauges, SuspectGauges
from ksharp.runtime.ports import Stage
from ksharp.stats import RECENT_CHANGE_S, MergerStats, News, Report, ResultStats
from ksharp.stored.events import EventKind

_MOST_NEWS = 20

RoleName = Literal["worker", "merger", "labeller"]

# When a model's drift wins it a place among those shown. A change point counts as a fit ratio.
_NOTABLE_FIT_RATIO, _CHANGE_POINT_TROUBLE = 1.5, 4.0


class Metrics:
    """The metrics of one process, which may run several roles of one pipeline."""

    def __init__(
        self,
        registry: CollectorRegistry,
        pipeline: str,
        steady_s: Callable[[], float] = time.monotonic,
    ) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        ProcessCollector(registry=registry)
        self._families = Families(registry)
        self._pipeline = pipeline
        self._steady_s = steady_s

    def observer(self, role: RoleName, *, tier: int = 1, startup_s: float = 0.0) -> "RoleObserver":
        """`startup_s` is how long the service may wait for a broker before its loop first turns."""
        label = role if tier == 1 else f"{role}-{tier}"
        series = Series(self._families, self._pipeline, label)
        return RoleObserver(role, series, self._steady_s, startup_s)


class RoleObserver:
    """A runtime.ports.Observer. `alive` and `ready` may be called from any thread."""

    def __init__(
        self, role: RoleName, series: Series, steady_s: Callable[[], float], startup_s: float
    ) -> None:
        self.role = role
        self._series = series
        self._health = Health(steady_s, startup_s)
        self._reject_log = RejectLog(role, steady_s)
        self._suspects = SuspectGauges(series, steady_s)
        self._merger_gauges = MergerGauges(series)
        self._lagging: set[int] = set()
        series.gauge(catalogue.BUILD_INFO, version("ksharp")).set(1)
        series.gauge(catalogue.READY).set_function(self.ready)
        series.gauge(catalogue.PARTITIONS).set(0)
        self._start_counters()
        self._set_active(False)

    def alive(self) -> bool:
        return self._health.alive()

    def ready(self) -> bool:
        return self._health.ready()

    def turned(self) -> None:
        self._health.turned()

    def reached_broker(self) -> None:
        self._health.reached_broker()
        self._reject_log.add({})
        self._suspects.add(())

    def failed(self, error: Exception) -> None:
        self._health.failed()
        self._series.counter(catalogue.RECOVERIES).inc()
        self._drop_role()

    def assigned(self, partitions: frozenset[int]) -> None:
        self._series.counter(catalogue.REBALANCES).inc()
        self._series.gauge(catalogue.PARTITIONS).set(len(partitions))
        self._drop_role()
        self.lag({})

    def restored(self, report: Report | None) -> None:
        self._set_active(True)
        if report:
            self._merger_gauges.show(report.merger)

    def committed(self, report: Report) -> None:
        self._series.counter(catalogue.TRANSACTIONS, "committed").inc()
        for outcome, count in report.records.items():
            self._series.counter(catalogue.RECORDS, outcome).inc(count)
        for reason, count in report.rejects.items():
            self._series.counter(catalogue.REJECTS, reason).inc(count)
        if self.role == "labeller":
            self._series.counter(catalogue.OUTLIERS).inc(report.outliers)
            self._series.counter(catalogue.EXPECTED_OUTLIERS).inc(report.expected_outliers)
            self._suspects.add(report.suspects)
        for event, count in report.events.items():
            self._series.counter(catalogue.EVENTS, event).inc(count)
        if self.role != "merger":  # which names the models that it turns away
            self._reject_log.add(report.rejects)
        if report.vectors:
            self._series.counter(catalogue.VECTORS).inc(report.vectors)
            self._series.gauge(catalogue.LAST_VECTOR).set_to_current_time()
        # A commit can return after the partition has gone to another merger.
        if self._active:
            self._merger_gauges.show(report.merger)

    def aborted(self) -> None:
        self._series.counter(catalogue.TRANSACTIONS, "aborted").inc()

    def lag(self, records: Mapping[int, int]) -> None:
        for partition in self._lagging - records.keys():
            self._series.remove(catalogue.LAG, str(partition))
        for partition, count in records.items():
            self._series.gauge(catalogue.LAG, str(partition)).set(count)
        self._lagging = set(records)

    def waiting(self, seconds: Mapping[int, float]) -> None:
        if self.role == "labeller":
            self._series.gauge(catalogue.WAIT).set(max(seconds.values(), default=0))

    def spent(self, stage: Stage, seconds: float) -> None:
        self._series.histogram(catalogue.STAGE_DURATION, stage).observe(seconds)

    def _start_counters(self) -> None:
        """At zero: Prometheus sees no increase in a series' first sample."""
        for outcome in catalogue.OUTCOMES[self.role]:
            self._series.counter(catalogue.RECORDS, outcome)
        for reason in get_args(RejectReason):
            self._series.counter(catalogue.REJECTS, reason)
        if self.role == "labeller":
            self._series.counter(catalogue.OUTLIERS)
            self._series.counter(catalogue.EXPECTED_OUTLIERS)
        for event in get_args(EventKind) if self.role == "merger" else ():
            self._series.counter(catalogue.EVENTS, event)
        for outcome in ("committed", "aborted"):
            self._series.counter(catalogue.TRANSACTIONS, outcome)
        for metric in (catalogue.VECTORS, catalogue.REBALANCES, catalogue.RECOVERIES):
            self._series.counter(metric)

    def _drop_role(self) -> None:
        self._set_active(False)
        self._merger_gauges.clear()
        self.waiting({})

    def _set_active(self, active: bool) -> None:
        self._active = active
        if self.role == "merger":
            self._series.gauge(catalogue.MERGER_ACTIVE).set(active)


class MergerGauges:
    def __init__(self, series: Series) -> None:
        self._series = series
        self._fleet = FleetGauges(series)
        self._models: dict[str, ResultStats] = {}  # those shown
        self._clusters: dict[str, dict[str, str]] = {}  # the names of those shown, by model and id
        self._shown: set[tuple[Metric, tuple[str, ...]]] = set()
        self._news: dict[News, int] = {}  # those shown
        self._newest_ms = 0

    def show(self, stats: MergerStats) -> None:
        for field, metric in catalogue.STATE.items():
            if (level := getattr(stats, field)) is not None:
                self._set(metric, level)
        if stats.model_names is not None:
            for model in [one for one in self._models if one not in stats.model_names]:
                self._forget(model)
        # The heaviest get the first places, and a model loses its place only to one in trouble.
        for result in sorted(stats.results, key=lambda result: -result.weight):
            self._newest_ms = max(self._newest_ms, result.made_ms)
            if result.model in self._models or self._make_room(result):
                self._models[result.model] = result
                self._show_result(result)
        if stats.results:
            self._set(catalogue.LAST_RESULT, self._newest_ms / 1000)
        self._show_news(stats)
        self._fleet.show(stats)

    def clear(self) -> None:
        for metric, labels in self._shown:
            self._series.remove(metric, *labels)
        self._fleet.clear()
        self._shown.clear()
        self._models.clear()
        self._clusters.clear()
        self._news.clear()
        self._newest_ms = 0

    def _show_news(self, stats: MergerStats) -> None:
        """For any model, shown or not, until it is removed."""
        times_ms, models = {**self._news, **stats.news}, stats.model_names
        live = [one for one in times_ms if models is None or one.model in models]
        newest = sorted(live, key=times_ms.__getitem__)[-_MOST_NEWS:]
        self._news = {one: times_ms[one] for one in newest}
        for one, time_ms in times_ms.items():
            self._set(catalogue.NEWS, time_ms / 1000 if one in self._news else None, *one)

    def _make_room(self, result: ResultStats) -> bool:
        if len(self._models) < MAX_MODEL_LABELS:
            return True
        if not (trouble := self._trouble(result)):
            return False
        calmest = min(self._models.values(), key=lambda one: (self._trouble(one), one.weight))
        if self._trouble(calmest) >= trouble:
            return False
        self._forget(calmest.model)
        return True

    def _trouble(self, result: ResultStats) -> float:
        """0 if no alert is near. Otherwise, the higher the worse."""
        since_s = self._newest_ms / 1000 - RECENT_CHANGE_S
        fit_ratio = (result.fit_ratio or 0) * (result.made_ms / 1000 > since_s)
        return max(
            fit_ratio * (fit_ratio >= _NOTABLE_FIT_RATIO),
            _NOTABLE_FIT_RATIO + (result.staleness or 0) if result.stale else 0,
            _CHANGE_POINT_TROUBLE
            if result.change_point_s and result.change_point_s > since_s
            else 0,
        )

    def _forget(self, model: str) -> None:
        for metric, labels in [one for one in self._shown if one[1][:1] == (model,)]:
            self._set(metric, None, *labels)
        del self._models[model]
        del self._clusters[model]

    def _show_result(self, result: ResultStats) -> None:
        self._set(catalogue.RESULT_TIME, result.made_ms / 1000, result.model)
        for field, metric in catalogue.RESULT.items():
            self._set(metric, getattr(result, field), result.model)
        heaviest = {str(cluster.id): cluster for cluster in result.heaviest}
        before = self._clusters.get(result.model, {})
        names = {cluster_id: cluster.name for cluster_id, cluster in heaviest.items()}
        for named in before.items() ^ names.items():
            value = 1 if named in names.items() else None
            self._set(catalogue.CLUSTER_INFO, value, result.model, *named)
        for cluster_id in before.keys() | heaviest.keys():
            for field, metric in catalogue.CLUSTER.items():
                share = getattr(heaviest.get(cluster_id), field, None)
                self._set(metric, share, result.model, cluster_id)
        self._clusters[result.model] = names

    def _set(self, metric: Metric, value: float | None, *labels: str) -> None:
        if value is not None:
            self._series.gauge(metric, *labels).set(value)
            self._shown.add((metric, labels))
        elif (metric, labels) in self._shown:
            self._series.remove(metric, *labels)
            self._shown.remove((metric, labels))

import pytest

from ksharp.errors import TransientError
from ksharp.ops.catalogue import MAX_MODEL_LABELS
from ksharp.ops.health import ALIVE_WITHIN_S, READY_WITHIN_S
from ksharp.stats import ClusterStats, MergerStats, News, Report, ResultStats


@pytest.fixture
def values(registry):
    """A metric's values, by one of its labels."""

    def by_label(name, label="role"):
        samples = (sample for family in registry.collect() for sample in family.samples)
        return {sample.labels[label]: sample.value for sample in samples if sample.name == name}

    return by_label


@pytest.fixture
def merger(metrics):
    observer = metrics.observer("merger")
    observer.assigned(frozenset({0}))
    observer.restored(Report(merger=MergerStats(results=[result("first")], state_bytes=100)))
    return observer


def result(model, made_ms=1000, weight=5.0, **drift):
    return ResultStats(model, 1, made_ms, 5, weight, 2.0, 3, **drift)


def test_counters_start_at_zero_and_add_up_commits(metrics, values):
    worker = metrics.observer("worker")
    assert values("ksharp_records_total", "outcome")["missed"] == 0
    assert values("ksharp_rejects_total", "reason")["malformed"] == 0
    for _ in range(2):
        worker.committed(Report({"accepted": 3, "rejected": 1}, {"malformed": 1}, vectors=30))
    worker.aborted()
    assert values("ksharp_records_total", "outcome") == {
        "accepted": 6,
        "rejected": 2,
        "skipped": 0,
        "missed": 0,
    }
    assert values("ksharp_rejects_total", "reason")["malformed"] == 2
    assert values("ksharp_vectors_total") == {"worker": 60}
    assert values("ksharp_transactions_total", "outcome") == {"committed": 2, "aborted": 1}


def test_only_a_commit_with_vectors_moves_the_last_vector_time(metrics, values):
    worker = metrics.observer("worker")
    worker.committed(Report({"rejected": 1}))
    assert values("ksharp_last_vector_timestamp_seconds") == {}
    worker.committed(Report(vectors=1))
    assert values("ksharp_last_vector_timestamp_seconds")["worker"] > 0


def test_a_further_tier_does_not_count_as_the_first(metrics, values):
    metrics.observer("worker").committed(Report(vectors=1))
    metrics.observer("worker", tier=2).committed(Report(vectors=2))
    assert values("ksharp_vectors_total") == {"worker": 1, "worker-2": 2}


def test_the_lag_of_a_lost_partition_goes_away(metrics, values):
    worker = metrics.observer("worker")
    worker.lag({0: 5, 1: 7})
    worker.lag({1: 8})
    assert values("ksharp_lag_records", "partition") == {"1": 8}
    worker.assigned(frozenset())
    assert values("ksharp_lag_records", "partition") == {}


def test_a_merger_is_active_only_once_it_has_restored(metrics, values):
    merger = metrics.observer("merger")
    assert values("ksharp_merger_active") == {"merger": 0}
    merger.assigned(frozenset({0}))
    assert values("ksharp_merger_active") == {"merger": 0}
    merger.restored(Report())
    assert values("ksharp_merger_active") == {"merger": 1}


@pytest.mark.parametrize(
    "depose", [lambda m: m.assigned(frozenset()), lambda m: m.failed(TransientError())]
)
def test_a_deposed_merger_shows_no_results(merger, values, depose):
    assert values("ksharp_result_weight", "model") == {"first": 5}
    depose(merger)
    merger.committed(Report(merger=MergerStats(results=[result("first")], state_bytes=100)))
    assert values("ksharp_merger_active") == {"merger": 0}
    for name in ("result_weight", "state_bytes", "last_result_timestamp_seconds"):
        assert values(f"ksharp_{name}") == {}


def test_one_role_leaves_the_series_of_another_alone(metrics, merger, values):
    merger.lag({0: 1})
    metrics.observer("worker").assigned(frozenset())
    assert values("ksharp_lag_records") == {"merger": 1}
    assert values("ksharp_state_bytes") == {"merger": 100}


def test_model_labels_are_capped_but_every_model_counts_as_fresh(merger, values):
    merger.committed(
        Report(merger=MergerStats(results=[result(f"m{n}", weight=n + 10.0) for n in range(1000)]))
    )
    merger.committed(
        Report(
            merger=MergerStats(results=[result("late", made_ms=9000), result("first", weight=6.0)])
        )
    )
    weights = values("ksharp_result_weight", "model")
    assert len(weights) == MAX_MODEL_LABELS
    assert (weights["first"], weights["m999"]) == (6, 1009)
    assert values("ksharp_last_result_timestamp_seconds") == {"merger": 9}


@pytest.mark.parametrize(
    "trouble", [{"fit_ratio": 2.5}, {"stale": True, "staleness": 1.3}, {"change_point_s": 1.0}]
)
def test_a_light_model_in_trouble_takes_the_place_of_a_calm_one(merger, values, trouble):
    calm = [result(f"m{n}", weight=n + 10.0, fit_ratio=1.1) for n in range(1000)]
    for results in (calm, [result("small", weight=1.0, **trouble)], calm):
        merger.committed(Report(merger=MergerStats(results=results)))
    shown = values("ksharp_result_weight", "model")
    assert len(shown) == MAX_MODEL_LABELS
    assert {"small", "m999"} <= shown.keys()


def test_a_removed_model_takes_its_series_along(merger, values):
    merger.committed(Report(merger=MergerStats(results=[result("gone"), result("kept")])))
    merger.committed(Report(merger=MergerStats(model_names={"kept"})))
    assert values("ksharp_result_version", "model") == {"kept": 1}


def test_drift_shows_only_while_a_result_has_it(merger, values):
    merger.committed(
        Report(merger=MergerStats(results=[result("first", center_shift=0.0, fit_ratio=1.5)]))
    )
    assert values("ksharp_result_center_shift", "model") == {"first": 0}
    assert values("ksharp_result_fit_ratio", "model") == {"first": 1.5}
    merger.committed(Report(merger=MergerStats(results=[result("first")])))
    assert values("ksharp_result_fit_ratio", "model") == {}


def test_a_long_wait_at_start_is_not_death(metrics, clock):
    worker = metrics.observer("worker", startup_s=3600)
    clock.now_s = 3600
    assert (worker.alive(), worker.ready()) == (True, False)
    clock.now_s += ALIVE_WITHIN_S
    assert not worker.alive()


def test_alive_means_that_the_loop_turns_even_without_a_broker(metrics, clock):
    worker = metrics.observer("worker", startup_s=3600)
    worker.failed(TransientError())
    worker.turned()
    clock.now_s = ALIVE_WITHIN_S - 1
    assert worker.alive()
    clock.now_s += 2
    assert not worker.alive()


def test_ready_means_recent_contact_and_no_failure_since(metrics, clock, values):
    worker = metrics.observer("worker")
    worker.reached_broker()
    assert values("ksharp_ready") == {"worker": 1}
    worker.failed(TransientError())
    assert not worker.ready()
    worker.reached_broker()
    assert worker.ready()
    clock.now_s = READY_WITHIN_S
    assert values("ksharp_ready") == {"worker": 0}


def test_rejects_are_logged_at_once_and_then_summed_each_minute(metrics, clock, caplog):
    worker = metrics.observer("worker")
    worker.committed(Report(vectors=5))
    for _ in range(3):
        worker.committed(Report({"rejected": 2}, {"wrong_dimension": 2}))
    clock.now_s += 60
    worker.reached_broker()
    assert caplog.messages == [
        f"the worker rejected records: {count} as wrong_dimension. See `ksharp rejects`"
        for count in (2, 4)
    ]


def test_a_labeller_shows_its_longest_wait_while_it_lasts(metrics, values):
    labeller = metrics.observer("labeller")
    labeller.waiting({0: 3.0, 4: 40.0})
    assert values("ksharp_model_wait_seconds") == {"labeller": 40}
    labeller.assigned(frozenset())
    assert values("ksharp_model_wait_seconds") == {"labeller": 0}


def test_the_newest_news_is_shown_by_name_until_its_model_goes(merger, values):
    news = {News("first", "spiked", f"name {n}"): 1000 * n for n in range(25)}
    merger.committed(Report(merger=MergerStats(news=news)))
    shown = {f"name {n}": n for n in range(5, 25)}
    assert values("ksharp_event_timestamp_seconds", "name") == shown
    merger.committed(Report(merger=MergerStats(model_names={"second"})))
    assert values("ksharp_event_timestamp_seconds", "name") == {}


def test_events_add_up_and_a_cluster_that_is_no_longer_heavy_leaves(merger, values):
    for heaviest in (
        [ClusterStats(0, 0.6, 0.7, "late"), ClusterStats(1, 0.4, 0.3, "lost")],
        [ClusterStats(0, 1, 0.7, '"a" \\ {b}')],
        [ClusterStats(2, 1, None)],
    ):
        merger.committed(
            Report(events={"born": 1}, merger=MergerStats([result("first", heaviest=heaviest)]))
        )
        shares = {str(cluster.id): cluster.share for cluster in heaviest}
        assert values("ksharp_cluster_share", "cluster_id") == shares
        assert values("ksharp_cluster_info", "name") == {cluster.name: 1 for cluster in heaviest}
    assert values("ksharp_cluster_recent_share", "cluster_id") == {}
    events = {"born": 3, "retired": 0, "emerged": 0, "stale": 0, "spiked": 0}
    assert values("ksharp_events_total", "event") == events

"""What the merger publishes, and when."""

from dataclasses import replace

import numpy as np
import pytest

from ksharp.roles.claims import read_progress
from ksharp.roles.merger.schedule import Schedule
from ksharp.runtime.records import Output
from ksharp.stored.progress import Merged
from tests.support.documents import load_centers
from tests.support.live_models import (
    EPOCH_MS,
    HALF_LIFE,
    HOUR_MS,
    WINDOW,
    MergerRig,
    blobs,
    points,
    setup,
    true_cost,
)
from tests.support.memory_loop import turn_until


@pytest.fixture
def rig():
    return MergerRig(*setup(3, 3, cells=60))


def three_blobs(rig, each=100):
    return points(blobs(rig.rng, 20 * np.eye(3), each))


def test_the_first_result_does_not_wait_for_the_interval_and_later_ones_do(rig):
    first = rig.merge(three_blobs(rig))
    assert rig.log.now_s < 0.9
    second = rig.merge(three_blobs(rig))
    assert second["made_ms"] - first["made_ms"] >= 1000
    assert [(one["version"], one["count"]) for one in rig.documents()] == [(1, 300), (2, 600)]
    assert [report.vectors for report in rig.observer.reports] == [300, 300]


def test_nothing_is_written_while_nothing_changes_even_after_a_restart(rig):
    rig.merge(three_blobs(rig))
    rig.idle()
    assert len(rig.observer.reports) == 1
    rig.restart()
    rig.idle()
    assert not rig.observer.reports
    assert rig.observer.restores[0].merger.results[0].made_ms == rig.newest()["made_ms"]


def test_moving_past_markers_commits_the_offset_with_no_new_version(rig):
    rig.merge(three_blobs(rig))
    transaction = rig.log.begin("worker")
    rig.log.append(Output(rig.names.summaries, None, b"aborted"), transaction)
    rig.log.end(transaction, commit=False)
    assert rig.settle()["version"] == 1
    rig.loop.turn()
    assert rig.observer.last_lag == {0: 0}


def test_rejects_alone_reach_the_document_with_the_clusters_untouched(rig):
    first = rig.merge(three_blobs(rig))
    second = rig.merge(rejected=3, skipped=2, missed=400)
    expected = {"version": 2, "rejected": 3, "skipped": 2, "missed": 400, "born": []}
    assert second == first | expected | {"made_ms": second["made_ms"]}


def test_results_keep_coming_during_a_long_backlog(rig):
    for _ in range(400):
        rig.send(three_blobs(rig, each=1))
    while not (newest := rig.newest()) or newest["count"] < 1200:
        rig.loop.turn()
        rig.log.advance(0.5)
    assert len(rig.documents()) >= 5


def test_slow_solves_leave_most_of_the_time_to_folding():
    schedule, now_s, solving_s = Schedule(interval_s=1), 0, 0
    while now_s < 1000:
        schedule.turned(now_s, had_records=True)
        if schedule.due(now_s):
            schedule.began(now_s)
            now_s, solving_s = now_s + 10, solving_s + 10
        now_s += 0.1
    assert 0.25 < solving_s / now_s < 0.35


def test_a_slow_solve_delays_nothing_once_the_input_is_quiet():
    schedule = Schedule(interval_s=1)
    schedule.began(0)
    schedule.turned(60, had_records=True)
    assert not schedule.due(60.5)
    assert schedule.due(61)


def test_closing_publishes_what_is_folded(rig):
    rig.merge(three_blobs(rig))
    rig.send(three_blobs(rig))
    rig.loop.turn()
    assert rig.newest()["count"] == 300
    rig.loop.flush()
    assert rig.newest()["count"] == 600


# At k=2 two equal blobs share a cluster. Neither is most of it, so it gets a new id.
@pytest.mark.parametrize(("k", "born", "retired"), [(5, 2, 0), (2, 1, 2)])
def test_a_change_of_k_needs_neither_replay_nor_input(rig, k, born, retired):
    rig.merge(three_blobs(rig))
    rig.log.delete_records(rig.names.summaries, 0, below=1)
    rig.params = replace(rig.params, k=k)
    rig.restart()
    rig.idle()
    _, changed = rig.documents()
    assert (changed["k"], len(changed["clusters"]), changed["count"]) == (k, k, 300)
    assert (len(changed["born"]), len(changed["retired"])) == (born, retired)


def test_a_result_between_the_parts_of_a_summary_agrees_with_itself():
    rig = MergerRig(*setup(3, 3, cells=200), limit_bytes=1500)
    batch = three_blobs(rig, each=300)
    *early, last = rig.encode(batch)
    for part in early:
        rig.produce([part])
        document = rig.settle()
        assert 0 < document["count"] == document["weight"] <= 900
        assert read_progress(rig.log.store, rig.names).merged.covered == {0: 0}
    rig.produce([last])
    document = rig.settle()
    assert document["count"] == document["weight"] == 900
    assert document["cost_bound"] >= true_cost(batch.vectors, load_centers(document).centers)
    newest = "default", document["version"]
    assert read_progress(rig.log.store, rig.names).merged == Merged({0: 900}, 1, False, newest)


def test_an_idle_merger_waits_for_the_sample_that_follows_the_cells():
    rig = MergerRig(*setup(3, 3, cells=200), limit_bytes=1500)
    rig.idle()
    for part in rig.encode(three_blobs(rig)):
        assert rig.newest() is None
        rig.produce([part])
        rig.loop.turn()
    assert rig.settle()["silhouette"] > 0.9
    assert len(rig.documents()) == 1


def test_a_result_waits_a_moment_for_the_rest_of_a_summary():
    rig = MergerRig(*setup(3, 3, cells=200), limit_bytes=1500)
    for _ in range(2):
        first, *rest = rig.encode(three_blobs(rig))
        rig.produce([first])
        rig.idle(seconds=1.5)
        rig.produce(rest)
        rig.settle()
    assert [document["count"] for document in rig.documents()] == [300, 600]


def test_k_256_at_1536_dimensions_fits_records_of_100_kb():
    rig = MergerRig(*setup(256, 1536), limit_bytes=100_000)
    document = rig.merge(points(rig.rng.normal(size=(280, 1536))))
    assert (document["count"], len(document["clusters"])) == (280, 256)

    rig.params = replace(rig.params, k=1)
    rig.restart()
    turn_until(lambda: rig.observer.reports, rig.loop)
    rig.log.compact(rig.names.centers)
    assert [r.key() for r in rig.log.read(rig.names.centers) if r.value()] == [b"default"]
    assert rig.newest()["count"] == 280


def test_a_heavy_weight_absorbs_no_light_one():
    rig = MergerRig(*setup(1, 1, cells=4, cell_budget=40))
    rig.send(points([0], weights=2**24))
    for value in range(1000):
        rig.send(points([value]))
    assert rig.settle()["weight"] == 16_778_216


@pytest.mark.parametrize("order", [1, -1])
def test_a_half_life_is_exact_through_a_restart_in_either_order(order):
    rig = MergerRig(*setup(1, 1, HALF_LIFE))
    for batch in [points([0] * 100, hours=0), points([3] * 100, hours=1)][::order]:
        rig.restart()
        document = rig.merge(batch)
    assert (document["weight"], *document["clusters"][0]["center"]) == pytest.approx((150, 2))
    assert (document["time_ms"], document["half_life_ms"]) == (EPOCH_MS + HOUR_MS, HOUR_MS)


def test_an_idle_spell_forgets_nothing_and_the_document_gives_the_window():
    rig = MergerRig(*setup(1, 1, WINDOW))
    rig.merge(points([1, 2], hours=[0.5, 3.5]))
    rig.log.advance(365 * 86_400)
    rig.restart()
    document = rig.merge(points([3], hours=2))
    assert (document["weight"], document["time_ms"]) == (3, EPOCH_MS + 3.5 * HOUR_MS)
    assert document["window"] == {"start_ms": EPOCH_MS, "end_ms": EPOCH_MS + 4 * HOUR_MS}

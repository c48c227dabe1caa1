import time

import msgpack
import numpy as np
import pytest

from ksharp.errors import KsharpError, TransientError
from ksharp.pipeline.scales import ScaleLearner
from ksharp.roles.claims import read_progress
from tests.support.memory_loop import turn_until
from tests.support.memory_pipeline import MemoryPipeline, pipeline_settings


def readings(count, scales=(1000, 0.01), seed=0):
    rows = np.random.default_rng(seed).normal(size=(count, 2)) * scales
    return [msgpack.packb(row) for row in rows.tolist()]


def pinned(pipeline):
    return read_progress(pipeline.log.store, pipeline.names).settings["scales"]


@pytest.fixture
def pipeline():
    return MemoryPipeline(partitions=2, scales="auto")


def test_every_role_uses_the_scales_that_a_worker_learned(pipeline):
    pipeline.send(readings(1200))
    loops = [pipeline.loop(role) for role in ("worker", "merger", "labeller")]

    turn_until(lambda: len(pipeline.labels()) == 1200, *loops)

    assert pipeline.documents()[-1]["scales"] == pytest.approx([1000, 0.01], rel=0.1)
    assert np.median([label["distance"] for label in pipeline.labels()]) < 1.5


def test_the_sample_spans_every_partition_from_start_to_end(pipeline):
    pipeline.send(readings(18_000, (1, 1)) + readings(18_000, (100, 1)))
    pipeline.send(readings(4000, (1, 100)), partition=1)
    pipeline.loop("worker")
    assert pinned(pipeline) == pytest.approx([100 * 0.45**0.5, 100 * 0.1**0.5], rel=0.2)


def test_a_restart_keeps_them_though_the_data_has_changed(pipeline):
    pipeline.send(readings(1000))
    pipeline.loop("worker").close()
    first = pinned(pipeline)
    pipeline.send(readings(3000, (1, 1)))

    loops = [pipeline.loop(role) for role in ("worker", "merger")]
    turn_until(pipeline.documents, *loops)

    assert pipeline.documents()[-1]["scales"] == first


def test_they_outlast_the_progress_topic(pipeline):
    pipeline.send(readings(1000))
    loops = [pipeline.loop(role) for role in ("worker", "merger")]
    turn_until(pipeline.documents, *loops)
    first = pinned(pipeline)
    pipeline.send(readings(3000, (1, 1)))
    pipeline.log.remake_topic(pipeline.names.progress)

    pipeline.loop("worker")

    assert pinned(pipeline) == first


def test_a_worker_that_loses_the_race_takes_the_winners(pipeline, monkeypatch):
    pipeline.send(readings(1000))
    store = pipeline.log.store

    def write_after_a_rival(_, outputs):
        monkeypatch.undo()
        pipeline.loop("merger", scales=(2.0, 3.0)).close()
        store.write(outputs)

    monkeypatch.setattr(type(store), "write", write_after_a_rival)
    loops = [pipeline.loop(role) for role in ("worker", "merger")]
    turn_until(pipeline.documents, *loops)

    assert pipeline.documents()[-1]["scales"] == [2, 3]


def test_a_claim_that_is_refused_is_not_taken_for_a_lost_race(pipeline, monkeypatch):
    def refuse(*_):
        raise KsharpError("not allowed")

    pipeline.send(readings(1000))
    monkeypatch.setattr(type(pipeline.log.store), "write", refuse)
    with pytest.raises(KsharpError, match="not allowed"):
        pipeline.loop("worker")


def test_services_wait_while_the_topic_holds_too_little(pipeline):
    for role in ("worker", "merger", "labeller"):
        with pytest.raises(TransientError, match="--scales auto waits"):
            pipeline.loop(role)
    pipeline.send(readings(200), time_ms=time.time_ns() // 10**6 + 60_000)
    with pytest.raises(TransientError, match="1,000 vectors"):
        pipeline.loop("worker")


def test_a_small_topic_that_has_gone_quiet_will_do(pipeline):
    pipeline.send(readings(200), time_ms=1_700_000_000_000)
    pipeline.loop("worker")
    assert pinned(pipeline) == pytest.approx([1000, 0.01], rel=0.2)


def test_a_topic_of_other_records_is_an_error(pipeline):
    pipeline.send([b"hello"] * 100)
    with pytest.raises(KsharpError, match="None of the records tried"):
        pipeline.loop("worker")


def test_a_pipeline_that_runs_without_scales_refuses_auto(pipeline):
    pipeline.loop("worker", scales=None)
    with pytest.raises(
        KsharpError, match="runs with no --scales, but this service has --scales auto"
    ):
        pipeline.loop("worker")


@pytest.fixture
def small_sample(monkeypatch):
    monkeypatch.setattr("ksharp.core.scales._MOST_ROWS", 1000)


@pytest.mark.parametrize("before", [0, 3000, 9000])
def test_the_records_that_where_takes_are_found_wherever_they_lie(pipeline, small_sample, before):
    other = readings(1, (1, 1))
    pipeline.send(other * (before + 300))
    pipeline.send(readings(400), headers=[("kind", b"cpu")])
    pipeline.send(other * (9000 - before))
    pipeline.loop("worker", where=("header:kind=cpu",))
    assert pinned(pipeline) == pytest.approx([1000, 0.01], rel=0.15)


def test_a_compacted_topic_is_sampled_by_its_live_records(pipeline, small_sample):
    pipeline.send(readings(1, (1, 1)) * 15_000, key=b"0")
    for key, value in enumerate(readings(1000)):
        pipeline.send([value], key=b"%d" % key)
    pipeline.log.compact(pipeline.names.vectors)
    pipeline.loop("worker")
    assert pinned(pipeline) == pytest.approx([1000, 0.01], rel=0.1)


@pytest.mark.parametrize("old", [[1.0, 2.0, 3.0], [1e6, 1e6]])
def test_records_before_the_start_are_left_out(pipeline, old):
    pipeline.send([msgpack.packb(old)] * 3000, time_ms=1000)
    pipeline.send(readings(200), time_ms=3000)
    pipeline.loop("worker", start=2000)
    assert pinned(pipeline) == pytest.approx([1000, 0.01], rel=0.2)


def test_old_records_of_another_dimension_are_no_error(pipeline, small_sample):
    pipeline.send([msgpack.packb([1.0, 2.0, 3.0])] * 4000)
    pipeline.send(readings(200))
    pipeline.loop("worker")
    assert pinned(pipeline) == pytest.approx([1000, 0.01], rel=0.2)


def test_a_late_start_learns_from_new_records_and_counts_them(pipeline):
    pipeline.send(readings(2000, (1, 1)))
    settings = pipeline_settings(**pipeline.settings, start="latest")
    learner = ScaleLearner(pipeline.log.store, settings)
    for seed in 0, 1:
        with pytest.raises(TransientError, match="waits for 1,000 vectors"):
            learner.learn()
        pipeline.send(readings(500, seed=seed), time_ms=time.time_ns() // 10**6 + 60_000)
    learner.learn()

    loops = [pipeline.loop(role, start="latest") for role in ("worker", "merger")]
    document = turn_until(pipeline.documents, *loops)[-1]

    assert document["scales"] == pytest.approx([1000, 0.01], rel=0.1)
    assert document["count"] == 1000

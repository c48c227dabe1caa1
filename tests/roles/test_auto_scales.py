import time

import msgpack
import numpy as np
import pytest

from ksharp.errors import KsharpError, TransientError
from ksharp.roles.claims import read_progress
from tests.support.memory_loop import turn_until
from tests.support.memory_pipeline import MemoryPipeline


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
    with pytest.raises(KsharpError, match="None of 100 records"):
        pipeline.loop("worker")


def test_a_pipeline_that_runs_without_scales_refuses_auto(pipeline):
    pipeline.loop("worker", scales=None)
    with pytest.raises(
        KsharpError, match="runs with no --scales, but this service has --scales auto"
    ):
        pipeline.loop("worker")

"""Every input record is counted, rejected or skipped."""

import os

import msgpack
import numpy as np
import pytest

from ksharp.stored.vectors import pack_vectors
from tests.support.pipeline import await_restored, mean_of

GOOD = msgpack.packb([1.0, 2.0])


def test_a_part_filled_chunk_goes_out_and_lag_returns_to_zero(new_pipeline):
    pipeline = new_pipeline("--chunk-size", 10_000)
    vectors = pipeline.send(500)
    service = pipeline.start("run")

    document = pipeline.await_document(count=500)

    assert mean_of(document) == pytest.approx(vectors.mean(axis=0))
    assert sorted(round(one["center"][0]) for one in document["clusters"]) == [0, 100, 200]
    pipeline.await_no_lag()
    pipeline.await_no_lag(pipeline.names.merger_group, pipeline.names.summaries)
    service.wait_until(lambda: service.metric("ksharp_lag_records") == 0, "no lag")
    assert service.metric("ksharp_records_total", role="worker", outcome="accepted") == 500
    assert service.get("/readyz")[0] == service.get("/healthz")[0] == 200
    assert service.stop() == 0


def test_sigterm_sends_the_open_chunk(new_pipeline):
    pipeline = new_pipeline("--flush-interval", "1h", "--chunk-size", 100, partitions=1)
    pipeline.kafka.produce(pipeline.topic, pack_vectors(pipeline.vectors(150)))
    pipeline.start("merger")
    worker = pipeline.start("worker")
    pipeline.await_document(count=100)
    polls = lambda: worker.metric("ksharp_stage_duration_seconds_count", stage="poll")  # noqa: E731
    enough = polls() + 5
    worker.wait_until(lambda: polls() >= enough, "the rest to be read")

    assert worker.stop() == 0

    pipeline.await_document(count=150)


def test_bad_records_and_tombstones_are_accounted_for_once(pipeline):
    kafka = pipeline.kafka
    bad = [msgpack.packb([1.0, 2.0, 3.0]), GOOD, b"\xff\xfe", GOOD[:-3], b"", None, GOOD]
    kafka.produce(pipeline.topic, bad, partition=0)
    kafka.produce(pipeline.topic, [None] * 5, partition=1)
    service = pipeline.start("run")
    pipeline.await_document(count=2, rejected=4, skipped=6)
    pipeline.await_no_lag()

    service.stop()
    pipeline.start("run")
    kafka.produce(pipeline.topic, [GOOD])

    pipeline.await_document(count=3, rejected=4, skipped=6)
    rejects = pipeline.rejects()
    assert [(one["partition"], one["offset"]) for one in rejects] == [("0", n) for n in "0234"]
    assert rejects[0]["reason"] == "wrong_dimension"
    assert rejects[0]["detail"] == "expected 2 numbers, found 3"


def test_wrong_settings_stop_a_first_run_which_can_then_be_repeated(new_pipeline):
    pipeline = new_pipeline(partitions=1)
    pipeline.kafka.produce(pipeline.topic, [b"[1.0, 2.0, 3.0]"] * 200)

    wrong_format = pipeline.start("run")
    assert wrong_format.wait() == 1
    assert "--format json" in wrong_format.log
    wrong_dim = pipeline.start("run", "--format", "json")
    assert wrong_dim.wait() == 1
    assert "--dim 3" in wrong_dim.log

    pipeline.start("run", "--format", "json", "--dim", 3)
    pipeline.await_document(count=200, rejected=0)
    assert pipeline.rejects() == []


def test_a_burst_of_bad_records_up_to_the_size_limit_stops_nothing(new_pipeline):
    pipeline = new_pipeline(partitions=1)
    pipeline.send(10)
    service = pipeline.start("run")
    pipeline.await_document(count=10)
    service.stop()
    just_under_the_limit = b"\xc1" * (2**20 - 100)
    burst = [b"\xc1" * 500_000] * 40 + [just_under_the_limit]
    pipeline.kafka.produce(pipeline.topic, burst, config={"message.max.bytes": 2**21})
    pipeline.send(10)

    pipeline.start("run")

    pipeline.await_document(count=20, rejected=41)
    rejects = pipeline.rejects()
    assert [int(reject["offset"]) for reject in rejects] == list(range(10, 51))
    assert rejects[-1]["truncated"] == "value"


def test_aborted_records_are_not_counted(new_pipeline):
    pipeline = new_pipeline(partitions=1)
    producer = pipeline.kafka.producer({"transactional.id": pipeline.topic})
    producer.init_transactions()
    for count, end in (100, producer.commit_transaction), (50, producer.abort_transaction):
        producer.begin_transaction()
        for _ in range(count):
            producer.produce(pipeline.topic, GOOD)
        producer.flush()
        end()

    pipeline.start("run")

    pipeline.await_no_lag()
    assert pipeline.kafka.committed(pipeline.names.worker_group(), pipeline.topic) == {0: 152}
    pipeline.await_document(count=100, gap_offsets=0)


@pytest.mark.parametrize("limit_bytes", [None, 100_000])
def test_large_results_go_in_parts(new_pipeline, limit_bytes):
    pipeline = new_pipeline(k=256, dim=1536, partitions=1)
    names = pipeline.names
    if limit_bytes:
        limit = {"max.message.bytes": limit_bytes}
        pipeline.kafka.create_topic(names.summaries, config=limit)
        for topic in names.state, names.centers:
            pipeline.kafka.create_topic(topic, config=limit | {"cleanup.policy": "compact"})
    vectors = np.random.default_rng(0).normal(size=(600, 1536)).astype(np.float32)
    pipeline.kafka.produce(pipeline.topic, pack_vectors(vectors[:500], 50))
    service = pipeline.start("run", "--flush-interval", "1s")
    pipeline.await_document(count=500)
    service.stop()
    pipeline.kafka.produce(pipeline.topic, pack_vectors(vectors[500:], 50))

    pipeline.start("run", "--flush-interval", "1s")

    document = pipeline.await_document(count=600)
    assert len(document["clusters"]) == 256
    # Centers this large are rounded. One vector more or less would move the mean by 5e-3.
    assert mean_of(document) == pytest.approx(vectors.mean(axis=0), abs=1e-3)
    assert b"default/2" in {record.key() for record in pipeline.kafka.read(names.centers)}


def test_start_latest_applies_to_the_first_run_only(new_pipeline):
    pipeline = new_pipeline("--start", "latest")
    pipeline.send(30)
    service = pipeline.start("run")
    await_restored(service)
    service.stop()
    pipeline.send(12)

    pipeline.start("run")

    pipeline.await_document(count=12, missed=0, gap_offsets=0)


ENDLESS_SOLVE = """
import threading
from ksharp.core.model.model import Model
from ksharp.pipeline import serve

def solve(*_):
    print("solving", flush=True)
    threading.Event().wait()

Model.next_result, serve.STOP_S = solve, 0.5
"""


def test_sigterm_ends_a_long_solve_and_the_next_merger_loses_nothing(new_pipeline, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(ENDLESS_SOLVE)
    paths = [str(tmp_path), *filter(None, [os.environ.get("PYTHONPATH")])]
    pipeline = new_pipeline()
    pipeline.send(300)
    pipeline.start("worker")
    merger = pipeline.start("merger", env={"PYTHONPATH": os.pathsep.join(paths)})
    merger.wait_until(lambda: "solving" in merger.log, "a solve")

    assert merger.stop() == 0

    assert "with work uncommitted" in merger.log
    pipeline.start("merger")
    pipeline.await_document(count=300)

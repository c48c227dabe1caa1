"""Kills, freezes, slow steps and outages, each at the moment when it hurts most."""

import signal

import pytest

from tests.support.cluster import java_cluster
from tests.support.pipeline import Pipeline, await_restored, mean_of

SHORT_SESSION = ["-X", "session.timeout.ms=3000", "-X", "heartbeat.interval.ms=300"]

FREEZE_ONCE = """
import signal
from ksharp.kafka import sink
retrying, calls = sink._retrying, []
def freezing(call):
    calls.append(call)
    if len(calls) == {call}:
        signal.raise_signal(signal.SIGSTOP)  # to this thread, which must not run on meanwhile
    retrying(call)
sink._retrying = freezing
"""

SLOW_REDUCTION = """
import time
from ksharp.roles import worker
reduce = worker.reduce_chunk
worker.reduce_chunk = lambda *given, **named: time.sleep(5) or reduce(*given, **named)
"""

ENDLESS_REDUCTION = """
import time
from ksharp.roles import worker
worker.reduce_chunk = lambda *_, **__: print("reducing", flush=True) or time.sleep(3600)
"""


@pytest.fixture
def patched(tmp_path):
    """The environment in which a process runs some code of ours first."""

    def environment(code):
        (tmp_path / "sitecustomize.py").write_text(code)
        return {"PYTHONPATH": str(tmp_path)}

    return environment


@pytest.mark.parametrize("call", [1, 2], ids=["before-offsets", "before-commit"])
def test_a_frozen_worker_wakes_to_no_effect(new_pipeline, patched, call):
    pipeline = new_pipeline(*SHORT_SESSION, "-X", "transaction.timeout.ms=8000")
    first = pipeline.send(300)
    pipeline.start("merger")
    zombie = pipeline.start("worker", env=patched(FREEZE_ONCE.format(call=call)))
    await_restored(zombie)
    successor = pipeline.start("worker", "--flush-interval", "1s")
    pipeline.await_no_lag()

    zombie.thaw()
    zombie.wait_until(lambda: zombie.metric("ksharp_transactions_total", outcome="aborted"))
    successor.stop()
    second = pipeline.send(300)

    document = pipeline.await_document(count=600, overlap_offsets=0)
    assert mean_of(document) == pytest.approx((first + second).mean(axis=0) / 2)


def test_a_reduction_may_outlast_the_poll_interval(new_pipeline, patched):
    pipeline = new_pipeline(*SHORT_SESSION, "-X", "max.poll.interval.ms=3000", partitions=1)
    pipeline.send(100)

    service = pipeline.start("run", env=patched(SLOW_REDUCTION))

    pipeline.await_document(count=100)
    assert service.metric("ksharp_rebalances_total", role="worker") == 1


@pytest.mark.parametrize(
    "flags", [SHORT_SESSION, ["--group-protocol", "consumer"]], ids=["classic", "consumer"]
)
def test_successors_carry_on_after_kills(new_pipeline, flags):
    pipeline = new_pipeline(*flags, "-X", "transaction.timeout.ms=5000")
    pipeline.send(300)
    doomed = pipeline.start("run")
    before = pipeline.await_document(count=300)
    successor = pipeline.start("run")
    await_restored(successor)
    assert successor.get("/readyz")[0] == 200
    pipeline.send(300)

    doomed.kill()
    pipeline.send(300)

    after = pipeline.await_document(count=900, overlap_offsets=0, gap_offsets=0)
    assert successor.metric("ksharp_merger_active") == 1
    assert ids_by_blob(after) == ids_by_blob(before)
    versions = [document["version"] for document in pipeline.documents()]
    assert versions == sorted(set(versions))


def ids_by_blob(document):
    return {round(one["center"][0] / 100): one["id"] for one in document["clusters"]}


def test_an_outage_makes_services_unready_and_they_recover(start_ksharp):
    with java_cluster(nodes=1) as cluster:
        pipeline = Pipeline(cluster, start_ksharp)
        pipeline.send(30)
        service = pipeline.start("run")
        pipeline.await_document(count=30)

        cluster.nodes[0].kill()
        service.wait_until(lambda: service.get("/readyz")[0] == 503, "it to be unready")
        assert service.get("/healthz")[0] == 200

        cluster.nodes[0].start()
        service.wait_until(lambda: service.get("/readyz")[0] == 200, "it to be ready")
        pipeline.send(30)
        pipeline.await_document(count=60)
        assert service.stop() == 0


def test_two_tiers_keep_the_count_exact(new_pipeline):
    pipeline = new_pipeline("--tiers", 2, "--chunk-size", 200, "--cells", 20, *SHORT_SESSION)
    pipeline.keep_summaries(tiers=2)
    vectors = pipeline.send(6000)
    pipeline.kafka.produce(pipeline.topic, [b"bad", None])

    pipeline.start("worker")
    pipeline.start("worker")
    pipeline.start("run", "--tier", 2, "--flush-interval", "2s")

    document = pipeline.await_document(count=6000, rejected=1, skipped=1, gap_offsets=0)
    assert mean_of(document) == pytest.approx(vectors.mean(axis=0))
    first, second = map(
        pipeline.kafka.read, [pipeline.names.tier_input(2), pipeline.names.summaries]
    )
    assert len(second) < len(first) / 2


def test_a_tier_cannot_be_dropped_until_it_has_drained(new_pipeline):
    pipeline = new_pipeline()
    pipeline.send(30)
    feeder = pipeline.start("worker", "--tiers", 2)
    pipeline.await_no_lag()
    feeder.stop()

    hasty = pipeline.start("worker")

    assert hasty.wait() == 1
    assert "`ksharp worker --tier 2 --tiers 2` until its lag is 0" in hasty.log
    assert "tier 2 has not read" in pipeline.command("check", "--dim", 2).stdout
    pipeline.start("worker", "--tier", 2, "--tiers", 2)
    pipeline.await_no_lag(pipeline.names.worker_group(2), pipeline.names.tier_input(2))
    pipeline.send(3)
    pipeline.start("run")
    pipeline.await_document(count=33, gap_offsets=0)


def test_a_second_interrupt_ends_a_slow_stop(new_pipeline, patched):
    pipeline = new_pipeline(partitions=1)
    pipeline.send(10)
    worker = pipeline.start("worker", env=patched(ENDLESS_REDUCTION))
    worker.wait_until(lambda: "reducing" in worker.log)
    worker.process.send_signal(signal.SIGINT)
    worker.wait_until(lambda: "stopping" in worker.log)

    worker.process.send_signal(signal.SIGINT)

    assert worker.wait() == -signal.SIGINT

"""Real services on a real broker, through faults that are no kill and no rebalance."""

import json
import time
from functools import partial

import pytest
from confluent_kafka.admin import ConfigResource, NewPartitions, ResourceType

from ksharp.client import CentersClient
from tests.support.pipeline import Pipeline, await_restored
from tests.support.waiting import wait_until


@pytest.fixture
def new_pipeline(kafka, start_ksharp):
    return partial(Pipeline, kafka, start_ksharp)


def run_once(pipeline, count, **options):
    pipeline.send(count, **options)
    service = pipeline.start("run")
    document = pipeline.await_document(count=count)
    assert service.stop() == 0
    return document


def await_labels(pipeline, count):
    wait_until(lambda: len(pipeline.labels()) >= count, f"{count} labels", interval_s=0.3)
    return pipeline.labels()


def refusal(service):
    assert service.wait() == 1
    return service.log


def test_a_new_key_holds_up_only_its_partition_while_the_merger_is_down(new_pipeline):
    pipeline = new_pipeline("--model-by", "key")
    run_once(pipeline, 10, key=b"old")
    labeller = pipeline.start("label")
    pipeline.send(3, partition=0, key=b"new")
    pipeline.send(5, partition=0, key=b"old")
    labeller.wait_until(lambda: labeller.metric("ksharp_model_wait_seconds") > 0, "a wait")
    pipeline.send(7, partition=1, key=b"old")
    assert len(await_labels(pipeline, 17)) == 17

    pipeline.start("run")

    labels = await_labels(pipeline, 25)
    assert [one["offset"] for one in labels if one["partition"] == 0] == list(range(13))
    assert [one["reason"] for one in labels] == [None] * 25
    assert labeller.metric("ksharp_model_wait_seconds") == 0


def test_deleted_centers_are_published_again(new_pipeline):
    pipeline = new_pipeline()
    before = run_once(pipeline, 30)
    pipeline.kafka.delete_topic(pipeline.names.centers)

    pipeline.start("label")
    pipeline.start("merger")

    assert [one["reason"] for one in await_labels(pipeline, 30)] == [None] * 30
    pipeline.await_document(version=before["version"] + 1, clusters=before["clusters"])


def test_a_newcomer_takes_the_place_of_a_model_that_is_days_old(new_pipeline):
    pipeline = new_pipeline("--model-by", "key", "--window", "1h", "--max-models", 1)
    days_ago_ms = round(1000 * (time.time() - 3 * 86_400))
    pipeline.send(6, key=b"stale", timestamp=days_ago_ms)
    service = pipeline.start("run")
    with CentersClient(pipeline.kafka.bootstrap, pipeline.topic) as client:
        client.document("stale")
        pipeline.send(9, key=b"new")
        client.document("new")
        with pytest.raises(TimeoutError):
            client.document("stale", timeout_s=0)
    pipeline.await_document(model="new", count=9, excess_vectors=0)
    pipeline.send(4, key=b"one too many")

    pipeline.await_document(model="new", excess_vectors=4)

    assert "vectors of model 'one too many'" in service.log
    assert {one["reason"] for one in pipeline.rejects()} == {"too_many_models"}
    shown = pipeline.command("centers", "--json").stdout.splitlines()
    assert [json.loads(line)["model"] for line in shown] == ["new"]


def test_other_fields_or_another_topic_are_refused(new_pipeline):
    pipeline = new_pipeline("--format", "json", "--fields", "cpu,mem")
    pipeline.kafka.produce(pipeline.topic, [b'{"cpu": 1, "mem": 100}'])
    service = pipeline.start("run")
    pipeline.await_document(count=1)
    service.stop()

    assert "runs with --fields cpu,mem" in refusal(pipeline.start("run", "--fields", "mem,cpu"))
    checked = pipeline.command("check", *pipeline.flags, "--fields", "mem,cpu")
    assert (checked.returncode, "runs with --fields cpu,mem" in checked.stdout) == (1, True)
    other = "--topic", pipeline.kafka.create_topic(), "--name", pipeline.names.pipeline
    for command in "merger", "label":
        assert f"reads topic {pipeline.topic}" in refusal(pipeline.start(command, *other))
    pipeline.start("label")
    assert await_labels(pipeline, 1)[0]["reason"] is None


def test_a_deleted_state_is_not_made_again_in_silence(new_pipeline):
    pipeline = new_pipeline()
    before = run_once(pipeline, 30)
    pipeline.kafka.delete_topic(pipeline.names.state)
    pipeline.send(3)

    checked = pipeline.command("check", *pipeline.flags)
    assert (checked.returncode, "was deleted or set back" in checked.stdout) == (1, True)
    assert "was deleted or set back" in refusal(pipeline.start("run"))
    assert pipeline.documents()[-1] == before


def test_deleted_progress_and_groups_count_nothing_twice(new_pipeline):
    pipeline = new_pipeline()
    kafka, names = pipeline.kafka, pipeline.names
    run_once(pipeline, 600)
    kafka.delete_topic(names.progress)
    for done in kafka.admin.delete_consumer_groups([names.worker_group()]).values():
        done.result()
    pipeline.send(50)

    pipeline.start("run")

    pipeline.await_document(count=650, missed=0, gap_offsets=0, overlap_offsets=0)


def test_deleted_summaries_show_as_a_gap_and_keep_the_model(new_pipeline):
    pipeline = new_pipeline("--model-by", "key", partitions=1)
    run_once(pipeline, 30, key=b"kept")
    pipeline.send(5, key=b"lost")
    worker = pipeline.start("worker")
    pipeline.await_no_lag()
    worker.stop()
    pipeline.kafka.delete_topic(pipeline.names.summaries)

    pipeline.start("run")
    pipeline.start("label")

    pipeline.await_document(count=30, gap_offsets=5)
    assert [one["reason"] for one in await_labels(pipeline, 35)[30:]] == ["no_model"] * 5
    pipeline.send(3, key=b"kept")
    pipeline.await_document(count=33, gap_offsets=5)


def test_summaries_are_kept_until_merged_and_no_longer(new_pipeline):
    pipeline = new_pipeline()
    kafka, topic = pipeline.kafka, pipeline.names.summaries
    pipeline.send(30)
    first = pipeline.start("run")
    pipeline.await_document(count=30)

    wait_until(lambda: not kafka.read(topic), "the summaries to go")

    first.stop()
    second = pipeline.start("run")
    pipeline.send(3)
    pipeline.await_document(count=33)
    assert "out of range" not in second.log
    [config] = kafka.admin.describe_configs([ConfigResource(ResourceType.TOPIC, topic)]).values()
    assert config.result()["retention.ms"].value == "-1"


def test_a_running_worker_tells_of_rejects_and_finds_a_new_partition(new_pipeline):
    pipeline = new_pipeline(partitions=1)
    kafka = pipeline.kafka
    pipeline.send(3)
    service = pipeline.start("run")
    await_restored(service, 2)
    pipeline.await_document(count=3)
    kafka.produce(pipeline.topic, [b"\x93\x01\x02\x03"])
    service.wait_until(lambda: "rejected records: 1 as wrong_dimension" in service.log, "a warning")

    kafka.admin.create_partitions([NewPartitions(pipeline.topic, 2)])[pipeline.topic].result()
    wait_until(lambda: len(kafka.partitions(pipeline.topic)) == 2, "the partition")
    pipeline.send(6, partition=1)

    pipeline.await_document(count=9)  # which waits far less than the client's five minutes

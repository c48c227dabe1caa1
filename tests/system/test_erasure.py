"""`ksharp drop` on an idle pipeline, judged by the files of a broker with short delays."""

import json

import pytest
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from tests.support.cluster import Extras, java_cluster
from tests.support.pipeline import Pipeline
from tests.support.waiting import wait_until

PROMPT = {
    "log.retention.check.interval.ms": 500,
    "log.segment.delete.delay.ms": 100,
    "log.cleaner.backoff.ms": 500,
    "log.cleaner.delete.retention.ms": 1000,
    "log.retention.bytes": 10**9,
}
TEXT = "--format=json", "--field=v", "--text-field=text", "--model-by=key"
SECRET, NAME = b"lost my passport", b"globex"


@pytest.fixture(scope="module")
def kafka():
    with java_cluster(extras=Extras(settings=PROMPT)) as cluster:
        yield cluster


def config_of(kafka, topic):
    [found] = kafka.admin.describe_configs([ConfigResource("topic", topic)]).values()
    return {name: entry.value for name, entry in found.result(60).items()}


def hurry(kafka, topic):
    """Make seconds of the minutes that ksharp has set."""
    config = config_of(kafka, topic)
    minutes = {"segment.ms": "600000", "max.compaction.lag.ms": "1200000"}
    entries = [
        ConfigEntry(name, str(int(value) // 200), incremental_operation=AlterConfigOpType.SET)
        for name, value in minutes.items()
        if config[name] == value
    ]
    resource = ConfigResource("topic", topic, incremental_configs=entries)
    kafka.admin.incremental_alter_configs([resource])[resource].result(60)


def topics_with(kafka, pipeline, word):
    """Those of the pipeline's topics that have the word in a file on the broker's disk."""
    data = kafka.nodes[0].log_path.with_name("data")
    prefix, found = f"{pipeline.names.pipeline}.", set()
    for path in data.glob(f"{prefix}*/*.log*"):
        try:
            if word in path.read_bytes():
                found.add(path.parent.name.removeprefix(prefix).rpartition("-")[0])
        except FileNotFoundError:  # it was renamed, so it may still be there
            return topics_with(kafka, pipeline, word)
    return found


def send(pipeline, tenant, text):
    records = [json.dumps({"v": v.tolist(), "text": text}) for v in pipeline.vectors(30)]
    pipeline.kafka.produce(pipeline.topic, records, key=tenant)
    pipeline.await_document(model=tenant, count=30)


def fates(pipeline):
    printed = pipeline.command("drop", "--model", NAME.decode(), "--yes").stdout
    lines = [line.split(maxsplit=1) for line in printed.splitlines() if line.startswith("  ")]
    return {topic.rpartition(".")[2]: fate for topic, fate in lines}


def test_a_dropped_tenant_leaves_the_disk_of_an_idle_pipeline(kafka, start_ksharp):
    pipeline = Pipeline(kafka, start_ksharp, *TEXT, "--tiers=2")
    pipeline.start("run")
    pipeline.start("worker", "--tier=2")
    send(pipeline, NAME.decode(), SECRET.decode())
    send(pipeline, "acme", "where is my parcel")
    own = {"state", "centers", "history", "summaries", "tier-2"}
    assert topics_with(kafka, pipeline, SECRET) == own | {"events"}
    assert config_of(kafka, pipeline.names.summaries)["retention.bytes"] == "-1"

    told = fates(pipeline)
    assert all("for up to 30 min" in told[topic] for topic in [*own, "progress"])
    assert told["events"] == "keywords and examples, for up to 15 days"
    for topic in [*own, "progress"]:
        hurry(kafka, f"{pipeline.names.pipeline}.{topic}")

    for word in SECRET, NAME:
        wait_until(
            lambda word=word: topics_with(kafka, pipeline, word) == {"events"},
            lambda word=word: f"{word} to leave {topics_with(kafka, pipeline, word)}",
            timeout_s=120,
            interval_s=0.5,
        )
    assert topics_with(kafka, pipeline, b"my parcel") >= {"state", "centers", "history"}


def test_the_limits_of_older_topics_are_told(kafka, start_ksharp):
    pipeline = Pipeline(kafka, start_ksharp, *TEXT)
    names = pipeline.names
    kafka.create_topic(names.state, config={"cleanup.policy": "compact", "segment.ms": 600_000})
    kafka.create_topic(names.summaries, config={"retention.ms": -1})
    service = pipeline.start("run")
    send(pipeline, NAME.decode(), SECRET.decode())

    told = fates(pipeline)

    assert told["state"] == "old values, with no deadline: set max.compaction.lag.ms=1200000"
    assert told["summaries"] == "means and samples, for up to 15 days"
    inherited = f"{names.summaries} has retention.bytes=1000000000"
    assert inherited in service.log
    assert inherited in " ".join(pipeline.command("check", *pipeline.flags).stdout.split())

"""The commands around the services."""

import json

import msgpack
import numpy as np
import pytest
from confluent_kafka.admin import ConfigResource

from tests.support.clients import fresh_name
from tests.support.processes import run_ksharp
from tests.support.registry import serve_registry
from tests.support.registry_writers import write_event


def test_a_file_goes_in_and_centers_come_out(kafka, start_ksharp, tmp_path):
    rows = np.repeat([[0.5, 1.0], [10.0, 1e-9]], 50, axis=0)
    np.save(tmp_path / "rows.npy", rows)
    where = ["--bootstrap-servers", kafka.bootstrap, "--topic", fresh_name()]
    nothing = run_ksharp("centers", *where)
    assert (nothing.returncode, nothing.stdout) == (1, "")
    assert "No centers yet" in nothing.stderr
    follower = start_ksharp("centers", "--follow", "--json", *where)

    assert "Sent 100 vectors" in run_ksharp("produce", tmp_path / "rows.npy", *where).stdout
    run_ksharp("produce", tmp_path / "rows.npy", "--rows-per-record", 30, *where, check=True)
    start_ksharp(
        "run", *where, "-k", 2, "--dim", 2, "--flush-interval", "200ms", "--emit-interval", "200ms"
    )

    follower.wait_until(lambda: any(one.get("count") == 200 for one in follower.events()))
    saved = tmp_path / "centers.npy"
    document = json.loads(run_ksharp("centers", "--json", "--output", saved, *where).stdout)
    assert document["count"] == 200
    assert np.sort(np.load(saved), axis=0) == pytest.approx(np.sort(rows[[0, -1]], axis=0))
    assert "2 clusters of 200 vectors" in run_ksharp("centers", *where).stdout


def test_produce_carries_keys_and_weights(new_pipeline, tmp_path):
    pipeline = new_pipeline("--field", "vector", "--weight-field", "weight", "--model-by", "key")
    (tmp_path / "rows.csv").write_text("x,y,w,tenant\n0,0,3,a\n4,4,1,a\n")

    sent = pipeline.command(
        "produce", tmp_path / "rows.csv", "--weight-column", "w", "--model-column", "tenant"
    )
    pipeline.start("run", "-k", 1)

    assert sent.returncode == 0, sent.stderr
    document = pipeline.await_document(model="a", count=2, weight=4)
    assert document["clusters"][0]["center"] == pytest.approx([1, 1])


def test_services_make_their_topics(pipeline):
    pipeline.send(3)
    pipeline.start("run")
    pipeline.await_document(count=3)
    names = pipeline.names

    for topic in names.state, names.centers, names.progress:
        resource = ConfigResource("topic", topic)
        config = pipeline.kafka.admin.describe_configs([resource])[resource].result()
        assert config["cleanup.policy"].value == "compact"
    assert pipeline.kafka.partitions(names.summaries) == [0]


@pytest.mark.parametrize(
    ("suffix", "partitions", "config", "complaint"),
    [
        ("summaries", 2, {}, "must have 1 partition, found 2"),
        ("summaries", 1, {"cleanup.policy": "compact"}, "must have cleanup.policy=delete"),
        ("state", 1, {"cleanup.policy": "compact,delete"}, "must have cleanup.policy=compact"),
    ],
)
def test_a_wrong_topic_is_refused(pipeline, suffix, partitions, config, complaint):
    pipeline.kafka.create_topic(f"{pipeline.names.pipeline}.{suffix}", partitions, config)

    merger = pipeline.start("merger")

    assert merger.wait() == 1
    assert complaint in merger.log


def test_a_missing_input_topic_is_not_created(kafka):
    topic = fresh_name()

    result = run_ksharp(
        "run", "--bootstrap-servers", kafka.bootstrap, "--topic", topic, "-k", 2, "--dim", 2
    )

    assert result.returncode == 1
    assert f"Topic {topic} does not exist" in result.stderr
    assert not [name for name in kafka.admin.list_topics().topics if topic in name]


def test_check_suggests_settings_and_changes_nothing(pipeline):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(50, 3)) * [1, 1000, 1]
    pipeline.kafka.produce(pipeline.topic, [json.dumps({"v": row}) for row in rows.tolist()])

    unaided = pipeline.command("check")
    informed = pipeline.command("check", "--format", "json", "--field", "v", "--dim", 3, "-k", 4)
    misled = pipeline.command("check", "--dim", 3)

    assert unaided.returncode == 0, unaided.stdout
    assert "50 vectors" in unaided.stdout
    assert "give every service --format json --field v --dim 3" in unaided.stdout
    assert misled.returncode == 1
    assert "the records look like --format json --field v --dim 3" in misled.stdout
    assert informed.returncode == 0, informed.stdout
    assert "50 vectors" in informed.stdout
    assert "use --scales auto" in informed.stdout
    assert "at most: worker" in informed.stdout
    topics = pipeline.kafka.admin.list_topics().topics
    assert not [name for name in topics if name.startswith(pipeline.names.pipeline)]


def test_check_measures_the_field_that_it_is_given(pipeline):
    pipeline.kafka.produce(pipeline.topic, [json.dumps({"short": [1, 2], "long": [1, 2, 3]})])

    result = pipeline.command("check", "--format", "json", "--field", "short")

    assert result.returncode == 0, result.stdout
    assert "--format json --field short --dim 2" in result.stdout


def test_check_measures_vectors_that_need_the_registry(pipeline):
    with serve_registry() as registry:
        pipeline.kafka.produce(pipeline.topic, [write_event(registry, "avro", [1.0] * 5).value()])

        result = pipeline.command(
            "check", "--format", "avro", "--field", "embedding", "--registry-url", registry.url
        )

    assert result.returncode == 0, result.stdout
    assert "--format avro --field embedding --dim 5" in result.stdout


def test_check_refuses_contradictions_on_an_empty_topic(pipeline):
    result = pipeline.command("check", "--dim", 2, "--fields", "a,b,c")

    assert result.returncode == 1
    assert "--dim is 2, but --fields names 3" in result.stderr


def test_check_finds_settings_that_differ_from_the_pipelines(pipeline):
    pipeline.kafka.produce(pipeline.topic, [msgpack.packb([1.0, 2.0])])
    pipeline.start("run")
    pipeline.await_document(count=1)

    result = pipeline.command("check", "--dim", 2, "--half-life", "1h")

    assert result.returncode == 1
    assert "runs with no --half-life" in result.stdout


def test_a_queue_smaller_than_a_record_is_an_error_not_a_hang(pipeline, tmp_path):
    np.save(tmp_path / "wide.npy", np.ones((2, 1000)))

    result = pipeline.command(
        "produce", tmp_path / "wide.npy", "-X", "queue.buffering.max.kbytes=1"
    )

    assert result.returncode == 1
    assert "Raise -X queue.buffering.max.kbytes" in result.stderr

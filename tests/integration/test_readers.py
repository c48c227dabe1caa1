"""Labellers, the Python client and other programs read the centers."""

import json

import numpy as np
import pytest

from ksharp.client import CentersClient
from tests.support.manual import examples
from tests.support.pipeline import await_restored
from tests.support.waiting import wait_until


def nearest_ids(document, vectors):
    centers = np.array([cluster["center"] for cluster in document["clusters"]])
    nearest = np.linalg.norm(vectors[:, None] - centers, axis=2).argmin(axis=1)
    return [document["clusters"][index]["id"] for index in nearest]


def test_a_labeller_waits_for_centers_and_labels_each_record_once(new_pipeline):
    pipeline = new_pipeline(partitions=1)
    first = pipeline.send(60, key=b"first")
    labeller = pipeline.start("label")
    await_restored(labeller)
    pipeline.start("run")
    pipeline.await_no_lag(pipeline.names.labeller_group)
    labeller.stop()
    second = pipeline.send(60)

    pipeline.start("label")

    pipeline.await_no_lag(pipeline.names.labeller_group)
    labels = wait_until(lambda: len(found := pipeline.labels()) >= 120 and found, "labels")
    documents = {document["version"]: document for document in pipeline.documents()}
    assert [label["offset"] for label in labels] == list(range(120))
    for label, vector in zip(labels, np.vstack([first, second]), strict=True):
        assert [label["cluster"]] == nearest_ids(documents[label["version"]], vector[None])
    assert pipeline.kafka.read(pipeline.names.labels)[0].key() == b"first"


def test_the_client_follows_and_predicts(pipeline):
    with CentersClient(pipeline.kafka.bootstrap, pipeline.topic) as client:
        with pytest.raises(TimeoutError):
            client.document(timeout_s=0)
        vectors = pipeline.send(30)
        pipeline.start("run")
        wait_until(lambda: client.document()["count"] == 30, "the first centers")
        pipeline.send(30)
        wait_until(lambda: client.document()["count"] == 60, "later centers")

        assert client.predict(vectors).tolist() == nearest_ids(client.document(), vectors)
        with pytest.raises(ValueError, match="Expected rows of 2 numbers"):
            client.predict([[1.0, 2.0, 3.0]])
        with pytest.raises(ValueError, match="Row 1 cannot be labelled: not_finite"):
            client.predict([[1.0, 2.0], [np.nan, 0]])


def test_the_manuals_readers_and_javas_console_consumer_get_the_document(new_pipeline, capsys):
    pipeline = new_pipeline(partitions=1)
    pipeline.send(30)
    pipeline.start("run")
    document = pipeline.await_document(count=30)

    readers = examples("reference/outputs.md", "python")
    for code in readers:
        code = code.replace("127.0.0.1:9092", pipeline.kafka.bootstrap)
        exec(
            code.replace('vectors"', f'{pipeline.topic}"').replace(
                "vectors.", f"{pipeline.topic}."
            ),
            {},
        )
        assert capsys.readouterr().out.startswith("default ")
    assert len(readers) == 2
    printed = pipeline.kafka.console_consumer(pipeline.names.centers, document["version"])
    assert json.loads(printed.splitlines()[-1]) == document


def test_the_client_follows_a_centers_topic_that_was_made_again(pipeline):
    kafka, topic = pipeline.kafka, pipeline.names.centers

    def publish(*versions):
        kafka.create_topic(topic)
        cluster = {"id": 0, "center": [0.0], "weight": 1, "cost": 0}
        head = {"schema": 1, "model": "default", "dim": 1, "metric": "euclidean", "count": 1}
        documents = [head | {"version": one, "clusters": [cluster]} for one in versions]
        kafka.produce(topic, list(map(json.dumps, documents)), key=b"default")

    publish(7, 8, 9)
    with CentersClient(kafka.bootstrap, pipeline.topic) as client:
        assert client.document()["version"] == 9
        kafka.delete_topic(topic)
        publish(1)
        wait_until(lambda: client.document()["version"] == 1, "the new topic's centers")


def test_commands_do_not_wait_for_a_dead_mergers_transaction(pipeline):
    pipeline.send(30)
    service = pipeline.start("run")
    pipeline.await_document(count=30)
    service.stop()
    names = pipeline.names
    dead = pipeline.kafka.producer(
        {"transactional.id": names.merger_group, "transaction.timeout.ms": 600_000}
    )
    dead.init_transactions()
    dead.begin_transaction()
    for topic in (names.centers, names.state, names.progress, names.rejects):
        dead.produce(topic, b"never committed", b"key")
    dead.flush()

    assert json.loads(pipeline.command("centers", "--json").stdout)["count"] == 30
    for command in (["elbow"], ["rejects"], ["check", *pipeline.flags]):
        result = pipeline.command(*command)
        assert result.returncode == 0, result.stdout + result.stderr
    dead.abort_transaction()

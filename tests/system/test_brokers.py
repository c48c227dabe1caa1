"""Brokers other than a current Apache Kafka that was set up for ksharp."""

from contextlib import suppress
from pathlib import Path

import pytest
from confluent_kafka import KafkaException, TopicCollection
from confluent_kafka.admin import AclBinding, ConfigResource, NewTopic

from ksharp.errors import KsharpError
from ksharp.kafka.coordinators import check_transactions
from ksharp.kafka.store import open_store
from ksharp.names import Names
from ksharp.settings.connection import ConnectionSettings
from tests.support.clients import Kafka, fresh_name
from tests.support.cluster import Extras, free_port, java_cluster
from tests.support.java import compile_plugin
from tests.support.pipeline import Pipeline, mean_of
from tests.support.waiting import wait_until
from tests.system.old_kafka import old_cluster
from tests.system.relay import INIT_PRODUCER_ID, relay_without


def assert_both_stop(pipeline, *words):
    """A service exits, and `check` fails, each with these words."""
    service = pipeline.start("run")
    check = pipeline.command("check", *pipeline.flags)
    assert (service.wait(), check.returncode) == (1, 1), check.stdout
    assert "Traceback" not in service.log
    failures = " ".join(line for line in check.stdout.splitlines() if line.startswith("FAIL"))
    for word in words:
        assert word in service.log.splitlines()[-1]
        assert word in failures


def replicas_of(kafka, topic):
    return len(kafka.admin.list_topics(timeout=60).topics[topic].partitions[0].replicas)


@pytest.fixture(scope="module")
def managed(tmp_path_factory):
    source = Path(__file__).with_name("ManagedPolicy.java")
    extras = Extras(
        settings={"create.topic.policy.class.name": "ManagedPolicy"},
        classes=compile_plugin(source, tmp_path_factory.mktemp("policy")),
    )
    with java_cluster(extras=extras) as kafka:
        yield kafka


def pipeline_under(service, kafka, start_ksharp):
    pipeline = Pipeline(kafka, start_ksharp)
    pipeline.names = Names(fresh_name(service), pipeline.topic)
    pipeline.where += ["--name", pipeline.names.pipeline]
    return pipeline


@pytest.mark.parametrize(
    ("service", "segment_mib"), [("open", 16), ("confluent", 50), ("redpanda", 50), ("msk", 1024)]
)
def test_topics_get_the_best_settings_that_a_policy_allows(
    managed, start_ksharp, service, segment_mib
):
    pipeline = pipeline_under(service, managed, start_ksharp)
    pipeline.send(30)
    check = pipeline.command("check", *pipeline.flags)
    assert check.returncode == 0, check.stdout

    running = pipeline.start("run")

    pipeline.await_document(count=30)
    assert "going without" not in running.log
    state = ConfigResource("topic", pipeline.names.state)
    settings = managed.admin.describe_configs([state])[state].result(60)
    assert settings["cleanup.policy"].value == "compact"
    assert int(settings["segment.bytes"].value) == segment_mib * 2**20


def test_a_policy_against_compaction_stops_with_its_own_words(managed, start_ksharp):
    pipeline = pipeline_under("uncompacted", managed, start_ksharp)
    assert_both_stop(pipeline, "cleanup.policy cannot be compact", "have its owner create")


@pytest.mark.parametrize(
    "setting", ["transaction.state.log.replication.factor", "offsets.topic.replication.factor"]
)
def test_one_broker_with_a_default_replication_factor_is_named(start_ksharp, setting):
    with java_cluster(extras=Extras(settings={setting: 3})) as kafka:
        assert_both_stop(Pipeline(kafka, start_ksharp), f"{setting}=3", "set these to 1")


def test_a_user_who_cannot_read_that_setting_is_told_of_it_too(monkeypatch):
    monkeypatch.setattr("ksharp.kafka.coordinators._PATIENCE_S", 0)
    monkeypatch.setattr("ksharp.kafka.sink._OPEN_TIMEOUT_S", 1)
    settings = {
        "transaction.state.log.replication.factor": 3,
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "allow.everyone.if.no.acl.found": "true",
    }
    with java_cluster(extras=Extras(settings=settings)) as kafka:
        everyone = "BROKER", "kafka-cluster", "LITERAL", "User:*", "*"
        acls = [
            AclBinding(*everyone, "ALL", "ALLOW"),
            AclBinding(*everyone, "DESCRIBE_CONFIGS", "DENY"),
        ]
        for acl in acls:
            kafka.admin.create_acls([acl])[acl].result(60)
        store = open_store(ConnectionSettings(bootstrap_servers=kafka.bootstrap, topic="unused"))
        with pytest.raises(KsharpError, match=r"no coordinator.*transaction\.state\.log"):
            check_transactions(store, fresh_name())


def test_a_broker_without_transactions_stops_it(start_ksharp):
    port, relay_port = free_port(), free_port()
    extras = Extras(settings={"advertised.listeners": f"PLAINTEXT://127.0.0.1:{relay_port}"})
    with relay_without(INIT_PRODUCER_ID, relay_port, port), java_cluster(1, port, extras):
        pipeline = Pipeline(Kafka(f"127.0.0.1:{relay_port}"), start_ksharp)
        assert_both_stop(pipeline, "Use a broker with transactions")


def test_a_pipeline_runs_on_kafka_3_0_and_through_the_upgrade_that_gives_topics_ids(
    start_ksharp, tmp_path
):
    def has_id(topic):
        found = kafka.admin.describe_topics(TopicCollection([topic]))[topic]
        return not found.exception(60) and found.result().topic_id.get_most_significant_bits() != 0

    def created(topic):
        with suppress(KafkaException):
            return kafka.create_topic(topic, partitions=2)
        return None

    with old_cluster(tmp_path, {"inter.broker.protocol.version": "2.7"}) as kafka:
        pipeline = Pipeline(kafka, start_ksharp)
        vectors = [*pipeline.send(30)]
        services = [pipeline.start("run"), pipeline.start("label")]
        pipeline.await_document(count=30)
        assert not has_id(pipeline.topic)

        (node,) = kafka.nodes
        node.stop()
        node.start(["inter.broker.protocol.version=3.0"])
        kafka.wait_until_whole()
        del kafka.admin
        wait_until(lambda: has_id(pipeline.topic), "a topic id")
        vectors += [*pipeline.send(30)]
        pipeline.await_document(count=60)
        services[1].wait_until(lambda: len(pipeline.labels()) >= 60, "the labels")
        assert len(pipeline.labels()) == 60
        assert [service.stop() for service in services] == [0, 0]

        kafka.produce(pipeline.topic, [b"\xc1 is rejected"])
        vectors += [*pipeline.send(30)]
        service = pipeline.start("run")
        document = pipeline.await_document(count=90, rejected=1)
        assert mean_of(document) == pytest.approx(sum(vectors) / 90)
        assert pipeline.command("check", *pipeline.flags).returncode == 0

        # From now on the id tells a topic from its successor.
        service.stop()
        kafka.delete_topic(pipeline.topic)
        wait_until(lambda: created(pipeline.topic), "ZooKeeper to finish the deletion")
        pipeline.send(200)
        service = pipeline.start("worker")
        assert service.wait() == 1
        assert "deleted and made again" in service.log


def test_a_broker_that_is_down_at_the_first_start_still_gets_its_replicas(start_ksharp):
    with java_cluster(nodes=3) as cluster:
        cluster.nodes[2].stop()
        kafka = Kafka(cluster.bootstrap)
        topic = fresh_name()
        kafka.admin.create_topics([NewTopic(topic, 1, 2)])[topic].result(60)
        pipeline = Pipeline(kafka, start_ksharp, topic=topic)
        names = pipeline.names
        kafka.admin.create_topics([NewTopic(names.rejects, 1, 1)])[names.rejects].result(60)
        pipeline.send(30)

        service = pipeline.start("run")

        pipeline.await_document(count=30)
        assert replicas_of(kafka, names.state) == 3
        lack = f"{names.rejects} should have 2 replicas, found 1"
        assert lack in service.log
        assert lack in pipeline.command("check", *pipeline.flags).stdout


def test_under_zookeeper_a_first_start_waits_for_such_a_broker(start_ksharp, tmp_path):
    with old_cluster(tmp_path, nodes=2) as kafka:
        pipeline = Pipeline(kafka, start_ksharp)
        kafka.nodes[1].stop()
        service = pipeline.start("run")
        service.wait_until(lambda: "while a broker is down" in service.log, "a warning")

        kafka.nodes[1].start()
        kafka.wait_until_whole()
        pipeline.send(30)

        pipeline.await_document(count=30)
        assert replicas_of(kafka, pipeline.names.state) == 2

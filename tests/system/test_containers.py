"""Each rendered container's command, environment and probes, as a local process on real Kafka."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection
from pathlib import Path

import msgpack
import numpy as np
import pytest
from confluent_kafka.admin import ResourceType

from ksharp.names import Names
from tests.support.cluster import free_port
from tests.support.processes import run_ksharp
from tests.support.secured import secured_broker
from tests.support.tiny_model import write_model
from tests.support.waiting import wait_until
from tests.system.chart import STRIMZI, container_of, environment_of, pod_of
from tests.system.daemons import daemon

VECTORS = np.random.default_rng(0).normal(size=(600, 4)).tolist()
RESOURCES = {"topic": "TOPIC", "group": "GROUP", "transactionalId": "TRANSACTIONAL_ID"}
OPERATIONS = {"DescribeConfigs": "DESCRIBE_CONFIGS"}


class Pod:
    """Only the listen address differs from the cluster, and the folder that holds any secrets."""

    def __init__(self, deployment, stack, folder, secrets):
        self._spec, self._container = pod_of(deployment), container_of(deployment)
        self.name, self._port = deployment["metadata"]["name"], free_port()
        self._log_path = folder / f"{self.name}-{self._port}.log"
        environment = self._mount(environment_of(deployment), folder, secrets)
        (port,) = self._container["ports"]
        listen, here = f"0.0.0.0:{port['containerPort']}", f"127.0.0.1:{self._port}"
        command = [here if word == listen else word for word in self._container["command"]]
        assert here in command or environment["KSHARP_LISTEN"] == listen
        environment["KSHARP_LISTEN"] = here
        environment["PATH"] = str(Path(sys.executable).parent)
        command = [*self._drop_root(), *command]
        self._process = stack.enter_context(
            daemon(command, self._log_path, env=environment, cwd="/")
        )

    def check_running(self):
        assert self._process.poll() is None, self._log_path.read_text()

    def get(self, path, timeout_s=30):
        with closing(HTTPConnection("127.0.0.1", self._port, timeout_s)) as http:
            http.request("GET", path)
            response = http.getresponse()
            return response.status, response.read()

    def passes(self, name):
        probe = self._container[name]
        action = probe.get("httpGet") or probe["tcpSocket"]
        assert action["port"] == self._container["ports"][0]["name"]
        with suppress(OSError):
            if "path" in action:
                return self.get(action["path"], probe["timeoutSeconds"])[0] == 200
            socket.create_connection(("127.0.0.1", self._port), probe["timeoutSeconds"]).close()
            return True
        return False

    def terminate(self):
        self._process.terminate()
        return self._process.wait(self._spec["terminationGracePeriodSeconds"])

    def _drop_root(self):
        if os.geteuid():
            return []
        user = self._spec["securityContext"]["runAsUser"]
        # It keeps the right to read, since Python itself may live in root's home.
        return [
            *(shutil.which("setpriv"), f"--reuid={user}", f"--regid={user}", "--clear-groups"),
            *("--no-new-privs", "--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"),
        ]

    def _mount(self, environment, folder, secrets):
        for volume in self._spec["volumes"]:
            for source in volume.get("projected", {}).get("sources", []):
                (item,) = source["secret"]["items"]
                (folder / item["path"]).write_text(secrets[source["secret"]["name"]][item["key"]])
        for mount in self._container["volumeMounts"]:
            if mount["name"] == "secrets":
                path = mount["mountPath"]
                return {k: v.replace(path, str(folder)) for k, v in environment.items()}
        return environment


def wait_on(pods, condition, what):
    def holds():
        for pod in pods:
            pod.check_running()
        return condition()

    wait_until(holds, what, interval_s=0.5)


@pytest.fixture
def start_pods():
    """Starts every replica, and waits until all pass their probes."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.chmod(0o755)

        def start(objects, secrets=None):
            pods = [
                Pod(deployment, stack, folder, secrets)
                for deployment in objects["Deployment"].values()
                for _ in range(deployment["spec"]["replicas"])
            ]
            for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
                wait_on(pods, lambda probe=probe: all(pod.passes(probe) for pod in pods), probe)
            return pods

        yield start


def counts(kafka, names):
    documents = (json.loads(record.value()) for record in kafka.read(names.centers))
    return {document["model"]: document["count"] for document in documents}


def test_the_four_required_values_are_enough_for_centers(chart, kafka, start_pods):
    topic = kafka.create_topic(partitions=2)
    kafka.produce(topic, map(msgpack.packb, VECTORS))
    values = {"bootstrapServers": kafka.bootstrap, "topic": topic, "k": 3, "dim": 4}
    objects = chart.render(values)
    pods, merger = start_pods(objects), objects["Deployment"]["ksharp-merger"]
    names = Names(f"ksharp-{topic}", topic)
    wait_on(pods, lambda: counts(kafka, names) == {"default": 600}, "centers")
    shown = run_ksharp("centers", "--json", env=environment_of(merger))
    assert json.loads(shown.stdout)["count"] == 600
    assert [pod.terminate() for pod in pods] == [0] * 3


def test_an_embedding_model_starts_no_telemetry_and_needs_no_home(tmp_path):
    (home := tmp_path / "home").mkdir()
    script = "import sys; from ksharp.embed.encoder import encoder_for; encoder_for(sys.argv[1])"
    command = [sys.executable, "-c", script, write_model(tmp_path / "model")]
    subprocess.run(command, env={"HOME": str(home)}, check=True)
    assert list(home.iterdir()) == []


def test_every_role_works_with_only_the_strimzi_users_rights(chart, start_pods, tmp_path):
    with secured_broker(tmp_path) as broker:
        kafka, names = broker.kafka, Names("ksharp-vectors", "vectors")
        objects = chart.render(_every_role(broker.sasl_bootstrap))
        _act_as_strimzi(broker, objects)
        kafka.create_topic("vectors", partitions=2)
        values = [json.dumps({"v": vector}) for vector in VECTORS]
        secrets = {
            "ksharp": {"password": broker.password},
            "main-cluster-ca-cert": {"ca.crt": broker.authority.path.read_text()},
        }
        pods = start_pods(objects, secrets)
        (report,) = (pod for pod in pods if pod.name == "ksharp-report")
        assert report.get("/")[0] == 503  # It is up before the first result.
        kafka.produce("vectors", values[:400], key="a")
        kafka.produce("vectors", values[400:], key="b")
        wait_on(pods, lambda: counts(kafka, names) == {"a": 400, "b": 200}, "centers")
        wait_on(pods, lambda: len(kafka.read(names.labels)) == 600, "labels")
        wait_on(pods, lambda: report.get("/?model=b")[0] == 200, "the report")
        assert json.loads(report.get("/data")[1])["models"] == ["a", "b"]
        assert [pod.terminate() for pod in pods] == [0] * 6


def _every_role(bootstrap):
    return STRIMZI | {
        "bootstrapServers": bootstrap,
        "k": 3,
        "dim": 4,
        "worker": {"replicas": 1},
        "tiers": [{"replicas": 1}],
        "merger": {"standby": True},
        "labeller": {"replicas": 1},
        "report": {"enabled": True},
        "settings": {
            "format": "json",
            "field": "v",
            "metric": "cosine",
            "model-by": "key",
            "window": "1h",
            "flush-interval": "500ms",
            "emit-interval": "500ms",
        },
    }


def _act_as_strimzi(broker, objects):
    for topic in objects["KafkaTopic"].values():
        spec = topic["spec"]
        one_broker = {"min.insync.replicas": 1}
        broker.kafka.create_topic(
            spec["topicName"], spec["partitions"], spec["config"] | one_broker
        )
    for acl in objects["KafkaUser"]["ksharp"]["spec"]["authorization"]["acls"]:
        resource = acl["resource"]
        for operation in acl["operations"]:
            broker.grant(
                ResourceType[RESOURCES[resource["type"]]],
                resource["name"],
                resource["patternType"] == "prefix",
                OPERATIONS.get(operation, operation.upper()),
            )

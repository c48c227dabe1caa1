"""Apache Kafka as local Java processes on loopback: nodes that a test can kill and start again."""

import random
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from tests.support.clients import QUIET, Kafka
from tests.support.java import KAFKA_VERSION, java_command
from tests.support.waiting import wait_until

_CLUSTER_ID = "a3NoYXJwLXRlc3QtY2x1cw"


@dataclass(frozen=True)
class Extras:
    """What a node offers beyond its plain listener."""

    listeners: dict = field(default_factory=dict)  # name: (security protocol, port)
    settings: dict = field(default_factory=dict)
    format_arguments: tuple = ()
    java_properties: tuple = ()
    version: str = KAFKA_VERSION
    classes: Path | None = None  # a folder of plugins


def free_port():
    """A port below the ephemeral range, so that no client takes it while its node is down."""
    while True:
        port = random.SystemRandom().randrange(20_000, 32_000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def broker_settings(nodes):
    """Kafka's defaults, message limits included, but for waits that only slow a test down."""
    return {
        "process.roles": "broker,controller",
        "controller.listener.names": "CONTROLLER",
        "inter.broker.listener.name": "PLAINTEXT",
        "offsets.topic.replication.factor": nodes,
        "offsets.topic.num.partitions": nodes,
        "transaction.state.log.replication.factor": nodes,
        "transaction.state.log.num.partitions": nodes,
        "transaction.state.log.min.isr": min(nodes, 2),
        "min.insync.replicas": min(nodes, 2),
        "default.replication.factor": nodes,
        "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
        "group.initial.rebalance.delay.ms": 0,
        "group.min.session.timeout.ms": 1000,
        "group.consumer.min.heartbeat.interval.ms": 500,
        "group.consumer.heartbeat.interval.ms": 500,
        "group.consumer.min.session.timeout.ms": 6000,
        "group.consumer.session.timeout.ms": 10_000,
        "broker.heartbeat.interval.ms": 500,
        "broker.session.timeout.ms": 4000,
        "log.cleaner.backoff.ms": 1000,
        "log.cleaner.dedupe.buffer.size": 8 << 20,
        "log.index.size.max.bytes": 1 << 20,
        "log.initial.task.delay.ms": 1000,
        "num.io.threads": 4,
        "num.network.threads": 2,
    }


class Node:
    """One broker and controller. Its data outlives its process."""

    def __init__(self, folder, settings, extras):
        folder.mkdir()
        self.log_path = folder / "server.log"
        self._properties = folder / "server.properties"
        self._extras = extras
        self._process = None
        settings = {**settings, "log.dirs": folder / "data", **extras.settings}
        self._properties.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))

    @property
    def running(self):
        return self._process is not None and self._process.poll() is None

    def format(self):
        arguments = ["format", "-t", _CLUSTER_ID, "-c", self._properties]
        self._launch("kafka.tools.StorageTool", *arguments, *self._extras.format_arguments)
        if self._process.wait():
            raise RuntimeError(f"Kafka could not format its storage:\n{self.log_path.read_text()}")

    def start(self, overrides=()):
        """Each override is `key=value`."""
        self._launch("kafka.Kafka", self._properties, *(f"--override={one}" for one in overrides))

    def stop(self):
        self._process.terminate()
        self._process.wait()

    def kill(self):
        if self._process is not None:
            self._process.kill()
            self._process.wait()

    def _launch(self, main_class, *arguments):
        extras = self._extras
        command = java_command(
            main_class,
            *arguments,
            properties=extras.java_properties,
            version=extras.version,
            classes=extras.classes,
        )
        with self.log_path.open("a") as log:
            self._process = subprocess.Popen(command, stdout=log, stderr=subprocess.STDOUT)


class Cluster(Kafka):
    def __init__(self, bootstrap, nodes):
        super().__init__(bootstrap)
        self.nodes = nodes

    def wait_until_whole(self):
        """Until every node serves, and every partition has all its replicas in step."""
        wait_until(self.whole, "Kafka to start", timeout_s=180, interval_s=0.25)

    def whole(self):
        for node in self.nodes:
            if not node.running:
                raise RuntimeError(f"A Kafka node ended:\n{node.log_path.read_text()[-4000:]}")
        admin = AdminClient({"bootstrap.servers": self.bootstrap, **QUIET})
        try:
            metadata = admin.list_topics(timeout=2)
        except KafkaException:
            return False
        partitions = [p for topic in metadata.topics.values() for p in topic.partitions.values()]
        in_step = all(len(partition.isrs) == len(partition.replicas) for partition in partitions)
        return in_step and len(metadata.brokers) == len(self.nodes)


@contextmanager
def java_cluster(nodes=1, port=None, extras=None):
    """A fresh cluster, gone on exit. `port` is the first node's."""
    extras = extras or Extras()
    ports = [port or free_port(), *(free_port() for _ in range(nodes - 1))]
    # Fail now if the port is taken, rather than mistake its holder for this cluster.
    socket.create_server(("127.0.0.1", ports[0])).close()
    controller_ports = [free_port() for _ in ports]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ksharp-kafka-")))
        members = []
        for index in range(nodes):
            settings = _node_settings(index, ports[index], controller_ports, extras.listeners)
            node = Node(folder / str(index), settings, extras)
            stack.callback(node.kill)
            node.format()
            members.append(node)
        for node in members:
            node.start()
        cluster = Cluster(",".join(f"127.0.0.1:{port}" for port in ports), members)
        cluster.wait_until_whole()
        yield cluster


def _node_settings(index, port, controller_ports, more_listeners):
    listeners = {
        "PLAINTEXT": ("PLAINTEXT", port),
        "CONTROLLER": ("PLAINTEXT", controller_ports[index]),
        **more_listeners,
    }
    addresses = ",".join(f"{name}://127.0.0.1:{port}" for name, (_, port) in listeners.items())
    return {
        **broker_settings(len(controller_ports)),
        "node.id": index,
        "controller.quorum.voters": ",".join(
            f"{voter}@127.0.0.1:{port}" for voter, port in enumerate(controller_ports)
        ),
        "listeners": addresses,
        "advertised.listeners": addresses,
        "listener.security.protocol.map": ",".join(
            f"{name}:{protocol}" for name, (protocol, _) in listeners.items()
        ),
    }

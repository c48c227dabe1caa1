"""Kafka 3.0 on ZooKeeper. It can also speak as an older release does, until it is upgraded."""

import subprocess
from contextlib import ExitStack, contextmanager

from tests.support.cluster import Cluster, Extras, Node, broker_settings, free_port
from tests.support.java import java_command

VERSION = "3.0.2"


@contextmanager
def old_cluster(folder, settings=None, nodes=1):
    with ExitStack() as stack:
        zookeeper = stack.enter_context(_zookeeper(folder))
        ports = [free_port() for _ in range(nodes)]
        members = []
        for index, port in enumerate(ports):
            own = {
                **broker_settings(nodes),
                "process.roles": "",
                "controller.listener.names": "",
                "broker.id": index,
                "listeners": f"PLAINTEXT://127.0.0.1:{port}",
                "zookeeper.connect": zookeeper,
                "zookeeper.connection.timeout.ms": 120_000,
            }
            node = Node(folder / str(index), own, Extras(settings=settings or {}, version=VERSION))
            stack.callback(node.kill)
            node.start()
            members.append(node)
        cluster = Cluster(",".join(f"127.0.0.1:{port}" for port in ports), members)
        cluster.wait_until_whole()
        yield cluster


@contextmanager
def _zookeeper(folder):
    port, settings_path = free_port(), folder / "zookeeper.properties"
    settings_path.write_text(
        f"dataDir={folder / 'zookeeper'}\nclientPortAddress=127.0.0.1\nclientPort={port}\n"
    )
    command = java_command(
        "org.apache.zookeeper.server.ZooKeeperServerMain",
        settings_path,
        properties=["zookeeper.admin.enableServer=false", "zookeeper.jmx.log4j.disable=true"],
        version=VERSION,
    )
    with (
        (folder / "zookeeper.log").open("w") as log,
        subprocess.Popen(command, stdout=log, stderr=subprocess.STDOUT) as process,
    ):
        try:
            yield f"127.0.0.1:{port}"
        finally:
            process.kill()

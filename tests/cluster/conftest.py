"""One node, one broker and one release, which the tests change in turn."""

import pytest

from tests.cluster.node import KAFKA_PORT, node
from tests.cluster.release import Release
from tests.support.secured import secured_broker
from tests.support.waiting import wait_until
from tests.system.conftest import program  # noqa: F401
from tests.system.image import built_image
from tests.system.kubernetes import Namespace, api_server


@pytest.fixture(scope="session")
def secured(tmp_path_factory):
    with secured_broker(tmp_path_factory.mktemp("kafka"), f"kafka:{KAFKA_PORT}") as secured:
        yield secured


@pytest.fixture(scope="session")
def server(program, tmp_path_factory):  # noqa: F811
    with api_server(program, tmp_path_factory.mktemp("kubernetes")) as server:
        yield server


@pytest.fixture(scope="session")
def namespace(program, server, secured, tmp_path_factory):  # noqa: F811
    """The default one, once the node is ready."""
    namespace = Namespace(program("kubectl"), server.kubeconfig, "default")
    kafka_port = int(secured.sasl_bootstrap.rpartition(":")[2])
    folder = tmp_path_factory.mktemp("node")
    with (
        built_image(program, tmp_path_factory.mktemp("image")) as buildah,
        node(program, folder, server, buildah, kafka_port) as guest,
    ):

        def ready():
            assert guest.poll() is None, "The guest ended"
            return " Ready " in namespace.kubectl("get", "nodes")

        wait_until(ready, "the node", timeout_s=1200, interval_s=2)
        yield namespace


@pytest.fixture(scope="session")
def release(program, server, namespace, secured, tmp_path_factory):  # noqa: F811
    program("helm")
    release = Release(tmp_path_factory.mktemp("release"), server.kubeconfig, namespace, secured)
    release.install()
    return release

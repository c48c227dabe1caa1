"""The chart on a real API server under restricted admission. There is no node, so no pod runs."""

import json
import os
import re
import secrets
import subprocess

import pytest

from deploy.paths import CHART, MANIFESTS
from tests.support.certificates import Authority
from tests.support.clients import fresh_name
from tests.support.cluster import free_port
from tests.support.manual import examples
from tests.support.waiting import wait_until
from tests.system.chart import BUILT_IN, REQUIRED, container_of
from tests.system.daemons import daemon


@pytest.fixture(scope="module")
def etcd(program, tmp_path_factory):
    folder = tmp_path_factory.mktemp("etcd")
    clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    command = [
        *(program("etcd"), f"--data-dir={folder}/data", f"--initial-cluster=default={peers}"),
        *(f"--listen-client-urls={clients}", f"--advertise-client-urls={clients}"),
        *(f"--listen-peer-urls={peers}", f"--initial-advertise-peer-urls={peers}"),
    ]
    with daemon(command, folder / "etcd.log"):
        yield clients


@pytest.fixture(scope="module")
def kubeconfig(program, etcd, tmp_path_factory):
    folder = tmp_path_factory.mktemp("kubernetes")
    authority, port, token = Authority(folder), free_port(), secrets.token_hex()
    certificate, key = authority.issue("apiserver")
    (folder / "tokens").write_text(f"{token},admin,admin,system:masters\n")
    path = folder / "config"
    path.write_text(json.dumps(_client_config(port, authority.path, token)))
    path.chmod(0o600)
    command = [
        *(program("kube-apiserver"), f"--etcd-servers={etcd}", f"--secure-port={port}"),
        *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1"),
        *("--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24"),
        *(f"--tls-cert-file={certificate}", f"--tls-private-key-file={key}"),
        *(f"--service-account-key-file={certificate}", f"--service-account-signing-key-file={key}"),
        *("--service-account-issuer=test", f"--token-auth-file={folder}/tokens"),
        "--authorization-mode=RBAC",
    ]
    probe = [program("kubectl"), f"--kubeconfig={path}", "get", "--raw=/readyz"]
    with daemon(command, folder / "apiserver.log"):
        wait_until(
            lambda: subprocess.run(probe, capture_output=True).returncode == 0,
            "the API server",
            interval_s=0.5,
        )
        yield path


def _client_config(port, ca_path, token):
    cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(ca_path)}
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }


class KubectlError(Exception):
    pass


class Namespace:
    def __init__(self, kubectl, kubeconfig):
        name = fresh_name()
        self.flags = (f"--kubeconfig={kubeconfig}", f"--namespace={name}")
        self._command = [kubectl, *self.flags, f"--cache-dir={kubeconfig.parent}/cache"]
        labels = {f"pod-security.kubernetes.io/{m}": "restricted" for m in ("enforce", "warn")}
        metadata = {"name": name, "labels": labels}
        self.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})

    def kubectl(self, *arguments, text=None):
        command = [*self._command, "--warnings-as-errors", *arguments]
        result = subprocess.run(command, input=text, capture_output=True, text=True)
        if result.returncode:
            raise KubectlError(result.stderr)
        return result.stdout

    def apply(self, *objects):
        text = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        self.kubectl("apply", "--validate=strict", "--filename=-", text=text)

    def deployments(self):
        return json.loads(self.kubectl("get", "deployments", "--output=json"))["items"]


@pytest.fixture
def namespace(program, kubeconfig):
    return Namespace(program("kubectl"), kubeconfig)


def pod_from(deployment):
    template = deployment["spec"]["template"]
    metadata = {**template["metadata"], "name": deployment["metadata"]["name"]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}


@pytest.mark.parametrize(
    "values", [{}, BUILT_IN, {"pod": {"user": None}}], ids=["least", "most", "no user"]
)
def test_the_objects_and_their_pods_are_admitted(chart, namespace, values):
    objects = chart.render(values)
    namespace.apply(*(found for kind in objects.values() for found in kind.values()))
    namespace.apply(*map(pod_from, namespace.deployments()))
    admitted = namespace.kubectl("get", "pods", "--output=name").split()
    assert set(admitted) == {f"pod/{name}" for name in objects["Deployment"]}


def test_the_plain_manifests_are_admitted(namespace):
    namespace.kubectl("apply", "--validate=strict", f"--filename={MANIFESTS}")
    assert len(namespace.deployments()) == 2


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [("allowPrivilegeEscalation", "violate PodSecurity"), ("readOnlyRoot", "unknown field")],
)
def test_a_bad_manifest_fails_the_check(chart, namespace, setting, complaint):
    deployment = chart.render()["Deployment"]["ksharp-worker"]
    container_of(deployment)["securityContext"][setting] = True
    with pytest.raises(KubectlError, match=complaint):
        namespace.apply(deployment)


def test_an_upgrade_restarts_the_pods_only_if_a_setting_changed(chart, namespace):
    def pod_templates(values):
        chart.helm("upgrade", "--install", *namespace.flags, "ksharp", values=REQUIRED | values)
        return [deployment["spec"]["template"] for deployment in namespace.deployments()]

    installed = pod_templates({})
    assert len(installed) == 2
    assert pod_templates({"worker": {"replicas": 5}}) == installed
    changed = pod_templates({"settings": {"emit-interval": "1m"}})
    assert not any(template in installed for template in changed)


def test_the_guide_installs_and_upgrades_as_shown(program, kubeconfig, tmp_path):
    program("helm"), program("kubectl")
    (tmp_path / "my-values.yaml").write_text(examples("guides/kubernetes.md", "yaml")[0])
    (tmp_path / "deploy").symlink_to(CHART.parents[1])
    env = os.environ | {"KUBECONFIG": str(kubeconfig), "KUBECACHEDIR": str(tmp_path)}
    _, *steps = re.split(r"^\$ ", "".join(examples("guides/kubernetes.md", "console")), flags=re.M)
    assert len(steps) == 3
    for command, _, shown in (step.partition("\n") for step in steps):
        output = subprocess.check_output(command.split(), cwd=tmp_path, env=env, text=True)
        assert all(part in output for part in shown.split("...\n")), output

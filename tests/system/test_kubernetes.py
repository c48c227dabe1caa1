"""The chart on a real API server under restricted admission. There is no node, so no pod runs."""

import os
import re
import subprocess

import pytest

from deploy.paths import CHART, MANIFESTS
from tests.support.manual import examples
from tests.system.chart import BUILT_IN, REQUIRED, container_of
from tests.system.kubernetes import KubectlError, Namespace, api_server


@pytest.fixture(scope="module")
def kubeconfig(program, tmp_path_factory):
    with api_server(program, tmp_path_factory.mktemp("kubernetes")) as server:
        yield server.kubeconfig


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

"""The release that the Kubernetes guide installs, with what its values name, and its traffic."""

import json
import os
import re
import shlex
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
import yaml

from deploy.paths import CHART
from ksharp.names import Names
from tests.support.manual import examples
from tests.support.pipeline import Pipeline
from tests.support.secured import USER
from tests.support.waiting import wait_until

GUIDE = "guides/kubernetes.md"
# Emulated arithmetic is so slow that a real solve takes minutes, so a few vectors are repeated.
GROUPS = 5
_PATIENCE_S = 1200


def guide_command(start):
    """The guide's first console command that starts so."""
    return re.search(rf"^\$ ({start}.*)", "".join(examples(GUIDE, "console")), re.M)[1]


class Release:
    def __init__(self, folder, kubeconfig, namespace, secured):
        self.kubectl = namespace.kubectl
        self.sent = 0
        self._folder = folder
        self._secured = secured
        self._env = os.environ | {"KUBECONFIG": str(kubeconfig), "KUBECACHEDIR": str(folder)}
        self._text = examples(GUIDE, "yaml")[0].replace("REGISTRY", "localhost")
        self.values = yaml.safe_load(self._text)
        self._rows = np.random.default_rng(0).normal(size=(GROUPS, self.values["dim"])).round(3)
        topic = self.values["topic"]
        self.pipeline = Pipeline(secured.kafka, None, topic=topic)
        self.pipeline.names = Names(f"ksharp-{topic}", topic)

    def install(self):
        secured, topic = self._secured, self.pipeline.topic
        secured.kafka.create_topic(topic, partitions=6)
        secured.grant("TOPIC", topic, False, "READ")
        for resource in ("TOPIC", "GROUP", "TRANSACTIONAL_ID"):
            secured.grant(resource, self.pipeline.names.pipeline, True, "ALL")
        create = "create", "secret", "generic"
        self.kubectl(*create, "kafka-ca", f"--from-file=ca.crt={secured.authority.path}")
        login = f"--from-literal=username={USER}", f"--from-file=password={secured.password_path}"
        self.kubectl(*create, "kafka-login", *login)
        (self._folder / "my-values.yaml").write_text(self._text)
        _copy_with_patient_probes(self._folder / "deploy/helm/ksharp")
        self.notes = self.run(guide_command("helm install"))
        self.await_rollout()

    def run(self, command):
        """The output of a command, typed where the guide's reader would."""
        done = subprocess.run(
            shlex.split(command), cwd=self._folder, env=self._env, capture_output=True, text=True
        )
        assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
        return done.stdout

    def pods(self, component=None):
        """By name."""
        selector = [f"--selector=app.kubernetes.io/component={component}"] if component else []
        found = json.loads(self.kubectl("get", "pods", "--output=json", *selector))["items"]
        return {pod["metadata"]["name"]: pod for pod in found}

    def wait_until(self, condition, what):
        """It fails at once if a container has restarted, as one does at its memory limit."""

        def holds():
            for name, pod in self.pods().items():
                for container in pod["status"].get("containerStatuses", []):
                    if container["restartCount"]:
                        print(name, container["lastState"], self._describe())
                        pytest.fail(self.kubectl("logs", "--previous", name))
            return condition()

        return wait_until(holds, lambda: f"{what}:\n{self._describe()}", _PATIENCE_S, interval_s=3)

    def await_rollout(self):
        """Until each deployment has just the pods that it asks for, all new and ready."""

        def rolled_out():
            found = json.loads(self.kubectl("get", "deployments", "--output=json"))["items"]
            return len(self.pods()) == sum(one["spec"]["replicas"] for one in found) and all(
                one["status"].get("observedGeneration") == one["metadata"]["generation"]
                and one["status"].get("updatedReplicas") == one["spec"]["replicas"]
                and one["status"].get("readyReplicas") == one["spec"]["replicas"]
                for one in found
            )

        self.wait_until(rolled_out, "the rollout")

    def send(self, count):
        vectors = self._rows[np.arange(self.sent, self.sent + count) % GROUPS]
        field = self.values["settings"]["field"]
        records = [json.dumps({field: row}) for row in vectors.tolist()]
        self.pipeline.kafka.produce(self.pipeline.topic, records)
        self.sent += count

    @contextmanager
    def traffic(self):
        """A record for each partition every five seconds, so that a stopping pod has open work."""
        stop = threading.Event()

        def trickle():
            self.send(6)
            while not stop.wait(5):
                self.send(6)

        with ThreadPoolExecutor() as pool:
            sending = pool.submit(trickle)
            try:
                yield
            finally:
                stop.set()
            sending.result()

    def _describe(self):
        return self.kubectl("get", "pods,events")


def _copy_with_patient_probes(chart):
    """Emulation is slow. Nothing but the probes' timing differs from the real chart."""
    shutil.copytree(CHART, chart)
    template = chart / "templates/deployments.yaml"
    timing = r"\b(periodSeconds|timeoutSeconds): (\d+)"
    template.write_text(re.sub(timing, lambda m: f"{m[1]}: {4 * int(m[2])}", template.read_text()))

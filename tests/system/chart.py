"""The chart, rendered."""

import json
import re
import subprocess

import yaml

from deploy.paths import CHART

REQUIRED = {"bootstrapServers": "kafka:9092", "topic": "vectors", "k": 100, "dim": 128}
# Every option that needs no custom resource.
BUILT_IN = {
    "settings": {"format": "avro", "registry-url": "https://registry", "sasl-mechanism": "PLAIN"},
    "secrets": {
        "files": {"tls-ca": {"name": "ca", "key": "ca.crt"}},
        "env": {
            "sasl-username": {"name": "login", "key": "user"},
            "sasl-password": {"name": "login", "key": "password"},
        },
    },
    "image": {"repository": "example.com/ksharp", "pullSecrets": ["pull"]},
    "worker": {"cpu": "1500m", "memory": "2Gi"},
    "merger": {"standby": True},
    "labeller": {"replicas": 1, "cpu": 0.5},
    "tiers": [{"replicas": 2}],
    "report": {"enabled": True, "from": [{"podSelector": {"matchLabels": {"app": "proxy"}}}]},
    "pod": {
        "annotations": {"a": "1"},
        "labels": {"team": "data"},
        "nodeSelector": {"pool": "cpu"},
        "tolerations": [{"key": "spot", "operator": "Exists"}],
        "affinity": {"podAntiAffinity": {}},
        "env": [{"name": "TZ", "value": "UTC"}],
    },
    "serviceAccount": {"annotations": {"role": "msk"}},
    "dashboard": {"enabled": True},
    "networkPolicy": {"enabled": True, "egressPorts": [9094]},
}
STRIMZI = {"strimzi": {"cluster": "main", "topics": {"enabled": True}, "user": {"enabled": True}}}
CUSTOM = {**STRIMZI, **{name: {"enabled": True} for name in ("keda", "podMonitor", "alerts")}}


class HelmError(Exception):
    pass


class Chart:
    def __init__(self, helm):
        self._helm = helm

    def helm(self, *arguments, values):
        command = [self._helm, *arguments, CHART, "--values", "-"]
        result = subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)
        if result.returncode:
            raise HelmError(result.stdout + result.stderr)
        return result.stdout

    def render(self, values=None, release="ksharp"):
        """The objects, by kind and then by name."""
        text = self.helm("template", release, "--namespace", "ml", values=REQUIRED | (values or {}))
        objects = {}
        for found in filter(None, yaml.load_all(text, yaml.CSafeLoader)):
            objects.setdefault(found["kind"], {})[found["metadata"]["name"]] = found
        return objects


def pod_of(deployment):
    return deployment["spec"]["template"]["spec"]


def container_of(deployment):
    (container,) = pod_of(deployment)["containers"]
    return container


def mounts_of(deployment):
    """By path: the volume's source, with how it is mounted."""
    volumes = {volume["name"]: volume for volume in pod_of(deployment)["volumes"]}
    return {
        mount["mountPath"]: {
            key: value
            for key, value in (volumes[mount["name"]] | mount).items()
            if key not in ("name", "mountPath")
        }
        for mount in container_of(deployment)["volumeMounts"]
    }


def environment_of(deployment):
    """The variables given by value, as the kubelet would pass them on."""
    passed = {}
    for variable in container_of(deployment)["env"]:
        if "value" in variable:
            passed[variable["name"]] = re.sub(
                r"\$\$|\$\((\w+)\)",
                lambda match: passed.get(match[1], match[0]) if match[1] else "$",
                variable["value"],
            )
    return passed

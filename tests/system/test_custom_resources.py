"""The chart's objects for KEDA, Strimzi and the Prometheus Operator. No operator runs here."""

import json
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from ksharp.core.params import choose_params
from ksharp.kafka.creation import _choices
from ksharp.names import Names
from ksharp.pipeline.layout import topics_of
from ksharp.settings.service import ServiceSettings
from tests.system.chart import BUILT_IN, CUSTOM, STRIMZI, HelmError

KEDA = {"keda": {"enabled": True}}
CA = {"name": "ca", "key": "ca.crt"}


@pytest.fixture(scope="module")
def objects(chart):
    return chart.render(BUILT_IN | CUSTOM)


def trigger_of(objects, role="worker"):
    (trigger,) = objects["ScaledObject"][f"ksharp-{role}"]["spec"]["triggers"]
    return trigger


def test_objects_fit_the_models_made_from_their_definitions(objects, program):
    kinds = ("ScaledObject", "TriggerAuthentication", "PodMonitor", "PrometheusRule")
    given = [found for kind in kinds for found in objects[kind].values()]
    misspelt = {**given[0], "spec": {**given[0]["spec"], "minReplicas": 1}}
    command = [program("cloudcoil-python"), "-I", Path(__file__).with_name("through_models.py")]
    kept = subprocess.check_output(command, input=json.dumps([*given, misspelt]), text=True)
    assert json.loads(kept) == [*given, given[0]]


def test_keda_scales_workers_and_labellers_but_never_the_merger(objects):
    names = Names("ksharp-vectors", "vectors")
    assert objects["ScaledObject"].keys() == {"ksharp-worker", "ksharp-labeller"}
    for name, deployment in objects["Deployment"].items():
        assert ("replicas" in deployment["spec"]) == (name not in objects["ScaledObject"])
    assert trigger_of(objects, "labeller")["metadata"]["consumerGroup"] == names.labeller_group
    assert trigger_of(objects)["metadata"] == {
        "bootstrapServers": "kafka:9092",
        "topic": "vectors",
        "consumerGroup": names.worker_group(),
        "lagThreshold": str(2 * choose_params(100, 128).chunk_size),
        "offsetResetPolicy": "earliest",
        "sasl": "plaintext",
        "tls": "enable",
    }


@pytest.mark.parametrize(
    ("values", "worker", "labeller"),
    [
        ({}, 262_144, 10_000),
        ({"settings": {"embed": "/model"}, "embed": {"sizeMiB": 90}}, 5000, 1000),
        ({"keda": {"enabled": True, "lagThreshold": 2_000_000}}, 2_000_000, 2_000_000),
        ({"labeller": {"replicas": 1, "lagThreshold": 50}}, 262_144, 50),
    ],
)
def test_each_role_has_its_own_threshold(chart, values, worker, labeller):
    objects = chart.render(KEDA | {"labeller": {"replicas": 1}} | values)
    for role, expected in ("worker", worker), ("labeller", labeller):
        assert trigger_of(objects, role)["metadata"]["lagThreshold"] == str(expected)


@pytest.mark.parametrize(
    ("values", "sasl", "tls", "parameters"),
    [
        ({}, "none", "disable", set()),
        ({"settings": {"security-protocol": "ssl"}}, "none", "enable", set()),
        ({"secrets": {"files": {"tls-ca": CA}}}, "none", "enable", {"ca"}),
        (STRIMZI, "scram_sha512", "enable", {"ca", "username", "password"}),
        (
            STRIMZI | {"settings": {"security-protocol": "sasl_plaintext"}},
            *("scram_sha512", "disable", {"username", "password"}),
        ),
        (
            {"strimzi": {"cluster": "main", "user": {"enabled": True, "authentication": "tls"}}},
            *("none", "enable", {"ca", "cert", "key"}),
        ),
    ],
)
def test_keda_connects_as_the_services_do(chart, values, sasl, tls, parameters):
    objects = chart.render(KEDA | values)
    trigger = trigger_of(objects)
    assert (trigger["metadata"]["sasl"], trigger["metadata"]["tls"]) == (sasl, tls)
    given = set()
    if reference := trigger.get("authenticationRef"):
        sources = objects["TriggerAuthentication"][reference["name"]]["spec"].values()
        given = {entry["parameter"] for source in sources for entry in source}
    assert given == parameters


def test_keda_asks_for_credentials_that_it_cannot_share(chart):
    settings = {"settings": {"sasl-mechanism": "AWS_MSK_IAM"}}
    with pytest.raises(HelmError, match=r"Set keda\.authenticationRef"):
        chart.render(KEDA | settings)
    own = {"enabled": True, "authenticationRef": "iam", "metadata": {"sasl": "oauthbearer"}}
    trigger = trigger_of(chart.render({"keda": own} | settings))
    assert trigger["authenticationRef"] == {"name": "iam"}
    assert trigger["metadata"]["sasl"] == "oauthbearer"


def test_the_rules_watch_one_release_and_take_overrides(chart, program):
    overrides = {"KsharpDrift": {"enabled": False}, "KsharpStaleCenters": {"for": "2h"}}
    objects = chart.render({"alerts": {"enabled": True, "overrides": overrides}})
    spec = objects["PrometheusRule"]["ksharp"]["spec"]
    rules = {rule["alert"]: rule for rule in spec["groups"][0]["rules"]}
    assert "KsharpDrift" not in rules
    assert rules["KsharpStaleCenters"]["for"] == "2h"
    for rule in rules.values():
        scoped = rule["expr"].count('{namespace="ml", pipeline="ksharp-vectors"')
        assert scoped == rule["expr"].count("ksharp_")
    command = [program("promtool"), "check", "rules", "/dev/stdin"]
    subprocess.run(command, input=json.dumps(spec), text=True, check=True)


def test_the_pod_monitor_finds_every_pod(objects):
    selector = objects["PodMonitor"]["ksharp"]["spec"]["selector"]["matchLabels"]
    for deployment in objects["Deployment"].values():
        metadata = deployment["spec"]["template"]["metadata"]
        assert selector.items() <= metadata["labels"].items()
        assert "prometheus.io/scrape" not in metadata["annotations"]


def test_strimzi_makes_the_topics_that_the_services_would(chart):
    objects = chart.render(BUILT_IN | STRIMZI | {"settings": {"outliers": 99.9}})
    names, service = Names("ksharp-vectors", "vectors"), ServiceSettings(tiers=2, outliers=99.9)
    roles = ("worker", "merger", "labeller")
    expected = {spec.name: spec for role in roles for spec in topics_of(role, names, service, 12)}
    made = {topic["spec"]["topicName"]: topic["spec"] for topic in objects["KafkaTopic"].values()}
    assert made.keys() == expected.keys()
    for name, spec in expected.items():
        best = _choices(replace(spec, endless=spec.trimmed), replicas=3)[0]
        assert made[name]["config"] == {key: str(value) for key, value in best.items()}
        assert made[name]["partitions"] == (spec.partitions or 1)

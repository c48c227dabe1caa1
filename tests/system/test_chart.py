"""What the chart makes of its values."""

import re
import tomllib

import pytest
import yaml

from deploy.generated import manifests
from deploy.paths import MANIFESTS, ROOT
from ksharp.cli.services import worker
from tests.support.manual import examples
from tests.system.chart import (
    BUILT_IN,
    CUSTOM,
    REQUIRED,
    STRIMZI,
    HelmError,
    container_of,
    environment_of,
    mounts_of,
    pod_of,
)


@pytest.mark.parametrize("values", [{}, BUILT_IN | CUSTOM], ids=["least", "most"])
def test_lint_passes(chart, values):
    assert "0 chart(s) failed" in chart.helm("lint", "--strict", values=REQUIRED | values)


def test_the_plain_manifests_are_the_charts(chart):
    assert MANIFESTS.read_text() == manifests(), "Run `make manifests`."


def test_the_example_in_the_docs_renders(chart):
    (example,) = examples("guides/kubernetes.md", "yaml")
    assert "ksharp-labeller" in chart.render(yaml.safe_load(example))["Deployment"]


@pytest.mark.parametrize("name", REQUIRED)
def test_a_missing_value_is_named(chart, name):
    with pytest.raises(HelmError, match=rf"missing property '{name}'|{name} is required"):
        chart.helm("template", values={key: REQUIRED[key] for key in REQUIRED.keys() - {name}})


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"k": 0}, "k"),
        ({"workers": {"replicas": 3}}, "workers"),
        ({"settings": {"halflife": "6h"}}, "halflife"),
        ({"settings": {"half-life": 6}}, "half-life"),
        ({"settings": {"metric": "manhattan"}}, "metric"),
        ({"settings": {"tier": 2}}, "tier"),
        ({"settings": {"sasl-password": "secret"}}, "sasl-password"),
        ({"settings": {"kafka-option": ["sasl.password=secret"]}}, "kafka-option"),
        ({"settings": {"kafka-option": ["client.id=two words"]}}, "kafka-option"),
        ({"secrets": {"files": {"sasl-password": {"name": "a", "key": "b"}}}}, "sasl-password"),
        ({"strimzi": {"user": {"enabled": True}}}, "strimzi.cluster"),
        ({"alerts": {"overrides": {"KsharpStale": {"for": "1h"}}}}, "KsharpStale"),
    ],
)
def test_a_wrong_value_is_refused_by_name(chart, values, named):
    with pytest.raises(HelmError, match=rf"\b{named}\b"):
        chart.render(values)


def test_a_service_reads_settings_as_they_were_written(chart, monkeypatch):
    settings = {
        "name": "007",
        "chunk-size": 20_000_000,
        "seed": 0,
        "scales": [1e-7, 2.5, 3_000_000],
        "fields": ["cpu load", "$(KSHARP_DIM)", "a$$b", 'q"uote: #'],
        "half-life": "6h",
        "where": ["model=large one", "header:kind=a"],
        "keep": ["id", "a.b"],
        "kafka-option": ["client.rack=a", "debug=cgrp,eos"],
    }
    objects = chart.render({"settings": settings, "tiers": [{"replicas": 1}] * 2})
    for name, value in environment_of(objects["Deployment"]["ksharp-worker-3"]).items():
        monkeypatch.setenv(name, value)
    read = worker.make_context("worker", []).params
    for name, value in (settings | {"half-life": 21_600, "tier": 3, "tiers": 3}).items():
        assert read[name.replace("-", "_")] == (tuple(value) if isinstance(value, list) else value)


def test_every_pod_is_locked_down_and_has_a_budget(chart):
    objects = chart.render(BUILT_IN)
    roles = {f"ksharp-{role}" for role in ("worker", "worker-2", "merger", "labeller", "report")}
    assert objects["Deployment"].keys() == objects["PodDisruptionBudget"].keys() == roles
    for name, deployment in objects["Deployment"].items():
        assert container_of(deployment)["securityContext"]["readOnlyRootFilesystem"]
        assert pod_of(deployment)["enableServiceLinks"] is False
        budget = objects["PodDisruptionBudget"][name]
        assert budget["spec"]["selector"] == deployment["spec"]["selector"]
    assert objects["Deployment"]["ksharp-merger"]["spec"]["replicas"] == 2


def test_commands_can_write_where_the_image_has_them_write(chart):
    dockerfile = (ROOT / "Dockerfile").read_text()
    folder = re.findall(r"^WORKDIR (.+)", dockerfile, re.MULTILINE)[-1]
    assert folder == "/tmp"
    assert f"HF_HOME={folder}/" in dockerfile
    for deployment in chart.render(BUILT_IN)["Deployment"].values():
        assert mounts_of(deployment)[folder] == {"emptyDir": {}}


def test_the_image_has_every_extra_that_a_command_needs():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = {name for name, needs in project["optional-dependencies"].items() if needs}
    (built,) = re.findall(r"ARG EXTRAS=(.+)", (ROOT / "Dockerfile").read_text())
    assert extras - set(built.split(",")) == {"all", "sklearn"}


@pytest.mark.parametrize(
    ("worker", "request_cpu", "limit_cpu"),
    [
        ({}, "250m", "1"),
        ({"cpu": 2}, "2", "2"),
        ({"cpu": "100m"}, "100m", "100m"),
        ({"cpu": 2, "requests": {"cpu": 0.5}}, "0.5", "2"),
        ({"requests": {"cpu": "2500m"}}, "2500m", "2.5"),
    ],
)
def test_workers_of_every_tier_may_request_less_cpu(chart, worker, request_cpu, limit_cpu):
    objects = chart.render({"worker": worker, "tiers": [{"replicas": 1}]})
    for name in "ksharp-worker", "ksharp-worker-2":
        resources = container_of(objects["Deployment"][name])["resources"]
        assert (resources["requests"]["cpu"], resources["limits"]["cpu"]) == (
            request_cpu,
            limit_cpu,
        )
        assert resources["requests"]["memory"] == resources["limits"]["memory"]


def test_a_request_for_less_memory_leaves_the_limit(chart):
    usual, less = (
        container_of(chart.render({"merger": size})["Deployment"]["ksharp-merger"])["resources"]
        for size in ({}, {"requests": {"memory": "300Mi"}})
    )
    assert less == usual | {"requests": {"cpu": "250m", "memory": "300Mi"}}


def test_an_upgrade_may_reuse_values_that_lack_the_newer_ones(chart):
    older = {
        "embed": None,
        "report": None,
        "worker": {"cpu": 1, "requests": None},
        "tiers": [{"replicas": 1}],
    }
    for deployment in chart.render(older | CUSTOM)["Deployment"].values():
        assert container_of(deployment)["resources"]["limits"]["cpu"] == "1"


def test_long_release_names_stay_short_and_distinct(chart):
    first, second = (chart.render(BUILT_IN, "r" * 52 + end)["Deployment"] for end in "ab")
    assert not first.keys() & second.keys()
    assert max(len(f"keda-hpa-{name}") for name in first) <= 63


def test_the_network_policy_opens_only_what_the_settings_name(chart):
    values = BUILT_IN | {"bootstrapServers": "a:9093, [::1]:9095,b"}
    policy = chart.render(values)["NetworkPolicy"]["ksharp"]["spec"]
    (egress,) = policy["egress"]
    assert {port["port"] for port in egress["ports"]} == {53, 443, 9092, 9093, 9094, 9095}
    closed = chart.render({"networkPolicy": {"enabled": True, "from": []}})
    assert "ingress" not in closed["NetworkPolicy"]["ksharp"]["spec"]


@pytest.mark.parametrize(
    "values",
    [
        {"settings": {"outliers": 99.9}},
        {"settings": {"baseline-by": "key"}},
        {"settings": {"model-wait": "5m"}},
        {"secrets": {"files": {"centers": {"name": "mine", "key": "centers.json"}}}},
        {"secrets": {"env": {"outliers": {"name": "mine", "key": "percentile"}}}},
    ],
    ids=str,
)
def test_a_setting_for_labellers_brings_one_and_its_topics(chart, values):
    objects = chart.render(values | STRIMZI)
    assert objects["Deployment"]["ksharp-labeller"]["spec"]["replicas"] == 1
    topics = {topic["spec"]["topicName"] for topic in objects["KafkaTopic"].values()}
    assert "ksharp-vectors.labels" in topics
    assert ("ksharp-vectors.outliers" in topics) == ("outliers" in str(values))


@pytest.mark.parametrize(
    ("settings", "replicas", "warned"),
    [({"outliers": 99}, 0, True), ({"outliers": 99}, 3, False), ({}, 0, False)],
)
def test_given_labellers_stand_with_a_warning_if_none_will_act(chart, settings, replicas, warned):
    values = {"settings": settings, "labeller": {"replicas": replicas}}
    labeller = chart.render(values)["Deployment"].get("ksharp-labeller")
    assert (labeller["spec"]["replicas"] if labeller else 0) == replicas
    notes = chart.helm("install", "ksharp", "--dry-run=client", values=REQUIRED | values)
    assert bool(re.search(r"WARNING: labeller\.replicas is 0.*outliers", notes)) == warned


def test_by_default_there_is_no_labeller_no_report_and_no_service(chart):
    objects = chart.render()
    assert objects["Deployment"].keys() == {"ksharp-worker", "ksharp-merger"}
    assert "Service" not in objects


def test_the_report_is_closed_to_other_pods_even_without_the_network_policy(chart):
    objects = chart.render({"report": {"enabled": True}})
    report, merger = (objects["Deployment"][f"ksharp-{name}"] for name in ("report", "merger"))
    service, policy = (objects[k]["ksharp-report"]["spec"] for k in ("Service", "NetworkPolicy"))
    assert service["type"] == "ClusterIP"
    assert service["selector"] == report["spec"]["selector"]["matchLabels"]
    assert service["ports"][0]["targetPort"] == container_of(report)["ports"][0]["name"]
    assert policy == {"podSelector": report["spec"]["selector"], "policyTypes": ["Ingress"]}
    assert "annotations" not in report["spec"]["template"]["metadata"]  # It has no metrics.
    assert container_of(report)["resources"] == container_of(merger)["resources"]


def test_the_network_policy_covers_the_report_and_does_not_open_it_to_monitoring(chart):
    objects = chart.render(BUILT_IN)
    report = objects["Deployment"]["ksharp-report"]
    shared, own = (objects["NetworkPolicy"][name]["spec"] for name in ("ksharp", "ksharp-report"))
    labels = report["spec"]["template"]["metadata"]["labels"]
    assert shared["podSelector"]["matchLabels"].items() <= labels.items()
    (port,) = container_of(report)["ports"]
    assert own["ingress"] == [
        {"from": BUILT_IN["report"]["from"], "ports": [{"port": port["name"]}]}
    ]
    assert [rule["ports"] for rule in shared["ingress"]] == [[{"port": "metrics"}]]
    assert port["name"] != "metrics"


def embedding(chart, model, **embed):
    """The worker, and the ports that it may reach."""
    values = {"settings": {"embed": model}, "embed": embed, "networkPolicy": {"enabled": True}}
    objects = chart.render(values)
    [egress] = objects["NetworkPolicy"]["ksharp"]["spec"]["egress"]
    return objects["Deployment"]["ksharp-worker"], {one["port"] for one in egress["ports"]}


def test_a_model_by_name_gets_the_network(chart):
    assert 443 in embedding(chart, "owner/model", sizeMiB=90)[1]


def test_a_model_in_the_image_does_not(chart):
    assert 443 not in embedding(chart, "/opt/ksharp/model", sizeMiB=90)[1]


def test_a_model_on_a_volume_is_mounted_read_only(chart):
    volume = {"persistentVolumeClaim": {"claimName": "mine"}}
    deployment, ports = embedding(chart, "/models/a", sizeMiB=90, volume=volume)
    assert mounts_of(deployment)["/models"] == {"readOnly": True, **volume}
    assert 443 not in ports


def test_a_model_of_unknown_size_is_refused(chart):
    with pytest.raises(HelmError, match=r"needs embed\.sizeMiB"):
        embedding(chart, "owner/model")

"""The guide's release on a real kubelet. Each test leaves it running for the next."""

import json
import re
from collections import Counter

import pytest

from tests.cluster.release import GROUPS, guide_command
from tests.system.debian import needs_root

pytestmark = [needs_root, pytest.mark.timeout(3600)]

_METRICS = (
    "from urllib.request import urlopen;"
    "print(urlopen('http://127.0.0.1:9464/metrics').read().decode())"
)


def assert_exact(release):
    """Each vector sent is in the centers once, and has one label. Returns the newest document."""
    pipeline, names = release.pipeline, release.pipeline.names
    ends = pipeline.kafka.ends(pipeline.topic)

    def caught_up():
        groups = names.worker_group(), names.labeller_group
        if any(pipeline.kafka.committed(group, pipeline.topic) != ends for group in groups):
            return None
        documents = pipeline.documents()
        return documents and documents[-1]["count"] >= release.sent and documents[-1]

    document = release.wait_until(caught_up, f"{release.sent} vectors to be counted and labelled")
    assert document["count"] == release.sent
    wanted = Counter((partition, n) for partition, end in ends.items() for n in range(end))

    def all_labels():
        labels = pipeline.labels()
        return len(labels) >= release.sent and labels

    labels = release.wait_until(all_labels, "the labels")
    assert Counter((label["partition"], label["offset"]) for label in labels) == wanted
    assert all(label["cluster"] is not None for label in labels)
    return document


def is_active(release, merger):
    metrics = release.kubectl("exec", merger, "--", "python", "-c", _METRICS)
    return float(re.search(r"^ksharp_merger_active\S* (\S+)", metrics, re.M)[1]) == 1


def test_the_pods_are_ready_and_count_every_vector(release):
    counts = {role: len(release.pods(role)) for role in ("worker", "merger", "labeller")}
    assert counts == {"worker": 4, "merger": 2, "labeller": 2}
    release.send(60)
    assert len(assert_exact(release)["clusters"]) == GROUPS


@pytest.mark.parametrize("role", ["worker", "merger", "labeller"])
def test_the_kernel_holds_a_pod_to_the_profile_and_its_limits(release, role):
    name, pod = release.pods(role).popitem()

    def read(path):
        return release.kubectl("exec", name, "--", "cat", path)

    status = dict(re.findall(r"^(\w+:)\t(\S+)", read("/proc/1/status"), re.M))
    confined = {"Uid:": "10001", "CapBnd:": "0" * 16, "NoNewPrivs:": "1", "Seccomp:": "2"}
    assert {key: status[key] for key in confined} == confined
    assert re.search(r"^\S+ / \S+ ro,", read("/proc/1/mounts"), re.M)
    limits = pod["spec"]["containers"][0]["resources"]["limits"]
    size, unit = re.fullmatch(r"(\d+)(Mi|Gi)", limits["memory"]).groups()
    assert int(read("/sys/fs/cgroup/memory.max")) == int(size) << {"Mi": 20, "Gi": 30}[unit]
    quota, period = map(int, read("/sys/fs/cgroup/cpu.max").split())
    assert quota / period == int(limits["cpu"])


def test_the_count_is_exact_through_a_rolling_upgrade(release):
    before = release.pods()
    with release.traffic():
        release.run(guide_command("helm upgrade"))
        release.await_rollout()
    assert not before.keys() & release.pods().keys()
    assert assert_exact(release)["k"] == 80


def test_the_count_is_exact_through_deleted_pods(release):
    worker, hurried, *_ = release.pods("worker")
    labeller, *_ = release.pods("labeller")
    with release.traffic():
        release.kubectl("delete", "pods", worker, labeller)
        release.kubectl("delete", "pod", "--now", hurried)
        release.await_rollout()
    assert_exact(release)


def test_the_count_is_exact_through_a_change_of_replicas(release):
    before = {role: release.pods(role).keys() for role in ("worker", "labeller")}
    with release.traffic():
        release.run(f"{guide_command('helm upgrade')} --set worker.replicas=5,labeller.replicas=1")
        release.await_rollout()
    assert before["worker"] < release.pods("worker").keys()
    assert before["labeller"] > release.pods("labeller").keys()
    assert_exact(release)


def test_the_standby_takes_over(release):
    roles = {is_active(release, name): name for name in release.pods("merger")}
    active, standby = roles[True], roles[False]
    with release.traffic():
        release.kubectl("delete", "pod", active)
        release.wait_until(lambda: is_active(release, standby), "the standby to take over")
        release.await_rollout()
    assert_exact(release)


def test_the_status_works_through_exec_as_helm_shows_it(release):
    release.send(60)
    assert_exact(release)
    status = release.run(re.search(r"kubectl .* exec .*", release.notes)[0])
    assert f"{release.sent:,} vectors" in status


def test_commands_read_the_state_and_write_files_through_exec(release):
    merger, *_ = release.pods("merger")

    def run(*command):
        return release.kubectl("exec", merger, "--", *command)

    run("ksharp", "centers", "-o", "centers.json")
    assert json.loads(run("cat", "/tmp/centers.json"))["count"] == release.sent
    run("ksharp", "report", "-o", "report.html")
    assert f"{release.sent:,} records in" in run("cat", "/tmp/report.html")
    assert f"default: {release.sent:,} records, " in run("ksharp", "timeline")
    curve = json.loads(run("ksharp", "elbow", "--max-k=4", "--json"))["curve"]
    assert [point["k"] for point in curve] == [1, 2, 3, 4]
    release.await_rollout()

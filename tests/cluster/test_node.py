"""The guide's release on a real kubelet. Each test leaves it running for the next."""

import re
from collections import Counter

import pytest

from tests.system.debian import needs_root

pytestmark = [needs_root, pytest.mark.timeout(3600)]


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
    return document


def test_the_pods_are_ready_and_count_every_vector(release):
    counts = {role: len(release.pods(role)) for role in ("worker", "merger", "labeller")}
    assert counts == {"worker": 4, "merger": 2, "labeller": 2}
    release.send(600)
    assert len(assert_exact(release)["clusters"]) == release.values["k"]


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

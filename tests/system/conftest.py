"""Checks that run other people's programs: Prometheus, Helm, Kubernetes, kcat, a browser."""

import os
import shutil

import pytest

from tests.system.chart import Chart

_PACKAGES = {
    "buildah": "Debian's buildah",
    "debootstrap": "Debian's debootstrap",
    "chromium": "Debian's chromium",
    "kcat": "Debian's kcat",
    "prometheus": "Debian's prometheus",
    "promtool": "Debian's prometheus",
    "cloudcoil-python": "cloudcoil's KEDA and Prometheus Operator models",
    "docker-compose": "conda-forge's docker-compose",
    "python3.14": "conda-forge's python=3.14",
    "etcd": "conda-forge's etcd",
    "helm": "conda-forge's kubernetes-helm",
    "kube-apiserver": "conda-forge's kubernetes-server",
    "kubectl": "conda-forge's kubernetes-client",
}


@pytest.fixture(scope="session")
def program():
    """`program(name)` is its path. A missing one skips the test, or fails it when CI is set."""

    def find(name):
        if path := shutil.which(name):
            return path
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        return give_up(
            f"{name} is not on PATH: install {_PACKAGES.get(name, name)}, "
            "or run .ci/install-system-tools (with --cluster for `make test-cluster`)."
        )

    return find


@pytest.fixture(scope="session")
def chart(program):
    return Chart(program("helm"))

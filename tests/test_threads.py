import logging
import os

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from ksharp import threads


@pytest.fixture
def write(tmp_path, monkeypatch):
    """A machine of 64 cores whose cgroup files the test writes."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    monkeypatch.setattr(threads, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(threads, "OWN_CGROUPS", tmp_path / "own")

    def write_files(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    with threadpool_limits(2, user_api="blas"):
        yield write_files


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.mark.parametrize(
    ("files", "cpus"),
    [
        ({}, 64),
        ({"cpu.max": "max 100000"}, 64),
        ({"cpu.max": "250000 100000"}, 2),
        ({"cpu.max": "10000 100000"}, 1),
        ({"own": "0::/a/b", "a/cpu.max": "300000 100000", "a/b/cpu.max": "max 100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": 400000, "cpu/cpu.cfs_period_us": 100000}, 4),
        ({"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, 64),
    ],
)
def test_cpus_follow_the_tightest_quota(write, files, cpus):
    write(files)
    assert threads.available_cpus() == cpus


def test_a_quota_of_one_gives_one_blas_thread_and_says_so(write, caplog):
    write({"cpu.max": "100000 100000"})
    with caplog.at_level(logging.INFO, "ksharp"):
        assert threads.limit_threads(None) == 1
    assert blas_threads() == {1}
    assert "threads: 1" in caplog.text


def test_a_request_overrides_the_quota(write):
    write({"cpu.max": "100000 100000"})
    assert threads.limit_threads(2) == 2
    assert blas_threads() == {2}

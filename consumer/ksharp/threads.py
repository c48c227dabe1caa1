"""`--threads`: how many cores a process computes on. By default, the container's CPU quota."""

import logging
import os
from pathlib import Path

from threadpoolctl import threadpool_info, threadpool_limits

import ksharp.core.arrays  # noqa: F401  Only a BLAS that is loaded can be limited.

log = logging.getLogger(__name__)

CGROUP_ROOT = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")

_limit: int | None = None


def limit_threads(requested: int | None, *, by_chunk: bool = False) -> int:
    """Hold this process's arithmetic to that many cores, and return their number.

    They go to numpy's BLAS, unless the caller reduces one chunk on each: that is faster.
    """
    # A lower number that the user has set, as by OPENBLAS_NUM_THREADS, stands.
    blas = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]
    global _limit
    _limit = threads = requested or min([available_cpus(), *([] if by_chunk else blas)])
    threadpool_limits(1 if by_chunk else threads, user_api="blas")
    log.info("threads: %d", threads, extra={"threads": threads})
    return threads


def thread_limit() -> int:
    return _limit or available_cpus()


def available_cpus() -> int:
    """Whole CPUs that this process may use, by its affinity and its cgroups' quotas."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = [quota for folder in _cgroup_folders() if (quota := _quota_cpus(folder))]
    # Rounded down: a thread that is throttled makes the others spin.
    return max(1, int(min([cores or 1, *quotas])))


def _cgroup_folders() -> list[Path]:
    """This process's cgroup and those above it, in the layouts of versions 2 and 1."""
    paths = [Path(line.split(":", 2)[2].lstrip("/")) for line in _read(OWN_CGROUPS).splitlines()]
    nested = {Path(), *paths, *(parent for path in paths for parent in path.parents)}
    return [root / path for root in (CGROUP_ROOT, CGROUP_ROOT / "cpu") for path in nested]


def _quota_cpus(folder: Path) -> float | None:
    words = _read(folder / "cpu.max").split() or [
        _read(folder / name).strip() for name in ("cpu.cfs_quota_us", "cpu.cfs_period_us")
    ]
    # No quota is written as "max" or as -1.
    return int(words[0]) / int(words[1]) if words[0].isdigit() else None


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""

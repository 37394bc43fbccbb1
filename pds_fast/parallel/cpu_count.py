"""The number of threads that this process uses."""

import math
import os
from functools import cache
from numbers import Integral
from pathlib import Path

from pds_fast.utils.cgroups import read_cgroup_settings

MAX_THREADS = 1024


def get_thread_count(n_threads: int | None = None) -> int:
    """Return `n_threads`, or else PDS_FAST_THREADS, or else the number of available CPUs."""
    if n_threads is not None:
        return _validate_thread_count(n_threads, "n_threads")
    if setting := os.environ.get("PDS_FAST_THREADS", "").strip():
        value = int(setting) if setting.isdecimal() else setting
        return _validate_thread_count(value, "PDS_FAST_THREADS")
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(count or 1, get_cgroup_quota())


def _validate_thread_count(count: object, name: str) -> int:
    if not isinstance(count, Integral) or not 1 <= int(count) <= MAX_THREADS:
        raise ValueError(f"{name} must be an integer from 1 to {MAX_THREADS}, not {count!r}")
    return int(count)


@cache
def get_cgroup_quota(root: Path = Path("/")) -> int:
    """Return the lowest CPU quota of this process's cgroups and their ancestors, rounded up."""
    quota = MAX_THREADS
    v1_files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
    for fields in read_cgroup_settings(root, "cpu", v1_files, ["cpu.max"]):
        match fields:
            case [runtime, period] if runtime.isdecimal():  # Unlimited is "max" or -1.
                quota = min(quota, math.ceil(int(runtime) / int(period)))
    return quota

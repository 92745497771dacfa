"""The CPUs and the memory that this process may use. A container may allow less than there is."""

import ctypes
import math
import os
from collections.abc import Iterator
from pathlib import Path

CGROUPS, OWN_CGROUP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def cpu_count() -> int:
    """The CPUs that the process may run on, or its quota, rounded up, if that is less."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = [*_limits("cpu.max"), *_limits("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")]
    return min([cpus or 1, *(math.ceil(quota / period) for quota, period in quotas)])


def memory_limit() -> int:
    limits = [*_limits("memory.max"), *_limits("memory/memory.limit_in_bytes")]
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *map(min, limits)])


def release_freed_memory() -> None:
    """glibc keeps freed pages unless it is asked, and one thread does not reuse another's."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def _limits(*names: str) -> Iterator[list[int]]:
    """The numbers in these files, for the process's cgroup and each above it that sets a limit."""
    own = Path(OWN_CGROUP.read_text().partition("0::/")[2].strip() if OWN_CGROUP.exists() else "")
    for group in (own, *own.parents):
        files = [CGROUPS / group / name for name in names]
        words = [word for file in files if file.exists() for word in file.read_text().split()]
        if words and all(word.isdigit() for word in words):  # no limit is "max" or -1
            yield [int(word) for word in words]

import os

import pytest

from widedeep.core import machine


@pytest.fixture
def cgroup(tmp_path, monkeypatch):
    """A process that may run on eight CPUs, in the cgroup /pods/mine, with these files."""

    def make(files):
        for name, text in (files | {"own": "0::/pods/mine\n"}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "OWN_CGROUP", tmp_path / "own")
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(8)))
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    return make


@pytest.mark.parametrize(
    ("files", "cpus"),
    [
        ({}, 8),
        ({"cpu.max": "max 100000\n"}, 8),
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu.max": "1000 100000\n"}, 1),
        ({"cpu.max": "3200000 100000\n"}, 8),
        ({"pods/mine/cpu.max": "400000 100000\n", "pods/cpu.max": "200000 100000\n"}, 2),
        ({"cpu/cpu.cfs_quota_us": "150000\n", "cpu/cpu.cfs_period_us": "50000\n"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 8),
    ],
)
def test_cpus_are_the_affinity_or_the_quota(cgroup, files, cpus):
    cgroup(files)
    assert machine.cpu_count() == cpus


@pytest.mark.parametrize("name", ["pods/mine/memory.max", "memory/memory.limit_in_bytes"])
def test_memory_is_the_containers(cgroup, name):
    cgroup({name: "1048576\n", "memory.max": "max\n"})
    assert machine.memory_limit() == 2**20

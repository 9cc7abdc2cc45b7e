"""A container's share of the cores and the memory."""

import os

import pytest

from oncedb import machine

V1, V2 = "4:cpu,cpuacct:/pod/box\n3:memory:/pod/box\n", "0::/pod/box\n"
PERIOD = "100000\n"


@pytest.mark.parametrize(
    ("groups", "files", "cores", "memory"),
    [
        (V2, {"pod/cpu.max": "250000 100000\n", "pod/box/cpu.max": "max 100000\n"}, 3, None),
        (V2, {"memory.max": "max\n", "pod/box/memory.max": "4096\n"}, 16, 4096),
        (V1, {"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": PERIOD}, 1, None),
        (
            V1,
            {"cpu,cpuacct/pod/cpu.cfs_quota_us": "400000", "cpu,cpuacct/pod/cpu.cfs_period_us": PERIOD},
            4,
            None,
        ),
        (V1, {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": PERIOD}, 16, None),
        (V1, {"memory/pod/box/memory.limit_in_bytes": "8192\n"}, 16, 8192),
    ],
)
def test_control_groups(tmp_path, monkeypatch, groups, files, cores, memory):
    for name, text in {"own": groups, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(machine, "_GROUPS", tmp_path)
    monkeypatch.setattr(machine, "_core_quotas", machine._core_quotas.__wrapped__)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    assert machine.cores() == cores
    assert machine.memory_bytes() == (memory or os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))

"""The cores and memory that this process may use: the machine's, or its container's share."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

_OWN_GROUPS = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")


def cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([allowed, *_core_quotas()])


@cache
def reuse_freed_memory() -> None:
    """Has glibc keep blocks of megabytes for the next use, in place of mapping and clearing each anew.

    It does so up to the size of the largest block that has been freed; see M_MMAP_THRESHOLD in mallopt(3).
    """
    bytes(1 << 24)


def memory_bytes() -> int:
    limits = (*_limits("", "memory.max"), *_limits("memory", "memory.limit_in_bytes"))
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *(limit for (limit,) in limits)])


@cache
def _core_quotas() -> list[int]:
    shares = (*_limits("", "cpu.max"), *_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"))
    return [-(-quota // period) for quota, period in shares]


def _limits(controller: str, *files: str) -> Iterator[list[int]]:
    """The numbers in some files, for this process's control group and each above it that sets a limit.

    Version 2 of control groups has one tree, whose `controller` is "". Version 1 has one for each.
    """
    try:
        groups = [line.split(":", 2) for line in _OWN_GROUPS.read_text().splitlines()]
    except OSError:
        return
    for _, controllers, path in groups:
        if controller not in controllers.split(","):
            continue
        group = Path(path.lstrip("/"))
        for tree in {controller, controllers}:  # "cpu" is mostly, but not always, a link to "cpu,cpuacct"
            for folder in (group, *group.parents):
                with suppress(OSError):
                    words = " ".join((_GROUPS / tree / folder / file).read_text() for file in files).split()
                    if words and all(map(str.isdigit, words)):  # "max" and -1 mean no limit
                        yield list(map(int, words))

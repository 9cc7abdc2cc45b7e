"""When tasks are due. One that repeats is due at each multiple of its interval, counted from 1970."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby, repeat
from operator import itemgetter
from typing import NamedTuple

from oncedb.workloads.tasks import Task


class Tick(NamedTuple):
    time: int
    due: Sequence[Task]


def multiples(every: int, start: int, end: int) -> range:
    """Both ends count."""
    return range(start + -start % every, end + 1, every)


def steps(times: Mapping[Task, Iterable[int]]) -> Iterator[Tick]:
    """In order of time, and each with its tasks in the mapping's order."""
    merged = heapq.merge(*(zip(each, repeat(task)) for task, each in times.items()), key=itemgetter(0))
    for time, pairs in groupby(merged, itemgetter(0)):
        yield Tick(time, [task for _, task in pairs])

"""Giving a `Late` a new value in mid-run, so that whatever was worked out from it is worked out again."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from oncedb.execution.run import Late, Run

Revise = Callable[[Late[Any], Any], None]


class _Watcher:
    """Notes which values each `Late` reads."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._readers: defaultdict[Late[Any], set[Late[Any]]] = defaultdict(set)
        self._revisers: defaultdict[Late[Any], set[Late[Any]]] = defaultdict(set)
        self._computing: list[Late[Any]] = []

    def __call__(self, late: Late[Any], compute: Callable[[Run], Any]) -> Any:
        known = self._run.known
        if self._computing:
            self._readers[late].add(self._computing[-1])
        if late not in known:
            self._computing.append(late)
            try:
                known[late] = compute(self._run)
            finally:
                self._computing.pop()
        return known[late]

    def forget(self, late: Late[Any]) -> None:
        """What depends on `late` goes too, but for the loops that revise it: they outlast its values."""
        self._revisers[late].update(self._computing[-1:])
        seen, pending = {late, *self._revisers[late]}, [late]
        while pending:
            self._run.known.pop(stale := pending.pop(), None)
            pending += (unseen := self._readers[stale] - seen)
            seen |= unseen


@contextmanager
def revising(run: Run) -> Iterator[Revise]:
    """Offers `revise(late, value)`. The values that it gives are forgotten at the end."""
    outer = run.watcher
    watcher = run.watcher = outer if isinstance(outer, _Watcher) else _Watcher(run)
    revised: set[Late[Any]] = set()

    def revise(late: Late[Any], value: Any) -> None:
        watcher.forget(late)
        revised.add(late)
        run.known[late] = value

    try:
        yield revise
    finally:
        for late in revised:
            watcher.forget(late)
        run.watcher = outer

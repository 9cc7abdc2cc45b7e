"""A run for each batch of partitions. What does not depend on the batch is worked out once for them all."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from oncedb.execution.run import Late, Run


class Common:
    """What the batches of one exchange have learned about which values they can share."""

    def __init__(self, parent: Run, given: Late[Any]) -> None:
        self.parent, self.given = parent, given
        self.varying = {given}
        self.locks: dict[Late[Any], threading.Lock] = {}


class BatchRun(Run):
    """A value varies if working it out reads one that does. The rest go to the parent run."""

    def __init__(self, common: Common, value: object, threads: int) -> None:
        parent = common.parent
        super().__init__(
            parent.catalog,
            replace(parent.options, threads=threads),
            parent.parameters,
            profile=parent.profile,
        )
        self.memory, self.notes, self.wanted_children = parent.memory, parent.notes, parent.wanted_children
        self.known[common.given], self.watcher = value, self._look_up
        self._common, self._varying_reads = common, threading.local()

    def check(self) -> None:
        super().check()
        self._common.parent.check()

    def release(self) -> None:
        super().release()
        self.watcher = None

    def _look_up(self, late: Late[Any], compute: Callable[[Run], Any]) -> Any:
        common, reads = self._common, self._varying_reads
        before = getattr(reads, "count", 0)
        if late not in common.varying:
            with common.locks.setdefault(late, threading.Lock()):
                if late not in common.varying:
                    if late not in common.parent.known:
                        value = compute(self)
                        if getattr(reads, "count", 0) != before:
                            common.varying.add(late)
                            self.known[late] = value
                            return value
                        common.parent.known[late] = value
                    return common.parent.known[late]
        if late not in self.known:
            self.known[late] = compute(self)
        reads.count = before + 1
        return self.known[late]

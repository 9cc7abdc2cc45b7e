"""Which tasks can run together, so that the outcome is that of running them one by one, in order.

At one time, a task sees what earlier rules have just recorded, and not what it or later rules are about to.
A *stage* is a set of tasks that are planned as one batch; their series are stored before the next stage.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from oncedb.functions.promql.labels import NAME
from oncedb.promql.syntax import Selector
from oncedb.workloads.reads import Read, may_match, reads
from oncedb.workloads.tasks import Rule, Task
from oncedb.workloads.vectors import has_labels

StoredSeries = Callable[[str], Sequence[Mapping[str, str]]]  # the label sets of a metric


class Stages:
    def __init__(self, tasks: Sequence[Task]) -> None:
        self._tasks = tasks
        self._position = {task: position for position, task in enumerate(tasks)}
        rules = [task for task in tasks if isinstance(task, Rule)]
        written = [(rule, known) for rule in rules for known in rule.writes]
        self._reads = {
            task: [
                (read, list({rule: None for rule, known in written if may_match(read.selector, known)}))
                for read in reads(task)
            ]
            for task in tasks
        }
        self._writers = {  # SQL may read anything
            task: set(rules) if task.tree is None else {w for _, writers in pairs for w in writers}
            for task, pairs in self._reads.items()
        }

    def opened(self, stored: StoredSeries) -> dict[Task, frozenset[Selector]]:
        """The selectors that must not see a sample at their own instant, as only a later rule stores one.

        With those opened, it makes no difference whether that rule has run: in a stretch of steps, or in an
        earlier replay.
        """
        opened = {}
        for task, pairs in self._reads.items():
            findings: defaultdict[Selector, list[bool]] = defaultdict(list)
            for read, writers in pairs:
                findings[read.selector].append(
                    read.can_open
                    and bool(writers)
                    and all(read.lag == w.offset and not self._is_before(w, task) for w in writers)
                    and _only_they_write(read.selector, writers, stored)
                )
            opened[task] = frozenset(selector for selector, each in findings.items() if all(each))
        return opened

    def exposed(self, opened: Mapping[Task, frozenset[Selector]]) -> set[Rule]:
        """The rules whose samples from an earlier replay a task would see at its own instant, too soon."""
        return {
            writer
            for task, pairs in self._reads.items()
            for read, writers in pairs
            for writer in writers
            if read.selector not in opened[task]
            and read.lag == writer.offset
            and not self._is_before(writer, task)
        }

    def at_one_time(self, due: Collection[Task]) -> list[list[Task]]:
        levels: dict[Task, int] = {}
        for task in sorted(due, key=self._position.__getitem__):
            after = (levels[writer] + 1 for writer in self._writers[task] if writer in levels)
            not_before = (level for reader, level in levels.items() if task in self._writers[reader])
            levels[task] = max((0, *after, *not_before))
        return self._by_level(levels)

    def over_a_stretch(self, opened: Mapping[Task, frozenset[Selector]]) -> list[list[Task]] | None:
        """Stages that each run all of their steps before the next. None if that could change an answer."""
        for task, pairs in self._reads.items():
            if task.tree is None and self._writers[task]:
                return None
            for read, writers in pairs:
                if read.selector not in opened[task] and not all(
                    self._is_past(read, w, task) for w in writers
                ):
                    return None
        levels: dict[Task, int] = {}
        try:
            for task in TopologicalSorter[Task](self._writers).static_order():
                levels[task] = max((levels[writer] + 1 for writer in self._writers[task]), default=0)
        except CycleError:
            return None
        return self._by_level(levels)

    def _is_past(self, read: Read, writer: Rule, reader: Task) -> bool:
        """Whether, step by step too, the writer has stored every sample that the read could reach."""
        if read.lag is None:
            return False
        return read.lag > writer.offset or (read.lag == writer.offset and self._is_before(writer, reader))

    def _is_before(self, first: Task, second: Task) -> bool:
        return self._position[first] < self._position[second]

    def _by_level(self, levels: Mapping[Task, int]) -> list[list[Task]]:
        return [[t for t in self._tasks if levels.get(t) == level] for level in sorted(set(levels.values()))]


def _only_they_write(selector: Selector, writers: Sequence[Rule], stored: StoredSeries) -> bool:
    """Whether it names one metric, and every stored series that it finds could be one of theirs."""
    names = [each.value for each in selector.matchers if each.label == NAME and each.operator == "="]
    theirs = [known for writer in writers for known in writer.writes]
    return bool(names) and all(
        any(has_labels(labels, known) for known in theirs)
        for labels in stored(names[0])
        if may_match(selector, {each.label: labels.get(each.label, "") for each in selector.matchers})
    )

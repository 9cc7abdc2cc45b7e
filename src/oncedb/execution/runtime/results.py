"""What a run has worked out so far. A fact is computed when it is looked up; a task must be finished."""

from __future__ import annotations

import threading
from typing import Any

from oncedb.caching import cached_property
from oncedb.physical.tasks import LoopVariable, Task
from oncedb.physical.values import Value


class Unfinished(Exception):
    """Something was read that waits for these tasks."""

    def __init__(self, *tasks: Task[Any]) -> None:
        self.tasks = tasks


class Again(Exception):
    """A pipeline asks to be run from its start, once the results have this setting."""

    def __init__(self, key: Value[Any], setting: object) -> None:
        self.key, self.setting = key, setting


class Results(dict[Value[Any], Any]):
    def __missing__(self, value: Value[Any]) -> Any:
        """Of two threads that compute a fact at once, both get the first result."""
        function, inputs = value.function, value.inputs
        if function is None:
            raise Unfinished(*value.tasks)
        if len(inputs) == 1:
            return self.setdefault(value, function(self[inputs[0]]))
        return self.setdefault(value, function(*map(self.__getitem__, inputs)))

    def home_of(self, task: Task[Any]) -> Results:
        return self

    @cached_property
    def locks(self) -> dict[Task[Any], threading.Lock]:
        """For iterations that run side by side, and want the same task finished here."""
        return {}


class IterationResults(Results):
    """Those of one iteration. What does not depend on the loop's variable is kept outside, for them all."""

    def __init__(self, outer: Results, variable: LoopVariable[Any], setting: object) -> None:
        self._outer, self._variable = outer, variable
        self[variable] = setting

    def __missing__(self, value: Value[Any]) -> Any:
        if self._variable in value.variables:
            return Results.__missing__(self, value)
        return self.setdefault(value, self._outer[value])

    def home_of(self, task: Task[Any]) -> Results:
        return self if self._variable in task.variables else self._outer.home_of(task)

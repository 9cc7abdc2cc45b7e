"""Names for what only a run can know, such as a table's column or the number of keys in a join's table.

A program is made of values once, and each run works them out afresh.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from functools import partial
from operator import attrgetter, getitem
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from oncedb.caching import cached_property

if TYPE_CHECKING:
    from oncedb.physical.tasks import LoopVariable, Task

T = TypeVar("T", covariant=True)
U = TypeVar("U")


class Value(Generic[T]):
    name = ""  # for display; without one it is shown by how it is computed
    function: Callable[..., T] | None = None  # of `inputs`; None if the scheduler supplies the value
    inputs: tuple[Value[Any], ...] = ()
    tasks: tuple[Task[Any], ...] = ()  # it can be read once these are finished

    def named(self, name: str) -> Self:
        self.name = name
        return self

    def attr(self, path: str) -> Value[Any]:
        """An attribute, such as "layout" or "parents.limit". The same path gives the same fact."""
        if (fact := self._derived.get(path)) is None:
            fact = self._derived.setdefault(path, Attribute(self, path))
        return fact

    def item(self, index: int) -> Value[Any]:
        if (fact := self._derived.get(index)) is None:
            fact = self._derived.setdefault(index, Fact(getitem, self, Constant(index)))
        return fact

    def map(self, function: Callable[..., U], **constants: Hashable) -> Value[U]:
        """`function(value, **constants)`. The same arguments give the same fact."""
        key = function, *constants.items()
        if (fact := self._derived.get(key)) is None:
            fact = self._derived.setdefault(key, Fact(function, self, **constants))
        return fact

    @cached_property
    def variables(self) -> frozenset[LoopVariable[Any]]:
        """The loops' variables that it depends on. In any other loop it is worked out only once."""
        return variables_of(self.tasks)

    @cached_property
    def _derived(self) -> dict[Hashable, Value[Any]]:
        return {}


class Given(Value[T]):
    """What whoever starts a program hands to it."""

    def __init__(self, name: str) -> None:
        self.name = name


class Constant(Value[T]):
    def __init__(self, value: T) -> None:
        self.value, self.function = value, lambda: value

    def named(self, name: str) -> Self:
        return self  # it is shown as its value

    def attr(self, path: str) -> Value[Any]:
        return self._derived.setdefault(path, Constant(attrgetter(path)(self.value)))


class Fact(Value[T]):
    """`function(*inputs, **constants)`, worked out when it is first read. Reading it never runs a task.

    The function has a name, by which the fact is shown, and depends on nothing but its arguments.
    """

    def __init__(self, function: Callable[..., T], *inputs: Value[Any], **constants: object) -> None:
        self.function = partial(function, **constants) if constants else function
        self.inputs = inputs
        self.tasks = inputs[0].tasks if len(inputs) == 1 else tasks_of(inputs)


class Attribute(Fact[Any]):
    def __init__(self, owner: Value[Any], path: str) -> None:
        self.function, self.inputs, self.tasks, self.path = attrgetter(path), (owner,), owner.tasks, path


NOTHING: Value[None] = Constant(None)


def tasks_of(values: Iterable[Value[Any]]) -> tuple[Task[Any], ...]:
    return tuple({task: None for value in values for task in value.tasks})


def variables_of(values: Iterable[Value[Any]]) -> frozenset[LoopVariable[Any]]:
    return frozenset().union(*[value.variables for value in values])


def folded(function: Callable[..., U], value: Value[Any], **constants: Hashable) -> Value[U]:
    """`value.map(...)`, but worked out now if the value is a constant."""
    if isinstance(value, Constant):
        return Constant(function(value.value, **constants))
    return value.map(function, **constants)


def tuple_of(values: Iterable[Value[U]]) -> Value[tuple[U, ...]]:
    parts = tuple(values)
    constants = tuple([part.value for part in parts if isinstance(part, Constant)])
    return Constant(constants) if len(constants) == len(parts) else Fact(each_of, *parts)


# The functions of common facts


def each_of(*values: U) -> tuple[U, ...]:
    return values


def is_present(value: object) -> bool:
    return value is not None


def exceeds(number: float, limit: float) -> bool:
    return number > limit


def is_zero(number: int) -> bool:
    return number == 0


def plus(number: int, amount: int) -> int:
    return number + amount

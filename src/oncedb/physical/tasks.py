"""The values that take real work. Only the scheduler works them out, each after those that it waits for."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, Protocol, TypeVar

from oncedb.caching import cached_property
from oncedb.physical.values import NOTHING, Constant, Value, tasks_of, tuple_of, variables_of

T = TypeVar("T", covariant=True)
U = TypeVar("U")


class Task(Value[T]):
    def __init__(self, needs: Iterable[Value[Any]] = ()) -> None:
        self.waits_for = tasks_of(needs)
        self.tasks = (self,)

    @property
    def may_run(self) -> Sequence[Value[Any]]:
        """What it has worked out in some runs only, or several times, once it has started."""
        return ()

    @cached_property
    def variables(self) -> frozenset[LoopVariable[Any]]:
        return variables_of((*self.waits_for, *self.may_run))


class Part(Protocol):
    @property
    def label(self) -> str: ...


class Pipeline(Task[T]):
    """Rows go from the source through the steps into the sink, in one kernel. Its value is the sink's."""

    def __init__(
        self, source: Part, steps: Sequence[Part], sink: Part, needs: Iterable[Value[Any]], parallel: bool
    ) -> None:
        super().__init__(needs)
        self.source, self.steps, self.sink, self.parallel = source, steps, sink, parallel


class Action(Task[T]):
    """Work on whole vectors without a kernel, such as a sort: `perform(run, *arguments, **constants)`."""

    frees: Value[Any] | None = None

    def __init__(
        self, label: str, perform: Callable[..., T], *arguments: Value[Any], **constants: object
    ) -> None:
        super().__init__(arguments)
        self.label, self.perform, self.arguments = label, partial(perform, **constants), arguments

    def freeing(self, argument: Value[Any]) -> Action[T]:
        """It is the argument's only reader, so the run need not keep that afterwards."""
        self.frees = argument
        return self


class Choice(Task[T]):
    """`then` if the condition is true, and else `otherwise`. The other is not worked out."""

    def __init__(self, condition: Value[object], then: Value[T], otherwise: Value[T]) -> None:
        super().__init__((condition,))
        self.condition, self.then, self.otherwise = condition, then, otherwise

    @property
    def may_run(self) -> Sequence[Value[Any]]:
        return self.then, self.otherwise


class Attempt(Task[T | None]):
    """None if working out `value` raises one of the errors."""

    def __init__(self, value: Value[T], errors: tuple[type[Exception], ...]) -> None:
        super().__init__()
        self.value, self.errors = value, errors

    @property
    def may_run(self) -> Sequence[Value[Any]]:
        return (self.value,)


class Forward(Task[T]):
    """A forward reference: to a value that can be defined only once the whole plan has been lowered."""

    value: Value[T]

    def define(self, value: Value[U]) -> None:
        self.value, self.waits_for = value, value.tasks  # type: ignore[assignment]


class Chunks(Task[Iterator[T]]):
    """A pipeline's result a few morsels at a time, as they are drawn. Any other value is one chunk."""

    def __init__(self, whole: Value[T]) -> None:
        super().__init__(whole.waits_for if isinstance(whole, Pipeline) else (whole,))
        self.whole = whole


class LoopVariable(Task[T]):
    """What differs between a loop's iterations: a recursion's previous round, or a batch of partitions."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name

    @cached_property
    def variables(self) -> frozenset[LoopVariable[Any]]:
        return frozenset((self,))


class Iterate(Protocol):
    def __call__(self, run: Any, variable: LoopVariable[Any], setting: object, body: Value[U]) -> U:
        """One iteration: `body` for this setting of the variable, on the threads of `run`."""


class Repeat(Task[T]):
    """A loop, which works out the values of its `body` again and again."""

    def __init__(
        self,
        label: str,
        arguments: Sequence[Value[Any]],
        own: Iterable[LoopVariable[Any]],
        body: Sequence[Value[Any]],
    ) -> None:
        super().__init__(arguments)
        self.label, self.arguments, self.own, self.body = label, arguments, frozenset(own), body

    def drive(self, run: Any, iterate: Iterate, arguments: Sequence[Any]) -> T:
        raise NotImplementedError

    @property
    def may_run(self) -> Sequence[Value[Any]]:
        return self.body

    @cached_property
    def variables(self) -> frozenset[LoopVariable[Any]]:
        return variables_of((*self.waits_for, *self.body)) - self.own


def either(condition: Value[object], then: Value[U], otherwise: Value[U]) -> Value[U]:
    if isinstance(condition, Constant):
        return then if condition.value else otherwise
    return Choice(condition, then, otherwise)


def when(condition: Value[object], value: Value[U]) -> Value[U | None]:
    return either(condition, value, NOTHING)


def needed_if(condition: Value[object], needs: Iterable[Value[Any]]) -> list[Value[Any]]:
    """What to wait for, where `needs` are read only if the condition is true."""
    further = [task for task in tasks_of(needs) if task not in condition.tasks]
    return [condition, when(condition, tuple_of(further))] if further else [condition]

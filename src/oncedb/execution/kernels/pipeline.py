"""A pipeline's parts, and how they are fused into one kernel."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import field, replace
from typing import Any, Generic, Protocol, TypeVar

from oncedb.codegen import Int
from oncedb.data_classes import dataclass
from oncedb.errors import InternalError
from oncedb.execution.kernels.batch import Batch, Downstream
from oncedb.execution.kernels.kernel import OUTPUT, Kernel
from oncedb.execution.kernels.scope import Scope
from oncedb.execution.kernels.selection import Condition, Select, needs_of
from oncedb.execution.runtime.morsels import Outcome
from oncedb.execution.runtime.signature import CompiledKernel
from oncedb.physical.tasks import Pipeline
from oncedb.physical.values import Value
from oncedb.plan.expressions import Column

T = TypeVar("T", covariant=True)

Finish = Callable[[Outcome], T]  # makes a sink's result from what the workers hold


class Source(ABC):
    label: str
    row: Column  # the carried number of each row

    @property
    def count(self) -> Value[int] | None:
        """How many rows it has, if they are simply numbered from 0 up."""
        return None

    def for_conditions(self, scope: Scope, conditions: Sequence[Condition]) -> Source:
        """The source of a pipeline with just these conditions, by which it may skip rows."""
        return self

    @abstractmethod
    def needs(self) -> Iterable[Value[Any]]: ...

    @abstractmethod
    def emit(
        self, kernel: Kernel, scope: Scope, conditions: Sequence[Condition], downstream: Downstream
    ) -> None:
        """Opens `kernel.morsels`, and passes on the rows that meet the conditions."""


class Step(Protocol):
    @property
    def label(self) -> str: ...

    def needs(self, scope: Scope) -> Iterable[Value[Any]]:
        """Whatever `emit` reads, or something that waits for the same tasks."""

    def emit(self, batch: Batch, downstream: Downstream) -> None:
        """Calls `downstream` exactly once."""


class Sink(Protocol[T]):
    @property
    def label(self) -> str: ...

    def needs(self, scope: Scope) -> Iterable[Value[Any]]: ...

    def emit(self, batch: Batch) -> Finish[T]: ...


@dataclass(eq=False)
class Stream:
    """A pipeline that has no sink yet."""

    source: Source
    scope: Scope
    conditions: list[Condition] = field(default_factory=list)  # those that the source applies
    steps: list[Step] = field(default_factory=list)

    def fork(self) -> Stream:
        """A copy that can be extended without changing this one."""
        steps = [Select([*step.conditions]) if isinstance(step, Select) else step for step in self.steps]
        return Stream(self.source, self.scope, [*self.conditions], steps)

    def require(self, condition: Condition) -> None:
        if not self.steps:
            self.conditions.append(condition)
        elif isinstance(last := self.steps[-1], Select):
            last.conditions.append(condition)
        else:
            self.steps.append(Select([condition]))

    def needs(self, sink: Sink[Any]) -> list[Value[Any]]:
        """Those of all but the source."""
        parts: list[Step | Sink[Any]] = [*self.steps, sink]
        return [
            *needs_of(self.scope, self.conditions),
            *(n for part in parts for n in part.needs(self.scope)),
        ]


class FusedPipeline(Pipeline[T]):
    source: Source
    steps: Sequence[Step]
    sink: Sink[T]

    def __init__(self, stream: Stream, sink: Sink[T], *, parallel: bool = True) -> None:
        stream = stream.fork()
        source = stream.source.for_conditions(stream.scope, stream.conditions)
        super().__init__(source, stream.steps, sink, (*source.needs(), *stream.needs(sink)), parallel)
        self.scope, self.conditions = stream.scope, stream.conditions
        self.variants: list[Variant[T]] = []  # its kernels so far, the latest first

    def write(self, kernel: Kernel) -> Finish[T]:
        """Writes its code into an empty kernel."""
        finishers: list[Finish[T]] = []

        def proceed(position: int, batch: Batch) -> None:
            kernel.work = max(kernel.work, batch.flow.expected)
            if position < len(self.steps):
                self.steps[position].emit(batch, lambda output: proceed(position + 1, output))
            else:
                kernel.count_for_profile(OUTPUT, lambda: batch.count)
                finishers.append(self.sink.emit(batch))

        def begin(batch: Batch) -> None:
            def read(column: Column, position: Int) -> Int:
                if column != self.source.row:
                    raise InternalError("a row number is read outside the loop that it belongs to")
                return batch.read(column, position)

            proceed(0, replace(batch, read=read))

        self.source.emit(kernel, self.scope, self.conditions, begin)
        (finish,) = finishers
        return finish


@dataclass(frozen=True)
class Variant(Generic[T]):
    """A pipeline's kernel for the runs that meet its assumptions."""

    kernel: CompiledKernel
    finish: Finish[T]
    text: str | None  # if the code is to be optimized later

"""Several readers of one stream, in one pass: each batch goes to every reader's sink while it is in cache."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from oncedb.errors import InternalError
from oncedb.execution.batch import Batch, Downstream
from oncedb.execution.carrying import carrying, links_behind
from oncedb.execution.kernel import Kernel
from oncedb.execution.morsels import Outcome
from oncedb.execution.pipeline import Pipeline, Sink, Step, Stream
from oncedb.execution.run import Late
from oncedb.execution.scope import Derived, Scope
from oncedb.execution.selection import Condition, narrow, plan_tests, scan_rows
from oncedb.plan.expressions import Column

T = TypeVar("T")


def result_of(stream: Stream, sink: Sink[T]) -> Late[T]:
    """What `sink` makes of the stream: in a pipeline of its own, unless the stream is a branch."""
    if isinstance(stream.source, Fan):
        return stream.source.add(stream, sink)
    return Pipeline(stream, sink).result


class Fan:
    """The source of each branch of a trunk. Asking for one branch's result makes them all.

    So a branch may read only the trunk's columns and constants, and never another pipeline's result.
    """

    def __init__(self, trunk: Stream) -> None:
        self.label, self.row, self._scope = trunk.source.label, trunk.source.row, trunk.scope
        self.trunk, self._sink = trunk, _Branches()
        self._results = result_of(trunk, self._sink)

    def branch(self, outputs: Sequence[tuple[Column, Column]]) -> Stream:
        """`outputs` pairs each of the branch's columns with the trunk's."""
        self._scope.bindings.update({column: Derived(source) for column, source in outputs})
        self._sink.links_followed.update(links_behind(self._scope, [source for _, source in outputs]))
        return Stream(self, self._scope)

    def add(self, branch: Stream, sink: Sink[T]) -> Late[T]:
        position = len(self._sink.branches)
        self._sink.branches.append((branch.fork(), sink))
        return self._results.map(lambda results: results[position])

    def emit(
        self, kernel: Kernel, scope: Scope, conditions: Sequence[Condition], downstream: Downstream
    ) -> None:
        raise InternalError("a branch has no pipeline of its own")


class _Branches:
    def __init__(self) -> None:
        self.branches: list[tuple[Stream, Sink[Any]]] = []
        self.links_followed = Counter[Column]()  # by how many branches

    @property
    def label(self) -> str:
        return f"{len(self.branches)} readers"

    def emit(self, batch: Batch) -> Callable[[Outcome], list[Any]]:
        whole = linked = replace(batch, divert_masks=None)
        filtering = sum(bool(stream.conditions) for stream, _ in self.branches)
        if common := [link for link, count in self.links_followed.items() if count - filtering > 1]:
            linked = carrying(whole, common)
        finishers = [
            _emit_branch(whole if stream.conditions else linked, stream, sink)
            for stream, sink in self.branches
        ]
        return lambda outcome: [finish(outcome) for finish in finishers]


def _emit_branch(batch: Batch, stream: Stream, sink: Sink[T]) -> Callable[[Outcome], T]:
    finishers: list[Callable[[Outcome], T]] = []

    def proceed(steps: Sequence[Step], rows: Batch) -> None:
        if steps:
            steps[0].emit(rows, lambda output: proceed(steps[1:], output))
        else:
            finishers.append(sink.emit(rows))

    tests = plan_tests(batch.kernel, batch.scope, stream.conditions)
    if tests and batch.first is not None:
        span = batch.first, batch.first + batch.count
        scan_rows(
            batch.kernel, batch.scope, span, batch.flow, tests, lambda rows: proceed(stream.steps, rows)
        )
    else:
        proceed(stream.steps, narrow(batch, tests))
    batch.forget_volatile()
    (finish,) = finishers
    return finish

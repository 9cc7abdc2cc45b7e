"""Several readers of one stream, in one pass: each batch goes to every reader's sink while it is in cache."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from oncedb.errors import InternalError
from oncedb.execution.kernels.batch import Batch, Downstream
from oncedb.execution.kernels.kernel import Kernel
from oncedb.execution.kernels.link_buffers import links_behind, with_links_followed
from oncedb.execution.kernels.pipeline import Finish, FusedPipeline, Sink, Source, Step, Stream
from oncedb.execution.kernels.scope import Derived, Scope
from oncedb.execution.kernels.selection import Condition, narrow, plan_tests, scan_rows
from oncedb.physical.tasks import Forward
from oncedb.physical.values import Value
from oncedb.plan.expressions import Column

T = TypeVar("T")


def result_of(stream: Stream, sink: Sink[T]) -> Value[T]:
    """What `sink` makes of the stream: in a pipeline of its own, unless the stream is a branch."""
    if isinstance(stream.source, SharedScan):
        return stream.source.add(stream, sink)
    return FusedPipeline(stream, sink)


class SharedScan(Source):
    """The source of each branch of a trunk. One pipeline makes the results of them all.

    So a branch may read only the trunk's columns and constants, and never another pipeline's result.
    """

    def __init__(self, trunk: Stream) -> None:
        self.label, self.row, self.trunk = trunk.source.label, trunk.source.row, trunk
        self._sink, self._results = _Branches(), Forward[list[Any]]()

    def branch(self, outputs: Sequence[tuple[Column, Column]]) -> Stream:
        """`outputs` pairs each of the branch's columns with the trunk's."""
        scope = self.trunk.scope
        scope.bindings.update({column: Derived(source) for column, source in outputs})
        self._sink.links_followed.update(links_behind(scope, [source for _, source in outputs]))
        return Stream(self, scope)

    def add(self, branch: Stream, sink: Sink[T]) -> Value[T]:
        self._sink.branches.append((branch.fork(), sink))
        return self._results.item(len(self._sink.branches) - 1)

    def close(self) -> None:
        """Every branch has its sink."""
        self._results.define(result_of(self.trunk, self._sink))

    def needs(self) -> Iterable[Value[Any]]:
        raise InternalError("a branch has no pipeline of its own")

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

    def needs(self, scope: Scope) -> Iterable[Value[Any]]:
        own = (need for stream, sink in self.branches for need in stream.needs(sink))
        return *scope.needs(self.links_followed), *own

    def emit(self, batch: Batch) -> Finish[list[Any]]:
        whole = linked = replace(batch, divert_masks=None)
        filtering = sum(bool(stream.conditions) for stream, _ in self.branches)
        if common := [link for link, count in self.links_followed.items() if count - filtering > 1]:
            linked = with_links_followed(whole, common)
        finishers = [
            _emit_branch(whole if stream.conditions else linked, stream, sink)
            for stream, sink in self.branches
        ]
        return lambda outcome: [finish(outcome) for finish in finishers]


def _emit_branch(batch: Batch, stream: Stream, sink: Sink[T]) -> Finish[T]:
    finishers: list[Finish[T]] = []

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

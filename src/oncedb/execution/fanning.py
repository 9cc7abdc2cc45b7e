"""Several readers of one stream, in one pass: each batch goes to every reader's sink while it is in cache."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from oncedb.codegen import Buffer
from oncedb.errors import InternalError
from oncedb.execution.batch import Batch, Downstream
from oncedb.execution.kernel import Kernel
from oncedb.execution.morsels import Outcome
from oncedb.execution.pipeline import Pipeline, Sink, Step, Stream
from oncedb.execution.run import Late, Run
from oncedb.execution.scope import Bounds, Carried, Derived, Scope
from oncedb.execution.selection import Condition, narrow, plan_tests, scan_rows
from oncedb.plan.expressions import Column, Expr
from oncedb.plan.vectors import MAX_ROWS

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
        self._sink = _Branches()
        self._results = result_of(trunk, self._sink)

    def branch(self, outputs: Sequence[tuple[Column, Column]]) -> Stream:
        """`outputs` pairs each of the branch's columns with the trunk's."""
        self._scope.bindings.update({column: Derived(source) for column, source in outputs})
        self._sink.links_followed.update(_links(self._scope, [source for _, source in outputs]))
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
            linked = _carrying(whole, common)
        finishers = [
            _emit_branch(whole if stream.conditions else linked, stream, sink)
            for stream, sink in self.branches
        ]
        return lambda outcome: [finish(outcome) for finish in finishers]


def _links(scope: Scope, columns: Sequence[Column]) -> list[Column]:
    """The stored links through which the columns are read."""
    seen, pending = dict[Expr, None](), list[Expr](columns)
    while pending:
        if (expr := pending.pop()) not in seen:
            seen[expr] = None
            gathered = scope.gathered(expr)
            pending += (gathered.row,) if gathered else scope.operands(expr)
    return [e for e in seen if isinstance(e, Column) and (each := scope.gathered(e)) and each.packed]


def _carrying(batch: Batch, links: Sequence[Column]) -> Batch:
    """The same rows with their links unpacked, once for all readers."""
    kernel, scope, buffers = batch.kernel, batch.scope.copy(), dict[Column, Buffer]()
    with batch.rows(links) as (position, row):
        for link in links:
            number, valid = row.number(link)
            number = kernel.select(valid, number, kernel.int(-1))
            buffers[link] = kernel.buffer(number.low, number.high)
            buffers[link][position] = number
            scope.bindings[link] = Carried(partial(_above, batch.scope.bounds(link)))
    return replace(batch.with_columns(buffers), scope=scope)


def _above(bounds: Late[Bounds | None] | None, run: Run) -> int:
    known = bounds and bounds(run)
    return known[1] + 1 if known else MAX_ROWS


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

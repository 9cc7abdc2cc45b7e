"""A batch: up to a block of rows between two steps of a kernel, as buffers of row numbers."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import field, replace

from oncedb.codegen import Bool, Buffer, Int, SqlValue, Word
from oncedb.data_classes import dataclass
from oncedb.execution.kernels.batch_calls import CallSite
from oncedb.execution.kernels.expressions import Row
from oncedb.execution.kernels.kernel import BLOCK, SLACK, Kernel
from oncedb.execution.kernels.prefetching import prefetch
from oncedb.execution.kernels.scope import Applied, Carried, Gathered, Scope, Streamed, is_batch_call
from oncedb.functions import is_volatile
from oncedb.plan.expressions import Call, Column, Expr

MOST_ROWS = BLOCK + SLACK


@dataclass(frozen=True)
class Flow:
    """What is known of all the batches that pass one point."""

    expected: float  # rows in all, roughly
    at_most: int

    def scaled(self, factor: float) -> Flow:
        return replace(self, expected=self.expected * factor)


@dataclass(frozen=True)
class Siblings:
    """Adjacent rows that have one parent. What follows from the parent need be worked out only once."""

    parents: Batch  # the first row of each run of siblings
    parent_of: Buffer  # for each row, its position among those
    links: frozenset[Column]  # the carried row numbers that siblings have in common

    def agree_on(self, expr: Expr) -> bool:
        scope = self.parents.scope
        for part in scope.parts(expr):
            match scope.bindings[part] if isinstance(part, Column) else None:
                case Gathered(row=row) if not self.agree_on(row):
                    return False
                case Carried() if part not in self.links:
                    return False
                case Streamed() | Applied(closed=False):
                    return False
        return not is_volatile(expr)


class _NothingToPrepare(Exception):
    pass


@dataclass(eq=False)
class Batch:
    kernel: Kernel
    scope: Scope
    count: Int
    flow: Flow
    read: Callable[[Column, Int], Int]  # a carried column at a position
    last: Bool  # it ends its morsel; it may then be empty
    # Where the rows come straight from a scan's 64-bit masks: hands those over instead, leaving it empty.
    divert_masks: Callable[[Callable[[Int, Word], None]], None] | None = None
    first: Int | None = None  # where the rows are consecutive and carry only their number: the first
    siblings: Siblings | None = None
    prefetched: set[Column] = field(default_factory=set)
    _sites: dict[Expr, list[tuple[CallSite, Buffer]]] = field(default_factory=dict)

    def row(self, position: Int, exprs: Sequence[Expr] = ()) -> Row:
        """The row at `position`. `exprs` must have been through `prepare`."""
        row = Row(self.kernel, self.scope, lambda column: self.read(column, position), self.flow.expected)
        for expr in exprs:
            if sites := self._sites.get(expr):
                row.known[expr] = self._reading_sites(position, sites, None).read(expr)
        return row

    @contextmanager
    def rows(self, exprs: Sequence[Expr] = ()) -> Iterator[tuple[Int, Row]]:
        """A loop over the rows, whose body will evaluate all of `exprs`."""
        prefetch(self, exprs)
        self.prepare(exprs)
        self.kernel.rows_looped += self.flow.expected
        with self.kernel.count(0, self.count) as position:
            yield position, self.row(position, exprs)
            self.kernel.free_scratch()

    def prepare(self, exprs: Sequence[Expr]) -> None:
        """Calls the batch functions within `exprs`, each on just the rows that reach it.

        A pass per call evaluates the expression as far as that call, notes the arguments, and leaves the row.
        In a lambda it leaves the element, and a row's results then follow one another.
        """
        for expr in exprs:
            if expr not in self._sites and any(map(is_batch_call, self.scope.parts(expr))):
                sites = self._sites[expr] = []
                with suppress(_NothingToPrepare):
                    while True:
                        with self.kernel.attempt():
                            sites.append(self._prepare_next(expr, sites))

    def forget_volatile(self) -> None:
        """So that another reader of these rows draws its own values."""
        for expr in list(filter(is_volatile, self._sites)):
            del self._sites[expr]

    def _prepare_next(self, expr: Expr, sites: list[tuple[CallSite, Buffer]]) -> tuple[CallSite, Buffer]:
        kernel, found = self.kernel, list[tuple[CallSite, Buffer]]()
        with kernel.count(0, self.count) as position:
            row_start = kernel.bookmark()

            def leave(row: Row, call: Call, values: Sequence[SqlValue]) -> SqlValue:
                if not found:
                    site = CallSite(kernel, call, row.expected, is_repeated=row.in_lambda)
                    found.append((site, places := kernel.buffer()))
                    site.enqueue(values)
                    with row_start():
                        places[position] = site.next_position
                row.abandon()
                return SqlValue.null(kernel, call.type)

            with kernel.loop() as this_row:
                replace(self._reading_sites(position, sites, leave), abandon=this_row.exit).read(expr)
                this_row.exit()
        if not found:
            raise _NothingToPrepare
        found[0][0].flush()
        return found[0]

    def _reading_sites(
        self,
        position: Int,
        sites: list[tuple[CallSite, Buffer]],
        beyond: Callable[[Row, Call, Sequence[SqlValue]], SqlValue] | None,
    ) -> Row:
        """A row whose batch calls, in the order that they are met, are `sites` and then `beyond`."""
        order = itertools.count()
        cursors = {site: self.kernel.counter(places[position]) for site, places in sites if site.is_repeated}

        def batch_call(row: Row, call: Call) -> SqlValue:
            values = row.varying_arguments(call)  # inner calls come first in the order
            if (number := next(order)) < len(sites):
                site, places = sites[number]
                if not (cursor := cursors.get(site)):
                    return site.result(places[position])
                cursor.value = (place := cursor.value) + 1
                return site.result(place)
            assert beyond
            return beyond(row, call, values)

        return replace(self.row(position), batch_call=batch_call)

    def with_columns(self, buffers: dict[Column, Buffer]) -> Batch:
        def read(column: Column, position: Int) -> Int:
            return buffers[column][position] if column in buffers else self.read(column, position)

        return replace(self, read=read, divert_masks=None, first=None)

    def follower(self, source: Int, target: Int) -> Callable[[Column, Int], Int]:
        """Makes this point in a loop copy row `source` to position `target` of a later batch.

        Returns that batch's `read`. Only the columns that later steps turn out to read are copied.
        """
        here, buffers = self.kernel.bookmark(), dict[Column, Buffer]()

        def read(column: Column, position: Int) -> Int:
            if column not in buffers:
                with here():
                    number = self.read(column, source)
                    buffers[column] = self.kernel.buffer(number.low, number.high)
                    buffers[column][target] = number
            return buffers[column][position]

        return read

    def narrowed(self, exprs: Sequence[Expr], keep: Callable[[Row], Bool], flow: Flow) -> Batch:
        """The rows to `keep`, found without a branch."""
        kept = self.kernel.counter(0, 0, MOST_ROWS)
        with self.rows(exprs) as (position, row):
            passes, target = keep(row), kept.value
            read = self.follower(position, target)
            kept.value = target + passes.to_int()
        return Batch(
            self.kernel, self.scope, kept.value, flow, read, self.last, prefetched={*self.prefetched}
        )


Downstream = Callable[[Batch], None]

"""Asks for what a loop is about to read from all over memory, so that it waits for many values at once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from oncedb import functions
from oncedb.execution.kernels.readers import Reader
from oncedb.execution.kernels.scope import Carried, Gathered, Scope
from oncedb.plan.expressions import Call, Column, Expr

if TYPE_CHECKING:
    from oncedb.execution.kernels.batch import Batch

_LEAST_ROWS = 50_000  # that pass through the loop; fewer do not repay the code
_CACHED_ROWS = 1 << 20  # of a vector
_SPARSE = 1 / 8  # of a vector's rows. The processor follows more of them, in order, by itself


def is_worth_prefetching(batch: Batch) -> bool:
    return batch.flow.expected >= _LEAST_ROWS


def prefetch(batch: Batch, exprs: Sequence[Expr]) -> None:
    """One loop for the columns at the batch's row numbers, one for those a link away, and so on."""
    if not is_worth_prefetching(batch):
        return
    kernel, loops = batch.kernel, dict[int, dict[Column, Gathered]]()
    for column, gathered in _always_read(batch.scope, exprs):
        if column not in batch.prefetched and (links := _links_to(batch.scope, gathered)) is not None:
            batch.prefetched.add(column)
            if _is_far(batch, gathered):
                loops.setdefault(links, {})[column] = gathered
    for _, columns in sorted(loops.items()):
        with kernel.count(0, batch.count) as position:
            row = batch.row(position)
            for column, gathered in columns.items():
                Reader.of(kernel, gathered.vector, column.type).prefetch(row.number(gathered.row)[0])


def _always_read(scope: Scope, exprs: Sequence[Expr]) -> Iterator[tuple[Column, Gathered]]:
    seen, pending = set[Expr](), list(exprs)
    while pending:
        if (expr := pending.pop()) in seen:
            continue
        seen.add(expr)
        if isinstance(expr, Column) and (gathered := scope.gathered(expr)):
            yield expr, gathered
            pending.append(gathered.row)
        else:
            is_lazy = isinstance(expr, Call) and functions.traits_of(expr).lazy
            pending += scope.operands(expr)[: 1 if is_lazy else None]


def _links_to(scope: Scope, gathered: Gathered) -> int | None:
    """How many loads lie between it and a carried row number. None if its row is computed."""
    row = scope.resolve(gathered.row)
    if link := scope.gathered(row):
        links = _links_to(scope, link)
        return None if links is None else links + 1
    return 0 if isinstance(row, Column) and isinstance(scope.bindings[row], Carried) else None


def _is_far(batch: Batch, gathered: Gathered) -> bool:
    rows = batch.kernel.magnitude(gathered.vector.map(len), _CACHED_ROWS / 2)
    return rows >= _CACHED_ROWS and (
        batch.flow.expected < rows * _SPARSE or not _ascends(batch, gathered.row)
    )


def _ascends(batch: Batch, row: Column) -> bool:
    if link := batch.scope.gathered(batch.scope.resolve(row)):
        return (
            link.packed and batch.kernel.assume(link.vector.attr("ascending")) and _ascends(batch, link.row)
        )
    return row not in batch.scope.parent_rows

"""Following links once for all the readers of a batch, and once for adjacent rows that have one parent."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from oncedb.codegen import Buffer, Int
from oncedb.columns.vectors import MAX_ROWS, Packed
from oncedb.execution.arrays.numbers import Bounds
from oncedb.execution.kernels.batch import MOST_ROWS, Batch, Siblings
from oncedb.execution.kernels.readers import AnyVector
from oncedb.execution.kernels.scope import Carried, Scope
from oncedb.physical.values import NOTHING
from oncedb.plan.expressions import Column, Expr

_LEAST_SIBLINGS = 3  # children to a parent, on average


def links_behind(scope: Scope, columns: Sequence[Column]) -> list[Column]:
    """The stored links through which the columns are read."""
    seen, pending = dict[Expr, None](), list[Expr](columns)
    while pending:
        if (expr := pending.pop()) not in seen:
            seen[expr] = None
            gathered = scope.gathered(expr)
            pending += (gathered.row,) if gathered else scope.operands(expr)
    return [e for e in seen if isinstance(e, Column) and (each := scope.gathered(e)) and each.packed]


def with_links_followed(batch: Batch, links: Sequence[Column]) -> Batch:
    """The same rows, with the links' row numbers in buffers."""
    kernel, batch = batch.kernel, replace(batch, scope=batch.scope.copy())
    if (lead := next((link for link in links if _has_siblings(batch, link)), None)) is None:
        return _unpacked(batch, links)
    inherited = [link for link in links if link != lead and lead in links_behind(batch.scope, [link])]
    count, previous = kernel.counter(0, 0, MOST_ROWS), kernel.counter(-2, -2, MAX_ROWS + 1)
    firsts, parent_of = kernel.buffer(0, MOST_ROWS), kernel.buffer(0, MOST_ROWS)

    def note(position: Int, numbers: dict[Column, Int]) -> None:
        firsts[count.value] = position
        count.value += (~numbers[lead].equals(previous.value)).to_int()
        parent_of[position], previous.value = (count.value - 1).within(0, MOST_ROWS), numbers[lead]

    rows = _unpacked(batch, [link for link in links if link not in inherited], note)
    parents = Batch(
        kernel, rows.scope, count.value, rows.flow, lambda c, at: rows.read(c, firsts[at]), rows.last
    )
    parents = _unpacked(parents, inherited)

    def read(column: Column, position: Int) -> Int:
        return (
            parents.read(column, parent_of[position]) if column in inherited else rows.read(column, position)
        )

    return replace(rows, read=read, siblings=Siblings(parents, parent_of, frozenset((lead, *inherited))))


def _has_siblings(batch: Batch, link: Column) -> bool:
    gathered = batch.scope.gathered(link)
    assert gathered

    return batch.scope.is_at_hand(link) and batch.kernel.assume(gathered.vector.map(has_adjacent_siblings))


def has_adjacent_siblings(link: AnyVector) -> bool:
    return isinstance(link, Packed) and link.ascending and link.rows >= _LEAST_SIBLINGS * link.limit


def _unpacked(
    batch: Batch, links: Sequence[Column], note: Callable[[Int, dict[Column, Int]], None] | None = None
) -> Batch:
    """In the batch's scope the links are carried from now on."""
    kernel, scope, buffers = batch.kernel, batch.scope, dict[Column, Buffer]()
    if not links:
        return batch
    with batch.rows(links) as (position, row):
        numbers = {
            link: kernel.select(row.number(link)[1], row.number(link)[0], kernel.int(-1)) for link in links
        }
        for link, number in numbers.items():
            buffers[link] = kernel.buffer(number.low, number.high)
            buffers[link][position] = number
        if note:
            note(position, numbers)
    scope.bindings.update(
        {link: Carried((scope.bounds(link) or NOTHING).map(count_within)) for link in links}
    )
    return batch.with_columns(buffers)


def count_within(bounds: Bounds | None) -> int:
    return bounds[1] + 1 if bounds else MAX_ROWS

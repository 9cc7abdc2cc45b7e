"""A join's keys as a filter on its other side, and how far down a plan that filter may go."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from oncedb.execution.bitmaps import Bitmap
from oncedb.execution.joins.arms import link_key
from oncedb.execution.joins.tables import KeyTable
from oncedb.execution.run import Late, Run
from oncedb.execution.scope import Scope
from oncedb.execution.selection import Condition
from oncedb.plan.expressions import Column, Expr
from oncedb.plan.nodes import (
    Aggregate,
    Compute,
    Exchange,
    Filter,
    Join,
    JoinKind,
    Plan,
    Sort,
    UnionAll,
    Unnest,
    Window,
)
from oncedb.plan.patterns import unwidened
from oncedb.plan.tables import Restriction


class KeyFilter:
    """Rows whose value is not in a table of one key make no difference to the query's answer."""

    def __init__(
        self,
        table: KeyTable,
        passing: Callable[[Run], float | None],
        owner: object,
        limit: int,
        *,
        varies: bool,
    ) -> None:
        """`passing` is the share of rows expected to pass, or None if a run is not to test each."""
        self._table, self._passing, self._owner, self._limit = table, Late(passing), owner, limit
        self.varies = varies  # from one batch of partitions to the next
        self._range, self._list = Late(self._find_range), Late(self._find_list)

    def condition(self, scope: Scope, expr: Expr) -> Condition:
        return Condition(self._table.contains(scope, [expr]), self._passing, self._owner, self)

    def excludes_all(self, run: Run) -> bool:
        return not self._table.count(run)

    def driving_bitmap(self, run: Run) -> Bitmap | None:
        """The keys, if they can be taken for row numbers."""
        bitmap = self._table.bitmap(run)
        return bitmap if bitmap and bitmap.low >= 0 else None

    def restriction(self, run: Run, *, listed: bool = False) -> Restriction | None:
        """It lists the values if they are within the limit, or if asked to. Its field is to be filled in."""
        if self._table.matches_null(run):
            return None
        return self._list(run) if listed or self._table.count(run) <= self._limit else self._range(run)

    def _find_list(self, run: Run) -> Restriction:
        values = self._table.values(run)
        if not len(values):
            return Restriction(0, values=values)
        low, high = values[[0, -1]].tolist() if isinstance(values, np.ndarray) else (values[0], values[-1])
        return Restriction(0, low, high, values)

    def _find_range(self, run: Run) -> Restriction | None:
        bitmap = self._table.bitmap(run)
        bounds = bitmap.bounds() if bitmap else self._table.bounds(run)
        return bounds and Restriction(0, *bounds)


@dataclass(frozen=True)
class Pending:
    """A filter on its way down, as it applies to one node's rows."""

    keys: KeyFilter
    expr: Expr


def destinations(plan: Plan, expr: Expr) -> list[tuple[Plan, Expr]]:
    """The inputs that a filter on `expr` moves to. If there are none it is applied above `plan`."""
    column = unwidened(expr)
    return list(_below(plan, column)) if isinstance(column, Column) else []


def _below(plan: Plan, column: Column) -> Iterator[tuple[Plan, Expr]]:
    match plan:
        case Filter() | Sort() | Exchange(remote=False):
            yield plan.input, column
        case Compute():
            yield from _if_column(plan.input, dict(plan.definitions).get(column, column))
        case Aggregate() if column in dict(plan.keys):
            yield from _if_column(plan.input, dict(plan.keys)[column])
        case Window() if column in plan.partition:
            yield plan.input, column
        case Unnest() if column in plan.input.columns:
            yield plan.input, column
        case UnionAll():
            position = plan.outputs.index(column)
            yield from (
                (branch, source[position]) for branch, source in zip(plan.inputs, plan.sources, strict=True)
            )
        case Join() if plan.kind is not JoinKind.FULL:
            yield from _below_join(plan, column)


def _if_column(plan: Plan, expr: Expr) -> Iterator[tuple[Plan, Expr]]:
    if isinstance(column := unwidened(expr), Column):
        yield plan, column


def _below_join(join: Join, column: Column) -> Iterator[tuple[Plan, Expr]]:
    """A filter on a key goes to both sides: a right row that fails it matches no left row that passes."""
    pairs = [(unwidened(key.left), unwidened(key.right)) for key in join.keys]
    pairs = [(left, right) for left, right in pairs if isinstance(left, Column) and isinstance(right, Column)]
    if column not in join.left.columns:
        if join.kind is not JoinKind.INNER:
            return
        equal = next((left for left, right in pairs if right == column), None)
        if not isinstance(equal, Column):
            yield join.right, column
            return
        column = equal
    yield join.left, column
    linked = link_key(join)
    yield from (
        (join.right, right)
        for left, right in pairs
        if left == column and not (linked and linked.right == right)
    )

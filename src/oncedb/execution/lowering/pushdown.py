"""How far down a plan a filter by a join's keys may go."""

from __future__ import annotations

from collections.abc import Iterator

from oncedb.data_classes import dataclass
from oncedb.execution.kernels.pipeline import Stream
from oncedb.execution.lowering.addressable import link_key
from oncedb.execution.operators.join.filters import KeyFilter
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


@dataclass(frozen=True)
class PushedFilter:
    """A filter on its way down, as it applies to one node's rows."""

    filter: KeyFilter
    expr: Expr

    def apply_to(self, stream: Stream) -> None:
        stream.require(self.filter.condition(stream.scope, self.expr))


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

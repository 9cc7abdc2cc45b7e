"""Giving each aggregate, and each `grouping` call, to the SELECT that computes it."""

from __future__ import annotations

from collections.abc import Sequence

from oncedb import functions
from oncedb.datatypes.types import BIGINT
from oncedb.errors import BindError, UnsupportedError
from oncedb.plan.expressions import Expr, SortKey, new_column
from oncedb.sql.context import Aggregates, Clause
from oncedb.sql.conventions import CONVENTIONS
from oncedb.sql.expressions.references import enclosing


def bind_aggregate(
    name: str,
    args: Sequence[Expr],
    distinct: bool,
    condition: Expr | None,
    order: Sequence[SortKey],
    clause: Clause,
) -> Expr:
    read = [*args, *([condition] if condition else []), *(key.expr for key in order)]
    define = _owner(read, clause).define
    value = clause.context.aggregate(
        name,
        args,
        lambda operands: functions.aggregate(
            name, operands, define, distinct=distinct, filter=condition, order=order
        ),
    )
    if name == "histogram" and CONVENTIONS.get().descending:  # though not with OVER, in DuckDB
        for step in ("map_entries", "list_reverse", "map_from_entries"):
            value = functions.call(step, [value])
    return value


def bind_grouping(args: Sequence[Expr], clause: Clause) -> Expr:
    if not 0 < len(args) < 64:
        raise BindError("grouping takes from 1 to 63 arguments")
    return _owner(args, clause).groupings.setdefault(tuple(args), new_column("grouping", BIGINT))


def _owner(exprs: Sequence[Expr], clause: Clause) -> Aggregates:
    """An aggregate belongs to the innermost query whose columns it reads, which may be an outer one."""
    read = clause.subqueries.reads(exprs)
    owner = next((level for level in enclosing(clause) if read & level.scope.plan.columns), clause)
    if owner.aggregates is None:
        raise BindError(f"aggregates are not allowed in {owner.name}")
    if read & owner.aggregates.columns:
        raise BindError("aggregates are not allowed in the arguments of an aggregate")
    if owner is not clause and any(column in clause.subqueries.joins for column in read):
        raise UnsupportedError("a subquery inside an aggregate of an outer query is not supported")
    return owner.aggregates

"""Small pieces of plan that several rules make."""

from __future__ import annotations

from collections.abc import Iterable

from oncedb.functions import aggregate_traits
from oncedb.optimizer.facts import Facts
from oncedb.plan.expressions import AggregateCall, Call, Column, Expr, Literal, fresh, new_column, predicate
from oncedb.plan.nodes import Compute, Filter, Plan, Shared


def filtered(plan: Plan, conjuncts: Iterable[Expr]) -> Plan:
    if not (conjuncts := tuple(conjuncts)):
        return plan
    if isinstance(plan, Filter):
        return Filter(plan.input, plan.conjuncts + conjuncts)
    return Filter(plan, conjuncts)


def computed(plan: Plan, definitions: Iterable[tuple[Column, Expr]]) -> Plan:
    return Compute(plan, definitions) if (definitions := tuple(definitions)) else plan


def column_for(expr: Expr) -> Column:
    """A new column to hold the value of `expr`."""
    return new_column(expr.label if isinstance(expr, Column) else "key", expr.type)


def reading(source: Plan, columns: Iterable[Column], name: str = "") -> tuple[Shared, dict[Column, Column]]:
    """A new reading of `source`, and its name for each of `columns`."""
    names = {column: fresh(column) for column in columns}
    return Shared(source, tuple((new, old) for old, new in names.items()), name), names


def only_if(condition: Expr, value: Expr, otherwise: Expr | None = None) -> Expr:
    return Call("case", (condition, value, otherwise or Literal(None, value.type)), value.type)


def or_else(value: Expr, otherwise: Expr) -> Expr:
    return Call("coalesce", (value, otherwise), value.type)


def value_or_empty(call: AggregateCall, result: Column) -> Expr:
    """An aggregate's value, given its `result` from a join that leaves NULL where a group has no rows."""
    return or_else(result, Literal(0, result.type)) if aggregate_traits(call).counts else result


def same_value(left: Plan, ours: Expr, right: Plan, theirs: Column, facts: Facts) -> Expr:
    """A join key under which NULL matches NULL; a plain equality where that cannot arise."""
    null_safe = facts.nullable(left, ours) and facts.nullable(right, theirs)
    return predicate("is_not_distinct" if null_safe else "=", ours, theirs)

"""One filter that lets through every row that any of several filters does."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator

from oncedb.optimizer.estimates import Estimates
from oncedb.optimizer.predicates import column_test
from oncedb.plan.display import show_expr
from oncedb.plan.expressions import Column, Expr, Literal, all_of, any_of, predicate
from oncedb.plan.nodes import Filter, Plan

Conjuncts = frozenset[Expr]

_MOST_ALTERNATIVES = 8
_WORTH_TESTING = 0.4  # the share of rows that an OR must get below


def in_order(exprs: Iterable[Expr]) -> list[Expr]:
    """So that a plan is the same in each process."""
    return sorted(exprs, key=lambda expr: (sorted(expr.columns), show_expr(expr)))


def split(rows: Plan) -> tuple[Plan, tuple[Expr, ...]]:
    """A normal plan's source, and the conjuncts above it."""
    return (rows.input, rows.conjuncts) if isinstance(rows, Filter) else (rows, ())


def common(filters: Collection[Conjuncts]) -> Conjuncts:
    return frozenset.intersection(*filters)


def union(source: Plan, filters: Collection[Conjuncts], estimates: Estimates) -> list[Expr]:
    """What all of them have, the span of their limits on each column, and their OR if it is selective."""
    shared = common(filters)
    own = [conjuncts - shared for conjuncts in filters]
    if not all(own):
        return in_order(shared)
    spans = list(_spans(own))
    either = any_of(in_order(all_of(in_order(conjuncts)) for conjuncts in own[: _MOST_ALTERNATIVES + 1]))
    passing = min(estimates.selectivity(source, spans), 1.0)
    if len(own) <= _MOST_ALTERNATIVES and estimates.selectivity(source, (either,)) < _WORTH_TESTING * passing:
        spans.append(either)
    elif passing > 2 * _WORTH_TESTING:
        spans = []
    return [*in_order(shared), *spans]


def _spans(filters: list[Conjuncts]) -> Iterator[Expr]:
    tests = [[test for test in map(column_test, in_order(conjuncts)) if test] for conjuncts in filters]
    for column in dict.fromkeys(column for column, _, _ in tests[0]):
        limits = [[(sign, values) for c, sign, values in own if c == column] for own in tests]
        listed = [next((values for sign, values in own if sign in ("=", "in")), None) for own in limits]
        if all(listed):
            yield predicate("in", column, *in_order({value for values in listed for value in values or ()}))
        elif column.type.is_ordinal:
            yield from _outermost(column, limits, ">", min)
            yield from _outermost(column, limits, "<", max)


def _outermost(
    column: Column,
    limits: list[list[tuple[str, tuple[Expr, ...]]]],
    side: str,
    pick: Callable[[list[int]], int],
) -> Iterator[Expr]:
    ends = [
        next(
            (v.value for sign, (v, *_) in own if sign in (side, f"{side}=", "=") and isinstance(v, Literal)),
            None,
        )
        for own in limits
    ]
    if len(known := [end for end in ends if isinstance(end, int)]) == len(ends):
        yield predicate(f"{side}=", column, Literal(pick(known), column.type))


def describe(filters: Collection[Conjuncts]) -> str:
    shared = common(filters)
    parts = [show_expr(all_of(in_order(shared)))] if shared else []
    if len(filters) > 1 and all(conjuncts - shared for conjuncts in filters):
        parts.append(f"any of {len(filters)} filters")
    return f"rows where {' and '.join(parts)}" if parts else "every row"

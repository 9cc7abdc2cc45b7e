"""One filter that lets through every row that any of several filters does."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator

from oncedb.optimizer.estimates import Estimates
from oncedb.plan.display import show_expr
from oncedb.plan.expressions import (
    AggregateCall,
    Call,
    Column,
    Expr,
    Literal,
    all_of,
    any_of,
    columns_of,
    predicate,
    walk,
)
from oncedb.plan.nodes import Filter, Plan
from oncedb.plan.patterns import column_test
from oncedb.plan.tracing import peek, picked

Conjuncts = frozenset[Expr]

_MOST_ALTERNATIVES = 8
_WORTH_TESTING = 0.4  # the share of rows that an OR must get below


def in_order(exprs: Iterable[Expr]) -> list[Expr]:
    """So that a plan is the same in each process."""
    return sorted(exprs, key=_place)


def calls_in_order(calls: Iterable[AggregateCall]) -> list[AggregateCall]:
    def place(call: AggregateCall) -> tuple[str, bool, list[object]]:
        return call.name, call.distinct, [_place(each) for each in (*call.args, call.filter) if each]

    return sorted(calls, key=place)


def _place(expr: Expr) -> tuple[list[int], list[str]]:
    return sorted(column.id for column in expr.columns), list(map(_word, walk(expr)))


def _word(term: Expr) -> str:
    if isinstance(term, Call):
        return term.name
    return repr(peek(term)) if isinstance(term, Literal) else show_expr(term)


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
    passing = estimates.selectivity(source, spans)
    if len(own) <= _MOST_ALTERNATIVES:
        either = any_of(in_order(all_of(in_order(conjuncts)) for conjuncts in own))
        if estimates.selectivity(source, (either,)) < _WORTH_TESTING * passing:
            return [*in_order(shared), *spans, either]
    return [*in_order(shared), *(spans if passing < 2 * _WORTH_TESTING else ())]


def _spans(filters: list[Conjuncts]) -> Iterator[Expr]:
    columns = frozenset.intersection(*map(columns_of, filters))
    tests = [list(filter(None, map(column_test, in_order(own)))) for own in filters] if columns else []
    for column in sorted(columns):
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
    pick: Callable[..., int],
) -> Iterator[Expr]:
    signs = side, f"{side}=", "="
    ends = [
        next((v for sign, (v, *_) in own if sign in signs and isinstance(v, Literal)), None) for own in limits
    ]
    if len(known := [end for end in ends if end and not end.is_null]) == len(ends):
        yield predicate(f"{side}=", column, picked(pick, known, column.type))


def describe(filters: Collection[Conjuncts]) -> str:
    shared = common(filters)
    parts = [show_expr(all_of(in_order(shared)))] if shared else []
    if len(filters) > 1 and all(conjuncts - shared for conjuncts in filters):
        parts.append(f"any of {len(filters)} filters")
    return f"rows where {' and '.join(parts)}" if parts else "every row"

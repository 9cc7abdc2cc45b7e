"""Binds the literals of a text that is known by its shape, so that its plan serves other texts too."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache

from sqlglot import exp

from oncedb import functions
from oncedb.datatypes.types import FLOAT, VARCHAR, Datum, SqlType
from oncedb.functions.casts import fold
from oncedb.functions.coercion import Operand, common_type, operand
from oncedb.functions.narrowing import narrowed
from oncedb.plan.expressions import Expr, Literal, Parameter, predicate
from oncedb.plan.tracing import EVALUATE, Trace
from oncedb.sql.context import Context
from oncedb.sql.expressions.literals import number, signed_number
from oncedb.sql.shapes import unquoted

_LEAST_ROOM = 8  # for the members of an IN list whose length has been seen to change


def traced_literal(node: exp.Expr, context: Context, negative: bool = False) -> Literal | None:
    """None unless the node is one of the shape's literals."""
    if not context.trace or (place := context.place_of(node)) is None:
        return None
    return _spelled_at(context.trace, place, negative)


def traced_comparison(value: Expr, operator: str, node: exp.Expr, context: Context) -> Expr | None:
    """`value operator node` in the type of `value`, if `node` is a number, however that is spelled."""
    if not context.trace or not (signed := signed_number(node)):
        return None
    if (place := context.place_of(signed[0])) is None:
        return None
    return _compared(value, operator, [place], signed[1], context.trace, context)


def traced_in(value: Expr, node: exp.In, context: Context) -> Expr | None:
    """A shorter list has the same plan: its last member is repeated."""
    if not (trace := context.trace) or not context.shape or (whole := context.place_of(node)) is None:
        return None
    count = room = len(node.expressions)
    if count != len(context.shape.first[node.meta["slot"]]):
        room = max(1 << (count - 1).bit_length(), _LEAST_ROOM)
    places = [trace.step(_member, [whole], at, room) for at in range(room)]
    trace.unlike_others.update(places[count:])
    return _compared(value, "in", places, False, trace, context) or context.call(
        "in", value, *(_spelled_at(trace, place, False) for place in places)
    )


def _member(members: Sequence[str], at: int, room: int) -> str | None:
    return members[min(at, len(members) - 1)] if len(members) <= room else None


def _spelled_at(trace: Trace, place: int, negative: bool) -> Literal:
    type = _read(trace.values[place], negative).type
    literal = trace.literal(trace.step(_value_of_type, [place], negative, type), type)
    assert literal
    return literal


def _read(spelling: str, negative: bool) -> Literal:
    if spelling[0] == "'":
        return Literal(unquoted(spelling), VARCHAR)
    return number(spelling, negative)


def _value_of_type(spelling: str, negative: bool, type: SqlType) -> Datum:
    literal = _read(spelling, negative)
    return literal.value if literal.type == type else None


def _compared(
    value: Expr, operator: str, places: Sequence[int], negative: bool, trace: Trace, context: Context
) -> Expr | None:
    type = value.type
    if not value.columns or not type.is_numeric or (context.mysql and type == FLOAT):
        return None
    limits = []
    for place in places:
        limit = trace.literal(trace.step(_limit, [EVALUATE, place], negative, operator, type), type)
        if limit is None:
            return None
        limits.append(limit)
    return predicate(operator, value, *limits)


def _limit(
    evaluate: Callable[..., list[Datum]], spelling: str, negative: bool, operator: str, type: SqlType
) -> Datum:
    """The value of the type that gives the comparison its usual outcome, if there is one."""
    if spelling[0] == "'":
        return None
    if type == FLOAT and _common_type(type, literal := number(spelling, negative)) == FLOAT:
        return evaluate([functions.cast(Parameter(0, literal.type), type)], [literal.value])[0]
    return _exact_limit(spelling, negative, operator, type)


@lru_cache(1024)  # from one text to the next, most literals stay
def _exact_limit(spelling: str, negative: bool, operator: str, type: SqlType) -> Datum:
    wide = _common_type(type, literal := number(spelling, negative))
    constant = literal.value if literal.type == wide else fold(literal.value, literal.type, wide)
    return constant if wide == type else narrowed(constant, operator, wide, type)


def _common_type(type: SqlType, literal: Literal) -> SqlType:
    return common_type((Operand(type), operand(literal)), comparing=True)

"""Implicit casts: which are allowed, which is preferred, and the type that several values share."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from oncedb.datatypes import types
from oncedb.datatypes.types import MAX_DIGITS, Form, Kind, SqlType
from oncedb.errors import BindError
from oncedb.plan.expressions import Expr, Literal, Parameter
from oncedb.plan.tracing import checked

# Among the overloads that fit, the one whose casts cost least in all is chosen.
_COSTS = {
    Kind.BIGINT: 101,
    Kind.INTEGER: 102,
    Kind.HUGEINT: 103,
    Kind.DOUBLE: 104,
    Kind.DECIMAL: 105,
    Kind.TIMESTAMP: 120,
    Kind.TIMESTAMPTZ: 123,
    Kind.TIMESTAMP_NS: 124,
    Kind.VARCHAR: 149,
    Kind.LIST: 160,
    Kind.STRUCT: 161,
    Kind.MAP: 300,
}
_BASE_COST, _OTHER_COST, _LITERAL_DISCOUNT = 100, 110, 90
_INTEGER_BITS = 7, 8, 15, 16, 31, 32, 63, 64, 128  # of the values that each integer type holds
_WIDER = {
    Kind.DECIMAL: (Kind.FLOAT, Kind.DOUBLE),
    Kind.FLOAT: (Kind.DOUBLE,),
    Kind.DATE: (Kind.TIMESTAMP, Kind.TIMESTAMPTZ),
    Kind.TIMESTAMP: (Kind.TIMESTAMPTZ,),
    **dict.fromkeys((Kind.VARCHAR, Kind.LIST, Kind.STRUCT), (Kind.JSON,)),
}
_NOT_FROM_TEXT = Kind.DECIMAL, Kind.LIST, Kind.STRUCT, Kind.MAP, Kind.ARRAY, Kind.ENUM
# Each holds the moments of those before it.
_BY_PRECISION = (Kind.DATE, Kind.TIMESTAMP_S, Kind.TIMESTAMP_MS, Kind.TIMESTAMP, Kind.TIMESTAMP_NS)


class Operand(NamedTuple):
    """All that typing needs to know of an expression."""

    type: SqlType
    adapts: bool = False  # a string or integer literal, which takes the type of what it meets
    extreme: int = 0  # of an integer literal: the farthest value from zero that the same types hold

    def fits(self, type: SqlType) -> bool:
        """Whether this is an integer literal that the integer `type` holds."""
        if not (self.adapts and self.type.is_integer and type.is_integer):
            return False
        return type.bounds[0] <= self.extreme <= type.bounds[1]

    @property
    def is_text_literal(self) -> bool:
        return self.adapts and self.type.kind is Kind.VARCHAR


def operand(expr: Expr) -> Operand:
    if not isinstance(expr, Literal | Parameter) or (isinstance(expr, Literal) and expr.is_cast):
        return Operand(expr.type)
    if isinstance(expr, Literal) and expr.type.is_integer and not expr.is_null:
        extreme = checked(_extreme, [expr])
        return Operand(expr.type, expr.type.kind is Kind.INTEGER or not -(2**31) <= extreme < 2**31, extreme)
    return Operand(expr.type, expr.type.kind is Kind.VARCHAR)


def _extreme(value: int) -> int:
    size = max(value, ~value).bit_length()
    bits = next(bits for bits in _INTEGER_BITS if bits >= size)
    return -1 << bits if value < 0 else (1 << bits) - 1


def _widens(source: SqlType, target: Kind) -> bool:
    if not source.is_integer:
        return source.kind is Kind.NULL or target in (source.base.kind, *_WIDER.get(source.base.kind, ()))
    wide = SqlType(target)
    return wide.holds(source) if wide.is_integer else wide.is_numeric


def implicit_cost(source: Operand, target: Kind | None) -> int | None:
    """None if `source` is not cast to `target` unasked. A target of None takes anything."""
    if source.type.is_map and target is Kind.LIST:
        return None
    if target in (None, source.type.kind, source.type.named_kind):
        return 0
    assert target
    if source.is_text_literal:
        return None if target in _NOT_FROM_TEXT else 20
    if target is source.type.base.kind:
        return _BASE_COST
    cost = _COSTS.get(target, _OTHER_COST)
    if source.fits(SqlType(target)):
        return cost - _LITERAL_DISCOUNT
    return cost if _widens(source.type, target) else None


def as_decimal(type: SqlType) -> SqlType:
    """The decimal type for the values of an integer or decimal type."""
    if type.kind is Kind.DECIMAL:
        return type
    return types.decimal(min(len(str(type.bounds[1])), MAX_DIGITS), 0)


def whole_digits(type: SqlType) -> int:
    return as_decimal(type).precision - type.scale


def common_type(operands: Iterable[Operand], *, comparing: bool = False, equating: bool = False) -> SqlType:
    """`comparing` never gives up decimal places; `equating` also reads text as the other side's type."""
    return functools.reduce(lambda a, b: _combine(a, b, comparing, equating), operands).type


@functools.lru_cache(maxsize=4096)
def _combine(a: Operand, b: Operand, comparing: bool, equating: bool) -> Operand:
    if a.is_text_literal and b.is_text_literal:
        return a
    for this, other in ((a, b), (b, a)):
        if this.type.kind is Kind.NULL:
            return Operand(other.type)
    for this, other in ((a, b), (b, a)):
        if this.type.is_union and _variants(other.type) <= _variants(this.type):
            return Operand(this.type)
    if a.type.is_union or b.type.is_union:
        raise BindError(f"cannot mix values of types {a.type} and {b.type}", hint="Add an explicit cast.")
    for this, other in ((a, b), (b, a)):
        if this.type.kind is Kind.JSON:
            return Operand(other.type if comparing and other.type.base != types.VARCHAR else this.type)
        if this.is_text_literal and other.type.kind is Kind.ENUM:
            return Operand(this.type)
        if this.is_text_literal or (this.fits(other.type) and not other.adapts):
            return Operand(other.type)
        if equating and (this.type.kind, other.type.kind) == (Kind.VARCHAR, Kind.UUID):
            return Operand(other.type)
    if a.type.is_nested and a.type.kind is b.type.kind and a.type.is_map == b.type.is_map:
        if (members := _shared_members(a.type, b.type, comparing, equating)) is not None:
            return Operand(replace(a.type, members=members, size=max(a.type.size, b.type.size)))
    elif shared := _wider(a.type, b.type, comparing) or _wider(b.type, a.type, comparing):
        return Operand(shared)
    for this, other in ((a, b), (b, a)):
        if equating and this.type.kind is Kind.VARCHAR:
            return Operand(other.type)
        if equating and this.type.kind is Kind.BOOLEAN and other.type.is_numeric:
            return Operand(other.type)
    verb = "compare" if comparing else "mix"
    raise BindError(f"cannot {verb} values of types {a.type} and {b.type}", hint="Add an explicit cast.")


def _variants(type: SqlType) -> set[tuple[str, SqlType]]:
    """The members of a UNION. Any other type has none."""
    return {(name.lower(), member) for name, member in type.variants} if type.is_union else set()


def _shared_members(
    a: SqlType, b: SqlType, comparing: bool, equating: bool
) -> tuple[tuple[str, SqlType], ...] | None:
    """Members pair up by position if one side has no names. Else by name, and the result has them all."""

    def both(x: SqlType, y: SqlType) -> SqlType:
        return _combine(Operand(x), Operand(y), comparing, equating).type

    if a.kind is Kind.LIST or a.is_unnamed or b.is_unnamed:
        if len(a.members) != len(b.members):
            return None
        return tuple((m or n, both(x, y)) for (m, x), (n, y) in zip(a.members, b.members, strict=True))
    fields = {name.lower(): (name, type) for name, type in a.members}
    for name, type in b.members:
        spelled, known = fields.get(name.lower(), (name, type))
        fields[name.lower()] = spelled, both(known, type)
    return tuple(fields.values())


def _wider(a: SqlType, b: SqlType, comparing: bool) -> SqlType | None:
    """The type for both, if it is of `b`'s sort."""
    if a == b or (a.kind is Kind.BOOLEAN and b.is_integer):
        return b
    if b.kind is Kind.DECIMAL and a.is_numeric and a.form is Form.INT:
        whole, scale = max(whole_digits(a), whole_digits(b)), max(a.scale, b.scale)
        if not comparing and a.kind is Kind.DECIMAL:
            scale = min(scale, MAX_DIGITS - whole)
        return types.decimal(min(whole + scale, MAX_DIGITS), scale)
    if a.is_integer and b.is_integer:
        candidates = (a, b, types.SMALLINT, types.INTEGER, types.BIGINT, types.HUGEINT)
        return next(type for type in candidates if type.holds(a) and type.holds(b))
    if a.kind in _BY_PRECISION and b.kind in _BY_PRECISION:
        return max(a, b, key=lambda type: _BY_PRECISION.index(type.kind))
    if a.kind is b.kind is Kind.ENUM:
        return types.VARCHAR
    return b if _widens(a, b.kind) else None

"""CAST and TRY_CAST: which exist, their code, and their value on literals."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import TYPE_CHECKING

import numpy as np

from oncedb.codegen import Bool, Code, Float, Int, SqlValue, merge
from oncedb.codegen.ratios import nearest_ratio
from oncedb.codegen.sqlvalue import Data
from oncedb.columns.datum import from_datums, show, to_datums
from oncedb.columns.gathering import take
from oncedb.columns.vectors import Flat
from oncedb.columns.zones import from_utc, to_utc, zone_named, zone_number
from oncedb.datatypes.moments import DAY, INFINITY, STEPS
from oncedb.datatypes.types import JSON, MAX_DIGITS, TIMESTAMP, VARCHAR, Datum, Form, Kind, SqlType
from oncedb.errors import ConversionError, InvalidInputError, UnsupportedError
from oncedb.functions import nested_casts, text_casts
from oncedb.functions.batches import data_of, spread
from oncedb.functions.coercion import whole_digits
from oncedb.functions.dates.connection_zone import ZONE
from oncedb.functions.dates.gregorian import finite, keeping_infinity
from oncedb.functions.elementwise import map_flat
from oncedb.functions.nested import list_rules
from oncedb.functions.registry import Body, Implementation, Values, null_in_null_out, shown
from oncedb.loading import deferred
from oncedb.plan.expressions import Call, CastLiteral, Expr, Literal
from oncedb.plan.tracing import as_cast, derived

if TYPE_CHECKING:
    from oncedb.functions.dates import local_time
    from oncedb.functions.nested import json_casts, union_casts
else:
    local_time = deferred("oncedb.functions.dates.local_time")
    json_casts = deferred("oncedb.functions.nested.json_casts")
    union_casts = deferred("oncedb.functions.nested.union_casts")

_TIMESTAMPS = (Kind.TIMESTAMP, Kind.TIMESTAMPTZ)
_LAST_DAY = INFINITY[Kind.TIMESTAMP] // DAY
_SPELLINGS = {
    Kind.DATE: "YYYY-MM-DD",
    Kind.TIME: "HH:MM[:SS[.US]]",
    Kind.TIMESTAMP: "YYYY-MM-DD HH:MM[:SS[.US]]",
    Kind.TIMESTAMPTZ: "YYYY-MM-DD HH:MM[:SS[.US]][+HH[:MM]]",
    Kind.LIST: "[value, ...]",
    Kind.ARRAY: "[value, ...]",
    Kind.MAP: "{key=value, ...}",
    Kind.STRUCT: "{name: value, ...}",
}


def cast(expr: Expr, type: SqlType, *, try_: bool = False) -> Expr:
    """An explicit cast. That of a literal is folded, unless it fails: it raises only if it is reached."""
    if isinstance(expr, Literal) and expr.type == type:
        return as_cast(expr)
    return coerce(expr, type, "try_cast" if try_ else "cast")


def coerce(expr: Expr, type: SqlType, name: str = "cast") -> Expr:
    """`expr` itself if it has that type already."""
    if expr.type == type:
        return expr
    if (expr.type.has_union or type.has_union) and not _keeps_values(expr.type, type):
        return union_casts.cast(expr, type, functools.partial(coerce, name=name))
    if (expr.type.is_limited or type.is_limited) and not _keeps_values(expr.type, type):
        text_casts.require_cast(expr.type, type, ZONE.get())
    nested_casts.check_fields(expr.type, type)
    if (zone := ZONE.get()) and _depends_on_zone(expr.type, type):
        return local(zone).cast(expr, type, name)
    if _goes_by_timestamp(expr.type, type):
        expr = coerce(expr, TIMESTAMP, name)
    if isinstance(expr, Literal):
        if expr.is_null:
            return CastLiteral(None, type)
        if folded := derived(fold, expr, expr.type, type, type=type, is_cast=True):
            return folded
    return Call(name, (expr,), type)


def local(zone: str) -> local_time.LocalTime:
    return local_time.LocalTime(zone)


def _goes_by_timestamp(source: SqlType, target: SqlType) -> bool:
    """Timestamps of other precisions, or in a zone, have code only for casts to and from TIMESTAMP."""
    ends = {source.kind, target.kind}
    is_special = TIMESTAMP in (source.base, target.base) or bool(source.zone or target.zone)
    return is_special and len(ends) == 2 and Kind.TIMESTAMP not in ends and ends <= {*INFINITY, Kind.TIME}


def _depends_on_zone(source: SqlType, target: SqlType) -> bool:
    has_instants = source.includes(Kind.TIMESTAMPTZ) or target.includes(Kind.TIMESTAMPTZ)
    return has_instants and source.kind not in (Kind.NULL, Kind.JSON) and not _keeps_values(source, target)


def _keeps_values(source: SqlType, target: SqlType) -> bool:
    if source.as_list == target:
        return True
    return source.in_zone("") == target.in_zone("") or (source.base == target and source.is_held_as_base)


def is_of_json(source: SqlType, target: SqlType) -> bool:
    """Whether it makes or reads a JSON value. A cast between JSON and VARCHAR does neither."""
    return JSON in (source, target) and Kind.VARCHAR not in (source.kind, target.kind)


def json_as_text(type: SqlType) -> SqlType:
    """With VARCHAR for each JSON in it. The cast back from that type checks the texts."""
    if not type.members:
        return VARCHAR if type == JSON else type
    return replace(type, members=tuple((name, json_as_text(member)) for name, member in type.members))


def _is_exact(type: SqlType) -> bool:
    return type.is_integer or type.kind in (Kind.DECIMAL, Kind.BOOLEAN)


def fold(value: Datum, source: SqlType, target: SqlType) -> Datum:
    """What the cast would give at run time, or None to leave it until then."""
    if _keeps_values(source, target):
        return value
    if target.is_nested or is_of_json(source, target):
        try:
            return to_datums(cast_vector(from_datums([value], source), target, try_=False))[0]
        except (ConversionError, InvalidInputError):
            return None
    if text_casts.goes_by_text(source, target):
        return text_casts.convert(value, source, target)
    if not isinstance(value, int):
        return None
    if _is_exact(source) and target.kind is Kind.DOUBLE:
        return float(Fraction(value, 10**source.scale))
    if _is_exact(source) and _is_exact(target) and target.scale >= source.scale:
        factor: int = 10 ** (target.scale - source.scale)
    elif source.kind is Kind.DATE and target.kind in _TIMESTAMPS:
        factor = DAY
    elif (source.kind, target.kind) == (Kind.TIMESTAMP, Kind.TIMESTAMP_NS):
        factor = 1000
    else:
        return None
    fits = target.form is Form.INT and target.bounds[0] <= value * factor <= target.bounds[1]
    return value * factor if fits else None


def can_fail(source: SqlType, target: SqlType) -> bool:
    """On data that one may expect: a value near the end of the widest types counts as overflow."""
    if _keeps_values(source, target) or source.kind is Kind.NULL or target.kind is Kind.VARCHAR:
        return False
    if target == JSON:
        return source.kind is Kind.VARCHAR
    if target.is_map or target.size not in (0, source.size):
        return True
    if target.is_nested and source.kind is target.kind:
        pairs = zip(nested_casts.sources(source, target), target.members, strict=True)
        return any(at is not None and can_fail(source.members[at][1], type) for at, (_, type) in pairs)
    body = _body(source, target)
    if body is _exact_to_exact:
        if Kind.DECIMAL not in (source.kind, target.kind):
            return not target.holds(source)
        if target.precision == MAX_DIGITS and whole_digits(target) > 18 and target.scale >= source.scale:
            return False
        return int(source.bounds[1] * 10**target.scale) > target.bounds[1] * 10**source.scale or (
            source.bounds[0] < 0 <= target.bounds[0]
        )
    return body in (_impossible, _float_to_exact, _to_nanoseconds) or (source.kind, target.kind) == (
        Kind.DOUBLE,
        Kind.FLOAT,
    )


@functools.lru_cache(maxsize=1024)
def implementation(source: SqlType, target: SqlType, *, try_: bool) -> Implementation:
    if source.kind is Kind.NULL:
        return Implementation(lambda code, call, args: SqlValue.null(code, call.type))
    on_batches = target.is_nested or is_of_json(source, target) or text_casts.goes_by_text(source, target)
    if on_batches and not _keeps_values(source, target):
        return Implementation(
            on_batch=lambda call, args, rows: spread(cast_vector(args[0], target, try_=try_), rows),
            costly=True,
        )
    emit = null_in_null_out(_body(source, target))

    def attempt(code: Code, call: Call, args: Sequence[SqlValue]) -> SqlValue:
        done, null = code.junction(), SqlValue.null(code, call.type)
        with code.catching(lambda: done.arrive(null.data, null.valid)):
            result = emit(code, call, args)
        return merge(done, result)

    return Implementation(attempt if try_ else emit)


def cast_vector(vector: Values, target: SqlType, *, try_: bool) -> Values:
    """Any cast, outside a query's own code: of a batch, or of the members of lists and structs."""
    source, rows = vector.type, len(vector)
    if source == target:
        return vector
    result: Values
    if source.kind is Kind.NULL:
        return spread(from_datums([None], target), rows)
    if (source.has_union or target.has_union) and source.in_zone("") != target.in_zone(""):
        raise UnsupportedError(f"a cast from {source} to {target} is not supported here")
    if is_of_json(source, target):
        return (
            json_casts.to_json(vector) if target == JSON else json_casts.from_json(vector, target, try_=try_)
        )
    if (source.zone and target == TIMESTAMP) or (target.zone and source == TIMESTAMP):
        turn, zone = from_utc if source.zone else to_utc, zone_number(zone_named(source.zone or target.zone))
        return Flat(target, turn(data_of(vector).astype(np.int64), zone), vector.valid)
    if _goes_by_timestamp(source, target):
        return cast_vector(cast_vector(vector, TIMESTAMP, try_=try_), target, try_=try_)
    if source.kind is Kind.ENUM and target.is_nested:
        return cast_vector(text_casts.cast_text(vector, VARCHAR), target, try_=try_)
    if target.is_map and source.kind is Kind.STRUCT and not source.is_unnamed:
        result = list_rules.fields_as_map(vector, target, functools.partial(cast_vector, try_=try_))
        result = list_rules.checked(result, target, try_=try_)
    elif target.is_nested and source.kind in (target.kind, Kind.VARCHAR):
        result = nested_casts.cast_members(vector, target, functools.partial(cast_vector, try_=try_))
        result = list_rules.checked(result, target, try_=try_)
    elif text_casts.goes_by_text(source, target):
        result = text_casts.cast_text(vector, target)
    elif isinstance(vector, Flat) and target.form is not Form.TEXT:
        emit = implementation(source, target, try_=True).emit
        assert emit
        result = map_flat(emit, Call("try_cast", (Literal(None, source),), target), vector)
    else:
        result = spread(from_datums([None], target), rows)
    if not try_ and result.valid is not None:
        failed = np.flatnonzero(result.valid < (1 if vector.valid is None else vector.valid))
        if len(failed):
            raise _failure(to_datums(take(vector, failed[:1]))[0], source, target)
    return result


def _failure(value: Datum, source: SqlType, target: SqlType) -> ConversionError:
    if source.kind is not Kind.VARCHAR:
        return ConversionError(f"cannot cast the {source} value {show(value, source)} to {target}")
    if target == JSON:
        return json_casts.malformed(str(value))
    hint = f"The form is {_SPELLINGS[target.named_kind]}." if target.kind in _SPELLINGS else None
    return ConversionError(f"cannot cast the text {value!r} to {target}", hint=hint)


def _body(source: SqlType, target: SqlType) -> Body:
    if _keeps_values(source, target) or (source.kind in _TIMESTAMPS and target.kind in _TIMESTAMPS):
        return lambda code, call, value: value
    if source.is_numeric and target.kind is Kind.BOOLEAN:
        return lambda code, call, value: ~value.equals(0)
    if _is_exact(source) and target.is_numeric:
        return _exact_to_exact if _is_exact(target) else _exact_to_float
    if source.is_numeric and target.is_numeric:
        return _float_to_exact if _is_exact(target) else _float_to_float
    if source.kind is Kind.DATE and target.kind in _TIMESTAMPS:
        return _date_to_timestamp
    if source.kind in _TIMESTAMPS and target.kind is Kind.DATE:
        return _timestamp_to_date
    if source.kind is Kind.TIMESTAMP and target.kind is Kind.TIME:
        return _timestamp_to_time
    if source == TIMESTAMP == target.base:
        return _to_step if target.kind in STEPS else _to_nanoseconds
    if source.base == TIMESTAMP == target:
        return lambda code, call, nanos: keeping_infinity(nanos, source, divide_rounding(nanos, 1000), target)
    return _impossible


def _out_of_range(call: Call) -> str:
    return f"cannot cast the {call.args[0].type} value {{}} to {call.type}: it is out of range"


def divide_rounding(value: Int, divisor: Int | int) -> Int:
    """By a power of ten; halves go away from zero."""
    if isinstance(divisor, int) and divisor == 1:
        return value
    half = divisor >> 1
    return value.code.select(value < 0, value - half, value + half).quotient(divisor)


def _exact_to_exact(code: Code, call: Call, value: Int | Bool) -> Int:
    number = value.to_int() if isinstance(value, Bool) else value
    shift = call.type.scale - call.args[0].type.scale
    scaled = number * 10**shift if shift >= 0 else divide_rounding(number, 10**-shift)
    return code.fit(scaled, call.type, ConversionError, _out_of_range(call), *shown(call, value))


def _exact_to_float(code: Code, call: Call, value: Int | Bool) -> Float:
    number = value.to_int() if isinstance(value, Bool) else value
    return nearest_ratio(number, 10 ** call.args[0].type.scale, 32 if call.type.kind is Kind.FLOAT else 64)


def _float_to_exact(code: Code, call: Call, value: Float) -> Int:
    low, high = call.type.bounds
    if call.type.is_integer:
        rounded = value.resize(64).apply("roundeven")
        fits = (rounded >= float(low)) & (rounded < float(high + 1))
    else:
        rounded = (value.resize(64) * float(10**call.type.scale)).apply("round")
        fits = abs(rounded) < float(high + 1)
    code.fail_if(~fits, ConversionError, _out_of_range(call), *shown(call, value))
    return rounded.to_int(low, high)


def _float_to_float(code: Code, call: Call, value: Float) -> Float:
    if call.type.kind is Kind.DOUBLE:
        return value.resize(64)
    narrow = value.resize(32)
    overflows = abs(narrow).equals(math.inf) & (abs(value) < math.inf)
    code.fail_if(overflows, ConversionError, _out_of_range(call), *shown(call, value))
    return narrow


def check_timestamp_range(code: Code, moment: Int, type: SqlType) -> None:
    """Fails on a DATE that no TIMESTAMP holds."""
    if type.kind is Kind.DATE:
        too_far = moment.outside(-_LAST_DAY, _LAST_DAY) & finite(moment, type)
        message = "the DATE value {} is out of range for a timestamp"
        code.fail_if(too_far, ConversionError, message, SqlValue.of(type, moment))


def _date_to_timestamp(code: Code, call: Call, days: Int) -> Int:
    check_timestamp_range(code, days, source := call.args[0].type)
    return keeping_infinity(days, source, days.within(-_LAST_DAY, _LAST_DAY) * DAY, call.type)


def _timestamp_to_date(code: Code, call: Call, micros: Int) -> Int:
    return keeping_infinity(micros, call.args[0].type, micros // DAY, call.type)


def _timestamp_to_time(code: Code, call: Call, micros: Int) -> Int:
    code.fail_if(
        ~finite(micros, call.args[0].type), ConversionError, _out_of_range(call), *shown(call, micros)
    )
    return micros % DAY


def _to_step(code: Code, call: Call, micros: Int) -> Int:
    step = STEPS[call.type.kind]
    return _finite_moment(code, call, micros, divide_rounding(micros, step) * step)


def _to_nanoseconds(code: Code, call: Call, micros: Int) -> Int:
    return _finite_moment(code, call, micros, micros * 1000)


def _finite_moment(code: Code, call: Call, micros: Int, result: Int) -> Int:
    """`result`, unless `micros` is infinite."""
    last = INFINITY[call.type.kind] - 1
    too_far = result.outside(-last, last) & finite(micros, TIMESTAMP)
    code.fail_if(too_far, ConversionError, _out_of_range(call), *shown(call, micros))
    return keeping_infinity(micros, TIMESTAMP, result.within(-last, last), call.type)


def _impossible(code: Code, call: Call, value: Data) -> SqlValue:
    code.fail_if(code.bool(True), ConversionError, f"cannot cast {call.args[0].type} to {call.type}")
    return SqlValue.null(code, call.type)

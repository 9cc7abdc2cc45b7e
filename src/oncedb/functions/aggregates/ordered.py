"""Aggregates that choose among a group's values or line them up: extremes, quantiles, lists."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from oncedb.codegen import Code, Float, Int, SqlValue
from oncedb.columns.datum import to_python
from oncedb.datatypes.moments import DAY, STEPS
from oncedb.datatypes.types import (
    BIGINT,
    BOOLEAN,
    DOUBLE,
    INTERVAL,
    TIMESTAMP,
    UBIGINT,
    VARCHAR,
    Kind,
    SqlType,
    list_of,
    map_of,
)
from oncedb.errors import BindError, UnsupportedError
from oncedb.functions.aggregates.basic import Build, Primitives, declare_aggregate, is_present, null_unless
from oncedb.functions.casts import coerce
from oncedb.functions.dates.gregorian import Interval
from oncedb.functions.dates.intervals import pack_checked
from oncedb.functions.nested.equality import has_spellings
from oncedb.functions.registry import generated
from oncedb.functions.resolution import call
from oncedb.functions.text import collations
from oncedb.plan.expressions import Call, Expr, Literal, SortKey

_INTERPOLATED = (Kind.DATE, Kind.TIME, Kind.TIMESTAMP, Kind.TIMESTAMPTZ, Kind.INTERVAL, Kind.NULL)


def _best(primitive: Primitives, name: str, x: Expr, key: Expr, count: Expr) -> Expr:
    """The values of the `count` best rows, as a list."""
    size = _constant(coerce(count, BIGINT), "count")
    if not isinstance(size.value, int) or size.value < 1:
        raise BindError(f"the number of values that {name} lists must be at least 1")
    order = (SortKey(key, descending=name.endswith("max")),)
    values = primitive(
        "list", (x,), list_of(x.type), order=order, without_nulls=null_unless(is_present(x), key)
    )
    return call("list_slice", [values, Literal(1, BIGINT), size])


def _key(x: Expr) -> Expr:
    return collations.folded(x, collations.folding([x]))


def _extreme(name: str) -> Build:
    def build(primitive: Primitives, x: Expr, count: Expr | None = None) -> Expr:
        if count:
            return _best(primitive, name, x, x, count)
        if collations.folding([x]):
            return primitive(f"arg_{name}", (_key(x), x), x.type)
        return primitive(name, (x,), x.type)

    return build


def _at_extreme(name: str) -> Build:
    def build(primitive: Primitives, x: Expr, key: Expr, count: Expr | None = None) -> Expr:
        if count:
            return _best(primitive, name, x, key, count)
        return primitive(name, (_key(key), x), x.type, without_nulls=x)

    return build


def _or_null_at_extreme(name: str) -> Build:
    def build(primitive: Primitives, x: Expr, key: Expr) -> Expr:
        key = _key(key)
        return null_unless(primitive(name, (key, is_present(x)), BOOLEAN), primitive(name, (key, x), x.type))

    return build


declare_aggregate("min", "The least value; `min(x, n)` lists the n least.")(_extreme("min"))
declare_aggregate("max", "The greatest value; `max(x, n)` lists the n greatest.")(_extreme("max"))
declare_aggregate("arg_min argmin min_by", "arg_min(x, key): x where key is least.")(_at_extreme("arg_min"))
declare_aggregate("arg_max argmax max_by", "arg_max(x, key): x where key is greatest.")(
    _at_extreme("arg_max")
)
declare_aggregate("arg_min_null", "As arg_min, but x may be NULL.")(_or_null_at_extreme("arg_min"))
declare_aggregate("arg_max_null", "As arg_max, but x may be NULL.")(_or_null_at_extreme("arg_max"))


@declare_aggregate("any_value", "One of the values that are not NULL; with ORDER BY, the first.")
def _any_value(primitive: Primitives, x: Expr) -> Expr:
    if primitive.order:
        return replace(primitive, distinct=False)("first", (x,), x.type, without_nulls=x)
    return primitive("any_value", (x,), x.type)


@declare_aggregate("first arbitrary", "The first value, NULL or not.")
def _first(primitive: Primitives, x: Expr) -> Expr:
    return replace(primitive, distinct=False)("first", (x,), x.type)


@declare_aggregate("last", "The last value, NULL or not.")
def _last(primitive: Primitives, x: Expr) -> Expr:
    return primitive("last", (x,), x.type)


@declare_aggregate("list array_agg", "The values, NULLs too, as a list.")
def _list(primitive: Primitives, x: Expr) -> Expr:
    _check_distinct_order(primitive)
    return primitive("list", (x,), list_of(x.type))


@declare_aggregate("histogram", "A map from each value, in order, to how often it occurs.")
def _histogram(primitive: Primitives, x: Expr, bins: Expr | None = None) -> Expr:
    if bins:
        raise UnsupportedError("histogram with bins is not supported")
    type = map_of(x.type, UBIGINT)
    if type.has_child_columns and not (primitive.in_window or primitive.distinct or has_spellings(x.type)):
        return primitive("histogram", (x,), type)
    return call("list_histogram", [primitive("list", (x,), list_of(x.type), order=())])


@declare_aggregate("mad", "The median distance of numbers from their median.")
def _mad(primitive: Primitives, x: Expr) -> Expr:
    return call("list_mad", [primitive("list", (x,), list_of(x.type), order=())])


@declare_aggregate("approx_top_k", "approx_top_k(x, n): the n most frequent values; here it is exact.")
def _top(primitive: Primitives, x: Expr, count: Expr) -> Expr:
    size = _constant(coerce(count, BIGINT), "count")
    if not isinstance(size.value, int) or size.value < 1:
        raise BindError("the number of values that approx_top_k lists must be at least 1")
    values = call(
        "nested.by_frequency", [primitive("list", (x,), list_of(x.type), order=(), without_nulls=x)]
    )
    return call("list_slice", [values, Literal(1, BIGINT), size])


@declare_aggregate("entropy", "The entropy of the values, in bits.")
def _entropy(primitive: Primitives, x: Expr) -> Expr:
    entropy = call("list_entropy", [primitive("list", (x,), list_of(x.type), order=())])
    return call("coalesce", [entropy, Literal(0.0, DOUBLE)])


@declare_aggregate("string_agg group_concat listagg", "The values as text, with a separator; by default `,`.")
def _string_agg(primitive: Primitives, x: Expr, separator: Expr | None = None) -> Expr:
    _check_distinct_order(primitive)
    between = coerce(_constant(separator or Literal(",", VARCHAR), "separator"), VARCHAR)
    joined = primitive("string_agg", (coerce(x, VARCHAR), _constant(between, "separator")), VARCHAR)
    return null_unless(is_present(between), joined) if between == Literal(None, VARCHAR) else joined


def _check_distinct_order(primitive: Primitives) -> None:
    if primitive.distinct and any(key.expr not in primitive.args for key in primitive.order):
        raise BindError("in a DISTINCT aggregate, each ORDER BY expression must be one of the arguments")


@declare_aggregate("mode", "The most frequent value; of those, the first.")
def _mode(primitive: Primitives, x: Expr | None = None) -> Expr | None:
    if not x and len(primitive.order) == 1:
        x = primitive.order[0].expr
    return x and primitive("mode", (x,), x.type)


def _constant(expr: Expr, role: str) -> Literal:
    if not isinstance(expr, Literal):
        raise UnsupportedError(f"an aggregate's {role} that is not a literal is not supported")
    return expr


def _for_fractions(fractions: Expr, value: Callable[[float], Expr]) -> Expr:
    """`value` at one fraction, or at each of a list."""
    if isinstance(fractions, Call) and fractions.name == "cast":
        fractions = fractions.args[0]
    if isinstance(fractions, Call) and fractions.name == "list_value":
        return _listed([_for_fractions(each, value) for each in fractions.args])
    given = to_python(_constant(fractions, "fraction").value, fractions.type)
    if isinstance(given, list):
        return _listed([value(_fraction(each)) for each in given])
    return value(_fraction(given))


def _listed(values: list[Expr]) -> Expr:
    if not values:
        raise BindError("a list of fractions cannot be empty")
    return null_unless(is_present(values[0]), call("list_value", values))


def _fraction(given: object) -> float:
    try:
        if -1 <= (fraction := float(str(given))) <= 1:
            return fraction
    except ValueError:
        pass
    raise BindError(
        f"a quantile's fraction must be a number from -1 to 1, not {'NULL' if given is None else given}"
    )


def _ranked(primitive: Primitives, name: str, x: Expr, fraction: float, descending: bool) -> Expr:
    order = (SortKey(x, descending != (fraction < 0)),)
    return primitive(name, (x, Literal(abs(fraction), DOUBLE)), x.type, order=order)


def _discrete(primitive: Primitives, x: Expr, fractions: Expr, descending: bool) -> Expr:
    return _for_fractions(fractions, lambda q: _ranked(primitive, "quantile_disc", x, q, descending))


def interpolated_type(type: SqlType) -> SqlType | None:
    """That of a value between two of these, if there are such values."""
    if not type.is_numeric and type.base.kind not in _INTERPOLATED:
        return None
    type = DOUBLE if type.is_integer or type.kind is Kind.NULL else type
    return TIMESTAMP if type.kind in (Kind.DATE, *STEPS) else type


def _continuous(primitive: Primitives, x: Expr, fractions: Expr, descending: bool) -> Expr | None:
    if (type := interpolated_type(x.type)) is None:
        return None

    def value(fraction: float) -> Expr:
        names = "quantile_below", "quantile_above"
        below, above = (coerce(_ranked(primitive, name, x, fraction, descending), type) for name in names)
        count = primitive("count", (x,), BIGINT)
        return Call("interpolate", (below, above, count, Literal(abs(fraction), DOUBLE)), type)

    return _for_fractions(fractions, value)


@generated(
    "interpolate",
    *(
        f"{type}, {type}, BIGINT, DOUBLE -> {type}"
        for type in ("float", "DECIMAL", "TIME", "timestamp", "TIMESTAMP_NS", "INTERVAL")
    ),
    about="The value between two neighbours among so many, at a fraction: the last step of quantile_cont.",
)
def _interpolate(
    code: Code, call: Call, below: Int | Float, above: Int | Float, count: Int, fraction: Float
) -> Int | Float:
    position = (count - 1).to_float() * fraction
    part = position - position.apply("floor")
    if isinstance(below, Float) and isinstance(above, Float):
        between = below.resize(64) * (code.float(1.0) - part) + above.resize(64) * part
        return code.select(part.equals(0.0), below, between.resize(below.bits))
    assert isinstance(below, Int) and isinstance(above, Int)
    if call.type.kind is Kind.INTERVAL:
        return code.select(part.equals(0.0), below, _between_intervals(code, below, above, part))
    gap = above - below
    step = gap.to_float() * part
    if call.type.kind is Kind.DECIMAL:  # toward zero
        down = below + step.apply("floor").to_int(min(gap.low, 0), max(gap.high, 0))
        exact = down + ((down < 0) & (step.apply("floor") < step)).to_int()
    else:
        exact = below + step.apply("round").to_int(min(gap.low, 0), max(gap.high, 0))
    return exact.within(min(below.low, above.low), max(below.high, above.high))


def _between_intervals(code: Code, below: Int, above: Int, part: Float) -> Int:
    """In days and microseconds."""
    first, second = (SqlValue.of(INTERVAL, packed).ordinal() for packed in (below, above))
    gap = second - first
    length = first + (gap.to_float() * part).apply("round").to_int(min(gap.low, 0), max(gap.high, 0))
    return pack_checked(
        code, Interval(code.int(0), length.quotient(DAY), length.remainder(DAY)), "a quantile"
    )


@declare_aggregate(
    "quantile_disc quantile", "quantile_disc(x, q): the first value with that fraction up to it."
)
def _quantile_disc(primitive: Primitives, x: Expr, fractions: Expr) -> Expr:
    return _discrete(primitive, x, fractions, False)


@declare_aggregate("approx_quantile reservoir_quantile", "A quantile; here it is exact, as quantile_disc.")
def _approx_quantile(primitive: Primitives, x: Expr, fractions: Expr, sample: Expr | None = None) -> Expr:
    return _discrete(primitive, x, fractions, False)


@declare_aggregate("quantile_cont", "quantile_cont(x, q): the interpolated value at a fraction, or a list.")
def _quantile_cont(primitive: Primitives, x: Expr, fractions: Expr) -> Expr | None:
    return _continuous(primitive, x, fractions, False)


@declare_aggregate("median", "The middle value; between two numbers or times, their mean.")
def _median(primitive: Primitives, x: Expr) -> Expr:
    half = Literal(0.5, DOUBLE)
    middle = _continuous(primitive, x, half, False) or _discrete(primitive, x, half, False)
    return coerce(middle, x.type) if x.type.kind in STEPS else middle


def _within_group(quantile: Callable[[Primitives, Expr, Expr, bool], Expr | None]) -> Build:
    def build(primitive: Primitives, fractions: Expr) -> Expr | None:
        if len(primitive.order) != 1:
            raise BindError("a percentile needs WITHIN GROUP (ORDER BY ...) with one expression")
        (key,) = primitive.order
        return quantile(primitive, key.expr, fractions, key.descending)

    return build


declare_aggregate("percentile_cont", "quantile_cont, spelled with WITHIN GROUP.")(_within_group(_continuous))
declare_aggregate("percentile_disc", "quantile_disc, spelled with WITHIN GROUP.")(_within_group(_discrete))

"""What TIMESTAMP_NS does by itself. Other functions take it as a TIMESTAMP, rounded."""

from __future__ import annotations

from oncedb.codegen import Code, Int, SqlValue
from oncedb.datatypes.types import TIMESTAMP_NS
from oncedb.errors import ConversionError
from oncedb.functions import resolution
from oncedb.functions.casts import coerce
from oncedb.functions.dates.gregorian import finite, keeping_infinity
from oncedb.functions.registry import generated, rewritten, shown
from oncedb.plan.expressions import Call, Expr


@generated(
    "make_timestamp_ns", "BIGINT -> TIMESTAMP_NS", can_raise=True, about="From nanoseconds since 1970."
)
def _make(code: Code, call: Call, nanos: Int) -> Int:
    code.fail_if(
        ~finite(nanos, call.type),
        ConversionError,
        "{} is out of range for a TIMESTAMP_NS",
        *shown(call, nanos),
    )
    return nanos


@generated("whole_microseconds", "TIMESTAMP_NS -> TIMESTAMP")
def _cut(code: Code, call: Call, nanos: Int) -> Int:
    """A cast would round."""
    return keeping_infinity(nanos, TIMESTAMP_NS, nanos // 1000, call.type)


@generated("with_nanoseconds_of", "TIMESTAMP_NS, TIMESTAMP_NS -> TIMESTAMP_NS")
def _restored(code: Code, call: Call, whole: Int, other: Int) -> Int:
    nanos = (whole + other % 1000).least(call.type.bounds[1] - 1)
    return keeping_infinity(whole, call.type, nanos, call.type)


@rewritten("+", "TIMESTAMP_NS, INTERVAL -> TIMESTAMP_NS", "INTERVAL, TIMESTAMP_NS -> TIMESTAMP_NS")
@rewritten("-", "TIMESTAMP_NS, INTERVAL -> TIMESTAMP_NS")
def _moved(call: Call) -> Expr:
    moment, interval = call.args if call.args[0].type == call.type else call.args[::-1]
    moved = resolution.call(call.name, [resolution.call("whole_microseconds", [moment]), interval])
    return resolution.call("with_nanoseconds_of", [coerce(moved, call.type), moment])


@rewritten("epoch", "TIMESTAMP_NS -> DOUBLE")
@rewritten("epoch_us", "TIMESTAMP_NS -> BIGINT")
@rewritten("microsecond", "TIMESTAMP_NS -> BIGINT")
def _of_microseconds(call: Call) -> Expr:
    return resolution.call(call.name, [resolution.call("whole_microseconds", call.args)])


@generated("epoch_ns", "TIMESTAMP_NS -> BIGINT")
@generated("nanosecond", "TIMESTAMP_NS -> BIGINT")
def _count(code: Code, call: Call, nanos: Int) -> SqlValue:
    count = nanos if call.name == "epoch_ns" else nanos % (60 * 10**9)
    return SqlValue(call.type, count, finite(nanos, TIMESTAMP_NS))

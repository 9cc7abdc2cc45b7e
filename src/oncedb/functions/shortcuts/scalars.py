"""Reads numbers and moments in their usual spellings, and writes them as CAST does."""

from __future__ import annotations

from dataclasses import replace

from oncedb.codegen import Bool, Buffer, Bytes, Float, Int
from oncedb.codegen.sqlvalue import Data
from oncedb.columns.refined import labels_of
from oncedb.datatypes.moments import DAY, HOUR, MINUTE, SECOND
from oncedb.datatypes.types import TIMESTAMP, VARCHAR, Kind, SqlType
from oncedb.functions.dates.gregorian import Interval, civil, split
from oncedb.functions.shortcuts.attempts import SHORTCUTS, Attempt, NoShortcut
from oncedb.functions.shortcuts.doubles import LONGEST_DOUBLE, is_signed, nearest_double, write_double
from oncedb.functions.shortcuts.reading import Cursor, date_of, power_of_ten, time_of
from oncedb.functions.shortcuts.writing import Output, magnitude
from oncedb.plan.expressions import Call, Literal

_PLAIN_DAYS = -719_162, 35_804_721  # the years 1 to 99,999
MOMENTS = (Kind.DATE, Kind.TIMESTAMP, Kind.TIMESTAMPTZ)


def read_scalar(attempt: Attempt, text: Bytes, type: SqlType) -> Data:
    cursor = Cursor(attempt, text)
    value = _read(attempt, cursor, type)
    cursor.finish()
    return value


def read_boolean(attempt: Attempt, text: Bytes) -> Bool:
    is_true = text.equals(attempt.constant_text("true"))
    attempt.require(is_true | text.equals(attempt.constant_text("false")))
    return is_true


def _read(attempt: Attempt, cursor: Cursor, type: SqlType) -> Data:
    if type.is_integer or type.kind is Kind.DECIMAL:
        return _read_exact(attempt, cursor, type)
    if type.kind in (Kind.DOUBLE, Kind.FLOAT):
        return _read_float(attempt, cursor, type)
    if type.kind in MOMENTS:
        return _read_moment(attempt, cursor, type)
    if type.kind is Kind.TIME:
        return _read_time(attempt, cursor)
    raise NoShortcut


def _read_digits(attempt: Attempt, cursor: Cursor) -> tuple[Bool, Int, Int]:
    """Whether a number is negative, its digits, and how many of them follow the point."""
    code, is_negative = attempt.code, cursor.skip("-")
    digits, places = code.variable(code.word(0)), code.counter(0)
    attempt.require(cursor.append_digits(digits) > 0)
    with code.when(cursor.skip(".")):
        places.value = cursor.append_digits(digits)
    return is_negative, attempt.require_within(digits.value.to_int(), 0, 2**63 - 1), places.value


def _read_exact(attempt: Attempt, cursor: Cursor, type: SqlType) -> Int:
    code, done = attempt.code, attempt.code.junction()
    is_negative, digits, places = _read_digits(attempt, cursor)
    if type.bounds[0] == 0:
        attempt.require(~is_negative)
    with code.when(places > type.scale):
        divisor = power_of_ten(attempt, places - type.scale)
        done.arrive(digits.quotient(divisor) + (digits.remainder(divisor) * 2 >= divisor).to_int())
    size = done.finish(digits * power_of_ten(attempt, type.scale - places) if type.scale else digits)
    return attempt.require_within(code.select(is_negative, -size, size), *type.bounds)


def _read_float(attempt: Attempt, cursor: Cursor, type: SqlType) -> Float:
    code = attempt.code
    is_negative, digits, places = _read_digits(attempt, cursor)
    exponent = code.counter(0, -999, 999)
    with code.when(cursor.skip("eE")):
        is_small = cursor.rest[0].equals(ord("-"))
        cursor.skip("+-")
        size = cursor.number(3)
        exponent.value = code.select(is_small, -size, size)
    value = nearest_double(attempt, digits, exponent.value - places)
    if type.kind is Kind.FLOAT:  # rounding twice is wrong only by way of the middle of two FLOATs
        attempt.require(~(value.word() & 2**29 - 1).equals(2**28))
        attempt.require((value < 1e38) & ((value > 2e-38) | value.equals(0.0)))
        value = value.resize(32)
    return code.select(is_negative, -value, value)


def _read_time(attempt: Attempt, cursor: Cursor) -> Int:
    micros = attempt.code.counter(time_of(attempt, *cursor.fixed("99:99:99")))
    with attempt.code.when(cursor.skip(".")):
        micros.value += cursor.number(6, is_fraction=True)
    return micros.value


def _read_moment(attempt: Attempt, cursor: Cursor, type: SqlType) -> Int:
    code, days = attempt.code, date_of(attempt, *cursor.fixed("9999-99-99"))
    micros = code.counter(0, -(2**40), 2**40)
    with code.when(cursor.skip(" T")):
        micros.value = _read_time(attempt, cursor)
        with code.when(cursor.rest.length > 0), code.when(~cursor.skip("Z")):
            offset = cursor.offset()
            if type.kind is Kind.TIMESTAMPTZ:
                micros.value -= offset
    return days if type.kind is Kind.DATE else days * DAY + micros.value


def plain_date_and_time(attempt: Attempt, moment: Int, type: SqlType) -> tuple[Int, Int]:
    """Gives up unless the year is one of those of `_PLAIN_DAYS`."""
    if type.kind not in MOMENTS:  # whose units are days or microseconds
        raise NoShortcut
    unit = 1 if type.kind is Kind.DATE else DAY
    first, last = _PLAIN_DAYS
    return split(attempt.require_within(moment, first * unit, (last + 1) * unit - 1), type)


def on_the_clock(attempt: Attempt, moment: Int, type: SqlType) -> tuple[Int, Int, Int]:
    """The date and the time of day in the type's zone, and that zone's offset."""
    if not type.zone:
        return *plain_date_and_time(attempt, moment, type), attempt.code.int(0)
    call = Call("timezone", (Literal(type.zone, VARCHAR), *attempt.call.args[:1]), TIMESTAMP)
    clock = SHORTCUTS[call.name](replace(attempt, call=call), attempt.constant_text(type.zone), moment)
    assert isinstance(clock, Int)
    return *plain_date_and_time(attempt, clock, type), (clock - moment).within(1 - DAY, DAY - 1)


def write_year(output: Output, year: Int) -> None:
    output.word((year // 10_000).word() + ord("0"), (year > 9999).to_int())
    output.fixed(year % 10_000, 4)


def write_offset(output: Output, micros: Int) -> None:
    """Such as `+01` or `-03:30`."""
    code, size = output.code, abs(micros)
    output.byte(code.select(micros < 0, code.int(ord("-")), code.int(ord("+"))))
    output.fixed(size // HOUR, 2)
    for above, unit in ((HOUR, MINUTE), (MINUTE, SECOND)):
        with code.when(size % above > 0):
            output.literal(":")
            output.fixed(size % above // unit, 2)


def label(attempt: Attempt, position: Int, type: SqlType) -> Bytes:
    """Of an ENUM."""
    labels, at = labels_of(type), attempt.require_within(position, 0, len(type.labels) - 1)
    offsets = Buffer(attempt.table(labels.offsets), 8, 0, int(labels.offsets[-1]))
    return Bytes(attempt.table(labels.data) + offsets[at], (offsets[at + 1] - offsets[at]).greatest(0))


def longest_spelling(type: SqlType) -> int:
    if type.kind is Kind.INTERVAL:
        return len("-178956970 years -11 months -2147483648 days -2562047788:00:54.775807")
    return max(LONGEST_DOUBLE, len("2024-01-31 12:00:00.000001+00"), len(f"-0.{2**127}"))


def write_scalar(attempt: Attempt, output: Output, value: Data, type: SqlType) -> None:
    if isinstance(value, Bool):
        write_boolean(output, value)
    elif isinstance(value, Float) and type.kind is Kind.DOUBLE:
        output.mark_if(is_signed(value), "-")
        write_double(attempt, output, value)
    elif not isinstance(value, Int):
        raise NoShortcut
    elif type.is_integer or type.kind is Kind.DECIMAL:
        output.mark_if(value < 0, "-")
        has_whole = type.is_integer or type.precision > type.scale
        output.decimal(abs(value), type.scale, least_whole=int(has_whole))
    elif type.kind in MOMENTS:
        _write_moment(output, *on_the_clock(attempt, value, type), type)
    elif type.kind is Kind.TIME:
        _write_time(output, attempt.require_within(value, 0, DAY))
    elif type.kind is Kind.INTERVAL:
        _write_interval(attempt, output, Interval.unpack(value))
    else:
        raise NoShortcut


def write_boolean(output: Output, value: Bool) -> None:
    yes, no = (output.code.word(int.from_bytes(word, "little")) for word in (b"true", b"false"))
    output.word(output.code.select(value, yes, no), 5 - value.to_int())


def _write_moment(output: Output, days: Int, micros: Int, offset: Int, type: SqlType) -> None:
    year, month, day = civil(days)
    write_year(output, year)
    for number in (month, day):
        output.literal("-")
        output.fixed(number, 2)
    if type.kind is not Kind.DATE:
        output.literal(" ")
        _write_time(output, micros)
    if type.kind is Kind.TIMESTAMPTZ:
        write_offset(output, offset)


def _write_interval(attempt: Attempt, output: Output, interval: Interval) -> None:
    code, first, (months, days, micros) = output.code, output.size.value, interval
    for unit, count in (("year", months.quotient(12)), ("month", months.remainder(12)), ("day", days)):
        with code.when(~count.equals(0)):
            output.mark_if(output.size.value > first, " ")
            output.mark_if(count < 0, "-")
            output.decimal(abs(count), 0)
            output.literal(f" {unit}")
            output.mark_if(abs(count) > 1, "s")
    with code.when(~micros.equals(0) | output.size.value.equals(first)):
        output.mark_if(output.size.value > first, " ")
        output.mark_if(micros < 0, "-")
        _write_time(output, magnitude(attempt, micros))


def _write_time(output: Output, micros: Int) -> None:
    if micros.high <= DAY:
        output.fixed(micros // HOUR, 2)
    else:
        output.decimal(micros // HOUR, 0, least_whole=2)
    for number in (micros // MINUTE % 60, micros // SECOND % 60):
        output.literal(":")
        output.fixed(number, 2)
    with output.code.when(micros % SECOND > 0):
        output.literal(".")
        output.fixed(micros % SECOND, 6)
        output.drop_zeros()

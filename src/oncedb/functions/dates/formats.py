"""Dates and timestamps as text in a given format, with English names whatever the locale."""

from __future__ import annotations

import re
from collections.abc import Callable, Container

import numpy as np

from oncedb.codegen import Code, Int, SqlValue
from oncedb.columns.arrow import from_arrow, to_arrow
from oncedb.columns.refined import coarser
from oncedb.columns.vectors import Array, Flat
from oncedb.datatypes.moments import DAY, HOUR, INFINITY, MINUTE, SECOND
from oncedb.datatypes.types import BIGINT, BOOLEAN, TIMESTAMP, TIMESTAMPTZ, VARCHAR, Kind
from oncedb.errors import BindError, InvalidInputError
from oncedb.functions import resolution
from oncedb.functions.batches import (
    array_of,
    by_first_vector,
    data_of,
    text_scalar,
)
from oncedb.functions.casts import coerce
from oncedb.functions.dates import gregorian
from oncedb.functions.dates.calendar_arrays import DAY_NAMES, MONTH_NAMES, Dates, weekday
from oncedb.functions.dates.connection_zone import binding_in
from oncedb.functions.registry import Values, declare, generated
from oncedb.functions.text_casts import clocks_and_offsets
from oncedb.loading import pa, pc
from oncedb.plan.expressions import Call, Expr, Literal, Parameter

_COMPOSITES = {"%c": "%Y-%m-%d %H:%M:%S", "%x": "%Y-%m-%d", "%X": "%H:%M:%S", "%T": "%H:%M:%S"}
_NAME_BYTES = 10  # of an entry in a table of names: its length, and then the name
_SPECIFIER = r"(%-?.?)"


def pieces_of(format: str, known: Container[str]) -> list[str]:
    """Plain text at even positions, and specifiers between."""
    if not format:
        raise InvalidInputError("the format of a date or time cannot be empty")
    pieces = re.split(_SPECIFIER, re.sub(_SPECIFIER, lambda m: _COMPOSITES.get(m[0], m[0]), format))
    for specifier in pieces[1::2]:
        if specifier not in known:
            raise InvalidInputError(f"the format {format!r} has the unknown specifier {specifier}")
    return pieces


def constant_format(call: Call) -> str | None:
    """The second argument, which must be a constant, if its value is known by now."""
    format = call.args[1]
    if format.columns or isinstance(format, Parameter) or resolution.is_volatile(format):
        raise BindError(f"the format of {call.name} must be a constant")  # a parameter then gives its value
    return format.value if isinstance(format, Literal) and isinstance(format.value, str) else None


def _digits(numbers: Array, width: int) -> pa.Array:
    """Padded with zeros, unless negative."""
    texts = to_arrow(Flat(BIGINT, numbers)).cast(pa.string())
    padded = pc.ascii_lpad(texts, width, "0")
    return pc.if_else(_truths(numbers < 0), texts, padded) if (numbers < 0).any() else padded


def _truths(flags: Array) -> pa.Array:
    return to_arrow(Flat(BOOLEAN, flags.view(np.int8)))


def _named(names: tuple[str, ...], positions: Array, length: int | None = None) -> pa.Array:
    return array_of([name[:length] for name in names], VARCHAR).take(to_arrow(Flat(BIGINT, positions)))


# Each takes the dates and the times of day.
_NUMBERS: dict[str, tuple[int, Callable[[Dates, Array], Array]]] = {
    "Y": (4, lambda dates, clock: dates.year),
    "G": (4, lambda dates, clock: dates.thursday.year),
    "y": (2, lambda dates, clock: abs(dates.year) % 100),
    "m": (2, lambda dates, clock: dates.month),
    "d": (2, lambda dates, clock: dates.day),
    "j": (3, lambda dates, clock: dates.day_of_year),
    "u": (1, lambda dates, clock: weekday(dates.days) + 1),
    "w": (1, lambda dates, clock: weekday(dates.days + 1)),
    "U": (2, lambda dates, clock: (dates.day_of_year + 6 - weekday(dates.days + 1)) // 7),
    "W": (2, lambda dates, clock: (dates.day_of_year + 6 - weekday(dates.days)) // 7),
    "V": (2, lambda dates, clock: (dates.thursday.day_of_year + 6) // 7),
    "H": (2, lambda dates, clock: clock // HOUR),
    "I": (2, lambda dates, clock: (clock // HOUR - 1) % 12 + 1),
    "M": (2, lambda dates, clock: clock // MINUTE % 60),
    "S": (2, lambda dates, clock: clock // SECOND % 60),
    "g": (3, lambda dates, clock: clock % SECOND // 1000),
    "f": (6, lambda dates, clock: clock % SECOND),
    "n": (9, lambda dates, clock: clock % SECOND * 1000),
}
_WORDS: dict[str, Callable[[Dates, Array], pa.Array]] = {
    "a": lambda dates, clock: _named(DAY_NAMES, weekday(dates.days), 3),
    "A": lambda dates, clock: _named(DAY_NAMES, weekday(dates.days)),
    "b": lambda dates, clock: _named(MONTH_NAMES, dates.month - 1, 3),
    "h": lambda dates, clock: _named(MONTH_NAMES, dates.month - 1, 3),
    "B": lambda dates, clock: _named(MONTH_NAMES, dates.month - 1),
    "p": lambda dates, clock: _named(("AM", "PM"), clock // (12 * HOUR)),
}
UNPADDED = "dmyHIMSj"
SPECIFIERS = {
    *(f"%{letter}" for letter in (*_NUMBERS, *_WORDS, *"zZ%")),
    *(f"%-{letter}" for letter in UNPADDED),
}


def format_moments(moments: Values, format: str) -> pa.Array:
    """A vector of dates or timestamps as text."""
    kind, zone = moments.type.kind, moments.type.zone
    moments, offsets = clocks_and_offsets(moments) if zone else (moments, text_scalar("+00"))
    values = data_of(moments).astype(np.int64)
    nanos, values = (values % 1000, coarser(values, 1000)) if kind is Kind.TIMESTAMP_NS else (0, values)
    days, clock = (values, values * 0) if kind is Kind.DATE else np.divmod(values, DAY)
    fixed = {"Z": zone or "UTC" * (kind is Kind.TIMESTAMPTZ), "%": "%"}
    dates, parts = Dates(days), [pa.repeat(text_scalar(""), len(values))]
    for position, piece in enumerate(pieces_of(format, SPECIFIERS)):
        if position % 2 == 0 or piece[-1] in fixed:
            parts.append(text_scalar(fixed[piece[-1]] if position % 2 else piece))
        elif piece[-1] == "z":
            parts.append(offsets)
        elif piece[-1] in _WORDS:
            parts.append(_WORDS[piece[-1]](dates, clock))
        else:
            width, number = _NUMBERS[piece[-1]]
            parts.append(
                _digits(number(dates, clock) + nanos * (piece[-1] == "n"), 1 if "-" in piece else width)
            )
    texts = pc.binary_join_element_wise(*parts, text_scalar(""))
    if (infinite := abs(values) == INFINITY[kind]).any():
        texts = pc.if_else(_truths(infinite), _named(("-infinity", "infinity"), (values > 0) * 1), texts)
    if moments.valid is None:
        return texts
    return pc.if_else(_truths(moments.valid != 0), texts, pa.nulls(len(texts), texts.type))


def _bind(call: Call) -> Call:
    if (format := constant_format(call)) is not None:
        pieces_of(format, SPECIFIERS)
    return call


@by_first_vector(
    "strftime",
    "moment, VARCHAR -> VARCHAR",
    "TIMESTAMP_NS, VARCHAR -> VARCHAR",
    bind=_bind,
    about="A date or timestamp as text in a format.",
)
def _strftime(call: Call, moments: Values, format: str) -> Values:
    return from_arrow(format_moments(moments, format), VARCHAR)


def _bind_format_first(call: Call) -> Expr:
    """In this order DuckDB takes an instant as a TIMESTAMP in UTC, whatever the connection's zone."""
    format, moment = call.args
    with binding_in("UTC"):
        return resolution.call(
            call.name, (coerce(moment, TIMESTAMP) if moment.type == TIMESTAMPTZ else moment, format)
        )


declare("strftime", "VARCHAR, moment -> VARCHAR", bind=_bind_format_first)


@generated("dayname", "moment -> VARCHAR", guarded=True, about="The name of the day of the week.")
@generated("monthname", "moment -> VARCHAR", guarded=True, about="The name of the month.")
def _name(code: Code, call: Call, moment: Int) -> SqlValue:
    type = call.args[0].type
    date = gregorian.split(moment, type)[0]
    names = DAY_NAMES if call.name == "dayname" else MONTH_NAMES
    position = gregorian.weekday(date) if call.name == "dayname" else gregorian.civil(date).month - 1
    table = code.text(b"".join(bytes([len(n)]) + n.encode().ljust(_NAME_BYTES - 1) for n in names))
    entry = table.slice(position * _NAME_BYTES)
    return SqlValue(call.type, entry.slice(1, entry[0]), gregorian.finite(moment, type))

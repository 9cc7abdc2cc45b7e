"""Dates and timestamps to and from text in a given format, with English names whatever the locale."""

from __future__ import annotations

import datetime as dt
import functools
import re
from collections.abc import Callable, Container, Sequence
from typing import NamedTuple

from oncedb.errors import InvalidInputError
from oncedb.functions import resolution
from oncedb.functions.batches import by_row
from oncedb.functions.casts import coerce
from oncedb.functions.gregorian import DAY, DAYS_IN_400_YEARS, INFINITY
from oncedb.functions.intervals import swapped
from oncedb.functions.registry import declare, rewritten
from oncedb.plan.datum import show
from oncedb.plan.expressions import Call, Expr, Literal
from oncedb.plan.types import TIMESTAMP, TIMESTAMPTZ, VARCHAR, Kind

_EPOCH = dt.datetime(1970, 1, 1)
_MICROSECOND = dt.timedelta(microseconds=1)
_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
_COMPOSITES = {"%c": "%Y-%m-%d %H:%M:%S", "%x": "%Y-%m-%d", "%X": "%H:%M:%S", "%T": "%H:%M:%S"}
_SPECIFIER = r"(%-?.?)"


class _Moment(NamedTuple):
    """Python's years are 1 to 9999, so `at` is a whole number of 400-year cycles away."""

    at: dt.datetime
    years_later: int
    zone: str


def _year(year: int) -> str:
    return f"{year:04}" if year >= 0 else str(year)


_WRITERS: dict[str, Callable[[_Moment], str]] = {
    "%a": lambda m: _DAYS[m.at.weekday()][:3],
    "%A": lambda m: _DAYS[m.at.weekday()],
    "%b": lambda m: _MONTHS[m.at.month - 1][:3],
    "%h": lambda m: _MONTHS[m.at.month - 1][:3],
    "%B": lambda m: _MONTHS[m.at.month - 1],
    "%Y": lambda m: _year(m.at.year + m.years_later),
    "%G": lambda m: _year(m.at.isocalendar().year + m.years_later),
    "%y": lambda m: f"{abs(m.at.year + m.years_later) % 100:02}",
    "%p": lambda m: "AM" if m.at.hour < 12 else "PM",
    "%g": lambda m: f"{m.at.microsecond // 1000:03}",
    "%n": lambda m: f"{m.at.microsecond:06}000",
    "%z": lambda m: "+00",
    "%Z": lambda m: m.zone,
    "%%": lambda m: "%",
}
for _letter in "dmHIMSfjuwUVW":
    _WRITERS[f"%{_letter}"] = functools.partial(lambda format, m: m.at.strftime(format), f"%{_letter}")
for _letter in "dmyHIMSj":
    _WRITERS[f"%-{_letter}"] = functools.partial(lambda write, m: str(int(write(m))), _WRITERS[f"%{_letter}"])


def _pieces(format: str, known: Container[str]) -> list[str]:
    """Plain text at even positions, and specifiers between."""
    pieces = re.split(_SPECIFIER, re.sub(_SPECIFIER, lambda m: _COMPOSITES.get(m[0], m[0]), format))
    for specifier in pieces[1::2]:
        if specifier not in known:
            raise InvalidInputError(f"the format {format!r} has the unknown specifier {specifier}")
    return pieces


@functools.lru_cache(maxsize=256)
def _writer(format: str) -> Callable[[_Moment], str]:
    pieces = _pieces(format, _WRITERS)
    steps = [(_WRITERS[specifier], text) for specifier, text in zip(pieces[1::2], pieces[2::2], strict=True)]
    return lambda moment: pieces[0] + "".join([write(moment) + text for write, text in steps])


def _format(micros: int, format: str, zone: str = "") -> str:
    if abs(micros) == INFINITY[Kind.TIMESTAMP]:
        return show(micros, TIMESTAMP)
    cycles, rest = divmod(micros, DAYS_IN_400_YEARS * DAY)
    return _writer(format)(_Moment(_EPOCH + rest * _MICROSECOND, 400 * cycles, zone))


def _bind_date(call: Call) -> Expr:
    return resolution.call(call.name, (coerce(call.args[0], TIMESTAMP), call.args[1]))


by_row("strftime", "TIMESTAMP, VARCHAR -> VARCHAR", about="A date or timestamp as text in a format.")(_format)
by_row("strftime", "TIMESTAMPTZ, VARCHAR -> VARCHAR")(functools.partial(_format, zone="UTC"))
declare("strftime", "DATE, VARCHAR -> VARCHAR", bind=_bind_date)
declare("strftime", "VARCHAR, moment -> VARCHAR", bind=swapped)


@rewritten("dayname", "moment -> VARCHAR", about="The name of the day of the week.")
@rewritten("monthname", "moment -> VARCHAR", about="The name of the month.")
def _name(call: Call) -> Expr:
    return resolution.call(
        "strftime", (call.args[0], Literal("%A" if call.name == "dayname" else "%B", VARCHAR))
    )


def _any_of(names: Sequence[str]) -> str:
    return "|".join([*names, *(name[:3] for name in names)])


_READERS = {
    **{f"%{flag}{letter}": r"\d\d?" for letter in "dmyHIMS" for flag in ("", "-")},
    **dict.fromkeys(("%a", "%A"), _any_of(_DAYS)),
    **dict.fromkeys(("%b", "%h", "%B"), _any_of(_MONTHS)),
    **dict.fromkeys(("%j", "%-j", "%g"), r"\d{1,3}"),
    "%Y": r"\d{1,4}",
    "%f": r"\d{1,6}",
    "%p": "AM|PM",
    "%z": r"Z|[-+]\d\d(?::?\d\d)?",
    "%%": "%",
}


@functools.lru_cache(maxsize=256)
def _reader(format: str) -> tuple[re.Pattern[str], list[str]]:
    """A pattern with a group for each specifier, and their letters."""
    pieces = _pieces(format, _READERS)
    patterns = (
        f"((?>{_READERS[piece]}))" if position % 2 else r"\s+".join(map(re.escape, re.split(r"\s+", piece)))
        for position, piece in enumerate(pieces)
    )
    return re.compile("".join(patterns), re.IGNORECASE | re.ASCII), [piece[-1] for piece in pieces[1::2]]


def _from_fields(fields: dict[str, str]) -> dt.datetime:
    def number(letter: str, default: int = 0) -> int:
        return int(fields.get(letter, default))

    year = number("y") + (1900 if number("y") >= 69 else 2000) if "y" in fields else number("Y", 1900)
    name = next((fields[letter].title() for letter in "bhB" if letter in fields), None)
    month = [month[:3] for month in _MONTHS].index(name[:3]) + 1 if name else number("m", 1)
    hour = number("H", number("I"))
    if "p" in fields:
        if hour > 12:
            raise ValueError("the hour is past 12")
        hour = hour % 12 + 12 * (fields["p"].upper() == "PM")
    micros = int(fields.get("f", fields.get("g", "")).ljust(6, "0"))
    at = dt.datetime(year, month, number("d", 1), hour, number("M"), number("S"), micros)
    if (at := at + dt.timedelta(number("j", 1) - 1)).year != year:
        raise ValueError("the day is not in the year")
    zone = fields.get("z", "").replace(":", "").ljust(5, "0")
    offset = dt.timedelta(hours=int(zone[1:3]), minutes=int(zone[3:]))
    return at + offset if zone[0] == "-" else at - offset


def _bind_reading(call: Call) -> Call:
    format = call.args[1]
    zoned = isinstance(format, Literal) and "%z" in re.findall(_SPECIFIER, str(format.value))
    return Call(call.name, call.args, TIMESTAMPTZ) if zoned else call


_READING = "VARCHAR, VARCHAR -> TIMESTAMP"


@by_row("try_strptime", _READING, bind=_bind_reading, about="As strptime, but NULL if the text does not fit.")
def _try_strptime(text: str, format: str) -> int | None:
    pattern, letters = _reader(format)
    if (match := pattern.fullmatch(text.strip())) is None:
        return None
    try:
        return (_from_fields(dict(zip(letters, match.groups(), strict=True))) - _EPOCH) // _MICROSECOND
    except (ValueError, OverflowError):
        return None


@by_row("strptime", _READING, bind=_bind_reading, can_raise=True, about="The timestamp in a formatted text.")
def _strptime(text: str, format: str) -> int:
    if (micros := _try_strptime(text, format)) is None:
        raise InvalidInputError(f"cannot read {text!r} as a timestamp in the format {format!r}")
    return micros

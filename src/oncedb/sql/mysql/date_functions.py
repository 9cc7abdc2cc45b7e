"""MySQL's functions of dates and times. The time zone is UTC."""

from __future__ import annotations

import re
from functools import partial

from oncedb import functions
from oncedb.datatypes import types
from oncedb.datatypes.moments import SECOND
from oncedb.datatypes.types import BIGINT, DATE, DOUBLE, INTEGER, INTERVAL, NULL, TIME, TIMESTAMP, VARCHAR
from oncedb.errors import BindError, UnsupportedError
from oncedb.plan.expressions import CastLiteral, Expr, Literal
from oncedb.sql.mysql.conversions import ours
from oncedb.sql.mysql.meanings import as_ours, constant, means
from oncedb.sql.mysql.number_functions import not_negative
from oncedb.sql.mysql.operators import shifted

# The binder gives these the statement's time as a first argument.
CLOCKS = "now", "current_timestamp", "localtime", "localtimestamp", "utc_timestamp"

# MySQL's specifiers, and strftime's. Any other letter stands for itself.
_SPECIFIERS = {
    **{letter: f"%{letter}" for letter in "abdfHIjmpSwYy%"},
    **{"c": "%-m", "e": "%-d", "h": "%I", "i": "%M", "k": "%-H", "l": "%-I", "M": "%B", "s": "%S"},
    **{"r": "%I:%M:%S %p", "T": "%H:%M:%S", "U": "%U", "v": "%V", "W": "%A", "x": "%G"},
}
_REFUSED_SPECIFIERS = "DuVX"
_DAYS_TO_1970 = 719_528  # from the year 0
_EPOCH = CastLiteral(0, DATE)

as_ours("year quarter month day dayofmonth dayofyear dayname monthname weekofyear last_day", "moment")
as_ours("hour minute second", "clock")


@means(" ".join(CLOCKS), "any, [integer]")
def _now(now: Literal, *digits: Expr) -> Expr:
    """In whole seconds, unless more digits are asked for."""
    wanted = int(constant(digits[0], "the precision of a time").value or 0) if digits else 0
    if not 0 <= wanted <= 6:
        raise BindError("the precision of a time is from 0 to 6")
    unit = 10 ** (6 - wanted)
    return CastLiteral(int(now.value or 0) // unit * unit, TIMESTAMP)


def in_whole_seconds(moment: Expr) -> Expr:
    """Rounded, as a DATETIME or a TIME without a precision is."""
    stamp = ours("+", _EPOCH, moment) if moment.type == TIME else moment
    later = ours("+", stamp, functions.cast(Literal("500 ms", VARCHAR), INTERVAL))
    return functions.cast(ours("date_trunc", "second", later), moment.type)


@means("microsecond", "clock")
def _microsecond(moment: Expr) -> Expr:
    return ours("%", ours("microsecond", moment), SECOND)


@means("dayofweek", "moment")
def _dayofweek(moment: Expr) -> Expr:
    """From 1 on Sunday."""
    return ours("+", ours("dayofweek", moment), 1)


@means("weekday", "moment")
def _weekday(moment: Expr) -> Expr:
    """From 0 on Monday."""
    return ours("-", ours("isodow", moment), 1)


def _week(name: str, date: Expr, *mode: Expr) -> Expr:
    chosen = constant(mode[0], f"the mode of {name.upper()}").value if mode else 0
    return ours(f"mysql.{name}", date, Literal(int(chosen or 0) % 8, INTEGER))


def _moved(operator: str, moment: Expr, interval: Expr) -> Expr:
    if interval.type != INTERVAL:
        raise BindError("DATE_ADD and DATE_SUB take a date and an INTERVAL")
    return shifted(operator, moment, interval)


for _name in ("week", "yearweek"):
    means(_name, "date, [integer]")(partial(_week, _name))
means("date_add", "moment, any")(partial(_moved, "+"))
means("date_sub", "moment, any")(partial(_moved, "-"))
means("datediff", "date, date")(partial(ours, "-"))


@means("to_days", "date")
def _to_days(date: Expr) -> Expr:
    return ours("+", ours("-", date, _EPOCH), _DAYS_TO_1970)


@means("to_seconds", "moment")
def _to_seconds(moment: Expr) -> Expr:
    seconds = ours("floor", ours("epoch", functions.cast(moment, TIMESTAMP)))
    return ours("+", functions.cast(seconds, BIGINT), _DAYS_TO_1970 * 86_400)


@means("unix_timestamp", "moment")
def _unix_timestamp(moment: Expr) -> Expr:
    """With a fraction wherever there may be one. Before 1970 it is 0."""
    micros = not_negative(ours("epoch_us", functions.cast(moment, TIMESTAMP)))
    if moment.type == DATE or (isinstance(moment, Literal) and not int(moment.value or 0) % SECOND):
        return ours("//", micros, SECOND)
    return ours("*", micros, Literal(1, types.decimal(6, 6)))


@means("from_unixtime", "number, [text]")
def _from_unixtime(seconds: Expr, *format: Expr) -> Expr:
    since_1970 = ours("if", ours(">=", seconds, 0), functions.cast(seconds, DOUBLE), Literal(None, NULL))
    moment = functions.cast(ours("to_timestamp", since_1970), TIMESTAMP)
    return _date_format(moment, *format) if format else moment


@means("date_format", "moment, text")
def _date_format(moment: Expr, format: Expr) -> Expr:
    if (theirs := constant(format, "the format of a date").value) is None:
        return Literal(None, VARCHAR)

    def translated(found: re.Match[str]) -> str:
        if found[1] and found[1] in _REFUSED_SPECIFIERS:
            raise UnsupportedError(f"{found[0]} is not supported in DATE_FORMAT")
        return _SPECIFIERS.get(found[1] or "%", found[1])

    return ours("strftime", functions.cast(moment, TIMESTAMP), re.sub(r"(?s)%(.?)", translated, str(theirs)))

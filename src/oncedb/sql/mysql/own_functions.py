"""Functions that only MySQL has, in terms of ours."""

from __future__ import annotations

import re
from collections.abc import Callable

from oncedb import functions
from oncedb.errors import BindError, UnsupportedError
from oncedb.functions.git.mysql import as_text
from oncedb.plan.expressions import Expr, Literal
from oncedb.plan.types import BIGINT, DATE, INTERVAL, TIMESTAMP, VARCHAR

# MySQL's specifiers, and strftime's. Any other letter stands for itself.
_SPECIFIERS = {
    **{letter: f"%{letter}" for letter in "abdfHIjmpSwYy%"},
    **{"c": "%-m", "e": "%-d", "h": "%I", "i": "%M", "k": "%-H", "l": "%-I", "M": "%B", "s": "%S"},
    **{"r": "%I:%M:%S %p", "T": "%H:%M:%S", "U": "%U", "v": "%V", "W": "%A", "x": "%G"},
}
_REFUSED_SPECIFIERS = "DuVX"
_MOST_PIECES = 2**40


def _moment(value: Expr) -> Expr:
    return functions.cast(value, TIMESTAMP) if value.type == VARCHAR else value


def _date_format(moment: Expr, format: Expr) -> Expr:
    if not isinstance(format, Literal) or not isinstance(format.value, str):
        raise BindError("the format of DATE_FORMAT must be a constant such as '%Y-%m'")

    def translated(found: re.Match[str]) -> str:
        if found[1] and found[1] in _REFUSED_SPECIFIERS:
            raise UnsupportedError(f"{found[0]} is not supported in DATE_FORMAT")
        return _SPECIFIERS.get(found[1] or "%", found[1])

    ours = Literal(re.sub(r"(?s)%(.?)", translated, format.value), VARCHAR)
    return functions.call("strftime", [functions.cast(moment, TIMESTAMP), ours])


def _datediff(end: Expr, start: Expr) -> Expr:
    """In days, whatever the times of day."""
    return functions.call("-", [functions.cast(_moment(each), DATE) for each in (end, start)])


def _date_sub(moment: Expr, interval: Expr) -> Expr:
    if interval.type != INTERVAL:
        raise BindError("DATE_SUB takes a date and an INTERVAL")
    return functions.call("-", [_moment(moment), interval])


def _substring_index(text: Expr, separator: Expr, count: Expr) -> Expr:
    """What lies before the nth separator; or, for a negative n, after the nth from the end."""
    if not (isinstance(separator, Literal) and isinstance(separator.value, str)) or not (
        isinstance(count, Literal) and count.type.is_integer and isinstance(count.value, int)
    ):
        raise BindError("SUBSTRING_INDEX takes a text, and then a constant text and a constant integer")
    wanted = max(-_MOST_PIECES, min(count.value, _MOST_PIECES)) if separator.value else 0
    bounds = (Literal(bound, BIGINT) for bound in ((wanted, -1) if wanted < 0 else (1, max(wanted, 1))))
    pieces = functions.call("string_split", [functions.cast(as_text(text), VARCHAR), separator])
    kept = functions.call("array_to_string", [functions.call("list_slice", [pieces, *bounds]), separator])
    return kept if wanted else functions.call("left", [kept, Literal(0, BIGINT)])


OWN_FUNCTIONS: dict[tuple[str, int], Callable[..., Expr]] = {
    ("date_format", 2): _date_format,
    ("date_sub", 2): _date_sub,
    ("datediff", 2): _datediff,
    ("locate", 2): lambda part, text: functions.call("strpos", [as_text(text), as_text(part)]),
    ("rand", 0): lambda: functions.call("random", []),
    ("substring_index", 3): _substring_index,
}

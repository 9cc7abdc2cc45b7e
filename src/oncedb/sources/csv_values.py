"""Turns a CSV column's text into values. Guessing a type and reading it are the same strict test."""

from __future__ import annotations

from functools import cache

import pyarrow as pa

from oncedb.plan.arrow import arrow_type, to_arrow
from oncedb.plan.datum import from_datums
from oncedb.plan.types import BIGINT, BOOLEAN, DATE, DOUBLE, TIME, TIMESTAMP, TIMESTAMPTZ, VARCHAR, SqlType

GUESSES = (BOOLEAN, BIGINT, DOUBLE, DATE, TIME, TIMESTAMP, TIMESTAMPTZ, VARCHAR)  # narrowest first

_MISSING = ("", "NA", "N/A", "NULL")  # in a column that is not text
_CODE = r"^[-+]?0[0-9xX]"  # 007 and 0x1F would lose their spelling as numbers
_LONG_INTEGER = r"^[-+]?[0-9]{16,}$"  # a DOUBLE would round it
_SUBMICROSECOND = r"(:[0-9]{2}\.[0-9]{6})[0-9]+"


@cache
def _strings(*values: str | None) -> pa.Array:
    return to_arrow(from_datums(values, VARCHAR))


def cleaned(text: pa.Array) -> pa.Array:
    """Without spaces around it, and with NULL for the spellings of a missing value."""
    import pyarrow.compute as pc

    trimmed = pc.ascii_trim_whitespace(text)
    missing = pc.is_in(trimmed, value_set=_strings(*_MISSING))
    return pc.if_else(missing, _strings(None)[0], trimmed) if missing.true_count else trimmed


def parse(text: pa.Array, type: SqlType) -> pa.Array | None:
    """The values of `cleaned` text, or None if any of them would be misread as this type."""
    try:
        if len(text) > 1000:
            _parse(text[:100], type)  # Arrow is slow to fail on every row
        return _parse(text, type)
    except ValueError:
        return None


def first_misfit(text: pa.Array, type: SqlType) -> int:
    """The position of the first value that `parse` refuses."""
    start, stop = 0, len(text)
    while stop - start > 1:
        middle = (start + stop) // 2
        start, stop = (start, middle) if parse(text[start:middle], type) is None else (middle, stop)
    return start


def _parse(text: pa.Array, type: SqlType) -> pa.Array:
    import pyarrow.compute as pc

    if type == BOOLEAN and _any_match(text, "^[01]$"):
        raise ValueError("a number")
    if type in (BIGINT, DOUBLE):
        signed = pc.ascii_ltrim(text, "+-")
        if _any_match(signed.filter(pc.starts_with(signed, "0")), _CODE):
            raise ValueError("a code")
        if type == DOUBLE and (pc.max(pc.binary_length(text)).as_py() or 0) > 15:
            if _any_match(text, _LONG_INTEGER):
                raise ValueError("too many digits")
        elif type == BIGINT and pc.starts_with(text, "+").true_count:
            text = pc.replace_substring_regex(text, r"^\+([0-9])", r"\1")
    if type in (TIME, TIMESTAMP, TIMESTAMPTZ):
        if (pc.max(pc.binary_length(text)).as_py() or 0) > (15 if type == TIME else 26):
            text = pc.replace_substring_regex(text, _SUBMICROSECOND, r"\1")
        if type == TIME:
            if _any_match(text, r"^[0-9]{0,2}$|[^0-9:.]|^[0-9]{3}"):
                raise ValueError("not a time")
            text = pc.binary_replace_slice(text, 0, 0, "1970-01-01 ").cast(arrow_type(TIMESTAMP))
    return text.cast(arrow_type(type))


def _any_match(text: pa.Array, pattern: str) -> bool:
    import pyarrow.compute as pc

    return bool(pc.match_substring_regex(text, pattern).true_count)

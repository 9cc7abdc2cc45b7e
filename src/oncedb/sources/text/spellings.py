"""The ways in which a column of text may spell its values. Guessing a type and reading it are one test."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oncedb.functions.nested_casts import cast_members
from oncedb.functions.parsing import parse
from oncedb.plan.arrow import arrow_type, from_arrow, to_arrow
from oncedb.plan.types import BIGINT, DOUBLE, VARCHAR, Form, Kind, SqlType
from oncedb.plan.vectors import Array, Flat, Text, Vector
from oncedb.sources.arrays import array_of, flags_of, integers_of, only_where, present, text_buffers

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "\\N")

_EXACT = 2**53  # a DOUBLE holds every integer below this
_MINUS = "\N{MINUS SIGN}"
_GAPS = "\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}'\N{RIGHT SINGLE QUOTATION MARK}"


class Convention(Enum):
    """What a file must keep to for a spelling to apply. The same text may fit two of them."""

    POINT = "."
    COMMA = ","
    DAY_FIRST = "d"
    MONTH_FIRST = "m"
    YEAR_FIRST = "y"


@dataclass(frozen=True)
class Spelling(ABC):
    type: SqlType
    convention: Convention | None = None

    @abstractmethod
    def read(self, text: pa.Array) -> pa.Array:
        """The values of trimmed text, with NULL for each that is not spelled this way."""

    def may_fit(self, value: str) -> bool:
        """A quick test that spares `read` most columns."""
        return True

    @property
    def option(self) -> str:
        """How a user asks for its convention."""
        return ""


@dataclass(frozen=True)
class Cast(Spelling):
    """Whatever CAST takes, for a type that the user gave. But to CAST, `03/04/24` is in the year 3."""

    def read(self, text: pa.Array) -> pa.Array:
        if self.type.kind in (Kind.DATE, Kind.TIMESTAMP, Kind.TIMESTAMPTZ):
            text = only_where(text, ~matches(text, r"\d\d?\D.*"))
        return _cast_each(text, self.type)


@dataclass(frozen=True)
class Boolean(Spelling):
    def may_fit(self, value: str) -> bool:
        return value.lower() in ("true", "false")

    def read(self, text: pa.Array) -> pa.Array:
        lower = pc.ascii_lower(text)
        return only_where(lower, flags_of(pc.is_in(lower, array_of(["true", "false"])))).cast(pa.bool_())


@dataclass(frozen=True)
class Number(Spelling):
    """Without a convention, plain digits. With one, that decimal separator, and groups of thousands.

    A guess takes no text that would lose something as a number: `007`, `+4712345678`, or in a DOUBLE
    an integer that it would round.
    """

    is_guess: bool = True
    group: str | None = None  # the separator of thousands, if the user gave one

    @property
    def option(self) -> str:
        return f"decimal_separator = '{self._point}'"

    def may_fit(self, value: str) -> bool:
        return re.fullmatch(self._pattern, value, re.ASCII) is not None

    def read(self, text: pa.Array) -> pa.Array:
        if (values := self._read_plain(text)) is not None:
            return values
        fits = matches(text, self._pattern)
        text = only_where(text, fits & ~matches(text, r"\+\d{8,}") if self.is_guess else fits)
        text = pc.replace_substring_regex(text, f"^[+]|[{self._groups} ]", "")
        text = pc.replace_substring(pc.replace_substring(text, _MINUS, "-"), self._point, ".")
        if self.type.is_integer and not self.is_guess:
            text = pc.replace_substring_regex(text, r"\.0*$", "")
        try:
            values = text.cast(arrow_type(self.type))
        except pa.ArrowInvalid:
            values = _cast_each(text, self.type)
        if self.type.form is Form.FLOAT and (large := _sizes(values) >= _EXACT).any():
            rounded = large & matches(text, r"-?\d+") & self.is_guess
            return only_where(values, ~rounded & ~(np.isinf(_sizes(values)) & matches(text, r".*\d")))
        return values

    @property
    def _point(self) -> str:
        return self.convention.value if self.convention else "."

    @property
    def _groups(self) -> str:
        """For a class of characters."""
        if self.group:
            return (
                self.group
                if self.group.isalnum() or not self.group.isascii()
                else f"\\x{ord(self.group):02x}"
            )
        return _GAPS + ("." if self._point == "," else ",")

    @cached_property
    def _pattern(self) -> str:
        """In the syntax that `re` and Arrow share."""
        whole = r"0|[1-9]\d{0,37}" if self.is_guess else r"\d+"
        if self.convention:
            whole += rf"|[1-9]\d{{0,2}}(?:[{self._groups}]\d{{3}})+"
        point, sign = f"[{self._point}]", f"[-+{_MINUS}]?"
        if not self.type.is_integer:
            spaced = rf"[1-9]\d{{0,2}}(?: \d{{3}})+{point}\d+"  # without a fraction it may be a phone number
            number = rf"{sign}(?:(?:{whole})(?:{point}\d*)?|{point}\d+|{spaced})(?:[eE][-+]?\d+)?"
            return number + "|[-+]?(?i:nan|inf|infinity)" if self.type.form is Form.FLOAT else number
        return f"{sign}(?:{whole})" + ("" if self.is_guess else f"(?:{point}0*)?")

    def _read_plain(self, text: pa.Array) -> pa.Array | None:
        """Arrow's cast alone, if a look at the bytes shows that it would agree with the pattern."""
        offsets, data = text_buffers(text)
        if not len(data) or (data.max() > ord("9") and self.type.form is not Form.FLOAT):
            return None
        if self._point == ",":
            if (data == ord(".")).any():
                return None
            text = pc.replace_substring(text, ",", ".")
        starts, given = offsets[:-1], present(text)
        first = data.take(starts, mode="clip")
        if ((first == ord("+")) & given).any() or (self.is_guess and _has_leading_zero(offsets, data, first)):
            return None
        with suppress(pa.ArrowInvalid):
            if self.type.kind is not Kind.HUGEINT:  # Arrow's decimals take `1.0`
                values = text.cast(arrow_type(self.type))
                return None if self.type.form is Form.FLOAT and (_sizes(values) >= _EXACT).any() else values
        return None


def fitting(text: pa.Array, spellings: Sequence[Spelling]) -> set[Spelling]:
    """Those that fit every value of trimmed text, which has at least one."""
    values = text.drop_null()
    sample = [values[row].as_py() for row in range(0, len(values), len(values) // 8 + 1)]
    found: set[Spelling] = set()
    are_small_integers = False
    for spelling in spellings:
        if are_small_integers and isinstance(spelling, Number):
            found.add(spelling)
        elif all(map(spelling.may_fit, sample)) and not (read := spelling.read(values)).null_count:
            found.add(spelling)
            if spelling == Number(BIGINT):
                integers = integers_of(read)
                are_small_integers = integers.min() > -_EXACT and integers.max() < _EXACT
    return found


def matches(text: pa.Array, pattern: str) -> Array:
    return flags_of(pc.match_substring_regex(text, f"^(?:{pattern})$"))


def _has_leading_zero(offsets: Array, data: Array, first: Array) -> bool:
    rows = np.flatnonzero((first == ord("0")) | (first == ord("-")))
    at = offsets[rows] + (first[rows] == ord("-"))
    at = at[at + 1 < offsets[rows + 1]]
    return bool(((data[at] == ord("0")) & (data[at + 1] - np.uint8(ord("0")) < 10)).any())


def _sizes(floats: pa.Array) -> Array:
    """With 0 for NULL."""
    sizes: Array = np.abs(integers_of(floats.cast(arrow_type(DOUBLE))).view(np.float64))
    return sizes


def _cast_each(text: pa.Array, type: SqlType) -> pa.Array:
    coded = text.dictionary_encode()
    if type.is_nested:
        return _cast_nested(coded.dictionary, type).take(coded.indices)
    return array_of([parse(value, type) for value in coded.dictionary.to_pylist()], type).take(coded.indices)


def _cast_nested(text: pa.Array, type: SqlType) -> pa.Array:
    """A value with a member that does not fit is itself NULL. Those are found by halving."""

    def cast(members: Vector, target: SqlType) -> Flat | Text:
        texts = to_arrow(members)
        values = texts if target == VARCHAR else _cast_each(texts, target)
        misfits.append(values.null_count - texts.null_count)
        return from_arrow(values, target)

    misfits: list[int] = []
    values = to_arrow(cast_members(from_arrow(text, VARCHAR), type, cast))
    if not any(misfits):
        return values
    if (half := len(text) // 2) == 0:
        return pa.nulls(1, values.type)
    return pa.concat_arrays([_cast_nested(text[:half], type), _cast_nested(text[half:], type)])

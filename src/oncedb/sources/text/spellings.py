"""The ways in which a column of text may spell its values. Guessing a type and reading it are one test."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from enum import Enum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oncedb.caching import cached_property
from oncedb.columns.arrow import arrow_type, from_arrow, to_arrow
from oncedb.columns.vectors import Array, Flat, Text, Vector
from oncedb.data_classes import dataclass
from oncedb.datatypes.types import BIGINT, DOUBLE, VARCHAR, Datum, Form, Kind, SqlType, decimal
from oncedb.errors import ConversionError
from oncedb.functions.batches import plain
from oncedb.functions.nested.json_casts import read_json
from oncedb.functions.nested.list_rules import checked
from oncedb.functions.nested_casts import cast_members
from oncedb.functions.parsing import parse
from oncedb.sources.arrays import array_of, flags_of, integers_of, mask_of, only_where, present, text_buffers

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "\\N")
EXACT = decimal(38, 0)  # for numbers that a DOUBLE would change; their scale is measured once it is chosen

_EXACT = 2**53  # a DOUBLE holds every integer below this
_DIGITS = 15  # and every number of this many digits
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
class Spelling:
    """Whatever CAST takes, of the text that the pattern `only` matches."""

    type: SqlType
    convention: Convention | None = None
    is_guess: bool = True
    only: str = "(?s:.*)"

    def read(self, text: pa.Array) -> pa.Array:
        """The values of trimmed text, with NULL for each that is not spelled this way."""
        coded = text.dictionary_encode()
        distinct = only_where(coded.dictionary, matches(coded.dictionary, self.only))
        return _cast(distinct, self.type).take(coded.indices)

    def may_fit(self, value: str) -> bool:
        """A quick test that spares `read` most columns."""
        return re.fullmatch(self._pattern, value, re.ASCII) is not None

    def fits(self, text: pa.Array) -> bool:
        """Whether it reads every value, of which none is NULL, and loses nothing."""
        return not self.read(text).null_count

    @property
    def takes_plain(self) -> bool:
        """Whether it reads plain values of its type as `compiled.plain_values` does."""
        return False

    @property
    def is_uniform(self) -> bool:
        """Whether the plain values of one class all fit it, or none does."""
        return True

    @property
    def option(self) -> str:
        """How a user asks for its convention."""
        return f"decimal_separator = '{self.convention.value if self.convention else '.'}'"

    @cached_property
    def _pattern(self) -> str:
        return self.only


@dataclass(frozen=True)
class Number(Spelling):
    """Without a convention, plain digits. With one, that decimal separator, and groups of thousands.

    A guess takes no text that would lose something as a number: `007`, `+4712345678`, or in a DOUBLE
    digits that it would round.
    """

    group: str | None = None  # the separator of thousands, if the user gave one

    @property
    def takes_plain(self) -> bool:
        return self._point == "." and self.is_uniform

    @property
    def is_uniform(self) -> bool:
        return self.group != "."

    def read(self, text: pa.Array) -> pa.Array:
        if (values := self._read_plain(text)) is not None:
            return values
        text = self.plain(text)
        if self.type.is_integer and not self.is_guess:
            text = pc.replace_substring_regex(text, r"\.0*$", "")
        try:
            values = text.cast(arrow_type(self.type))
        except pa.ArrowInvalid:
            values = Spelling(self.type).read(text)
        if self.type.form is Form.FLOAT and (large := _sizes(values) >= _EXACT).any():
            rounded = large & matches(text, r"-?\d+") & self.is_guess
            return only_where(values, ~rounded & ~(np.isinf(_sizes(values)) & matches(text, r".*\d")))
        return values

    def fits(self, text: pa.Array) -> bool:
        if self.is_guess and self.type == EXACT:
            return not self.plain(text).null_count
        if (values := self.read(text)).null_count or not (self.is_guess and self.type == DOUBLE):
            return not values.null_count
        lengths = np.diff(text_buffers(text)[0])
        text = text.filter(mask_of((lengths > _DIGITS + 1) | ((lengths > 5) & (_sizes(values) == 0))))
        return doubles_hold(text if self._point == "." and self._read_plain(text) else self.plain(text))

    def plain(self, text: pa.Array) -> pa.Array:
        """Spelled as in SQL, with NULL for what is not spelled this way."""
        fits = matches(text, self._pattern)
        text = only_where(text, fits & ~matches(text, r"\+\d{8,}") if self.is_guess else fits)
        text = pc.replace_substring_regex(text, f"^[+]|[{self._groups} ]", "")
        return pc.replace_substring(pc.replace_substring(text, _MINUS, "-"), self._point, ".")

    @property
    def _point(self) -> str:
        return self.convention.value if self.convention else "."

    @property
    def _groups(self) -> str:
        """For a class of characters."""
        usual = _GAPS + ("." if self._point == "," else ",")
        return "".join(f"\\x{ord(mark):02x}" if mark.isascii() else mark for mark in self.group or usual)

    @cached_property
    def _pattern(self) -> str:
        """In the syntax that `re` and Arrow share."""
        whole = r"0|[1-9]\d{0,37}" if self.is_guess else r"\d+"
        if self.convention:
            whole += rf"|[1-9]\d{{0,2}}(?:[{self._groups}]\d{{3}})+"
        point, sign = f"[{self._point}]", f"[-+{_MINUS}]?"
        if not self.type.is_integer:
            spaced = rf"[1-9]\d{{0,2}}(?: \d{{3}})+{point}\d+"  # without a fraction it may be a phone number
            number = rf"{sign}(?:(?:{whole})(?:{point}\d*)?|{point}\d+|{spaced})"
            number += "" if self.is_guess and self.type.kind is Kind.DECIMAL else r"(?:[eE][-+]?\d+)?"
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
    values = text.drop_null() if spellings else text[:0]
    sample = [values[row].as_py() for row in range(0, len(values), len(values) // 8 + 1)]
    found, are_small_integers = set[Spelling](), False
    for spelling in spellings:
        is_wider = are_small_integers or (spelling.type == EXACT and replace(spelling, type=DOUBLE) in found)
        is_implied = is_wider and isinstance(spelling, Number)
        if is_implied or (all(map(spelling.may_fit, sample)) and spelling.fits(values)):
            found.add(spelling)
            if spelling == Number(BIGINT):
                are_small_integers = np.diff(text_buffers(values)[0]).max() <= _DIGITS
    return found


def doubles_hold(numbers: pa.Array) -> bool:
    """Whether each would come back from a DOUBLE, or is one that was printed with needless digits."""

    def holds(text: str) -> bool:
        value, written = float(text), Decimal(text)
        if "e" in text.lower() or not written.is_finite() or Decimal(repr(value)) == written:
            return 0 < abs(value) < math.inf or not (written and written.is_finite())
        return abs(value) < 1e10 and Decimal(f"{value:.{len(text.partition('.')[2])}f}") == written

    differ = pc.not_equal(numbers.cast(pa.float64()).cast(pa.string()), numbers)
    return all(map(holds, numbers.filter(differ).to_pylist()))


def matches(text: pa.Array, pattern: str) -> Array:
    return flags_of(pc.match_substring_regex(text, f"^(?:{pattern})$"))


def _has_leading_zero(offsets: Array, data: Array, first: Array) -> bool:
    rows = np.flatnonzero((first == ord("0")) | (first == ord("-")))
    at = offsets[rows] + (first[rows] == ord("-"))
    at = at[at + 1 < offsets[rows + 1]]
    return bool(((data[at] == ord("0")) & (data[at + 1] - np.uint8(ord("0")) < 10)).any())


@dataclass(frozen=True)
class Document(Spelling):
    """JSON, as a cast of that reads it."""

    def read(self, text: pa.Array) -> pa.Array:
        return array_of([each and self._value(each) for each in text.to_pylist()], self.type)

    def _value(self, text: str) -> Datum:
        try:
            return read_json(text, self.type, "values")
        except ConversionError:
            return None


def _sizes(floats: pa.Array) -> Array:
    """With 0 for NULL."""
    sizes: Array = np.abs(integers_of(floats.cast(arrow_type(DOUBLE))).view(np.float64))
    return sizes


def _cast(text: pa.Array, type: SqlType) -> pa.Array:
    """A nested value with a member that does not fit is itself NULL. Those are found by halving."""
    if not type.is_nested:
        return array_of([None if each is None else parse(each, type) for each in text.to_pylist()], type)

    def cast(members: Vector, target: SqlType) -> Flat | Text:
        if members.type.is_nested:  # a map's entries
            return cast_members(plain(members), target, cast)
        texts = to_arrow(members)
        values = texts if target == VARCHAR else Spelling(target).read(texts)
        misfits.append(values.null_count - texts.null_count)
        return from_arrow(values, target)

    misfits: list[int] = []
    values = to_arrow(
        checked(cast_members(from_arrow(text, VARCHAR), type, cast, as_shown=True), type, try_=True)
    )
    if not any(misfits):
        return values
    if (half := len(text) // 2) == 0:
        return pa.nulls(1, values.type)
    return pa.concat_arrays([_cast(text[:half], type), _cast(text[half:], type)])

"""Dates, times and timestamps, in the formats that people write and in those that options give."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oncedb.errors import InvalidInputError
from oncedb.plan.arrow import arrow_type
from oncedb.plan.moments import DAY
from oncedb.plan.types import DATE, TIME, TIMESTAMP, TIMESTAMPTZ
from oncedb.plan.vectors import Array
from oncedb.sources.arrays import array_of, flags_of, from_numpy, integers_of, present, text_buffers
from oncedb.sources.text.spellings import Convention, Spelling

_ISO = "%Y-%m-%d"
_USUAL: dict[str, Convention | None] = {
    **dict.fromkeys((_ISO, "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d.%m.%y")),
    **dict.fromkeys(("%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y", "%d-%m-%y"), Convention.DAY_FIRST),
    **dict.fromkeys(("%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y", "%m-%d-%y"), Convention.MONTH_FIRST),
    "%y-%m-%d": Convention.YEAR_FIRST,
    **dict.fromkeys(
        ("%d %b %Y", "%d-%b-%Y", "%d-%b-%y", "%d/%b/%Y", "%b %d, %Y", "%b %d %Y", "%a, %d %b %Y")
    ),
}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH_NAME = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
_PARTS = {
    **{letter: rf"(?P<{letter}>\d\d?)" for letter in "dmHMS"},
    **dict.fromkeys("bBh", f"(?P<b>{_MONTH_NAME})"),
    **dict.fromkeys("aA", "(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*"),
    **dict.fromkeys("fgn", r"(?P<f>\d+)"),
    **dict.fromkeys("zZ", r"(?:Z|UTC|GMT|(?P<sign>[-+])(?P<zH>\d\d)(?::?(?P<zM>\d\d))?)"),
    "Y": r"(?P<Y>\d{4})",
    "y": r"(?P<y>\d\d)",
    "I": r"(?P<H>\d\d?)",
    "j": r"(?P<j>\d{1,3})",
    "p": "(?P<p>[AP]M)",
    "%": "%",
}
_COMPOSITES = {"%c": "%Y-%m-%d %H:%M:%S", "%x": _ISO, "%F": _ISO, "%X": "%H:%M:%S", "%T": "%H:%M:%S"}
_CLOCK = (
    r"(?P<H>\d\d?):(?P<M>\d\d)(?::(?P<S>\d\d)(?:[.,](?P<f>\d+))?)?"
    "(?:[ \N{NARROW NO-BREAK SPACE}]?(?P<p>[AP]M))?"
)
_AFTER_DATE = {
    DATE: "",
    TIMESTAMP: f"(?:(?:T|,? +){_CLOCK})?",
    TIMESTAMPTZ: f"(?:T|,? +){_CLOCK} ?{_PARTS['z']}",
}


@dataclass(frozen=True)
class Moment(Spelling):
    format: str = ""  # as for strptime
    after: str = ""  # a pattern for what follows that
    is_guess: bool = True

    @property
    def option(self) -> str:
        return f"dateformat = '{self.format}'"

    def may_fit(self, value: str) -> bool:
        marks_fit = len(value) < 80 and not self._marks.difference(value)
        return marks_fit and re.fullmatch(self._pattern, value, re.ASCII | re.IGNORECASE) is not None

    def read(self, text: pa.Array) -> pa.Array:
        if self.format == _ISO and self._is_plain(text):
            with suppress(pa.ArrowInvalid):
                return text.cast(arrow_type(self.type))
        coded = text.dictionary_encode()
        if not len(coded.dictionary):
            return pa.nulls(len(text), arrow_type(self.type))
        found = pc.extract_regex(coded.dictionary, f"(?i)^{self._pattern}$")
        micros, valid = _micros(dict(zip(found.type.names, found.flatten(), strict=True)), len(found))
        values = (micros // DAY).astype(np.int32) if self.type == DATE else micros
        values = values % DAY if self.type == TIME else values
        return from_numpy(values, arrow_type(self.type), valid & present(found)).take(coded.indices)

    def _is_plain(self, text: pa.Array) -> bool:
        """Arrow is slow to refuse a whole array, and takes an hour without its minutes."""
        lengths = np.diff(text_buffers(text)[0])
        return bool(
            lengths.max(initial=0) <= 26 + 6 * (self.type == TIMESTAMPTZ) and not (lengths == 13).any()
        )

    @cached_property
    def _marks(self) -> frozenset[str]:
        return frozenset("/-.,:") & frozenset(self.format.replace("%-", "") or ":")

    @cached_property
    def _pattern(self) -> str:
        """In the syntax that `re` and Arrow share."""
        pattern = ""
        for piece in re.findall(
            r"%-?.?|\s+|.", re.sub("%.", lambda m: _COMPOSITES.get(m[0], m[0]), self.format)
        ):
            if piece[0] != "%":
                pattern += r"\s+" if piece.isspace() else re.escape(piece)
            elif len(piece) > 1 and piece[-1] in _PARTS:
                pattern += _PARTS[piece[-1]]
            else:
                raise InvalidInputError(f"the format {self.format!r} has the unknown specifier {piece}")
        if self.is_guess and {"%m", "%y"} <= set(re.split("[-.]", self.format)):
            pattern = pattern.replace(r"\d\d?", r"\d\d")  # 1.2.10 is a version
        return pattern + self.after


def moment_spellings(dates: str | None, timestamps: str | None) -> tuple[list[Moment], list[Moment]]:
    """Those of the formats that the user gave, and the usual ones that those leave open."""
    given = []
    if dates is not None:
        given += _with_times(dates, None, is_guess=False)
    if timestamps is not None:
        type = TIMESTAMPTZ if re.search("%[zZ]", timestamps) else TIMESTAMP
        given.append(Moment(type, None, timestamps, is_guess=False))
    for moment in given:
        names = re.findall(r"\(\?P<(\w+)>", moment._pattern)
        if not names or len(set(names)) < len(names):
            raise InvalidInputError(f"the format {moment.format!r} must have one specifier for each part")
    usual = [Moment(TIME, after=_CLOCK)]
    for format, convention in _USUAL.items():
        if not (convention and dates):
            usual += _with_times(format, convention, is_guess=True)
    return given, usual


def _with_times(format: str, convention: Convention | None, *, is_guess: bool) -> list[Moment]:
    """A format of dates also reads them with a time of day after them."""
    if re.search("%-?[HIMSXTcpzZfgn]", format):
        return [Moment(DATE, convention, format, "", is_guess)]
    return [Moment(type, convention, format, after, is_guess) for type, after in _AFTER_DATE.items()]


def _micros(parts: Mapping[str, pa.Array], rows: int) -> tuple[Array, Array]:
    """Since 1970, from the groups of a pattern; and which of them are moments that exist."""

    def number(name: str, default: int = 0) -> Array:
        if name not in parts:
            return np.full(rows, default)
        return integers_of(pc.ascii_lpad(parts[name], 1, "0").cast(pa.int64()))

    def starts_with(name: str, letter: str) -> Array:
        if name not in parts:
            return np.zeros(rows, np.bool_)
        return flags_of(pc.starts_with(pc.ascii_lower(parts[name]), letter))

    year, month, day, hour = number("Y", 1900), number("m", 1), number("d", 1), number("H")
    if "y" in parts:
        year = number("y") + np.where(number("y") < 69, 2000, 1900)
    if "b" in parts:
        names = pc.ascii_lower(pc.utf8_slice_codeunits(parts["b"], 0, 3))
        month = integers_of(pc.index_in(names, array_of(_MONTHS))) + 1
    morning, afternoon = starts_with("p", "a"), starts_with("p", "p")
    valid = (month >= 1) & (month <= 12) & (hour < np.where(morning | afternoon, 13, 24))
    valid &= (number("M") < 60) & (number("S") < 60) & (number("zH") < 24) & (number("zM") < 60)
    months = (year - 1970) * 12 + month - 1
    if "j" in parts:
        day = number("j")
    first, following = (
        m.astype("M8[M]").astype("M8[D]").astype(np.int64)
        for m in (months, months + (12 if "j" in parts else 1))
    )
    valid &= (day >= 1) & (day <= following - first)
    hour = np.where(morning | afternoon, hour % 12 + 12 * afternoon, hour)
    zone = (number("zH") * 60 + number("zM")) * np.where(starts_with("sign", "-"), -1, 1)
    micros = ((((first + day - 1) * 24 + hour) * 60 + number("M") - zone) * 60 + number("S")) * 1_000_000
    if "f" in parts:
        digits = pc.ascii_rpad(pc.utf8_slice_codeunits(parts["f"], 0, 6), 6, "0")
        micros += integers_of(digits.cast(pa.int64()))
    return micros, valid

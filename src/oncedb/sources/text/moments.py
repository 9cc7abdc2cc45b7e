"""Dates, times and timestamps, in the formats that people write and in those that options give."""

from __future__ import annotations

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oncedb.caching import cached_property
from oncedb.columns.arrow import arrow_type
from oncedb.columns.vectors import Array
from oncedb.data_classes import dataclass
from oncedb.datatypes.moments import DAY, HOUR, MINUTE, SECOND
from oncedb.datatypes.types import DATE, TIME, TIMESTAMP, TIMESTAMPTZ
from oncedb.errors import InvalidInputError
from oncedb.functions.dates.strptime import read_moments
from oncedb.sources.arrays import array_of, flags_of, from_numpy, integers_of, present, text_buffers
from oncedb.sources.options import FileOptions
from oncedb.sources.text.spellings import Convention, Spelling, matches

_ISO = "%Y-%m-%d"
_USUAL: dict[str, Convention | None] = {
    **dict.fromkeys((_ISO, "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y")),
    **dict.fromkeys(("%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y", "%d-%m-%y", "%d.%m.%y"), Convention.DAY_FIRST),
    **dict.fromkeys(("%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y", "%m-%d-%y"), Convention.MONTH_FIRST),
    **dict.fromkeys(("%y-%m-%d", "%y/%m/%d", "%y.%m.%d"), Convention.YEAR_FIRST),
    **dict.fromkeys(
        ("%d %b %Y", "%d-%b-%Y", "%d-%b-%y", "%d/%b/%Y", "%b %d, %Y", "%b %d %Y", "%a, %d %b %Y")
    ),
}
_MONTH_NAME = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
_SHAPES = {  # of the usual formats' parts; strptime would also take `24` for a year of four digits
    **dict.fromkeys(("%d", "%m"), r"\d\d?"),
    "%b": f"(?:{_MONTH_NAME})",
    "%a": "[a-z]{3,9}",
    "%Y": r"\d{4}",
    "%y": r"\d\d",
    " ": r"\s+",
    ".": r"\.",
}
_CLOCK = (
    r"(?P<H>\d\d?):(?P<M>\d\d)(?::(?P<S>\d\d)(?:[.,](?P<f>\d+))?)?"
    "(?:[ \N{NARROW NO-BREAK SPACE}]?(?P<p>[AP]M))?"
)
_ZONE = r"(?:Z|UTC|GMT|(?P<sign>[-+])(?P<zH>\d\d)(?::?(?P<zM>\d\d))?)"
_AFTER_DATE = {DATE: "", TIMESTAMP: f"(?:(?:T|,? +){_CLOCK})?", TIMESTAMPTZ: f"(?:T|,? +){_CLOCK} ?{_ZONE}"}


@dataclass(frozen=True)
class Moment(Spelling):
    format: str = ""  # as for strptime
    after: str = ""  # a pattern for what follows that

    @property
    def takes_plain(self) -> bool:
        return self.is_guess and self.format == _ISO

    @property
    def is_uniform(self) -> bool:
        return self.is_guess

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
        parts = dict(zip(found.type.names, found.flatten(), strict=True))
        micros, valid = _clock(parts, len(found))
        if self.format:
            dates = parts["date"]
            if self.is_guess and "%b" in self.format:
                dates = pc.replace_substring_regex(dates, r"(\pL{3})\pL+", r"\1")
            elif "%n" in self.format:
                dates = pc.replace_substring_regex(dates, r"([.,]\d{6})\d+", r"\1")
            days = read_moments(dates, self.format.replace("%n", "%f"))
            valid &= days.valid != 0
            if not self.is_guess and "%Y" in self.format:
                valid &= matches(dates, r".*\d{4}.*")
            micros += days.data
        values = (micros // DAY).astype(np.int32) if self.type == DATE else micros
        return from_numpy(values, arrow_type(self.type), valid & present(found)).take(coded.indices)

    def _is_plain(self, text: pa.Array) -> bool:
        """Arrow is slow to refuse a whole array, and takes an hour without its minutes."""
        lengths = np.diff(text_buffers(text)[0])
        return bool(lengths.max(initial=0) <= 26 + 6 * (self.type == TIMESTAMPTZ) and 13 not in lengths)

    @cached_property
    def _marks(self) -> frozenset[str]:
        return frozenset("/-.,:") & frozenset(self.format.replace("%-", "") or ":")

    @cached_property
    def _pattern(self) -> str:
        """In the syntax that `re` and Arrow share."""
        if not self.is_guess:
            return f"(?P<date>.+?){self.after}"
        pattern = re.sub("%.|[ .]", lambda part: _SHAPES[part[0]], self.format)
        if re.search(r"^%y|%[md][-.]%y", self.format):
            pattern = pattern.replace(r"\d\d?", r"\d\d")  # 1.2.10 is a version
        return f"(?P<date>{pattern}){self.after}"


def moment_spellings(options: FileOptions) -> tuple[list[Moment], list[Moment]]:
    """Those of the formats that the user gave, and the usual ones that those leave open."""
    dates = options.text("dateformat", "date_format")
    timestamps = options.text("timestampformat", "timestamp_format")
    given = [] if dates is None else _with_times(dates, None, is_guess=False)
    if timestamps is not None:
        type = TIMESTAMPTZ if re.search("%[zZ]", timestamps) else TIMESTAMP
        given.append(Moment(type, format=timestamps, is_guess=False))
    for moment in given:
        if "%" not in moment.format:
            raise InvalidInputError(f"the format {moment.format!r} has no specifier, such as %Y")
        moment.read(array_of(["0"]))  # a bad format is refused even if no column has dates
    usual = [Moment(TIME, after=_CLOCK)]
    for format, convention in _USUAL.items():
        if not (convention and dates):
            usual += _with_times(format, convention, is_guess=True)
    return given, usual


def _with_times(format: str, convention: Convention | None, *, is_guess: bool) -> list[Moment]:
    """A format of dates also reads them with a time of day after them."""
    afters = {DATE: ""} if re.search("%-?[HIMSXTcpzZfgn]", format) else _AFTER_DATE
    return [Moment(type, convention, is_guess, format=format, after=after) for type, after in afters.items()]


def _clock(parts: dict[str, pa.Array], rows: int) -> tuple[Array, Array]:
    """Microseconds since midnight in UTC, from the groups of a pattern; and which times exist."""

    def number(name: str) -> Array:
        if name not in parts:
            return np.zeros(rows, np.int64)
        return integers_of(pc.ascii_lpad(parts[name], 1, "0").cast(pa.int64()))

    def starts_with(name: str, letter: str) -> Array:
        if name not in parts:
            return np.zeros(rows, np.bool_)
        return flags_of(pc.starts_with(pc.ascii_lower(parts[name]), letter))

    hour = number("H")
    morning, afternoon = starts_with("p", "a"), starts_with("p", "p")
    valid = hour < np.where(morning | afternoon, 13, 24)
    valid &= (number("M") < 60) & (number("S") < 60) & (number("zH") < 24) & (number("zM") < 60)
    hour = np.where(morning | afternoon, hour % 12 + 12 * afternoon, hour)
    zone = (number("zH") * 60 + number("zM")) * np.where(starts_with("sign", "-"), -1, 1)
    micros = hour * HOUR + (number("M") - zone) * MINUTE + number("S") * SECOND
    if "f" in parts:
        digits = pc.ascii_rpad(pc.utf8_slice_codeunits(parts["f"], 0, 6), 6, "0")
        micros += integers_of(digits.cast(pa.int64()))
    return micros, valid

"""What is learned of one column of one file, block by block, and how its text then becomes values."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oncedb.columns.arrow import arrow_type
from oncedb.columns.vectors import Array
from oncedb.datatypes.types import BIGINT, BLOB, BOOLEAN, DOUBLE, HUGEINT, TIME, VARCHAR, Kind, SqlType
from oncedb.sources.arrays import (
    array_of,
    flags_of,
    from_numpy,
    integers_of,
    mask_of,
    only_where,
    present,
    text_buffers,
)
from oncedb.sources.compiled.plain_values import Plain, can_read, read_plain
from oncedb.sources.options import FileOptions
from oncedb.sources.text.moments import moment_spellings
from oncedb.sources.text.spellings import EXACT, MISSING, Convention, Number, Spelling, fitting, matches

_STARTS_MISSING = np.isin(np.arange(256), [ord(marker[0]) for marker in MISSING if marker])

_FIRST_ROWS = 64  # which rule out most spellings
_SIGNS = {  # in what may be numbers, after the bytes without which there is no need to look
    "list": (b",", r"\d{3},.*"),  # 101,102
    "group": (b",", r"\d\d?,.*"),
    "number": (b",", r".*(,0\d|\.).*|\D.*"),  # which no list of integers is: 1,050 or -1,5
    "code": (b"eE", r"(\d\d+e|0e|\d+E)\d+"),  # 2310009E13
}


class Cells:
    """A column of a block. It is text, unless the format has types of its own."""

    def __init__(self, values: pa.Array, quoted: Array | None = None, *, compiles: bool = False) -> None:
        self.values, self.compiles = values, compiles
        self.quoted = quoted  # true at least for each value in quotes that is among MISSING
        self._plain: dict[SqlType, Plain] = {}

    def plain(self, spelling: Spelling) -> Plain | None:
        """The values that compiled code reads as that spelling would."""
        if not (self.compiles and spelling.takes_plain and can_read(spelling.type)):
            return None
        if spelling.type not in self._plain:
            self._plain[spelling.type] = read_plain(self.values, spelling.type)
        return self._plain[spelling.type]

    def at(self, rows: Array) -> pa.Array:
        return self.values.take(from_numpy(rows.astype(np.int64), pa.int64()))


class Finding(NamedTuple):
    """Of a block."""

    fits: set[Spelling] | None  # None: there were no values
    counts: Counter[str]  # of `values`, of `capitals` such as US, of each of MISSING, and of each of _SIGNS
    classes: frozenset[int] = frozenset()  # of its plain values


class Reading(NamedTuple):
    """How a column's text becomes values."""

    type: SqlType
    spelling: Spelling | None = None  # None: they stay as they are
    nulls: tuple[str, ...] = ()  # the markers that stand for NULL although the column is text

    def agrees_with(self, other: Reading, column: Column) -> bool:
        """On all that has been found in the column."""
        differing = set(self.nulls) ^ set(other.nulls)
        is_alike = self.spelling == other.spelling or not column.found["values"]
        return self.type == other.type and is_alike and not any(column.found[each] for each in differing)


class Spellings:
    """Those that the options leave open, in order of preference."""

    def __init__(self, options: FileOptions, marks: Sequence[Convention | None], group: str | None) -> None:
        """`marks` are the conventions that numbers may follow, and `group` what separates their thousands."""
        given, usual = moment_spellings(options)
        self._marks, self._group = marks, group
        self.moments: list[Spelling] = [*given, *usual]
        plain = Spelling(BOOLEAN, only="(?i:true|false)"), Number(BIGINT), Number(HUGEINT)
        numbers = (Number(type, mark, group=group) for mark in marks for type in (BIGINT, DOUBLE, EXACT))
        self._guesses: list[Spelling] = [*given, *plain, *numbers, *usual]

    def of(self, type: SqlType | None) -> list[Spelling]:
        """That a column is to be an integer does not show `1,500` to be 1500."""
        if type is None:
            return self._guesses
        if type.is_numeric:
            marks = [None] if type.is_integer and len(self._marks) > 1 else self._marks
            return [Number(type, mark, is_guess=False, group=self._group) for mark in marks]
        moments = [spelling for spelling in self.moments if spelling.type == type.in_zone("")]
        only = r"(?:\D|\d{3}).*" if moments and type != TIME else "(?s:.*)"  # to CAST, 03/04/24 is in year 3
        return [] if type == VARCHAR else [*moments, Spelling(type, only=only)]


class Column:
    def __init__(
        self,
        name: str,
        spellings: Sequence[Spelling],
        type: SqlType | None = None,
        *,
        has_markers: bool = True,
    ) -> None:
        """`type` is the one that it has whatever its values. Without `has_markers`, NA is a value."""
        self.name, self.type, self.is_guessed = name, type or VARCHAR, type is None
        self.offered, self._has_markers = tuple(spellings), has_markers
        self._markers = [each for each in MISSING if each != "null" or self.type.kind is not Kind.JSON]
        self.spellings = list(spellings)  # those that have fitted so far
        self.found = Counter[str]()  # the sum of its findings' counts
        self._classes = frozenset[int]()

    def look(self, cells: Cells, reading: Reading | None = None) -> Finding:
        """On any thread. It tries the spellings that have fitted the blocks added so far."""
        spellings, text, likely = self.spellings, cells.values, reading and reading.spelling
        if cells.compiles and self.is_guessed and spellings and not self.found["values"]:
            first = self._cleaned(text[:_FIRST_ROWS])[0]
            fits = fitting(first, spellings) if first.null_count < len(first) else set(spellings)
            spellings = [spelling for spelling in spellings if spelling in fits]
        offsets = text_buffers(text)[0]
        lengths, classes = offsets[1:] - offsets[:-1], frozenset[int]()
        if not spellings:  # only short values can be markers or codes
            rows = np.flatnonzero((lengths - 2).view(f"u{lengths.itemsize}") <= 2)
        elif all(s.is_uniform for s in spellings) and (
            plain := cells.plain(likely if likely else spellings[0])
        ):
            classes, rows = plain.classes, plain.odd
            if len(rows) or not classes <= self._classes:
                rows = np.append(rows, [plain.examples[each] for each in classes])
        else:
            return self._look_at(text, spellings)
        finding = self._look_at(cells.at(rows), spellings) if len(rows) else Finding(None, Counter())
        finding.counts["values"] += int(np.count_nonzero(lengths)) - len(rows)
        return Finding(finding.fits if spellings else set(), finding.counts, classes)

    def _look_at(self, text: pa.Array, spellings: Sequence[Spelling]) -> Finding:
        text, markers = self._cleaned(text)
        counts = Counter({**dict.fromkeys(markers, 1), "values": len(text) - text.null_count})
        if not counts["values"]:
            return Finding(None, counts)
        fits = fitting(text, spellings)
        if not fits and self.is_guessed:
            short = text.filter(mask_of(np.isin(np.diff(text_buffers(text)[0]), (2, 3, 4))))
            counts["capitals"] = pc.and_(pc.ascii_is_upper(short), pc.ascii_is_alpha(short)).true_count
        elif not fits:  # the nearest, so that the error is at the odd value
            misfits = {spelling: spelling.read(text).null_count for spelling in self.offered}
            fits = {spelling for spelling, count in misfits.items() if count == min(misfits.values())}
        if any(isinstance(spelling, Number) for spelling in fits):
            data = text_buffers(text)[1].tobytes()
            counts.update(mark for mark in ".," if mark.encode() in data)
            for name, (needed, pattern) in () if self.found["number"] else _SIGNS.items():
                if any(byte in data for byte in needed) and not (name == "code" and counts["."]):
                    counts[name] = int(matches(text, pattern).sum())
        return Finding(fits, counts)

    def add(self, finding: Finding, reading: Reading | None = None) -> bool:
        """Returns whether the reading loses nothing of the values so far."""
        if finding.fits is not None:
            kept = [spelling for spelling in self.spellings if spelling in finding.fits]
            self.spellings = kept if self.is_guessed else kept or self.spellings
        self.found, self._classes = self.found + finding.counts, self._classes | finding.classes
        return not (reading and reading.spelling and self.is_guessed) or reading.spelling in self.spellings

    def read(self, cells: Cells, reading: Reading) -> tuple[pa.Array, Array | None]:
        """The values, and which rows do not fit if any do not."""
        if reading.spelling is None:
            return _without_markers(cells, reading.nulls) if reading.nulls else cells.values, None
        if not (plain := cells.plain(reading.spelling)) or 2 * len(plain.odd) > len(cells.values):
            return self.read_as(cells.values, reading.spelling)
        type, offsets, misfits = reading.type, text_buffers(cells.values)[0], None
        arrow = pa.decimal64(type.precision, type.scale) if type.kind is Kind.DECIMAL else arrow_type(type)
        values = plain.values.astype(f"i{arrow.byte_width}", copy=False)
        valid = offsets[1:] != offsets[:-1]
        if len(plain.odd):
            others, unfit = self.read_as(cells.at(plain.odd), reading.spelling)
            values[plain.odd], valid[plain.odd] = integers_of(others.cast(arrow)), present(others)
            if unfit is not None:
                misfits = np.zeros(len(values), np.bool_)
                misfits[plain.odd] = unfit
        return from_numpy(values, arrow, None if valid.all() else valid), misfits

    def read_as(self, text: pa.Array, spelling: Spelling) -> tuple[pa.Array, Array | None]:
        text = text if self.type == BLOB else self._cleaned(text)[0]
        values = spelling.read(text)
        return values, present(text) & ~present(values) if values.null_count > text.null_count else None

    def digits(self, cells: Cells, spelling: Spelling) -> tuple[int, int]:
        """The most that its numbers have before the point, and after it. Too many, if one has an exponent."""
        text = self._cleaned(cells.values)[0].drop_null()
        assert isinstance(spelling, Number)
        if (plain := spelling.plain(text)).null_count:
            return EXACT.precision + 1, 0
        whole, scale = (pc.replace_substring_regex(plain, rest, "") for rest in (r"^-?0?|\..*", r"^[^.]*\.?"))
        return pc.max(pc.binary_length(whole)).as_py() or 0, pc.max(pc.binary_length(scale)).as_py() or 0

    def _cleaned(self, text: pa.Array) -> tuple[pa.Array, set[str]]:
        """Without spaces around it, and with NULL for each marker of a missing value; and those markers."""
        markers, (offsets, data) = set[str](), text_buffers(text)
        if len(data) and (data.min() <= ord(" ") or data.max() > 127):
            edges = data.take(np.concatenate([offsets[:-1], offsets[1:] - 1]), mode="clip")
            if edges.min() <= ord(" ") or edges.max() > 127:
                text = pc.utf8_trim_whitespace(text)
                offsets, data = text_buffers(text)
        lengths = np.diff(offsets)
        missing = lengths == 0
        if self._has_markers and len(data) and data.max() > ord("9"):
            maybe = _STARTS_MISSING[data.take(offsets[:-1], mode="clip")] & (lengths <= 4) & ~missing
            if maybe.any():
                found = pc.index_in(text.filter(mask_of(maybe)), array_of(self._markers))
                markers = {self._markers[at] for at in found.drop_null().unique().to_pylist()}
                missing[maybe] = present(found)
        return only_where(text, ~missing) if missing.sum() > text.null_count else text, markers


def _without_markers(cells: Cells, markers: Sequence[str]) -> pa.Array:
    offsets, data = text_buffers(cells.values)
    rows = np.flatnonzero((np.diff(offsets) <= 4) & (True if cells.quoted is None else ~cells.quoted))
    if not len(data) or not len(rows := rows[_STARTS_MISSING[data.take(offsets[rows], mode="clip")]]):
        return cells.values
    kept = np.ones(len(cells.values), np.bool_)
    kept[rows] = ~flags_of(pc.is_in(cells.at(rows), array_of(markers)))
    return only_where(cells.values, kept)

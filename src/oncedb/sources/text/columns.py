"""What is learned of one column of one file, block by block, and how its text then becomes values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oncedb.plan.types import BIGINT, BLOB, BOOLEAN, DOUBLE, HUGEINT, VARCHAR, SqlType
from oncedb.plan.vectors import Array
from oncedb.sources.arrays import array_of, flags_of, mask_of, only_where, present, text_buffers
from oncedb.sources.options import Options
from oncedb.sources.text.moments import moment_spellings
from oncedb.sources.text.spellings import MISSING, Boolean, Cast, Convention, Number, Spelling, fitting

_STARTS_MISSING = np.isin(np.arange(256), [ord(marker[0]) for marker in MISSING if marker])


class Cells(NamedTuple):
    """A column of a block. It is text, unless the format has types of its own."""

    values: pa.Array
    quoted: Array | None = None  # true at least for each value in quotes that is among MISSING


class Spellings:
    """Those that the options leave open, in order of preference."""

    def __init__(
        self, options: Options, marks: Sequence[Convention | None], group: str | None = None
    ) -> None:
        """`marks` are the conventions that numbers may follow, and `group` what separates their thousands."""
        given, usual = moment_spellings(
            options.text("dateformat", "date_format"), options.text("timestampformat", "timestamp_format")
        )
        self._marks, self._group = marks, group
        self.moments: list[Spelling] = [*given, *usual]
        plain = Boolean(BOOLEAN), Number(BIGINT), Number(HUGEINT)
        numbers = (Number(type, mark, group=group) for mark in marks for type in (BIGINT, DOUBLE))
        self.guesses: list[Spelling] = [*given, *plain, *numbers, *usual]

    def of(self, type: SqlType) -> list[Spelling]:
        """For a column whose type the user gave. That it is an integer does not show `1,500` to be 1500."""
        if type.is_numeric:
            marks = [None] if type.is_integer and len(self._marks) > 1 else self._marks
            return [Number(type, mark, False, self._group) for mark in marks]
        return [] if type == VARCHAR else [*(s for s in self.moments if s.type == type), Cast(type)]


@dataclass
class Finding:
    """Of one block or of many."""

    fits: set[Spelling] | None = None  # None: there were no values
    markers: set[str] = field(default_factory=set)  # those of MISSING that there are; "" for a NULL too
    marks: set[str] = field(default_factory=set)  # which of "." and "," there are, if it may be numbers
    values: int = 0  # that are not missing
    codes: int = 0  # values such as US or EMEA, among which NA is one more


class Column:
    def __init__(
        self,
        name: str,
        spellings: Sequence[Spelling],
        *,
        type: SqlType | None = None,
        has_markers: bool = True,
    ) -> None:
        """`type` is the one that it has whatever its values. Without `has_markers`, NA is a value."""
        self.name = name
        self.spellings = list(spellings)  # those that have fitted so far; in the end the one chosen, or none
        self.type = type or VARCHAR
        self.is_guessed = type is None
        self.found = Finding()
        self.nulls: list[str] = []  # the markers that stand for NULL although the column is text
        self.offered = tuple(spellings)
        self._has_markers = has_markers

    @property
    def has_choice(self) -> bool:
        """Whether the decimal separator is for us to find out."""
        return {Convention.POINT, Convention.COMMA} <= {spelling.convention for spelling in self.offered}

    def look(self, cells: Cells) -> Finding:
        """On any thread. It tries the spellings that have fitted the blocks added so far."""
        text, markers = self._cleaned(cells.values)
        finding = Finding(None, markers, values=len(text) - text.null_count)
        if finding.values:
            finding.fits = fitting(text, self.spellings) if self.spellings else set()
            if not finding.fits and self.is_guessed:
                finding.codes = _count_codes(text)
            elif not finding.fits and self.offered:  # the nearest, so that the error is at the odd value
                misfits = [spelling.read(text).null_count for spelling in self.offered]
                finding.fits = {
                    s for s, count in zip(self.offered, misfits, strict=True) if count == min(misfits)
                }
            if any(spelling.convention is Convention.COMMA for spelling in finding.fits):
                finding.marks = {mark for mark in ".," if (text_buffers(text)[1] == ord(mark)).any()}
        return finding

    def add(self, finding: Finding) -> None:
        if finding.fits is not None:
            kept = [spelling for spelling in self.spellings if spelling in finding.fits]
            self.spellings = kept if self.is_guessed else kept or self.spellings
        self.found.markers |= finding.markers
        self.found.marks |= finding.marks
        self.found.values += finding.values
        self.found.codes += finding.codes

    def read(self, cells: Cells, spelling: Spelling | None = None) -> tuple[pa.Array, Array | None]:
        """The values, and which rows do not fit if any do not."""
        if not self.spellings:
            if not self.nulls:
                return cells.values, None
            missing = flags_of(pc.is_in(cells.values, array_of(self.nulls)))
            return only_where(
                cells.values, ~missing if cells.quoted is None else ~missing | cells.quoted
            ), None
        text = cells.values if self.type == BLOB else self._cleaned(cells.values)[0]
        values = (spelling or self.spellings[0]).read(text)
        return values, present(text) & ~present(values) if values.null_count > text.null_count else None

    def _cleaned(self, text: pa.Array) -> tuple[pa.Array, set[str]]:
        """Without spaces around it, and with NULL for each marker of a missing value; and those markers."""
        markers = {""} if text.null_count else set()
        offsets, data = text_buffers(text)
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
                found = pc.index_in(text.filter(mask_of(maybe)), array_of(MISSING))
                markers |= {MISSING[position] for position in found.drop_null().unique().to_pylist()}
                missing[maybe] = present(found)
        return only_where(text, ~missing) if missing.sum() > text.null_count else text, markers


def _count_codes(text: pa.Array) -> int:
    lengths = np.diff(text_buffers(text)[0])
    short = text.filter(mask_of((lengths >= 2) & (lengths <= 4)))
    return int((flags_of(pc.ascii_is_upper(short)) & flags_of(pc.ascii_is_alpha(short))).sum())

"""Writes the formats that are lines of text: CSV and JSON."""

from __future__ import annotations

import gzip
import io
import itertools
import re
from abc import ABC, abstractmethod
from codecs import BOM_UTF8
from collections.abc import Sequence
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oncedb.columns.arrow import to_arrow
from oncedb.columns.datum import from_datums
from oncedb.columns.tables import Field
from oncedb.columns.vectors import Array, Relation
from oncedb.datatypes.types import DATE, VARCHAR, Form, Kind, SqlType
from oncedb.errors import InvalidInputError, UnsupportedError
from oncedb.sources.arrays import array_of, flags_of, mask_of, present, scalar, text_buffers
from oncedb.sources.formulas import escaped
from oncedb.sources.options import FileOptions
from oncedb.sources.source import position_of
from oncedb.sources.text import totals
from oncedb.sources.text.csv_dialect import Dialect
from oncedb.sources.text.csv_header import FIRST_ROWS, has_subheader, kind, marked_name, rival_header
from oncedb.sources.text.spellings import MISSING
from oncedb.sources.writing.cells import joined, json_objects, shown
from oncedb.sources.writing.writer import Writer

_SUFFIXES = {"gzip": ".gz", "zstd": ".zst", "bz2": ".bz2", "lz4": ".lz4", "none": "", "uncompressed": ""}
_HELD_BYTES = 1 << 20
_NUMERALS = frozenset("0123456789+-.: eEinfatruls(BC)ymohd")  # all that a value that is not text may hold


class _LineFormat(ABC):
    opening = closing = between = b""  # before all rows, after them, and between two pieces of them

    def __init__(self, options: FileOptions, extension: str, codec: str | None) -> None:
        chosen = options.choice("compression", among=[*_SUFFIXES, "auto"])
        self.codec = (codec or "none") if chosen in (None, "auto") else chosen
        if self.codec not in _SUFFIXES:
            raise UnsupportedError(f"writing {self.codec} files is not supported", hint="Use gzip or zstd.")
        self.extension = extension + _SUFFIXES[self.codec]
        dates = options.text("dateformat", "date_format")
        timestamps = options.text("timestampformat", "timestamp_format")
        formats = {Kind.DATE: dates, Kind.TIMESTAMP: timestamps, Kind.TIMESTAMPTZ: timestamps}
        self.formats = {kind: format for kind, format in formats.items() if format is not None}
        for format in self.formats.values():
            shown(from_datums([0], DATE), {Kind.DATE: format})  # a bad one is refused even without rows

    def start(self, rows: bytes, *, are_all: bool) -> bytes:
        """What comes before the first rows."""
        return self.opening

    def open(self, file: IO[bytes]) -> Writer:
        return _LineWriter(self, file)

    @abstractmethod
    def encode(self, rows: Relation) -> memoryview: ...


class _LineWriter:
    def __init__(self, format: _LineFormat, file: IO[bytes]) -> None:
        self._format = format
        self._stream: Any = _KeptOpen(file)
        if format.codec == "gzip":  # Arrow's has only the slowest level
            self._stream = gzip.GzipFile("", "wb", 4, self._stream, mtime=0)
        elif _SUFFIXES[format.codec]:
            self._stream = pa.CompressedOutputStream(self._stream, format.codec)
        self._before = b""
        self._held: bytearray | None = bytearray()  # the first rows, on which the opening depends

    def write(self, encoded: memoryview) -> None:
        for data in (self._before, encoded):
            (self._stream.write if self._held is None else self._held.extend)(data)
        self._before = self._format.between
        if len(self._held or b"") > _HELD_BYTES:
            self._start(are_all=False)

    def flush(self) -> None:
        self._start(are_all=False)

    def close(self) -> None:
        with self._stream:
            self._start(are_all=True)
            self._stream.write(self._format.closing)

    def _start(self, *, are_all: bool) -> None:
        if self._held is not None:
            rows, self._held = bytes(self._held), None
            self._stream.write(self._format.start(rows, are_all=are_all) + rows)


class _KeptOpen(io.RawIOBase):
    """A file that a compressor can close without closing it."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        return self._file.write(data)


class CsvFormat(_LineFormat):
    """Quotes whatever a reader could otherwise take for something else: `NA`, a header, a total."""

    def __init__(
        self, options: FileOptions, fields: Sequence[Field], codec: str | None, delimiter: str
    ) -> None:
        super().__init__(options, "csv", codec)
        self._delimiter = options.delimiter() or delimiter
        if (quote := options.character("quote")) == "":
            raise options.invalid("quote", quote, "one ASCII character")
        self._quote = quote or '"'
        self._escape = options.character("escape") or self._quote
        self._null = options.text("nullstr", "null") or ""
        self._point = options.choice("decimal_separator", among=(".", ",")) or "."
        self._escapes_formulas = options.flag("escape_formulas") is not False
        self._line_end = options.line_end() or "\n"
        self._names = [field.name for field in fields]
        if self._quote in self._delimiter or re.search(self._any_of(), self._null):
            raise InvalidInputError("the delimiter, the quote and the text for NULL must not hold each other")
        forced = options.texts("force_quote") or []
        positions = (position_of(name, fields, "force_quote") for name in forced)
        self._forced = set(range(len(fields)) if forced == ["*"] else positions)
        self._typed: int | None = None  # a column whose values have shown it to be no text
        self._marked_opening = b""
        if options.flag("header") is not False:
            doubtful = np.array([bool(kind(name) or re.search(r"[;|\t,]", name)) for name in self._names])
            self.opening = self._header(doubtful)
            mark = marked_name(self._names)
            doubtful[slice(None) if mark is None else mark] = True
            self._marked_opening = self._header(doubtful)

    def start(self, rows: bytes, *, are_all: bool) -> bytes:
        """Quotes on one name alone tell our reader that every row is data, even an empty one."""
        end, delimiter = self._line_end.encode(), self._delimiter.encode()
        has_empty = end + delimiter * (len(self._names) - 1) + end in end + rows
        has_empty |= len(self._names) == 1 and self._typed is None and self._quote.encode() * 2 + end in rows
        has_empty |= not are_all and self._typed is None and not self._null  # one may yet come
        lines = Dialect(delimiter, self._quote.encode()).rows(self.opening + rows[: 1 << 16])
        first = list(itertools.islice(lines, FIRST_ROWS))
        is_doubtful = has_empty or (first and (has_subheader(first) or rival_header(first)))
        return self._marked_opening if is_doubtful else self.opening

    def _header(self, forced: Array) -> bytes:
        names = self._cells(array_of(self._names), VARCHAR, forced)
        return (self._delimiter.join(names.to_pylist()) + self._line_end).encode()

    def encode(self, rows: Relation) -> memoryview:
        texts = [shown(vector, self.formats) for vector in rows.vectors]
        cells = [
            self._cells(
                text, vector.type, present(text) if at in self._forced else self._doubtful(rows, texts, at)
            )
            for at, (vector, text) in enumerate(zip(rows.vectors, texts, strict=True))
        ]
        if self._typed is None:
            kinds = enumerate(zip(rows.vectors, texts, strict=True))
            typed = (at for at, (v, text) in kinds if _is_guessed(v.type) and text.null_count < len(text))
            self._typed = next(typed, None)
        if not self._null and (at := self._typed) is not None and all(each.null_count for each in cells):
            # In such a column `""` is NULL, yet the row is not empty.
            is_empty = ~np.logical_or.reduce(list(map(present, cells)))
            cells[at] = pc.if_else(mask_of(is_empty), scalar(self._quote * 2), cells[at])
        cells = [pc.coalesce(column, scalar(self._null)) if column.null_count else column for column in cells]
        cells[-1] = joined(cells[-1], self._line_end)
        return text_buffers(joined(*cells, between=self._delimiter))[1].data

    def _doubtful(self, rows: Relation, texts: Sequence[pa.Array], column: int) -> Array:
        """The cells that without quotes would pass for a header, a total or several cells."""
        vector, text = rows.vectors[column], texts[column]
        doubtful = np.zeros(rows.rows, np.bool_)
        if vector.type.form is Form.TEXT:
            doubtful |= flags_of(pc.equal(text, scalar(self._names[column])))
            if len(texts) == 1:
                doubtful |= flags_of(pc.match_substring_regex(text, r"[;|\t,]"))
        if vector.type.is_numeric and len(texts) > 1:
            for row in totals.totals(totals.floats(to_arrow(vector))):
                cells = [each[row].as_py() for each in texts]
                doubtful[row] = totals.is_labelled(cells, is_last=row == rows.rows - 1)
        return doubtful

    def _any_of(self) -> str:
        return f"[\r\n{re.escape(self._quote)}]|{re.escape(self._delimiter)}"

    def _cells(self, text: pa.Array, type: SqlType, forced: Array) -> pa.Array:
        if type.is_numeric and self._point != ".":
            text = pc.replace_substring(text, ".", self._point)
        if type.form is Form.TEXT and self._escapes_formulas:
            text = escaped(text)
        needed = self._need_quotes(text, type)
        needed = forced if needed is None else forced | needed
        if not needed.any():
            return text
        inner = text
        for character in dict.fromkeys((self._escape, self._quote)):
            if (text_buffers(text)[1] == ord(character)).any():
                inner = pc.replace_substring(inner, character, self._escape + character)
        return pc.if_else(mask_of(needed), joined(self._quote, inner, self._quote), text)

    def _need_quotes(self, text: pa.Array, type: SqlType) -> Array | None:
        marks = {*self._delimiter, self._quote}
        numerals = _NUMERALS | {self._point}
        if type.form is not Form.TEXT and type.kind not in self.formats and not marks & numerals:
            return flags_of(pc.equal(text, scalar(self._null))) if self._null else None
        (offsets, data), markers = text_buffers(text), [*MISSING, self._null]
        if (needed := np.isin(np.diff(offsets), [len(each.encode()) for each in markers], kind="sort")).any():
            needed = flags_of(pc.is_in(text, array_of(markers)))
        held = data.tobytes()  # in which a byte is quicker to find
        if specials := [b for b in {*b"\n\r#", *self._delimiter.encode(), ord(self._quote)} if b in held]:
            special = np.isin(data, specials, kind="sort")
            needed[offsets.searchsorted(np.flatnonzero(special), side="right") - 1] = True
        if BOM_UTF8[0] in held:
            needed |= flags_of(pc.starts_with(text, "\N{BYTE ORDER MARK}"))
        if held and data.min() <= ord(" "):
            for edge in (offsets[:-1], offsets[1:] - 1):
                needed |= data.take(edge, mode="clip") <= ord(" ")
        return needed


def _is_guessed(type: SqlType) -> bool:
    """Whether a reader takes its values for something other than text."""
    return type.is_numeric or type.kind in (Kind.BOOLEAN, Kind.DATE, Kind.TIMESTAMP, Kind.TIMESTAMPTZ)


class JsonFormat(_LineFormat):
    def __init__(self, options: FileOptions, fields: Sequence[Field], codec: str | None) -> None:
        super().__init__(options, "json", codec)
        self._names = [field.name for field in fields]
        self._is_array = options.flag("array")
        if self._is_array:
            self.opening, self.between, self.closing = b"[", b",", b"\n]\n"

    def encode(self, rows: Relation) -> memoryview:
        objects = json_objects(self._names, rows.vectors, rows.rows, self.formats)
        if self._is_array:
            return text_buffers(joined("\n\t", objects, ","))[1][:-1].data
        return text_buffers(joined(objects, "\n"))[1].data

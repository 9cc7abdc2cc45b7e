"""Writes the formats that are lines of text: CSV and JSON."""

from __future__ import annotations

import gzip
import io
import itertools
import json
import re
from abc import ABC, abstractmethod
from codecs import BOM_UTF8
from collections.abc import Sequence
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oncedb.columns.arrow import take, to_arrow
from oncedb.columns.datum import from_datums
from oncedb.columns.integers import zero_nulls
from oncedb.columns.tables import Field
from oncedb.columns.vectors import Array, Flat, Relation, Vector
from oncedb.datatypes.types import DATE, VARCHAR, Form, Kind, SqlType
from oncedb.errors import InvalidInputError, UnsupportedError
from oncedb.sources.arrays import array_of, flags_of, from_numpy, mask_of, present, scalar, text_buffers
from oncedb.sources.compiled.lines import Cells, holding, is_spelled, lines
from oncedb.sources.formulas import escaped
from oncedb.sources.options import FileOptions
from oncedb.sources.source import position_of
from oncedb.sources.text import totals
from oncedb.sources.text.csv_dialect import Dialect
from oncedb.sources.text.csv_header import FIRST_ROWS, has_subheader, kind, marked_name, rival_header
from oncedb.sources.text.spellings import MISSING
from oncedb.sources.writing.cells import as_json, distinct_or_all, json_escaped, shown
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
        self._has_plain_numbers = self._point == "." and _NUMERALS.isdisjoint(self._delimiter + self._quote)
        self._has_plain_numbers &= not re.fullmatch(r"[-\d.]+", self._null)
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
        empty = delimiter * (len(self._names) - 1) + end
        has_empty = rows.startswith(empty) or end + empty in rows
        has_empty |= len(self._names) == 1 and self._typed is None and self._quote.encode() * 2 + end in rows
        has_empty |= not are_all and self._typed is None and not self._null  # one may yet come
        lines = Dialect(delimiter, self._quote.encode()).rows(self.opening + rows[: 1 << 16])
        first = list(itertools.islice(lines, FIRST_ROWS))
        is_doubtful = has_empty or (first and (has_subheader(first) or rival_header(first)))
        return self._marked_opening if is_doubtful else self.opening

    def _header(self, forced: Array) -> bytes:
        names = (
            self._quoted(array_of([name]), VARCHAR, forced[at : at + 1])
            for at, name in enumerate(self._names)
        )
        return bytes(self._lines(list(names), 1))

    def encode(self, rows: Relation) -> memoryview:
        cells = [self._cells(rows, at) for at in range(len(rows.vectors))]
        if self._typed is None:
            typed = (
                at
                for at, v in enumerate(rows.vectors)
                if _is_guessed(v.type) and (v.valid is None or v.valid.any())
            )
            self._typed = next(typed, None)
        valid = [each.valid for each in cells if each.valid is not None]
        may_be_empty = not self._null and len(valid) == len(cells)
        if (
            may_be_empty
            and (at := self._typed) is not None
            and (is_empty := ~np.logical_or.reduce(valid)).any()
        ):
            # In such a column `""` is NULL, yet the row is not empty.
            text = pc.if_else(mask_of(is_empty), scalar(""), shown(rows.vectors[at], self.formats))
            cells[at] = self._quoted(text, rows.vectors[at].type, is_empty | self._doubtful(rows, at, text))
        return self._lines(cells, rows.rows)

    def _lines(self, cells: Sequence[Cells], rows: int) -> memoryview:
        between, null = self._delimiter.encode(), self._null.encode()
        columns = [each._replace(before=between * (at > 0), null=null) for at, each in enumerate(cells)]
        return lines(columns, rows, self._quote.encode(), self._line_end.encode())

    def _cells(self, rows: Relation, column: int) -> Cells:
        vector = rows.vectors[column]
        if self._has_plain_numbers and vector.type.kind not in self.formats and is_spelled(vector):
            return Cells(vector, valid=vector.valid, quoted=self._doubtful(rows, column, None))
        values, codes = distinct_or_all(vector)
        text = shown(values, self.formats)
        cells = self._quoted(text, vector.type, self._doubtful(rows, column, text))
        return cells if codes is None else cells._replace(valid=vector.valid, codes=codes)

    def _doubtful(self, rows: Relation, column: int, text: pa.Array | None) -> Array:
        """The values that must have quotes, or without would pass for a header, a total or several cells."""
        vector, width = rows.vectors[column], len(rows.vectors)
        doubtful = np.full(rows.rows if text is None else len(text), column in self._forced)
        if vector.type.base.form is Form.TEXT:
            doubtful |= flags_of(pc.equal(text, scalar(self._names[column])))
            if width == 1:
                doubtful |= holding(text, b";|\t,")
        if vector.type.is_numeric and width > 1:
            assert isinstance(vector, Flat)
            if vector.data.dtype.kind in "if":
                numbers = zero_nulls(vector.data, vector.valid) / np.float64(10**vector.type.scale)
            else:
                numbers = totals.floats(to_arrow(vector))
            for row in totals.totals(numbers):
                cells = [
                    shown(take(each, slice(row, row + 1)), self.formats)[0].as_py() for each in rows.vectors
                ]
                doubtful[row] |= totals.is_labelled(cells, is_last=row == rows.rows - 1)
        return doubtful

    def _any_of(self) -> str:
        return f"[\r\n{re.escape(self._quote)}]|{re.escape(self._delimiter)}"

    def _quoted(self, text: pa.Array, type: SqlType, forced: Array) -> Cells:
        if type.is_numeric and self._point != ".":
            text = pc.replace_substring(text, ".", self._point)
        if type.base.form is Form.TEXT and self._escapes_formulas:
            text = escaped(text)
        needed = self._need_quotes(text, type)
        needed, inner = forced if needed is None else forced | needed, text
        for character in dict.fromkeys((self._escape, self._quote)) if needed.any() else ():
            if holding(text, character.encode()).any():
                inner = pc.replace_substring(inner, character, self._escape + character)
        inner = text if inner is text else pc.if_else(mask_of(needed), inner, text)
        return Cells(inner, valid=present(text) if text.null_count else None, quoted=needed)

    def _need_quotes(self, text: pa.Array, type: SqlType) -> Array | None:
        marks = {*self._delimiter, self._quote}
        numerals = _NUMERALS | {self._point}
        if type.base.form is not Form.TEXT and type.base.kind not in self.formats and not marks & numerals:
            return flags_of(pc.equal(text, scalar(self._null))) if self._null else None
        (offsets, data), markers = text_buffers(text), [*MISSING, self._null]
        needed = holding(text, f"\n\r#{self._delimiter}{self._quote}".encode())
        lengths = np.diff(offsets)
        if len(short := np.flatnonzero(lengths <= max(len(each.encode()) for each in markers))):
            needed[short] |= flags_of(pc.is_in(text.take(from_numpy(short, pa.int64())), array_of(markers)))
        if len(data):
            first, last = (data.take(edge, mode="clip") for edge in (offsets[:-1], offsets[1:] - 1))
            needed |= np.minimum(first, last) <= ord(" ")
            if (first == BOM_UTF8[0]).any():
                needed |= flags_of(pc.starts_with(text, "\N{BYTE ORDER MARK}"))
        return needed


def _is_guessed(type: SqlType) -> bool:
    """Whether a reader takes its values for something other than text."""
    return type.is_numeric or type.base.kind in (Kind.BOOLEAN, Kind.DATE, Kind.TIMESTAMP, Kind.TIMESTAMPTZ)


class JsonFormat(_LineFormat):
    def __init__(self, options: FileOptions, fields: Sequence[Field], codec: str | None) -> None:
        super().__init__(options, "json", codec)
        self._names = [field.name for field in fields]
        self._is_array = options.flag("array")
        if self._is_array:
            self.opening, self.between, self.closing = b"[", b",", b"\n]\n"

    def encode(self, rows: Relation) -> memoryview:
        cells: list[Cells] = []
        for name, vector in zip(self._names, rows.vectors, strict=True):
            opening = "," if cells else "\n\t{" if self._is_array else "{"
            before = f"{opening}{json.dumps(name, ensure_ascii=False)}:".encode()
            cells.append(self._cells(vector)._replace(before=before, null=b"null", valid=vector.valid))
        return (
            lines(cells, rows.rows, b'"', b"},")[:-1]
            if self._is_array
            else lines(cells, rows.rows, b'"', b"}\n")
        )

    def _cells(self, vector: Vector) -> Cells:
        if vector.type.kind not in self.formats and is_spelled(vector):
            return Cells(vector, quoted=None if vector.type.is_numeric else np.ones(len(vector), np.bool_))
        values, codes = distinct_or_all(vector)
        if vector.type != VARCHAR:
            return Cells(as_json(values, self.formats), codes=codes)
        return Cells(json_escaped(to_arrow(values)), quoted=np.ones(len(values), np.bool_), codes=codes)

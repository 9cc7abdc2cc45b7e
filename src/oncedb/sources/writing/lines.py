"""Writes the formats that are lines of text: CSV and JSON."""

from __future__ import annotations

import gzip
import io
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oncedb.errors import InvalidInputError, UnsupportedError
from oncedb.plan.datum import from_datums
from oncedb.plan.tables import Field
from oncedb.plan.types import DATE, VARCHAR, Form, Kind, SqlType
from oncedb.plan.vectors import Array, Relation
from oncedb.sources.arrays import array_of, flags_of, mask_of, present, scalar, text_buffers
from oncedb.sources.options import Options
from oncedb.sources.source import position_of
from oncedb.sources.text.spellings import MISSING
from oncedb.sources.writing.cells import joined, json_objects, shown
from oncedb.sources.writing.writer import Writer

_SUFFIXES = {"gzip": ".gz", "zstd": ".zst", "bz2": ".bz2", "lz4": ".lz4", "none": "", "uncompressed": ""}
_NUMERALS = frozenset("0123456789+-.: eEinfatruls(BC)ymohd")  # all that a value that is not text may hold


class _LineFormat(ABC):
    opening = closing = between = b""  # before all rows, after them, and between two pieces of them

    def __init__(self, options: Options, extension: str, codec: str | None) -> None:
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
        self._stream.write(format.opening)
        self._before = b""

    def write(self, encoded: memoryview) -> None:
        self._stream.write(self._before)
        self._stream.write(encoded)
        self._before = self._format.between

    def flush(self) -> None:
        """No rows are held back."""

    def close(self) -> None:
        with self._stream:
            self._stream.write(self._format.closing)


class _KeptOpen(io.RawIOBase):
    """A file that a compressor can close without closing it."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        return self._file.write(data)


class CsvFormat(_LineFormat):
    """Quotes whatever a reader could otherwise take for something else: padding, `NA`, an empty row."""

    def __init__(self, options: Options, fields: Sequence[Field], codec: str | None, delimiter: str) -> None:
        super().__init__(options, "csv", codec)
        self._delimiter = options.delimiter() or delimiter
        self._quote = options.character("quote") or '"'
        self._escape = options.character("escape") or self._quote
        self._null = options.text("nullstr", "null") or ""
        self._point = options.choice("decimal_separator", among=(".", ",")) or "."
        self._escapes_formulas = options.flag("escape_formulas")
        line_end = (options.text("new_line") or "\n").replace("\\r", "\r").replace("\\n", "\n")
        if line_end not in ("\n", "\r\n", "\r"):
            raise options.invalid("new_line", line_end, r"'\n', '\r\n' or '\r'")
        self._line_end = line_end
        if self._quote in self._delimiter or re.search(self._any_of(), self._null):
            raise InvalidInputError("the delimiter, the quote and the text for NULL must not hold each other")
        forced = options.texts("force_quote") or []
        positions = (position_of(name, fields, "force_quote") for name in forced)
        self._forced = set(range(len(fields)) if forced == ["*"] else positions)
        if options.flag("header") is not False:
            names = self._cells(array_of([field.name for field in fields]), VARCHAR, forced=False)
            self.opening = (self._delimiter.join(names.to_pylist()) + line_end).encode()

    def encode(self, rows: Relation) -> memoryview:
        cells = [
            self._cells(shown(vector, self.formats), vector.type, forced=position in self._forced)
            for position, vector in enumerate(rows.vectors)
        ]
        if not self._null and all(column.null_count for column in cells):
            empty = ~np.logical_or.reduce([present(column) for column in cells])
            cells[0] = pc.if_else(mask_of(empty), scalar(self._quote * 2), cells[0])
        cells = [pc.coalesce(column, scalar(self._null)) if column.null_count else column for column in cells]
        cells[-1] = joined(cells[-1], self._line_end)
        return text_buffers(joined(*cells, between=self._delimiter))[1].data

    def _any_of(self) -> str:
        return f"[\r\n{re.escape(self._quote)}]|{re.escape(self._delimiter)}"

    def _cells(self, text: pa.Array, type: SqlType, *, forced: bool) -> pa.Array:
        if type.is_numeric and self._point != ".":
            text = pc.replace_substring(text, ".", self._point)
        if type.form is Form.TEXT and self._escapes_formulas:
            text = pc.replace_substring_regex(text, "^([-=+@\t\r])", r"'\1")
        needed = present(text) if forced else self._need_quotes(text, type)
        if needed is None or not needed.any():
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
        needed = flags_of(pc.is_in(text, array_of([*MISSING, self._null])))
        offsets, data = text_buffers(text)
        if len(data):
            special = (data == ord("\n")) | (data == ord("\r")) | (data == ord("#"))
            for byte in {*self._delimiter.encode(), ord(self._quote)}:
                special |= data == byte
            needed[offsets.searchsorted(np.flatnonzero(special), side="right") - 1] = True
            for edge in (offsets[:-1], offsets[1:] - 1):
                needed |= data.take(edge, mode="clip") <= ord(" ")
        return needed


class JsonFormat(_LineFormat):
    def __init__(self, options: Options, fields: Sequence[Field], codec: str | None) -> None:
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

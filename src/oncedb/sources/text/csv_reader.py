"""Reads one CSV file's blocks as text. Arrow parses them; a block that it would misread is mended first."""

from __future__ import annotations

import itertools
import re
from codecs import BOM_UTF8
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from oncedb.columns.vectors import Array
from oncedb.sources.arrays import array_of, flags_of, only_where, text_buffers, whole, with_validity
from oncedb.sources.compiled.csv_fields import Fields, record_end
from oncedb.sources.formulas import unescaped
from oncedb.sources.paths import reading
from oncedb.sources.text.columns import Cells, Column
from oncedb.sources.text.csv_dialect import QUOTED, STRAY
from oncedb.sources.text.csv_layout import CsvLayout, Lead
from oncedb.sources.text.csv_options import CsvOptions
from oncedb.sources.text.decoding import Block, TextFile
from oncedb.sources.text.reader import Reader


class CsvReader(Reader):
    leads: tuple[Lead | None, Lead]  # that before it and its own, after either of which it has this layout

    def __init__(
        self, text: TextFile, layout: CsvLayout, columns: Sequence[Column], given: CsvOptions, compiles: bool
    ) -> None:
        super().__init__(text, compiles)
        self.layout, self.delimiter, self.block_count = layout, layout.delimiter, None if columns else 0
        self.columns = {column.name.lower(): column for column in columns}
        self.tail = b""  # its last lines, once the blocks have been read
        self._dialect, self._given, self._width = layout.dialect, given, len(columns)
        self._positions = {key: str(position) for position, key in enumerate(self.columns)}
        named = [position for position, name in enumerate(layout.header, 1) if name]
        self._least = 1 if given.pads else max(named, default=self._width)  # a header may end in delimiters
        self._filler = b" \t" + self._dialect.delimiter
        self._strips_end = given.skips_empty and not layout.is_exact
        self._skips_empty = self._strips_end and self._width > 1  # else an empty line is a NULL
        are_needless = layout.quotes_all if self._width > 1 else self._strips_end and given.has_markers
        self._quoted_nulls = are_needless if given.quoted_nulls is None else given.quoted_nulls

    def blocks(self) -> Generator[Block]:
        for block in self.text.blocks(self.layout.start, self._cut) if self._width else ():
            if block.is_last:
                block = block.up_to(len(self._without_footer(block.data)))
                self.tail = block.data[-4096:]
            if self._given.line_end or self._given.is_strict:
                self._require_line_end(block)
            yield block

    def cells(self, block: Block, keys: Sequence[str]) -> tuple[list[Cells], int]:
        """Each column of a block is cut out once."""
        if Fields not in block.found:
            block.found[Fields] = self._fields(block)
        if (missing := [key for key in keys if key not in block.found]) or block.rows is None:
            found, block.rows = self._read(block, missing)
            block.found.update(found)
        return [block.found[key] for key in keys], block.rows

    def offset(self, block: Block, row: int) -> int:
        return next(itertools.islice(self._records(block), row, None))[0]

    def _is_usual(self, block: Block) -> bool:
        """Whether compiled code may try it."""
        dialect = self._dialect
        is_plain = not any(mark and mark in block.buffer for mark in (dialect.escape, dialect.comment))
        return self.compiles and is_plain and len(dialect.delimiter) == 1 and block.size > 0

    def _cut(self, block: Block) -> int:
        marks = self._dialect.delimiter, self._dialect.quote
        end = record_end(block.buffer, block.size, *marks) if self._is_usual(block) else None
        return self._dialect.cut(block.data) if end is None else end

    def _fields(self, block: Block) -> Fields | None:
        if not self._is_usual(block) or self._given.longest_row:
            return None
        marks = self._dialect.delimiter, self._dialect.quote
        return Fields.of(block.buffer, block.size, *marks, self._width, self.layout.header_line)

    def _read(self, block: Block, keys: Sequence[str]) -> tuple[dict[str, Cells], int]:
        unescapes = self._given.unescapes and b"'" in block.buffer
        if fields := block.found[Fields]:
            found = fields.columns([int(self._positions[key]) for key in keys], self._given.trims)
            return {k: self._cells(k, unescapes, *f) for k, f in zip(keys, found, strict=True)}, fields.rows
        names, table = [self._positions[key] for key in keys], None
        with suppress(pa.ArrowInvalid):
            table = None if self._needs_mending(block.data) else self._parse(block.data, names)
        if table is None:
            with reading(self.text.file.path):
                table = self._parse(b"".join(line for _, line in self._records(block)), names)
        found = [self._unmarked(whole(table[self._positions[key]])) for key in keys]
        return {k: self._cells(k, unescapes, *f) for k, f in zip(keys, found, strict=True)}, len(table)

    def _without_footer(self, data: bytes) -> bytes:
        """Nor the empty lines at the end, nor the Ctrl-Z with which DOS ends a file."""
        data = data.removesuffix(b"\x1a")
        if footer := self._given.footer:
            starts = [start for start, mask, _ in self._dialect.lines(data) if mask.strip(self._filler)]
            data = data[: starts[-footer]] if len(starts) >= footer else b""
        return data.rstrip(b"\r\n") if self._strips_end else data

    def _require_line_end(self, block: Block) -> None:
        end = (self._given.line_end or "").encode()
        for found in re.finditer(rb"\r\n?|\n", self._dialect.mask(block.data)):
            if found[0] != (end := end or found[0]):
                hint = "Without new_line and strict_mode, any line end will do."
                raise self.text.error(block.offset + found.start(), f"its end is not {end.decode()!r}", hint)

    def _needs_mending(self, data: bytes) -> bool:
        """For what Arrow would take without complaint: comments, and rows that are refused or empty."""
        header, longest, comment = self.layout.header_line, self._given.longest_row, self._dialect.comment
        array = np.frombuffer(data, np.uint8)
        firsts = data[:1] + array[np.flatnonzero(array[:-1] <= ord("\r")) + 1].tobytes()  # of every line
        if header and (header[:1] in firsts or BOM_UTF8[:1] in firsts) and header in data:
            may_repeat = re.search(re.escape(header) + rb"(?![^\r\n])", data)
            if may_repeat and header in data.replace(BOM_UTF8, b"").splitlines():
                return True
        if comment and comment in data:
            return True
        if longest and max(map(len, self._dialect.mask(data).splitlines()), default=0) > longest:
            return True
        if not self._skips_empty or not any(byte in firsts for byte in self._filler):
            return False
        data, empty = b"\n" + data, rb"[%b]++(?:[\r\n]|\Z)" % re.escape(self._filler)
        return any(end in data and re.search(end + empty, data) for end in (b"\n", b"\r"))

    def _records(self, block: Block) -> Iterator[tuple[int, bytes]]:
        """The rows that count, each after its offset, and with as many fields as the table."""
        data, delimiter, width = block.data, self._dialect.delimiter, self._width
        for start, mask, _ in self._dialect.lines(data):
            if not mask.strip(self._filler) and (self._skips_empty or (width > 1 and not mask.strip(b" "))):
                continue
            line, count = data[start : start + len(mask)], mask.count(delimiter) + 1
            if count > width and not (extra := mask.split(delimiter, width)[-1]).strip(self._filler):
                line, count = line[: -len(delimiter + extra)], width
            if not (fault := self._fault(line, mask, count)):
                yield start, line + delimiter * (width - count) + b"\n"
            elif not self._given.skips_bad or (STRAY in mask and len(line.splitlines()) > 1):
                problem, hint = fault
                if block.is_last and start + len(mask) >= len(data.rstrip()) and STRAY not in mask:
                    hint += f" If it is a footer, add skip_footer = {(self._given.footer or 0) + 1}."
                raise self.text.error(block.offset + start + max(mask.find(STRAY), 0), problem, hint)

    def _fault(self, line: bytes, mask: bytes, count: int) -> tuple[str, str] | None:
        """What is wrong with a row of `count` fields, and what to do about it."""
        if line and line.removeprefix(BOM_UTF8) == self.layout.header_line:
            hint = "Skip such rows with ignore_errors = true, or keep them as data with header_rows = 1."
            return "this row repeats the header", hint
        if self._given.longest_row and len(line) > self._given.longest_row:
            return f"this row has {len(line):,} bytes", "Raise the option max_line_size, or leave it out."
        if (at := mask.find(STRAY)) >= 0:
            text = line[at : at + 60].splitlines()[0].decode(errors="ignore")
            name = list(self.columns.values())[: mask[:at].count(self._dialect.delimiter) + 1][-1].name
            hint = "Add quote = '' if quotes are ordinary characters here, or escape = '\\' if that is used."
            return f'the quote that opens {text!r} in column "{name}" is not closed where a value ends', hint
        if self._least <= count <= self._width:
            return None
        text, fields = line[:120].decode(errors="ignore"), f"{count} field{'s' * (count != 1)}"
        remedy = "null_padding = true to fill short rows" if count < self._width else "skip = N after titles"
        hint = f"The delimiter is {self.delimiter!r}. Try {remedy}, or ignore_errors = true to skip bad rows."
        return f"{text!r} has {fields}, but the table has {self._width}", hint

    def _parse(self, data: bytes, names: Sequence[str]) -> pa.Table:
        names, dialect = names or ["0"], self._dialect
        if not data or (self._width > 1 and not data.strip(b"\r\n")):
            return pa.schema([(name, pa.binary()) for name in names]).empty_table()
        if (tidy := dialect.for_arrow(data, () if self._quoted_nulls else self._given.nulls)) is None:
            raise pa.ArrowInvalid("a quote has gone wrong")
        read = arrow_csv.ReadOptions(use_threads=False, block_size=len(tidy) + 1)
        read.column_names = list(self._positions.values())
        parse = arrow_csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=self._width > 1)
        parse.delimiter, parse.quote_char = dialect.arrow_delimiter.decode(), dialect.quote.decode() or False
        types = dict.fromkeys(names, pa.binary())
        convert = arrow_csv.ConvertOptions(column_types=types, include_columns=names, null_values=[])
        return arrow_csv.read_csv(pa.BufferReader(tidy), read, parse, convert)

    def _unmarked(self, raw: pa.Array) -> tuple[pa.Array, Array | None]:
        """Trimmed, and without the bytes that `for_arrow` put in; and which values had those."""
        given, (offsets, data) = self._given, text_buffers(raw)
        if given.trims and len(data) and data.min() <= ord(" "):
            edges = data.take(np.concatenate([offsets[:-1], offsets[1:] - 1]), mode="clip")
            if (edges == ord(" ")).any():
                offsets, data = text_buffers(pc.ascii_trim(raw.view(pa.string()), " "))
        quoted = None
        if data.max(initial=0) >= STRAY:
            marks = np.flatnonzero(data == QUOTED)
            before = marks.searchsorted(offsets).astype(offsets.dtype)
            data = np.where(data == STRAY, np.uint8(ord(self._dialect.quote)), data)
            offsets, data, quoted = offsets - before, np.delete(data, marks), np.diff(before) > 0
        buffers = [None, *map(pa.py_buffer, (offsets, data))]
        return pa.Array.from_buffers(pa.string(), len(raw), buffers), quoted

    def _cells(self, key: str, unescapes: bool, text: pa.Array, quoted: Array | None) -> Cells:
        """With NULL where the options say."""
        given, offsets = self._given, text_buffers(text)[0]
        is_usual = given.nulls == [""]
        nulls = offsets[1:] == offsets[:-1] if is_usual else flags_of(pc.is_in(text, array_of(given.nulls)))
        if quoted is not None and not self._quoted_nulls:
            nulls &= ~quoted
        text = unescaped(text) if unescapes else text
        if key not in given.never_null and nulls.any():
            text = with_validity(text, ~nulls) if is_usual else only_where(text, ~nulls)
        return Cells(text, quoted, compiles=self.compiles)

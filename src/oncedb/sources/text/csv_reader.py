"""Reads one CSV file's blocks as text. Arrow parses them; a block that it would misread is mended first."""

from __future__ import annotations

import itertools
import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from oncedb.errors import FileError
from oncedb.sources.arrays import array_of, flags_of, only_where, text_buffers, whole
from oncedb.sources.paths import reading
from oncedb.sources.text.columns import Cells, Column
from oncedb.sources.text.csv_dialect import QUOTED, STRAY
from oncedb.sources.text.csv_layout import Layout
from oncedb.sources.text.decoding import Block, TextFile
from oncedb.sources.text.source import Reader


@dataclass(frozen=True)
class Rules:
    """The options that say what becomes of rows and cells."""

    nulls: Sequence[str]
    quoted_nulls: bool
    never_null: Sequence[str]  # lower-case names
    trims: bool
    pads: bool
    skips_empty: bool
    skips_bad: bool
    footer: int


class CsvReader(Reader):
    def __init__(self, text: TextFile, layout: Layout, columns: Sequence[Column], rules: Rules) -> None:
        self.text, self.layout = text, layout
        self.columns = {column.name.lower(): column for column in columns}
        self.delimiter = layout.dialect.delimiter.decode()
        self.last_line = b""  # once the blocks have been read
        self._dialect, self._rules = layout.dialect, rules
        self._positions = {key: str(position) for position, key in enumerate(self.columns)}
        self._width = len(columns)
        named = [position for position, name in enumerate(layout.header, 1) if name]
        self._least = 1 if rules.pads else max(named, default=self._width)  # a header may end in delimiters
        self._filler = b" \t" + self._dialect.delimiter
        self._skips_empty = rules.skips_empty and self._width > 1  # else an empty line is a NULL

    def blocks(self) -> Generator[Block]:
        for block in self.text.blocks(self.layout.start, self._dialect.cut) if self._width else ():
            if block.is_last:
                block = block._replace(data=self._without_footer(block.data))
                self.last_line = (block.data[-4096:].rstrip(self._filler + b"\r\n").splitlines() or [b""])[-1]
            yield block

    def cells(self, block: Block, keys: Sequence[str]) -> tuple[list[Cells], int]:
        names = [self._positions[key] for key in keys]
        table = None
        if not self._needs_mending(block.data):
            with suppress(pa.ArrowInvalid):
                table = self._parse(block.data, names)
        if table is None:
            with reading(self.text.file.path):
                table = self._parse(b"".join(line for _, line in self._records(block)), names)
        assert table is not None
        return [self._cells(whole(table[name]), key) for key, name in zip(keys, names, strict=True)], len(
            table
        )

    def offset(self, block: Block, row: int) -> int:
        return next(itertools.islice(self._records(block), row, None))[0]

    def _without_footer(self, data: bytes) -> bytes:
        """Nor the empty lines at the end, nor the Ctrl-Z with which DOS ends a file."""
        data = data.removesuffix(b"\x1a")
        if self._rules.footer:
            starts = [start for start, mask, _ in self._dialect.lines(data) if mask.strip(self._filler)]
            data = data[: starts[-self._rules.footer]] if len(starts) >= self._rules.footer else b""
        return data.rstrip(b"\r\n") if self._rules.skips_empty else data

    def _needs_mending(self, data: bytes) -> bool:
        """For what Arrow would take without complaint: comments, and rows of bare delimiters."""
        if self._dialect.comment and self._dialect.comment in data:
            return True
        if not self._skips_empty:
            return False
        array = np.frombuffer(data, np.uint8)
        firsts = (
            array.take(np.append(np.flatnonzero(array[:-1] <= ord("\r")) + 1, 0), mode="clip")
            if data
            else array
        )
        if not any((firsts == byte).any() for byte in self._filler):
            return False
        empty = rb"[%b]++(?:[\r\n]|\Z)" % re.escape(self._filler)
        return any(
            re.search(end + empty, b"\n" + data) for end in (b"\n", b"\r") if end == b"\n" or end in data
        )

    def _records(self, block: Block) -> Iterator[tuple[int, bytes]]:
        """The rows that count, each after its offset, and with as many fields as the table."""
        data, delimiter, width = block.data, self._dialect.delimiter, self._width
        for start, mask, _ in self._dialect.lines(data):
            if not mask.strip(self._filler) and (self._skips_empty or (width > 1 and not mask.strip(b" "))):
                continue
            line, count = data[start : start + len(mask)], mask.count(delimiter) + 1
            if count > width and not (extra := mask.split(delimiter, width)[-1]).strip(self._filler):
                line, count = line[: -len(delimiter + extra)], width
            if STRAY not in mask and self._least <= count <= width:
                yield start, line + delimiter * (width - count) + b"\n"
            elif not self._rules.skips_bad or (STRAY in mask and len(line.splitlines()) > 1):
                raise self._bad_row(block, start, mask, count)

    def _bad_row(self, block: Block, start: int, mask: bytes, count: int) -> FileError:
        if STRAY in mask:
            start += mask.index(STRAY)
            text = block.data[start : start + 60].splitlines()[0].decode(errors="ignore")
            names = [column.name for column in self.columns.values()]
            name = names[min(mask[: mask.index(STRAY)].count(self._dialect.delimiter), len(names) - 1)]
            problem = f'the quote that opens {text!r} in column "{name}" is not closed where a value ends'
            hint = "Add quote = '' if quotes are ordinary characters here, or escape = '\\' if that is used."
            return self.text.error(block.offset + start, problem, hint)
        text = block.data[start : start + min(len(mask), 120)].decode(errors="ignore")
        problem = f"{text!r} has {count} field{'s' * (count != 1)}, but the table has {self._width}"
        remedy = (
            "null_padding = true to fill short rows"
            if count < self._width
            else "skip = N to pass over titles"
        )
        if block.is_last and start + len(mask) >= len(block.data):
            remedy = f"skip_footer = {self._rules.footer + 1} to leave out this row"
        hint = f"The delimiter is {self.delimiter!r}. Try {remedy}, or ignore_errors = true to skip bad rows."
        return self.text.error(block.offset + start, problem, hint)

    def _parse(self, data: bytes, names: Sequence[str]) -> pa.Table | None:
        """None if a quote has gone wrong."""
        names, dialect = names or ["0"], self._dialect
        if not data or (self._width > 1 and not data.strip(b"\r\n")):
            return pa.schema([(name, pa.binary()) for name in names]).empty_table()
        if (tidy := dialect.for_arrow(data, mark_all=not self._rules.quoted_nulls)) is None:
            return None
        return arrow_csv.read_csv(
            pa.BufferReader(tidy),
            arrow_csv.ReadOptions(
                column_names=list(self._positions.values()), block_size=len(tidy) + 1, use_threads=False
            ),
            arrow_csv.ParseOptions(
                delimiter=dialect.arrow_delimiter.decode(),
                quote_char=dialect.quote.decode() or False,
                newlines_in_values=True,
                ignore_empty_lines=self._width > 1,
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.binary()), include_columns=names, null_values=[]
            ),
        )

    def _cells(self, raw: pa.Array, key: str) -> Cells:
        """Trimmed, without the bytes that `for_arrow` put in, and with NULL where the options say."""
        rules, rows = self._rules, len(raw)
        offsets, data = text_buffers(raw)
        if rules.trims and len(data) and data.min() <= ord(" "):
            edges = data.take(np.concatenate([offsets[:-1], offsets[1:] - 1]), mode="clip")
            if (edges == ord(" ")).any():
                offsets, data = text_buffers(pc.ascii_trim(raw.view(pa.string()), " "))
        quoted = None
        if data.max(initial=0) >= STRAY:
            marks = np.flatnonzero(data == QUOTED)
            before = marks.searchsorted(offsets).astype(offsets.dtype)
            data = np.where(data == STRAY, np.uint8(ord(self._dialect.quote)), data)
            offsets, data, quoted = offsets - before, np.delete(data, marks), np.diff(before) > 0
        buffers = [pa.py_buffer(offsets), pa.py_buffer(data)]
        text = pa.Array.from_buffers(pa.string(), rows, [None, *buffers])
        nulls = (
            np.diff(offsets) == 0 if rules.nulls == [""] else flags_of(pc.is_in(text, array_of(rules.nulls)))
        )
        if quoted is not None and not rules.quoted_nulls:
            nulls &= ~quoted
        if key in rules.never_null or not nulls.any():
            return Cells(text, quoted)
        return Cells(only_where(text, ~nulls), quoted)

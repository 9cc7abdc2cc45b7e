"""A CSV file's syntax: where its quotes and records are, and how to put it in the form that Arrow reads."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from oncedb.caching import cached_property
from oncedb.columns.vectors import Array
from oncedb.data_classes import dataclass

# Two bytes that UTF-8 never has.
QUOTED = 0xFF  # for Arrow, starts a value in quotes, where that matters; in a mask, fills a comment
STRAY = 0xFE  # for Arrow, a quote that is part of a value without quotes; in a mask, a quote gone wrong
UNUSED = b"\x1f"  # the delimiter of a file with one column, and Arrow's in place of a long one

_NEEDS_QUOTES = re.compile(rb'[,;|\t\r\n"]|^$|^[\0- ]|[\0- ]$|^\xef\xbb\xbf')
_MATTERS = np.isin(np.arange(256), list(b"Nn#\\"))  # the first bytes of NA, NULL and the like


class Row(NamedTuple):
    """A record that is not empty, among a file's first or last."""

    start: int
    end: int
    cells: list[str]  # without quotes or padding
    quoted: list[bool]  # which cells have quotes that they do not need
    filled: int  # how many are not blank
    is_apart: bool  # an empty row is above it
    is_prose: bool  # each of its delimiters is a comma before a space or between digits
    is_broken: bool  # a quote has gone wrong


@dataclass(frozen=True)
class Dialect:
    delimiter: bytes = b","
    quote: bytes = b'"'  # none if empty
    escape: bytes = b""  # before a quote within quotes, which may always be doubled instead
    comment: bytes = b""

    @property
    def arrow_delimiter(self) -> bytes:
        return self.delimiter if len(self.delimiter) == 1 else UNUSED

    def cut(self, data: bytes) -> int:
        """The end of the last whole record, or 0."""
        quotes = self._paired_quotes(data)
        if quotes is None:
            data, quotes = self.mask(data), np.zeros(0, np.int64)
        end = len(data)
        while True:
            newline = data.rfind(b"\n", 0, end)
            end = max(newline, data.rfind(b"\r", newline + 1, min(end, len(data) - 1)))
            before = int(quotes.searchsorted(end))
            if before % 2 == 0:
                return end + 1
            end = int(quotes[before - 1])

    def mask(self, data: bytes) -> bytes:
        """As long as `data`, but with no delimiter or line end left in quotes or in a comment."""

        def blank(match: re.Match[bytes]) -> bytes:
            fill = QUOTED if match["comment"] else ord("x") if match["closed"] is not None else STRAY
            return bytes([fill]) * len(match[0])

        quotes = self._paired_quotes(data)
        if quotes is None or len(quotes) % 2:
            return self._tokens.sub(blank, data)
        inside = np.zeros(len(data), np.bool_)
        inside[quotes] = True
        inside = np.logical_xor.accumulate(inside)
        return np.where(inside, np.uint8(ord("x")), np.frombuffer(data, np.uint8)).tobytes()

    def lines(self, data: bytes) -> Iterator[tuple[int, bytes, int]]:
        """Each record but for comments: its start, its mask without the line end, and its end."""
        end = 0
        for line in self.mask(data).splitlines(keepends=True):
            start, end = end, end + len(line)
            line, comment, _ = line.rstrip(b"\r\n").partition(b"\xff")
            if not comment or line.strip():
                yield start, line, end

    def rows(self, data: bytes) -> Iterator[Row]:
        is_apart = False
        for start, mask, end in self.lines(data):
            cells, quoted, at = [], [], start
            for part in mask.split(self.delimiter):
                cell, at = data[at : at + len(part)].strip(), at + len(part) + len(self.delimiter)
                if has_quotes := len(cell) > 1 and cell[:1] == cell[-1:] == self.quote:
                    cell = self._doubled(cell[1:-1]).replace(self.quote * 2, self.quote)
                cells.append(cell.decode(errors="replace").strip())
                quoted.append(has_quotes and not _NEEDS_QUOTES.search(cell))
            if filled := len(cells) - cells.count(""):
                is_prose = self.delimiter == b"," and not re.search(rb"\D,[^ ]|,[^ \d]", mask)
                yield Row(start, end, cells, quoted, filled, is_apart, is_prose, STRAY in mask)
            is_apart = not filled and data[start:end].count(b'"') != 2  # which is a row of NULLs

    def for_arrow(self, data: bytes, nulls: Sequence[str]) -> bytes | None:
        """Whole records without comments, as RFC 4180 has them; None if a quote has gone wrong.

        Arrow does not say which values had quotes. So QUOTED is put at both ends of those that would
        otherwise be trimmed or taken for missing, or are as long as one of `nulls`.
        """
        quotes = self._paired_quotes(data, may_comment=False)
        if quotes is None:
            if (tidy := self._tidied(data)) is None:
                return None
            data, quotes = tidy, np.flatnonzero(np.frombuffer(tidy, np.uint8) == ord(self.quote or b"\xff"))
        if len(quotes) % 2:
            return None
        if not len(quotes):
            return data
        array = np.frombuffer(data, np.uint8)
        apart = quotes[2::2] != quotes[1:-1:2] + 1  # the others are doubled quotes within a value
        opens, closes = quotes[::2][np.append(True, apart)], quotes[1::2][np.append(apart, True)]
        first = array[opens + 1]
        marked = (first == ord(" ")) | (array[closes - 1] == ord(" "))
        marked |= _MATTERS[first] & (closes - opens <= 5)
        marked |= np.isin(closes - opens - 1, [len(null.encode()) for null in nulls])
        if not marked.any():
            return data
        return np.insert(array, np.concatenate([opens[marked] + 1, closes[marked]]), QUOTED).tobytes()

    def _paired_quotes(self, data: bytes, *, may_comment: bool = True) -> Array | None:
        """The positions of the quotes, if each opens or closes a value or is doubled: the usual case."""
        special = (self.escape, self.comment if may_comment else b"")
        if len(self.delimiter) > 1 or any(mark and mark in data for mark in special):
            return None
        if not self.quote or self.quote not in data:
            return np.zeros(0, np.int64)
        array = np.frombuffer(data, np.uint8)
        quotes = np.flatnonzero(array == ord(self.quote))
        outside = np.concatenate([quotes[::2] - 1, quotes[1::2] + 1])
        borders = np.isin(np.arange(256), list(b"\r\n" + self.delimiter + self.quote))
        return quotes if borders[array.take(outside, mode="clip")].all() else None

    def _tidied(self, data: bytes) -> bytes | None:
        """Without padding around quotes, and with only the quotes that `_paired_quotes` would take."""
        parts = self._tokens.split(data)
        between, inner, closed = parts[::4], parts[1::4], parts[2::4]
        if None in closed:
            return None
        joint = b"\xff"  # to work on all the parts at once
        plain = joint.join(between).replace(self.delimiter, self.arrow_delimiter)
        parts = [b""] * (2 * len(between) - 1)
        parts[::2] = (plain.replace(self.quote, b"\xfe") if self.quote else plain).split(joint)
        parts[1::2] = self._doubled(joint.join(inner)).split(joint) if inner else []
        return self.quote.join(parts)

    def _doubled(self, inner: bytes) -> bytes:
        """What is within quotes, with escaped quotes doubled instead."""
        if not self.escape:
            return inner
        parts = inner.split(self.escape * 2)
        return self.escape.join(part.replace(self.escape + self.quote, self.quote * 2) for part in parts)

    @cached_property
    def _tokens(self) -> re.Pattern[bytes]:
        """A value in quotes with its padding, or a comment. `closed` is absent if the value ends badly."""
        never, delimiter, escape = b"(?!)", re.escape(self.delimiter), re.escape(self.escape)
        quote, comment = re.escape(self.quote) or never, re.escape(self.comment) or never
        pad = b"" if self.delimiter.startswith(b" ") else b" *+"
        opens = rb"(?:(?<![^\r\n])|(?<=%b))%b%b" % (delimiter, pad, quote)
        plain = b"[^%b%b]" % (re.escape(self.quote or b'"'), escape)
        inner = rb"(?:%b++|%b%b|%b[\s\S]?)*+" % (plain, quote, quote, escape or never)
        ends = rb"%b%b(?=%b|[\r\n]|\Z|%b)" % (quote, pad, delimiter, comment)
        said = rb' *+[^\t\r\n"]' if self.delimiter == b"\t" else rb' ++[^\s,;|"]'  # "Go" said the fox
        speech = rb"(?:(?!%b|%b)[^\r\n\\])++(?!%b)%b%b" % (delimiter, quote, ends, quote, said)
        value = rb"%b(?!%b)(%b)(?:(?P<closed>)%b|(?:%b)?)" % (opens, speech, inner, ends, quote)
        return re.compile(rb"%b|(?P<comment>%b[^\r\n]*)" % (value, comment))

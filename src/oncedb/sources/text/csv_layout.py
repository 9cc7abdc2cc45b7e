"""Finds a CSV file's table from its first lines: the delimiter, any titles above it, and its header."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import mode
from typing import NamedTuple

from oncedb.errors import InvalidInputError
from oncedb.sources.paths import File, for_each
from oncedb.sources.text import csv_header
from oncedb.sources.text.csv_dialect import STRAY, UNUSED, Dialect, Row
from oncedb.sources.text.csv_header import FIRST_ROWS, TITLE_ROWS, has_header, kind
from oncedb.sources.text.csv_options import CsvOptions
from oncedb.sources.text.decoding import TextFile

_HEADS_AT_ONCE = 64
_OWN_QUOTE = re.compile(rb'(?<![^\t\r\n]) *["\xfe](?![x"])')  # in a mask, as in `"Go" said the fox`
_REMARKS = re.compile(rb"(?:[\r\n]*+#[^\r\n]*+[\r\n]++)++")


class CsvLayout(NamedTuple):
    dialect: Dialect
    start: int  # the offset of the first row after the header
    header: tuple[str, ...]  # a name for each column, blank where there is none; no columns in an empty file
    delimiter: str = ","  # in a file of one column, a comma unless its values hold bare ones
    quotes_all: bool = False  # every text has quotes, so that they say nothing of a value
    is_exact: bool = False  # only one name has them, which is how we say that every row is data
    header_line: bytes = b""  # if a row that repeats it is no data


class _Guess(NamedTuple):
    dialect: Dialect
    rows: list[Row]  # from the header on
    titles: int  # rows above them
    width: int


class Lead(NamedTuple):
    """A file's layout, which the next file has too if it starts with `header`."""

    layout: CsvLayout
    header: bytes


def find_layouts(
    texts: Sequence[TextFile], given: CsvOptions, known: Mapping[tuple[File, Lead | None], Lead]
) -> Iterator[Lead]:
    """A file that starts with the very header of the one before has its layout, which saves much time.

    So what is `known` of a file holds only after the same lead.
    """
    seen, lead = {file for file, _ in known}, None
    heads = _heads([text for text in texts if text.file not in seen], given.skip or 0)
    for text in texts:
        if (found := known.get((text.file, lead))) is None:
            head, start = _head(text, given.skip or 0) if text.file in seen else next(heads)
            is_alike = lead and lead.header and head.startswith(lead.header) and b'\\"' not in head
            found = lead if lead and is_alike else _lead(text, head, start, given)
        yield (lead := found)


def _lead(text: TextFile, head: bytes, start: int, given: CsvOptions) -> Lead:
    layout = _layout(text, head, start, given)
    is_plain = any(layout.header) and not (layout.dialect.escape or given.pads)
    is_plain &= bool(layout.dialect.quote) or given.quote is not None
    return Lead(layout, head[: layout.start] if is_plain and head[layout.start - 1] == ord("\n") else b"")


def _heads(texts: Sequence[TextFile], skip: int) -> Iterator[tuple[bytes, int]]:
    """The texts differ only in their files."""
    for first in range(0, len(texts), _HEADS_AT_ONCE):
        files = [text.file for text in texts[first : first + _HEADS_AT_ONCE]]
        yield from for_each(files, lambda file: _head(texts[0]._replace(file=file), skip))


def _head(text: TextFile, skip: int) -> tuple[bytes, int]:
    """Enough whole lines to go by, and the offset after the first `skip` of them."""
    for size in (1 << 15 + 3 * step for step in itertools.count()):
        head, is_all = text.head(size)
        lines = head.splitlines(keepends=True)
        if is_all or len(lines) > skip + (2 * TITLE_ROWS if size < 1 << 21 else 3):
            break
    lines = (lines if is_all else lines[:-1])[: skip + 20 * FIRST_ROWS]
    return b"".join(lines), sum(map(len, lines[:skip]))


def _layout(text: TextFile, head: bytes, start: int, given: CsvOptions) -> CsvLayout:
    def doubt(row: Row, problem: str, hint: str) -> InvalidInputError:
        return InvalidInputError(f"{text.place(start + row.start)}: this row {problem}", hint=hint)

    delimiter = (given.delimiter or "").encode()
    if named := re.match(rb'("?)sep=([^\r\n"])\1[,;\t]*(\r\n?|\n)', head[start:], re.IGNORECASE):
        delimiter, start = delimiter or named[2], start + named.end()
    start += _remarks_length(head[start:], delimiter, given)
    dialect, rows, titles, width = _best_guess(head[start:], delimiter, given)
    if not rows:
        return CsvLayout(dialect, len(head), ("",) * len(given.columns))
    first, widest = rows[0], max(len(row.cells) for row in rows)
    width, quotes_all = len(given.columns) or (widest if given.pads else width), _quotes_all(rows)
    mark = csv_header.marked_name(first.cells)
    is_exact = mark is not None and first.quoted[mark] and sum(_quoted_words([first])) == 1 and not quotes_all
    if given.seeks_header and not (given.columns or is_exact) and (rival := csv_header.rival_header(rows)):
        skip = text.line_at(start + rival.start) - 1
        hint = f"Add skip = {skip} if the table starts here, or header_rows = 1 if this row is data."
        raise doubt(rival, "looks like a header, but is not the table's first", hint)
    is_headed = has_header(rows, given.columns) if given.header is None else given.header
    if is_headed is None and (given.pads or all(row.filled <= width for row in rows)):  # else a row is bad
        raise doubt(first, "could be the header or data", "Say which with header = true or header = false.")
    is_split = dialect.delimiter != UNUSED or b"," in dialect.mask(head[start:])
    shown = dialect.delimiter.decode() if is_split else ","
    if is_headed is False:
        return CsvLayout(dialect, start + (first.start if titles else 0), ("",) * width, shown, quotes_all)
    is_checked = not (given.columns or given.default_type or given.header_rows or is_exact)
    if is_checked and csv_header.has_subheader(rows):
        hint = "Add header_rows = 2 if it is units, skip = 1 if names, or header_rows = 1 if data."
        raise doubt(rows[1], "has words where the rows below have values", hint)
    may_repeat = is_checked and (width > 1 or all(kind(row.cells[0]) for row in rows[1:3]))
    line = head[start + first.start : start + first.end].rstrip(b"\r\n") if may_repeat else b""
    end, names = start + rows[: given.header_rows or 1][-1].end, [*first.cells, *[""] * width][:width]
    if mark is None and not quotes_all:  # no name could bear the mark, so rather keep empty rows
        is_exact = head.startswith(b'"', start + first.start)
    return CsvLayout(dialect, end, tuple(names), shown, quotes_all, is_exact, line)


def _quoted_words(rows: Sequence[Row]) -> list[bool]:
    """For each word that needs no quotes, whether it has them."""
    cells = (pair for row in rows for pair in zip(row.cells, row.quoted, strict=True))
    return [quoted for cell, quoted in cells if csv_header.is_plain_word(cell)]


def _quotes_all(rows: Sequence[Row]) -> bool:
    """As R and some spreadsheets do. Others put quotes on `""` and `"NA"` to tell them from NULL."""
    header, words = _quoted_words(rows[:1]), _quoted_words(rows[:10])
    is_full = sum(len(row.cells) > 1 and all(row.quoted) and row.filled > 1 for row in rows[:2]) == 2
    return is_full or (all(header) and sum(words) > 1 and 2 * sum(words) > len(words))


def _remarks_length(data: bytes, delimiter: bytes, given: CsvOptions) -> int:
    """Of the lines that start with `#`, if the header is surely below them: it may start with one itself."""
    if not given.seeks_header or not (remarks := _REMARKS.match(data)):
        return 0
    dialect, rows, _, width = _best_guess(data[remarks.end() :], delimiter, given)
    if width < 2 or not has_header(rows, given.columns):
        return 0
    as_wide = [row for row in dialect.rows(remarks[0]) if len(row.cells) == width]
    is_name = any(row.cells[0] == "#" and row.filled > 1 for row in as_wide)
    return remarks.end() if not as_wide or (csv_header.is_surely_header(rows) and not is_name) else 0


def _best_guess(data: bytes, delimiter: bytes, given: CsvOptions) -> _Guess:
    """There is one column if the first row has one, and any delimiters below are few or those of prose."""
    found = [delimiter] if delimiter else [each for each in (b"\t", b",", b";", b"|") if each in data]
    best = max((_guess(data, each, given) for each in found or [b","]), key=lambda g: _merit(g, given))
    is_prose = all(row.is_prose for row in best.rows) and _split_width(best.rows) < 3
    is_whole = is_prose or 2 * sum(len(row.cells) > 1 for row in best.rows) < len(best.rows)
    is_one = best.width == 1 and is_whole and not delimiter and len(given.columns) < 2
    return _guess(data, UNUSED, given) if is_one else best


def _guess(data: bytes, delimiter: bytes, given: CsvOptions) -> _Guess:
    quote, escape = ('"' if given.quote is None else given.quote).encode(), (given.escape or "").encode()
    dialect = Dialect(delimiter, quote, b"" if escape == quote else escape, given.comment.encode())
    if given.escape is None and quote and b"\\" + quote in data:
        dialect = min(dialect, replace(dialect, escape=b"\\"), key=lambda each: each.mask(data).count(STRAY))
    guess = _split(data, dialect, given)
    may_be_bare = delimiter == b"\t" and given.quote is None and quote in data and not dialect.escape
    if may_be_bare and _OWN_QUOTE.search(dialect.mask(data)) and not _quotes_all(guess.rows):
        bare = _split(data, replace(dialect, quote=b""), given)
        if all(len(row.cells) == bare.width > 1 for row in bare.rows):
            return bare
    return guess


def _split(data: bytes, dialect: Dialect, given: CsvOptions) -> _Guess:
    rows = list(itertools.islice(dialect.rows(data), FIRST_ROWS))
    titles = csv_header.count_titles(rows, given.columns) if given.seeks_titles else 0
    if titles == 1 and dialect.delimiter in b";|" and rows[0].cells == rows[0].cells[0].split()[:1]:
        titles = int(rows[1].is_apart or csv_header.is_surely_header(rows[1:]))  # else `tags` above `a|b|c`
    return _Guess(dialect, rows[titles:], titles, len(rows[titles].cells) if rows else 0)


def _merit(guess: _Guess, given: CsvOptions) -> tuple[object, ...]:
    dialect, rows, _, width = guess
    agreeing = sum(len(row.cells) == width for row in rows)
    return (
        width == len(given.columns),
        width > 1 and agreeing >= 0.8 * len(rows) and not any(row.is_broken for row in rows[:-1]),
        width > 1,
        dialect.delimiter != b"," or not all(map(_splits_numbers, rows[1:] or rows)),
        width == 1 and _split_width(rows),  # so that the error is about the likeliest
        agreeing,
        dialect.delimiter == b"\t",
        width,
    )


def _splits_numbers(row: Row) -> bool:
    """Whether it has taken decimal commas for delimiters, as in `1,5;2,5`."""
    are_digits = all(a[-1:].isdigit() and b[:1].isdigit() for a, b in itertools.pairwise(row.cells))
    return are_digits and bool(re.search(r"[;|\t]", "".join(row.cells)))


def _split_width(rows: Sequence[Row]) -> int:
    """The usual one of rows with a delimiter, or a greater that the last have: they are below any titles."""
    widths = [len(row.cells) for row in reversed(rows) if len(row.cells) > 1] or [1]
    return max(mode(widths), min(widths[:2]))

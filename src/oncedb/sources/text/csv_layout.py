"""Finds a CSV file's table from its first lines: the delimiter, any titles above it, and its header."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from oncedb.plan.tables import Field
from oncedb.plan.types import Form
from oncedb.sources.text.csv_dialect import STRAY, UNUSED, Dialect
from oncedb.sources.text.decoding import TextFile
from oncedb.sources.text.spellings import MISSING

_DELIMITERS = (b"\t", b",", b";", b"|")
_ROWS = 200  # that are looked at
_TITLE_ROWS = 50
_REMARKS = re.compile(rb"(?:[\r\n]*+#[^\r\n]*+[\r\n]++)++")
_VALUE = re.compile(
    r"""[-+\N{MINUS SIGN}]? \.? \d [\d\s.,:/'+-]* (e[-+]?\d+ | T[\d:.+-]+Z? | Z | UTC | [AP]M)?
    | true | false | [-+]?(nan|inf|infinity)
    | (\d\d?[-\ /][a-z]{3,9}[-\ /] | [a-z]{3,9}\ \d\d?,?\ ) \d\d(\d\d)? ([\ ,].*\d:\d.*)?""",
    re.VERBOSE | re.IGNORECASE,
)


@dataclass(frozen=True)
class Wishes:
    """What the options say. None is for us to find out."""

    delimiter: bytes | None
    quote: bytes | None
    escape: bytes | None
    comment: bytes
    skip: int | None
    header: bool | None
    fields: Sequence[Field] | None
    pads: bool  # rows may be short
    header_rows: int | None

    @property
    def seeks_titles(self) -> bool:
        return self.skip is None and self.header is not False

    @property
    def seeks_header(self) -> bool:
        """Whether no option says which rows the header is, or which lines are remarks."""
        return self.seeks_titles and not (self.header_rows or self.comment)


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    start: int  # the offset of the first row after the header
    header: Sequence[str]  # a name for each column, blank where there is none; no columns in an empty file
    has_header: bool = False
    has_subheader: bool = False  # the first row looks like units, or like names, and no option said
    rival: int | None = None  # the offset of a later row that could as well be the header, if no option said


class _Row(NamedTuple):
    start: int
    end: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")


class _Guess(NamedTuple):
    dialect: Dialect
    rows: list[_Row]  # from the header on, without the empty ones
    titles: int  # rows above them
    is_broken: bool  # some quote has gone wrong
    is_prose: bool  # every delimiter is before a space or between digits

    @property
    def width(self) -> int:
        return len(self.rows[0].cells) if self.rows else 0


def find_layouts(texts: Sequence[TextFile], wishes: Wishes) -> Iterator[Layout]:
    """A file that starts with the very header of the one before has its layout, which saves much time."""
    layout, header = None, b""
    for text in texts:
        head, start = _head(text, wishes.skip or 0)
        if not (layout and header and head.startswith(header)) or b'\\"' in head:
            layout = _layout(head, start, wishes)
            is_plain = layout.has_header and not layout.dialect.escape and not wishes.pads
            header = head[: layout.start] if is_plain and head[layout.start - 1] == ord("\n") else b""
        yield layout


def _layout(head: bytes, start: int, wishes: Wishes) -> Layout:
    if named := re.match(rb'("?)sep=([^\r\n"])\1[,;\t]*(\r\n?|\n)', head[start:], re.IGNORECASE):
        wishes, start = replace(wishes, delimiter=wishes.delimiter or named[2]), start + named.end()
    start += _remarks_length(head[start:], wishes)
    best = _best_guess(head[start:], wishes)
    if not best.rows:
        return Layout(best.dialect, len(head), [""] * len(wishes.fields or ()))
    first, width = best.rows[0], len(wishes.fields) if wishes.fields else best.width
    if wishes.pads and not wishes.fields:
        width = max(len(row.cells) for row in best.rows)
    rivals = _later_headers(best.rows) if wishes.seeks_header else ()
    rival = next((start + row.start for row in rivals), None)
    if not (_has_header(best.rows, wishes.fields) if wishes.header is None else wishes.header):
        return Layout(best.dialect, start + (first.start if best.titles else 0), [""] * width, rival=rival)
    end = best.rows[: wishes.header_rows or 1][-1].end
    has_subheader = wishes.header_rows is None and _is_subheader(best.rows[1:])
    names = [*first.cells, *[""] * width][:width]
    return Layout(best.dialect, start + end, names, True, has_subheader, rival)


def _remarks_length(data: bytes, wishes: Wishes) -> int:
    """Of the lines that start with `#`, if the header is surely below them: it may start with one itself."""
    remarks = _REMARKS.match(data)
    if not remarks or not wishes.seeks_header:
        return 0
    below = _best_guess(data[remarks.end() :], wishes)
    if below.width < 2 or not _has_header(below.rows, wishes.fields):
        return 0
    split = (below.dialect.cells(remarks[0], at, mask) for at, mask, _ in below.dialect.lines(remarks[0]))
    as_wide = [cells for cells in split if len(cells) == below.width]
    is_number_sign = any(cells[0] == "#" and any(cells[1:]) for cells in as_wide)  # a column's name
    return remarks.end() if not as_wide or (_is_surely_header(below.rows) and not is_number_sign) else 0


def _best_guess(data: bytes, wishes: Wishes) -> _Guess:
    delimiters = [wishes.delimiter] if wishes.delimiter else [d for d in _DELIMITERS if d in data] or [b","]
    best = max((_guess(data, d, wishes) for d in delimiters), key=lambda guess: _merit(guess, wishes))
    if not wishes.delimiter and len(wishes.fields or ()) < 2 and _is_one_column(best):
        return _guess(data, UNUSED, wishes)
    return best


def _head(text: TextFile, skip: int) -> tuple[bytes, int]:
    """Enough whole lines to go by, and the offset after the first `skip` of them."""
    for size in (1 << 15 + 3 * step for step in itertools.count()):
        head, is_all = text.head(size)
        lines = head.splitlines(keepends=True)
        if is_all or len(lines) > skip + (2 * _TITLE_ROWS if size < 1 << 21 else 3):
            break
    lines = (lines if is_all else lines[:-1])[: skip + 20 * _ROWS]
    return b"".join(lines), sum(map(len, lines[:skip]))


def _guess(data: bytes, delimiter: bytes, wishes: Wishes) -> _Guess:
    quote = b'"' if wishes.quote is None else wishes.quote
    dialect = Dialect(
        delimiter, quote, b"" if wishes.escape in (None, quote) else wishes.escape, wishes.comment
    )
    if wishes.escape is None and quote and b"\\" + quote in data:
        escaping = replace(dialect, escape=b"\\")
        dialect = min(dialect, escaping, key=lambda option: option.mask(data).count(STRAY))
    lines = list(itertools.islice(dialect.lines(data), _ROWS))
    rows = [_Row(start, end, dialect.cells(data, start, mask)) for start, mask, end in lines]
    is_prose = not re.search(rb"\D%b[^ ]|%b[^ \d]" % ((re.escape(delimiter),) * 2), dialect.mask(data))
    titles = _count_titles(rows, wishes.fields, is_prose) if wishes.seeks_titles else 0
    is_broken = any(STRAY in mask for _, mask, _ in lines[titles:-1])
    return _Guess(dialect, [row for row in rows[titles:] if row.filled], titles, is_broken, is_prose)


def _merit(guess: _Guess, wishes: Wishes) -> tuple[object, ...]:
    agreeing = sum(len(row.cells) == guess.width for row in guess.rows)
    return (
        not wishes.fields or guess.width == len(wishes.fields),
        guess.width > 1 and agreeing >= 0.8 * len(guess.rows) and not guess.is_broken,
        guess.width > 1,
        not _splits_numbers(guess),
        guess.width == 1 and _table_width(guess.rows),  # so that the error is about the likeliest
        agreeing,
        guess.dialect.delimiter == b"\t",
        guess.width,
    )


def _splits_numbers(guess: _Guess) -> bool:
    """Whether it takes decimal commas for delimiters, as in `1,5;2,5`."""
    rows = guess.rows[1:] or guess.rows
    pairs = (pair for row in rows for pair in itertools.pairwise(row.cells))
    return (
        guess.dialect.delimiter == b","
        and all(a[-1:].isdigit() and b[:1].isdigit() for a, b in pairs)
        and all(re.search(r"[;|\t]", "".join(row.cells)) for row in rows)
    )


def _is_one_column(guess: _Guess) -> bool:
    """Whether a first row of one field is all there is to it: any delimiters below are those of prose."""
    split = sum(len(row.cells) > 1 for row in guess.rows)
    is_text = guess.is_prose and guess.dialect.delimiter == b"," and _table_width(guess.rows) < 3
    return guess.width == 1 and (2 * split < len(guess.rows) or is_text)


def _table_width(rows: Sequence[_Row]) -> int:
    """The usual one, or a greater that the last rows have: they are below any titles."""
    widths = [len(row.cells) for row in rows if row.filled and len(row.cells) > 1]
    usual = Counter(reversed(widths)).most_common(1)[0][0] if widths else 1
    return max(usual, min(widths[-2:])) if widths else 1


def _count_titles(rows: Sequence[_Row], fields: Sequence[Field] | None, is_prose: bool) -> int:
    """The rows above the first one that is as wide and as full as the table, if that is surely its header."""
    width = _table_width(rows)
    table = [row.cells for row in rows if len(row.cells) == width and row.filled]
    used = sum(map(any, zip(*table[len(table) // 2 :], strict=True)))
    for number, row in enumerate(rows[:_TITLE_ROWS]):
        has_index = not row.cells[0] and row.filled == used - 1  # pandas and R give theirs no name
        if len(row.cells) == width > 1 and row.filled and (row.filled >= used or has_index):
            above, body = ([r for r in part if r.filled] for part in (rows[:number], rows[number:]))
            if not above or (fields and not _has_header(body, fields)):
                return 0
            return number if _are_titles(above, body, not rows[number - 1].filled, is_prose) else 0
    return 0


def _are_titles(above: Sequence[_Row], body: Sequence[_Row], is_apart: bool, is_prose: bool) -> bool:
    """Rows that could as well be the header or data are not. `is_apart`: an empty row is between."""
    width = len(body[0].cells)
    if sum(len(row.cells) == width for row in body) < 0.6 * len(body):
        return False
    if all(row.cells[0].startswith("#") and len(row.cells) != width for row in above):
        return True
    full = [row for row in above if row.filled > 2]
    if not _has_header(body, None) or (len(full) > 1 and _heads_values(full)):
        return False
    values = [cell for cell in body[0].cells if _VALUE.fullmatch(cell)]
    if values and not is_apart and not _are_periods(values):
        return False
    if is_apart or values or _heads_values(body):
        return True
    are_phrases = all(row.filled == 1 and row.cells[0] for row in above)
    return are_phrases and len(above) < min(4, len(body)) and width > 2 and not is_prose


def _typed_columns(rows: Sequence[_Row]) -> list[int]:
    """Those that hold mostly numbers, dates and the like."""
    typed = []
    for position, cells in enumerate(itertools.zip_longest(*(row.cells for row in rows[:50]), fillvalue="")):
        values = [bool(_VALUE.fullmatch(cell)) for cell in cells if cell not in MISSING]
        if 2 * sum(values) > len(values):
            typed.append(position)
    return typed


def _heads_values(rows: Sequence[_Row]) -> bool:
    """Whether the first row has a word above some column of values."""
    first = rows[0].cells
    tops = (first[column] for column in _typed_columns(rows[1:]) if column < len(first))
    return any(cell not in MISSING and not _VALUE.fullmatch(cell) for cell in tops)


def _has_header(rows: Sequence[_Row], fields: Sequence[Field] | None) -> bool:
    """It has, unless its first row is like the others. Over columns that the user named, it must show it."""
    first = rows[0].cells
    if fields:
        names = {field.name.lower() for field in fields}
        tops = [cell for cell, f in zip(first, fields, strict=False) if f.type.form is not Form.TEXT]
        words = [cell not in MISSING and bool(re.match(r"[^\W\d]", cell)) for cell in tops]
        is_named = 2 * sum(cell.lower() in names for cell in first) > len(first)
        is_value = (
            _VALUE.fullmatch(cell) or cell.lower() in ("t", "f", "y", "n", "yes", "no") for cell in tops
        )
        return is_named or (bool(tops) and all(words) and not any(is_value))
    if len(rows) == 1:
        return not any(map(_VALUE.fullmatch, first))
    typed = _typed_columns(rows[1:])
    if not typed or _heads_values(rows):
        return True
    tops, seconds = ([row.cells[c] for c in typed if c < len(row.cells)] for row in rows[:2])
    numbered = first[1:] == list(map(str, range(len(first) - 1)))
    if not first[0] and all(row.cells[0] for row in rows[1:]) and (typed == [0] or numbered):
        return True  # as pandas writes it
    return _are_periods(tops) and not _are_periods(seconds)


def _is_surely_header(rows: Sequence[_Row]) -> bool:
    """Whether the first row is full, and has a word of its own above each column of values."""
    first, typed = rows[0].cells, _typed_columns(rows[1:])
    if not typed or not all(first[1:]) or any(len(row.cells) != len(first) for row in rows[1:3]):
        return False
    tops = [first[column] for column in typed if column < len(first) and first[column]]
    return bool(tops) and not any(top in MISSING for top in tops) and _are_own_words(tops, typed, rows[1:])


def _are_own_words(tops: Iterable[str], columns: Container[int], below: Sequence[_Row]) -> bool:
    """Whether none is a value, or comes again in those columns."""
    cells = {cell for row in below for column, cell in enumerate(row.cells) if column in columns}
    return not any(_VALUE.fullmatch(top) or top in cells for top in tops)


def _later_headers(rows: Sequence[_Row]) -> Iterator[_Row]:
    """Those below an empty row. What is above may be titles as wide as the table, or another table."""
    for number, (above, row, below) in enumerate(
        zip(rows[:_TITLE_ROWS], rows[1:], rows[2:], strict=False), 1
    ):
        is_apart = above.end < row.start and row.end == below.start
        if is_apart and len(row.cells) == len(rows[0].cells) > 1 and _is_surely_header(rows[number:]):
            yield row


def _is_subheader(rows: Sequence[_Row]) -> bool:
    """Whether the first row has words of its own above the columns of values, and not just a stray one."""
    if len(rows) < 3 or any(len(row.cells) != len(rows[0].cells) for row in rows):
        return False
    tops = {
        column: top for column in _typed_columns(rows[1:]) if (top := rows[0].cells[column]) not in MISSING
    }
    if not _are_own_words(tops.values(), tops, rows[1:]):
        return False
    return len(tops) > 1 or (len(tops) == rows[0].filled and len(rows[0].cells) > 1)


def _are_periods(cells: Sequence[str]) -> bool:
    """Such as the years or months that head a spreadsheet's columns."""
    is_period = re.compile(r"(19|20)\d\d(-\d\d){0,2}").fullmatch
    return len(set(cells)) == len(cells) > 1 and all(map(is_period, cells))

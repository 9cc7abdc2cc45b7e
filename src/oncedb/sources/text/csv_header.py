"""Tells titles, the header and data apart in a CSV file's first rows, or says that it cannot."""

from __future__ import annotations

import itertools
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from oncedb.datatypes.types import BOOLEAN, Form, SqlType
from oncedb.sources.text.csv_dialect import Row
from oncedb.sources.text.spellings import MISSING

FIRST_ROWS, TITLE_ROWS = 200, 50  # that are looked at; that may be titles

_KINDS = re.compile(
    r"""(?P<number> [-+\N{MINUS SIGN}]? (?!\d+\.\d\d?\.) \.? \d [\d\s.,']* (e[-+]?\d+)?
        | [-+]?(nan|inf|infinity))
    | (?P<moment> \+? \d [\d\s.,:/+-]* (T[\d:.+-]+Z? | Z | UTC | [AP]M)?
        | (\d\d?[-\ /][a-z]{3,9}[-\ /] | [a-z]{3,9}\ \d\d?,?\ ) \d\d(\d\d)? ([\ ,].*\d:\d.*)?)
    | (?P<boolean> true | false)
    | (?P<amount> [-+(<>~]* ([a-z]{0,2}[$£¥\u20a0-\u20bf] | kr\.? | (?-i:[A-Z]{3})\s)? \s? -? \d [\d\s.,']*
        [^\d\s]{0,4})""",
    re.VERBOSE | re.IGNORECASE,
)
_NO_VALUE = re.compile(
    r"(?i)[-\u2013\u2014?.*]+|#.*[!?]|tb[acd]|n\W?[ad]\.?|none|nil|unknown|missing|pending|absent|free"
)
_WORD = re.compile(r'[^\s,;|"#]([^\t\r\n,;|"#]*[^\s,;|"#])?')
_YEAR = re.compile(r"(19|20)\d\d(-\d\d){0,2}")


@lru_cache(maxsize=4096)
def kind(cell: str) -> str | None:
    """Of a value, such as `12`, `2024-01-31` or `£90`. None for words."""
    return match.lastgroup if len(cell) < 80 and (match := _KINDS.fullmatch(cell)) else None


def is_plain_word(cell: str) -> bool:
    """Such as no writer has a reason to put in quotes."""
    return bool(_WORD.fullmatch(cell)) and cell not in MISSING and not kind(cell)


def marked_name(names: Sequence[str]) -> int | None:
    """The one whose quotes, if no other word has any, say that every row is data. Some quote any space."""
    words = (at for at, name in enumerate(names) if is_plain_word(name))
    return min(words, key=lambda at: " " in names[at], default=None)


def count_titles(rows: Sequence[Row], given: Mapping[str, SqlType]) -> int:
    """The first rows, if they are plainly no table, and the next is plainly a header."""
    width, count = _used_columns(rows), 0
    for row, below in itertools.pairwise(rows[: TITLE_ROWS + 1]):
        stands_out = len(row.cells) < width or below.is_apart or row.filled < 3 or row.cells[0][:1] == "#"
        if row.filled >= width or not (stands_out if row.cells[0] else row.filled == 1 and below.is_apart):
            break
        count += 1
    titles, body = rows[:count], rows[count:]
    if not count or len(body[0].cells) < max(width, 2) or _may_be_table(titles, body[0]):
        return 0
    if sum(len(row.cells) >= width for row in body) < 0.6 * len(body) or not has_header(body, given):
        return 0
    last, names = titles[-1].cells[0], list(filter(None, body[0].cells))
    is_narrow = all(len(row.cells) < len(body[0].cells) for row in titles)
    is_table = not all(row.is_prose for row in body)
    if (body[0].is_apart and (is_table or " " in last)) or (is_narrow and last.startswith("#")):
        return count
    is_name = not is_narrow and last.islower() and " " not in last
    if is_name or last.endswith("?") or len(set(names)) < len(names):  # a sparse header; a survey's questions
        return 0
    is_plain = is_narrow and is_table and len(body[0].cells) > 2 and count < len(body)
    is_plain &= all(row.filled == 1 for row in titles)
    return count if is_plain or _are_periods(names[1:]) or _tops(body) or _is_named(body[0], given) else 0


def has_header(rows: Sequence[Row], given: Mapping[str, SqlType]) -> bool | None:
    """It has, unless its first row is like the others. None if that row could be either."""
    first = rows[0]
    body = [row for row in rows[1:] if row.cells != first.cells]
    columns = {at: cells for at, cells in _typed_columns(body).items() if at < len(first.cells)}
    if _is_named(first, given) or any(first.quoted[at] > any(body[0].quoted[at : at + 1]) for at in columns):
        return True
    pairs = zip(first.cells, given.values(), strict=False)
    if are_names := [_is_name(top, type) for top, type in pairs if type.form is not Form.TEXT]:
        return all(are_names)
    if not body:
        return not _bare_values(first)
    if is_index := not first.cells[0] and all(row.cells[0] for row in body):  # pandas and R name theirs ""
        columns.pop(0, None)
    likeness = {at: _is_like(first.cells[at], cells) for at, cells in columns.items()}
    like, has_name = [at for at in columns if likeness[at]], False in likeness.values()
    tops, *below = ([row.cells[at] for at in like if at < len(row.cells)] for row in (first, *body))
    if has_name and all(top in (*MISSING, "nan", "inf") for top in tops):  # which may be names as well
        return True
    if not like:
        return None if _looks_like_data(first, body, columns) else True
    is_numbered = is_index and tops == list(map(str, range(len(tops))))
    if is_numbered or (_are_periods(tops) and not any(map(_are_periods, below))):
        return True
    return None if has_name or _may_be_names(tops, below, like[0] > 0) else False


def rival_header(rows: Sequence[Row]) -> Row | None:
    """A later row that could as well be the header. What is above it may be titles, or another table."""
    first, width = rows[0], _used_columns(rows)
    is_sparse = first.filled + (not first.cells[0]) < width
    full = next((row for row in rows[1:TITLE_ROWS] if row.filled >= width), None) if is_sparse else None
    for number, row in enumerate(rows[1 : max(len(rows) - 1, 2)], 1):
        names = list(filter(None, row.cells))
        are_names = not any(map(kind, names)) or _are_periods(names[1:])
        if are_names and len(row.cells) == len(first.cells) and (len(names) > 1 or width == number == 1):
            below = [row, *itertools.takewhile(lambda r: not r.is_apart, rows[number + 1 :])]
            if row is full and (row.is_apart or 2 * first.filled <= width or _tops(below)):
                return row
            if (row.is_apart and _tops(below)) or (number == 1 < width and _is_wide_title(first, below)):
                return row
    return None


def has_subheader(rows: Sequence[Row]) -> bool:
    """Whether the second row is units or names: it has words where the rows below have values."""
    if len(rows) < 3 or (len(rows[0].cells) < 2 and " " not in rows[0].cells[0]):
        return False
    tops, row = _tops(rows[1:]), rows[1]
    if len(rows) == 3 or len(tops) == row.filled:
        return len(tops) == row.filled and len(rows) + len(row.cells) > 4
    is_code = len(tops) == 1 and not re.search("[a-z]", tops[0]) and "amount" not in map(kind, rows[2].cells)
    return len(tops) > 1 or bool(tops and not is_code and not any(map(kind, row.cells)))


def is_surely_header(rows: Sequence[Row]) -> bool:
    return all(rows[0].cells[1:]) and bool(_tops(rows))


def _may_be_table(titles: Sequence[Row], header: Row) -> bool:
    """Details such as `Account,12345` are none if their values are of mixed kinds."""
    words = [row.cells[0] for row in titles if row.filled == 1 and not re.search(r"[\s#:]", row.cells[0])]
    if len(words) > 2 or any(map(kind, words[1:])):
        return True
    rows = [row for row in titles if row.filled > 1 and not re.match("#|.*:$", row.cells[0])]
    rows = [row for row in rows if not (row.is_prose and len(row.cells) < len(header.cells))]
    if len(rows) < 2 and all(header.is_apart or len(row.cells) < len(header.cells) for row in rows):
        return False
    kinds = [kind(row.cells[1]) for row in rows]
    are_pairs = all(row.filled == 2 and row.cells[1] and not kind(row.cells[0]) for row in rows)
    return not (are_pairs and (kinds.count("moment") == 1 or (kinds[0] and len(set(kinds)) > 1)))


def _is_wide_title(row: Row, below: Sequence[Row]) -> bool:
    """Whether it fills merged cells, is a phrase with commas, or has a value and stands apart."""
    is_phrase = row.is_prose and not any(each.is_prose for each in below)
    if below[0].is_apart and (is_phrase or _bare_values(row)):
        return True
    is_phrase &= any(" " in cell for cell in row.cells) and not _typed_columns(below)
    return is_phrase or len(set(row.cells)) == 1 < len(set(below[0].cells))


def _bare_values(row: Row) -> list[str]:
    return [cell for cell, quoted in zip(row.cells, row.quoted, strict=True) if kind(cell) and not quoted]


def _is_name(top: str, type: SqlType) -> bool:
    """Whether it is a word that no value of the type is."""
    is_flag = type == BOOLEAN and top.lower() in ("t", "f", "y", "n", "yes", "no")
    return top not in MISSING and bool(re.match(r"[^\W\d]", top)) and not (kind(top) or is_flag)


def _is_named(row: Row, given: Mapping[str, SqlType]) -> bool:
    cells = {cell.lower().removeprefix("'") for cell in row.cells}
    return 2 * sum(name.lower().removeprefix("'") in cells for name in given) > row.filled


def _used_columns(rows: Sequence[Row]) -> int:
    """How many have a value in the later rows, which are below any titles."""
    later = [row.cells for row in rows[len(rows) // 2 :]]
    usual = sorted(map(len, later))[len(later) // 2] if later else 0
    return sum(map(any, itertools.zip_longest(*(cells[:usual] for cells in later))))


def _typed_columns(rows: Sequence[Row]) -> dict[int, list[str]]:
    """Those that hold mostly values, with the cells that are not missing."""
    columns = itertools.zip_longest(*(row.cells for row in rows[:50]), fillvalue="")
    filled = ([cell for cell in cells if cell not in MISSING] for cells in columns)
    return {at: cells for at, cells in enumerate(filled) if 2 * sum(map(bool, map(kind, cells))) > len(cells)}


def _tops(rows: Sequence[Row]) -> list[str]:
    """The first row's words above columns of values, unless they may be strays among those values."""
    columns = _typed_columns(rows[1:])
    tops = {at: top for at, top in enumerate(rows[0].cells) if at in columns and top not in MISSING}
    if any(kind(top) or top in columns[at] for at, top in tops.items()):
        return []
    is_pure = len(tops) > 1 or all(kind(c) or _NO_VALUE.fullmatch(c) for at in tops for c in columns[at])
    return [top for top in tops.values() if is_pure and not _NO_VALUE.fullmatch(top)]


def _is_like(top: str, cells: Sequence[str]) -> bool | None:
    """Whether it belongs among the values below it. None if that does not show."""
    kinds = set(map(kind, cells))
    if top in MISSING or kind(top) not in kinds:
        return top in MISSING if top else None
    if kind(top) == "amount" and "number" not in kinds:  # `100m` above `9.8s`
        return top.strip("0123456789.,-") in {cell.strip("0123456789.,-") for cell in cells} or None
    return True if kind(top) else None


def _looks_like_data(first: Row, body: Sequence[Row], typed: dict[int, list[str]]) -> bool:
    """Whether a cell is a blank or a code above values, a number among names, or common in its column."""
    if any(re.search(r"^[A-Z]?$|\d", first.cells[at]) and not kind(first.cells[at]) for at in typed):
        return True
    numbers = [cell for cell in _bare_values(first) if kind(cell) != "amount"]
    if numbers and not typed and not _are_periods(numbers):
        return True
    again = (
        sum(row.cells[at : at + 1] == [top] and not row.quoted[at] for row in body)
        for at, top in enumerate(first.cells)
        if len(top) > 1 and (at or not top.islower())
    )
    return len(first.cells) > 1 and 10 * max(again, default=0) > len(body)


def _may_be_names(tops: Sequence[str], below: Sequence[Sequence[str]], has_label: bool) -> bool:
    """Whether whole numbers stand out from those below them: as years, among fractions, or as a series."""

    def is_series(cells: Sequence[str]) -> bool:
        are_whole = len(set(cells)) > 2 and all(map(str.isdecimal, cells))
        return are_whole and len({int(b) - int(a) for a, b in itertools.pairwise(cells)}) == 1

    whole = [cell for row in below for cell in row if cell.isdecimal()]
    if not all(map(str.isdecimal, tops)):
        return False
    if all(map(_YEAR.fullmatch, tops)) and 4 not in map(len, whole):
        return has_label
    if min(len(tops), len(below)) > 1 and sorted(set(tops), key=int) == tops and not whole:
        return True
    return (has_label or tops[0] == "0") and is_series(tops) and not any(map(is_series, below))


def _are_periods(cells: Sequence[str]) -> bool:
    """Such as the years or months that head a spreadsheet's columns."""
    years = [int(cell[:4]) for cell in cells if _YEAR.fullmatch(cell)]
    are_near = all(abs(a - b) <= 10 for a, b in itertools.pairwise(years))
    return are_near and len(years) == len(set(cells)) == len(cells) > 1

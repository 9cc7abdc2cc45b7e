"""An answer as text: an aligned table, CSV or JSON. Each is given a line at a time."""

from __future__ import annotations

import json
import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence

from oncedb.plan.arrow import take
from oncedb.plan.datum import show, to_datums
from oncedb.plan.types import Datum, Kind, SqlType
from oncedb.session.answers import Answer, AnswerKind

_BATCH_ROWS = 8192
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_NEEDS_QUOTES = re.compile(r'[",\r\n]|\A\Z')  # an empty string is quoted, to tell it from NULL

Cell = Callable[[Datum, SqlType], str]


def distinct_names(names: Sequence[str]) -> list[str]:
    """`a, a` becomes `a, a_1`, for formats that find a column by its name."""
    taken, result = set(names), dict[str, None]()
    for name in names:
        unique, number = name, 0
        while unique in result or (number and unique in taken):
            number += 1
            unique = f"{name}_{number}"
        result[unique] = None
    return list(result)


def table_lines(answer: Answer, max_rows: int | None = None, max_width: int | None = None) -> Iterator[str]:
    """Past `max_rows`, rows are left out of the middle. Past `max_width`, a value is cut short."""
    vectors, total = answer.relation.vectors, answer.relation.rows
    if answer.kind is AnswerKind.PLAN:
        yield from str(to_datums(vectors[-1])[0]).splitlines()
    if answer.kind in (AnswerKind.PLAN, AnswerKind.NOTHING):
        return

    def cell(value: Datum, type: SqlType) -> str:
        text = "NULL" if value is None else _printable(show(value, type))
        return text[: max_width - 1] + "…" if max_width and len(text) > max_width else text

    footer = f"{total:,} row{'s' * (total != 1)}"
    if max_rows is None or total <= max_rows:
        body = list(_rows(answer, cell, 0, total))
    else:
        half = max_rows // 2
        gap = ("…",) * len(vectors)
        body = [*_rows(answer, cell, 0, half), gap, *_rows(answer, cell, total - half, total)]
        footer += f", {2 * half} shown"
    header = tuple(map(_printable, answer.names))
    widths = [max(map(_width, column)) for column in zip(header, *body, strict=True)]

    def line(row: Sequence[str]) -> str:
        cells = []
        for text, width, vector in zip(row, widths, vectors, strict=True):
            space = " " * (width - _width(text))
            cells.append(space + text if vector.type.is_numeric else text + space)
        return " │ ".join(cells).rstrip()

    yield line(header)
    yield "─┼─".join("─" * width for width in widths)
    yield from map(line, body)
    yield f"({footer})"


def csv_lines(answer: Answer) -> Iterator[str]:
    def quoted(text: str) -> str:
        return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text

    def cell(value: Datum, type: SqlType) -> str:
        return "" if value is None else quoted(show(value, type))

    yield ",".join(map(quoted, answer.names))
    yield from map(",".join, _rows(answer, cell, 0, answer.relation.rows))


def json_lines(answer: Answer) -> Iterator[str]:
    """An array of objects. Decimals keep every digit; NaN and infinity, which JSON lacks, are strings."""

    def cell(value: Datum, type: SqlType) -> str:
        if value is None:
            return "null"
        bare = math.isfinite(value) if isinstance(value, float) else type.is_numeric
        text = show(value, type)
        return text if bare or type.kind is Kind.BOOLEAN else json.dumps(text, ensure_ascii=False)

    keys = [json.dumps(name, ensure_ascii=False) for name in distinct_names(answer.names)]
    total = answer.relation.rows
    if not total:
        yield "[]"
    for number, row in enumerate(_rows(answer, cell, 0, total), 1):
        members = ", ".join(f"{key}: {value}" for key, value in zip(keys, row, strict=True))
        yield f"{'[' if number == 1 else ' '}{{{members}}}{']' if number == total else ','}"


def _rows(answer: Answer, cell: Cell, start: int, stop: int) -> Iterator[tuple[str, ...]]:
    for first in range(start, stop, _BATCH_ROWS):
        pieces = (take(v, slice(first, min(first + _BATCH_ROWS, stop))) for v in answer.relation.vectors)
        yield from zip(*([cell(value, p.type) for value in to_datums(p)] for p in pieces), strict=True)


def _printable(text: str) -> str:
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def _width(text: str) -> int:
    """In a terminal's cells."""
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)

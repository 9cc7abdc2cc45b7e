"""An answer as text: an aligned table, CSV or JSON, each given a line at a time, or an HTML table."""

from __future__ import annotations

import html
import itertools
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from oncedb.caching import cached_property
from oncedb.columns.datum import show, to_datums
from oncedb.columns.nested_datum import entries_of, member_types, unpack
from oncedb.columns.sizes import encoded_pieces, picked, python_pieces
from oncedb.columns.tables import Field
from oncedb.data_classes import dataclass
from oncedb.datatypes.types import Datum, Kind, SqlType
from oncedb.explain.page import DOCTYPE
from oncedb.loading import loading
from oncedb.session.answers import Answer, AnswerKind

_HELD_ROWS = 1000  # a table of more is not held as text
_GAP = "…"
_NARROWEST_CUT = 26  # which spares a timestamp
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")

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


def plan_text(answer: Answer) -> str:
    return str(to_datums(answer.relation.vectors[-1])[0])


def is_page(answer: Answer) -> bool:
    """Whether it is the answer of EXPLAIN (FORMAT html)."""
    return answer.kind is AnswerKind.PLAN and plan_text(answer).startswith(DOCTYPE)


def table_lines(answer: Answer, max_rows: int | None = None, max_width: int | None = None) -> Iterator[str]:
    """Past `max_rows`, rows are left out of the middle. Past `max_width`, a value is cut short."""
    if answer.kind is AnswerKind.PLAN:
        yield from map(printable, plan_text(answer).splitlines())
    elif max_rows is None and max_width is None and answer.relation.rows > _HELD_ROWS:
        yield from _long_table(answer)
    elif answer.kind is not AnswerKind.NOTHING:
        columns, note = _table(answer, max_rows, max_width)
        yield from _aligned(columns, note)


def screen_lines(answer: Answer, max_rows: int, screen_width: int) -> Iterator[str]:
    """A table whose lines fit a screen: long values are cut, and then columns are left out of the middle."""
    if answer.kind is not AnswerKind.ROWS:
        return table_lines(answer)
    columns, note = _table(answer, max_rows, None)
    limit = screen_width
    while _table_width(columns, limit) > screen_width and limit > _NARROWEST_CUT:
        limit -= 1
    columns = [column.cut(limit) for column in columns]
    shown, count = columns, len(columns)
    while _table_width(shown, limit) > screen_width and count > 1:
        count -= 1
        gap = _Column([_GAP] * len(columns[0].cells), is_numeric=False)
        shown = [*columns[: (count + 1) // 2], gap, *columns[len(columns) - count // 2 :]]
    if count < len(columns):
        note += f"; {len(columns):,} columns, {count} shown"
    return _aligned(shown, note)


def html_table(answer: Answer, max_rows: int, max_width: int) -> str:
    """For notebooks. `tex2jax_ignore` keeps them from reading dollar signs as mathematics."""
    columns, note = _table(answer, max_rows, max_width)
    sides = ["right" if column.is_numeric else "left" for column in columns]

    def row(tag: str, cells: Sequence[str]) -> str:
        pairs = zip(sides, map(html.escape, cells), strict=True)
        return (
            "<tr>" + "".join(f'<{tag} style="text-align:{s}">{cell}</{tag}>' for s, cell in pairs) + "</tr>"
        )

    header, *body = zip(*(column.cells for column in columns), strict=True)
    types = [str(vector.type) for vector in answer.relation.vectors]
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><table><thead>{row("th", header)}{row("td", types)}'
        f"</thead><tbody>{''.join(row('td', cells) for cells in body)}</tbody></table><p>{note}</p></div>"
    )


@dataclass(frozen=True)
class _Column:
    cells: list[str]  # the name, then the values
    is_numeric: bool

    @cached_property
    def width(self) -> int:
        return max(map(_width, self.cells))

    def cut(self, width: int) -> _Column:
        """A number is never cut, since it would read as another."""
        return self if self.is_numeric else _Column([_cut(cell, width) for cell in self.cells], False)


def _table(answer: Answer, max_rows: int | None, max_width: int | None) -> tuple[list[_Column], str]:
    """The columns to show, and a note of how many rows there are."""
    vectors, total, note = answer.relation.vectors, answer.relation.rows, _row_count(answer)
    if max_rows is None or total <= max_rows:
        body = list(_rows(answer, _table_cell, 0, total))
    else:
        first, last = (max_rows + 1) // 2, max_rows // 2
        gap = (_GAP,) * len(vectors)
        body = [*_rows(answer, _table_cell, 0, first), gap, *_rows(answer, _table_cell, total - last, total)]
        note += f", {max_rows:,} shown"
    texts = zip(map(printable, answer.names), *body, strict=True)
    columns = [_Column(list(cells), v.type.is_numeric) for cells, v in zip(texts, vectors, strict=True)]
    return [column.cut(max_width) for column in columns] if max_width else columns, note


def _table_cell(value: Datum, type: SqlType) -> str:
    return "NULL" if value is None else printable(show(value, type))


def _row_count(answer: Answer) -> str:
    count = f"{answer.relation.rows:,} row{'s' * (answer.relation.rows != 1)}"
    return f"the first {count}" if answer.has_more else count


def _table_width(columns: Sequence[_Column], cut: int) -> int:
    widths = (column.width if column.is_numeric else min(column.width, cut) for column in columns)
    return sum(widths) + 3 * (len(columns) - 1)


def _aligned(columns: Sequence[_Column], note: str) -> Iterator[str]:
    rows = zip(*(column.cells for column in columns), strict=True)
    return _laid_out(rows, [column.width for column in columns], [each.is_numeric for each in columns], note)


def _long_table(answer: Answer) -> Iterator[str]:
    """Reads the rows twice, first for their widths, so as never to hold them all."""

    def rows() -> Iterator[Sequence[str]]:
        yield [printable(name) for name in answer.names]
        yield from _rows(answer, _table_cell, 0, answer.relation.rows)

    widths = [0] * len(answer.names)
    for row in rows():
        widths = list(map(max, widths, map(_width, row)))
    numeric = [vector.type.is_numeric for vector in answer.relation.vectors]
    return _laid_out(rows(), widths, numeric, _row_count(answer))


def _laid_out(
    rows: Iterable[Sequence[str]], widths: Sequence[int], numeric: Sequence[bool], note: str
) -> Iterator[str]:
    for number, row in enumerate(rows):
        cells = []
        for text, width, is_numeric in zip(row, widths, numeric, strict=True):
            space = " " * (width - _width(text))
            cells.append(space + text if is_numeric else text + space)
        yield " │ ".join(cells).rstrip()
        if not number:
            yield "─┼─".join("─" * width for width in widths)
    yield f"({note})"


def csv_lines(answer: Answer) -> Iterator[str]:
    """As COPY writes it: the header, and then many rows at a time. Each lacks its last line end."""
    with loading():
        from oncedb.sources.options import FileOptions
        from oncedb.sources.writing.lines import CsvFormat  # Arrow's functions are slow to import
        from oncedb.sources.writing.writer import pieces

    fields = [Field(name, v.type) for name, v in zip(answer.names, answer.relation.vectors, strict=True)]
    format = CsvFormat(FileOptions("CSV", None), fields, None, ",")
    encoded = map(format.encode, pieces(encoded_pieces(answer.relation, answer.memory_limit)))
    first = list(itertools.islice(encoded, 2))
    yield format.start(b"".join(first), are_all=len(first) < 2).decode()[:-1]
    while first:  # so that they are not held to the end
        yield str(first.pop(0)[:-1], "utf-8")
    yield from (str(rows[:-1], "utf-8") for rows in encoded)


def json_lines(answer: Answer) -> Iterator[str]:
    """An array of objects."""
    total = answer.relation.rows
    if not total:
        yield "[]"
    for number, row in enumerate(json_objects(answer), 1):
        yield f"{'[' if number == 1 else ' '}{row}{']' if number == total else ','}"


def json_objects(answer: Answer) -> Iterator[str]:
    """Decimals keep every digit; NaN and infinity, which JSON lacks, are strings."""
    keys = [json.dumps(name, ensure_ascii=False) for name in distinct_names(answer.names)]
    for row in _rows(answer, _json, 0, answer.relation.rows):
        yield "{" + ", ".join(f"{key}: {value}" for key, value in zip(keys, row, strict=True)) + "}"


def _json(value: Datum, type: SqlType) -> str:
    if value is None:
        return "null"
    if type.is_map and isinstance(value, bytes):
        pairs = (
            f"{json.dumps(show(key, type.key), ensure_ascii=False)}: {_json(item, type.value)}"
            for key, item in entries_of(value, type)
        )
        return f"{{{', '.join(pairs)}}}"
    if type.is_nested and isinstance(value, bytes):
        members = map(_json, unpack(value, type), member_types(type))
        if type.kind is Kind.LIST or type.is_unnamed:
            return f"[{', '.join(members)}]"
        keys = (json.dumps(name, ensure_ascii=False) for name, _ in type.members)
        return "{" + ", ".join(f"{key}: {text}" for key, text in zip(keys, members, strict=True)) + "}"
    text = show(value, type)
    if type.kind is Kind.DECIMAL:
        return re.sub(r"^(-?)\.", r"\g<1>0.", text)  # SQL spells a DECIMAL(2,2) as .05
    bare = math.isfinite(value) if isinstance(value, float) else type.is_numeric or type.kind is Kind.BOOLEAN
    if type.kind is Kind.JSON:
        return re.sub(r"\s*[\r\n]\s*", "", text)
    return text if bare else json.dumps(text, ensure_ascii=False)


def _rows(answer: Answer, cell: Cell, start: int, stop: int) -> Iterator[tuple[str, ...]]:
    for piece in python_pieces(picked(answer.relation, slice(start, stop))):
        yield from zip(*([cell(value, v.type) for value in to_datums(v)] for v in piece.vectors), strict=True)


def printable(text: str) -> str:
    """With control characters spelled out, so that data cannot drive the terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def _cut(text: str, width: int) -> str:
    if _width(text) <= width:
        return text
    text = text[: width - 1]
    while _width(text) >= width:
        text = text[:-1]
    return text + _GAP


def _width(text: str) -> int:
    """Of `printable` text, in a terminal's cells."""
    if text.isascii():
        return len(text)
    from wcwidth import wcswidth  # its tables are slow to load

    return wcswidth(text)

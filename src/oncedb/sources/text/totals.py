"""Rows of totals at the end of a CSV file. Taken for data, one would double every sum."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from oncedb.columns.vectors import Array
from oncedb.errors import InvalidInputError
from oncedb.sources.arrays import integers_of
from oncedb.sources.text.columns import Reading
from oncedb.sources.text.csv_header import kind
from oncedb.sources.text.csv_reader import CsvReader

LAST_ROWS = 4  # notes may follow a total

_LABEL = re.compile(
    r"\b((sub)?tota\w{1,3}|sum|suma|summe|somme|(ins)?gesamt\w*|all|overall|razem|итого)\b|合計|合计",
    re.IGNORECASE,
)


def is_labelled(cells: Sequence[str | None], *, is_last: bool) -> bool:
    """Whether a row is called a total, or is the last and has only numbers after an empty first cell."""
    is_bare = is_last and not cells[0] and all(kind(cell) for cell in cells if cell)
    return is_bare or any(cell and len(cell) < 40 and _LABEL.search(cell) for cell in cells)


def totals(values: Array, before: float = 0) -> list[int]:
    """Those of the last rows that hold the sum of two or more above them. NULL is given as 0."""
    last = values[(start := max(len(values) - LAST_ROWS, 0)) :]
    with np.errstate(all="ignore"):
        above = before + values[:start].sum() + np.cumsum(last) - last
        rows = np.flatnonzero(np.isclose(above, last, rtol=1e-9, atol=0.005) & (np.abs(last) > 0.05))
    return [int(row) for row in start + rows if before or np.count_nonzero(values[:row]) > 1]


def floats(numbers: pa.Array) -> Array:
    return integers_of(numbers.cast(pa.float64(), safe=False)).view(np.float64)


def refuse_totals(reader: CsvReader, readings: Mapping[str, Reading]) -> None:
    """A number in quotes that it does not need is data, unless the file has them everywhere."""
    dialect = reader.layout.dialect
    keys = [key for key, reading in readings.items() if reading.type.is_numeric]
    tail = [row.cells for line in reader.tail.splitlines()[-4 * LAST_ROWS :] for row in dialect.rows(line)]
    if not keys or len(readings) < 2 or not any(is_labelled(c, is_last=c is tail[-1]) for c in tail):
        return
    sums = dict.fromkeys(keys, 0.0)
    for block in reader.blocks():
        columns, rows = reader.cells(block, keys)
        for key, column in zip(keys, columns, strict=True):
            values = floats(reader.columns[key].read(column, readings[key])[0])
            for row in totals(values, sums[key]) if block.is_last else ():
                line = next(dialect.rows(block.data[reader.offset(block, row) :]))
                is_data = line.quoted[list(reader.columns).index(key)] and not reader.layout.quotes_all
                if is_labelled(line.cells, is_last=row == rows - 1) and not is_data:
                    problem = f'this row holds the total of column "{reader.columns[key].name}"'
                    hint = f"Leave it out with skip_footer = {rows - row}, or keep it with skip_footer = 0."
                    raise InvalidInputError(f"{reader.place(block, row)}: {problem}", hint=hint)
            sums[key] += values.sum()

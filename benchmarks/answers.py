"""Whether two engines gave the same rows. Everything must be equal, but for rounding in floats."""

import math
from decimal import Decimal
from functools import partial

import sqlglot
from sqlglot import exp


def difference(actual, expected, order=(), tolerance=1e-9):
    """What differs between two lists of rows, or None.

    They are compared as multisets. The columns at the positions in `order` must also come in the same
    sequence; rows that tie on those may come in any.
    """
    same = partial(_same, tolerance=tolerance)
    if len(actual) != len(expected):
        return f"{len(actual)} rows, expected {len(expected)}: {actual[:5]} against {expected[:5]}"
    for got, wanted in zip(sorted(actual, key=_sort_key), sorted(expected, key=_sort_key), strict=True):
        if len(got) != len(wanted) or not all(map(same, got, wanted)):
            return f"got the row {got}, expected {wanted}"
    for number, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        if not all(same(got[position], wanted[position]) for position in order):
            return f"out of order: row {number} is {got}, expected {wanted}"
    return None


def loose_difference(actual, expected, order=()):
    """The same for an engine with other rules for decimals: fractions need only agree to four digits."""
    fractions = {at for row in expected for at, value in enumerate(row) if _is_fraction(value)}

    def loosened(rows):
        return [
            tuple(
                float(value) if at in fractions and isinstance(value, int | Decimal) else value
                for at, value in enumerate(row)
            )
            for row in rows
        ]

    return difference(loosened(actual), loosened(expected), order, tolerance=1e-4)


def _is_fraction(value):
    return isinstance(value, float) or (isinstance(value, Decimal) and value.as_tuple().exponent < 0)


def order_columns(sql, names):
    """The positions of the output columns that the query's own ORDER BY lists."""
    query = sqlglot.parse_one(sql, dialect="duckdb")
    order = query.args.get("order")
    positions = []
    for key in (ordered.this for ordered in order.expressions) if order else ():
        if key.is_int:
            positions.append(int(key.name) - 1)
        elif isinstance(key, exp.Column) and not key.table and key.name in names:
            positions.append(names.index(key.name))
        elif key in (selected := [output.unalias() for output in query.selects]) and not query.is_star:
            positions.append(selected.index(key))
        elif key.sql().upper() == "ALL":
            return range(len(names))
    return positions


def arrow_rows(table):
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def _same(a, b, tolerance):
    if isinstance(a, float) and isinstance(b, float):
        return math.isclose(a, b, rel_tol=tolerance, abs_tol=1e-12) or (math.isnan(a) and math.isnan(b))
    # Engines may differ in whether a 128-bit integer reaches Python as a Decimal.
    return a == b and (type(a) is type(b) or {type(a), type(b)} == {int, Decimal})


def _sort_key(row):
    """Floats come last and rounded, so that their last digits do not decide which rows are paired."""
    exact, floats = [], []
    for value in row:
        if value is None:
            exact.append((0, 0))
        elif isinstance(value, float):
            exact.append((1, math.isnan(value)))
            floats.append(0.0 if math.isnan(value) else float(f"{value:.7g}"))
        elif isinstance(value, dict | list | tuple):
            members, their_floats = _sort_key([*value.items()] if isinstance(value, dict) else value)
            exact.append((3, members))
            floats += their_floats
        else:
            exact.append((4 if isinstance(value, str) else 2, value))  # a UNION mixes text with numbers
    return exact, floats

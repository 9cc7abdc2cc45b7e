"""Reads git tables, and computes git functions, through their interfaces to the engine."""

import time
from collections import Counter

from oncedb import functions
from oncedb.columns.arrow import piece_layout, to_arrow
from oncedb.columns.datum import from_datums, to_datums, to_python
from oncedb.columns.tables import Restriction
from oncedb.functions.git import with_session
from oncedb.plan.expressions import Call, Literal
from oncedb.plan.literals import literal
from oncedb.sources.git import GitFolder


def read(table, columns=None, **wanted):
    """The rows whose columns are among the `wanted` values, tested again as the engine would."""
    names = [field.name for field in table.fields]
    columns = columns.split() if columns is not None else names
    fields = [names.index(name) for name in [*columns, *wanted]]
    restrictions = [Restriction(names.index(name), values=sorted(values)) for name, values in wanted.items()]
    rows = []
    for reader in filter(None, table.morsels(fields, restrictions)):
        relation = reader()
        arrays = [to_arrow(vector) for vector in relation.vectors]
        for field, vector in zip(fields, relation.vectors, strict=True):
            assert vector.layout == piece_layout(vector.type, table.statistics(field).nullable)
            assert len(vector) == relation.rows
        rows += zip(*(array.to_pylist() for array in arrays), strict=True) if arrays else [()] * relation.rows
    return [
        row[: len(columns)]
        for row in rows
        if all(value in values for value, values in zip(row[len(columns) :], wanted.values(), strict=True))
    ]


def scan(folder, table, columns=None, settings=None, **wanted):
    return read(GitFolder(folder).snapshot(**settings or {}).table(table), columns, **wanted)


def compute(name, *arguments, folder=None):
    """A function's result for one row of Python values. An argument may be a call: `applied(name, ...)`."""
    expr = applied(name, *arguments, folder=folder)
    return to_python(to_datums(_vector(expr))[0], expr.type)


def applied(name, *arguments, folder=None):
    call = functions.call(name, [each if isinstance(each, Call) else literal(each) for each in arguments])
    return with_session(
        call,
        lambda: 1 << 26,
        lambda: [str(folder)] if folder else [],
        lambda type: Literal(time.time_ns() // 1000, type),
    )


def _vector(expr):
    if isinstance(expr, Literal):
        return from_datums([expr.value], expr.type)
    return functions.compute_batch(expr, [_vector(arg) for arg in expr.args], 1)


def bag(rows):
    return Counter(map(repr, rows))

"""Reads a git table through its interface to the engine."""

from collections import Counter

from oncedb.plan.arrow import from_arrow, to_arrow
from oncedb.plan.tables import Restriction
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
        for field, vector, array in zip(fields, relation.vectors, arrays, strict=True):
            assert (
                vector.layout
                == from_arrow(array, vector.type, nullable=table.statistics(field).nullable).layout
            )
            assert len(vector) == relation.rows
        rows += zip(*(array.to_pylist() for array in arrays), strict=True) if arrays else [()] * relation.rows
    return [
        row[: len(columns)]
        for row in rows
        if all(value in values for value, values in zip(row[len(columns) :], wanted.values(), strict=True))
    ]


def scan(folder, table, columns=None, settings=None, **wanted):
    return read(GitFolder(folder).snapshot(**settings or {}).table(table), columns, **wanted)


def bag(rows):
    return Counter(map(repr, rows))

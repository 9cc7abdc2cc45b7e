"""Lists of a table's columns, as in `t (a, b)`."""

from __future__ import annotations

from collections.abc import Sequence

from sqlglot import exp

from oncedb.columns.tables import Field
from oncedb.errors import BindError
from oncedb.sql.syntax import did_you_mean, identifier, span_of


def positions(nodes: Sequence[exp.Expr], table: str, fields: Sequence[Field]) -> tuple[int, ...]:
    """Where the named fields are."""
    index = {field.name.lower(): position for position, field in enumerate(fields)}
    found: list[int] = []
    for node in nodes:
        name = identifier(node)
        if (position := index.get(name.lower())) is None:
            hint = did_you_mean(name, (field.name for field in fields))
            raise BindError(f'table "{table}" has no column "{name}"', span=span_of(node), hint=hint)
        if position in found:
            raise BindError(f'column "{name}" is listed twice', span=span_of(node))
        found.append(position)
    return tuple(found)


def table_and_list(node: exp.Expr) -> tuple[exp.Expr, list[exp.Expr]]:
    """The parts of `t` or `t (a, b)`."""
    return (node.this, node.expressions) if isinstance(node, exp.Schema) else (node, [])

"""VALUES lists."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence

from sqlglot import exp

from oncedb import functions
from oncedb.datatypes.types import SqlType
from oncedb.errors import BindError, Error
from oncedb.functions.text.collations import own_collation
from oncedb.plan.expressions import Expr, Literal, Parameter, new_column, walk
from oncedb.plan.nodes import Query, Values
from oncedb.plan.tracing import Traced
from oncedb.sql.building import one_row, project, union_all
from oncedb.sql.context import Clause, Environment
from oncedb.sql.expressions.scalars import bind_as, bind_expr
from oncedb.sql.syntax import span_of

_MANY_ROWS = 16  # a row that has a parameter is a pipeline of its own

Target = tuple[SqlType, Callable[[], Expr]]  # a table's column: its type, and what DEFAULT stands for


def bind_values(node: exp.Values, environment: Environment, targets: Sequence[Target] | None = None) -> Query:
    """With `targets`, for INSERT, each value is cast straight to its column's type, and may be DEFAULT.

    Each run of constant rows is one `Values` node; any other row is computed by itself.
    """
    clause = Clause("VALUES", environment, assumes=len(node.expressions) > _MANY_ROWS)
    width = len(targets or node.expressions[0].expressions)
    for row in node.expressions:
        if len(row.expressions) != width or not width:
            message = f"a row of VALUES has {len(row.expressions)} values, but must have {width or 'some'}"
            raise BindError(message, span=span_of(row))
    columns = [
        _bind_column(
            [row.expressions[k] for row in node.expressions], targets[k] if targets else None, clause
        )
        for k in range(width)
    ]
    names = tuple(f"col{k}" for k in range(width))
    branches, is_constant = [], _is_constant if len(node.expressions) > 1 else _is_fixed
    for constant, run in itertools.groupby(zip(*columns, strict=True), is_constant):
        if constant:
            outputs = tuple(
                new_column(name, column[0].type) for name, column in zip(names, columns, strict=True)
            )
            rows = tuple(tuple(cell.value for cell in row) for row in run)
            branches.append(Query(Values(outputs, rows), outputs, names))
        else:
            branches += (project(clause.subqueries.attach(one_row(), row), row, names) for row in run)
    return union_all(branches)


def _is_constant(row: Sequence[Expr]) -> bool:
    return all(isinstance(cell, Literal) for cell in row)


def _is_fixed(row: Sequence[Expr]) -> bool:
    """A row by itself is computed if that lets its plan serve other values."""
    return _is_constant(row) and not any(isinstance(cell, Traced) for cell in row)


def _bind_column(nodes: Sequence[exp.Expr], target: Target | None, clause: Clause) -> list[Expr]:
    if target:
        type, default = target
        cells = [default() if is_default(node) else bind_as(node, type, clause) for node in nodes]
    else:
        cells = [bind_expr(node, clause) for node in nodes]
        try:
            if any(cell.type is not cells[0].type for cell in cells):
                cells = clause.context.typed(functions.unify, cells)
        except Error as error:
            error.span = span_of(
                next((n for n, c in zip(nodes, cells, strict=True) if c.type != cells[0].type), nodes[0])
            )
            raise
    varying = (Parameter,) if len(nodes) > 1 else (Parameter, Traced)
    return [cell if isinstance(cell, Literal) else _folded(cell, clause, varying) for cell in cells]


def is_default(node: exp.Expr) -> bool:
    return isinstance(node, exp.Var) and node.name.upper() == "DEFAULT"


def _folded(expr: Expr, clause: Clause, varying: tuple[type, ...]) -> Expr:
    if expr.columns or functions.is_volatile(expr) or any(isinstance(part, varying) for part in walk(expr)):
        return expr
    if own_collation([expr]):
        return expr
    return Literal(clause.context.value(expr), expr.type)

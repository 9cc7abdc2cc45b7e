"""Rewrites an INSERT of one row so that it takes all its parameters from a table, a row for each set."""

from __future__ import annotations

from sqlglot import exp

from oncedb.data_classes import dataclass
from oncedb.sql.parsing import ParsedStatement

PARAMETER_TABLE = "\0parameters"


def parameter_column(index: int) -> str:
    return f"\0{index}"


@dataclass(frozen=True)
class BulkInsert:
    parsed: ParsedStatement  # INSERT ... SELECT from `PARAMETER_TABLE`
    only_stored: frozenset[int]  # the parameters that are cast to a column's type, and not otherwise read


def _updates(node: exp.Insert) -> bool:
    """Each row must then see what those before it did, which the rows of one statement do not."""
    conflict = node.args.get("conflict")
    return bool(conflict.expressions) if conflict else node.text("alternative").upper() == "REPLACE"


def bulk_insert(parsed: ParsedStatement) -> BulkInsert | None:
    """None unless it is `INSERT ... VALUES (...)` with parameters, and the row reads no table or DEFAULT."""
    if not isinstance(parsed.tree, exp.Insert) or not parsed.parameters or parsed.tree.args.get("by_name"):
        return None
    if parsed.tree.args.get("returning") or _updates(parsed.tree):
        return None
    tree = parsed.tree.copy()
    values = tree.expression
    if not isinstance(values, exp.Values) or len(values.expressions) != 1:
        return None
    if any(value for key, value in values.args.items() if key != "expressions") or values.find(exp.Query):
        return None
    [row] = values.expressions
    if any(isinstance(cell, exp.Var) for cell in row.expressions):
        return None
    placeholders = list(row.find_all(exp.Placeholder))
    if len(placeholders) != len(list(tree.find_all(exp.Placeholder))):
        return None
    computed = {int(node.this) for node in placeholders if node.parent is not row}
    for node in placeholders:
        node.replace(exp.column(parameter_column(int(node.this)), quoted=True))
    table = exp.Table(this=exp.to_identifier(PARAMETER_TABLE, quoted=True))
    tree.set("expression", exp.Select(expressions=row.expressions, from_=exp.From(this=table)))
    only_stored = frozenset(range(len(parsed.parameters))) - computed
    return BulkInsert(parsed.with_tree(tree), only_stored)

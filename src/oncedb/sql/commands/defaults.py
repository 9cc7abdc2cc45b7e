"""What a column's DEFAULT may be. Stored text is held to it as well, since anyone may have written that."""

from __future__ import annotations

from sqlglot import exp

from oncedb.errors import BindError
from oncedb.sql.parsing import ParsedStatement, parse
from oncedb.sql.syntax import span_of


def require_self_contained(node: exp.Expr) -> None:
    if node.find(exp.Query, exp.Table, exp.Placeholder):
        raise BindError("a DEFAULT cannot have a subquery or a parameter", span=span_of(node))


def parse_default(sql: str) -> ParsedStatement:
    """Its tree is the expression."""
    parsed, *more = parse(f"SELECT {sql}")
    given = [name for name, value in parsed.tree.args.items() if value]
    if more or given != ["expressions"] or len(parsed.tree.expressions) != 1:
        raise BindError("it is not one expression")
    require_self_contained(parsed.tree.expressions[0])
    return parsed.with_tree(parsed.tree.expressions[0])

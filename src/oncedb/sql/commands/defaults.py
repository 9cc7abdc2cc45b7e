"""What a DEFAULT, a CHECK or a generated column may be. Stored text is held to it as well."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache

from sqlglot import exp

from oncedb.errors import BindError
from oncedb.sql.context import Environment
from oncedb.sql.parsing import ParsedStatement, parse
from oncedb.sql.syntax import span_of


def require_self_contained(node: exp.Expr, what: str = "a DEFAULT") -> None:
    if node.find(exp.Query, exp.Table, exp.Placeholder):
        raise BindError(f"{what} cannot have a subquery or a parameter", span=span_of(node))


@lru_cache(maxsize=256)
def parse_expression(sql: str) -> ParsedStatement:
    """Its tree is the expression."""
    parsed, *more = parse(f"SELECT {sql}")
    given = [name for name, value in parsed.tree.args.items() if value]
    if more or given != ["expressions"] or len(parsed.tree.expressions) != 1:
        raise BindError("it is not one expression")
    require_self_contained(parsed.tree.expressions[0])
    return parsed.with_tree(parsed.tree.expressions[0])


def self_contained(environment: Environment, what: str = "a DEFAULT") -> Environment:
    """In which the macros that it calls are held to that as well."""
    return replace(environment, context=replace(environment.context, self_contained=what))

"""`query('SELECT ...')` and `query_table('name')`, by which a macro or a parameter chooses what is read."""

from __future__ import annotations

import functools
import re
from dataclasses import replace

from sqlglot import exp

from oncedb.errors import BindError, Error
from oncedb.plan.nodes import Query
from oncedb.sql.context import Environment
from oncedb.sql.parsing import parse
from oncedb.sql.queries.table_functions import python_value
from oncedb.sql.syntax import is_query

_PART = r'"(?:[^"]|"")+"|[^."]+'


def bind_named(call: exp.Anonymous, environment: Environment) -> Query:
    name = call.name.lower()
    match name, [python_value(node, f"the arguments of {name}", environment) for node in call.expressions]:
        case "query", [str(text)]:
            return _bind_text(text, environment)
        case "query_table", [str() | [_, *_] as tables, *options] if options in ([], [True], [False]):
            selects = map(_all_of, [tables] if isinstance(tables, str) else tables)

            def union(left: exp.Expr, right: exp.Expr) -> exp.Expr:
                return exp.Union(this=left, expression=right, distinct=False, by_name=any(options))

            return environment.bind_query(functools.reduce(union, selects))
    wanted = (
        "the text of a query" if name == "query" else "a table's name, or a list and whether to go by name"
    )
    raise BindError(f"{name} takes {wanted}")


def _bind_text(text: str, environment: Environment) -> Query:
    try:
        statements = parse(text, dialect=environment.context.dialect)
        if len(statements) != 1 or statements[0].parameters or not is_query(statements[0].tree):
            raise BindError("expected one query, without parameters")
        context = environment.context.of_text(statements[0].text, statements[0].dialect)
        return replace(environment, context=context).bind_query(statements[0].tree)
    except Error as error:  # its span points into another text
        raise type(error)(f"in query(...): {error.message}", hint=error.hint) from None


def _all_of(table: object) -> exp.Expr:
    """The text is only ever a name, or a file's."""
    if not isinstance(table, str) or not table:
        raise BindError(f"{table!r} is not the name of a table")
    is_name = re.fullmatch(rf"(?:{_PART})(?:\.(?:{_PART})){{0,2}}", table) and not _is_path(table)
    parts = [p[1:-1].replace('""', '"') if p[0] == '"' else p for p in re.findall(_PART, table)]
    names = (exp.Identifier(this=part, quoted=True) for part in reversed(parts if is_name else [table]))
    source = exp.Table(**dict(zip(("this", "db", "catalog"), names, strict=False)))
    return exp.Select(expressions=[exp.Star()], from_=exp.From(this=source))


def _is_path(text: str) -> bool:
    return '"' not in text and bool(
        re.search(r"/|\.(csv|tsv|parquet|jsonl?|ndjson)(\.\w+)?$", text, re.IGNORECASE)
    )

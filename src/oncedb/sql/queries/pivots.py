"""PIVOT, which is an aggregate with a FILTER for each new column, and UNPIVOT, which repeats each row."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from sqlglot import exp

from oncedb import functions
from oncedb.datatypes.names import unique_names
from oncedb.datatypes.types import VARCHAR, Kind
from oncedb.errors import BindError
from oncedb.plan.expressions import Column, Expr, Literal, all_of, columns_of, new_column, substitute
from oncedb.plan.nodes import Filter, Query, Unnest
from oncedb.sql.building import distinct, project
from oncedb.sql.context import Aggregates, Clause, Environment
from oncedb.sql.expressions.column_names import column_name
from oncedb.sql.expressions.scalars import bind_constant
from oncedb.sql.expressions.stars import each, expand
from oncedb.sql.grammar.reshaping import UnpivotSyntax
from oncedb.sql.queries.early_rows import rows_now
from oncedb.sql.queries.grouping import group
from oncedb.sql.scope import Scope
from oncedb.sql.syntax import bare_name, pointing_at, row_items, span_of, unsupported, unwrap
from oncedb.sql.type_names import data_type

MOST_COLUMNS = 10_000


class _Case(NamedTuple):
    """One of a key's values. Values are compared as text, as DuckDB compares them."""

    name: str
    test: Expr


def bind_pivot(node: exp.Expr, scope: Scope, environment: Environment) -> Query:
    environment.context.rely_on_spelling(node)  # its literals become the names of columns
    with pointing_at(node):
        return (_unpivot if isinstance(node, UnpivotSyntax) else _pivot)(node, scope, environment)


def _aliased(node: exp.Expr) -> tuple[exp.Expr, str]:
    return (node.this, node.alias) if isinstance(node, exp.Alias) else (node, "")


def _pivot(node: exp.Expr, scope: Scope, environment: Environment) -> Query:
    clause, keys = Clause("PIVOT", environment, scope), node.args["keys"]
    plan, read, cases = scope.plan, set[Column](), []
    for key in keys:
        value = clause.bind(key.this)
        if not value.columns:
            raise BindError("PIVOT cannot be on a constant", span=span_of(key))
        read |= clause.subqueries.reads([value])
        texts = project(clause.subqueries.attach(plan, [value]), [functions.cast(value, VARCHAR)], ["key"])
        plan = texts.plan
        cases.append(_cases(key, texts, environment))

    unfiltered = Aggregates()
    counts = [exp.Anonymous(this="count", expressions=[])] if keys else []
    cells = list(_cells(node.expressions or counts, replace(clause, aggregates=unfiltered), bool(keys)))
    read |= clause.subqueries.reads(expr for call in unfiltered.calls for expr in call.expressions)
    rows: list[tuple[str, Expr]] = [(key.name, clause.bind(key)) for key in node.args["group"]]
    if keys and not rows:
        rows = [(binding.name, binding.column) for binding in scope.star if binding.column not in read]
    if math.prod(map(len, cases)) * len(cells) > MOST_COLUMNS:
        raise unsupported(node, f"a PIVOT into more than {MOST_COLUMNS:,} columns")

    aggregates, items = Aggregates(), list(rows)
    for combination in itertools.product(*cases):
        filtered: dict[Column, Expr] = {}
        for call, column in unfiltered.calls.items():
            tests = [*(case.test for case in combination), *filter(None, [call.filter])]
            filtered[column] = aggregates.define(replace(call, filter=all_of(tests) if tests else None))
        for suffix, cell in cells:
            parts = *(case.name for case in combination), *filter(None, [suffix])
            items.append(("_".join(parts), substitute(cell, filtered)))
    if not items:
        raise BindError("the PIVOT has no columns")
    plan, groups = group(plan, [tuple(expr for _, expr in rows)], aggregates, clause.subqueries)
    exprs = [groups.item(expr) for _, expr in items]
    return project(groups.above.attach(plan, exprs), exprs, unique_names(name for name, _ in items))


def _cells(nodes: Sequence[exp.Expr], clause: Clause, has_keys: bool) -> Iterator[tuple[str, Expr]]:
    """Each aggregate, after what it adds to the names of its columns."""
    assert clause.aggregates
    for value, alias in map(_aliased, nodes):
        exprs = each(value, clause)
        if len(exprs) > 1:
            raise unsupported(value, "COLUMNS among the aggregates of a PIVOT")
        if has_keys and not exprs[0].columns & clause.aggregates.columns:
            raise BindError("each value of a PIVOT needs an aggregate", span=span_of(value))
        is_named = len(nodes) > 1 or not has_keys
        yield alias or (column_name(value, clause.context) if is_named else ""), exprs[0]


def _cases(key: exp.Expr, texts: Query, environment: Environment) -> list[_Case]:
    values: list[tuple[object, str]]
    if key.expressions:
        values = [(_text(value, environment), alias) for value, alias in map(_aliased, key.expressions)]
        if len({value for value, _ in values}) < len(values):
            raise BindError("a value is twice in the IN list of the PIVOT", span=span_of(key))
    else:
        values = [(value, "") for value in _found_values(key, texts, environment)]
    return [
        _Case(
            alias or ("NULL" if value is None else str(value)),
            functions.call("is_null", texts.outputs)
            if value is None
            else functions.call("=", [*texts.outputs, Literal(str(value), VARCHAR)]),
        )
        for value, alias in values
    ]


def _text(node: exp.Expr, environment: Environment) -> object:
    """A bare word is text."""
    return bare_name(node) or bind_constant(node, "the IN list of a PIVOT", environment, VARCHAR).value


def _found_values(key: exp.Expr, texts: Query, environment: Environment) -> Sequence[object]:
    if enum := key.args.get("enum"):
        if (type := data_type(enum, environment)).kind is not Kind.ENUM:
            raise BindError(f"IN of a PIVOT takes a list, a query or an ENUM, not {type}")
        return type.labels
    statement = key.root()
    if environment.views or (isinstance(statement, exp.Create) and statement.kind == "VIEW"):
        raise BindError(
            "a view cannot have a PIVOT whose columns depend on the data", hint="List them, with IN (...)."
        )
    feature = "a PIVOT without a list of values"
    if not (node := key.args.get("query")):
        texts = distinct(texts)
        keyed = project(texts.plan, [functions.as_key(*texts.outputs), *texts.outputs], ["order", "key"])
        found = rows_now(keyed, feature, environment.context, MOST_COLUMNS + 2)
        return [text for _, text in sorted(row for row in found if row[1] is not None)]
    query = environment.bind_query(node)
    if len(query.outputs) != 1:
        raise BindError(f"the subquery returns {len(query.outputs)} columns, but must return 1")
    query = project(query.plan, [functions.cast(query.outputs[0], VARCHAR)], ["key"])
    found = rows_now(query, feature, environment.context)
    return list(dict.fromkeys(text for (text,) in found if text is not None))


def _unpivot(node: exp.Expr, scope: Scope, environment: Environment) -> Query:
    clause, width = Clause("UNPIVOT", environment, scope), len(node.args["values"])
    entries = [entry for part in node.expressions for entry in _entries(part, clause)]
    if clause.subqueries.joins:
        raise unsupported(node, "a subquery among the columns of UNPIVOT")
    if not entries:
        raise BindError("UNPIVOT has no columns to turn into rows")
    if wrong := [name for name, exprs in entries if len(exprs) != width]:
        raise BindError(f'UNPIVOT has {width} columns for values, which "{wrong[0]}" does not fit')

    # A list of each row's values is unnested beside that of their names.
    lists = [
        [Literal(name, VARCHAR) for name, _ in entries],
        *zip(*(exprs for _, exprs in entries), strict=True),
    ]
    names = [node.name, *(name.name for name in node.args["values"])]
    made = [functions.call("list_value", _alike(members)) for members in lists]
    columns = [new_column(name, each.type.element) for name, each in zip(names, made, strict=True)]
    unnested = Unnest(scope.plan, tuple(zip(columns, made, strict=True)))
    tests = () if node.args.get("nulls") else [functions.call("is_not_null", [it]) for it in columns[1:]]
    read = columns_of(expr for _, exprs in entries for expr in exprs)
    kept = [binding for binding in scope.star if binding.column not in read]
    return project(
        Filter(unnested, tuple(tests)) if tests else unnested,
        [*(binding.column for binding in kept), *columns],
        unique_names([*(binding.name for binding in kept), *names]),
    )


def _alike(values: Sequence[Expr]) -> list[Expr]:
    try:
        return functions.unify(values)
    except BindError:
        types = " and ".join(dict.fromkeys(str(value.type) for value in values))
        raise BindError(f"UNPIVOT cannot put {types} in one column", hint="Add explicit casts.") from None


def _entries(node: exp.Expr, clause: Clause) -> Iterator[tuple[str, list[Expr]]]:
    """The name and the values of each row that one item of the list gives."""
    value, alias = _aliased(node)
    names = {binding.column: binding.name for binding in (*clause.scope.qualified, *clause.scope.star)}

    def name_of(expr: Expr) -> str:
        if len(own := expr.columns & names.keys()) != 1:
            raise BindError("each value of UNPIVOT must read exactly one column", span=span_of(node))
        return names[min(own)]

    if (matches := expand(value, clause)) is not None:
        yield from ((alias or match.name, [match.expr]) for match in matches)
        return
    parts = map(unwrap, row_items(value) or [value])
    exprs = [clause.bind(exp.column(part.name, quoted=True) if part.is_string else part) for part in parts]
    spelled = "_".join(map(name_of, exprs))
    yield alias or spelled, exprs

"""DESCRIBE, SUMMARIZE and SHOW. Each is a query like any other."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from sqlglot import exp

from oncedb import functions
from oncedb.datatypes import types
from oncedb.datatypes.types import BIGINT, BOOLEAN, DOUBLE, VARCHAR, Datum, Kind
from oncedb.plan.expressions import Column, Expr, Literal
from oncedb.plan.literals import literal
from oncedb.plan.nodes import Aggregate, Query
from oncedb.sql.building import SharedPlan, project, union_all
from oncedb.sql.context import Aggregates, Environment
from oncedb.sql.information_schema import columns_of_entry, constant_rows, declarations, sorted_entries
from oncedb.sql.lookup import schemas_named, search_path, unknown_schema
from oncedb.sql.names import TEMPORARY

_DESCRIPTION = dict.fromkeys(("column_name", "column_type", "null", "key", "default", "extra"), VARCHAR)
_SUMMARY = (
    *("column_name", "column_type", "min", "max", "approx_unique", "avg", "std", "q25", "q50", "q75"),
    *("count", "null_percentage"),
)
_TEMPORAL = Kind.DATE, Kind.TIME, Kind.TIMESTAMP, Kind.TIMESTAMPTZ


def bind_describe(node: exp.Describe, environment: Environment) -> Query:
    query = environment.bind_query(node.this)
    rows = [
        (name, str(column.type), "YES" if declared.nullable else "NO", declared.key, declared.default, None)
        for name, column, declared in zip(
            query.names, query.outputs, declarations(query, environment), strict=True
        )
    ]
    return constant_rows(_DESCRIPTION, rows)


def bind_show(node: exp.Show, environment: Environment) -> Query:
    names = environment.context.names
    schemas = sorted(schema for schema in names.schemas() if schema != TEMPORARY)
    if node.this == "databases":
        return constant_rows({"database_name": VARCHAR}, list(dict.fromkeys((s.catalog,) for s in schemas)))
    if node.this == "schemas":
        columns = {"database_name": VARCHAR, "schema_name": VARCHAR, "current": BOOLEAN}
        return constant_rows(columns, [(*schema, schema == names.current_schema()) for schema in schemas])
    if node.this == "all":
        return _all_tables(environment)
    wanted = search_path(environment)
    if within := node.args.get("db"):
        wanted = [
            s
            for s in schemas_named(within.db, within.name, environment)
            if s != TEMPORARY or within.name.lower() == s.catalog
        ][:1]
        if not wanted:
            raise unknown_schema(within.db, within.name, within, environment)
    found = sorted(name.name for name in names.names() if name.schema in wanted)
    return constant_rows({"name": VARCHAR}, [(name,) for name in found])


def _all_tables(environment: Environment) -> Query:
    texts = types.list_of(VARCHAR)
    columns = {"database": VARCHAR, "schema": VARCHAR, "name": VARCHAR}
    columns |= {"column_names": texts, "column_types": texts, "temporary": BOOLEAN}
    rows: list[Sequence[Datum]] = []
    for entry in sorted_entries(environment):
        fields = [field for field, _ in columns_of_entry(entry, environment)]
        lists = [field.name for field in fields], [str(field.type) for field in fields]
        described = (literal(values).value if values else None for values in lists)
        rows.append((*entry.name.schema, entry.name.name, *described, entry.name.schema == TEMPORARY))
    return constant_rows(columns, rows)


def bind_summarize(node: exp.Summarize, environment: Environment) -> Query:
    """One pass computes every figure, as one row; each row of the result picks out those of a column."""
    query = environment.bind_query(node.this)
    aggregates = Aggregates()

    def aggregate(name: str, *args: Expr) -> Expr:
        return functions.aggregate(name, args, aggregates.define)

    summaries = [
        _summary(name, column, aggregate) for name, column in zip(query.names, query.outputs, strict=True)
    ]
    calls = tuple((column, call) for call, column in aggregates.calls.items())
    figures = project(Aggregate(query.plan, (), calls), sum(summaries, ()), _SUMMARY * len(summaries))
    shared, width = SharedPlan(figures.plan, figures.outputs, "summary"), len(_SUMMARY)
    rows = []
    for start in range(0, len(figures.outputs), width):
        plan, copies = shared.read()
        rows.append(Query(plan, tuple(copies[c] for c in figures.outputs[start : start + width]), _SUMMARY))
    return union_all(rows)


def _summary(name: str, column: Column, aggregate: Callable[..., Expr]) -> tuple[Expr, ...]:
    def text(applies: bool, function: str, *more: Expr) -> Expr:
        return (
            functions.cast(aggregate(function, column, *more), VARCHAR) if applies else Literal(None, VARCHAR)
        )

    numeric = column.type.is_numeric
    ordered = numeric or column.type.base.kind in _TEMPORAL
    quantile = "quantile_disc" if column.type.is_integer or not numeric else "quantile_cont"
    rows, values = aggregate("count"), aggregate("count", column)
    nulls = functions.call("*", [functions.call("-", [rows, values]), Literal(100.0, DOUBLE)])
    share = functions.call("/", [nulls, functions.call("nullif", [rows, Literal(0, BIGINT)])])
    return (
        Literal(name, VARCHAR),
        Literal(str(column.type), VARCHAR),
        text(True, "min"),
        text(True, "max"),
        aggregate("approx_count_distinct", column),
        text(ordered, "avg"),
        text(numeric, "stddev"),
        *(text(ordered, quantile, Literal(fraction, DOUBLE)) for fraction in (0.25, 0.5, 0.75)),
        rows,
        functions.cast(share, types.decimal(9, 2)),
    )

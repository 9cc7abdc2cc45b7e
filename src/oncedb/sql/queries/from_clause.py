"""The FROM clause: tables, files, CTEs and subqueries, and the order in which they are joined."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any

from sqlglot import exp

from oncedb import functions
from oncedb.columns.tables import NUMBERED, ResidentTable, RowId, RowNumber, Slot, TableRef
from oncedb.datatypes.types import BIGINT, INTEGER
from oncedb.errors import BindError, Error, ParseError
from oncedb.functions.casts import coerce, json_as_text
from oncedb.functions.text.collations import declare_collations
from oncedb.loading import deferred
from oncedb.plan.expressions import Column, Expr, Literal, new_column
from oncedb.plan.nodes import Compute, Query, Scan
from oncedb.redaction import redacted
from oncedb.sql.building import one_row
from oncedb.sql.commands.describe import bind_describe, bind_show, bind_summarize
from oncedb.sql.context import Clause, Environment
from oncedb.sql.expressions.windows import numbered
from oncedb.sql.information_schema import bind_information_schema
from oncedb.sql.lookup import find_entry, table_name, unknown_table
from oncedb.sql.names import INPUT, TEMPORARY, Entry, Name, Schema, View
from oncedb.sql.queries.ctes import RECURRING, recurring_key
from oncedb.sql.queries.joins import bind_join, cross_join
from oncedb.sql.queries.samples import sampled
from oncedb.sql.queries.table_functions import GENERATORS, bind_generator, bind_source, with_ordinality
from oncedb.sql.queries.values import bind_values
from oncedb.sql.queries.views import bind_view
from oncedb.sql.scope import Binding, Scope, table_scope
from oncedb.sql.syntax import identifier, is_query, only, pointing_at, span_of, unsupported

if TYPE_CHECKING:
    from oncedb.sql.definitions import listings, macros
    from oncedb.sql.mysql import information_schema as mysql_catalog
    from oncedb.sql.queries import named_tables, pivots
else:
    listings, macros = deferred("oncedb.sql.definitions.listings"), deferred("oncedb.sql.definitions.macros")
    mysql_catalog = deferred("oncedb.sql.mysql.information_schema")
    named_tables = deferred("oncedb.sql.queries.named_tables")
    pivots = deferred("oncedb.sql.queries.pivots")

_EXPLORERS: dict[type[exp.Expr], Callable[[Any, Environment], Query]] = {
    exp.Describe: bind_describe,
    exp.Show: bind_show,
    exp.Summarize: bind_summarize,
}
_LISTINGS = "duckdb_", "pragma_", "sqlite_"  # how the names of those start
_SUFFIXES = "alias", "joins", "sample", "pivots"
_UNNAMED = "unnamed_subquery"


def bind_from(select: exp.Select, environment: Environment) -> Scope:
    joins = select.args.get("joins") or []
    if source := select.args.get("from_"):
        return _bind_joined(source.this, joins, environment)
    if joins:
        raise BindError("a join needs a FROM clause", span=span_of(joins[0]))
    return Scope(one_row())


def _bind_joined(first: exp.Expr, joins: Sequence[exp.Expr], environment: Environment) -> Scope:
    """A comma binds less tightly than JOIN. Any table may read those to its left, LATERAL or not."""
    before_comma: Scope | None = None
    inner = environment
    scope = bind_table(first, inner)
    for join in (*(first.args.get("joins") or ()), *joins):
        if any(value for key, value in join.args.items() if key != "this"):
            scope = bind_join(join, scope, _bind_joined(join.this, (), _lateral(scope, inner)), inner)
            scope = _pivoted(scope, join, inner)
        else:
            before_comma = cross_join(before_comma, scope) if before_comma else scope
            inner = _lateral(before_comma, environment)
            scope = _bind_joined(join.this, (), inner)
    return cross_join(before_comma, scope) if before_comma else scope


def bind_beside(left: Scope, tables: exp.Expr, environment: Environment) -> Scope:
    """`left`, and after a comma the tables of UPDATE's FROM or DELETE's USING."""
    return cross_join(left, _bind_joined(tables, (), _lateral(left, environment)))


def _lateral(left: Scope, environment: Environment) -> Environment:
    return Clause("FROM", environment, left).inner()


def bind_table(node: exp.Expr, environment: Environment) -> Scope:
    """Leaves the node's `joins` to the caller."""
    return _pivoted(sampled(_bind_source(node, environment), node, environment), node, environment)


def _pivoted(scope: Scope, node: exp.Expr, environment: Environment) -> Scope:
    for pivot in node.args.get("pivots") or ():
        scope = _aliased(pivot, pivots.bind_pivot(pivot, scope, environment), "unnamed_pivot")
    return scope


def _bind_source(node: exp.Expr, environment: Environment) -> Scope:
    source = node
    if isinstance(node, exp.Lateral):
        only(node, "this", "alias", "joins", "ordinality")
        source = node.this
    elif isinstance(node, exp.Table):
        only(node, "this", "db", "catalog", *_SUFFIXES, "ordinality")
        if isinstance(node.this, exp.Identifier):
            only(node, "this", "db", "catalog", *_SUFFIXES)
            return _bind_name(node, environment)
        source = node.this
        if node.db.lower() not in ("", "main", "system") and not _may_be_macro(source, environment):
            raise unsupported(node, "a qualified table function")

    if isinstance(source, exp.Anonymous):
        return _bind_function(node, source, environment)
    if explore := _EXPLORERS.get(type(source)):
        return _aliased(node, explore(source, environment), "")
    if isinstance(source, exp.Values):
        only(source, "expressions", *_SUFFIXES)
        return _aliased(node, bind_values(source, environment), "valueslist")
    if isinstance(source, exp.Select | exp.SetOperation):
        raise ParseError("a subquery in FROM needs parentheses", span=span_of(source))
    if not isinstance(source, exp.Subquery):
        raise unsupported(source, "a parameter as a table" if isinstance(source, exp.Placeholder) else None)
    only(source, "this", *_SUFFIXES if source is node else ("alias", "joins"))
    if is_query(source.this):
        return _aliased(node, environment.bind_query(source.this), _unnamed(source))
    scope = _bind_joined(source.this, (), environment)
    if not node.args.get("alias"):
        return scope
    return _aliased(
        node, Query(scope.plan, tuple(b.column for b in scope.star), tuple(b.name for b in scope.star)), ""
    )


def _unnamed(subquery: exp.Expr) -> str:
    """Subqueries without an alias are numbered from the left of their FROM clause."""
    select = subquery.find_ancestor(exp.Select)
    if subquery.alias or select is None:
        return _UNNAMED
    parts = filter(None, (select.args.get("from_"), *(select.args.get("joins") or ())))
    inside = (node for part in parts for node in part.dfs(prune=lambda node: isinstance(node, exp.Select)))
    tables = (
        node for node in inside if isinstance(node.parent, exp.From | exp.Join) and node.arg_key == "this"
    )
    unnamed = [id(node) for node in tables if isinstance(node, exp.Subquery) and not node.alias]
    number = unnamed.index(id(subquery)) + 1 if id(subquery) in unnamed else 1
    return f"{_UNNAMED}{number}" if number > 1 else _UNNAMED


def _bind_name(node: exp.Table, environment: Environment) -> Scope:
    name = table_name(node)
    key = recurring_key(name) if node.db.lower() == RECURRING else None if node.db else name.lower()
    if key and (cte := environment.ctes.get(key)):
        if isinstance(cte, Error):
            raise cte
        plan, copies = cte.read()
        return _aliased(node, Query(plan, tuple(copies[column] for column in cte.outputs), cte.names), name)
    with pointing_at(node.this):
        if name.startswith(INPUT) and (given := _bind_variable(node, environment)):
            return given
        if entry := find_entry(node, environment):
            return _bind_entry(node, entry, environment)
        if node.db.lower() == "information_schema":
            bind = (
                mysql_catalog.bind_information_schema
                if environment.context.mysql
                else bind_information_schema
            )
            return _aliased(node, bind(name, environment), name, Schema("system", node.db))
        if (
            node.db.lower() in ("", "main")
            and name.lower().startswith(_LISTINGS)
            and name.lower() in listings.VIEWS
        ):
            return _aliased(node, listings.bind_listing(exp.Anonymous(this=name), environment), name)
        # A view outlives the call that makes it, and so cannot read that call's variables.
        if not node.db and not environment.views and (given := _bind_variable(node, environment)):
            return given
        if not node.db and ("." in name or "/" in name or _is_string(node.this, environment)):
            stem = PurePosixPath(redacted(name)).name.partition(".")[0]
            table = environment.context.names.function("read_file", [name], {})
            return _aliased(node, scan(table, node.alias or stem, environment), stem)
    raise unknown_table(node, environment)


def _bind_variable(node: exp.Table, environment: Environment) -> Scope | None:
    found = environment.context.names.variable(name := node.name)
    if isinstance(found, View):
        return _aliased(node, bind_view(Name(TEMPORARY, name), found, environment), name)
    return None if found is None else _aliased(node, scan(found, node.alias or name, environment), name)


def _is_string(name: exp.Expr, environment: Environment) -> bool:
    """sqlglot reads `FROM 'events'` as a quoted name, so only the text tells it from `FROM "events"`."""
    start = name.meta.get("start")
    return start is not None and environment.context.text[start : start + 1] == "'"


def _bind_entry(node: exp.Table, entry: Entry, environment: Environment) -> Scope:
    if isinstance(entry.content, View):
        return _aliased(node, bind_view(entry.name, entry.content, environment), node.name, entry.name.schema)
    wanted = environment.context.mentions("rowid")
    if wanted and entry.content.is_writable:
        return numbered_table(node, entry.content, entry.name.schema, environment)[0]
    query = scan(entry.content, node.alias or node.name, environment)
    declare_collations(query.outputs, entry.rules.collations)
    scope = _aliased(node, query, node.name, entry.name.schema)
    if not wanted:
        return scope
    plan, number = numbered(scope.plan)
    return _with_rowid(replace(scope, plan=plan), number, 1)


def numbered_table(
    node: exp.Expr, table: TableRef, schema: Schema, environment: Environment
) -> tuple[Scope, Column]:
    """A stored table, and the column of its rows' numbers."""
    query, row = scan(table, node.alias or node.name, environment), new_column("row", INTEGER)
    assert isinstance(query.plan, Scan)
    if entry := find_entry(node, environment):
        declare_collations(query.outputs, entry.rules.collations)
    slots: dict[Column, Slot] = {row: RowNumber.SLOT}
    wanted, number = environment.context.mentions("rowid"), row
    if not isinstance(found := environment.context.names.table(table), ResidentTable):
        number = row = new_column("row", BIGINT)
        table, slots = replace(table, options=(*table.options, NUMBERED)), {row: len(found.fields)}
    elif wanted and found.has_moved_rows:
        slots[number := new_column("row", BIGINT)] = RowId.SLOT
    plan = replace(query.plan, table=table, slots=(*query.plan.slots, *slots.items()))
    scope = _aliased(node, replace(query, plan=plan), node.name, schema)
    return _with_rowid(scope, number, 0) if wanted else scope, row


def _with_rowid(scope: Scope, number: Column, first: int) -> Scope:
    """Always by a subtraction: a join on a scan's own row numbers follows the other side's unchecked."""
    if scope.find("rowid"):
        return scope
    rowid = new_column("rowid", BIGINT)
    value = functions.call("-", [functions.cast(number, BIGINT), Literal(first, BIGINT)])
    hidden = scope.star[0]._replace(name="rowid", column=rowid, hidden=True)
    return Scope(Compute(scope.plan, ((rowid, value),)), scope.star, (*scope.qualified, hidden))


def _may_be_macro(call: exp.Expr, environment: Environment) -> bool:
    return call.name.lower() in environment.context.names.macro_names()


def _bind_function(node: exp.Expr, call: exp.Anonymous, environment: Environment) -> Scope:
    name = call.name.lower()
    with pointing_at(call):
        if _may_be_macro(call, environment) and (made := macros.bind_table_macro(node, call, environment)):
            return _aliased(node, with_ordinality(made) if node.args.get("ordinality") else made, name)
        if name.startswith(_LISTINGS) and name in listings.LISTINGS:
            query = listings.bind_listing(call, environment)
        elif name in ("query", "query_table"):
            query = named_tables.bind_named(call, environment)
        elif name in GENERATORS:
            query = bind_generator(call, environment)
        else:
            query = scan(bind_source(call, environment), node.alias or name, environment)
    # A lone column takes the table's alias as its name, and still answers to the function's.
    renamed = name in GENERATORS and query.names == (name,) and node.alias.lower() not in ("", name)
    if renamed := renamed and not node.alias_column_names:
        query = replace(query, names=(node.alias,))
    scope = _aliased(node, with_ordinality(query) if node.args.get("ordinality") else query, name)
    if not renamed:
        return scope
    return replace(
        scope, qualified=(*scope.qualified, Binding(node.alias, name, query.outputs[0], hidden=True))
    )


def scan(table: TableRef, alias: str, environment: Environment) -> Query:
    fields = environment.context.names.table(table).fields
    columns = tuple(new_column(field.name, field.type) for field in fields)
    plan = Scan(table, tuple((column, slot) for slot, column in enumerate(columns)), alias)
    query = Query(plan, columns, tuple(field.name for field in fields))
    if table.source in ("read_parquet", "read_file", "copy"):  # a Parquet file may call any text JSON
        query = _converted(query, lambda old: coerce(coerce(old, json_as_text(old.type)), old.type))
    return _converted(query, lambda old: coerce(old, old.type.in_zone("")))


def _converted(query: Query, convert: Callable[[Column], Expr]) -> Query:
    changed = {
        old: (new_column(old.label, value.type), value)
        for old in query.outputs
        if (value := convert(old)) is not old
    }
    if not changed:
        return query
    outputs = tuple(changed[old][0] if old in changed else old for old in query.outputs)
    return replace(query, plan=Compute(query.plan, tuple(changed.values())), outputs=outputs)


def _aliased(node: exp.Expr, query: Query, name: str, schema: Schema | None = None) -> Scope:
    names: Sequence[str] = query.names
    if alias := node.args.get("alias"):
        name, schema = alias.name or name, None
        given = [identifier(column) for column in alias.columns]
        if len(given) > len(names):
            message = f'table "{name}" has {len(names)} columns, but {len(given)} names are given'
            raise BindError(message, span=span_of(alias))
        names = [*given, *names[len(given) :]]
    return table_scope(query.plan, name, names, query.outputs, schema)

"""INSERT."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from sqlglot import exp

from oncedb.columns.tables import Field, TableRef
from oncedb.datatypes.types import INTEGER
from oncedb.errors import BindError, ParseError
from oncedb.functions.text.collations import declare_collations, folding
from oncedb.plan.nodes import Query
from oncedb.sql.building import one_row
from oncedb.sql.commands.assignments import (
    at_hand,
    bind_assignments,
    bind_returning,
    completed,
    default_at,
    given_fields,
    target_scope,
    updated,
)
from oncedb.sql.commands.column_lists import positions, table_and_list
from oncedb.sql.context import Environment
from oncedb.sql.lookup import stored_table
from oncedb.sql.names import Entry
from oncedb.sql.queries.ctes import with_ctes
from oncedb.sql.queries.values import bind_values
from oncedb.sql.scope import table_scope
from oncedb.sql.statements import Insert, OnConflict
from oncedb.sql.syntax import only, span_of, unsupported


def bind_insert(node: exp.Insert, environment: Environment) -> Insert:
    only(node, "this", "expression", "with_", "by_name", "default", "conflict", "alternative", "returning")
    target, listed = table_and_list(node.this)
    table, entry = stored_table(target, environment)
    fields = environment.context.names.table(table).fields
    environment = with_ctes(node, environment)
    targets = given_fields(listed, entry, fields)
    source = node.expression

    if bool(source) == bool(node.args.get("default")):
        raise ParseError("INSERT needs one of VALUES, a query and DEFAULT VALUES", span=span_of(node))
    if not source:
        query, targets = Query(one_row(), (), ()), ()
    elif node.args.get("by_name"):
        if listed:
            raise BindError("INSERT BY NAME takes no column list", span=span_of(node.this))
        query = environment.bind_query(source)
        targets = given_fields([exp.to_identifier(name) for name in query.names], entry, fields)
    elif isinstance(source, exp.Values) and not any(v for k, v in source.args.items() if k != "expressions"):
        columns = [(fields[k].type, partial(default_at, entry, fields, k, environment)) for k in targets]
        query = bind_values(source, environment, columns)
    else:
        query = environment.bind_query(source)
    if len(query.outputs) != len(targets):
        message = (
            f'INSERT into "{table.name}" needs {len(targets)} columns, but is given {len(query.outputs)}'
        )
        raise BindError(message, span=span_of(source))
    conflict, proposed = _on_conflict(node, entry, fields, targets, environment), entry
    if conflict and entry.rules.checks:  # a row that meets a conflict is not stored as it is
        proposed = replace(entry, rules=replace(entry.rules, checks=()))
        conflict = replace(conflict, checked=completed(entry, fields, *at_hand(fields), environment))
    return replace(
        insert_into(table, proposed, targets, query, environment),
        conflict=conflict,
        returning=bind_returning(node, target, entry, fields, environment),
    )


def insert_into(
    table: TableRef, entry: Entry, targets: Sequence[int], query: Query, environment: Environment
) -> Insert:
    """The query's outputs go to the fields at `targets`, and the other fields get their defaults."""
    fields = environment.context.names.table(table).fields
    given = dict(zip(targets, query.outputs, strict=True))
    exprs = [
        environment.context.convert(given[k], field.type)
        if k in given
        else default_at(entry, fields, k, environment)
        for k, field in enumerate(fields)
    ]
    return Insert(table, completed(entry, fields, query.plan, exprs, environment))


def _on_conflict(
    node: exp.Insert, entry: Entry, fields: Sequence[Field], given: Sequence[int], environment: Environment
) -> OnConflict | None:
    """OR REPLACE sets the fields that are `given` a value."""
    clause, alternative = node.args.get("conflict"), node.text("alternative").upper()
    if not clause and not alternative:
        return None
    target, _ = table_and_list(node.this)
    if alternative not in ("", "REPLACE", "IGNORE"):
        raise unsupported(target, f"INSERT OR {alternative}")
    if clause and alternative:
        raise ParseError(f"OR {alternative} and ON CONFLICT exclude each other", span=span_of(target))
    keys = _conflict_keys(target, clause.args["conflict_keys"] if clause else [], entry, fields)
    plan, (*columns, row) = at_hand([*fields, *fields, Field("row", INTEGER)])
    stored, new = columns[: len(fields)], columns[len(fields) :]
    declare_collations(new, entry.rules.collations)
    if any(folding([new[field]]) for key in keys for field in key):  # conflicts are found by bytes
        error = unsupported(target, "ON CONFLICT, OR REPLACE or OR IGNORE on a key with a collation")
        error.hint = "Use MERGE."
        raise error
    if not (clause.expressions if clause else alternative == "REPLACE"):
        return OnConflict(keys)
    if len(keys) > 1:
        hint = "Name one, as in ON CONFLICT (id) DO UPDATE SET ..."
        raise BindError(f'table "{target.name}" has several unique keys', span=span_of(target), hint=hint)

    if not clause:
        return OnConflict(
            keys, *updated(entry, fields, plan, row, stored, {k: new[k] for k in given}, environment)
        )
    scope = target_scope(target, entry, plan, fields, stored)
    declare_collations(new, entry.rules.collations)
    excluded = table_scope(plan, "excluded", [field.name for field in fields], new)
    scope = replace(scope, qualified=scope.qualified + excluded.qualified)
    return OnConflict(keys, *bind_assignments(clause, entry, fields, scope, row, environment))


def _conflict_keys(
    target: exp.Expr, listed: Sequence[exp.Expr], entry: Entry, fields: Sequence[Field]
) -> tuple[tuple[int, ...], ...]:
    keys = entry.primary_key, *entry.unique_keys, *(index.fields for index in entry.indexes if index.unique)
    declared = {frozenset(key): key for key in keys if key}
    if listed:
        if key := declared.get(frozenset(positions(listed, target.name, fields))):
            return (key,)
        message = f'the columns of ON CONFLICT are not a primary or unique key of "{target.name}"'
        raise BindError(message, span=span_of(listed[0]))
    if not declared:
        message = f'table "{target.name}" has no primary or unique key for a row to conflict with'
        raise BindError(message, span=span_of(target))
    return tuple(declared.values())

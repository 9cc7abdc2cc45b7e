"""CREATE and DROP of macros and sequences, and COMMENT ON."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace

from sqlglot import exp

from oncedb.datatypes.definitions import MACRO, SEQUENCE, TABLE_MACRO, Definition, Macro, NumberSequence
from oncedb.datatypes.types import BIGINT, VARCHAR
from oncedb.errors import BindError, CatalogError, Error, ParseError
from oncedb.redaction import redacted
from oncedb.sql.commands.column_lists import positions
from oncedb.sql.commands.defaults import parse_expression
from oncedb.sql.context import Aggregates, Clause, Environment, Unnests, Windows
from oncedb.sql.definitions.macros import substituted
from oncedb.sql.expressions.scalars import bind_constant
from oncedb.sql.information_schema import columns_of_entry
from oncedb.sql.lookup import (
    attached_catalog,
    find_definition,
    find_entry,
    named_by,
    named_in,
    new_name,
    stored_table,
    unknown_table,
)
from oncedb.sql.names import TEMPORARY, Entry, Name, View
from oncedb.sql.statements import Comment, Define, NoChange
from oncedb.sql.syntax import is_call, span_of, unsupported
from oncedb.sql.type_names import data_type


def bind_create_definition(node: exp.Expr, environment: Environment) -> Define | NoChange:
    kind, name = node.args["kind"], new_name(node.this, environment, node.args["temporary"])
    if environment.context.parameter_keys:
        raise BindError(
            f"a {kind} cannot be defined with parameters", span=span_of(node.find(exp.Placeholder) or node)
        )
    if environment.context.names.find_definition(kind, name):
        if node.args["exists"]:
            return NoChange()
        if not node.args["replace"]:
            raise CatalogError(f'{kind} "{name.name}" already exists', span=span_of(node.this))
        if kind == SEQUENCE:
            _require_unused(name, node, environment)
    return _define(
        kind, name, (_sequence if kind == SEQUENCE else _macro)(node, name, environment), environment
    )


def bind_drop_definition(node: exp.Expr, environment: Environment) -> Define | NoChange:
    if not (found := _found(node.args["kind"], node.this, environment)):
        if node.args["exists"]:
            return NoChange()
        raise CatalogError(f'{node.args["kind"]} "{node.this.name}" does not exist', span=span_of(node.this))
    name, definition = found
    if definition.kind == SEQUENCE:
        _require_unused(name, node, environment)
    return _define(definition.kind, name, None, environment)


def _found(kind: str, name: exp.Expr, environment: Environment) -> tuple[Name, Definition] | None:
    """MACRO by itself means a table macro if there is no other of that name."""
    found = find_definition(kind, name, environment)
    return found or (find_definition(TABLE_MACRO, name, environment) if kind == MACRO else None)


def _define(kind: str, name: Name, definition: Definition | None, environment: Environment) -> Define:
    catalog = attached_catalog(name.schema, environment)
    return Define(kind, name.stored, definition, name.schema == TEMPORARY, catalog=catalog)


def _sequence(node: exp.Expr, name: Name, environment: Environment) -> NumberSequence:
    given: dict[str, int | None] = {}
    for option in node.expressions:
        if option.name in given:
            raise ParseError(f"{option.name.upper()} is given twice", span=span_of(option))
        value = bind_constant(option.expression, "CREATE SEQUENCE", environment, BIGINT).value
        given[option.name] = value if isinstance(value, int) else None

    def number(option: str, otherwise: int) -> int:
        return otherwise if (value := given.get(option)) is None else value

    if not (step := number("increment", 1)):
        raise BindError("the INCREMENT of a sequence cannot be 0")
    least = number("minvalue", 1 if step > 0 else BIGINT.bounds[0])
    greatest = number("maxvalue", BIGINT.bounds[1] if step > 0 else -1)
    if least >= greatest:
        raise BindError(f"MINVALUE ({least}) must be less than MAXVALUE ({greatest})")
    if not least <= (start := number("start", least if step > 0 else greatest)) <= greatest:
        raise BindError(f"START ({start}) must be from MINVALUE ({least}) to MAXVALUE ({greatest})")
    return NumberSequence(
        name.stored, os.urandom(8).hex(), start, step, least, greatest, bool(given.get("cycle"))
    )


def _require_unused(sequence: Name, node: exp.Expr, environment: Environment) -> None:
    for entry in environment.context.names.entries():
        if any(
            each.schema == sequence.schema and each.name.lower() == sequence.name.lower()
            for each in _sequences_of(entry, environment)
        ):
            if node.args.get("cascade"):
                raise unsupported(
                    node, f'dropping table "{entry.name.name}" along with its sequence (CASCADE)'
                )
            message = f'a DEFAULT of table "{entry.name.name}" depends on sequence "{sequence.name}"'
            raise CatalogError(message, span=span_of(node.this), hint="Drop the table or the DEFAULT first.")


def _sequences_of(entry: Entry, environment: Environment) -> Iterator[Name]:
    at_home = replace(environment, views=(entry.name,))
    for _, sql in entry.defaults:
        for text in parse_expression(sql).tree.find_all(exp.Literal):
            is_name = text.parent and (is_call(text.parent, "nextval") or is_call(text.parent, "currval"))
            if is_name and (found := find_definition(SEQUENCE, named_in(text.name), at_home)):
                yield found[0]


def _macro(node: exp.Expr, name: Name, environment: Environment) -> Macro:
    sql, signatures = node.args["sql"], set()
    if name.schema != TEMPORARY and any(
        redacted(text.name) != text.name for text in node.find_all(exp.Literal, exp.Identifier)
    ):
        message = "a macro that is stored cannot hold a URL that has a password or a signature in it"
        raise BindError(message, hint="Use CREATE TEMPORARY MACRO.")
    for form in node.expressions:
        names = [each.name.lower() for each in form.expressions]
        if len(set(names)) < len(names):
            raise ParseError("two parameters of the macro have the same name", span=span_of(form))
        if (optional := [bool(each.args.get("default")) for each in form.expressions]) != sorted(optional):
            raise ParseError(
                "a parameter without a default cannot come after one that has one", span=span_of(form)
            )
        types = tuple(
            each.args.get("kind") and data_type(each.args["kind"], environment) for each in form.expressions
        )
        if types in signatures:
            raise BindError("two forms of the macro take the same arguments", span=span_of(form))
        signatures.add(types)
        if node.args["kind"] == MACRO:
            _require_known_names(substituted(form.copy().this, dict.fromkeys(names, exp.Null())), environment)
    return Macro(name.stored, node.args["kind"], sql)


def _require_known_names(body: exp.Expr, environment: Environment) -> None:
    """Any other error may come only from the NULLs that stand for its arguments."""
    try:
        Clause("a macro", environment, aggregates=Aggregates(), windows=Windows(), unnests=Unnests()).bind(
            body
        )
    except Error as error:
        if error.message.startswith(("column ", "function ", "table ")) and error.message.endswith(
            "does not exist"
        ):
            raise


def bind_comment(node: exp.Expr, environment: Environment) -> Comment:
    kind, path = node.args["kind"], [each.name for each in node.expressions]
    if isinstance(node.expression, exp.Placeholder):
        text = bind_constant(node.expression, "COMMENT", environment, VARCHAR).value
    else:
        text = None if isinstance(node.expression, exp.Null) else node.expression.name
    assert text is None or isinstance(text, str)
    if kind == "column" and len(path) < 2:
        raise ParseError("COMMENT ON COLUMN needs the table's name before the column's", span=span_of(node))
    target, column = named_by(path[:-1] if kind == "column" else path), None
    if kind in (MACRO, TABLE_MACRO, SEQUENCE):
        if not (found := _found(kind, target, environment)):
            raise CatalogError(f'{kind} "{target.name}" does not exist')
        name, kind = found[0], found[1].kind
    else:
        if not (entry := find_entry(target, environment)):
            raise unknown_table(target, environment, "view" if kind == "view" else "table")
        if not isinstance(entry.content, View):
            stored_table(target, environment)
        if kind == "column":
            fields = [field for field, _ in columns_of_entry(entry, environment)]
            [column] = positions(node.expressions[-1:], target.name, fields)
        elif kind == "view" and not isinstance(entry.content, View):
            raise CatalogError(f'"{target.name}" is a table, not a view')
        name, kind = entry.name, ""
    catalog = attached_catalog(name.schema, environment)
    return Comment(name.stored, text, column, kind, name.schema == TEMPORARY, catalog=catalog)

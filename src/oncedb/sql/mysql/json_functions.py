"""MySQL's JSON functions. gitbase's JSON is our lists and structs; any other is JSON or text."""

from __future__ import annotations

import re

from oncedb import functions
from oncedb.datatypes.types import JSON, NULL, VARCHAR, Kind
from oncedb.errors import BindError, UnsupportedError
from oncedb.plan.expressions import Call, Expr, Literal
from oncedb.sql.mysql.conversions import as_text, is_call, ours
from oncedb.sql.mysql.meanings import as_ours, means

_STEP = re.compile(r'\.(?P<key>\w+)|\."(?P<quoted>[^"\\]*)"|\[(?P<index>[0-9]{1,18})\]')

as_ours("json_quote json_valid", "text", "mysql.")


def is_json(expr: Expr) -> bool:
    """Whether it is the text of a JSON value."""
    return isinstance(expr, Call) and expr.name == "cast" and expr.args[0].type == JSON


def _document(value: Expr) -> Expr:
    return ours("to_json", value) if value.type.is_nested else value


@means("json_extract", "string, any")
def _extract(value: Expr, path: Expr) -> Expr:
    """Into a list or a struct it keeps the member's type; what is left of the path goes into JSON text."""
    if value.type.includes(Kind.MAP):
        value = ours("to_json", value)
    if not value.type.is_nested:
        found = ours("json_extract", as_text(value), path)
        return _as_array(found) if found.type.is_nested else found
    if not isinstance(path, Literal) or path.type != VARCHAR or not str(path.value).startswith("$"):
        raise BindError(
            "the path of JSON_EXTRACT into a list or a struct must be a constant such as '$.Code'"
        )
    rest = str(path.value)[1:]
    while rest and value.type.is_nested:
        if not (step := _STEP.match(rest)):
            raise UnsupportedError(f'"{rest}" is not supported in a path into a list or a struct')
        if (value.type.kind is Kind.LIST) != bool(step["index"]):
            raise BindError(f'"{step[0]}" is not a member of {value.type}')
        if step["index"]:
            value = ours("list_extract", value, int(step["index"]) + 1)
        else:
            value = functions.struct_field(value, step["key"] or step["quoted"])
        rest = rest[step.end() :]
    if rest and not value.type.is_text:
        return Literal(None, NULL)
    return _extract(value, Literal(f"${rest}", VARCHAR)) if rest else value


def _as_array(matches: Expr) -> Expr:
    """What a wildcard finds is one JSON array, or NULL."""
    elements = ours("nullif", ours("array_to_string", matches, ","), "")
    return ours("json", ours("||", ours("||", "[", elements), "]"))


@means("json_unquote", "any")
def unquoted(value: Expr) -> Expr:
    """A member of a list or a struct was never in quotes, so any that it has are its own."""
    if is_call(value, "struct_extract_at", "list_extract"):
        return functions.cast(value, VARCHAR)
    return ours("mysql.json_unquote", functions.cast(as_text(value), VARCHAR))


@means("json_extract_string", "string, any")
def _extract_unquoted(value: Expr, path: Expr) -> Expr:
    return unquoted(_extract(value, path))


@means("json_value", "text, any")
def _value(value: Expr, path: Expr) -> Expr:
    return ours("json_extract_string", _document(value), path)


@means("json_type", "text")
def _type(value: Expr) -> Expr:
    return ours("mysql.json_type", _document(value))


@means("json_keys", "text, [any]")
def _keys(value: Expr, *path: Expr) -> Expr:
    return ours("mysql.json_keys", _document(_extract(value, *path) if path else value))

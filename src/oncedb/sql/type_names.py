"""Types in sqlglot's trees. `datatypes.type_names` says what their names mean."""

from __future__ import annotations

from sqlglot import exp

from oncedb.datatypes import types
from oncedb.datatypes.type_names import (
    array_type,
    enum_type,
    is_type_name,
    named_type,
    struct_type,
    union_type,
)
from oncedb.datatypes.types import SqlType
from oncedb.errors import BindError, Error, ParseError
from oncedb.sql.context import Environment
from oncedb.sql.lookup import find_type
from oncedb.sql.syntax import only, span_of, unsupported

_SQLGLOT_NAMES = {"UINT": "UINTEGER", "TIMESTAMPNTZ": "TIMESTAMP"}


def data_type(node: exp.Expr, environment: Environment) -> SqlType:
    try:
        if node.this is exp.DType.USERDEFINED:  # any name that sqlglot does not know
            return _user_type(node.args["kind"], environment)
        is_nested = node.this in (exp.DType.ARRAY, exp.DType.MAP, exp.DType.STRUCT, exp.DType.UNION)
        return _nested_type(node, environment) if is_nested else _simple_type(node)
    except Error as error:
        error.span = error.span or span_of(node)
        raise


def _user_type(name: exp.Expr | str, environment: Environment) -> SqlType:
    parts = (
        name.split(".")
        if isinstance(name, str)
        else [part.name for part in name.find_all(exp.Identifier, bfs=False)]
    )
    table = exp.Table(
        **dict(zip(("this", "db", "catalog"), map(exp.to_identifier, reversed(parts)), strict=False))
    )
    return found[1] if (found := find_type(table, environment)) else named_type(".".join(parts))


def _simple_type(node: exp.Expr) -> SqlType:
    if node.this is exp.DType.ENUM:
        if not all(label.is_string for label in node.expressions):
            raise ParseError("the values of an ENUM are texts in quotes")
        return enum_type([label.name for label in node.expressions])
    name = node.this.name if isinstance(node.this, exp.DType) else "INTERVAL with a unit"
    if not is_type_name(name := _SQLGLOT_NAMES.get(name, name)):
        raise unsupported(node, f"the type {name}")
    only(node, "this", "expressions")
    if not all(
        size.name.isdecimal() and not size.this.is_string and len(size.name) < 10 for size in node.expressions
    ):
        raise BindError("the size of a type must be a whole number")
    return named_type(name, [int(size.name) for size in node.expressions])


def _nested_type(node: exp.Expr, environment: Environment) -> SqlType:
    if node.this is exp.DType.MAP:
        if len(node.expressions) != 2:
            raise ParseError("a MAP needs the type of its keys and that of its values")
        return types.map_of(*(data_type(member, environment) for member in node.expressions))
    if node.this is exp.DType.ARRAY:
        if len(node.expressions) != 1:
            raise ParseError("a list's type is written as that of its elements, and []")
        element = data_type(node.expressions[0], environment)
        match node.args.get("values"):
            case None | []:
                return types.list_of(element)
            case [exp.Literal(is_string=False, name=size)] if size.isdecimal() and len(size) < 10:
                return array_type(element, int(size))
        raise BindError("the size of an array must be a whole number")
    if not all(isinstance(field, exp.ColumnDef) and field.args.get("kind") for field in node.expressions):
        raise ParseError(f"each field of a {node.this.name} needs a name and a type")
    return (union_type if node.this is exp.DType.UNION else struct_type)(
        [(field.name, data_type(field.args["kind"], environment)) for field in node.expressions]
    )

"""Types in sqlglot's trees. `datatypes.type_names` says what their names mean."""

from __future__ import annotations

from sqlglot import exp

from oncedb.datatypes import types
from oncedb.datatypes.type_names import is_type_name, named_type, struct_type
from oncedb.datatypes.types import SqlType
from oncedb.errors import BindError, Error, ParseError
from oncedb.sql.syntax import only, span_of, unsupported

_SQLGLOT_NAMES = {"UINT": "UINTEGER", "TIMESTAMPNTZ": "TIMESTAMP"}


def data_type(node: exp.Expr) -> SqlType:
    try:
        return _nested_type(node) if node.this in (exp.DType.ARRAY, exp.DType.STRUCT) else _simple_type(node)
    except Error as error:
        error.span = error.span or span_of(node)
        raise


def _simple_type(node: exp.Expr) -> SqlType:
    if node.this is exp.DType.USERDEFINED:  # any name that sqlglot does not know
        return named_type(node.text("kind") or str(node.args.get("kind")))
    name = node.this.name if isinstance(node.this, exp.DType) else "INTERVAL with a unit"
    if not is_type_name(name := _SQLGLOT_NAMES.get(name, name)):
        raise unsupported(node, f"the type {name}")
    only(node, "this", "expressions")
    if not all(
        size.name.isdecimal() and not size.this.is_string and len(size.name) < 10 for size in node.expressions
    ):
        raise BindError("the size of a type must be a whole number")
    return named_type(name, [int(size.name) for size in node.expressions])


def _nested_type(node: exp.Expr) -> SqlType:
    if node.args.get("values"):
        raise unsupported(node, "the type ARRAY, a list of a fixed size,")
    if node.this is exp.DType.ARRAY:
        if len(node.expressions) != 1:
            raise ParseError("a list's type is written as that of its elements, and []")
        return types.list_of(data_type(node.expressions[0]))
    if not all(isinstance(field, exp.ColumnDef) and field.args.get("kind") for field in node.expressions):
        raise ParseError("each field of a STRUCT needs a name and a type")
    return struct_type([(field.name, data_type(field.args["kind"])) for field in node.expressions])

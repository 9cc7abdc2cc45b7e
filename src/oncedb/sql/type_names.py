"""The names of types, as DuckDB reads them."""

from __future__ import annotations

from sqlglot import exp

from oncedb.errors import BindError, CatalogError, ParseError
from oncedb.functions.coercion import MAX_DIGITS
from oncedb.plan import types
from oncedb.plan.types import SqlType
from oncedb.sql.parsing import parse
from oncedb.sql.syntax import did_you_mean, only, span_of, unsupported

_TYPES = {
    exp.DType.BOOLEAN: types.BOOLEAN,
    exp.DType.TINYINT: types.TINYINT,
    exp.DType.SMALLINT: types.SMALLINT,
    exp.DType.INT: types.INTEGER,
    exp.DType.BIGINT: types.BIGINT,
    exp.DType.INT128: types.HUGEINT,
    exp.DType.UTINYINT: types.UTINYINT,
    exp.DType.USMALLINT: types.USMALLINT,
    exp.DType.UINT: types.UINTEGER,
    exp.DType.UBIGINT: types.UBIGINT,
    exp.DType.FLOAT: types.FLOAT,
    exp.DType.DOUBLE: types.DOUBLE,
    exp.DType.TEXT: types.VARCHAR,
    exp.DType.VARCHAR: types.VARCHAR,
    exp.DType.NVARCHAR: types.VARCHAR,
    exp.DType.JSON: types.VARCHAR,
    exp.DType.CHAR: types.VARCHAR,
    exp.DType.NCHAR: types.VARCHAR,
    exp.DType.VARBINARY: types.BLOB,
    exp.DType.DATE: types.DATE,
    exp.DType.TIME: types.TIME,
    exp.DType.TIMESTAMP: types.TIMESTAMP,
    exp.DType.TIMESTAMPNTZ: types.TIMESTAMP,
    exp.DType.TIMESTAMPTZ: types.TIMESTAMPTZ,
    exp.DType.INTERVAL: types.INTERVAL,
}
# Names that sqlglot takes for those of user-defined types.
_MORE_TYPES = {
    "timestamp_us": types.TIMESTAMP,
    "int16": types.SMALLINT,
    "int32": types.INTEGER,
    "int64": types.BIGINT,
    "uint8": types.UTINYINT,
    "uint16": types.USMALLINT,
    "uint32": types.UINTEGER,
    "uint64": types.UBIGINT,
}
_OTHER_TYPES = (
    "bignum",
    "varint",
    "bitstring",
    "uhugeint",
    "uint128",
    "time_ns",
    "tuple",
    "union",
    "guid",
    "oid",
)


def parse_type(text: str) -> SqlType:
    """A type by itself, outside any statement."""
    first, *rest = parse(f"SELECT CAST(NULL AS {text})")
    match first.tree.expressions:
        case [exp.Cast() as cast] if not rest:
            return data_type(cast.to)
    raise ParseError(f'"{text}" is not a type')


def data_type(node: exp.Expr) -> SqlType:
    if node.this is exp.DType.USERDEFINED:
        name = node.text("kind") or str(node.args.get("kind"))
        if name.lower() in _MORE_TYPES:
            return _MORE_TYPES[name.lower()]
        if name.lower() in _OTHER_TYPES:
            raise unsupported(node, f"the type {name.upper()}")
        hint = did_you_mean(name, (kind.name for kind in types.Kind))
        raise CatalogError(f'type "{name}" does not exist', span=span_of(node), hint=hint)
    if node.this in (exp.DType.ARRAY, exp.DType.STRUCT):
        return _nested_type(node)
    if node.this is not exp.DType.DECIMAL and node.this not in _TYPES:
        name = node.this.name if isinstance(node.this, exp.DType) else "INTERVAL with a unit"
        raise unsupported(node, f"the type {name}")
    only(node, "this", "expressions")
    if not all(
        size.name.isdecimal() and not size.this.is_string and len(size.name) < 10 for size in node.expressions
    ):
        raise BindError("the size of a type must be a whole number", span=span_of(node))
    sizes = [int(size.name) for size in node.expressions]
    if node.this is exp.DType.DECIMAL:
        precision, scale = (*sizes, 0)[:2] if sizes else (18, 3)
        if len(sizes) > 2 or not 1 <= precision <= MAX_DIGITS or scale > precision:
            message = f"DECIMAL takes a width from 1 to {MAX_DIGITS}, and a scale no greater than that"
            raise BindError(message, span=span_of(node))
        return types.decimal(precision, scale)
    type = _TYPES[node.this]
    if type is types.FLOAT and len(sizes) == 1:
        return types.FLOAT if sizes[0] <= 24 else types.DOUBLE  # bits of mantissa
    if sizes == [6] and type in (types.TIMESTAMP, types.TIMESTAMPTZ, types.TIME):
        return type
    if sizes and type is not types.VARCHAR:  # whose length DuckDB does not enforce either
        raise unsupported(node, f"a size or precision for {type}")
    return type


def _nested_type(node: exp.Expr) -> SqlType:
    if node.args.get("values"):
        raise unsupported(node, "the type ARRAY, a list of a fixed size,")
    if node.this is exp.DType.ARRAY:
        if len(node.expressions) != 1:
            raise ParseError("a list's type is written as that of its elements, and []", span=span_of(node))
        return types.list_of(data_type(node.expressions[0]))
    if not all(isinstance(field, exp.ColumnDef) and field.args.get("kind") for field in node.expressions):
        raise ParseError("each field of a STRUCT needs a name and a type", span=span_of(node))
    fields = [(field.name, data_type(field.args["kind"])) for field in node.expressions]
    if not fields or len({name.lower() for name, _ in fields}) < len(fields):
        raise BindError("a STRUCT needs fields, each with a name of its own", span=span_of(node))
    return types.struct_of(fields)

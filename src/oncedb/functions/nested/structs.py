"""Making structs, and reading their fields."""

from __future__ import annotations

import re
from collections.abc import Sequence
from difflib import get_close_matches

from oncedb.columns import nested
from oncedb.columns.nested_datum import pack, unpack
from oncedb.datatypes.types import BIGINT, VARCHAR, Kind, SqlType, struct_of
from oncedb.errors import BindError
from oncedb.functions import resolution
from oncedb.functions.batches import by_batch, by_vector, data_of, spread
from oncedb.functions.registry import Values, declare, rewritten
from oncedb.plan.expressions import Call, CastLiteral, Expr, Literal, predicate


def packed(name: str, members: Sequence[Expr], type: SqlType) -> Expr:
    """The call that makes a list or struct, or its value if the members are literals."""
    values = [member.value for member in members if isinstance(member, Literal)]
    return (
        Literal(pack(values, type), type) if len(values) == len(members) else Call(name, tuple(members), type)
    )


def pack_members(call: Call, args: Sequence[Values], rows: int) -> Values:
    return nested.structs(call.type, [spread(arg, rows) for arg in args], rows)


def constant_names(given: Expr) -> list[str]:
    """The texts of a list that is to name a struct's fields. Empty unless it is a constant of only texts."""
    if not isinstance(given, Literal) or not isinstance(given.value, bytes):
        return []
    members = unpack(given.value, given.type)
    names = [member for member in members if isinstance(member, str)]
    return names if len(names) == len(members) else []


def pack_struct(names: Sequence[str], exprs: Sequence[Expr]) -> Expr:
    """`{name: expr, ...}`. If every name is empty, a row value."""
    seen: set[str] = set()
    for name in names if any(names) else ():
        if not name or name.lower() in seen:
            raise BindError(f'a struct has two fields named "{name}"' if name else "each field needs a name")
        seen.add(name.lower())
    return packed("row", exprs, struct_of(zip(names, (expr.type for expr in exprs), strict=True)))


by_batch(
    "row",
    "-> STRUCT",
    "ANY... -> STRUCT",
    bind=lambda call: pack_struct([""] * len(call.args), call.args),
    strict=False,
    about="A struct without names, also written `(a, b)`. With names: `{'x': a}` or `struct_pack(x := a)`.",
)(pack_members)


@rewritten("struct_pack", "-> STRUCT", "ANY... -> STRUCT", about="A struct: `struct_pack(x := 1, y := 2)`.")
def _struct_pack(call: Call) -> Expr:
    if call.args:
        raise BindError("each argument of struct_pack needs a name", hint="Write struct_pack(name := value).")
    return pack_struct([], [])


def struct_field(expr: Expr, name: str) -> Expr:
    """`expr.name`, whatever the name's case; in JSON, the key as it is spelled."""
    if expr.type.kind is Kind.NULL:
        return expr
    if expr.type.kind is Kind.JSON:
        key = re.sub(r'(["\\])', r"\\\1", name)
        return resolution.call("json_extract", [expr, Literal(f'$."{key}"', VARCHAR)])
    if expr.type.is_map:
        return resolution.call("map_extract_value", [expr, Literal(name, VARCHAR)])
    if expr.type.kind is not Kind.STRUCT:
        raise BindError(f'cannot read the field "{name}" of a value of type {expr.type}')
    names = [field.lower() for field, _ in expr.type.members]
    if not name or name.lower() not in names:
        close = get_close_matches(name, [field for field, _ in expr.type.members], n=1)
        hint = f'Did you mean "{close[0]}"?' if close else None
        raise BindError(f'{expr.type} has no field "{name}"', hint=hint)
    return field_at(expr, names.index(name.lower()))


def field_at(expr: Expr, position: int) -> Expr:
    type = expr.type.members[position][1]
    if isinstance(expr, Literal):
        return CastLiteral(
            unpack(expr.value, expr.type)[position] if isinstance(expr.value, bytes) else None, type
        )
    return Call("struct_extract_at", (expr, Literal(position + 1, BIGINT)), type)


def _bind_extract(call: Call) -> Expr:
    struct, key = call.args
    if isinstance(struct, Literal) and not struct.type.members:
        return Literal(None, SqlType(Kind.NULL))
    if not isinstance(key, Literal) or key.value is None:
        raise BindError("the field of a struct must be a constant")
    if key.type == VARCHAR:
        return struct_field(struct, str(key.value))
    if call.name != "struct_extract_at" and not struct.type.is_unnamed:
        raise BindError(f"the fields of {struct.type} are read by name, not by position")
    if not 1 <= int(key.value) <= len(struct.type.members):
        raise BindError(f"{struct.type} has no field number {key.value!s}")
    return field_at(struct, int(key.value) - 1)


_KEYS = ("STRUCT, VARCHAR -> ?", "STRUCT, BIGINT -> ?")
declare("struct_extract", *_KEYS, bind=_bind_extract, about="A field, also written `s.name` or `s['name']`.")
declare("list_extract", *_KEYS, bind=_bind_extract)


@by_vector("struct_extract_at", "STRUCT, BIGINT -> ?", bind=_bind_extract, about="The nth field.")
def _extract_at(call: Call, structs: Values, position: Values) -> Values:
    offsets, cells = nested.split(structs)
    return nested.decode(nested.pick(cells, offsets[:-1] + data_of(position) - 1, structs.valid), call.type)


def _fields(struct: Expr) -> list[Expr]:
    return [field_at(struct, position) for position in range(len(struct.type.members))]


def unless_null(subject: Expr, result: Expr) -> Expr:
    return Call("case", (predicate("is_not_null", subject), result, Literal(None, result.type)), result.type)


@rewritten("struct_concat", "STRUCT... -> ?", about="A struct with the fields of them all.")
def _struct_concat(call: Call) -> Expr:
    names = [name for struct in call.args for name, _ in struct.type.members]
    return pack_struct(names, [field for struct in call.args for field in _fields(struct)])


def with_fields(struct: Expr, fields: Expr, replaces: bool) -> Expr:
    """`struct_insert`, or if it `replaces` fields of the same names, `struct_update`."""
    if struct.type.kind is not Kind.STRUCT or (struct.type.members and struct.type.is_unnamed):
        raise BindError(f"fields can be added only to a STRUCT with names, not to {struct.type}")
    pairs = [
        (name, field)
        for each in (struct, fields)
        for (name, _), field in zip(each.type.members, _fields(each), strict=True)
    ]
    if replaces:
        pairs = list({name.lower(): (name, field) for name, field in pairs}.values())
    return pack_struct([name for name, _ in pairs], [field for _, field in pairs])


@rewritten(
    "struct_insert", "STRUCT, ANY... -> STRUCT", about="With more fields: `struct_insert(s, name := value)`."
)
@rewritten("struct_update", "STRUCT, ANY... -> STRUCT", about="Likewise, but it replaces fields too.")
def _without_names(call: Call) -> Expr:
    raise BindError(f"each new field of {call.name} needs a name")


@rewritten("struct_keys", "STRUCT -> VARCHAR[]", about="The names of the fields.")
def _struct_keys(call: Call) -> Expr:
    if (type := call.args[0].type).members and type.is_unnamed:
        raise BindError(f"the fields of {type} have no names")
    return unless_null(call.args[0], Literal(pack([name for name, _ in type.members], call.type), call.type))


@rewritten("struct_values", "STRUCT -> ?", about="The fields without their names.")
def _struct_values(call: Call) -> Expr:
    return unless_null(call.args[0], resolution.call("row", _fields(call.args[0])))

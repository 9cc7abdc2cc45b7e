"""UNION values. One is held as a struct: the position of the member that it has, then a field for each member."""

from __future__ import annotations

from collections.abc import Callable

from oncedb.datatypes.types import NULL, UTINYINT, VARCHAR, SqlType, enum_of, union_of
from oncedb.errors import BindError, ConversionError, UnsupportedError
from oncedb.functions.casts import coerce
from oncedb.functions.coercion import implicit_cost, operand
from oncedb.functions.nested.structs import field_at, packed, struct_field, unless_null
from oncedb.functions.registry import rewritten
from oncedb.plan.expressions import Call, CastLiteral, Expr, Literal, predicate


def union_value(name: str, value: Expr) -> Expr:
    return _holding(union_of([(name, value.type)]), 0, value)


def _holding(type: SqlType, tag: int, value: Expr) -> Expr:
    fields = [value if at == tag else Literal(None, member) for at, (_, member) in enumerate(type.variants)]
    return packed("row", [Literal(tag, UTINYINT), *fields], type)


def _by_member(union: Expr, type: SqlType, result: Callable[[str, Expr], Expr]) -> Expr:
    """`result` of the name and the value of the member that each row has."""
    arms: list[Expr] = []
    for tag, (name, _) in enumerate(union.type.variants):
        arms += (
            predicate("=", field_at(union, 0), Literal(tag, UTINYINT)),
            result(name, field_at(union, tag + 1)),
        )
    return Call("case", (*arms, Literal(None, type)), type)


def cast(expr: Expr, type: SqlType, name: str) -> Expr:
    """Where either type is a UNION, or has one within."""
    source = expr.type
    if source == NULL:
        return CastLiteral(None, type)
    if source.is_union and type == VARCHAR:
        null = Literal("NULL", VARCHAR)
        return _by_member(expr, type, lambda _, it: Call("coalesce", (coerce(it, type), null), type))
    if not type.is_union or (source.has_union and not source.is_union):
        raise UnsupportedError(f"a cast from {source} to {type} is not supported")
    tags = {member.lower(): tag for tag, (member, _) in enumerate(type.variants)}

    def held(tag: int, value: Expr) -> Expr:
        return _holding(type, tag, coerce(value, type.variants[tag][1], name))

    if source.is_union and all(member.lower() in tags for member, _ in source.variants):
        return _by_member(expr, type, lambda member, value: held(tags[member.lower()], value))
    return unless_null(expr, held(_tag_for(expr, type), expr))


def _tag_for(expr: Expr, type: SqlType) -> int:
    """The member that needs the cheapest cast."""
    costs: dict[int, list[int]] = {}
    for tag, (_, member) in enumerate(type.variants):
        if member == expr.type:
            costs.setdefault(-1, []).append(tag)
        elif not expr.type.is_union and not member.is_union:
            given = operand(expr)._replace(adapts=False)
            if (cost := implicit_cost(given, member.named_kind)) is not None:
                costs.setdefault(cost, []).append(tag)
    if not costs:
        raise ConversionError(f"cannot cast {expr.type} to {type}: no member takes it")
    if len(best := costs[min(costs)]) > 1:
        hint = "Choose one, with union_value(name := value)."
        raise ConversionError(f"cannot cast {expr.type} to {type}: several members take it", hint=hint)
    return best[0]


def _union(call: Call) -> Expr:
    if not call.args[0].type.is_union:
        raise BindError(f"{call.name} takes a UNION, not {call.args[0].type}")
    return call.args[0]


@rewritten("union_value", "ANY -> ?", about="A UNION of one member: `union_value(name := value)`.")
def _without_name(call: Call) -> Expr:
    raise BindError("union_value takes one argument, with a name", hint="Write union_value(name := value).")


@rewritten("union_tag", "ANY -> ENUM", about="The name of the member that it has.")
def _tag(call: Call) -> Expr:
    type = enum_of(name for name, _ in _union(call).type.variants)
    return _by_member(call.args[0], type, lambda name, _: Literal(type.positions[name], type))


@rewritten(
    "union_extract", "ANY, VARCHAR -> ?", about="A member, also written `u.name`; NULL if it has another."
)
def _extract(call: Call) -> Expr:
    if not isinstance(name := call.args[1], Literal) or name.is_null:
        raise BindError("the member of a UNION must be a constant")
    return struct_field(_union(call), str(name.value))

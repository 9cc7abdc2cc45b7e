"""Making, comparing and casting UNIONs. One is held as a struct: its member's position, then each member."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from oncedb.datatypes.types import BIGINT, NULL, UTINYINT, VARCHAR, SqlType, union_of
from oncedb.errors import ConversionError, UnsupportedError
from oncedb.functions.coercion import implicit_cost, operand
from oncedb.plan.expressions import Call, CastLiteral, Expr, Literal, all_of, any_of, predicate


def _field(union: Expr, position: int) -> Expr:
    return Call("struct_extract_at", (union, Literal(position + 1, BIGINT)), union.type.members[position][1])


def union_value(name: str, value: Expr) -> Expr:
    return _holding(union_of([(name, value.type)]), 0, value)


def _holding(type: SqlType, tag: int, value: Expr) -> Expr:
    fields = [value if at == tag else Literal(None, member) for at, (_, member) in enumerate(type.variants)]
    return Call("row", (Literal(tag, UTINYINT), *fields), type)


def by_member(union: Expr, type: SqlType, result: Callable[[str, Expr], Expr]) -> Expr:
    """`result` of the name and the value of the member that each row has."""
    arms: list[Expr] = []
    for tag, (name, _) in enumerate(union.type.variants):
        arms += (
            predicate("=", _field(union, 0), Literal(tag, UTINYINT)),
            result(name, _field(union, tag + 1)),
        )
    return Call("case", (*arms, Literal(None, type)), type)


def compared(operator: str, unions: Sequence[Expr]) -> Expr:
    """By their members' positions; and if those are the same by their values, which may be NULL."""
    if operator == "in":
        return any_of([compared("=", (unions[0], other)) for other in unions[1:]])
    tags = [_field(union, 0) for union in unions]
    same, by_value = predicate("=", *tags), predicate(operator, *map(_unless_null_member, unions))
    if operator == "=":  # a join can take both as its keys
        return all_of([same, by_value])
    return Call("case", (same, by_value, predicate(operator, *tags)), by_value.type)


def _unless_null_member(union: Expr) -> Expr:
    present = [predicate("is_not_null", _field(union, at)) for at in range(1, len(union.type.members))]
    return Call("case", (any_of(present), union, Literal(None, union.type)), union.type)


def cast(expr: Expr, type: SqlType, coerce: Callable[[Expr, SqlType], Expr]) -> Expr:
    """Where either type is a UNION, or has one within."""
    source = expr.type
    if source == NULL:
        return CastLiteral(None, type)
    if source.is_union and type == VARCHAR:
        null = Literal("NULL", VARCHAR)
        return by_member(expr, type, lambda _, it: Call("coalesce", (coerce(it, type), null), type))
    if not type.is_union or (source.has_union and not source.is_union):
        raise UnsupportedError(f"a cast from {source} to {type} is not supported")
    tags = {member.lower(): tag for tag, (member, _) in enumerate(type.variants)}

    def held(tag: int, value: Expr) -> Expr:
        return _holding(type, tag, coerce(value, type.variants[tag][1]))

    if source.is_union and all(member.lower() in tags for member, _ in source.variants):
        return by_member(expr, type, lambda member, value: held(tags[member.lower()], value))
    return held(_tag_for(expr, type), expr)  # a NULL of some type is still that member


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

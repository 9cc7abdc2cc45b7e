"""The functions of UNION."""

from __future__ import annotations

from oncedb.datatypes.types import enum_of
from oncedb.errors import BindError
from oncedb.functions.nested.structs import struct_field
from oncedb.functions.nested.union_casts import by_member
from oncedb.functions.registry import rewritten
from oncedb.plan.expressions import Call, Expr, Literal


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
    return by_member(call.args[0], type, lambda name, _: Literal(type.positions[name], type))


@rewritten(
    "union_extract", "ANY, VARCHAR -> ?", about="A member, also written `u.name`; NULL if it has another."
)
def _extract(call: Call) -> Expr:
    if not isinstance(name := call.args[1], Literal) or name.is_null:
        raise BindError("the member of a UNION must be a constant")
    return struct_field(_union(call), str(name.value))

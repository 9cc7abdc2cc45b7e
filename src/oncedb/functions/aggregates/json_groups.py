"""The aggregates that make JSON, as `string_agg` of its members."""

from __future__ import annotations

from oncedb.datatypes.types import INTEGER, JSON, VARCHAR
from oncedb.functions.aggregates.basic import AGGREGATES, Primitives, declare_aggregate, null_unless
from oncedb.functions.casts import coerce
from oncedb.functions.resolution import call
from oncedb.plan.expressions import Call, Expr, Literal


def _element(x: Expr) -> Expr:
    return call("coalesce", [coerce(call("to_json", [x]), VARCHAR), Literal("null", VARCHAR)])


def _enclosed(primitive: Primitives, member: Expr, brackets: str) -> Expr:
    members = AGGREGATES["string_agg"].build(primitive, member)
    assert members
    opening, closing = (Literal(bracket, VARCHAR) for bracket in brackets)
    return Call("||", (call("||", [opening, members]), closing), JSON)  # a cast would parse it all again


@declare_aggregate("json_group_array", "A JSON array of the values.")
def _array(primitive: Primitives, x: Expr) -> Expr:
    return _enclosed(primitive, _element(x), "[]")


@declare_aggregate("json_group_object", "A JSON object of the keys and values.")
def _object(primitive: Primitives, key: Expr, x: Expr) -> Expr:
    single = coerce(call("json_object", [coerce(key, VARCHAR), x]), VARCHAR)
    member = call("array_slice", [single, Literal(2, INTEGER), Literal(-2, INTEGER)])
    # A row that FILTER drops may have a NULL key.
    return _enclosed(primitive, null_unless(primitive.filter, member) if primitive.filter else member, "{}")


@declare_aggregate("json_group_structure", "The json_structure that the values share.")
def _structure(primitive: Primitives, x: Expr) -> Expr:
    return call(
        "json_extract",
        [call("json_structure", [_enclosed(primitive, _element(x), "[]")]), Literal(0, INTEGER)],
    )

"""Definitions as JSON, which names them in every process. Decoding trusts nothing."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from xxhash import xxh3_128_hexdigest

from oncedb.columns.datum import from_datums
from oncedb.columns.gathering import to_text
from oncedb.columns.tables import Field, TableRef
from oncedb.datatypes.types import BOOLEAN, Datum, Form, SqlType
from oncedb.errors import Error
from oncedb.functions import implementation, traits_of
from oncedb.learned.summaries.definitions import COUNT, Definition, Leaf, Opaque, Source, leaf_of, leaves_of
from oncedb.learned.summaries.matching import needs
from oncedb.plan.expressions import AggregateCall, Call, Column, Expr, Literal, SortKey
from oncedb.storage.catalog.json_form import decode_type, encode_type
from oncedb.storage.contents import is_well_formed
from oncedb.version import __version__


def name_of(definition: Definition | Opaque) -> str:
    """The same for any order of the conditions, and of the keys and states of groups."""
    if isinstance(definition, Opaque):
        return digest(definition.digest)
    raw = encode(definition)
    for part in ("filters", "keys", "calls") if definition.calls else ("filters",):
        raw[part] = _sorted(raw[part])
    return digest(raw)


def digest(raw: object) -> str:
    """A release may give a function another meaning, so it has summaries of its own."""
    return xxh3_128_hexdigest(json.dumps([__version__, raw]).encode())


def encode(definition: Definition | Opaque) -> dict[str, Any]:
    if isinstance(definition, Opaque):
        fields = [[field.name, _type(field.type)] for field in definition.fields]
        read, leaves = _sorted(map(encode_expr, definition.read)), list(map(encode_leaf, definition.leaves))
        return {"digest": definition.digest, "read": read, "leaves": leaves, "fields": fields}
    return {
        "source": encode_source(definition.source),
        "filters": list(map(encode_expr, definition.filters)),
        "keys": list(map(encode_expr, definition.keys)),
        "calls": None if definition.calls is None else list(map(encode_call, definition.calls)),
    }


def encode_source(source: Source) -> list[object]:
    lookups = [[encode_leaf(leaf), list(map(encode_expr, on))] for leaf, on in source.lookups]
    return [_sorted(map(encode_leaf, source.inner)), _sorted(map(encode_expr, source.joins)), lookups]


def encode_leaf(leaf: Leaf) -> list[object]:
    return [leaf.table.name if leaf.is_stored else [ascii(leaf.table)], leaf.instance]


def encode_call(call: AggregateCall) -> list[object]:
    order = [[encode_expr(key.expr), key.descending, key.nulls_first] for key in call.order]
    args, filter = list(map(encode_expr, call.args)), call.filter and encode_expr(call.filter)
    return [call.name, _type(call.type), args, call.distinct, filter, order]


def encode_expr(expr: Expr) -> list[object]:
    if isinstance(expr, Column):
        return ["column", _type(expr.type), expr.label, encode_leaf(leaf_of(expr))]
    if isinstance(expr, Call):
        return ["call", _type(expr.type), expr.name, list(map(encode_expr, expr.args))]
    assert isinstance(expr, Literal)
    return ["literal", _type(expr.type), [expr.value.hex()] if isinstance(expr.value, bytes) else expr.value]


def _type(type: SqlType) -> list[object]:
    return [type.zone, *encode_type(type), *[ascii(type)] * any(each.zone for _, each in type.members)]


def _sorted(raws: Iterable[object]) -> list[object]:
    return sorted(raws, key=json.dumps)


def decode(raw: Any) -> Definition | Opaque:
    if "digest" not in raw:
        summary = decode_question(raw)
        calls = summary.calls
        needed = {state for call in calls or () for state in (needs(call) or ((), ()))[1]}
        _require(calls is None or (calls[0] == COUNT and needed == set(calls) and len(needed) == len(calls)))
        return summary
    read = frozenset(column for each in raw["read"] if isinstance(column := decode_expr(each), Column))
    leaves = tuple(map(decode_leaf, raw["leaves"]))
    _require(leaves_of(read) <= set(leaves))
    return Opaque(
        str(raw["digest"]), read, leaves, tuple(Field(str(n), _decoded_type(t)) for n, t in raw["fields"])
    )


def decode_question(raw: Any) -> Definition:
    inner, joins, lookups = raw["source"]
    source = Source(
        frozenset(map(decode_leaf, inner)),
        frozenset(_conditions(joins)),
        tuple((decode_leaf(leaf), _conditions(on)) for leaf, on in lookups),
    )
    calls = None if raw["calls"] is None else tuple(map(decode_call, raw["calls"]))
    definition = Definition(source, _conditions(raw["filters"]), tuple(map(decode_expr, raw["keys"])), calls)
    _require(source.inner and definition.columns)
    return definition


def decode_leaf(raw: Any) -> Leaf:
    name, instance = raw
    _require(isinstance(name, str) and type(instance) is int)
    return Leaf(TableRef("stored", name), instance)


def decode_call(raw: Any) -> AggregateCall:
    name, type, args, distinct, filter, order = raw
    keys = tuple(
        SortKey(decode_expr(expr), bool(descending), bool(first)) for expr, descending, first in order
    )
    [filter] = _conditions([filter]) if filter else [None]
    call = AggregateCall(
        name, tuple(map(decode_expr, args)), _decoded_type(type), bool(distinct), filter, keys
    )
    _require(needs(call))
    return call


def decode_expr(raw: Any) -> Expr:
    kind, type = raw[0], _decoded_type(raw[1])
    if kind == "column":
        return decode_leaf(raw[3]).column(str(raw[2]), type)
    if kind == "literal":
        return Literal(_datum(raw[2], type), type)
    call = Call(str(raw[2]), tuple(map(decode_expr, raw[3])), type)
    try:
        _require(traits_of(call).lazy or traits_of(call).binds or implementation(call))
    except Error as error:
        raise ValueError(error.message) from None
    return call


def _conditions(raws: Iterable[object]) -> tuple[Expr, ...]:
    exprs = tuple(map(decode_expr, raws))
    _require(all(expr.type == BOOLEAN for expr in exprs))
    return exprs


def _datum(raw: Any, type: SqlType) -> Datum:
    value: Datum = bytes.fromhex(raw[0]) if isinstance(raw, list) else raw
    expected = {Form.TEXT: str | bytes, Form.FLOAT: float}.get(type.form, int)
    _require(value is None or isinstance(value, expected))
    if isinstance(value, int) and type.is_ordinal:
        _require(type.bounds[0] <= value <= type.bounds[1])
    if isinstance(value, bytes):
        _require(is_well_formed(to_text(from_datums([value], type))))
    return value


def _decoded_type(raw: Any) -> SqlType:
    zone, *rest = raw
    return replace(decode_type(*rest), zone=str(zone))


def _require(condition: object) -> None:
    if not condition:
        raise ValueError("a malformed definition")

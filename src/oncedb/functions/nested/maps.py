"""Maps, each of which is held as the list of its entries."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from oncedb.codegen import Bytes, Code, SqlValue, cells
from oncedb.columns import nested
from oncedb.columns.gathering import take
from oncedb.columns.vectors import Flat
from oncedb.datatypes.types import HUGEINT, NULL, UBIGINT, Kind, list_of, map_of, struct_of
from oncedb.errors import BindError, InvalidInputError
from oncedb.functions import resolution
from oncedb.functions.batches import by_vector, only_where, plain, present
from oncedb.functions.casts import coerce
from oncedb.functions.coercion import Operand, common_type, operand
from oncedb.functions.nested import lambdas
from oncedb.functions.nested.equality import respelled
from oncedb.functions.nested.list_rules import checked, key_numbers, maps_of
from oncedb.functions.nested.structs import field_at, pack_struct, unless_null
from oncedb.functions.registry import Values, declare, emitted, rewritten, typing_only
from oncedb.functions.text.collations import collating
from oncedb.plan.expressions import Call, Expr, Literal

VALUE, CONTAINS = SEARCHES = "map_extract_value", "map_contains"
_OWN_DEPTH = -1  # of a lambda that the user did not write, so that its variables hide none of the user's


def _bind_map(call: Call) -> Expr:
    if not call.args:
        return Literal(b"", map_of(NULL, NULL))
    return Call(call.name, call.args, map_of(*(arg.type.element for arg in call.args)))


@by_vector(
    "map",
    "-> MAP",
    "LIST, LIST -> MAP",
    bind=_bind_map,
    can_raise=True,
    about="A map of those keys and values, also written `MAP {k: v}`. No key may be NULL or repeated.",
)
def _map(call: Call, *lists: Values) -> Values:
    (offsets, keys), (others, values) = (nested.elements(only_where(each, present(*lists))) for each in lists)
    if (offsets != others).any():
        raise InvalidInputError("a map needs as many values as keys")
    return checked(maps_of(call.type, offsets, keys, values), call.type)


@rewritten("map_from_entries", "LIST -> MAP", about="A map from structs of a key and a value.")
def _from_entries(call: Call) -> Expr:
    (entries,) = call.args
    if entries.type.element == NULL:
        return coerce(coerce(entries, map_of(NULL, NULL).as_list), map_of(NULL, NULL))
    if (entry := entries.type.element).kind is not Kind.STRUCT or len(entry.members) != 2:
        raise BindError(f"map_from_entries takes a list of structs of two fields, not {entries.type}")
    fields = [type for _, type in entry.members]
    return coerce(coerce(entries, list_of(struct_of(("", type) for type in fields))), map_of(*fields))


def _entries(maps: Expr) -> Expr:
    return coerce(maps, maps.type.as_list)


declare(
    "map_entries", "MAP -> LIST", bind=lambda call: _entries(call.args[0]), about="Structs of key and value."
)


@rewritten("map_keys", "MAP -> LIST", about="The keys.")
@rewritten("map_values", "MAP -> LIST", about="The values.")
def _side(call: Call) -> Expr:
    side = int(call.name == "map_values")
    return lambdas.transform(_entries(call.args[0]), lambda given: field_at(given[0], side), None, _OWN_DEPTH)


@rewritten("cardinality", "MAP -> UBIGINT", "LIST -> UBIGINT", about="The number of entries or elements.")
def _cardinality(call: Call) -> Expr:
    return coerce(resolution.call("length", [_entries(call.args[0])]), UBIGINT)


@typing_only
def _bind_search(call: Call) -> Call:
    maps, key = call.args
    own = maps.type.key
    type = common_type((Operand(own), operand(key)), comparing=True)
    if type != own and not (own.is_integer and type.is_integer and HUGEINT not in (own, type)):
        maps = coerce(maps, map_of(type, maps.type.value).as_list)
    return Call(call.name, (maps, coerce(key, type)), maps.type.value if call.name == VALUE else call.type)


@emitted(
    VALUE,
    "MAP, ANY -> ?",
    bind=_bind_search,
    strict=False,
    about="A key's value, or NULL. Also written `m[k]` or `m.k`.",
)
@emitted(CONTAINS, "MAP, ANY -> BOOLEAN", bind=_bind_search, about="Whether it has a key. Also `k IN m`.")
def _search(code: Code, call: Call, args: Sequence[SqlValue]) -> SqlValue:
    maps, sought = args
    type, entries, done = call.args[0].type, maps.only_if(sought.valid).or_zero(), code.junction()
    assert isinstance(entries, Bytes)
    with cells.each_cell(entries, type.element) as entry:
        key = cells.first_cell(cells.payload(entry), type.key)
        with code.when(sought.equals(cells.read(key, type.key))):
            done.arrive(cells.payload(entry).slice(key.length), code.bool(True))
    cell, found = done.finish_all(SqlValue.null(code, type).data, code.bool(False))
    if call.name == CONTAINS:
        return SqlValue(call.type, found, maps.valid & sought.valid)
    return cells.read(cell, call.type).only_if(found)


declare("list_extract", "MAP, ANY -> ?", bind=typing_only(lambda call: resolution.call(VALUE, call.args)))
declare("contains", "MAP, ANY -> BOOLEAN", bind=lambda call: resolution.call(CONTAINS, call.args))


@rewritten("map_extract element_at", "MAP, ANY -> LIST", about="A list of a key's value, or an empty one.")
def _extract(call: Call) -> Expr:
    found = resolution.call("list_value", [resolution.call(VALUE, call.args)])
    with collating(None):  # a key is taken out by its bytes
        branches = resolution.call(CONTAINS, call.args), found, Literal(b"", found.type)
    return unless_null(call.args[0], resolution.call("case", branches))


@rewritten("map_contains_value", "MAP, ANY -> BOOLEAN", about="Whether it has a value.")
def _contains_value(call: Call) -> Expr:
    return resolution.call("list_contains", (resolution.call("map_values", call.args[:1]), call.args[1]))


@rewritten("map_contains_entry", "MAP, ANY, ANY -> BOOLEAN", about="Whether it has a key with that value.")
def _contains_entry(call: Call) -> Expr:
    maps, *entry = call.args
    return resolution.call("list_contains", (_entries(maps), pack_struct(("key", "value"), entry)))


def _bind_concat(call: Call) -> Call:
    maps = tuple(resolution.unify(call.args))
    return Call(call.name, maps, maps[0].type)


@by_vector(
    "map_concat",
    "MAP, MAP... -> MAP",
    bind=_bind_concat,
    strict=False,
    about="The entries of them all; a repeated key has its last value. Skips NULLs.",
)
def _concat(call: Call, *maps: Values) -> Values:
    starts, inner = nested.elements(nested.structs(list_of(call.type), maps, len(maps[0])))
    bounds, entries = nested.split(inner)
    offsets = bounds[starts]
    keys = key_numbers(offsets, respelled(nested.fields(nested.decode(entries, call.type.element))[0]))
    first, from_end = (np.unique(each, return_index=True)[1] for each in (keys, keys[::-1]))
    kept = nested.pick(entries, (len(keys) - 1 - from_end)[first.argsort()])
    valid = np.logical_or.reduce(list(map(present, maps)))
    return nested.join(call.type, np.sort(first).searchsorted(offsets), kept, valid)


@by_vector(
    "list_histogram",
    "LIST -> MAP",
    bind=lambda call: Call(call.name, call.args, map_of(call.args[0].type.element, UBIGINT)),
    about="A map from each element, in order, to how often it occurs.",
)
def _histogram(call: Call, lists: Values) -> Values:
    offsets, elements = nested.elements(lists)
    known = np.flatnonzero(present(elements))
    offsets, elements = known.searchsorted(offsets), plain(take(elements, known))
    _, first, counts = np.unique(key_numbers(offsets, elements), return_index=True, return_counts=True)
    offsets = np.sort(first).searchsorted(offsets)
    keys = plain(take(elements, first))
    return maps_of(call.type, offsets, keys, Flat(UBIGINT, counts), np.diff(offsets) > 0)

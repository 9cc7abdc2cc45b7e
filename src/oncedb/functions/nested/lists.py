"""Making lists, taking them apart, and searching them. Most work on cells, without decoding an element."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from oncedb.columns import nested
from oncedb.columns.arrow import to_arrow
from oncedb.columns.gathering import to_text
from oncedb.columns.nested import Members
from oncedb.columns.vectors import Array, Flat, Text
from oncedb.datatypes.types import BIGINT, BOOLEAN, NULL, VARCHAR, list_of
from oncedb.errors import BindError, InvalidInputError
from oncedb.functions import resolution
from oncedb.functions.arithmetic import like_first_argument
from oncedb.functions.batches import (
    by_batch,
    by_vector,
    data_of,
    numbers,
    only_where,
    present,
    spread,
)
from oncedb.functions.casts import coerce
from oncedb.functions.coercion import Operand, common_type, operand
from oncedb.functions.nested.equality import comparable, key_vector, ranks_of, row_keys
from oncedb.functions.nested.structs import pack_members, packed
from oncedb.functions.registry import Values, declare, rewritten
from oncedb.loading import pc
from oncedb.plan.expressions import Call, CastLiteral, Expr, Literal

_FAR = 2**61  # beyond any list, and safe to add to


def _bind_value(call: Call) -> Expr:
    elements = resolution.unify(call.args)
    return packed(call.name, elements, list_of(elements[0].type if elements else NULL))


by_batch(
    "list_value list_pack",
    "-> LIST",
    "ANY... -> LIST",
    bind=_bind_value,
    strict=False,
    about="A list of the arguments, also written `[a, b]`.",
)(pack_members)


def _like_an_element(call: Call) -> Call:
    return Call(call.name, call.args, call.args[0].type.element)


def positions_of(vector: Values) -> Array:
    return data_of(vector).astype(np.int64).clip(-_FAR, _FAR)


def steps_within(lengths: Array) -> Array:
    """0, 1, 2, ... up to each length in turn."""
    offsets = nested.offsets_of(lengths)
    steps: Array = np.arange(offsets[-1]) - offsets[:-1].repeat(lengths)
    return steps


def _runs(call: Call, cells: Text, first: Array, lengths: Array, step: Array) -> Text:
    """Lists of `lengths` cells each, from `first` onward."""
    positions = first.repeat(lengths) + steps_within(lengths) * step.repeat(lengths)
    return nested.join(call.type, nested.offsets_of(lengths), nested.pick(cells, positions))


def keeping(call: Call, members: Members, kept: Array) -> Text:
    """The lists with just those cells."""
    offsets = nested.offsets_of(kept)[members.offsets]
    return nested.join(call.type, offsets, nested.pick(members.cells, np.flatnonzero(kept)))


def count_per_row(members: Members, flags: Array) -> Array:
    return np.diff(nested.offsets_of(flags)[members.offsets])


@by_vector("length", "LIST -> BIGINT")
@by_vector("array_length", "LIST -> BIGINT", about="The number of elements.")
def _length(call: Call, lists: Values) -> Values:
    return Flat(BIGINT, nested.split(lists).lengths)


@rewritten("array_length", "LIST, BIGINT -> BIGINT")
def _length_in_dimension(call: Call) -> Expr:
    if not (isinstance(dimension := call.args[1], Literal) and dimension.value == 1):
        raise BindError("array_length measures only the first dimension")
    return resolution.call("length", call.args[:1])


def located(members: Members, index: Array, owners: Array | int) -> tuple[Array, Array]:
    """Which cell an index into the list in row `owners` means, and whether there is one."""
    lengths = members.lengths[owners]
    within = np.where(index < 0, lengths + index, index - 1)
    return members.offsets[owners] + within, (within >= 0) & (within < lengths)


@by_batch(
    "list_extract list_element array_extract",
    "LIST, BIGINT -> ?",
    bind=_like_an_element,
    about="The nth element or character, from the end if negative; also written `x[n]`.",
)
def _extract(call: Call, args: Sequence[Values], rows: int) -> Values:
    members, index = nested.split(args[0]), positions_of(spread(args[1], rows))
    positions, found = located(members, index, np.arange(rows) if len(args[0]) > 1 else 0)
    return nested.decode(nested.pick(members.cells, positions, found), call.type)


@rewritten("list_extract", "VARCHAR, BIGINT -> VARCHAR")
def _extract_character(call: Call) -> Expr:
    return resolution.call("substring", (*call.args, Literal(1, BIGINT)))


@by_vector(
    "list_slice array_slice",
    "LIST, BIGINT, BIGINT -> LIST",
    "LIST, BIGINT, BIGINT, BIGINT -> LIST",
    bind=like_first_argument,
    can_raise=True,
    about="From one position through another, in steps; also written `x[a:b]` or `x[a:b:step]`.",
)
def _slice(call: Call, lists: Values, begin: Values, end: Values, stride: Values | None = None) -> Values:
    members = nested.split(lists)
    lengths, step = members.lengths, np.ones(len(lists), np.int64)
    if stride is not None:
        step = positions_of(stride)
    low, high = np.where(
        step >= 0, (positions_of(begin), positions_of(end)), (positions_of(end), positions_of(begin))
    )
    low = np.where(low < 0, lengths + low, low - 1).clip(0, lengths)
    high = np.where(high < 0, lengths + high + 1, high).clip(low, lengths)
    if stride is not None and ((step == 0) & (low < high) & present(begin, end, stride)).any():
        raise InvalidInputError("the step of a slice cannot be 0")
    first = members.offsets[:-1] + np.where(step > 0, low, high - 1)
    return _runs(call, members.cells, first, -((low - high) // abs(step).clip(1)), step)


def _slicing(names: str, about: str, *bounds: int) -> None:
    @rewritten(names, "LIST -> ?", about=about)
    def bind(call: Call) -> Expr:
        return resolution.call("list_slice", (*call.args, *(Literal(bound, BIGINT) for bound in bounds)))


_slicing("list_reverse array_reverse", "The elements backward.", -1, 1, -1)
_slicing("array_pop_front", "All but the first element.", 2, -1)
_slicing("array_pop_back", "All but the last element.", 1, -2)


@rewritten("+", "LIST, LIST -> ?")
@rewritten("list_concat list_cat array_concat array_cat", "ANY... -> ?", about="Lists joined; skips NULLs.")
def _concat(call: Call) -> Expr:
    if not all(arg.type.is_list or arg.type == NULL for arg in call.args):
        raise BindError(f"list_concat takes lists, not {', '.join(str(arg.type) for arg in call.args)}")
    if all(arg.type == NULL for arg in call.args):
        return Literal(None, NULL)
    return resolution.call("concat", call.args)


@rewritten("list_append array_append array_push_back", "LIST, ANY -> ?", about="With one more at the end.")
@rewritten("array_push_front", "LIST, ANY -> ?", about="With one more element at the start.")
def _append(call: Call) -> Expr:
    parts = call.args[0], resolution.call("list_value", call.args[1:])
    return resolution.call("concat", parts if call.name == "list_append" else parts[::-1])


@rewritten("list_prepend array_prepend", "ANY, LIST -> ?", about="An element, and then those of a list.")
def _prepend(call: Call) -> Expr:
    return resolution.call("array_push_front", call.args[::-1])


def _bind_flatten(call: Call) -> Expr:
    (lists,) = call.args
    if not (lists.type.element.is_list or lists.type.element == NULL):
        raise BindError(f"flatten takes a list of lists, not {lists.type}")
    type = list_of(NULL) if lists.type.element == NULL else lists.type.element.as_list
    return Call(call.name, (coerce(lists, list_of(type)),), type)


@by_vector("flatten", "LIST -> ?", bind=_bind_flatten, about="The elements of a list's lists.")
def _flatten(call: Call, lists: Values) -> Values:
    offsets, inner = nested.elements(lists)
    assert isinstance(inner, Text)
    return Text(call.type, inner.offsets[offsets], inner.data)


def _bind_selection(call: Call) -> Call:
    wanted = list_of(BIGINT if call.name == "list_select" else BOOLEAN)
    return Call(call.name, (call.args[0], coerce(call.args[1], wanted)), call.args[0].type)


_SELECTION = {"bind": _bind_selection, "can_raise": True}


@by_vector(
    "list_select array_select", "LIST, LIST -> ?", **_SELECTION, about="The elements at those positions."
)
@by_vector(
    "list_where array_where", "LIST, LIST -> ?", **_SELECTION, about="Those beside which a mask is true."
)
def _select(call: Call, lists: Values, selection: Values) -> Values:
    members, (offsets, choices) = nested.split(lists), nested.elements(only_where(selection, present(lists)))
    if choices.valid is not None:
        raise InvalidInputError(f"the second list of {call.name} cannot hold NULL")
    index, owners = positions_of(choices), Members(offsets, members.cells).owners
    if call.name == "list_where":
        index, owners = steps_within(np.diff(offsets))[index > 0] + 1, owners[index > 0]
        offsets = nested.offsets_of(data_of(choices))[offsets]
    positions, found = located(members, index, owners)
    return nested.join(call.type, offsets, nested.pick(members.cells, positions, found & (index > 0)))


def _bind_search(call: Call) -> Call:
    lists, value = call.args
    type = common_type((Operand(lists.type.element), operand(value)), comparing=True)
    return Call(
        call.name, (comparable(coerce(lists, list_of(type))), comparable(coerce(value, type))), call.type
    )


@by_batch(
    "list_position list_indexof array_position array_indexof",
    "LIST, ANY -> INTEGER",
    bind=_bind_search,
    strict=False,
    about="Where an element first occurs, or NULL.",
)
def _position(call: Call, args: Sequence[Values], rows: int) -> Values:
    members, wanted = nested.split(args[0]), nested.encode(args[1])
    if len(args[0]) == 1:
        found = pc.index_in(to_arrow(wanted), to_arrow(members.cells))
        positions = (numbers(found, BIGINT) + 1) * numbers(found.is_valid(), BIGINT)
    else:
        owners = members.owners
        beside = to_arrow(wanted)[0] if len(wanted) == 1 else to_arrow(nested.pick(wanted, owners))
        hits = np.flatnonzero(numbers(pc.equal(to_arrow(members.cells), beside), BIGINT))
        holders, first = np.unique(owners[hits], return_index=True)
        positions = np.zeros(rows, np.int64)
        positions[holders] = hits[first] - members.offsets[holders] + 1
    return spread(only_where(Flat(call.type, positions), positions > 0), rows)


@by_batch(
    "list_contains list_has array_contains array_has",
    "LIST, ANY -> BOOLEAN",
    bind=_bind_search,
    strict=False,
    about="Whether a list has an element; also written `x IN list`.",
)
def _contains(call: Call, args: Sequence[Values], rows: int) -> Values:
    found = present(_position(Call(call.name, call.args, BIGINT), args, rows))
    lists = to_text(args[0])
    known = present(lists) & (present(args[1]) | (np.diff(lists.offsets) == 0))
    return only_where(Flat(call.type, found.view(np.int8)), known)


declare("contains", "LIST, ANY -> BOOLEAN", bind=lambda call: resolution.call("list_contains", call.args))


def _bind_pair(call: Call) -> Call:
    args = tuple(resolution.unify(call.args, comparing=True))
    if call.type == NULL:
        return Call(call.name, args, args[0].type)
    return Call(call.name, tuple(map(comparable, args)), call.type)


_PAIR_TEST = "LIST, LIST -> BOOLEAN"


@by_vector(
    "list_has_any array_has_any &&", _PAIR_TEST, bind=_bind_pair, about="Whether they share an element."
)
@by_vector(
    "list_has_all array_has_all @>", _PAIR_TEST, bind=_bind_pair, about="Whether it has all the second's."
)
def _has(call: Call, haystacks: Values, needles: Values) -> Values:
    wanted = nested.split(needles)
    sought, held = row_keys(wanted, nested.split(haystacks))
    found, known = np.isin(sought, held), ~nested.is_null(wanted.cells)
    if call.name == "list_has_any":
        return Flat(call.type, (count_per_row(wanted, found & known) > 0).view(np.int8))
    return Flat(call.type, (count_per_row(wanted, ~found & known) == 0).view(np.int8))


@rewritten("<@", _PAIR_TEST, about="Whether the second list has all the elements of the first.")
def _is_within(call: Call) -> Expr:
    return resolution.call("list_has_all", call.args[::-1])


def _first_occurrences(members: Members, keys: Array) -> Array:
    first = np.zeros(len(keys), np.bool_)
    first[np.unique(keys, return_index=True)[1]] = True
    return first & ~nested.is_null(members.cells)


@by_vector(
    "list_distinct array_distinct", "LIST -> ?", bind=like_first_argument, about="Without repeats or NULLs."
)
@by_vector("list_unique array_unique", "LIST -> UBIGINT", about="The number of distinct elements.")
def _distinct(call: Call, lists: Values) -> Values:
    members = nested.split(lists)
    kept = _first_occurrences(members, *row_keys(members))
    return (
        keeping(call, members, kept) if call.type.is_nested else Flat(call.type, count_per_row(members, kept))
    )


@by_vector(
    "list_intersect array_intersect",
    "LIST, LIST -> ?",
    bind=_bind_pair,
    strict=False,
    about="The distinct shared elements.",
)
def _intersect(call: Call, left: Values, right: Values) -> Values:
    members = nested.split(left)
    own, others = row_keys(members, nested.split(right))
    return only_where(
        keeping(call, members, _first_occurrences(members, own) & np.isin(own, others)), present(left)
    )


def _option(expr: Expr, *allowed: str) -> Literal:
    word = " ".join(str(expr.value).upper().split()) if isinstance(expr, Literal) else None
    if word not in allowed:
        raise BindError(f"the order of a list must be the constant '{allowed[0]}' or '{allowed[1]}'")
    return CastLiteral(word, VARCHAR)


def _bind_sort(call: Call) -> Call:
    lists, *given = call.args
    order, nulls = given + [Literal(word, VARCHAR) for word in ("ASC", "NULLS LAST")[len(given) :]]
    return Call(
        call.name,
        (lists, _option(order, "ASC", "DESC"), _option(nulls, "NULLS FIRST", "NULLS LAST")),
        lists.type,
    )


@by_vector(
    "list_sort array_sort",
    "LIST -> ?",
    "LIST, VARCHAR -> ?",
    "LIST, VARCHAR, VARCHAR -> ?",
    bind=_bind_sort,
    about="In order: 'ASC' or 'DESC', then 'NULLS LAST' or 'NULLS FIRST'.",
)
def _sort(call: Call, lists: Values, *options: Values) -> Values:
    members = nested.split(lists)
    return nested.join(call.type, members.offsets, nested.pick(members.cells, _order(call, lists, members)))


@by_vector(
    "list_grade_up array_grade_up grade_up",
    "LIST -> BIGINT[]",
    "LIST, VARCHAR -> BIGINT[]",
    "LIST, VARCHAR, VARCHAR -> BIGINT[]",
    bind=lambda call: Call(call.name, _bind_sort(call).args, call.type),
    about="The elements' positions, in the order that `list_sort` would put them in.",
)
def _grade_up(call: Call, lists: Values, *options: Values) -> Values:
    members = nested.split(lists)
    positions = _order(call, lists, members) - members.offsets[members.owners] + 1
    return nested.lists(members.offsets, Flat(BIGINT, positions.astype(np.int64)))


def _order(call: Call, lists: Values, members: Members) -> Array:
    words = {arg.value for arg in call.args[1:] if isinstance(arg, Literal)}
    compared = members if (equal := key_vector(lists)) is lists else nested.split(equal)
    ranks, nulls = ranks_of(compared.cells), nested.is_null(members.cells)
    keys = -ranks if "DESC" in words else ranks, ~nulls if "NULLS FIRST" in words else nulls, members.owners
    return np.lexsort(keys)


@rewritten("list_reverse_sort array_reverse_sort", "LIST -> ?", "LIST, VARCHAR -> ?", about="Descending.")
def _reverse_sort(call: Call) -> Expr:
    return resolution.call("list_sort", (call.args[0], Literal("DESC", VARCHAR), *call.args[1:]))

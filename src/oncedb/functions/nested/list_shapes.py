"""Lists side by side: zipped, brought to one length, or compared as vectors."""

from __future__ import annotations

import numpy as np

from oncedb.columns import nested
from oncedb.columns.gathering import concat_text
from oncedb.columns.nested import Members
from oncedb.columns.vectors import Array, Flat
from oncedb.datatypes.types import BOOLEAN, DOUBLE, NULL, list_of, struct_of
from oncedb.errors import BindError, InvalidInputError, OutOfRangeError
from oncedb.functions import resolution, room
from oncedb.functions.batches import by_vector, data_of, only_where, present
from oncedb.functions.casts import coerce
from oncedb.functions.nested.lists import located, positions_of, steps_within
from oncedb.functions.nested.series import MOST_ELEMENTS
from oncedb.functions.registry import Values, rewritten
from oncedb.plan.expressions import FALSE, Call, Expr, Literal


def _slots(members: Members, lengths: Array) -> tuple[Array, Array]:
    """For lists of those lengths: the cell that each place would have, and whether the list is that long."""
    return located(members, steps_within(lengths) + 1, np.arange(len(lengths)).repeat(lengths))


def _bind_zip(call: Call) -> Call:
    *lists, cut = call.args if call.args[-1].type == BOOLEAN else (*call.args, FALSE)
    lists = [coerce(arg, list_of(NULL)) if arg.type == NULL else arg for arg in lists]
    if not lists or not all(arg.type.is_list for arg in lists):
        raise BindError("list_zip takes one or more lists")
    return Call(call.name, (*lists, cut), list_of(struct_of(("", arg.type.element) for arg in lists)))


@by_vector(
    "list_zip array_zip",
    "ANY... -> LIST",
    bind=_bind_zip,
    strict=False,
    about="A struct for each position, up to the longest list; after a last `true`, up to the shortest.",
)
def _zip(call: Call, *args: Values) -> Values:
    sides = [nested.split(lists) for lists in args[:-1]]
    each = np.array([side.lengths for side in sides])
    lengths = np.where(data_of(args[-1]), each.min(axis=0), each.max(axis=0))
    fields = [
        nested.decode(nested.pick(side.cells, *_slots(side, lengths)), type)
        for side, (_, type) in zip(sides, call.type.element.members, strict=True)
    ]
    return nested.lists(
        nested.offsets_of(lengths), nested.structs(call.type.element, fields, int(lengths.sum()))
    )


def _bind_resize(call: Call) -> Call:
    lists, length, filler = (*call.args, Literal(None, NULL))[:3]
    return Call(call.name, (lists, length, coerce(filler, lists.type.element)), lists.type)


@by_vector(
    "list_resize array_resize",
    "LIST, BIGINT -> LIST",
    "LIST, BIGINT, ANY -> LIST",
    bind=_bind_resize,
    strict=False,
    can_raise=True,
    about="Cut to a length, or filled to it with a value (NULL).",
)
def _resize(call: Call, lists: Values, length: Values, filler: Values) -> Values:
    members, lengths = nested.split(lists), positions_of(length)
    if lengths.min() < 0 or (lengths := lengths * present(lists)).sum(dtype=np.float64) > MOST_ELEMENTS:
        raise OutOfRangeError(f"list_resize makes from 0 to {MOST_ELEMENTS:,} elements at once")
    room.claim_elements(lengths.sum())
    positions, found = _slots(members, lengths)
    fillers = len(members.cells) + np.arange(len(lists)).repeat(lengths)
    cells = nested.pick(
        concat_text([members.cells, nested.encode(filler)]), np.where(found, positions, fillers)
    )
    return nested.join(call.type, nested.offsets_of(lengths), cells, lists.valid)


def _bind_vectors(call: Call) -> Call:
    return Call(call.name, tuple(coerce(arg, list_of(DOUBLE)) for arg in call.args), call.type)


_VECTORS = "LIST, LIST -> DOUBLE"
_OPTIONS = {"bind": _bind_vectors, "can_raise": True}


@by_vector("list_inner_product list_dot_product", _VECTORS, **_OPTIONS, about="The sum of the products.")
@by_vector("list_distance <->", _VECTORS, **_OPTIONS, about="The Euclidean distance.")
@by_vector("list_cosine_similarity", _VECTORS, **_OPTIONS, about="The cosine of the angle between them.")
def _compare(call: Call, left: Values, right: Values) -> Values:
    (offsets, a), (others, b) = (
        nested.elements(only_where(side, present(left, right))) for side in (left, right)
    )
    if (offsets != others).any() or a.valid is not None or b.valid is not None:
        raise InvalidInputError(f"{call.name} needs lists of one length, without NULLs")
    x, y, lengths = data_of(a), data_of(b), np.diff(offsets)

    def total(terms: Array) -> Array:
        return np.bincount(np.arange(len(left)).repeat(lengths), terms, len(left)).astype(np.float64)

    with np.errstate(all="ignore"):
        if call.name == "list_cosine_similarity":
            cosines = (total(x * y) / np.sqrt(total(x * x) * total(y * y))).clip(-1, 1)
            return only_where(Flat(DOUBLE, np.nan_to_num(cosines, nan=-1.0)), lengths > 0)
        return Flat(DOUBLE, np.sqrt(total((x - y) ** 2)) if call.name == "list_distance" else total(x * y))


@rewritten("list_cosine_distance <=>", _VECTORS, about="1 less the cosine similarity.")
def _cosine_distance(call: Call) -> Expr:
    return resolution.call("-", (Literal(1.0, DOUBLE), resolution.call("list_cosine_similarity", call.args)))

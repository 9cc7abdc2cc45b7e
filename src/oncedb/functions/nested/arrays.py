"""Arrays, which are lists of a fixed size, and the distances between them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from oncedb.codegen import Bool, Bytes, Code, Float, Int, SqlValue
from oncedb.codegen.cells import read_flat
from oncedb.columns import nested
from oncedb.columns.vectors import Flat
from oncedb.datatypes.type_names import array_type
from oncedb.datatypes.types import DOUBLE, FLOAT, NULL, Form
from oncedb.errors import BindError, InvalidInputError
from oncedb.functions import resolution
from oncedb.functions.batches import by_vector, data_of, only_where, present
from oncedb.functions.casts import coerce
from oncedb.functions.nested.structs import packed
from oncedb.functions.registry import Values, emitted, rewritten, typing_only
from oncedb.plan.expressions import Call, Expr, Literal

_DISTANCE, _PRODUCT, _COSINE = MEASURES = "array_distance", "array_inner_product", "array_cosine_similarity"
_PAIR = "ARRAY, ARRAY -> ?"


@rewritten("array_value", "ANY... -> ARRAY", about="An array of the arguments.")
def _value(call: Call) -> Expr:
    elements = resolution.unify(call.args)
    return packed("list_value", elements, array_type(elements[0].type, len(elements)))


def _bind_pair(call: Call) -> Call:
    """It gives an element's type. A bare NULL is taken for an array like the other."""
    given = [arg.type for arg in call.args if arg.type.size or arg.type.element != NULL]
    elements = [type.element for type in given]
    if not any(type.form is Form.FLOAT for type in elements) or not all(type.is_numeric for type in elements):
        raise BindError(f"{call.name} takes arrays of FLOAT or DOUBLE", hint="Cast them, as in x::FLOAT[3].")
    if given[0].size != given[-1].size:
        raise BindError(f"{call.name} takes arrays of one size, not {given[0]} and {given[1]}")
    type = array_type(DOUBLE if DOUBLE in elements else FLOAT, given[0].size)
    return Call(call.name, tuple(coerce(arg, type) for arg in call.args), type.element)


typing_only(_bind_pair)


class Numbers(NamedTuple):
    """One row's array, in generated code."""

    valid: Bool
    is_whole: Bool  # if not, it has a NULL or is damaged, and must not be read
    at: Callable[[Int], SqlValue]


def in_cells(array: SqlValue) -> Numbers:
    cells, type = array.data, array.type.element
    assert isinstance(cells, Bytes)
    width = nested.flat_length(type)
    return Numbers(
        array.valid,
        cells.length.equals(array.type.size * width),
        lambda index: read_flat(cells.slice(index * width, array.code.int(width)), type),
    )


def measure(code: Code, call: Call, left: Numbers, right: Numbers) -> SqlValue:
    """The sums are taken in order, and in the precision of the elements."""
    valid, bits = left.valid & right.valid, 32 if call.type == FLOAT else 64
    both, lefts, rights = (code.variable(code.float(0.0, bits)) for _ in range(3))
    problem = f"the arrays of {call.name} cannot hold NULL"
    with code.when(valid):
        code.fail_if(~(left.is_whole & right.is_whole), InvalidInputError, problem)
        with code.count(0, code.int(call.args[0].type.size)) as index:
            a, b = left.at(index), right.at(index)
            code.fail_if(~(a.valid & b.valid), InvalidInputError, problem)
            x, y = a.data, b.data
            assert isinstance(x, Float) and isinstance(y, Float)
            both.value += (x - y) * (x - y) if call.name == _DISTANCE else x * y
            if call.name == _COSINE:
                lefts.value, rights.value = lefts.value + x * x, rights.value + y * y
    if call.name != _COSINE:
        return SqlValue(call.type, both.value.apply("sqrt") if call.name == _DISTANCE else both.value, valid)
    cosine, one = both.value / (lefts.value * rights.value).apply("sqrt"), code.float(1.0, bits)
    return SqlValue(
        call.type, code.select(cosine > one, one, code.select(cosine < -one, -one, cosine)), valid
    )


_OPTIONS: dict[str, Any] = {"bind": _bind_pair, "can_raise": True, "costly": True}


@emitted(_DISTANCE, _PAIR, **_OPTIONS, about="The Euclidean distance between arrays of FLOAT or DOUBLE.")
@emitted(f"{_PRODUCT} array_dot_product", _PAIR, **_OPTIONS, about="The sum of the products.")
@emitted(_COSINE, _PAIR, **_OPTIONS, about="The cosine of the angle between them.")
def _measure(code: Code, call: Call, args: Sequence[SqlValue]) -> SqlValue:
    return measure(code, call, *map(in_cells, args))


@rewritten("array_cosine_distance", _PAIR, about="1 less the cosine similarity.")
def _cosine_distance(call: Call) -> Expr:
    cosine = resolution.call(_COSINE, _bind_pair(call).args)
    return resolution.call("-", (Literal(1.0, cosine.type), cosine))


@rewritten("array_negative_inner_product array_negative_dot_product", _PAIR, about="Minus the inner product.")
def _negative_product(call: Call) -> Expr:
    return resolution.call("negate", [resolution.call(_PRODUCT, _bind_pair(call).args)])


def _bind_cross_product(call: Call) -> Call:
    args = _bind_pair(call).args
    if args[0].type.size != 3:
        raise BindError(f"array_cross_product takes arrays of three numbers, not {args[0].type}")
    return Call(call.name, args, args[0].type)


@by_vector(
    "array_cross_product",
    _PAIR,
    bind=_bind_cross_product,
    can_raise=True,
    about="Of arrays of three numbers.",
)
def _cross_product(call: Call, *arrays: Values) -> Values:
    (offsets, a), (_, b) = (nested.elements(only_where(each, present(*arrays))) for each in arrays)
    if a.valid is not None or b.valid is not None:
        raise InvalidInputError("the arrays of array_cross_product cannot hold NULL")
    with np.errstate(all="ignore"):
        products = np.cross(data_of(a).reshape(-1, 3), data_of(b).reshape(-1, 3))
    return nested.lists(offsets, Flat(call.type.element, products.ravel()))

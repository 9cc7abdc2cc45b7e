"""Aggregates over the elements of each list."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence

import numpy as np

from oncedb.columns import nested
from oncedb.columns.arrow import from_arrow, to_arrow
from oncedb.columns.datum import from_datums
from oncedb.columns.integers import to_ints
from oncedb.columns.vectors import Array, Flat
from oncedb.datatypes.types import (
    BIGINT,
    BOOLEAN,
    DOUBLE,
    HUGEINT,
    MAX_DIGITS,
    VARCHAR,
    Form,
    Kind,
    decimal,
    list_of,
)
from oncedb.errors import BindError, OutOfRangeError, UnsupportedError
from oncedb.functions import resolution
from oncedb.functions.aggregates.basic import AGGREGATES, is_aggregate
from oncedb.functions.aggregates.ordered import interpolated_type
from oncedb.functions.batches import by_vector, data_of, only_where
from oncedb.functions.casts import coerce
from oncedb.functions.nested.equality import key_vector, row_keys
from oncedb.functions.nested.lists import count_per_row, keeping
from oncedb.functions.nested.structs import unless_null
from oncedb.functions.registry import FUNCTIONS, Values, rewritten
from oncedb.loading import pa, pc
from oncedb.plan.expressions import Call, Expr, Literal

_OF_LIST = "LIST -> ?"


@by_vector("list_count", "LIST -> BIGINT", about="The number of elements that are not NULL.")
def _count(call: Call, lists: Values) -> Values:
    members = nested.split(lists)
    return Flat(BIGINT, count_per_row(members, ~nested.is_null(members.cells)))


def _element(lists: Expr, position: int) -> Expr:
    return resolution.call("list_extract", (lists, Literal(position, BIGINT)))


@rewritten("list_first", _OF_LIST, about="The first element.")
@rewritten("list_last", _OF_LIST, about="The last element.")
def _end(call: Call) -> Expr:
    return _element(call.args[0], 1 if call.name == "list_first" else -1)


@rewritten("list_any_value", _OF_LIST, about="The first element that is not NULL.")
def _any_value(call: Call) -> Expr:
    return _element(resolution.call("list_distinct", call.args), 1)


@rewritten("list_min", _OF_LIST, about="The least element.")
@rewritten("list_max", _OF_LIST, about="The greatest element.")
def _extreme(call: Call) -> Expr:
    return _element(
        resolution.call("list_sort" if call.name == "list_min" else "list_reverse_sort", call.args), 1
    )


@rewritten("list_bool_and", "LIST -> BOOLEAN", about="Whether every element is true.")
@rewritten("list_bool_or", "LIST -> BOOLEAN", about="Whether any element is true.")
def _logic(call: Call) -> Expr:
    truths = coerce(call.args[0], list_of(BOOLEAN))
    return resolution.call("list_min" if call.name == "list_bool_and" else "list_max", (truths,))


def _bind_sum(call: Call) -> Call:
    (lists,) = call.args
    element = lists.type.element
    if not (element.is_numeric or element.kind in (Kind.NULL, Kind.BOOLEAN)):
        raise BindError(f"cannot add up the elements of {lists.type}")
    if element.form is Form.FLOAT:
        return Call(call.name, (coerce(lists, list_of(DOUBLE)),), DOUBLE)
    return Call(call.name, call.args, decimal(MAX_DIGITS, element.scale) if element.precision else HUGEINT)


@by_vector("list_sum", _OF_LIST, bind=_bind_sum, about="The sum of the elements.")
def _sum(call: Call, lists: Values) -> Values:
    members = nested.split(lists)
    values = data_of(nested.decode(members.cells, lists.type.element))
    sums: Values
    if call.type == DOUBLE:
        sums = Flat(DOUBLE, np.bincount(members.owners, values, len(lists)).astype(np.float64))
    elif values.itemsize <= 8 and abs(values.astype(np.float64)).sum() < 2**62:
        sums = Flat(call.type, np.diff(nested.offsets_of(values)[members.offsets]))
    else:
        exact = to_ints(values)
        totals = [sum(exact[start:end]) for start, end in itertools.pairwise(members.offsets.tolist())]
        if not call.type.bounds[0] <= min(totals) <= max(totals) <= call.type.bounds[1]:
            raise OutOfRangeError(f"overflow: the sum of a list is out of range for {call.type}")
        sums = from_datums(totals, call.type)
    return only_where(sums, count_per_row(members, ~nested.is_null(members.cells)) > 0)


@rewritten("list_avg", "LIST -> DOUBLE", about="The mean of the elements.")
def _average(call: Call) -> Expr:
    total, count = (resolution.call(name, call.args) for name in ("list_sum", "list_count"))
    return Call("mean_of", (total, count), DOUBLE)


def _statistic(
    name: str, about: str, measure: Callable[[Array, Array, Array], Array], fewest: int = 1
) -> None:
    """`measure` takes the elements that are not NULL, the row of each, and how many each row has."""

    def bind(call: Call) -> Call:
        if not (call.args[0].type.element.is_numeric or call.args[0].type.element.kind is Kind.NULL):
            raise BindError(f"{name} takes a list of numbers, not {call.args[0].type}")
        return Call(call.name, (coerce(call.args[0], list_of(DOUBLE)),), call.type)

    @by_vector(name, "LIST -> DOUBLE", bind=bind, about=about)
    def statistic(call: Call, lists: Values) -> Values:
        members = nested.split(lists)
        known = ~nested.is_null(members.cells)
        values, counts = data_of(nested.decode(members.cells, DOUBLE))[known], count_per_row(members, known)
        with np.errstate(all="ignore"):
            return only_where(Flat(DOUBLE, measure(values, members.owners[known], counts)), counts >= fewest)


def _variance(values: Array, owners: Array, counts: Array, *, sample: bool, root: bool) -> Array:
    means = np.bincount(owners, values, len(counts)) / counts
    variance = np.bincount(owners, (values - means[owners]) ** 2, len(counts)) / (counts - sample)
    return np.asarray(np.sqrt(variance) if root else variance)


def _product(values: Array, owners: Array, counts: Array) -> Array:
    products = np.ones(len(counts))
    np.multiply.at(products, owners, values)
    return products


_statistic("list_product", "The product of the elements.", _product)
for _name, _called in {"var": "variance", "stddev": "standard deviation"}.items():
    for _suffix, _of in {"samp": "sample", "pop": "population"}.items():
        _spread = functools.partial(_variance, sample=_of == "sample", root=_name == "stddev")
        _statistic(f"list_{_name}_{_suffix}", f"The {_of} {_called}.", _spread, fewest=1 + (_of == "sample"))


def _middles(values: Array, owners: Array, counts: Array) -> Array:
    ordered, starts = np.append(values[np.lexsort((values, owners))], 0), np.cumsum(counts) - counts
    return np.asarray((ordered[starts + np.maximum(counts - 1, 0) // 2] + ordered[starts + counts // 2]) / 2)


def _deviation(values: Array, owners: Array, counts: Array) -> Array:
    return _middles(abs(values - _middles(values, owners, counts)[owners]), owners, counts)


def _standard_error(values: Array, owners: Array, counts: Array) -> Array:
    return np.asarray(_variance(values, owners, counts, sample=False, root=True) / np.sqrt(counts))


def _entropy(counts: Array, owners: Array, distinct: Array) -> Array:
    shares = counts / np.bincount(owners, counts, len(distinct))[owners]
    return np.bincount(owners, shares * np.log2(1 / shares), len(distinct)).astype(np.float64)


_statistic("list_sem", "The standard error of the mean.", _standard_error)
_statistic("nested.mad", "", _deviation)
_statistic("nested.entropy", "", _entropy, fewest=0)


@rewritten("list_mad", _OF_LIST, about="The median distance of the elements from their median.")
def _mad(call: Call) -> Expr:
    if not (element := call.args[0].type.element).is_numeric:
        raise UnsupportedError(f"mad of {element} is not supported")
    deviation = resolution.call("nested.mad", call.args)
    if element.precision:
        raise UnsupportedError("mad of a DECIMAL is not supported", hint="Cast it to DOUBLE.")
    return deviation if element.is_integer else coerce(deviation, element)


def _tallies(lists: Expr, part: str) -> Expr:
    return resolution.call(part, [resolution.call("list_histogram", [lists])])


@rewritten("list_entropy", "LIST -> DOUBLE", about="The entropy of the elements, in bits.")
def _list_entropy(call: Call) -> Expr:
    entropy = resolution.call("nested.entropy", [_tallies(call.args[0], "map_values")])
    return unless_null(call.args[0], resolution.call("coalesce", [entropy, Literal(0.0, DOUBLE)]))


@rewritten("list_median", _OF_LIST, about="The middle element; between two numbers or times, their mean.")
def _median(call: Call) -> Expr:
    ordered, count = (resolution.call(name, call.args) for name in ("list_sort", "list_count"))

    def halfway(extra: int) -> Expr:
        twice = resolution.call("+", [count, Literal(extra, BIGINT)])
        return resolution.call("list_extract", [ordered, resolution.call("//", [twice, Literal(2, BIGINT)])])

    if (type := interpolated_type(call.args[0].type.element)) is None:
        return halfway(1)
    ends = coerce(halfway(1), type), coerce(halfway(2), type)
    return Call("interpolate", (*ends, count, Literal(0.5, DOUBLE)), type)


@by_vector("nested.by_frequency", _OF_LIST, bind=lambda call: Call(call.name, call.args, call.args[0].type))
def _by_frequency(call: Call, lists: Values) -> Values:
    """The distinct elements but NULL, the most frequent first; of those, the one that occurs first."""
    members = nested.split(lists)
    [keys] = row_keys(nested.split(key_vector(lists)))
    _, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
    firsts = firsts[np.lexsort((firsts, -counts, members.owners[firsts]))]
    firsts = firsts[~nested.is_null(members.cells)[firsts]]
    offsets = nested.offsets_of(np.bincount(members.owners[firsts], minlength=len(lists)))
    return nested.join(call.type, offsets, nested.pick(members.cells, firsts))


@rewritten("list_mode", _OF_LIST, about="The most frequent element; of those, the first.")
def _mode(call: Call) -> Expr:
    return _element(resolution.call("nested.by_frequency", call.args), 1)


@rewritten(
    "list_negative_inner_product list_negative_dot_product",
    "LIST, LIST -> DOUBLE",
    about="Minus the inner product.",
)
def _negative_product(call: Call) -> Expr:
    return resolution.call("negate", [resolution.call("list_inner_product", call.args)])


@rewritten("array_to_string_comma_default", "LIST -> VARCHAR", about="The elements, joined by commas.")
def _with_commas(call: Call) -> Expr:
    return resolution.call("array_to_string", [*call.args, Literal(",", VARCHAR)])


@rewritten("list_approx_count_distinct", "LIST -> BIGINT", about="The number of distinct elements; exact.")
def _count_distinct(call: Call) -> Expr:
    return coerce(resolution.call("list_unique", call.args), BIGINT)


def _bind_joining(call: Call) -> Call:
    separator = call.args[1] if call.args[1:] else Literal(",", VARCHAR)
    return Call(call.name, (coerce(call.args[0], list_of(VARCHAR)), separator), call.type)


_JOINING = ("LIST -> VARCHAR", "LIST, VARCHAR -> VARCHAR")


@by_vector("list_string_agg", *_JOINING, bind=_bind_joining, about="The elements joined; NULL if none.")
@by_vector("array_to_string", _JOINING[1], bind=_bind_joining, about="The elements, joined by a separator.")
def _join(call: Call, lists: Values, separators: Values) -> Values:
    members = nested.split(lists)
    known = ~nested.is_null(members.cells)
    texts: pa.Array = to_arrow(keeping(Call(call.name, (), lists.type), members, known))
    joined = from_arrow(pc.binary_join(texts, to_arrow(separators)), VARCHAR)
    empty = (members.lengths == 0) & (call.name == "array_to_string")
    return only_where(joined, (count_per_row(members, known) > 0) | empty)


@rewritten(
    "list_aggregate list_aggr array_aggregate array_aggr aggregate",
    "LIST, VARCHAR -> ?",
    "LIST, VARCHAR, ANY... -> ?",
    about="The named aggregate of the elements: `list_aggregate(x, 'sum')` is `list_sum(x)`.",
)
def _aggregate(call: Call) -> Expr:
    lists, name = call.args[:2]
    rest: Sequence[Expr] = call.args[2:]
    if not isinstance(name, Literal) or not is_aggregate(word := str(name.value).lower()):
        raise BindError("the second argument of list_aggregate must be the name of an aggregate function")
    usual = AGGREGATES[word].name if word in AGGREGATES else word
    function = FUNCTIONS.get(f"list_{word}") or FUNCTIONS.get(f"list_{usual}")
    if function is None:
        raise UnsupportedError(f'list_aggregate with "{word}" is not supported')
    return resolution.call(function.name, (lists, *rest))

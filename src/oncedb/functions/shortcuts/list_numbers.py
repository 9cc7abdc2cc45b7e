"""Sums and statistics of a list's numbers, added in the order that the batch functions add them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from oncedb.codegen import Bytes, Float, SqlValue
from oncedb.codegen.cells import each_cell, first_cell, is_null
from oncedb.datatypes.types import DOUBLE
from oncedb.functions.shortcuts.attempts import Attempt, shortcut
from oncedb.functions.shortcuts.cells import read_cell


def _double(attempt: Attempt, cell: Bytes) -> Float:
    number = read_cell(attempt, cell, DOUBLE).data
    assert isinstance(number, Float)
    return number


@contextmanager
def _doubles(attempt: Attempt, lists: Bytes) -> Iterator[Float]:
    with each_cell(lists, DOUBLE) as cell, attempt.code.when(~is_null(cell)):
        yield _double(attempt, cell)


def _number(attempt: Attempt, value: Float) -> SqlValue:
    """It gives up on NaN, whose sign depends on how it was computed."""
    attempt.require(~value.is_nan())
    return SqlValue.of(DOUBLE, value)


@shortcut("list_sum list_product")
def _total(attempt: Attempt, lists: Bytes) -> SqlValue:
    code, type, multiplies = attempt.code, attempt.call.type, attempt.call.name == "list_product"
    has_any = code.variable(code.bool(False))
    if type == DOUBLE:
        total = code.variable(code.float(float(multiplies)))
        with _doubles(attempt, lists) as number:
            total.value, has_any.value = (
                total.value * number if multiplies else total.value + number,
                code.bool(True),
            )
        return _number(attempt, total.value).only_if(has_any.value)
    exact, element = code.counter(0, -(2**100), 2**100), attempt.call.args[0].type.element
    with each_cell(lists, element) as cell, code.when(~is_null(cell)):
        exact.value += attempt.require_within(read_cell(attempt, cell, element).ordinal(), -(2**70), 2**70)
        has_any.value = code.bool(True)
    return SqlValue(type, exact.value, has_any.value)


@shortcut("list_var_samp list_var_pop list_stddev_samp list_stddev_pop")
def _spread(attempt: Attempt, lists: Bytes) -> SqlValue:
    code, name = attempt.code, attempt.call.name
    count, total, squares = code.counter(0), code.variable(code.float(0.0)), code.variable(code.float(0.0))
    with _doubles(attempt, lists) as number:
        count.value, total.value = count.value + 1, total.value + number
    mean, freedom = total.value / count.value.to_float(), count.value - int(name.endswith("samp"))
    with _doubles(attempt, lists) as number:
        squares.value += (number - mean) * (number - mean)
    variance = squares.value / freedom.greatest(1).to_float()
    return _number(attempt, variance.apply("sqrt") if "stddev" in name else variance).only_if(freedom > 0)


@shortcut("list_inner_product list_distance list_cosine_similarity")
def _compare(attempt: Attempt, left: Bytes, right: Bytes) -> SqlValue:
    code, name, at = attempt.code, attempt.call.name, attempt.code.counter(0)
    attempt.require(left.length.equals(right.length))
    both, lefts, rights = (code.variable(code.float(0.0)) for _ in range(3))
    with each_cell(left, DOUBLE) as cell:
        other = first_cell(right.slice(at.value), DOUBLE)
        attempt.require(~(is_null(cell) | is_null(other)))
        at.value += other.length
        x, y = _double(attempt, cell), _double(attempt, other)
        both.value += (x - y) * (x - y) if name == "list_distance" else x * y
        lefts.value, rights.value = lefts.value + x * x, rights.value + y * y
    if name != "list_cosine_similarity":
        return _number(attempt, both.value.apply("sqrt") if name == "list_distance" else both.value)
    cosine = both.value / (lefts.value * rights.value).apply("sqrt")
    cosine = code.select(cosine > 1.0, code.float(1.0), code.select(cosine > -1.0, cosine, code.float(-1.0)))
    return SqlValue(DOUBLE, cosine, left.length > 0)

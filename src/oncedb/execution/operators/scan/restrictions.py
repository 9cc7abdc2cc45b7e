"""What a scan's conditions say about single fields, so that it can skip blocks or use an index."""

from __future__ import annotations

import bisect
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from oncedb.columns.gathering import to_text
from oncedb.columns.tables import Index, Restriction, Zones
from oncedb.columns.vectors import INT128, Array, Coded, Flat, Text, Vector
from oncedb.data_classes import dataclass
from oncedb.datatypes.types import Form, Kind
from oncedb.execution.arrays.key_sets import KeySet
from oncedb.execution.kernels.comparisons import is_known_value
from oncedb.execution.kernels.kernel import utf8
from oncedb.execution.kernels.scope import Scope
from oncedb.execution.kernels.selection import Condition
from oncedb.execution.runtime.run import value_of
from oncedb.physical.values import Value, folded, tuple_of
from oncedb.plan.expressions import Call, Column, Expr, Literal, Parameter
from oncedb.plan.patterns import MIRRORED, unwidened

_FEW_STRINGS = 256
_LEAST, _GREATEST = -(2**63), 2**63 - 1


@dataclass(frozen=True)
class FieldFilter:
    field: int
    operand: Value[Restriction | KeySet]  # from constants, or a join's keys
    origin: object = None  # that join
    most_listed: float = 0

    def restriction(self, operand: Restriction | KeySet) -> Restriction | None:
        """Given the run's operand. Listing a join's keys takes time, so ask only if it can be of use."""
        if isinstance(operand, Restriction):
            return operand
        restriction = operand.restriction(self.most_listed)
        return restriction and replace(restriction, field=self.field)


def field_filters(
    scope: Scope, conditions: Sequence[Condition], fields: Mapping[Column, int], lookups: Sequence[int] = ()
) -> list[FieldFilter]:
    """Those from constants come first. On `lookups` a join's keys are listed however many they are."""

    def field_of(expr: Expr) -> int | None:
        column = unwidened(scope.resolve(expr))
        comparable = column.type.is_ordinal or column.type.is_text or column.type.kind is Kind.BLOB
        return fields.get(column) if isinstance(column, Column) and comparable else None

    found = []
    for condition in conditions:
        expr = condition.expr
        if condition.keys:
            if (field := field_of(scope.operands(expr)[0])) is not None:
                most = math.inf if field in lookups else condition.keys.most_listed
                found.append(FieldFilter(field, condition.keys.keys, condition.origin, most))
        elif isinstance(expr, Call) and (expr.name == "in" or expr.name in MIRRORED) and expr.name != "<>":
            name, args = expr.name, tuple(map(unwidened, expr.args))  # a parameter may be narrower
            if name != "in" and is_known_value(args[0]):
                name, args = MIRRORED[name], args[::-1]
            constants = [
                arg for arg in args[1:] if isinstance(arg, Literal | Parameter) and is_known_value(arg)
            ]
            if len(constants) == len(args) - 1 and (field := field_of(args[0])) is not None:
                values, is_integer = tuple_of(map(value_of, constants)), constants[0].type.form is Form.INT
                operand = folded(compared_with, values, field=field, operator=name, is_integer=is_integer)
                found.append(FieldFilter(field, operand))
    return sorted(found, key=lambda each: each.origin is not None)


def compared_with(constants: Sequence[Any], field: int, operator: str, is_integer: bool) -> Restriction:
    values = sorted(set(constants))
    step = len(operator) == 1 and is_integer  # so that bounds are inclusive
    if operator in ("=", "in"):
        return Restriction(field, values[0], values[-1], values)
    if operator[0] == "<":
        return Restriction(field, high=values[0] - 1 if step else values[0])
    return Restriction(field, low=values[0] + 1 if step else values[0])


def _int64s(values: Sequence[object] | Array) -> Array:
    if isinstance(values, np.ndarray):
        return values
    return np.array([v for v in values if isinstance(v, int) and _LEAST <= v <= _GREATEST], np.int64)


def _text_positions(find: Callable[[bytes], int], values: Iterable[Any]) -> Array:
    found = (find(utf8(value)) for value in values)
    return np.array(sorted(position for position in found if position >= 0), np.int64)


def _position_in_order(text: Text, value: bytes) -> int:
    position = bisect.bisect_left(range(len(text)), value, key=text.bytes_at)
    return position if position < len(text) and text.bytes_at(position) == value else -1


def passing_zones(zones: Zones, vector: Vector, restriction: Restriction) -> Array | None:
    """Whether each block may have a row that meets the restriction; None if there is no telling."""
    if isinstance(vector, Coded):
        if not vector.distinct or restriction.values is None:
            return None
        entries = to_text(vector.entries)
        most = _FEW_STRINGS + len(zones.minimum) if entries.is_hashed else len(vector) // len(entries)
        if len(restriction.values) > most:
            return None  # looking them up would take longer than reading the blocks
        values = _text_positions(entries.position_of, restriction.values)
    elif not isinstance(vector, Flat) or vector.data.dtype == INT128:
        return None
    elif restriction.values is not None:
        values = _int64s(restriction.values)
    else:
        low, high = restriction.low, restriction.high
        passing: Array = zones.maximum >= low if isinstance(low, int) else zones.minimum <= zones.maximum
        return passing & (zones.minimum <= high) if isinstance(high, int) else passing
    if len(values) == 1:
        passing = (zones.minimum <= values[0]) & (values[0] <= zones.maximum)
    else:
        passing = values.searchsorted(zones.minimum) < values.searchsorted(zones.maximum, "right")
    return passing


def index_positions(index: Index, restriction: Restriction) -> Array | range | None:
    """Which of an index's keys meet the restriction; None if there is no telling."""
    keys = index.keys
    if isinstance(keys, Text):
        wanted = restriction.values
        return None if wanted is None else _text_positions(partial(_position_in_order, keys), wanted)
    if not isinstance(keys, Flat) or keys.data.dtype == INT128:
        return None
    if restriction.values is None:
        low, high = restriction.low, restriction.high
        first = bisect.bisect_left(keys.data, low, key=int) if isinstance(low, int) else 0
        end = bisect.bisect_right(keys.data, high, key=int) if isinstance(high, int) else len(keys)
        return range(first, max(first, end))
    limits, values = np.iinfo(keys.data.dtype), _int64s(restriction.values)
    values = values[(values >= limits.min) & (values <= limits.max)].astype(keys.data.dtype)
    first_at = keys.data.searchsorted(values)
    positions: Array = first_at[first_at < keys.data.searchsorted(values, "right")]
    return positions

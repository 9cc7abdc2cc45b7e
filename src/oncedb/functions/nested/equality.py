"""Lists and structs compare by their bytes, in which `1 day` is not `24 hours`. So those are respelled."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from oncedb.columns import nested
from oncedb.columns.arrow import to_arrow
from oncedb.columns.gathering import concat_text
from oncedb.columns.nested import Members
from oncedb.columns.vectors import Array, Flat, Text, Vector
from oncedb.datatypes.moments import DAY
from oncedb.datatypes.types import BIGINT, Kind, SqlType
from oncedb.functions.batches import by_vector, numbers, plain
from oncedb.functions.registry import Values
from oncedb.functions.text import collations
from oncedb.loading import pc
from oncedb.plan.expressions import Call, Expr, SortKey


def comparable(expr: Expr) -> Expr:
    """A value whose bytes are equal where SQL's `=` holds."""
    return Call("nested.respell", (expr,), expr.type) if _has_interval(expr.type) else expr


def as_key(expr: Expr) -> Expr:
    """What to compare, group or sort by in its place. An interval by itself is compared by its length."""
    if collation := collations.folding([expr]):
        return collations.folded(expr, collation)
    return comparable(expr) if expr.type.is_nested else expr


def key_vector(vector: Vector) -> Vector:
    """`as_key`, of values that have been computed."""
    return respelled(plain(vector)) if has_spellings(vector.type) else vector


def as_keys(order: Iterable[SortKey]) -> tuple[SortKey, ...]:
    return tuple(key if (expr := as_key(key.expr)) is key.expr else replace(key, expr=expr) for key in order)


def has_spellings(type: SqlType) -> bool:
    """Whether `key_vector` may change its values."""
    return type.is_nested and _has_interval(type)


def ranks_of(cells: Text) -> Array:
    """For each cell a number from 1 up, equal and ordered as the cells are."""
    coded = to_arrow(cells).dictionary_encode()
    return numbers(pc.rank(coded.dictionary).take(coded.indices), BIGINT)


def row_keys(*sides: Members) -> list[Array]:
    """For each cell of each side a number, which is equal for equal cells in the same row."""
    ranks = ranks_of(concat_text([side.cells for side in sides]))
    keys = np.concatenate([side.owners for side in sides]) * (len(ranks) + 1) + ranks
    return np.split(keys, np.cumsum([len(side.cells) for side in sides])[:-1])


def _has_interval(type: SqlType) -> bool:
    return type.kind is Kind.INTERVAL or any(_has_interval(member) for _, member in type.members)


@by_vector("nested.respell", "ANY -> ?")
def _respell(call: Call, vector: Values) -> Values:
    return respelled(vector)


def respelled(vector: Values) -> Values:
    """Each interval gets under 30 days, and under 24 hours."""
    if not _has_interval(type := vector.type):
        return vector
    if type.kind is Kind.LIST:
        offsets, elements = nested.elements(vector)
        return nested.join(type, offsets, nested.encode(respelled(elements)), vector.valid)
    if type.kind is Kind.STRUCT:
        fields = [respelled(field) for field in nested.fields(vector)]
        return nested.structs(type, fields, len(vector), vector.valid)
    assert isinstance(vector, Flat)
    intervals = np.empty_like(vector.data)
    days, intervals["high"] = np.divmod(vector.data["high"], DAY)
    months, days = np.divmod(days + nested.days_written(vector.data["low"]), 30)
    intervals["low"] = months & 0xFFFFFFFF | days << 32
    return Flat(type, intervals, vector.valid)

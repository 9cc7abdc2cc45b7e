"""What a summary holds, in a form that is equal wherever the same thing is asked.

A table's column is the same `Column` in every definition, so expressions can be compared as they are.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary, WeakValueDictionary

from oncedb.caching import cached_property
from oncedb.columns.tables import Field, TableRef
from oncedb.data_classes import dataclass
from oncedb.datatypes.types import BIGINT, INTEGER, Datum, SqlType
from oncedb.forking import new_reentrant_lock
from oncedb.optimizer.building import column_for
from oncedb.plan.expressions import (
    AggregateCall,
    Column,
    Expr,
    Literal,
    Parameter,
    columns_of,
    map_args,
    new_column,
)

COUNT = AggregateCall("count", (), BIGINT)


class Leaf(NamedTuple):
    """One reading of a table. A self-join has several instances."""

    table: TableRef
    instance: int = 0

    @property
    def is_stored(self) -> bool:
        return self.table.source == "stored"

    @property
    def place(self) -> tuple[str, int, str]:
        """For sorting."""
        return self.table.name, self.instance, repr(self.table)

    def column(self, name: str, type: SqlType) -> Column:
        with _lock:
            if (column := _columns.get((self, name, type))) is None:
                column = _columns[self, name, type] = new_column(name, type)
                _leaves[column] = self
        return column

    @property
    def row(self) -> Column:
        """Its rows' numbers. No field is without a name."""
        return self.column("", INTEGER)


_lock = new_reentrant_lock()
_columns = WeakValueDictionary[tuple[Leaf, str, SqlType], Column]()
_leaves = WeakKeyDictionary[Column, Leaf]()


def leaf_of(column: Column) -> Leaf:
    return _leaves[column]


def leaves_of(exprs: Iterable[Expr]) -> set[Leaf]:
    return set(map(leaf_of, columns_of(exprs)))


class Source(NamedTuple):
    """The product of the `inner` leaves, left joined to each lookup in turn, where the `joins` hold."""

    inner: frozenset[Leaf]
    joins: frozenset[Expr] = frozenset()  # equalities between leaves
    lookups: tuple[tuple[Leaf, tuple[Expr, ...]], ...] = ()  # each with its ON

    @property
    def leaves(self) -> list[Leaf]:
        return [*sorted(self.inner, key=lambda leaf: leaf.place), *(leaf for leaf, _ in self.lookups)]

    @property
    def expressions(self) -> Iterator[Expr]:
        yield from self.joins
        yield from (conjunct for _, on in self.lookups for conjunct in on)


@dataclass(frozen=True, eq=False)
class Definition:
    """The rows of `source` that pass `filters`, grouped by `keys`. Without `calls` they are not grouped.

    A query's may have parameters, and any aggregates. A summary's has neither: its calls are states that
    combine, and the first is `COUNT`.
    """

    source: Source
    filters: tuple[Expr, ...]
    keys: tuple[Expr, ...]
    calls: tuple[AggregateCall, ...] | None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Definition) and self._identity == other._identity

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _identity(self) -> tuple[object, ...]:
        return self.source, self.filters, self.keys, self.calls

    @cached_property
    def _hash(self) -> int:
        return hash(self._identity)

    @cached_property
    def leaves(self) -> Sequence[Leaf]:
        return self.source.leaves

    @cached_property
    def conditions(self) -> frozenset[Expr]:
        return frozenset(self.filters)

    @cached_property
    def expressions(self) -> tuple[Expr, ...]:
        """Besides those of the source."""
        return *self.filters, *self.keys, *(expr for call in self.calls or () for expr in call.expressions)

    @cached_property
    def columns(self) -> Mapping[Leaf, Sequence[Column]]:
        return by_leaf(self.leaves, columns_of((*self.source.expressions, *self.expressions)))

    @cached_property
    def numbered(self) -> Sequence[Leaf]:
        """Rows that are not grouped keep the row numbers of these, by which deleted ones are found."""
        inner = [leaf for leaf in self.leaves if leaf in self.source.inner and leaf.is_stored]
        return inner if self.calls is None else ()

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        """Of a summary's own table."""
        keys = (Field(column_for(key).label, key.type) for key in self.keys)
        states = (Field(call.name, call.type) for call in self.calls or ())
        return *keys, *states, *(Field("row", INTEGER) for _ in self.numbered)

    def map(self, visit: Callable[[Expr], Expr]) -> Definition:
        calls = self.calls and tuple(call.map(visit) for call in self.calls)
        filters, keys = (tuple(map(visit, each)) for each in (self.filters, self.keys))
        return replace(self, filters=filters, keys=keys, calls=calls)


@dataclass(frozen=True)
class Opaque:
    """The result of any other query. It cannot be matched or extended, only known again by its plan."""

    digest: str
    read: frozenset[Column]
    leaves: tuple[Leaf, ...]
    fields: tuple[Field, ...]

    @cached_property
    def columns(self) -> Mapping[Leaf, Sequence[Column]]:
        return by_leaf(self.leaves, self.read)


def by_leaf(leaves: Iterable[Leaf], columns: Iterable[Column]) -> dict[Leaf, list[Column]]:
    grouped: dict[Leaf, list[Column]] = {leaf: [] for leaf in leaves}
    for column in sorted(columns):
        grouped[leaf_of(column)].append(column)
    return grouped


def with_values(expr: Expr, values: Sequence[Datum]) -> Expr:
    """With a literal for each parameter."""
    if isinstance(expr, Parameter):
        return Literal(values[expr.index], expr.type)
    return map_args(expr, lambda arg: with_values(arg, values))

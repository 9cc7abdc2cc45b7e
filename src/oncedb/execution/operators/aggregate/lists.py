"""`list` and `string_agg` of each group: offsets, and a column of the values in their groups' order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from oncedb import functions
from oncedb.columns.gathering import take
from oncedb.columns.vectors import MAX_ROWS, Array, Coded, Flat, Lists, Relation, Vector, padded
from oncedb.datatypes.types import BOOLEAN, INTEGER, Form, SqlType, list_of
from oncedb.execution.arrays.digits import VectorKey
from oncedb.execution.arrays.numbers import filled, numbers_vector
from oncedb.execution.arrays.pieces import even_spans
from oncedb.execution.arrays.sorting import sort_order
from oncedb.execution.kernels.scope import vector_of
from oncedb.execution.operators.aggregate.side_by_side import GroupedValues, Numbering, number_groups
from oncedb.execution.runtime.memory import TABLES
from oncedb.execution.runtime.run import Run
from oncedb.execution.structures.collect import collect
from oncedb.execution.structures.relations import over
from oncedb.physical.tasks import Action
from oncedb.physical.values import NOTHING, Value
from oncedb.plan.expressions import AggregateCall, Expr, Literal, new_column


def kept_for(call: AggregateCall) -> list[Expr]:
    """What `GroupLists` reads of each row."""
    return [call.args[0], *(key.expr for key in call.order), *_telling_apart(call)]


def _telling_apart(call: AggregateCall) -> list[Expr]:
    values = [functions.as_key(arg) for arg in call.args if call.distinct and not isinstance(arg, Literal)]
    return [*values, call.filter] if call.filter else values


class GroupLists:
    """Of a relation whose vectors hold `exprs`. Calls that list the same rows find them once."""

    def __init__(
        self, relation: Value[Relation], exprs: Sequence[Expr], keys: Sequence[Expr], groups: Value[Numbering]
    ) -> None:
        self._relation, self._exprs, self._keys, self._groups = relation, exprs, keys, groups
        self._members: dict[tuple[object, ...], GroupedValues] = {}
        self._orders: dict[tuple[object, ...], Value[Array]] = {}

    def values(self, call: AggregateCall) -> Value[Relation]:
        """One vector, with a row for each group."""
        type, values = call.type if call.name == "list" else list_of(call.type), self._vector(call.args[0])
        is_whole = not (self._keys or call.order or call.filter or call.distinct)
        starts = values.map(one_span) if is_whole else self.members(call).starts
        rows = NOTHING if is_whole else self._in_order(call)
        lists = Action("list values", _lists, values, starts, rows, type=type)
        if call.name == "list":
            return lists
        stream = over(lists, [column := new_column("texts", type)], "lists")
        return collect(stream, [functions.call("list_string_agg", [column, call.args[1]])])

    def members(self, call: AggregateCall) -> GroupedValues:
        """The numbers of the rows that it lists."""
        if (key := (call.distinct, *(apart := _telling_apart(call)))) not in self._members:
            passing = self._vector(call.filter) if call.filter else NOTHING
            equals = number_groups(self._relation, self._exprs, [*self._keys, *apart])
            rows = Action(
                "choose rows", _chosen, self._relation, passing, equals if call.distinct else NOTHING
            )
            self._members[key] = GroupedValues(rows, INTEGER, self._groups)
        return self._members[key]

    def _in_order(self, call: AggregateCall) -> Value[Array]:
        members = self.members(call)
        if not call.order:
            return members.data
        if (members, call.order) not in self._orders:
            keys = [(self._exprs.index(key.expr), key.descending, key.nulls_first) for key in call.order]
            self._orders[members, call.order] = Action(
                "sort", _sorted, self._relation, self._groups, members.values, members.starts, keys=keys
            )
        return self._orders[members, call.order]

    def _vector(self, expr: Expr) -> Value[Any]:
        return vector_of(self._relation, self._exprs.index(expr))


def one_span(values: Vector) -> Array:
    return padded(np.array([0, len(values)], np.int32))


def _chosen(run: Run, relation: Relation, passing: Flat | None, equals: Numbering | None) -> Flat:
    """Each row's number. It is NULL unless the row passes, and is the first of those that it equals."""
    count = relation.rows
    rows = filled(run, count, np.int32, lambda span: np.arange(span.start, span.stop, dtype=np.int32))
    if passing is None and equals is None:
        return numbers_vector(rows, count)
    if equals:
        (firsts := run.memory.spillable(equals.count, np.int32, TABLES))[:] = MAX_ROWS
        for span in even_spans(run, count, 16):
            np.minimum.at(firsts, equals.numbers.data[span], rows[span])

    def flags(span: slice) -> Array:
        chosen: Any = firsts[equals.numbers.data[span]] == rows[span] if equals else True
        for array in (passing.data, passing.valid) if passing is not None else ():
            chosen &= array is None or array[span] != 0
        return np.asarray(chosen)

    return replace(numbers_vector(rows, count), valid=filled(run, count, np.uint8, flags))


def _sorted(
    run: Run, relation: Relation, groups: Numbering, chosen: Flat, starts: Array, keys: Sequence[VectorKey]
) -> Array:
    """The chosen rows, by group and then by the keys."""
    leading = [] if chosen.valid is None else [(Flat(BOOLEAN, chosen.valid.view(np.int8)), True)]
    leading += [(groups.numbers, False)] * (groups.count > 1)
    vectors, count = (*relation.vectors, *(vector for vector, _ in leading)), int(starts[-1])
    first = [(at, descending, False) for at, (_, descending) in enumerate(leading, len(relation.vectors))]
    return sort_order(run, Relation(vectors, relation.rows), [*first, *keys], max(count, 1))[:count]


def _lists(run: Run, values: Vector, starts: Array, rows: Array | None, type: SqlType) -> Relation:
    """Of those rows, or of all. A group without any has NULL."""
    count, values = len(starts) - 1, _elements(run, values, rows)
    valid = filled(run, count, np.uint8, lambda span: starts[1:][span] > starts[:-1][span])
    return Relation((Lists(type, starts, values, None if valid.all() else valid),), count)


def _elements(run: Run, values: Vector, rows: Array | None) -> Vector:
    """Strings stay where they are."""

    def picked(array: Array, change: Callable[[Array], Array] = np.asarray) -> Array:
        count = len(array if rows is None else rows)
        return filled(
            run, count, array.dtype, lambda at: change(array[at] if rows is None else array.take(rows[at]))
        )

    is_float = values.type.form is Form.FLOAT
    if rows is None and not is_float:
        return values
    valid = None if values.valid is None else picked(values.valid)
    if isinstance(values, Flat):
        return Flat(
            values.type,
            picked(values.data, _as_members if is_float else np.asarray),
            valid,
            values.bounds,
        )
    if isinstance(values, Coded):
        return replace(values, codes=picked(values.codes), valid=valid)
    assert rows is not None
    return Coded(values.type, rows, values, valid, distinct=False) if len(rows) else take(values, rows)


def _as_members(floats: Array) -> Array:
    """A list has one zero and one NaN, as its bytes do."""
    return np.where(np.isnan(floats), np.nan, floats + 0)

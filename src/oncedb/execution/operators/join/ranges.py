"""Finding the rows of a join's right side that lie in a range, among those with equal keys if it has any.

Up to two inequalities are put in the form `a <= x AND b >= y`, with `a` and `b` from the right side. That is
sorted by key and `a`, so the rows with `a <= x` end at a place that bisection finds. From there the probe
walks back, nearest first, and a tree of the greatest `b` takes it past the rows with `b < y`.

Values are compared as 64-bit integers, which may tie where the values differ. So these are only candidates,
and the join still tests its conditions.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from oncedb import functions
from oncedb.codegen import Buffer, Bytes, Int, ScalarOnly, SqlValue, all_valid
from oncedb.codegen.numbers import INT64
from oncedb.columns.vectors import MAX_ROWS, Array, Flat, Relation
from oncedb.data_classes import dataclass
from oncedb.datatypes.types import BIGINT, INTEGER
from oncedb.execution.arrays.key_sets import KeySet
from oncedb.execution.arrays.sorting import sort_order
from oncedb.execution.kernels.batch import Batch
from oncedb.execution.kernels.expressions import Row
from oncedb.execution.kernels.kernel import Kernel
from oncedb.execution.kernels.scope import Applied, Scope, is_batch_call
from oncedb.execution.operators.join.build import BuildSide
from oncedb.execution.runtime.memory import TABLES
from oncedb.execution.runtime.run import Run
from oncedb.execution.structures.collect import collect
from oncedb.execution.structures.key_tables import KeyTable
from oncedb.physical.tasks import Action, when
from oncedb.physical.values import Fact
from oncedb.plan.expressions import Call, Column, Expr, walk
from oncedb.plan.nodes import Join, JoinKey
from oncedb.plan.patterns import MIRRORED

_SEARCH_COST = 40
_PAIRS_PER_SEARCH = 16  # testing so many takes as long as a bisection


class Inequality(NamedTuple):
    left: Expr
    right: Expr
    is_upper: bool  # the left is an upper bound of the right
    is_strict: bool


def inequalities(join: Join) -> list[Inequality]:
    """At most two; where there is a choice, an upper bound and a lower."""
    found = []
    for conjunct in join.residual:
        if not isinstance(conjunct, Call) or conjunct.name not in ("<", "<=", ">", ">="):
            continue
        if (
            functions.can_raise(conjunct)
            or functions.is_volatile(conjunct)
            or any(map(is_batch_call, walk(conjunct)))
        ):
            continue
        for name, (right, left) in (
            (conjunct.name, conjunct.args),
            (MIRRORED[conjunct.name], conjunct.args[::-1]),
        ):
            are_alike = left.type == right.type or (left.type.is_integer and right.type.is_integer)
            are_sides = (
                left.columns
                and right.columns
                and left.columns <= join.left.columns
                and right.columns <= join.right.columns
            )
            if are_alike and are_sides and not left.type.is_nested:
                found.append(Inequality(left, right, name[0] == "<", len(name) == 1))
    return found[:1] + sorted(found[1:], key=lambda each: each.is_upper == found[0].is_upper)[:1]


@dataclass(frozen=True)
class _Sorted:
    """A *place* is a position in the order of keys and `a`. A key is known by its first row in the table."""

    rows: Array  # by place
    places: Array  # by row
    firsts: Array  # by place, the first one with its key
    spans: Array  # by key, its first place and the end of its places
    a: Array  # by place
    reach: Array  # by place, the greatest `b` up to there
    tree: Array  # node *n* is the greater of 2*n* and 2*n* + 1; the leaves are `b` by place
    leaves: int  # a power of two, which is also the first leaf


class RangeTable:
    """It is probed as a `KeyTable` is, and is just that in a run where few rows have the same key."""

    def __init__(
        self,
        side: BuildSide,
        table: KeyTable,
        keys: Sequence[JoinKey],
        bounds: Sequence[Inequality],
        probes: float,
    ) -> None:
        """`probes` is an estimate."""
        self.label, self.rows, self.keys, self.is_unique = (
            table.label,
            table.rows,
            table.keys,
            table.is_unique,
        )
        self._table, self._bounds = table, bounds
        stream, columns = side.again([key.right for key in keys])
        values = [table.first(stream.scope, columns)]
        for at, bound in enumerate(bounds):
            emit = partial(_as_integer, bound.right, bound.is_upper == bool(at))
            values.append(stream.scope.define("bound", BIGINT, Applied((bound.right,), emit)))
        self._pays = Fact(sorting_pays, table.rows, table.keys, probes=probes).named(
            f"{table.label} is sorted"
        )
        self.sorted = when(self._pays, Action(f"sort {table.label}", _sort, collect(stream, values)))

    def prefetch(self, batch: Batch, exprs: Sequence[Expr]) -> None:
        self._table.prefetch(batch, exprs)

    def first(self, scope: Scope, exprs: Sequence[Expr]) -> Column:
        """The nearest candidate, or -1."""
        key = self._table.first(scope, exprs)

        def emit(row: Row) -> SqlValue:
            if row.simd:
                raise ScalarOnly
            if not row.kernel.assume(self._pays):
                return row.value(key)
            kernel, found, limits = row.kernel, row.number(key)[0], self._limits(row)
            done = kernel.junction()
            with kernel.when((found < 0) | ~all_valid(kernel, limits)):
                done.arrive(kernel.int(-1))
            spans, a = kernel.row_numbers(self.sorted.attr("spans")), self._numbers(kernel, "a")
            first = spans[2 * found.within(0, MAX_ROWS)]
            end = kernel.counter(first)
            count = kernel.counter(spans[2 * found.within(0, MAX_ROWS) + 1] - first)
            with kernel.loop() as bisection:
                bisection.exit_if(count.value.equals(0))
                half = count.value >> 1
                is_within = (a[end.value + half] <= limits[0].ordinal()).to_int()
                end.value += (count.value - half) & -is_within
                count.value = half
            return SqlValue.of(INTEGER, done.finish(self._before(kernel, end.value, first, limits)))

        args, span = (key, *(bound.left for bound in self._bounds)), (-1, MAX_ROWS)
        nearest = Applied(args, emit, _SEARCH_COST, needs=(self.sorted,), likely_range=span)
        return scope.define("match", INTEGER, nearest)

    def following(self, row: Row, match: Int) -> Int:
        """The candidate after `match`, or -1."""
        if not (kernel := row.kernel).assume(self._pays):
            return self._table.following(row, match)
        place = kernel.row_numbers(self.sorted.attr("places"))[match]
        return self._before(
            kernel, place, kernel.row_numbers(self.sorted.attr("firsts"))[place], self._limits(row)
        )

    def _limits(self, row: Row) -> list[SqlValue]:
        """`x`, and `y` if there is one."""
        return [
            _as_integer(bound.left, bound.is_upper == bool(at), row, (1 if at else -1) * bound.is_strict)
            for at, bound in enumerate(self._bounds)
        ]

    def _numbers(self, kernel: Kernel, name: str) -> Buffer:
        return Buffer(kernel.pointer(self.sorted.attr(name)), 8)

    def _before(self, kernel: Kernel, end: Int, first: Int, limits: Sequence[SqlValue]) -> Int:
        """The row at the last place from `first` to before `end` that has `b >= y`, or -1."""
        done, place = kernel.junction(), (end - 1).within(0, MAX_ROWS)
        with kernel.when(end <= first):
            done.arrive(kernel.int(-1))
        if len(limits) > 1:
            y, tree = limits[1].ordinal(), self._numbers(kernel, "tree")
            with kernel.when(self._numbers(kernel, "reach")[place] < y):
                done.arrive(kernel.int(-1))
            leaves = kernel.integer(self.sorted.attr("leaves"), 1, 2**31)
            node = kernel.counter(leaves + place)
            with kernel.loop() as leftward:  # to the largest subtree that ends just before this one
                leftward.exit_if(tree[node.value] >= y)
                node.value = ((node.value.word() >> node.value.word().trailing_zeros()) - 1).to_int(0, 2**32)
            with kernel.loop() as downward:
                downward.exit_if(node.value >= leaves)
                node.value = 2 * node.value + (tree[2 * node.value + 1] >= y).to_int()
            place = (node.value - leaves).within(0, MAX_ROWS)
        row = kernel.row_numbers(self.sorted.attr("rows"))[place]
        return done.finish(kernel.select(place >= first, row, kernel.int(-1)))


def sorting_pays(rows: int, keys: KeySet, probes: float) -> bool:
    """It leans to sorting, since too low an estimate would cost more than too high a one."""
    return (per_key := rows / max(keys.count, 1)) >= _PAIRS_PER_SEARCH and probes * per_key >= rows


def _as_integer(expr: Expr, is_reversed: bool, row: Row, step: int = 0) -> SqlValue:
    """It never falls as the value rises, or if reversed never rises. `step` is added if no values tie."""
    if row.simd:
        raise ScalarOnly
    value = row.value(expr)
    if isinstance(value.data, Bytes):
        number, step = (value.data.word().swap_bytes() ^ 1 << 63).to_int(), 0
    else:
        number = value.ordinal()
    number = (-1 - number if is_reversed else number) + step
    return SqlValue(BIGINT, number.greatest(INT64[0]).least(INT64[1]), value.valid)


def _sort(run: Run, relation: Relation) -> _Sorted:
    """Its vectors are each row's key, or -1; `a`; and perhaps `b`."""
    order, memory = sort_order(run, relation, [(0, False, False), (1, False, False)]), run.memory
    key, a, *b = (each.data for each in relation.vectors if isinstance(each, Flat))

    def kept(values: Array, dtype: type) -> Array:
        array = memory.spillable(len(values), dtype, TABLES)
        array[:] = values
        return array

    counts = key >= 0
    for vector in relation.vectors[1:]:
        counts &= True if vector.valid is None else vector.valid != 0
    rows = kept(order[counts[order]], np.int32)
    places, spans = (memory.spillable(n * relation.rows, np.int32, TABLES, zeroed=True) for n in (1, 2))
    places[rows], key = np.arange(len(rows)), key[rows].astype(np.intp)
    starts = np.flatnonzero(np.diff(key, prepend=-1))
    spans[2 * key[starts]], spans[2 * key[starts] + 1] = starts, np.append(starts, len(rows))[1:]
    leaves = 1 << max(len(rows) - 1, 0).bit_length() if b else 1
    tree = memory.spillable(2 * leaves, np.int64, TABLES)
    tree[leaves:] = INT64[0]
    below = tree[leaves : leaves + len(rows) * len(b)]
    below[:] = b[0][rows] if b else 0
    for level in (leaves >> up for up in range(1, leaves.bit_length())):
        np.maximum(
            tree[2 * level : 4 * level : 2], tree[2 * level + 1 : 4 * level : 2], out=tree[level : 2 * level]
        )
    reach = kept(np.maximum.accumulate(below), np.int64)
    return _Sorted(
        rows, places, kept(spans[2 * key], np.int32), spans, kept(a[rows], np.int64), reach, tree, leaves
    )


JoinTable = KeyTable | RangeTable

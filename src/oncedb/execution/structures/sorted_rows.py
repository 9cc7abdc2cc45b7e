"""Rows sorted into partitions and runs of peers. A *position* is a row's place in that order."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import numpy as np

from oncedb.codegen import Bool, Buffer, Int, SqlValue
from oncedb.columns.vectors import Array, Flat, Relation, Vector
from oncedb.data_classes import dataclass
from oncedb.datatypes.types import INTEGER, TINYINT, SqlType
from oncedb.execution.arrays.digits import VectorKey
from oncedb.execution.arrays.numbers import filled, numbers_vector, positions_of, running_count
from oncedb.execution.arrays.pieces import even_spans, taken, uncompressed
from oncedb.execution.arrays.sorting import sort_order
from oncedb.execution.kernels.kernel import Kernel
from oncedb.execution.kernels.readers import Reader, Reading, Reference, fetched
from oncedb.execution.kernels.scope import vector_of
from oncedb.execution.runtime.run import RUN, Run
from oncedb.execution.structures.parallel_for import new_array, parallel_for
from oncedb.functions import key_vector
from oncedb.physical.tasks import Action, Task
from oncedb.physical.values import NOTHING, Fact, Value, tuple_of
from oncedb.plan.expressions import Expr, Literal, Parameter, SortKey

T = TypeVar("T")
Span = tuple[Int, Int]  # a first position, and an end that is not before it


@dataclass(frozen=True)
class Runs:
    """Stretches of equal keys: run `ids[position]` goes from `starts[id]` up to `starts[id + 1]`."""

    ids: Array
    starts: Array


def runs_of(run: Run, changes: Array, level: int = 1) -> Runs:
    """A run begins wherever `changes` is below `level`."""
    rows = len(changes)
    ids = running_count(run, rows, lambda span: changes[span] < level)[1:]
    ids -= 1
    return Runs(ids, positions_of(run, rows + 1, lambda span: _begins(changes, span, level)))


def _begins(changes: Array, span: slice, level: int) -> Array:
    """The end counts as a beginning."""
    flags: Array = changes[span] < level
    return np.append(flags, True) if span.stop > len(changes) else flags


def run_id(kernel: Kernel, runs: Value[Runs], position: Int) -> Int:
    return kernel.row_numbers(runs.attr("ids"))[position]


def run_start(kernel: Kernel, runs: Value[Runs], id: Int) -> Int:
    return kernel.row_numbers(runs.attr("starts"))[id]


def run_span(kernel: Kernel, runs: Value[Runs], id: Int) -> Span:
    return run_start(kernel, runs, id), run_start(kernel, runs, id + 1)


def are_same(kernel: Kernel, a: Reading, b: Reading) -> Bool:
    """IS NOT DISTINCT FROM, for two readings of one vector."""
    if isinstance(a, Reference) and isinstance(b, Reference) and a.distinct:
        return (a.valid & b.valid & a.position.equals(b.position)) | ~(a.valid | b.valid)
    return fetched(kernel, a).is_not_distinct(fetched(kernel, b))


def _changes(order: Value[Array], levels: Sequence[Sequence[tuple[Value[Vector], SqlType]]]) -> Value[Array]:
    """For each position, the first level of keys at which its row differs from the one before."""
    result = Fact(new_array, RUN, order.map(len), dtype=np.int8)

    def body(kernel: Kernel, position: Int) -> Value[Array]:
        rows, found = kernel.row_numbers(order), kernel.junction()
        with kernel.when(position.equals(0)):
            found.arrive(kernel.int(0))
        previous, current = rows[position - 1], rows[position]
        for level, keys in enumerate(levels):
            for vector, type in keys:
                reader = Reader.of(kernel, vector, type)
                with kernel.when(~are_same(kernel, reader.read(previous), reader.read(current))):
                    found.arrive(kernel.int(level))
        Buffer(kernel.pointer(result), 1)[position] = found.finish(kernel.int(len(levels)))
        return result

    return parallel_for("window boundaries", order.map(len), body, (v for keys in levels for v, _ in keys))


class SortedRows:
    """`relation`, whose vectors hold `exprs`, sorted into partitions and runs of peers."""

    def __init__(
        self,
        relation: Value[Relation],
        exprs: Sequence[Expr],
        partition: Sequence[Expr],
        keys: Sequence[SortKey],
        *,
        with_peers: bool,
    ) -> None:
        self._relation, self._places = relation, {expr: place for place, expr in enumerate(exprs)}
        self._made: dict[Hashable, Any] = {}
        self.rows: Value[int] = relation.attr("rows")
        self.keys, self.sorts = keys, list[Task[Array]]()
        sort_keys = [
            (self._places[key.expr], key.descending, key.nulls_first)
            for key in (*map(SortKey, partition), *keys)
        ]
        self.order = self._sort(relation, sort_keys) if sort_keys else None
        levels = [partition, [key.expr for key in keys if with_peers]]
        if self.order and any(levels):
            changes = _changes(self.order, [[(self._unsorted(e), e.type) for e in level] for level in levels])
        else:
            changes = Fact(no_changes, RUN, self.rows)
        self.partitions = Fact(runs_of, RUN, changes)
        self.peers = Fact(runs_of, RUN, changes, level=2)
        self.needs = self.partitions, self.order or relation  # for reading any of these, or of its vectors

    def once(self, make: Callable[..., T], *args: Hashable) -> T:
        """`make(self, *args)`, shared by the window's calls."""
        if (make, args) not in self._made:
            self._made[make, args] = make(self, *args)
        made: T = self._made[make, args]
        return made

    def _unsorted(self, expr: Expr) -> Value[Any]:
        return vector_of(self._relation, self._places[expr])

    def _sorted(self, expr: Expr) -> Value[Vector]:
        return Fact(in_order_of, RUN, self._unsorted(expr), self.order or NOTHING)

    def vector(self, expr: Expr) -> Value[Vector]:
        """The value at each position."""
        return self.once(SortedRows._sorted, expr)

    def read(self, kernel: Kernel, expr: Expr, position: Int) -> Reading:
        if isinstance(expr, Literal | Parameter) and expr not in self._places:
            return kernel.constant(expr)
        return Reader.of(kernel, self.vector(expr), expr.type).read(position)

    def value(self, kernel: Kernel, expr: Expr, position: Int) -> SqlValue:
        return fetched(kernel, self.read(kernel, expr, position))

    def reordered(self, keys: tuple[SortKey, ...]) -> Value[Array]:
        """The positions, sorted within each partition by `keys`."""
        vectors = [(self.vector(key.expr), key.descending, key.nulls_first) for key in keys]
        return self._sorted_within(vectors)

    def runs_within(self, order: Value[Array], exprs: Sequence[Expr]) -> Value[Runs]:
        """The runs of equal `exprs` along an order from `reordered`."""
        return self._runs(order, [(self.vector(expr), expr.type) for expr in exprs])

    def _runs(self, order: Value[Array], keys: Sequence[tuple[Value[Vector], SqlType]]) -> Value[Runs]:
        changes = _changes(order, [[(self._partition_ids(), INTEGER), *keys]])
        return Fact(runs_of, RUN, changes)

    def first_occurrences(self, exprs: tuple[Expr, ...], mask: Value[Array | None]) -> Value[Array]:
        """For each position, the first in its partition that agrees with it on `exprs` and on `mask`."""

        keys = [(self.vector(expr).map(key_vector), expr.type) for expr in exprs]
        keys.append((Fact(mask_vector, RUN, mask, self.rows), TINYINT))
        order = self._sorted_within([(vector, False, False) for vector, _ in keys])
        return Fact(firsts_of_runs, RUN, order, self._runs(order, keys))

    def _partition_ids(self) -> Value[Vector]:
        return self.partitions.map(ids_vector)

    def _sorted_within(self, keys: Sequence[tuple[Value[Vector], bool, bool]]) -> Value[Array]:
        keys = [(self._partition_ids(), False, False), *keys]
        relation = Fact(Relation, tuple_of(vector for vector, *_ in keys), self.rows)
        return self._sort(
            relation, [(at, descending, first) for at, (_, descending, first) in enumerate(keys)]
        )

    def _sort(self, relation: Value[Relation], keys: Sequence[VectorKey]) -> Value[Array]:
        self.sorts.append(Action("sort", sort_order, relation, keys=keys))
        return self.sorts[-1]


def in_order_of(run: Run, vector: Vector, order: Array | None) -> Vector:
    ordered = vector if order is None else taken(run, Relation((vector,), len(vector)), order).vectors[0]
    return uncompressed(run, ordered)


def ids_vector(runs: Runs) -> Vector:
    return numbers_vector(runs.ids, len(runs.starts))


def mask_vector(run: Run, mask: Array | None, rows: int) -> Vector:
    data = run.memory.spillable(rows, np.int8, zeroed=True)
    data[:] = 0 if mask is None else mask
    return Flat(TINYINT, data, None, (0, 1))


def firsts_of_runs(run: Run, order: Array, runs: Runs) -> Array:
    firsts = run.memory.spillable(len(order), np.int32)
    for span in even_spans(run, len(firsts), 32):
        firsts[order[span]] = order[runs.starts[runs.ids[span]]]
    return firsts


def no_changes(run: Run, rows: int) -> Array:
    changes = filled(run, rows, np.int8, lambda _: 2)
    changes[:1] = 0
    return changes

"""A window's rows in its order. A *position* is a row's place in that order."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from oncedb.codegen import Bool, Buffer, Int, SqlValue
from oncedb.execution.kernel import Getter, Kernel
from oncedb.execution.readers import Reader, Reading, Reference
from oncedb.execution.run import Late, Run
from oncedb.execution.scope import vector_of
from oncedb.execution.sorting import sort_order
from oncedb.execution.spilling.pieces import even_spans, taken, uncompressed
from oncedb.execution.sweeps import sweep
from oncedb.plan.expressions import Expr, Literal, Parameter, SortKey
from oncedb.plan.types import INTEGER, TINYINT, SqlType
from oncedb.plan.vectors import Array, Flat, Relation, Vector

T = TypeVar("T")
Span = tuple[Int, Int]  # a first position, and an end that is not before it


@dataclass(frozen=True)
class Runs:
    """Stretches of equal keys: run `ids[position]` goes from `starts[id]` up to `starts[id + 1]`."""

    ids: Array
    starts: Array

    @staticmethod
    def beginning_at(run: Run, changes: Array, level: int = 1) -> Runs:
        """A run begins wherever `changes` is below `level`."""
        rows = len(changes)
        ids = running_count(run, rows, lambda span: changes[span] < level)[1:]
        ids -= 1
        return Runs(ids, positions_of(run, rows + 1, lambda span: _begins(changes, span, level)))


def _begins(changes: Array, span: slice, level: int) -> Array:
    """The end counts as a beginning."""
    flags: Array = changes[span] < level
    return np.append(flags, True) if span.stop > len(changes) else flags


def running_count(run: Run, rows: int, flags: Callable[[slice], Array]) -> Array:
    """How many flags are set before each position, and before the end."""
    counts = run.memory.spillable(rows + 1, np.int32)
    counts[0] = 0
    for span in even_spans(run, rows, 8):
        within = counts[span.start + 1 : span.stop + 1]
        np.cumsum(flags(span), dtype=np.int32, out=within)
        within += counts[span.start]
    return counts


def positions_of(run: Run, rows: int, flags: Callable[[slice], Array]) -> Array:
    """Where flags are set."""
    spans, done = list(even_spans(run, rows, 12)), 0
    positions = run.memory.spillable(sum(int(np.count_nonzero(flags(span))) for span in spans), np.int32)
    for span in spans:
        found = np.flatnonzero(flags(span))
        np.add(found, span.start, out=positions[done : done + len(found)], casting="unsafe")
        done += len(found)
    return positions


def filled(run: Run, rows: int, dtype: DTypeLike, values: Callable[[slice], Array | int]) -> Array:
    """An array that is worked out a span at a time, so that NumPy's temporaries stay small."""
    array = run.memory.spillable(rows, dtype)
    for span in even_spans(run, rows, 48):
        array[span] = values(span)
    return array


def numbers_vector(numbers: Array, limit: int) -> Flat:
    return Flat(INTEGER, numbers, None, (0, max(limit - 1, 0)))


def run_id(kernel: Kernel, runs: Late[Runs], position: Int) -> Int:
    return kernel.row_numbers(lambda run: runs(run).ids)[position]


def run_start(kernel: Kernel, runs: Late[Runs], id: Int) -> Int:
    return kernel.row_numbers(lambda run: runs(run).starts)[id]


def run_span(kernel: Kernel, runs: Late[Runs], id: Int) -> Span:
    return run_start(kernel, runs, id), run_start(kernel, runs, id + 1)


def fetched(kernel: Kernel, reading: Reading) -> SqlValue:
    return reading.fetch(kernel) if isinstance(reading, Reference) else reading


def are_same(kernel: Kernel, a: Reading, b: Reading) -> Bool:
    """IS NOT DISTINCT FROM, for two readings of one vector."""
    if isinstance(a, Reference) and isinstance(b, Reference) and a.distinct:
        return (a.valid & b.valid & a.position.equals(b.position)) | ~(a.valid | b.valid)
    return fetched(kernel, a).is_not_distinct(fetched(kernel, b))


def _changes(order: Late[Array], levels: Sequence[Sequence[tuple[Late[Vector], SqlType]]]) -> Late[Array]:
    """For each position, the first level of keys at which its row differs from the one before."""
    result = Late(lambda run: run.memory.spillable(len(order(run)), np.int8))

    def body(kernel: Kernel, position: Int) -> Getter[Array]:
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

    return sweep("window boundaries", order.map(len), body)


class Arrangement:
    """`relation`, whose vectors hold `exprs`, sorted into partitions and runs of peers."""

    def __init__(
        self,
        relation: Late[Relation],
        exprs: Sequence[Expr],
        partition: Sequence[Expr],
        keys: Sequence[SortKey],
        *,
        with_peers: bool,
    ) -> None:
        self._relation, self._places = relation, {expr: place for place, expr in enumerate(exprs)}
        self._made: dict[Hashable, Any] = {}
        self.rows, self.keys = relation.map(lambda rows: rows.rows), keys
        sort_keys = [
            (self._places[key.expr], key.descending, key.nulls_first)
            for key in (*map(SortKey, partition), *keys)
        ]
        self.order = Late(lambda run: sort_order(run, relation(run), sort_keys, self)) if sort_keys else None
        levels = [partition, [key.expr for key in keys if with_peers]]
        if self.order and any(levels):
            changes = _changes(self.order, [[(self._unsorted(e), e.type) for e in level] for level in levels])
        else:
            changes = Late(lambda run: _no_changes(run, self.rows(run)))
        self.partitions = Late(lambda run: Runs.beginning_at(run, changes(run)))
        self.peers = Late(lambda run: Runs.beginning_at(run, changes(run), 2))

    def once(self, make: Callable[..., T], *args: Hashable) -> T:
        """`make(self, *args)`, shared by the window's calls."""
        if (make, args) not in self._made:
            self._made[make, args] = make(self, *args)
        made: T = self._made[make, args]
        return made

    def _unsorted(self, expr: Expr) -> Late[Any]:
        return vector_of(self._relation, self._places[expr])

    def _sorted(self, expr: Expr) -> Late[Vector]:
        vector, order = self._unsorted(expr), self.order
        if order is None:
            return Late(lambda run: uncompressed(run, vector(run)))
        held = Late(lambda run: taken(run, Relation((vector(run),), self.rows(run)), order(run)))
        return Late(lambda run: uncompressed(run, held(run).vectors[0]))

    def vector(self, expr: Expr) -> Late[Vector]:
        """The value at each position."""
        return self.once(Arrangement._sorted, expr)

    def read(self, kernel: Kernel, expr: Expr, position: Int) -> Reading:
        if isinstance(expr, Literal | Parameter) and expr not in self._places:
            return kernel.constant(expr)
        return Reader.of(kernel, self.vector(expr), expr.type).read(position)

    def value(self, kernel: Kernel, expr: Expr, position: Int) -> SqlValue:
        return fetched(kernel, self.read(kernel, expr, position))

    def reordered(self, keys: tuple[SortKey, ...]) -> Late[Array]:
        """The positions, sorted within each partition by `keys`."""
        vectors = [(self.vector(key.expr), key.descending, key.nulls_first) for key in keys]
        return self._sorted_within(vectors)

    def runs_within(self, order: Late[Array], exprs: Sequence[Expr]) -> Late[Runs]:
        """The runs of equal `exprs` along an order from `reordered`."""
        return self._runs(order, [(self.vector(expr), expr.type) for expr in exprs])

    def _runs(self, order: Late[Array], keys: Sequence[tuple[Late[Vector], SqlType]]) -> Late[Runs]:
        changes = _changes(order, [[(self._partition_ids(), INTEGER), *keys]])
        return Late(lambda run: Runs.beginning_at(run, changes(run)))

    def first_occurrences(self, exprs: tuple[Expr, ...], mask: Late[Array | None]) -> Late[Array]:
        """For each position, the first in its partition that agrees with it on `exprs` and on `mask`."""

        def flags(run: Run) -> Vector:
            kept, data = mask(run), run.memory.spillable(self.rows(run), np.int8, zeroed=True)
            data[:] = 0 if kept is None else kept
            return Flat(TINYINT, data, None, (0, 1))

        keys = [*((self.vector(expr), expr.type) for expr in exprs), (Late(flags), TINYINT)]
        order = self._sorted_within([(vector, False, False) for vector, _ in keys])
        equal = self._runs(order, keys)

        def compute(run: Run) -> Array:
            runs, firsts = equal(run), run.memory.spillable(self.rows(run), np.int32)
            for span in even_spans(run, len(firsts), 32):
                firsts[order(run)[span]] = order(run)[runs.starts[runs.ids[span]]]
            return firsts

        return Late(compute)

    def _partition_ids(self) -> Late[Vector]:
        return self.partitions.map(lambda runs: numbers_vector(runs.ids, len(runs.starts)))

    def _sorted_within(self, keys: Sequence[tuple[Late[Vector], bool, bool]]) -> Late[Array]:
        keys = [(self._partition_ids(), False, False), *keys]
        sort_keys = [
            (place, descending, nulls_first) for place, (_, descending, nulls_first) in enumerate(keys)
        ]
        return Late(
            lambda run: sort_order(
                run, Relation(tuple(vector(run) for vector, *_ in keys), self.rows(run)), sort_keys, self
            )
        )


def _no_changes(run: Run, rows: int) -> Array:
    changes = filled(run, rows, np.int8, lambda _: 2)
    changes[:1] = 0
    return changes


class Place:
    """The current row of a window, in generated code."""

    def __init__(self, kernel: Kernel, rows: Arrangement, position: Int) -> None:
        self.kernel, self.rows, self.position = kernel, rows, position
        self.partition = run_id(kernel, rows.partitions, position)
        self.start, self.end = run_span(kernel, rows.partitions, self.partition)

    def peer_id(self, position: Int | None = None) -> Int:
        return run_id(self.kernel, self.rows.peers, self.position if position is None else position)

    def peers(self) -> Span:
        return run_span(self.kernel, self.rows.peers, self.peer_id())

    def value(self, expr: Expr) -> SqlValue:
        return self.rows.value(self.kernel, expr, self.position)

    def read_at(self, expr: Expr, position: Int, exists: Bool) -> Reading:
        """The value at a position that is arbitrary unless it `exists`; NULL then."""
        safe = self.kernel.select(exists, position, self.position).within(0, self.position.high)
        return self.rows.read(self.kernel, expr, safe).only_if(exists)

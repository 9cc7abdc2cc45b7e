"""Building links and indexes, and checking links that come from disk."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from oncedb.codegen import Bool, Buffer, Int, all_valid, simd
from oncedb.errors import UnsupportedError
from oncedb.execution.batch import Batch
from oncedb.execution.collecting import collect
from oncedb.execution.joins.tables import KeyTable
from oncedb.execution.kernel import Kernel
from oncedb.execution.memory import LASTING, TABLES
from oncedb.execution.pipeline import Outcome, Pipeline, Stream
from oncedb.execution.row_scan import RowScan
from oncedb.execution.run import Run, fixed
from oncedb.execution.scans import over
from oncedb.execution.scope import Gathered, Scope
from oncedb.execution.selection import Condition
from oncedb.execution.sorting import sort_order
from oncedb.execution.spilling.pieces import taken
from oncedb.plan.arrow import take, to_text
from oncedb.plan.expressions import Column, any_of, new_column, predicate
from oncedb.plan.tables import Children, Index, Link
from oncedb.plan.types import BOOLEAN, INTEGER
from oncedb.plan.vectors import Array, Flat, Packed, Relation, Vector

_SAMPLE_ROWS = 1 << 18  # most keys that repeat do so early, which spares a table of them all


def _keys_of(vectors: Sequence[Vector]) -> KeyTable:
    relation = fixed(Relation(tuple(vectors), len(vectors[0])))
    return KeyTable(relation, [vector.type for vector in vectors], [False] * len(vectors))


def build_link(run: Run, child: Sequence[Vector], parent: Sequence[Vector]) -> Link | None:
    """None if the parent's key is not unique. Children that lie in their parents' order get their offsets."""
    for ours, theirs in zip(child, parent, strict=True):
        if ours.type != theirs.type and not (ours.type.is_integer and theirs.type.is_integer):
            raise UnsupportedError(f"a link from {ours.type} to {theirs.type} is not supported")
    parents, rows = len(parent[0]), len(child[0])
    sample = _keys_of([take(vector, slice(0, _SAMPLE_ROWS)) for vector in parent])
    table = _keys_of(parent) if parents > _SAMPLE_ROWS else sample
    if not (sample.is_unique(run) and table.is_unique(run)):
        return None
    keys = [new_column("key", vector.type) for vector in child]
    stream = over(fixed(Relation(tuple(child), rows)), keys)
    bits = max(parents.bit_length(), 1)
    data = run.memory.spillable((rows * bits + 7) // 8, np.uint8, LASTING, zeroed=True)
    sink = _Pack(table, keys, table.first(stream.scope, keys), stream.source.row, data, parents)
    unmatched, null_keys = Pipeline(stream, sink).result(run)
    ascending = not unmatched and _survey(run, Packed(data, rows, parents, False))[1]
    link = Link(Packed(data, rows, parents, unmatched > 0, ascending), unmatched - null_keys, null_keys)
    return Link(link.parents, link.orphans, link.null_keys, build_children(run, link)) if ascending else link


@dataclass(frozen=True)
class _Pack:
    """Writes each row's parent, and counts the rows without one and those among them with a NULL key."""

    table: KeyTable
    keys: Sequence[Column]
    parent: Column
    row: Column
    data: Array
    parents: int
    label: str = "link"

    def emit(self, batch: Batch) -> Callable[[Outcome], tuple[int, int]]:
        kernel, bits = batch.kernel, max(self.parents.bit_length(), 1)
        kernel.align = _at_whole_words
        data, none, counts = (
            kernel.pointer(lambda _: self.data),
            kernel.integer(lambda _: self.parents),
            kernel.new_cells(2),
        )
        self.table.prefetch(batch, self.keys)
        words = Buffer(data + (batch.read(self.row, kernel.int(0)) >> 6) * (8 * bits), 8)
        unmatched, null_keys, pending = kernel.counter(0), kernel.counter(0), kernel.variable(kernel.word(0))
        with batch.rows([self.parent]) as (position, row):
            parent = row.number(self.parent)[0]
            unmatched.value += (parent < 0).to_int()
            null_keys.value += (~all_valid(kernel, map(row.value, self.keys))).to_int()
            number, bit = kernel.select(parent < 0, none, parent).word(), position * bits
            words[bit >> 6] = (word := pending.value | (number << (bit & 63))).to_int()
            pending.value = kernel.select((bit & 63) + bits >= 64, (number >> 1) >> (63 - (bit & 63)), word)
        with kernel.when((batch.count * bits & 63) > 0):
            words[batch.count * bits >> 6] = pending.value.to_int()
        for offset, count in enumerate((unmatched, null_keys)):
            cell = kernel.cell(counts + offset)
            cell.store(cell.load_word() + count.value)
        return lambda outcome: (
            sum(worker.frame[counts] for worker in outcome.workers),
            sum(worker.frame[counts + 1] for worker in outcome.workers),
        )


def _at_whole_words(run: Run, morsels: Array) -> Array:
    aligned = np.minimum(-(-morsels // 64) * 64, morsels[-1, 1])
    nonempty: Array = aligned[aligned[:, 0] < aligned[:, 1]]
    return nonempty


@dataclass(frozen=True)
class _Each:
    """A sink that does something with each row's number and parent, and gives the sums of two counts."""

    columns: Sequence[Column]
    act: Callable[..., Sequence[Bool] | None]
    label: str = "link"

    def emit(self, batch: Batch) -> Callable[[Outcome], list[int]]:
        kernel = batch.kernel
        first, counts = kernel.new_cells(2), [kernel.counter(0), kernel.counter(0)]
        with batch.rows() as (_, row):
            for count, holds in zip(
                counts, self.act(kernel, *(row.number(c)[0] for c in self.columns)) or (), strict=False
            ):
                count.value += holds.to_int()
        for offset, count in enumerate(counts):
            kernel.cell(first + offset).store(kernel.cell(first + offset).load_word() + count.value)
        return lambda outcome: [sum(worker.frame[first + n] for worker in outcome.workers) for n in (0, 1)]


def _for_each(
    run: Run, packed: Packed, act: Callable[..., Sequence[Bool] | None], *, parallel: bool
) -> list[int]:
    scope = Scope()
    source = RowScan(scope, lambda _: packed.rows, "link")
    parent = scope.define("parent", INTEGER, Gathered(fixed(packed), source.row))
    return Pipeline(Stream(source, scope), _Each((source.row, parent), act), parallel=parallel).result(run)


def _survey(run: Run, packed: Packed) -> tuple[bool, bool]:
    """Whether every row number is in range, and whether none is less than the one before."""

    def check(kernel: Kernel, row: Int, parent: Int) -> Sequence[Bool]:
        before = simd.unpack(kernel.pointer(lambda _: packed.data), packed.bits, (row - 1).greatest(0))
        return parent >= kernel.integer(lambda _: packed.limit + packed.nullable), parent < before

    outside, descents = _for_each(run, packed, check, parallel=True)
    return not outside, not descents


def check_link(run: Run, link: Link) -> bool:
    """Whether generated code may follow its row numbers without looking."""
    in_range, ascending = _survey(run, link.parents)
    return in_range and (not link.parents.ascending or (ascending and not link.parents.nullable))


def rows_without_parent(run: Run, packed: Packed, live: Flat | None, *, unmatched: bool) -> Array:
    """The rows whose parent is deleted, and if `unmatched` those that have none."""
    scope = Scope()
    source = RowScan(scope, lambda _: packed.rows, "link")
    parent = scope.define("parent", INTEGER, Gathered(fixed(packed), source.row))
    tests = [predicate("is_null", parent)] if unmatched else []
    if live is not None:
        tests.append(predicate("not", scope.define("live", BOOLEAN, Gathered(fixed(live), parent))))
    (rows,) = collect(Stream(source, scope, [Condition(any_of(tests), 0.01)]), [source.row])(run).vectors
    assert isinstance(rows, Flat)
    return rows.data


def build_children(run: Run, link: Link) -> Children:
    packed = link.parents
    ends = run.memory.spillable(packed.limit + 2, np.int32, LASTING, zeroed=True)

    def mark_end(kernel: Kernel, row: Int, parent: Int) -> None:
        kernel.row_numbers(lambda _: ends)[parent + 1] = row + 1

    def count(kernel: Kernel, row: Int, parent: Int) -> None:
        kernel.row_numbers(lambda _: ends)[parent + 1] += 1

    if packed.ascending:
        _for_each(run, packed, mark_end, parallel=False)
        return Children(np.maximum.accumulate(ends, out=ends)[:-1], None)
    _for_each(run, packed, count, parallel=False)
    offsets = ends.cumsum(dtype=np.int32, out=ends)[:-1]
    free = run.memory.spillable(len(offsets), np.int32, TABLES)
    free[:] = offsets
    rows = run.memory.spillable(packed.rows, np.int32, LASTING)

    def place(kernel: Kernel, row: Int, parent: Int) -> None:
        places = kernel.row_numbers(lambda _: free)
        kernel.row_numbers(lambda _: rows)[(at := places[parent])] = row
        places[parent] = at + 1

    _for_each(run, packed, place, parallel=False)
    return Children(offsets, rows[: offsets[-1]])


def build_index(run: Run, vector: Vector) -> Index:
    order = sort_order(run, Relation((vector,), len(vector)), [(0, False, False)])
    rows = order if vector.valid is None else order[: np.count_nonzero(vector.valid)]
    scope = Scope()
    source = RowScan(scope, lambda _: max(len(rows) - 1, 0), "index")

    def value(shift: int) -> Column:
        number = scope.define(
            "row", INTEGER, Gathered(fixed(Flat(INTEGER, rows[shift:], None, (0, len(vector)))), source.row)
        )
        return scope.define("key", vector.type, Gathered(fixed(vector), number))

    stream = Stream(source, scope, [Condition(predicate("<>", value(0), value(1)))])
    (changes,) = collect(stream, [source.row])(run).vectors
    assert isinstance(changes, Flat)
    offsets = run.memory.spillable(len(changes) + 1 + bool(len(rows)), np.int32)
    offsets[0], offsets[-1] = 0, len(rows)
    np.add(changes.data, 1, out=offsets[1:-1], dtype=np.int32)
    (firsts,) = taken(run, Relation((Flat(INTEGER, rows),), len(rows)), offsets[:-1]).vectors
    assert isinstance(firsts, Flat)
    (keys,) = taken(run, Relation((vector,), len(vector)), firsts.data).vectors
    return Index(replace(keys if isinstance(keys, Flat) else to_text(keys), valid=None), offsets, rows)

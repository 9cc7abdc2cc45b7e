"""Building links and indexes, and checking links that come from disk."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from oncedb.codegen import Bool, Buffer, Int, Pointer, Word, all_valid, simd
from oncedb.codegen.numbers import INT64
from oncedb.columns.arrow import take, to_text
from oncedb.columns.integers import is_ascending
from oncedb.columns.tables import Index, Link
from oncedb.columns.vectors import Array, Flat, Packed, Relation, Vector
from oncedb.data_classes import dataclass
from oncedb.datatypes.types import BOOLEAN, INTEGER
from oncedb.errors import UnsupportedError
from oncedb.execution.arrays.pieces import taken
from oncedb.execution.arrays.sorting import sort_order
from oncedb.execution.backward_indexes import build_children
from oncedb.execution.kernels.batch import Batch
from oncedb.execution.kernels.kernel import BLOCK, Kernel
from oncedb.execution.kernels.pipeline import Finish, FusedPipeline, Stream
from oncedb.execution.kernels.row_scan import RowScan
from oncedb.execution.kernels.scope import Gathered, Scope
from oncedb.execution.kernels.selection import Condition
from oncedb.execution.routines import Routine
from oncedb.execution.runtime.memory import LASTING
from oncedb.execution.runtime.run import Run
from oncedb.execution.scheduler import Scheduler, compute
from oncedb.execution.structures.collect import collect
from oncedb.execution.structures.key_tables import KeyTable
from oncedb.execution.structures.parallel_for import parallel_for
from oncedb.execution.structures.relations import over
from oncedb.physical.values import NOTHING, Constant, Value, is_present
from oncedb.plan.expressions import Column, any_of, new_column, predicate

_COMPILED_SURVEY_ROWS = 1 << 16  # NumPy looks over fewer in less time than compiling takes
_SURVEY_LANES = 8  # more would take longer to compile than they save
_SAMPLE_ROWS = 1 << 18  # most keys that repeat do so early, which spares a table of them all


def _keys_of(vectors: Sequence[Vector]) -> KeyTable:
    relation = Constant(Relation(tuple(vectors), len(vectors[0])))
    return KeyTable("parents", relation, [vector.type for vector in vectors], [False] * len(vectors))


def build_link(run: Run, child: Sequence[Vector], parent: Sequence[Vector]) -> Link | None:
    """None if the parent's key is not unique. Children that lie in their parents' order get their offsets."""
    for ours, theirs in zip(child, parent, strict=True):
        if ours.type != theirs.type and not (ours.type.is_integer and theirs.type.is_integer):
            raise UnsupportedError(f"a link from {ours.type} to {theirs.type} is not supported")
    parents, rows = len(parent[0]), len(child[0])
    sample = _keys_of([take(vector, slice(0, _SAMPLE_ROWS)) for vector in parent])
    table = _keys_of(parent) if parents > _SAMPLE_ROWS else sample
    keys = [new_column("key", vector.type) for vector in child]
    stream = over(Constant(Relation(tuple(child), rows)), keys)
    bits = max(parents.bit_length(), 1)
    with Scheduler(run) as scheduler:
        if not (scheduler.result(sample.is_unique) and scheduler.result(table.is_unique)):
            return None
        data = run.memory.spillable((rows * bits + 7) // 8, np.uint8, LASTING, zeroed=True)
        sink = _Pack(table, keys, table.first(stream.scope, keys), stream.source.row, data, parents)
        unmatched, null_keys = scheduler.result(FusedPipeline(stream, sink))
    ascending = not unmatched and _survey(run, Packed(data, rows, parents, False), order=True)
    link = Link(Packed(data, rows, parents, unmatched > 0, ascending), unmatched - null_keys, null_keys)
    return Link(link.parents, link.orphans, link.null_keys, build_children(run, link)) if ascending else link


class _Packer:
    """Writes the numbers of consecutive rows, from a `first` that is a multiple of 64."""

    def __init__(self, data: Pointer, bits: Int, first: Int) -> None:
        self._code, self._bits = data.code, bits
        self._words = Buffer(data + (first >> 6) * (8 * bits), 8)
        self._pending = data.code.variable(data.code.word(0))

    def add(self, position: Int, number: Word) -> None:
        bit = position * self._bits
        self._words[bit >> 6] = (word := self._pending.value | (number << (bit & 63))).to_int()
        rest = (number >> 1) >> (63 - (bit & 63))
        self._pending.value = self._code.select((bit & 63) + self._bits >= 64, rest, word)

    def finish(self, count: Int) -> None:
        with self._code.when((count * self._bits & 63) > 0):
            self._words[count * self._bits >> 6] = self._pending.value.to_int()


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

    def needs(self, scope: Scope) -> Iterable[Value[Any]]:
        return scope.needs([self.parent])

    def emit(self, batch: Batch) -> Finish[tuple[int, int]]:
        kernel, bits = batch.kernel, max(self.parents.bit_length(), 1)
        kernel.signature.align = Constant(_at_whole_words)
        data = kernel.pointer(self.data)
        none = kernel.integer(self.parents)
        counts = kernel.new_cells(2)
        self.table.prefetch(batch, self.keys)
        packer = _Packer(data, kernel.int(bits), batch.read(self.row, kernel.int(0)))
        unmatched, null_keys = kernel.counter(0), kernel.counter(0)
        with batch.rows([self.parent]) as (position, row):
            parent = row.number(self.parent)[0]
            unmatched.value += (parent < 0).to_int()
            null_keys.value += (~all_valid(kernel, map(row.value, self.keys))).to_int()
            packer.add(position, kernel.select(parent < 0, none, parent).word())
        packer.finish(batch.count)
        for offset, count in enumerate((unmatched, null_keys)):
            cell = kernel.cell(counts + offset)
            cell.store(cell.load_word() + count.value)
        return lambda outcome: (
            sum(worker.frame[counts] for worker in outcome.workers),
            sum(worker.frame[counts + 1] for worker in outcome.workers),
        )


@dataclass(frozen=True)
class _Counting:
    keys: Flat
    first: int
    packed: Packed
    highest: Array  # of the numbers in each block


def _count_block(kernel: Kernel, job: Value[_Counting], block: Int) -> None:
    """It takes the keys' bytes as they come, and relies on nothing that is said of them."""
    keys = Buffer(kernel.pointer(job.attr("keys.data")), kernel.assume(job.attr("keys.data.itemsize")))
    nullable = kernel.assume(job.attr("keys.valid").map(is_present))
    valid = Buffer(kernel.pointer(job.attr("keys.valid")), 1)
    first = kernel.integer(job.attr("first"), *INT64)
    limit = kernel.integer(job.attr("packed.limit")).word()
    start, bits = block * BLOCK, kernel.integer(job.attr("packed.bits"), 1, 32)
    count = (kernel.integer(job.attr("packed.rows")) - start).least(BLOCK).within(0, BLOCK)
    packer = _Packer(kernel.pointer(job.attr("packed.data")), bits, start)
    highest = kernel.variable(kernel.word(0))
    with kernel.count(0, count) as position:
        distance = keys[start + position].word() - first
        if nullable:
            distance |= (valid[start + position] - 1).word()
        packer.add(position, number := kernel.select(distance < limit, distance, limit))
        highest.value = kernel.select(highest.value < number, number, highest.value)
    packer.finish(count)
    kernel.row_numbers(job.attr("highest"))[block] = highest.value.to_int()


_COUNT = Routine("link", _count_block)
_COUNTING_WORK = 1 << 20  # whatever the rows, so that all sizes share a kernel


def count_from(run: Run, keys: Flat, first: int, limit: int) -> Packed:
    """The row numbers of a link to `limit` parents whose keys count up from `first`."""
    rows, bits = len(keys), max(limit.bit_length(), 1)
    data = run.memory.spillable((rows * bits + 7) // 8, np.uint8, LASTING, zeroed=True)
    job = _Counting(keys, first, Packed(data, rows, limit, True), np.zeros(-(-rows // BLOCK), np.int32))
    _COUNT(run, job, len(job.highest), _COUNTING_WORK)
    return replace(job.packed, nullable=bool((job.highest == limit).any()))


def _at_whole_words(morsels: Array) -> Array:
    aligned = np.minimum(-(-morsels // 64) * 64, morsels[-1, 1])
    nonempty: Array = aligned[aligned[:, 0] < aligned[:, 1]]
    return nonempty


def _survey(run: Run, packed: Packed, *, order: bool) -> bool:
    """Whether every row number is in range and, if `order`, none is less than the one before."""
    end, lanes = packed.limit + packed.nullable, _SURVEY_LANES
    blocks = packed.rows // BLOCK if packed.rows >= _COMPILED_SURVEY_ROWS else 0
    rest = packed.numbers_at(np.arange(max(blocks * BLOCK - 1, 0), packed.rows))
    if (rest >= end).any() or (order and not is_ascending(rest)):
        return False
    faulty = np.zeros(1, np.int32)

    def check(kernel: Kernel, block: Int) -> Value[None]:
        data, first = kernel.pointer(packed.data), block * BLOCK
        limit = kernel.integer(end)
        seen = Buffer(kernel.stack(4 * (BLOCK + 1)), 4, 0, 2**31 - 1)  # after the last of the block before

        def require(holds: Bool) -> None:
            with kernel.when(~holds.mask().equals(2**lanes - 1), rare=True):
                kernel.row_numbers(faulty)[0] = kernel.int(1)
                kernel.stop_early()

        with kernel.count(0, kernel.int(BLOCK), lanes) as at:
            parents = simd.unpack_lanes(data, packed.bits, first + at, lanes)
            if order:
                seen[at + 1] = parents
            require(parents < limit)
        if order:
            seen[0] = simd.unpack(data, packed.bits, (first - 1).greatest(0))
            with kernel.count(0, kernel.int(BLOCK), lanes) as at:
                require(seen.consecutive(at, lanes) <= seen.consecutive(at + 1, lanes))
        return NOTHING

    if blocks:
        compute(run, parallel_for("link", Constant(blocks), check, (), rows=Constant(packed.rows // lanes)))
    return not faulty[0]


def check_link(run: Run, link: Link) -> bool:
    """Whether generated code may follow its row numbers without looking."""
    packed = link.parents
    return not (packed.ascending and packed.nullable) and _survey(run, packed, order=packed.ascending)


def rows_without_parent(run: Run, packed: Packed, live: Flat | None, *, unmatched: bool) -> Array:
    """The rows whose parent is deleted, and if `unmatched` those that have none."""
    scope = Scope()
    source = RowScan(scope, Constant(packed.rows), "link")
    parent = scope.define("parent", INTEGER, Gathered(Constant(packed), source.row))
    tests = [predicate("is_null", parent)] if unmatched else []
    if live is not None:
        tests.append(predicate("not", scope.define("live", BOOLEAN, Gathered(Constant(live), parent))))
    (rows,) = compute(
        run, collect(Stream(source, scope, [Condition(any_of(tests), 0.01)]), [source.row])
    ).vectors
    assert isinstance(rows, Flat)
    return rows.data


def build_index(run: Run, vector: Vector) -> Index:
    order = sort_order(run, Relation((vector,), len(vector)), [(0, False, False)])
    rows = order if vector.valid is None else order[: np.count_nonzero(vector.valid)]
    scope = Scope()
    source = RowScan(scope, Constant(max(len(rows) - 1, 0)), "index")

    def value(shift: int) -> Column:
        number = scope.define(
            "row",
            INTEGER,
            Gathered(Constant(Flat(INTEGER, rows[shift:], None, (0, len(vector)))), source.row),
        )
        return scope.define("key", vector.type, Gathered(Constant(vector), number))

    stream = Stream(source, scope, [Condition(predicate("<>", value(0), value(1)))])
    (changes,) = compute(run, collect(stream, [source.row])).vectors
    assert isinstance(changes, Flat)
    offsets = run.memory.spillable(len(changes) + 1 + bool(len(rows)), np.int32)
    offsets[0], offsets[-1] = 0, len(rows)
    np.add(changes.data, 1, out=offsets[1:-1], dtype=np.int32)
    (firsts,) = taken(run, Relation((Flat(INTEGER, rows),), len(rows)), offsets[:-1]).vectors
    assert isinstance(firsts, Flat)
    (keys,) = taken(run, Relation((vector,), len(vector)), firsts.data).vectors
    return Index(replace(keys if isinstance(keys, Flat) else to_text(keys), valid=None), offsets, rows)

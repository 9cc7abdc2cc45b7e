"""Finding the rows of a finished relation by key: through a bitmap where keys are dense, else by hashing."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from oncedb.codegen import Bool, Buffer, Int, Pointer, ScalarOnly, SqlValue, Word, all_valid
from oncedb.columns.integers import is_ascending
from oncedb.columns.vectors import MAX_ROWS, Array, Flat, Relation
from oncedb.data_classes import dataclass
from oncedb.datatypes.types import BOOLEAN, INTEGER, Form, SqlType
from oncedb.execution.arrays.key_sets import ROW_MASK, Bitmap, KeySet, keys_in
from oncedb.execution.arrays.numbers import Bounds, exact_bounds
from oncedb.execution.kernels.batch import Batch
from oncedb.execution.kernels.expressions import Row
from oncedb.execution.kernels.kernel import Kernel
from oncedb.execution.kernels.pipeline import Finish, FusedPipeline
from oncedb.execution.kernels.readers import Reader, fetched
from oncedb.execution.kernels.scope import Applied, Scope, vector_of
from oncedb.execution.runtime.memory import TABLES
from oncedb.execution.runtime.run import RUN, Run
from oncedb.execution.structures.bitmaps import BitmapAccess, BuildBitmap, extent_for
from oncedb.execution.structures.relations import over
from oncedb.physical.tasks import either, when
from oncedb.physical.values import NOTHING, Fact, Value, exceeds, folded, is_present, plus
from oncedb.plan.expressions import Column, Expr, new_column

_SEED = 0x2545F4914F6CDD1D
_CACHED_SLOTS = 1 << 16
_BITMAP_COST, _HASHING_COST = 3, 12

SizeCheck = Callable[[Run, int], None]


@dataclass(frozen=True)
class _Chains:
    """Row numbers are stored plus one, so that zeroed memory is empty."""

    heads: Array | None  # by rank in the bitmap, or by hash under a tag; None if a key's rank is its row
    following: Array | None  # for each row, another with the same key; None if keys are unique
    keys: int


def contains(scope: Scope, bitmap: Value[Bitmap | None], expr: Expr) -> Column:
    """A test for the members of a bitmap that every run has."""
    emit = functools.partial(_is_member, BitmapAccess(bitmap), expr)
    return scope.define("is a key", BOOLEAN, Applied((expr,), emit, _BITMAP_COST, needs=(bitmap,)))


def _is_member(bitmap: BitmapAccess, expr: Expr, row: Row) -> SqlValue:
    number, valid = row.number(expr)
    return SqlValue.boolean(valid & bitmap.contains(row.kernel, number))


class KeyTable:
    """Rows with a NULL in a key are left out, unless it is null-safe. Without keys every row matches.

    Testing for a key needs `keys`. Finding its rows needs `chains` too.
    """

    def __init__(
        self,
        label: str,
        relation: Value[Relation],
        types: Sequence[SqlType],
        null_safe: Sequence[bool],
        marked: Value[Bitmap | None] | None = None,
        *,
        hashed: bool = False,
        check_size: SizeCheck | None = None,
    ) -> None:
        """The relation's vectors are the keys. A run that has `marked` can test membership without it.

        `hashed` rules out a bitmap. `check_size` is told the table's bytes before they are taken.
        """
        self.label, self._relation, self._null_safe = label, relation, tuple(null_safe)
        self._keys = [new_column("key", type) for type in types]
        self._vectors = [vector_of(relation, at).named(f"key of {label}") for at in range(len(types))]
        self.rows: Value[int] = relation.attr("rows").named(f"rows of {label}")
        self.extent: Value[tuple[int, int] | None] = NOTHING  # of the bitmap that its keys would take
        self.bitmap: Value[Bitmap | None] = NOTHING
        self.keys: Value[KeySet] = self.rows.map(the_empty_key)
        self.is_unique: Value[bool] = self.rows.map(is_at_most_one)
        self.chains: Value[Any] = relation
        if types:
            self._plan_building(marked, hashed, check_size)
        self._access = BitmapAccess(self.bitmap)
        self._firsts: dict[tuple[Scope, tuple[Expr, ...]], Column] = {}

    def _plan_building(
        self, marked: Value[Bitmap | None] | None, hashed: bool, check: SizeCheck | None
    ) -> None:
        relation, stream = self._relation, over(self._relation, self._keys, f"keys of {self.label}")
        matches_null = relation.map(has_null_to_match, null_safe=self._null_safe)

        if not hashed and len(self._keys) == 1 and self._keys[0].type.is_ordinal:
            self.extent = Fact(extent_for, RUN, Fact(key_bounds, relation, matches_null), self.rows)
            self.bitmap = when(self.extent, FusedPipeline(stream, BuildBitmap(self._keys[0], self.extent)))
        if marked:
            self.bitmap = either(marked, marked, self.bitmap)
        self._has_unique_ranks = Fact(has_unique_ranks, self.bitmap, relation)
        self._arrays = Fact(
            table_arrays, RUN, self.bitmap, self.rows, self._has_unique_ranks, check_size=check
        )
        insert = _Insert(functools.partial(self._insert, stream.source.row), (self._arrays,))
        filled = Fact(
            chains_in, FusedPipeline(stream, insert), self._arrays, self.bitmap, self._has_unique_ranks
        )
        in_order = Fact(are_ranks_rows, self._has_unique_ranks, relation)
        self.chains = filled if self.bitmap is NOTHING else either(in_order, self.rows.map(no_chains), filled)
        hashed_keys = Fact(keys_in_slots, filled, relation, matches_null)
        self.keys = either(self.bitmap, self.bitmap.map(keys_in), hashed_keys)
        self.is_unique = Fact(has_unique_keys, self.keys, relation).named(f"keys of {self.label} are unique")
        for what, value in (
            ("extent", self.extent),
            ("bitmap", self.bitmap),
            ("chains", self.chains),
            ("keys", self.keys),
        ):
            value.named(f"{what} of {self.label}")

    # Probing

    def contains(self, scope: Scope, exprs: Sequence[Expr]) -> Column:
        def emit(row: Row) -> SqlValue:
            if self._is_dense(row.kernel):
                return _is_member(self._access, exprs[0], row)
            return SqlValue.boolean(self._first(row, exprs) >= 0)

        return scope.define("is a key", BOOLEAN, Applied(tuple(exprs), emit, self._cost, needs=(self.keys,)))

    def has_first(self, scope: Scope, exprs: Sequence[Expr]) -> Column:
        """As `contains`, where `first` will be read too. A string's entry is then looked up only once."""
        if [key.type.form for key in self._keys] != [Form.TEXT]:
            return self.contains(scope, exprs)
        first = self.first(scope, exprs)

        def emit(row: Row) -> SqlValue:
            return SqlValue.boolean(row.number(first)[0] >= 0)

        test = Applied(tuple(exprs), emit, self._cost, closed=False, needs=(self.keys, self.chains))
        return scope.define("is a key", BOOLEAN, test)

    def first(self, scope: Scope, exprs: Sequence[Expr]) -> Column:
        """A row with these keys, or -1."""

        def emit(row: Row) -> SqlValue:
            return SqlValue.of(INTEGER, self._first(row, exprs))

        if (asked := (scope, tuple(map(scope.resolve, exprs)))) not in self._firsts:
            needs, span = (self.keys, self.chains), (-1, MAX_ROWS)
            match = Applied(tuple(exprs), emit, self._cost + 2, needs=needs, likely_range=span)
            self._firsts[asked] = scope.define("match", INTEGER, match)
        return self._firsts[asked]

    def following(self, row: Row, match: Int) -> Int:
        """The next row with the same keys as `match`, or -1."""
        kernel = row.kernel
        if not self._keys:
            return kernel.select(match + 1 < kernel.integer(self.rows), match + 1, kernel.int(-1))
        if kernel.assume(self.is_unique):
            return kernel.int(-1)
        return kernel.row_numbers(self.chains.attr("following"))[match] - 1

    def prefetch(self, batch: Batch, exprs: Sequence[Expr]) -> None:
        """Starts loading the slots that a batch will probe, if they are too many to be in the cache."""
        if exprs and all(expr.type.form is not Form.TEXT and batch.scope.cost(expr) < 3 for expr in exprs):
            self._prefetch(batch, exprs, self.keys.attr("slots"))

    def _prefetch(self, batch: Batch, exprs: Sequence[Expr], table: Value[Array]) -> None:
        kernel = batch.kernel
        if not self._is_dense(kernel) and kernel.assume(self.rows.map(exceeds, limit=_CACHED_SLOTS)):
            slots = kernel.pointer(table)
            with batch.rows() as (_, row):
                (slots + self._home(kernel, key_hash(kernel, [row.value(e) for e in exprs])) * 8).prefetch()

    @property
    def _cost(self) -> int:
        return _BITMAP_COST if len(self._keys) == 1 and self._keys[0].type.is_ordinal else _HASHING_COST

    def _is_dense(self, kernel: Kernel) -> bool:
        return kernel.assume(folded(is_present, self.bitmap))

    def _first(self, row: Row, exprs: Sequence[Expr]) -> Int:
        kernel = row.kernel
        if row.simd:
            raise ScalarOnly
        if not self._keys:
            return kernel.integer(self.keys.attr("count").map(plus, amount=-1), -1, 0)
        if self._is_dense(kernel):
            number, valid = row.number(exprs[0])
            match, present = self._access.rank(kernel, number)
            if kernel.assume(self.chains.attr("heads").map(is_present)):
                match = kernel.row_numbers(self.chains.attr("heads"))[match] - 1
            return kernel.select(valid & present, match, kernel.int(-1))
        values, done = [row.value(expr) for expr in exprs], kernel.junction()
        with kernel.when(~self._has_key(kernel, values)):
            done.arrive(kernel.int(-1))
        slots = kernel.pointer(self.keys.attr("slots"))
        self._search(kernel, slots, values, lambda *_: done.arrive(kernel.int(-1)), done.arrive)
        return done.finish(kernel.int(-1))

    def _has_key(self, kernel: Kernel, values: Sequence[SqlValue]) -> Bool:
        return all_valid(kernel, (v for v, safe in zip(values, self._null_safe, strict=True) if not safe))

    def _home(self, kernel: Kernel, hashed: Word) -> Int:
        return (hashed >> kernel.integer(self.rows.map(slot_shift))).to_int(0, ROW_MASK)

    def _search(
        self,
        kernel: Kernel,
        slots: Pointer,
        values: Sequence[SqlValue],
        vacant: Callable[[Pointer, Word], None],
        found: Callable[[Int], None],
    ) -> None:
        """Probes until `vacant(slot, tag)` or `found(row)` jumps away. If `vacant` does not, it retries."""
        hashed = key_hash(kernel, values)
        mask = kernel.integer(self.rows.map(slot_mask), 0, ROW_MASK)
        index, tag = kernel.counter(self._home(kernel, hashed)), hashed << 32
        with kernel.loop() as loop:
            slot = slots.plus(index.value, 8)
            entry = slot.load_word()
            with kernel.when(entry.equals(0)):
                vacant(slot, tag)
                loop.repeat()
            with kernel.when((entry ^ tag) < ROW_MASK + 1):
                candidate = (entry & ROW_MASK).to_int(1, MAX_ROWS + 1) - 1
                same = kernel.bool(True)
                for value, key, vector, safe in zip(
                    values, self._keys, self._vectors, self._null_safe, strict=True
                ):
                    held = fetched(kernel, Reader.of(kernel, vector, key.type).read(candidate))
                    same &= value.is_not_distinct(held) if safe else value.equals(held)
                with kernel.when(same):
                    found(candidate)
            index.value = (index.value + 1) & mask

    # Building

    def _insert(self, row_number: Column, batch: Batch, count: Callable[[bool], None]) -> None:
        kernel = batch.kernel
        heads, following = kernel.pointer(self._arrays.item(0)), kernel.row_numbers(self._arrays.item(1))
        dense = self._is_dense(kernel)
        self._prefetch(batch, self._keys, self._arrays.item(0))
        with batch.rows() as (_, row), kernel.loop() as this_row:
            values, number = [row.value(key) for key in self._keys], row.number(row_number)[0]
            this_row.exit_if(~(values[0].valid if dense else self._has_key(kernel, values)))
            if dense:
                head = Buffer(heads, 4).address(self._access.rank(kernel, values[0].ordinal())[0])
                if kernel.assume(self._has_unique_ranks):
                    head.store_int(4, number + 1)
                else:
                    following[number] = head.atomic_swap(number + 1)
                this_row.exit()
            else:

                def vacant(slot: Pointer, tag: Word) -> None:
                    with kernel.when(slot.compare_and_swap(kernel.word(0), tag | (number + 1))):
                        count(False)
                        this_row.exit()

                def found(head: Int) -> None:
                    following[number] = following.address(head).atomic_swap(number + 1)
                    count(True)
                    this_row.exit()

                self._search(kernel, heads, values, vacant, found)


@dataclass(frozen=True)
class _Insert:
    """A sink that fills a table, and gives how many keys were new and how many were repeats."""

    insert: Callable[[Batch, Callable[[bool], None]], None]
    reads: Sequence[Value[Any]]
    label: str = "join table"

    def needs(self, scope: Scope) -> Iterable[Value[Any]]:
        return self.reads

    def emit(self, batch: Batch) -> Finish[tuple[int, int]]:
        kernel = batch.kernel
        first = kernel.new_cells(2)

        def count(repeat: bool) -> None:
            cell = kernel.cell(first + repeat)
            cell.store(cell.load_word() + 1)

        self.insert(batch, count)
        return lambda outcome: (
            sum(worker.frame[first] for worker in outcome.workers),
            sum(worker.frame[first + 1] for worker in outcome.workers),
        )


def key_hash(kernel: Kernel, values: Sequence[SqlValue]) -> Word:
    return functools.reduce(lambda seed, value: value.hash(seed), values, kernel.word(_SEED))


# The facts of a table


def the_empty_key(rows: int) -> KeySet:
    return KeySet(min(rows, 1))


def is_at_most_one(rows: int) -> bool:
    return rows <= 1


def has_null_to_match(keys: Relation, null_safe: Sequence[bool]) -> bool:
    pairs = zip(null_safe, keys.vectors, strict=True)
    return any(safe and vector.valid is not None and not vector.valid.all() for safe, vector in pairs)


def key_bounds(keys: Relation, matches_null: bool) -> Bounds | None:
    return None if matches_null else exact_bounds(keys.vectors[0])


def has_unique_ranks(bitmap: Bitmap | None, keys: Relation) -> bool:
    """Whether there is a bitmap, and it has a bit for each row that has a key."""
    valid = keys.vectors[0].valid
    return bool(bitmap and bitmap.count == (keys.rows if valid is None else np.count_nonzero(valid)))


def has_unique_keys(distinct: KeySet, keys: Relation) -> bool:
    return has_unique_ranks(distinct.bitmap, keys) if distinct.bitmap else not distinct.repeats


def are_ranks_rows(unique_ranks: bool, keys: Relation) -> bool:
    vector = keys.vectors[0]
    if not unique_ranks or not isinstance(vector, Flat):
        return False
    return (vector.valid is None or bool(vector.valid.all())) and is_ascending(vector.data)


def no_chains(rows: int) -> _Chains:
    return _Chains(None, None, rows)


def _slot_bits(rows: int) -> int:
    """A table that stays in the cache is sparser, so that a miss is found at once and predictably."""
    return max(2 * rows - 1, min(32 * rows, _CACHED_SLOTS) - 1, 15).bit_length()


def slot_shift(rows: int) -> int:
    return 64 - _slot_bits(rows)


def slot_mask(rows: int) -> int:
    return (1 << _slot_bits(rows)) - 1


def table_arrays(
    run: Run, bitmap: Bitmap | None, rows: int, unique_ranks: bool, check_size: SizeCheck | None
) -> tuple[Array, Array]:
    """Empty `heads` and `following`."""
    slots, width = (1 << _slot_bits(rows), 8) if bitmap is None else (bitmap.count + 1, 4)
    chained = 0 if unique_ranks else rows
    if check_size:
        check_size(run, slots * width + chained * 4)
    heads = run.memory.spillable(slots, np.int32 if bitmap else np.uint64, TABLES, zeroed=True)
    return heads, run.memory.spillable(chained, np.int32, TABLES, zeroed=True)


def chains_in(
    inserted: tuple[int, int], arrays: tuple[Array, Array], bitmap: Bitmap | None, unique_ranks: bool
) -> _Chains:
    keys, repeats = (bitmap.count, not unique_ranks) if bitmap else inserted
    return _Chains(arrays[0], arrays[1] if repeats else None, keys)


def keys_in_slots(chains: _Chains, keys: Relation, matches_null: bool) -> KeySet:
    repeats = chains.following is not None
    return KeySet(chains.keys, None, keys.vectors[0], chains.heads, matches_null, repeats)

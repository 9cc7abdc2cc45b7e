"""Finding the rows of a finished relation by key: through a bitmap where keys are dense, else by hashing."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from oncedb.codegen import Bool, Buffer, Int, Pointer, ScalarOnly, SqlValue, Word, all_valid
from oncedb.execution.batch import Batch
from oncedb.execution.bitmaps import Bitmap, BitmapAccess, Mark, extent_for
from oncedb.execution.kernel import Kernel
from oncedb.execution.memory import TABLES
from oncedb.execution.morsels import Outcome
from oncedb.execution.pipeline import Pipeline
from oncedb.execution.readers import Reader, Reference
from oncedb.execution.rows import Row
from oncedb.execution.run import Late, Run
from oncedb.execution.scans import over
from oncedb.execution.scope import Applied, Bounds, Scope, exact_bounds, vector_of
from oncedb.plan.arrow import take
from oncedb.plan.datum import to_datums
from oncedb.plan.expressions import Column, Expr, new_column
from oncedb.plan.integers import is_ascending
from oncedb.plan.types import BOOLEAN, INTEGER, Datum, Form, SqlType
from oncedb.plan.vectors import MAX_ROWS, Array, Flat, Relation

_SEED = 0x2545F4914F6CDD1D
_CACHED_SLOTS = 1 << 16
_ROW_MASK = 2**32 - 1

SizeCheck = Callable[[Run, int], None]


@dataclass(frozen=True)
class _Chains:
    """Row numbers are stored plus one, so that zeroed memory is empty."""

    heads: Array | None  # by rank in the bitmap, or by hash under a tag; None if a key's rank is its row
    following: Array | None  # for each row, another with the same key; None if keys are unique
    keys: int


class KeyTable:
    """Rows with a NULL in a key are left out, unless it is null-safe. Without keys every row matches."""

    def __init__(
        self,
        relation: Late[Relation],
        types: Sequence[SqlType],
        null_safe: Sequence[bool],
        marked: Late[Bitmap | None] | None = None,
        *,
        hashed: bool = False,
        check_size: SizeCheck | None = None,
    ) -> None:
        """The relation's vectors are the keys. A run that has `marked` can test membership without it.

        `hashed` rules out a bitmap. `check_size` is told the table's bytes before they are taken.
        """
        self._relation, self._null_safe, self._check_size = relation, null_safe, check_size
        self._keys = [new_column("key", type) for type in types]
        self._vectors = [vector_of(relation, position) for position in range(len(types))]
        self.bounds: Late[Bounds | None] = Late(self._find_bounds)
        self._extent = Late(lambda run: None if hashed else extent_for(run, self.bounds(run), self.rows(run)))
        self.bitmap: Late[Bitmap | None] = Late(lambda run: (marked and marked(run)) or self._mark(run))
        self._access = BitmapAccess(self.bitmap)
        self._chains = Late(lambda run: self._chain(run) if self.bitmap(run) else self._hash(run))
        self._arrays = Late(self._allocate)

    # What a run has found

    def rows(self, run: Run) -> int:
        return self._relation(run).rows

    def count(self, run: Run) -> int:
        """The number of distinct keys."""
        if not self._keys:
            return min(self.rows(run), 1)
        bitmap = self.bitmap(run)
        return bitmap.count if bitmap else self._chains(run).keys

    def may_be_dense(self, run: Run) -> bool:
        return self._extent(run) is not None

    def is_unique(self, run: Run) -> bool:
        if not self._keys:
            return self.rows(run) <= 1
        bitmap = self.bitmap(run)
        return bitmap.count == self._keyed_rows(run) if bitmap else self._chains(run).following is None

    def matches_null(self, run: Run) -> bool:
        """Whether a NULL may match some row."""
        if not any(self._null_safe):
            return False
        pairs = zip(self._null_safe, self._relation(run).vectors, strict=True)
        return any(safe and vector.valid is not None and not vector.valid.all() for safe, vector in pairs)

    def values(self, run: Run) -> Sequence[Datum] | Array:
        """The distinct values of a single key, in ascending order."""
        if bitmap := self.bitmap(run):
            return bitmap.values()
        slots = self._chains(run).heads
        assert slots is not None
        rows = (slots[slots != 0] & _ROW_MASK).astype(np.int64) - 1
        return sorted(to_datums(take(self._relation(run).vectors[0], rows)))  # type: ignore[type-var]

    def _keyed_rows(self, run: Run) -> int:
        valid = self._relation(run).vectors[0].valid
        return self.rows(run) if valid is None else int(np.count_nonzero(valid))

    # Probing

    def contains(self, scope: Scope, exprs: Sequence[Expr]) -> Column:
        def emit(row: Row) -> SqlValue:
            if self._is_dense(row.kernel):
                number, valid = row.number(exprs[0])
                return SqlValue.boolean(valid & self._access.contains(row.kernel, number))
            return SqlValue.boolean(self._first(row, exprs) >= 0)

        return scope.define("is a key", BOOLEAN, Applied(tuple(exprs), emit, self._cost))

    def first(self, scope: Scope, exprs: Sequence[Expr]) -> Column:
        """A row with these keys, or -1."""

        def emit(row: Row) -> SqlValue:
            return SqlValue.of(INTEGER, self._first(row, exprs))

        return scope.define("match", INTEGER, Applied(tuple(exprs), emit, self._cost + 2))

    def following(self, kernel: Kernel, match: Int) -> Int:
        """The next row with the same keys as `match`, or -1."""
        if not self._keys:
            return kernel.select(match + 1 < kernel.integer(self.rows), match + 1, kernel.int(-1))
        if kernel.assume(self.is_unique):
            return kernel.int(-1)
        return kernel.row_numbers(lambda run: self._chains(run).following)[match] - 1

    def prefetch(self, batch: Batch, exprs: Sequence[Expr]) -> None:
        """Starts loading the slots that a batch will probe, if they are too many to be in the cache."""
        kernel, scope = batch.kernel, batch.scope
        cheap = all(expr.type.form is not Form.TEXT and scope.cost(expr) < 3 for expr in exprs)
        if (
            exprs
            and cheap
            and not self._is_dense(kernel)
            and kernel.assume(lambda run: self.rows(run) > _CACHED_SLOTS)
        ):
            slots = kernel.pointer(lambda run: self._chains(run).heads)
            with batch.rows() as (_, row):
                (slots + self._home(kernel, key_hash(kernel, [row.value(e) for e in exprs])) * 8).prefetch()

    @property
    def _cost(self) -> int:
        return 3 if len(self._keys) == 1 and self._keys[0].type.is_ordinal else 12

    def _is_dense(self, kernel: Kernel) -> bool:
        return kernel.assume(lambda run: self.bitmap(run) is not None)

    def _first(self, row: Row, exprs: Sequence[Expr]) -> Int:
        kernel = row.kernel
        if row.simd:
            raise ScalarOnly
        if not self._keys:
            return kernel.integer(lambda run: self.count(run) - 1, -1, 0)
        if self._is_dense(kernel):
            number, valid = row.number(exprs[0])
            match, present = self._access.rank(kernel, number)
            if kernel.assume(lambda run: self._chains(run).heads is not None):
                match = kernel.row_numbers(lambda run: self._chains(run).heads)[match] - 1
            return kernel.select(valid & present, match, kernel.int(-1))
        values, done = [row.value(expr) for expr in exprs], kernel.junction()
        with kernel.when(~self._has_key(kernel, values)):
            done.arrive(kernel.int(-1))
        slots = kernel.pointer(lambda run: self._chains(run).heads)
        self._search(kernel, slots, values, lambda *_: done.arrive(kernel.int(-1)), done.arrive)
        return done.finish(kernel.int(-1))

    def _has_key(self, kernel: Kernel, values: Sequence[SqlValue]) -> Bool:
        return all_valid(kernel, (v for v, safe in zip(values, self._null_safe, strict=True) if not safe))

    def _slot_bits(self, run: Run) -> int:
        """A table that stays in the cache is sparser, so that a miss is found at once and predictably."""
        rows = self.rows(run)
        return max(2 * rows - 1, min(32 * rows, _CACHED_SLOTS) - 1, 15).bit_length()

    def _home(self, kernel: Kernel, hashed: Word) -> Int:
        return (hashed >> kernel.integer(lambda run: 64 - self._slot_bits(run))).to_int(0, _ROW_MASK)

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
        mask = kernel.integer(lambda run: (1 << self._slot_bits(run)) - 1, 0, _ROW_MASK)
        index, tag = kernel.counter(self._home(kernel, hashed)), hashed << 32
        with kernel.loop() as loop:
            slot = slots + index.value * 8
            entry = slot.load_word()
            with kernel.when(entry.equals(0)):
                vacant(slot, tag)
                loop.repeat()
            with kernel.when((entry ^ tag) < _ROW_MASK + 1):
                candidate = (entry & _ROW_MASK).to_int(1, MAX_ROWS + 1) - 1
                same = kernel.bool(True)
                for value, key, vector, safe in zip(
                    values, self._keys, self._vectors, self._null_safe, strict=True
                ):
                    held = Reader.of(kernel, vector, key.type).read(candidate)
                    held = held.fetch(kernel) if isinstance(held, Reference) else held
                    same &= value.is_not_distinct(held) if safe else value.equals(held)
                with kernel.when(same):
                    found(candidate)
            index.value = (index.value + 1) & mask

    # Building

    def _find_bounds(self, run: Run) -> Bounds | None:
        if len(self._keys) != 1 or self.matches_null(run):
            return None
        return exact_bounds(self._relation(run).vectors[0])

    @functools.cached_property
    def _marking(self) -> Late[Bitmap]:
        return Pipeline(over(self._relation, self._keys, "keys"), Mark(self._keys[0], self._extent)).result

    @functools.cached_property
    def _inserting(self) -> Late[tuple[int, int]]:
        stream = over(self._relation, self._keys, "keys")
        return Pipeline(stream, _Insert(functools.partial(self._insert, stream.source.row))).result

    def _mark(self, run: Run) -> Bitmap | None:
        return self._marking(run) if self._extent(run) else None

    def _allocate(self, run: Run) -> tuple[Array, Array]:
        bitmap, memory = self.bitmap(run), run.memory
        slots, width = (1 << self._slot_bits(run), 8) if bitmap is None else (bitmap.count + 1, 4)
        chained = self.rows(run) if bitmap is None or not self.is_unique(run) else 0
        if self._check_size:
            self._check_size(run, slots * width + chained * 4)
        heads = memory.spillable(slots, np.int32 if bitmap else np.uint64, TABLES, zeroed=True)
        return heads, memory.spillable(chained, np.int32, TABLES, zeroed=True)

    def _chain(self, run: Run) -> _Chains:
        (keys,), unique = self._relation(run).vectors, self.is_unique(run)
        if (
            unique
            and isinstance(keys, Flat)
            and self._keyed_rows(run) == len(keys)
            and is_ascending(keys.data)
        ):
            return _Chains(None, None, len(keys))
        self._inserting(run)
        heads, following = self._arrays(run)
        return _Chains(heads, None if unique else following, self.count(run))

    def _hash(self, run: Run) -> _Chains:
        keys, repeats = self._inserting(run)
        slots, following = self._arrays(run)
        return _Chains(slots, following if repeats else None, keys)

    def _insert(self, row_number: Column, batch: Batch, count: Callable[[bool], None]) -> None:
        kernel = batch.kernel
        heads = kernel.pointer(lambda run: self._arrays(run)[0])
        following = kernel.row_numbers(lambda run: self._arrays(run)[1])
        dense = self._is_dense(kernel)
        if not dense and kernel.assume(lambda run: self.rows(run) > _CACHED_SLOTS):
            with batch.rows() as (_, row):
                (
                    heads + self._home(kernel, key_hash(kernel, [row.value(k) for k in self._keys])) * 8
                ).prefetch()
        with batch.rows() as (_, row), kernel.loop() as this_row:
            values, number = [row.value(key) for key in self._keys], row.number(row_number)[0]
            this_row.exit_if(~(values[0].valid if dense else self._has_key(kernel, values)))
            if dense:
                head = Buffer(heads, 4).address(self._access.rank(kernel, values[0].ordinal())[0])
                if kernel.assume(self.is_unique):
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
    label: str = "join table"

    def emit(self, batch: Batch) -> Callable[[Outcome], tuple[int, int]]:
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

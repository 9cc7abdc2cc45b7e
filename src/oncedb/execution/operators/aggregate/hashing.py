"""A thread's hash table of groups: records in place, linear probing, at most half full.

A record starts with its hash, made odd so that zeroed memory is empty. Slots go by the hash's top bits,
so tables of any size hold their groups in the same order, and rehashing and merging read them in sequence.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence

import numpy as np

from oncedb.codegen import Int, Pointer, Word
from oncedb.codegen.code import MAX_COUNT
from oncedb.columns.vectors import Array
from oncedb.data_classes import dataclass
from oncedb.execution.kernels.kernel import Kernel
from oncedb.execution.operators.aggregate.spilling import written_out
from oncedb.execution.runtime.memory import TABLES
from oncedb.execution.runtime.results import Again
from oncedb.execution.runtime.workers import Worker
from oncedb.execution.structures.group_keys import Keys, KeyValues
from oncedb.physical.values import Given

_FIRST_BITS = 8
_QUADRUPLED_BELOW = 18
_LONGEST_STRIDE = 4
_CROWDED = 300  # slots from home, which chance never gives


@dataclass(frozen=True)
class Slots:
    start: Pointer
    bits: Int
    size: int  # of a record

    def home(self, hashed: Word) -> Int:
        return (hashed >> (64 - self.bits)).to_int(0, MAX_COUNT)

    def record(self, index: Int) -> Pointer:
        return self.start.plus(index, self.size)

    def find(
        self, keys: Keys | None, hashed: Word, values: KeyValues | None, vacant: Callable[[Pointer], None]
    ) -> Pointer:
        """The group's record; or else, after `vacant`, the empty one where it belongs. Without keys, that."""
        code, done = hashed.code, hashed.code.junction()
        index, mask = code.counter(self.home(hashed)), ((code.word(1) << self.bits) - 1).to_int(0, MAX_COUNT)
        with code.loop() as loop:
            record = self.record(index.value)
            held = record.load_word()
            if keys and values:
                with code.when(held.equals(hashed)), code.when(keys.matches(record, values)):
                    done.arrive(record)
            loop.exit_if(held.equals(0))
            index.value = (index.value + 1) & mask
        vacant(record)
        return done.finish(record)


class GrowingTable:
    def __init__(self, kernel: Kernel, size: int, groups: float, rows: float) -> None:
        """Growth takes longer strides toward the `groups` expected, or the thread's share of the `rows`."""
        self._kernel, self.size, self._groups, self._rows = kernel, size, groups, rows
        self._start, self._bits, self._used, self._old = (kernel.new_cells() for _ in range(4))
        self._salt = Given[int]("seed")

    def slots(self) -> Slots:
        cell = self._kernel.cell
        return Slots(cell(self._start).load_pointer(), cell(self._bits).load_int(8, 0, 46), self.size)

    def seed(self, usual: int) -> Word:
        """The usual one, so that results come in the same order, unless the rows have proved to be in its."""
        salt = self._salt
        given = self._kernel.local(
            lambda worker: np.array([worker.results.get(salt, usual % 2**64)], np.uint64)
        )
        with self._kernel.once():
            return given.load_word()

    def count_new_group(self, slots: Slots, record: Pointer, hashed: Word) -> None:
        """Rows in the order of their hashes, as an earlier grouping leaves them, all crowd into one place."""
        kernel, used = self._kernel, self._kernel.cell(self._used)
        used.store(used.load_word() + 1)
        distance = (record.word() - slots.record(slots.home(hashed)).word()).to_int()
        distance += ((kernel.word(self.size) << slots.bits) & (distance >> 63)).to_int()  # round the end
        with kernel.when(distance > _CROWDED * self.size, rare=True):
            kernel.request(self._change_seed)

    def _change_seed(self, worker: Worker, _: int) -> None:
        if self._salt not in worker.results:
            raise Again(self._salt, int.from_bytes(os.urandom(8)))

    def make_room(self, more: Int) -> None:
        kernel, old = self._kernel, self.slots()
        wanted = (kernel.cell(self._used).load_int(8, 0, MAX_COUNT) + more) * 2
        capacity = ((kernel.word(1) << old.bits) & ~1).to_int(0, MAX_COUNT)
        with kernel.when(wanted > capacity, rare=True):
            kernel.request(self._grow, wanted)
            new = self.slots()
            with kernel.count(0, capacity) as index:
                record = old.record(index)
                with kernel.when(~(hashed := record.load_word()).equals(0)):
                    new.find(None, hashed, None, lambda _: None).copy_from(record, kernel.int(self.size))
                kernel.spend(1)
            kernel.request(self._release)

    def _grow(self, worker: Worker, wanted: int) -> None:
        """Without room for a larger table it empties this one; rehashing then finds nothing to move."""
        memory, bits = worker.run.memory, worker.frame[self._bits]
        expected = int(min(self._groups, 2 * self._rows / worker.run.resources.threads)).bit_length()
        stride = max(2 if bits < _QUADRUPLED_BELOW else 1, min(expected - bits, _LONGEST_STRIDE))
        least = max(bits + 1, wanted.bit_length(), _FIRST_BITS)
        choices = range(max(bits + stride, least), least - 1, -1)
        fitting = next((each for each in choices if memory.has_room(self.size << each, TABLES)), None)
        worker.held[self._old] = old = worker.held.get(self._start)
        holds_batch = wanted - 2 * worker.frame[self._used] <= 1 << bits
        if fitting is None and old is not None and holds_batch and self.size << least > memory.piece:
            self._write_out(worker)
            old[:] = 0
        else:
            worker.frame[self._bits] = bits = fitting or least
            worker.point(self._start, memory.spillable(self.size << bits, np.uint8, TABLES, zeroed=True))

    def _write_out(self, worker: Worker) -> None:
        if used := worker.frame[self._used]:
            records = written_out(worker.run, worker.held[self._start], self.size, used)
            worker.held.setdefault(self, []).append(records)
            worker.frame[self._used] = 0

    def spilled(self, workers: Sequence[Worker]) -> list[Array]:
        """If any of the finished workers has written records out, all do, and give up their tables."""
        if not any(self in worker.held for worker in workers):
            return []
        for worker in workers:
            self._write_out(worker)
            worker.held.pop(self._start, None)
        return [records for worker in workers for records in worker.held.get(self, ())]

    def _release(self, worker: Worker, _: int) -> None:
        del worker.held[self._old]

    def of(self, worker: Worker) -> tuple[Array, int, int] | None:
        """A finished table's records, its size in bits, and its number of groups."""
        used = worker.frame[self._used]
        return (worker.held[self._start], worker.frame[self._bits], used) if used else None

"""A thread's hash table of groups: records in place, linear probing, at most half full.

A record starts with its hash, made odd so that zeroed memory is empty. Slots go by the hash's top bits,
so tables of any size hold their groups in the same order, and merging reads them in sequence.
A full table is emptied into a run, and then used again or replaced by a larger one.
"""

from __future__ import annotations

import os
from collections.abc import Callable

import numpy as np

from oncedb.codegen import Int, Pointer, Word
from oncedb.codegen.code import MAX_COUNT
from oncedb.columns.vectors import MAX_ROWS, Array
from oncedb.data_classes import dataclass
from oncedb.execution.kernels.kernel import Kernel
from oncedb.execution.operators.aggregate.runs import Runs
from oncedb.execution.runtime.memory import TABLES
from oncedb.execution.runtime.results import Again
from oncedb.execution.runtime.workers import Worker
from oncedb.execution.structures.group_keys import Keys, KeyValues
from oncedb.physical.values import Given

_FIRST_BITS, _MOST_BITS = 8, 30
_LONGEST_STRIDE = 4
_CACHED_BYTES, _SHARED_CACHE_BYTES = 1 << 20, 1 << 23
_REPEATS, _REPEATS_IF_LARGE = 1.5, 4  # records in the runs for each group, from which a table grows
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

    def find(self, keys: Keys, hashed: Word, values: KeyValues, vacant: Callable[[Pointer], None]) -> Pointer:
        """The group's record; or else, after `vacant`, the empty one where it belongs."""
        code, done = hashed.code, hashed.code.junction()
        index, mask = code.counter(self.home(hashed)), ((code.word(1) << self.bits) - 1).to_int(0, MAX_COUNT)
        with code.loop() as loop:
            record = self.record(index.value)
            held = record.load_word()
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
        self._start, self._bits, self._used, self._review = (kernel.new_cells() for _ in range(4))
        self._salt, self._runs = Given[int]("seed"), Runs(kernel, size)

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
        kernel, slots, used = self._kernel, self.slots(), self._kernel.cell(self._used)
        capacity = ((kernel.word(1) << slots.bits) & ~1).to_int(0, MAX_ROWS)
        count = used.load_int(8, 0, MAX_ROWS)
        with kernel.when((count + more) * 2 > capacity, rare=True):
            with kernel.when(count > 0):
                self._runs.empty(slots.start, capacity, count)
                used.store(kernel.word(0))
            with kernel.when(
                (more * 2 > capacity) | (self._runs.count >= kernel.cell(self._review).load_int(8))
            ):
                kernel.request(self._resize, more * 2)

    def _resize(self, worker: Worker, wanted: int) -> None:
        """The table is empty. It is reviewed ever less often, since Python serves one thread at a time."""
        memory, frame = worker.run.memory, worker.frame
        bits, runs = frame[self._bits], self._runs.number(worker)
        least = max(bits, wanted.bit_length(), _FIRST_BITS)
        choices = range(min(self._best_bits(worker), _MOST_BITS), least, -1)
        chosen = next((each for each in choices if memory.has_room(self.size << each, TABLES)), least)
        frame[self._review] = runs + 1 + runs // 2 * (chosen == bits)
        if chosen != bits:
            worker.held.pop(self._start, None)
            frame[self._bits] = chosen
            worker.point(self._start, memory.spillable(self.size << chosen, np.uint8, TABLES, zeroed=True))

    def _best_bits(self, worker: Worker) -> int:
        """A table outgrows the cache only if its groups keep coming again, or for long runs on disk."""
        bits, cached = worker.frame[self._bits], (_CACHED_BYTES // self.size).bit_length() - 1
        if bits < cached:
            expected = int(min(self._groups, 2 * self._rows / worker.run.resources.threads)).bit_length() + 1
            return min(bits + max(2, min(expected - bits, _LONGEST_STRIDE)), cached)
        records, groups = self._runs.records_and_groups(worker)
        is_large = 2 * self.size * groups > _SHARED_CACHE_BYTES
        if records > groups * (_REPEATS_IF_LARGE if is_large else _REPEATS):
            return max(bits + 1, int(3 * groups).bit_length())
        return bits + 2 * self._runs.have_spilled(worker)

    def sources(self, worker: Worker) -> Array:
        """Where a finished worker's records are, oldest first. See `Groups.tables`."""
        runs, frame = self._runs.addresses(worker), worker.frame
        sources = np.zeros((len(runs) + bool(frame[self._used]), 2), np.int64)
        sources[: len(runs), 0], sources[len(runs) :] = runs, (frame[self._start], frame[self._bits])
        return sources

    def records(self, worker: Worker) -> int:
        return worker.frame[self._used] + self._runs.records(worker)

    def spilled(self, worker: Worker) -> int:
        """How many times it was emptied, if any of that went to disk."""
        return self._runs.number(worker) * self._runs.have_spilled(worker)

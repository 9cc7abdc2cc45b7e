"""What a thread's full hash table is emptied into, which partitions its groups by radix.

A *run* is a directory and then the records, sorted by the top `RUN_BITS` of their hashes. Runs are written
and read in sequence, so they may as well lie in files.
"""

from __future__ import annotations

import math

import numpy as np

from oncedb.codegen import Buffer, Int, Pointer, SqlValue, Word
from oncedb.codegen.code import MAX_COUNT
from oncedb.columns.vectors import MAX_ROWS, Array, Flat
from oncedb.datatypes.types import BIGINT
from oncedb.execution.kernels.kernel import Arena, Kernel
from oncedb.execution.kernels.writers import Writer
from oncedb.execution.runtime.memory import WORKSPACE
from oncedb.execution.runtime.workers import Worker

RUN_BITS = 10
_PARTS = 1 << RUN_BITS
DIRECTORY_BYTES = 4 * (_PARTS + 16)  # where each partition starts, and where the last ends
_SAMPLED_PARTS = 8  # whose hashes are noted, to tell how many groups come again
_NOTED_BITS = 20


def directory_of(run: Pointer) -> Buffer:
    return Buffer(run, 4, 0, MAX_ROWS)


class Runs:
    def __init__(self, kernel: Kernel, size: int) -> None:
        self._kernel, self._size = kernel, size
        self._room, self._list = Arena(kernel), Writer(kernel)
        self._records, self._sampled, self._unseen, self._noted = (kernel.new_cells() for _ in range(4))

    @property
    def count(self) -> Int:
        return self._list.count

    def empty(self, table: Pointer, slots: Int, used: Int) -> None:
        """Moves the `used` records of a table into a new run, by a counting sort without branches."""
        kernel, size = self._kernel, self._size
        run = self._room.take((used + 1) * size + DIRECTORY_BYTES)
        ends, records = directory_of(run + 4), run + DIRECTORY_BYTES
        run.fill(0, kernel.int(DIRECTORY_BYTES))
        with kernel.count(0, slots) as slot:
            part, present = _part_of(table.plus(slot, size).load_word())
            ends[part] += present
        total = kernel.counter(0, 0, MAX_ROWS)
        with kernel.count(0, kernel.int(_PARTS)) as part:
            count = ends[part]
            ends[part], total.value = total.value, total.value + count
        with kernel.count(0, slots) as slot:
            part, present = _part_of((record := table.plus(slot, size)).load_word())
            place = ends[part]
            records.plus(used + (place - used) * present, size).copy_from(record, kernel.int(size))
            ends[part] = place + present
        table.fill(0, slots * size)
        self._list.reserve(kernel.int(1))
        self._list.write(self.count, [SqlValue.of(BIGINT, run.word().to_int())])
        self._list.count = self.count + 1
        self._add(self._records, used)
        with kernel.when(~kernel.cell(self._noted).load_word().equals(0)):
            self._note(records, ends[_SAMPLED_PARTS - 1])
        kernel.spend(slots)

    def _note(self, records: Pointer, count: Int) -> None:
        kernel, noted = self._kernel, self._kernel.cell(self._noted).load_pointer()
        with kernel.count(0, count) as position:
            hashed = records.plus(position, self._size).load_word() >> 24
            word = noted.plus((hashed >> 6).to_int(0, MAX_COUNT) & (1 << _NOTED_BITS - 6) - 1, 8)
            bit, before = kernel.word(1) << (hashed & 63), word.load_word()
            self._add(self._unseen, (before & bit).equals(0).to_int())
            word.store(before | bit)
        self._add(self._sampled, count)

    def _add(self, cell: int, amount: Int) -> None:
        self._kernel.cell(cell).store(self._kernel.cell(cell).load_word() + amount)

    def records_and_groups(self, worker: Worker) -> tuple[float, float]:
        """About how many of each have gone into the runs since this was first asked."""
        if self._noted not in worker.held:
            noted = worker.run.memory.spillable(1 << _NOTED_BITS - 3, np.uint8, WORKSPACE, zeroed=True)
            worker.point(self._noted, noted)
        bits, scale = 1 << _NOTED_BITS, _PARTS / _SAMPLED_PARTS
        distinct = -bits * math.log1p(-min(worker.frame[self._unseen], bits - 1) / bits)  # linear counting
        return worker.frame[self._sampled] * scale, distinct * scale

    def records(self, worker: Worker) -> int:
        return worker.frame[self._records]

    def addresses(self, worker: Worker) -> Array:
        """Oldest first."""
        count = worker.frame[self._list.count_cell]
        if not count:
            return np.empty(0, np.int64)
        (listed,) = self._list.vectors(worker.run, worker.results, [(worker, 0, count)])
        assert isinstance(listed, Flat)
        return listed.data

    def number(self, worker: Worker) -> int:
        return worker.frame[self._list.count_cell]

    def have_spilled(self, worker: Worker) -> bool:
        return any(map(worker.run.memory.is_in_file, worker.held.get(self._room, ())))


def _part_of(hashed: Word) -> tuple[Int, Int]:
    """And 1, or 0 for an empty slot."""
    return (hashed >> 64 - RUN_BITS).to_int(0, _PARTS - 1), (hashed & 1).to_int(0, 1)

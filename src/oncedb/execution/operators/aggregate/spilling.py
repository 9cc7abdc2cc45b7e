"""Groups that are more than a thread's hash table may hold.

A full table is emptied into a file. At the end the records of all files are listed in the order of their
hashes, which brings each group's records together. A table holds its records in nearly that order, so
following the list reads each file once, from start to end.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from oncedb.codegen import Bool, Buffer, Int, Pointer, Word
from oncedb.codegen.code import MAX_COUNT
from oncedb.columns.vectors import Array, Flat, Relation, address, allocate
from oncedb.datatypes.types import BIGINT
from oncedb.execution.arrays.numbers import checked_rows
from oncedb.execution.arrays.pieces import Spool, even_spans
from oncedb.execution.arrays.sorting import sorted_rows
from oncedb.execution.operators.aggregate.records import GroupLayout
from oncedb.execution.runtime.run import Run

_UNSORTED_BITS = 32  # of a hash; without them a record's place takes one pass to find


def written_out(run: Run, table: Array, size: int, used: int) -> Array:
    """The `used` records of a table, a row each."""
    slots, filled = table.reshape(-1, size), 0
    records = run.memory.in_file(used * size, np.uint8).reshape(-1, size)
    for span in even_spans(run, len(slots), size + 16):
        held = slots[span].take(np.flatnonzero(_hashes(slots[span])), axis=0)
        records[filled : filled + len(held)] = held
        filled += len(held)
    return records


def by_hash(run: Run, files: Sequence[Array]) -> Array:
    """The address of each record. Those of one group stay in the order of their files."""
    blank = Relation((Flat(BIGINT, allocate(0, np.int64)), Flat(BIGINT, allocate(0, np.int32))), 0)
    spool = Spool(run, [blank], checked_rows(sum(map(len, files))))
    for records in files:
        for span in even_spans(run, len(records), 32):
            addresses = address(records) + np.arange(span.start, span.stop) * records.shape[1]
            tops = (_hashes(records[span]) >> _UNSORTED_BITS).astype(np.int32)
            spool.append(Relation((Flat(BIGINT, addresses), Flat(BIGINT, tops)), len(tops)))
    (listed,) = sorted_rows(run, spool.finish(), [(1, False, False)], 1, None).vectors
    assert isinstance(listed, Flat)
    return listed.data


def _hashes(records: Array) -> Array:
    return records[:, :8].view(np.int64)[:, 0]


def gather_listed(layout: GroupLayout, listed: Buffer, count: Int, place: Int, target: Pointer) -> Bool:
    """Merges a group into `target`, if the record at `place` is its first."""
    code, done = place.code, place.code.junction()
    record = listed.address(place).load_pointer()
    target.copy_from(record, code.int(layout.table_size))
    hashed, values = record.load_word(), layout.keys.of_record(record)
    for step in (-1, 1):
        cursor = code.counter(place + step, -1, MAX_COUNT)
        with code.loop() as neighbours:
            neighbours.exit_if((cursor.value < 0) | (cursor.value >= count))
            other = listed.address(cursor.value.within(0, MAX_COUNT)).load_pointer()
            neighbours.exit_if(_sorts_apart(other.load_word(), hashed))
            with code.when(other.load_word().equals(hashed)), code.when(layout.keys.matches(other, values)):
                if step < 0:
                    done.arrive(code.bool(False))
                else:
                    layout.states.merge(target, other)
            cursor.value = cursor.value + step
    return done.finish(code.bool(True))


def _sorts_apart(one: Word, other: Word) -> Bool:
    return ~((one ^ other) >> _UNSORTED_BITS).equals(0)

"""Merges many threads' hash tables and runs, in time that follows their records.

All these sources are in the order of the hashes' top bits. So a *stretch* of hashes lies together in each,
and its records are merged in a small table that stays in the cache.
"""

from __future__ import annotations

from oncedb.codegen import Bool, Buffer, Int, Pointer
from oncedb.execution.kernels.kernel import Arena, Kernel
from oncedb.execution.operators.aggregate.hashing import Slots
from oncedb.execution.operators.aggregate.records import GroupLayout
from oncedb.execution.operators.aggregate.runs import DIRECTORY_BYTES, RUN_BITS, directory_of

_STRETCH_RECORDS = 2048
_PREFETCHED_BYTES = 512  # of each source. The processor finds the rest by itself


def stretches_for(records: int) -> int:
    return 1 << min(max((records // _STRETCH_RECORDS).bit_length(), 1), RUN_BITS)


class Stretches:
    def __init__(self, kernel: Kernel, layout: GroupLayout, tables: Buffer, count: Int, total: Int) -> None:
        """There are `total` stretches, which is a power of two."""
        self._kernel, self._layout, self._tables, self._count = kernel, layout, tables, count
        self._bits, self._room = total.word().trailing_zeros().within(1, 46), Arena(kernel)
        self._merged = kernel.variable(tables.start)
        self._given, self._groups = kernel.counter(0), kernel.counter(0)

    def gather(self, stretch: Int, target: Pointer) -> tuple[Bool, Bool]:
        """Copies its next group. Returns whether there was one, and whether the stretch is then over."""
        kernel, given, size = self._kernel, self._given, self._layout.table_size
        with kernel.when(given.value.equals(0)):
            self._merge(stretch)
        with kernel.when(is_present := given.value < self._groups.value):
            target.copy_from(self._merged.value.plus(given.value, size), kernel.int(size))
        is_over = given.value + 1 >= self._groups.value
        given.value = kernel.select(is_over, kernel.int(0), given.value + 1)
        return is_present, is_over

    def _span(self, number: Int, stretch: Int) -> tuple[Pointer, Int, Int, Int]:
        """A source's records, the first and the end of those that may be in the stretch, and a mask.

        In a table their numbers go on past the last slot's, and the mask brings them round.
        """
        kernel, lowest, done = self._kernel, stretch.word() << 64 - self._bits, self._kernel.junction()
        highest = lowest | kernel.word(-1) >> self._bits
        start, bits = self._tables.address(2 * number).load_pointer(), self._tables[2 * number + 1]
        with kernel.when(bits.equals(0)):
            directory, parts = directory_of(start), Slots(start, kernel.int(RUN_BITS), 0)
            span = directory[parts.home(lowest)], directory[parts.home(highest) + 1]
            done.arrive(start + DIRECTORY_BYTES, *span, kernel.int(2**31 - 1))
        slots = Slots(start, bits.within(1, 31), self._layout.table_size)
        first, size = slots.home(lowest), (kernel.word(1) << slots.bits).to_int(1, 2**31)
        end = kernel.counter(slots.home(highest) + 1)
        with kernel.loop() as loop:
            loop.exit_if(
                (end.value >= first + size) | slots.record(end.value & size - 1).load_word().equals(0)
            )
            end.value += 1
        records, first, last, mask = done.finish_all(start, first, end.value, size - 1)
        return records, first, last, mask

    def _merge(self, stretch: Int) -> None:
        kernel, layout, size = self._kernel, self._layout, self._layout.table_size
        most, bits, groups = kernel.counter(0), kernel.counter(1, 1, 46), self._groups
        with kernel.count(0, self._count) as table:
            records, first, end, _ = self._span(table, stretch)
            most.value += end - first
            with kernel.count(0, ((end - first) * size).least(_PREFETCHED_BYTES), 64) as offset:
                (records.plus(first, size) + offset).prefetch()
        with kernel.loop() as loop:
            loop.exit_if(most.value.word() * 3 < kernel.word(1) << bits.value)
            bits.value += 1
        places = (kernel.word(1) << bits.value).to_int(2, 2**31)
        self._room.rewind()
        index = Buffer(self._room.take(places * 4 + most.value * size), 4, 0)  # a group's number plus one
        index.start.fill(0, places * 4)
        self._merged.value, groups.value = (merged := index.address(places)), kernel.int(0)
        with kernel.count(0, self._count) as table:
            records, first, end, mask = self._span(table, stretch)
            with kernel.count(first, end) as slot:
                hashed = (record := records.plus(slot & mask, size)).load_word()
                with kernel.when(~hashed.equals(0) & (hashed >> 64 - self._bits).equals(stretch)):
                    place = kernel.counter((hashed << self._bits >> 64 - bits.value).to_int(0, 2**31))
                    with kernel.loop() as probe:
                        with kernel.when((number := index[place.value]).equals(0)):
                            merged.plus(groups.value, size).copy_from(record, kernel.int(size))
                            index[place.value] = groups.value = groups.value + 1
                            probe.exit()
                        group = merged.plus(number - 1, size)
                        with (
                            kernel.when(group.load_word().equals(hashed)),
                            kernel.when(layout.keys.matches(group, layout.keys.of_record(record))),
                        ):
                            layout.states.merge(group, record)
                            probe.exit()
                        place.value = place.value + 1 & places - 1
        kernel.spend(most.value)

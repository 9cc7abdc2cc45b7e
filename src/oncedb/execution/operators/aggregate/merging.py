"""Merges many threads' hash tables in time that follows their records, and not also their number.

All tables are in the order of the hashes' top bits. So a *stretch* of hashes is a run of slots in each,
and its records are merged in a small table that stays in the cache.
"""

from __future__ import annotations

from oncedb.codegen import Bool, Buffer, Int, Pointer
from oncedb.codegen.code import MAX_COUNT
from oncedb.execution.kernels.kernel import Arena, Kernel
from oncedb.execution.operators.aggregate.hashing import Slots
from oncedb.execution.operators.aggregate.records import GroupLayout

_STRETCH_SLOTS = 4096  # in all tables together


def stretch_bits(slots: int) -> int:
    return max((slots // _STRETCH_SLOTS).bit_length(), 1)


def table_at(layout: GroupLayout, tables: Buffer, number: Int) -> Slots:
    start, bits = tables.address(2 * number).load_pointer(), tables[2 * number + 1].within(0, 46)
    return Slots(start, bits, layout.table_size)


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

    def _run(self, slots: Slots, stretch: Int) -> tuple[Int, Int]:
        """The slots that may hold its records. Their numbers go on past the table's last."""
        kernel, lowest = self._kernel, stretch.word() << 64 - self._bits
        first, size = slots.home(lowest), (kernel.word(1) << slots.bits).to_int(1, MAX_COUNT)
        end = kernel.counter(slots.home(lowest | kernel.word(-1) >> self._bits) + 1)
        with kernel.loop() as loop:
            loop.exit_if(
                (end.value >= first + size) | slots.record(end.value & size - 1).load_word().equals(0)
            )
            end.value += 1
        return first, end.value

    def _merge(self, stretch: Int) -> None:
        kernel, layout, size = self._kernel, self._layout, self._layout.table_size
        most, bits, groups = kernel.counter(0), kernel.counter(1, 1, 46), self._groups
        with kernel.count(0, self._count) as table:
            first, end = self._run(table_at(layout, self._tables, table), stretch)
            most.value += end - first
        with kernel.loop() as loop:
            loop.exit_if(most.value.word() < kernel.word(1) << bits.value)
            bits.value += 1
        places = (kernel.word(1) << bits.value).to_int(2, 2**31)
        self._room.rewind()
        index = Buffer(self._room.take(places * (4 + size)), 4, 0)  # a group's number plus one
        index.start.fill(0, places * 4)
        self._merged.value, groups.value = (merged := index.address(places)), kernel.int(0)
        with kernel.count(0, self._count) as table:
            slots = table_at(layout, self._tables, table)
            last = ((kernel.word(1) << slots.bits) - 1).to_int(0, MAX_COUNT)
            with kernel.count(*self._run(slots, stretch)) as slot:
                hashed = (record := slots.record(slot & last)).load_word()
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

"""A range function over few samples, in one call of machine code, without a kernel's fixed cost."""

from __future__ import annotations

import functools
import threading

import numpy as np

from oncedb.codegen import Buffer, Code, Int, Pointer, Word
from oncedb.codegen.procedures import Procedure
from oncedb.columns.vectors import MAX_ROWS, Array, address
from oncedb.functions.promql.ranges import RANGE_FUNCTIONS
from oncedb.functions.promql.windows import Samples
from oncedb.metrics.resampling.reading import read_series
from oncedb.metrics.resampling.sliding import each_window
from oncedb.metrics.resampling.slots import Windows
from oncedb.metrics.runs import FAR

MOST_WORK = 1 << 18  # in samples. More is worth a second thread, and must heed interrupts

_CAPACITY, _DOUBLES = 1 << 15, 8  # the samples of a series that there is room for, and the room for each


class _Room(threading.local):
    def __init__(self) -> None:
        self._memory = np.empty(_CAPACITY * _DOUBLES)
        self.address = address(self._memory)


_ROOM = _Room()


def fill_grid(windows: Windows, values: Array, present: Array) -> int | None:
    """The work that it took to fill the last columns. None if they need a kernel, which names any damage."""
    ((name, arity),), (rows, columns) = windows.calls, values.shape
    if rows * windows.count > MOST_WORK:
        return None
    source = read_series.entry, windows.places.words, windows.series.ids, windows.constants if arity else 0
    times = windows.start, windows.step, windows.width
    grid = rows, columns, windows.count, values, present
    work = _procedure(name, arity)(*source, *times, *grid, _ROOM.address)
    return work if work >= 0 else None


@functools.cache
def _procedure(name: str, arity: int) -> Procedure:
    function = RANGE_FUNCTIONS[name]

    def write(
        code: Code,
        read: Pointer,
        places: Pointer,
        ids: Pointer,
        constants: Pointer,
        start: Word,
        step: Word,
        width: Word,
        rows: Int,
        columns: Int,
        count: Int,
        values: Pointer,
        present: Pointer,
        memory: Pointer,
    ) -> Int:
        work, done, used = code.counter(0), code.junction(), 0

        def room(doubles: int) -> Pointer:
            nonlocal used
            used += doubles
            assert used <= _DOUBLES
            return memory + 8 * _CAPACITY * (used - doubles)

        def spend(more: Int) -> None:
            work.value += more
            with code.when((more < 0) | (work.value > MOST_WORK), rare=True):
                done.arrive(code.int(-1))

        def edges(number: Int) -> tuple[Int, Int]:
            closes = (start + step * number).to_int(-FAR, FAR)
            return (closes - width.to_int(0, FAR)).within(-FAR, FAR), closes

        def begin(number: Int) -> tuple[Int, Int]:
            Buffer(present, 1)[first + number] = code.int(0)
            return edges(number)

        times, numbers, steps = room(1), room(1), count.within(1, MAX_ROWS)
        given = edges(code.int(0))[0], edges(steps - 1)[1], code.int(int(function.sees_stale_markers))
        merged = times, numbers, code.int(_CAPACITY)
        with code.count(0, rows) as row:
            first = ((row + 1) * columns - steps).within(0, MAX_ROWS)
            spend(size := read_series.call_at(read, places, Buffer(ids, 8)[row], *given, *merged))
            size = size.within(0, MAX_ROWS)
            samples = Samples(code, Buffer(times, 8, -FAR, FAR), numbers, code.int(0), size)
            with each_window(samples, steps, begin, room) as (number, window, inside):
                if not function.slides:
                    spend(inside.size)
                own = ((constants + 8 * place).load_float(8) for place in range(arity))
                values.plus(first + number, 8).store(function.compute(window, inside, *own))
                Buffer(present, 1)[first + number] = code.int(1)
        return done.finish(work.value)

    return Procedure(write)

"""Code that fetches one series' samples into a thread's own memory: in time order, and one for an instant.

The work is one procedure, so that the kernel of each range function need not compile it again.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from oncedb.codegen import Bool, Buffer, Code, Int, Junction, Pointer, Word
from oncedb.codegen.procedures import Procedure
from oncedb.columns.vectors import MAX_ROWS
from oncedb.execution.arrays.numbers import checked_rows
from oncedb.execution.kernels.kernel import Kernel
from oncedb.execution.runtime.workers import Worker
from oncedb.functions.promql.numbers import is_live
from oncedb.functions.promql.windows import Samples
from oncedb.metrics import directory as layout
from oncedb.metrics.blocks.chunks import MOST_SAMPLES, Chunk
from oncedb.metrics.directory import Places
from oncedb.metrics.runs import FAR
from oncedb.physical.values import Value

_NEAR = 2  # how far a guess at a position is usually out
_LEAST_ROOM = 1 << 13  # samples
_DAMAGED = -(2**32)  # less the number of the block. Any other result below 0 is the room that is needed


class SeriesReader:
    def __init__(self, kernel: Kernel, places: Value[Places], *, with_stale: bool = False) -> None:
        self._kernel, self._places, self._with_stale = kernel, places, with_stale
        self._memory, self._capacity, self._doubles = kernel.new_cells(), kernel.new_cells(), 0
        kernel.signature.setups.append(lambda worker: self._grow(worker, 0))
        self._merged = self.room(1), self.room(1)

    def room(self, doubles: int) -> Callable[[], Pointer]:
        """So many for each sample of the latest read."""
        kernel, before = self._kernel, self._doubles
        self._doubles += doubles
        return lambda: (
            kernel.cell(self._memory).load_pointer()
            + kernel.cell(self._capacity).load_int(8, 0, MAX_ROWS) * (8 * before)
        )

    def _grow(self, worker: Worker, outcome: int) -> None:
        if outcome <= _DAMAGED:
            raise worker.results[self._places].blocks[_DAMAGED - outcome].damaged()
        least = min(_LEAST_ROOM, worker.run.memory.piece // (8 * self._doubles))
        worker.frame[self._capacity] = capacity = checked_rows(max(-2 * outcome, least))
        worker.point(self._memory, worker.run.memory.allocate(capacity * self._doubles, np.float64))

    def read(self, series: Int, opens: Int, closes: Int) -> Samples:
        """Those in `(opens, closes]`, from position 0 on. There may be none."""
        kernel = self._kernel
        entry = Pointer.at(kernel.integer(read_series.entry, 0, 2**62).word())
        places = kernel.pointer(self._places.attr("words"))
        given = places, series, opens, closes, kernel.int(int(self._with_stale))
        count = kernel.counter(0, -(2**40))
        with kernel.loop() as trying:
            room = (each() for each in self._merged)
            count.value = read_series.call_at(entry, *given, *room, kernel.cell(self._capacity).load_int(8))
            trying.exit_if(count.value >= 0)
            kernel.request(self._grow, count.value)
        kernel.spend(count.value)
        times, values = (each() for each in self._merged)
        return Samples(
            kernel, Buffer(times, 8, -FAR, FAR), values, kernel.int(0), count.value.within(0, MAX_ROWS)
        )


@Procedure
def read_series(
    code: Code,
    places: Pointer,
    series: Int,
    opens: Word,
    closes: Word,
    with_stale: Int,
    times: Pointer,
    values: Pointer,
    capacity: Int,
) -> Int:
    """Returns how many samples there are, or else a number below 0: see `_DAMAGED`."""
    leading, done = Buffer(places, 8, 0, 2**56), code.junction()
    window = opens.to_int(-FAR, FAR), closes.to_int(-FAR, FAR)
    reading = _Reading(done, *window, Buffer(times, 8), Buffer(values, 8), capacity)
    with code.count(0, leading[layout.PARTS].within(0, MAX_ROWS)) as number, code.loop() as this_part:
        part = Buffer(leading.address(layout.LEADING_WORDS + number * layout.PART_WORDS), 8, 0, 2**56)
        ids, count = _array(part[layout.SERIES], 4), part[layout.COUNT].within(0, MAX_ROWS)
        this_part.exit_if(count.equals(0))
        dense = series - ids[0]  # its position, if no series before it is missing
        after = _search(code.int(0), count, ids.__getitem__, series, (dense, dense + 1))
        this_part.exit_if(after.equals(0))
        this_part.exit_if(~ids[run := (after - 1).within(0, MAX_ROWS)].equals(series))
        extent = [_array(part[word], 8)[run] for word in (layout.EARLIEST, layout.LATEST)]
        this_part.exit_if((extent[0] > window[1]) | (extent[1] <= window[0]))
        with code.choice(part[layout.CHUNKS].equals(0)) as (of_head, of_block):
            with of_head:
                columns = (_array(leading[word], 8) for word in (layout.TIMES, layout.VALUES))
                reading.add_rows(part, run, extent, *columns)
            with of_block:
                reading.add_chunks(part, run, series, _DAMAGED - number)
        this_part.exit()
    return done.finish(reading.compact(with_stale))


def _array(address: Int, width: int) -> Buffer:
    return Buffer(Pointer.at(address.word()), width)


def _search(first: Int, end: Int, key: Callable[[Int], Int], most: Int, guesses: tuple[Int, Int]) -> Int:
    """The first position whose key is above `most`. Keys ascend, and the guesses may be anywhere."""
    code = first.code
    low, high, turn = code.counter(first, 0, MAX_ROWS), code.counter(end, 0, MAX_ROWS), code.counter(0)
    with code.loop() as loop:
        loop.exit_if(low.value >= high.value)
        guess = code.select(turn.value.equals(0), *guesses).greatest(low.value).least(high.value - 1)
        probe = code.select(turn.value < 2, guess, (low.value + high.value) >> 1).within(0, MAX_ROWS)
        is_above = key(probe) > most
        low.value = code.select(is_above, low.value, probe + 1)
        high.value = code.select(is_above, probe, high.value)
        turn.value = turn.value + 1
    return low.value


class _Reading:
    """The samples so far. The first `plain` of them have no stale marker, and no two for one instant."""

    def __init__(
        self, done: Junction, opens: Int, closes: Int, times: Buffer, values: Buffer, room: Int
    ) -> None:
        self._code, self._done, self._opens, self._closes = opens.code, done, opens, closes
        self._times, self._values, self._room = times, values, room
        self._count, self._plain = (opens.code.counter(0, 0, MAX_ROWS) for _ in range(2))

    def _fail_if(self, condition: Bool, outcome: Int) -> None:
        with self._code.when(condition, rare=True):
            self._done.arrive(outcome)

    def _require_room(self, more: Int) -> None:
        self._fail_if((needed := self._count.value + more) > self._room, -needed)

    def add_rows(self, part: Buffer, run: Int, extent: list[Int], times: Buffer, values: Buffer) -> None:
        code, listed = self._code, part[layout.OFFSETS]

        def row(position: Int) -> Int:
            found = code.junction()
            with code.when(listed.equals(0)):
                found.arrive(position)
            return found.finish(_array(listed, 4)[position]).within(0, MAX_ROWS)

        first, end = (_array(part[layout.STARTS], 4)[at].within(0, MAX_ROWS) for at in (run, run + 1))
        self._add(first, end, extent, lambda at: times[row(at)], lambda at: values[row(at)])

    def add_chunks(self, part: Buffer, run: Int, series: Int, damaged: Int) -> None:
        """A chunk that belongs at the end is read straight to its place."""
        code, offsets = self._code, _array(part[layout.OFFSETS], 4)
        at, end = code.counter(offsets[run].within(0, 2**31)), offsets[run + 1]
        spare = [Buffer(code.stack(8 * MOST_SAMPLES), 8) for _ in range(2)]
        with code.loop() as chunks:
            chunks.exit_if(at.value >= end)
            chunk, count = Chunk(Pointer.at(part[layout.CHUNKS].word()) + at.value), self._count.value
            self._fail_if(chunk.has_bad_header(series, end - at.value), damaged)
            chunks.exit_if(chunk.earliest > self._closes)
            at.value += chunk.length
            chunks.repeat_if(chunk.latest <= self._opens)
            self._require_room(chunk.count)
            last = code.select(count > 0, self._times[(count - 1).greatest(0)], self._opens)
            is_next = (chunk.earliest > last) & (chunk.latest <= self._closes)
            ends = self._times.address(count), self._values.address(count)
            is_damaged, is_plain = chunk.read(
                *(code.select(is_next, a, b.start) for a, b in zip(ends, spare, strict=True))
            )
            self._fail_if(is_damaged, damaged)
            with code.choice(is_next) as (in_place, elsewhere):
                with in_place:
                    self._count.value = count + chunk.count
                with elsewhere:
                    extent = [chunk.earliest, chunk.latest]
                    self._add(code.int(0), chunk.count, extent, spare[0].__getitem__, spare[1].__getitem__)
            with code.when(is_plain & ((chunk.earliest > last) | count.equals(0))):
                self._plain.value = code.select(
                    self._plain.value.equals(count), self._count.value, self._plain.value
                )

    def _add(
        self,
        first: Int,
        end: Int,
        extent: list[Int],
        time_at: Callable[[Int], Int],
        value_at: Callable[[Int], Int],
    ) -> None:
        """Those in the window go in from the last, so samples that are there move only for late ones."""
        code, times, values = self._code, self._times, self._values
        first, end = (
            _position_after(first, end, extent, time_at, edge) for edge in (self._opens, self._closes)
        )
        self._require_room(size := (end - first).greatest(0))
        unmoved = code.counter(self._count.value, 0, MAX_ROWS)
        with code.count(0, size) as taken:
            time = time_at(position := (end - 1 - taken).within(0, MAX_ROWS))
            left = size - taken
            with code.loop() as moving:
                moving.exit_if(unmoved.value.equals(0))
                moving.exit_if(times[last := unmoved.value - 1] <= time)
                times[last + left], values[last + left] = times[last], values[last]
                unmoved.value = last
            times[unmoved.value + left - 1], values[unmoved.value + left - 1] = time, value_at(position)
        self._count.value += size
        self._plain.value = self._plain.value.least(unmoved.value)

    def compact(self, with_stale: Int) -> Int:
        """Of samples that SQL has put on one instant the greatest counts: blocks keep no order of arrival."""
        code, times, values, count = self._code, self._times, self._values, self._count.value
        kept = code.counter((self._plain.value - 1).greatest(0), 0, MAX_ROWS)
        with code.count(kept.value, count) as position:
            time, bits = times[position], values[position]
            has_rival = ~(position + 1).equals(count) & times[position + 1].equals(time)
            with code.when(has_rival, rare=True):
                values[position + 1] = _greater(bits, values[position + 1])
            counts = ~has_rival & ((with_stale > 0) | _is_live(bits))
            times[kept.value], values[kept.value] = time, bits
            kept.value = kept.value + counts.to_int()
        return kept.value


def _is_live(bits: Int) -> Bool:
    return is_live(bits.code, None, bits.word().as_float())


def _greater(one: Int, other: Int) -> Int:
    """Of two values' bits, by IEEE 754's total order, but with the stale marker least."""
    exceeds = (one > other) ^ ((one < 0) & (other < 0))
    return one.code.select(_is_live(one) & (exceeds | ~_is_live(other)), one, other)


def _position_after(first: Int, end: Int, extent: list[Int], time_at: Callable[[Int], Int], time: Int) -> Int:
    """Samples mostly come at regular intervals, so the search starts from a guess."""
    code, done, (earliest, latest) = first.code, first.code.junction(), extent
    with code.when(time < earliest):
        done.arrive(first)
    with code.when(time >= latest):
        done.arrive(end)
    share = (time.to_float() - earliest.to_float()) / (latest.to_float() - earliest.to_float() + 1.0)
    guess = first + (share * (end - 1 - first).to_float()).to_int(0, MAX_ROWS)
    return done.finish(_search(first, end, time_at, time, (guess - _NEAR, guess + _NEAR)))

"""Code that fetches one series' samples through the directory: in time order, and one for an instant.

A single stretch of stored rows is used where it lies. Anything else is merged into the thread's own memory.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from oncedb.codegen import Buffer, Int, Pointer
from oncedb.columns.vectors import MAX_ROWS
from oncedb.execution.kernels.kernel import Kernel
from oncedb.execution.runtime.workers import Worker
from oncedb.functions.promql.numbers import is_live
from oncedb.functions.promql.windows import Samples
from oncedb.metrics.resampling import directory as layout
from oncedb.metrics.resampling.directory import Places
from oncedb.physical.values import Value

FAR = 2**61  # microseconds; no window is further from 1970

_NEAR = 2  # how far a guess at a sample's position is usually out


class SeriesReader:
    def __init__(self, kernel: Kernel, places: Value[Places], *, with_stale: bool = False) -> None:
        self._kernel, self._with_stale = kernel, with_stale
        width = kernel.assume(places.attr("columns.times.itemsize"))
        self._times = Buffer(kernel.pointer(places.attr("columns.times")), width)
        self._values = Buffer(kernel.pointer(places.attr("columns.values")), 8)
        self._segments = kernel.pointer(places.attr("segments"))
        self._segment_count = kernel.integer(places.attr("segments").map(len))
        self._pieces = kernel.local(lambda w: np.empty((len(w.results[places].segments) + 1, 3), np.int64))
        self._memory, self._capacity, self._doubles = kernel.new_cells(), kernel.new_cells(), 0
        self._merged = self.room(1), self.room(1)

    def room(self, doubles: int) -> Callable[[], Pointer]:
        """So many for each sample of the latest read, if that was `roomy`."""
        kernel, before = self._kernel, self._doubles
        self._doubles += doubles
        return lambda: (
            kernel.cell(self._memory).load_pointer()
            + kernel.cell(self._capacity).load_int(8, 0, MAX_ROWS) * (8 * before)
        )

    def _grow(self, worker: Worker, count: int) -> None:
        worker.frame[self._capacity] = capacity = min(max(count + count // 2, 64), MAX_ROWS)
        worker.point(self._memory, worker.run.memory.allocate(capacity * self._doubles, np.float64))

    def read(self, series: Int, opens: Int, closes: Int, *, roomy: bool = False) -> Samples:
        """Those in `(opens, closes]`, from position 0 on. There may be none."""
        kernel = self._kernel
        pieces, total, is_plain = self._locate(series, opens, closes)
        in_place = pieces.equals(1) & is_plain.equals(1) & kernel.bool(self._times.width == 8)
        is_cramped = total > kernel.cell(self._capacity).load_int(8)
        with kernel.when(is_cramped if roomy else is_cramped & ~in_place, rare=True):
            kernel.request(self._grow, total)
        kernel.spend(total)
        done = kernel.junction()
        with kernel.when(in_place):
            first = self._piece(kernel.int(0))[0]
            done.arrive(self._times.address(first), self._values.address(first), total)
        times, values = (Buffer(room(), 8) for room in self._merged)
        count = self._compact(times, values, self._merge(times, values, pieces))
        start, numbers, count = done.finish_all(times.start, values.start, count)
        return Samples(kernel, Buffer(start, 8, -FAR, FAR), numbers, kernel.int(0), count)

    def _piece(self, number: Int) -> Buffer:
        """A first position, an end, and the address of the rows that they are positions in."""
        return Buffer(self._pieces + number * 24, 8, 0, 2**56)

    def _row(self, listed: Int, position: Int) -> Int:
        done = self._kernel.junction()
        with self._kernel.when(listed.equals(0)):
            done.arrive(position)
        return done.finish(Buffer(Pointer.at(listed.word()), 4, 0, MAX_ROWS)[position]).within(0, MAX_ROWS)

    def _locate(self, series: Int, opens: Int, closes: Int) -> tuple[Int, Int, Int]:
        """Lists the pieces. Returns their number, their samples, and 1 if the last needs no merging."""
        kernel = self._kernel
        pieces, total, is_plain = (kernel.counter(0, 0, MAX_ROWS) for _ in range(3))
        with kernel.count(0, self._segment_count) as number, kernel.loop() as this_segment:
            segment = Buffer(self._segments + number * (8 * layout.SEGMENT_WORDS), 8, 0, 2**56)
            entries, count = Pointer.at(segment[layout.ENTRIES].word()), segment[layout.COUNT]
            this_segment.exit_if(count.equals(0))

            def entry_at(position: Int) -> Buffer:
                return Buffer(entries + position.within(0, MAX_ROWS) * (8 * layout.ENTRY_WORDS), 8)

            def id_at(position: Int) -> Int:
                return entry_at(position)[layout.SERIES].within(-(2**31), 2**31)

            dense = series - id_at(kernel.int(0))  # its position, if no series before it is missing
            after = self._search(kernel.int(0), count, id_at, series, (dense, dense + 1))
            this_segment.exit_if(after.equals(0))
            this_segment.exit_if(~id_at(after - 1).equals(series))
            entry, listed = entry_at(after - 1), segment[layout.LISTED]
            first, end = (self._position_after(entry, listed, edge) for edge in (opens, closes))
            this_segment.exit_if(first >= end)
            piece = self._piece(pieces.value)
            piece[0], piece[1], piece[2] = first, end, listed
            pieces.value, total.value = pieces.value + 1, total.value + (end - first)
            is_clean = kernel.bool(self._with_stale) | segment[layout.STALE].equals(0)
            is_plain.value = (listed.equals(0) & is_clean).to_int()
            this_segment.exit()
        return pieces.value, total.value, is_plain.value

    def _position_after(self, entry: Buffer, listed: Int, time: Int) -> Int:
        """Samples mostly come at regular intervals, so the search starts from a guess."""
        kernel, done = self._kernel, self._kernel.junction()
        first, end = (entry[word].within(0, MAX_ROWS) for word in (layout.FIRST, layout.END))
        earliest, latest = entry[layout.EARLIEST], entry[layout.LATEST]
        with kernel.when(time < earliest):
            done.arrive(first)
        with kernel.when(time >= latest):
            done.arrive(end)
        share = (time.to_float() - earliest.to_float()) / (latest.to_float() - earliest.to_float() + 1.0)
        guess = first + (share * (end - 1 - first).to_float()).to_int(0, MAX_ROWS)
        guesses = guess - _NEAR, guess + _NEAR
        return done.finish(
            self._search(first, end, lambda at: self._times[self._row(listed, at)], time, guesses)
        )

    def _search(
        self, first: Int, end: Int, key: Callable[[Int], Int], most: Int, guesses: tuple[Int, Int]
    ) -> Int:
        """The first position whose key is above `most`. Keys ascend, and the guesses may be anywhere."""
        kernel = self._kernel
        low, high = kernel.counter(first, 0, MAX_ROWS), kernel.counter(end, 0, MAX_ROWS)
        turn = kernel.counter(0)
        with kernel.loop() as loop:
            loop.exit_if(low.value >= high.value)
            guess = kernel.select(turn.value.equals(0), *guesses).greatest(low.value).least(high.value - 1)
            probe = kernel.select(turn.value < 2, guess, (low.value + high.value) >> 1).within(0, MAX_ROWS)
            is_above = key(probe) > most
            low.value = kernel.select(is_above, low.value, probe + 1)
            high.value = kernel.select(is_above, probe, high.value)
            turn.value = turn.value + 1
        return low.value

    def _merge(self, times: Buffer, values: Buffer, pieces: Int) -> Int:
        """Each piece goes in from its end, so samples that are there already move only for late ones."""
        kernel, count = self._kernel, self._kernel.counter(0, 0, MAX_ROWS)
        with kernel.count(0, pieces) as number:
            piece = self._piece(number)
            first, end, listed = piece[0].within(0, MAX_ROWS), piece[1].within(0, MAX_ROWS), piece[2]
            unmoved = kernel.counter(count.value, 0, MAX_ROWS)
            with kernel.count(0, end - first) as taken:
                left = end - first - taken
                row = self._row(listed, first + left - 1)
                time = self._times[row]
                with kernel.loop() as moving:
                    moving.exit_if(unmoved.value.equals(0))
                    moving.exit_if(times[last := unmoved.value - 1] <= time)
                    times[last + left], values[last + left] = times[last], values[last]
                    unmoved.value = last
                times[unmoved.value + left - 1], values[unmoved.value + left - 1] = time, self._values[row]
            count.value = count.value + (end - first)
        return count.value

    def _compact(self, times: Buffer, values: Buffer, count: Int) -> Int:
        """Of two samples for one instant, the one stored later counts."""
        kernel, kept = self._kernel, self._kernel.counter(0, 0, MAX_ROWS)
        with kernel.count(0, count) as position:
            time, bits = times[position], values[position]
            counts = (position + 1).equals(count) | ~times[position + 1].equals(time)
            if not self._with_stale:
                counts &= is_live(kernel, None, bits.word().as_float())
            times[kept.value], values[kept.value] = time, bits
            kept.value = kept.value + counts.to_int()
        return kept.value

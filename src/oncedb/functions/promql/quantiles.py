"""`quantile_over_time`: by selection, or from a sorted copy of the window where that changes little."""

from __future__ import annotations

import math
from collections.abc import Callable

from oncedb.codegen import Bool, Buffer, Code, Float, Int, Pointer, Variable
from oncedb.functions.promql.windows import Samples, Window

_MOST_CHANGES = 32  # each moves a part of the sorted window; selection makes a few slower passes over it all


def quantile(window: Window, samples: Samples, q: Float) -> Float:
    """NaN counts as the least value."""
    code = window.code
    outside = code.select(q < 0.0, code.float(-math.inf), code.float(math.inf))
    inside = (q >= 0.0) & (q <= 1.0)
    rank = code.select(inside, q, code.float(0.0)) * (samples.size - 1).to_float()
    whole = rank.apply("floor")
    below, above = _neighbours(samples, whole.to_int(0, 2**31))
    between = below * (code.float(1.0) - (rank - whole)) + above * (rank - whole)
    return code.select(inside, between, code.select(q.is_nan(), code.float(math.nan), outside))


def _neighbours(samples: Samples, place: Int) -> tuple[Float, Float]:
    """The values at `place` of the sorted window, and after it; the same if that is the last."""
    code, slide = samples.code, samples.slide
    assert slide
    below, above = code.variable(code.float(math.nan)), code.variable(code.float(math.nan))
    first, end = slide.position(), slide.position()  # of the window before
    kept = _Sorted(code, slide.room(1), slide.position())
    is_sorted = slide.position()
    changes = (samples.first - first.value) + (samples.end - end.value)
    is_near = (changes <= _MOST_CHANGES) & (samples.first < end.value) & (samples.size <= 4096)
    with code.choice(is_near) as (near, far):
        with near:
            with code.when(is_sorted.value.equals(0)):
                first.value = end.value = samples.first
                kept.count.value, is_sorted.value = code.int(0), code.int(1)
            with code.count(first.value, samples.first) as position:
                kept.remove(samples.value(position))
            with code.count(end.value, samples.end) as position:
                kept.insert(samples.value(position))
        with far:
            kept.count.value = is_sorted.value = code.int(0)
            with samples.each() as value:
                kept.address(kept.count.value).store(value)
                kept.count.value = kept.count.value + (~value.is_nan()).to_int()
    first.value, end.value, numbers = samples.first, samples.end, kept.count.value
    place = place - (samples.size - numbers)  # among those that are not NaN
    with code.when(place >= 0):
        with code.when(~is_near):
            _select(code, kept.address(code.int(0)), numbers, place)
        below.value = kept.at(place)
        above.value = kept.at((place + 1).least(numbers - 1))
        with code.when(~is_near), code.count(place + 2, numbers) as position:
            other = kept.at(position)
            above.value = code.select(other < above.value, other, above.value)
    return below.value, above.value


class _Sorted:
    """Numbers in ascending order. NaN is left out."""

    def __init__(self, code: Code, start: Pointer, count: Variable[Int]) -> None:
        self._code, self.address, self.count = code, Buffer(start, 8).address, count

    def at(self, position: Int) -> Float:
        return self.address(position).load_float(8)

    def insert(self, value: Float) -> None:
        with self._code.when(~value.is_nan()):
            place = self._place(value)
            self.address(place + 1).move_from(self.address(place), (self.count.value - place) * 8)
            self.address(place).store(value)
            self.count.value = self.count.value + 1

    def remove(self, value: Float) -> None:
        with self._code.when(~value.is_nan()):
            place = self._place(value)
            self.count.value = self.count.value - 1
            self.address(place).move_from(self.address(place + 1), (self.count.value - place) * 8)

    def _place(self, value: Float) -> Int:
        """How many come before it, by a search without branches. -0 comes before 0."""
        code, key = self._code, _key(value)
        low, span = code.counter(0), code.counter(self.count.value + 1)
        with code.loop() as loop:
            loop.exit_if(span.value <= 1)
            half = span.value >> 1
            is_before = _key(self.at(low.value + half - 1)) < key
            low.value = low.value + half * is_before.to_int()
            span.value = span.value - half
        return low.value


def _key(value: Float) -> Int:
    bits = value.word()
    return (bits ^ ((bits.to_int() >> 63).word() >> 1)).to_int()


def _select(code: Code, values: Pointer, count: Int, place: Int) -> None:
    """Quickselect: puts at `place` the value that belongs there. Those after it are left no less than it."""
    low, high, seed = code.counter(0), code.counter(count), code.variable(code.word(0))

    def partition(start: Int, goes_left: Callable[[Float], Bool]) -> Int:
        boundary = code.counter(start)
        with code.count(start, high.value) as position:
            here, there = values + position * 8, values + boundary.value * 8
            value = here.load_float(8)
            here.store(there.load_float(8))
            there.store(value)
            boundary.value = boundary.value + goes_left(value).to_int()
        return boundary.value

    with code.loop() as loop:
        seed.value = seed.value + 0x9E3779B97F4A7C15
        scattered = ((seed.value >> 32) * (high.value - low.value) >> 32).to_int(0, 2**31)
        pivot = (values + (low.value + scattered) * 8).load_float(8)
        less = partition(low.value, lambda value: value < pivot)
        with code.when(place < less):
            high.value = less
            loop.repeat()
        low.value = partition(less, lambda value: value <= pivot)
        loop.exit_if(place < low.value)

"""The range functions: code that reduces one series' samples in one window to a number."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from oncedb.codegen import Bool, Buffer, Code, Float, Int, Pointer
from oncedb.functions.promql.numbers import is_live

SHRINK = 2.0**-64  # scales values so that their sum cannot overflow


@dataclass(frozen=True)
class Samples:
    """The samples at positions `first` up to `end`; there is at least one. Times are microseconds."""

    code: Code
    times: Buffer
    values: Pointer
    first: Int
    end: Int
    opens: Int  # the window is `(opens, closes]`
    closes: Int
    skip_if: Callable[[Bool], None]  # gives no result for this window
    scratch: Callable[[], Pointer]  # room for a double per sample

    @property
    def count(self) -> Float:
        return (self.end - self.first).to_float()

    @property
    def last(self) -> Int:
        return self.end - 1

    def value(self, position: Int) -> Float:
        return (self.values + position * 8).load_float(8)

    def need_two(self) -> None:
        self.skip_if(self.first.equals(self.last))

    @contextmanager
    def each(self) -> Iterator[Float]:
        with self.code.count(self.first, self.end) as position:
            yield self.value(position)

    @contextmanager
    def pairs(self) -> Iterator[tuple[Float, Float]]:
        """Each value but the last, with the one after it."""
        with self.code.count(self.first, self.last) as position:
            yield self.value(position), self.value(position + 1)


class _Sum:
    """A compensated sum."""

    def __init__(self, code: Code) -> None:
        self._total, self._lost = code.variable(code.float(0.0)), code.variable(code.float(0.0))

    def add(self, amount: Float) -> None:
        before = self._total.value
        self._total.value = total = before + amount
        taken = total - before
        self._lost.value = self._lost.value + ((before - (total - taken)) + (amount - taken))

    @property
    def value(self) -> Float:
        total, lost = self._total.value, self._lost.value
        return total.code.select(lost.is_nan(), total, total + lost)


def _seconds(micros: Int) -> Float:
    return micros.to_float() / 1e6


def _latest(samples: Samples) -> Float:
    """What an instant selector gives."""
    value = samples.value(samples.last)
    samples.skip_if(~is_live(samples.code, None, value))
    return value


def _latest_time(samples: Samples) -> Float:
    _latest(samples)
    return _seconds(samples.times[samples.last])


def _extrapolated(samples: Samples, *, counter: bool, per_second: bool = False) -> Float:
    """The change over the samples, stretched to the window's edges if they come near enough to them."""
    samples.need_two()
    code, first = samples.code, samples.value(samples.first)
    change = code.variable(samples.value(samples.last) - first)
    if counter:
        with samples.pairs() as (before, after), code.when(after < before, rare=True):
            change.value = change.value + before
    earliest, latest = samples.times[samples.first], samples.times[samples.last]
    sampled = _seconds(latest - earliest)
    spacing = sampled / (samples.count - 1.0)
    lead, trail = (
        code.select(gap >= spacing * 1.1, spacing / 2.0, gap)
        for gap in (_seconds(earliest - samples.opens), _seconds(samples.closes - latest))
    )
    if counter:  # it was never below zero
        to_zero = sampled * (first / change.value)
        lead = code.select((change.value > 0.0) & (first >= 0.0) & (to_zero < lead), to_zero, lead)
    factor = (sampled + lead + trail) / sampled
    return change.value * (factor / _seconds(samples.closes - samples.opens) if per_second else factor)


def _idelta(samples: Samples) -> Float:
    samples.need_two()
    return samples.value(samples.last) - samples.value(samples.last - 1)


def _irate(samples: Samples) -> Float:
    change, last = _idelta(samples), samples.value(samples.last)
    increase = samples.code.select(change < 0.0, last, change)
    return increase / _seconds(samples.times[samples.last] - samples.times[samples.last - 1])


def _sum(samples: Samples, scale: float | None = None) -> Float:
    total = _Sum(samples.code)
    with samples.each() as value:
        total.add(value * scale if scale else value)
    return total.value


def _mean(samples: Samples) -> Float:
    mean = samples.code.variable(_sum(samples) / samples.count)
    with samples.code.when(~(abs(mean.value) < math.inf), rare=True):
        mean.value = _sum(samples, SHRINK) / samples.count / SHRINK
    return mean.value


def _variance(samples: Samples) -> Float:
    """Measured from the first value, so that a constant series gives exactly 0."""
    origin, total, squares = samples.value(samples.first), _Sum(samples.code), _Sum(samples.code)
    with samples.each() as value:
        total.add(value - origin)
    mean = total.value / samples.count
    with samples.each() as value:
        deviation = value - origin - mean
        squares.add(deviation * deviation)
    return squares.value / samples.count


def _extreme(samples: Samples, beats: Callable[[Float, Float], Bool]) -> Float:
    best = samples.code.variable(samples.value(samples.first))
    with samples.each() as value:
        best.value = samples.code.select(beats(value, best.value) | best.value.is_nan(), value, best.value)
    return best.value


def _count_pairs(samples: Samples, counts: Callable[[Float, Float], Bool]) -> Float:
    count = samples.code.counter(0)
    with samples.pairs() as (before, after):
        count.value = count.value + counts(before, after).to_int()
    return count.value.to_float()


def _regression(samples: Samples) -> tuple[Float, Float]:
    """The least-squares line: its slope per second, and its value as the window closes."""
    samples.need_two()
    code, count = samples.code, samples.count
    since, origin = samples.times[samples.first], samples.value(samples.first)
    xs, ys, products, squares = (_Sum(code) for _ in range(4))
    with code.count(samples.first, samples.end) as position:
        x, y = _seconds(samples.times[position] - since), samples.value(position) - origin
        for total, amount in ((xs, x), (ys, y), (products, x * y), (squares, x * x)):
            total.add(amount)
    x, y = xs.value, ys.value
    slope = (products.value - x * y / count) / (squares.value - x * x / count)
    return slope, origin + y / count + slope * (_seconds(samples.closes - since) - x / count)


def _quantile(samples: Samples, q: Float) -> Float:
    """NaN counts as the least value."""
    code, scratch, kept = samples.code, samples.scratch(), samples.code.counter(0)
    with samples.each() as value:
        (scratch + kept.value * 8).store(value)
        kept.value = kept.value + (~value.is_nan()).to_int()
    outside = code.select(q < 0.0, code.float(-math.inf), code.float(math.inf))
    inside = (q >= 0.0) & (q <= 1.0)
    result = code.variable(code.select(inside | q.is_nan(), code.float(math.nan), outside))
    rank = code.select(inside, q, code.float(0.0)) * (samples.count - 1.0)
    whole, numbers = rank.apply("floor"), kept.value
    place = whole.to_int(0, 2**31) - (samples.end - samples.first - numbers)  # among those that are not NaN
    with code.when(inside & (place >= 0)):
        below = _select(code, scratch, numbers, place)
        above = code.variable(code.select(place + 1 < numbers, code.float(math.inf), below))
        with code.count(place + 1, numbers) as position:
            other = (scratch + position * 8).load_float(8)
            above.value = code.select(other < above.value, other, above.value)
        result.value = below * (code.float(1.0) - (rank - whole)) + above.value * (rank - whole)
    return result.value


def _select(code: Code, values: Pointer, count: Int, place: Int) -> Float:
    """Quickselect: the value that belongs at `place`. Those after it are left no less than it."""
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
    return (values + place * 8).load_float(8)


# Each takes the samples, then its constant arguments.
RANGE_FUNCTIONS: dict[str, Callable[..., Float]] = {
    "latest": _latest,
    "latest_time": _latest_time,
    "rate": partial(_extrapolated, counter=True, per_second=True),
    "increase": partial(_extrapolated, counter=True),
    "delta": partial(_extrapolated, counter=False),
    "irate": _irate,
    "idelta": _idelta,
    "deriv": lambda samples: _regression(samples)[0],
    "intercept": lambda samples: _regression(samples)[1],
    "changes": partial(_count_pairs, counts=lambda a, b: ~(a.equals(b) | (a.is_nan() & b.is_nan()))),
    "resets": partial(_count_pairs, counts=lambda a, b: b < a),
    "sum_over_time": _sum,
    "avg_over_time": _mean,
    "min_over_time": partial(_extreme, beats=lambda a, b: a < b),
    "max_over_time": partial(_extreme, beats=lambda a, b: a > b),
    "count_over_time": lambda samples: samples.count,
    "present_over_time": lambda samples: samples.code.float(1.0),
    "first_over_time": lambda samples: samples.value(samples.first),
    "last_over_time": lambda samples: samples.value(samples.last),
    "stdvar_over_time": _variance,
    "stddev_over_time": lambda samples: _variance(samples).apply("sqrt"),
    "quantile_over_time": _quantile,
}

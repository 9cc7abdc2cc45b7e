"""The range functions: code that reduces one series' samples in one window to a number."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from oncedb.codegen import Float, Int
from oncedb.data_classes import dataclass
from oncedb.functions.promql.folds import ENDS, FOLDS, SHRINK, sum_of
from oncedb.functions.promql.numbers import is_live
from oncedb.functions.promql.quantiles import quantile
from oncedb.functions.promql.windows import Folding, Samples, Summary, Window


@dataclass(frozen=True)
class RangeFunction:
    compute: Callable[..., Float]  # takes the window, the samples, then its constant arguments
    parts: frozenset[str] | None = None  # a summary with these folds, and perhaps `ENDS`, will do for samples
    sees_stale_markers: bool = False
    slides: bool = True  # or else it reads each window whole


def _seconds(micros: Int) -> Float:
    return micros.to_float() / 1e6


def _latest(window: Window, samples: Samples) -> Float:
    """What an instant selector gives."""
    value = samples.latest.value
    window.skip_if(~is_live(window.code, None, value))
    return value


def _latest_time(window: Window, samples: Samples) -> Float:
    _latest(window, samples)
    return _seconds(samples.latest.time)


def _extrapolated(window: Window, samples: Summary, *, counter: bool, per_second: bool = False) -> Float:
    """The change over the samples, stretched to the window's edges if they come near enough to them."""
    window.skip_if(samples.size < 2)
    code, first, last = window.code, samples.earliest, samples.latest
    change = last.value - first.value
    if counter:
        change = change + samples.fold("correction")[0]
    sampled = _seconds(last.time - first.time)
    spacing = sampled / (samples.size - 1).to_float()
    lead, trail = (
        code.select(gap >= spacing * 1.1, spacing * 0.5, gap)
        for gap in (_seconds(first.time - window.opens), _seconds(window.closes - last.time))
    )
    if counter:  # it was never below zero
        to_zero = sampled * (first.value / change)
        lead = code.select((change > 0.0) & (first.value >= 0.0) & (to_zero < lead), to_zero, lead)
    factor = (sampled + lead + trail) / sampled
    return change * (factor / _seconds(window.closes - window.opens) if per_second else factor)


def _idelta(window: Window, samples: Samples) -> Float:
    window.skip_if(samples.size < 2)
    return samples.latest.value - samples.value(samples.end - 2)


def _irate(window: Window, samples: Samples) -> Float:
    change, last = _idelta(window, samples), samples.latest
    increase = window.code.select(change < 0.0, last.value, change)
    return increase / _seconds(last.time - samples.times[samples.end - 2])


def _mean(window: Window, samples: Summary) -> Float:
    count = samples.size.to_float()
    mean = window.code.variable(sum_of(samples.fold("sum")) / count)
    with window.code.when(~(abs(mean.value) < math.inf), rare=True):
        mean.value = sum_of(samples.fold("shrunk sum")) / count / SHRINK
    return mean.value


def _variance(window: Window, samples: Samples) -> Float:
    """Measured from the first value, so that a constant series gives exactly 0."""
    origin, count = samples.earliest.value, samples.size.to_float()
    total, squares = (Folding(window.code, FOLDS["sum"]) for _ in range(2))
    with samples.each() as value:
        total.append((value - origin,))
    mean = sum_of(total.value) / count
    with samples.each() as value:
        deviation = value - origin - mean
        squares.append((deviation * deviation,))
    return sum_of(squares.value) / count


def _regression(window: Window, samples: Samples) -> tuple[Float, Float]:
    """The least-squares line: its slope per second, and its value as the window closes."""
    window.skip_if(samples.size < 2)
    code, count, origin = window.code, samples.size.to_float(), samples.earliest
    sums = [Folding(code, FOLDS["sum"]) for _ in range(4)]
    with code.count(samples.first, samples.end) as position:
        x, y = _seconds(samples.times[position] - origin.time), samples.value(position) - origin.value
        for total, amount in zip(sums, (x, y, x * y, x * x), strict=True):
            total.append((amount,))
    x, y, products, squares = (sum_of(total.value) for total in sums)
    slope = (products - x * y / count) / (squares - x * x / count)
    return slope, origin.value + y / count + slope * (_seconds(window.closes - origin.time) - x / count)


def _of_summary(compute: Callable[[Window, Summary], Float], *parts: str) -> RangeFunction:
    return RangeFunction(compute, frozenset(parts))


def _of_all(compute: Callable[..., Float]) -> RangeFunction:
    return RangeFunction(compute, slides=False)


def _folded(name: str, *others: str) -> RangeFunction:
    return _of_summary(lambda _, samples: samples.fold(name)[0], name, *others)


RANGE_FUNCTIONS: dict[str, RangeFunction] = {
    "latest": RangeFunction(_latest, sees_stale_markers=True),
    "latest_time": RangeFunction(_latest_time, sees_stale_markers=True),
    "rate": _of_summary(partial(_extrapolated, counter=True, per_second=True), ENDS, "correction"),
    "increase": _of_summary(partial(_extrapolated, counter=True), ENDS, "correction"),
    "delta": _of_summary(partial(_extrapolated, counter=False), ENDS),
    "irate": RangeFunction(_irate),
    "idelta": RangeFunction(_idelta),
    "deriv": _of_all(lambda window, samples: _regression(window, samples)[0]),
    "intercept": _of_all(lambda window, samples: _regression(window, samples)[1]),
    "changes": _folded("changes", ENDS),
    "resets": _folded("resets", ENDS),
    "sum_over_time": _of_summary(lambda _, samples: sum_of(samples.fold("sum")), "sum"),
    "avg_over_time": _of_summary(_mean, "sum", "shrunk sum"),
    "min_over_time": _folded("min"),
    "max_over_time": _folded("max"),
    "count_over_time": _of_summary(lambda _, samples: samples.size.to_float()),
    "present_over_time": _of_summary(lambda window, _: window.code.float(1.0)),
    "first_over_time": _of_summary(lambda _, samples: samples.earliest.value, ENDS),
    "last_over_time": _of_summary(lambda _, samples: samples.latest.value, ENDS),
    "stdvar_over_time": _of_all(_variance),
    "stddev_over_time": _of_all(lambda window, samples: _variance(window, samples).apply("sqrt")),
    "quantile_over_time": _of_all(quantile),
}

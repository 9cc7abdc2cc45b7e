"""The state of each primitive aggregate: fields of a group's record, which start as zeros.

The executor counts the rows whose first argument is not NULL, and gives NULL where there were none.
Where `other` is merged into a state, its rows count as the later ones.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

from oncedb.codegen import Bool, Bytes, Float, Int, Pointer, SqlValue
from oncedb.codegen.records import Record
from oncedb.codegen.sqlvalue import Data
from oncedb.columns.vectors import round_range
from oncedb.errors import OutOfRangeError
from oncedb.functions.dates.gregorian import Interval
from oncedb.functions.dates.intervals import pack_checked
from oncedb.plan.expressions import AggregateCall

Keep = Callable[[Bytes], Bytes]

_OFTEN_WRAPPING = 2**60  # values so large would wrap a total too often for a branch to be foreseen


class Accumulator(Protocol):
    needs_count: bool  # whether `empty` is read

    def add(self, state: Pointer, value: SqlValue, empty: Bool, keep: Keep, *others: SqlValue) -> None:
        """`value` may be NULL; `others` are further arguments. `keep` makes a string outlive its row."""

    def merge(self, state: Pointer, other: Pointer, empty: Bool, other_empty: Bool) -> None: ...

    def result(self, state: Pointer) -> Data: ...


class Sum:
    """A total that is wide enough for `rows` values, so that only the result needs checking."""

    needs_count = False

    def __init__(self, record: Record, call: AggregateCall, sample: Data, rows: int) -> None:
        self._type = call.type
        if isinstance(sample, Int):
            self._total = record.integer(min(sample.low * rows, -(2**31) - 1), sample.high * rows)
        else:
            self._total = record.like(sample.code.float(0.0))

    def _add(self, state: Pointer, amount: Data) -> None:
        total = self._total.load(state)
        if isinstance(total, Float) and isinstance(amount, Float):
            self._total.store(state, total + amount.resize(64))
        else:
            assert isinstance(total, Int) and isinstance(amount, Int)
            self._total.store(state, (total.word() + amount).to_int() if total.bits == 64 else total + amount)

    def add(self, state: Pointer, value: SqlValue, empty: Bool, keep: Keep, *others: SqlValue) -> None:
        self._add(state, value.or_zero())

    def merge(self, state: Pointer, other: Pointer, empty: Bool, other_empty: Bool) -> None:
        self._add(state, self._total.load(other))

    def result(self, state: Pointer) -> Data:
        total = self._total.load(state)
        if isinstance(total, Int):
            return state.code.fit(total, self._type, OutOfRangeError, f"a sum overflows {self._type}")
        return total


class CarriedSum:
    """A sum of 64-bit values that may pass 64 bits: a wrapping total, and how often it wrapped."""

    needs_count = False

    def __init__(self, record: Record, sample: Int, rows: int) -> None:
        self._total, self._wraps = record.reserve(8), record.integer(-rows, rows)
        self._range = min(sample.low * rows, 0), max(sample.high * rows, 0)

    def _add(self, state: Pointer, amount: Int) -> None:
        code, at = state.code, state + self._total
        total, wrapped = at.load_word().add_signed(amount)
        at.store(total)
        with code.when(wrapped, rare=True):
            self._wraps.store(
                state, self._wraps.load_int(state) + code.select(amount < 0, code.int(-1), code.int(1))
            )

    def add(self, state: Pointer, value: SqlValue, empty: Bool, keep: Keep, *others: SqlValue) -> None:
        amount = value.or_zero()
        assert isinstance(amount, Int)
        self._add(state, amount)

    def merge(self, state: Pointer, other: Pointer, empty: Bool, other_empty: Bool) -> None:
        self._add(state, (other + self._total).load_int(8))
        self._wraps.store(state, self._wraps.load_int(state) + self._wraps.load_int(other))

    def result(self, state: Pointer) -> Data:
        return ((self._wraps.load_int(state) << 64) + (state + self._total).load_int(8)).within(*self._range)


class CompensatedSum:
    """A sum of doubles, and beside it the sum of what each addition rounded away."""

    needs_count = False

    def __init__(self, record: Record) -> None:
        self._total, self._lost = record.reserve(8), record.reserve(8)

    def _add(self, state: Pointer, amount: Float, lost: Float | float) -> None:
        before = (state + self._total).load_float(8)
        (state + self._total).store(total := before + amount)
        taken = total - before
        error = (before - (total - taken)) + (amount - taken)
        (state + self._lost).store((state + self._lost).load_float(8) + error + lost)

    def add(self, state: Pointer, value: SqlValue, empty: Bool, keep: Keep, *others: SqlValue) -> None:
        amount = value.or_zero()
        assert isinstance(amount, Float)
        self._add(state, amount, 0.0)

    def merge(self, state: Pointer, other: Pointer, empty: Bool, other_empty: Bool) -> None:
        self._add(state, (other + self._total).load_float(8), (other + self._lost).load_float(8))

    def result(self, state: Pointer) -> Data:
        total, lost = (state + self._total).load_float(8), (state + self._lost).load_float(8)
        return state.code.select(lost.is_nan(), total, total + lost)


class IntervalSum:
    """Months, days and microseconds are summed apart."""

    needs_count = False

    def __init__(self, record: Record) -> None:
        self._parts = [record.integer(-(2**126), 2**126) for _ in range(3)]

    def _add(self, state: Pointer, amounts: Iterable[Int]) -> None:
        for part, amount in zip(self._parts, amounts, strict=True):
            part.store(state, part.load_int(state) + amount)

    def add(self, state: Pointer, value: SqlValue, empty: Bool, keep: Keep, *others: SqlValue) -> None:
        packed = value.or_zero()
        assert isinstance(packed, Int)
        self._add(state, Interval.unpack(packed))

    def merge(self, state: Pointer, other: Pointer, empty: Bool, other_empty: Bool) -> None:
        self._add(state, (part.load_int(other) for part in self._parts))

    def result(self, state: Pointer) -> Data:
        return pack_checked(state.code, Interval(*(part.load_int(state) for part in self._parts)), "a sum")


class Pick:
    """One row's arguments: the first seen, unless a later one's value `beats` it. The last is the result."""

    needs_count = True

    def __init__(
        self,
        record: Record,
        call: AggregateCall,
        samples: Sequence[Data],
        beats: Callable[[SqlValue, SqlValue], Bool],
    ) -> None:
        self._types, self._beats = [arg.type for arg in call.args], beats
        self._members = [record.like(sample) for sample in samples]

    def _load(self, state: Pointer) -> list[SqlValue]:
        return [
            SqlValue.of(type, member.load(state))
            for type, member in zip(self._types, self._members, strict=False)
        ]

    def add(self, state: Pointer, value: SqlValue, empty: Bool, keep: Keep, *others: SqlValue) -> None:
        code, best = state.code, self._load(state)[0]
        if not isinstance(value.data, Bytes) and not others:
            better = value.valid & (empty | self._beats(value, best))
            self._members[0].store(state, code.select(better, value.data, best.data))
            return
        with code.when(value.valid):
            decided = code.junction()
            with code.when(empty):
                decided.arrive(empty)
            with code.when(decided.finish(self._beats(value, best))):
                for member, data in zip(
                    self._members, (value.data, *(o.or_zero() for o in others)), strict=True
                ):
                    member.store(state, keep(data) if isinstance(data, Bytes) else data)

    def merge(self, state: Pointer, other: Pointer, empty: Bool, other_empty: Bool) -> None:
        value, *others = self._load(other)
        self.add(state, value.only_if(~other_empty), empty, lambda kept: kept, *others)

    def result(self, state: Pointer) -> Data:
        return self._members[-1].load(state)


class Fold:
    """The values, combined by an operation for which their order does not matter."""

    needs_count = True

    def __init__(self, record: Record, sample: Data, combine: Callable[[Any, Any], Any]) -> None:
        self._combine = combine
        if isinstance(sample, Int):
            self._value = record.integer(
                *round_range(
                    min(sample.low, ~sample.high) if sample.low < 0 else 0, max(sample.high, ~sample.low)
                )
            )
        else:
            self._value = record.like(sample)

    def _add(self, state: Pointer, data: Data, valid: Bool, empty: Bool) -> None:
        code, old = state.code, self._value.load(state)
        self._value.store(state, code.select(valid, code.select(empty, data, self._combine(old, data)), old))

    def add(self, state: Pointer, value: SqlValue, empty: Bool, keep: Keep, *others: SqlValue) -> None:
        self._add(state, value.data, value.valid, empty)

    def merge(self, state: Pointer, other: Pointer, empty: Bool, other_empty: Bool) -> None:
        self._add(state, self._value.load(other), ~other_empty, empty)

    def result(self, state: Pointer) -> Data:
        return self._value.load(state)


class Comoment:
    """The sum of (x - mean of x) * (y - mean of y), where y is x if there is one argument.

    It is updated by Welford's method and merged by Chan's, so values far from zero lose no precision.
    Of a `pooled` one, each row stands for a group: its means, its count, and its own sum if there is one.
    """

    needs_count = False

    def __init__(self, record: Record, means: int, *, pooled: bool = False, gives_mean: bool = False) -> None:
        self._count, self._total = record.reserve(8), record.reserve(8)
        self._means = [record.reserve(8) for _ in range(means)]
        self._pooled, self._result = pooled, self._means[0] if gives_mean else self._total

    def _add(self, state: Pointer, count: Float, means: Sequence[Float], total: Float | None) -> None:
        before = (state + self._count).load_float(8)
        share, deltas = count / (before + count), []
        (state + self._count).store(before + count)
        for offset, mean in zip(self._means, means, strict=True):
            ours = (state + offset).load_float(8)
            deltas.append(mean - ours)
            (state + offset).store(ours + deltas[-1] * share)
        added = deltas[0] * (deltas[-1] * (before * share))
        (state + self._total).store(
            (state + self._total).load_float(8) + (added if total is None else added + total)
        )

    def add(self, state: Pointer, value: SqlValue, empty: Bool, keep: Keep, *others: SqlValue) -> None:
        with state.code.when(value.valid):
            numbers = [each.data for each in (value, *others) if isinstance(each.data, Float)]
            means, rest = numbers[: len(self._means)], iter(numbers[len(self._means) :])
            self._add(state, next(rest) if self._pooled else state.code.float(1.0), means, next(rest, None))

    def merge(self, state: Pointer, other: Pointer, empty: Bool, other_empty: Bool) -> None:
        count, total, *means = ((other + at).load_float(8) for at in (self._count, self._total, *self._means))
        with state.code.when(count > 0.0):
            self._add(state, count, means, total)

    def result(self, state: Pointer) -> Data:
        return (state + self._result).load_float(8)


_BEATS: dict[str, Callable[[SqlValue, SqlValue], Bool]] = {
    **dict.fromkeys(("min", "arg_min"), lambda new, best: new.less(best)),
    **dict.fromkeys(("max", "arg_max"), lambda new, best: best.less(new)),
    "any_value": lambda new, best: new.code.bool(False),
}
_FOLDS = {"bit_and": operator.and_, "bit_or": operator.or_, "bit_xor": operator.xor, "product": operator.mul}


def accumulator(record: Record, call: AggregateCall, sample: Data, rows: int, *others: Data) -> Accumulator:
    """Adds state to `record` for at most `rows` values of the shape and range of `sample`.

    `others` are samples of the further arguments, which arg_min, arg_max and the moments have.
    """
    if call.name in _BEATS:
        return Pick(record, call, (sample, *others), _BEATS[call.name])
    if call.name == "compensated_sum":
        return CompensatedSum(record)
    if call.name == "interval_sum":
        return IntervalSum(record)
    if call.name in _FOLDS:
        return Fold(record, sample, _FOLDS[call.name])
    if call.name in ("squares", "comoment"):
        return Comoment(record, 1 + len(others))
    if call.name == "pooled_comoment":
        return Comoment(record, len(others) - 1, pooled=True)
    if call.name in ("running_mean", "pooled_mean"):
        return Comoment(record, 1, pooled=bool(others), gives_mean=True)
    if isinstance(sample, Int) and 2**63 / max(rows, 1) <= max(-sample.low, sample.high) < _OFTEN_WRAPPING:
        return CarriedSum(record, sample, rows)
    return Sum(record, call, sample, rows)

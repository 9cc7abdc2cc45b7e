"""The state of each primitive aggregate: fields of a group's record, which start as zeros.

The executor counts each aggregate's rows, skips NULLs, and gives NULL where there were none.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

from oncedb.codegen import Bool, Bytes, Float, Int, Pointer, SqlValue
from oncedb.codegen.records import Record
from oncedb.codegen.sqlvalue import Data
from oncedb.errors import OutOfRangeError
from oncedb.plan.expressions import AggregateCall


class Accumulator(Protocol):
    needs_count: bool  # whether `empty` is read

    def add(self, state: Pointer, value: SqlValue, empty: Bool, keep: Callable[[Bytes], Bytes]) -> None:
        """`value` may be NULL. A string must go through `keep` to outlive its row."""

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

    def add(self, state: Pointer, value: SqlValue, empty: Bool, keep: Callable[[Bytes], Bytes]) -> None:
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
            self._wraps.store(state, self._wraps.load_int(state) + code.select(amount < 0, code.int(-1), code.int(1)))

    def add(self, state: Pointer, value: SqlValue, empty: Bool, keep: Callable[[Bytes], Bytes]) -> None:
        amount = value.or_zero()
        assert isinstance(amount, Int)
        self._add(state, amount)

    def merge(self, state: Pointer, other: Pointer, empty: Bool, other_empty: Bool) -> None:
        self._add(state, (other + self._total).load_int(8))
        self._wraps.store(state, self._wraps.load_int(state) + self._wraps.load_int(other))

    def result(self, state: Pointer) -> Data:
        return ((self._wraps.load_int(state) << 64) + (state + self._total).load_int(8)).within(*self._range)


class Pick:
    """One of the values: the first seen, unless a later one `beats` it."""

    needs_count = True

    def __init__(
        self, record: Record, call: AggregateCall, sample: Data, beats: Callable[[SqlValue, SqlValue], Bool]
    ) -> None:
        self._type, self._best, self._beats = call.type, record.like(sample), beats

    def add(self, state: Pointer, value: SqlValue, empty: Bool, keep: Callable[[Bytes], Bytes]) -> None:
        code, best = state.code, SqlValue.of(self._type, self._best.load(state))
        if not isinstance(value.data, Bytes):
            better = value.valid & (empty | self._beats(value, best))
            self._best.store(state, code.select(better, value.data, best.data))
            return
        with code.when(value.valid):
            decided = code.junction()
            with code.when(empty):
                decided.arrive(empty)
            with code.when(decided.finish(self._beats(value, best))):
                self._best.store(state, keep(value.data))

    def merge(self, state: Pointer, other: Pointer, empty: Bool, other_empty: Bool) -> None:
        self.add(state, SqlValue(self._type, self._best.load(other), ~other_empty), empty, lambda kept: kept)

    def result(self, state: Pointer) -> Data:
        return self._best.load(state)


_BEATS: dict[str, Callable[[SqlValue, SqlValue], Bool]] = {
    "min": lambda new, best: new.less(best),
    "max": lambda new, best: best.less(new),
    "any_value": lambda new, best: new.code.bool(False),
}


def accumulator(record: Record, call: AggregateCall, sample: Data, rows: int) -> Accumulator:
    """Adds state to `record` for at most `rows` values of the shape and range of `sample`."""
    if call.name != "sum":
        return Pick(record, call, sample, _BEATS[call.name])
    if isinstance(sample, Int) and sample.bits <= 64 and max(-sample.low, sample.high) * rows >= 2**63:
        return CarriedSum(record, sample, rows)
    return Sum(record, call, sample, rows)

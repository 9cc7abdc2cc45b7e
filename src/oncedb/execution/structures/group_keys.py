"""Group keys. Codes and integers of a known range are packed into words; the rest are stored as they are."""

from __future__ import annotations

import functools
from collections.abc import Container, Sequence

from oncedb.caching import cached_property
from oncedb.codegen import Bool, Bytes, Int, Pointer, SqlValue, Word
from oncedb.codegen.records import Member, Record
from oncedb.columns.vectors import Entries
from oncedb.data_classes import dataclass
from oncedb.datatypes.types import Form, SqlType
from oncedb.execution.arrays.numbers import Bounds
from oncedb.execution.kernels.expressions import Row
from oncedb.execution.kernels.kernel import Arena, Kernel
from oncedb.execution.kernels.readers import Reading, Reference
from oncedb.execution.kernels.scope import row_bounds
from oncedb.execution.structures.entry_tables import read_as_key
from oncedb.physical.values import Constant, Fact, Value, folded, is_zero
from oncedb.plan.expressions import Column, Expr

_WORD_BITS = 62


@dataclass(frozen=True)
class _Packed:
    """Stored as its distance from the least value, plus one if it may be NULL, which is 0."""

    type: SqlType
    bounds: Value[Bounds]
    range: Bounds  # holds the bounds in any run
    bits: int
    nullable: bool
    entries: Value[Entries] | None
    word: int = 0
    shift: int = 0

    def low(self, kernel: Kernel) -> Int:
        least = self.bounds.item(0)
        return kernel.int(0) if kernel.assume(least.map(is_zero)) else kernel.integer(least, *self.range)


@dataclass(frozen=True)
class _Stored:
    type: SqlType
    data: Member
    valid: Member | None
    lasting: bool  # a string that outlives the run, and so need not be copied

    def load(self, state: Pointer) -> SqlValue:
        valid = self.valid.load(state) if self.valid else state.code.bool(True)
        assert isinstance(valid, Bool)
        return SqlValue(self.type, self.data.load(state), valid)


@dataclass(frozen=True)
class KeyValues:
    words: list[Int]
    stored: list[SqlValue]

    def hash(self, seed: Word) -> Word:
        seed = functools.reduce(lambda hashed, word: hashed.mix(word.word()), self.words, seed)
        return functools.reduce(lambda hashed, value: value.hash(hashed), self.stored, seed)


class Keys:
    def __init__(self, exprs: Sequence[Expr], row: Row) -> None:
        self._exprs, self._shapes = exprs, list[_Packed | Reading]()
        self._word_bits: list[int] = []
        for expr in exprs:
            reading = read_as_key(row, expr)
            packed = self._place(packed) if (packed := _packing(row, expr, reading)) else None
            self._shapes.append(packed or reading)
        self._words: list[Member] = []
        self._stored: dict[int, _Stored] = {}

    def _place(self, key: _Packed) -> _Packed:
        if not self._word_bits or self._word_bits[-1] + key.bits > _WORD_BITS:
            self._word_bits.append(0)
        self._word_bits[-1] += key.bits
        place = len(self._word_bits) - 1, self._word_bits[-1] - key.bits
        return _Packed(key.type, key.bounds, key.range, key.bits, key.nullable, key.entries, *place)

    @cached_property
    def combinations(self) -> Value[int] | None:
        """If all keys are in one word, the number that it stays below."""
        if len(self._word_bits) > 1 or not all(isinstance(shape, _Packed) for shape in self._shapes):
            return None
        if not self._shapes or not isinstance(last := self._shapes[-1], _Packed):
            return Constant(1)
        return Fact(combinations_below, last.bounds, nullable=last.nullable, shift=last.shift).named(
            "combinations of the keys"
        )

    def lay_out(self, row: Row, record: Record) -> None:
        self._words = [record.integer(0, (1 << bits) - 1) for bits in self._word_bits]
        for position, shape in enumerate(self._shapes):
            if not isinstance(shape, _Packed):
                value = row.value(self._exprs[position])
                valid = record.like(value.valid) if value.nullable else None
                lasting = isinstance(shape, Reference) and shape.is_lasting(row.kernel)
                self._stored[position] = _Stored(value.type, record.like(value.or_zero()), valid, lasting)

    def of_row(self, row: Row, without: Container[Expr] = ()) -> KeyValues:
        """The parts that packed keys have in a word add up, so some may be left for later."""
        kernel = row.kernel
        words, stored = [kernel.int(0) for _ in self._word_bits], []
        for expr, shape in zip(self._exprs, self._shapes, strict=True):
            if expr in without:
                continue
            if not isinstance(shape, _Packed):
                value = row.value(expr)
                stored.append(SqlValue(value.type, value.or_zero(), value.valid))
                continue
            reading = read_as_key(row, expr)
            number = reading.position if isinstance(reading, Reference) else reading.ordinal()
            part = (number - shape.low(kernel) + int(shape.nullable)).within(0, (1 << shape.bits) - 1)
            words[shape.word] += kernel.select(reading.valid, part, kernel.int(0)) << shape.shift
        return KeyValues(words, stored)

    def of_record(self, state: Pointer) -> KeyValues:
        return KeyValues(
            [word.load_int(state) for word in self._words], [key.load(state) for key in self._stored.values()]
        )

    def store(self, state: Pointer, values: KeyValues, arena: Arena | None) -> None:
        for member, word in zip(self._words, values.words, strict=True):
            member.store(state, word)
        for key, value in zip(self._stored.values(), values.stored, strict=True):
            fleeting = isinstance(value.data, Bytes) and not key.lasting
            key.data.store(
                state,
                arena.keep(value.data)
                if arena and fleeting and isinstance(value.data, Bytes)
                else value.data,
            )
            if key.valid:
                key.valid.store(state, value.valid)

    def matches(self, state: Pointer, values: KeyValues) -> Bool:
        held, same = self.of_record(state), state.code.bool(True)
        for ours, theirs in zip(values.words, held.words, strict=True):
            same &= ours.equals(theirs)
        for value, other in zip(values.stored, held.stored, strict=True):
            same &= value.is_not_distinct(other)
        return same

    def read(self, kernel: Kernel, position: int, state: Pointer) -> Reading:
        key = self._shapes[position]
        if not isinstance(key, _Packed):
            return self._stored[position].load(state)
        part = (self._words[key.word].load_int(state) >> key.shift) & (1 << key.bits) - 1
        valid = part > 0 if key.nullable else kernel.bool(True)
        number = (part - int(key.nullable) + key.low(kernel)).within(*key.range)
        if key.entries:
            return Reference(key.type, number, valid, key.entries, True)
        return SqlValue(key.type, number > 0 if key.type.form is Form.BOOL else number, valid)


def _packing(row: Row, expr: Expr, reading: Reading) -> _Packed | None:
    kernel, nullable, entries = row.kernel, reading.valid.constant is not True, None
    if isinstance(reading, Reference):
        if not reading.distinct:
            return None
        number, entries = reading.position, reading.entries
        known: Value[Bounds | None] | None = entries.map(len).map(row_bounds)
    elif reading.type.is_ordinal:
        number = reading.ordinal()
        known = row.scope.bounds(expr) or kernel.tabulated.get(row.scope.resolve(expr))
    else:
        return None
    widest = number.low, number.high
    bounds = known.map(packing_bounds, widest=widest) if known else Constant(packing_bounds(None, widest))
    bounds.named(f"bounds of {expr.label if isinstance(expr, Column) else 'a key'}")
    bits = kernel.assume(folded(bits_for, bounds, nullable=nullable))
    return _Packed(reading.type, bounds, widest, bits, nullable, entries) if bits <= _WORD_BITS else None


def packing_bounds(known: Bounds | None, widest: Bounds) -> Bounds:
    low, high = known or widest
    low, high = max(low, widest[0]), min(high, widest[1])
    return 0 if 0 < low <= high // 8 else low, max(low, high)


def bits_for(bounds: Bounds, nullable: bool) -> int:
    return (bounds[1] - bounds[0] + nullable).bit_length()


def combinations_below(bounds: Bounds, nullable: bool, shift: int) -> int:
    return (bounds[1] - bounds[0] + 1 + nullable) << shift

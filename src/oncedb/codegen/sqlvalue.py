"""SQL values in generated code: NULL logic, and SQL's equality and order."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any

from oncedb.codegen.code import Code, Junction
from oncedb.codegen.memory import Pointer
from oncedb.codegen.numbers import Bool, Float, Int, ScalarOnly, Word
from oncedb.codegen.text import Bytes
from oncedb.data_classes import dataclass
from oncedb.datatypes.moments import DAY
from oncedb.datatypes.types import BOOLEAN, Form, Kind, SqlType

Data = Bool | Int | Float | Bytes


@dataclass(eq=False)
class SqlValue:
    """Where `valid` is false the data is arbitrary, though a string can still be read."""

    type: SqlType
    data: Data
    valid: Bool  # the constant true if never NULL, so that no check is emitted

    @staticmethod
    def of(type: SqlType, data: Data) -> SqlValue:
        return SqlValue(type, data, data.code.bool(True))

    @staticmethod
    def boolean(data: Bool) -> SqlValue:
        return SqlValue.of(BOOLEAN, data)

    @staticmethod
    def null(code: Code, type: SqlType) -> SqlValue:
        data: Data
        match type.form:
            case Form.BOOL:
                data = code.bool(False)
            case Form.INT:
                data = code.int(0)
            case Form.FLOAT:
                data = code.float(0.0, 32 if type.kind is Kind.FLOAT else 64)
            case Form.TEXT:
                data = Bytes(code.stack(64), code.int(0))
        return SqlValue(type, data, code.bool(False))

    @property
    def code(self) -> Code:
        return self.valid.code

    @property
    def nullable(self) -> bool:
        return self.valid.constant is not True

    def only_if(self, condition: Bool) -> SqlValue:
        """NULL unless `condition` holds."""
        return SqlValue(self.type, self.data, self.valid & condition)

    def or_zero(self) -> Data:
        """The data, but zero or empty under a NULL."""
        data: Any = self.data
        return (
            self.code.select(self.valid, data, SqlValue.null(self.code, self.type).data)
            if self.nullable
            else self.data
        )

    def is_true(self) -> Bool:
        return self.valid & self.data if isinstance(self.data, Bool) else self.code.bool(False)

    def is_false(self) -> Bool:
        return self.valid & ~self.data if isinstance(self.data, Bool) else self.code.bool(False)

    def ordinal(self) -> Int:
        """For any type but a string: an integer that is equal and ordered as the values are."""
        data = self.data
        if isinstance(data, Bool):
            return data.to_int()
        if isinstance(data, Float):
            canonical = self.code.select(data.is_nan(), self.code.float(math.nan, data.bits), data + 0.0)
            bits = canonical.word().to_int()
            return bits ^ ((bits >> 63) & 2**63 - 1)
        assert isinstance(data, Int)
        if self.type.kind is Kind.INTERVAL:
            months, days = (((data >> shift) + 2**31 & 2**32 - 1) - 2**31 for shift in (0, 32))
            return (months * 30 + days) * DAY + (data >> 64)
        return data

    def equals(self, other: SqlValue) -> Bool:
        """Whether the data are equal, NULL or not; likewise `less`. NaN equals NaN and is the greatest."""
        a, b = self.data, other.data
        if isinstance(a, Bytes) and isinstance(b, Bytes):
            return a.equals(b)
        if isinstance(a, Float) and isinstance(b, Float):
            return a.equals(b) | (a.is_nan() & b.is_nan())
        return self.ordinal().equals(other.ordinal())

    def less(self, other: SqlValue) -> Bool:
        a, b = self.data, other.data
        if isinstance(a, Bytes) and isinstance(b, Bytes):
            return a.compare(b) < 0
        if isinstance(a, Float) and isinstance(b, Float):
            return ~((a >= b) | a.is_nan())
        return self.ordinal() < other.ordinal()

    def is_not_distinct(self, other: SqlValue) -> Bool:
        return (self.valid & other.valid & self.equals(other)) | ~(self.valid | other.valid)

    def hash(self, seed: Word) -> Word:
        """Equal for values that are not distinct, whatever is known of their ranges."""
        if isinstance(self.data, Bytes):
            hashed = self.data.hash(seed)
        else:
            number = self.ordinal()
            word = number.word()
            if number.bits > 64:
                word ^= ((number >> 64) - (word.to_int() >> 63)).word() * 0xFF51AFD7ED558CCD
            hashed = seed.mix(word)
        return self.code.select(self.valid, hashed, ~seed) if self.nullable else hashed

    def spill(self, target: Pointer) -> None:
        """Writes the data to 16 bytes: an integer, a double, or a string's address and length."""
        data = self.data
        if isinstance(data, Bytes):
            target.store(data.start)
            (target + 8).store_int(8, data.length)
        elif data.lanes > 1:
            raise ScalarOnly
        elif isinstance(data, Float):
            target.store(data.resize(64))
        else:
            target.store_int(16, data.to_int() if isinstance(data, Bool) else data)


def all_valid(code: Code, values: Iterable[SqlValue]) -> Bool:
    return functools.reduce(operator.and_, (value.valid for value in values), code.bool(True))


def choose(condition: Bool, yes: SqlValue, no: SqlValue) -> SqlValue:
    """Without a branch."""
    sides: Sequence[Any] = yes.data, no.data
    valid = (condition & yes.valid) | (~condition & no.valid) if yes.nullable or no.nullable else yes.valid
    return SqlValue(yes.type, condition.code.select(condition, *sides), valid)


def merge(junction: Junction, last: SqlValue) -> SqlValue:
    """Finishes a junction at which earlier paths arrived with a value's `data` and `valid`."""
    return SqlValue(last.type, *junction.finish_all(last.data, last.valid))

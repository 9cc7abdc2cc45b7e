"""Booleans and numbers of generated code. Each is one value, or `lanes` of them side by side.

Operators emit instructions; `==` is spelled `equals`, and none of these can act as a Python bool.
"""

from __future__ import annotations

import ctypes
import struct
from dataclasses import dataclass
from typing import TYPE_CHECKING, NoReturn, Self

from oncedb.codegen.assembly import lanes_of

if TYPE_CHECKING:
    from oncedb.codegen.code import Code

INT64 = (-(2**63), 2**63 - 1)


class ScalarOnly(Exception):
    """What was asked has no SIMD form. The caller falls back to one row at a time."""


class Generated:
    """A value that is known only when the code runs."""

    code: Code
    ref: str
    lanes: int

    def __bool__(self) -> NoReturn:
        raise TypeError("known only at run time; use `with code.when(...)`")

    def __eq__(self, other: object) -> NoReturn:
        raise TypeError("use `equals`")

    @property
    def element(self) -> str:
        raise NotImplementedError

    @property
    def llvm_type(self) -> str:
        return self.element if self.lanes == 1 else lanes_of(self.element, self.lanes)

    def common(self, other: Self) -> Self:
        """A value, not to be read, whose type holds both this one and `other`."""
        return self if self.lanes >= other.lanes else other

    def shaped(self, like: Self) -> str:
        """This value in the machine type of `like`."""
        if like.lanes == self.lanes:
            return self.ref
        return self.code.assembly.splat(self.element, self.ref, like.lanes)

    def renamed(self, ref: str) -> Self:
        """Another value of this same type."""
        copy = object.__new__(type(self))
        copy.__dict__ = self.__dict__.copy()
        copy.ref = ref
        return copy

    def _binary(self, operation: str, other: Self) -> Self:
        both = self.common(other)
        operands = f"{both.llvm_type} {self.shaped(both)}, {other.shaped(both)}"
        return both.renamed(self.code.assembly.value(f"{operation} {operands}"))

    def _compare(self, operation: str, other: Self) -> Bool:
        result = self._binary(operation, other)
        return Bool(self.code, result.ref, result.lanes)

    def _intrinsic(self, name: str, suffix: str, *others: tuple[str, str]) -> str:
        suffix = suffix if self.lanes == 1 else f"v{self.lanes}{suffix}"
        operand = (self.llvm_type, self.ref)
        return self.code.assembly.call(self.llvm_type, f"llvm.{name}.{suffix}", operand, *others)


@dataclass(eq=False)
class Bool(Generated):
    code: Code
    ref: str
    lanes: int = 1

    @property
    def element(self) -> str:
        return "i1"

    @property
    def constant(self) -> bool | None:
        return {"true": True, "false": False}.get(self.ref)

    def __and__(self, other: Bool) -> Bool:
        if self.ref == "true" or other.ref == "false":
            return other
        return self if other.ref == "true" or self.ref == "false" else self._binary("and", other)

    def __or__(self, other: Bool) -> Bool:
        if self.ref == "false" or other.ref == "true":
            return other
        return self if other.ref == "false" or self.ref == "true" else self._binary("or", other)

    def __xor__(self, other: Bool) -> Bool:
        return self._binary("xor", other)

    def __invert__(self) -> Bool:
        known = self.constant
        return self ^ self.code.bool(True) if known is None else self.code.bool(not known)

    def to_int(self) -> Int:
        if self.constant is not None:
            return self.code.int(int(self.constant))
        result = Int(self.code, "", 0, 1, self.lanes)
        return result.renamed(
            self.code.assembly.value(f"zext {self.llvm_type} {self.ref} to {result.llvm_type}")
        )

    def mask(self) -> Word:
        """One bit per lane, the first lane lowest."""
        return Word.extend(
            self.code,
            self.code.assembly.value(f"bitcast {self.llvm_type} {self.ref} to i{self.lanes}"),
            self.lanes,
        )


def signed_bits(low: int, high: int) -> int:
    return ((high if high > 0 else 0) | (~low if low < 0 else 0)).bit_length() + 1


@dataclass(eq=False)
class Int(Generated):
    """An exact integer that is known to lie in `low..high`.

    Arithmetic never wraps: a result is as wide as its range needs. So an overflow check is a range
    check against the SQL type (`outside`), and it vanishes when the range proves it needless.
    """

    code: Code
    ref: str
    low: int
    high: int
    lanes: int = 1
    bits: int = 0  # the machine width; by default the least that holds the range

    def __post_init__(self) -> None:
        if not self.bits:
            if self.lanes == 1 and self.low >= -(2**63) and self.high < 2**63:  # by far the most common
                self.bits = 64
                return
            self.bits = max(1 << (signed_bits(self.low, self.high) - 1).bit_length(), 8)
        if self.lanes > 1 and self.bits > 64:
            raise ScalarOnly

    @property
    def element(self) -> str:
        return f"i{self.bits}"

    @property
    def constant(self) -> int | None:
        return None if self.ref.startswith("%") else int(self.ref)

    def common(self, other: Int) -> Int:
        low, high = min(self.low, other.low), max(self.high, other.high)
        return Int(self.code, "", low, high, max(self.lanes, other.lanes))

    def shaped(self, like: Int) -> str:
        ref = self.resized(like.bits)
        return ref if like.lanes == self.lanes else self.code.assembly.splat(like.element, ref, like.lanes)

    def resized(self, bits: int) -> str:
        """The low `bits` bits."""
        if bits == self.bits:
            return self.ref
        if self.constant is not None:
            return str((self.constant + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1))
        how = "trunc" if bits < self.bits else "sext" if self.low < 0 else "zext"
        return self.code.assembly.value(
            f"{how} {self.llvm_type} {self.ref} to {lanes_of(f'i{bits}', self.lanes)}"
        )

    def within(self, low: int, high: int) -> Int:
        """The same value, which the caller knows to lie in `low..high` wherever it matters."""
        low, high = min(max(low, self.low), high), max(min(high, self.high), low)
        result = Int(self.code, "", low, high, self.lanes)
        result.ref = self.resized(result.bits)
        return result

    def outside(self, low: int, high: int) -> Bool:
        return (self < low) | (self > high)

    def _int(self, other: Int | int) -> Int:
        return other if isinstance(other, Int) else self.code.int(other)

    def _arithmetic(self, operation: str, other: Int, low: int, high: int) -> Int:
        if low == high:
            return self.code.int(low)
        result = Int(self.code, "", low, high, max(self.lanes, other.lanes))
        operands = f"{result.llvm_type} {self.shaped(result)}, {other.shaped(result)}"
        result.ref = self.code.assembly.value(f"{operation} {operands}")
        return result

    def __add__(self, other: Int | int) -> Int:
        other = self._int(other)
        if other.ref == "0":
            return self
        return self._arithmetic("add", other, self.low + other.low, self.high + other.high)

    def __sub__(self, other: Int | int) -> Int:
        other = self._int(other)
        if other.ref == "0":
            return self
        return self._arithmetic("sub", other, self.low - other.high, self.high - other.low)

    def __mul__(self, other: Int | int) -> Int:
        other = self._int(other)
        if other.ref == "1":
            return self
        corners = [a * b for a in (self.low, self.high) for b in (other.low, other.high)]
        return self._arithmetic("mul", other, min(corners), max(corners))

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, other: int) -> Int:
        return self.code.int(other) - self

    def __neg__(self) -> Int:
        return 0 - self

    def __abs__(self) -> Int:
        if self.low >= 0:
            return self
        return self.code.select(self < 0, -self, self).within(0, max(-self.low, self.high))

    def __lshift__(self, count: int) -> Int:
        return self * (1 << count)

    def __rshift__(self, count: int) -> Int:
        """Division by a power of two, rounding down."""
        shift = self.code.int(min(count, self.bits - 1)).shaped(self)
        shifted = self.renamed(self.code.assembly.value(f"ashr {self.llvm_type} {self.ref}, {shift}"))
        shifted.low, shifted.high = self.low >> count, self.high >> count
        return shifted.within(shifted.low, shifted.high)

    def _bitwise(self, operation: str, other: Int) -> Int:
        limit = 1 << signed_bits(min(self.low, other.low), max(self.high, other.high)) - 1
        return self._arithmetic(operation, other, -limit if min(self.low, other.low) < 0 else 0, limit - 1)

    def __and__(self, other: Int | int) -> Int:
        other = self._int(other)
        if limits := [side.high for side in (self, other) if side.low >= 0]:
            return self._arithmetic("and", other, 0, min(limits))
        return self._bitwise("and", other)

    def __or__(self, other: Int | int) -> Int:
        return self._bitwise("or", self._int(other))

    def __xor__(self, other: Int | int) -> Int:
        return self._bitwise("xor", self._int(other))

    def quotient(self, divisor: Int | int) -> Int:
        """Division, rounding toward zero. A zero divisor counts as 1: test for it first."""
        divisor = self._int(divisor)
        if divisor.low > 0:
            low, high = -(max(-self.low, 0) // divisor.low), max(self.high, 0) // divisor.low
            return self._divide("div", divisor).within(low, high)
        largest = max(-self.low, self.high)
        return self._divide("div", divisor).within(
            0 if min(self.low, divisor.low) >= 0 else -largest, largest
        )

    def remainder(self, divisor: Int | int) -> Int:
        """What `quotient` leaves; it has the sign of this value."""
        divisor = self._int(divisor)
        largest = max(-divisor.low, divisor.high, 1) - 1
        return self._divide("rem", divisor).within(-largest if self.low < 0 else 0, largest)

    def __floordiv__(self, divisor: int) -> Int:
        """Division by a positive constant, rounding down."""
        rounded = self.code.select(self < 0, self - (divisor - 1), self).quotient(divisor)
        return rounded.within(self.low // divisor, self.high // divisor)

    def __mod__(self, divisor: int) -> Int:
        rest = self.remainder(divisor)
        return self.code.select(rest < 0, rest + divisor, rest).within(0, divisor - 1)

    def _divide(self, operation: str, divisor: Int) -> Int:
        """Never traps: the divisor is not 0, and the width has room for the least value over -1."""
        code = self.code
        if divisor.lanes > 1 or (self.lanes > 1 and divisor.constant is None):
            raise ScalarOnly
        divisor = code.select(divisor.equals(0), code.int(1), divisor)
        largest = max(-self.low, self.high) if divisor.low < 0 else self.high
        result = Int(
            code, "", min(self.low, divisor.low, -largest), max(largest, divisor.high, 1), self.lanes
        )
        operation = ("u" if min(self.low, divisor.low) >= 0 else "s") + operation
        if result.bits > 64:
            done = code.junction()
            small = (1 - 2**63, 2**63 - 1)
            with code.when(~(self.outside(*small) | divisor.outside(*small))):
                done.arrive(self.within(*small)._divide(operation[1:], divisor.within(*small)))
            result.bits += 1  # LLVM expands odd widths inline; 128 bits would need a library call
        operands = f"{result.llvm_type} {self.shaped(result)}, {divisor.shaped(result)}"
        value = result.renamed(code.assembly.value(f"{operation} {operands}"))
        return done.finish(value) if result.bits > 64 else value

    def equals(self, other: Int | int) -> Bool:
        other = self._int(other)
        if self.high < other.low or other.high < self.low:
            return self.code.bool(False)
        return self.code.bool(True) if self.ref == other.ref else self._compare("icmp eq", other)

    def __lt__(self, other: Int | int) -> Bool:
        other = self._int(other)
        if self.high < other.low or self.low >= other.high:
            return self.code.bool(self.high < other.low)
        return self._compare("icmp slt", other)

    def __le__(self, other: Int | int) -> Bool:
        other = self._int(other)
        if self.high <= other.low or self.low > other.high:
            return self.code.bool(self.high <= other.low)
        return self._compare("icmp sle", other)

    def __gt__(self, other: Int | int) -> Bool:
        return self._int(other) < self

    def __ge__(self, other: Int | int) -> Bool:
        return self._int(other) <= self

    def least(self, other: Int | int) -> Int:
        other = self._int(other)
        smaller = self.code.select(self <= other, self, other)
        return smaller.within(min(self.low, other.low), min(self.high, other.high))

    def greatest(self, other: Int | int) -> Int:
        other = self._int(other)
        larger = self.code.select(self >= other, self, other)
        return larger.within(max(self.low, other.low), max(self.high, other.high))

    def to_float(self, bits: int = 64) -> Float:
        """Rounded to nearest."""
        code, result = self.code, Float(self.code, "", bits, self.lanes)
        if self.bits <= 64:
            return result.renamed(
                code.assembly.value(f"sitofp {self.llvm_type} {self.ref} to {result.llvm_type}")
            )
        done = code.junction()
        with code.when(~self.outside(*INT64)):
            done.arrive(self.within(*INT64).to_float(bits))
        odd = self.bits + 1
        return done.finish(
            result.renamed(code.assembly.value(f"sitofp i{odd} {self.resized(odd)} to {result.element}"))
        )

    def word(self) -> Word:
        """The low 64 bits."""
        if self.lanes > 1:
            raise ScalarOnly
        return Word(self.code, self.resized(64))


@dataclass(eq=False)
class Word(Generated):
    """64 bits without a sign, whose arithmetic wraps: for hashes and masks."""

    code: Code
    ref: str
    lanes: int = 1

    @property
    def element(self) -> str:
        return "i64"

    @staticmethod
    def extend(code: Code, ref: str, bits: int) -> Word:
        return Word(code, ref if bits == 64 else code.assembly.value(f"zext i{bits} {ref} to i64"))

    def _word(self, other: Word | Int | int) -> Word:
        if isinstance(other, int):
            return self.code.word(other)
        return other if isinstance(other, Word) else other.word()

    def __add__(self, other: Word | Int | int) -> Word:
        return self._binary("add", self._word(other))

    def __sub__(self, other: Word | Int | int) -> Word:
        return self._binary("sub", self._word(other))

    def __mul__(self, other: Word | Int | int) -> Word:
        return self._binary("mul", self._word(other))

    def __and__(self, other: Word | Int | int) -> Word:
        return self._binary("and", self._word(other))

    def __or__(self, other: Word | Int | int) -> Word:
        return self._binary("or", self._word(other))

    def __xor__(self, other: Word | Int | int) -> Word:
        return self._binary("xor", self._word(other))

    def __invert__(self) -> Word:
        return self ^ -1

    def __lshift__(self, count: Word | Int | int) -> Word:
        """`count` is below 64, here and in `>>`."""
        return self._binary("shl", self._word(count))

    def __rshift__(self, count: Word | Int | int) -> Word:
        return self._binary("lshr", self._word(count))

    def __lt__(self, other: Word | Int | int) -> Bool:
        return self._compare("icmp ult", self._word(other))

    def equals(self, other: Word | Int | int) -> Bool:
        return self._compare("icmp eq", self._word(other))

    def count_ones(self) -> Int:
        return Int(self.code, self._intrinsic("ctpop", "i64"), 0, 64)

    def trailing_zeros(self) -> Int:
        return Int(self.code, self._intrinsic("cttz", "i64", ("i1", "false")), 0, 64)

    def swap_bytes(self) -> Word:
        return self.renamed(self._intrinsic("bswap", "i64"))

    def mix(self, other: Word) -> Word:
        """A hash of both, in which every bit depends on every bit."""
        emit = self.code.assembly.value
        product = emit(f"mul i128 {emit(f'zext i64 {(self ^ other).ref} to i128')}, {0x9E3779B97F4A7C15}")
        high = emit(f"trunc i128 {emit(f'lshr i128 {product}, 64')} to i64")
        return (self.renamed(emit(f"trunc i128 {product} to i64")) ^ self.renamed(high)) * 0xD6E8FEB86659FD93

    def add_signed(self, other: Int) -> tuple[Word, Bool]:
        """The wrapped sum of two signed 64-bit values, and whether it wrapped."""
        assembly = self.code.assembly
        pair = assembly.call(
            "{i64, i1}", "llvm.sadd.with.overflow.i64", ("i64", self.ref), ("i64", other.resized(64))
        )
        total, wrapped = (assembly.value(f"extractvalue {{i64, i1}} {pair}, {part}") for part in (0, 1))
        return self.renamed(total), Bool(self.code, wrapped)

    def to_int(self, low: int = INT64[0], high: int = INT64[1]) -> Int:
        """Read with a sign, and known to lie in `low..high`."""
        return Int(self.code, self.ref, low, high)

    def as_float(self) -> Float:
        return Float(self.code, self.code.assembly.value(f"bitcast i64 {self.ref} to double"))


@dataclass(eq=False)
class Float(Generated):
    """IEEE arithmetic and comparisons. SQL's order, where NaN equals NaN, is in `SqlValue`."""

    code: Code
    ref: str
    bits: int = 64
    lanes: int = 1

    @staticmethod
    def of(code: Code, value: float, bits: int = 64) -> Float:
        """A constant, which needs no instruction and so can be used in any block."""
        exact = value if bits == 64 else ctypes.c_float(value).value
        return Float(code, "0x" + struct.pack(">d", exact).hex(), bits)

    @property
    def element(self) -> str:
        return "double" if self.bits == 64 else "float"

    def _float(self, other: Float | float) -> Float:
        return other if isinstance(other, Float) else Float.of(self.code, other, self.bits)

    def __add__(self, other: Float | float) -> Float:
        return self._binary("fadd", self._float(other))

    def __sub__(self, other: Float | float) -> Float:
        return self._binary("fsub", self._float(other))

    def __mul__(self, other: Float | float) -> Float:
        return self._binary("fmul", self._float(other))

    def __truediv__(self, other: Float | float) -> Float:
        return self._binary("fdiv", self._float(other))

    def __neg__(self) -> Float:
        return self.renamed(self.code.assembly.value(f"fneg {self.llvm_type} {self.ref}"))

    def __abs__(self) -> Float:
        return self.apply("fabs")

    def equals(self, other: Float | float) -> Bool:
        return self._compare("fcmp oeq", self._float(other))

    def __lt__(self, other: Float | float) -> Bool:
        return self._compare("fcmp olt", self._float(other))

    def __le__(self, other: Float | float) -> Bool:
        return self._compare("fcmp ole", self._float(other))

    def __gt__(self, other: Float | float) -> Bool:
        return self._compare("fcmp ogt", self._float(other))

    def __ge__(self, other: Float | float) -> Bool:
        return self._compare("fcmp oge", self._float(other))

    def is_nan(self) -> Bool:
        return self._compare("fcmp uno", self)

    def apply(self, name: str) -> Float:
        """An LLVM intrinsic of one operand: sqrt, floor, ceil, trunc, round (half away), roundeven."""
        return self.renamed(self._intrinsic(name, f"f{self.bits}"))

    def libm(self, name: str, *others: Float) -> Float:
        """A function of the C library over doubles: pow, exp, log, fmod, sin, ..."""
        if any(operand.lanes > 1 for operand in (self, *others)):
            raise ScalarOnly
        arguments = [("double", operand.resize(64).ref) for operand in (self, *others)]
        return Float(self.code, self.code.assembly.call("double", name, *arguments))

    def resize(self, bits: int) -> Float:
        if bits == self.bits:
            return self
        result, how = Float(self.code, "", bits, self.lanes), "fpext" if bits == 64 else "fptrunc"
        return result.renamed(
            self.code.assembly.value(f"{how} {self.llvm_type} {self.ref} to {result.llvm_type}")
        )

    def to_int(self, low: int, high: int) -> Int:
        """Rounded toward zero. The caller has checked that the result lies in `low..high`."""
        result = Int(self.code, "", low, high, self.lanes)
        result.bits += result.bits > 64
        emit = self.code.assembly.value
        converted = emit(f"fptosi {self.llvm_type} {self.ref} to {result.llvm_type}")
        return result.renamed(emit(f"freeze {result.llvm_type} {converted}")).within(low, high)

    def word(self) -> Word:
        """The bits of this value as a double."""
        if self.lanes > 1:
            raise ScalarOnly
        return Word(self.code, self.code.assembly.value(f"bitcast double {self.resize(64).ref} to i64"))

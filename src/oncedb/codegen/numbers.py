"""Booleans and numbers of generated code. Each is one value, or `lanes` of them side by side.

Operators emit instructions; `==` is spelled `equals`, and none of these can act as a Python bool.
"""

from __future__ import annotations

import ctypes
import struct
from typing import TYPE_CHECKING, NoReturn, Self

from oncedb.codegen.assembly import lanes_of

if TYPE_CHECKING:
    from oncedb.codegen.code import Code

INT64 = (-(2**63), 2**63 - 1)
_TRUTHS = {"true": True, "false": False}


class ScalarOnly(Exception):
    """What was asked has no SIMD form. The caller falls back to one row at a time."""


class Generated:
    """A value that is known only when the code runs. A kernel makes thousands, so they are kept light."""

    __slots__ = ("code", "lanes", "llvm_type", "ref")
    element: str  # the type of one lane

    def __init__(self, code: Code, ref: str, lanes: int = 1) -> None:
        self.code, self.ref, self.lanes = code, ref, lanes
        self.llvm_type = self.element if lanes == 1 else lanes_of(self.element, lanes)

    def __bool__(self) -> NoReturn:
        raise TypeError("known only at run time; use `with code.when(...)`")

    def __eq__(self, other: object) -> NoReturn:
        raise TypeError("use `equals`")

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
        return type(self)(self.code, ref, self.lanes)

    def with_lanes(self, lanes: int) -> Self:
        """A value, not to be read, that has so many lanes of this kind."""
        return type(self)(self.code, "", lanes)

    def _binary(self, operation: str, other: Self) -> Self:
        return self.common(other).renamed(self._emit(operation, other))

    def _compare(self, operation: str, other: Self) -> Bool:
        return Bool(self.code, self._emit(operation, other), max(self.lanes, other.lanes))

    def _emit(self, operation: str, other: Self) -> str:
        if self.lanes == 1 and self.llvm_type == other.llvm_type:
            return self.code.assembly.pure(f"{operation} {self.llvm_type} {self.ref}, {other.ref}")
        both = self.common(other)
        operands = f"{both.llvm_type} {self.shaped(both)}, {other.shaped(both)}"
        return self.code.assembly.pure(f"{operation} {operands}")

    def _intrinsic(self, name: str, suffix: str, *others: tuple[str, str]) -> str:
        suffix = suffix if self.lanes == 1 else f"v{self.lanes}{suffix}"
        operand = (self.llvm_type, self.ref)
        return self.code.assembly.call(self.llvm_type, f"llvm.{name}.{suffix}", operand, *others)


class Bool(Generated):
    __slots__ = ()
    element = "i1"

    @property
    def constant(self) -> bool | None:
        return _TRUTHS.get(self.ref)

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


class Int(Generated):
    """An exact integer that is known to lie in `low..high`.

    Arithmetic never wraps: a result is as wide as its range needs. So an overflow check is a range
    check against the SQL type (`outside`), and it vanishes when the range proves it needless.
    """

    __slots__ = ("bits", "element", "high", "low")

    def __init__(self, code: Code, ref: str, low: int, high: int, lanes: int = 1, bits: int = 0) -> None:
        """`bits` is the machine width; by default the least that holds the range."""
        self.code, self.ref, self.low = code, ref, low
        self.high, self.lanes = high, lanes
        if lanes == 1 and (bits == 64 or (not bits and low >= -(2**63) and high < 2**63)):  # as most are
            self.bits, self.element, self.llvm_type = 64, "i64", "i64"
            return
        self.bits = bits or max(1 << (signed_bits(low, high) - 1).bit_length(), 8)
        if lanes > 1 and self.bits > 64:
            raise ScalarOnly
        self.element = f"i{self.bits}"
        self.llvm_type = lanes_of(self.element, lanes)

    def renamed(self, ref: str) -> Int:
        return Int(self.code, ref, self.low, self.high, self.lanes, self.bits)

    def with_lanes(self, lanes: int) -> Int:
        return Int(self.code, "", self.low, self.high, lanes)

    @property
    def constant(self) -> int | None:
        return None if self.ref.startswith("%") else int(self.ref)

    def common(self, other: Int) -> Int:
        low, high = min(self.low, other.low), max(self.high, other.high)
        return Int(self.code, "", low, high, max(self.lanes, other.lanes))

    def shaped(self, like: Int) -> str:
        ref = self.ref if like.bits == self.bits else self.resized(like.bits)
        return ref if like.lanes == self.lanes else self.code.assembly.splat(like.element, ref, like.lanes)

    def resized(self, bits: int) -> str:
        """The low `bits` bits."""
        if bits == self.bits:
            return self.ref
        if self.constant is not None:
            return str((self.constant + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1))
        how = "trunc" if bits < self.bits else "sext" if self.low < 0 else "zext"
        return self.code.assembly.pure(
            f"{how} {self.llvm_type} {self.ref} to {lanes_of(f'i{bits}', self.lanes)}"
        )

    def within(self, low: int, high: int) -> Int:
        """The same value, which the caller knows to lie in `low..high` wherever it matters."""
        if low <= self.low <= self.high <= high:
            low, high = self.low, self.high
        else:
            low, high = min(max(low, self.low), high), max(min(high, self.high), low)
        result = Int(self.code, self.ref, low, high, self.lanes)
        if result.bits != self.bits:
            result.ref = self.resized(result.bits)
        return result

    def outside(self, low: int, high: int) -> Bool:
        return (self < low) | (self > high)

    def _int(self, other: Int | int) -> Int:
        return other if isinstance(other, Int) else Int(self.code, str(other), other, other)

    def _arithmetic(self, operation: str, other: Int, low: int, high: int) -> Int:
        if low == high:
            return self.code.int(low)
        result = Int(self.code, "", low, high, self.lanes if self.lanes > other.lanes else other.lanes)
        if self.llvm_type == other.llvm_type == result.llvm_type:
            left, right = self.ref, other.ref
        else:
            left, right = self.shaped(result), other.shaped(result)
        result.ref = self.code.assembly.pure(f"{operation} {result.llvm_type} {left}, {right}")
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
        corners = self.low * other.low, self.low * other.high, self.high * other.low, self.high * other.high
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

    def shifted(self, count: Int, high: int) -> Int:
        """Times 2 ** `count`. Neither is negative, and the caller knows the result to be at most `high`."""
        return self._arithmetic("shl", count, 0, high)

    def __rshift__(self, count: int) -> Int:
        """Division by a power of two, rounding down."""
        if not count:
            return self
        shift = self.code.int(min(count, self.bits - 1)).shaped(self)
        shifted = self.renamed(self.code.assembly.pure(f"ashr {self.llvm_type} {self.ref}, {shift}"))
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
            # LLVM expands odd widths inline; 128 bits would need a library call.
            result = Int(code, "", result.low, result.high, bits=result.bits + 1)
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
        # LLVM would need a library for this. Bytes are dropped, and the lowest bit says if any was not 0.
        rest, scale = code.variable(self, self.common(code.int(0))), code.variable(code.float(1.0, bits))
        with code.loop() as loop:
            loop.exit_if(~(value := rest.value).outside(*INT64))
            rest.value = (value >> 8) | (~(value.word() & 255).equals(0)).to_int()
            scale.value = scale.value * 256.0
        return rest.value.within(*INT64).to_float(bits) * scale.value

    def word(self) -> Word:
        """The low 64 bits."""
        if self.lanes > 1:
            raise ScalarOnly
        return Word(self.code, self.resized(64))


class Word(Generated):
    """64 bits without a sign, whose arithmetic wraps: for hashes and masks."""

    __slots__ = ()
    element = "i64"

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

    def bit_length(self) -> Int:
        return 64 - Int(self.code, self._intrinsic("ctlz", "i64", ("i1", "false")), 0, 64)

    def divmod(self, divisor: Word) -> tuple[Word, Word]:
        """The divisor is not 0."""
        return self._binary("udiv", divisor), self._binary("urem", divisor)

    def swap_bytes(self) -> Word:
        return self.renamed(self._intrinsic("bswap", "i64"))

    def mix(self, other: Word) -> Word:
        """A hash of both, in which every bit depends on every bit."""
        return (self ^ other).folded_product(self.code.word(0x9E3779B97F4A7C15)) * 0xD6E8FEB86659FD93

    def folded_product(self, other: Word) -> Word:
        """The two halves of the 128-bit product, combined by XOR."""
        emit = self.code.assembly.value
        left, right = (
            emit(f"zext i64 {side.ref} to i128") if side.ref[0] == "%" else int(side.ref) % 2**64
            for side in (self, other)
        )
        product = emit(f"mul i128 {left}, {right}")
        high = emit(f"trunc i128 {emit(f'lshr i128 {product}, 64')} to i64")
        return self.renamed(emit(f"trunc i128 {product} to i64")) ^ self.renamed(high)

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

    def as_float(self, bits: int = 64) -> Float:
        """Its lowest `bits` bits."""
        result = Float(self.code, "", bits)
        cast = f"bitcast i{bits} {self.to_int().resized(bits)} to {result.element}"
        return result.renamed(self.code.assembly.value(cast))


class Float(Generated):
    """IEEE arithmetic and comparisons. SQL's order, where NaN equals NaN, is in `SqlValue`."""

    __slots__ = ("bits", "element")

    def __init__(self, code: Code, ref: str, bits: int = 64, lanes: int = 1) -> None:
        self.bits, self.element = bits, "double" if bits == 64 else "float"
        super().__init__(code, ref, lanes)

    def renamed(self, ref: str) -> Float:
        return Float(self.code, ref, self.bits, self.lanes)

    def with_lanes(self, lanes: int) -> Float:
        return Float(self.code, "", self.bits, lanes)

    @staticmethod
    def of(code: Code, value: float, bits: int = 64) -> Float:
        """A constant, which needs no instruction and so can be used in any block."""
        exact = value if bits == 64 else ctypes.c_float(value).value
        return Float(code, "0x" + struct.pack(">d", exact).hex(), bits)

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

    def times_plus(self, factor: Float, addend: Float) -> Float:
        """Rounded once."""
        both = self.common(factor).common(addend)
        others = ((both.llvm_type, other.shaped(both)) for other in (factor, addend))
        return both.renamed(both.renamed(self.shaped(both))._intrinsic("fma", f"f{self.bits}", *others))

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
        code, result = self.code, Int(self.code, "", low, high, self.lanes)
        if result.bits <= 64:
            converted = code.assembly.value(f"fptosi {self.llvm_type} {self.ref} to {result.llvm_type}")
            return result.renamed(code.assembly.value(f"freeze {result.llvm_type} {converted}"))
        done = code.junction()
        with code.when(abs(self) >= 2.0**63):  # LLVM would need a library for this
            digits, exponent = self.parts()
            size = digits.shifted(exponent.least(result.bits - 1), max(-low, high))
            done.arrive(code.select(self < 0, -size, size))
        return done.finish(self.to_int(*INT64)).within(low, high)

    def parts(self) -> tuple[Int, Int]:
        """The size of a normal number as `digits * 2 ** exponent`, where `digits` has 53 bits."""
        word = self.word()
        digits = ((word & 2**52 - 1) | 2**52).to_int(2**52, 2**53 - 1)
        return digits, ((word >> 52) & 2047).to_int(0, 2047) - 1075

    def word(self) -> Word:
        """The bits of this value as a double."""
        return self.resize(64).own_bits()

    def own_bits(self) -> Word:
        if self.lanes > 1:
            raise ScalarOnly
        cast = self.code.assembly.value(f"bitcast {self.element} {self.ref} to i{self.bits}")
        return Word.extend(self.code, cast, self.bits)

"""Addresses and typed arrays in generated code. Nothing here checks a bound, or needs alignment."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeVar

from oncedb.codegen.assembly import indices, lanes_of
from oncedb.codegen.numbers import Bool, Float, Generated, Int, ScalarOnly, Word
from oncedb.codegen.translation import host_features
from oncedb.data_classes import dataclass

if TYPE_CHECKING:
    pass

G = TypeVar("G", bound=Generated)


class Pointer(Generated):
    __slots__ = ()
    element = "ptr"

    def __add__(self, offset: Int | int) -> Pointer:
        """`offset` bytes further on."""
        return self.plus(offset, 1)

    def plus(self, count: Int | int, size: int) -> Pointer:
        """`count` elements of `size` bytes further on."""
        if not isinstance(count, int) and count.low == count.high:
            count = count.low
        if isinstance(count, int):
            if not count:
                return self
            element, step = "i8", str(count * size)
        else:
            element = f"i{8 * size}" if size in (1, 2, 4, 8) else f"[{size} x i8]"
            step = count.ref if count.llvm_type == "i64" else count.word().ref
        return Pointer(
            self.code, self.code.assembly.pure(f"getelementptr {element}, ptr {self.ref}, i64 {step}")
        )

    def word(self) -> Word:
        return Word(self.code, self.code.assembly.value(f"ptrtoint ptr {self.ref} to i64"))

    @staticmethod
    def at(address: Word) -> Pointer:
        return Pointer(address.code, address.code.assembly.value(f"inttoptr i64 {address.ref} to ptr"))

    def load(self, like: G) -> G:
        """A value with the machine type of `like`."""
        return like.renamed(self.code.assembly.value(f"load {like.llvm_type}, ptr {self.ref}, align 1"))

    def load_word(self) -> Word:
        return Word(self.code, self.code.assembly.value(f"load i64, ptr {self.ref}, align 1"))

    def load_pointer(self) -> Pointer:
        return Pointer(self.code, self.code.assembly.value(f"load ptr, ptr {self.ref}, align 1"))

    def load_int(self, width: int, low: int | None = None, high: int | None = None, lanes: int = 1) -> Int:
        """A signed integer of `width` bytes. A `high` that only fits without the sign reads it so."""
        limit = 1 << 8 * width - 1
        low, high = -limit if low is None else max(low, -limit), limit - 1 if high is None else high
        stored = Int(self.code, "", low, high, lanes, 8 * width)
        stored.ref = self.code.assembly.value(f"load {stored.llvm_type}, ptr {self.ref}, align 1")
        return stored if width == 8 and lanes == 1 and high < limit else stored.within(low, high)

    def load_float(self, width: int, lanes: int = 1) -> Float:
        return self.load(Float(self.code, "", 8 * width, lanes))

    def store(self, value: Generated) -> None:
        self.code.assembly.effect(f"store {value.llvm_type} {value.ref}, ptr {self.ref}, align 1")

    def store_int(self, width: int, value: Int) -> None:
        stored = lanes_of(f"i{8 * width}", value.lanes)
        self.code.assembly.effect(f"store {stored} {value.resized(8 * width)}, ptr {self.ref}, align 1")

    def copy_from(self, source: Pointer, size: Int) -> None:
        arguments = ("ptr", self.ref), ("ptr", source.ref), ("i64", size.word().ref), ("i1", "false")
        self.code.assembly.call("void", "llvm.memcpy.p0.p0.i64", *arguments)

    def move_from(self, source: Pointer, size: Int) -> None:
        """The two may overlap."""
        arguments = ("ptr", self.ref), ("ptr", source.ref), ("i64", size.word().ref), ("i1", "false")
        self.code.assembly.call("void", "llvm.memmove.p0.p0.i64", *arguments)

    def fill(self, byte: int, size: Int) -> None:
        arguments = ("ptr", self.ref), ("i8", str(byte)), ("i64", size.word().ref), ("i1", "false")
        self.code.assembly.call("void", "llvm.memset.p0.i64", *arguments)

    def prefetch(self) -> None:
        arguments = ("ptr", self.ref), ("i32", "0"), ("i32", "3"), ("i32", "1")
        self.code.assembly.call("void", "llvm.prefetch.p0", *arguments)

    def atomic_add(self, amount: int) -> Word:
        """Returns what was there before."""
        return Word(
            self.code, self.code.assembly.value(f"atomicrmw add ptr {self.ref}, i64 {amount} monotonic")
        )

    def atomic_swap(self, value: Int) -> Int:
        """Exchanges 32 bits."""
        old = self.code.assembly.value(f"atomicrmw xchg ptr {self.ref}, i32 {value.resized(32)} monotonic")
        return Int(self.code, old, -(2**31), 2**31 - 1, 1, 32).within(-(2**31), 2**31 - 1)

    def compare_and_swap(self, expected: Word, value: Word) -> Bool:
        emit = self.code.assembly.value
        pair = emit(f"cmpxchg ptr {self.ref}, i64 {expected.ref}, i64 {value.ref} acq_rel monotonic")
        return Bool(self.code, emit(f"extractvalue {{i64, i1}} {pair}, 1"))


@dataclass(eq=False)
class Buffer:
    """An array of integers of `width` bytes each, all within `low..high`."""

    start: Pointer
    width: int
    low: int | None = None
    high: int | None = None

    def address(self, index: Int | int) -> Pointer:
        return self.start.plus(index, self.width)

    def __getitem__(self, index: Int | int) -> Int:
        """With a lane per index, a gather; that reads 4 bytes even of a narrower element."""
        if isinstance(index, int) or index.lanes == 1:
            return self.address(index).load_int(self.width, self.low, self.high)
        if self.width > 8:
            raise ScalarOnly
        code, lanes, bits = index.code, index.lanes, max(8 * self.width, 32)
        features = host_features()
        in_parts = "avx2" in features and "avx512f" not in features and lanes * bits >= 256
        gathered = (self._gather_in_parts if in_parts else self._gather)(index, bits)
        limit = 1 << 8 * self.width - 1
        low, high = -limit if self.low is None else self.low, limit - 1 if self.high is None else self.high
        element = Int(code, gathered, low, high, lanes, bits).resized(8 * self.width)
        return Int(code, element, low, high, lanes, 8 * self.width).within(low, high)

    def _gather(self, index: Int, bits: int) -> str:
        assembly, lanes = index.code.assembly, index.lanes
        fetched, offsets = lanes_of(f"i{bits}", lanes), f"<{lanes} x i32> {index.resized(32)}"
        pointers = assembly.value(f"getelementptr i{8 * self.width}, ptr {self.start.ref}, {offsets}")
        return assembly.call(
            fetched,
            f"llvm.masked.gather.v{lanes}i{bits}.v{lanes}p0",
            (f"<{lanes} x ptr>", pointers),
            ("i32", "1"),
            (f"<{lanes} x i1>", "splat (i1 true)"),
            (fetched, "zeroinitializer"),
        )

    def _gather_in_parts(self, index: Int, bits: int) -> str:
        """With AVX2's own instruction. LLVM may write out a load for each lane, which is slow to compile."""
        assembly, group = index.code.assembly, 256 // bits
        whole, offsets, part = f"<{index.lanes} x i32>", index.resized(32), lanes_of(f"i{bits}", group)
        parts = []
        for first in range(0, index.lanes, group):
            picks = indices(range(first, first + group))
            some = assembly.value(f"shufflevector {whole} {offsets}, {whole} poison, {picks}")
            fetched = assembly.call(
                part,
                f"llvm.x86.avx2.gather.d.{'d' if bits == 32 else 'q'}.256",
                (part, "zeroinitializer"),
                ("ptr", self.start.ref),
                (f"<{group} x i32>", some),
                (part, f"splat (i{bits} -1)"),
                ("i8", str(self.width)),
            )
            parts.append(fetched)
        return assembly.joined(f"i{bits}", group, parts)

    def __setitem__(self, index: Int | int, value: Int) -> None:
        self.address(index).store_int(self.width, value)

    def consecutive(self, first: Int, lanes: int) -> Int:
        return self.address(first).load_int(self.width, self.low, self.high, lanes)

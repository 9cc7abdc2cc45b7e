"""What filters need beyond lane-wise arithmetic: unpacking, and turning masks into row numbers."""

from __future__ import annotations

import functools

import numpy as np

from oncedb.codegen.assembly import indices
from oncedb.codegen.code import Code
from oncedb.codegen.memory import Buffer, Pointer
from oncedb.codegen.numbers import Int, ScalarOnly, Word
from oncedb.codegen.translation import host_features
from oncedb.columns.vectors import Array

LANES = 64
_ROW_LIMIT = 2**31 - 1


def ramp(first: Int, lanes: int) -> Int:
    """The row numbers `first`, `first + 1`, ..."""
    code = first.code
    start = code.assembly.splat("i32", first.resized(32), lanes)
    steps = indices(range(lanes)).split("> ", 1)[1]
    return Int(code, code.assembly.value(f"add <{lanes} x i32> {start}, {steps}"), 0, _ROW_LIMIT, lanes)


def spread(value: Int, lanes: int) -> Int:
    """`value` in every lane."""
    like = Int(value.code, "", value.low, value.high, lanes)
    return like.renamed(value.shaped(like))


def swap_neighbours(words: Word) -> Word:
    """The first lane changes places with the second, the third with the fourth, and so on."""
    type, picks = words.llvm_type, indices([lane ^ 1 for lane in range(words.lanes)])
    return words.renamed(
        words.code.assembly.value(f"shufflevector {type} {words.ref}, {type} poison, {picks}")
    )


def at_most(index: Int, limit: Int) -> Int:
    """`index` where it lies in `0..limit`, else `limit`; whatever range it claims to have."""
    bits = max(index.bits, 32)
    if bits > 64:
        return index.code.select(index.outside(0, limit.high), limit, index.least(limit)).within(
            0, limit.high
        )
    like = Int(index.code, "", 0, limit.high, index.lanes, bits)
    suffix = f"i{bits}" if like.lanes == 1 else f"v{like.lanes}i{bits}"
    operands = ((like.llvm_type, side.shaped(like)) for side in (index, limit))
    return like.renamed(index.code.assembly.call(like.llvm_type, f"llvm.umin.{suffix}", *operands))


def between_pairs(marks: Word) -> Word:
    """The bits from each first mark of a pair up to its second, such as those within quotes."""
    for shift in (1, 2, 4, 8, 16, 32):
        marks ^= marks << shift
    return marks


def test_bit(words: Pointer, index: Int) -> Int:
    """Bit `index` of a bitmap, as 0 or 1."""
    code = index.code
    if index.lanes == 1:
        return ((words.plus(index >> 6, 8).load_word() >> (index & 63)) & 1).to_int(0, 1)
    emit, type = code.assembly.value, f"<{index.lanes} x i32>"
    position = index.resized(32)
    word = Int(code, emit(f"lshr {type} {position}, splat (i32 5)"), 0, _ROW_LIMIT, index.lanes)
    shift = emit(f"and {type} {position}, splat (i32 31)")
    shifted = emit(f"lshr {type} {Buffer(words, 4)[word].ref}, {shift}")
    return Int(code, emit(f"and {type} {shifted}, splat (i32 1)"), 0, 1, index.lanes, 32)


def unpack(data: Pointer, bits: int, index: Int) -> Int:
    """The `index`th of a run of `bits`-bit numbers."""
    if index.lanes > 1:
        raise ScalarOnly
    position, mask = index * bits, (1 << bits) - 1
    return (((data + (position >> 3)).load_word() >> (position & 7)) & mask).to_int(0, mask)


def unpack_lanes(data: Pointer, bits: int, first: Int, lanes: int = LANES) -> Int:
    """`lanes` numbers from `first` on, which is a multiple of 8."""
    code, mask = first.code, (1 << bits) - 1
    emit = code.assembly.value
    width = 4 if bits <= 25 else 8  # bytes that hold a number at any bit offset
    size = 64 if "avx512vbmi" in host_features() else 8 * width
    group = min(max(size // width, 8), lanes)
    size, type = group * width, f"<{group} x i{8 * width}>"
    picks = indices([lane * bits // 8 + byte for lane in range(group) for byte in range(width)])
    shifts = ", ".join(f"i{8 * width} {lane * bits % 8}" for lane in range(group))
    start, parts = data + (first >> 3) * bits, []
    for lane in range(0, lanes, group):
        raw = emit(f"load <{size} x i8>, ptr {(start + lane * bits // 8).ref}, align 1")
        picked = emit(f"shufflevector <{size} x i8> {raw}, <{size} x i8> poison, {picks}")
        shifted = emit(f"lshr {type} {emit(f'bitcast <{size} x i8> {picked} to {type}')}, <{shifts}>")
        part = emit(f"and {type} {shifted}, splat (i{8 * width} {mask})")
        parts.append(part if width == 4 else emit(f"trunc {type} {part} to <{group} x i32>"))
    numbers = code.assembly.joined("i32", group, parts)
    if len(parts) > 1:
        code.assembly.cut()
    return Int(code, numbers, 0, mask, lanes, 32)


def unpack_eight(data: Pointer, starts: Int, bits: Int) -> Int:
    """Numbers of up to 31 `bits`, a width that only the run knows. `starts` has each one's bit, below 256."""
    code, type = data.code, "<8 x i32>"
    emit, at = code.assembly.value, starts.resized(32)
    places, shifts = emit(f"lshr {type} {at}, splat (i32 5)"), emit(f"and {type} {at}, splat (i32 31)")
    low, high = (_permuted(code, (data + skip).load_int(4, lanes=8).ref, places) for skip in (0, 4))
    joined = code.assembly.call(type, "llvm.fshr.v8i32", (type, high), (type, low), (type, shifts))
    mask = code.assembly.splat("i32", code.low_bits(bits).to_int().resized(32), 8)
    return Int(code, emit(f"and {type} {joined}, {mask}"), 0, _ROW_LIMIT, 8)


def _permuted(code: Code, words: str, places: str) -> str:
    emit, type, result = code.assembly.value, "<8 x i32>", "poison"
    if "avx2" in host_features():
        return code.assembly.call(type, "llvm.x86.avx2.permd", (type, words), (type, places))
    for lane in range(8):
        word = emit(
            f"extractelement {type} {words}, i32 {emit(f'extractelement {type} {places}, i32 {lane}')}"
        )
        result = emit(f"insertelement {type} {result}, i32 {word}, i32 {lane}")
    return result


def following_lanes(these: Int, next_ones: Int) -> Int:
    """Each lane's successor; that of the last is the first of `next_ones`."""
    type, picks = these.llvm_type, indices(range(1, these.lanes + 1))
    return these.renamed(
        these.code.assembly.value(f"shufflevector {type} {these.ref}, {type} {next_ones.ref}, {picks}")
    )


@functools.cache
def bit_positions() -> Array:
    """For each byte, the positions of its set bits: 256 rows of 8."""
    bits = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
    return np.argsort(1 - bits, axis=1, kind="stable").astype(np.int8)


def append_rows(code: Code, target: Buffer, count: Int, mask: Word, first: Int, table: Pointer) -> Int:
    """Writes `first + b` for each set bit `b`, from `target[count]` on, and returns the new count.

    It may write `LANES` entries whatever the mask. `table` points to `bit_positions()`.
    """
    emit, high = code.assembly.value, count.high
    if "avx512vbmi2" in host_features():
        type, steps = "<64 x i8>", ", ".join(f"i8 {lane}" for lane in range(64))
        chosen = ("<64 x i1>", emit(f"bitcast i64 {mask.ref} to <64 x i1>"))
        name = "llvm.experimental.vector.compress.v64i8"
        packed = code.assembly.call(type, name, (type, f"<{steps}>"), chosen, (type, "zeroinitializer"))
        found = mask.count_ones()

        def store(lane: int) -> None:
            part = emit(f"shufflevector {type} {packed}, {type} poison, {indices(range(lane, lane + 16))}")
            target[count + lane] = _offset(Int(code, part, 0, 63, 16), first)

        store(0)
        with code.when(found > 16):
            for lane in (16, 32, 48):
                store(lane)
        return (count + found).within(0, high)
    for lane in range(0, LANES, 8):
        byte = (mask >> lane) & 255
        target[count] = _offset(Buffer(table, 1, 0, 7).consecutive(byte.to_int(0, 255) * 8, 8), first + lane)
        count = (count + byte.count_ones()).within(0, high)
    return count


def _offset(steps: Int, first: Int) -> Int:
    return steps + first.within(0, _ROW_LIMIT - LANES)

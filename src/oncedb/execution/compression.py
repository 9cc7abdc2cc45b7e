"""The codec that storage is given: learns symbols, and compresses and expands whole vectors."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from functools import lru_cache

import numpy as np

from oncedb.codegen import Buffer, Bytes, Int, Pointer
from oncedb.codegen.code import MAX_COUNT
from oncedb.columns.symbols import ESCAPE, LONGEST, TABLE_BYTES, Symbols
from oncedb.columns.vectors import PADDING, Array, Text, allocate, padded
from oncedb.data_classes import dataclass
from oncedb.execution.constants import run_alone
from oncedb.execution.entry_hashing import look_up
from oncedb.execution.kernels.decompression import expand
from oncedb.execution.kernels.kernel import Kernel
from oncedb.execution.routines import Routine
from oncedb.physical.values import Value

_GENERATIONS = 6
_CANDIDATES = 2048  # pairs of symbols that are weighed in a generation
_BYTE_BONUS = 8  # a single byte saves an escape, and is where longer symbols start from
_PREFIX = 3  # a symbol of at least so many bytes is found by their hash, and has its slot to itself
_SLOT_BITS, _MULTIPLIER = 12, 0x9E3779B97F4A7C15
_FILL = bytes([ESCAPE])


@dataclass(frozen=True)
class _Job:
    """Runs of `source` become the rows of `target`, one after another."""

    table: Array
    source: Array
    starts: Array
    lengths: Array
    offsets: Array
    target: Array


class CompiledCodec:
    look_up = staticmethod(look_up)

    def learn(self, sample: Text) -> Symbols:
        """Each generation compresses the sample, and keeps the symbols and joined pairs that cover most."""
        symbols = self._symbols(())
        for generation in range(1, _GENERATIONS + 1):
            gains = _gains(symbols, *self.compress(symbols, sample), joining=generation < _GENERATIONS)
            symbols = self._symbols(text for text, _ in gains.most_common())
        return symbols

    def compress(self, symbols: Symbols, text: Text) -> tuple[Array, Array]:
        first, lengths = text.offsets[0], np.diff(text.offsets)
        source = padded(text.data[first : text.offsets[-1]])
        return _convert(_COMPRESS, _finder(symbols), source, text.offsets[:-1] - first, lengths, 2)

    def expand(self, symbols: Symbols, stream: Array, starts: Array, lengths: Array) -> tuple[Array, Array]:
        return _convert(_EXPAND, symbols.table, stream, starts, lengths, LONGEST)

    def _symbols(self, candidates: Iterable[bytes]) -> Symbols:
        """The first that there is room for. Those of ASCII get the lowest codes, which speeds verifying."""
        chosen: dict[int | bytes, bytes] = {}
        for text in candidates:
            chosen.setdefault(_slot(text) if len(text) >= _PREFIX else text, text)
            if len(chosen) == ESCAPE:
                break
        words = (text.ljust(LONGEST, _FILL) for text in sorted(chosen.values(), key=max))
        return Symbols(b"".join(words).ljust(TABLE_BYTES, _FILL), self)


def _gains(symbols: Symbols, offsets: Array, stream: Array, *, joining: bool) -> Counter[bytes]:
    """How many bytes of some compressed rows each symbol covers, and each would that is made of two."""
    texts = [*symbols.texts, *(bytes([byte]) for byte in range(256))]
    escapes = stream == ESCAPE
    units = (stream + 256 * np.roll(escapes, 1))[~escapes]
    gains: Counter[bytes] = Counter()
    for unit, count in zip(*(each.tolist() for each in np.unique(units, return_counts=True)), strict=True):
        gains[texts[unit]] += count * (len(texts[unit]) if len(texts[unit]) > 1 else _BYTE_BONUS)
    if joining:
        rows = np.arange(len(offsets) - 1).repeat(np.diff(offsets))[~escapes]
        adjacent = (units[:-1] * len(texts) + units[1:])[rows[:-1] == rows[1:]]
        pairs, counts = np.unique(adjacent, return_counts=True)
        common = np.argsort(-counts, kind="stable")[:_CANDIDATES]
        for pair, count in zip(pairs[common].tolist(), counts[common].tolist(), strict=True):
            first, second = (texts[unit] for unit in divmod(pair, len(texts)))
            if len(first) < LONGEST:
                joined = (first + second)[:LONGEST]
                gains[joined] += count * len(joined)
    return gains


def _slot(text: bytes) -> int:
    return (int.from_bytes(text[:_PREFIX], "little") * _MULTIPLIER) % 2**64 >> 64 - _SLOT_BITS


# A match is a code, and above it how many bytes that takes. A slot has a symbol, its mask and its match.
_SLOT_BYTES = 32
_PAIRS = _SLOT_BYTES << _SLOT_BITS  # where the matches by first two bytes start


@lru_cache(maxsize=16)
def _finder(symbols: Symbols) -> Array:
    """The tables in which the longest symbol at the start of a word is looked up."""
    slots = np.zeros((1 << _SLOT_BITS, _SLOT_BYTES // 8), np.uint64)
    slots[:, 0] = 1  # which no word equals under an empty mask
    pairs = np.full((256, 256), ESCAPE | 1 << 8, np.uint16)
    for code, text in sorted(enumerate(symbols.texts), key=lambda entry: len(entry[1])):
        match = code | len(text) << 8
        if len(text) >= _PREFIX:
            slots[_slot(text), :3] = int.from_bytes(text, "little"), (1 << 8 * len(text)) - 1, match
        elif text:
            pairs[text[1] if len(text) > 1 else slice(None), text[0]] = match
    return np.concatenate([slots.view(np.uint8).ravel(), pairs.view(np.uint8).ravel()])


def _compress(text: Bytes, finder: Pointer, target: Pointer) -> Int:
    """Returns the length. Bytes past the string's end count as `ESCAPE`, which no symbol has."""
    code = text.code
    read, written = code.counter(0), code.counter(0)
    with code.loop() as loop:
        at, size = read.value, written.value
        loop.exit_if(at >= text.length)
        raw = (text.start + at).load_word()
        word = raw | ~code.low_bits((text.length - at) * 8)
        hashed = ((raw & (1 << 8 * _PREFIX) - 1) * _MULTIPLIER) >> 64 - _SLOT_BITS
        slot = finder + hashed.to_int(0, 1 << _SLOT_BITS) * _SLOT_BYTES
        long = Buffer(slot + 16, 2, 0)[0]
        short = Buffer(finder + _PAIRS, 2, 0)[(word & 0xFFFF).to_int(0, 0xFFFF)]
        # By arithmetic, since a `select` between loads may become a branch, and this one is unpredictable.
        found = (word & (slot + 8).load_word()).equals(slot.load_word()).to_int()
        match = short + (long - short) * found
        (target + size).store_int(2, (match & 255) | (raw & 255).to_int(0, 255) << 8)
        read.value, written.value = at + (match >> 8), size + 1 + (match & 255).equals(ESCAPE).to_int()
    return written.value


def _routine(label: str, convert: Callable[[Bytes, Pointer, Pointer], Int]) -> Routine[_Job]:
    def body(kernel: Kernel, job: Value[_Job], row: Int) -> None:
        def numbers(array: Value[Array]) -> Buffer:
            return Buffer(kernel.pointer(array), 8, 0, MAX_COUNT)

        starts, lengths = numbers(job.attr("starts")), numbers(job.attr("lengths"))
        offsets = numbers(job.attr("offsets"))
        source = Bytes(kernel.pointer(job.attr("source")) + starts[row], lengths[row])
        table = kernel.pointer(job.attr("table"))
        target = kernel.pointer(job.attr("target"))
        start = offsets[row]
        offsets[row + 1] = start + convert(source, table, target + start)

    return Routine(label, body)


def _convert(
    routine: Routine[_Job], table: Array, source: Array, starts: Array, lengths: Array, growth: int
) -> tuple[Array, Array]:
    """`growth` is the most bytes that one can become. What is not needed of that room is never touched."""
    offsets = allocate(len(starts) + 1, np.int64, zeroed=True)
    target = np.empty(int(lengths.sum()) * growth + PADDING, np.uint8)
    job = _Job(table, source, starts.astype(np.int64), lengths.astype(np.int64), offsets, target)
    routine(run_alone(), job, len(starts), work=1)
    target.resize(offsets[-1] + PADDING, refcheck=False)
    return offsets, target[: offsets[-1]]


_COMPRESS, _EXPAND = _routine("compress", _compress), _routine("expand", expand)
CODEC = CompiledCodec()

"""The surveyor that storage is given: it hashes, bounds and compares integers as they come from memory.

It takes the bytes as they are, and no address depends on them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from oncedb.codegen import Int, Pointer, Variable, simd, xxh3
from oncedb.codegen.code import MAX_COUNT
from oncedb.columns.integers import is_ascending
from oncedb.columns.surveys import BLOCK, Survey
from oncedb.columns.tables import ZONE_ROWS, Zones
from oncedb.columns.vectors import Array, Packed
from oncedb.data_classes import dataclass
from oncedb.execution.constants import NoTables
from oncedb.execution.kernels.kernel import Kernel
from oncedb.execution.routines import Routine
from oncedb.execution.runtime.memory import Resources
from oncedb.execution.runtime.run import Run
from oncedb.machine import cores
from oncedb.physical.values import Value

_WIDTHS = 1, 2, 4, 8
_VECTOR = 32  # bytes
_AHEAD = 4096  # bytes that are prefetched
_WORK = 1 << 24  # whatever the size, so that all share one optimized kernel
_REPAYS_COMPILING = 1 << 27  # bytes
_TABLE = np.frombuffer(xxh3.TABLE, np.uint8)


@dataclass(frozen=True)
class _Job:
    data: Array
    width: int  # of a value, in bytes
    hashes: Array  # by block
    lanes: Array  # a vector for each zone's least values, then the same for the greatest, and for falls
    bias: int = 0  # which makes unsigned bytes compare as signed ones do
    bits: int = 0  # of a number, if they are packed. Eight then make a group of so many bytes
    groups_end: int = 0  # of the groups that are to be read, each with the one after it


def _survey_block(kernel: Kernel, job: Value[_Job], block: Int) -> None:
    """One kernel serves every width, since compiling takes as long as surveying some hundred megabytes."""
    start, lanes = kernel.pointer(job.attr("data")), kernel.pointer(job.attr("lanes"))
    width, bits = kernel.integer(job.attr("width"), 1, 8), kernel.integer(job.attr("bits"), 0, 31)
    bias = kernel.integer(job.attr("bias"), -128, 0)
    stride = kernel.integer(job.attr("lanes.strides").item(0), 0, MAX_COUNT)
    groups_end = kernel.integer(job.attr("groups_end"), 0, MAX_COUNT)
    is_whole = block < kernel.integer(job.attr("hashes.size"))
    hashed = xxh3.Hash(kernel.pointer(_TABLE), block.word())
    group = kernel.counter((block * BLOCK + bits - 1).quotient(bits) * bits)
    with kernel.count(0, kernel.int(BLOCK), xxh3.ROUND) as within:
        data = start + (offset := block * BLOCK + within)
        with kernel.when(is_whole):
            hashed.add(data, within.equals(BLOCK - xxh3.ROUND), _AHEAD)
        zone = (offset.word() >> (width * ZONE_ROWS).word().trailing_zeros()).to_int(0, 2**40)
        places = [lanes.plus(zone, _VECTOR) + stride * at for at in range(3)]
        with kernel.choice(bits > 0) as (packed, plain):
            with packed:
                _fold_groups(start, group, (offset + xxh3.ROUND).least(groups_end), bits, places)
            with plain:
                for each in _WIDTHS:
                    with kernel.when(width.equals(each)):
                        _fold_values(data, each, bias if each == 1 else None, places)
    with kernel.when(is_whole):
        kernel.pointer(job.attr("hashes")).plus(block, 8).store(hashed.finish(BLOCK))
    kernel.spend(BLOCK >> 4)


@contextmanager
def _folding(places: Sequence[Pointer], width: int) -> Iterator[Callable[[Int, Int], None]]:
    """A way to fold values and their successors into a zone's vectors. `falls` is 0 until a value falls."""
    found = [place.code.variable(place.load_int(width, lanes=_VECTOR // width)) for place in places]
    least, greatest, falls = found

    def fold(these: Int, following: Int) -> None:
        least.value, greatest.value = least.value.least(these), greatest.value.greatest(these)
        falls.value |= these.greatest(following) ^ following

    yield fold
    for place, variable in zip(places, found, strict=True):
        place.store(variable.value)


def _fold_values(data: Pointer, width: int, bias: Int | None, places: Sequence[Pointer]) -> None:
    with _folding(places, width) as fold, data.code.count(0, data.code.int(xxh3.ROUND), _VECTOR) as at:
        pair = [(data + at + skip).load_int(width, lanes=_VECTOR // width) for skip in (0, width)]
        fold(*(pair if bias is None else [each ^ bias for each in pair]))


def _fold_groups(
    start: Pointer, group: Variable[Int], end: Int, bits: Int, places: Sequence[Pointer]
) -> None:
    code = start.code
    with code.when(group.value < end), _folding(places, 4) as fold:
        starts = simd.ramp(code.int(0), 8).within(0, 7) * bits
        numbers = code.variable(simd.unpack_eight(start + group.value, starts, bits))
        with code.loop() as loop:
            these, group.value = numbers.value, group.value + bits
            numbers.value = simd.unpack_eight(start + group.value, starts, bits)
            fold(these, simd.following_lanes(these, numbers.value))
            loop.exit_if(group.value >= end)


class CompiledSurveyor:
    """It declines until it has been given enough bytes, or told to expect them, to repay its compiling."""

    def __init__(self) -> None:
        self._routine, self._bytes = Routine("survey", _survey_block), 0

    def expect(self, size: int) -> None:
        """Of a database that is being opened. The kernel compiles while its first query is planned."""
        if self._bytes < _REPAYS_COMPILING <= size // 2:
            self._bytes = size
            self._routine.anticipate(_new_run(), _Job(_TABLE, 1, _TABLE, _new_lanes(0, 1)), _WORK)

    def values(self, values: Array, blocks: int) -> Survey | None:
        width, bias = values.itemsize, -128 if values.dtype == np.uint8 else 0
        assert blocks * BLOCK < values.nbytes and width in _WIDTHS
        if not self._pays(values):
            return None
        job = _Job(values, width, np.empty(blocks, np.uint64), _new_lanes(blocks, width), bias)
        return self._survey(job, blocks)

    def packed(self, numbers: Packed, blocks: int) -> Survey | None:
        data, bits, rows = numbers.data, numbers.bits, numbers.rows
        assert blocks == len(data) // BLOCK and 0 < rows * bits <= 8 * len(data) and bits < 32
        if not self._pays(data):
            return None
        groups, hashes = (rows - 1) // 8, np.empty(blocks, np.uint64)
        job = _Job(data, 4, hashes, _new_lanes(blocks + 1, 4), bits=bits, groups_end=groups * bits)
        head, rest = self._survey(job, blocks + 1), numbers.numbers_at(np.arange(8 * groups, rows))
        least, greatest = np.append(head.zones.minimum, rest), np.append(head.zones.maximum, rest)
        zone = Zones(least.min(keepdims=True), greatest.max(keepdims=True))
        return Survey(head.hashes, zone, head.ascending and is_ascending(rest))

    def _pays(self, data: Array) -> bool:
        self._bytes += data.nbytes
        return self._bytes >= _REPAYS_COMPILING

    def _survey(self, job: _Job, blocks: int) -> Survey:
        self._routine(_new_run(), job, blocks, _WORK)
        least, greatest, falls = job.lanes.reshape(3, -1)
        starts = np.arange(0, len(least), job.lanes.shape[2])
        extremes = np.minimum.reduceat(least, starts), np.maximum.reduceat(greatest, starts)
        zones = Zones(*(each.astype(np.int64) - job.bias for each in extremes))
        return Survey(int(job.hashes.sum()), zones, not falls.view(np.int64).any())


def _new_run() -> Run:
    return Run(NoTables(), Resources(cores(), 2**62))


def _new_lanes(blocks: int, width: int) -> Array:
    lanes = np.empty((3, blocks * BLOCK // width // ZONE_ROWS, _VECTOR // width), f"i{width}")
    lanes[0], lanes[1], lanes[2] = np.iinfo(lanes.dtype).max, np.iinfo(lanes.dtype).min, 0
    return lanes


SURVEYOR = CompiledSurveyor()

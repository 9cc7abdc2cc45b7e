"""Looks strings up in a large dictionary, through a hash table that can be kept as the dictionary grows."""

from __future__ import annotations

import os

import numpy as np

from oncedb.codegen import Buffer, Int
from oncedb.columns.gathering import concat_text
from oncedb.columns.symbols import MOST_ENTRIES
from oncedb.columns.vectors import Array, Text
from oncedb.data_classes import dataclass
from oncedb.datatypes.types import BLOB
from oncedb.execution.constants import run_alone
from oncedb.execution.kernels.kernel import Kernel
from oncedb.execution.kernels.readers import Reader
from oncedb.execution.routines import Routine
from oncedb.physical.values import Value

_SEED = int.from_bytes(os.urandom(7))
_CODE_BITS = MOST_ENTRIES.bit_length()  # a slot has a code plus one, and above it some bits of the hash
_AT_ONCE = 64  # strings, whose slots are fetched from memory side by side


@dataclass(frozen=True)
class _Job:
    """The entries from `first` on are added to the slots, or else the codes of `sought` are found."""

    entries: Text
    slots: Array
    sought: Text
    first: int
    codes: Array | None


def look_up(values: Text, entries: Text, slots: Array | None, first: int) -> tuple[Array, Array]:
    if slots is None or len(slots) < 2 * len(entries):
        slots, first = np.zeros(2 << len(entries).bit_length(), np.int32), 0
    codes, sought = np.empty(len(values), np.int32), concat_text([values])
    for job in _Job(entries, slots, entries, first, None), _Job(entries, slots, sought, 0, codes):
        _PROBE(run_alone(), job, -(-(len(job.sought) - job.first) // _AT_ONCE), work=1)
    return slots, codes


def _probe(kernel: Kernel, job: Value[_Job], group: Int) -> None:
    entries, sought = (Reader.of(kernel, job.attr(name), BLOB) for name in ("entries", "sought"))
    slots, hashes = Buffer(kernel.pointer(job.attr("slots")), 4, 0), Buffer(kernel.stack(8 * _AT_ONCE), 8)
    last, codes = kernel.integer(job.attr("slots").map(len)) - 1, kernel.pointer(job.attr("codes"))
    first = kernel.integer(job.attr("first")) + group * _AT_ONCE
    count = (kernel.integer(job.attr("sought").map(len)) - first).least(_AT_ONCE)

    def home(at: Int) -> Int:
        return (hashes[at] >> 32) & last.greatest(0)

    with kernel.count(0, count) as at:
        hashes[at] = sought.text(first + at).hash(kernel.integer(_SEED, 0, 2**56).word()).to_int()
        slots.address(home(at)).prefetch()
    with kernel.count(0, count) as at, kernel.loop() as this_string:
        row, place = first + at, kernel.counter(home(at))
        tag = (hashes[at] >> _CODE_BITS) & (1 << 31 - _CODE_BITS) - 1
        with kernel.loop() as loop:
            loop.exit_if((held := slots[place.value]).equals(0))
            code = ((held & (1 << _CODE_BITS) - 1) - 1).within(0, MOST_ENTRIES)
            with (
                kernel.when((held >> _CODE_BITS).equals(tag) & ~codes.word().equals(0)),
                kernel.when(entries.text(code).equals(sought.text(row))),
            ):
                Buffer(codes, 4)[row] = code
                this_string.exit()
            place.value = place.value + 1 & last.greatest(0)
        with kernel.choice(codes.word().equals(0)) as (adding, finding):
            with adding:
                slots[place.value] = (tag << _CODE_BITS) + row + 1
            with finding:
                Buffer(codes, 4)[row] = kernel.int(-1)
        this_string.exit()


_PROBE = Routine("look up entries", _probe)

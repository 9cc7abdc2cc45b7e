"""The committed part of an append-only file, and its checksums.

Block *i* is hashed with xxh3, seeded with *i*. The hashes of the whole blocks are summed, so that they
can be computed in any order and extended without reading them, and take the same room at any length.
"""

from __future__ import annotations

from functools import partial

import numpy as np
from xxhash import xxh3_64, xxh3_64_intdigest

from oncedb.columns.integers import is_ascending
from oncedb.columns.surveys import BLOCK, Survey, Surveyor
from oncedb.columns.tables import ZONE_ROWS, Zones
from oncedb.columns.vectors import Array, Packed
from oncedb.data_classes import dataclass
from oncedb.errors import FileError
from oncedb.storage.media.medium import File, Medium
from oncedb.storage.media.system import run_all

_TASK = 32 * BLOCK
_LEAST_SURVEYED = 4  # blocks


@dataclass(frozen=True)
class Extent:
    file: str
    length: int  # in bytes; never 0
    blocks: int  # the sum of the whole blocks' hashes
    tail: int  # the hash of the rest

    @property
    def tail_start(self) -> int:
        return self.length - self.length % BLOCK


def extend(medium: Medium, extent: Extent | None, values: Array) -> Extent:
    """Writes one or more values after an extent, or to a new file."""
    data = np.ascontiguousarray(values).view(np.uint8)
    file = medium.file(extent.file if extent else medium.new_name())
    extent = extent or Extent(file.name, 0, 0, 0)
    length, fill = extent.length + len(data), BLOCK - extent.length % BLOCK
    if len(data) < fill:
        hasher = file.tail[1].copy() if file.tail and file.tail[0] == extent else xxh3_64(_tail(file, extent))
        medium.write(file.name, extent.length, data)
        hasher.update(data.data)
        file.tail = (longer := Extent(file.name, length, extent.blocks, hasher.intdigest())), hasher
        return longer
    head = _tail(file, extent) + data[:fill].tobytes()
    medium.write(file.name, extent.length, data)
    first, rest = extent.length // BLOCK, data[fill:]
    blocks = extent.blocks + xxh3_64_intdigest(head, first) + _sum_blocks(rest, first + 1)
    return Extent(extent.file, length, blocks % 2**64, _hash_tail(rest))


def _tail(file: File, extent: Extent) -> bytes:
    if not extent.length:
        return b""
    if xxh3_64_intdigest(tail := file.read(extent.tail_start, extent.length)) != extent.tail:
        # Or the new checksum would vouch for the damage.
        raise FileError(f"{file.description} is damaged: its checksum does not match")
    return tail


def checksums(data: Array, known: Extent | None = None) -> tuple[int, int]:
    """The `blocks` and `tail` of some bytes. The whole blocks of a `known` prefix are not read again."""
    start, blocks = (known.tail_start, known.blocks) if known else (0, 0)
    tasks = [
        partial(_sum_blocks, data[at : at + _TASK], at // BLOCK) for at in range(start, len(data), _TASK)
    ]
    return (blocks + sum(run_all(tasks))) % 2**64, _hash_tail(data)


def surveyed(values: Array, surveyor: Surveyor | None) -> tuple[tuple[int, int], Survey | None]:
    """The `checksums` of some values and, where the same pass can tell, a survey of them all."""
    data, blocks = values.view(np.uint8), (values.nbytes - 1) // BLOCK
    is_suitable = blocks >= _LEAST_SURVEYED and values.dtype.kind in "iu"
    if not (surveyor and is_suitable and (head := surveyor.values(values, blocks))):
        return checksums(data), None
    rest = values[blocks * BLOCK // values.itemsize :]
    starts = np.arange(0, len(rest), ZONE_ROWS)
    zones = Zones(
        np.append(head.zones.minimum, np.minimum.reduceat(rest, starts)),
        np.append(head.zones.maximum, np.maximum.reduceat(rest, starts)),
    )
    hashes = (head.hashes + _sum_blocks(rest.view(np.uint8), blocks)) % 2**64
    return (hashes, _hash_tail(data)), Survey(hashes, zones, head.ascending and is_ascending(rest))


def surveyed_numbers(numbers: Packed, surveyor: Surveyor | None) -> tuple[tuple[int, int], Survey | None]:
    """The same for row numbers, which must fit their bytes."""
    blocks = len(numbers.data) // BLOCK
    if (
        surveyor
        and blocks >= _LEAST_SURVEYED
        and numbers.rows
        and (survey := surveyor.packed(numbers, blocks))
    ):
        return (survey.hashes, _hash_tail(numbers.data)), survey
    return checksums(numbers.data), None


def begins_with(data: Array, whole: Extent, prefix: Extent) -> bool:
    """Whether the bytes of `whole` start with those of `prefix`. Only what follows those is read."""
    if (
        prefix.length > whole.length
        or xxh3_64_intdigest(data.data[prefix.tail_start : prefix.length]) != prefix.tail
    ):
        return False
    return checksums(data, prefix) == (whole.blocks, whole.tail)


def _sum_blocks(data: Array, first: int) -> int:
    view = data.data
    return sum(
        xxh3_64_intdigest(view[i * BLOCK : (i + 1) * BLOCK], first + i) for i in range(len(data) // BLOCK)
    )


def _hash_tail(data: Array) -> int:
    return xxh3_64_intdigest(data.data[len(data) - len(data) % BLOCK :])

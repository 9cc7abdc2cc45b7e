"""Finds a label set's id in `series`, and adds those that are new. Only the writer uses it.

It keeps no text: a series is known by a hash of 128 bits, and so takes 20 bytes.
"""

from __future__ import annotations

import itertools
import secrets
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_128_digest

from oncedb.columns.arrow import to_arrow
from oncedb.columns.datum import from_datums
from oncedb.columns.gathering import take, to_text
from oncedb.columns.vectors import Array, Flat, Relation, padded
from oncedb.datatypes.types import INTEGER, VARCHAR
from oncedb.errors import OutOfRangeError
from oncedb.functions.batches import data_of
from oncedb.functions.promql.labels import NAME, label
from oncedb.functions.promql.picking import Pick, picked
from oncedb.metrics.schema import ID_FIELD, LABELS_FIELD, SERIES
from oncedb.storage import StoredTable, Transaction

_FIELDS = ID_FIELD, LABELS_FIELD
_PIECE = 1 << 16  # rows
_FEW = 1 << 12  # series that are listed apart, so that adding one need not move all the others
_SEED = secrets.randbits(64)


class _Hashes(NamedTuple):
    """In the order of `keys`."""

    keys: Array
    checks: Array  # the other half of each hash
    ids: Array

    def added(self, new: _Hashes) -> _Hashes:
        order = new.keys.argsort()
        places = self.keys.searchsorted(new.keys[order])
        return _Hashes(*(np.insert(old, places, more[order]) for old, more in zip(self, new, strict=True)))

    def find(self, keys: Array, checks: Array) -> tuple[Array, Array]:
        """The positions of those that it has, and their ids."""
        positions, places = keys.argsort(), np.empty(len(keys), np.int64)
        places[positions] = self.keys.searchsorted(keys[positions])  # in order, which spares the cache
        found = [(_NONE.ids, _NONE.ids)]
        while len(positions := positions[places[positions] < len(self.keys)]):  # again only if halves collide
            positions = positions[self.keys[places[positions]] == keys[positions]]
            is_own = self.checks[places[positions]] == checks[positions]
            found.append((positions[is_own], self.ids[places[positions[is_own]]]))
            places[positions := positions[~is_own]] += 1
        where, ids = map(np.concatenate, zip(*found, strict=True))
        return where, ids


_NONE = _Hashes(np.zeros(0, np.uint64), np.zeros(0, np.uint64), np.zeros(0, np.int32))


def _hashed(labels: Sequence[str]) -> tuple[Array, Array]:
    digests = map(xxh3_128_digest, map(str.encode, labels), itertools.repeat(_SEED))
    words = np.frombuffer(b"".join(digests), np.uint64)
    return words[::2], words[1::2]


class SeriesIds:
    def __init__(self) -> None:
        self._many = self._few = _NONE
        self._version, self._rows, self._deleted = "", 0, 0
        self._marks: Sequence[tuple[int, ...]] = ()

    @staticmethod
    def of(table: StoredTable) -> SeriesIds:
        """It is kept with the table, and extended while that only grows."""
        known = table.derived.pop(SeriesIds, None)  # it stays out if it is interrupted half-way
        if not isinstance(known, SeriesIds) or not known._is_start_of(table):
            known = SeriesIds()
        new = [_NONE]
        for first in range(known._rows, table.rows, _PIECE):
            rows = table.left_of(np.arange(first, min(first + _PIECE, table.rows)))
            labels = [text or "" for text in to_arrow(take(table.vector(LABELS_FIELD), rows)).to_pylist()]
            new.append(_Hashes(*_hashed(labels), data_of(table.vector(ID_FIELD))[rows]))
        if known._version != table.version:
            known._extend(_Hashes(*map(np.concatenate, zip(*new, strict=True))), table)
        table.derived[SeriesIds] = known
        return known

    def _is_start_of(self, table: StoredTable) -> bool:
        return self._version == table.version or (
            self._deleted == table.deleted and table.continues(_FIELDS, self._marks)
        )

    def _extend(self, new: _Hashes, table: StoredTable) -> None:
        self._few = self._few.added(new)
        if len(self._few.ids) > _FEW + len(self._many.ids) // 64:
            self._many, self._few = self._many.added(self._few), _NONE
        self._version, self._rows, self._deleted = table.version, table.rows, table.deleted
        self._marks = table.marks(_FIELDS)

    def find(self, labels: Sequence[str]) -> tuple[Array, Array]:
        """An id for each, and whether it is stored at all."""
        ids, is_stored = np.zeros(len(labels), np.int32), np.zeros(len(labels), np.bool_)
        hashes = _hashed(labels)
        for level in (self._many, self._few):
            positions, found = level.find(*hashes)
            ids[positions], is_stored[positions] = found, True
        return ids, is_stored


def ids_of(transaction: Transaction, labels: Sequence[str]) -> Array:
    """Adds those that are new, in the order of their labels."""
    table = transaction.snapshot().table(SERIES.name)
    ids, is_stored = (known := SeriesIds.of(table)).find(labels)
    if is_stored.all():
        return ids
    missing = list(itertools.compress(labels, (~is_stored).tolist()))
    new = sorted(set(missing))
    names = picked(
        texts := to_text(from_datums(new, VARCHAR)), Pick.VALUE, [NAME], lambda it: label(it, NAME)
    )
    first = (table.statistics(ID_FIELD).bounds or (0, -1))[1] + 1
    if first + len(new) > 2**31:
        raise OutOfRangeError(f"a database cannot ever have had more than {2**31:,} series")
    numbers = padded(np.arange(first, first + len(new)), np.int32)
    vectors = Flat(INTEGER, numbers), names, texts
    del table.derived[SeriesIds]
    transaction.append(SERIES.name, [Relation(vectors, len(new))])
    known._extend(_Hashes(*_hashed(new), numbers), table := transaction.snapshot().table(SERIES.name))
    table.derived[SeriesIds] = known
    ids[~is_stored] = list(map(dict(zip(new, itertools.count(first))).__getitem__, missing))
    return ids

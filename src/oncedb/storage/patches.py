"""Reads a column whose updates lie beside it, as a list of rows and their new values."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

import numpy as np

from oncedb.columns.integers import resized
from oncedb.columns.tables import ZONE_ROWS, Zones
from oncedb.columns.vectors import Array, Coded, Flat, Patched, Strings, Text, Vector, allocate
from oncedb.storage.media.medium import Medium
from oncedb.storage.records import ColumnRecord, Part
from oncedb.storage.replicas import Recipe, Replicas


class Patcher:
    """Of one state of a column."""

    def __init__(self, medium: Medium, record: ColumnRecord, earlier: Patcher | None) -> None:
        self._medium, self._record, self._rollbacks = medium, record, medium.rollbacks
        self._replicas: defaultdict[Part, Replicas] = earlier._replicas if earlier else defaultdict(Replicas)

    def patched(self, base: Vector, rows: Array, values: Vector) -> Vector:
        """All three have been verified. Where a row is listed twice, the last counts."""
        valid = base.valid
        if valid is not None or values.valid is not None:
            flags = np.broadcast_to(np.uint8(1), len(rows)) if values.valid is None else values.valid
            valid = self._replica(Part.VALID, 1 if valid is None else valid, rows, flags)
        if isinstance(base, Strings):
            assert isinstance(values, Text)
            newer = self._replica(Part.OFFSETS, 0, rows, None)
            return Patched(base.type, replace(base, valid=None), newer, replace(values, valid=None), valid)
        assert isinstance(values, Flat)
        if isinstance(base, Coded):
            return replace(base, codes=self._replica(Part.VALUES, base.codes, rows, values.data), valid=valid)
        assert isinstance(base, Flat)
        return Flat(base.type, self._replica(Part.VALUES, base.data, rows, values.data), valid, base.bounds)

    def _replica(self, part: Part, base: Array | int, rows: Array, values: Array | None) -> Array:
        """Without `values`, each row gets its place in the list, counted from 1."""

        def apply(array: Array, first: int) -> None:
            new = np.arange(first, len(rows)) + 1 if values is None else values[first:]
            array[rows[first:]] = resized(new, dtype)

        record = self._record
        dtype = np.dtype(np.int32) if values is None else record.dtype(part)
        extent = None if isinstance(base, int) else record.parts.get(part)
        file = self._medium.file(extent.file) if extent else None
        # A column's rows keep their first values for as long as its patch has the same file.
        source = self._rollbacks, record.patch[0].first_file, extent and extent.file
        return self._replicas[part].make(Recipe(source, dtype, record.rows, base, len(rows), apply, file))


def widened(zones: Zones, rows: Array, values: Flat) -> Zones:
    """So that they hold for the new values too."""
    present = slice(None) if values.valid is None else values.valid.view(np.bool_)
    blocks, numbers = rows[present] // ZONE_ROWS, values.data[present].astype(np.int64)
    minimum, maximum = (allocate(len(zones.minimum), np.int64) for _ in range(2))
    minimum[:], maximum[:] = zones.minimum, zones.maximum
    np.minimum.at(minimum, blocks, numbers)
    np.maximum.at(maximum, blocks, numbers)
    return Zones(minimum, maximum)

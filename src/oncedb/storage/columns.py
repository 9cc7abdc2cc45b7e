"""Reads one state of one column, and proves what columns/vectors.py guarantees before anyone uses it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from oncedb.caching import cached_property
from oncedb.columns.integers import extremes, is_ascending
from oncedb.columns.surveys import Survey
from oncedb.columns.symbols import Symbols
from oncedb.columns.tables import ZONE_ROWS, Zones
from oncedb.columns.vectors import (
    INT128,
    Array,
    Coded,
    Compressed,
    Entries,
    Flat,
    Lists,
    Nested,
    Strings,
    Structs,
    Text,
    Vector,
    allocate,
)
from oncedb.data_classes import dataclass
from oncedb.datatypes.types import Kind
from oncedb.errors import FileError, InternalError
from oncedb.forking import new_lock
from oncedb.storage import flags
from oncedb.storage.contents import is_well_formed, least_doubtful
from oncedb.storage.extents import Extent, begins_with, checksums, surveyed
from oncedb.storage.media.medium import Medium
from oncedb.storage.media.system import run_all
from oncedb.storage.patches import Patcher, widened
from oncedb.storage.records import ColumnRecord, Encoding, Part

Mark = tuple[int, ...]

_NO_BYTES = Extent("", 0, 0, 0)  # which no bytes begin with, so a part that is new starts a new run of marks
_OWN_MARK = 3 + 3 * len(Part)  # so many numbers come before those of members or a patch
_TASK_ROWS = 128 * ZONE_ROWS
_CACHED_ROWS = 16 * ZONE_ROWS


@dataclass(frozen=True)
class _Proof:
    """That the files were found to be as `record` says. Zones come of the same pass, so are not stored."""

    record: ColumnRecord
    zones: Zones | None

    def has_all_of(self, later: ColumnRecord) -> bool:
        """Of one that it `is_prefix_of`. So it is when only the patch has grown."""
        old = self.record
        is_same = (old.rows, old.parts, old.spare_bits) == (later.rows, later.parts, later.spare_bits)
        return is_same and not later.members

    def is_prefix_of(self, later: ColumnRecord) -> bool:
        """Whether `later` has the same files, no shorter, and claims nothing new of the proven rows."""
        old = self.record
        if (old.type, old.encoding, old.width) != (later.type, later.encoding, later.width):
            return False
        if not old.rows or old.parts.keys() != later.parts.keys() or (later.ascending and not old.ascending):
            return False
        return (old.bounds is None or _within(old.bounds, later.bounds)) and all(
            extent.file == later.parts[part].file and extent.length <= later.length(part)
            for part, extent in old.parts.items()
        )


class StoredColumn:
    """A file is mapped when it is needed, and only then is it an error if that is missing or damaged."""

    def __init__(self, medium: Medium, record: ColumnRecord, earlier: StoredColumn | None = None) -> None:
        """What was proven of an `earlier` state of the column is not proven again."""
        self.record = record
        self._files = {part: medium.file(extent.file) for part, extent in record.parts.items()}
        self._pinned: dict[Extent, Array] = {}  # what an earlier state has mapped need not be mapped again
        if earlier:
            self._pinned = {it: earlier._pinned[it] for it in record.parts.values() if it in earlier._pinned}
        self._medium = medium
        self._lock = new_lock()
        self._vector: Vector | None = None
        proof = earlier._proof if earlier else None
        self._proof: _Proof | None = proof if proof and proof.is_prefix_of(record) else None
        known, proven = earlier._flags if earlier else None, self._proof.record.rows if self._proof else 0
        self._flags: flags.Unpacked | None = known if known and len(known.valid) <= proven else None
        olds = earlier if earlier and earlier.record.type == record.type else None
        self.members: list[StoredColumn] = _successors(medium, record.members, olds.members if olds else ())
        self._patch: list[StoredColumn] = _successors(medium, record.patch, olds._patch if olds else ())
        self._patcher: Patcher | None = None
        if record.patch:
            self._patcher = Patcher(medium, record, olds._patcher if olds else None)

    def is_still(self, record: ColumnRecord) -> bool:
        return self.record is record or self.record == record

    @cached_property
    def _bytes(self) -> Mapping[Part, Array]:
        for part, extent in self.record.parts.items():
            if extent not in self._pinned:
                self._pinned[extent] = self._files[part].pin(extent.length)
        return {part: self._pinned[extent] for part, extent in self.record.parts.items()}

    def vector(self) -> Vector:
        if self._vector is None:
            with self._lock:
                if self._vector is None:
                    for member in self.members:
                        member.vector()
                    vector = self.unverified()
                    self._proof = self._verify(vector)
                    self._medium.verified.update({file.name: file for file in self._files.values()})
                    if self._patcher:
                        vector = self._patcher.patched(vector, self._patched_rows(), self._patch[1].vector())
                    self._vector = vector
        return self._vector

    def _patched_rows(self) -> Array:
        rows = self._patch[0].vector()
        assert isinstance(rows, Flat)
        return rows.data

    def zones(self) -> Zones | None:
        return self._zones

    @cached_property
    def _zones(self) -> Zones | None:
        self.vector()
        assert self._proof is not None
        if not self._patch or not self._proof.zones:
            return self._proof.zones
        values = self._patch[1].vector()
        assert isinstance(values, Flat)
        return widened(self._proof.zones, self._patched_rows(), values)

    def unverified(self) -> Vector:
        """Without its patch. Safe to index from Python, but not to hand to a kernel or to Arrow."""
        record, valid = self.record, self._valid()
        if record.encoding is Encoding.FLAT:
            return Flat(record.type, self._array(Part.VALUES), valid, record.bounds, record.ascending)
        offsets, data = self._array(Part.OFFSETS), self._array(Part.BYTES)
        if members := tuple(
            member.unverified() if member._vector is None else member._vector for member in self.members
        ):
            is_struct = record.type.kind is Kind.STRUCT
            return (
                Structs(record.type, members, valid)
                if is_struct
                else Lists(record.type, offsets, members[0], valid)
            )
        if record.encoding is Encoding.TEXT:
            return Text(record.type, offsets, data, valid)
        if record.encoding is Encoding.COMPRESSED:
            return Compressed(record.type, offsets, data, self._symbols(), valid)
        return Coded(record.type, self._array(Part.VALUES), Text(record.type, offsets, data), valid)

    def entries(self, first: int = 0) -> Text:
        """A coded column's dictionary, verified without reading the rows.

        With `first`, its checksums and the entries before that one have been verified.
        """
        if not first:
            self._verify_checksums(Part.OFFSETS, Part.BYTES)
        entries = Text(self.record.type, self._array(Part.OFFSETS), self._array(Part.BYTES))
        self._verify_offsets(entries, first)
        return entries

    def has_entries_of(self, earlier: ColumnRecord) -> bool:
        """Whether its dictionary starts with that one. The checksums of the rest are then right."""
        return all(
            part in self._bytes
            and begins_with(self._bytes[part], self.record.parts[part], earlier.parts.get(part, _NO_BYTES))
            for part in (Part.OFFSETS, Part.BYTES)
        )

    def flag_bytes(self) -> Array:
        """Of a column that keeps a byte for each row, verified without reading the values."""
        self._verify_checksums(Part.VALID)
        return self._bytes[Part.VALID]

    def symbols(self) -> Symbols:
        """Those of a compressed column, verified without reading the rows."""
        self._verify_checksums(Part.SYMBOLS)
        return self._symbols()

    def _symbols(self) -> Symbols:
        if self._medium.codec is None:
            raise InternalError("compressed text cannot be read without a codec")
        return Symbols(self._bytes[Part.SYMBOLS].tobytes(), self._medium.codec)

    @cached_property
    def mark(self) -> Mark:
        """Stands for its bytes: its rows, width and spare bits, its extents, then its members or patch."""
        record = self.record
        extents = (record.parts.get(part, _NO_BYTES) for part in Part)
        numbers = (number for extent in extents for number in (extent.length, extent.blocks, extent.tail))
        members = (number for member in self.members or self._patch for number in member.mark)
        return (record.rows, record.width, record.spare_bits, *numbers, *members) if record.rows else ()

    def continues(self, mark: Mark) -> bool:
        """Whether its first rows are those of a state with this mark, however that state came and went."""
        if not mark or mark == self.mark:
            return True
        return not self.members and mark[_OWN_MARK:] == self.mark[_OWN_MARK:] and self._parts_continue(mark)

    def updated_since(self, mark: Mark) -> Array | None:
        """At least the rows that have changed since a state with this mark. None if the patch cannot tell."""
        rows = mark[_OWN_MARK : 2 * _OWN_MARK]
        if not (self._patch and self._parts_continue(mark) and self._patch[0].continues(rows)):
            return None
        if not self._patch[1].continues(mark[2 * _OWN_MARK :]):
            return None
        return np.unique(self._patched_rows()[rows[0] if rows else 0 :])

    def _parts_continue(self, mark: Mark) -> bool:
        if len(mark) < _OWN_MARK or not self.mark or mark[0] > self.mark[0] or mark[1] != self.mark[1]:
            return False
        try:
            pinned = self._bytes
        except FileError:
            return False
        bits = pinned.get(Part.VALID_BITS)
        if mark[2] != (0 if bits is None else flags.spare_at(bits, self.record.spare_bits, mark[0])):
            return False
        for at, part in enumerate(Part, 1):
            prefix, extent = Extent("", *mark[3 * at : 3 + 3 * at]), self.record.parts.get(part)
            if not (begins_with(pinned[part], extent, prefix) if extent else prefix == _NO_BYTES):
                return False
        return True

    def _valid(self) -> Array | None:
        record, unpacked = self.record, self._flags
        if Part.VALID_BITS not in record.parts:
            return self._bytes.get(Part.VALID)
        if unpacked is None or len(unpacked.valid) != record.rows:
            bits = self._bytes[Part.VALID_BITS]
            unpacked = self._flags = flags.unpack(bits, record.spare_bits, record.rows, unpacked)
        return unpacked.valid

    def _array(self, part: Part) -> Array:
        if part in self._bytes:
            return self._bytes[part].view(self.record.dtype(part))
        return allocate(1 if part is Part.OFFSETS else 0, self.record.dtype(part), zeroed=True)

    def _require(self, condition: object, part: Part, problem: str) -> None:
        if not condition:
            raise FileError(f"{self._medium.describe(self.record.parts[part].file)} is damaged: {problem}")

    def _verify(self, vector: Vector) -> _Proof:
        if not len(vector):
            return _Proof(self.record, None)
        if (proof := self._proof) and proof.has_all_of(self.record):
            return _Proof(self.record, proof.zones)
        surveys = self._verify_checksums(*Part)
        if isinstance(vector, Coded):
            self._verify_entries(vector.entries, surveys)
        if vector.valid is None and (survey := surveys.get(Part.VALUES)):
            self._require(survey.ascending or not self.record.ascending, Part.VALUES, "it is out of order")
            self._require_bounds(survey.extremes())
            return _Proof(
                self.record, Zones(_joined([survey.zones.minimum]), _joined([survey.zones.maximum]))
            )
        proven = self._proof.record.rows // ZONE_ROWS if self._proof else 0
        starts = range(proven * ZONE_ROWS, len(vector), _TASK_ROWS) or [len(vector) - ZONE_ROWS]
        proven = starts[0] // ZONE_ROWS
        zones = [z for z in run_all([partial(self._verify_rows, vector, at, surveys) for at in starts]) if z]
        if not zones:
            return _Proof(self.record, None)
        if self._proof and (known := self._proof.zones):
            zones.insert(0, Zones(known.minimum[:proven], known.maximum[:proven]))
        minimum, maximum = _joined([z.minimum for z in zones]), _joined([z.maximum for z in zones])
        return _Proof(self.record, Zones(minimum, maximum))

    def _verify_checksums(self, *parts: Part) -> Mapping[Part, Survey]:
        """Returns what was found out on the way."""
        surveys: dict[Part, Survey] = {}
        for part in parts:
            if extent := self.record.parts.get(part):
                if self._proof:
                    found = checksums(self._bytes[part], self._proof.record.parts[part])
                else:
                    found, survey = surveyed(self._array(part), self._medium.surveyor)
                    surveys |= {part: survey} if survey else {}
                self._require(found == (extent.blocks, extent.tail), part, "its checksum does not match")
        return surveys

    def _verify_offsets(
        self, text: Strings | Lists, start: int, stop: int | None = None, survey: Survey | None = None
    ) -> None:
        size = len(text.elements) if isinstance(text, Lists) else self.record.length(Part.BYTES)
        ends_fit = text.offsets[0] == 0 and text.offsets[-1] == size
        some = text.offsets[start:stop]  # whose bytes may be read before the other offsets are verified
        inside = some[0] >= 0 and some[-1] <= size
        ascends = survey.ascending if survey else is_ascending(some)
        self._require(ends_fit and inside and ascends, Part.OFFSETS, "bad offsets")

    def _verify_entries(self, entries: Entries, surveys: Mapping[Part, Survey]) -> None:
        starts = range(self._proof.record.entries if self._proof else 0, len(entries), _TASK_ROWS)
        run_all([partial(self._verify_rows, entries, at, surveys) for at in starts])

    def _verify_rows(self, vector: Vector, start: int, surveys: Mapping[Part, Survey]) -> Zones | None:
        stop = start + _TASK_ROWS
        valid = None
        if vector.valid is not None:
            are_flags = Part.VALID not in self.record.parts or vector.valid[start:stop].max() <= 1
            self._require(are_flags, Part.VALID, "a flag is neither 0 nor 1")
            valid = vector.valid[start:stop].view(np.bool_)
        if isinstance(vector, Lists):
            self._verify_offsets(vector, start, stop + 1, surveys.get(Part.OFFSETS))
        if isinstance(vector, Nested):
            return None
        if isinstance(vector, Strings):
            self._verify_offsets(vector, start, stop + 1, surveys.get(Part.OFFSETS))
            first, end = int(vector.offsets[start]), int(vector.offsets[min(stop, len(vector))])
            survey = surveys.get(Part.BYTES)
            if survey and first < end and survey.extremes(first, end)[1] < least_doubtful(vector):
                return None
            problem = f"a value is not a {vector.type}"
            if symbols := self.record.parts.get(Part.SYMBOLS):
                problem += f" by the symbols in {self._medium.describe(symbols.file)}"
            self._require(is_well_formed(vector, start, stop), Part.BYTES, problem)
            return None
        assert isinstance(vector, Flat | Coded)
        if isinstance(vector, Flat) and not vector.type.is_ordinal:
            return None

        every = vector.data if isinstance(vector, Flat) else vector.codes
        values = every[start:stop]
        if valid is not None:
            filled = (
                values.view(np.uint64).reshape(-1, 2).any(axis=1) if values.dtype == INT128 else values != 0
            )
            self._require(not (filled > valid).any(), Part.VALUES, "a NULL holds a value")
        if self.record.ascending:
            self._require(is_ascending(every[max(start - 1, 0) : stop]), Part.VALUES, "it is out of order")
        zones = None if values.dtype == INT128 else _zones(values, valid)
        if valid is None or valid.any():
            if zones:
                found = int(zones.minimum.min()), int(zones.maximum.max())
            else:
                found = extremes(values if valid is None else values[valid])
            self._require_bounds(found)
        return zones

    def _require_bounds(self, found: tuple[int, int]) -> None:
        self._require(_within(found, self.record.bounds), Part.VALUES, "a value is out of bounds")


def _successors(
    medium: Medium, records: Sequence[ColumnRecord], earlier: Sequence[StoredColumn]
) -> list[StoredColumn]:
    olds = earlier if len(earlier) == len(records) else [None] * len(records)
    return [successor(medium, record, old) for record, old in zip(records, olds, strict=True)]


def successor(medium: Medium, record: ColumnRecord, earlier: StoredColumn | None) -> StoredColumn:
    """The `earlier` one itself, if the column has not changed."""
    return earlier if earlier and earlier.is_still(record) else StoredColumn(medium, record, earlier)


def _within(inner: tuple[int, int], outer: tuple[int, int] | None) -> bool:
    return outer is not None and outer[0] <= inner[0] and inner[1] <= outer[1]


def _zones(values: Array, valid: Array | None) -> Zones:
    starts = np.arange(0, len(values), ZONE_ROWS)
    if valid is None:
        return Zones(np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts))
    # A NULL holds 0, and takes the value that cannot win. Two small buffers serve throughout.
    buffers, minima, maxima = np.empty((2, min(len(values), _CACHED_ROWS)), values.dtype), [], []
    for at in range(0, len(values), _CACHED_ROWS):
        some = values[at : at + _CACHED_ROWS]
        nulls, filled = buffers[:, : len(some)]
        nulls[:] = valid[at : at + _CACHED_ROWS].view(np.int8) - 1  # all bits set
        np.bitwise_and(nulls, np.iinfo(values.dtype).max, out=filled)
        filled |= some
        minima.append(np.minimum.reduceat(filled, within := starts[starts < len(some)]))
        filled ^= nulls  # which turns the greatest value into the least
        maxima.append(np.maximum.reduceat(filled, within))
    return Zones(np.concatenate(minima), np.concatenate(maxima))


def _joined(parts: list[Array]) -> Array:
    return np.concatenate(parts, out=allocate(sum(map(len, parts)), np.int64))

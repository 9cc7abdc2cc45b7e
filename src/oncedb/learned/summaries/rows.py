"""A summary's rows as a table, and the outline of one that plans are made for."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from oncedb.caching import cached_property
from oncedb.columns.datum import from_datums
from oncedb.columns.gathering import concat_text, empty_nulls, take, to_text
from oncedb.columns.integers import assign, extremes, flat_dtype, narrowed, resized, zero_nulls
from oncedb.columns.packing import appended, with_room
from oncedb.columns.sizes import size_of
from oncedb.columns.tables import Field, ResidentTable, TableRef
from oncedb.columns.vectors import Array, Coded, Flat, Relation, Vector, allocate, integer_dtype, padded
from oncedb.datatypes.types import BLOB
from oncedb.errors import InternalError
from oncedb.execution.arrays.dictionaries import dictionary_coded
from oncedb.learned.summaries.definitions import Leaf
from oncedb.plan.expressions import Column

SOURCE = "summary"

_SMALLEST_OUTLINE = 1024
_FEW_ENTRIES = 1024  # text is coded if it has no more, or if its values repeat
_STATE_RANGE = -(2**31), 2**31 - 1  # at least, so that kernels do not change as counts grow


class Outline(ResidentTable):
    """All that a plan may know of rows which are handed to each run."""

    def __init__(self, fields: tuple[Field, ...], rows: int) -> None:
        self.fields, self.rows = fields, rows

    def vector(self, field: int) -> Vector:
        raise InternalError("a summary is read that the run was not given")

    def described_fields(self) -> Sequence[int]:
        return ()

    def ref(self, name: str, instance: int = 0) -> TableRef:
        return TableRef(SOURCE, name, (("outline", self), ("instance", instance)))


_outline = lru_cache(maxsize=1024)(Outline)


def outline_of(fields: tuple[Field, ...], rows: int) -> Outline:
    """The same object for any sizes within a factor of 32."""
    size = _SMALLEST_OUTLINE
    while 8 * size < rows:
        size *= 32
    return _outline(fields, size)


def columns_for(fields: Sequence[Field]) -> list[Column]:
    """The same for equal fields."""
    return [Leaf(TableRef(SOURCE, ""), at).column(field.name, field.type) for at, field in enumerate(fields)]


class Rows(ResidentTable):
    def __init__(self, fields: tuple[Field, ...], relation: Relation) -> None:
        self.fields, self.vectors, self.rows = fields, relation.vectors, relation.rows

    def vector(self, field: int) -> Vector:
        return self.vectors[field]

    @property
    def is_read(self) -> bool:
        """Those of a file are not, until `vectors` is asked for."""
        return "vectors" in vars(self)

    @property
    def relation(self) -> Relation:
        return Relation(self.vectors, self.rows)

    @cached_property
    def outline(self) -> Outline:
        return outline_of(self.fields, self.rows)

    @cached_property
    def size(self) -> int:
        entries = (vector.entries for vector in self.vectors if isinstance(vector, Coded))
        return sum(map(size_of, (*self.vectors, *entries)))

    def picked(self, flags: Array) -> Rows:
        rows = np.flatnonzero(flags)
        return Rows(self.fields, Relation(tuple(_picked(vector, rows) for vector in self.vectors), len(rows)))

    def numbers(self, field: int) -> Array | None:
        """Those that stand for a field's values, if any do. A NULL's may be any value's."""
        vector = self.vectors[field]
        if isinstance(vector, Flat) and vector.type.is_ordinal and vector.data.itemsize <= 8:
            return vector.data
        return vector.codes if isinstance(vector, Coded) else None

    def alike(self, rows: Array, fields: Iterable[int]) -> Array:
        """Whether each row has, in each of these fields that have `numbers`, the value of one of `rows`."""
        left: Array | slice = slice(None)
        for field in fields:
            if (numbers := self.numbers(field)) is not None:
                valid = self.vectors[field].valid
                present = rows if valid is None else rows[valid[rows] != 0]
                found = np.isin(numbers[left], np.unique(numbers[present]))
                found = found if valid is None else np.where(valid[left], found, len(present) < len(rows))
                left = np.flatnonzero(found) if isinstance(left, slice) else left[found]
        flags = np.zeros(self.rows, np.bool_)
        flags[left] = True
        return flags

    def followed_by(self, more: Relation) -> Rows:
        if not more.rows:
            return self
        vectors = tuple(map(_joined, self.vectors, more.vectors))
        return Rows(self.fields, Relation(vectors, self.rows + more.rows))


def compact(fields: tuple[Field, ...], relation: Relation, keys: int) -> Rows:
    """A copy that shares no memory with any table. The first `keys` get bounds, for grouping by arrays."""
    vectors = (
        _narrow(vector, None if at < keys else _STATE_RANGE) if isinstance(vector, Flat) else _coded(vector)
        for at, vector in enumerate(relation.vectors)
    )
    return Rows(fields, Relation(tuple(vectors), relation.rows))


def _picked(vector: Vector, rows: Array) -> Vector:
    """With room to be appended to."""

    def picked(array: Array) -> Array:
        return array.take(rows, out=with_room(len(rows), array.dtype), mode="clip")

    if not isinstance(vector, Flat | Coded) or not len(rows):
        return to_text(take(vector, rows)) if isinstance(vector, Coded) else take(vector, rows)
    valid = None if vector.valid is None else picked(vector.valid)
    if isinstance(vector, Flat):
        return replace(vector, data=picked(vector.data), valid=valid)
    return _used_entries(replace(vector, codes=picked(vector.codes), valid=valid))


def _flags(vector: Vector) -> Array | None:
    return None if vector.valid is None or vector.valid.all() else padded(vector.valid)


def _narrow(vector: Flat, least_range: tuple[int, int] | None) -> Flat:
    valid, bounds, dtype = _flags(vector), None, flat_dtype(vector.type)
    values = zero_nulls(vector.data, valid)
    if vector.type.is_ordinal:
        values = narrowed(values)
        present = values if valid is None else values[valid.view(np.bool_)]
        low, high = bounds = extremes(present) if len(present) else (0, 0)
        if least_range:
            low, high, bounds = min(low, least_range[0]), max(high, least_range[1]), None
        dtype = min(integer_dtype(low, high), dtype, key=lambda each: each.itemsize)
    assign(data := allocate(len(values), dtype), values)
    return Flat(vector.type, data, valid, bounds)


def _coded(vector: Vector) -> Vector:
    if isinstance(vector, Coded) and vector.distinct and len(vector) and not vector.type.is_nested:
        coded = _used_entries(replace(vector, codes=padded(vector.codes), valid=_flags(vector)))
        return replace(coded, entries=concat_text([to_text(coded.entries)]))
    text = empty_nulls(replace(to_text(vector), valid=_flags(vector)))
    if len(text) and not text.type.is_nested:
        coded = dictionary_coded(text)
        if len(coded.entries) <= max(_FEW_ENTRIES, len(text) // 4):
            return coded
    return concat_text([text])


def _used_entries(vector: Coded) -> Coded:
    """So that no text stays that has gone from the rows. One is empty if there would be none."""
    valid, used = vector.valid, np.zeros(len(vector.entries), np.bool_)
    used[(vector.codes if valid is None else vector.codes[valid != 0]).astype(np.intp)] = True
    if used.all():
        return vector
    kept = take(vector.entries, np.flatnonzero(used)) if used.any() else from_datums([b""], BLOB)
    codes = np.maximum(used.cumsum() - 1, 0).take(vector.codes)
    entries = replace(to_text(kept), type=vector.type, valid=None)
    return Coded(vector.type, padded(codes, integer_dtype(0, len(entries))), entries, valid)


def _joined(own: Vector, more: Vector) -> Vector:
    """In the form of `own`, made wider if need be."""
    flags, valid = _flags(more), None
    if own.valid is not None or flags is not None:
        valid = appended(
            *(np.ones(len(v), np.uint8) if it is None else it for v, it in ((own, own.valid), (more, flags)))
        )
    if isinstance(own, Flat):
        assert isinstance(more, Flat)
        is_as_narrow = more.data.itemsize <= own.data.itemsize and not own.bounds and flags is None
        more = more if is_as_narrow else _narrow(more, None)
        ends = (*own.bounds * bool(len(own)), *more.bounds) if own.bounds and more.bounds else ()
        return Flat(own.type, _longer(own.data, more.data), valid, (min(ends), max(ends)) if ends else None)
    if not isinstance(own, Coded):
        return concat_text([to_text(own), empty_nulls(replace(to_text(more), valid=flags))])
    # Coding the entries end to end leaves the known ones their codes.
    theirs = _used_entries(more) if isinstance(more, Coded) and len(more.entries) <= len(more) else None
    texts = to_text(own.entries), to_text(theirs.entries) if theirs else empty_nulls(to_text(more))
    coded = dictionary_coded(concat_text([replace(each, valid=None) for each in texts]))
    codes, entries = coded.codes[len(own.entries) :], coded.entries
    codes = _longer(own.codes, codes.take(theirs.codes) if theirs else codes)
    return Coded(own.type, codes, own.entries if len(entries) == len(own.entries) else entries, valid)


def _longer(own: Array, more: Array) -> Array:
    return appended(own if own.itemsize >= more.itemsize else resized(own, more.dtype), more)

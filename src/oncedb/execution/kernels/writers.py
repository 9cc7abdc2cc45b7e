"""Columns that a thread appends to from generated code, and that grow on request."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from oncedb.codegen import Bool, Buffer, Bytes, Float, Int, SqlValue, cells
from oncedb.codegen.code import MAX_COUNT
from oncedb.columns.vectors import (
    MAX_ROWS,
    Array,
    Coded,
    Entries,
    Flat,
    Lists,
    Structs,
    Text,
    Vector,
    blank_entries,
    integer_dtype,
)
from oncedb.data_classes import dataclass
from oncedb.datatypes.types import Kind, SqlType
from oncedb.execution.arrays.numbers import checked_rows
from oncedb.execution.kernels.kernel import BLOCK, SLACK, Kernel
from oncedb.execution.kernels.packing import each_element, fields_of
from oncedb.execution.kernels.readers import Reading, Reference
from oncedb.execution.runtime.results import Results
from oncedb.execution.runtime.run import Run
from oncedb.execution.runtime.workers import Worker, for_each
from oncedb.physical.values import Value

Segment = tuple[Worker, int, int]  # some rows that a worker wrote: first and end

_DATA, _VALID, _BYTES, _BYTE_CAPACITY = range(4)
_MANY_ROWS = 1 << 16
_BOLDEST_GROWTH = 128
_COPIED_BY_ONE_THREAD = 1 << 20  # bytes


@dataclass(frozen=True)
class _Column:
    type: SqlType
    dtype: np.dtype[Any]  # of the values, codes or offsets
    nullable: bool
    cell: int
    bounds: tuple[int, int] | None = None
    entries: Value[Entries] | None = None
    distinct: bool = False
    is_text: bool = False
    members: Writer | None = None


@dataclass(frozen=True, eq=False)
class Members:
    """A list or struct, as the code that appends its fields as one row, or a row for each element."""

    type: SqlType
    valid: Bool
    write: Callable[[Writer], None]
    are_alike: bool = True  # one point in the code appends them all. If not, their type decides their shape


class Writer:
    def __init__(
        self, kernel: Kernel, count_cell: int | None = None, expected: float = 0, *, shreds: bool = False
    ) -> None:
        """`expected` is about how many rows all threads will write.

        If it `shreds`, the members of computed lists and structs become columns. A column is written at one
        point in the code, whose reading decides its shape; but for members that are not alike.
        """
        self._kernel, self._expected, self._shreds = kernel, expected, shreds
        self.count_cell = kernel.new_cells() if count_cell is None else count_cell
        self._capacity = kernel.new_cells()
        self._of_members = self._by_type = False
        self._planned: dict[int, _Column] = {}

    @property
    def _columns(self) -> list[_Column]:
        return [self._planned[position] for position in range(len(self._planned))]

    @property
    def count(self) -> Int:
        return self._kernel.cell(self.count_cell).load_int(8, 0, MAX_ROWS)

    @count.setter
    def count(self, rows: Int) -> None:
        self._kernel.cell(self.count_cell).store_int(8, rows)

    def reserve(self, more: Int) -> None:
        kernel, rows = self._kernel, self.count + more
        with kernel.when(rows > kernel.cell(self._capacity).load_int(8), rare=True):
            kernel.request(self._grow, rows)

    def append(self, readings: Sequence[Reading | Members]) -> None:
        self.reserve(self._kernel.int(1))
        self.write(row := self.count, readings)
        self.count = row + 1

    def write(self, row: Int, readings: Sequence[Reading | Members], positions: Sequence[int] = ()) -> None:
        """To all columns, or those at `positions`. Rows are written in order."""
        kernel = self._kernel
        for position, reading in zip(
            positions or range(len(readings)), map(self._in_form, readings), strict=True
        ):
            if not (self._by_type and position in self._planned):
                self._planned[position] = self._plan(reading)
            column = self._planned[position]
            values = Buffer(
                kernel.cell(column.cell + _DATA).load_pointer(), column.dtype.itemsize, 0, MAX_COUNT
            )
            if isinstance(reading, Members):
                assert column.members
                reading.write(column.members)
                values[row + 1] = column.members.count
            elif isinstance(reading, Reference):
                values[row] = reading.safe_position()
            elif isinstance(data := reading.or_zero(), Bytes):
                self._write_text(column, values, row, data)
            elif isinstance(data, Float):
                values.address(row).store(cells.as_member(data) if self._of_members else data)
            else:
                values[row] = data.to_int() if isinstance(data, Bool) else data
            if column.nullable:
                Buffer(kernel.cell(column.cell + _VALID).load_pointer(), 1)[row] = reading.valid.to_int()

    def _in_form(self, reading: Reading | Members) -> Reading | Members:
        """A member that is nested is copied, since picking it out later would cost more."""
        if isinstance(reading, Members):
            return reading
        if isinstance(reading, Reference):
            if self._of_members and reading.has_members(self._kernel):
                return members_of(self._kernel, reading)
            if not self._by_type and not (self._of_members and reading.type.is_nested):
                return reading
            reading = reading.fetch(self._kernel)
        if self._shreds and reading.type.has_child_columns:
            return Members(reading.type, reading.valid, partial(_unpack_members, reading))
        return reading

    def _plan(self, reading: Reading | Members) -> _Column:
        type, cell = reading.type, self._kernel.new_cells(4)
        nullable = self._by_type or reading.valid.constant is not True
        if isinstance(reading, Members):
            members = Writer(self._kernel, expected=self._expected, shreds=True)
            members._of_members, members._by_type = True, self._by_type or not reading.are_alike
            return _Column(type, np.dtype(np.int32), nullable, cell, members=members)
        if isinstance(reading, Reference):
            dtype = integer_dtype(0, min(reading.position.high, MAX_ROWS))
            return _Column(type, dtype, nullable, cell, entries=reading.entries, distinct=reading.distinct)
        data = reading.data
        if isinstance(data, Bytes):
            return _Column(type, np.dtype(np.int64), nullable, cell, is_text=True)
        if isinstance(data, Float):
            return _Column(type, np.dtype(f"f{data.bits // 8}"), nullable, cell)
        bounds = (0, 1) if isinstance(data, Bool) else type.bounds
        if isinstance(data, Int) and not self._by_type:
            bounds = max(data.low, bounds[0]), min(data.high, bounds[1])
        return _Column(type, integer_dtype(*bounds), nullable, cell, bounds)

    def _write_text(self, column: _Column, offsets: Buffer, row: Int, text: Bytes) -> None:
        kernel, start = self._kernel, offsets[row]
        end = start + text.length

        def grow(worker: Worker, size: int) -> None:
            _resize(worker, column.cell + _BYTES, 2 * size, np.dtype(np.uint8))
            worker.frame[column.cell + _BYTE_CAPACITY] = 2 * size

        with kernel.when(end > kernel.cell(column.cell + _BYTE_CAPACITY).load_int(8), rare=True):
            kernel.request(grow, end)
        text.copy_to(kernel.cell(column.cell + _BYTES).load_pointer() + start)
        offsets[row + 1] = end

    def _grow(self, worker: Worker, rows: int) -> None:
        checked_rows(rows)
        first = not worker.frame[self._capacity]
        capacity = (
            max(rows * 4, BLOCK + SLACK) if rows < _MANY_ROWS else self._large_capacity(worker.run, rows)
        )
        for column in self._columns:
            _resize(worker, column.cell + _DATA, capacity + 1, column.dtype)
            if column.nullable:
                _resize(worker, column.cell + _VALID, capacity, np.dtype(np.uint8))
            if (column.is_text or column.members) and first:
                worker.held[column.cell + _DATA][0] = 0
            if column.is_text and first:
                _resize(worker, column.cell + _BYTES, 4096, np.dtype(np.uint8))
                worker.frame[column.cell + _BYTE_CAPACITY] = 4096
        worker.frame[self._capacity] = capacity

    def _large_capacity(self, run: Run, rows: int) -> int:
        """Pages that are never written cost nothing, so where there is room it asks for too many."""
        likely = min(int(1.5 * self._expected / run.resources.threads), _BOLDEST_GROWTH * rows)
        size = likely * sum(column.dtype.itemsize + 1 for column in self._columns)
        is_cheap = size * run.resources.threads <= run.memory.piece
        return min(max(2 * rows, likely * is_cheap), MAX_ROWS)

    def vectors(self, run: Run, results: Results, segments: Sequence[Segment]) -> tuple[Vector, ...]:
        """The segments, none of them empty, end to end."""
        return tuple(_assemble(run, results, column, segments) for column in self._columns)


def _unpack_members(value: SqlValue, writer: Writer) -> None:
    if value.type.kind is Kind.STRUCT:
        writer.append(list(fields_of(value)))
        return
    with each_element(value) as element:
        writer.append([element])


def members_of(kernel: Kernel, whole: Reference) -> Members:
    """A copy of those of a value that `has_members`."""
    return Members(whole.type, whole.valid, partial(_copy_members, kernel, whole))


def _copy_members(kernel: Kernel, whole: Reference, writer: Writer) -> None:
    reader, position = whole.reader(kernel), whole.safe_position()
    if whole.type.kind is Kind.STRUCT:
        fields = (reader.member(at).read(position) for at in range(len(whole.type.members)))
        writer.append([field.only_if(whole.valid) for field in fields])
        return
    first, count = reader.span(position)
    count = kernel.select(whole.valid, count, kernel.int(0))
    writer.reserve(count)
    start = writer.count
    with kernel.count(0, count) as at:
        writer.write(start + at, [reader.member().read((first + at).within(0, MAX_ROWS))])
    writer.count = start + count
    kernel.spend(count)


def _resize(worker: Worker, cell: int, count: int, dtype: np.dtype[Any]) -> None:
    larger = worker.run.memory.spillable(count, dtype)
    if (old := worker.held.get(cell)) is not None:
        larger[: len(old)] = old
    worker.point(cell, larger)


def _join(run: Run, parts: Sequence[Array], dtype: np.dtype[Any]) -> Array:
    if len(parts) == 1:
        return parts[0]
    whole = run.memory.spillable(sum(map(len, parts)), dtype)
    if whole.nbytes <= _COPIED_BY_ONE_THREAD:
        return np.concatenate(parts, out=whole) if parts else whole
    ends = list(itertools.accumulate(map(len, parts)))

    def copy(at: int) -> None:
        whole[ends[at] - len(parts[at]) : ends[at]] = parts[at]

    for_each(run, len(parts), copy)
    return whole


def _offsets(run: Run, parts: Sequence[Array], column: _Column) -> Array:
    offsets, row = run.memory.spillable(sum(map(len, parts)) - len(parts) + 1, column.dtype), 0
    offsets[0] = 0
    for part in parts:
        np.add(part[1:], offsets[row] - part[0], out=offsets[row + 1 : row + len(part)])
        row += len(part) - 1
    return offsets


def _assemble(run: Run, results: Results, column: _Column, segments: Sequence[Segment]) -> Vector:
    def slices(cell: int, extra: int = 0) -> list[Array]:
        return [worker.held[column.cell + cell][first : end + extra] for worker, first, end in segments]

    valid = _join(run, slices(_VALID), np.dtype(np.uint8)) if column.nullable else None
    if column.is_text or column.members:
        bounds = slices(_DATA, 1)
        spans = [(worker, int(o[0]), int(o[-1])) for (worker, *_), o in zip(segments, bounds, strict=True)]
        if not column.members:
            pieces = [worker.held[column.cell + _BYTES][first:end] for worker, first, end in spans]
            return Text(
                column.type, _offsets(run, bounds, column), _join(run, pieces, np.dtype(np.uint8)), valid
            )
        checked_rows(sum(end - first for _, first, end in spans))
        members = column.members.vectors(run, results, [span for span in spans if span[1] < span[2]])
        if column.type.kind is Kind.STRUCT:
            return Structs(column.type, members, valid)
        return Lists(column.type, _offsets(run, bounds, column), members[0], valid)
    data = _join(run, slices(_DATA), column.dtype)
    if column.entries:
        if not len(entries := results[column.entries]):
            entries = blank_entries(column.type)
        return Coded(column.type, data, entries, valid, column.distinct)
    return Flat(column.type, data, valid, column.bounds)

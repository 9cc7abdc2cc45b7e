"""Reading a vector from generated code: one way per encoding."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from oncedb.caching import cached_property
from oncedb.codegen import Bool, Buffer, Bytes, Int, ScalarOnly, SqlValue, simd
from oncedb.codegen.text import MAX_LENGTH
from oncedb.columns.arrow import piece_layout
from oncedb.columns.symbols import LONGEST, Symbols
from oncedb.columns.vectors import (
    MAX_ROWS,
    Coded,
    Compressed,
    Entries,
    Layout,
    Lists,
    Packed,
    Patched,
    Structs,
    Text,
    Vector,
)
from oncedb.data_classes import dataclass
from oncedb.datatypes.types import Form, SqlType
from oncedb.execution.kernels.decompression import expand
from oncedb.execution.kernels.kernel import Arena, Kernel
from oncedb.execution.kernels.packing import Packer
from oncedb.physical.values import Value

AnyVector = Vector | Packed
_ARGUMENTS = 4  # the length of a vector's `arguments`


@dataclass(frozen=True, eq=False)
class Lanes:
    """The `simd.LANES` rows from `first` on. Those past the vector's end read its padding."""

    first: Int


@dataclass(eq=False)
class Reference:
    """A string, list or struct as a position in a vector that outlives the run. Its bytes are read late."""

    type: SqlType
    position: Int
    valid: Bool
    entries: Value[Entries]
    distinct: bool  # equal strings have equal positions

    def only_if(self, condition: Bool) -> Reference:
        return Reference(self.type, self.position, self.valid & condition, self.entries, self.distinct)

    def safe_position(self) -> Int:
        return self.valid.code.select(self.valid, self.position, self.valid.code.int(0))

    def reader(self, kernel: Kernel) -> Reader:
        return Reader.of(kernel, self.entries, self.type)

    def is_compressed(self, kernel: Kernel) -> bool:
        return self.reader(kernel).base.layout.encoding is Compressed

    def is_lasting(self, kernel: Kernel) -> bool:
        return self.reader(kernel).base.layout.encoding is Text

    def has_members(self, kernel: Kernel) -> bool:
        """Whether they are columns of their own."""
        return self.reader(kernel).layout.encoding in (Lists, Structs)

    @contextmanager
    def elements(self, kernel: Kernel) -> Iterator[Reading]:
        """A loop over those of a list that `has_members`. A NULL has none."""
        reader = self.reader(kernel)
        first, count = reader.span(self.safe_position())
        with kernel.count(first, kernel.select(self.valid, first + count, first).within(0, MAX_ROWS)) as at:
            yield reader.member().read(at)

    def fetch(self, kernel: Kernel) -> SqlValue:
        """Unless it `is_lasting`, the bytes last only until this code runs again."""
        text = self.reader(kernel).text(self.safe_position())
        return SqlValue(
            self.type, Bytes(text.start, kernel.select(self.valid, text.length, kernel.int(0))), self.valid
        )


@dataclass(eq=False)
class InPiece(Reference):
    """A list or struct of a streamed table. Its vector is fleeting, so it is only for reading members."""

    piece: Reader

    def only_if(self, condition: Bool) -> Reference:
        return replace(self, valid=self.valid & condition)

    def reader(self, kernel: Kernel) -> Reader:
        return self.piece


Reading = SqlValue | Reference


class Reader:
    def __init__(
        self, kernel: Kernel, type: SqlType, layout: Layout, cell: int, source: Value[AnyVector] | None
    ) -> None:
        """The cells from `cell` on hold a vector's `arguments`. Without a `source` the vector is fleeting."""
        self._kernel, self._type, self.layout, self._source = kernel, type, layout, source
        self._cell, self._path = cell, tuple[int, ...]()
        self._data = kernel.cell(cell + 1).load_pointer()
        if layout.nullable and layout.encoding is not Packed:
            self._valid = Buffer(kernel.cell(cell + 2).load_pointer(), 1, 0, 1)
        if layout.encoding is Packed:
            self._limit = kernel.cell(cell + 3).load_int(8, 0, layout.high)
        elif layout.encoding in (Text, Compressed):
            self._bytes = kernel.cell(cell + 3).load_pointer()
        elif layout.encoding is Coded:
            assert source
            self._entries = source.attr("entries")

    @cached_property
    def _rows(self) -> Int:
        with self._kernel.once():
            return self._kernel.cell(self._cell).load_int(8, 0, MAX_ROWS)

    @property
    def base(self) -> Reader:
        """Of patched text, that of the text before the patch. Otherwise this one."""
        return self._part("base") if self.layout.encoding is Patched else self

    def _part(self, name: str) -> Reader:
        assert self._source
        return Reader.of(self._kernel, self._source.attr(name), self._type)

    def newer(self, row: Int) -> Int:
        """Where a patch has its value, plus one; or 0."""
        is_patched = self.layout.encoding is Patched
        return Buffer(self._data, 4, 0, MAX_ROWS)[row] if is_patched else self._kernel.int(0)

    @staticmethod
    def of(kernel: Kernel, vector: Value[AnyVector], type: SqlType) -> Reader:
        if (vector, type) not in kernel.memo:
            layout = kernel.assume(vector.attr("layout"))
            cell = kernel.words(vector.map(arguments_of), _ARGUMENTS)
            with kernel.once():
                kernel.memo[vector, type] = Reader(kernel, type, layout, cell, vector)
        reader: Reader = kernel.memo[vector, type]
        return reader

    @staticmethod
    def of_piece(kernel: Kernel, path: tuple[int, ...], type: SqlType, layout: Layout) -> Reader:
        """A column, or a member of one, of whichever piece of a streamed table the kernel is called with."""
        if path not in kernel.signature.piece_cells:
            kernel.signature.piece_cells[path] = kernel.new_cells(_ARGUMENTS)
        with kernel.once():
            reader = Reader(kernel, type, layout, kernel.signature.piece_cells[path], None)
        reader._path = path
        return reader

    def is_present(self, row: Int | Lanes) -> Bool:
        return _element(self._valid, row) > 0 if self.layout.nullable else self._kernel.bool(True)

    def read(self, row: Int | Lanes) -> Reading:
        kernel, layout, type = self._kernel, self.layout, self._type
        if isinstance(row, Int) and row.lanes > 1:
            kernel.gathers += 1
            row = simd.at_most(row, self._rows)
        if layout.encoding is Packed:
            if isinstance(row, Lanes):
                number = simd.unpack_lanes(self._data, layout.width, row.first)
            else:
                number = simd.unpack(self._data, layout.width, row)
            return SqlValue(type, number, number < self._limit if layout.nullable else kernel.bool(True))
        valid = self.is_present(row)
        if layout.encoding in (Text, Compressed, Patched, Lists, Structs):
            if self._source is None:
                return SqlValue(type, self.text(row), valid)
            position = simd.ramp(row.first, simd.LANES) if isinstance(row, Lanes) else row
            return Reference(type, position, valid, self._source, False)  # type: ignore[arg-type]
        if type.form is Form.FLOAT:
            if isinstance(row, Lanes):
                return SqlValue(
                    type, (self._data + row.first * layout.width).load_float(layout.width, simd.LANES), valid
                )
            return SqlValue(type, self._data.plus(row, layout.width).load_float(layout.width), valid)
        number = _element(Buffer(self._data, layout.width, layout.low, layout.high), row)
        if layout.encoding is Coded:
            return Reference(type, number, valid, self._entries, layout.distinct)
        return SqlValue(type, number > 0 if type.form is Form.BOOL else number, valid)

    def prefetch(self, row: Int) -> None:
        """Its value, code or offset."""
        offset = row * self.layout.width
        (self._data + (offset >> 3 if self.layout.encoding is Packed else offset)).prefetch()

    def member(self, position: int = 0) -> Reader:
        """Of the structs' field, or of the lists' elements."""
        type = self._type.members[position][1]
        if self._source is None:
            return Reader.of_piece(self._kernel, (*self._path, position), type, piece_layout(type, True))
        return Reader.of(self._kernel, self._source.attr("members").item(position), type)

    def span(self, row: Int) -> tuple[Int, Int]:
        """A list's first element, and their number."""
        offsets = Buffer(self._data, self.layout.width, 0, MAX_ROWS)
        return (first := offsets[row]), (offsets[row + 1] - first).within(0, MAX_ROWS)

    def _packed(self, row: Int) -> Bytes:
        """The row that this code packed last is not packed again, since a join may repeat a long list."""
        kernel, packer = self._kernel, Packer(self._kernel)
        latest = kernel.cell(kernel.new_cells())  # plus one
        with kernel.when(~latest.load_int(8).equals(row + 1) | kernel.bool(self._source is None)):
            latest.store_int(8, row + 1)
            packer.clear()
            with kernel.when(row < self._rows):
                self.pack_members(packer, row)
        return packer.written

    def pack_members(self, packer: Packer, row: Int) -> None:
        if self.layout.encoding is Structs:
            for position in range(len(self._type.members)):
                pack(self._kernel, packer, self.member(position).read(row))
            return
        first, count = self.span(row)
        with self._kernel.count(first, (first + count).within(0, MAX_ROWS)) as element:
            pack(self._kernel, packer, self.member().read(element))
        self._kernel.spend(count)

    def text(self, row: Int | Lanes) -> Bytes:
        if self.layout.encoding in (Lists, Structs, Patched):
            if isinstance(row, Lanes) or row.lanes > 1:
                raise ScalarOnly
            return self._patched(row) if self.layout.encoding is Patched else self._packed(row)
        kernel, source, stored = self._kernel, self._source, self.stored_text(row)
        if self.layout.encoding is Text:
            return stored
        assert source
        room = Arena(kernel)
        room.rewind()
        target = room.take(stored.length * LONGEST)
        return Bytes(target, expand(stored, kernel.pointer(source.attr("symbols.table")), target))

    def _patched(self, row: Int) -> Bytes:
        base, values, found = self.base, self._part("values"), self._kernel.junction()
        with self._kernel.when((newer := self.newer(row)) > 0, rare=True):
            found.arrive(values.text((newer - 1).within(0, MAX_ROWS)))
        return found.finish(base.text(row))

    def stored_text(self, row: Int | Lanes) -> Bytes:
        if isinstance(row, Lanes) or row.lanes > 1:
            raise ScalarOnly
        offsets = Buffer(self._data, self.layout.width, 0, min(2**46, (1 << 8 * self.layout.width - 1) - 1))
        start = offsets[row]
        return Bytes(self._bytes + start, (offsets[row + 1] - start).within(0, MAX_LENGTH))


def pack(kernel: Kernel, packer: Packer, member: Reading) -> None:
    if isinstance(member, Reference) and member.has_members(kernel):
        with packer.member(member.valid):
            member.reader(kernel).pack_members(packer, member.position)
    else:
        packer.cell(fetched(kernel, member))


def _element(buffer: Buffer, row: Int | Lanes) -> Int:
    return buffer.consecutive(row.first, simd.LANES) if isinstance(row, Lanes) else buffer[row]


def arguments_of(vector: AnyVector) -> Sequence[int]:
    """A fact even of a constant, so that the run holds the vector whose addresses these are."""
    return vector.arguments


def symbols_of(vector: AnyVector) -> Symbols:
    assert isinstance(vector, Compressed)
    return vector.symbols


def fetched(kernel: Kernel, reading: Reading) -> SqlValue:
    return reading.fetch(kernel) if isinstance(reading, Reference) else reading

"""Writing the bytes of a list or struct from its members, and reading members from such bytes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from oncedb.codegen import Bool, Bytes, Int, Pointer, SqlValue, Variable, cells
from oncedb.codegen.code import MAX_COUNT
from oncedb.codegen.text import MAX_LENGTH
from oncedb.columns.nested import CLOSE, NULL, OPEN, flat_length
from oncedb.errors import OutOfRangeError
from oncedb.execution.kernels.kernel import Kernel
from oncedb.execution.runtime.workers import Worker

_FIRST_BYTES = 1024


class Packer:
    """Bytes in a thread's own room, which grows. They last until it is cleared, which comes first."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel, self._start, self._capacity = kernel, kernel.new_cells(), kernel.new_cells()
        self._size = Variable(kernel.cell(kernel.new_cells()), Int(kernel, "", 0, MAX_COUNT))

    @property
    def written(self) -> Bytes:
        return Bytes(self._kernel.cell(self._start).load_pointer(), self._size.value.within(0, MAX_LENGTH))

    def clear(self) -> None:
        self._size.value = self._kernel.int(0)
        self._reserve(0)

    def text(self, text: Bytes) -> None:
        """As it is."""
        text.copy_to(self._reserve(text.length))
        self._size.value += text.length

    def cell(self, value: SqlValue) -> None:
        kernel, text = self._kernel, value.data
        if not isinstance(text, Bytes):
            self._size.value += cells.write_flat(value, self._reserve(flat_length(value.type)))
            return
        with self.member(value.valid):
            if value.type.is_nested:
                self.text(text)
                return
            with kernel.choice(cells.has_marks(text)) as (unusual, plain):
                with unusual:
                    self._size.value += cells.escaped(text, self._reserve(text.length * 2))
                with plain:
                    self.text(text)

    @contextmanager
    def member(self, valid: Bool) -> Iterator[None]:
        """The body writes the payload, and is skipped for NULL."""
        kernel = self._kernel
        self._mark(kernel.select(valid, kernel.int(OPEN), kernel.int(NULL)))
        with kernel.when(valid):
            yield
            self._mark(kernel.int(CLOSE))

    def _mark(self, mark: Int) -> None:
        self._reserve(1).store_int(1, mark)
        self._size.value += 1

    def _reserve(self, more: Int | int) -> Pointer:
        """The room's padding takes what is written past that."""
        kernel, size = self._kernel, self._size.value
        with kernel.when(size + more >= kernel.cell(self._capacity).load_int(8, 0, MAX_COUNT), rare=True):
            kernel.request(self._grow, size + more)
        return kernel.cell(self._start).load_pointer() + size

    def _grow(self, worker: Worker, size: int) -> None:
        if size >= MAX_LENGTH:
            raise OutOfRangeError("a list, struct or text would take more than 2 GB")
        capacity = min(max(2 * size, _FIRST_BYTES), MAX_LENGTH)
        larger = worker.run.memory.spillable(capacity, np.uint8)
        if (old := worker.held.get(self._start)) is not None:
            larger[: len(old)] = old
        worker.point(self._start, larger)
        worker.frame[self._capacity] = capacity


@contextmanager
def each_element(lists: SqlValue) -> Iterator[SqlValue]:
    """A NULL has none."""
    data = lists.or_zero()
    assert isinstance(data, Bytes)
    with cells.each_cell(data, lists.type.element) as cell:
        yield cells.read(cell, lists.type.element)


def fields_of(struct: SqlValue) -> Iterator[SqlValue]:
    """Those of a NULL are NULL."""
    code, rest = struct.code, struct.data
    assert isinstance(rest, Bytes)
    is_there = struct.valid & (rest.length > 0)
    rest = code.select(is_there, rest, code.text(bytes([NULL]) * len(struct.type.members)))
    for _, type in struct.type.members:
        cell = cells.first_cell(rest, type)
        rest = rest.slice(cell.length)
        yield cells.read(cell, type)

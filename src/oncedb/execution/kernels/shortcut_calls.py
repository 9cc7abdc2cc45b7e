"""Batch functions whose plain rows the kernel computes itself, so that most batches need no Python."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from oncedb import functions
from oncedb.codegen import Bytes, Int, Pointer, SqlValue, all_valid, merge
from oncedb.codegen.sqlvalue import Data
from oncedb.codegen.text import MAX_LENGTH
from oncedb.columns.vectors import MAX_ROWS, Array
from oncedb.datatypes.types import VARCHAR, Form, Kind
from oncedb.execution.arrays.numbers import checked_rows
from oncedb.execution.kernels.kernel import BLOCK, SLACK, Arena, Kernel
from oncedb.execution.runtime.memory import WORKSPACE
from oncedb.execution.runtime.workers import Worker
from oncedb.functions.shortcuts import LONGEST_TEXT, SHORTCUTS, Attempt, NoShortcut
from oncedb.loading import loading
from oncedb.physical.values import Constant
from oncedb.plan.expressions import Call, Literal, Parameter

# A row's slot has 16 bytes for a value, and then one of these or its position among the rows for Python.
_COMPUTED, _NULL = -1, -2
_OUTCOME, _SLOT_BYTES = 16, 24
_SLOTS = BLOCK + 2 * SLACK
_POOLED = 1 << 14  # rows whose random bytes are fetched at once
# Bytes, past which a batch's rows go to Python. An arena reuses only its last chunk, which must hold a batch.
_MOST_ROOM = 1 << 23


def has_shortcut(call: Call) -> bool:
    """None reads a moment in a zone other than UTC, or spells one that is a member."""
    if call.name in ("cast", "strftime") and call.type == VARCHAR and call.args[0].type.zone:
        return True
    return call.name in SHORTCUTS and all(each.type == each.type.in_zone("") for each in (call, *call.args))


class Slots:
    """What a shortcut made of each row of a batch. It lasts until a row of the next is attempted."""

    def __init__(self, kernel: Kernel, call: Call, *, grows: bool) -> None:
        self._kernel, self._call, self._grows = kernel, call, grows
        self._room, self._room_cell = kernel.local_array(
            Constant(_SLOTS), np.uint8, WORKSPACE, each=_SLOT_BYTES
        )
        self._count_cell, self._taken_cell, self._more_cell = (kernel.new_cells() for _ in range(3))
        self._texts = Arena(kernel)

    @property
    def count(self) -> Int:
        return self._kernel.cell(self._count_cell).load_int(8, 0, MAX_ROWS)

    @property
    def _start(self) -> Pointer:
        return self._kernel.cell(self._room_cell).load_pointer() if self._grows else self._room

    def _double(self, worker: Worker, count: int) -> None:
        larger = worker.run.memory.spillable(2 * checked_rows(count) * _SLOT_BYTES, np.uint8)
        larger[: count * _SLOT_BYTES] = worker.held[self._room_cell]
        worker.point(self._room_cell, larger)
        worker.frame[self._more_cell] = 2 * count - _SLOTS

    def attempt(self, varying: Sequence[SqlValue], enqueue: Callable[[], Int]) -> Int | None:
        """Fills the next slot and returns its number. `enqueue` leaves the row to Python.

        None, and no code, if the shortcut does not serve this call.
        """
        with suppress(NoShortcut), self._kernel.attempt():
            return self._fill(varying, enqueue)
        return None

    def _fill(self, varying: Sequence[SqlValue], enqueue: Callable[[], Int]) -> Int:
        kernel, call, given = self._kernel, self._call, iter(varying)
        args = [kernel.constant(a) if isinstance(a, Literal | Parameter) else next(given) for a in call.args]
        number = self.count
        if self._grows:
            with kernel.when(
                number >= kernel.cell(self._more_cell).load_int(8, 0, MAX_ROWS) + _SLOTS, rare=True
            ):
                kernel.request(self._double, number)
        kernel.cell(self._count_cell).store_int(8, number + 1)
        slot, done = self._start.plus(number, _SLOT_BYTES), kernel.junction()
        is_strict = functions.is_strict(call)
        if (valid := all_valid(kernel, args if is_strict else ())).constant is False:
            raise NoShortcut
        with kernel.when(~valid):
            done.arrive(kernel.int(_NULL))
        last_room = kernel.variable(self._texts.take(kernel.int(0))) if call.type.form is Form.TEXT else None

        def room(size: Int) -> Pointer:
            attempt.require(size <= _MOST_ROOM - self._taken())
            kernel.cell(self._taken_cell).store_int(8, self._taken() + size)
            start = self._texts.take(size)
            if last_room:
                last_room.value = start
            return start

        with kernel.loop() as trying:
            attempt = Attempt(
                kernel,
                call,
                number,
                trying.exit,
                room,
                kernel.pointer,
                self._workspace,
                self._shared_workspace,
                self._entropy,
                self._seed,
            )
            args = [_bounded(attempt, arg) for arg in args]
            if lengths := [arg.data.length for arg in args if isinstance(arg.data, Bytes)]:
                kernel.spend(sum(lengths, kernel.int(0)))
            result = SHORTCUTS[call.name](attempt, *(arg.data if is_strict else arg for arg in args))
            value = result if isinstance(result, SqlValue) else SqlValue.of(call.type, result)
            value.spill(slot)
            if isinstance(value.data, Bytes):
                self._give_back(value.data.start + value.data.length)
            done.arrive(kernel.select(value.valid, kernel.int(_COMPUTED), kernel.int(_NULL)))
        if last_room:
            self._give_back(last_room.value)
        outcome = done.finish(enqueue())
        (slot + _OUTCOME).store_int(8, outcome)
        return number

    def _taken(self) -> Int:
        return self._kernel.cell(self._taken_cell).load_int(8, 0, _MOST_ROOM)

    def _give_back(self, unused: Pointer) -> None:
        spare = self._texts.take(self._kernel.int(0)).word() - unused.word()
        self._kernel.cell(self._taken_cell).store(self._taken().word() - spare)
        self._texts.give_back(unused)

    def end_batch(self) -> None:
        for cell in (self._count_cell, self._taken_cell):
            self._kernel.cell(cell).store(self._kernel.word(0))
        self._texts.rewind()

    def result(self, number: Int, from_python: Callable[[Int], SqlValue]) -> SqlValue:
        kernel, slot = self._kernel, self._start.plus(number, _SLOT_BYTES)
        outcome, done = (slot + _OUTCOME).load_int(8, _NULL, MAX_ROWS), kernel.junction()
        with kernel.when(outcome.equals(_COMPUTED)):
            done.arrive(self._read(slot), kernel.bool(True))
        with kernel.when(outcome.equals(_NULL)):
            null = SqlValue.null(kernel, self._call.type)
            done.arrive(null.data, null.valid)
        return merge(done, from_python(outcome.within(0, MAX_ROWS)))

    def _read(self, slot: Pointer) -> Data:
        type = self._call.type
        if type.form is Form.TEXT:
            return Bytes(slot.load_pointer(), (slot + 8).load_int(8, 0, MAX_LENGTH))
        if type.form is Form.FLOAT:
            return slot.load_float(8).resize(32 if type.kind is Kind.FLOAT else 64)
        number = slot.load_int(8 if type.bounds[1] < 2**63 else 16, *type.bounds)
        return number > 0 if type.form is Form.BOOL else number

    def _workspace(self, size: int) -> Pointer:
        return self._kernel.local_array(Constant(size), np.uint8, WORKSPACE, zeroed=True)[0]

    def _shared_workspace(self, key: object, size: int) -> Pointer:
        kernel = self._kernel
        if key not in kernel.memo:
            kernel.memo[key] = kernel.local_array(Constant(size), np.uint8, WORKSPACE, zeroed=True)[1]
        return kernel.cell(kernel.memo[key]).load_pointer()

    def _entropy(self) -> Pointer:
        kernel, pool_cell = self._kernel, self._kernel.new_cells(2)
        left = kernel.cell(pool_cell + 1)

        def refill(worker: Worker, amount: int) -> None:
            worker.point(pool_cell, np.frombuffer(_secure_bytes(16 * _POOLED), np.uint8))
            worker.frame[pool_cell + 1] = _POOLED

        with kernel.when(left.load_word().equals(0), rare=True):
            kernel.request(refill)
        left.store_int(8, place := left.load_int(8, 1, _POOLED) - 1)
        return kernel.cell(pool_cell).load_pointer().plus(place, 16)

    def _seed(self) -> Pointer:
        return self._kernel.local(_random_word)


def _secure_bytes(count: int) -> bytes:
    """OpenSSL's generator, which the system's seeds, is several times as quick as that."""
    try:
        with loading():
            from ssl import RAND_bytes
    except ImportError:
        return os.urandom(count)
    return RAND_bytes(count)


def _random_word(worker: Worker) -> Array:
    return np.frombuffer(os.urandom(8), np.uint64).copy()


def _bounded(attempt: Attempt, arg: SqlValue) -> SqlValue:
    if not isinstance(text := arg.data, Bytes):
        return arg
    return replace(arg, data=Bytes(text.start, attempt.require_within(text.length, 0, LONGEST_TEXT)))

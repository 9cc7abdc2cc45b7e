"""Recursive queries. The step is lowered once; each round forgets just what depends on the round before."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NoReturn

import numpy as np

from oncedb.codegen import Int
from oncedb.errors import InternalError
from oncedb.execution.kernel import Getter, Kernel
from oncedb.execution.pipeline import Stream
from oncedb.execution.readers import Reader
from oncedb.execution.revisions import Revise, revising
from oncedb.execution.run import Late, Run
from oncedb.execution.scope import vector_of
from oncedb.execution.sweeps import sweep
from oncedb.execution.windows.arrangement import fetched
from oncedb.execution.writers import checked_rows
from oncedb.plan import integers
from oncedb.plan.gathering import take, to_text
from oncedb.plan.nodes import Filter, PreviousRound, Recursive
from oncedb.plan.types import Form, SqlType
from oncedb.plan.vectors import MAX_ROWS, Array, Flat, Relation, Text, Vector, allocate

if TYPE_CHECKING:
    from oncedb.execution.lowering import Lowering


def lower_recursive(lowering: Lowering, node: Recursive) -> Stream:
    types = [column.type for column in node.outputs]
    previous = _previous_round(lowering, node.id)
    start, step = (lowering.relation(*branch) for branch in zip(node.inputs, node.sources, strict=True))
    seen = _Seen(types) if node.distinct else None
    wanted = previous
    if node.wanted:
        added = PreviousRound(node.id, tuple((column, k) for k, column in enumerate(node.outputs)), node.name)
        wanted = lowering.relation(Filter(added, node.wanted), [])

    def compute(run: Run) -> Relation:
        rows, found = _Rows(run, types), 0
        candidates = start(run)
        with revising(run) as revise:
            while candidates.rows:
                first = rows.count
                rows.append(candidates)
                if seen:
                    seen.drop_repeats(run, rows, candidates, revise)
                if rows.count == first:
                    break
                revise(previous, rows.since(first))
                if node.enough is not None and (found := found + wanted(run).rows) >= node.enough:
                    break
                candidates = step(run)
        return rows.since(0)

    return lowering.over(Late(compute), node.outputs, node.name or "recursion")


def lower_previous_round(lowering: Lowering, node: PreviousRound) -> Stream:
    def picked(rows: Relation) -> Relation:
        return Relation(tuple(rows.vectors[position] for _, position in node.slots), rows.rows)

    return lowering.over(
        _previous_round(lowering, node.id).map(picked), [column for column, _ in node.slots], "previous round"
    )


def _previous_round(lowering: Lowering, id: int) -> Late[Relation]:
    return lowering.rounds.setdefault(id, Late(_not_given))


def _not_given(run: Run) -> NoReturn:
    raise InternalError("a round of a recursion was read outside it")


class _Rows:
    """All the rows so far. Every column has its type's widest layout, so each round runs the same code."""

    def __init__(self, run: Run, types: Sequence[SqlType]) -> None:
        self._run, self._types, self.count = run, types, 0
        self._valid = [allocate(0, np.uint8) for _ in types]
        self._bytes = [allocate(0, np.uint8) for _ in types]
        self._values = [  # or offsets
            allocate(1, np.int64 if type.form is Form.TEXT else integers.flat_dtype(type), zeroed=True)
            for type in types
        ]
        self.table = allocate(0, np.int32)  # for `_Seen`

    def append(self, rows: Relation) -> None:
        first, end = self.count, checked_rows(self.count + rows.rows)
        for k, vector in enumerate(rows.vectors):
            self._room(self._valid, k, end)[first:end] = 1 if vector.valid is None else vector.valid
            values = self._room(self._values, k, end + 1)
            if isinstance(vector, Flat):
                integers.assign(values[first:end], vector.data)
            else:
                offsets = (text := to_text(vector)).offsets
                values[first + 1 : end + 1] = offsets[1:] + (values[first] - offsets[0])
                self._room(self._bytes, k, int(values[end]))[values[first] : values[end]] = text.data[
                    offsets[0] : offsets[-1]
                ]
        self.count = end

    def _room(self, arrays: list[Array], k: int, size: int) -> Array:
        if size > len(old := arrays[k]):
            arrays[k] = self._run.memory.allocate(2 * size, old.dtype)
            arrays[k][: len(old)] = old
        return arrays[k]

    def since(self, first: int) -> Relation:
        end = self.count
        vectors: list[Vector] = [
            Text(type, values[first : end + 1], data, valid[first:end])
            if type.form is Form.TEXT
            else Flat(type, values[first:end], valid[first:end])
            for type, values, data, valid in zip(
                self._types, self._values, self._bytes, self._valid, strict=True
            )
        ]
        return Relation(tuple(vectors), end - first)


@dataclass(frozen=True)
class _Insertion:
    rows: Relation
    first: int  # the rows from here on are not in the table yet
    table: Array  # row numbers plus 1, by hash
    slots: Array  # where each of those rows was put, or -1 if it is a repeat


class _Seen:
    """The hash set behind UNION."""

    def __init__(self, types: Sequence[SqlType]) -> None:
        self._types = types
        self._task: Late[_Insertion] = Late(_not_given)
        count = self._task.map(lambda task: len(task.slots))
        self._slots = sweep("recursive union", count, self._insert, parallel=False)

    def drop_repeats(self, run: Run, rows: _Rows, added: Relation, revise: Revise) -> None:
        """`added` has just been appended to `rows`; only its new rows stay."""
        old = first = rows.count - added.rows
        if 2 * rows.count > len(rows.table):
            rows.table, first = (
                run.memory.allocate(min(4 << rows.count.bit_length(), 2**31), np.int32, zeroed=True),
                0,
            )
        revise(
            self._task, _Insertion(rows.since(0), first, rows.table, allocate(rows.count - first, np.int32))
        )
        slots = self._slots(run)[old - first :]
        if len(kept := np.flatnonzero(slots >= 0)) < added.rows:
            rows.count = old
            rows.append(Relation(tuple(take(vector, kept) for vector in added.vectors), len(kept)))
            rows.table[slots[kept]] = np.arange(old, rows.count) + 1

    def _insert(self, kernel: Kernel, index: Int) -> Getter[Array]:
        task, relation = self._task, self._task.map(lambda task: task.rows)
        row = (kernel.integer(lambda run: task(run).first) + index).within(0, MAX_ROWS)
        readers = [Reader.of(kernel, vector_of(relation, k), type) for k, type in enumerate(self._types)]
        table, slots = (
            kernel.row_numbers(lambda run: task(run).table),
            kernel.row_numbers(lambda run: task(run).slots),
        )
        mask, hash = kernel.integer(lambda run: len(task(run).table) - 1), kernel.word(0)
        for value in (values := [fetched(kernel, reader.read(row)) for reader in readers]):
            hash = value.hash(hash)
        slot, done = kernel.counter((hash >> 32).to_int(0, 2**32) & mask), kernel.junction()
        with kernel.loop() as probe:
            probe.exit_if((other := table[slot.value]).equals(0))
            same = kernel.bool(True)
            for value, reader in zip(values, readers, strict=True):
                same &= value.is_not_distinct(fetched(kernel, reader.read(other - 1)))
            with kernel.when(same):
                done.arrive(kernel.int(-1))
            slot.value = slot.value + 1 & mask
        table[slot.value] = row + 1
        slots[index] = done.finish(slot.value)
        return lambda run: task(run).slots

"""The step of a recursive query is lowered once. Each round works out what depends on the one before."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from oncedb.codegen import Int
from oncedb.columns.gathering import take
from oncedb.columns.vectors import MAX_ROWS, Array, Relation, allocate
from oncedb.data_classes import dataclass
from oncedb.datatypes.types import SqlType
from oncedb.execution.kernels.kernel import Kernel
from oncedb.execution.kernels.readers import Reader, fetched
from oncedb.execution.kernels.scope import vector_of
from oncedb.execution.operators.recursion.rows import Rows
from oncedb.execution.operators.recursion.worklist import FEW_PENDING, Pending, Worklist
from oncedb.execution.runtime.run import Run
from oncedb.execution.structures.parallel_for import parallel_for
from oncedb.functions import has_spellings, key_vector
from oncedb.physical.tasks import Iterate, LoopVariable, Repeat
from oncedb.physical.values import Value, plus
from oncedb.plan.nodes import Recursive


class RecursiveUnion(Repeat[Relation]):
    def __init__(
        self,
        node: Recursive,
        previous: LoopVariable[Relation],
        start: Value[Relation],
        step: Value[Relation],
        wanted: Value[Relation],
        worklist: Worklist | None,
    ) -> None:
        """`wanted` is those of the previous round's rows that count towards the node's `enough`."""
        self._types, self._enough = [column.type for column in node.outputs], node.enough
        self._shows_all = node.shows_all
        self._previous, self._step, self._wanted = previous, step, wanted
        # A column whose equal values can differ in their bytes is compared by a further one.
        self._keyed = [k for k, type in enumerate(self._types) if node.distinct and has_spellings(type)]
        self._width = len(self._types)
        self._types += [self._types[k] for k in self._keyed]
        compared = {k: type for k, type in enumerate(self._types) if k not in self._keyed}
        self._seen = _Seen(compared) if node.distinct else None
        own: list[LoopVariable[Any]] = [previous, *([self._seen.insertion] if self._seen else [])]
        body: list[Value[Any]] = [*([self._seen.slots] if self._seen else []), wanted, step]
        self._worklist = worklist
        if worklist:
            own, body = [*own, worklist.pending], [*body, worklist.taken]
        super().__init__("recursion", (start,), own, body)

    def drive(self, run: Run, iterate: Iterate, arguments: Sequence[Any]) -> Relation:
        rows, found, (candidates,) = Rows(run, self._types), 0, arguments
        while candidates.rows:
            first, keys = rows.count, [key_vector(candidates.vectors[k]) for k in self._keyed]
            rows.append(candidates := Relation((*candidates.vectors, *keys), candidates.rows))
            if self._seen:
                self._seen.drop_repeats(run, rows, candidates, iterate)
            if self._worklist and rows.count - first <= FEW_PENDING:
                first = iterate(run, self._worklist.pending, Pending(rows, first), self._worklist.taken)
            if rows.count == first:
                break
            added = self._without_keys(rows.since(0 if self._shows_all else first))
            if self._enough is not None:
                found += iterate(run, self._previous, added, self._wanted).rows
                if found >= self._enough:
                    break
            run.check()
            candidates = iterate(run, self._previous, added, self._step)
        return self._without_keys(rows.since(0))

    def _without_keys(self, rows: Relation) -> Relation:
        return Relation(rows.vectors[: self._width], rows.rows)


@dataclass(frozen=True)
class _Insertion:
    rows: Relation
    first: int  # the rows from here on are not in the table yet
    table: Array  # row numbers plus 1, by hash
    slots: Array  # where each of those rows was put, or -1 if it is a repeat


class _Seen:
    """The hash set behind UNION."""

    def __init__(self, types: Mapping[int, SqlType]) -> None:
        """`types` are those of the columns to compare, by position."""
        self._types = types
        self.insertion = LoopVariable[_Insertion]("new rows")
        count = self.insertion.attr("slots").map(len)
        self.slots = parallel_for("recursive union", count, self._insert, (), parallel=False)

    def drop_repeats(self, run: Run, rows: Rows, added: Relation, iterate: Iterate) -> None:
        """`added` has just been appended to `rows`; only its new rows stay."""
        old = first = rows.count - added.rows
        if 2 * rows.count > len(rows.table):
            rows.table, first = (
                run.memory.allocate(min(4 << rows.count.bit_length(), 2**31), np.int32, zeroed=True),
                0,
            )
        insertion = _Insertion(rows.since(0), first, rows.table, allocate(rows.count - first, np.int32))
        slots = iterate(run, self.insertion, insertion, self.slots)[old - first :]
        if len(kept := np.flatnonzero(slots >= 0)) < added.rows:
            rows.count = old
            rows.append(Relation(tuple(take(vector, kept) for vector in added.vectors), len(kept)))
            rows.table[slots[kept]] = np.arange(old, rows.count) + 1

    def _insert(self, kernel: Kernel, index: Int) -> Value[Array]:
        task, relation = self.insertion, self.insertion.attr("rows")
        row = (kernel.integer(task.attr("first")) + index).within(0, MAX_ROWS)
        readers = [Reader.of(kernel, vector_of(relation, k), type) for k, type in self._types.items()]
        table = kernel.row_numbers(task.attr("table"))
        slots = kernel.row_numbers(task.attr("slots"))
        mask, hash = kernel.integer(task.attr("table").map(len).map(plus, amount=-1)), kernel.word(0)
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
        return task.attr("slots")

"""Numbering the groups of kept rows, and putting each group's values side by side without a sort."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from oncedb.codegen import Buffer, Int, SqlValue
from oncedb.columns.vectors import MAX_ROWS, Array, Coded, Flat, Relation, integer_dtype
from oncedb.data_classes import dataclass
from oncedb.datatypes.types import INTEGER, SqlType
from oncedb.execution.arrays.numbers import exact_bounds, filled, numbers_vector, positions_of
from oncedb.execution.arrays.pieces import even_spans
from oncedb.execution.kernels.kernel import Kernel
from oncedb.execution.kernels.readers import Reader
from oncedb.execution.runtime.memory import TABLES
from oncedb.execution.runtime.run import RUN, Run
from oncedb.execution.structures.parallel_for import parallel_for
from oncedb.execution.structures.sorted_rows import Runs, SortedRows
from oncedb.physical.tasks import Action, either
from oncedb.physical.values import Fact, Value, plus
from oncedb.plan.expressions import Expr

_FEW_GROUPS = 1024  # there may always be so many numbers, however few are used
LEAST_CHUNK = 50_000  # rows for a thread


@dataclass(frozen=True)
class Numbering:
    """A number below `count` for each row, equal just where the keys are."""

    numbers: Flat
    count: int


def number_groups(relation: Value[Relation], exprs: Sequence[Expr], keys: Sequence[Expr]) -> Value[Numbering]:
    """The relation's vectors hold `exprs`. Keys with few combinations are digits; the rest are sorted."""
    by_sorting = SortedRows(relation, exprs, keys, (), with_peers=False)
    by_digits = Fact(numbered_by_digits, RUN, relation, positions=[exprs.index(key) for key in keys])
    if not by_sorting.order:
        return cast(Value[Numbering], by_digits)
    numbered = Fact(numbered_by_runs, RUN, by_sorting.order, by_sorting.partitions)
    return either(by_digits, cast(Value[Numbering], by_digits), numbered)


def numbered_by_runs(run: Run, order: Array, runs: Runs) -> Numbering:
    numbers = run.memory.spillable(len(order), np.int32)
    for span in even_spans(run, len(order), 16):
        numbers[order[span]] = runs.ids[span]
    return Numbering(numbers_vector(numbers, len(runs.starts)), len(runs.starts))


def numbered_by_digits(run: Run, relation: Relation, positions: Sequence[int]) -> Numbering | None:
    keys, rows = [relation.vectors[at] for at in positions], relation.rows
    digits, count = list[tuple[Array, Array | None, int, int]](), 1
    for key in keys:
        if isinstance(key, Coded) and key.distinct:
            data, bounds = key.codes, (0, max(len(key.entries) - 1, 0))
        elif isinstance(key, Flat) and key.data.itemsize <= 8 and (exact := exact_bounds(key)):
            data, bounds = key.data, exact
        else:
            return None
        digits.append((data, key.valid, bounds[0], count))
        count *= bounds[1] - bounds[0] + 1 + (key.valid is not None)
    if count > max(rows, _FEW_GROUPS):
        return None
    if len(digits) == 1 and digits[0][1] is None and not digits[0][2]:
        return Numbering(numbers_vector(digits[0][0], count), count)

    def numbers(span: slice) -> Array | int:
        total: Array | int = 0
        for data, valid, low, weight in digits:
            digit = np.subtract(data[span], low, dtype=np.int64) if low else data[span].astype(np.int32)
            digit = digit if valid is None else (digit + 1) * valid[span]
            total = digit if weight == 1 else total + digit * weight
        return total

    return Numbering(numbers_vector(filled(run, rows, integer_dtype(0, count), numbers), count), count)


class GroupedValues:
    """A flat vector's values that are not NULL. Group *g* has `data[starts[g]:starts[g + 1]]`, in order."""

    def __init__(self, values: Value[Any], type: SqlType, groups: Value[Numbering]) -> None:
        self.values, self._type = values, type
        self._rows, self._count, self._numbers = values.map(len), groups.attr("count"), groups.attr("numbers")
        # Each chunk of rows has a count for each group, and then the place for its next value.
        self._stride = self._count.map(plus, amount=32)
        self._chunks = Fact(chunks_for, RUN, self._rows, self._stride)
        self._cursors, self._last_rows = (Fact(zeros_for, RUN, self._chunks, self._stride) for _ in range(2))
        self._counted = self._each_value("count values", lambda *_: self._cursors, (), self._last_rows)
        self.starts = Action("place groups", _find_starts, self._counted, self._count)
        self._room = Fact(room_for, RUN, self.starts, self.values)
        self.data = self._each_value("group values", self._move, (self._room,))

    def examples(self) -> Value[Relation]:
        """The number of each group that has rows, and one of its rows."""
        return Fact(example_rows, RUN, self._counted, self._last_rows, self._count, self._rows)

    def _each_value(
        self,
        label: str,
        act: Callable[[Kernel, Int, Int], Value[Array]],
        needs: Sequence[Value[Any]],
        last_rows: Value[Array] | None = None,
    ) -> Value[Array]:
        """Calls `act` with each row and its cursor, which then moves on. `last_rows` count from 1."""

        def body(kernel: Kernel, chunk: Int) -> Value[Array]:
            size = kernel.integer(Fact(rows_per_chunk, self._rows, self._chunks))
            first, end = (
                at.least(kernel.integer(self._rows)).within(0, MAX_ROWS)
                for at in (chunk * size, (chunk + 1) * size)
            )
            own = chunk * kernel.integer(self._stride) * 4
            cursors = Buffer(kernel.pointer(self._cursors) + own, 4, 0, MAX_ROWS)
            lasts = Buffer(kernel.pointer(last_rows) + own, 4) if last_rows else None
            with kernel.count(first, end) as row:
                group = Reader.of(kernel, self._numbers, INTEGER).read(row)
                assert isinstance(group, SqlValue)
                if lasts:
                    lasts[group.ordinal()] = row + 1
                with kernel.when(Reader.of(kernel, self.values, self._type).read(row).valid):
                    place = cursors[group.ordinal()]
                    result = act(kernel, row, place)
                    cursors[group.ordinal()] = place + 1
            return result

        return parallel_for(label, self._chunks, body, needs, rows=self._rows)

    def _move(self, kernel: Kernel, row: Int, place: Int) -> Value[Array]:
        width, source = kernel.assume(self._room.attr("itemsize")), self.values.attr("data")
        Buffer(kernel.pointer(self._room), width)[place] = Buffer(kernel.pointer(source), width)[row]
        return self._room


def chunks_for(run: Run, rows: int, stride: int) -> int:
    return max(min(run.resources.threads, rows // max(LEAST_CHUNK, 4 * stride)), 1)


def rows_per_chunk(rows: int, chunks: int) -> int:
    return -(-rows // chunks)


def zeros_for(run: Run, chunks: int, stride: int) -> Array:
    return run.memory.spillable(chunks * stride, np.int32, TABLES, zeroed=True).reshape(chunks, stride)


def room_for(run: Run, starts: Array, values: Flat) -> Array:
    return run.memory.spillable(int(starts[-1]), values.data.dtype)


def example_rows(run: Run, counted: Array, lasts: Array, groups: int, rows: int) -> Relation:
    """`lasts` is filled once the values are `counted`."""
    numbers = positions_of(run, groups, lambda span: np.asarray(lasts[:, span].any(axis=0)))
    examples = filled(run, len(numbers), np.int32, lambda span: lasts[:, numbers[span]].max(axis=0) - 1)
    return Relation((numbers_vector(numbers, groups), numbers_vector(examples, rows)), len(examples))


def _find_starts(run: Run, cursors: Array, count: int) -> Array:
    """It also turns each chunk's counts into the places for its first values."""
    starts = run.memory.spillable(count + 1, np.int32, zeroed=True)
    for span in even_spans(run, count, 16 * len(cursors)):
        counts = cursors[:, span].T
        ends = counts.cumsum(dtype=np.int32).reshape(counts.shape) + starts[span.start]
        starts[span.start + 1 : span.stop + 1] = ends[:, -1]
        counts[:] = ends - counts
    return starts

"""Quantiles of numbers, without sorting rows: each group's values are put side by side, and selected from."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from oncedb.codegen import Buffer, Int, SqlValue
from oncedb.execution.kernel import Getter, Kernel
from oncedb.execution.memory import TABLES
from oncedb.execution.readers import Reader
from oncedb.execution.run import Late, Run
from oncedb.execution.scope import exact_bounds
from oncedb.execution.spilling.pieces import even_spans
from oncedb.execution.sweeps import sweep
from oncedb.execution.windows.arrangement import Arrangement, filled, numbers_vector, positions_of
from oncedb.execution.workers import for_each
from oncedb.functions.aggregates import as_written
from oncedb.plan.expressions import AggregateCall, Expr, Literal
from oncedb.plan.sizes import spans
from oncedb.plan.types import BIGINT, INTEGER, SqlType
from oncedb.plan.vectors import MAX_ROWS, Array, Coded, Flat, Relation, Vector, integer_dtype

_FEW_GROUPS = 1024  # there may always be so many numbers, however few are used
_LEAST_CHUNK = 50_000  # rows for a thread
_SMALL_GROUP = 256  # values; groups of each smaller size are sorted together
_SORTED_WHOLE = 4096


@dataclass(frozen=True)
class Numbering:
    """A number below `count` for each row, equal just where the keys are."""

    numbers: Flat
    count: int


def number_groups(relation: Late[Relation], exprs: Sequence[Expr], keys: Sequence[Expr]) -> Late[Numbering]:
    """The relation's vectors hold `exprs`. Keys with few combinations are digits; the rest are sorted."""
    by_sorting = Arrangement(relation, exprs, keys, (), with_peers=False)

    def compute(run: Run) -> Numbering:
        rows = relation(run)
        if by_digits := _as_digits(run, [rows.vectors[exprs.index(key)] for key in keys], rows.rows):
            return by_digits
        assert by_sorting.order
        runs, numbers = by_sorting.partitions(run), run.memory.spillable(rows.rows, np.int32)
        for span in even_spans(run, rows.rows, 16):
            numbers[by_sorting.order(run)[span]] = runs.ids[span]
        return Numbering(numbers_vector(numbers, len(runs.starts)), len(runs.starts))

    return Late(compute)


def _as_digits(run: Run, keys: Sequence[Vector], rows: int) -> Numbering | None:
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
    """The values of a vector that are not NULL. Group *g* has `data[starts[g]:starts[g + 1]]`."""

    def __init__(self, rows: Late[Relation], position: int, type: SqlType, groups: Late[Numbering]) -> None:
        values = rows.map(lambda relation: relation.vectors[position])
        self._values, self._type, self._groups = values, type, groups
        self._rows: Getter[int] = lambda run: len(values(run))
        # Each chunk of rows has a count for each group, and then the place for its next value.
        self._stride = groups.map(lambda numbering: numbering.count + 32)
        self._chunks = Late(self._count_chunks)
        self._cursors, self._last_rows = Late(self._zeros), Late(self._zeros)  # the latter count from 1
        self._counted = self._each_value("count values", lambda *_: self._cursors, self._last_rows)
        self._starts = Late(self._find_starts)
        self._room = Late(
            lambda run: run.memory.spillable(int(self._starts(run)[-1]), self._source(run).dtype)
        )
        self._data = self._each_value("group values", self._move)

    def quantiles(self, calls: Sequence[AggregateCall]) -> Late[Relation]:
        """A vector for each call, a quantile or `count`, with a row for each group."""
        ranked = [call for call in calls if call.name != "count"]

        def compute(run: Run) -> Relation:
            starts, data, count = self._starts(run), self._data(run), self._groups(run).count
            _put_in_place(run, data, starts, lambda sizes: [_ranks(call, sizes) for call in ranked])
            valid = filled(run, count, np.uint8, lambda span: starts[1:][span] > starts[:-1][span])

            def chosen(call: AggregateCall) -> Flat:
                if call.name == "count":
                    sizes = filled(run, count, np.int32, lambda span: starts[1:][span] - starts[:-1][span])
                    return Flat(BIGINT, sizes)

                def values(span: slice) -> Array | int:
                    firsts = starts[:-1][span]
                    places = firsts + _ranks(call, starts[1:][span] - firsts)
                    return data.take(places, mode="clip") if len(data) else 0

                return Flat(self._type, filled(run, count, data.dtype, values), valid)

            return Relation(tuple(map(chosen, calls)), count)

        return Late(compute)

    def examples(self, run: Run) -> Relation:
        """The number of each group that has rows, and one of its rows."""
        self._counted(run)
        lasts, count = self._last_rows(run).reshape(self._chunks(run), -1), self._groups(run).count
        numbers = positions_of(run, count, lambda span: np.asarray(lasts[:, span].any(axis=0)))
        rows = filled(run, len(numbers), np.int32, lambda span: lasts[:, numbers[span]].max(axis=0) - 1)
        return Relation((numbers_vector(numbers, count), numbers_vector(rows, self._rows(run))), len(rows))

    def _zeros(self, run: Run) -> Array:
        return run.memory.spillable(self._chunks(run) * self._stride(run), np.int32, TABLES, zeroed=True)

    def _source(self, run: Run) -> Array:
        values = self._values(run)
        assert isinstance(values, Flat)
        return values.data

    def _count_chunks(self, run: Run) -> int:
        return max(min(run.options.threads, self._rows(run) // max(_LEAST_CHUNK, 4 * self._stride(run))), 1)

    def _each_value(
        self, label: str, act: Callable[[Kernel, Int, Int], Late[Array]], last_rows: Late[Array] | None = None
    ) -> Late[Array]:
        """Calls `act` with each row and its cursor, which then moves on."""
        numbers = self._groups.map(lambda numbering: numbering.numbers)

        def body(kernel: Kernel, chunk: Int) -> Getter[Array]:
            size = kernel.integer(lambda run: -(-self._rows(run) // self._chunks(run)))
            first, end = (
                at.least(kernel.integer(self._rows)).within(0, MAX_ROWS)
                for at in (chunk * size, (chunk + 1) * size)
            )
            own = chunk * kernel.integer(self._stride) * 4
            cursors = Buffer(kernel.pointer(self._cursors) + own, 4, 0, MAX_ROWS)
            lasts = Buffer(kernel.pointer(last_rows) + own, 4) if last_rows else None
            with kernel.count(first, end) as row:
                group = Reader.of(kernel, numbers, INTEGER).read(row)
                assert isinstance(group, SqlValue)
                if lasts:
                    lasts[group.ordinal()] = row + 1
                with kernel.when(Reader.of(kernel, self._values, self._type).read(row).valid):
                    place = cursors[group.ordinal()]
                    result = act(kernel, row, place)
                    cursors[group.ordinal()] = place + 1
            return result

        return sweep(label, self._chunks, body, rows=self._rows)

    def _find_starts(self, run: Run) -> Array:
        count = self._groups(run).count
        cursors = self._counted(run).reshape(self._chunks(run), -1)
        starts = run.memory.spillable(count + 1, np.int32, zeroed=True)
        for span in even_spans(run, count, 16 * len(cursors)):
            counts = cursors[:, span].T
            ends = counts.cumsum(dtype=np.int32).reshape(counts.shape) + starts[span.start]
            starts[span.start + 1 : span.stop + 1] = ends[:, -1]
            counts[:] = ends - counts
        return starts

    def _move(self, kernel: Kernel, row: Int, place: Int) -> Late[Array]:
        width = kernel.assume(lambda run: self._room(run).itemsize)
        Buffer(kernel.pointer(self._room), width)[place] = Buffer(kernel.pointer(self._source), width)[row]
        return self._room


def _ranks(call: AggregateCall, sizes: Array) -> Array:
    """Where the call's value lies among so many, in ascending order."""
    assert isinstance(call.args[1], Literal) and isinstance(call.args[1].value, float)
    fraction, sizes = call.args[1].value, sizes.astype(np.int64)
    if call.name == "quantile_disc":
        exact = as_written(fraction)
        ranks: Array = np.maximum((sizes * exact.numerator - 1) // exact.denominator, 0)
    else:
        ranks = (np.floor if call.name == "quantile_below" else np.ceil)((sizes - 1) * fraction).astype(
            np.int64
        )
    return sizes - 1 - ranks if call.order[0].descending else ranks


def _put_in_place(run: Run, data: Array, starts: Array, wanted: Callable[[Array], list[Array]]) -> None:
    """Afterwards the values at the wanted ranks of each group are those that sorting would put there."""

    def bytes_needed(span: slice) -> int:
        groups: int = span.stop - span.start
        return 64 * groups + 24 * min(int(starts[span.stop] - starts[span.start]), groups * _SMALL_GROUP)

    for span in spans(len(starts) - 1, bytes_needed, run.memory.piece):
        firsts = starts[span]
        sizes = starts[1:][span] - firsts
        large = np.flatnonzero(sizes > _SMALL_GROUP)
        ranks = np.array(wanted(sizes[large])).T
        _select_in_each(
            run,
            [
                data[at : at + size]
                for at, size in zip(firsts[large].tolist(), sizes[large].tolist(), strict=True)
            ],
            ranks,
        )
        classes = np.minimum(sizes, _SMALL_GROUP + 1).astype(np.int16)
        by_size = firsts[classes.argsort(kind="stable")]
        ends = np.bincount(classes, minlength=_SMALL_GROUP + 2).cumsum().tolist()
        for size, (first, end) in enumerate(pairwise(ends[1:-1]), 2):
            if first < end:
                run.check()
                places = by_size[first:end, None] + np.arange(size)
                data[places] = np.sort(data[places])


def _select_in_each(run: Run, groups: list[Array], ranks: Array) -> None:
    for_each(
        run, len(groups), lambda at: _select(groups[at], ranks[at]), sum(map(len, groups)) // _LEAST_CHUNK
    )


def _select(values: Array, ranks: Array) -> None:
    """NumPy selects in SIMD, but only one rank at a time."""
    if len(values) <= _SORTED_WHOLE:
        values.sort()
    else:
        middle = int(ranks[np.abs(ranks - len(values) // 2).argmin()])
        values.partition(middle)
        below, above = ranks[ranks < middle], ranks[ranks > middle]
        if len(below):
            _select(values[:middle], below)
        if len(above):
            _select(values[middle + 1 :], above - middle - 1)

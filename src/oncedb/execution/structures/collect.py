"""The sink that keeps rows, in the order of their source."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from oncedb.columns.datum import from_datums
from oncedb.columns.vectors import Flat, Relation, Vector
from oncedb.datatypes.types import Datum, SqlType
from oncedb.execution.arrays.pieces import taken
from oncedb.execution.kernels.batch import Batch
from oncedb.execution.kernels.constructors import for_writer
from oncedb.execution.kernels.link_buffers import links_behind, with_links_followed
from oncedb.execution.kernels.pipeline import Finish, Source, Stream
from oncedb.execution.kernels.row_scan import RowScan
from oncedb.execution.kernels.scope import Scope
from oncedb.execution.kernels.writers import Segment, Writer
from oncedb.execution.runtime.morsels import Outcome
from oncedb.execution.runtime.run import RUN, Run, value_of
from oncedb.execution.runtime.signature import WORKER
from oncedb.execution.structures.shared_scan import result_of
from oncedb.physical.tasks import Action
from oncedb.physical.values import Fact, Value, folded
from oncedb.plan.expressions import Expr, Literal, Parameter

_MANY_COLUMNS, _MANY_ROWS = 4, 1 << 19
_SHREDDED_ROWS = 4096  # NumPy takes fewer lists apart in less time than compiling takes


class Collect:
    label = "collect"

    def __init__(self, exprs: Sequence[Expr], enough: int | None = None, *, is_reread: bool = False) -> None:
        """With `enough`, it may leave out any rows after that many. With `is_reread`, each is read often."""
        self._exprs, self._enough, self._is_reread = exprs, enough, is_reread

    def needs(self, scope: Scope) -> Iterable[Value[Any]]:
        return scope.needs(self._exprs)

    def emit(self, batch: Batch) -> Finish[Relation]:
        kernel = batch.kernel
        count_cell, counts = kernel.new_output()
        shreds = self._is_reread or batch.flow.expected >= _SHREDDED_ROWS
        writer = Writer(kernel, count_cell, batch.flow.expected, shreds=shreds)
        if self._enough is not None:
            enough = kernel.integer(min(self._enough, 2**62), 0, 2**62)
            wanted = batch.count.least((enough - writer.count).greatest(0)).within(0, batch.count.high)
            batch = Batch(kernel, batch.scope, wanted, batch.flow, batch.read, batch.last)
        writer.reserve(batch.count)
        first = writer.count
        loops = [list(range(len(self._exprs)))]
        if len(self._exprs) >= _MANY_COLUMNS and batch.flow.expected >= _MANY_ROWS:
            batch, loops = self._by_column(batch)
        for columns in loops:
            with batch.rows(exprs := [self._exprs[at] for at in columns]) as (position, row):
                writer.write(first + position, [for_writer(row, expr) for expr in exprs], columns)
        writer.count = first + batch.count
        if self._enough is not None:
            with kernel.when(writer.count >= enough):
                kernel.stop_early()

        def finish(outcome: Outcome) -> Relation:
            segments = _segments(outcome, counts)
            vectors = writer.vectors(outcome.run, outcome.results, segments)
            return Relation(vectors, sum(end - at for _, at, end in segments))

        return finish

    def _by_column(self, batch: Batch) -> tuple[Batch, list[list[int]]]:
        """A loop for each column that is only copied, so that many of its loads are under way at once."""
        scope, numbered = batch.scope, list(enumerate(self._exprs))
        copied = {at: found for at, expr in numbered if (found := scope.gathered(scope.resolve(expr)))}
        links = links_behind(scope, [found.row for found in copied.values()])
        others = [at for at, _ in numbered if at not in copied]
        return with_links_followed(batch, links), [[at] for at in copied] + [others] * bool(others)


def _segments(outcome: Outcome, counts: int) -> list[Segment]:
    """`counts` is the column of the morsel table that says how many rows the worker had by then."""
    workers = {worker.number: worker for worker in outcome.workers}
    written = dict.fromkeys(workers, 0)
    segments: list[Segment] = []
    for number, end in outcome.morsels[:, WORKER : counts + 1 : counts - WORKER].tolist():
        if number >= 0 and end > written[number]:
            first, written[number] = written[number], end
            if segments and segments[-1][0].number == number:
                first = segments.pop()[1]
            segments.append((workers[number], first, end))
    return segments


def collect(
    stream: Stream, exprs: Sequence[Expr], enough: int | None = None, *, is_reread: bool = False
) -> Value[Relation]:
    """The values of `exprs` for each row."""
    return _without_kernel(stream, exprs) or result_of(stream, Collect(exprs, enough, is_reread=is_reread))


class PickVectors(Action[Relation]):
    """In place of a pipeline that would only copy vectors. With `flagged`, the last says which rows count."""

    def __init__(self, source: Source, vectors: Sequence[Value[Any]], *, flagged: bool) -> None:
        assert source.count
        perform = _flagged if flagged else _relation
        super().__init__(f"pick from {source.label}", perform, source.count, *vectors)
        self.source = source


def _without_kernel(stream: Stream, exprs: Sequence[Expr]) -> Value[Relation] | None:
    """Where each value is a constant or in a vector as it stands, and so is a flag that picks the rows."""
    source, scope = stream.source, stream.scope
    if stream.steps or (count := source.count) is None:
        return None
    flags = [condition.expr for condition in stream.conditions]
    if flags and not (isinstance(source, RowScan) and flags == [source.present]):
        return None
    vectors: list[Value[Any]] = []
    for expr in map(scope.resolve, (*exprs, *flags)):
        gathered = scope.gathered(expr)
        if isinstance(expr, Literal | Parameter) and isinstance(source, RowScan):
            vectors.append(Fact(repeated, RUN, folded(one_row, value_of(expr), type=expr.type), count))
        elif gathered and gathered.row == source.row and not gathered.packed:
            vectors.append(gathered.vector)
        else:
            return None
    return PickVectors(source, vectors, flagged=bool(flags))


def _relation(run: Run, rows: int, *vectors: Vector) -> Relation:
    return Relation(vectors, rows)


def _flagged(run: Run, rows: int, *vectors: Vector) -> Relation:
    rest, flags = Relation(vectors[:-1], rows), vectors[-1]
    assert isinstance(flags, Flat) and flags.valid is None
    return rest if flags.data.all() else taken(run, rest, np.flatnonzero(flags.data))


def one_row(value: Datum, type: SqlType) -> Vector:
    return from_datums([value], type)


def repeated(run: Run, one: Vector, count: int) -> Vector:
    if count == 1:
        return one
    if isinstance(one, Flat) and one.valid is None:
        (data := run.memory.spillable(count, one.data.dtype))[:] = one.data
        return Flat(one.type, data, None, one.bounds)
    firsts = run.memory.spillable(count, np.int32, zeroed=True)
    return taken(run, Relation((one,), 1), firsts).vectors[0]

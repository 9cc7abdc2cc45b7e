"""The sink that keeps rows, in the order of their source."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from oncedb.execution.batch import Batch
from oncedb.execution.fanning import result_of
from oncedb.execution.kernel import WORKER, Getter, constant_getter
from oncedb.execution.morsels import Outcome
from oncedb.execution.pipeline import Pipeline, Stream
from oncedb.execution.row_scan import RowScan
from oncedb.execution.run import Late, Run
from oncedb.execution.scope import Gathered
from oncedb.execution.spilling.pieces import taken
from oncedb.execution.writers import Segment, Writer
from oncedb.plan.datum import from_datums
from oncedb.plan.expressions import Column, Expr, Literal, Parameter
from oncedb.plan.vectors import Flat, Packed, Relation, Vector


class Collect:
    label = "collect"

    def __init__(self, exprs: Sequence[Expr], enough: int | None = None) -> None:
        """With `enough`, it may leave out any rows after that many."""
        self._exprs, self._enough = exprs, enough

    def emit(self, batch: Batch) -> Callable[[Outcome], Relation]:
        kernel = batch.kernel
        count_cell, counts = kernel.new_output()
        writer = Writer(kernel, count_cell, batch.flow.expected)
        if self._enough is not None:
            enough = kernel.integer(lambda _: min(self._enough or 0, 2**62), 0, 2**62)
            wanted = batch.count.least((enough - writer.count).greatest(0)).within(0, batch.count.high)
            batch = Batch(kernel, batch.scope, wanted, batch.flow, batch.read, batch.last)
        writer.reserve(batch.count)
        first = writer.count
        with batch.rows(self._exprs) as (position, row):
            writer.write(first + position, [row.read(expr) for expr in self._exprs])
        writer.count = first + batch.count
        if self._enough is not None:
            with kernel.when(writer.count >= enough):
                kernel.stop_early()

        def finish(outcome: Outcome) -> Relation:
            segments = _segments(outcome, counts)
            return Relation(writer.vectors(outcome.run, segments), sum(end - at for _, at, end in segments))

        return finish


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


def collect(stream: Stream, exprs: Sequence[Expr], enough: int | None = None) -> Late[Relation]:
    """The values of `exprs` for each row."""
    return _without_kernel(stream, exprs) or result_of(stream, Collect(exprs, enough))


def collect_in_waves(stream: Stream, exprs: Sequence[Expr]) -> Callable[[Run], Iterator[Relation]]:
    """The same rows, a few morsels at a time."""
    if whole := _without_kernel(stream, exprs):
        return lambda run: iter((whole(run),))
    pipeline = Pipeline(stream, Collect(exprs))
    return lambda run: pipeline.waves(run, run.options.threads)


def _without_kernel(stream: Stream, exprs: Sequence[Expr]) -> Late[Relation] | None:
    """Where each value is a constant or in a vector as it stands, and so is a flag that picks the rows."""
    source, scope = stream.source, stream.scope
    count: Getter[int] | None = getattr(source, "count", None)
    if stream.steps or count is None or getattr(source, "is_split", False):
        return None
    flags = [condition.expr for condition in stream.conditions]
    if flags and flags != [getattr(source, "present", None)]:
        return None
    getters: list[Getter[Vector | Packed]] = []
    for expr in map(scope.resolve, (*exprs, *flags)):
        binding = scope.bindings[expr] if isinstance(expr, Column) else None
        if isinstance(expr, Literal | Parameter) and isinstance(source, RowScan):
            getters.append(_repeated(expr, count))
        elif isinstance(binding, Gathered) and binding.row == source.row and not binding.packed:
            getters.append(binding.vector)
        else:
            return None

    def relation(run: Run) -> Relation:
        if run.profile:
            run.tallies[source, "rows read"] += count(run)
        vectors = (getter(run) for getter in getters)
        return Relation(tuple(vector for vector in vectors if not isinstance(vector, Packed)), count(run))

    return Late(lambda run: _flagged(run, relation(run)) if flags else relation(run))


def _flagged(run: Run, relation: Relation) -> Relation:
    """The rows whose last vector is TRUE, without that vector."""
    *vectors, flags = relation.vectors
    assert isinstance(flags, Flat) and flags.valid is None
    rest = Relation(tuple(vectors), relation.rows)
    return rest if flags.data.all() else taken(run, rest, np.flatnonzero(flags.data))


def _repeated(expr: Literal | Parameter, count: Getter[int]) -> Getter[Vector]:
    datum = constant_getter(expr)
    literal = from_datums([expr.value], expr.type) if isinstance(expr, Literal) else None

    def vector(run: Run) -> Vector:
        one = literal or from_datums([datum(run)], expr.type)
        if count(run) == 1:
            return one
        if isinstance(one, Flat) and one.valid is None:
            (data := run.memory.spillable(count(run), one.data.dtype))[:] = one.data
            return Flat(one.type, data, None, one.bounds)
        firsts = run.memory.spillable(count(run), np.int32, zeroed=True)
        return taken(run, Relation((one,), 1), firsts).vectors[0]

    return vector

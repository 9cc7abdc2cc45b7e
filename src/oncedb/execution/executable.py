"""A query that is ready to run, any number of times."""

from __future__ import annotations

from collections.abc import Callable, Container, Generator, Iterator
from contextlib import contextmanager
from traceback import clear_frames
from typing import TypeVar

from oncedb.columns.sizes import pieces
from oncedb.columns.tables import Catalog
from oncedb.columns.vectors import Relation
from oncedb.errors import Error
from oncedb.execution.lowering.context import Advice, Extensions
from oncedb.execution.lowering.nodes import lower_query
from oncedb.execution.operators.join.spilling import Overflow
from oncedb.execution.runtime.allocators import give_back_freed_memory
from oncedb.execution.runtime.run import Run
from oncedb.execution.scheduler import Scheduler
from oncedb.physical.program import Program
from oncedb.physical.tasks import Chunks
from oncedb.physical.values import Value
from oncedb.plan.nodes import Join, Query

T = TypeVar("T")


class Executable:
    """It keeps no table. Each run reads those of its own catalog."""

    def __init__(
        self,
        query: Query,
        catalog: Catalog,
        advice: Callable[[Catalog], Advice],
        join_filter_limit: int,
        extensions: Extensions,
    ) -> None:
        self.query = query
        self._lower: Callable[[Catalog, frozenset[Join]], Program] = lambda tables, partitioned: lower_query(
            query, tables, advice(tables), join_filter_limit, extensions, partitioned
        )
        self.program = self._lower(catalog, frozenset())

    def run(self, run: Run) -> Relation:
        with self._started(run, lambda program, scheduler: scheduler.result(program.results[0])) as relation:
            return relation

    def each(self, run: Run, skipped: Container[int] = ()) -> list[Relation | Error | None]:
        """The outcome of each query that was planned together, or None. Only an interrupt is raised."""

        def outcome(scheduler: Scheduler, result: Value[Relation]) -> Relation | Error:
            try:
                return scheduler.result(result)
            except Error as error:
                run.check()
                return error

        def outcomes(program: Program, scheduler: Scheduler) -> list[Relation | Error | None]:
            numbered = enumerate(program.results)
            return [None if at in skipped else outcome(scheduler, result) for at, result in numbered]

        with self._started(run, outcomes) as found:
            return found

    def batches(self, run: Run) -> Generator[Relation]:
        """The same rows, without holding them all at once where the plan allows."""
        with self._started(run, lambda program, it: it.result(Chunks(program.results[0]))) as chunks:
            for chunk in chunks:
                for piece in pieces(chunk, run.memory.piece):
                    give_back_freed_memory(run.memory.limit)
                    yield piece

    @contextmanager
    def _started(self, run: Run, work: Callable[[Program, Scheduler], T]) -> Iterator[T]:
        """Starts again whenever a join proves too large for memory; see `operators.join.spilling`."""
        program, partitioned = self.program, frozenset[Join]()
        while True:
            run.wanted_children |= program.wanted_children
            if run.observer:
                run.observer.began(program)
            with Scheduler(run) as scheduler:
                try:
                    done = work(program, scheduler)
                except Overflow as overflow:
                    program = self._lower(run.catalog, partitioned := partitioned | {overflow.join})
                    clear_frames(overflow.__traceback__)
                    continue
                except (Error, KeyboardInterrupt) as error:
                    if run.memory.on_disk:  # so that the files go now, however long the error is kept
                        clear_frames(error.__traceback__)
                        error.__traceback__ = None
                    raise
                yield done
                return

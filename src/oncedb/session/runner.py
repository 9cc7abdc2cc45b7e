"""A connection's way into the engine: it applies the settings, and knows what there is to cancel."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from oncedb.errors import InterruptError
from oncedb.execution import Kept, NoTables, Program, Run, evaluate, give_back_freed_memory
from oncedb.optimizer import Advice, optimize
from oncedb.plan.expressions import Expr
from oncedb.plan.nodes import Query
from oncedb.plan.tables import Catalog
from oncedb.plan.types import Datum
from oncedb.plan.vectors import Relation
from oncedb.session.settings import Settings
from oncedb.session.transactions import Store
from oncedb.storage import Database, Transaction

if TYPE_CHECKING:
    from oncedb.cluster import ClusterClient

Progress = Callable[[str, float], None]  # what is being done, and how much of it, from 0 to 1

_LIVE_RUNS = 8  # a statement's latest runs; one may feed another, as a query does the sorting of its rows


class Runner:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.cluster: ClusterClient | None = None
        self.kept: Kept | None = None  # by the workload that the statement is a part of
        self._progress: Progress | None = None
        self._runs: deque[Run] = deque(maxlen=_LIVE_RUNS)
        self._interrupted = False

    def begin(self, progress: Progress | None) -> None:
        """An interrupt from before this call is forgotten."""
        self._interrupted = False
        self._progress = progress

    def end(self) -> None:
        self._runs.clear()
        self.kept = None
        self._progress = None

    def interrupt(self) -> None:
        """From any thread. The flag is set first, so that a run which is just starting sees one or other."""
        self._interrupted = True
        for run in tuple(self._runs):
            run.cancel()

    @property
    def partitions(self) -> tuple[int, int] | None:
        return next((run.partitions for run in reversed(tuple(self._runs)) if run.partitions), None)

    def check_interrupt(self) -> None:
        if self._interrupted:
            raise InterruptError("the statement was interrupted")

    def between_pieces(self) -> None:
        """For work that goes through a table outside the engine."""
        self.check_interrupt()
        give_back_freed_memory(self.settings.memory_limit)

    def transaction(self, database: Database | Store) -> AbstractContextManager[Transaction]:
        """Waits up to `lock_timeout` for another writer, unless it is interrupted."""
        return database.begin(self.settings.lock_timeout, partial(self.report, "waiting for another writer"))

    def evaluate(self, exprs: Sequence[Expr]) -> list[Datum]:
        """Constants are held to `memory_limit` too."""
        return evaluate(exprs, self.settings.options)

    def optimize(self, query: Query, catalog: Catalog) -> Query:
        return optimize(query, catalog, self.evaluate, self.settings.disabled_rules)

    def program(self, query: Query, catalog: Catalog) -> Program:
        """For an optimized query."""
        return Program(query, catalog, Advice(catalog), self.settings.join_filter_limit)

    def run_once(self, query: Query, catalog: Catalog, parameters: Sequence[Datum] = ()) -> Relation:
        """Plans and runs a query that is a step of some statement."""
        return self.program(self.optimize(query, catalog), catalog).run(self.new_run(catalog, parameters))

    def new_run(
        self,
        catalog: Catalog | None = None,
        parameters: Sequence[Datum] = (),
        *,
        profile: bool = False,
        parts: int = 1,
    ) -> Run:
        """If it can spill, it has `memory_limit` divided by `parts`."""
        progress = partial(self._progress, "running") if self._progress else None
        options = (
            replace(self.settings.options, cluster=self.cluster) if self.cluster else self.settings.options
        )
        if parts > 1 and options.temp_directory != "":
            options = replace(options, memory_limit=options.memory_limit // parts)
        run = Run(catalog or NoTables(), options, parameters, profile=profile, progress=progress)
        run.kept = self.kept if self.settings.sharing else None
        self._runs.append(run)
        self.check_interrupt()
        return run

    def report(self, label: str, fraction: float) -> None:
        """For long work outside the engine, which this also stops if it has been interrupted."""
        self.check_interrupt()
        if self._progress:
            self._progress(label, fraction)

"""A connection's way into the engine: it applies the settings, and knows what there is to cancel."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Protocol

from oncedb.columns.tables import Catalog
from oncedb.columns.vectors import Relation
from oncedb.datatypes.types import Datum
from oncedb.engine.settings import Settings
from oncedb.errors import InterruptError
from oncedb.execution import EntryCache, Executable, NoTables, Run, evaluate, give_back_freed_memory
from oncedb.loading import loading
from oncedb.optimizer import Advice, optimize
from oncedb.plan.expressions import Expr
from oncedb.plan.nodes import Panes, Query, Resample
from oncedb.storage import Transaction

if TYPE_CHECKING:
    from oncedb.cluster import ClusterClient
    from oncedb.execution.kernels.pipeline import Stream
    from oncedb.execution.lowering.context import Extensions, Lowering
    from oncedb.explain import Profile
    from oncedb.plan.expressions import Column

Progress = Callable[[str, float], None]  # what is being done, and how much of it, from 0 to 1

_LIVE_RUNS = 8  # a statement's latest runs; one may feed another, as a query does the sorting of its rows


def _lower_metrics(lowering: Lowering, node: Resample | Panes, needed: frozenset[Column]) -> Stream:
    with loading():
        from oncedb.metrics.resampling.lowering import EXTENSIONS

    return EXTENSIONS[type(node)](lowering, node, needed)


_EXTENSIONS: Extensions = {Resample: _lower_metrics, Panes: _lower_metrics}


class Writable(Protocol):
    def begin(
        self, timeout: float, on_wait: Callable[[float], None]
    ) -> AbstractContextManager[Transaction]: ...


class Runner:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.cluster: ClusterClient | None = None
        self.cache: EntryCache | None = None  # of the workload that the statement is a part of
        self.make_way: Callable[[], None] = lambda: None  # called before and during a wait to write
        self._progress: Progress | None = None
        self._runs: deque[Run] = deque(maxlen=_LIVE_RUNS)
        self._interrupted = False

    def begin(self, progress: Progress | None) -> None:
        """An interrupt from before this call is forgotten."""
        self._interrupted = False
        self._progress = progress

    def end(self) -> None:
        self._runs.clear()
        self.cache = None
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

    def transaction(self, database: Writable) -> AbstractContextManager[Transaction]:
        """Waits up to `lock_timeout` for another writer, unless it is interrupted."""
        self.make_way()
        return database.begin(self.settings.lock_timeout, self._waiting)

    def _waiting(self, fraction: float) -> None:
        self.report("waiting for another writer", fraction)
        self.make_way()

    def evaluate(self, exprs: Sequence[Expr], parameters: Sequence[Datum] = ()) -> list[Datum]:
        """Constants are held to `memory_limit` too."""
        return evaluate(exprs, parameters, self.settings.resources)

    def optimize(self, query: Query, catalog: Catalog) -> Query:
        return optimize(query, catalog, self.evaluate, self.settings.disabled_rules)

    def executable(self, query: Query, catalog: Catalog) -> Executable:
        """For an optimized query."""
        return Executable(query, catalog, Advice, self.settings.join_filter_limit, _EXTENSIONS)

    def run_once(self, query: Query, catalog: Catalog, parameters: Sequence[Datum] = ()) -> Relation:
        """Plans and runs a query that is a step of some statement."""
        return self.executable(self.optimize(query, catalog), catalog).run(self.new_run(catalog, parameters))

    def new_run(
        self,
        catalog: Catalog | None = None,
        parameters: Sequence[Datum] = (),
        *,
        profile: Profile | None = None,
        parts: int = 1,
    ) -> Run:
        """If it can spill, it has `memory_limit` divided by `parts`."""
        progress = partial(self._progress, "running") if self._progress else None
        resources, cache = self.settings.resources, self.cache if self.settings.sharing else None
        if parts > 1 and resources.temp_directory != "":
            resources = replace(resources, memory_limit=resources.memory_limit // parts)
        run = Run(
            catalog or NoTables(),
            resources,
            parameters,
            observer=profile,
            progress=progress,
            cluster=self.cluster,
            cache=cache,
        )
        self._runs.append(run)
        self.check_interrupt()
        return run

    def report(self, label: str, fraction: float) -> None:
        """For long work outside the engine, which this also stops if it has been interrupted."""
        self.check_interrupt()
        if self._progress:
            self._progress(label, fraction)

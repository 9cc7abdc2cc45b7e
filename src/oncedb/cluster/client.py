"""A connection's side of a cluster: it deals partitions out in tasks, and gathers the results."""

from __future__ import annotations

import warnings
from collections import deque
from collections.abc import Mapping
from contextlib import closing

from oncedb.cluster import wire
from oncedb.cluster.jobs import Job, Order, Share
from oncedb.cluster.scheduler import Scheduler, Tasks
from oncedb.cluster.tables import recipe_of, unreachable
from oncedb.columns.tables import Table, TableRef
from oncedb.columns.vectors import Relation
from oncedb.errors import Error, FileError
from oncedb.execution import Run
from oncedb.execution.runtime.remote import PartitionKey, RemotePlan, RemoteResults
from oncedb.plan.nodes import Scan
from oncedb.plan.traversal import nodes
from oncedb.storage import Database, StoredTable

_TASK_SECONDS = 0.2  # aimed at, so that most take 0.1 or more; Dask spends about 0.01 on each
_FIRST_ROWS = 1 << 20  # of a task, until one has been timed
_FIRST_GIT_ROWS = 1  # so one repository: a row can take a microsecond, or a diff
_GROWTH = 8  # no task is larger than this many times the largest that has been timed


class ClusterClient:
    def __init__(self, address: object, database: Database) -> None:
        """Connects at once, so that a wrong address is reported where it is given."""
        self._database = database
        self._scheduler = Scheduler(address)

    def close(self) -> None:
        self._scheduler.close()

    def unreachable(self, ref: TableRef, table: Table) -> str | None:
        return unreachable(self._database, ref, table)

    def execute(
        self, run: Run, remote: RemotePlan, sizes: Mapping[PartitionKey, int]
    ) -> RemoteResults | None:
        refs = dict.fromkeys(node.table for node in nodes(remote.plan) if isinstance(node, Scan))
        tables = {ref: run.catalog.table(ref) for ref in refs}
        names = {value for key in sizes for value in key}
        recipes = {ref: recipe_of(self._database, table, names, run.check) for ref, table in tables.items()}
        job = Job.of(Order(remote, recipes, run.parameters, run.resources))
        dealer = _Dealer(sizes, _FIRST_GIT_ROWS if any(ref.source == "git" for ref in refs) else _FIRST_ROWS)
        try:
            with closing(self._scheduler.tasks(job, run.check)) as tasks:
                return _gather(run, tasks, dealer, remote.enough)
        except FileError:
            if any(isinstance(table, StoredTable) and self._is_replaced(table) for table in tables.values()):
                return None  # a writer may have removed files that this process alone still has mapped
            raise

    def _is_replaced(self, table: StoredTable) -> bool:
        latest = self._database.snapshot().find(table.name)
        return latest is None or latest.version != table.version


class _Dealer:
    """Cuts the partitions, in order, into tasks. Their size follows the speed of those that have finished."""

    def __init__(self, sizes: Mapping[PartitionKey, int], first_rows: int) -> None:
        self.left = deque((key, max(rows, 1)) for key, rows in sizes.items())
        self._total = sum(rows for _, rows in self.left)
        self._wanted = float(first_rows)
        self._rows, self._seconds, self._largest = 0, 0.0, 0

    def deal(self) -> Share:
        share = [self.left.popleft()]
        rows = share[0][1]
        while self.left and rows + self.left[0][1] / 2 <= self._wanted:
            share.append(self.left.popleft())
            rows += share[-1][1]
        return share

    def timed(self, share: Share, seconds: float) -> None:
        rows = sum(size for _, size in share)
        self._rows += rows
        self._seconds += seconds
        self._largest = max(self._largest, rows)
        self._wanted = min(self._rows / max(self._seconds, 1e-6) * _TASK_SECONDS, self._largest * _GROWTH)

    @property
    def progress(self) -> float:
        return self._rows / self._total


def _gather(run: Run, tasks: Tasks, dealer: _Dealer, enough: int | None) -> RemoteResults:
    shares: list[Share] = []
    done: dict[int, Relation] = {}
    workers: set[str] = set()
    told: set[str] = set()
    rows = 0
    while (dealer.left or len(done) < len(shares)) and (enough is None or not done or rows < enough):
        while dealer.left and tasks.has_room():
            shares.append(dealer.deal())
            tasks.start(len(shares) - 1, shares[-1])
        for number, worker, report in tasks.finished():
            if isinstance(report.outcome, Error):
                raise _from_worker(report.outcome, worker)
            done[number] = run.memory.adopt(wire.unpacked(report.outcome))
            rows += done[number].rows
            workers.add(worker)
            dealer.timed(shares[number], report.seconds)
            for message in report.warnings:
                if message not in told:
                    told.add(message)
                    warnings.warn(message, stacklevel=1)
            run.finished_partitions(len(shares[number]))
            if run.progress:
                run.progress(dealer.progress)
    return RemoteResults([done[number] for number in sorted(done)], len(done), len(workers))


def _from_worker(error: Error, worker: str) -> Error:
    if not isinstance(error, FileError):
        return error
    hint = error.hint or "Every worker must see the same files as the client, at the same paths."
    return FileError(f"on the worker {worker}: {error.message}", hint=hint)

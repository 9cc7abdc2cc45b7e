"""The partition exchange: a subplan, lowered once, runs on each batch of partitions."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NoReturn

from oncedb.errors import InternalError
from oncedb.execution.joins.verdicts import Fact
from oncedb.execution.partitions.choice import PartitionChoice
from oncedb.execution.partitions.errands import Errand, Key
from oncedb.execution.partitions.runs import BatchRun, Common
from oncedb.execution.pipeline import Stream
from oncedb.execution.run import Late, Run
from oncedb.execution.workers import POOL, Team
from oncedb.plan.expressions import Column
from oncedb.plan.nodes import Exchange, Scan
from oncedb.plan.traversal import nodes
from oncedb.plan.vectors import Relation

if TYPE_CHECKING:
    from oncedb.execution.lowering import Describe, Lowering

_BATCH_ROWS = 1 << 18
_BYTES_PER_ROW = 400  # allowed for, when a low memory_limit makes batches smaller
_BATCHES_PER_THREAD = 2  # a batch that is more than its share of these gets all the threads


def _not_given(run: Run) -> NoReturn:
    raise InternalError("a partition was read outside its exchange")


@dataclass(eq=False)
class PartitionExchange:
    enough: int | None
    batch: Late[Sequence[Key]] = field(default_factory=lambda: Late(_not_given))
    scans: list[PartitionChoice] = field(default_factory=list)

    def sizes(self, run: Run) -> dict[Key, int]:
        """The keys that can yield rows, and how many rows each reads."""
        found = [(scan.by_key(run), scan.scan.split) for scan in self.scans]
        required = [groups for groups, split in found if split and split.required]
        keys = dict.fromkeys(
            key for groups, _ in found for key in groups if all(key in each for each in required)
        )
        return {key: sum(scan.rows(run, key) for scan in self.scans) for key in keys}

    def batches(self, run: Run, sizes: Mapping[Key, int]) -> list[tuple[list[Key], int]]:
        """Each one's keys and rows. There is always a batch, so that there is a result."""
        options = run.options
        most = min(_BATCH_ROWS, options.memory_limit // options.threads // _BYTES_PER_ROW)
        batches: list[tuple[list[Key], int]] = [([], 0)]
        for key, rows in sizes.items():
            if batches[-1][0] and batches[-1][1] + rows > most:
                batches.append(([], 0))
            batches[-1][0].append(key)
            batches[-1] = batches[-1][0], batches[-1][1] + rows
        return batches

    def results(self, run: Run, result: Late[Relation], errand: Errand | None) -> list[Relation]:
        """`errand` is what a cluster may be asked for instead of `result`."""
        sizes, cluster = self.sizes(run), run.options.cluster
        run.tallies[self, "partitions"] += len(sizes)
        run.partitions = 0, len(sizes)
        if not (errand and cluster and sizes and (delivery := cluster.deliver(run, errand, sizes))):
            run.partitions = 0, len(sizes)  # workers may have begun
            return self._here(run, result, self.batches(run, sizes))
        run.tallies[self, "tasks"] += delivery.tasks
        run.tallies[self, "workers"] += delivery.workers
        for scan in self.scans:
            run.tallies[scan, "read"] += sum(len(scan.by_key(run).get(key, ())) for key in sizes)
        return delivery.results

    def _here(self, run: Run, result: Late[Relation], batches: list[tuple[list[Key], int]]) -> list[Relation]:
        """The first batch runs alone, with all threads: it compiles the code and prepares what all share."""
        threads, common = run.options.threads, Common(run, self.batch)
        done: dict[int, Relation] = {}
        team, lock, found = Team(run), threading.Lock(), [0]
        active: set[BatchRun] = set()
        shown: dict[Late[Any], Any] = {}  # EXPLAIN ANALYZE gives the first batch's verdicts

        def work_on(numbers: Iterator[int], threads: int, reports: bool) -> None:
            while team.failure is None and (self.enough is None or not done or found[0] < self.enough):
                with lock:
                    if (number := next(numbers, None)) is None:
                        return
                    active.add(part := BatchRun(common, batches[number][0], threads))
                try:
                    done[number] = result(part)
                except BaseException as error:
                    team.fail(error)
                    for other in list(active):
                        other.cancel()
                    raise
                with lock:
                    active.remove(part)
                    found[0] += done[number].rows
                    run.absorb(part)
                    run.finished_partitions(len(batches[number][0]))
                    if run.profile and number == 0:
                        shown.update(part.known)
                part.release()
                if reports and run.progress:
                    run.progress(len(done) / len(batches))

        share = sum(rows for _, rows in batches) / (threads * _BATCHES_PER_THREAD)
        large = {0, *(number for number, (_, rows) in enumerate(batches) if rows > share)}
        work_on(iter(sorted(large)), threads, True)
        small = iter([number for number in range(len(batches)) if number not in large])
        POOL.run(lambda worker: work_on(small, 1, worker == 0), min(threads, len(batches) - len(large)), team)
        run.known |= shown
        run.tallies[self, "batches"] += len(done)
        return [done[number] for number in sorted(done)]

    def facts(self, run: Run | None) -> Iterator[Fact]:
        if run:
            units = ("tasks", "workers") if run.tallies[self, "tasks"] else ("batches",)
            for what in ("partitions", *units):
                yield what, str(run.tallies[self, what])

    def unless_sent(self, describe: Describe) -> Describe:
        """What happened on workers is not known here, and asking would make it happen here."""

        def facts(run: Run | None) -> Iterable[Fact]:
            return describe(None if run and run.tallies[self, "tasks"] else run)

        return facts


def lower_exchange(lowering: Lowering, node: Exchange, needed: frozenset[Column]) -> Stream:
    exchange, columns = PartitionExchange(node.enough), sorted(needed)
    lowering.exchanges.append(exchange)
    result = lowering.relation(node.input, columns)
    lowering.exchanges.pop()
    lowering.describe(node, exchange.facts)
    errand = None
    if node.remote:
        errand = Errand(node.input, tuple(columns), node.enough, lowering.join_filter_limit)
        for inner in nodes(node.input):
            if not (isinstance(inner, Scan) and inner.split):
                lowering.descriptions[inner] = list(map(exchange.unless_sent, lowering.descriptions[inner]))
    return lowering.concatenated(lambda run: exchange.results(run, result, errand), columns)

"""The partition exchange: a subplan, lowered once, runs on each batch of partitions."""

from __future__ import annotations

import threading
from collections.abc import Collection, Iterator, Mapping, Sequence

from oncedb.columns.vectors import Relation
from oncedb.data_classes import dataclass
from oncedb.execution.runtime.remote import PartitionKey, PartitionsByKey, RemotePlan, RemoteResults
from oncedb.execution.runtime.run import PartialRun, Run
from oncedb.execution.runtime.workers import POOL, Team
from oncedb.physical.tasks import Iterate, LoopVariable, Repeat
from oncedb.physical.values import Value

_BATCH_ROWS = 1 << 18
_BYTES_PER_ROW = 400  # allowed for, when a low memory_limit makes batches smaller
_BATCHES_PER_THREAD = 2  # a batch that is more than its share of these gets all the threads

_Batch = tuple[list[PartitionKey], int]  # its keys, and how many rows it reads


@dataclass(frozen=True)
class ExchangeScan:
    partitions: Value[PartitionsByKey]
    required: bool  # without a partition of this table, a key yields no rows


@dataclass(frozen=True)
class Exchanged:
    results: list[Relation]
    keys: Collection[PartitionKey]
    remote: RemoteResults | None = None


class PartitionExchange(Repeat[Exchanged]):
    def __init__(
        self,
        batch: LoopVariable[Sequence[PartitionKey]],
        scans: Sequence[ExchangeScan],
        result: Value[Relation],
        enough: int | None,
        remote: RemotePlan | None,
    ) -> None:
        """`remote` is what a cluster may be asked for instead of `result`."""
        super().__init__("partition exchange", [scan.partitions for scan in scans], (batch,), (result,))
        self.batch, self.result, self.enough = batch, result, enough
        self._scans, self._remote = scans, remote

    def drive(self, run: Run, iterate: Iterate, arguments: Sequence[PartitionsByKey]) -> Exchanged:
        sizes = self._sizes(arguments)
        run.partitions = 0, len(sizes)
        if (
            self._remote
            and run.cluster
            and sizes
            and (remote := run.cluster.execute(run, self._remote, sizes))
        ):
            return Exchanged(remote.results, sizes, remote)
        run.partitions = 0, len(sizes)  # workers may have begun
        return Exchanged(self._here(run, iterate, batches_of(run, sizes)), sizes)

    def _sizes(self, found: Sequence[PartitionsByKey]) -> dict[PartitionKey, int]:
        """The keys that can yield rows, and how many rows each reads."""
        required = [groups for groups, scan in zip(found, self._scans, strict=True) if scan.required]
        keys = dict.fromkeys(
            key for groups in found for key in groups if all(key in each for each in required)
        )
        return {key: sum(sum(groups[key].values()) for groups in found if key in groups) for key in keys}

    def _here(self, run: Run, iterate: Iterate, batches: list[_Batch]) -> list[Relation]:
        """The first batch runs alone, with all threads: it compiles the code and prepares what all share."""
        threads, team, lock = run.resources.threads, Team(run), threading.Lock()
        done, found = dict[int, Relation](), 0

        def work_on(numbers: Iterator[int], threads: int, reports: bool) -> None:
            nonlocal found
            part = PartialRun(run, threads, lambda: team.failure is not None)
            while team.failure is None and (self.enough is None or not done or found < self.enough):
                with lock:
                    if (number := next(numbers, None)) is None:
                        return
                done[number] = iterate(part, self.batch, batches[number][0], self.result)
                with lock:
                    found += done[number].rows
                    run.finished_partitions(len(batches[number][0]))
                if reports and run.progress:
                    run.progress(len(done) / len(batches))

        share = sum(rows for _, rows in batches) / (threads * _BATCHES_PER_THREAD)
        large = {0, *(number for number, (_, rows) in enumerate(batches) if rows > share)}
        work_on(iter(sorted(large)), threads, True)
        small = iter([number for number in range(len(batches)) if number not in large])
        POOL.run(lambda worker: work_on(small, 1, worker == 0), min(threads, len(batches) - len(large)), team)
        return [done[number] for number in sorted(done)]


def batches_of(run: Run, sizes: Mapping[PartitionKey, int]) -> list[_Batch]:
    """There is always a batch, so that there is a result."""
    most = min(_BATCH_ROWS, run.resources.memory_limit // run.resources.threads // _BYTES_PER_ROW)
    batches: list[_Batch] = [([], 0)]
    for key, rows in sizes.items():
        if batches[-1][0] and batches[-1][1] + rows > most:
            batches.append(([], 0))
        batches[-1][0].append(key)
        batches[-1] = batches[-1][0], batches[-1][1] + rows
    return batches

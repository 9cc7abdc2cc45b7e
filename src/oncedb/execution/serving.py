"""A cluster worker's end of an exchange: the subplan, lowered there, for any batch of partitions."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from oncedb.columns.vectors import Relation
from oncedb.execution.lowering.context import Advice
from oncedb.execution.lowering.nodes import lower_remote_plan
from oncedb.execution.operators.exchange import batches_of
from oncedb.execution.runtime.remote import PartitionKey, RemotePlan
from oncedb.execution.runtime.run import PartialRun, Run
from oncedb.execution.scheduler import Scheduler


class ServedPlan:
    """Threads may share it. What does not depend on the partition is worked out once, and kept."""

    def __init__(self, plan: RemotePlan, run: Run, advice: Advice) -> None:
        self._run, self._scheduler = run, Scheduler(run)
        self._exchange = lower_remote_plan(plan, run.catalog, advice)

    def results(
        self, sizes: Sequence[tuple[PartitionKey, int]], is_cancelled: Callable[[], bool]
    ) -> list[Relation]:
        """On the calling thread alone."""
        exchange, results = self._exchange, []
        for keys, _ in batches_of(self._run, dict(sizes)):
            (part := PartialRun(self._run, 1, is_cancelled)).check()
            results.append(self._scheduler.iterate(part, exchange.batch, keys, exchange.result))
            if exchange.enough is not None and sum(result.rows for result in results) >= exchange.enough:
                break
        return results

    def close(self) -> None:
        self._scheduler.close()

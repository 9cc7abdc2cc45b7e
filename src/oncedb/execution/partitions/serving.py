"""The other end of an errand: its subplan, lowered on a worker, for any partitions that it is asked for."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from oncedb.execution.lowering import Advice, Lowering
from oncedb.execution.partitions.errands import Errand, Key
from oncedb.execution.partitions.exchange import PartitionExchange
from oncedb.execution.partitions.runs import BatchRun, Common
from oncedb.execution.run import Run
from oncedb.plan.vectors import Relation


class ServedErrand:
    """Threads may share it. What does not depend on the partition is worked out once, and kept in `run`."""

    def __init__(self, errand: Errand, run: Run, advice: Advice) -> None:
        self._exchange = PartitionExchange(errand.enough)
        lowering = Lowering(errand.plan, run.catalog, advice, errand.join_filter_limit)
        lowering.exchanges.append(self._exchange)
        self._result = lowering.relation(errand.plan, errand.columns)
        self._common = Common(run, self._exchange.batch)

    def results(self, sizes: Sequence[tuple[Key, int]], is_cancelled: Callable[[], bool]) -> list[Relation]:
        """On the calling thread alone."""
        enough, results = self._exchange.enough, []
        for keys, _ in self._exchange.batches(self._common.parent, dict(sizes)):
            part = _WatchedRun(self._common, keys, is_cancelled)
            try:
                part.check()
                results.append(self._result(part))
            finally:
                part.release()
            if enough is not None and sum(result.rows for result in results) >= enough:
                break
        return results


class _WatchedRun(BatchRun):
    def __init__(self, common: Common, keys: Sequence[Key], is_cancelled: Callable[[], bool]) -> None:
        super().__init__(common, keys, 1)
        self._is_cancelled = is_cancelled

    def check(self) -> None:
        if self._is_cancelled():
            self.cancel()
        super().check()

"""The observer of a run under EXPLAIN ANALYZE. It adds up what the scheduler tells it."""

from __future__ import annotations

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import chain
from typing import Any
from weakref import WeakKeyDictionary

from oncedb.data_classes import dataclass
from oncedb.execution.kernels.kernel import OUTPUT
from oncedb.execution.runtime.morsels import Outcome
from oncedb.execution.runtime.results import Results
from oncedb.execution.runtime.run import Run
from oncedb.execution.runtime.signature import CompiledKernel
from oncedb.execution.structures.collect import PickVectors
from oncedb.explain.savings import Savings
from oncedb.physical.methods import (
    ExchangeMethod,
    GroupMethod,
    LinkJoinMethod,
    Measure,
    Method,
    ScanMethod,
    TableJoinMethod,
)
from oncedb.physical.program import Program
from oncedb.physical.tasks import Pipeline, Task
from oncedb.physical.values import Value


@dataclass
class PipelineProfile:
    rows: int = 0  # that reached its sink
    run_seconds: float = 0.0
    compile_seconds: float = 0.0
    assumptions: Mapping[Value[Any], object] | None = None  # of its first kernel; None if it never ran


class Profile:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.peak_on_disk = 0
        self.ended = 0.0  # by `time.perf_counter`

    def began(self, program: Program) -> None:
        self.program = program
        self.pipelines = defaultdict[Pipeline[Any], PipelineProfile](PipelineProfile)
        self.savings = Savings()
        self.spilled_ranges = Counter[Task[Any]]()
        self.totals = Counter[Value[Any]]()  # of the counts that methods name
        self.firsts: dict[
            Value[Any], Any
        ] = {}  # of the values that they name; in a loop, the first iteration's
        self.partitions_read = defaultdict[Value[Any], set[int]](set)
        self._ranges_so_far = WeakKeyDictionary[Run, int]()
        self._counts = defaultdict[Task[Any], list[tuple[Value[Any], Value[int]]]](list)
        self._watched, self._partition_lists = set[Value[Any]](), set[Value[Any]]()
        for method in chain.from_iterable(program.methods.values()):
            self._watch(method)

    def _watch(self, method: Method) -> None:
        match method:
            case ScanMethod(partitions=Value() as partitions, by_key=by_key):
                self._partition_lists.add(partitions)
                self._watched.update(filter(None, [by_key]))
            case LinkJoinMethod(passing=value) | ExchangeMethod(loop=value):
                self._watched.add(value)
            case TableJoinMethod():
                self._watched.update(filter(None, [method.bitmap, method.decision, method.sorted]))
            case GroupMethod(groups=value):
                self._counts[value.tasks[0]].append((value, value.attr("spilled")))
            case Measure(count=value):
                self._counts[value.tasks[0]].append((value, value))

    def compiled(self, pipeline: Pipeline[Any], seconds: float) -> None:
        with self._lock:
            self.pipelines[pipeline].compile_seconds += seconds

    def called(
        self, pipeline: Pipeline[Any], kernel: CompiledKernel, outcome: Outcome, seconds: float
    ) -> None:
        with self._lock:
            profile, signature = self.pipelines[pipeline], kernel.signature
            profile.run_seconds += seconds
            profile.assumptions = (
                signature.assumptions if profile.assumptions is None else profile.assumptions
            )
            for counter, cell in signature.counters.items():
                rows = sum(worker.frame[cell] for worker in outcome.workers)
                if counter is OUTPUT:
                    profile.rows += rows
                else:
                    self.savings.rows[counter] += rows
            self.savings.note_call(pipeline, outcome)

    def finished(self, task: Task[Any], results: Results, run: Run) -> None:
        with self._lock:
            self.spilled_ranges[task] += run.spilled_ranges - self._ranges_so_far.get(run, 0)
            self._ranges_so_far[run], self.peak_on_disk = run.spilled_ranges, run.memory.peak_on_disk
            for name, count in self._counts.get(task, ()):
                self.totals[name] += results[count]
            if isinstance(task, PickVectors) and task.source.count:
                self.savings.scans[task.source.row].rows_read += results[task.source.count]

    def leaving(self, results: Results) -> None:
        with self._lock:
            self.ended = time.perf_counter()
            for value in self._watched & results.keys():
                self.firsts.setdefault(value, results[value])
            for value in self._partition_lists & results.keys():
                self.partitions_read[value].update(results[value])

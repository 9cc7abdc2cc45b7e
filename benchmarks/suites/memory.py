"""TPC-H 10 under a memory limit of 500 MB, which loading, learning links and each query must keep."""

import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks.datasets.tpc import Tpc
from benchmarks.harness.cases import Case, repeated_queries
from benchmarks.harness.databases import learn_links
from benchmarks.harness.engines import Engine
from benchmarks.harness.memory import added_memory, read_through

OFF = ("summaries",)
LIMIT = 500  # MB


def prepare(bench):
    (tpc := Tpc(bench, "tpch", 10)).database()
    return tpc


def run(bench, tpc):
    """Each step is measured in a new process, where no memory is left over from another to be used again."""
    bench = replace(bench, ours=tuple(side.having(memory_limit=f"{LIMIT}MB") for side in bench.ours))
    queries, over = bench.chosen(tpc.queries()), []

    def measured(case, connecting, *work):
        for side in bench.ours:
            with bench.worker(side, (Engine.connect, *connecting(side))) as worker:
                if (size := case.attempt(worker, worker.call, added_memory, *work)) is not None:
                    case.figures[side.name]["MB added"] = size / 1e6
                if size is None or size > LIMIT * 1e6:
                    over.append(f"{case.name} ({side.name})")
        return case

    with tempfile.TemporaryDirectory(dir=bench.scratch) as folder:
        steps = {"loading": (Engine.load, tpc.files()), "learning links": (learn_links, [*queries.values()])}
        for name, work in steps.items():
            yield measured(Case(name, "set-up"), lambda side: [Path(folder, side.name)], *work)
    with bench.workers(database := tpc.database()) as workers:
        for case in repeated_queries(bench, workers, queries):
            yield measured(
                case, lambda side: [database / side.engine, True], read_through, queries[case.name]
            )
    if over:
        raise RuntimeError(f"these did not keep the memory limit: {', '.join(over)}")

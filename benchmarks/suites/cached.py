"""First runs of TPC-H 10 and TPC-DS 1 in new processes: with an empty code cache, and with a filled one."""

import tempfile

from benchmarks.datasets.tpc import Tpc
from benchmarks.harness.cases import Case, asking

OFF = ("summaries",)


def prepare(bench):
    return {tpc: tpc.database() for tpc in (Tpc(bench, "tpch", 10), Tpc(bench, "tpcds", 1))}


def run(bench, databases):
    for tpc, database in databases.items():
        for name, sql in bench.chosen(tpc.queries()).items():
            cases = [Case(name, f"{tpc.benchmark} {kind}") for kind in ("first", "cached")]
            for _ in range(bench.options.trials):
                with tempfile.TemporaryDirectory(dir=bench.scratch) as caches:
                    for case in cases:
                        with bench.workers(database, code_caches=caches) as workers:
                            case.turn(workers, asking(sql, limit=bench.limit()))
            yield from cases

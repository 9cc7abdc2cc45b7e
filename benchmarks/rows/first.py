"""TPC-H at scale factor 10, each query in a new process with an empty code cache."""

from benchmarks.harness.cases import in_new_processes
from benchmarks.harness.databases import read_into_page_cache
from benchmarks.rows.tpch import OFF, prepare

__all__ = ["OFF", "prepare", "run"]


def run(bench, tpc):
    database = tpc.database()
    read_into_page_cache(*{database / side.engine for side in bench.sides})
    yield from in_new_processes(bench, database, bench.chosen(tpc.queries()), bench.limit())

"""TPC-H at scale factor 10, loaded, repeated."""

from benchmarks.datasets.tpc import Tpc
from benchmarks.harness.cases import repeated_queries

OFF = ("summaries",)


def prepare(bench):
    (tpc := Tpc(bench, "tpch", 10)).database()
    return tpc


def run(bench, tpc):
    with bench.workers(tpc.database(), sides=tpc.sides()) as workers:
        yield from repeated_queries(bench, workers, bench.chosen(tpc.queries()))

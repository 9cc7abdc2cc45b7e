"""TPC-H at scale factor 1 through views on Parquet files, repeated."""

from benchmarks.datasets.tpc import Tpc
from benchmarks.harness.cases import repeated_queries
from benchmarks.harness.engines import Engine, quoted

OFF = ("summaries",)


def prepare(bench):
    tpc = Tpc(bench, "tpch", 1)
    return tpc.files(), tpc.queries()


def run(bench, data):
    files, queries = data
    views = (f"CREATE VIEW {file.stem} AS FROM read_parquet({quoted(file)})" for file in files)
    with bench.workers(None, (Engine.execute, *views)) as workers:
        yield from repeated_queries(bench, workers, bench.chosen(queries))

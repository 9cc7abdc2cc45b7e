"""TPC-DS at scale factor 1, loaded, repeated."""

from benchmarks.datasets.tpc import Tpc
from benchmarks.rows.tpch import OFF, run

__all__ = ["OFF", "prepare", "run"]


def prepare(bench):
    (tpc := Tpc(bench, "tpcds", 1)).database()
    return tpc

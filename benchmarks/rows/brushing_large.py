"""The same brushing on ten million flights, with all learning timed."""

from benchmarks.datasets.flights import jittered
from benchmarks.rows import brushing


def prepare(bench):
    return jittered(bench, bench.sized(10_000_000))


def run(bench, database):
    return brushing.run(bench, database, quick=0.012)

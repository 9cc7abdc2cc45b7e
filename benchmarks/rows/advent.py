"""Advent of Code 2024 in SQL, each query once in a new process."""

from benchmarks.harness.cases import in_new_processes


def run(bench, _):
    yield from in_new_processes(bench, None, bench.chosen(bench.queries("advent")), bench.limit(quick=10))

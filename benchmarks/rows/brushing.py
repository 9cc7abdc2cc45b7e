"""Recorded brushing of six linked histograms, on 330,000 flights."""

import csv

from benchmarks.datasets.flights import jittered
from benchmarks.harness.cases import Case, asking

OFF = ("summaries",)
WIDTHS = {"distance": 200, "arr_time": 1, "dep_time": 1, "dep_delay": 5, "arr_delay": 5, "air_time": 20}
_MOVEMENTS_IN_A_TURN = 10


def prepare(bench):
    return jittered(bench, bench.sized(330_000, least=1000))


def run(bench, database, quick=0.05):
    """A case is a trace, in a new process. Its time is that of all its queries."""
    traces = {file.stem: file for file in sorted(bench.corpus("crossfilter").glob("*.tsv"))}
    for name, file in bench.named(traces).items():
        case, steps = Case(name, combine=sum), bench.stretch(list(movements(file)), quick)
        with bench.workers(database) as workers:
            for first in range(0, len(steps), _MOVEMENTS_IN_A_TURN):
                queries = (sql for step in steps[first : first + _MOVEMENTS_IN_A_TURN] for sql in step)
                case.turn(workers, asking(*queries, limit=bench.limit()))
        case.note = f"{len(steps)} movements"
        yield case


def movements(file):
    """For each, the queries of the five other charts."""
    ranges = {}
    with file.open() as lines:
        for row in csv.DictReader(lines, delimiter="\t"):
            moved = row["chart"]
            ranges[moved] = row["low"] and f"{row['low']} <= {moved} AND {moved} < {row['high']}"
            yield [histogram(chart, ranges) for chart in WIDTHS if chart != moved]


def histogram(chart, ranges):
    others = " AND ".join(ranges[other] for other in WIDTHS if other != chart and ranges.get(other))
    where = f"WHERE {others} " if others else ""
    return f"SELECT floor({chart} / {WIDTHS[chart]}) AS bin, count(*) FROM flights {where}GROUP BY bin"

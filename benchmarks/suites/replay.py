"""Replays a Kubernetes rule file for an hour over three days of samples, with sharing and without.

The first run plans and compiles, as `oncedb run` does. The repeat replays the next hour with the file read
anew: it finds the connection's plans and machine code, but no panes or results. Every recorded sample is
compared.
"""

from benchmarks.datasets.apiserver import load_apiserver
from benchmarks.datasets.metrics import END
from benchmarks.harness.cases import Case
from benchmarks.harness.comparing import rows_difference
from benchmarks.harness.databases import stored
from benchmarks.harness.engines import timed

_FOLLOWING = "a minute at a time"  # as a follower runs
RECORDED = """SELECT labels, timestamp, value FROM samples JOIN series ON series = id
              WHERE name NOT LIKE 'apiserver_request\\_%' ESCAPE '\\'"""


def prepare(bench):
    seconds = bench.sized(60, least=2) * 60
    start = END - bench.sized(72) * 3600 - 2 * seconds
    return seconds, stored(bench, f"apiserver-{END - start}", (_load, start), sides=bench.ours)


def _load(engine, start):
    load_apiserver(engine.db, start, END)


def run(bench, data):
    (seconds, database), rules = data, bench.corpus("rules/kube-apiserver-slo.yml")
    sides = (*bench.ours, bench.ours[-1].having("unshared", sharing=False), bench.ours[-1].having(_FOLLOWING))
    with bench.workers(database, sides=sides, writing=True) as workers:
        for part, start in (("first", END - 2 * seconds), ("repeat", END - seconds)):
            case = Case(rules.stem, part, differ=rows_difference)
            case.turn(workers, lambda worker, start=start: worker.call(replay, rules, start, seconds))
            yield case


def replay(engine, rules, start, seconds):
    def evaluate():
        workload, stride = engine.db.workload(rules), 60 if engine.side.name == _FOLLOWING else seconds
        for first in range(start, start + seconds, stride):
            for evaluation in workload.replay(first + 1, first + stride):
                if evaluation.error:
                    raise evaluation.error

    return timed(evaluate)[0], engine.db.sql(RECORDED).fetchall()

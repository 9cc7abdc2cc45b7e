"""TPC-H at scale factor 10 with other literals, each text once."""

import random

from benchmarks.datasets.tpch_parameters import substitute
from benchmarks.harness.cases import Case, asking
from benchmarks.rows.tpch import OFF, prepare

__all__ = ["OFF", "prepare", "run"]


def run(bench, tpc):
    """The query with its usual literals runs first, and is not counted."""
    templates, trials = bench.queries("tpch"), bench.options.trials
    with bench.workers(tpc.database()) as workers:
        for name, usual in bench.chosen(tpc.queries()).items():
            case, rng = Case(name), random.Random(f"{name} {bench.options.seed}")
            texts = (substitute(name, templates[name], rng, tpc.scale) for _ in range(trials * 20))
            for sql in list(dict.fromkeys((usual, *texts)))[: trials + 1]:
                case.turn(workers, asking(sql, limit=bench.limit()), counted=sql != usual)
            yield case

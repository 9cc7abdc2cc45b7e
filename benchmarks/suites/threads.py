"""Processor time on 32 threads against that on two, and the share of it that only one thread can take."""

import time

from benchmarks.harness.cases import Case, repeated
from benchmarks.harness.engines import OnceDB
from benchmarks.rows import h2o

OFF = ("summaries",)
QUERIES = {
    "100,000 groups": "SELECT id6, sum(v3) FROM x_group GROUP BY id6",
    "a million groups": "SELECT id3 % 1000000 * 7919::BIGINT AS k, sum(v1) FROM x GROUP BY k",
    "a group for each row": "SELECT v1, id3, count(*) FROM x GROUP BY ALL",
    "a hash join": "SELECT sum(v1 * v2) FROM x JOIN big ON x.id3 * 2654435761 = big.id3 * 2654435761",
    "a sort of doubles": "SELECT id3, v1 FROM x ORDER BY v1, id3",
    "a sort of text": "SELECT id3 FROM x ORDER BY id6",
    "a window": "SELECT max(s) FROM (SELECT sum(v3) OVER (PARTITION BY id6 ORDER BY v3) AS s FROM x_group)",
}

prepare = h2o.prepare


def run(bench, database):
    with bench.workers(database) as workers:
        for name, sql in bench.chosen(QUERIES).items():
            case = repeated(bench, workers, Case(name), [sql])
            for worker in workers:
                case.figures[worker.side.name] |= case.attempt(worker, worker.call, scaling, sql) or {}
            yield case


def scaling(engine, sql):
    seconds, figures = {}, {}
    for threads in (32, 2):
        engine.execute(f"SET threads = {threads}")
        seconds[threads], shared = min(processor_time(engine, sql) for _ in range(3))
    if isinstance(engine, OnceDB):
        figures["% on one thread"] = 100 * (1 - shared / seconds[2])
    engine.execute(f"SET threads = {engine.side.threads}")
    return figures | {"processor time of 32 threads over 2": seconds[32] / seconds[2]}


def processor_time(engine, sql):
    """In all, and while OnceDB's pool had work for several threads. This looks inside the engine."""
    shared, is_within = 0.0, False

    def timed(work, count, team):
        nonlocal shared, is_within
        if count < 2 or is_within:
            return share(work, count, team)
        is_within, started = True, time.process_time()
        share(work, count, team)
        is_within, shared = False, shared + time.process_time() - started

    if isinstance(engine, OnceDB):
        from oncedb.execution.runtime.workers import POOL

        share, POOL.run = type(POOL).run.__get__(POOL), timed
    started = time.process_time()
    engine.arrow(sql)
    return time.process_time() - started, shared

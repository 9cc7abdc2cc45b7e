"""One row of a million by its key, repeated with a parameter."""

import statistics

from benchmarks.harness.cases import Case, repeated
from benchmarks.harness.comparing import rows_difference
from benchmarks.harness.engines import Engine

TABLE = "CREATE TABLE item (id BIGINT PRIMARY KEY, name VARCHAR, price DOUBLE)"
ROWS = "INSERT INTO item SELECT i, 'item ' || i, i / 8 FROM range({}) r(i)"
POINT = "SELECT name, price FROM item WHERE id = ?"


def run(bench, _):
    rows = bench.sized(1_000_000)
    keys = [number * 7919 % rows for number in range(300)]
    with bench.workers(None, (Engine.execute, TABLE, ROWS.format(rows))) as workers:
        yield repeated(bench, workers, Case("by key", differ=rows_difference), keys, run=look_up)


def look_up(engine, keys, _):
    seconds, answers = zip(*(engine.fetch((POINT, [key])) for key in keys), strict=True)
    return statistics.median(seconds), [row for rows in answers for row in rows]

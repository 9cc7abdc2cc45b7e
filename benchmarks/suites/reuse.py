"""A small join, repeated: as it is, with new literals, with now(), and after inserts."""

import statistics

from benchmarks.harness.cases import Case
from benchmarks.harness.comparing import rows_difference
from benchmarks.harness.databases import stored
from benchmarks.harness.engines import Engine

OFF = ("summaries",)
TABLES = """
    CREATE TABLE shop AS SELECT i AS id, 'town ' || i % 3 AS town FROM range(1000) r(i);
    CREATE TABLE sale AS SELECT i % 1000 AS shop, i % 97 AS price,
        TIMESTAMPTZ '2024-01-01 00:00:00+00' AS sold FROM range(10000) r(i)
"""
JOIN = "SELECT town, sum(price) FROM sale JOIN shop ON shop = id WHERE {} GROUP BY town ORDER BY town"
INSERT = "INSERT INTO sale VALUES ({0}, {0} % 97, '2024-01-02 00:00:00+00')"
CASES = {
    "the same text": ("price > 5", ""),
    "new literals": ("price > 5.{}", ""),
    "with now()": ("sold < now() - INTERVAL 1 HOUR", ""),
    "after an insert": ("price > 5", INSERT),
}
_IN_A_TURN = 100


def prepare(bench):
    return stored(bench, "small-sales", (Engine.execute, TABLES))


def run(bench, database):
    """No two runs have the same new literals. An insert is not timed."""
    with bench.workers(database, writing=True) as workers:
        for name, (condition, change) in CASES.items():
            case = Case(name, differ=rows_difference)
            for turn in range(bench.options.repeats + 1):
                asked = turn, condition, change
                case.turn(workers, lambda worker, asked=asked: worker.call(_ask, *asked), counted=turn > 0)
            yield case


def _ask(engine, turn, condition, change):
    seconds, answers = [], []
    for number in range(_IN_A_TURN):
        if change:
            engine.execute(change.format(number))
        took, rows = engine.fetch((JOIN.format(condition.format(f"{turn}{number:03}")),))
        seconds.append(took)
        answers += rows
    return statistics.median(seconds), answers

"""Joins two subqueries over partitioned tables: time, and peak working memory."""

from benchmarks.harness.cases import Case, repeated
from benchmarks.harness.databases import stored
from benchmarks.harness.engines import Engine
from benchmarks.harness.memory import added_memory

OFF = ("summaries",)
QUERY = """
SELECT spent // 500 AS band, count(*), sum(visits)
FROM (SELECT tenant, person, sum(amount) AS spent FROM purchase GROUP BY tenant, person) p
JOIN (SELECT tenant, person, count(*) AS visits FROM visit GROUP BY tenant, person) v USING (tenant, person)
GROUP BY band ORDER BY band
"""


def make(engine, partitions, size):
    """Half of the rows go to each table. Both engines store them in the order of the partitions."""
    half, clause = size // 2, "" if engine.side.is_peer else "PARTITIONED BY (tenant)"
    for table, step in (("purchase", 7919), ("visit", 104729)):
        engine.execute(
            f"""CREATE TABLE {table} {clause} AS
                SELECT i // {half} AS tenant, i * {step} % {half // 2 + 1} * 1009 AS person, i % 997 AS amount
                FROM range({partitions * half}) r(i)"""
        )


def prepare(bench):
    size = bench.sized(250_000, least=10)
    return {count: stored(bench, f"partitions-{count}x{size}", (make, count, size)) for count in (20, 200)}


def run(bench, databases):
    for count, database in databases.items():
        with bench.workers(database) as workers:
            case = repeated(bench, workers, Case(f"{count} partitions"), [QUERY])
        with bench.workers(database) as workers:
            for worker in workers:
                case.figures[worker.side.name]["MB added"] = (
                    worker.call(added_memory, Engine.run, [QUERY]) / 1e6
                )
        yield case

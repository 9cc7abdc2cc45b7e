"""A star query that picks 0.01 % of a dimension: with join filters off, on, and with an index."""

from benchmarks.harness.cases import Case, repeated
from benchmarks.harness.databases import stored
from benchmarks.harness.engines import Engine

OFF = ("summaries", "links")
QUERY = "SELECT count(*), sum(amount) FROM {fact} JOIN shop ON shop_id = id WHERE town = 77"
MODES = {  # DuckDB has no index
    "filters off": "SET join_filter_limit = 0",
    "filters on": "RESET join_filter_limit",
    "with an index": "CREATE INDEX by_{fact} ON {fact} (shop_id)",
}


def statements(rows, shops):
    yield f"CREATE TABLE shop AS SELECT i AS id, i * 7919 % 10000 AS town FROM range({shops}) r(i)"
    for name, key in (("scattered", f"i * 1000003 % {shops}"), ("clustered", f"i * {shops} // {rows}")):
        yield f"CREATE TABLE {name} AS SELECT {key} AS shop_id, i % 997 AS amount FROM range({rows}) r(i)"


def prepare(bench):
    rows = bench.sized(50_000_000)
    return stored(bench, f"star-{rows}", (Engine.execute, *statements(rows, bench.sized(1_000_000, 10_000))))


def run(bench, database):
    with bench.workers(database, writing=True) as workers:
        for fact in ("scattered", "clustered"):
            for mode, change in MODES.items():
                for worker in workers:
                    if not worker.side.is_peer:
                        worker.call(Engine.execute, change.format(fact=fact))
                yield repeated(bench, workers, Case(fact, mode), [QUERY.format(fact=fact)])

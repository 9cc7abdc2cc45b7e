"""A dashboard of twenty tiles over one three-table TPC-H join: as a batch, unshared, and in DuckDB."""

from benchmarks.datasets.tpc import Tpc
from benchmarks.harness.cases import Case, repeated
from benchmarks.harness.engines import timed
from benchmarks.harness.results import Answer

OFF = ("summaries",)
JOIN = "lineitem JOIN orders ON l_orderkey = o_orderkey JOIN customer ON o_custkey = c_custkey"
PERIOD = "o_orderdate >= DATE '1994-01-01'"
REVENUE = "sum(l_extendedprice * (1 - l_discount)) AS revenue"
YEAR = "year(o_orderdate)"

# What it selects, its own filter, its keys, and what follows.
TILES = (
    (f"{REVENUE}, count(*), avg(l_discount)", "", "", ""),
    (REVENUE, "l_returnflag = 'R'", "", ""),
    (REVENUE, "", YEAR, "ORDER BY 1"),
    (REVENUE, "", f"{YEAR}, month(o_orderdate)", "ORDER BY 1, 2"),
    (REVENUE, "c_mktsegment = 'BUILDING'", YEAR, "ORDER BY 1"),
    (f"{REVENUE}, avg(l_quantity)", "", "c_mktsegment", "ORDER BY 1"),
    (REVENUE, "", "c_nationkey", "ORDER BY revenue DESC LIMIT 5"),
    (REVENUE, "", "c_nationkey", "ORDER BY revenue DESC LIMIT 20"),
    (REVENUE, "c_mktsegment = 'AUTOMOBILE'", "c_nationkey", "ORDER BY revenue DESC LIMIT 10"),
    ("count(*), sum(l_quantity)", "", "l_shipmode", "ORDER BY 1"),
    ("count(*)", "l_receiptdate > l_commitdate", "l_shipmode", "ORDER BY 1"),
    ("count(*), avg(l_extendedprice)", "", "o_orderpriority, l_returnflag", "ORDER BY 1, 2"),
    (REVENUE, "o_orderpriority IN ('1-URGENT', '2-HIGH')", "c_mktsegment, l_shipmode", "ORDER BY 1, 2"),
    ("max(l_extendedprice), avg(l_discount)", "l_quantity >= 25", "l_returnflag", "ORDER BY 1"),
    (REVENUE, "", "c_custkey, c_name", "ORDER BY revenue DESC, 1 LIMIT 10"),
    (REVENUE, "", "c_custkey, c_name", "ORDER BY revenue DESC, 1 LIMIT 100"),
    ("median(l_extendedprice)", "", "c_mktsegment", "ORDER BY 1"),
    ("quantile_cont(l_extendedprice, 0.9)", "", "c_mktsegment", "ORDER BY 1"),
    ("quantile_cont(l_extendedprice, 0.95)", "", "c_mktsegment", "ORDER BY 1"),
    ("quantile_disc(l_extendedprice, 0.99)", "", "c_mktsegment", "ORDER BY 1"),
)


def tile(values, condition, keys, rest, also=""):
    where = " AND ".join(filter(None, (PERIOD, condition, also)))
    grouping = f"GROUP BY {keys}" if keys else ""
    return f"SELECT {keys}{', ' * bool(keys)}{values} FROM {JOIN} WHERE {where} {grouping} {rest}"


def prepare(bench):
    return Tpc(bench, "tpch", 1).database()


def run(bench, database):
    queries = [tile(*each) for each in TILES]
    unshared = bench.ours[-1].having("unshared", sharing=False)
    with bench.workers(database, sides=(*bench.sides, unshared)) as workers:
        first = Case("twenty tiles", "first")
        first.turn(workers, lambda worker: worker.call(batch, queries, True, limit=bench.limit()))
        yield first
        case = repeated(bench, workers, Case("twenty tiles", "repeat"), queries, run=batch)
        for worker in workers[: len(bench.ours)]:
            case.figures[worker.side.name]["seconds to plan and explain 200 queries"] = worker.call(plan_many)
        yield case


def batch(engine, queries, digest):
    if engine.package != "oncedb":
        return engine.run(queries, digest)
    seconds, tables = timed(lambda: [result.to_arrow() for result in engine.db.batch(queries)])
    return seconds, [Answer.of(sql, table, digest) for sql, table in zip(queries, tables, strict=True)]


def plan_many(engine):
    """The tiles, for each of ten nations."""
    queries = [tile(*each, f"c_nationkey = {nation}") for each in TILES for nation in range(10)]
    return timed(engine.db.explain_batch, queries)[0]

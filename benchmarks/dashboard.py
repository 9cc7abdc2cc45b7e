"""A dashboard of twenty tiles over one three-table TPC-H join: as a batch, unshared, and in DuckDB."""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import tpch
from benchmarks.answers import arrow_rows, difference, order_columns
from benchmarks.databases import Databases
from oncedb.session.settings import default_threads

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


def timed(work):
    started = time.perf_counter()
    return work(), (time.perf_counter() - started) * 1000


def compare(databases, queries, repeats):
    """Each way's milliseconds for the first run on a new connection, and its median after that."""
    with databases.open_oncedb() as db, databases.open_oncedb() as unshared, databases.open_duckdb() as duck:
        unshared.sql("SET sharing = false")
        ways = {
            "batch": lambda: [result.to_arrow() for result in db.batch(queries)],
            "unshared": lambda: [result.to_arrow() for result in unshared.batch(queries)],
            "DuckDB": lambda: [duck.sql(sql).to_arrow_table() for sql in queries],
        }
        runs = [{name: timed(work) for name, work in ways.items()} for _ in range(repeats + 1)]
    for run in runs:
        for name in ("batch", "unshared"):
            for sql, ours, theirs in zip(queries, run[name][0], run["DuckDB"][0], strict=True):
                order = order_columns(sql, ours.column_names)
                if problem := difference(arrow_rows(ours), arrow_rows(theirs), order):
                    sys.exit(f"{name} differs from DuckDB: {problem}\n{sql}")
    return {name: (runs[0][name][1], statistics.median(run[name][1] for run in runs[1:])) for name in ways}


def planning_seconds(databases):
    """For 200 different queries, from their text to a plan: the tiles, for each of ten nations."""
    queries = [tile(*each, f"c_nationkey = {nation}") for each in TILES for nation in range(10)]
    with databases.open_oncedb() as db:
        db.sql("SELECT 1")
        return timed(lambda: db.explain_batch(queries))[1] / 1000


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.dashboard", description=__doc__)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--explain", action="store_true")
    arguments, queries = parser.parse_args(), [tile(*each) for each in TILES]
    data = tpch.generate(arguments.scale, tpch.cache_folder() / f"tpch-sf{arguments.scale:g}")
    with tempfile.TemporaryDirectory(dir=tpch.cache_folder()) as folder:
        databases = Databases(Path(folder), default_threads(), {})
        databases.load([data / f"{table}.parquet" for table in ("lineitem", "orders", "customer")])
        databases.learn_links(queries[:1])
        if arguments.explain:
            with databases.open_oncedb() as db:
                print(db.explain_batch(queries, analyze=True))
        times = compare(databases, queries, arguments.repeats)
        print(f"{'':<10}{'first, ms':>10}{'repeat, ms':>12}{'the batch is':>14}")
        for name, (first, repeat) in times.items():
            print(f"{name:<10}{first:>10.0f}{repeat:>12.1f}{repeat / times['batch'][1]:>13.1f}x")
        print(f"Planning and explaining 200 queries: {planning_seconds(databases):.2f} s")


if __name__ == "__main__":
    main()

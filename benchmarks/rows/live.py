"""Twelve tiles over a four-table join of TPC-H at scale factor 1, refreshed 40 times while rows arrive."""

import random

from benchmarks.datasets.tpc import Tpc
from benchmarks.datasets.tpch_parameters import REGIONS
from benchmarks.harness.cases import Case, asking
from benchmarks.harness.databases import loaded
from benchmarks.harness.engines import Engine

JOIN = """lineitem JOIN orders ON l_orderkey = o_orderkey JOIN customer ON o_custkey = c_custkey
          JOIN nation ON c_nationkey = n_nationkey"""
REVENUE = "sum(l_extendedprice * (1 - l_discount)) AS revenue"
TILES = (  # its keys, its values, and what follows
    ("", f"{REVENUE}, count(*)", ""),
    ("", "avg(l_discount), avg(l_quantity), max(l_extendedprice)", ""),
    ("year(o_orderdate)", REVENUE, "ORDER BY 1"),
    ("date_trunc('month', o_orderdate)", f"{REVENUE}, count(*)", "ORDER BY 1"),
    ("n_name", REVENUE, "ORDER BY revenue DESC"),
    ("c_mktsegment", f"{REVENUE}, avg(l_quantity)", "ORDER BY 1"),
    ("l_shipmode", "count(*), sum(l_quantity)", "ORDER BY 1"),
    ("l_shipmode", "count(*) FILTER (l_receiptdate > l_commitdate)", "ORDER BY 1"),
    ("o_orderpriority", "count(*), avg(l_extendedprice)", "ORDER BY 1"),
    ("l_returnflag, l_linestatus", REVENUE, "ORDER BY 1, 2"),
    ("o_orderstatus", f"{REVENUE}, min(l_shipdate)", "ORDER BY 1"),
    ("n_name, c_mktsegment", REVENUE, "ORDER BY revenue DESC LIMIT 10"),
)
REFRESHES = 40
_KEYS = 1000  # these many order keys have 250 orders, and about 1,000 lines
_NEW_KEYS = 100_000_000


def prepare(bench):
    """It has no links yet."""
    tpc = Tpc(bench, "tpch", 1)
    return loaded(bench, f"live-{tpc.scale:g}", tpc.files("lineitem", "orders", "customer", "nation"))


def run(bench, database):
    """Each refresh of the second half is a warm case. The changes themselves are not timed."""
    rng, whole = random.Random(bench.options.seed), Case("all refreshes", "with all learning", combine=sum)
    count = len(bench.stretch(range(REFRESHES), quick=0.4))
    with bench.workers(database, writing=True) as workers:
        for number in range(count):
            for worker in workers:
                whole.attempt(worker, worker.call, Engine.execute, *changes(number), limit=bench.limit())
            whole.turn(workers, asking(*tiles(rng), limit=bench.limit()))
            if number >= count // 2:
                yield whole.last_turn(f"refresh {number + 1}", "once warm")
    yield whole


def changes(number):
    for table, key in (("orders", "o_orderkey"), ("lineitem", "l_orderkey")):
        yield f"""INSERT INTO {table} SELECT * REPLACE ({key} + {_NEW_KEYS} AS {key}) FROM {table}
                  WHERE {key} >= {number * _KEYS} AND {key} < {(number + 1) * _KEYS}"""
    if number % 5 == 4:
        yield f"DELETE FROM lineitem WHERE l_orderkey BETWEEN {number * _KEYS} AND {number * _KEYS + 100}"


def tiles(rng):
    year, month = rng.randint(1992, 1996), rng.randint(1, 12)
    dates = (f"DATE '{each}-{month:02}-01'" for each in (year, year + rng.randint(1, 2)))
    where = "o_orderdate >= {} AND o_orderdate < {} AND n_regionkey = {}".format(
        *dates, rng.randrange(len(REGIONS))
    )
    for keys, values, rest in TILES:
        outputs, grouping = (f"{keys}, {values}", f"GROUP BY {keys}") if keys else (values, "")
        yield f"SELECT {outputs} FROM {JOIN} WHERE {where} {grouping} {rest}"

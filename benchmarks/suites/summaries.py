"""What learning summaries costs where none can help: workloads on TPC-H 1, with them and without."""

import random

from benchmarks.datasets.tpc import Tpc
from benchmarks.harness.cases import Case, asking

JOIN = "lineitem JOIN orders ON l_orderkey = o_orderkey"
KEYS = "l_shipmode", "l_returnflag", "o_orderpriority", "year(o_orderdate)", "l_linenumber", "o_orderstatus"
VALUES = "l_quantity", "l_extendedprice", "l_discount", "l_tax", "o_totalprice"
WORKLOADS = {  # each makes a query from a random generator and the query's number
    "each query new": lambda rng, n: (
        f"""
        SELECT {rng.choice(KEYS)}, {rng.choice(["sum", "avg", "max"])}({rng.choice(VALUES)} + {n})
        FROM {JOIN} WHERE {rng.choice(VALUES)} > {rng.randrange(5)} GROUP BY 1"""
    ),
    "a group for every row": lambda rng, n: (
        f"""
        SELECT l_orderkey, l_linenumber, sum(l_quantity) AS q FROM lineitem WHERE l_quantity < {30 + n % 20}
        GROUP BY ALL ORDER BY q DESC, 1, 2 LIMIT 5"""
    ),
    "a condition with a value for every row": lambda rng, n: (
        f"""
        SELECT l_shipmode, count(*) FROM lineitem
        WHERE l_extendedprice > {rng.randrange(90_000)} GROUP BY 1"""
    ),
    "a few rows by their key": lambda rng, n: (
        f"""
        SELECT count(*), sum(l_quantity) FROM lineitem WHERE l_orderkey = {rng.randrange(1_000_000)}"""
    ),
}
_TURNS, _IN_A_TURN = 20, 10


def prepare(bench):
    return Tpc(bench, "tpch", 1).database()


def run(bench, database):
    without = bench.ours[-1].having("summaries off", summaries=False)
    for name, query in bench.named(WORKLOADS).items():
        case, rng = Case(name, combine=sum), random.Random(bench.options.seed)
        with bench.workers(database, sides=(*bench.sides, without)) as workers:
            for turn in range(len(bench.stretch(range(_TURNS), quick=0.25))):
                queries = [query(rng, turn * _IN_A_TURN + n) for n in range(_IN_A_TURN)]
                case.turn(workers, asking(*queries, limit=bench.limit()))
        yield case

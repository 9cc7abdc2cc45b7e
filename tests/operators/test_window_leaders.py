"""A filter on a window's rank keeps most rows from the sort, and changes no answer."""

import re

import duckdb
import pytest

import oncedb
from oracle import explain

TABLE = """CREATE TABLE t AS SELECT i, nullif(i % 7, 3) AS part, i * 1000003 AS wide,
           CASE WHEN i % 11 > 0 THEN (i * 7919) % 1009 END AS v FROM range(20000) AS r(i)"""


@pytest.mark.parametrize(
    ("rank", "is_pruned"),
    [
        ("row_number() OVER (PARTITION BY part ORDER BY v DESC, i)", True),
        ("rank() OVER (ORDER BY v)", True),
        ("dense_rank() OVER (PARTITION BY part ORDER BY v)", False),
        ("row_number() OVER (PARTITION BY wide ORDER BY v NULLS FIRST)", False),
    ],
)
@pytest.mark.parametrize("wanted", ["r <= 3", "i + r > 9 AND r < 4", "r = 1"])
def test_the_first_ranks(rank, is_pruned, wanted):
    query = f"SELECT i, r FROM (SELECT i, {rank} AS r FROM t) WHERE {wanted} ORDER BY i"
    with oncedb.connect() as db, duckdb.connect() as duck:
        db.sql(TABLE), duck.sql(TABLE)
        assert db.sql(query).fetchall() == duck.sql(query).fetchall()
        plan = db.sql(f"EXPLAIN ANALYZE {query}").fetchall()[0][-1]
        collected = re.search(r" t -> collect +rows=(\d+)", plan)  # a whole table is sorted where it lies
        assert bool(collected and int(collected[1]) < 2000) == is_pruned


@pytest.mark.parametrize("keys", ["p", "i % 2, p"])
def test_a_join_through_a_link_drops_whole_partitions_before_the_window(both, keys):
    both.execute("""
        CREATE TABLE p AS SELECT i * 3 AS id, i % 50 AS x FROM range(500) r(i);
        CREATE TABLE c AS SELECT nullif(i * 7 % 500 * 3, 3) AS p, i FROM range(20000) r(i)
    """)
    query = f"FROM (SELECT *, sum(i) OVER (PARTITION BY {keys}) FROM c) JOIN p ON p = id WHERE x = 1"
    for _ in range(3):
        both.check(query)
    plan = explain(both.db, query, analyze=True)
    assert "method=link" in plan and "c -> collect  rows=360 " in plan

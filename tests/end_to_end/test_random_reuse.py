"""Random queries give DuckDB's rows with other literals and between writes, from the plans that they had.

ONCEDB_SEEDS=17:18 runs only seed 17.
"""

import os
import random
import re

import duckdb
import pytest

import oncedb
from other_literals import counting_plans, far, nearby, outcome, outcome_of_its_own_plan, with_other_literals
from random_campaign import declare_some_keys, engines, insert
from random_queries import random_query
from random_tables import random_tables

# Positions, and what a query with one right answer relies on.
FIXED = re.compile(r"(BY|BY \d.*,|LIMIT|OFFSET|code, \d,|code,) $")
WRITES = (
    "UPDATE {0} SET n = 30000 WHERE rid = {1}",  # the column is stored wider
    "UPDATE {0} SET s = 'entry {1}', code = 'code {1}' WHERE rid = {1}",  # its dictionary grows
    "UPDATE {0} SET a = NULL, m = NULL, d = NULL, p_id = NULL WHERE rid = {1}",  # perhaps its first NULL
    "INSERT INTO {0} (rid, id, p_id, n, s) VALUES (100000 + {2}, -{2}00, 2000000000, -{1}, 'new {1}')",
    "DELETE FROM {0} WHERE rid = {1}",
)


def seeds():
    if chosen := os.environ.get("ONCEDB_SEEDS"):
        return range(*map(int, chosen.split(":")))
    return [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 4))]


def is_fixed(found):
    return FIXED.search(found.string, 0, found.start()) is not None


def is_compared(both, sql):
    """False where either engine raises: whether a bad row is met depends on the plan."""
    try:
        both.duck.execute(sql).fetchall()
    except duckdb.Error:
        return False
    try:
        both.check(sql)
    except oncedb.Error:
        assert outcome(both.db, sql) == outcome_of_its_own_plan(both.db, sql), sql
        return False
    return True


@pytest.mark.parametrize("seed", seeds())
@pytest.mark.slow
def test_plans_serve_other_literals_and_outlive_writes(seed, tmp_path):
    rng = random.Random(seed)
    sized = random_tables(rng)
    tables = [table for table, _ in sized]
    with engines(seed, rng, tmp_path) as both, counting_plans() as planned:
        for table, size in sized:
            both.execute(table.create_statement())
            insert(both, table, table.grow(rng, size))
        declare_some_keys(both.db, rng, tables)
        queries = [random_query(rng, tables) for _ in range(6)]
        for sql in queries * 3:  # which learns their links
            both.check(sql)

        def reused(texts):
            compared = [sql for sql in texts if is_compared(both, sql)]
            return sum(sql not in planned[start:] for sql in compared) / len(compared)

        start = len(planned)
        assert reused(with_other_literals(sql, rng, nearby, is_fixed) for sql in queries * 3) >= 0.5
        reused(with_other_literals(sql, rng, far, is_fixed) for sql in queries * 3)
        for number, write in enumerate(rng.sample(WRITES, len(WRITES)), 1):
            for table in tables:
                both.execute(write.format(table.name, rng.randrange(5), number))
            reused(queries)
        for rid in range(200_000, 200_004):  # links that the updates retired come back meanwhile
            for table in tables:
                both.execute(f"INSERT INTO {table.name} (rid, n) VALUES ({rid}, 3)")
            start = len(planned)
            share = reused(queries)
        assert share >= 0.8

"""Joins by inequalities, and by conditions that Python computes, against DuckDB."""

import os
import random

import pytest

from oncedb import functions
from oracle import explain

ROUNDS = int(os.environ.get("ONCEDB_TEST_ROUNDS", "12"))
VALUES = [
    "{}",
    "CASE {0} WHEN 1 THEN 9223372036854775807 WHEN 2 THEN -9223372036854775807 - 1 ELSE {0} END",
    "({} - 20)::HUGEINT * 1000000000000000000",
    "CASE {0} WHEN 1 THEN 'nan' WHEN 2 THEN '-inf' WHEN 20 THEN -0.0::DOUBLE ELSE ({0} - 21) / 4 END::DOUBLE",
    "DATE '1969-12-20' + {}::INT",
    "to_days({}::INT) - INTERVAL 1 MONTH",
    "repeat('é', ({0} % 7)::INT) || {0}",
    "{} > 20",
]
JOINS = [
    "SELECT l.id, r.id FROM l JOIN r ON {}",
    "SELECT l.id, r.id FROM l LEFT JOIN r ON {}",
    "SELECT l.id, r.id FROM l FULL JOIN r ON {}",
    "SELECT id FROM l WHERE EXISTS (FROM r WHERE {})",
    "SELECT id FROM l WHERE NOT EXISTS (FROM r WHERE {})",
    "SELECT id, EXISTS (FROM r WHERE {}) FROM l",
]


@pytest.mark.slow
def test_random_inequalities(both):
    methods = set()
    for seed in range(ROUNDS):
        r = random.Random(seed)
        value = r.choice(VALUES)
        for name, rows in (("l", 90), ("r", r.choice([0, 1, 64, 65, 150, 150, 150]))):
            a, b = (value.format(f"nullif((i * {r.randrange(99)} + i // 9) % 41, 7)") for _ in "ab")
            columns = f"i AS id, nullif(i % 4, 3) * {r.choice([1, 10**12])} AS k, {a} AS a, {b} AS b"
            both.execute(f"CREATE OR REPLACE TABLE {name} AS SELECT {columns} FROM range({rows}) t(i)")
        compared = (
            f"l.{r.choice('ab')} {r.choice(['<', '<=', '>', '>='])} r.{r.choice('ab')}" for _ in "123"
        )
        conditions = [*compared][: r.choice([1, 2, 2, 3])]
        conditions += r.choice([[], [], ["l.k = r.k"], ["l.k IS NOT DISTINCT FROM r.k", "l.id <> r.id"]])
        both.check(sql := JOINS[seed % len(JOINS)].format(" AND ".join(conditions)))
        methods |= {each for each in ("=range", "+range") if each in explain(both.db, sql, analyze=True)}
    assert methods == {"=range", "+range"}


def test_a_range_tests_few_more_pairs_than_it_finds(db):
    tested = []
    db.create_function("noted", lambda n: tested.append(n) or True, ["BIGINT"], "BOOLEAN")
    db.sql(
        "CREATE TABLE span AS SELECT i * 10 AS lo, if(i = 0, 99999, i * 10 + 9) AS hi FROM range(500) r(i)"
    )
    sql = "SELECT count(*) FROM range(5000) r(n) LEFT JOIN span ON noted(n + lo) AND n BETWEEN lo AND hi"
    assert db.sql(sql).fetchall() == [(9990,)] and len(tested) == 9990


@pytest.mark.parametrize("join", [*JOINS[1:], "SELECT id, (SELECT r.id FROM r WHERE {} AND r.id < 3) FROM l"])
def test_a_python_condition_is_called_for_batches_of_pairs(both, join, monkeypatch):
    calls, compute = [], functions.compute_batch
    monkeypatch.setattr(functions, "compute_batch", lambda *given: calls.append(1) or compute(*given))
    both.execute(
        """CREATE TABLE l AS SELECT i AS id, i % 4 AS k FROM range(12) t(i);
           CREATE TABLE r AS SELECT i AS id, i % 3 AS k FROM range(3500) t(i)"""
    )
    unusual = r"regexp_matches('é' || (l.id * r.id + r.id), '^\pL(7.7.|2)$')"  # it has no shortcut
    both.check(join.format(f"l.k = r.k AND {unusual}"))
    assert 0 < len(calls) < 200

"""Partition-wise joins: when they happen, what they skip and hold, and that answers stay DuckDB's."""

import random

import pytest

import oncedb
from oracle import explain
from partitioned import PARTITION_WISE, create_tables, fact, random_relation


@pytest.fixture
def parts(both, monkeypatch):
    """A batch to each partition."""
    monkeypatch.setattr("oncedb.execution.operators.exchange._BATCH_ROWS", 1)
    create_tables(both)
    return both


def test_only_pairs_within_a_partition_are_examined(db):
    for name, sizes in (("l", (45, 5, 50)), ("r", (55, 15, 30))):
        rows = ", ".join(f"({p}, {n})" for p, size in enumerate(sizes) for n in range(size))
        db.sql(f"CREATE TABLE {name} (p INT, n INT) PARTITIONED BY (p); INSERT INTO {name} VALUES {rows}")
    pairs = []
    db.create_function("less", lambda a, b: pairs.append((a, b)) or a < b, ["INTEGER"] * 2, "BOOLEAN")
    sql = "SELECT count(*) FROM l JOIN r ON l.p = r.p AND less(l.n, r.n)"
    found = db.sql(sql).fetchall()
    assert found == [
        (sum(a < b for m, n in ((45, 55), (5, 15), (50, 30)) for a in range(m) for b in range(n)),)
    ]
    assert found[0][0] <= len(pairs) <= 4050
    assert "partition exchange" in explain(db, sql)


@pytest.mark.parametrize("sql", PARTITION_WISE)
def test_partition_wise_answers(parts, sql):
    parts.check(sql)
    assert "partition exchange" in explain(parts.db, sql)
    parts.db.sql("SET partition_joins = false")
    assert "partition exchange" not in explain(parts.db, sql)


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("a JOIN b ON a.k = b.k", "does not equate the partition keys"),
        ("a JOIN plain ON a.p = plain.k", "is not partitioned"),
        ("(FROM a ORDER BY v LIMIT 50) x JOIN b ON x.p = b.p", "lost its partition key"),
        ("(SELECT b.p FROM a LEFT JOIN b ON a.v = b.w) x LEFT JOIN b ON x.p = b.p", "does not equate"),
    ],
)
def test_explain_says_why_a_join_is_not_partition_wise(parts, source, reason):
    parts.check(sql := f"SELECT count(*) FROM {source}")
    assert reason in explain(parts.db, sql) and "partition exchange" not in explain(parts.db, sql)


@pytest.mark.parametrize(
    ("condition", "partitions"),
    [("true", 4), ("p % 2 = 1", 2), ("p IN (SELECT x FROM plain WHERE k > 0)", 1)],
)
def test_filters_on_the_key_skip_partitions(parts, condition, partitions):
    parts.check(sql := f"SELECT count(*) FROM a JOIN b USING (p) WHERE {condition}")
    assert fact(parts.db, sql, "batches") == [partitions]


def test_a_limit_stops_early(parts):
    sql = "SELECT v FROM a JOIN b USING (p) WHERE p > 2 LIMIT 3"
    assert len(parts.db.sql(sql).fetchall()) == 3
    assert fact(parts.db, sql, "batches") == [1]


def test_an_unpartitioned_table_is_prepared_once(parts):
    seen = []
    parts.db.create_function("noted", lambda x: seen.append(x) or x, ["BIGINT"], "BIGINT")
    parts.db.sql(
        """SET links = false; SELECT sum(y) FROM a JOIN b USING (p, k)
           LEFT JOIN (SELECT k, sum(noted(x)) AS y FROM plain GROUP BY k) USING (k)"""
    )
    assert sorted(seen) == [0, 2, 4, 6, 8, 10]


def test_partitions_survive_appends_and_reopening(tmp_path):
    with oncedb.connect(tmp_path / "db") as db:
        db.sql("CREATE TABLE t (tag TEXT, n INT) PARTITIONED BY (tag)")
        for _ in range(2):
            db.sql("INSERT INTO t VALUES ('x', 1), (NULL, 2), ('y', 3), ('x', 4)")
    with oncedb.connect(tmp_path / "db") as db:
        sql = "SELECT tag, sum(n) FROM t GROUP BY tag ORDER BY tag"
        assert db.sql(sql).fetchall() == [("x", 10), ("y", 6), (None, 4)]
        assert fact(db, sql, "partitions") == [3, 3]


@pytest.mark.parametrize("clause", ["(missing)", "(d)", "(n + 1)", "(n, n)"])
def test_bad_partition_keys_are_refused(db, clause):
    with pytest.raises((oncedb.BindError, oncedb.ParseError)):
        db.sql(f"CREATE TABLE t (n INT, d DOUBLE) PARTITIONED BY {clause}")


def test_a_join_too_large_for_memory_succeeds_by_partition(db):
    for name in "ab":
        db.sql(
            f"CREATE TABLE {name} PARTITIONED BY (p) AS SELECT i % 100 p, i * 9973 k FROM range(600000) r(i)"
        )
    db.sql("SET memory_limit = '8MB'; SET temp_directory = ''; SET links = false")
    sql = "SELECT count(*) FROM a JOIN b USING (p, k)"
    assert db.sql(sql).fetchall() == [(600000,)]
    with pytest.raises(oncedb.OutOfMemoryError):
        db.sql(f"SET partition_joins = false; {sql}")


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 8))])
def test_random_trees_of_partitioned_joins(parts, seed):
    rng = random.Random(seed)

    queries = [
        f"SELECT k, count(*), sum(n), sum(p) FROM {random_relation(rng, rng.randint(1, 2))} GROUP BY k"
        for _ in range(12)
    ]
    for sql in queries:
        parts.check(sql)
    assert any("partition exchange" in explain(parts.db, sql) for sql in queries)

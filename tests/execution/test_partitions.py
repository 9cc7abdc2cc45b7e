"""Partition-wise joins: when they happen, what they skip and hold, and that answers stay DuckDB's."""

import random
import re

import pytest

import oncedb
from oracle import explain


def create(both, name, keys, query):
    both.duck.execute(f"CREATE TABLE {name} AS {query}")
    both.db.sql(f"CREATE TABLE {name} PARTITIONED BY ({keys}) AS {query}")


def fact(db, sql, name):
    return [int(value) for value in re.findall(rf" {name}=(\d+)", explain(db, sql, analyze=True))]


@pytest.fixture
def parts(both, monkeypatch):
    """Partitions 1 to 5 and NULL in `a`, 3 to 7 and NULL in `b`; a batch to each."""
    monkeypatch.setattr("oncedb.execution.partitions.exchange._BATCH_ROWS", 1)
    create(both, "a", "p", "SELECT nullif(i % 6, 0) AS p, i % 7 AS k, i AS v FROM range(120) r(i)")
    create(both, "b", "p", "SELECT nullif(i % 6 + 2, 2)::INT AS p, i % 5 AS k, i AS w FROM range(90) r(i)")
    both.execute("CREATE TABLE plain AS SELECT i AS k, i * 2 AS x FROM range(6) r(i)")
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


@pytest.mark.parametrize(
    "sql",
    [
        *(f"SELECT * FROM a {kind} JOIN b ON a.p = b.p AND v < w" for kind in ("", "LEFT", "RIGHT", "FULL")),
        *(f"SELECT * FROM a {kind} JOIN b ON a.p = b.p AND a.k = b.k" for kind in ("SEMI", "ANTI")),
        "SELECT * FROM a JOIN b ON a.p IS NOT DISTINCT FROM b.p AND a.k = b.k",
        "SELECT v, a.k IN (SELECT nullif(k, 1) FROM b WHERE b.p = a.p) FROM a",
        "SELECT v, (SELECT max(w) FROM b WHERE b.p = a.p) FROM a",
        "SELECT * FROM (SELECT p q, sum(v) FROM a GROUP BY p) JOIN (SELECT DISTINCT p, k FROM b) ON q = p",
        "WITH c AS MATERIALIZED (SELECT p, k, count(*) n FROM a GROUP BY ALL) FROM c JOIN c d USING (p, n)",
        "SELECT *, rank() OVER (PARTITION BY p ORDER BY w) FROM a JOIN b USING (p, k)",
        "SELECT x, count(*), min(v), avg(w) FROM a JOIN b USING (p, k) LEFT JOIN plain USING (k) GROUP BY x",
        "SELECT median(v), count(DISTINCT w) FROM a JOIN b USING (p)",
        "SELECT count(*), sum(v) FROM a JOIN b USING (p) WHERE p * p = 2",
        "SELECT p, sum(v) FROM (SELECT p, v FROM a UNION ALL SELECT p::BIGINT, w FROM b) GROUP BY p",
        "SELECT v, w FROM a JOIN b USING (p) ORDER BY v + w DESC, v LIMIT 7 OFFSET 2",
    ],
)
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
    create(parts, "c", "k, p", "SELECT i % 4 + 1 AS p, nullif(i % 3, 0) AS k, i AS u FROM range(30) r(i)")

    def relation(depth):
        """Of the columns p, k and n."""
        if not depth:
            table, value = rng.choice(
                (("a", "v"), ("b", "w"), ("c", "u"), ("(SELECT *, k + 1 p FROM plain)", "x"))
            )
            return f"(SELECT p, k, {value} AS n FROM {table} WHERE {rng.choice(('true', 'p <> 4', 'k < 3'))})"
        below, keys = relation(depth - 1), rng.choice(("p", "k", "p, k"))
        kind = rng.choice(("INNER", "LEFT", "RIGHT", "FULL", "SEMI", "ANTI"))
        equal = rng.choice(("=", "=", "IS NOT DISTINCT FROM"))
        on = " AND ".join([*(f"l.{key} {equal} r.{key}" for key in keys.split(", ")), "l.n % 3 > r.n % 4"])
        side = "l" if kind in ("SEMI", "ANTI") else rng.choice("lr")
        joined = (
            f"(SELECT {side}.p, {side}.k, l.n FROM {below} l {kind} JOIN {relation(depth - 1)} r ON {on})"
        )
        grouped = f"(SELECT min(p) AS m, p, k, count(*) AS n FROM {joined} GROUP BY p, k)"
        return rng.choice(
            (joined, grouped, f"(SELECT p, k, count(*) OVER (PARTITION BY {keys}) n FROM {joined})")
        )

    queries = [
        f"SELECT k, count(*), sum(n), sum(p) FROM {relation(rng.randint(1, 2))} GROUP BY k" for _ in range(12)
    ]
    for sql in queries:
        parts.check(sql)
    assert any("partition exchange" in explain(parts.db, sql) for sql in queries)

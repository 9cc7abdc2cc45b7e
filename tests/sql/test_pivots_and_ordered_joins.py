"""PIVOT, UNPIVOT, SAMPLE, the joins that go by order, USING KEY and `query`, against DuckDB."""

import pytest

import oncedb
from benchmarks.answers import difference

slow = pytest.mark.slow

TABLES = """
CREATE TABLE crop AS FROM (VALUES ('north', 'rye', 2000, 10), ('north', 'rye', 2010, 11),
    ('south', 'oat', 2000, 5), ('south', 'pea', 900, 7), ('south', 'pea', NULL, 8), (NULL, 'fig', 2010, NULL)
) t(farm, plant, year, tons);
CREATE TABLE rain AS FROM (VALUES (1, 'a', 1, 2, NULL), (2, 'b', NULL, NULL, 6.5)) t(id, tag, Mon, tue, wed);
CREATE TABLE a AS SELECT i, i % 5 AS k, CASE WHEN i % 11 > 0 THEN i * 37 % 100 END AS t FROM range(200) r(i);
CREATE TABLE b AS SELECT CASE WHEN i % 3 > 0 THEN i END AS j, CASE WHEN i % 17 > 0 THEN i % 4 END AS k,
    CASE WHEN i % 13 > 0 THEN i * 7 % 101 END AS t FROM range(90) r(i);
"""
COMMON = [
    "PIVOT crop ON year USING sum(tons) AS t, count(*) GROUP BY farm",
    "UNPIVOT rain ON COLUMNS(* EXCLUDE (id, tag)) INTO NAME weekday VALUE mm",
    "FROM a ASOF FULL JOIN b USING (k, t)",
    "FROM a POSITIONAL JOIN b",
]
OTHERS = [
    "PIVOT crop ON year",
    "PIVOT crop ON year IN (2000 AS old, NULL, '2010') USING max(tons) + 1 GROUP BY farm ORDER BY 1 LIMIT 2",
    "PIVOT crop ON farm, year > 1000 USING sum(tons) FILTER (tons > 5)",
    "PIVOT crop ON farm IN (north, 'south'), year USING list(tons) GROUP BY plant",
    "PIVOT crop ON year IN (SELECT DISTINCT year FROM crop ORDER BY 1 DESC) USING avg(tons) GROUP BY farm",
    "PIVOT (FROM crop WHERE false) ON year USING sum(tons)",
    "PIVOT crop USING sum(tons) GROUP BY farm",
    "WITH p AS (PIVOT_WIDER crop ON plant USING sum(tons) GROUP BY farm) FROM p JOIN crop USING (farm)",
    "FROM crop PIVOT (sum(tons) t, count(*) FOR year IN (2000, 900) farm IN ('south') GROUP BY plant) p(x)",
    "UNPIVOT rain ON (mon, tue) AS early, (tue, wed) INTO NAME days VALUE v, w",
    "PIVOT_LONGER rain ON mon::VARCHAR, tag, (tue * 2)::VARCHAR AS twice",
    "FROM rain UNPIVOT INCLUDE NULLS (mm FOR weekday IN (mon, 'tue' AS t))",
    "FROM (VALUES (1, 2)) t(x, y) UNPIVOT (v FOR k IN (x, y)) PIVOT (sum(v) FOR k IN ('y'))",
    "FROM a ASOF JOIN b USING (k, t)",
    "FROM a ASOF LEFT JOIN b ON a.k = b.k AND a.t > b.t",
    "FROM a ASOF RIGHT JOIN b ON a.k = b.k AND b.t >= a.t",
    "FROM a ASOF FULL JOIN b ON a.k IS NOT DISTINCT FROM b.k AND a.t < b.t",
    "FROM a ASOF SEMI JOIN b USING (k, t)",
    "FROM a ASOF ANTI JOIN b USING (k, t)",
    "FROM a ASOF LEFT JOIN b ON a.t::VARCHAR >= b.t::VARCHAR AND j > 10 AND i < 100",
    "SELECT i, (SELECT sum(j) FROM (FROM a WHERE a.i = x.i) y ASOF JOIN b USING (t)) AS s FROM a x",
    "FROM (FROM b ORDER BY t, j, k) POSITIONAL JOIN crop POSITIONAL JOIN range(3)",
    "SELECT i, b.t FROM a LEFT JOIN b NEAREST 2 BY DISTANCE abs(a.t + 0.1 - b.t)",
    "SELECT i, b.t FROM a JOIN b EXACT NEAREST BY SIMILARITY b.t - i",
    *(
        f"WITH RECURSIVE r(x, y) {key} AS (VALUES (1, 1), (1, 2) {step}) FROM r"
        for key, step in [
            ("USING KEY (x)", "UNION ALL SELECT x + 1, count(*) OVER () FROM r WHERE x < 3"),
            ("USING KEY (x)", "UNION SELECT x + 1, count(*) OVER () FROM r WHERE x < 3"),
            ("USING KEY (x)", "UNION SELECT x, least(y + 1, 5) FROM r"),
            ("", "UNION SELECT 1, (p.y + q.y) % 7 FROM recurring.r p, r q"),
        ]
    ),
    "FROM query_table(['main.a', 'b'], true)",
    "WITH c AS (SELECT 5 AS n) FROM query('SELECT n + 1 AS m FROM c')",
    "SELECT count(*) AS n FROM a JOIN b USING (k) USING SAMPLE 7",
    "SELECT count(*) AS n FROM a TABLESAMPLE reservoir(15.3%), range(2)",
]


@pytest.mark.parametrize("sql", [*COMMON, *(pytest.param(sql, marks=slow) for sql in OTHERS)])
def test_rows_names_and_types_are_duckdbs(both, sql):
    both.execute(TABLES)
    expected, result = both.duck.execute(sql).fetchall(), both.db.sql(sql)
    assert list(zip(result.columns, result.types, strict=True)) == [
        (name, str(type)) for name, type, *_ in both.duck.description
    ]
    assert difference(result.fetchall(), expected) is None


def test_a_pivot_follows_its_table_its_literals_and_its_parameters(db):
    db.sql("CREATE TABLE t AS SELECT 'x' AS k, 1 AS v")
    sql = "PIVOT (FROM t WHERE v > ?) ON k USING sum(v)"
    assert [db.sql(sql, [0]).columns for _ in range(2)] == [["x"], ["x"]]
    db.sql("INSERT INTO t VALUES ('y', 2)")
    assert [db.sql(sql, [least]).columns for least in (0, 1)] == [["x", "y"], ["y"]]
    listed = [db.sql(f"PIVOT t ON k IN ('{key}') USING sum(v)") for key in "xyx"]
    assert [(*each.columns, *each.fetchone()) for each in listed] == [("x", 1), ("y", 2), ("x", 1)]


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("CREATE VIEW v AS PIVOT range(2) ON range", "depend on the data"),
        ("PIVOT range(2) ON range IN (1, 1)", "twice"),
        ("PIVOT range(2) ON range IN (1) USING range", "needs an aggregate"),
        ("SELECT (FROM (PIVOT (SELECT i AS k) ON k)) FROM range(2) r(i)", "outer query"),
        ("UNPIVOT (SELECT 1 AS a, current_date AS b) ON a, b", "cannot put INTEGER and DATE"),
        ("FROM range(2) a(i) ASOF JOIN range(2) b(j) ON i = j", "needs one inequality"),
        ("FROM range(2) a(i) ASOF JOIN range(2) b(j) ON i >= j AND i + j < 3", "reads both sides"),
        ("FROM query_table('range(1); SELECT 1')", "does not exist"),
        ("FROM query('DROP TABLE t')", "expected one query"),
        ("FROM range(2) USING SAMPLE 101%", "from 0 to 100"),
    ],
)
def test_errors(db, sql, message):
    with pytest.raises(oncedb.Error, match=message):
        db.sql(sql)


@slow
def test_an_asof_join_does_not_try_every_pair(db):
    """There are 160,000 million pairs."""
    sql = """SELECT count(*), sum(t - u) FROM range(800000) a(t)
             ASOF JOIN (SELECT i * 4 AS u FROM range(200000) r(i)) ON t >= u"""
    assert db.sql(sql).fetchall() == [(800_000, 200_000 * 6)]


@slow
def test_a_sample_differs_from_run_to_run_unless_it_has_a_seed(db):
    db.sql("CREATE TABLE t AS FROM range(20000) r(i)")
    for size, rows in (("500 ROWS", range(500, 501)), ("10%", range(1600, 2400))):
        first, second = (db.sql(f"FROM t USING SAMPLE {size}").fetchall() for _ in range(2))
        assert len(set(first)) == len(first) in rows and set(first) != set(second)
        seeded = [set(db.sql(f"FROM t USING SAMPLE {size} REPEATABLE ({n})").fetchall()) for n in (1, 2, 1)]
        assert len(seeded[0]) in rows and seeded[0] == seeded[2] != seeded[1]
    [(joined,)] = db.sql("SELECT count(*) FROM range(2), t USING SAMPLE 50%").fetchall()
    [(kept,)] = db.sql("SELECT count(*) FROM t WHERE i < 10000 USING SAMPLE 2000").fetchall()
    assert 19_000 < joined < 21_000 and 800 < kept < 1200

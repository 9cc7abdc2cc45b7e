"""COLLATE, and the settings that change what SQL means, against DuckDB."""

import pytest

import oncedb

slow = pytest.mark.slow

TABLES = """
CREATE TABLE t AS FROM (VALUES ('a'), ('B'), ('A'), ('C'), ('b'), ('b'), (NULL), ('É')) t(s);
CREATE VIEW v AS SELECT s COLLATE NOCASE AS s FROM t;
"""
QUERIES = [
    "SELECT s, s LIKE 'a', s || 'x' = 'aX', nullif(s, 'a'), s BETWEEN 'A' AND 'b', s IN ('a', 'c') FROM v",
    "SELECT s, s IN (SELECT 'B'), contains(s, 'b'), ends_with(s, 'b'), [s][1] = 'a', hash(s) FROM v",
    "SELECT lower(min(s)), max(s), count(DISTINCT s), lower(string_agg(s ORDER BY s)), max(s) = 'é' FROM v",
    "SELECT lower(s), n FROM (SELECT s, count(*) AS n FROM v GROUP BY ROLLUP (s))",
    "SELECT count(*) FROM (SELECT DISTINCT s FROM v)",
    "WITH x AS (FROM v) SELECT count(*) FROM x a JOIN x b USING (s)",
    "SELECT count(*) FROM (FROM v UNION FROM t)",
    "SELECT count(*) FROM (FROM v EXCEPT SELECT 'a')",
    "SELECT s, rank() OVER (ORDER BY s), count(*) OVER (PARTITION BY s) FROM v",
    "SELECT s, (SELECT count(*) FROM t WHERE t.s COLLATE C = v.s COLLATE C) FROM v",
    "SELECT list(s ORDER BY s COLLATE NOACCENT.NOCASE DESC, s) FROM t",
    "SELECT count(DISTINCT s), count(*) FILTER (s = 'a') FROM (FROM t UNION ALL FROM v)",
    "SELECT count(*) FROM (FROM t INTERSECT FROM v)",
    "SELECT count(*) FROM (FROM t EXCEPT SELECT 'c' COLLATE NOCASE)",
    "SELECT s = 'c' FROM range(1) r(i) ASOF JOIN (SELECT s, 0 AS j FROM v WHERE s = 'c') ON i >= j",
    "SELECT s, rank(ORDER BY s) OVER (), lower(first_value(s ORDER BY s) OVER ()) FROM v",
    "SELECT s, prefix(s, 'a'), starts_with(s, 'a'), regexp_matches(s, '^a'), s ~ 'a' FROM v",
    "SELECT s, [x = 'a' FOR x IN [s]], ['Q' FOR x IN [s]][1] = 'q', [x FOR x IN [s]][1] = 'a' FROM v",
    "SELECT s, split(s, ',')[1] = 'a', array_to_string([s], '') = 'a', {x: s, n: 1}.x = 'a' FROM v",
    "SELECT s, map_extract(map([s], [1]), 'a') FROM v WHERE s IS NOT NULL",
    "PIVOT (FROM v WHERE s COLLATE C IN ('a', 'C', 'b')) ON s",
]


@pytest.mark.parametrize("sql", [QUERIES[0], *(pytest.param(sql, marks=slow) for sql in QUERIES[1:])])
def test_a_collation_passes_through_a_query(both, sql):
    both.execute(TABLES)
    both.check(sql)


@slow
def test_a_column_keeps_its_collation(both, tmp_path):
    statements = """CREATE TABLE t (gone INT, id INT PRIMARY KEY, s VARCHAR COLLATE NOACCENT.NOCASE);
        INSERT INTO t VALUES (0, 1, 'É'), (0, 2, 'e'), (0, 3, 'F'), (0, 4, 'g');
        CREATE TABLE u AS SELECT gone, s FROM t; ALTER TABLE u DROP gone; ALTER TABLE u RENAME s TO z;
        UPDATE t SET gone = 1 WHERE s = 'f'; DELETE FROM t WHERE s = 'G';
        CREATE TABLE k (s VARCHAR COLLATE NOCASE PRIMARY KEY CHECK (s <> 'no'), n INT);
        INSERT INTO k VALUES ('a', 1), ('b', 1);
        INSERT INTO t VALUES (0, 1, 'Z') ON CONFLICT DO UPDATE SET gone = 7 WHERE excluded.s = 'z';
        CREATE TABLE l AS SELECT [s] AS l, 'X' AS x FROM t; ALTER TABLE l ALTER x TYPE VARCHAR COLLATE NOCASE;
        CREATE TABLE g (s VARCHAR COLLATE NOCASE, z AS (s || 'x')); INSERT INTO g VALUES ('A')"""
    both.execute(statements)
    both.check("FROM t")
    both.check("FROM k")
    with pytest.raises(oncedb.Error, match="CHECK"):
        both.db.sql("INSERT INTO k VALUES ('NO', 0)")
    for insert in ("INSERT OR REPLACE INTO k VALUES ('A', 2)", "INSERT OR IGNORE INTO k VALUES ('A', 2)"):
        with pytest.raises(oncedb.UnsupportedError, match="on a key with a collation"):
            both.db.sql(insert)
    with oncedb.connect(tmp_path / "db") as db:
        db.sql(f"{statements}; EXPORT DATABASE '{tmp_path}/copy'")
    with oncedb.connect(tmp_path / "db") as db, oncedb.connect() as copy:
        copy.sql(f"IMPORT DATABASE '{tmp_path}/copy'")
        assert db.sql("FROM l WHERE l[1] = 'E' AND x = 'x'").fetchall() == [(["É"], "X"), (["e"], "X")]
        sql = "SELECT count(*) FROM u, g WHERE u.z = 'E' AND g.z = 'aX' AND 'x' IN (SELECT x FROM l)"
        assert db.sql(sql).fetchall() == copy.sql(sql).fetchall() == both.check(sql) == [(2,)]


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELECT 'a' COLLATE de", 'collation "de" is not supported'),
        ("SELECT 1 COLLATE NOCASE", "takes VARCHAR"),
        ("SELECT 'a' COLLATE NOCASE = 'a' COLLATE NOACCENT", "cannot combine"),
        ("SELECT ['a' COLLATE NOCASE] = ['A']", "by a collation is not supported"),
        ("SELECT median('a' COLLATE NOCASE)", "with a collation is not supported"),
        ("SELECT mode('a' COLLATE NOCASE)", "with a collation is not supported"),
        ("SELECT mode() WITHIN GROUP (ORDER BY 'a' COLLATE NOCASE)", "with a collation is not supported"),
        ("SELECT histogram('a' COLLATE NOCASE)", "with a collation is not supported"),
        ("SELECT map_contains(MAP {'a' COLLATE NOCASE: 1}, 'A')", "by a collation is not supported"),
        ("SELECT z.b = 'x' FROM (SELECT {a: 'a' COLLATE NOCASE, b: 'X'} AS z)", "different collations"),
        ("CREATE TABLE t AS SELECT {a: 'a' COLLATE NOCASE, b: 'X'}", "different collations"),
    ],
)
def test_errors(db, sql, message):
    with pytest.raises(oncedb.Error, match=message):
        db.sql(sql)


ORDERS = """SELECT list(x ORDER BY x), list(x ORDER BY x DESC), list(x ORDER BY x ASC NULLS LAST),
    list_sort([1, NULL, 2]), list_reverse_sort([1, NULL, 2]), list_min([1, NULL, 2]), map_keys(histogram(x))
    FROM unnest([1, NULL, 2]) t(x)"""


@pytest.mark.parametrize(
    ("name", "value", "sql"),
    [
        ("integer_division", "true", "SELECT 7 / 2, 7.0 / 2"),
        ("default_collation", "NOCASE", "SELECT 'a' = 'A', 'a' COLLATE C = 'A'"),
        pytest.param("default_order", "'DESC'", ORDERS, marks=slow),
        pytest.param("default_null_order", "'NULLS FIRST'", ORDERS, marks=slow),
        pytest.param("default_null_order", "postgres", ORDERS, marks=slow),
    ],
)
def test_a_setting_holds_even_for_a_text_that_was_planned_before(both, name, value, sql):
    usual = both.check(sql)
    both.execute(f"SET {name} = {value}")
    assert both.check(sql) != usual
    both.execute(f"RESET {name}")
    assert both.check(sql) == usual


def test_a_scalar_subquery_may_be_let_have_several_rows(both):
    both.execute("SET scalar_subquery_error_on_multiple_rows = false")
    assert both.check("SELECT (SELECT 5 FROM range(3))") == [(5,)]

"""Views, schemas, temporary tables, defaults and COPY, through a connection."""

import datetime
from decimal import Decimal

import pyarrow as pa
import pytest

import oncedb
from oncedb.errors import BindError, CatalogError, ConstraintError, UnsupportedError


def rows(db, sql):
    return db.sql(sql).fetchall()


def test_a_view_follows_its_tables_and_ignores_the_query_around_it(both):
    both.execute("CREATE TABLE t AS SELECT 1 AS a; CREATE VIEW v (x) AS SELECT a, a + 1 AS b FROM t -- why")
    sql = "WITH t AS (SELECT 9 AS a) SELECT x, v.b FROM v"
    both.check(sql)
    both.execute("INSERT INTO t VALUES (5)")
    both.check(sql)
    both.execute(
        "CREATE OR REPLACE VIEW v AS SELECT 'p' AS x, 'q' AS b; CREATE VIEW IF NOT EXISTS v AS FROM t"
    )
    assert both.check(sql) == [("p", "q")]
    both.execute("DROP VIEW v; DROP VIEW IF EXISTS v")
    with pytest.raises(CatalogError, match='"v" does not exist'):
        both.db.sql(sql)


def test_a_broken_view_says_which_it_is(db):
    db.sql("CREATE TABLE t (a INT); CREATE VIEW v AS FROM t; CREATE VIEW w AS FROM v; DROP TABLE t")
    with pytest.raises(CatalogError, match='in view "w": in view "v": table "t" does not exist') as caught:
        db.sql("SELECT 1 FROM w")
    assert str(caught.value).count("SELECT 1 FROM w") == 1
    assert rows(db, "SHOW TABLES") == [("v",), ("w",)]
    assert rows(db, "FROM information_schema.columns") == []
    db.sql("CREATE TABLE t (a INT)")
    with pytest.raises(BindError, match="in terms of itself"):
        db.sql("CREATE OR REPLACE VIEW v AS FROM w")


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("CREATE TABLE v (a INT)", 'view "v" already exists'),
        ("CREATE OR REPLACE TABLE v (a INT)", 'view "v" already exists'),
        ("CREATE OR REPLACE VIEW t AS SELECT 1", 'table "t" already exists'),
        ("DROP TABLE v", "is a view"),
        ("INSERT INTO v VALUES (1)", "is a view"),
        ("CREATE SCHEMA S", "already exists"),
        ("DROP SCHEMA s", 'still holds "s.u"'),
        ("DROP SCHEMA main", "cannot be dropped"),
        ("CREATE TABLE z.t (a INT)", 'schema "z" does not exist'),
        ("CREATE TEMP TABLE s.t (a INT)", "cannot be in another schema"),
        ("FROM u", 'Did you mean "s.u"'),
    ],
)
def test_names_are_checked(db, sql, message):
    db.sql("CREATE TABLE t (a INT); CREATE VIEW v AS FROM t; CREATE SCHEMA s; CREATE TABLE s.u (a INT)")
    with pytest.raises(CatalogError, match=message):
        db.sql(sql)
    assert rows(db, "SELECT name FROM (SHOW ALL TABLES)") == [("t",), ("v",), ("u",)]


def test_schemas_and_use(both):
    both.execute("""
        CREATE SCHEMA s; CREATE TABLE t AS SELECT 1 AS a; CREATE TABLE s.t AS SELECT 2 AS a;
        CREATE TABLE "s.t" AS SELECT 3 AS a; CREATE VIEW s.v AS FROM t""")
    assert both.check('SELECT main.t.a, s.t.a, q.a, v.a FROM t, s.t, "s.t" q, memory.s.v') == [(1, 2, 3, 2)]
    sql = "SELECT a, current_schema() FROM t"
    assert both.check(sql) == [(1, "main")]
    both.execute("USE s; CREATE TABLE u (a INT PRIMARY KEY); CREATE TABLE w (a INT REFERENCES u)")
    assert both.check(sql) == [(2, "s")]
    both.check("SELECT table_schema, table_name, table_type FROM information_schema.tables")
    both.check("SHOW TABLES FROM s")
    both.check("SHOW SCHEMAS")
    both.db.sql("USE memory; DROP SCHEMA s CASCADE; DROP SCHEMA IF EXISTS s; DROP TABLE IF EXISTS s.t")
    assert rows(both.db, sql) == [(1, "main")]
    assert rows(both.db, "SHOW TABLES") == [("s.t",), ("t",)]


def test_the_catalog_is_stored_but_temporary_tables_are_not(tmp_path):
    path = tmp_path / "shop.oncedb"
    with oncedb.connect(path) as db:
        db.sql("""
            CREATE SCHEMA s; CREATE TABLE s.t (a INT DEFAULT 7, l STRUCT(x TEXT, y DECIMAL(4, 1)[]));
            CREATE VIEW v AS SELECT a, l.y[1] FROM s.t; CREATE TEMP TABLE scratch AS SELECT 1""")
    with oncedb.connect(path) as db:
        db.sql("INSERT INTO shop.s.t (l) VALUES ({x: 'p', y: [1.5]})")
        assert rows(db, "SHOW TABLES") == [("v",)]
    with oncedb.connect(path, read_only=True) as db:
        db.sql("CREATE TEMP TABLE copied AS FROM v; CREATE TEMP VIEW v AS FROM copied")
        assert rows(db, "FROM v") == [(7, Decimal("1.5"))]


def test_a_temporary_table_hides_a_stored_one(both):
    both.execute("CREATE TABLE t AS SELECT range AS a FROM range(3)")
    sql = "SELECT count(*), sum(x.a) FROM t x JOIN memory.main.t y USING (a)"
    for change in ("CREATE TEMP TABLE t (a BIGINT PRIMARY KEY)", "INSERT INTO t VALUES (2)", "DROP TABLE t"):
        both.execute(change)
        for _ in range(3):  # often enough to learn a link, were both tables stored
            both.check(sql)
    both.execute("CREATE TEMPORARY TABLE k (a INT PRIMARY KEY)")
    with pytest.raises(ConstraintError):
        both.db.sql("INSERT INTO temp.k VALUES (1), (1)")


def test_defaults(both):
    both.execute("""
        CREATE TABLE t (a INT PRIMARY KEY, b TEXT DEFAULT 'it''s' NOT NULL, c DECIMAL(5, 2) DEFAULT 2 UNIQUE);
        INSERT INTO t (a) VALUES (1); INSERT INTO t VALUES (2, DEFAULT, NULL);
        INSERT INTO t BY NAME SELECT 5 AS c, 3 AS a; INSERT INTO t (VALUES (4, 'p', 6))""")
    both.check("FROM t")
    both.check("DESCRIBE t")


def test_a_default_is_computed_for_each_row_and_statement(db):
    db.sql("CREATE TABLE t (n INT, r DOUBLE DEFAULT random(), added TIMESTAMPTZ DEFAULT now())")
    for _ in range(2):
        db.sql("INSERT INTO t (n) FROM range(50)")
    assert rows(db, "SELECT count(DISTINCT r), count(DISTINCT added) FROM t") == [(100, 2)]


def test_registered_frames_are_listed(db):
    db.register("frame", pa.table({"x": [1]}))
    assert rows(db, "SELECT table_name, column_name FROM information_schema.columns") == [("frame", "x")]


@pytest.mark.parametrize("file", ["t.csv", "t.csv.gz", "t.parquet", "t.json"])
def test_copy_there_and_back(db, tmp_path, file):
    path = str(tmp_path / file)
    db.sql("CREATE TABLE t (code TEXT, price DECIMAL(6, 2), day DATE); CREATE TABLE u AS FROM t")
    db.sql("INSERT INTO t VALUES ('007', 1.10, '2024-03-04'), ('1.10', NULL, NULL)")
    assert db.sql("COPY t TO ?", [path]).fetchall() == [(2,)]
    assert rows(db, f"COPY u FROM '{path}'") == [(2,)]
    assert rows(db, "FROM u") == [("007", Decimal("1.10"), datetime.date(2024, 3, 4)), ("1.10", None, None)]


def test_copy_with_options_and_columns(db, tmp_path):
    path = tmp_path / "out.txt"
    db.sql(f"COPY (SELECT 1 AS a, 'x' AS b) TO '{path}' (FORMAT csv, DELIMITER '|', HEADER false)")
    assert path.read_text() == "1|x\n"
    db.sql("CREATE TABLE t (b TEXT, c INT DEFAULT 9, a INT PRIMARY KEY)")
    copy = f"COPY t (a, b) FROM '{path}' WITH (DELIMITER '|', HEADER false)"
    db.sql(copy)
    with pytest.raises(ConstraintError):
        db.sql(copy)
    assert rows(db, "FROM t") == [("x", 9, 1)]
    db.sql(f"COPY t (c, b) TO '{path}' (HEADER)")
    assert path.read_text() == "c,b\n9,x\n"


def test_a_failed_copy_leaves_the_old_file(db, tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("kept")
    with pytest.raises(oncedb.Error):
        db.sql(f"COPY (SELECT 1 // (range - 3) FROM range(5)) TO '{path}'")
    with pytest.raises((UnsupportedError, BindError), match=r"(?i)colour"):
        db.sql(f"COPY (SELECT 1) TO '{path}' (colour 'red')")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["kept"]


@pytest.mark.parametrize("options", ["FORMAT html", "ANALYZE, FORMAT HTML"])
def test_explain_as_a_page(db, options):
    [(_, page)] = rows(db, f"EXPLAIN ({options}) SELECT '<b>' FROM range(3)")
    assert page.startswith("<!DOCTYPE html>") and "&lt;b&gt;" in page and "'<b>'" not in page


def test_a_view_keeps_the_dialect_that_it_was_written_in(db):
    db.sql("SET dialect = 'mysql'")
    db.sql('CREATE VIEW v AS SELECT "text" AS `a`')
    db.sql("RESET dialect")
    assert rows(db, 'SELECT "a" FROM v') == [("text",)]


@pytest.mark.parametrize(
    ("type", "values"),
    [
        ("INT", ["1", "300", "-1"]),
        ("TEXT", ["'a'", "'A'", "''"]),
        ("DOUBLE", ["0.0", "'nan'", "1"]),
        ("HUGEINT", ["1", "170141183460469231731687303715884105727", "2"]),
    ],
)
def test_keys_hold_through_small_inserts(db, type, values):
    db.sql(f"CREATE TABLE p (k {type} UNIQUE); CREATE TABLE c (k {type} REFERENCES p (k))")
    *present, absent = values
    for value in ("NULL", "NULL", *present):
        db.sql(f"INSERT INTO p VALUES ({value}); INSERT INTO c VALUES ({value})")
    for table, added in (("c", absent), ("p", f"{absent}), ({absent}"), *(("p", value) for value in present)):
        with pytest.raises(ConstraintError):
            db.sql(f"INSERT INTO {table} VALUES ({added})")
    assert rows(db, "SELECT count(*) FROM p UNION ALL SELECT count(*) FROM c") == [(4,), (4,)]

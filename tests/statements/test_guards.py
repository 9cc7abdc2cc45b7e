"""What the statements of scripts must not do: repeat a number, change a stored value, or reach a file."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import oncedb
from oncedb.session import Session
from oncedb.session.statements.load import IfExists

ORDERS = "CREATE SEQUENCE ids; CREATE TABLE t (id BIGINT DEFAULT nextval('ids'), v INT)"


@pytest.mark.slow
def test_threads_and_processes_never_draw_the_same_number(tmp_path):
    script = """
import sys, oncedb
db = oncedb.connect(sys.argv[1])
for i in range(20):
    db.sql("INSERT INTO t (v) VALUES (1), (2)")
    db.sql("INSERT INTO t VALUES (?, 3)", db.sql("SELECT nextval('ids')").fetchall()[0])
"""

    def insert(_):
        with oncedb.connect(tmp_path) as own:
            for _ in range(20):
                own.sql("INSERT INTO t (v) VALUES (0)")

    with oncedb.connect(tmp_path) as db:
        db.sql(ORDERS)
        children = [subprocess.Popen([sys.executable, "-c", script, tmp_path]) for _ in range(2)]
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(insert, range(2)))
        assert [child.wait(120) for child in children] == [0, 0]
        assert db.sql("SELECT count(*), count(DISTINCT id), max(id) FROM t").fetchall() == [(160, 160, 160)]


@pytest.mark.slow
def test_rows_are_numbered_in_their_order():
    with oncedb.connect(threads=4) as db:
        db.sql(ORDERS)
        db.sql("INSERT INTO t (v) SELECT range + 1 FROM range(500000)")
        db.executemany("INSERT INTO t (v) VALUES (? + 500000)", [(1,), (2.0,), (3,)])
        db.executemany("INSERT INTO t (v) VALUES (?)", [(500004,), (500005,)])
        assert db.sql("SELECT count(*), count(*) FILTER (id = v) FROM t").fetchall() == [(500005, 500005)]
        assert db.sql("SELECT current_setting('threads')").fetchall() == [(4,)]


def test_only_a_statement_that_may_write_advances_a_sequence(tmp_path):
    draw = "SELECT nextval('ids')"
    with oncedb.connect(tmp_path) as db, oncedb.connect(tmp_path, read_only=True) as reader:
        db.sql(f"{ORDERS}; CREATE VIEW v AS {draw}; EXPLAIN {draw}")
        assert len(reader.sql("DESCRIBE v").fetchall()) == 1
        with pytest.raises(oncedb.InvalidInputError, match="read-only"):
            reader.sql("FROM v")
        with pytest.raises(oncedb.TransactionError, match="READ ONLY"):
            db.sql(f"BEGIN READ ONLY; {draw}")
        db.sql("ROLLBACK")
        assert all("nextval" in result.error.message for result in db.batch([draw, draw]))
        with pytest.raises(oncedb.UnsupportedError, match="nextval"):
            db.sql("FROM range(nextval('ids'))")
        assert db.sql(draw).fetchall() == [(1,)]
        assert reader.sql("SELECT currval('ids')").fetchall() == [(1,)]
        with pytest.raises(oncedb.UnsupportedError, match="nextval"):
            db.sql("SET dialect = 'mysql'; FROM v")


@pytest.mark.slow
def test_definitions_are_stored_and_another_connection_s_plans_follow_them(tmp_path):
    with oncedb.connect(tmp_path) as db, oncedb.connect(tmp_path, read_only=True) as reader:
        db.sql("""CREATE MACRO m(x) AS x + 1; CREATE TABLE t (a INT CHECK (a > 0), b AS (a / 2));
            SET integer_division = true; INSERT INTO t VALUES (1); COMMENT ON COLUMN t.b IS 'half'""")
        assert reader.sql("SELECT m(b) FROM t").fetchall() == [(1.5,)]
        db.sql("CREATE OR REPLACE MACRO m(x) AS x + 2")
        assert reader.sql("SELECT m(b) FROM t").fetchall() == [(2.5,)]
        listing = "SELECT comment, generation_expression FROM duckdb_columns() WHERE is_generated"
        assert reader.sql(listing).fetchall() == [("half", "a / 2")]
        reader.sql("CREATE TEMP MACRO m(x) AS 0")
        assert [each.sql("SELECT m(b) FROM t").fetchall() for each in (reader, db)] == [[(0,)], [(2.5,)]]


@pytest.mark.slow
def test_an_attached_database_is_read_at_its_latest_commit_or_the_transaction_s_first(tmp_path):
    count = "SELECT count(*) FROM o.t"
    with oncedb.connect(tmp_path / "o") as other, oncedb.connect() as db:
        other.sql("CREATE TABLE t (a INT)")
        db.sql(f"ATTACH '{tmp_path}/o'; {count}")
        other.sql("INSERT INTO t VALUES (1)")
        assert db.sql(f"{count}; BEGIN; {count}").fetchall() == [(1,)]
        other.sql("INSERT INTO t VALUES (2)")
        assert db.sql(count).fetchall() == [(1,)]
        with pytest.raises(oncedb.TransactionError, match="another connection"):
            db.sql("DELETE FROM o.t")
        assert db.sql(f"ROLLBACK; {count}").fetchall() == [(2,)]


@pytest.mark.parametrize("sql", ["ATTACH '{}'", "EXPORT DATABASE '{}'", "IMPORT DATABASE '{}'"])
def test_files_are_out_of_reach_without_external_access(tmp_path, sql):
    with oncedb.connect(tmp_path / "db") as db:
        db.sql("PRAGMA enable_external_access = false; ATTACH ':memory:' AS m")
        with pytest.raises(oncedb.FileError, match="enable_external_access"):
            db.sql(sql.format(tmp_path / "new"))
        assert db.sql("SELECT count(file) FROM pragma_database_list").fetchall() == [(0,)]
    assert not (tmp_path / "new").exists()


def test_a_read_only_connection_changes_no_attached_database(tmp_path):
    for name in "ab":
        oncedb.connect(tmp_path / name).close()
    with oncedb.connect(tmp_path / "a", read_only=True) as db:
        for sql in (
            f"ATTACH '{tmp_path}/b' (READ_WRITE)",
            f"ATTACH '{tmp_path}/b'; CREATE TABLE b.t (a INT)",
        ):
            with pytest.raises(oncedb.InvalidInputError, match="read-only"):
                db.sql(sql)
        with pytest.raises(oncedb.FileError):
            db.sql(f"ATTACH '{tmp_path}/c'")
    assert not (tmp_path / "c").exists()


@pytest.mark.parametrize(
    ("sql", "named"),
    [
        ("SET ieee_floating_point_ops = false", "ieee_floating_point_ops"),
        ("SET search_path = 'a,b'", "several schemas"),
        ("PRAGMA enable_profiling", "enable_profiling"),
        ("PRAGMA storage_info", "storage_info"),
        ("LOAD spatial", "spatial"),
        ("ATTACH 'x' (TYPE sqlite)", "sqlite"),
        ("CREATE TABLE u (a INT, b AS (random()))", "volatile"),
        ("CREATE TABLE u (a INT, b AS (current_date))", "clock"),
        ("CREATE MACRO m(x) AS x; CREATE TABLE u (a INT, b AS (m(a)))", "calls m"),
        ("CREATE TABLE u (a INT); ALTER TABLE u ADD CHECK (a > 0)", "CHECK"),
        (f"{ORDERS}; DROP SEQUENCE ids CASCADE", "CASCADE"),
        ("PREPARE p AS SET threads = 1", "PREPARE"),
        ("SET dialect = 'mysql'; PRAGMA threads = 1", "PRAGMA"),
        ("SET dialect = 'mysql'; CREATE TABLE u (a INT CHECK (a > 0))", "CHECK"),
    ],
)
def test_what_is_not_done_is_refused_by_name(sql, named):
    with oncedb.connect() as db, pytest.raises(oncedb.UnsupportedError, match=named):
        db.sql(sql)


@pytest.mark.parametrize("body", ["m(x)", "m(x + x)", "(SELECT m(x))"])
def test_a_macro_that_calls_itself_is_an_error(body):
    with oncedb.connect() as db:
        db.sql(f"CREATE MACRO m(x) AS x; CREATE OR REPLACE MACRO m(x) AS {body}")
        with pytest.raises(oncedb.Error, match='in macro "m"'):
            db.sql("SELECT m(1)")


def test_a_macro_s_parameters_stay_parameters():
    with oncedb.connect() as db:
        db.sql("CREATE MACRO m(x, y) AS x || y; PREPARE p AS SELECT m($1, '?')")
        assert db.sql("EXECUTE p(?)", ["'; --"]).fetchall() == [("'; --?",)]


@pytest.mark.slow
def test_a_macro_s_argument_is_the_caller_s_column_in_every_clause():
    with oncedb.connect() as db:
        db.sql("""CREATE TABLE t AS FROM range(3) r(a); CREATE TABLE u AS FROM range(5) r(a);
            CREATE MACRO is_known(p) AS EXISTS (FROM t WHERE a = p); DELETE FROM u WHERE is_known(a)""")
        assert db.sql("FROM u ORDER BY a").fetchall() == [(3,), (4,)]


def test_loading_a_file_does_not_get_round_a_check(tmp_path):
    (tmp_path / "t.csv").write_text("a\n0\n")
    session = Session()
    session.execute("CREATE TABLE t (a INT CHECK (a > 0))")
    with pytest.raises(oncedb.UnsupportedError, match="CHECK"):
        session.load([str(tmp_path / "t.csv")], IfExists.APPEND)


@pytest.mark.parametrize("column", ["a INT DEFAULT m(1)", "a INT DEFAULT 1 CHECK (m(a) > 0)"])
def test_a_default_or_a_check_reads_no_file_through_a_macro(column):
    with oncedb.connect() as db:
        db.sql(f"CREATE MACRO m(x) AS x; CREATE TABLE t ({column})")
        db.sql("CREATE OR REPLACE MACRO m(x) AS (SELECT count(*) FROM read_csv(x || '.csv'))")
        with pytest.raises(oncedb.BindError, match="cannot have a subquery"):
            db.sql("INSERT INTO t DEFAULT VALUES")


def test_the_mysql_dialect_attaches_no_database():
    with oncedb.connect() as db, pytest.raises(oncedb.UnsupportedError, match="ATTACH"):
        db.sql("SET dialect = 'mysql'; SET enable_external_access = false; ATTACH ':memory:' AS m")


@pytest.mark.parametrize(
    ("column", "named"),
    [("AS (hour(t))", "time zone"), ("DATE AS (t)", "time zone"), ("AS (current_schema)", "connection")],
)
def test_a_generated_column_cannot_depend_on_who_writes(column, named):
    with oncedb.connect() as db, pytest.raises(oncedb.UnsupportedError, match=named):
        db.sql(f"CREATE TABLE u (t TIMESTAMPTZ, g {column})")


@pytest.mark.slow
def test_a_generated_column_is_the_same_for_every_writer():
    insert = "INSERT INTO u VALUES (-2, '2024-01-01 23:00:00+00') RETURNING b, c, d"
    with oncedb.connect() as db:
        db.sql("""CREATE TABLE u (a INT, t TIMESTAMPTZ,
            b AS (abs(a)), c AS (sign(a)), d AS (hour(t AT TIME ZONE 'UTC')))""")
        assert db.sql(insert).fetchall() == [(2, -1, 23)]
        db.sql("CREATE MACRO abs(x) AS 0; CREATE TEMP MACRO sign(x) AS 0; SET timezone = 'Asia/Tokyo'")
        assert db.sql(insert).fetchall() == [(2, -1, 23)]


@pytest.mark.slow
def test_merge_returns_only_what_it_wrote():
    with oncedb.connect() as db:
        db.sql("CREATE TABLE t AS FROM (VALUES (1, 0), (2, 0)) v(k, n)")
        returned = db.sql("""
            MERGE INTO t USING (VALUES (1, 7), (1, 7), (2, 7), (2, -1), (2, -1)) s(k, n) USING (k)
            WHEN MATCHED AND s.n < 0 THEN DELETE WHEN MATCHED THEN UPDATE RETURNING merge_action, *""")
        assert sorted(returned.fetchall()) == [("DELETE", 2, 0), ("UPDATE", 1, 7)]
        assert db.sql("FROM t").fetchall() == [(1, 7)]

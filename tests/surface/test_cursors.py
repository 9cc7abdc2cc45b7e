"""Cursors are kept apart from each other, but not from their connection."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from commands import ENDLESS

import oncedb


@pytest.fixture(params=["memory", "disk"])
def db(request, tmp_path):
    with oncedb.connect(tmp_path if request.param == "disk" else None) as db:
        db.sql("CREATE TABLE t (n INTEGER)")
        db.commit()
        yield db


def rows(reader, table="t"):
    return [n for (n,) in reader.execute(f"FROM {table} ORDER BY 1").fetchall()]


def on_another_thread(work):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


def test_a_rollback_takes_no_other_cursor_s_rows(db):
    a, b = db.cursor(), db.cursor()
    a.execute("BEGIN")
    b.execute("INSERT INTO t VALUES (1)")
    a.execute("INSERT INTO t VALUES (2)")
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(b.execute, "INSERT INTO t VALUES (3)")
        assert (rows(a), rows(db), rows(db.cursor())) == ([1, 2], [1], [1])
        a.execute("ROLLBACK")
        waiting.result()
    assert rows(db) == [1, 3]


def test_an_error_aborts_only_its_own_cursor_s_transaction(db):
    a = db.cursor().execute("BEGIN; INSERT INTO t VALUES (1)")
    with pytest.raises(oncedb.Error):
        db.cursor().execute("SELECT nothing")
    a.execute("COMMIT")
    assert rows(db) == [1]


def test_temporary_tables_and_schemas_are_a_cursor_s_own(db):
    a, b = db.cursor(), db.cursor()
    a.execute("CREATE TEMP TABLE mine AS SELECT 1; CREATE SCHEMA s; USE s; CREATE TABLE t AS SELECT 7")
    assert (rows(a), rows(b), rows(db)) == ([7], [], [])
    b.execute("CREATE TEMP TABLE mine AS SELECT 2")
    assert (rows(a, "mine"), rows(b, "mine")) == ([1], [2])
    a.close()
    b.close()
    for other in (db, db.cursor()):
        with pytest.raises(oncedb.CatalogError):
            rows(other, "mine")


def test_a_cursor_uses_the_connection_s_temporary_tables(db):
    cursor = db.cursor()
    db.sql("CREATE TEMP TABLE common AS SELECT 1 AS n")
    assert rows(cursor, "common") == rows(db, "common") == [1]
    cursor.execute("UPDATE common SET n = 2")
    assert rows(db, "common") == [2]
    db.sql("INSERT INTO common VALUES (3)")
    assert rows(cursor, "common") == [2, 3]
    cursor.execute("CREATE TEMP TABLE common AS SELECT 9")
    assert (rows(cursor, "common"), rows(db, "common")) == ([9], [2, 3])
    cursor.execute("DROP TABLE common; DROP TABLE common")
    assert db.sql("SHOW TABLES").fetchall() == [("t",)]


def test_no_update_of_the_connection_s_temporary_table_is_lost(db):
    db.sql("CREATE TEMP TABLE common AS SELECT 0 AS n")
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: db.cursor().execute("UPDATE common SET n = n + 1"), range(30)))
    assert rows(db, "common") == [30]


def test_cursors_share_what_the_connection_is_given(db):
    cursor = db.cursor()
    for number in (1, 2):
        db.register("frame", pa.table({"n": [number]}))
        db.create_function("f", lambda n, number=number: n + 10 * number, [int], int)
        assert rows(cursor, "frame") == [number]
        assert rows(cursor, "(SELECT f(n) FROM range(1) r(n))") == [10 * number]
    db.sql("CREATE SCHEMA s; CREATE TABLE s.t AS SELECT 7; USE s")
    assert rows(cursor) == rows(db.cursor()) == [7]
    db.cursor().execute("SET enable_external_access = false")
    for user in (db, cursor, db.cursor()):
        with pytest.raises(oncedb.FileError, match="enable_external_access"):
            user.execute("FROM 'x.csv'")


@pytest.mark.parametrize("commit", [True, False])
def test_the_connection_s_transaction_covers_its_cursors(db, commit):
    cursor = db.cursor().execute("CREATE TEMP TABLE mine (n INTEGER)")
    db.begin()
    cursor.execute("INSERT INTO t VALUES (1); INSERT INTO mine VALUES (1)")
    on_another_thread(lambda: db.cursor().execute("INSERT INTO t VALUES (2)"))
    assert rows(db) == rows(cursor) == [1, 2]
    db.commit() if commit else db.rollback()
    assert (rows(db), rows(cursor, "mine")) == (([1, 2], [1]) if commit else ([], []))


@pytest.mark.parametrize("commit", [True, False])
@pytest.mark.parametrize("close", [True, False])
def test_the_connection_ends_what_this_thread_began_on_a_cursor(db, commit, close):
    cursor = db.cursor().execute("BEGIN; INSERT INTO t VALUES (1)")
    if close:
        cursor.close()
    on_another_thread(db.rollback if commit else db.commit)
    assert rows(db) == []
    db.commit() if commit else db.rollback()
    db.sql("INSERT INTO t VALUES (2)")
    assert rows(db) == ([1, 2] if commit else [2])


def test_a_closed_cursor_s_changes_give_way_to_a_writer(db):
    on_another_thread(lambda: db.cursor().execute("BEGIN; INSERT INTO t VALUES (1)").close())
    db.cursor().execute("BEGIN; INSERT INTO t VALUES (2)")
    db.sql("INSERT INTO t VALUES (3)")
    with pytest.raises(oncedb.TransactionError, match="nothing was committed"):
        db.commit()
    with pytest.raises(ZeroDivisionError), db.cursor() as cursor:
        cursor.execute("BEGIN; INSERT INTO t VALUES (4)").execute("SELECT ?", [1 / 0])
    with pytest.raises(oncedb.TransactionError, match="nothing was committed"):
        db.commit()
    assert rows(db) == [3]


def test_cursors_run_side_by_side_and_the_connection_interrupts_them(db):
    both_running = threading.Barrier(3, timeout=60)
    db.create_function("meet", both_running.wait, [], int, side_effects=True)
    with ThreadPoolExecutor(2) as pool:
        running = [pool.submit(db.cursor().execute, f"SELECT meet(); {ENDLESS}") for _ in range(2)]
        both_running.wait()
        db.interrupt()
    assert all(isinstance(each.exception(), oncedb.InterruptError) for each in running)


def test_closing_the_connection_rolls_its_cursors_back(tmp_path):
    with oncedb.connect(tmp_path) as db:
        cursor = db.cursor().execute("BEGIN; CREATE TABLE t (n INTEGER)")
    with oncedb.connect(tmp_path, lock_timeout=0) as other:
        other.sql("CREATE TABLE t AS SELECT 1")
    with pytest.raises(oncedb.InvalidInputError, match="closed"):
        cursor.execute("COMMIT")

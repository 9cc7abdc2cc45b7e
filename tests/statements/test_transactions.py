"""BEGIN, COMMIT and ROLLBACK, alone and beside other connections."""

import gc
import itertools
import os
import signal
import sys

import pytest

import oncedb
from oncedb.storage import Transaction

TOTAL = "SELECT count(*), sum(n) FROM t"


@pytest.fixture
def pair(tmp_path):
    with oncedb.connect(tmp_path) as first, oncedb.connect(tmp_path, lock_timeout=0) as second:
        first.sql(
            "CREATE TABLE t (n INTEGER PRIMARY KEY, s VARCHAR); INSERT INTO t VALUES (1, 'a'), (2, 'b')"
        )
        yield first, second


def total(db):
    return db.sql(TOTAL).fetchall()[0]


@pytest.mark.parametrize("commit", [True, False])
def test_a_transaction_sees_its_own_changes_and_others_see_all_or_none(pair, commit):
    db, other = pair
    db.sql("CREATE TEMP TABLE scratch AS SELECT 1 AS n")
    assert total(db) == (2, 3) and db.sql("FROM scratch").fetchall() == [(1,)]
    db.begin()
    db.executemany("INSERT INTO t VALUES (?, 'c')", [(3,), (4,)])
    db.sql("DELETE FROM t WHERE n = 1; UPDATE t SET n = n * 10")
    db.sql("UPDATE scratch SET n = 2; CREATE VIEW v AS FROM t")
    db.load_metrics("up 1 10\n# EOF\n")
    assert (total(db), total(other)) == ((3, 90), (2, 3))
    assert db.batch([TOTAL])[0].fetchall() == [(3, 90)] and db.sql("FROM scratch").fetchall() == [(2,)]
    db.commit() if commit else db.rollback()
    assert total(db) == total(other) == ((3, 90) if commit else (2, 3))
    assert db.sql("FROM scratch").fetchall() == [(1 + commit,)]
    assert len(other.sql("SHOW TABLES").fetchall()) == (4 if commit else 1)


@pytest.mark.parametrize("failing", ["INSERT INTO t VALUES (1, '')", "SELECT nothing", "SELECT ?", "BEGIN"])
def test_an_error_aborts_the_transaction_and_frees_the_lock(pair, failing):
    db, other = pair
    db.sql("BEGIN; INSERT INTO t VALUES (3, 'c')")
    with pytest.raises(oncedb.Error):
        db.sql(failing)
    for use in (
        lambda: total(db),
        lambda: db.promql("up", time=0),
        lambda: db.load_metrics("up 1 1\n# EOF\n"),
    ):
        with pytest.raises(oncedb.TransactionError, match="aborted"):
            use()
    other.sql("INSERT INTO t VALUES (10, 'x')")
    db.sql("COMMIT")
    assert total(db) == (3, 13)


def test_outside_a_transaction_only_the_methods_are_harmless(db):
    db.commit()
    db.rollback()
    for sql in ("COMMIT", "ROLLBACK"):
        with pytest.raises(oncedb.TransactionError, match="no transaction"):
            db.sql(sql)
    with pytest.raises(oncedb.TransactionError, match="READ ONLY"):
        db.sql("BEGIN READ ONLY; CREATE TEMP TABLE fine (n INT); CREATE TABLE t (n INT)")


def test_rollback_says_so_if_it_comes_too_late(pair):
    db, _ = pair
    db.commit()
    db.cursor().execute("DELETE FROM t WHERE n = 1")
    with pytest.raises(oncedb.UnsupportedError, match="outside a transaction"):
        db.rollback()
    with pytest.raises(oncedb.ConstraintError):
        db.cursor().execute("INSERT INTO t VALUES (2, '')")
    assert total(db) == (1, 2)
    db.rollback()


def test_commit_says_so_if_there_is_nothing_left_to_commit(pair):
    db, _ = pair
    db.begin()
    cursor = db.cursor().execute("INSERT INTO t VALUES (3, 'c')")
    with pytest.raises(oncedb.ConstraintError):
        cursor.execute("INSERT INTO t VALUES (3, 'c')")
    with pytest.raises(oncedb.TransactionError, match="nothing was committed"):
        db.commit()
    db.rollback()
    assert total(db) == (2, 3)


def test_a_reader_keeps_its_snapshot_through_vacuum_and_drop(pair):
    db, other = pair
    db.sql("BEGIN; SELECT 1")
    for change in ("DELETE FROM t WHERE n = 1", "VACUUM", "ALTER TABLE t DROP s", "DROP TABLE t"):
        other.sql(change)
    assert db.sql("FROM t").fetchall() == [(1, "a"), (2, "b")]
    db.commit()
    with pytest.raises(oncedb.CatalogError):
        total(db)


def test_no_update_is_lost(pair):
    db, other = pair
    db.sql(f"BEGIN; {TOTAL}")
    other.sql("INSERT INTO t VALUES (3, 'c')")
    with pytest.raises(oncedb.TransactionError, match="another connection has committed"):
        db.sql("UPDATE t SET s = 'z'")
    db.sql("ROLLBACK; BEGIN")
    other.sql("INSERT INTO t VALUES (4, 'd')")
    assert db.sql("UPDATE t SET s = 'z'").fetchall() == [(4,)]
    with pytest.raises(oncedb.FileError, match="locked"):
        other.sql("DELETE FROM t")


@pytest.mark.parametrize("close", [True, False])
def test_a_connection_that_goes_away_rolls_back(pair, tmp_path, close):
    db = oncedb.connect(tmp_path)
    db.sql("BEGIN; INSERT INTO t VALUES (3, 'c')")
    if close:
        db.close()
    else:
        del db
        gc.collect()
    pair[1].sql("INSERT INTO t VALUES (4, 'd')")
    assert total(pair[1]) == (3, 7)


@pytest.mark.parametrize("on_disk", [True, False])
def test_a_result_outlives_the_rollback_of_its_rows(tmp_path, on_disk):
    with oncedb.connect(tmp_path if on_disk else None) as db:
        rows = "SELECT i + {0}, 'few {0}', 'many {0}' || i FROM range({1}) t(i)"
        db.sql(
            f"CREATE TABLE t AS {rows.format(100000, 9000)}; BEGIN; INSERT INTO t {rows.format(200000, 8000)}"
        )
        expected, results = db.sql("FROM t").fetchall(), [db.sql("FROM t"), *db.batch(["FROM t"])]
        cursor = db.cursor().execute("FROM t")
        db.sql(f"ROLLBACK; INSERT INTO t {rows.format(300000, 500)}")
        assert all(result.fetchall() == expected for result in (*results, cursor))


def test_a_link_over_rows_that_were_taken_back_is_not_used(both):
    join = "SELECT p.id, sum(c.n) FROM c JOIN p USING (id) GROUP BY ALL"
    both.execute("CREATE TABLE p AS FROM range(9) t(id); CREATE TABLE c AS SELECT id, id AS n FROM p")
    for change in ("INSERT INTO c VALUES ({}, 50)", "DELETE FROM p WHERE id = {}"):
        for number in (1, 2):
            both.execute(f"{join}; {join}; BEGIN; {change.format(number)}")
            both.check(join)
            both.execute(f"ROLLBACK; {change.format(number + 2)}")
            both.check(join)


def press_ctrl_c_at(step, work):
    """On entering the so-manyth function that has to do with the lock. Returns whether there was one."""
    steps = itertools.count()

    def trace(frame, event, argument):
        if frame.f_code.co_name in ("__enter__", "__exit__", "_finish", "_end_transaction", "unlock"):
            handler = signal.getsignal(signal.SIGINT)
            if handler is not signal.default_int_handler and next(steps) == step:
                handler(signal.SIGINT, frame)

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        work()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(before)
    assert next(steps) <= step, "it was ignored"
    return False


@pytest.mark.parametrize("sql", ["DROP VIEW v", "BEGIN; DROP VIEW v; COMMIT"])
def test_ctrl_c_never_leaves_the_database_locked(pair, monkeypatch, sql):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    db, other = pair
    db.commit()
    for step in itertools.count():
        other.sql("CREATE OR REPLACE VIEW v AS FROM t")
        if not press_ctrl_c_at(step, lambda: db.sql(sql)):
            break
        if "BEGIN" in sql:
            db.rollback()
    assert step > 10


def test_nor_does_it_while_a_table_is_compacted(pair, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    monkeypatch.setattr("oncedb.storage.records._WASTED_BYTES", 0)
    db, other = pair
    db.commit()
    compact, handlers = Transaction.compact, []

    def press(transaction, name):
        handlers.append(handler := signal.getsignal(signal.SIGINT))
        assert handler is not signal.default_int_handler
        handler(signal.SIGINT, sys._getframe(1))
        return compact(transaction, name)

    monkeypatch.setattr(Transaction, "compact", press)
    with pytest.raises(KeyboardInterrupt):
        db.sql("CREATE TABLE u AS FROM range(9) r(i); DELETE FROM u WHERE i < 5")
    assert handlers and other.sql("CREATE TABLE w (i INT); SELECT count(*) FROM u").fetchall() == [(4,)]

"""Ctrl-C, `interrupt`, `memory_limit`, and threads on one connection."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from commands import ENDLESS

import oncedb

# Each would run for hours, so a test that ends has seen it stop.
ENDLESS_WORK = [
    ENDLESS,
    "SELECT count(*) FROM range(10000000000000) r(i) WHERE i % 7 + i % 11 = 3",
    "SELECT sum(i * j % 7) FROM range(2000000) a(i) JOIN range(2000000) b(j) ON i % 2 = j % 2",
    "SELECT count(*) FROM range(1000000000000) r(i) WHERE regexp_matches(i::VARCHAR, 'a.*b')",
    f"INSERT INTO t {ENDLESS}",
]


@pytest.mark.parametrize("threads", [pytest.param(1, marks=pytest.mark.slow), 3])
@pytest.mark.parametrize("sql", ENDLESS_WORK, ids=range(len(ENDLESS_WORK)))
def test_ctrl_c_stops_a_statement_and_the_connection_lives_on(sql, threads):
    with oncedb.connect(threads=threads) as db:
        db.sql("CREATE TABLE t AS SELECT 1::HUGEINT AS a")
        timer = threading.Timer(0.25, os.kill, (os.getpid(), signal.SIGINT))
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            try:
                db.sql(sql)
            finally:
                timer.cancel()
        db.sql("INSERT INTO t VALUES (2)")
        assert db.sql("FROM t").fetchall() == [(1,), (2,)]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_ctrl_c_is_not_lost_in_a_finalizer():
    class PressesCtrlC:
        def __del__(self):
            signal.raise_signal(signal.SIGINT)

    with oncedb.connect(threads=1) as db:
        db.create_function("press", lambda: PressesCtrlC() and 1, [], int, side_effects=True)
        with pytest.raises(KeyboardInterrupt):
            db.sql(f"SELECT press(); {ENDLESS}")
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_program_s_own_handler_stays(db):
    caught = []
    db.create_function("press", lambda: os.kill(os.getpid(), signal.SIGINT), [], int, side_effects=True)
    previous = signal.signal(signal.SIGINT, lambda number, _: caught.append(number))
    try:
        assert db.sql("SELECT press()").fetchall() == [(None,)]
    finally:
        signal.signal(signal.SIGINT, previous)
    assert caught == [signal.SIGINT]


def test_interrupt_from_another_thread(db):
    db.interrupt()  # with nothing running, it is forgotten
    assert db.sql("SELECT 1").fetchall() == [(1,)]
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(db.sql, ENDLESS)
        while not running.done():
            threading.Event().wait(0.1)
            db.interrupt()
    assert isinstance(running.exception(), oncedb.InterruptError)
    assert db.sql("SELECT 2").fetchall() == [(2,)]


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT count(*) FROM (SELECT DISTINCT i * 7919 FROM range(1000000) r(i))",
        "SELECT i FROM range(1000000) r(i) ORDER BY i * 7919 % 1000003",
        "SELECT sum(b.i) FROM range(1000000) a(i) JOIN range(1000000) b(i) ON a.i * 7919 = b.i * 7919",
        "SELECT i, 'row ' || i FROM range(1000000) r(i)",
    ],
)
def test_memory_limit(sql):
    with oncedb.connect(memory_limit="4MB", temp_directory="", threads=2) as db:
        with pytest.raises(oncedb.OutOfMemoryError, match="memory_limit"):
            db.sql(sql)
        assert db.sql("SELECT sum(i) FROM range(10000000) r(i)").fetchall() == [(49999995000000,)]
        db.sql("SET memory_limit = '1GB'")
        assert len(db.sql(sql)) in (1, 1_000_000)


@pytest.mark.slow
def test_a_table_larger_than_the_limit_is_written(tmp_path):
    with oncedb.connect(tmp_path, memory_limit="20MB", threads=2) as db:
        db.sql("CREATE TABLE t AS SELECT i * 1000003 AS a FROM range(5000000) r(i)")
        assert db.sql("SELECT count(*), max(a) FROM t").fetchall() == [(5_000_000, 4_999_999 * 1_000_003)]


@pytest.mark.parametrize("one_connection", [True, False])
@pytest.mark.slow
def test_threads_read_and_write_together(tmp_path, one_connection):
    shared = oncedb.connect(tmp_path)
    shared.sql("CREATE TABLE t (who INTEGER, n INTEGER, PRIMARY KEY (who, n))")

    def work(who):
        cursor = (shared if one_connection else oncedb.connect(tmp_path)).cursor()
        for n in range(8):
            cursor.execute("INSERT INTO t VALUES (?, ?)", (who, n))
            assert cursor.execute("SELECT count(*), max(n) FROM t WHERE who = ?", [who]).fetchone() == (
                n + 1,
                n,
            )

    with shared, ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
        assert len(shared.sql("FROM t")) == 32

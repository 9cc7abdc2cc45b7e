"""Forks at awkward moments. It is run as a process of its own, and prints each scenario that passes."""

import faulthandler
import gc
import os
import signal
import sys
import threading
import traceback
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
from llvmlite.binding import ffi

import oncedb
from oncedb.codegen import jit
from oncedb.session.planning.collector import without_cycle_collection

PATIENCE = 60


def in_child(work, meanwhile=lambda: None):
    if not (child := os.fork()):
        signal.alarm(PATIENCE)
        try:
            work()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    meanwhile()
    assert os.waitpid(child, 0)[1] == 0


def new_query(db, number):
    assert db.sql(f"SELECT sum(i{' + i' * number}) FROM range(3) r(i)").fetchall() == [(3 + 3 * number,)]


def while_compiling(_):
    db = oncedb.connect()
    new_query(db, 0)
    for number, lock in enumerate((jit._COMPILER.lock, ffi.lib._lock), 1):
        held, forking = threading.Event(), threading.Event()
        os.register_at_fork(before=forking.set)

        def hold(lock=lock, held=held, forking=forking):
            with lock:
                held.set()
                forking.wait()
                threading.Event().wait(0.1)

        threading.Thread(target=hold).start()
        held.wait()
        in_child(lambda number=number: new_query(db, number))


def after_a_parallel_query(_):
    db = oncedb.connect(threads=2)

    def use_workers():
        assert db.sql("SELECT count(*) FROM range(30000000) r(i) WHERE i % 3 = 0").fetchone() == (10**7,)
        assert any(thread.name == "oncedb" for thread in threading.enumerate())

    use_workers()
    in_child(use_workers)


def during_another_thread_s_write(_):
    db, running, done = oncedb.connect(), threading.Event(), threading.Event()
    db.create_function("pause", lambda: running.set() or done.wait(), [], bool, side_effects=True)
    db.sql("CREATE TABLE t (b BOOLEAN)")

    def write():
        with without_cycle_collection():
            db.sql("INSERT INTO t SELECT pause()")

    def use():
        assert db.sql("INSERT INTO t VALUES (false); FROM t").fetchall() == [(False,)]
        assert gc.isenabled()

    with ThreadPoolExecutor(1) as pool:
        pool.submit(write)
        running.wait()
        try:
            in_child(use)
        finally:
            done.set()
    assert db.sql("FROM t").fetchall() == [(True,)]


def in_a_transaction(path):
    db = oncedb.connect(path, lock_timeout=0)
    db.sql("BEGIN; CREATE TABLE t AS SELECT 1")

    def meddle():
        with pytest.raises(oncedb.TransactionError, match="fork"):
            db.sql("INSERT INTO t VALUES (2)")
        db.rollback()
        with pytest.raises(oncedb.FileError, match="locked"):
            db.sql("CREATE TABLE u AS SELECT 2")
        db.close()

    in_child(meddle)
    db.commit()
    assert oncedb.connect(path).sql("FROM t").fetchall() == [(1,)]


def after_its_parent_has_rolled_back(path):
    db = oncedb.connect(path)
    db.sql("CREATE TABLE t AS SELECT i, i AS n FROM range(40000) r(i); UPDATE t SET n = -1 WHERE i = 1")
    reader = oncedb.connect(path)
    reader.sql("BEGIN; SELECT sum(n) FROM t")
    db.sql("BEGIN")
    for row in (2, 3, 6):
        db.sql(f"UPDATE t SET n = -1 WHERE i = {row}")

    def update():
        db.rollback()
        gc.collect()
        db.sql("UPDATE t SET n = -1 WHERE i IN (4, 5, 7)")
        assert db.sql("SELECT i FROM t WHERE n < 0").fetchall() == [(1,), (4,), (5,), (7,)]

    in_child(update, meanwhile=db.rollback)


def outliving_its_parent(path):
    (ready, says_ready), (ended, keeps_alive) = os.pipe(), os.pipe()
    if not (parent := os.fork()):
        db = oncedb.connect(path)
        db.sql("BEGIN; CREATE TABLE t AS SELECT 1")
        if not os.fork():
            os.close(keeps_alive)
            os.write(says_ready, b".")
            os.read(ended, 1)
        os._exit(0)
    os.waitpid(parent, 0)
    os.read(ready, 1)
    oncedb.connect(path, lock_timeout=0).sql("CREATE TABLE t AS SELECT 2")


SCENARIOS = (
    while_compiling,
    after_a_parallel_query,
    during_another_thread_s_write,
    in_a_transaction,
    after_its_parent_has_rolled_back,
    outliving_its_parent,
)

if __name__ == "__main__":
    warnings.simplefilter("ignore", DeprecationWarning)  # of forking beside threads
    faulthandler.enable()
    for scenario in SCENARIOS:
        scenario(os.path.join(sys.argv[1], scenario.__name__))
        print(scenario.__name__, flush=True)

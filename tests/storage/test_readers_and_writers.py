"""Readers never wait, and one writer at a time does."""

import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from faulty_disk import failing, restore
from small_database import (
    COMMITS,
    FEW_PARENTS,
    JOIN,
    QUERIES,
    answers,
    commit,
    contents,
    excess,
    files,
    problems,
)

import oncedb
from oncedb.storage import Database
from oncedb.storage.media.folder import Folder
from oracle import uses_link

pytestmark = pytest.mark.usefixtures("quick_syncs")

ENVIRONMENT = {**os.environ, "PYTHONPATH": str(Path(oncedb.__file__).parents[1])}
PATIENCE = 120  # seconds; only a test that fails waits so long

# After each of these the amounts add up to nothing, and every entry has its account.
CHURN = """
INSERT INTO entry VALUES ({n} % 50, {n}), (({n} + 1) % 50, -{n});
CREATE OR REPLACE TABLE entry AS FROM entry;
CREATE INDEX by_account ON entry (account);
CREATE TABLE passing AS FROM entry;
INSERT INTO entry VALUES (1, {n}::BIGINT * 100000), (2, {n}::BIGINT * -100000);
DROP TABLE passing;
BEGIN; UPDATE entry SET amount = amount + 1 WHERE account = 10; DELETE FROM account WHERE id = 11;
UPDATE entry SET amount = amount - 1 WHERE account = 10; INSERT INTO account VALUES (11); COMMIT;
BEGIN; INSERT INTO entry SELECT 3, 1 FROM range(20001); ROLLBACK;
INSERT INTO entry VALUES (4, 0), (5, 0);
DELETE FROM entry WHERE amount = 0;
VACUUM
"""
LEDGER = """
CREATE TABLE account AS SELECT i AS id FROM range(50) r(i);
CREATE TABLE entry AS SELECT i % 50 AS account, 1 - i % 2 * 2 AS amount FROM range(5000) r(i)
"""
BALANCE = """
SELECT sum(amount), count(*) - (SELECT count(*) FROM entry), count(*) % 2
FROM entry JOIN account ON account = id
"""
WRITER = f"""
import itertools, sys, oncedb
db = oncedb.connect(sys.argv[1])
for n in itertools.count(1):
    db.sql({CHURN!r}.format(n=n))
    print(n, flush=True)
"""


@pytest.mark.slow
def test_readers_in_threads_see_whole_commits_of_another_process_until_it_is_killed(tmp_path):
    oncedb.connect(tmp_path).sql(LEDGER)
    done = threading.Event()

    def read(read_only, reconnects):
        db, reads = oncedb.connect(tmp_path, read_only=read_only, threads=1), 0
        while not done.is_set():
            db = oncedb.connect(tmp_path, read_only=read_only, threads=1) if reconnects else db
            assert db.sql(BALANCE).fetchall() == [(0, 0, 0)]
            reads += 1
        return reads

    command = [sys.executable, "-c", WRITER, tmp_path]
    with (
        subprocess.Popen(command, env=ENVIRONMENT, stdout=subprocess.PIPE) as writer,
        ThreadPoolExecutor() as pool,
    ):
        try:
            assert writer.stdout.readline()
            readers = [pool.submit(read, *way) for way in ((True, False), (False, False), (False, True))]
            acknowledged = [int(writer.stdout.readline()) for _ in range(5)][-1]
        finally:
            writer.kill()
            done.set()
        assert all(reader.result() for reader in readers)
    db = oncedb.connect(tmp_path, lock_timeout=0)
    assert db.sql("SELECT max(amount) // 100000 FROM entry").fetchone()[0] >= acknowledged
    assert db.sql(BALANCE).fetchall() == [(0, 0, 0)] and not excess(tmp_path) and not problems(tmp_path)


@pytest.mark.parametrize("kind", COMMITS)
def test_a_snapshot_outlives_each_kind_of_commit(small, kind):
    expected = contents(Database(small))
    reader = Database(small, read_only=True)
    snapshot = reader.snapshot()
    commit(oncedb.connect(small), kind)
    assert contents(reader) != expected
    reader.snapshot = lambda: snapshot
    assert contents(reader) == expected


@pytest.mark.parametrize("kind", ["vacuum", "drop table", "update"])
def test_a_reading_transaction_keeps_its_answers_and_holds_up_no_writer(small, kind):
    expected = answers(oncedb.connect(small))
    with oncedb.connect(small) as reader:
        reader.sql("BEGIN; FROM shop.sale")
        writer = oncedb.connect(small, lock_timeout=0)
        commit(writer, kind)
        if kind != "drop table":
            writer.sql(JOIN)  # which replaces the link
        assert answers(reader) == expected and not excess(small)


def test_a_result_outlives_the_rollback_that_cuts_its_files(small):
    with oncedb.connect(small) as db:
        db.sql("BEGIN; INSERT INTO parent SELECT i, 'name ' || i FROM range(300, 20000) r(i)")
        results = [db.sql("FROM parent"), *db.batch(["FROM parent", "SELECT name FROM parent"])]
        db.rollback()
    assert not excess(small) and [result.fetchall()[-1][-1] for result in results] == ["name 19999"] * 3


def test_a_reader_opens_queries_and_learns_in_the_middle_of_a_commit(small, monkeypatch):
    expected = answers(oncedb.connect(small))
    restore({}, small / "links")
    syncing, finish = threading.Event(), threading.Event()
    monkeypatch.setattr(os, "fsync", lambda descriptor: syncing.set() or finish.wait(PATIENCE))
    with ThreadPoolExecutor() as pool:
        writing = pool.submit(commit, oncedb.connect(small), "insert that widens")
        try:
            assert syncing.wait(PATIENCE)
            db = oncedb.connect(small, lock_timeout=10 * PATIENCE)
            assert (
                answers(db) == expected and uses_link(db, FEW_PARENTS) and list(small.glob("links/*.parents"))
            )
            assert not problems(small) and not writing.done()
        finally:
            finish.set()
        writing.result()
    assert db.sql("SELECT max(n) FROM child").fetchall() == [(100000,)] and not problems(small)


def test_a_second_writer_waits_for_its_timeout_and_is_then_told_why(small):
    db = oncedb.connect(small, lock_timeout="60ms")
    with Database(small).begin():
        with pytest.raises(oncedb.FileError, match=r"is locked: .* within 0\.06 seconds\nSET lock_timeout"):
            commit(db, "insert")
        db.sql("SET lock_timeout = 0")
        (small / "oncedb.lock").unlink()  # as people do with a lock that they take for stale
        for kind in ("insert", "executemany", "load metrics"):
            with pytest.raises(oncedb.FileError, match="within 0 seconds"):
                commit(db, kind)
    commit(db, "insert")
    with pytest.raises(oncedb.InvalidInputError, match="lock_timeout must be a number of seconds"):
        db.sql("SET lock_timeout = -1")


@pytest.mark.parametrize("interrupted", [False, True])
def test_a_waiting_writer_gets_its_turn_or_can_be_interrupted(small, monkeypatch, interrupted):
    db, waiting, lock = oncedb.connect(small, lock_timeout=PATIENCE), threading.Event(), Folder.lock
    monkeypatch.setattr(Folder, "lock", lambda *args: lock(*args) or waiting.set())
    with ThreadPoolExecutor() as pool:
        with Database(small).begin():
            second = pool.submit(commit, db, "insert")
            assert waiting.wait(PATIENCE)
            if interrupted:
                db.interrupt()
                assert isinstance(second.exception(), oncedb.InterruptError)
        second.exception()
    assert len(db.sql("FROM parent")) == (300 if interrupted else 301)


def test_writers_that_create_one_database_at_once_lose_nothing(tmp_path):
    def write(n):
        with oncedb.connect(tmp_path / "db", lock_timeout=PATIENCE) as db:
            db.sql(f"CREATE TABLE IF NOT EXISTS t (n INTEGER PRIMARY KEY); INSERT INTO t VALUES ({n})")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(16)))
    assert len(oncedb.connect(tmp_path / "db").sql("FROM t")) == 16 and not excess(tmp_path / "db")


def test_a_read_only_connection_writes_nothing(small):
    for file in small.glob("links/*"):
        file.write_bytes(b"damaged")
    (small / f"{'0' * 24}.col").write_bytes(b"a leftover")
    (small / "oncedb.lock").unlink()
    before = files(small)
    with failing(0, full=True) as failed, oncedb.connect(small, read_only=True) as db:
        for query in (*QUERIES, "FROM child JOIN parent ON n = id", "FROM oncedb_links()") * 3:
            db.sql(query)
        assert uses_link(db, FEW_PARENTS)
        for kind in COMMITS:
            with pytest.raises(oncedb.InvalidInputError, match="read-only"):
                commit(db, kind)
    assert not failed and files(small) == before


@pytest.mark.parametrize("stored", [False, True])
def test_no_query_fails_for_want_of_memory_for_its_link(tmp_path, stored):
    query = "SELECT count(*) FROM child JOIN parent USING (k) WHERE parent.k = 'key 5'"
    with oncedb.connect(tmp_path) as db:
        db.sql("CREATE TABLE parent AS SELECT 'key ' || i AS k FROM range(50000) r(i)")
        db.sql("CREATE TABLE child AS SELECT 'key ' || i * 7 % 50000 AS k FROM range(100000) r(i)")
        db.sql("ALTER TABLE child ADD FOREIGN KEY (k) REFERENCES parent (k)")
    if not stored:
        shutil.rmtree(tmp_path / "links")
    enough = 0
    for limit in (4**power for power in range(5, 12)):
        db = oncedb.connect(tmp_path, read_only=True, memory_limit=limit, links=False, threads=1)
        try:
            db.sql(query)
        except oncedb.OutOfMemoryError:
            continue
        enough += 1
        db.sql("SET links = true")
        assert [db.sql(query).fetchall() for _ in range(4)] == [[(2,)]] * 4, limit
    assert enough > 1


def test_a_copy_made_of_hard_links_goes_its_own_way(small):
    twin = shutil.copytree(small, small.with_name("twin"), copy_function=os.link)
    for path, name in (small, "ours"), (twin, "the twin's"):
        oncedb.connect(path).sql("INSERT INTO parent VALUES (300, ?)", [name])
    for path, name in (small, "ours"), (twin, "the twin's"):
        db = oncedb.connect(path)
        assert db.sql("SELECT name FROM parent WHERE id = 300").fetchall() == [(name,)]
        assert len(db.sql(JOIN)) == 100 and not problems(path)

"""The plans that a database keeps, across writes and connections."""

import gc
import shutil
import threading
import time
import weakref

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import oncedb
from oncedb.session import open_databases
from oncedb.session.planning import cache
from other_literals import counting_plans

TABLES = """
CREATE TABLE shop AS SELECT i AS id, 'town ' || i % 3 AS town FROM range(50) r(i);
CREATE TABLE sale AS SELECT i % 50 AS shop, i % 7 AS price, TIMESTAMP '2020-01-01' AS sold
    FROM range(900) r(i)
"""
JOIN = "SELECT town, sum(price), count(price) FROM sale JOIN shop ON shop = id WHERE sold < now() GROUP BY 1"


@pytest.fixture
def planned():
    with counting_plans() as texts:
        yield texts


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.setattr(open_databases, "LINGER", 10)
    with oncedb.connect(tmp_path / "db") as db:
        db.sql(TABLES)
        for _ in range(3):
            db.sql(JOIN)
    return tmp_path / "db"


def test_large_plans_make_room_sooner_than_small_ones(monkeypatch, planned):
    monkeypatch.setattr(cache, "CACHED_PLAN_SIZE", 50)

    def plans_made_by_two_rounds(width, count):
        planned.clear()
        with oncedb.connect() as db:
            for first in [*range(count)] * 2:
                items = ", ".join(f"i + {n} AS c{first}_{n}" for n in range(width))
                assert db.sql(f"SELECT {items} FROM range(1) r(i)").fetchall() == [tuple(range(width))]
        return len(planned)

    assert plans_made_by_two_rounds(width=1, count=3) == 3
    assert plans_made_by_two_rounds(width=20, count=3) == 6
    assert plans_made_by_two_rounds(width=60, count=1) == 1


@pytest.mark.parametrize(
    "write, is_reused",
    [
        ("INSERT INTO sale VALUES (3, 5, '2021-01-01')", True),
        ("INSERT INTO sale VALUES (3, 5000000000, '2021-01-01')", True),  # the column is stored wider
        ("INSERT INTO shop VALUES (50, 'a new town'); INSERT INTO sale VALUES (50, 1, '2021-01-01')", True),
        ("INSERT INTO sale VALUES (3, 5, '2999-01-01')", True),
        ("UPDATE sale SET price = -1 WHERE shop = 3", True),
        ("INSERT INTO sale VALUES (3, NULL, '2021-01-01')", False),  # the plan knew that there was no NULL
        ("INSERT INTO sale VALUES (77, 5, '2021-01-01')", False),  # and no orphan
        ("INSERT INTO shop VALUES (3, 'a twin')", False),
        ("INSERT INTO sale SELECT s.* FROM sale s, range(4)", False),
        ("ALTER TABLE sale DROP COLUMN price; ALTER TABLE sale ADD COLUMN price DOUBLE", False),
    ],
)
def test_a_plan_outlives_the_writes_that_it_can(both, planned, write, is_reused):
    both.execute(TABLES + "; INSERT INTO sale VALUES (0, 0, '2020-01-01')")
    both.execute("INSERT INTO sale VALUES (1, 0, '2020-01-01')")
    for _ in range(3):
        both.check(JOIN)
    both.execute(write)
    planned.clear()
    both.check(JOIN)
    assert not planned or not is_reused


def test_updates_deletes_and_inserts_are_planned_once(both, planned):
    both.execute(TABLES + "; DELETE FROM sale WHERE price = 6")
    for n in range(5):
        planned.clear()
        both.execute(f"UPDATE sale SET price = price + {n + 10} WHERE shop = {n}")
        both.execute(f"DELETE FROM sale WHERE shop = {n + 20}")
        both.execute(f"INSERT INTO sale VALUES ({n}, {n + 30}, '2020-02-0{n + 1}')")
        both.check("FROM sale")
        assert n < 2 or not planned


def test_files_and_frames_are_bound_for_each_run(db, planned, tmp_path):
    for n in range(3):
        (tmp_path / "a.csv").write_text("x\n" + "7\n" * (n + 1))
        frame = pd.DataFrame({"x": [7, 8], "y": [n, 0]})  # noqa: F841
        rows = db.sql(f"SELECT count(*), sum(y) FROM '{tmp_path}/a.csv' JOIN frame USING (x)").fetchall()
        assert rows == [(n + 1, n * (n + 1))]
    assert len(planned) == 1


def test_a_file_or_frame_may_lose_its_nulls_and_gain_others(both, tmp_path):
    states = [[1, None, 3], [1, 2, 3], [None, 5, 6], [None] * 3, [], [2**40, -1, 0]]
    for values in states:
        frame = pa.table(
            {"x": pa.array(values, pa.int64()), "s": pa.array(values, pa.int64()).cast("string")}
        )
        pq.write_table(frame, tmp_path / "f.parquet")
        both.register("staged", frame)
        for source in ("staged", f"'{tmp_path}/f.parquet'"):
            both.check(f"SELECT x, count(x), max(s), count(s) FROM {source} GROUP BY x")
            both.check(f"SELECT a.s FROM {source} a WHERE x NOT IN (SELECT x + 1 FROM {source})")


def test_one_text_means_each_connections_own_tables(stored):
    with oncedb.connect(stored) as one, oncedb.connect(stored) as other:
        other.sql("CREATE TEMP TABLE shop AS SELECT 1::BIGINT AS id, 'mine' AS town")
        for _ in range(2):
            assert len(one.sql(JOIN).fetchall()) == 3
            assert [row[0] for row in other.sql(JOIN).fetchall()] == ["mine"]


def test_a_shared_plan_opens_no_file_to_a_connection_that_may_not_read_it(stored, tmp_path):
    (tmp_path / "a.csv").write_text("x\n1\n")
    with oncedb.connect(stored) as one, oncedb.connect(stored) as other:
        other.sql("SET enable_external_access = false")
        assert one.sql(f"FROM '{tmp_path}/a.csv'").fetchall() == [(1,)]
        with pytest.raises(oncedb.Error, match="enable_external_access"):
            other.sql(f"FROM '{tmp_path}/a.csv'")


def test_a_connection_for_each_request_plans_nothing(stored, planned):
    for _ in range(3):
        with oncedb.connect(stored) as db:
            assert len(db.sql(JOIN).fetchall()) == 3
    assert not planned


def test_threads_run_one_plan_with_their_own_literals(stored):
    wrong = []

    def ask(first):
        with oncedb.connect(stored) as db:
            for shop in range(first, 50, 4):
                sql = f"SELECT max(id), count(*) FROM sale JOIN shop ON shop = id WHERE shop <= {shop}"
                wrong.append(db.sql(sql).fetchall() != [(shop, 18 * (shop + 1))])

    threads = [threading.Thread(target=ask, args=(first,)) for first in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert wrong == [False] * 50


def test_damage_between_two_connections_is_noticed(stored):
    time.sleep(0.02)  # a tick of the file system's clock
    for file in stored.glob("*.col"):
        with file.open("r+b") as opened:
            opened.write(b"\xff\x7f\xff")
    with oncedb.connect(stored) as db, pytest.raises(oncedb.FileError, match="damaged"):
        db.sql(JOIN)


def test_a_removed_database_is_made_anew(stored):
    shutil.rmtree(stored)
    with oncedb.connect(stored) as db:
        assert db.sql("SHOW TABLES").fetchall() == []


def test_a_closed_database_is_let_go(tmp_path, monkeypatch):
    monkeypatch.setattr(open_databases, "LINGER", 0.05)
    databases = open_databases.OpenDatabases()
    database = databases.get(tmp_path / "db", read_only=False)
    databases.release(database)
    assert databases.get(tmp_path / "db", read_only=False) is database
    gone = threading.Event()
    weakref.finalize(database, gone.set)
    del database
    gc.collect()
    assert gone.wait(10)

"""Columns that queries come back to are kept in memory, and are never stale."""

import os
import random
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import oncedb
from oncedb.learned.kept_files import SHELF
from oncedb.sources.file import _CLOCK_TICK
from oracle import explain, uses_link
from random_campaign import engines, insert
from random_queries import random_query
from random_tables import random_tables


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(SHELF, "files", {})  # those of earlier tests would take a share of the budget


def settle():
    """A file that has only just been written is not kept."""
    time.sleep(_CLOCK_TICK / 1e9 * 1.5)


def write(db, name, query):
    db.sql(f"COPY ({query}) TO '{name}'")
    settle()
    return f"'{os.path.abspath(name)}'"


def is_kept(db, sql):
    return "method=kept" in explain(db, sql)


def listed(db):
    rows = db.sql('SELECT file, "columns", links FROM oncedb_kept() WHERE file ^@ ?', [os.getcwd()])
    return [(os.path.basename(file), *rest) for file, *rest in rows]


@pytest.mark.parametrize("format", ["parquet", "csv", "json"])
def test_the_columns_that_a_second_query_reads_are_kept(both, format):
    file = write(both.db, f"t.{format}", "SELECT i AS a, i % 3 AS b, 'x' || i % 5 AS s FROM range(9000) r(i)")
    sql = f"SELECT s, sum(a) FROM {file} GROUP BY s"
    both.check(sql, types=False)
    assert not is_kept(both.db, sql) and listed(both.db) == []
    both.check(sql, types=False)
    assert is_kept(both.db, sql) and listed(both.db) == [(f"t.{format}", "a, s", 0)]
    with oncedb.connect() as other:
        assert is_kept(other, f"SELECT max(a) FROM {file}") and not is_kept(other, f"FROM {file}")
    for _ in range(2):
        both.check(f"FROM {file} WHERE b = 1", types=False)
    assert listed(both.db) == [(f"t.{format}", "a, b, s", 0)]


@pytest.mark.parametrize("waits", [True, False])
def test_a_rewrite_with_the_same_size_and_time_is_noticed(db, waits):
    for digit in range(1, 10):
        with open("t.csv", "w") as file:
            file.write(f"x\n{digit}\n{digit}\n")
        os.utime("t.csv", ns=(10**18, 10**18))
        if waits:
            settle()
        for _ in range(4):
            assert db.sql("SELECT sum(x) FROM 't.csv'").fetchall() == [(2 * digit,)]
        assert not waits or is_kept(db, "SELECT sum(x) FROM 't.csv'")


def test_a_folder_is_read_again_when_a_file_comes_or_goes(db):
    os.mkdir("parts")
    sql = "SELECT sum(x) FROM 'parts/*.parquet'"
    for number in (1, 2, 3):
        write(db, f"parts/{number}.parquet", f"SELECT {number} AS x")
        assert {db.sql(sql).fetchall()[0][0] for _ in range(4)} == {number * (number + 1) // 2}
        assert is_kept(db, sql)
    os.remove("parts/1.parquet")
    assert db.sql(sql).fetchall() == [(5,)]


def test_a_file_that_changes_too_often_is_not_kept_each_time(db):
    kept = []
    for number in range(3):
        sql = f"SELECT sum(x) FROM {write(db, 't.csv', f'SELECT {number} AS x')}"
        assert db.sql(f"{sql}; {sql}").fetchall() == [(number,)]
        kept.append(is_kept(db, sql))
    assert kept == [True, False, False]


def test_files_are_linked_to_files_and_to_tables(both):
    sales = write(both.db, "sale.parquet", "SELECT i * 7 % 60 AS shop, i AS price FROM range(9000) r(i)")
    shops = write(both.db, "shop.parquet", "SELECT i AS id, i % 4 AS town FROM range(50) r(i)")
    both.execute(f"CREATE TABLE shop AS FROM {shops}")
    queries = [
        f"SELECT town, sum(price) FROM {sales} JOIN {s} ON shop = id GROUP BY 1" for s in (shops, "shop")
    ]
    for change in ("SELECT 1", "INSERT INTO shop VALUES (55, 9)", "DELETE FROM shop WHERE id < 9"):
        both.execute(change)
        for sql in queries:
            for _ in range(3):
                both.check(sql)
            assert uses_link(both.db, sql)
    both.execute("INSERT INTO shop VALUES (20, 1)")
    for _ in range(3):
        both.check(queries[1])
    assert "not unique" in explain(both.db, queries[1])


def test_the_further_queries_of_a_write_read_columns_that_are_not_kept(db):
    file = write(db, "f.parquet", "SELECT 1 AS a, 7 AS b")
    db.sql("CREATE TABLE t (a INT PRIMARY KEY, b INT); INSERT INTO t VALUES (1, 0)")
    db.sql(f"SELECT a FROM {file};" * 2)
    assert is_kept(db, f"SELECT a FROM {file}")
    most = f"(SELECT max(b) FROM {file})"
    db.sql(f"INSERT INTO t SELECT a, 0 FROM {file} ON CONFLICT DO UPDATE SET b = {most}")
    assert db.sql(f"DELETE FROM t WHERE a IN (SELECT a FROM {file}) RETURNING b, {most}").fetchall() == [
        (7, 7)
    ]


def test_nothing_is_kept_of_loads_or_first_rows_or_when_it_is_off(db):
    pq.write_table(pa.table({"a": range(100_000)}), "t.parquet", row_group_size=1000)
    file = write(db, "u.parquet", "SELECT 1 AS a")
    for _ in range(3):
        db.sql(f"FROM '{os.getcwd()}/t.parquet' WHERE a < 5; CREATE OR REPLACE TABLE t AS FROM {file}")
    db.sql("SET keep_files = false")
    for _ in range(3):
        db.sql(f"FROM {file}")
    assert listed(db) == []


def test_the_least_used_file_makes_room_and_one_too_large_streams():
    with oncedb.connect(memory_limit="4MB") as db:
        query = "SELECT i / 7 AS a FROM range({}) r(i)"
        sizes = {"often": 50_000, "seldom": 50_000, "last": 50_000, "large": 200_000}
        for (name, rows), runs in zip(sizes.items(), (9, 2, 2, 4), strict=True):
            file = write(db, f"{name}.parquet", query.format(rows))
            assert {db.sql(f"SELECT count(a) FROM {file}").fetchall()[0][0] for _ in range(runs)} == {rows}
        assert [name for name, *_ in listed(db)] == ["last.parquet", "often.parquet"]


def test_a_bad_value_that_no_query_reads_fails_none(db):
    texts = pa.array([b"fine"] * 3000 + [b"\xff"] * 10).view(pa.string())
    pq.write_table(pa.table({"a": range(3010), "s": texts}), "t.parquet", row_group_size=1000)
    settle()
    for _ in range(5):
        assert db.sql("SELECT max(s) FROM 't.parquet' WHERE a < 3000").fetchall() == [("fine",)]
    with pytest.raises(oncedb.FileError):
        db.sql("SELECT max(s) FROM 't.parquet'")


def test_a_connection_without_access_to_files_sees_none_that_are_kept(db):
    file = write(db, "t.csv", "SELECT 1 AS a")
    db.sql(f"FROM {file}; FROM {file}; SET enable_external_access = false")
    for sql in (f"FROM {file}", "FROM oncedb_kept()"):
        with pytest.raises(oncedb.FileError, match="enable_external_access"):
            db.sql(sql)


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2, 3))])
def test_random_queries_over_files_that_are_rewritten(seed, tmp_path):
    rng = random.Random(seed)
    sized = random_tables(rng)
    tables = [table for table, _ in sized]
    in_files = [tables[-1], *rng.sample(tables[:-1], 2)]
    with engines(seed, rng, tmp_path) as both:
        for table, size in sized:
            both.execute(table.create_statement())
            insert(both, table, table.grow(rng, size))
        queries = [random_query(rng, tables) for _ in range(4)]
        for round in range(2):
            for table in in_files:
                if round:
                    both.duck.register("staged", table.grow(rng, 20, repeat_a_key=True))
                    both.duck.execute(f"INSERT INTO {table.name} FROM staged")
                both.duck.execute(f"COPY {table.name} TO '{tmp_path}/{table.name}.parquet'")
                if not round:
                    both.db.sql(f"DROP TABLE {table.name}")
                    both.db.sql(f"CREATE VIEW {table.name} AS FROM '{tmp_path}/{table.name}.parquet'")
            settle()
            for sql in queries * 4:
                both.check(sql)
            assert any(is_kept(both.db, sql) for sql in queries)

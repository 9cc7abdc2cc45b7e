"""Columns that queries come back to are kept in memory, and are never stale."""

import gc
import os
import random
import time
from pathlib import Path

import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import oncedb
from oncedb.learned.kept_files import SHELF
from oncedb.sources.file import CLOCK_TICK, File
from oncedb.sources.text.reader import Reader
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
    time.sleep(CLOCK_TICK / 1e9 * 1.5)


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


@pytest.fixture
def opened(monkeypatch):
    """The names of the files that have been opened."""
    names, open_file = set(), File.open
    monkeypatch.setattr(
        File, "open", lambda it, *rest: names.add(os.path.basename(it.path)) or open_file(it, *rest)
    )
    return names


@pytest.mark.slow
@pytest.mark.parametrize("format", ["parquet", "csv", "json"])
def test_only_new_and_changed_files_are_read(both, format, opened):
    def part(name, first):
        write(
            both.db,
            f"parts/{name}.{format}",
            f"SELECT i AS a, 'x' || i % 7 AS s FROM range({first}, 900) r(i)",
        )

    os.mkdir("parts")
    for name in "bcdef":
        part(name, ord(name))
    table = f"read_{format}('parts/*', filename = true)"
    queries = [
        f"SELECT filename, sum(a) FROM {table} GROUP BY 1",
        f"SELECT s FROM {table} ORDER BY filename, s",
    ]
    for sql in queries * 2:
        both.check(sql, types=False)
    for name, is_gone in (("g", False), ("a", False), ("d", False), ("c", True)):
        os.remove(f"parts/c.{format}") if is_gone else part(name, 5)
        opened.clear()
        for sql in queries:
            both.check(sql, types=False)
            assert is_kept(both.db, sql)
        assert opened == (set() if is_gone else {f"{name}.{format}"})
    with oncedb.connect() as other:
        assert (
            other.sql(f"SELECT s FROM {table}").fetchall()
            == both.duck.sql(f"SELECT s FROM {table}").fetchall()
        )
        assert not opened


def test_a_new_file_can_change_how_the_old_ones_read(db):
    def answer(**files):
        for name, text in files.items():
            Path(f"{name}.csv").write_text(text)
        settle()
        [found] = {repr(db.sql("FROM '*.csv'").fetchall()) for _ in range(3)}
        assert is_kept(db, "FROM '*.csv'")
        return found

    assert answer(a="n,s\n1,NA\n", b="n,s\n2,x\n", c="n,s\n3,y\n") == "[(1, 'NA'), (2, 'x'), (3, 'y')]"
    assert answer(c="n,s\nNA,y\n") == "[(1, None), (2, 'x'), (None, 'y')]"
    db.sql("FROM '*.csv';" * 9)
    assert answer(c="n,s\n0.5,y\n") == "[(1.0, 'NA'), (2.0, 'x'), (0.5, 'y')]"


def test_a_partitioned_folder_is_kept_with_its_partitions(both):
    rows = "SELECT i % 4 AS k, 'v' || i % 2 AS v, i AS a FROM range(4000) r(i)"
    both.db.sql(f"COPY ({rows}) TO 'events' (FORMAT parquet, PARTITION_BY (k, v))")
    settle()
    table = "'events/*/*/*.parquet'"
    sql = f"SELECT k, v, count(DISTINCT a) FROM {table} WHERE k > 0 GROUP BY k, v"
    for _ in range(4):
        both.check(sql)
        both.check(f"SELECT v, sum(a) FROM {table} WHERE k = 2 GROUP BY v")
    assert is_kept(both.db, sql) and "partition exchange" in explain(both.db, sql)


@pytest.mark.parametrize("kind", ["arrow", "polars", "pandas"])
def test_frames_that_cannot_change_are_kept_while_they_are_registered(db, kind):
    def frame(**columns):
        table = pa.table(columns)
        return {"arrow": lambda it: it, "polars": polars.from_arrow, "pandas": pa.Table.to_pandas}[kind](
            table
        )

    sql = "SELECT sum(x) FROM sale JOIN shop ON shop = id"
    db.register("sale", frame(shop=[n % 50 for n in range(9000)]))
    for x in (1, 2):
        db.register("shop", frame(id=range(50), x=[x] * 50))
        assert {db.sql(sql).fetchone() for _ in range(4)} == {(9000 * x,)}
        assert is_kept(db, sql) == uses_link(db, sql) == (kind != "pandas")
    db.unregister("sale")
    gc.collect()
    assert db.sql("FROM oncedb_kept() WHERE file = 'sale'").fetchall() == []


@pytest.mark.parametrize(
    ("paths", "before", "change"),
    [
        ("'t/*'", ["a,b\nAnn,1\nBo,2\n"], {1: "a,b\nkg,cm\n1,2\n3,4\n5,6\n"}),
        ("'t/*'", ['"a","b"\n"x",1\n', *['"a","b"\n"",1\nz,2\n'] * 2], {0: "a,b\nx,1\n"}),
        ("['t/*', 't/*']", ["a,b\nNA,NA\nfoo,1\n"] * 2, {2: "a,b\nbar,2\n"}),
    ],
    ids=["borrows a layout", "loses a borrowed layout", "twice in a list"],
)
def test_a_changed_folder_reads_as_if_nothing_were_known_of_it(db, paths, before, change):
    os.mkdir("t")
    sql = f"FROM read_csv({paths})"
    for files in (dict(enumerate(before)), change):
        for number, text in files.items():
            Path(f"t/{number}.csv").write_text(text)
        settle()
        with oncedb.connect(keep_files=False) as fresh:
            assert [db.sql(sql).fetchall() for _ in range(2)] == [fresh.sql(sql).fetchall()] * 2


def as_a_later_process(sql, **settings):
    SHELF.files.clear()
    with oncedb.connect(file_cache="cache", **settings) as db:
        return db.sql(sql).fetchall(), is_kept(db, sql)


@pytest.mark.parametrize("format", ["parquet", "csv"])
def test_a_file_cache_serves_later_processes_and_is_never_stale(db, format, opened):
    os.mkdir("parts")
    for name in "abc":
        write(db, f"parts/{name}.{format}", "SELECT i AS a, 'x' || i % 2 AS s FROM range(10) r(i)")
    sql = "SELECT max(s), sum(a) FROM 'parts'"
    db.sql(f"{sql}; {sql}")
    assert os.listdir() == ["parts"]
    SHELF.files.clear()
    db.sql(f"SET file_cache = 'cache'; {sql}; {sql}; {sql}")
    assert [each.stat().st_mode & 0o777 for each in (Path("cache"), *Path("cache").iterdir())] == [0o700] * 3
    assert as_a_later_process(sql) == ([("x1", 135)], True)
    write(db, f"parts/b.{format}", "SELECT 1::BIGINT AS a, 'y' AS s")
    assert as_a_later_process(sql) == ([("y", 91)], True)
    assert len(os.listdir("cache")) == 2


def test_a_file_cache_that_is_named_late_gets_what_is_kept_already(db):
    sql = f"SELECT sum(a) FROM {write(db, 't.parquet', 'FROM range(10) r(a)')}"
    db.sql(f"{sql}; {sql}; SET file_cache = 'cache'; {sql}")
    assert as_a_later_process(sql) == ([(45,)], True)


def test_a_later_process_reads_only_the_start_of_cached_text(db, as_large, small_blocks, monkeypatch):
    as_large(True)
    sql = f"SELECT sum(a) FROM {write(db, 't.csv', 'FROM range(1000) r(a)')}"
    db.sql(f"SET file_cache = 'cache'; {sql}; {sql}")
    blocks, count = [], Reader.count
    monkeypatch.setattr(Reader, "count", lambda *given: blocks.append(given) or count(*given))
    assert as_a_later_process(sql) == ([(499500,)], True) and len(blocks) == 1


def test_a_damaged_or_open_or_full_file_cache_costs_only_time(db):
    sql = f"SELECT sum(a) FROM {write(db, 't.parquet', 'FROM range(1000) r(a)')}"

    def fill(**settings):
        SHELF.files.clear()
        with oncedb.connect(file_cache="cache", **settings) as other:
            other.sql(f"{sql}; {sql}")
        return sorted(each for each in Path("cache").rglob("*") if each.is_file() and each.stat().st_size)

    for position in range(len(fill())):
        file = fill()[position]
        data = bytearray(file.read_bytes())
        data[len(data) // 2] ^= 1
        file.write_bytes(data)
        assert as_a_later_process(sql)[0] == [(499500,)]
    fill()
    next(Path("cache").iterdir()).chmod(0o777)
    assert as_a_later_process(sql) == ([(499500,)], False)
    Path("cache/mine.txt").write_text("not a column")
    assert fill(file_cache_size=100) == [Path("cache/mine.txt")]
    db.sql("SET enable_external_access = false")
    with pytest.raises(oncedb.FileError, match="enable_external_access"):
        db.sql("SET file_cache = 'elsewhere'")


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
        db.sql("SET memory_limit = '2MB'; SELECT count(a) FROM 'large.parquet'")
        assert [name for name, *_ in listed(db)] == ["often.parquet"]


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

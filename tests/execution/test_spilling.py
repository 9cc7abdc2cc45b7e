"""Queries that pass `memory_limit` spill to disk, give the same answers, and leave nothing behind."""

import errno
import gc
import os
import signal
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

import oncedb
from oracle import Pair, explain

ROWS = 30_000
TABLE = f"""
    CREATE TABLE t AS SELECT i AS id, i * 7919 % 10007 * 1000003 AS k, i % 7 AS g, (i % 1013) / 4 AS f,
        CASE WHEN i % 11 > 0 THEN i * 31 % 9001 * 1000003 END AS n, 'colour ' || i % 5 AS code,
        CASE WHEN i % 13 > 0 THEN repeat('x', i % 17) || i * 17 % 12007 END AS s,
        (i * 37 % 5003)::HUGEINT * 100000000000000000000 AS h
    FROM range({ROWS}) r(i)
"""
LARGE = "SELECT i * 7919 % 300007 AS k, 'row ' || i AS s FROM range(300000) r(i) ORDER BY k"
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


@pytest.fixture(scope="module")
def small():
    with oncedb.connect(threads=3, links=False) as db, duckdb.connect(config={"threads": 1}) as duck:
        (pair := Pair(db, duck)).execute(TABLE)
        db.sql("SET memory_limit = '300kB'")
        yield pair


def spill_files(folder, process="self"):
    return [line for line in Path(f"/proc/{process}/maps").read_text().splitlines() if str(folder) in line]


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("sql", "how"),
    [
        ("SELECT k, count(*), sum(n), min(s), max(h), avg(f) FROM t GROUP BY k", "tables"),
        slow("SELECT s || '!', code, n, count(*) FROM t GROUP BY ALL", "tables"),
        slow("SELECT DISTINCT h, f FROM t", "tables"),
        slow("SELECT g, count(DISTINCT s), sum(DISTINCT n) FROM t GROUP BY g", "tables"),
        slow("SELECT k FROM t UNION SELECT n FROM t", "tables"),
        ("SELECT id, s, n FROM t ORDER BY n DESC NULLS FIRST, id", "sorted ranges"),
        slow("SELECT * FROM t ORDER BY s DESC NULLS FIRST, h, id", "sorted ranges"),
        slow(
            "SELECT id, code, s || 'y' FROM t ORDER BY code, f DESC, id LIMIT 9000 OFFSET 5", "sorted ranges"
        ),
        (
            "SELECT id, rank() OVER (PARTITION BY g ORDER BY n), lag(s) OVER (ORDER BY id) FROM t",
            "sorted ranges",
        ),
        slow(
            "SELECT k, median(f), mode(id // 10007 > 5), count(DISTINCT g) FROM t GROUP BY k", "sorted ranges"
        ),
        slow(
            "SELECT id, sum(f) OVER (ORDER BY k, id ROWS 9 PRECEDING), max(n) OVER () FROM t", "sorted ranges"
        ),
        ("SELECT a.id, b.id, b.s FROM t a JOIN t b ON a.k = b.n AND a.g <> b.g", "by partition"),
        slow("SELECT a.id, b.id, b.h FROM t a LEFT JOIN t b ON a.s = b.s AND a.g = b.g", "by partition"),
        slow("SELECT a.id, b.id, a.s, b.code FROM t a FULL JOIN t b ON a.k = b.n", "by partition"),
        slow("SELECT id, k IN (SELECT n FROM t), n NOT IN (SELECT k FROM t) FROM t", "by partition"),
        slow(
            "SELECT id FROM t a WHERE NOT EXISTS (FROM t b WHERE a.s = b.s AND a.id < b.id)", "by partition"
        ),
        ("SELECT id, s, 'one' FROM t UNION ALL SELECT k, code, NULL FROM t", "most_on_disk"),
        slow("SELECT id, unnest([s, code, 'z'][1:g]) FROM t", "most_on_disk"),
    ],
)
@pytest.mark.slow
def test_spilling_keeps_the_answer(small, sql, how):
    small.check(sql)
    assert how in explain(small.db, sql, analyze=True)


def test_a_query_that_fits_says_nothing_of_spilling(small):
    plan = explain(small.db, "SELECT g, count(*) FROM t GROUP BY g ORDER BY g", analyze=True)
    assert "spilled" not in plan and "on_disk" not in plan


def test_rows_with_equal_keys_keep_their_order(small):
    expected = sorted(range(ROWS), key=lambda i: i % 7 == 3)
    assert [id for (id,) in small.db.sql("SELECT id FROM t ORDER BY g = 3")] == expected


@pytest.mark.slow
def test_a_large_join_calls_a_function_with_side_effects_once_a_row(small):
    calls = []
    small.db.create_function("noted", lambda n: calls.append(n) or n, [int], int, side_effects=True)
    sql = "SELECT count(*) FROM t a LEFT JOIN (SELECT noted(k) AS k FROM t) b USING (k)"
    assert small.db.sql(sql).fetchall() == small.duck.sql(sql.replace("noted", "")).fetchall()
    assert len(calls) == ROWS


@pytest.mark.parametrize(
    "sql",
    [
        "WITH RECURSIVE r(n) AS (FROM range(9000) UNION ALL SELECT n + 1 FROM r) SELECT count(*) FROM r",
        "SELECT len(list(s) OVER ()) FROM t",
    ],
)
def test_what_cannot_spill_is_an_error(small, sql):
    with pytest.raises(oncedb.OutOfMemoryError, match="cannot spill"):
        small.db.sql(sql)
    small.check("SELECT count(*) FROM t")


@pytest.fixture
def limited(tmp_path):
    with oncedb.connect(memory_limit="2MB", threads=2, temp_directory=tmp_path / "spill") as db:
        yield db


@on_linux
def test_spill_files_have_no_name_and_last_as_long_as_the_result(limited, tmp_path):
    gc.disable()
    try:
        result = limited.sql(LARGE)
        limited.close()
        assert not os.listdir(tmp_path / "spill") and (tmp_path / "spill").stat().st_mode & 0o777 == 0o700
        assert spill_files(tmp_path) and result.fetchone() == (0, "row 0")
        del result
        assert not spill_files(tmp_path)
    finally:
        gc.enable()


@on_linux
@pytest.mark.parametrize("error", [oncedb.InterruptError, oncedb.InvalidInputError])
def test_a_query_that_stops_leaves_no_file(limited, tmp_path, error):
    seen = []

    def stop(text: str) -> str:
        seen.extend(spill_files(tmp_path) if not seen else ())
        return limited.interrupt() or text if error is oncedb.InterruptError else 1 / 0

    limited.create_function("stop", stop)
    with pytest.raises(error) as kept:
        limited.sql(f"SELECT stop(s) FROM ({LARGE} LIMIT 299999)")
    assert kept.value and seen and not spill_files(tmp_path)


@on_linux
@pytest.mark.slow
def test_a_killed_process_leaves_no_file(tmp_path):
    script = f"""import oncedb
result = oncedb.connect(memory_limit="2MB", temp_directory={str(tmp_path)!r}).sql({LARGE!r})
input("ready\\n")"""
    with subprocess.Popen(
        [sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as child:
        assert child.stdout.readline() == b"ready\n" and spill_files(tmp_path, child.pid)
        child.send_signal(signal.SIGKILL)
    assert not os.listdir(tmp_path)


def test_a_full_disk_is_an_error(limited, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(oncedb.FileError, match=r'spill": the disk is full'):
        patch.setattr(os, "posix_fallocate", full, raising=False)
        limited.sql(LARGE)
    monkeypatch.delattr(os, "posix_fallocate", raising=False)  # as on macOS
    assert len(limited.sql(LARGE)) == 300_000


@on_linux
@pytest.mark.parametrize("sql", [LARGE, "SELECT DISTINCT 'row ' || i FROM range(300000) r(i)"])
@pytest.mark.parametrize("size", ["3MB", "14MB"])
def test_a_query_past_the_size_of_the_folder_gives_its_files_back(limited, tmp_path, sql, size):
    with pytest.raises(oncedb.FileError, match="max_temp_directory_size") as kept:
        limited.sql(f"SET max_temp_directory_size = '{size}'; {sql}")
    assert kept.value and not spill_files(tmp_path)


def test_the_place_of_spill_files_is_a_setting(limited, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(oncedb.FileError, match=r"cannot spill .*file"):
        limited.sql(f"SET temp_directory = '{tmp_path}/file'; {LARGE}")
    with pytest.raises(oncedb.OutOfMemoryError, match="temp_directory"):
        limited.sql(f"SET temp_directory = ''; {LARGE}")
    with pytest.raises(oncedb.InvalidInputError, match="temp_directory"):
        limited.sql("SET temp_directory = 3")
    limited.sql("SET enable_external_access = false")
    for change in ("SET temp_directory = 'elsewhere'", "SET max_temp_directory_size = '1TB'"):
        with pytest.raises(oncedb.FileError, match="enable_external_access"):
            limited.sql(change)


@on_linux
def test_a_read_only_database_spills_outside_its_folder(tmp_path, monkeypatch):
    oncedb.connect(tmp_path / "db").close()
    (tmp_path / "system").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "system"))
    result = oncedb.connect(tmp_path / "db", read_only=True, memory_limit="2MB").sql(LARGE)
    assert len(result) == 300_000 and spill_files(tmp_path / "system") and not spill_files(tmp_path / "db")


@pytest.mark.slow
def test_links_and_indexes_are_built_within_the_limit(tmp_path):
    with oncedb.connect(tmp_path) as db, duckdb.connect() as duck:
        (both := Pair(db, duck)).execute(f"{TABLE}; CREATE TABLE p AS SELECT DISTINCT k, k % 9 AS v FROM t")
        db.sql("SET memory_limit = '100kB'; CREATE INDEX by_s ON t (s)")
        for _ in range(4):
            both.check(join := "SELECT v, count(*), sum(id) FROM t JOIN p USING (k) GROUP BY v")
        assert "method=link" in explain(db, join)
        assert both.check(lookup := "SELECT id FROM t WHERE s = 'x17'")
        assert "access=index" in explain(db, lookup, analyze=True)

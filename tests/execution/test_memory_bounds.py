"""A process's own memory, as the system counts it, stays within `memory_limit` and does not creep."""

import io
import sys
import weakref
from collections import deque
from contextlib import redirect_stdout
from itertools import chain

import pyarrow as pa
import pytest

import oncedb
from benchmarks.harness.memory import in_new_process, peak_memory
from benchmarks.suites.distinct_queries import distinct_queries, distinct_texts, levels
from oncedb.bounded_cache import BoundedCache
from oncedb.cli import main
from oncedb.codegen import jit
from oncedb.codegen.assembly import ENTRY_POINT

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")

LIMIT = 40_000_000
ENCODING = 100_000_000  # allowed for trying a full dictionary on a column of long texts
ROWS = "(SELECT i, i * 2654435761 % 4294967291 AS k FROM range(2500000) r(i))"
WIDE = "SELECT i, repeat('x', 4000) || i AS s FROM range(40000) r(i)"  # four times the limit
OPERATORS = {
    "group": f"SELECT count(*) FROM (SELECT k, count(*) n, sum(i) s FROM {ROWS} GROUP BY k) WHERE n + s > 0",
    "sort": f"SELECT k, i FROM {ROWS} ORDER BY k",
    "join": f"SELECT sum(a.i + b.i) FROM {ROWS} a JOIN {ROWS} b USING (k)",
    "window": f"SELECT max(r) FROM (SELECT rank() OVER (PARTITION BY i % 9 ORDER BY k) r FROM {ROWS})",
    "list": f"SELECT max(l[2]) FROM (SELECT list(k ORDER BY k) l FROM {ROWS} GROUP BY i % 900)",
    "string_agg": f"SELECT max(length(a)) FROM (SELECT string_agg(s) a FROM ({WIDE}) GROUP BY i % 900)",
    "histogram": f"SELECT max(cardinality(h)) FROM (SELECT histogram(k) h FROM {ROWS} GROUP BY i % 900)",
    "text": f"{WIDE} ORDER BY s DESC",
}


class Sink(io.TextIOBase):
    def write(self, text):
        return len(text)


def peaks(folder, names):
    db = oncedb.connect(memory_limit=LIMIT, threads=2)

    def command(format, sql=WIDE):
        with redirect_stdout(Sink()):
            main(["query", "--set", f"memory_limit={LIMIT}", "--format", format, sql])

    def fetch():
        cursor = db.cursor().execute(WIDE)
        assert sum(map(len, iter(lambda: cursor.fetchmany(100), []))) == 40_000

    work = {name: lambda sql=sql: db.sql(sql) for name, sql in OPERATORS.items()} | {
        "fetchmany": fetch,
        "arrow": lambda: deque(pa.RecordBatchReader.from_stream(db.sql(WIDE)), 0),
        "csv": lambda: command("csv"),
        "table": lambda: command("table"),
        "copy": lambda: db.sql(f"COPY ({WIDE}) TO '{folder}/wide.json'; SELECT 1"),
    }
    db.sql(f"COPY ({WIDE} LIMIT 9) TO '{folder}/wide.json'")  # these import what the rest will use
    command("table", f"FROM ({WIDE} LIMIT 9) ORDER BY s")
    return {name: peak_memory(work[name]) for name in names}


@on_linux
@pytest.mark.slow
@pytest.mark.parametrize(
    "names", [list(OPERATORS), ["fetchmany", "arrow", "csv", "table", "copy"], ["csv"]], ids=" ".join
)
def test_the_process_grows_by_no_more_than_the_limit(tmp_path, names):
    found = in_new_process(peaks, tmp_path, names)
    assert max(found.values()) <= LIMIT, found


def peaks_of_changes(folder):
    db = oncedb.connect(folder, memory_limit=LIMIT, threads=2)
    db.sql("CREATE TABLE t (i BIGINT PRIMARY KEY, s VARCHAR)")
    changes = [
        "UPDATE t SET s = s || 'y'",
        "INSERT OR REPLACE INTO t SELECT i + 5000, s FROM t",
        "DELETE FROM t WHERE i % 9 = 0 RETURNING *",
        "ALTER TABLE t ALTER s TYPE VARCHAR USING 'z' || s",
        "VACUUM",
        "BEGIN; INSERT INTO t VALUES (-1, ''); FROM t",
    ]
    db.sql(f"INSERT INTO t {WIDE} LIMIT 20; {'; '.join(changes)}; ROLLBACK; TRUNCATE t")  # for their imports
    return {sql: peak_memory(lambda sql=sql: db.sql(sql)) for sql in (f"INSERT INTO t {WIDE}", *changes)}


@on_linux
@pytest.mark.slow
def test_changes_keep_to_the_limit(tmp_path):
    found = in_new_process(peaks_of_changes, tmp_path)
    assert max(found.values()) <= LIMIT + ENCODING, found


def test_a_large_result_is_read_in_batches_as_often_as_wanted(db):
    db.sql("SET memory_limit = '2MB'")
    first, second = (db.sql(f"SELECT i, repeat('{c}', 900) || i FROM range(9000) r(i)") for c in "xy")
    db.close()
    for result, letter in ((first, "x"), (second, "y"), (first, "x")):
        expected = [(i, letter * 900 + str(i)) for i in range(9000)]
        batches = list(pa.RecordBatchReader.from_stream(result))
        assert len(batches) > 1 and pa.Table.from_batches(batches) == result.to_arrow()
        assert list(chain(result.fetchmany(5), result.fetchall())) == list(result) == expected


def test_a_long_table_is_aligned_by_all_its_rows(capsys):
    main(["query", "SELECT i, CASE i WHEN 1999 THEN 'the widest' END AS s, 1 AS z FROM range(2000) r(i)"])
    lines = capsys.readouterr().out.splitlines()
    assert lines[:3] == ["   i │ s          │ z", "─────┼────────────┼──", "   0 │ NULL       │ 1"]
    assert lines[-2:] == ["1999 │ the widest │ 1", "(2,000 rows)"]


def test_kernels_in_steady_use_do_not_keep_a_linker_each(monkeypatch):
    monkeypatch.setattr(jit, "CACHED_KERNELS", 24)
    monkeypatch.setattr(jit, "_MODULES_PER_LINKER", 6)
    compiler, linkers = jit._Compiler(), weakref.WeakSet()
    for number in range(72):
        for value in (number, *range(0, number, 6)):
            code = compiler.compile(
                f"define i32 @{ENTRY_POINT}(ptr %0) {{ ret i32 {value} }}", optimize=False
            )
            assert code.call(0) == value
            linkers.add(code.owners[-1])
    assert len(linkers) <= 24 // 6 + 1


def levels_with_small_caches(count, texts):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jit._COMPILER, "_cache", BoundedCache(16, fifo=True))
        patch.setattr("oncedb.codegen.jit._MODULES_PER_LINKER", 16)
        patch.setattr("oncedb.session.planning.cache.CACHED_PLANS", 8)
        return list(levels(count, 4, texts))


@on_linux
@pytest.mark.slow
@pytest.mark.parametrize("count, texts", [(300, distinct_queries), (30_000, distinct_texts)])
def test_distinct_queries_leave_memory_flat(count, texts):
    """The caches are full by half way. Keeping each query's plan or its code would take 8 MB or more.

    A leak grows in both of the last quarters. The allocator may take a step of a few megabytes in one.
    """
    _, sizes, mappings = zip(*in_new_process(levels_with_small_caches, count, texts), strict=True)
    assert min(sizes[2] - sizes[1], sizes[3] - sizes[2]) < 1_500_000 and mappings[3] - mappings[1] < 100


@pytest.mark.parametrize("list_of", ["range({})", "generate_series(1, {})", "list_resize([1], {})"])
def test_a_list_too_long_for_the_limit_is_refused_before_it_is_made(list_of):
    with oncedb.connect(memory_limit="50MB") as db:
        with pytest.raises(oncedb.OutOfMemoryError):
            db.sql(f"SELECT len({list_of.format(90_000_000)})")
        assert db.sql(f"SELECT len({list_of.format(90_000)})").fetchall() == [(90_000,)]

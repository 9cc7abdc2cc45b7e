"""What all threads do for large sorts and results, with the thresholds lowered."""

import random
import time

import numpy as np
import pyarrow as pa
import pytest

from oncedb.columns.vectors import address
from oncedb.execution.runtime import recycling

TEXTS = ["", "\0", "a", "a\0", "a\0b", "é", "http://www.example.org/", "x" * 127, "x" * 128, "x" * 200]
KEYS = ["n", "f", "s", "c", "h", "d", "s || ''", "few", "[few, n]"]


@pytest.fixture
def table(both, monkeypatch):
    for name, value in {
        "arrays.ordering._MANY_ROWS": 100,
        "arrays.ordering.SPAN_ROWS": 50,
        "arrays.pieces.SPAN_ROWS": 700,
        "arrays.sorting.SPAN_ROWS": 50,
        "spelling._LEAST_ROWS": 1,
        "spelling._CHUNK_ROWS": 100,
        "spelling._CACHED_ENTRIES": 300,
        "structures.collect._MANY_ROWS": 1,
    }.items():
        monkeypatch.setattr(f"oncedb.execution.{name}", value)
    chance = random.Random(1)

    def column(draw):
        return [None if chance.random() < 0.05 else draw() for _ in range(3000)]

    floats = [0.0, -0.0, float("nan"), float("inf"), -1e300, 1.0, 1.0 + 2**-52]
    columns = {
        "n": column(
            lambda: chance.choice([-(2**63), 2**63 - 1, chance.randrange(-9, 9), chance.getrandbits(62)])
        ),
        "f": column(lambda: chance.choice([*floats, chance.random()])),
        "s": column(
            lambda: chance.choice(TEXTS) + chance.choice(["", str(chance.random()), str(chance.random())])
        ),
        "c": column(lambda: chance.choice(TEXTS) + str(chance.randrange(20))),
        "few": column(lambda: chance.randrange(3)),
    }
    both.register("given", pa.table({"i": range(3000), **columns}))
    huge = "CASE i % 9 WHEN 0 THEN 170141183460469231731687303715884105727 - i ELSE n::HUGEINT * few END"
    interval = "to_days(few::INT * 15) + to_months(i::INT % 3)"
    both.execute(f"CREATE TABLE t AS SELECT *, {huge} AS h, {interval} AS d FROM given")
    both.db.sql("SET threads = 3")
    return both


@pytest.mark.parametrize("first", KEYS)
def test_sorting(table, first):
    chance = random.Random(first)
    for limit in ("", "LIMIT 400", "LIMIT 7"):
        keys = [first, *chance.sample(KEYS, chance.randrange(3))]
        order = ", ".join(
            f"{key} {chance.choice(['', 'DESC', 'NULLS FIRST', 'DESC NULLS FIRST'])}" for key in keys
        )
        expected = table.duck.sql(f"SELECT i, s || c FROM t ORDER BY {order}, i {limit}").fetchall()
        assert table.db.sql(f"SELECT i, s || c FROM t ORDER BY {order} {limit}").fetchall() == expected, order


def test_a_wide_result_as_arrow(table, monkeypatch):
    monkeypatch.setattr("oncedb.storage.compressing._LEAST_BYTES", 0)
    table.execute(
        "CREATE TABLE u AS SELECT i // 2 AS k, s AS long, few::DECIMAL(9, 1) AS m, few > 0 AS b FROM t"
    )
    table.db.sql("ALTER TABLE u ADD FOREIGN KEY (k) REFERENCES t (i) NOT ENFORCED")
    sql = "SELECT u.*, n, s, c, few + 1 AS more, [few, k] AS list FROM u JOIN t ON k = i WHERE k % 7 > 0"
    ours, theirs = table.db.sql(sql).to_arrow(), table.duck.sql(sql).to_arrow_table()
    ours.validate(full=True)
    assert sorted(map(repr, ours.to_pylist())) == sorted(map(repr, theirs.to_pylist()))


def test_memory_is_reused_only_once_every_view_of_it_is_gone(monkeypatch):
    monkeypatch.setattr(recycling, "_KEPT_SECONDS", 0.4)
    recycler, count = recycling._Recycler(), 1 << 20
    view = recycler.allocate(count, np.int64)[5:]
    start = address(view) - 40
    other = recycler.allocate(count, np.int64)
    assert address(other) != start
    del view
    assert address(recycler.allocate(count - 9, np.int64)) == start
    deadline = time.monotonic() + 60
    while recycler._kept:
        assert time.monotonic() < deadline
        time.sleep(0.05)

"""Recursive CTEs and UNNEST against DuckDB."""

import threading

import pytest

import oncedb
from oncedb.execution import scheduler
from oracle import explain

COUNTING = "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r{})"


@pytest.mark.parametrize(
    "sql",
    [
        COUNTING.format(" WHERE n < 300") + " SELECT * FROM r",
        COUNTING.format(" WHERE n < 9") + " SELECT a.n, b.n FROM r a JOIN r b ON a.n = 2 * b.n",
        "WITH RECURSIVE r(n) AS (SELECT id FROM t WHERE id < 0 UNION SELECT n + 1 FROM r) SELECT * FROM r",
        "WITH RECURSIVE r(a, b) AS (SELECT g, k FROM t UNION SELECT a, k FROM r JOIN t ON id = b) FROM r",
        "WITH RECURSIVE r(s, f) AS (SELECT s, f FROM t UNION SELECT substr(s, 5), -f FROM r) FROM r",
        "WITH RECURSIVE r(n) AS (SELECT 1 UNION SELECT (a.n + b.n) % 500 FROM r a, r b) FROM r",
        """WITH RECURSIVE r(id, path) AS (
            SELECT id, [id] FROM t WHERE id < 3
            UNION ALL SELECT t.id, list_append(path, t.id) FROM r JOIN t ON t.id // 3 = r.id AND t.id > 2)
        FROM r""",
        """WITH RECURSIVE r(n, round) AS (
            SELECT 1, 0 UNION ALL
            SELECT coalesce(n + 1, u.n2), coalesce(round + 1, 9)
            FROM r FULL JOIN (VALUES (1), (3)) u(n2) ON n = n2 WHERE round < 4 OR n IS NULL AND n2 < 0)
        FROM r""",
        """WITH RECURSIVE r(n) AS (
            SELECT 1 UNION ALL
            SELECT n + (SELECT count(*) FROM t WHERE t.id <= r.n)::int FROM r WHERE n < 1000) FROM r""",
        """WITH RECURSIVE r(n) AS (SELECT 2 UNION (
            WITH RECURSIVE s(m) AS (SELECT n FROM r UNION ALL SELECT m + 7 FROM s WHERE m < 20)
            SELECT m * 3 % 31 FROM s)) FROM r""",
        """SELECT id, (WITH RECURSIVE r(x) AS (SELECT t.n UNION ALL SELECT x + 2 FROM r WHERE x < t.i)
            SELECT sum(x) FROM r) FROM t""",
        """SELECT id, (WITH RECURSIVE r(x) AS (SELECT 1 UNION SELECT u.k FROM r JOIN t u ON u.id = x + t.n)
            SELECT count(*) FROM r) FROM t""",
    ],
)
def test_recursion(load, sql):
    load(120).check(sql)


def test_more_rounds_compile_nothing_more_and_a_table_is_read_once(load, monkeypatch):
    db, kernels = load(5000).db, []
    compile_kernel = scheduler.compile_kernel
    monkeypatch.setattr(
        scheduler, "compile_kernel", lambda *a, **k: kernels.append(a) or compile_kernel(*a, **k)
    )
    sql = """WITH RECURSIVE r(n) AS (
            SELECT 0::bigint UNION SELECT id + 1 FROM t JOIN r ON id = r.n WHERE id < 400)
        SELECT count(*) FROM r"""
    plan = explain(db, sql, analyze=True)
    assert len(kernels) < 12
    assert int(plan.split("blocks=")[1].split()[0]) < 10


def test_a_limit_ends_an_endless_recursion(db):
    endless = COUNTING.format("")
    assert db.sql(f"{endless} SELECT n * 2 FROM r LIMIT 2 OFFSET 3").fetchall() == [(8,), (10,)]
    assert db.sql(f"{endless} SELECT n FROM r WHERE n % 7 = 0 LIMIT 2").fetchall() == [(7,), (14,)]


def test_an_endless_recursion_can_be_interrupted(db):
    timer = threading.Timer(0.3, db.interrupt)
    timer.start()
    with pytest.raises(oncedb.InterruptError):
        db.sql(COUNTING.format("") + " SELECT count(*) FROM r").fetchall()
    assert db.sql("SELECT 1").fetchall() == [(1,)]


def test_rounds_give_back_their_working_memory(db):
    db.sql("SET memory_limit = '4MB'")
    assert db.sql(COUNTING.format(" WHERE n < 3000") + " SELECT count(*) FROM r").fetchall() == [(3000,)]


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT id, unnest([i, k, NULL]) FROM t",
        "SELECT id, unnest([s, 'k', s || 'z'][1:i]), unnest([f, f + 1]) FROM t",
        "SELECT id, word FROM t, unnest([s, 'k', s || 'z'][1:i]) u(word) WHERE word <> 'a' AND n > 1",
        "SELECT id, word FROM t LEFT JOIN unnest([s, 'k', s || 'z'][1:i]) u(word) ON word > 'k'",
        "SELECT id, (SELECT sum(x) FROM unnest([i, k, n]) u(x)) FROM t",
        "SELECT g, unnest(list(s)) FROM t GROUP BY g",
        "SELECT unnest([[1, 2], [], NULL, [3]]), unnest(NULL::int[])",
        "SELECT count(*) FROM (SELECT unnest([i, k]) FROM t WHERE id < 0)",
    ],
)
def test_unnest(load, sql):
    load(50).check(sql)


@pytest.mark.parametrize("few", [2, 1 << 14])
@pytest.mark.parametrize(
    "query",
    [
        """SELECT 1, '', 0.5::FLOAT, true, 1::HUGEINT, [1]
           UNION ALL SELECT n + 1, if(n % 9 = 0, NULL, concat(s, n)),
           f + 1, NOT b, h + 1e20::HUGEINT, l[-2:] || [n] FROM r WHERE n < 3000""",
        """SELECT 1, 'é', 0::FLOAT, true, 0::HUGEINT, [1]
           UNION ALL SELECT n + 1, s || k || repeat('x', 40), f, b, h, l
           FROM r JOIN (SELECT i % 2 AS odd, i AS k FROM range(7) t(i)) ON odd = n % 2 WHERE n < 8""",
    ],
)
def test_small_rounds_run_in_one_kernel_and_large_ones_side_by_side(both, query, few, monkeypatch):
    for module in ("union", "worklist"):
        monkeypatch.setattr(f"oncedb.execution.operators.recursion.{module}.FEW_PENDING", few)
    sql = f"WITH RECURSIVE r(n, s, f, b, h, l) AS ({query}) FROM r"
    both.check(sql)
    assert "worklist" in str(both.db.sql(f"EXPLAIN (FORMAT program) {sql}"))
    rounds = [n for n, *_ in both.db.sql(sql).fetchall()]
    assert rounds == sorted(rounds)

"""`list`, `string_agg` and `histogram` of groups, against DuckDB."""

import pytest

import oncedb
from oracle import explain

CALLS = [
    "list(s), list(f) FILTER (n > 1), list(m ORDER BY s DESC, id) FILTER (i > 3), list(d ORDER BY s, id)",
    "list_sort(list(DISTINCT s)), list(DISTINCT f ORDER BY f DESC) FILTER (i > 0), string_agg(s || i, '')",
    "list({'a': i, 'b': [s, NULL]}), list([i, n] ORDER BY id), list(1), list('x'), list(i > 2), count(*)",
    "list(id), first(s ORDER BY id), string_agg(s), median(s), median(i), count(DISTINCT n)",
    "histogram(s), histogram(f) FILTER (n > 1), histogram(i) FILTER (n > 9), histogram(d), list(id), sum(i)",
    "histogram(i), count(DISTINCT i), count(*), json_group_array(s), json_group_object(id, i)",
]


@pytest.mark.parametrize("calls", CALLS)
def test_of_groups(load, calls):
    both = load(300)
    both.check(f"SELECT k, {calls} FROM t GROUP BY k")
    both.check(f"SELECT {calls} FROM t")


@pytest.mark.slow
@pytest.mark.parametrize("calls", CALLS)
def test_of_other_keys_and_of_no_rows(load, calls):
    both = load(300)
    for keys in ("g, s", "big", "f, s || 'x'"):
        both.check(f"SELECT {keys}, {calls} FROM t GROUP BY {keys}")
    both.check(f"SELECT {calls} FROM t WHERE id + n < 0")
    both.check(f"SELECT g, {calls} FROM t WHERE id + n < 0 GROUP BY g")


def test_they_need_no_window(load):
    sql = "SELECT g, list(DISTINCT i), string_agg(s ORDER BY id), histogram(s) FROM t GROUP BY g"
    assert "window" not in explain(load(20).db, sql)


def test_distinct_values_come_as_they_first_occur(db):
    sql = "SELECT list(DISTINCT x) FILTER (y), list(-0.0::DOUBLE * x)::TEXT FROM (VALUES {}) v(x, y)"
    rows = "(3, false), (1, true), (NULL, true), (3, true), (1, true)"
    assert db.sql(sql.format(rows)).fetchall() == [([1, None, 3], "[0.0, 0.0, NULL, 0.0, 0.0]")]


def test_what_reads_the_lists(load):
    both, lists = load(300), "(SELECT k, list(s) AS l, list(i) FILTER (n = 1) AS m FROM t GROUP BY k)"
    both.check(f"SELECT k, unnest(l), unnest(m) FROM {lists}")
    both.check(f"SELECT k % 3, list(l ORDER BY k), max(m), histogram(len(l)) FROM {lists} GROUP BY 1")
    both.check(f"SELECT id, l[n], array_to_string(l, '-') FROM t LEFT JOIN {lists} USING (k)")
    both.execute(f"CREATE TABLE kept AS FROM {lists}")
    assert both.db.sql(f"FROM {lists} ORDER BY k").to_arrow().to_pylist() == [
        dict(zip("klm", row, strict=True)) for row in both.check("FROM kept ORDER BY k")
    ]


@pytest.mark.parametrize("limit", ["1GB", "1MB"])
def test_rows_keep_their_order_on_all_threads_and_on_disk(duck, limit):
    calls = "list(i), list('s' || i ORDER BY i % 7, i) FILTER (i % 3 > 0), string_agg(i)"
    lists = f"(SELECT i % 500, {calls} FROM range(120000) r(i) GROUP BY 1) v(k, a, b, c)"
    sql = f"SELECT k, len(a), a[2], a[-1], len(b), b[1], b[-2], md5(c) FROM {lists} ORDER BY k"
    with oncedb.connect(memory_limit=limit, threads=2) as db:
        assert db.sql(sql).fetchall() == duck.sql(sql).fetchall()

"""Functions and nested values within whole queries: on many rows, as keys, and behind guards."""

import pyarrow as pa
import pytest

import oncedb

ROWS = 5000


@pytest.fixture
def filled(both):
    numbers = range(ROWS)
    columns = {
        "i": numbers,
        "s": [None if n % 11 == 0 else f"{n % 7},{'x' * (n % 5)},{n}" for n in numbers],
        "number": [[f"{n}", f" {n}.5", "x", f"{n}e0", None][n % 5] for n in numbers],
        "l": [None if n % 13 == 0 else [n % 3, None, n % 2][: n % 4] for n in numbers],
        "p": [None if n % 17 == 0 else {"a": n % 4, "b": [None, "u", "v"][n % 3]} for n in numbers],
    }
    both.register("given", pa.table(columns))
    both.execute("CREATE TABLE t AS FROM given")
    return both


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT 7 / 2, 7 // 2, 1 / 0, 2.5::INT, 2.5::DOUBLE::INT, concat('a', NULL)",
        "SELECT 'nan'::DOUBLE = 'nan'::DOUBLE, 'nan'::DOUBLE > 'inf'::DOUBLE, -0.0::DOUBLE = 0.0::DOUBLE",
        "SELECT DATE '2020-01-31' + INTERVAL 1 MONTH",
        "SELECT i, CASE WHEN number <> 'x' THEN number::INT END, TRY_CAST(number AS DOUBLE) FROM t",
        "SELECT sum(number::INT), sum(100 // i) FROM t WHERE number <> 'x' AND i > 0",
        "SELECT i, (i / 64)::VARCHAR, (i * 1e13)::VARCHAR, make_timestamp(i * 250_000)::VARCHAR FROM t",
        "SELECT i, split_part(s, ',', -1), lpad(s, 40, 'éa'), repeat(s, i % 9), split(s, ',')[2] FROM t",
        "SELECT l::VARCHAR, p::VARCHAR, count(*), rank() OVER (ORDER BY l, p DESC) FROM t GROUP BY l, p",
        "SELECT i, replace(s, ',', repeat('é', i % 40)), replace(s, 'x', ''), replace(s, '', 'a') FROM t",
        "SELECT count(*) FROM t JOIN (SELECT DISTINCT l FROM t) USING (l)",
        "SELECT min(l), max(p), count(DISTINCT p), sum(p.a), sum(l[-1]) FROM t",
        "SELECT i, l::DOUBLE[], p::VARCHAR, list_append(l, i), {'k': l, 'p': p} FROM t WHERE 1 IN l",
    ],
)
def test_query(filled, sql):
    filled.check(sql)


def test_parameters_that_select_code_or_hold_lists(filled):
    for unit, wanted in [("year", [1, 4000]), ("month", [2])]:
        sql = "SELECT i, date_trunc(?, DATE '2020-05-05' + i::INT) FROM t WHERE list_contains(?, i)"
        assert len(filled.check(sql, [unit, wanted])) == len(wanted)


@pytest.mark.parametrize("sql", ["SELECT 1 // 0", "SELECT 1 % 0", "SELECT range(1e12::BIGINT)"])
def test_out_of_range(db, sql):
    with pytest.raises(oncedb.OutOfRangeError):
        db.sql(sql)


def test_a_failed_cast_names_the_member(db):
    with pytest.raises(oncedb.ConversionError, match="300"):
        db.sql("SELECT [1, 300]::TINYINT[]")


def test_random_and_uuid_differ_from_row_to_row(db):
    sql = "SELECT count(DISTINCT r), count(DISTINCT u), min(r) >= 0, max(r) < 1 FROM "
    rows = db.sql(sql + "(SELECT random() AS r, uuid() AS u FROM range(3000))").fetchall()
    assert rows == [(3000, 3000, True, True)]


def test_nested_columns_survive_reopening(tmp_path):
    with oncedb.connect(tmp_path / "db") as db:
        db.sql("CREATE TABLE t AS SELECT [{'a': i, 'b': [i::VARCHAR]}, NULL] AS x FROM range(2) r(i)")
    with oncedb.connect(tmp_path / "db") as db:
        assert db.sql("SELECT x[1].b, x[2] FROM t ORDER BY x DESC").fetchall() == [
            (["1"], None),
            (["0"], None),
        ]


def test_python_function_sees_no_null_and_may_return_mixed_values(db):
    def halves(n: int) -> list[float] | None:
        return None if n == 3 else [n // 2] if n % 2 == 0 else [n / 2, None]

    db.create_function("halves", halves)
    rows = db.sql("SELECT halves(nullif(i, 0)) FROM range(4) r(i) ORDER BY i").fetchall()
    assert rows == [(None,), ([0.5, None],), ([1.0],), (None,)]


def test_intervals_in_lists_and_structs_compare_by_length(both):
    spellings = ["1 day", "24 hours", "1 month", "30 days", "720 hours", "25 hours", "-1 day", "-24 hours"]
    both.execute(f"CREATE TABLE t AS SELECT s, s::INTERVAL AS i FROM unnest({[*spellings]} || [NULL]) t(s)")
    tests = "[a.i] = [b.i], {x: [a.i], y: 1} <> {x: [b.i], y: 1}, [a.i, a.i] < [b.i, INTERVAL 2 DAYS]"
    searches = "list_contains([a.i], b.i), list_position([NULL, a.i], b.i), list_has_any([a.i], [b.i])"
    both.check(f"SELECT a.s, b.s, {tests}, {searches} FROM t a, t b")
    both.check("SELECT a.s, b.s FROM t a JOIN t b ON [a.i] = [b.i]")
    both.check("SELECT s FROM t WHERE [i] IN (SELECT [INTERVAL 1 DAY]) OR [i] IN ([INTERVAL 30 DAYS], [])")


@pytest.mark.parametrize(
    "query",
    [
        "SELECT epoch(l[1]), count(*), count(DISTINCT {x: i}) FROM t GROUP BY l",
        "SELECT epoch(l[1]), count(*), grouping(l) FROM t GROUP BY ROLLUP (l)",
        "SELECT count(*) FROM (SELECT DISTINCT l FROM t ORDER BY l) UNION ALL"
        " SELECT count(*) FROM (SELECT l FROM t EXCEPT ALL SELECT [INTERVAL 1 DAY] FROM range(2))",
        "SELECT s, count(*) OVER (PARTITION BY l), rank() OVER (ORDER BY l) FROM t",
        "SELECT list(s ORDER BY l, s), (SELECT s FROM t ORDER BY l DESC, s DESC LIMIT 1) FROM t",
        "SELECT [list_sort(list({i: i, s: s}))[n].s] FROM t, range(1, 7) r(n) GROUP BY n",
        "SELECT l FROM t WHERE s = '30 days' GROUP BY l",
        "SELECT epoch(mode(l)[1]), len(list(DISTINCT l)), len(list(DISTINCT {x: i})) FROM t",
        "SELECT s, count(DISTINCT l) OVER (ORDER BY s ROWS 2 PRECEDING) FROM t",
        "SELECT list(DISTINCT l)::VARCHAR FROM t WHERE s = '30 days'",
        "WITH RECURSIVE r(n, l) AS (SELECT 1, [INTERVAL 30 DAYS] UNION SELECT n, t.l FROM r, t"
        " WHERE s IS DISTINCT FROM '1 day') SELECT n, l::VARCHAR FROM r",
    ],
)
def test_intervals_in_lists_and_structs_group_and_sort_by_length(both, query):
    spellings = ["1 day", "24 hours", "1 month", "30 days", "720 hours", "25 hours"]
    both.execute(
        f"CREATE TABLE t AS SELECT s, s::INTERVAL AS i, CASE WHEN s > '' THEN [s::INTERVAL] END AS l"
        f" FROM unnest({spellings} || [NULL]) t(s)"
    )
    both.check(query)

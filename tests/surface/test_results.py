"""Values going in as parameters, and coming out as rows, frames and text."""

import datetime as dt
import sys
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from commands import spawn
from pages import Page

import oncedb

VALUES = [
    *(None, True, 1, -(2**40), 2**100, 0.1, float("inf"), Decimal("-12.340"), "", "é'\0😀", b"\0\xff"),
    *(dt.date(1, 1, 1), dt.time(23, 59, 59, 1), dt.datetime(9999, 12, 31, 1, 2, 3, 4), dt.timedelta(-3, 5)),
    *(dt.datetime(2020, 1, 1, tzinfo=dt.timezone(dt.timedelta(hours=2))), [1, None], {"a": ["x"], "b": 1.5}),
]
EVERY_TYPE = """
SELECT i > 1 AS boolean, i::TINYINT AS tiny, i::UBIGINT AS unsigned, i::HUGEINT AS huge, i / 4 AS double,
       i::INTEGER * 0.07 AS decimal, 'n' || i AS text, DATE '1969-12-25' + i::INTEGER AS date,
       TIMESTAMP '1969-12-31 20:00:00.5' + to_hours(i) AS stamp, to_days(i::INTEGER) AS span, [i] AS list
FROM (SELECT nullif(n, ?) FROM range(40) r(n)) s(i)
"""


@pytest.mark.parametrize("value", VALUES, ids=repr)
def test_a_parameter_comes_back(db, value):
    for sql, parameters in (("SELECT ?", [value]), ("SELECT $1", (value,)), ("SELECT $x", {"x": value})):
        [(back,)] = db.sql(sql, parameters).fetchall()
        assert (back, type(back)) == (value, type(value))


@pytest.mark.parametrize("null_at", [-1, 2])
def test_rows_and_frames_are_duckdb_s(db, duck, null_at):
    result = db.sql(EVERY_TYPE, [null_at])
    assert result.fetchall() == duck.execute(EVERY_TYPE, [null_at]).fetchall()
    assert (
        result.to_arrow().to_pylist() == duck.sql(EVERY_TYPE, params=[null_at]).to_arrow_table().to_pylist()
    )
    expected = duck.execute(EVERY_TYPE, [null_at]).df()
    pd.testing.assert_frame_equal(result.df().drop(columns="list"), expected.drop(columns="list"))
    assert result.pl().rows() == result.fetchall()


def test_dates_that_python_cannot_hold(db, duck):
    sql = "SELECT DATE '9999-12-01' + i::INTEGER FROM range(40) r(i)"
    assert db.sql(sql).fetchall() == duck.sql(sql).fetchall()


def test_what_frames_cannot_hold(db):
    sql = "SELECT x::DATE, x::TIMESTAMP FROM (VALUES ('infinity'), ('-infinity'), ('2020-01-02')) v(x)"
    result = db.sql(sql)
    assert result.pl().rows() == result.fetchall()
    assert [moment.year for moment in result.df().iloc[:, 0]] == [9999, 1, 2020]
    for convert in (db.sql("SELECT TIME '24:00:00' AS x").df, db.sql("SELECT [INTERVAL 1 DAY] AS x").pl):
        with pytest.raises(oncedb.ConversionError, match='"x"'):
            convert()


def test_a_frame_is_the_user_s_own(db):
    db.sql("CREATE TABLE t AS SELECT i / 2 AS a FROM range(3) r(i)")
    result = db.sql("SELECT a, a FROM t")
    frame = result.to_pandas()
    frame.loc[0, "a"] = 9
    assert list(frame.columns) == result.to_polars().columns == ["a", "a_1"]
    assert result.fetchone() == db.sql("SELECT a, a FROM t").fetchone() == (0, 0)


def test_empty_results_keep_their_columns(db):
    result = db.sql(f"{EVERY_TYPE} WHERE i < 0", [0])
    assert (
        list(result.df().columns) == result.pl().columns == result.to_arrow().column_names == result.columns
    )
    assert (len(result), result.fetchone(), repr(result).splitlines()[-1]) == (0, None, "(0 rows)")
    nothing = db.sql("SET threads = 1")
    assert (nothing.fetchall(), nothing.df().shape, nothing.pl().shape, repr(nothing)) == (
        [],
        (0, 0),
        (0, 0),
        "",
    )


def test_the_arrow_stream_interface(db, duck):
    result = db.sql("SELECT i, 'n' || i AS s FROM range(3) r(i)")
    assert pa.table(result) == result.to_arrow()
    assert pl.DataFrame(result).rows() == duck.sql("FROM result").fetchall() == result.fetchall()


def test_fetching_keeps_a_place(db):
    result = db.execute("FROM range(20000)")
    assert (result.fetchone(), result.fetchmany(2)) == ((0,), [(1,), (2,)])
    assert result.fetchall() == [(n,) for n in range(3, 20000)]
    assert len(result.fetchall()) == len(list(result)) == len(result) == 20000


def test_printing(db, capsys):
    result = db.sql("SELECT * FROM (VALUES (1.5, '日本'), (NULL, 'a' || chr(10) || chr(27))) v(price, name)")
    lines = ["price │ name", "──────┼────────", "  1.5 │ 日本", " NULL │ a\\n\\x1b", "(2 rows)"]
    assert str(result).splitlines() == lines
    db.sql("SELECT i FROM range(1000) r(i)").show(max_rows=3)
    assert capsys.readouterr().out.split() == "i ─── 0 1 … 999 (1,000 rows, 3 shown)".split()  # noqa: SIM905


def test_printed_columns_line_up_after_any_characters(db):
    family, unseen = "\U0001f468\u200d\U0001f469\u200d\U0001f467", "a\u200bb"
    result = db.sql("SELECT unnest([?, ?]) AS xy, 1 AS n", [family, unseen])
    assert str(result).splitlines()[2:4] == [f"{family} │ 1", f"{unseen} │ 1"]


def test_a_notebook_shows_values_as_text(db):
    page = Page(db.sql("""SELECT '<script>' || i AS "<b>" FROM range(100) r(i)""")._repr_html_())
    assert page.texts[:3] == ["<b>", "VARCHAR", "<script>0"]
    assert page.texts[-2:] == ["<script>99", "100 rows, 40 shown"]
    assert db.sql("EXPLAIN SELECT 1")._repr_html_() is None


def test_a_missing_library_is_named(db, monkeypatch):
    monkeypatch.setitem(sys.modules, "polars", None)
    with pytest.raises(oncedb.Error, match="pip install polars"):
        db.sql("SELECT 1").pl()


def test_a_first_query_imports_little():
    code = """
import sys, oncedb
assert not {"numpy", "pyarrow", "llvmlite", "sqlglot"} & set(sys.modules)
db = oncedb.connect()
db.sql("CREATE TABLE t (a INTEGER, b VARCHAR); INSERT INTO t VALUES (1, 'x')")
print(db.sql("SELECT b, sum(a) FROM t WHERE a = ? GROUP BY b ORDER BY b", [1]))
print({"pandas", "polars", "prompt_toolkit", "tqdm", "pygit2", "pyarrow.dataset"} & set(sys.modules))
"""
    status, out, err = spawn("-c", code, command=[sys.executable])
    assert (status, err, out.splitlines()[-1]) == (0, "", "set()")


def test_a_small_promql_query_does_not_import_pandas(tmp_path):
    with oncedb.connect(tmp_path / "db") as db:
        db.load_metrics('m{a="x"} 1 0\n')
    code = """
import sys, oncedb
print(len(oncedb.connect(sys.argv[1]).promql('m{a=~"x|y"}', time=1)), "pandas" in sys.modules)
"""
    assert spawn("-c", code, tmp_path / "db", command=[sys.executable]) == (0, "1 False\n", "")


def test_a_script_may_start_with_a_byte_order_mark(db):
    result = db.sql("\ufeffSELECT [1] @> [1], [1] <@ [2], [1] && [1]")
    assert result.fetchall() == [(True, False, True)]
    assert result.columns[2] == "(list_value(1) && list_value(1))"


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        ("SELECT sum(i) FROM range(4) t(i)", "float64", [6.0]),
        ("SELECT sum(i) FROM (VALUES (9007199254740992), (1)) t(i)", "int64", [2**53 + 1]),
        ("VALUES (-9007199254740993::HUGEINT), (NULL)", "Int64", [-(2**53) - 1, pd.NA]),
        (f"VALUES ({2**127 - 1}), (NULL)", "object", [2**127 - 1, None]),
        ("VALUES (9007199254740993::DECIMAL(20, 0))", "int64", [2**53 + 1]),
        ("VALUES (9007199254740993.25)", "object", [Decimal("9007199254740993.25")]),
    ],
)
def test_whole_numbers_reach_pandas_exactly(db, values, dtype, expected):
    column = db.sql(values).df().iloc[:, 0]
    assert (str(column.dtype), repr(column.tolist())) == (dtype, repr(expected))


def test_a_null_does_not_round_the_integers_of_a_list_or_a_struct(db):
    frame = db.sql("SELECT [n, NULL] AS l, {n: n} AS s FROM (VALUES (9007199254740993), (NULL)) t(n)").df()
    assert repr((list(frame["l"][0]), frame["s"][0])) == repr(([2**53 + 1, None], {"n": 2**53 + 1}))

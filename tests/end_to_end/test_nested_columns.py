"""Lists and structs as child columns, and lambdas, against DuckDB."""

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import oncedb
from oracle import Pair, explain

TABLE = """
    CREATE TABLE t AS SELECT i, if(i % 7 > 0, [i, nullif(i % 5, 0), -i][1:i % 4], NULL) AS l,
        if(i % 11 > 0, {
            a: i / 2, b: 'x' || chr((i % 5)::INT) || 'é' || i % 50,
            c: {d: [i::TEXT, NULL], e: to_days(i::INT) - to_hours(i % 30), f: (i / 4)::FLOAT,
                h: i::HUGEINT * -99999999999999999, t: i % 2 = 0, y: (i % 100 - 50)::TINYINT}
        }, NULL) AS s,
        [{k: i % 3, v: ['é' || i % 4, 'b']}, NULL] AS ls
    FROM range(1500) r(i)"""
QUERIES = [
    "FROM t",
    "SELECT list_transform(l, lambda t: t + t.i) FROM t",
    "SELECT sum(s.a), max(s.b), count(s.c.d), sum(len(l)), sum(l[2]), max(ls[1].v[-2]) FROM t",
    "SELECT l, count(*), any_value(ls[2]) FROM t GROUP BY l",
    "SELECT s, ls FROM t ORDER BY s DESC, i LIMIT 5",
    "SELECT i, unnest(l), unnest(ls) FROM t",
    "SELECT list(s ORDER BY i), i % 3 FROM t GROUP BY 2",
    "SELECT a.i, b.s.c.t, b.l FROM t a LEFT JOIN t b ON a.l = b.l AND len(b.l) = 2",
    "SELECT lag(s) OVER (ORDER BY i), list(i) OVER (ORDER BY i ROWS 2 PRECEDING) FROM t",
    "SELECT (SELECT list(i ORDER BY i) FROM t)[i], [5, 6, 7][i % 4] FROM t",
    "SELECT l FROM t UNION ALL SELECT [1]",
]
LAMBDAS = [
    "[x * 2 + i FOR x IN l IF x BETWEEN 3 AND 900], [x + p FOR x, p IN l IF x <> 2]",
    "list_filter(l, lambda x, p: p > 1), l.apply(lambda i: i IS NULL)",
    "list_transform(ls, lambda e: [upper(v) || e.k FOR v IN e.v]), [[x + 1 FOR x IN [x, i]] FOR x IN l]",
    "list_reduce(l, lambda a, b, p: a + b * p, 1), list_reduce(s.c.d, lambda a, b: a || ifnull(b, 'é'))",
    "[[y + x FOR y IN range(x)] FOR x IN range(4)], list_reduce([1, 2, 3], lambda a, b: a * 1.5)",
    "list_reduce(['a', 'bc'], lambda n, x: n + length(x), 0), list_transform(NULL, lambda x: x) IS NULL",
    "[CASE WHEN x % 2 = 0 THEN upper('é' || x) ELSE lower('X' || x) END FOR x IN range(i % 9)]",
]

CONSTRUCTED = [
    "[l, NULL, l[2:], [i, 7]], [s.c, NULL, s.c], [s.b, 'x', i::TEXT], [i % 2, NULL, i * 9999999999]",
    "{a: s, b: [1, NULL], c: s.b, d: {i: i, ls: ls}, e: [i > 3, NULL], f: [(i / 4)::FLOAT, 1]}",
    "[(x, s.c.d[p], ls) FOR x, p IN l], [[e.v, s.c.d] FOR e IN ls], [[i], l][i % 3], len([s, s])",
]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    with (
        oncedb.connect(tmp_path_factory.mktemp("nested") / "db") as db,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setattr("oncedb.execution.structures.collect._SHREDDED_ROWS", 1000)
        patch.setattr("oncedb.execution.kernels.constructors._LEAST_ROWS", 1000)
        patch.setattr("oncedb.execution.kernels.batch_calls.SHORTCUT_ROWS", 1000)
        (both := Pair(db, duckdb.connect())).execute(TABLE)
        yield both


@pytest.mark.parametrize("sql", QUERIES)
def test_queries(stored, sql):
    stored.check(sql)


@pytest.mark.parametrize("items", LAMBDAS)
def test_lambdas(stored, items):
    stored.check(f"SELECT {items} FROM t")


@pytest.mark.slow
@pytest.mark.parametrize("items", CONSTRUCTED)
def test_members_go_straight_into_child_columns(stored, items):
    stored.check(f"SELECT {items} FROM t")


@pytest.mark.slow
@pytest.mark.parametrize("items", CONSTRUCTED)
def test_such_columns_are_joined_sorted_and_stored(stored, items):
    rows = f"SELECT i, {items}"
    rows = f"FROM ({rows} FROM range(2000) r(i) LEFT JOIN (SELECT * RENAME i AS j FROM t) ON j = i + i % 2)"
    stored.check(f"SELECT DISTINCT * FROM ({rows} ORDER BY ALL LIMIT 1900)")
    stored.check(f"{rows} UNION ALL {rows} WHERE i % 3 = 0")
    stored.db.sql(f"CREATE OR REPLACE TABLE made AS {rows}")
    made, computed = (stored.db.sql(f"{sql} ORDER BY i").to_arrow() for sql in ("FROM made", rows))
    assert made.columns == computed.columns


@pytest.fixture(scope="module")
def streamed(stored):
    """The same rows as an Arrow table of uneven chunks, which is read in several pieces."""
    whole = stored.duck.sql("FROM t").to_arrow_table()
    table = pa.concat_tables([whole.slice(0, 1), whole.slice(1, 0), whole.slice(1, 1000), whole.slice(1001)])
    with oncedb.connect(keep_files=False) as db, pytest.MonkeyPatch.context() as patch:
        patch.setattr("oncedb.sources.frames.MORSEL_ROWS", 499)
        (both := Pair(db, duckdb.connect())).register("t", table)
        yield both


@pytest.mark.parametrize(
    "sql",
    [
        *QUERIES[:4],
        *(pytest.param(sql, marks=pytest.mark.slow) for sql in QUERIES[4:]),
        *(pytest.param(f"SELECT {each} FROM t", marks=pytest.mark.slow) for each in LAMBDAS + CONSTRUCTED),
        "SELECT i, l::TEXT, array_to_string(s.c.d, '') FROM t WHERE i % 499 = 1 AND s.a > 0",
    ],
)
def test_arrow_is_read_as_child_columns(streamed, sql):
    streamed.check(sql)


def test_a_member_has_no_negative_zero(stored):
    sql = "SELECT [-0.0::DOUBLE * i], {a: -0.0::FLOAT * i} FROM t"
    assert set(map(str, stored.db.sql(sql).fetchall())) == {"([0.0], {'a': 0.0})"}


def test_a_lambda_calls_python_once_for_a_batch_of_rows(stored):
    calls = []

    def twice(numbers):
        calls.append(len(numbers))
        return pa.array([None if n is None else 2 * n for n in numbers.to_pylist()], pa.int64())

    stored.db.create_function("twice", twice, ["BIGINT"], "BIGINT", type="arrow")
    stored.duck.execute("CREATE MACRO twice(x) AS 2 * x")
    stored.check("SELECT [twice(twice(x) + i) FOR x IN l] FROM t")
    assert len(calls) <= 8


@pytest.mark.parametrize(
    ("expression", "error", "message"),
    [
        ("list_reduce([]::INT[], lambda a, b: a)", oncedb.InvalidInputError, "empty list"),
        ("list_transform([1], x -> x + 1)", oncedb.ParseError, "lambda is not written with ->"),
        ("list_transform([1], lambda x: (SELECT 1))", oncedb.UnsupportedError, "subquery in a lambda"),
        ("list_transform([1], lambda x: sum(x))", oncedb.BindError, "parameters are not allowed"),
        ("list_transform([1], lambda x, y, z: x)", oncedb.BindError, "up to 2 parameters"),
        ("list_transform(1, lambda x: x)", oncedb.BindError, "elements of a list"),
        ("[x + sum(x) FOR x IN [1]] FROM range(2) r(x)", oncedb.BindError, "parameters are not allowed"),
        ("list_transform([1], 2)", oncedb.BindError, "takes a list and a lambda"),
    ],
)
def test_wrong_lambdas(db, expression, error, message):
    with pytest.raises(error, match=message):
        db.sql(f"SELECT {expression}")


@pytest.mark.slow
def test_changes(tmp_path, duck):
    changes = "UPDATE t SET l = [1] WHERE i % 5 = 0", "DELETE FROM t WHERE i % 3 = 0", "INSERT INTO t FROM t"
    for change in (
        TABLE,
        *changes,
        "BEGIN; INSERT INTO t FROM t; ROLLBACK",
        "VACUUM",
        "INSERT INTO t (i) VALUES (1)",
    ):
        with oncedb.connect(tmp_path / "db") as db:
            Pair(db, duck).execute(change)
            Pair(db, duck).check("FROM t")


def test_a_stored_field_is_read_without_the_others(tmp_path):
    with oncedb.connect(tmp_path) as db:
        db.sql("CREATE TABLE t AS SELECT {a: i, b: {c: i / 2, d: 'spoiled'}} AS s FROM range(5) r(i)")
    [file] = (each for each in tmp_path.rglob("*.col") if b"spoiled" in each.read_bytes())
    file.write_bytes(file.read_bytes().replace(b"spoiled", b"changed"))
    with oncedb.connect(tmp_path) as db:
        assert db.sql("SELECT sum(s.a), max(s.b.c) FROM t").fetchall() == [(10, 2.0)]
        with pytest.raises(oncedb.FileError, match="damaged"):
            db.sql("SELECT s.b FROM t")


def test_a_field_of_parquet_files_is_read_without_the_others(both, tmp_path, monkeypatch):
    one = [{"a": 1, "b": {"x": [1], "y": "p"}}, None, {"a": 3, "b": None}]
    for name, rows in ("one", one), ("two", [{"b": {"y": "q"}, "z": 2}]):
        pq.write_table(pa.table({"s": rows}), tmp_path / f"{name}.parquet")
    counts = set()

    class Counting(pq.ParquetReader):
        def read_row_group(self, group, leaves, **options):
            counts.add(len(leaves))
            return super().read_row_group(group, leaves, **options)

    monkeypatch.setattr(pq, "ParquetReader", Counting)
    sql = f"SELECT s.b.y, s.a, s.b.x FROM read_parquet('{tmp_path}/*.parquet', union_by_name = true)"
    assert "[s.b.y, s.a, s.b.x]" in explain(both.db, sql)
    both.check(sql)
    assert counts == {1}


def test_fields_of_parquet_files_match_in_any_case(both, tmp_path):
    for name, row in ("one", {"a": 1, "b": 2}), ("two", {"B": 4, "A": 3}):
        pq.write_table(pa.table({"s": [row]}), tmp_path / f"{name}.parquet")
    both.check(f"SELECT s.a, s.b FROM '{tmp_path}/*.parquet'")
    both.check(f"SELECT s::TEXT FROM '{tmp_path}/*.parquet'")


def test_a_nested_zero_has_no_sign_however_it_is_read(db, tmp_path):
    pq.write_table(table := pa.table({"s": [{"f": -0.0}], "l": [[-0.0]]}), tmp_path / "z.parquet")
    db.register("frame", table)
    for source in [f"'{tmp_path}/z.parquet'", "frame"] * 3:
        assert db.sql(f"SELECT s.f::TEXT, l[1]::TEXT FROM {source}").fetchall() == [("0.0", "0.0")]


def test_a_lambda_computes_a_column_once_for_its_row(db):
    calls = []
    db.create_function("noted", lambda n: calls.append(n) or n, ["BIGINT"], "BIGINT")
    sql = "SELECT [x + m FOR x IN l] FROM (SELECT range(n) AS l, noted(n) AS m FROM range(3, 4) r(n))"
    assert db.sql(sql).fetchall() == [([3, 4, 5],)]
    assert calls == [3]

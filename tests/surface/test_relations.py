"""What relations promise beyond behaving as DuckDB's do, which `test_like_duckdb.py` compares."""

import copy
import gc
import io
import weakref

import pandas as pd
import pyarrow as pa
import pytest

import oncedb
from oncedb.session.planning.stages import Stages

TYPED = """
SELECT i::TINYINT AS i, i::HUGEINT * 10000000000000000000 AS big, nullif(i, 3) / 2 AS half, i % 2 = 0 AS even,
    'kind ' || i % 3 AS kind, md5(i::TEXT) AS text, [i, NULL] AS list, {'a': i, 'b': ['x']} AS struct,
    MAP {i: 'v'} AS map, to_months(i::INT) AS months, 'b'::ENUM('b', 'a') AS enum, md5(i::TEXT)::UUID AS id,
    TIMESTAMPTZ '2020-01-01' AS instant, '{}'::JSON AS json, 1.50 AS price, NULL AS nothing
FROM range(100) r(i)
"""


@pytest.fixture
def t(db):
    db.sql("CREATE TABLE t AS SELECT i AS a, i % 3 AS b FROM range(9) r(i)")
    return db.table("t")


@pytest.fixture
def planned(monkeypatch):
    texts, plan = [], Stages.plan
    monkeypatch.setattr(
        Stages, "plan", lambda self, it, *rest: texts.append(it.text) or plan(self, it, *rest)
    )
    return texts


def test_a_chain_is_one_query_that_runs_when_it_is_read(db, t, planned):
    chain = t.project("a, b, error('never read') AS c").filter("a > 5").aggregate("b, sum(a) AS s").order("b")
    assert planned == []
    assert chain.fetchall() == [(0, 6), (1, 7), (2, 8)]
    assert len(planned) == 1
    assert db.sql("SELECT max(s) FROM chain").fetchall() == [(8,)]
    assert len(planned) == 2
    assert "scan t" in chain.explain()
    assert db.sql("WITH t AS (SELECT 9) SELECT count(*) FROM chain").fetchall() == [(3,)]


def test_the_same_chain_over_other_rows_has_the_same_plan(db, planned):
    for n in (1, 2, 3):
        rows = db.sql(f"SELECT {n} AS a")
        assert rows.filter("a > 0").join(db.from_arrow(pa.table({"a": [n]})), "a").fetchall() == [(n,)]
    assert len(planned) == 2


def test_a_variable_that_holds_another_relation_gets_another_plan(db, t):
    for part, expected in ((t.filter("a < 2"), 1), (t.filter("a < 4"), 6), (db.sql("SELECT 9 AS a"), 9)):  # noqa: B007
        assert db.sql("SELECT sum(a) FROM part").fetchall() == [(expected,)]


def test_what_is_built_on_a_result_reads_its_rows(db, t):
    result = db.sql("SELECT a, random() AS r FROM t")
    db.sql("DROP TABLE t")
    assert result.filter("a < 3").fetchall() == result.fetchall()[:3]
    db.close()
    assert len(result.df()) == len(copy.copy(result)) == 9
    with pytest.raises(oncedb.ClosedError):
        result.filter("a < 3")
    assert oncedb.connect().sql("SELECT count(*) FROM result").fetchall() == [(9,)]


@pytest.mark.slow
@pytest.mark.parametrize(
    "query", [TYPED, "FROM stored", "FROM stored LIMIT 70 OFFSET 3", "FROM stored LIMIT 0"]
)
def test_a_result_keeps_its_types_and_values(tmp_path, query):
    with oncedb.connect(tmp_path) as db:
        db.sql(f"CREATE TABLE stored AS {TYPED}")
        result = db.sql(query)
        for again in (result.filter("i >= 0 AND kind LIKE 'k%'"), db.sql("FROM result")):
            assert (again.description, again.fetchall()) == (result.description, result.fetchall())
        assert [len(column) for column in result.fetchnumpy().values()] == [len(result)] * 16
        assert result.to_arrow_reader(7).read_all().equals(result.to_arrow())


def test_a_relation_of_another_connection_reads_that_ones_tables(db, t):
    with oncedb.connect() as other:
        other.sql("CREATE TABLE t AS SELECT 100 AS a")
        theirs = other.table("t")
        assert (
            db.sql("FROM theirs").fetchall() == t.project("a").limit(0).union(theirs).fetchall() == [(100,)]
        )


def test_names_and_values_stay_names_and_values(db, tmp_path):
    odd = "x\"'; DROP TABLE t; -- \\"
    db.from_df(pd.DataFrame({odd: [odd]})).create(odd)
    relation = db.table(odd).set_alias(odd)
    db.table(odd).insert([odd])
    relation[odd].sort(odd).write_csv(path := tmp_path / f"{odd}.csv")
    assert db.read_csv(path, header=True, quotechar='"', sep=",").max(odd).fetchall() == [(odd,)]
    assert relation.describe().columns == ["aggr", odd]
    with pytest.raises(oncedb.InvalidInputError, match="not the name of an option"):
        db.read_csv(path, **{"header = true) --": 1})


def test_closed_files_stay_closed_to_relations(tmp_path):
    frame = pa.table({"a": [1]})
    with oncedb.connect(enable_external_access=False) as db:
        relation = db.from_arrow(frame)
        assert relation.filter("a > 0").fetchall() == [(1,)]
        with pytest.raises(oncedb.CatalogError):
            relation.filter("a IN (FROM frame)")
        for call in (relation.write_csv, db.read_csv):
            with pytest.raises(oncedb.FileError, match="enable_external_access"):
                call(tmp_path / "a.csv")


def test_a_view_lets_go_of_its_frame(db):
    frame = pd.DataFrame({"a": [1]})
    relation = db.from_df(frame).create_view("v")
    held = weakref.ref(relation._query().source[0].table)
    del relation
    assert db.sql("FROM v").fetchall() == db.cursor().sql("FROM v").fetchall() == [(1,)]
    db.unregister("v")
    gc.collect()
    assert held() is None
    assert db.sql("SHOW TABLES").fetchall() == []


@pytest.mark.parametrize("on_cursor", [False, True])
def test_a_rollback_restores_a_view_of_a_frame(db, on_cursor):
    it = db.cursor() if on_cursor else db
    it.from_arrow(pa.table({"a": [1]})).create_view("v")
    db.begin()
    it.from_arrow(pa.table({"a": [2]})).create_view("v")
    assert it.sql("FROM v").fetchall() == [(2,)]
    it.unregister("v")
    db.rollback()
    assert it.sql("FROM v").fetchall() == [(1,)]


@pytest.mark.skipif(int(pd.__version__.split(".")[0]) < 3, reason="pandas changes shared memory")
def test_a_frame_is_taken_as_it_is(db):
    frame = pd.DataFrame({"a": [1], "b": [1.5]})
    relation = db.register("f", frame).from_df(frame)
    frame.loc[0, "a"], frame.loc[0, "b"] = 7, float("nan")
    assert relation.fetchall() == db.sql("FROM f").fetchall() == [(1, 1.5)]
    assert db.sql("FROM frame").fetchall() == [(7, None)]


@pytest.mark.parametrize("method", ["sql", "execute", "cursor"])
def test_a_result_does_not_hold_the_lock_of_a_dropped_connection(tmp_path, method):
    db = oncedb.connect(tmp_path)
    kept = [db.sql("CREATE TABLE t (a INT)"), *db.batch(["FROM t"])]
    db.cursor().execute("FROM t")
    if method == "cursor":
        db.cursor().execute("BEGIN; INSERT INTO t VALUES (1)")
    else:
        kept.append(getattr(db, method)("BEGIN; INSERT INTO t VALUES (1); FROM t"))
    del db
    with oncedb.connect(tmp_path, lock_timeout=0) as other:
        assert other.sql("INSERT INTO t VALUES (2); FROM t").fetchall() == [(2,)]
    if method != "cursor":
        assert kept[-1].fetchall() == [(1,)]
        with pytest.raises(oncedb.ClosedError):
            kept[-1].insert_into("t")


def test_a_result_outlives_a_connection_that_has_no_changes_pending(tmp_path):
    oncedb.connect(tmp_path).sql("SELECT 1 AS a").filter("a > 0").execute().create("t")
    chained = oncedb.connect(tmp_path).execute("DELETE FROM t WHERE a > 1; FROM t LIMIT 0")
    assert oncedb.sql("FROM t", connection=chained).fetchall() == [(1,)]


def test_pairs_make_a_dict_whatever_their_names(db):
    assert dict(db.sql("SELECT 'a' AS door, 2 AS keys")) == {"a": 2}


def test_showing_a_relation_does_not_compute_all_of_it(db):
    assert repr(db.table_function("range", [10**13])).endswith("\n(the first 40 rows)")


def test_what_cannot_be_done_is_refused(db, t):
    with pytest.raises(oncedb.UnsupportedError, match="open file"):
        t.write_csv(io.StringIO())
    with pytest.raises(oncedb.UnsupportedError, match="filename"):
        db.read_csv(io.StringIO("a\n1"), filename=True)
    with pytest.raises(oncedb.Error, match="nonsense"):
        t.write_parquet("unwritten.parquet", nonsense=1)
    with pytest.raises(oncedb.UnsupportedError, match="one query"):
        t.query("v", "DELETE FROM t")
    with pytest.raises(oncedb.InvalidInputError, match="table\\(\\) gave"):
        t.filter("a > 0").insert([1, 2])
    with pytest.raises(oncedb.InvalidInputError, match="no table"):
        db.sql("SET dialect = 'mysql'").filter("true")
    with pytest.raises(oncedb.UnsupportedError, match="MySQL"):
        t.fetchall()

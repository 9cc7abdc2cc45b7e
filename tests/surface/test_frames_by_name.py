"""Frames going in: registered, or found among the caller's variables."""

import gc
import weakref

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import oncedb

COLUMNS = {"a": [1, 2, None], "b": ["x", None, "z"]}
ROWS = [(1, "x"), (2, None), (None, "z")]
MAKERS = {
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "lazy": pl.LazyFrame,
    "table": pa.table,
    "batch": pa.record_batch,
    "stream": lambda columns: pa.table(columns).to_reader(),
}
at_module_level = pa.table({"a": [7]})


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_each_kind_of_frame(db, make):
    frame = make(COLUMNS)  # noqa: F841
    assert db.sql("SELECT x.* FROM frame x WHERE EXISTS (FROM frame)").fetchall() == ROWS
    db.register("Known", make(COLUMNS))
    assert db.sql("FROM known").fetchall() == db.sql("FROM KNOWN").fetchall() == ROWS


def test_every_way_in_sees_its_caller(db):
    earlier = db.sql("SELECT 5 AS a")  # noqa: F841
    sql = "SELECT e.a + m.a FROM earlier e, at_module_level m"
    assert (
        db.sql(sql).fetchone() == db.execute(sql).fetchone() == db.cursor().execute(sql).fetchone() == (12,)
    )
    db.sql(f"CREATE TABLE t AS {sql}")
    db.executemany("INSERT INTO t SELECT a + ? FROM earlier", [[1]])
    db.cursor().executemany("INSERT INTO t SELECT a + ? FROM earlier", [[2]])
    assert db.sql("FROM t").fetchall() == [(12,), (6,), (7,)]


def test_a_variable_is_read_as_it_is_now(db):
    frame = pd.DataFrame({"a": [1]})
    assert db.sql("FROM frame").fetchall() == [(1,)]
    frame.loc[0, "a"] = 2
    assert db.sql("FROM frame").fetchall() == [(2,)]
    frame = pd.DataFrame({"b": ["other"]})
    assert db.sql("FROM frame").fetchall() == [("other",)]
    frame = "no longer a frame"
    with pytest.raises(oncedb.CatalogError):
        db.sql("FROM frame")


def test_a_variable_hides_nothing(db):
    frame = pa.table({"a": [1]})  # noqa: F841
    assert db.sql("WITH frame AS (SELECT 9) FROM frame").fetchall() == [(9,)]
    db.sql("DROP TABLE IF EXISTS frame; CREATE TABLE frame AS SELECT a + 1 AS a FROM frame")
    assert db.sql("FROM frame").fetchall() == [(2,)]
    db.register("frame", pa.table({"a": [3]}))
    assert db.sql("FROM frame").fetchall() == [(3,)]
    db.unregister("frame")
    assert db.sql("FROM frame").fetchall() == [(2,)]


def test_a_variable_is_neither_changed_nor_kept(db):
    def ask():
        frame = pd.DataFrame({"a": [1]})
        with pytest.raises(oncedb.ProgrammingError):
            db.sql("INSERT INTO frame VALUES (2)")
        assert db.sql("FROM frame").fetchall() == [(1,)]
        return weakref.ref(frame)

    reference = ask()
    gc.collect()
    assert reference() is None
    with pytest.raises(oncedb.CatalogError):
        db.sql("FROM frame")


@pytest.mark.parametrize("data", [5, [(1, 2)], pa.chunked_array([[1]]), pa.table({})], ids=type)
def test_what_is_no_table_is_refused(db, data):
    with pytest.raises(oncedb.InvalidInputError):
        db.register("t", data)

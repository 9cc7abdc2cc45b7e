"""Quantiles and distinct counts under a stated error. Sketches are random, so tests assert on rank."""

import json

import numpy as np
import pyarrow as pa
import pytest

import oncedb
from oncedb.columns.vectors import Flat
from oncedb.datatypes.types import BIGINT
from oncedb.functions.sketches import Hll, Kll, size_for
from oncedb.optimizer import sketches

ROWS = 200_000
MARGIN = 1.6  # the stated error holds with 99 % confidence; this much more, all but always


def workload(db, **queries):
    """Each query is its SQL and its error."""
    listed = {name: {"sql": sql, "error": error} for name, (sql, error) in queries.items()}
    return db.workload(json.dumps({"queries": listed}) + "\n")


def result_of(db, sql, error=0.01):
    return workload(db, q=(sql, error)).run()[0].result


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(6)
    keys = pa.array(np.array(["a", "", "c", None])[random.integers(0, 4, ROWS)])
    data = pa.table({"k": keys, "x": random.lognormal(size=ROWS), "i": random.permutation(ROWS)})
    with oncedb.connect() as db:
        db.register("data", data)
        db.sql("CREATE TABLE t AS FROM data")
        yield db


def rank_error(db, value, fraction, where="true"):
    [(rank,)] = db.sql(f"SELECT avg((x <= ?)::INT) FROM t WHERE {where}", [value])
    return abs(rank - fraction)


def test_a_quantile_is_within_its_stated_rank_error(table):
    result = result_of(table, "SELECT percentile_cont(0.9) WITHIN GROUP (ORDER BY x), median(x) FROM t")
    guarantee, [(high, middle)] = result.guarantee, result
    assert not guarantee.exact and 0.0099 < guarantee.rank_error <= 0.01 and guarantee.confidence == 0.99
    assert max(rank_error(table, high, 0.9), rank_error(table, middle, 0.5)) <= 0.01 * MARGIN


def test_groups_filters_and_other_aggregates(table):
    sql = "SELECT k, count(*), max(x), count(DISTINCT i % 7), {} FROM t GROUP BY k ORDER BY k"
    result = result_of(
        table, sql.format("percentile_disc(0.2) WITHIN GROUP (ORDER BY x DESC) FILTER (i % 2 = 0)")
    )
    assert result.guarantee.rank_error and not result.guarantee.count_error
    assert [row[:4] for row in result] == [row[:4] for row in table.sql(sql.format(0))]
    for key, *_, value in result:
        where = "i % 2 = 0 AND k " + ("IS NULL" if key is None else f"= '{key}'")
        assert rank_error(table, value, 0.8, where) <= 0.01 * MARGIN


@pytest.mark.parametrize(
    "value",
    [
        "CASE WHEN i % 4 = 0 THEN 'nan' WHEN i = 1 THEN '-inf' ELSE (i / 3)::FLOAT END",
        "(i - 20) * 300000000000000001",
        "(nullif(i, 3) / 8)::DECIMAL(9, 3)",
        "DATE '1969-12-20' + i::INT",
        "CASE WHEN i > 99 THEN i END",
    ],
)
def test_a_sketch_that_holds_every_value_gives_the_exact_answer(db, monkeypatch, value):
    monkeypatch.setattr(sketches, "_pays", lambda *_: True)
    sql = f"""SELECT quantile_cont(v, [0, 0.33, 1]), quantile_disc(v, [0, 0.28, -0.1, 0.9]), count(v)
              FROM (SELECT {value} AS v FROM range(25) t(i))"""
    result = result_of(db, sql)
    assert not result.guarantee.exact
    assert repr(result.fetchall()) == repr(db.sql(sql).fetchall())


def test_distinct_counts_of_few_values_are_right(db, monkeypatch):
    monkeypatch.setattr(sketches, "_pays", lambda *_: True)
    sql = """SELECT count(DISTINCT s), count(DISTINCT d), count(DISTINCT s) FILTER (false)
             FROM (VALUES ('', 0.0::DOUBLE), ('a', '-0.0'), (NULL, 'nan'), ('a', '-nan')) t(s, d)"""
    result = result_of(db, sql)
    assert result.guarantee.count_error and result.fetchall() == [(2, 2, 0)]


def test_a_distinct_count_is_sketched_only_to_save_memory(table):
    sql = "SELECT count(DISTINCT i) FROM t"
    assert result_of(table, sql, 0.02).guarantee.exact
    table.sql("SET memory_limit = '32MB'")
    result = result_of(table, sql, 0.02)
    table.sql("RESET memory_limit")
    assert 0.01 < result.guarantee.count_error <= 0.02
    assert result.fetchall()[0][0] == pytest.approx(ROWS, rel=0.02 * MARGIN)


@pytest.mark.parametrize(
    ("sql", "error"),
    [
        ("SELECT median(x) FROM t", None),
        ("SELECT median(x) FROM t", 1e-7),
        ("SELECT median(x) FROM t WHERE i < 500", 0.01),
        ("SELECT median(x) FROM t GROUP BY i ORDER BY i LIMIT 3", 0.01),
        ("SELECT median(k), median(DISTINCT i % 10) FROM t", 0.01),
    ],
)
def test_exact_is_a_guarantee_too(table, sql, error):
    result = result_of(table, sql, error)
    assert (str(result.guarantee), result.fetchall()) == ("exact", table.sql(sql).fetchall())


@pytest.mark.parametrize("piece", [37, 5000])
def test_kll_keeps_its_promises_of_rank_and_size(piece):
    size, rows = size_for("kll", 0.05), 20_000
    for order in (np.arange(rows), np.random.default_rng(0).permutation(rows)):
        sketch = Kll(size)
        for first in range(0, rows, piece):
            sketch.add(Flat(BIGINT, order[first : first + piece]))
        values, ranks = np.frombuffer(sketch.serialized(), np.int64).reshape(2, -1)
        assert ranks[-1] == rows and values.nbytes <= Kll.footprint(size)
        assert np.abs(values - ranks).max() <= 0.05 * MARGIN * rows


@pytest.mark.parametrize("size", [7, 11])
@pytest.mark.parametrize("count", [5, 130, 2000, 20_000])
def test_hll_is_within_its_error_as_often_as_it_says(size, count):
    misses = 0
    for trial in range(300):
        sketch = Hll(size)
        sketch.add(Flat(BIGINT, (np.arange(count) + trial * count) << trial % 30))
        misses += abs(int.from_bytes(sketch.serialized()) / count - 1) > Hll.error(size)
    assert misses <= 6

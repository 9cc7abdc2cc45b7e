"""`executemany` gives what a statement for each set of parameters would."""

import datetime as dt
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import numpy as np
import pandas as pd
import pytest

import oncedb

DAY, MOMENT = dt.date(2020, 2, 29), dt.datetime(2020, 2, 29, 1, 2, 3)
NUMBERS = [
    1,
    2.5,
    None,
    Decimal("3.50"),
    Decimal("3.5"),
    2**40,
    True,
    np.int16(4),
    "7",
    Decimal("123.45"),
    -1,
]


@pytest.mark.parametrize(
    ("type", "cell", "values"),
    [
        *((type, "?", NUMBERS) for type in ("VARCHAR", "DOUBLE", "BIGINT", "DECIMAL(20,1)")),
        ("HUGEINT", "?", [1, 2**63, 2**127 - 1, None, -(2**64)]),
        ("BIGINT", "? * 2", [1, 2**40, None]),
        ("VARCHAR", "?", [DAY, MOMENT, MOMENT.replace(tzinfo=dt.UTC), MOMENT.time(), dt.timedelta(1), b"\0"]),
        ("VARCHAR", "typeof(?)", [1, 2**40, None, Decimal("1.5"), Decimal("22.5")]),
        ("DATE", "?", [DAY, None, dt.date(1970, 1, 1), dt.date.min]),
        ("VARCHAR", "?", [MOMENT, None, dt.datetime.min]),
        ("VARCHAR", "?", [MOMENT, MOMENT.replace(tzinfo=dt.UTC)]),
        ("DATE", "?::DATE + 1", ["2020-01-01", DAY]),
        ("TIMESTAMP", "date_trunc(?, TIMESTAMP '2020-02-29 01:02:03')", ["year", "hour"]),
        ("DOUBLE", "?", [float("inf"), -0.0, None]),
        ("INTEGER", "?", [None, None]),
        ("INTEGER", "coalesce(?, 5)", [None, 1]),
        ("INTEGER", "? + (SELECT count(*) FROM t)", [10, 10, 10]),
        ("INTEGER[]", "?", [[1, 2], [], None, [None], [2**20]]),
    ],
)
def test_it_stores_what_single_inserts_do(type, cell, values):
    insert, sets = f"INSERT INTO t (v, n) VALUES ({cell}, ?)", [(value, n) for n, value in enumerate(values)]
    with oncedb.connect() as many, oncedb.connect() as single:
        for db in (many, single):
            db.sql(f"CREATE TABLE t (n INTEGER, v {type}, unused VARCHAR)")
        assert many.executemany(insert, sets).fetchall() == [(len(sets),)]
        for parameters in sets:
            single.sql(insert, parameters)
        assert repr(many.sql("FROM t").fetchall()) == repr(single.sql("FROM t").fetchall())


@pytest.mark.slow
def test_a_long_stream_keeps_its_order(db):
    db.sql("CREATE TABLE t (a INTEGER PRIMARY KEY, b DOUBLE)")
    rows = [(n * 7 % 150_001, n if n % 2 else n / 2) for n in range(150_000)]
    db.executemany("INSERT INTO t VALUES (?, ?)", iter(rows))
    assert db.sql("FROM t").fetchall() == rows


def test_other_forms(db):
    db.sql("CREATE TABLE t (a INTEGER, b INTEGER)")
    db.executemany("INSERT INTO t VALUES ($a, $b + $a)", [{"b": 1, "a": 2}])
    db.executemany("INSERT INTO t VALUES ($2, $1)", [[1, 2]])
    db.executemany("INSERT INTO t VALUES (?, DEFAULT)", [[4]])
    db.executemany("INSERT INTO t VALUES (?, 0), (?, 1)", [[5, 6], [7, 8]])
    db.executemany("INSERT INTO t VALUES (9, 9)", [(), ()])
    assert db.executemany("INSERT INTO t VALUES (?, ?)", []).fetchall() == [(0,)]
    rows = [(2, 3), (2, 1), (4, None), (5, 0), (6, 1), (7, 0), (8, 1), (9, 9), (9, 9)]
    assert db.sql("FROM t").fetchall() == rows


def test_a_row_may_refer_to_an_earlier_one(db):
    db.sql("CREATE TABLE staff (id INTEGER PRIMARY KEY, boss INTEGER REFERENCES staff (id))")
    db.executemany("INSERT INTO staff VALUES (?, ?)", [(1, None), (2, 1), (3, 2)])
    assert len(db.sql("FROM staff")) == 3


@pytest.mark.parametrize(
    ("bad", "error"),
    [
        ((1,), oncedb.ConstraintError),
        ((None,), oncedb.ConstraintError),
        (("x",), oncedb.ConversionError),
        (("\ud800",), oncedb.InvalidInputError),
        ((2**40,), oncedb.DataError),
        ((3, 4), oncedb.InvalidInputError),
        ("3", oncedb.InvalidInputError),
        ((object(),), oncedb.UnsupportedError),
    ],
)
def test_one_bad_row_stores_none(db, bad, error):
    db.sql("CREATE TABLE t (a INTEGER PRIMARY KEY)")
    with pytest.raises(error):
        db.executemany("INSERT INTO t VALUES (?)", [(1,), (2,), bad])
    assert not db.sql("FROM t").fetchall()


def test_the_caller_s_generator_may_query_and_fail(db):
    def sets(failure):
        yield db.sql("SELECT 1").fetchone()
        if failure:
            raise failure

    db.sql("CREATE TABLE t (a INTEGER)")
    with pytest.raises(KeyError):
        db.executemany("INSERT INTO t VALUES (?)", sets(KeyError()))
    db.executemany("INSERT INTO t VALUES (?)", sets(None))
    assert db.sql("FROM t").fetchall() == [(1,)]
    for sql, wrong in (("INSERT INTO t VALUES (?)", 5), ("SELECT 1; SELECT ?", [[1]])):
        with pytest.raises(oncedb.InvalidInputError):
            db.executemany(sql, wrong)


@pytest.mark.parametrize(
    ("type", "value", "expected"),
    [
        ("INTEGER", pd.NA, None),
        ("DATE", np.datetime64("2020-02-29"), DAY),
        ("TIMESTAMP", np.datetime64("2020-02-29T01:02:03.000000900"), MOMENT),
        ("TIMESTAMP", np.datetime64("NaT", "ns"), None),
        ("INTERVAL", np.timedelta64(5000, "ns"), dt.timedelta(microseconds=5)),
        ("DATE[]", np.array([DAY], "datetime64[D]"), [DAY]),
        ("VARCHAR[]", [Path("a/b.csv"), pd.NA], ["a/b.csv", None]),
        ("VARCHAR", UUID(int=1), "00000000-0000-0000-0000-000000000001"),
    ],
)
def test_paths_and_the_scalars_of_frames_are_parameters(db, type, value, expected):
    db.sql(f"CREATE TABLE t (v {type})")
    db.executemany("INSERT INTO t VALUES (?)", [[value], [value]])
    assert db.sql("FROM t UNION ALL SELECT ?", [value]).fetchall() == [(expected,)] * 3

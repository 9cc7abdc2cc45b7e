"""The standard database interface."""

import datetime as dt

import pandas as pd
import pytest

import oncedb


def test_the_module(db):
    assert (oncedb.apilevel, oncedb.threadsafety, oncedb.paramstyle) == ("2.0", 2, "qmark")
    assert all(hasattr(oncedb, name) for name in oncedb.__all__)
    groups = "Data Operational Integrity Internal Programming NotSupported".split()  # noqa: SIM905
    assert all(issubclass(getattr(oncedb, f"{group}Error"), oncedb.DatabaseError) for group in groups)
    values = [
        oncedb.Date(2020, 1, 2),
        oncedb.Time(3, 4, 5),
        oncedb.TimestampFromTicks(0),
        oncedb.Binary(b"\0"),
    ]
    assert db.cursor().execute("SELECT ?, ?, ?, ?", values).fetchone() == tuple(values)
    noon = dt.datetime(2020, 1, 2, 12)
    assert (oncedb.DateFromTicks(noon.timestamp()), oncedb.TimeFromTicks(noon.timestamp())) == (
        noon.date(),
        noon.time(),
    )


def test_description(db):
    cursor = db.cursor().execute(
        "SELECT 1.5 AS a, 'x' AS b, DATE '2020-01-01' AS c, 'x'::BLOB AS d, [1.5] AS e"
    )
    assert [(column[0], len(column)) for column in cursor.description] == [(name, 7) for name in "abcde"]
    groups = [oncedb.NUMBER, oncedb.STRING, oncedb.DATETIME, oncedb.BINARY, oncedb.ROWID]
    matches = [[n for n, group in enumerate(groups) if column[1] == group] for column in cursor.description]
    assert matches == [[0], [1], [2], [3], []]


def test_fetching_and_counting(db):
    cursor = db.cursor()
    assert (cursor.rowcount, cursor.description, cursor.connection) == (-1, None, db)
    assert cursor.execute("CREATE TABLE t (a INTEGER)").description is None
    assert cursor.execute("INSERT INTO t FROM range(6)").rowcount == 6
    assert cursor.executemany("INSERT INTO t VALUES (?)", [(6,), (7,)]).rowcount == 2
    db.commit()
    cursor.execute("FROM t ORDER BY a")
    other = db.cursor().execute("SELECT 9")
    assert (cursor.rowcount, cursor.fetchone(), cursor.fetchmany()) == (8, (0,), [(1,)])
    cursor.arraysize = 2
    assert (cursor.fetchmany(), cursor.fetchmany(1), next(cursor)) == ([(2,), (3,)], [(4,)], (5,))
    assert cursor.fetchall() == [(6,), (7,)]
    assert (cursor.fetchone(), cursor.fetchmany(), cursor.fetchall()) == (None, [], [])
    assert list(other) == [(9,)]


def test_a_failed_statement_leaves_no_old_rows(db):
    cursor = db.cursor().execute("SELECT 1")
    with pytest.raises(oncedb.ProgrammingError):
        cursor.execute("SELECT x")
    with pytest.raises(oncedb.ProgrammingError, match="no result"):
        cursor.fetchall()


def test_what_is_closed_says_so(db):
    with db.cursor() as closed:
        closed.execute("SELECT 1")
    for use in (closed.fetchone, lambda: closed.execute("SELECT 1")):
        with pytest.raises(oncedb.Error, match="cursor is closed"):
            use()
    cursor, result = db.cursor(), db.sql("SELECT 'kept'")
    db.close()
    db.close()
    for use in (db.cursor, db.commit, lambda: db.sql("SELECT 1"), lambda: cursor.execute("SELECT 1")):
        with pytest.raises(oncedb.Error, match="connection is closed"):
            use()
    assert result.fetchall() == [("kept",)]


@pytest.mark.filterwarnings("ignore:pandas only supports")
def test_pandas_can_use_it(db):
    frame = pd.read_sql("SELECT i, i * ? AS j FROM range(2) r(i)", db, params=[3])
    assert frame.to_dict("list") == {"i": [0, 1], "j": [0, 3]}

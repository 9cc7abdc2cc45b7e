"""Dictionaries that are too large to be hashed anew for each append."""

import pytest

import oncedb
from oncedb.columns.vectors import Coded
from oncedb.execution import CODEC
from oncedb.storage import Database
from oracle import Pair

QUERIES = [
    "SELECT s, count(*) FROM t GROUP BY s",
    "SELECT count(*) FROM t WHERE s IN ('é7', '', 'é70', 'é 7', 'é2500', 'new 3')",
    "SELECT count(DISTINCT s), min(s), max(length(s)) FROM t WHERE s <> 'é12'",
]


@pytest.fixture
def both(tmp_path, duck, monkeypatch):
    monkeypatch.setattr("oncedb.storage.dictionaries.SMALL_ENTRIES", 16)
    monkeypatch.setattr("oncedb.storage.encoding.PIECE_ROWS", 1000)
    monkeypatch.setattr("oncedb.storage.loading._GROUP_ROWS", 1000)
    monkeypatch.setattr("oncedb.columns.vectors._HASHED_STRINGS", 16)
    with oncedb.connect(tmp_path / "db") as db:
        yield Pair(db, duck)


@pytest.fixture
def stored(tmp_path):
    return lambda: Database(tmp_path / "db", read_only=True, codec=CODEC).snapshot().find("t").vector(0)


def rows(value, count):
    return f"SELECT {value} AS s FROM range({count}) r(i)"


def test_each_value_gets_one_code_through_rollbacks_and_other_writers(both, stored, tmp_path):
    both.execute("CREATE TABLE t AS " + rows("'é' || nullif(i // 6, 5)", 18000))
    both.execute("BEGIN; INSERT INTO t " + rows("'gone ' || i", 300))
    both.execute("INSERT INTO t VALUES ('gone 1'); ROLLBACK")
    both.execute("INSERT INTO t " + rows("'new ' || i % 400", 1000))
    with oncedb.connect(tmp_path / "db") as other:
        Pair(other, both.duck).execute("INSERT INTO t VALUES ('gone 2'), (''), ('é7'), (NULL)")
    both.execute("INSERT INTO t VALUES ('gone 2'), ('new 3'); INSERT INTO t VALUES (NULL)")
    assert len(stored().entries) == 2999 + 400 + 2
    for sql in QUERIES:
        both.check(sql)


def test_the_encoding_follows_how_often_values_repeat(both, stored):
    both.execute("CREATE TABLE t AS " + rows("'é' || i % 3000", 20000))
    assert len(stored().entries) == 3000
    both.execute("INSERT INTO t " + rows("'new ' || i", 20000))
    assert not isinstance(stored(), Coded)
    for sql in QUERIES:
        both.check(sql)


def test_codes_wider_than_two_bytes_are_read_again(tmp_path, stored):
    with oncedb.connect(tmp_path / "db") as db:
        db.sql("CREATE TABLE t AS " + rows("'v' || i // 4", 160000))
    assert stored().codes.itemsize == 4
    with oncedb.connect(tmp_path / "db") as db:
        assert db.sql("SELECT count(*) FROM t WHERE s = 'v39999'").fetchall() == [(4,)]

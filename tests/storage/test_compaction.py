"""The room of deleted rows comes back by itself, a step at a time, and no query can tell."""

from types import SimpleNamespace

import pytest
from small_database import excess, problems

import oncedb
from oncedb.session.opening import open_database
from oracle import Pair

pytestmark = pytest.mark.usefixtures("quick_syncs", "small_thresholds")

ROWS = "SELECT i, 'row ' || i AS words, [i, NULL] AS list, {{a: i % 5}} AS struct FROM range({}, {}) r(i)"
EVERYTHING = "SELECT rowid, * FROM t ORDER BY rowid"


@pytest.fixture
def both(tmp_path, duck):
    both = Pair(oncedb.connect(tmp_path), duck)
    both.execute(f"CREATE TABLE t AS {ROWS.format(0, 4000)}")
    return both


def table(path):
    return open_database(path, read_only=True).snapshot().table("t")


def nearly_due(both):
    """Then one more row makes it due, and pays for one step."""
    both.execute("DELETE FROM t WHERE i % 4 = 1 AND i > 1")
    both.execute("DELETE FROM t WHERE i = 1")


def test_a_large_delete_pays_for_it_all(both, tmp_path, monkeypatch):
    monkeypatch.setattr("oncedb.session.rows.reclaiming._LEAST_SECONDS", 1000)
    both.db.sql("CREATE INDEX by_i ON t (i)")
    size = table(tmp_path).size
    both.execute("DELETE FROM t WHERE i % 10 < 7 OR i > 3900")
    assert table(tmp_path).size < size * 0.35 and not table(tmp_path).deleted and table(tmp_path).index(0)
    both.execute(f"INSERT INTO t {ROWS.format(4000, 4005)}; DELETE FROM t WHERE rowid IN (8, 4001)")
    both.check(EVERYTHING)
    assert not excess(tmp_path) and not problems(tmp_path)
    both.db.sql("VACUUM")
    assert both.db.sql("SELECT max(rowid) + 1 = count(*) FROM t").fetchall() == [(True,)]


def test_vacuum_numbers_rows_anew_whether_or_not_they_have_been_compacted(db):
    db.sql("CREATE TABLE t AS FROM range(500) r(i); DELETE FROM t WHERE i % 2 = 0")
    assert db.sql("SELECT max(rowid) FROM t").fetchall() == [(499,)]
    assert db.sql("VACUUM; SELECT max(rowid) FROM t").fetchall() == [(249,)]


@pytest.mark.slow
def test_small_commits_each_take_a_step_and_are_all_kept(both, tmp_path):
    nearly_due(both)
    passed = []
    while copy := table(tmp_path).record.compaction:
        passed.append(at := copy.passed)
        changes = (
            f"UPDATE t SET words = 'new', list = [], i = -i WHERE i IN ({at - 4}, {at + 4}, {len(passed)})",
            f"DELETE FROM t WHERE i BETWEEN {at - 3} AND {at + 3}",
            f"INSERT INTO t {ROWS.format(10_000 + at, 10_003 + at)}",
        )
        both.db.sql(change := changes[len(passed) % 3])
        both.duck.execute(change)
        both.check("FROM t")
        assert len(passed) % 5 or not problems(tmp_path)
    assert len(passed) > 8 and max(b - a for a, b in zip([0, *passed], passed, strict=False)) < 600
    assert table(tmp_path).rows < 3100 and not excess(tmp_path) and not problems(tmp_path)
    assert both.db.sql("SELECT count(*) FROM t WHERE abs(i) < 4000 AND rowid <> abs(i)").fetchall() == [(0,)]


@pytest.mark.slow
def test_rowids_that_were_read_earlier_still_name_their_rows(both, tmp_path):
    for first in range(0, 3000, 500):  # the table is compacted more than once on the way
        both.execute(f"DELETE FROM t WHERE rowid BETWEEN {first} AND {first + 499} AND rowid % 9 > 0")
        both.check(EVERYTHING)
    assert table(tmp_path).rows < 2000


@pytest.mark.parametrize(
    "change", ["ALTER TABLE t ADD more INT", "ALTER TABLE t DROP list", "VACUUM", "TRUNCATE t"]
)
def test_a_change_of_the_whole_table_drops_its_copy(both, tmp_path, change):
    nearly_due(both)
    assert table(tmp_path).record.compaction
    both.execute(change)
    assert not table(tmp_path).record.compaction and not excess(tmp_path)
    both.check("FROM t")


def test_a_step_is_no_conflict_for_a_transaction_that_has_read(both, tmp_path):
    nearly_due(both)
    both.execute("BEGIN; SELECT count(*) FROM t")
    database = open_database(tmp_path)
    while database.snapshot().manifest.wasteful_table():
        with database.begin() as transaction:
            transaction.compact("t")
    both.execute("DELETE FROM t WHERE rowid = 2000; COMMIT")
    both.check(EVERYTHING)


def test_a_damaged_table_fails_no_write_to_another(both, tmp_path):
    nearly_due(both)
    (tmp_path / table(tmp_path).record.columns[1].first_file).unlink()
    oncedb.connect(tmp_path).sql("CREATE TABLE other AS SELECT 1")
    assert not table(tmp_path).record.compaction


@pytest.mark.parametrize("obstacle", ["damage", "no room"])
def test_a_table_that_cannot_be_compacted_holds_up_no_other(both, tmp_path, monkeypatch, obstacle):
    if obstacle == "damage":
        (tmp_path / table(tmp_path).record.columns[1].first_file).unlink()
    else:
        monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=10_000))
    db = oncedb.connect(tmp_path)
    db.sql("DELETE FROM t WHERE i % 2 = 0")
    db.sql("CREATE TABLE u AS FROM range(500) r(i); DELETE FROM u WHERE i % 2 = 0")
    assert table(tmp_path).deleted and not open_database(tmp_path).snapshot().table("u").deleted


@pytest.mark.parametrize("name", ["TABLE t", "TEMP TABLE t"])
def test_in_memory(db, name):
    db.sql(f"CREATE {name} AS {ROWS.format(0, 500)}; DELETE FROM t WHERE i % 2 = 0")
    assert db.sql("SELECT count(*), sum(rowid - i) FROM t").fetchall() == [(250, 0)]
    assert (
        "rowid"
        in str(db.sql("EXPLAIN (ANALYZE, FORMAT program) SELECT sum(rowid) FROM t")).partition("assumes")[2]
    )

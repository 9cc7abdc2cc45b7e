"""Large SQL works, and SQL past the stated limits is refused by name."""

import pytest

import oncedb
from oncedb.sql import limits

TABLE = "CREATE TABLE t AS SELECT i AS a, i % 10 AS b, 's' || i AS s FROM range(3000) r(i)"


def repeated(around, separator, item, count):
    return around.format(separator.join(item.format(i=i, j=i + 1) for i in range(count)))


def sizes(large):
    return pytest.mark.parametrize("count", [150, pytest.param(large, marks=pytest.mark.slow)])


@pytest.fixture
def db(db):
    db.sql(TABLE)
    return db


@sizes(100_000)
def test_long_lists_of_values(db, count):
    sql = repeated("SELECT count(*) FROM t WHERE s IN ({})", ",", "'s{j}1'", count)
    assert db.sql(sql).fetchall() == [(min(count, 299),)]
    sql = repeated("SELECT count(*), sum(x) FROM (VALUES {}) v(x)", ",", "({i})", count)
    assert db.sql(sql).fetchall() == [(count, sum(range(count)))]


def test_many_parameters_give_each_run_its_own_answer(db):
    among = repeated("SELECT sum(a) FROM t WHERE a IN ({})", ",", "?", 150)
    rows = repeated("SELECT sum(x) FROM (VALUES {}) v(x)", ",", "(?)", 150)
    for start in (0, 7, 0):
        values = [None, *range(start, start + 149)]
        assert db.sql(among, values).fetchall() == db.sql(rows, values).fetchall() == [(sum(values[1:]),)]
    assert db.sql(among.replace(" IN", " NOT IN"), values).fetchall() == [(None,)]


@sizes(1000)
@pytest.mark.parametrize(
    ("around", "separator", "item", "answer"),
    [
        ("SELECT count(*) FROM t WHERE {}", " OR ", "(a = {i} AND b > 4)", lambda n: n // 2),
        ("SELECT count(*) FROM t WHERE {}", " AND ", "a + 0 <> {i}", lambda n: 3000 - n),
        ("SELECT count(CASE {} END) FROM t", " ", "WHEN a = {i} THEN b", lambda n: n),
        ("SELECT {} FROM t WHERE a = 2", ", ", "a + {j}", lambda n: n + 2),
        ("SELECT {} FROM t WHERE a = 2", " + ", "a", lambda n: 2 * n),
        ("SELECT count(*) FROM ({})", " UNION ", "SELECT {i} // 2", lambda n: n // 2),
        ("SELECT count(*) FROM ({})", " UNION ALL ", "SELECT s FROM t WHERE a = {i}", lambda n: n),
    ],
    ids=["or", "and", "case", "columns", "plus", "union", "tables"],
)
def test_long_chains(db, count, around, separator, item, answer):
    [row] = db.sql(repeated(around, separator, item, count)).fetchall()
    assert row[-1] == answer(count)


@sizes(1000)
def test_chained_ctes(db, count):
    around = f"WITH c0 AS (FROM t), {{}} SELECT count(*), min(b) FROM c{count}"
    sql = repeated(around, ",", "c{j} AS (SELECT a, b + 1 AS b FROM c{i} WHERE a <> {i})", count)
    assert db.sql(sql).fetchall() == [(3000 - count, count)]


def test_nested_calls_that_look_like_types(db):
    sql = "SELECT " + "date(" * 60 + "'2020-01-02'" + ")" * 60 + "::TEXT, DECIMAL(3, 1) '1.25'::TEXT"
    assert db.sql(sql).fetchall() == [("2020-01-02", "1.3")]


@pytest.mark.parametrize(
    ("limit", "around", "separator", "item", "message"),
    [
        ("MOST_ITEMS", "SELECT 1 WHERE {}", " OR ", "{i} = 1", "terms of OR"),
        ("MOST_ITEMS", "SELECT 1 WHERE {}", " AND ", "{i} = 1", "terms of AND"),
        ("MOST_ITEMS", "{}", " UNION ", "SELECT {i}", "branches"),
        ("MOST_ITEMS", "SELECT CASE {} END", " ", "WHEN false THEN {i}", "expressions in one list"),
        ("MOST_ITEMS", "SELECT {}", ", ", "{i} x{i}", "expressions in one list"),
        ("MOST_ITEMS", "SELECT 1 IN ({})", ", ", "1 + {i}", "expressions in one list"),
        ("MOST_CTES", "WITH {} SELECT 1", ", ", "c{i} AS (SELECT 1)", "CTEs"),
        ("MOST_TABLES", "DESCRIBE SELECT 1 FROM {}", ", ", "t t{i}", "tables in one FROM"),
    ],
)
def test_each_limit_is_exact(db, monkeypatch, limit, around, separator, item, message):
    monkeypatch.setattr(limits, limit, 100)
    db.sql(repeated(around, separator, item, 100))
    with pytest.raises(oncedb.UnsupportedError, match=f"limit of 100 {message}"):
        db.sql(repeated(around, separator, item, 101))


def test_length(db, monkeypatch):
    with pytest.raises(oncedb.UnsupportedError, match="100,000,000 characters"):
        db.sql(" " * 100_000_001)
    monkeypatch.setattr(limits, "MOST_TOKENS", 100)
    assert db.sql(f"SELECT len('{'a, ' * 100}') -- {'b, ' * 100}").fetchall() == [(300,)]
    with pytest.raises(oncedb.UnsupportedError, match="100 words, values and symbols"):
        db.sql(repeated("VALUES ({})", ",", "1", 50))


@pytest.mark.parametrize(
    ("before", "after", "count"),
    [
        ("(", ")", 201),
        ("[", "]", 201),
        ("CASE WHEN true THEN ", " END", 201),
        ("", "::INT", 1501),
        ("NOT ", "", 9000),
    ],
)
def test_nesting(db, before, after, count):
    with pytest.raises(oncedb.UnsupportedError, match="nested too deeply"):
        db.sql(f"SELECT {before * count}a{after * count} FROM t")
    assert db.sql(f"SELECT {before * 200}1{after * 200} IS NULL").fetchall() == [(False,)]


@pytest.mark.parametrize(
    "before", ["", "# a comment ends at a carriage return too\r", " " * 1_000_000], ids=len
)
def test_promql(db, before):
    with pytest.raises(oncedb.UnsupportedError, match="the query has more than"):
        db.promql(before + "(" * 200_000 + "m" + ")" * 200_000, time=0)

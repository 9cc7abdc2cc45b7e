import datetime
import sys
import time
from decimal import Decimal
from pathlib import Path

import pytest

import oncedb

LINES = (Path(__file__).parent / "analytical_queries.sql").read_text().splitlines()


@pytest.mark.parametrize("sql", [line for line in LINES if line and not line.startswith("--")])
def test_query_agrees_with_duckdb(tables, sql):
    tables.check(sql)
    assert tables.db.sql(sql).columns == [column[0] for column in tables.duck.description]


def test_what_sqlglot_alone_cannot_parse(db):
    assert db.sql("SELECT 5!, 'a' !~ 'b', 'a' !~~ 'a', 1 != 2").fetchall() == [(120, True, False, True)]
    assert db.sql("SELECT ROW(0, 0) < ANY(SELECT 1, 0)").fetchall() == [(True,)]
    assert db.sql("SELECT x'41ff', map FROM (SELECT 1 AS map)").fetchall() == [(b"A\xff", 1)]


@pytest.mark.slow
def test_a_chain_of_64_joins_leaves_the_recursion_limit_as_it_was(db):
    limit = sys.getrecursionlimit()
    db.sql("CREATE TABLE t AS SELECT range AS a, (range + 1) % 10 AS b FROM range(10)")
    joins = "".join(f" JOIN t t{k} ON t{k}.a = t{k - 1}.b" for k in range(1, 64))
    assert db.sql(f"SELECT t63.a FROM t t0{joins} WHERE t0.a = 0").fetchall() == [(3,)]
    assert sys.getrecursionlimit() == limit


def test_summarize_has_exact_quartiles(db):
    [row] = db.sql("SELECT q25, q50, q75, std FROM (SUMMARIZE SELECT range::DOUBLE FROM range(1, 4))")
    assert row == ("1.5", "2.0", "2.5", "1.0")


def test_the_clock_is_read_once_for_each_run(db):
    db.sql("CREATE VIEW clock AS SELECT now() AS t")
    sql = "SELECT count(DISTINCT now()), bool_and(t = current_timestamp), max(now()) FROM clock, range(5000)"
    moments = []
    for _ in range(3):
        before = datetime.datetime.now(datetime.UTC)
        [(distinct, same, moment)] = db.sql(sql)
        assert (distinct, same) == (1, True) and before <= moment <= datetime.datetime.now(datetime.UTC)
        moments.append(moment)
    assert len(set(moments)) == 3


def test_a_repeated_query_sees_the_date_change(db, monkeypatch):
    for day in (1, 2):
        monkeypatch.setattr(time, "time_ns", lambda day=day: (day * 86_400 + 60) * 10**9)
        assert db.sql("SELECT current_date, localtime FROM (VALUES (today()))").fetchall() == [
            (datetime.date(1970, 1, 1 + day), datetime.time(0, 1))
        ]


def test_named_and_list_parameters(tables):
    values = {"low": Decimal("0.5"), "day": datetime.date(2020, 1, 31)}
    tables.check('SELECT year FROM t WHERE "My Col" > $low AND d >= $day AND a > $low', values)
    for years in ([1, 3], [2], []):
        tables.check("SELECT year FROM t WHERE year IN ?", [years])
        tables.check("SELECT year FROM t WHERE year = ANY($1) OR a IN (SELECT unnest($1))", [years])
    tables.check("SELECT x, ntile(?) OVER (ORDER BY x) FROM unnest(?) u(x)", [2, ["b", "a", None]])


def test_a_negative_limit_from_a_subquery_is_an_error(db):
    with pytest.raises(oncedb.Error, match="-1"):
        db.sql("FROM range(3) LIMIT (SELECT -1)")

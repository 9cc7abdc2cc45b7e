"""A plan that serves another text gives what that text's own plan would: names, types, rows and errors."""

import random
import re
from pathlib import Path

import pytest

from other_literals import (
    LITERAL,
    counting_plans,
    far,
    nearby,
    outcome,
    outcome_of_its_own_plan,
    with_other_literals,
)

FILES = [Path(__file__).parent / name for name in ("queries.sql", "analytical_queries.sql")]
ENDLESS_OR_RANDOM = re.compile("^--|recursive|random|range|generate_series|sample", re.IGNORECASE)
LINES = [line for file in FILES for line in file.read_text().splitlines() if LITERAL.search(line)]
SETS = "GROUP BY GROUPING SETS ((a), (a, a + 1))"
QUERIES = [line for line in LINES if not ENDLESS_OR_RANDOM.search(line)]


@pytest.mark.parametrize("part", [0, *(pytest.param(part, marks=pytest.mark.slow) for part in range(1, 6))])
def test_a_reused_plan_gives_what_a_new_one_would(tables, part):
    rng, reused = random.Random(part), 0
    with counting_plans() as planned:
        for query in QUERIES[part::6]:
            for other in (None, nearby, nearby, far, nearby, far, far):
                sql, before = with_other_literals(query, rng, other) if other else query, len(planned)
                found = outcome(tables.db, sql)
                if len(planned) == before:
                    reused += 1
                    assert found == outcome_of_its_own_plan(tables.db, sql), sql
    assert reused >= len(QUERIES[part::6])


@pytest.mark.parametrize(
    "template, fillings",
    [
        ("SELECT count(*) FROM t WHERE b > {}", ["80", "18.5", "15.71428571428572", "1e1", "0"]),
        ('SELECT count(*) FROM t WHERE "My Col" <= {}', ["2", "1.5", "1.49999999", "2.251"]),
        ("SELECT a + {0}, sum(b * {0}), max(s || '{0}') FROM t GROUP BY a + {0}", ["1", "7", "70"]),
        ("SELECT s, s IN ({}) FROM t", ["'x', 'it''s'", "'xy', ''"]),
        ("SELECT year FROM t WHERE s LIKE {}", ["'x%'", "'%y'", "'_'", "'%'", "'Z%'"]),
        ("FROM t WHERE d < DATE '{}' + INTERVAL 1 MONTH", ["2020-01-01", "2021-02-01", "1999-12-31"]),
        ("FROM t WHERE a < (SELECT {} * max(a) FROM u)", ["0.5", "0.2", "9.9"]),
        ("SELECT c FROM u JOIN t ON u.a < t.a WHERE s <> {} AND now() > DATE '2001-01-01'", ["'xy'", "'x'"]),
    ],
)
def test_texts_that_differ_in_their_literals_have_one_plan(tables, template, fillings):
    with counting_plans() as planned:
        for sql in map(template.format, fillings):
            tables.check(sql)
            assert tables.db.sql(sql).columns == [column[0] for column in tables.duck.description]
    assert len(planned) == 1


def test_in_lists_of_other_lengths_share_a_plan(tables):
    with counting_plans() as planned:
        for length in (2, 3, 1, 8, 5, 7):
            tables.check(
                f"SELECT year FROM t WHERE year IN ({', '.join(map(str, range(length, 2 * length)))})"
            )
    assert len(planned) == 2


@pytest.mark.parametrize(
    "template, fillings",
    [
        ("SELECT year FROM t ORDER BY year LIMIT {}", ["1", "3", "0"]),
        ("SELECT -year, year FROM t ORDER BY {}", ["1", "2"]),
        ("SELECT year FROM t WHERE 1 = {}", ["1", "2", "1"]),
        ("SELECT round(2.345, {0}), quantile_disc(year, 0.{0}) FROM t", ["1", "9"]),
        ("SELECT sum(a + 1), sum(a + {}) FROM t", ["1", "2", "1"]),
        ('SELECT a + {}, year AS "(a + 1)" FROM t ORDER BY "(a + 1)"', ["2", "3"]),
        (f"SELECT a, count(*) FILTER (WHERE a + {{}} > 0) OVER () AS n FROM t {SETS}", ["2", "1"]),
        ("FROM (SELECT a + {} FROM t)", ["1", "2"]),
        ("SELECT year * {} FROM t", ["2", "3000000000", "2.5", "NULL", "1e0"]),
    ],
)
def test_a_plan_that_relied_on_a_value_serves_no_other(tables, template, fillings):
    for sql in map(template.format, fillings):
        tables.check(sql)
        assert tables.db.sql(sql).columns == [column[0] for column in tables.duck.description]


def test_an_error_points_into_the_text_that_was_sent(tables):
    template = "SELECT year FROM t WHERE s <> '{}' AND d = DATE '{}'"
    tables.check(template.format("x", "2020-01-31"))
    sql = template.format("a longer text", "2020-01-32")
    assert outcome(tables.db, sql) == outcome_of_its_own_plan(tables.db, sql)
    assert "2020-01-32" in outcome(tables.db, sql)[1]


def test_a_batch_is_planned_once_for_its_shapes(tables):
    templates = (
        "SELECT sum(a), {0} FROM t WHERE b > {0}",
        "SELECT s, max(a * {0}) FROM t WHERE b > {0} GROUP BY s",
    )
    with counting_plans() as planned:
        for value in (5, 15, 25):
            before, queries = len(planned), [template.format(value) for template in templates]
            for sql, result in zip(queries, tables.db.batch(queries), strict=True):
                assert sorted(result.fetchall(), key=repr) == sorted(
                    tables.duck.execute(sql).fetchall(), key=repr
                )
                assert result.columns == [column[0] for column in tables.duck.description]
            assert (len(planned) > before) == (value == 5)


def test_a_key_of_grouping_sets_within_a_subquery(tables):
    for sql in (f"SELECT a, (SELECT 1 WHERE a + {n} > 0) AS x FROM t {SETS}" for n in (2, 1)):
        assert outcome(tables.db, sql) == outcome_of_its_own_plan(tables.db, sql)


def test_a_volatile_key_that_comes_to_equal_an_item_is_that_item(db):
    for factor in (50, 100):
        rows = db.sql(f"SELECT floor(random() * 100) AS r FROM range(40) ORDER BY floor(random() * {factor})")
        assert (rows.fetchall() == sorted(rows.fetchall())) == (factor == 100)

"""Each rule on a query where it fires and one where it must not. Both give DuckDB's rows, rule on or off."""

import pytest
from plan_interpreter import run
from small_shop import SHOP, Shop, shape

from oncedb.errors import InvalidInputError, OutOfRangeError
from oncedb.optimizer import OPTIONAL_RULES, optimize
from oncedb.plan.display import show_plan

CO = "customer c JOIN orders o ON o.p = c.id"
C_LEFT_O = "customer c LEFT JOIN orders o ON o.p = c.id"
TOTALS = "WITH t AS (SELECT p, sum(y) AS s FROM item GROUP BY p)"
REACHED = "WITH RECURSIVE r(n) AS (SELECT p FROM item UNION SELECT {}) SELECT n FROM r"
EACH = "SELECT c.id FROM customer c WHERE"
PAIRS = "WITH t AS (SELECT a.id FROM item a JOIN item b ON {}) FROM t UNION SELECT min(id) FROM t"
ALIKE = "orders o JOIN item i ON o.x = i.x"
LEADERS = "SELECT * FROM item QUALIFY rank() OVER"
SHIFTED = "sum({0} + 1), sum({0} - 2), sum({0} + 3), sum({0} + 4), sum({0} + 5)"

FIRES = [
    ("inline_shared", f"{TOTALS} SELECT * FROM t"),
    (
        "inline_shared",
        "WITH t AS (SELECT * FROM item WHERE x > 0) SELECT a.id FROM t a JOIN t b ON a.p = b.id",
    ),
    ("inline_shared", PAIRS.format("a.x = b.x")),
    ("fold_constants", f"{EACH} x < 1 + 1"),
    ("simplify", f"{EACH} NOT (x < 2 OR y = 1)"),
    (
        "factor_or",
        "SELECT c.id FROM customer c, orders o WHERE (o.p = c.id AND c.x = 1) OR (o.p = c.id AND o.y = 2)",
    ),
    ("or_to_in", f"{EACH} x = 1 OR y > 2 OR x IN (2, NULL)"),
    ("narrow_comparison", f"{EACH} x::BIGINT < 2::BIGINT"),
    ("remove_sorts", "SELECT sum(x) FROM (SELECT x FROM item ORDER BY y)"),
    ("pull_correlation", f"{EACH} EXISTS (SELECT 1 FROM orders o WHERE o.p = c.id AND o.x <> c.x LIMIT 1)"),
    ("pull_correlation", "SELECT id, (SELECT count(*) + c.y FROM orders o WHERE o.p = c.id) FROM customer c"),
    (
        "pull_correlation",
        "SELECT (SELECT count(*) FROM note o WHERE o.p = c.id HAVING count(*) < 2) FROM customer c",
    ),
    ("pull_correlation", "SELECT (SELECT coalesce(c.x, 7) FROM region r WHERE r.id = c.p) FROM customer c"),
    ("pull_correlation", f"{EACH} EXISTS (SELECT 1 FROM orders o WHERE o.y = c.y + 1 AND 6 // o.y > 2)"),
    ("unnest", "SELECT id, (SELECT count(*) FROM orders o WHERE o.x < c.x OR c.x IS NULL) FROM customer c"),
    ("unnest", f"{EACH} c.y IN (SELECT x FROM note WHERE p = c.id UNION ALL SELECT c.x)"),
    ("single_to_left", "SELECT (SELECT x FROM customer c WHERE c.id = o.p) FROM orders o"),
    ("fold_mark_tests", f"{EACH} x IN (SELECT x FROM note) OR y = 1"),
    ("fold_mark_tests", f"{EACH} id NOT IN (SELECT y FROM note)"),
    ("push_filters", f"SELECT c.id FROM {CO} WHERE o.x = 1"),
    ("mark_to_semi", f"{EACH} x IN (SELECT x FROM note)"),
    ("mark_to_semi", f"{EACH} NOT EXISTS (SELECT 1 FROM note n WHERE n.x = c.x)"),
    ("left_to_anti", f"SELECT c.id, o.x FROM {C_LEFT_O} WHERE o.p IS NULL"),
    ("left_to_anti", f"SELECT c.id, o.x FROM {C_LEFT_O} AND o.x > c.x WHERE o.id IS NULL AND c.y > 0"),
    ("hoist_filter", "SELECT sum(x) FILTER (y > 1 AND p > 1), count(*) FILTER (p > 1) FROM item"),
    ("hoist_filter", "SELECT sum(x) FILTER (y > 99), count(*) FILTER (y > 99) FROM item"),
    ("outer_to_inner", f"SELECT c.id FROM {C_LEFT_O} WHERE o.x > 1 OR o.y > 1"),
    ("outer_to_inner", f"SELECT c.id FROM {C_LEFT_O} JOIN item i ON i.p = o.id"),
    ("outer_to_inner", "SELECT c.id, o.id FROM customer c FULL JOIN orders o ON o.p = c.id WHERE o.y > 0"),
    ("derive_from_equalities", f"SELECT c.id FROM {C_LEFT_O} WHERE c.id < 3"),
    ("derive_from_or", f"SELECT c.id FROM {CO} WHERE (c.x = 1 AND o.y = 2) OR (c.x = 2 AND o.y < 2)"),
    ("filter_shared", f"{TOTALS} SELECT * FROM t a, t b WHERE a.p = 1 AND b.p > 3"),
    (
        "remove_empty",
        "SELECT * FROM (SELECT id, 1 AS k FROM item UNION ALL SELECT id, 2 FROM note) WHERE k = 2",
    ),
    ("order_joins", f"SELECT c.id FROM {CO}"),
    ("aggregate_early", f"SELECT c.id, c.x, count(o.x), count(*), sum(o.y) FROM {C_LEFT_O} GROUP BY ALL"),
    ("aggregate_early", f"SELECT c.id, sum(coalesce(o.x, 5)) FROM {CO} GROUP BY ALL"),
    ("lower_distinct", "SELECT p, count(DISTINCT x), count(*), min(y), sum(y) FROM item GROUP BY p"),
    ("lower_distinct", "SELECT p, count(DISTINCT x), sum(DISTINCT y), count(x) FROM item GROUP BY p"),
    ("lower_distinct", "SELECT count(DISTINCT x) FILTER (y > 1), count(DISTINCT x), count(*) FROM item"),
    ("lower_distinct", "SELECT count(DISTINCT x), count(*) FROM item WHERE y > 9"),
    ("push_limits", "SELECT * FROM (SELECT id + 1 FROM (SELECT * FROM item ORDER BY id)) LIMIT 3"),
    ("probe_with_rounds", REACHED.format("i.p FROM item i JOIN (SELECT max(n) AS n FROM r) ON i.id = n")),
    ("roll_up", "SELECT p, x, count(*), count(y), sum(y), min(y) FROM item GROUP BY CUBE (p, x)"),
    ("roll_up", "SELECT p, count(*), sum(y) FILTER (x > 1) FROM item WHERE x > 99 GROUP BY ROLLUP (p)"),
    ("count_early", f"SELECT o.y, count(*), count(i.y), sum(i.y), max(o.x) FROM {ALIKE} GROUP BY o.y"),
    (
        "count_early",
        f"SELECT count(i.y), sum(o.y) FILTER (i.y > 1) FROM {ALIKE.replace('JOIN', 'LEFT JOIN')}",
    ),
    ("keep_leaders", f"{LEADERS} (PARTITION BY x, y > 1 ORDER BY y DESC, id) = 1"),
    ("keep_leaders", f"{LEADERS} (ORDER BY x + y) < 2"),
    ("count_early", f"SELECT sum(i.y::DOUBLE) FROM {ALIKE}"),
    ("drop_derived_keys", "SELECT 1, p, x, p - x, y + 2, count(*) FROM item GROUP BY ALL"),
    ("factor_sums", f"SELECT p, {SHIFTED.format('x')}, sum(x), sum(x + y) FROM item GROUP BY p"),
    ("factor_sums", f"SELECT {SHIFTED.format('(x * y)')} FROM item WHERE x > 99"),
    ("prune_columns", "SELECT p FROM (SELECT p, sum(x) FROM item GROUP BY p)"),
]

NEVER_FIRES = [
    ("inline_shared", f"{TOTALS} SELECT * FROM t a JOIN t b ON a.s = b.s"),
    (
        "inline_shared",
        "WITH t AS (SELECT id, random() AS r FROM item) SELECT a.id FROM t a JOIN t b USING (id, r)",
    ),
    ("inline_shared", PAIRS.format("a.id = b.id")),
    ("fold_constants", f"{EACH} CASE WHEN y > 9 THEN 1 // 0 ELSE 1 END = 1"),
    ("fold_constants", f"{EACH} random() < 2"),
    ("simplify", f"{EACH} x = x"),
    ("factor_or", f"{EACH} CASE WHEN (y > 0 AND 6 // y > 1) OR (y > 2 AND 6 // y > 1) THEN true END"),
    ("or_to_in", f"{EACH} x = 1 OR y = 1"),
    ("narrow_comparison", f"{EACH} x < 5000000000"),
    ("remove_sorts", "SELECT sum(x) FROM (SELECT x FROM item ORDER BY y, id LIMIT 3)"),
    ("remove_sorts", "SELECT id + 1 FROM (SELECT * FROM item ORDER BY y) WHERE x > 0"),
    ("pull_correlation", "SELECT (SELECT sum(6 // o.y) FROM orders o WHERE o.y = c.y + 1) FROM customer c"),
    ("pull_correlation", "SELECT (SELECT sum(o.y) FROM orders o WHERE o.y < c.y) FROM customer c"),
    ("unnest", f"{EACH} x IN (SELECT x FROM note)"),
    ("single_to_left", "SELECT (SELECT x FROM note n WHERE n.id = c.id + 50) FROM customer c"),
    ("fold_mark_tests", f"{EACH} id NOT IN (SELECT x FROM note)"),
    ("fold_mark_tests", "SELECT x IN (SELECT y FROM note) FROM customer"),
    ("push_filters", "SELECT * FROM (SELECT * FROM item ORDER BY id LIMIT 4) WHERE y > 1"),
    ("push_filters", f"SELECT c.id FROM {C_LEFT_O} AND c.x = 1 WHERE o.x IS NULL"),
    ("push_filters", "SELECT o.id FROM region r JOIN orders o ON o.y = r.id + 1 WHERE 6 // o.y > 2"),
    ("push_filters", "SELECT count(*) FROM item HAVING random() > 2"),
    ("mark_to_semi", f"{EACH} id NOT IN (SELECT x FROM note)"),
    ("mark_to_semi", f"{EACH} x IN (SELECT x FROM note) OR y = 1"),
    ("left_to_anti", f"SELECT c.id FROM {C_LEFT_O} WHERE o.x IS NULL"),
    ("left_to_anti", f"SELECT c.id FROM {C_LEFT_O} WHERE o.id IS NULL OR o.x = 1"),
    ("hoist_filter", "SELECT p, sum(x) FILTER (y > 1) FROM item GROUP BY p"),
    ("hoist_filter", "SELECT sum(x) FILTER (y > 1), count(*) FROM item"),
    ("outer_to_inner", f"SELECT c.id FROM {C_LEFT_O} WHERE coalesce(o.x, 2) > 1"),
    ("outer_to_inner", f"SELECT c.id FROM {C_LEFT_O} WHERE o.x > 1 OR c.y > 1"),
    ("derive_from_equalities", "SELECT c.id FROM customer c JOIN orders o ON o.p < c.id WHERE o.p = 2"),
    ("derive_from_or", f"SELECT c.id FROM {CO} WHERE c.x = 1 OR o.y = 2"),
    ("filter_shared", f"{TOTALS} SELECT * FROM t a, t b WHERE a.p = 1"),
    ("remove_empty", f"{EACH} y IS NULL"),
    ("order_joins", "SELECT c.id FROM customer c FULL JOIN orders o ON o.p = c.id"),
    ("aggregate_early", f"SELECT c.x, count(o.x) FROM {C_LEFT_O} GROUP BY ALL"),
    ("aggregate_early", f"SELECT c.id, sum(coalesce(o.x, 5)) FROM {C_LEFT_O} GROUP BY ALL"),
    ("aggregate_early", f"SELECT c.id, sum(o.x) FROM {CO} WHERE c.x = 1 GROUP BY ALL"),
    ("aggregate_early", "SELECT n.id, sum(o.x) FROM note n JOIN orders o ON o.p = n.id GROUP BY ALL"),
    ("lower_distinct", "SELECT p, count(x) FROM item GROUP BY p"),
    ("push_limits", "SELECT * FROM (SELECT * FROM item ORDER BY id) WHERE y > 0 LIMIT 3"),
    ("probe_with_rounds", REACHED.format("a.n FROM r a JOIN r b ON a.n = b.n")),
    ("roll_up", "SELECT p, x, sum(y) FROM item GROUP BY GROUPING SETS (p, x)"),
    ("roll_up", "SELECT p, count(DISTINCT y) FROM item GROUP BY ROLLUP (p)"),
    ("count_early", f"SELECT sum(o.id + i.id) FROM {ALIKE}"),
    ("count_early", f"SELECT count(*) FROM {CO}"),
    ("keep_leaders", f"{LEADERS} (PARTITION BY y ORDER BY x NULLS FIRST) = 1"),
    ("keep_leaders", f"{LEADERS} (PARTITION BY x ORDER BY y) = 2"),
    ("drop_derived_keys", "SELECT 1, 'a', count(*) FROM item WHERE x > 99 GROUP BY 1, 2"),
    ("drop_derived_keys", "SELECT p, p + x, count(*) FROM item GROUP BY ALL"),
    ("drop_derived_keys", "SELECT x, 10 // nullif(x, 0) FROM item GROUP BY ALL"),
    ("factor_sums", f"SELECT {SHIFTED.format('x::DOUBLE')} FROM item"),
    (
        "factor_sums",
        "SELECT "
        + ", ".join(f"sum(DATE '2020-01-01' + x - DATE '2020-01-0{n}')" for n in "12345")
        + " FROM item",
    ),
    ("prune_columns", "SELECT * FROM item"),
]


@pytest.mark.parametrize(("rule", "sql"), FIRES)
def test_fires(rule, sql):
    assert rule in SHOP.check(sql)
    assert (rule in SHOP.check(sql, [rule])) == (rule not in OPTIONAL_RULES)


@pytest.mark.parametrize(("rule", "sql"), NEVER_FIRES)
def test_never_fires(rule, sql):
    assert rule not in SHOP.check(sql)


def test_every_rule_has_both_cases():
    """But for two that work on links and on structs: the interpreter has neither."""
    assert (
        OPTIONAL_RULES - {"group_by_rows", "read_fields", "use_grids"}
        <= dict(FIRES).keys()
        == dict(NEVER_FIRES).keys()
    )


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        # The largest child is the spine, and parents hang off it.
        (
            "SELECT 1 FROM region r, customer c, orders o, item i "
            "WHERE c.p = r.id AND o.p = c.id AND i.p = o.id AND r.x = 1",
            "(i inner (o inner (c inner r?)))",
        ),
        (f"SELECT 1 FROM {CO} WHERE o.x = 1", "(o? inner c)"),
        (
            "SELECT 1 FROM item i JOIN orders o ON i.p = o.id "
            "WHERE o.id IN (SELECT p FROM item GROUP BY p HAVING sum(x) > 5)",
            "(i inner (o semi aggregate[item]?))",
        ),
        (
            f"SELECT 1 FROM {CO} WHERE c.x = 1 AND EXISTS (SELECT 1 FROM item i WHERE i.p = o.id)",
            "((o inner c?) semi i)",
        ),
        (
            "SELECT i.x FROM orders o LEFT JOIN item i ON i.p = o.id "
            "JOIN customer c ON o.p = c.id AND c.x = 1",
            "((o inner c?) left i)",
        ),
        (f"{EACH} EXISTS (SELECT 1 FROM orders o WHERE o.p = c.id AND o.x <> c.x)", "(c semi o)"),
        ("SELECT (SELECT max(x) FROM orders o WHERE o.p = c.id) FROM customer c", "(c left aggregate[o])"),
        (
            "SELECT * FROM (SELECT p, sum(x) AS s FROM item GROUP BY p) WHERE p = 1 AND s > 2",
            "aggregate[item?]?",
        ),
    ],
)
def test_plan_shape(sql, expected):
    assert shape(SHOP.plan(sql)) == expected


def test_without_links_the_smaller_side_is_built():
    assert shape(Shop(linked=False).plan(f"SELECT 1 FROM {CO} WHERE o.x = 1")) == "(c inner o?)"


def test_a_class_is_enforced_once_and_by_the_links_own_columns():
    sql = (
        "SELECT 1 FROM customer c, orders o, note n WHERE o.p = n.p AND n.p = c.id AND c.id = o.p AND c.x = 1"
    )
    text = show_plan(SHOP.plan(sql))
    assert text.count(" = ") == 3
    assert "(o.p = id)" in text or "(n.p = id)" in text


@pytest.mark.parametrize("partner", [lambda k: k - 1, lambda k: 0], ids=["chain", "star"])
@pytest.mark.parametrize("column", ["id", "p"])
def test_64_tables_are_joined_without_a_cross_product(partner, column):
    tables = ", ".join(f"region t{k * 5 % 64}" for k in range(64))
    conditions = " AND ".join(f"t{k}.id = t{partner(k)}.{column}" for k in range(1, 64))
    sql = f"SELECT t0.id FROM {tables} WHERE {conditions}"
    assert show_plan(SHOP.plan(sql)).count("join inner (") == 63


def test_constants_are_evaluated_in_one_batch():
    batches = []

    def evaluate(exprs):
        batches.append(len(exprs))
        return list(map(SHOP.evaluate, exprs))

    optimize(SHOP.bound("SELECT x + 2 * 3 FROM item WHERE y < 1 + 1"), SHOP, evaluate)
    assert batches == [2]


def test_a_failing_constant_leaves_the_others_folded_and_raises_when_run():
    query, _ = SHOP.optimized("SELECT 1 // 0 FROM item WHERE y < 1 + 1")
    assert "y < 2" in show_plan(query.plan)
    with pytest.raises(OutOfRangeError):
        run(query, SHOP)


def test_a_scalar_subquery_still_raises_on_a_second_row():
    query, _ = SHOP.optimized(f"{EACH} (SELECT i.y FROM item i WHERE i.y = c.y) > 0")
    with pytest.raises(InvalidInputError):
        run(query, SHOP)


def test_a_filter_stops_before_inlining_makes_it_huge():
    sql = "SELECT x FROM item"
    for _ in range(12):
        sql = f"SELECT x + x AS x FROM ({sql})"
    sql += " WHERE x > 5000"
    SHOP.check(sql)
    assert len(show_plan(SHOP.plan(sql))) < 10_000

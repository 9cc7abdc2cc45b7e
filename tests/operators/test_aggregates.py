"""Aggregates beyond count, sum, min and max, against DuckDB."""

import pytest

import oncedb

FAMILIES = [
    "var_samp(f), var_pop(i), stddev(m), stddev_pop(f), sem(i), skewness(f), kurtosis(i), kurtosis_pop(f)",
    "corr(i, f), covar_pop(i, f), covar_samp(m, f), regr_slope(i, f), regr_intercept(i, f), regr_r2(i, f)",
    "regr_count(i, f), regr_avgx(i, f), regr_syy(i, f), regr_sxy(i, f), product(n + 1), favg(f), fsum(i)",
    "arg_min(s, id), arg_max(f, id), arg_min(id, s || id), arg_max_null(i, id), bit_and(big), bit_or(i)",
    "median(i), median(m), median(s), median(d), quantile_cont(f, 0.1), quantile(f, -0.2), mode(i)",
    "quantile_cont(i, [0.25, 0.5]), quantile_disc(s, [0, 0.28, 1]), min(i, 3), max(s, 2), bit_xor(i)",
    "median(to_hours(id * 7))::text, median(to_months(id::int) + to_minutes(i))::text",
    "first(s), last(i), first(f ORDER BY k, id), last(s ORDER BY id), any_value(i ORDER BY id), count(*)",
    "list(i), list(s ORDER BY id DESC), string_agg(s), string_agg(s, '; ' ORDER BY f, id)",
    "stddev(DISTINCT i), median(DISTINCT i), bit_xor(DISTINCT i), count(DISTINCT s), sum(i)",
    "list(DISTINCT i ORDER BY i), string_agg(DISTINCT s ORDER BY s DESC), skewness(DISTINCT i)",
    "median(i) FILTER (n = 1), list(i) FILTER (n = 9), last(s) FILTER (n < 2), corr(i, f) FILTER (n > 1)",
    "avg(d)::date, avg(d::timestamp), avg(to_days(i)), percentile_cont(0.3) WITHIN GROUP (ORDER BY f DESC)",
]


@pytest.mark.parametrize("calls", FAMILIES)
def test_by_group_overall_and_of_no_rows(load, calls):
    both = load(200)
    both.check(f"SELECT g, {calls} FROM t GROUP BY g")
    both.check(f"SELECT {calls} FROM t")
    both.check(f"SELECT {calls} FROM t WHERE id + n < 0")


@pytest.mark.parametrize(
    "grouping",
    [
        "ROLLUP (g, s, n + 1)",
        "CUBE (g, s, n + 1) HAVING g > 1 OR s = 'a'",
        "GROUPING SETS ((g, s, n + 1), (g), (g), (), ()) HAVING g IS NULL",
    ],
)
def test_coarser_sets_come_from_finer_ones(load, grouping):
    calls = "grouping(g, s), count(*), avg(m), sum(big), sum(f), max(s) FILTER (n = 1), bit_xor(i)"
    load(200).check(f"SELECT g, s, n + 1, {calls} FROM t GROUP BY {grouping}")


def test_distinct_pairs(load):
    both = load(200)
    expected = both.duck.sql("SELECT corr(DISTINCT i, n), regr_count(DISTINCT i, n) FROM t").fetchall()[0]
    assert both.db.sql("SELECT corr(DISTINCT i, n), regr_count(DISTINCT i, n) FROM t").fetchall() == [
        pytest.approx(expected)
    ]


def test_doubles_are_summed_in_the_order_asked_for(both):
    values = "(VALUES (9007199254740992::double), (1), (1)) v(n)"
    assert both.check(f"SELECT sum(n ORDER BY n)::bigint, fsum(n)::bigint FROM {values}") == [
        (2**53 + 2,) * 2
    ]


def test_variance_keeps_its_precision_far_from_zero(db):
    sql = "SELECT var_pop(1e12 + i % 2), covar_pop(1e12 + i % 2, 1e12 - i % 2) FROM range(200000) r(i)"
    assert db.sql(sql).fetchall() == [pytest.approx((0.25, -0.25), rel=1e-4)]


def test_first_and_last_follow_the_rows_on_any_number_of_threads(db):
    sql = "SELECT i % 3 AS g, first(i), last(i), arg_max(i, i % 1000 * 1000000 - i) FROM range(600000) r(i)"
    assert db.sql(f"{sql} GROUP BY g ORDER BY g").fetchall() == [
        (0, 0, 599997, 999),
        (1, 1, 599998, 1999),
        (2, 2, 599999, 2999),
    ]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("quantile_cont(i, 1.5)", "from -1 to 1"),
        ("quantile_cont(i, NULL)", "NULL"),
        ("quantile_cont(i, f)", "literal"),
        ("quantile_cont(s, 0.5)", "no aggregate function matches"),
        ("string_agg(s, s)", "separator"),
        ("list(DISTINCT i ORDER BY f)", "DISTINCT"),
        ("corr(i)", "no aggregate function matches"),
        ("max(i, 0)", "at least 1"),
        ("kurtosis(1e300 * (id + 1))", "out of range"),
        ("bitstring_agg(i)", "bitstring_agg"),
    ],
)
def test_errors(load, call, message):
    with pytest.raises(oncedb.Error, match=message):
        load(5).db.sql(f"SELECT {call} FROM t").fetchall()


@pytest.mark.parametrize(
    "keys", ["n", "i % 400, n", "i // 3", "'k' || i % 7000", "i % 2 / 3, i < 0", "1 = 1"]
)
def test_quantiles_of_groups_of_every_size(both, keys):
    both.execute("""
        CREATE TABLE t AS SELECT i, nullif(i % 9, 4) // 4 AS n, nullif(i * 7919 % 100003 - 500, 3) AS x,
            CASE WHEN i % 50 = 0 THEN 'nan'::DOUBLE WHEN i % 3 > 0 THEN sin(i) END AS f
        FROM range(120000) r(i)
    """)
    calls = "quantile_disc(x, [0, 0.01, 0.28, 1]), quantile_cont(x, 0.99), quantile(f, -0.9), sum(x)"
    calls += ", median(x) FILTER (i % 5 = 0)"
    both.check(f"SELECT min(i), {calls} FROM t GROUP BY {keys} ORDER BY 1 LIMIT 900")
    alone = "median(x), count(x), count(f) FILTER (i > 50), quantile_disc(f, 0.3) FILTER (i > 50)"
    both.check(f"SELECT {keys}, {alone} FROM t GROUP BY ALL ORDER BY ALL LIMIT 900")
    both.check(f"SELECT {keys}, {alone} FROM t WHERE x > 1e9 GROUP BY {keys}")


def test_many_rows_grouped_by_few_strings_that_repeat(both):
    both.execute("""
        CREATE TABLE p AS SELECT i AS id, nullif(repeat('x', i % 700 % 3) || nullif(i % 700, 0), 'x1') AS s
        FROM range(1000) r(i);
        CREATE TABLE c AS SELECT i * 31 % 1100 AS p, i FROM range(40000) r(i)
    """)
    for _ in range(3):  # until it has a link
        both.check("SELECT s, i % 2, sum(i) FROM c LEFT JOIN p ON p = id GROUP BY ALL")


def test_a_volatile_argument_has_one_value_for_each_row(db):
    calls = []
    db.create_function("drawn", lambda n: calls.append(n) or len(calls), [int], int, side_effects=True)
    sql = "SELECT sum(if(drawn(i) % 2 = 0, 1, NULL)) FROM range(100) r(i)"
    assert db.sql(sql).fetchall() == [(50,)] and len(calls) == 100
    assert db.sql("SELECT min(if(random() < 0.5, 7, NULL)) FROM range(20000)").fetchall() == [(7,)]

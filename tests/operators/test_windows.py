"""Window functions against DuckDB."""

import random

import pytest

import oncedb
from oracle import explain

AGGREGATES = """
    count(*); count(s); sum(i); sum(big); sum(m); sum(f); sum(big::hugeint * 4); avg(i); min(s); max(f)
    min(d); var_samp(f); covar_pop(i, f); bit_xor(i); bit_and(big); bool_or(i > 8); arg_max(s, id)
    median(i); quantile_disc(s, 0.3); quantile_cont(f, 0.25); count(DISTINCT s); sum(DISTINCT i)
    avg(DISTINCT f); list(id ORDER BY id DESC); string_agg(s, '|' ORDER BY id); list(DISTINCT i ORDER BY i)
    median(DISTINCT i); stddev(DISTINCT i)
"""
BY_POSITION = """
    first_value(s); last_value(i); nth_value(f, 2); nth_value(id, n); first_value(i IGNORE NULLS)
    last_value(s IGNORE NULLS); nth_value(i, 3 IGNORE NULLS); list(i); string_agg(s); any_value(i)
"""
# DuckDB's `nth_value(… ORDER BY …)` gives NULL on some runs for a row that exists, so it is asked by list.
WITH_OWN_ORDER = {
    "first_value(s ORDER BY id DESC)": "(list(s ORDER BY id DESC) OVER w)[1]",
    "last_value(i ORDER BY f, id)": "(list(i ORDER BY f, id) OVER w)[-1]",
    "nth_value(id, 2 ORDER BY s, id)": "(list(id ORDER BY s, id) OVER w)[2]",
}
EDGES = ["UNBOUNDED PRECEDING", "{} PRECEDING", "CURRENT ROW", "{} FOLLOWING", "UNBOUNDED FOLLOWING"]


def calls(text):
    return [call.strip() for line in text.strip().splitlines() for call in line.split(";")]


def random_window(rng):
    """An OVER clause and the calls whose answer it settles: those by position need a total order."""
    unit = rng.choice(["ROWS", "RANGE", "GROUPS"])
    key = "id" if rng.random() < 0.25 else rng.choice(["k", "f", "d", "m"])
    order = f"{key} {rng.choice(['ASC', 'DESC'])} NULLS {rng.choice(['FIRST', 'LAST'])}"
    offsets = ["INTERVAL 3 DAY", "INTERVAL 1 MONTH"] if (unit, key) == ("RANGE", "d") else [0, 1, 3, 20, "n"]
    first = rng.randrange(4)
    start, end = (EDGES[at].format(rng.choice(offsets)) for at in (first, rng.randrange(max(first, 1), 5)))
    exclude = rng.choice(["", "", "EXCLUDE CURRENT ROW", "EXCLUDE GROUP", "EXCLUDE TIES"])
    partition = rng.choice(["", "PARTITION BY g", "PARTITION BY s, g"])
    over = (
        f"{partition} ORDER BY {order}{', id' * (unit == 'ROWS')} {unit} BETWEEN {start} AND {end} {exclude}"
    )
    filters = ["", "", " FILTER (n < 3)"]
    choices = [call + rng.choice(filters) for call in calls(AGGREGATES)]
    return over, choices + calls(BY_POSITION) * (unit == "ROWS" or key == "id")


@pytest.mark.parametrize(
    "seed", [*range(3), *(pytest.param(n, marks=pytest.mark.slow) for n in range(3, 36))]
)
def test_random_frames(load, seed):
    rng, both = random.Random(seed), load(150, seed=seed)
    for _ in range(3):
        over, choices = random_window(rng)
        chosen = ", ".join(f"{call} OVER w" for call in rng.sample(choices, 4))
        both.check(f"SELECT id, {chosen} FROM t WINDOW w AS ({over}) ORDER BY id")
    ours, theirs = (
        f"SELECT {', '.join(items)} FROM t WINDOW w AS ({over}) ORDER BY id"
        for items in ([f"{call} OVER w" for call in WITH_OWN_ORDER], WITH_OWN_ORDER.values())
    )
    assert both.db.sql(ours).fetchall() == both.duck.sql(theirs).fetchall(), ours


@pytest.mark.parametrize(
    ("functions", "over"),
    [
        ("rank(); dense_rank(); percent_rank(); cume_dist()", "PARTITION BY g ORDER BY s DESC, i"),
        ("rank(); dense_rank(); percent_rank(); cume_dist(); row_number(); sum(m); mode(i)", ""),
        ("row_number(); ntile(7); ntile(1000); ntile(n + 1); ntile(NULL)", "PARTITION BY f ORDER BY id"),
        ("lag(s); lead(i, 2); lag(s, n, 'none'); lead(f, i, m); lag(d, 0)", "PARTITION BY g ORDER BY id"),
        ("lag(s IGNORE NULLS); lead(i, 2, -1 IGNORE NULLS); lag(f, n IGNORE NULLS)", "ORDER BY id"),
        ("median(m); quantile_disc(d, 0.9); count(DISTINCT i); list(id ORDER BY s, id)", "PARTITION BY g"),
        ("sum(i); max(s); count(DISTINCT i); stddev(f); median(d)", "PARTITION BY g ORDER BY k"),
        ("median(DISTINCT i); quantile_disc(DISTINCT s, 0.7)", "PARTITION BY g ORDER BY id ROWS 5 PRECEDING"),
        ("row_number(ORDER BY f, id); rank(ORDER BY i); lag(s ORDER BY id DESC)", "PARTITION BY g"),
        (
            "rank(ORDER BY i); cume_dist(ORDER BY i); percent_rank(ORDER BY s); ntile(3 ORDER BY f, id)\n"
            "row_number(ORDER BY f, id); lead(s ORDER BY f, id); lag(i, 2, 0 ORDER BY id DESC)",
            "PARTITION BY g ORDER BY id ROWS BETWEEN 4 PRECEDING AND 6 FOLLOWING",
        ),
    ],
)
def test_functions(load, functions, over):
    chosen = ", ".join(f"{call} OVER ({over})" for call in calls(functions))
    load(200).check(f"SELECT id, {chosen} FROM t ORDER BY id")


@pytest.mark.parametrize("rows", [0, 1])
def test_every_call_on_next_to_no_rows(load, rows):
    both = load(rows)
    chosen = [*calls(AGGREGATES)[::2], *WITH_OWN_ORDER, "lag(s)", "mode(s)", "rank()"]
    for over in ("PARTITION BY g", "ORDER BY id ROWS BETWEEN 1 FOLLOWING AND 2 FOLLOWING"):
        both.check(f"SELECT {', '.join(f'{call} OVER ({over})' for call in chosen)} FROM t")


def test_the_mode_of_a_moving_frame_is_a_most_frequent_value(load):
    sql = "SELECT mode(i) OVER w, list(i) OVER w FROM t WINDOW w AS (ORDER BY id ROWS 9 PRECEDING)"
    for mode, frame in load(300).db.sql(sql).fetchall():
        counts = {value: frame.count(value) for value in frame if value is not None}
        assert counts.get(mode) == max(counts.values(), default=None)


def test_wide_frames_on_many_rows(both):
    """Walking these frames would take 10^10 steps. The answers have closed forms."""
    rows, half = 200_000, 50_000
    sql = f"""
        SELECT count(*) FILTER (
            total = (low + high) * size // 2 AND real = total AND least = low AND middle = (low + high) / 2
            AND kinds = high // 2 - low // 2 + 1 AND size = high - low + 1)
        FROM (
            SELECT greatest(i - {half}, 0) AS low, least(i + {half}, {rows - 1}) AS high,
                count(*) OVER w AS size, sum(i) OVER w AS total, sum(i::double) OVER w AS real,
                min(i) OVER w AS least, median(i) OVER w AS middle, count(DISTINCT i // 2) OVER w AS kinds
            FROM range({rows}) r(i)
            WINDOW w AS (ORDER BY i DESC RANGE BETWEEN {half} PRECEDING AND {half} FOLLOWING))"""
    assert both.db.sql(sql).fetchall() == [(rows,)]


def test_a_limit_spares_numbering_every_row(db):
    sql = "SELECT i, row_number() OVER () FROM range(10, 2000000000) r(i) LIMIT 2 OFFSET 1"
    db.sql("SET memory_limit = '64MB'")
    assert db.sql(sql).fetchall() == [(11, 2), (12, 3)]


def test_a_filter_goes_below_a_window_only_on_its_partition_key(load):
    both = load(100)
    sql = "SELECT * FROM (SELECT id, g, i, sum(i) OVER (PARTITION BY g) FROM t) WHERE g = 2 AND i > 3"
    both.check(sql)
    above, below = explain(both.db, sql).split("window", 1)
    assert "i > 3" in above and "g = 2" in below
    both.check(
        "SELECT * FROM (SELECT f, count(*) OVER (PARTITION BY f * 0) c, f * 0 z FROM t) WHERE z::text = '0.0'"
    )


@pytest.mark.parametrize(
    "subquery",
    [
        "SELECT max(r) FROM (SELECT rank() OVER (ORDER BY u.i) AS r FROM t u WHERE u.id < t.id)",
        "SELECT u.id FROM t u WHERE u.g = t.g ORDER BY u.f DESC, u.id LIMIT 1 OFFSET 2",
        "SELECT sum(x) FROM (SELECT u.id + t.n AS x FROM t u WHERE u.k > t.k ORDER BY u.id LIMIT 3)",
        "SELECT sum(t.i) OVER ()",
        "SELECT median(u.i) FROM t u WHERE u.k = t.i",
    ],
)
def test_correlated(load, subquery):
    load(60).check(f"SELECT id, ({subquery}) FROM t")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("sum(i) OVER (ORDER BY id ROWS n - 2 PRECEDING)", "negative"),
        ("sum(i) OVER (ORDER BY id ROWS NULL PRECEDING)", "NULL"),
        ("sum(i) OVER (ORDER BY id RANGE -1 PRECEDING)", "negative"),
        ("sum(i) OVER (ORDER BY s RANGE 1 PRECEDING)", "VARCHAR"),
        ("sum(i) OVER (ORDER BY g, k RANGE 1 PRECEDING)", "one ORDER BY"),
        ("sum(i) OVER (ROWS BETWEEN CURRENT ROW AND 1 PRECEDING)", "cannot end"),
        ("ntile(0) OVER ()", "at least 1"),
        ("lag() OVER ()", "arguments"),
        ("abs(i) OVER ()", "abs"),
    ],
)
def test_errors(load, call, message):
    with pytest.raises(oncedb.Error, match=message):
        load(20).db.sql(f"SELECT {call} FROM t").fetchall()


@pytest.mark.parametrize(
    "frame",
    [
        "7 PRECEDING AND 2 FOLLOWING EXCLUDE TIES",
        *(pytest.param(f"{n} PRECEDING AND {n} FOLLOWING", marks=pytest.mark.slow) for n in (1024, 1025)),
        pytest.param("9 FOLLOWING AND 30 FOLLOWING EXCLUDE CURRENT ROW", marks=pytest.mark.slow),
    ],
)
def test_quantiles_of_short_frames_on_all_threads(both, frame):
    rows = "(SELECT i, i % 3 AS g, nullif(i * 7919 % 1009, 5) AS x FROM range(40000) r(i))"
    calls = "quantile_disc(x, [0, 0.3, 1]) OVER w AS q, median(x) FILTER (i % 5 > 0) OVER w AS m"
    window = f"SELECT i, {calls} FROM {rows} WINDOW w AS (PARTITION BY g ORDER BY i ROWS BETWEEN {frame})"
    both.check(f"SELECT i % 50, sum(q[1] + q[2] * 3 + q[3] * 7), sum(m) FROM ({window}) GROUP BY 1")
    both.check(f"FROM ({window}) WHERE i % 997 = 0")

"""What a summary may answer, and what it may not."""

import pytest
from summarized import SHOP, from_summary, from_tables, listed, reads_summary, taught

from oracle import explain

JOIN = "sale JOIN store ON store = id"


@pytest.fixture
def shop(both):
    both.execute(SHOP)
    both.db.sql("SET sharing = false")
    return both


def test_a_condition_that_varies_becomes_a_key_and_one_that_stays_is_fixed(shop):
    tile = "SELECT tag, sum(price), avg(weight) FROM sale WHERE qty > {} AND n % 1000 < {} GROUP BY tag"
    taught(shop, tile.format(5, 700), tile.format(9, 700))
    assert listed(shop.db, "conditions, keys") == [("(n % 1000) < 700", "qty, tag")]
    from_summary(shop, tile.format(50, 700))
    from_summary(shop, "SELECT count(*), max(qty) FROM sale WHERE n % 1000 < ? AND tag LIKE '%3'", [700])
    assert "because it has only the rows where (n % 1000) < 700" in from_tables(shop, tile.format(50, 701))


def test_one_summary_covers_several_tiles(shop, monkeypatch):
    monkeypatch.setattr("oncedb.learned.summaries.choosing._ROWS_PER_SHARED_GROUP", 1)
    tiles = ["tag, count(*)", "kind, min(price)", "floors, sum(qty)"]
    for region in (1, 2):
        for tile in tiles:
            shop.check(f"SELECT {tile} FROM {JOIN} WHERE region = {region} GROUP BY 1")
    assert listed(shop.db, "uses") == [(3,)]
    from_summary(
        shop, "SELECT tag, count(*) FROM store, sale WHERE id = store AND region IN (3, 4) GROUP BY 1"
    )


def test_counts(shop):
    tile = "SELECT count(*), count(qty), sum(qty), max(price) FROM sale WHERE store = {}"
    taught(shop, tile.format(1), tile.format(2))
    assert from_summary(shop, tile.format(99)) == [(0, 0, None, None)]
    [(rows, values, _, _)] = from_summary(shop, tile.format(3))
    assert rows > values
    assert from_summary(shop, "SELECT 'a', count(*) FROM sale WHERE store = 99 GROUP BY 1") == []
    assert "because it lacks count(weight)" in from_tables(shop, "SELECT count(weight) FROM sale")


def test_distinct_counts_and_quantiles_need_their_values_as_keys(shop):
    taught(shop, "SELECT tag, store, count(*) FROM sale GROUP BY ALL")
    from_tables(shop, "SELECT tag, count(DISTINCT qty) FROM sale GROUP BY tag")
    from_summary(
        shop, "SELECT tag, count(DISTINCT store), sum(DISTINCT store), count(*) FROM sale GROUP BY tag"
    )
    from_summary(shop, "SELECT quantile_cont(store, [0.1, 0.5]), count(*) FILTER (tag = 'tag 1') FROM sale")
    tile = """SELECT tag, count(DISTINCT qty), median(qty), quantile_disc(qty, 0.28),
              quantile_cont(qty, -0.9), quantile_disc(qty, 0) FILTER (store > 30)
              FROM sale WHERE store < {} GROUP BY tag"""
    taught(shop, tile.format(10), tile.format(20))
    for limit in (0, 1, 33, 50):
        from_summary(shop, tile.format(limit))


def test_moments_are_pooled(shop):
    tile = """SELECT tag, stddev(weight + 1e4), var_pop(qty), covar_samp(weight, qty),
              var_samp(0.1::DOUBLE + spare), bit_xor(qty), bit_or(qty), bool_and(qty > 0)
              FROM sale WHERE store < {} GROUP BY tag"""
    taught(shop, tile.format(10), tile.format(20))
    assert {row[4] for row in from_summary(shop, tile.format(33))} == {0}


def test_a_date_picker_gives_a_summary_by_day(shop):
    tile = "SELECT {}, count(*) FROM sale WHERE moment >= '{}' GROUP BY 1"
    taught(shop, tile.format("tag", "2024-03-27"), tile.format("tag", "2024-03-29"))
    assert listed(shop.db, "keys") == [("date_trunc('day', moment), tag",)]
    for key in ("date_trunc('month', moment)", "week(moment)", "moment::DATE", "dayname(moment)"):
        from_summary(shop, tile.format(key, "2024-04-02"))
    assert "its keys do not give moment >= " in from_tables(
        shop, tile.format("year(moment)", "2024-03-29 12:00")
    )
    from_tables(shop, tile.format("hour(moment)", "2024-03-29"))
    from_tables(shop, "SELECT count(*) FROM sale WHERE moment > '2024-03-29'")
    from_tables(shop, "SELECT count(*), 1 FROM sale WHERE moment = '2024-03-29' GROUP BY tag")


def test_a_limit_that_cuts_a_bucket_is_noticed_in_a_cached_plan(shop):
    tile = "SELECT count(*) FROM sale WHERE day BETWEEN '{}' AND '{}'"
    taught(shop, tile.format("2023-12-01", "2024-01-31"), tile.format("2024-01-01", "2024-02-29"))
    assert listed(shop.db, "keys") == [("CAST(date_trunc('month', day) AS DATE)",)]
    from_summary(shop, tile.format("2024-02-01", "2024-03-31"))
    shop.check(tile.format("2024-02-01", "2024-03-30"))
    shop.check(tile.format("2024-02-02", "2024-03-31"))


def test_weeks_do_not_roll_up_to_months(shop):
    taught(shop, "SELECT date_trunc('week', day), count(*) FROM sale GROUP BY 1")
    from_summary(
        shop, "SELECT isoyear(day), week(day), count(*) FROM sale WHERE day >= '2024-01-08' GROUP BY ALL"
    )
    for key in ("date_trunc('month', day)", "year(day)", "quarter(day)"):
        from_tables(shop, f"SELECT {key}, count(*) FROM sale GROUP BY 1")


def test_another_time_zone_has_other_days(shop):
    shop.execute("SET TimeZone = 'UTC'; CREATE TABLE seen AS SELECT moment::TIMESTAMPTZ AS t FROM sale")
    by_day = "SELECT t::DATE, count(*) FROM seen GROUP BY 1"
    taught(shop, by_day)
    in_utc = shop.check(by_day)
    shop.execute("SET TimeZone = 'Asia/Kolkata'")
    from_tables(shop, "SELECT count(*) FROM seen WHERE t >= '2024-03-29'")
    assert sorted(shop.check(by_day)) != sorted(in_utc)


def test_having_is_applied_on_top(shop):
    taught(shop, "SELECT store, count(*) FROM sale GROUP BY store HAVING sum(qty) > 3300")
    assert (
        len(from_summary(shop, "SELECT store, rank() OVER (ORDER BY sum(qty)) FROM sale GROUP BY store"))
        == 40
    )


def test_a_join_may_be_left_out_only_while_it_keeps_every_row(shop):
    taught(shop, *[f"SELECT tag, kind, count(*) FROM {JOIN} GROUP BY ALL"] * 2)
    alone = "SELECT tag, count(*) FROM sale GROUP BY tag"
    for key in ("77", "NULL"):
        from_summary(shop, alone)
        shop.execute(f"INSERT INTO sale (store, tag) VALUES ({key}, 'tag 1')")
        assert "its joins may not give the same rows" in explain(shop.db, alone)
        shop.execute("DELETE FROM sale WHERE n IS NULL")


def test_a_query_may_have_a_further_join_that_keeps_every_row(shop):
    shop.db.sql("SET summaries = false")
    for _ in range(2):
        shop.check(f"SELECT count(*) FROM {JOIN}")
    shop.db.sql("SET summaries = true")
    taught(shop, "SELECT tag, count(*) FROM sale GROUP BY tag")
    from_summary(shop, f"SELECT count(*) FROM {JOIN}")
    shop.execute("DELETE FROM store WHERE id = 3")
    from_summary(shop, "SELECT count(*) FROM sale LEFT JOIN store ON store = id")
    from_tables(shop, f"SELECT count(*) FROM {JOIN}")


def test_a_filter_and_its_negation_both_miss_nulls(shop):
    for test in ("qty > 40", "NOT qty > 40"):
        taught(shop, f"SELECT count(*), sum(n) FROM sale WHERE {test}")
    assert shop.check("SELECT count(*), sum(n) FROM sale")[0][0] == 3000
    shop.check("SELECT count(*), sum(n) FROM sale WHERE qty IS NULL")


def test_conditions_that_imply_the_summarys(shop):
    shop.db.sql("CREATE MATERIALIZED VIEW v AS SELECT qty, count(*) FROM sale WHERE qty > 10 GROUP BY qty")
    for test in ("qty > 10", "qty >= 11", "qty IN (11, 90)", "qty = 12", "qty > 20 AND qty < 30"):
        from_summary(shop, f"SELECT count(*) FROM sale WHERE {test}")
    for test in ("qty >= 10", "qty IN (10, 90)", "qty < 30", "qty <> 12", "qty > 9"):
        assert not reads_summary(shop.db, f"SELECT count(*) FROM sale WHERE {test}")


def test_zero_and_minus_zero_are_one_group_but_not_one_value(both):
    both.execute("CREATE TABLE t AS SELECT (i % 3 - 1) * 0.0::DOUBLE AS x FROM range(99) r(i)")
    taught(both, "SELECT x, count(*) FROM t GROUP BY x")
    from_summary(both, "SELECT count(*) FROM t WHERE x < 1")
    from_tables(both, "SELECT signbit(x), count(*) FROM t GROUP BY 1")


def test_a_bad_value_that_the_query_keeps_out_does_not_fail_it(both):
    both.execute(
        "CREATE TABLE t AS SELECT i % 4 AS k, if(i % 4 = 3, 'n/a', i::TEXT) AS s FROM range(99) r(i)"
    )
    for k in (0, 1, 2, 1, 0):
        both.check(f"SELECT sum(s::INT) FROM t WHERE k = {k}")
    both.execute("CREATE TABLE u AS FROM t WHERE k < 3")
    taught(both, *(f"SELECT sum(s::INT) FROM u WHERE k = {k}" for k in (0, 1)))
    both.execute("INSERT INTO u VALUES (3, 'n/a')")
    both.check("SELECT sum(s::INT) FROM u WHERE k = 2")
    with pytest.raises(Exception, match="n/a"):
        both.db.sql("SELECT sum(s::INT) FROM u WHERE k = 3")


def test_a_bad_key_that_the_query_keeps_out_does_not_fail_it(shop):
    shop.execute("UPDATE sale SET tag = if(store % 5 = 0, 'bad', '2')")
    taught(shop, f"SELECT tag, floors, count(*) FROM {JOIN} GROUP BY ALL")
    query = f"SELECT count(*) FROM {JOIN} WHERE tag::INT > 1 AND floors % 10 > 0"
    assert shop.db.sql(query).fetchall() == [(2400,)]
    shop.db.sql(f"CREATE TABLE counted AS {query}")
    assert shop.db.sql("FROM counted").fetchall() == [(2400,)]


def test_a_workload_learns(shop, tmp_path):
    sql = "SELECT count(*) FROM sale WHERE day < $time"
    (tmp_path / "w.yml").write_text(f"queries: [{{name: n, sql: {sql}, every: 10d}}]")
    for evaluation in shop.db.workload(tmp_path / "w.yml").replay(
        "2023-12-01T00:00:00Z", "2024-02-01T00:00:00Z"
    ):
        assert evaluation.result.fetchall() == shop.duck.execute(sql, {"time": evaluation.time}).fetchall()
    assert listed(shop.db, "uses")[0][0] > 3


def test_volatile_and_python_functions_are_never_summarized(shop):
    offset = [0]
    shop.db.create_function("shifted", lambda x: x + offset[0], ["INTEGER"], "INTEGER")
    for offset[0] in range(3):
        assert shop.db.sql("SELECT max(shifted(n)) FROM sale").fetchall() == [(2999 + offset[0],)]
        shop.db.sql("SELECT sum(random()) FROM sale")
    assert listed(shop.db) == []


def test_the_branches_of_a_union_have_their_own(shop):
    tile = """SELECT k, avg(x)
              FROM (SELECT tag AS k, qty AS x FROM sale UNION ALL SELECT kind, floors FROM store)
              WHERE x > {} GROUP BY k"""
    taught(shop, tile.format(1), tile.format(2))
    assert listed(shop.db, "tables") == [("sale",), ("store",)]
    from_summary(shop, tile.format(3))


def test_batches_learn_and_read(shop):
    shop.db.sql("SET sharing = true")
    for region in range(4):
        tiles = [
            f"SELECT {key}, sum(qty) FROM {JOIN} WHERE region = {region} GROUP BY 1"
            for key in ("tag", "kind")
        ]
        for sql, result in zip(tiles, shop.db.batch(tiles), strict=True):
            assert set(result.fetchall()) == set(shop.duck.sql(sql).fetchall())
    assert sum(uses for (uses,) in listed(shop.db, "uses")) == 6


def test_the_switch(shop):
    tile = "SELECT tag, count(*) FROM sale GROUP BY tag"
    taught(shop, tile)
    shop.db.sql("SET summaries = false")
    assert "summary" not in explain(shop.db, tile)
    for _ in range(3):
        shop.check("SELECT store, count(*) FROM sale GROUP BY store")
    assert len(listed(shop.db)) == 1

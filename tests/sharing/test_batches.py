"""`db.batch` as a user meets it: errors, parameters, changes and EXPLAIN."""

import pandas as pd
import pytest

import oncedb
from oracle import explain

JOIN = "sale JOIN store ON store = store.id"
BY_TOWN = f"SELECT town, sum(price * units) FROM {JOIN} GROUP BY town"


def test_each_error_is_its_own_query_s(shop):
    queries = [BY_TOWN, "SELEC 1", "SELECT nope FROM sale", "DROP TABLE sale", "SELECT 1; SELECT 2"]
    queries += [("SELECT ?", []), f"SELECT sum(note::INT) FROM {JOIN}", BY_TOWN + " ORDER BY 1 LIMIT 2"]
    first, *failed, last = shop.db.batch(queries)
    assert (len(first), first.error, len(last)) == (9, None, 2)
    expected = "Parse Bind InvalidInput InvalidInput InvalidInput Conversion"
    assert [type(result.error).__name__.removesuffix("Error") for result in failed] == expected.split()
    for read in (oncedb.Result.fetchall, oncedb.Result.to_arrow, len, list, lambda result: result.columns):
        with pytest.raises(oncedb.BindError, match=r"(?s)nope.*LINE 1: SELECT nope"):
            read(failed[1])
    assert "nope" in repr(failed[1]) and len(shop.db.sql("FROM sale LIMIT 1")) == 1


def test_a_wider_scan_does_not_reach_rows_that_a_reader_would_drop(shop):
    shared = shop.run(
        f"SELECT sum(note::INT) FROM {JOIN} WHERE note <> 'n/a'",
        f"SELECT sale.id FROM {JOIN} WHERE note <> 'n/a' AND note::INT = 7 AND day = 1",
        f"SELECT count(*), max(note) FROM {JOIN}",
    )
    assert shared.kinds == ["shared scan"]


def test_an_overflow_on_another_reader_s_rows_fails_nobody(shop):
    sums = [f"SELECT sum(weight * price * units) FROM {JOIN} WHERE day = {day}" for day in range(4)]
    queries = [*sums, f"SELECT day, count(*), sum(price * units) FROM {JOIN} GROUP BY day"]
    assert (
        "weight * price" in str(shop.db.explain_batch(queries)).partition("covers: count")[2].split("\n")[0]
    )
    alone = [shop.db.sql(query).fetchall() for query in sums]
    assert [result.fetchall() for result in shop.db.batch(queries)[:4]] == alone
    within = f"SELECT {', '.join(f'({query})' for query in sums)}, (SELECT count(*) FROM ({queries[-1]}))"
    assert "different group-bys" in explain(shop.db, within)
    assert shop.db.sql(within).fetchall() == [(*(rows[0][0] for rows in alone), 7)]


def test_volatile_queries_draw_their_own_values(shop):
    first, second = shop.db.batch(["SELECT sum(random()) FROM sale WHERE price < 900"] * 2)
    assert first.fetchall() != second.fetchall()


def test_parameters_may_be_equal_in_one_run_and_differ_in_the_next(shop):
    sql = "SELECT id FROM sale WHERE day = $day ORDER BY price, id LIMIT $n"
    for days, limits in (
        ((1, 1), (2, 5)),
        ((1, 2), (2, 5)),
        ((3, 3), (2, 5)),
        ((3, 3), (3, 1)),
        ((None, 3), (3, 1)),
    ):
        shop.run(*((sql, {"day": day, "n": n}) for day, n in zip(days, limits, strict=True)))


def test_a_kept_plan_sees_changes(db):
    db.sql("CREATE TABLE t AS SELECT i % 3 AS a, i % 2 AS b, i AS x FROM range(600) r(i)")
    queries = [f"SELECT {key}, sum(x * x) FROM t GROUP BY 1 ORDER BY 1" for key in "ab"] + ["FROM later"]
    for change in (
        "SELECT 1",
        "INSERT INTO t VALUES (7, 7, 7)",
        "DELETE FROM t WHERE a = 1",
        "BEGIN; UPDATE t SET x = 2",
    ):
        db.sql(change)
        assert [r.fetchall() for r in db.batch(queries)[:2]] == [db.sql(q).fetchall() for q in queries[:2]]
    db.sql("CREATE TABLE later AS SELECT 5")
    assert db.batch(queries)[2].fetchall() == [(5,)]


def test_files_and_frames_are_read_once(db, tmp_path):
    frame = pd.DataFrame({"k": [n % 4 for n in range(100)], "x": range(100)})
    frame.to_parquet(tmp_path / "f.parquet")
    for source in ("frame", f"'{tmp_path / 'f.parquet'}'"):
        queries = [f"SELECT x FROM {source} WHERE k = 3 AND x > 90", f"SELECT x FROM {source} WHERE x < 2"]
        assert [result.fetchall() for result in db.batch(queries)] == [[(91,), (95,), (99,)], [(0,), (1,)]]
        assert str(db.explain_batch(queries)).count("method=one_pass") == 2


def test_rows_keep_their_order_through_one_pass(shop):
    queries = [f"SELECT id FROM sale WHERE units <> {n}" for n in range(3)]
    assert shop.run(*queries).kinds == ["shared scan"]
    for result in shop.db.batch(queries):
        assert (rows := result.fetchall()) == sorted(rows)


@pytest.mark.parametrize("queries", ["SELECT 1", None, [1], [("SELECT 1",)], {"a": "SELECT 1"}])
def test_a_batch_is_a_list_of_queries(db, queries):
    with pytest.raises(oncedb.InvalidInputError, match="batch"):
        db.batch(queries)


def test_small_batches(db):
    assert db.batch([]) == [] and db.batch(iter(["SELECT 1"]))[0].fetchall() == [(1,)]


def test_explain_says_what_is_shared_and_why_not(shop):
    top = "SELECT id FROM sale ORDER BY price, id LIMIT "
    queries = [top + "3", top + "10", "SELECT 1", "SELECT random() FROM store"]
    lines = str(shop.db.explain_batch(queries)).splitlines()
    with_it, without = (int(word.replace(",", "")) for word in lines.pop(2).split() if word[0].isdigit())
    assert with_it < without
    assert lines[:8] == [
        "producer 1: exact top-k",
        "  covers: the first 10",
        "  reader query 1 needs the first 3",
        "    derivation: limit 3",
        "  reader query 2 needs the first 10",
        "    derivation: limit 10",
        "alone: query 3 (no other query needs any of its work)",
        "alone: query 4 (what is volatile or recursive is never shared)",
    ]
    with pytest.raises(oncedb.BindError, match="nope"):
        shop.db.explain_batch([top + "3", "SELECT nope"])


def test_the_page_draws_producers_and_keeps_text_as_text(shop):
    queries = [
        f"SELECT sale.id, {n} FROM {JOIN} WHERE name <> '<script>' ORDER BY 1 LIMIT {n}" for n in (1, 2)
    ]
    page = str(shop.db.explain_batch(queries, html=True))
    assert page.count('class="reader"') == 2 and "card producer" in page and "<script>" not in page


def test_the_setting_turns_it_off(db):
    db.sql("CREATE TABLE t AS FROM range(99) r(x); SET sharing = false")
    queries = [f"SELECT quantile_cont(x, {rank}) FROM t" for rank in (0.1, 0.5)]
    assert "producer" not in str(db.explain_batch(queries))
    db.sql("SET sharing = true")
    assert "producer" in str(db.explain_batch(queries))


@pytest.mark.parametrize("parent", ["nullif(i * 7 % 3100, 5)", "i * i // 300001"])
def test_readers_of_one_pass_follow_links_that_may_lead_nowhere(both, parent):
    both.execute(f"""
        CREATE TABLE g AS SELECT i AS id, i % 11 AS x, i % 13 AS y FROM range(50) r(i);
        CREATE TABLE p AS SELECT i AS id, nullif(i % 60, 7) AS g, i % 900 AS z FROM range(3000) r(i);
        CREATE TABLE c AS SELECT {parent} AS p, i FROM range(30000) r(i)
    """)
    rows = "FROM c LEFT JOIN p ON c.p = p.id LEFT JOIN g ON p.g = g.id WHERE i % 9 > 0"
    queries = [
        f"SELECT x, median(i) {rows} GROUP BY x ORDER BY x",
        f"SELECT y, median(z) {rows} GROUP BY y ORDER BY y",
        f"SELECT z, i % 3, y, sum(x) {rows} GROUP BY ALL ORDER BY ALL",
        f"SELECT p.id, max(i + y) {rows} GROUP BY ALL ORDER BY ALL",
    ]
    for _ in range(4):
        for query, result in zip(queries, both.db.batch(queries), strict=True):
            assert result.fetchall() == both.duck.sql(query).fetchall()
    plan = str(both.db.explain_batch(queries, analyze=True))
    assert plan.count("method=link") >= 2 and "c -> 4 readers" in plan, plan


@pytest.mark.parametrize("own_filter", ["", "AND i % 7 > 0"])
def test_a_reader_of_one_pass_groups_adjacent_rows_without_a_table(both, own_filter):
    both.execute("CREATE TABLE t AS SELECT i // 3 AS k, i, md5(i::VARCHAR) AS s FROM range(50000) r(i)")
    queries = [
        f"SELECT k, sum(i) FROM t WHERE s LIKE '%a%b%' {own_filter} GROUP BY k HAVING sum(i) > 9 ORDER BY k",
        "SELECT median(i) FROM t WHERE s LIKE '%a%b%'",
    ]
    for query, result in zip(queries, both.db.batch(queries), strict=True):
        assert result.fetchall() == both.duck.sql(query).fetchall()
    plan = str(both.db.explain_batch(queries))
    assert "method=one_pass" in plan and ("method=in_order" in plan) == (not own_filter)

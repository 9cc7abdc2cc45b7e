import pytest
from summarized import from_summary, in_another_process, listed, total

import oncedb
from oracle import Pair, explain

EXTENDED = {
    "filter": "SELECT n, qty * 2 AS twice, [tag, NULL] AS l, {'w': weight} AS s FROM sale WHERE qty > 90",
    "join": "SELECT n, kind, zone FROM sale JOIN store ON store = id JOIN region ON region = r WHERE n < 60",
    "groups": """SELECT kind, avg(qty), count(DISTINCT tag), max(day) FROM sale JOIN store ON store = id
                 GROUP BY kind HAVING count(*) > 1 ORDER BY kind LIMIT 4""",
    "union": "SELECT tag, sum(qty) FROM sale GROUP BY tag UNION ALL SELECT kind, floors FROM store",
}
COMPUTED_AGAIN = {
    "window": "SELECT n, sum(qty) OVER (PARTITION BY tag ORDER BY n) FROM sale WHERE n % 100 = 0",
    "top": "SELECT n, price FROM sale ORDER BY price DESC, n LIMIT 5",
    "exists": "SELECT id FROM store WHERE EXISTS (FROM sale WHERE store = id AND qty > 95)",
    "recursion": """WITH RECURSIVE c(i) AS (
                    SELECT max(id) FROM store UNION ALL SELECT i // 2 FROM c WHERE i > 0) FROM c""",
}


def declare(both, name, query):
    both.db.sql(f"CREATE OR REPLACE MATERIALIZED VIEW {name} AS {query}")
    both.duck.execute(f"CREATE OR REPLACE VIEW {name} AS {query}")


@pytest.mark.parametrize("shape", [*EXTENDED, *COMPUTED_AGAIN])
def test_it_gives_what_its_query_would(shop, path, shape):
    declare(shop, "v", query := {**EXTENDED, **COMPUTED_AGAIN}[shape])
    from_summary(shop, "FROM v")
    how = "brought up to date from the changes" if shape in EXTENDED else "computed again after a change"
    assert how in explain(shop.db, "FROM v")
    for change in (
        "INSERT INTO sale SELECT * REPLACE (n + 5000 AS n) FROM sale WHERE n < 200",
        "DELETE FROM sale WHERE n % 20 = 0; UPDATE store SET kind = 'moved' WHERE id < 5",
    ):
        shop.execute(change)
        rows = shop.check("FROM v")
        assert "ORDER BY" not in query.split(")")[-1] or rows == shop.duck.sql(query).fetchall()
    assert (max(listed(shop.db, "extensions"))[0] > 0) == (shape in EXTENDED)
    with oncedb.connect(path, read_only=True) as db:
        assert {origin for (origin,) in listed(db, "origin")} == {"view v"}
        from_summary(Pair(db, shop.duck), "FROM v")


@pytest.mark.slow
def test_the_definition_is_data_and_the_rows_are_a_cache(shop, path):
    declare(shop, "v", "SELECT count(*) FROM sale")
    for file in (path / "summaries").iterdir():
        file.unlink()
    shop.execute("DELETE FROM sale WHERE n > 9")
    figures = "SELECT (FROM v), 1"
    assert in_another_process(path, "REFRESH MATERIALIZED VIEW v", figures) == "[(10, 1)]"
    assert len(list((path / "summaries").iterdir())) == 1
    in_another_process(path, "DROP MATERIALIZED VIEW v")
    assert list((path / "summaries").iterdir()) == listed(shop.db) == []


def test_other_queries_read_it(shop):
    declare(shop, "v", "SELECT store, tag, sum(price) FROM sale GROUP BY ALL")
    from_summary(shop, query := "SELECT tag, avg(price) FROM sale WHERE store < 9 GROUP BY tag")
    assert explain(shop.db, query).startswith("reads materialized view v: ")


@pytest.mark.slow
def test_views_on_views_and_files(shop, tmp_path):
    shop.duck.execute(f"COPY store TO '{tmp_path}/store.csv'")
    shop.execute(f"CREATE VIEW plain AS FROM '{tmp_path}/store.csv' WHERE floors > 1")
    declare(shop, "inner_v", "SELECT kind, qty FROM plain JOIN sale ON store = id")
    declare(
        shop,
        "outer_v",
        "SELECT kind, list(qty ORDER BY qty) FROM inner_v GROUP BY kind",
    )
    for change in (
        "SELECT 1",
        "CREATE OR REPLACE VIEW plain AS FROM store WHERE floors < 2",
        "CREATE TABLE copied AS FROM inner_v",
        "INSERT INTO sale (store, qty) SELECT 1, max(qty) + 1 FROM inner_v",
    ):
        shop.execute(change)
        shop.check("FROM outer_v")
        shop.check("SELECT kind, count(*) FROM inner_v GROUP BY kind")
    assert sorted(listed(shop.db, "origin")) == [("view inner_v",), ("view outer_v",)]


def test_a_key_is_spelled_as_a_row_that_is_left(both):
    both.execute("""CREATE TABLE t AS FROM (VALUES (1, INTERVAL 1 MONTH, -1 * 0.0::DOUBLE)) v(n, span, x);
                    INSERT INTO t VALUES (2, INTERVAL 30 DAYS, 0)""")
    for key in ("span", "x"):
        declare(both, key, f"SELECT {key} AS k, count(*) FROM t GROUP BY 1")
    both.execute("DELETE FROM t WHERE n = 1")
    assert both.db.sql("SELECT a.k::TEXT, b.k::TEXT FROM span a, x b").fetchall() == [("30 days", "0.0")]


def test_views_keep_to_a_share_of_the_memory_limit(shop):
    shop.db.sql("SET memory_limit = '400kB'")
    for number in range(4):
        declare(shop, f"v{number}", f"SELECT n + {number}, moment, price FROM sale")
        shop.check(f"FROM v{number}")
    assert 0 < total(shop.db, "size_bytes") <= 100_000


def test_explain_makes_no_rows(shop):
    declare(shop, "v", COMPUTED_AGAIN["top"])
    shop.execute("DELETE FROM sale WHERE n = 1")
    assert explain(shop.db, "FROM v").startswith("materialized view v: not at hand; computed again")
    assert listed(shop.db) == []


def test_transactions(shop):
    declare(shop, "v", COMPUTED_AGAIN["top"])
    shop.execute("BEGIN; UPDATE sale SET price = 999 WHERE n = 7")
    declare(shop, "w", EXTENDED["filter"])
    assert shop.check("FROM v")[0][0] == 7
    shop.check("FROM w")
    shop.execute("ROLLBACK")
    assert from_summary(shop, "FROM v")[0][0] != 7
    with pytest.raises(oncedb.CatalogError):
        shop.db.sql("FROM w")


def test_a_view_of_the_clock_or_of_bad_values_is_read_as_a_plain_one(shop):
    declare(shop, "recent", "SELECT count(*) FROM sale WHERE moment < now()::TIMESTAMP")
    declare(shop, "bad", "SELECT n, if(n = 5, tag, '1')::INT AS x FROM sale")
    shop.check("FROM recent")
    assert shop.db.sql("SELECT x FROM bad WHERE n = 6").fetchall() == [(1,)]
    with pytest.raises(oncedb.ConversionError, match="tag 0"):
        shop.db.sql("REFRESH MATERIALIZED VIEW bad")


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("CREATE MATERIALIZED VIEW v AS SELECT random()", "volatile"),
        ("CREATE TEMP MATERIALIZED VIEW v AS SELECT 1", "temporary materialized view"),
        ("CREATE MATERIALIZED VIEW v AS SELECT 1 WITH NO DATA", "not supported|syntax"),
        ("REFRESH MATERIALIZED VIEW nothing", "does not exist"),
        ("REFRESH MATERIALIZED VIEW plain", "not a materialized view"),
        ("REFRESH plain", "MATERIALIZED VIEW"),
        ("DROP MATERIALIZED VIEW plain", "not a materialized view"),
        ("ALTER MATERIALIZED VIEW plain RENAME TO other", "not supported"),
    ],
)
def test_refusals(db, sql, message):
    db.sql("CREATE VIEW plain AS SELECT 1")
    with pytest.raises(oncedb.Error, match=message):
        db.sql(sql)

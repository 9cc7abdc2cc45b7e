"""Joins become filters: what EXPLAIN ANALYZE says, what is skipped, and that answers stay DuckDB's."""

import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from oncedb.columns.tables import ZONE_ROWS
from oracle import explain

BLOCKS = 12
ROWS = BLOCKS * ZONE_ROWS


@pytest.fixture
def star(both):
    """`day` ascends, a block to a value; `shop` and `tag` are scattered."""
    both.db.sql("SET links = false")
    both.execute(
        f"""CREATE TABLE sale AS SELECT i // {ZONE_ROWS} AS day, i * 7919 % 1000 AS shop, i % 10 AS amount,
                   't' || i // {ZONE_ROWS} AS tag FROM range({ROWS}) r(i);
            CREATE TABLE days AS SELECT i AS day, i % 6 AS kind, 't' || i AS tag FROM range({BLOCKS}) r(i);
            CREATE TABLE shops AS SELECT i AS shop, i // 10 AS town FROM range(1000) r(i);
            CREATE TABLE towns AS SELECT i AS town, i % 50 AS land FROM range(100) r(i)"""
    )
    return both


def analyzed(both, sql, start):
    """Checks the answer, and gives the facts on each line of the plan that begins with `start`."""
    both.check(sql)
    lines = [line.strip() for line in explain(both.db, sql, analyze=True).splitlines()]
    found = (re.findall(r'(\w+)=("[^"]*"|[^\s"]+)', line) for line in lines if line.startswith(start))
    return [{name: value.strip('"') for name, value in facts} for facts in found]


BY_DAY = "FROM sale s JOIN days d ON s.day = d.day WHERE kind = 1"


def test_a_join_whose_columns_are_unread_converts_fully(star):
    (join,) = analyzed(star, f"SELECT sum(amount) {BY_DAY}", "join")
    assert (join["filter"], join["keys"]) == ("full", "2")
    assert (int(join["blocks_saved"]), int(join["rows_saved"])) == (BLOCKS - 2, ROWS - 2 * ZONE_ROWS)


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        (f"SELECT d.tag, sum(amount) {BY_DAY} GROUP BY 1", "its columns are read"),
        ("SELECT sum(amount) FROM sale s JOIN days d ON s.day = d.kind WHERE d.day % 6 = 1", "not unique"),
        (
            "SELECT count(*) FROM sale s JOIN days d ON s.day = d.day AND amount = kind WHERE d.tag < 't10'",
            "several",
        ),
        (f"SELECT count(*) {BY_DAY} AND amount * 2 > d.day + shop", "other conditions"),
    ],
)
def test_a_join_that_is_still_needed_converts_partly(star, sql, reason):
    (join,) = analyzed(star, sql, "join")
    assert join["filter"] == "partial" and reason in join["reason"]
    assert int(join["blocks_saved"]) >= BLOCKS - 2


def test_a_semi_join_needs_no_uniqueness(star):
    (join,) = analyzed(star, "SELECT count(*) FROM sale WHERE day IN (SELECT kind // 3 FROM days)", "join")
    assert (join["filter"], join["keys"]) == ("full", "2")


@pytest.mark.parametrize(("limit", "verdict"), [(3, "full"), (2, "full"), (1, "kept"), (0, "kept")])
def test_the_limit_counts_distinct_keys(star, limit, verdict):
    star.db.sql(f"SET join_filter_limit = {limit}")
    (join,) = analyzed(star, f"SELECT sum(amount) {BY_DAY}", "join")
    assert join["filter"] == verdict
    assert (join["rows_saved"] == "0") == (limit == 0)


def test_a_left_join_filters_nothing_and_stops_nothing(star):
    sql = """SELECT count(town) FROM sale s LEFT JOIN (FROM shops WHERE shop < 5) h ON s.shop = h.shop
             JOIN days d ON s.day = d.day WHERE kind = 1"""
    assert sorted(join["filter"] for join in analyzed(star, sql, "join")) == ["full", "kept"]
    assert analyzed(star, sql, "scan sale")[0]["blocks_skipped"] == str(BLOCKS - 2)


@pytest.mark.parametrize(
    ("source", "skipped"),
    [
        ("SELECT day, sum(amount) AS n FROM sale GROUP BY day, shop", BLOCKS - 2),
        ("SELECT day, rank() OVER (PARTITION BY day ORDER BY amount) AS n FROM sale", BLOCKS - 2),
        ("SELECT max(day) AS day, count(*) AS n FROM sale GROUP BY shop", 0),
        ("SELECT day, count(*) OVER (PARTITION BY shop) AS n FROM sale", 0),
        ("SELECT day, day AS n FROM sale ORDER BY day LIMIT 9000", 0),
        ("SELECT coalesce(s.day, 1) AS day, town AS n FROM sale s FULL JOIN towns ON s.day = town", 0),
    ],
)
def test_how_far_down_a_filter_goes(star, source, skipped):
    sql = f"SELECT sum(n) FROM ({source}) WHERE day IN (SELECT day FROM days WHERE kind = 1)"
    assert int(analyzed(star, sql, "scan sale")[0].get("blocks_skipped", 0)) == skipped


def test_an_empty_side_skips_the_scan(star):
    sql = "SELECT count(*) FROM sale JOIN shops USING (shop) WHERE town % 7 = 8"
    assert analyzed(star, sql, "join")[0]["blocks_saved"] == str(BLOCKS)


def test_text_keys_skip_blocks_by_their_codes(star):
    sql = "SELECT sum(amount) FROM sale s JOIN days d ON s.tag = d.tag WHERE kind = 1"
    assert analyzed(star, sql, "join")[0]["blocks_saved"] == str(BLOCKS - 2)


def test_keys_skip_parquet_row_groups(star, tmp_path):
    file = tmp_path / "sale.parquet"
    pq.write_table(pa.table(star.db.sql("FROM sale").to_arrow()), file, row_group_size=ZONE_ROWS)
    sql = f"SELECT sum(amount) FROM '{file}' s JOIN days d ON s.day = d.day WHERE kind = 1"
    assert analyzed(star, sql, "join")[0]["blocks_saved"] == str(BLOCKS - 2)
    assert any(scan.get("row_groups_skipped") == str(BLOCKS - 2) for scan in analyzed(star, sql, "scan"))


def test_an_index_reads_only_the_rows_of_its_keys(star):
    sql = (
        "SELECT sum(amount) FROM sale JOIN shops USING (shop) WHERE town * 10 = shops.shop AND town % 50 = 3"
    )
    assert "access" not in analyzed(star, sql, "scan sale")[0]
    star.db.sql("CREATE INDEX by_shop ON sale (shop)")
    assert analyzed(star, sql, "scan sale")[0]["access"] == "index"
    ((kept,),) = star.check("SELECT count(*) FROM sale WHERE shop IN (30, 530)")
    assert analyzed(star, sql, "join")[0]["rows_saved"] == str(ROWS - kept)
    star.execute("INSERT INTO sale VALUES (1, 30, 1000, 't1')")
    assert analyzed(star, sql, "scan sale")[0]["access"] == "index"


def test_over_links_a_filter_carries_along_a_chain_and_drives_it_backward(star):
    star.db.sql("SET links = true; SET join_filter_limit = 1")
    sql = "SELECT sum(amount) FROM sale JOIN shops USING (shop) JOIN towns USING (town) WHERE land = 3"
    sql += " AND shops.shop % 2 = 0"
    for _ in range(4):
        star.check(sql)
    joins = analyzed(star, sql, "join")
    assert [(join["method"], join["filter"]) for join in joins] == [("link", "full")] * 2
    assert sorted(int(join["keys"]) for join in joins) == [2, 10]
    assert analyzed(star, sql, "scan sale")[0]["access"] == "backward"

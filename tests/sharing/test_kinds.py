"""Each kind of sharing over SQL: where it must share, and where it must not."""

from dataclasses import replace

import pytest

from oncedb.plan.nodes import Filter, Limit, Scan
from oncedb.sharing import kinds

ROWS = 40_000
JOIN = "sale JOIN store ON store = store.id"

MUST_SHARE = {
    "other aliases, and conjuncts in another order": (
        "identical expression",
        f"SELECT town, list_sort(list(DISTINCT day)) AS days FROM {JOIN} "
        "WHERE units > 1 AND day < 5 GROUP BY town",
        "SELECT list_sort(list(DISTINCT s.day)), t.town AS place FROM store t, sale s "
        "WHERE 5 > s.day AND t.id = s.store AND s.units > 1 GROUP BY 2",
    ),
    "two limits": (
        "exact top-k",
        "SELECT id, price FROM sale ORDER BY price DESC, id LIMIT 3",
        "SELECT day FROM sale ORDER BY price DESC, id LIMIT 10",
        "SELECT id FROM sale ORDER BY price DESC, id LIMIT 4 OFFSET 20",
    ),
    "two limits on groups": (
        "exact top-k",
        f"SELECT name, sum(price) FROM {JOIN} GROUP BY name ORDER BY 2, 1 LIMIT 3",
        f"SELECT name, sum(price) FROM {JOIN} GROUP BY name ORDER BY 2, 1 LIMIT 10",
    ),
    "two limits in each partition": (
        "exact top-k",
        "SELECT id FROM sale QUALIFY row_number() OVER (PARTITION BY day ORDER BY price, id) <= 3",
        "SELECT id FROM sale QUALIFY row_number() OVER (PARTITION BY day ORDER BY price, id) < 10 "
        "AND units = 1",
    ),
    "three ranks": (
        "percentile ranks",
        "SELECT day, median(price) FROM sale GROUP BY day",
        "SELECT day, percentile_cont(0.9) WITHIN GROUP (ORDER BY price), count(*) FROM sale GROUP BY day",
        "SELECT quantile_disc(price, 0.99), day FROM sale GROUP BY day",
    ),
    "rows and groups of one join": (
        "shared scan",
        f"SELECT sale.id, name FROM {JOIN} WHERE price < 900 AND day = 2",
        f"SELECT town, stddev(units) > 1 FROM {JOIN} WHERE price < 900 GROUP BY town",
        f"SELECT sale.id FROM {JOIN} WHERE price < 900 AND units = 4 ORDER BY price, sale.id LIMIT 5",
    ),
    "other keys and filters": (
        "different group-bys",
        f"SELECT town, sum(price * units) FROM {JOIN} GROUP BY town",
        f"SELECT day, sum(price * units), avg(units) FROM {JOIN} WHERE town = 'town 3' GROUP BY day",
        f"SELECT town, day, sum(price * units), count(*) FROM {JOIN} GROUP BY ALL",
        f"SELECT count(DISTINCT day), sum(price * units) FROM {JOIN} WHERE town > 'town 6'",
    ),
    "parameters": (
        "different group-bys",
        *((f"SELECT sum(price * units) FROM {JOIN} WHERE units >= ? AND day <> ?", [1, d]) for d in range(4)),
    ),
    "within one query": (
        "identical expression",
        "SELECT day FROM (SELECT day, median(price) AS m FROM sale GROUP BY day) "
        "WHERE m >= (SELECT avg(m) FROM (SELECT median(price) AS m FROM sale GROUP BY day))",
    ),
    "a correlated subquery": (
        "identical expression",
        *(
            f"SELECT count(*), {n} FROM store s WHERE (SELECT price FROM sale WHERE store = s.id "
            "AND price > s.id ORDER BY price LIMIT 1) > 120"
            for n in (1, 2)
        ),
    ),
}


@pytest.mark.parametrize("case", MUST_SHARE)
def test_one_producer_reads_the_rows_once(shop, case):
    kind, *queries = MUST_SHARE[case]
    shared = shop.run(*queries)
    assert (shared.kinds, shared.rows_read) == ([kind], ROWS), shared.text
    assert all(shared.answers)


MUST_NOT_SHARE = {
    "identical expression": (
        "SELECT day, sum(price + floor(random())) FROM sale GROUP BY day",
        "SELECT day, sum(price + floor(random())) FROM sale GROUP BY day",
    ),
    "exact top-k": (
        "SELECT id FROM sale ORDER BY price, id LIMIT 3",
        "SELECT id FROM sale ORDER BY price DESC, id LIMIT 10",
        "SELECT id FROM sale WHERE day = 1 ORDER BY price, id LIMIT 10",
    ),
    "percentile ranks": (
        "SELECT day, median(price) FROM sale GROUP BY day",
        "SELECT day, quantile_cont(units, 0.9) FROM sale GROUP BY day",
        "SELECT units, quantile_cont(price, 0.9) FROM sale GROUP BY units",
    ),
    "shared scan": (
        "SELECT count(*) FROM sale JOIN store ON store = store.id WHERE town = 'town 1'",
        "SELECT count(*) FROM sale JOIN store ON day = store.id WHERE town = 'town 1'",
        "SELECT count(*) FROM sale LEFT JOIN store ON store = store.id AND town = 'town 1'",
    ),
    "different group-bys": (
        "SELECT day, mode(units) >= 0 FROM sale GROUP BY day",
        "SELECT units, mode(units) >= 0 FROM sale GROUP BY units",
        "SELECT mode(units) >= 0 FROM sale",
    ),
}


@pytest.mark.parametrize("kind", MUST_NOT_SHARE)
def test_what_must_not_share(shop, kind):
    assert kind not in shop.run(*MUST_NOT_SHARE[kind]).kinds


def test_keys_that_multiply_to_every_row_cost_more_together(shop):
    shared = shop.run(
        *(f"SELECT {key}, sum(units) FROM sale GROUP BY 1" for key in ("store", "price % 1000"))
    )
    assert "different group-bys" not in shared.kinds


def test_narrow_ranges_far_apart_stay_alone_and_say_why(shop):
    shared = shop.run(*(f"SELECT id, price FROM sale WHERE id BETWEEN {n} AND {n + 9}" for n in (5, 39_000)))
    assert shared.kinds == [] and shared.rows_read < ROWS / 2
    assert "alone: query 2 (shared scan: one producer for 2 readers would cost" in shared.text


def test_a_demanding_reader_does_not_spoil_it_for_the_rest(shop):
    keys = ("day", "units", "day, units", "sale.id, price")
    shared = shop.run(*(f"SELECT {key}, sum(price * units * day) FROM {JOIN} GROUP BY ALL" for key in keys))
    cube = shared.text.partition("different group-bys")[2].partition("together")[0]
    assert [f"reader query {n}" in cube for n in (1, 2, 3, 4)] == [True, True, True, False], shared.text


def test_a_producer_may_be_a_reader(shop):
    top = f"SELECT sale.id, name FROM {JOIN} ORDER BY price, sale.id LIMIT "
    shared = shop.run(top + "2", top + "5", f"SELECT town, sum(price * units) FROM {JOIN} GROUP BY town")
    assert "reader producer" in shared.text and shared.rows_read == ROWS


def test_groups_of_no_rows(shop):
    shared = shop.run(
        f"SELECT count(*), sum(price * units), count(DISTINCT day) FROM {JOIN} WHERE town = 'none'",
        f"SELECT day, count(*), sum(price * units) FROM {JOIN} WHERE town = 'none' GROUP BY day",
        f"SELECT town, count(*), sum(price * units) FROM {JOIN} GROUP BY town",
        f"SELECT day, count(*), sum(price * units) FROM {JOIN} GROUP BY day",
    )
    assert "different group-bys" in shared.kinds and shared.answers[:2] == [[(0, None, 0)], []]


class FirstRows:
    """An eighth kind: the first rows of a filter in no stated order, which no other kind shares."""

    name = "first rows"

    def read(self, node):
        match node:
            case Limit(Filter(Scan()) as rows, int(count), offset):
                return rows, count + offset

    def cover(self, needs):
        return max(needs)

    def produce(self, key, cover, estimates):
        return Limit(key, cover)

    def derive(self, reader, producer):
        return replace(reader, input=producer)

    def describe(self, need):
        return f"{need} rows"


def test_an_eighth_kind_needs_no_change_to_the_rule(shop, monkeypatch):
    queries = [f"SELECT id FROM sale WHERE price = 77 OR price = id LIMIT {n}" for n in (3, 4)]
    assert len(kinds.KINDS) == 7 and shop.run(*queries).kinds == []
    monkeypatch.setattr(kinds, "KINDS", [*kinds.KINDS, FirstRows()])
    shared = shop.run(*(query + " " for query in queries))  # not the plan that is kept
    assert shared.kinds == ["first rows"] and "covers: 4 rows" in shared.text
    assert [len(rows) for rows in shared.answers] == [3, 4]


def test_readers_that_follow_one_link_may_compute_per_entry(shop):
    """The kernel is written again once the results per entry are known, and must then find them."""
    for _ in range(2):  # which learns the link
        shop.db.sql(f"SELECT count(town) FROM {JOIN}")
    shared = shop.run(
        f"SELECT price, sum(length(replace(town, 'w', 'vv')) * units) FROM {JOIN} GROUP BY 1",
        f"SELECT note, day, units, max(length(replace(name, 's', 'zz')) + sale.id) FROM {JOIN} GROUP BY ALL",
    )
    assert shared.rows_read == ROWS

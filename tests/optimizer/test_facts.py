import pytest
from small_shop import SHOP, Shop, ref

from oncedb.columns.tables import RowNumber
from oncedb.datatypes.types import INTEGER
from oncedb.optimizer.estimates import Estimates
from oncedb.optimizer.facts import Facts
from oncedb.plan.expressions import new_column
from oncedb.plan.nodes import Scan


def first_output(sql, shop=SHOP):
    query, _ = shop.optimized(sql, ["aggregate_early"])
    return query.plan, query.outputs[0]


@pytest.mark.parametrize(
    ("sql", "nullable"),
    [
        ("SELECT x FROM item", True),
        ("SELECT y + 1 FROM item", False),
        ("SELECT x FROM item WHERE x > 0", False),
        ("SELECT x FROM item WHERE x > 0 OR y > 0", True),
        ("SELECT o.y FROM customer c LEFT JOIN orders o ON o.p = c.id", True),
        ("SELECT sum(y) FROM item", True),
        ("SELECT sum(y) FROM item GROUP BY p", False),
        ("SELECT y FROM item UNION ALL SELECT x FROM item", True),
    ],
)
def test_nullable(sql, nullable):
    assert Facts(SHOP).nullable(*first_output(sql)) == nullable


@pytest.mark.parametrize(
    ("sql", "unique"),
    [
        ("SELECT o.id FROM orders o JOIN customer c ON o.p = c.id", True),
        ("SELECT c.id FROM orders o JOIN customer c ON o.p = c.id", False),
        ("SELECT o.id FROM orders o JOIN note n ON o.p = n.id", False),
        ("SELECT p FROM item GROUP BY p", True),
        ("SELECT p FROM item GROUP BY p, x", False),
    ],
)
def test_unique(sql, unique):
    plan, column = first_output(sql)
    assert Facts(SHOP).is_unique(plan, {column}) == unique


@pytest.mark.parametrize("linked", [True, False])
def test_a_link_proves_its_parent_key_unique(linked):
    shop = Shop(declared=False, linked=linked)
    plan, column = first_output("SELECT c.id FROM customer c SEMI JOIN orders o ON o.p = c.id", shop)
    assert Facts(shop).unique_keys(plan) == ((frozenset([column]),) if linked else ())


@pytest.mark.parametrize(("kind", "classes"), [("INNER", 1), ("LEFT", 0)])
def test_only_inner_joins_equate_columns(kind, classes):
    plan, _ = first_output(f"SELECT o.p FROM orders o {kind} JOIN customer c ON o.p = c.id")
    assert len(Facts(SHOP).equivalences(plan)) == classes


def test_row_numbers_and_links():
    row, parent = new_column("row", INTEGER), new_column("parent", INTEGER)
    scan = Scan(ref("item"), ((row, RowNumber.SLOT), (parent, SHOP.links(ref("item"))[0])))
    facts, estimates = Facts(SHOP), Estimates(SHOP)
    assert facts.unique_keys(scan) == (frozenset([row]),)
    assert (facts.nullable(scan, row), facts.nullable(scan, parent)) == (False, True)
    assert (estimates.distinct(scan, row), estimates.distinct(scan, parent)) == (1_000_000, 100_000)


@pytest.mark.parametrize(
    ("sql", "rows"),
    [
        ("SELECT id FROM item WHERE x >= 10 AND x < 30", 200_000),
        ("SELECT i.id FROM item i JOIN orders o ON i.p = o.id WHERE i.x = 1 AND o.x < 10", 1_000),
        ("SELECT i.id FROM item i JOIN orders o ON i.p = o.id AND i.x = o.x", 1_000_000),
        ("SELECT id FROM orders WHERE p IN (SELECT id FROM customer WHERE x < 50)", 50_000),
        ("SELECT x FROM item GROUP BY x, y", 10_000),
    ],
)
def test_estimated_rows(sql, rows):
    assert Estimates(SHOP).rows(first_output(sql)[0]) == pytest.approx(rows)

"""Small tables of integers whose statistics claim that they are large, and queries planned over them."""

import random
from collections import Counter
from functools import cache
from types import SimpleNamespace

import duckdb
from plan_interpreter import run, value

from oncedb.columns.tables import Field, LinkKey, Statistics, Table, TableRef
from oncedb.datatypes.types import INTEGER
from oncedb.optimizer import Driver
from oncedb.plan import nodes as n
from oncedb.plan.display import show_plan
from oncedb.plan.traversal import inputs, nodes
from oncedb.sql import bind, parse
from plain_names import PlainNames

# Each has `id`, a reference `p` to its parent's, and the values `x` and `y`. The rows claimed, and held.
TABLES = {
    "region": (None, 10, 3),
    "customer": ("region", 10_000, 7),
    "orders": ("customer", 100_000, 10),
    "item": ("orders", 1_000_000, 14),
    "note": ("customer", 50_000, 9),  # its `id` is neither unique nor always there
}


def ref(name):
    return TableRef("stored", name)


class _Table(Table):
    fields = tuple(Field(name, INTEGER) for name in ("id", "p", "x", "y"))

    def __init__(self, name, declared):
        parent, self.rows, held = TABLES[name]
        rng = random.Random(name)
        self.parent_rows = TABLES[parent][1] if parent else 1
        self.keyed = name != "note"
        self.unique_keys = ((0,),) if self.keyed and declared else ()
        self.data = [
            (
                number if self.keyed else rng.choice((None, 1, 2, 3)),
                rng.choice((None, *range(held // 2 + 2))),
                rng.choice((None, 0, 1, 2, 3)),
                rng.randrange(4),
            )
            for number in range(held)
        ]

    def statistics(self, field):
        distinct = (self.rows, self.parent_rows, 100, 100)[field]
        return Statistics((not self.keyed, True, True, False)[field], (0, distinct - 1), distinct)


class Shop(PlainNames):
    """A catalog. With `declared`, ids are unique keys; with `linked`, each table links to its parent."""

    def __init__(self, declared=True, linked=True):
        self.tables = {name: _Table(name, declared) for name in TABLES}
        self.linked = linked

    def table(self, table):
        return self.tables[table.name]

    def links(self, child):
        parent = TABLES[child.name][0]
        return [LinkKey(child, (1,), ref(parent), (0,))] if parent and self.linked else []

    def link(self, key):
        return SimpleNamespace(parents=SimpleNamespace(nullable=True))

    def why_no_link(self, key):
        return "there is none"

    def table_names(self):
        return list(TABLES)

    def evaluate(self, expr):
        return value(expr, {})

    def bound(self, sql):
        return bind(parse(sql)[0], self, []).query

    def optimized(self, sql, disabled=()):
        """The query and the rules that fired. Links guide the join order, but are not put to use."""
        driver = Driver(self, lambda exprs: list(map(self.evaluate, exprs)), frozenset(disabled))
        query = driver.optimize(self.bound(sql))
        defined = Counter(
            column
            for node in nodes(query.plan)
            for column in node.columns.difference(*(child.columns for child in inputs(node)))
        )
        assert max(defined.values(), default=1) == 1, show_plan(query.plan)
        return query, driver.fired

    def plan(self, sql):
        return self.optimized(sql)[0].plan

    def check(self, sql, disabled=()):
        """Asserts DuckDB's rows, and returns the rules that fired."""
        query, fired = self.optimized(sql, disabled)
        assert Counter(run(query, self)) == Counter(expected(sql)), f"{sql}\n{show_plan(query.plan)}"
        return fired


SHOP = Shop()


@cache
def _duck():
    duck = duckdb.connect(config={"threads": 1})
    duck.execute("PRAGMA disable_optimizer")
    for name, table in SHOP.tables.items():
        duck.execute(f"CREATE TABLE {name} (id INTEGER, p INTEGER, x INTEGER, y INTEGER)")
        duck.executemany(f"INSERT INTO {name} VALUES (?, ?, ?, ?)", table.data)
    return duck


@cache
def expected(sql):
    return _duck().execute(sql).fetchall()


def shape(plan):
    """The joins and aggregates of a plan as nested text; a filtered table has a `?`."""
    match plan:
        case n.Scan():
            return plan.alias or plan.table.name
        case n.Join():
            return f"({shape(plan.left)} {plan.kind.value} {shape(plan.right)})"
        case n.Filter():
            return f"{shape(plan.input)}?"
        case n.Aggregate() | n.Shared() | n.Limit() | n.Sort() | n.UnionAll() | n.Values():
            return f"{type(plan).__name__.lower()}[{', '.join(map(shape, inputs(plan)))}]"
    return shape(plan.input)

"""Random batches of overlapping queries give DuckDB's rows, whatever they share.

ONCEDB_SEEDS=17:18 runs only seed 17.
"""

import os
import random

import pytest

import thresholds
from benchmarks.answers import difference, order_columns
from oncedb.session.planning.planner import Planner
from oncedb.session.statements.select import Queries
from oncedb.sharing import kinds
from oncedb.sharing.selection import Selection
from random_campaign import declare_some_keys, insert
from random_queries import RandomQuery, random_query
from random_tables import random_tables


def seeds():
    if chosen := os.environ.get("ONCEDB_SEEDS"):
        return range(*map(int, chosen.split(":")))
    return [*range(2), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 14))]


class Dashboard:
    """Tiles over one join, which draw their filters, keys and aggregates from small pools."""

    def __init__(self, rng, tables):
        self.rng, self.query = rng, RandomQuery(rng, tables)
        query = self.query
        self.source = query.joins()
        alias = rng.choice(list(query.scope))
        self.always = [query.condition() for _ in range(rng.choice((0, 0, 1)))]
        self.conditions = [query.condition() for _ in range(3)]
        self.conditions += (f"{alias}.n = 1", f"{alias}.n > 3", f"{alias}.d < DATE '2024-01-15'")
        self.keys = [query.value() for _ in range(2)] + [f"{alias}.s", f"{alias}.n", f"month({alias}.d)"]
        self.aggregates = [query.aggregate() for _ in range(3)] + [f"count(DISTINCT {alias}.b)", "count(*)"]
        self.ranks = [f"quantile_{way}({alias}.n, {q})" for way in ("cont", "disc") for q in (0.1, 0.5)]
        self.shapes = [self.shape() for _ in range(4)]

    def shape(self):
        rng = self.rng
        return rng.sample(self.conditions, rng.choice((0, 1, 1, 2))), rng.sample(self.keys, rng.randint(0, 2))

    def tile(self):
        rng = self.rng
        conditions, keys = rng.choice(self.shapes) if rng.random() < 0.6 else self.shape()
        conditions = rng.sample([*self.always, *conditions], len(self.always) + len(conditions))
        body = f"FROM {self.source}" + (f" WHERE {' AND '.join(conditions)}" if conditions else "")
        if keys and rng.random() < 0.25:
            outputs = keys
        else:
            pool = self.ranks if rng.random() < 0.25 else self.aggregates
            outputs = [*keys, *rng.sample(pool, rng.randint(1, 2))]
            body += f" GROUP BY {', '.join(str(n + 1) for n in range(len(keys)))}" if keys else ""
        if rng.random() < 0.4:
            body += f" ORDER BY {', '.join(str(n + 1) for n in range(len(outputs)))}{self.query.limit()}"
        return f"SELECT {', '.join(f'{output} AS c{n}' for n, output in enumerate(outputs))} {body}"

    def queries(self):
        """Some tiles alone, and some within one query."""
        tiles = [self.tile() for _ in range(7)]
        a, b, c = (self.rng.choice(tiles) for _ in range(3))
        tiles += (
            f"SELECT (SELECT count(c0) FROM ({a})) AS c0, (SELECT count(*) FROM ({b})) AS c1",
            f"SELECT count(*) AS c0 FROM ({c}) AS l WHERE l.c0 IN (SELECT c0 FROM ({c}))",
            f"SELECT count(*) AS c0 FROM (SELECT c0 FROM ({a}) UNION ALL SELECT c0 FROM ({a}))",
        )
        ctes = ", ".join(f"{name} AS ({query})" for name, query in self.query.ctes.items())
        return [f"WITH {ctes} {tile}" if ctes else tile for tile in tiles]


@pytest.fixture
def shared_runs(monkeypatch):
    """How many queries each shared program answered. An error there would be hidden by a run alone."""
    counts, each, prepare = [], Queries.each, Planner.prepare

    def spied_each(*args):
        outcomes = each(*args)
        assert not [outcome for outcome in outcomes if isinstance(outcome, Exception)]
        counts.append(len(outcomes))
        return outcomes

    def spied_prepare(*args):
        try:
            return prepare(*args)
        except Exception as error:
            raise AssertionError("planning failed") from error

    monkeypatch.setattr(Queries, "each", spied_each)
    monkeypatch.setattr(Planner, "prepare", spied_prepare)
    return counts


@pytest.mark.slow
@pytest.mark.parametrize("seed", seeds())
def test_random_batches_agree_with_duckdb(seed, both, monkeypatch, shared_runs):
    rng = random.Random(seed)
    thresholds.move(monkeypatch, list(thresholds.CHOICES)[seed % 3])
    if seed % 2:  # producers are free, so that everything shares which can
        monkeypatch.setattr(Selection, "_producing", lambda *_: 0.0)
        monkeypatch.setattr(Selection, "_least_gain", lambda *_: 0.0)
        monkeypatch.setattr(
            kinds, "KINDS", [kinds.KINDS[0], *rng.sample(kinds.KINDS[1:], len(kinds.KINDS) - 2)]
        )
    sized = random_tables(rng)
    tables = [table for table, _ in sized]
    for table, size in sized:
        both.duck.execute(table.create_statement())
        both.db.sql(table.create_statement() + " PARTITIONED BY (n)" * (seed % 5 == 4))
        insert(both, table, table.grow(rng, size))
    declare_some_keys(both.db, rng, tables)

    queries = Dashboard(rng, tables).queries() + [random_query(rng, tables) for _ in range(2)] * 2
    for _ in range(2):  # the second time with links, and with more rows
        for sql, result in zip(queries, both.db.batch(queries), strict=True):
            expected = both.duck.execute(sql).fetchall()
            assert difference(result.fetchall(), expected, order_columns(sql, result.columns)) is None, sql
        insert(both, tables[-1], tables[-1].grow(rng, 20))
    assert len(shared_runs) == 2 and min(shared_runs) > 1

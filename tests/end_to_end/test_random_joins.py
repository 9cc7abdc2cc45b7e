"""Random tables and queries give DuckDB's rows, whichever way the joins are done.

ONCEDB_SEEDS=200 runs seeds 0 to 199, and ONCEDB_SEEDS=17:18 runs only seed 17.
"""

import os
import random
from contextlib import contextmanager

import pytest

import oncedb
import thresholds
from benchmarks.answers import difference, order_columns
from oracle import Pair, uses_link
from random_queries import random_query
from random_tables import random_tables

QUERIES_PER_SEED = 10
# The first mode meets new joins, the second learns their links, and the later ones their backward indexes.
MODES = (
    "links = true; SET join_filter_limit = 10000",
    "links = true; SET join_filter_limit = 10000",
    "links = true; SET join_filter_limit = 0",
    "links = true; SET join_filter_limit = 3",
    "links = true; SET join_filter_limit = 10000",
    "links = false; SET join_filter_limit = 10000",
    "links = false; SET join_filter_limit = 0",
)


def seeds():
    if chosen := os.environ.get("ONCEDB_SEEDS"):
        return range(*map(int, chosen.split(":")))
    return [*range(3), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(3, 24))]


@contextmanager
def noting(text):
    try:
        yield
    except Exception as error:
        error.add_note(text)
        raise


def insert(both, table, rows):
    both.register("staged", rows)
    both.execute(f"INSERT INTO {table.name} SELECT * FROM staged")


def declare_some_keys(db, rng, tables):
    for reference in (reference for table in tables for reference in table.references):
        if rng.random() < 0.3 and reference.parent.most_repeats(reference.parent_columns) <= 1:
            db.sql(
                f"ALTER TABLE {reference.child.name} ADD FOREIGN KEY ({', '.join(reference.child_columns)}) "
                f"REFERENCES {reference.parent.name} ({', '.join(reference.parent_columns)}) NOT ENFORCED"
            )
    for table in tables:
        if rng.random() < 0.4:
            db.sql(f"CREATE INDEX by_{table.name} ON {table.name} ({rng.choice(('p_id', 'p_code', 'n'))})")


def check_every_way(both, sql):
    """Returns whether the query used a link."""
    expected = both.duck.execute(sql).fetchall()
    for mode in MODES:
        with noting(f"SET {mode}; {sql}"):
            result = both.db.sql(f"SET {mode}; {sql}")
            assert difference(result.fetchall(), expected, order_columns(sql, result.columns)) is None
    assert not uses_link(both.db, sql)
    both.db.sql("SET links = true")
    return uses_link(both.db, sql)


@pytest.mark.parametrize("seed", seeds())
def test_random_queries_agree_with_duckdb(seed, duck, tmp_path, monkeypatch):
    thresholds.move(monkeypatch, list(thresholds.CHOICES)[seed % 3])
    rng = random.Random(seed)
    sized = random_tables(rng)
    tables = [table for table, _ in sized]
    plain = f"SELECT p.s, count(*), sum(c.m) FROM {tables[-1].name} c JOIN t0 p ON c.p_id = p.id GROUP BY p.s"
    with oncedb.connect(tmp_path / "db" if seed % 2 else None, threads=rng.choice((1, 2, 4))) as db:
        both = Pair(db, duck)
        for table, size in sized:
            duck.execute(table.create_statement())
            keys = rng.choice(("id", "p_id", "p_code", "n", "p_id, n")) if seed % 4 == 2 else None
            db.sql(table.create_statement() + (f" PARTITIONED BY ({keys})" if keys else ""))
            insert(both, table, table.grow(rng, size))
        declare_some_keys(db, rng, tables)

        queries = [random_query(rng, tables) for _ in range(QUERIES_PER_SEED)]
        assert check_every_way(both, plain), "a plain join to a unique key should use its link"
        for sql in queries:
            check_every_way(both, sql)

        # New parents adopt orphans, new children lie past the end of their links, and some keys now repeat.
        for table in tables:
            if rng.random() < 0.7:
                repeat = table is not tables[0] and rng.random() < 0.3
                insert(both, table, table.grow(rng, rng.choice((1, 6, 50)), repeat_a_key=repeat))
        assert check_every_way(both, plain), "a link should be built again after an insert"
        for sql in queries:
            check_every_way(both, sql)

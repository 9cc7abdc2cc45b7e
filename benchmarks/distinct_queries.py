"""Runs queries that each need a plan and machine code of their own, and shows that memory stays flat."""

import argparse
import gc
import itertools
from pathlib import Path

import oncedb
from benchmarks.timing import anonymous_bytes

TABLE = "CREATE TABLE t AS SELECT i a, i % 7 b, i * 3 % 11 c, i // 9 d, 'v' || i % 5 s FROM range(100) r(i)"
SHAPES = (
    "SELECT sum({}) FROM t WHERE a > {}",
    "SELECT s, max({}) FROM t WHERE a <> {} GROUP BY s ORDER BY s",
    "SELECT count(*) FROM t JOIN (SELECT {} AS k FROM t) u ON t.a = u.k AND t.d < {}",
)


def distinct_queries():
    """Literals are arguments of the code, so the expressions have to differ."""
    terms = [operator + column for operator in "+-*" for column in "abcd"]
    for number, chosen in enumerate(itertools.product(terms, repeat=5)):
        yield SHAPES[number % len(SHAPES)].format("a" + "".join(chosen), number)


def levels(count, steps):
    """The queries so far, the anonymous bytes and the mappings, after each equal step. Linux only."""
    queries = distinct_queries()
    with oncedb.connect() as db:
        db.sql(TABLE)
        for step in range(1, steps + 1):
            for sql in itertools.islice(queries, count // steps):
                db.sql(sql).fetchall()
            gc.collect()
            yield count // steps * step, anonymous_bytes(), Path("/proc/self/maps").read_text().count("\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.distinct_queries", description=__doc__)
    parser.add_argument("--queries", type=int, default=10_000)
    for done, size, mappings in levels(parser.parse_args().queries, 10):
        print(f"{done:>8,} queries {size / 1e6:>8.1f} MB {mappings:>7,} mappings", flush=True)

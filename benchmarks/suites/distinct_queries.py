"""Shows that memory stays flat: over queries with plans of their own, and over texts with other literals."""

import gc
import itertools
from pathlib import Path

import oncedb
from benchmarks.harness.cases import Case
from benchmarks.harness.memory import anonymous_bytes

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


def distinct_texts():
    """Every hundredth needs a plan of its own, for its LIMIT."""
    for number in itertools.count():
        limit = "" if number % 100 else f" LIMIT {number + 1}"
        yield SHAPES[number % len(SHAPES)].format(f"a + {number}", number / 7) + limit


def levels(count, steps, texts=distinct_queries):
    """The queries so far, the anonymous bytes and the mappings, after each equal step. Linux only."""
    queries = texts()
    with oncedb.connect() as db:
        db.sql(TABLE)
        for step in range(1, steps + 1):
            for sql in itertools.islice(queries, count // steps):
                db.sql(sql).fetchall()
            gc.collect()
            yield count // steps * step, anonymous_bytes(), Path("/proc/self/maps").read_text().count("\n")


def run(bench, _):
    for name, texts, count in (("plans", distinct_queries, 10_000), ("literals", distinct_texts, 100_000)):
        case = Case(name)
        with bench.workers(sides=bench.ours) as workers:
            for worker in workers:
                for done, size, mappings in worker.call(_levels, bench.sized(count, least=10), texts):
                    case.figures[worker.side.name] |= {
                        f"MB after {done}": size / 1e6,
                        f"mappings after {done}": mappings,
                    }
        yield case


def _levels(_, count, texts):
    return list(levels(count, 5, texts))

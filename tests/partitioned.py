"""Partitioned tables and queries over them, for tests in this process and on a cluster."""

import re

from oracle import explain

PARTITION_WISE = [
    *(f"SELECT * FROM a {kind} JOIN b ON a.p = b.p AND v < w" for kind in ("", "LEFT", "RIGHT", "FULL")),
    *(f"SELECT * FROM a {kind} JOIN b ON a.p = b.p AND a.k = b.k" for kind in ("SEMI", "ANTI")),
    "SELECT * FROM a JOIN b ON a.p IS NOT DISTINCT FROM b.p AND a.k = b.k",
    "SELECT v, a.k IN (SELECT nullif(k, 1) FROM b WHERE b.p = a.p) FROM a",
    "SELECT v, (SELECT max(w) FROM b WHERE b.p = a.p) FROM a",
    "SELECT * FROM (SELECT p q, sum(v) FROM a GROUP BY p) JOIN (SELECT DISTINCT p, k FROM b) ON q = p",
    "WITH c AS MATERIALIZED (SELECT p, k, count(*) n FROM a GROUP BY ALL) FROM c JOIN c d USING (p, n)",
    "SELECT *, rank() OVER (PARTITION BY p ORDER BY w) FROM a JOIN b USING (p, k)",
    "SELECT x, count(*), min(v), avg(w) FROM a JOIN b USING (p, k) LEFT JOIN plain USING (k) GROUP BY x",
    "SELECT median(v), count(DISTINCT w) FROM a JOIN b USING (p)",
    "SELECT count(*), sum(v) FROM a JOIN b USING (p) WHERE p * p = 2",
    "SELECT p, sum(v) FROM (SELECT p, v FROM a UNION ALL SELECT p::BIGINT, w FROM b) GROUP BY p",
    "SELECT v, w FROM a JOIN b USING (p) ORDER BY v + w DESC, v LIMIT 7 OFFSET 2",
]


def create(both, name, keys, query):
    both.duck.execute(f"CREATE TABLE {name} AS {query}")
    both.db.sql(f"CREATE TABLE {name} PARTITIONED BY ({keys}) AS {query}")


def create_tables(both):
    """Partitions 1 to 5 and NULL in `a`, 3 to 7 and NULL in `b`."""
    create(both, "a", "p", "SELECT nullif(i % 6, 0) AS p, i % 7 AS k, i AS v FROM range(120) r(i)")
    create(both, "b", "p", "SELECT nullif(i % 6 + 2, 2)::INT AS p, i % 5 AS k, i AS w FROM range(90) r(i)")
    both.execute("CREATE TABLE plain AS SELECT i AS k, i * 2 AS x FROM range(6) r(i)")
    create(both, "c", "k, p", "SELECT i % 4 + 1 AS p, nullif(i % 3, 0) AS k, i AS u FROM range(30) r(i)")


def fact(db, sql, name):
    return [int(value) for value in re.findall(rf" {name}=(\d+)", explain(db, sql, analyze=True))]


def random_relation(rng, depth):
    """Of the columns p, k and n."""
    if not depth:
        table, value = rng.choice(
            (("a", "v"), ("b", "w"), ("c", "u"), ("(SELECT *, k + 1 p FROM plain)", "x"))
        )
        return f"(SELECT p, k, {value} AS n FROM {table} WHERE {rng.choice(('true', 'p <> 4', 'k < 3'))})"
    below, keys = random_relation(rng, depth - 1), rng.choice(("p", "k", "p, k"))
    kind = rng.choice(("INNER", "LEFT", "RIGHT", "FULL", "SEMI", "ANTI"))
    equal = rng.choice(("=", "=", "IS NOT DISTINCT FROM"))
    on = " AND ".join([*(f"l.{key} {equal} r.{key}" for key in keys.split(", ")), "l.n % 3 > r.n % 4"])
    side = "l" if kind in ("SEMI", "ANTI") else rng.choice("lr")
    other = random_relation(rng, depth - 1)
    joined = f"(SELECT {side}.p, {side}.k, l.n FROM {below} l {kind} JOIN {other} r ON {on})"
    grouped = f"(SELECT min(p) AS m, p, k, count(*) AS n FROM {joined} GROUP BY p, k)"
    return rng.choice(
        (joined, grouped, f"(SELECT p, k, count(*) OVER (PARTITION BY {keys}) n FROM {joined})")
    )

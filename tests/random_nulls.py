"""Random queries whose answers NULLs decide, over small tables with few distinct values.

Every table has the same columns: a unique `id`, a `k` that is mostly an `id` of `p`, the numbers `n` and `m`,
a short string `s` and a long one `t`. The table `e` is empty.
"""

from itertools import count

import pyarrow as pa

NUMBERS = ("INTEGER", "INTEGER", "INTEGER", "BIGINT", "UTINYINT", "HUGEINT", "DOUBLE", "DECIMAL(9, 2)")
WORDS = ("", "a", "ab", "b", "é", "a%", "a.b", "a\nb", "the quick brown fox ", "over the lazy dog")
PATTERNS = ("%", "", "_", "a%", "%b", "%a%b%", "%fox%", "%the%the%", "the quick%", "%dog", "%é_%", "%n f%")
REGEXES = (
    "",
    "a",
    "^a",
    "b$",
    "^ab$",
    "^$",
    "a.b",
    "a.*b",
    "^a.*b$",
    "a%",
    "a_",
    r"a\.b",
    "fox|é",
    "the.*dog",
)
COMPARISONS = ("=", "=", "<>", "<", "<=", ">", ">=")
JOINS = ("", "LEFT", "LEFT", "RIGHT", "FULL", "SEMI", "ANTI")
# DuckDB refuses a correlated `(x, y) IN (query)`, so these three parts are replaced by its definition.
ROW_IN = {
    "(/*row*/(": (
        "(SELECT CASE WHEN bool_or(l1 = r1 AND l2 = r2) THEN true "
        "WHEN bool_or((l1 = r1 AND l2 = r2) IS NULL) THEN NULL ELSE false END FROM (SELECT "
    ),
    ") /*row*/IN (": ") lhs(l1, l2), (",
    ")/*row*/)": ") rhs(r1, r2))",
}


def for_duckdb(sql):
    for ours, theirs in ROW_IN.items():
        sql = sql.replace(ours, theirs)
    return sql


def random_columns(rng):
    key, n, m = rng.choice(("INTEGER", "BIGINT")), rng.choice(NUMBERS), rng.choice(NUMBERS)
    return f"id INTEGER, k {key}, n {n}, m {m}, s VARCHAR, t VARCHAR"


def random_change(rng):
    """A statement that leaves each `id` unique."""
    name, test = rng.choice("aabp"), NullQuery(rng).test(["z"])
    return rng.choice(
        (
            f"DELETE FROM {name} z WHERE id % 2 = 1 AND {test}",
            f"UPDATE {name} z SET {rng.choice('knmst')} = NULL WHERE id % 3 = 1 AND {test}",
            f"UPDATE {name} z SET k = k + 1, t = t || 'b' WHERE {test}",
            f"INSERT INTO {name} SELECT id + 1 + (SELECT max(id) FROM {name}), k, n, m, s, t FROM c",
        )
    )


def random_rows(rng):
    """The rows of each table, by its name."""
    texts = ["".join(rng.choices(WORDS, k=rng.randint(1, 4))) for _ in range(rng.choice((5, 40)))]
    parents = rng.choice((5, 8, 20))
    sizes = {"p": parents, "a": rng.choice((20, 60, 200)), "b": rng.choice((5, 12, 40)), "c": 7, "e": 0}

    def rows(size):
        def column(values, type):
            nulls = rng.choice((0, 0.2, 0.2, 0.2, 0.4))
            return pa.array([None if rng.random() < nulls else rng.choice(values) for _ in range(size)], type)

        numbers = [column(range(end), pa.int32()) for end in (parents + rng.choice((0, 2)), 4, 6)]
        strings = [column(values, pa.string()) for values in (WORDS[:5], texts)]
        return pa.table([pa.array(range(size), pa.int32()), *numbers, *strings], ["id", *"knmst"])

    return {name: rows(size) for name, size in sizes.items()}


def null_query(rng):
    return NullQuery(rng).query()


class NullQuery:
    """A `scope` is a list of the aliases in sight, and a `depth` is how many more subqueries may nest."""

    def __init__(self, rng):
        self.rng, self.aliases = rng, (f"x{n}" for n in count())

    def pick(self, *choices):
        """One of the choices; a function is called only if it is chosen."""
        choice = self.rng.choice(choices)
        return choice() if callable(choice) else choice

    def column(self, scope, names="nnmmk"):
        return f"{self.rng.choice(scope)}.{self.rng.choice(names)}"

    def number(self, scope):
        x, y = self.column(scope), self.column(scope)
        if self.rng.random() < 0.75:
            return x
        return self.pick(
            f"coalesce({x}, 1)",
            f"({x} + {y})",
            f"nullif({x}, 2)",
            f"({x} IS NULL)::INTEGER",
            f"CASE WHEN {x} > 1 THEN {y} ELSE 0 END",
            f"{self.rng.choice(scope)}.id",
            "(1 + 1)",
            "NULL::INTEGER",
        )

    def comparison(self, left, right):
        if self.rng.random() < 0.12:
            return f"{self.column(left, 'st')} {self.pick(*COMPARISONS)} {self.column(right, 'st')}"
        operator = self.pick(*COMPARISONS, "=", "IS DISTINCT FROM", "IS NOT DISTINCT FROM")
        return f"({self.number(left)} {operator} {self.number(right)})"

    def relating(self, inner, outer):
        a, b, c = (self.comparison(inner, outer) for _ in range(3))
        equal = self.pick(
            f"{self.column(inner)} = {self.column(outer)}",
            f"{self.column(inner, ['id'])} = {self.column(outer, 'k')}",
            f"{self.column(inner, 'k')} = {self.column(outer, ['id'])}",
        )
        return self.pick(
            *(equal, equal, a, f"{equal} AND {a}", f"{a} AND {b}", f"({a} OR {b})", f"({a} OR {b} AND {c})"),
            f"{equal} AND {self.test(outer)}",
            f"{equal} AND {self.test(inner)}",
            f"({equal} OR {self.test(inner + outer)})",
            self.test(outer),
        )

    def test(self, scope):
        x, text = self.number(scope), self.column(scope, "stt")
        return self.pick(
            f"{x} IS NULL",
            f"{x} IS NOT NULL",
            f"{x} {self.pick(*COMPARISONS)} {self.rng.randrange(4)}",
            f"{x} {self.pick('IN', 'NOT IN')} (1, {self.pick('2', 'NULL', self.column(scope))})",
            f"{text} {self.pick('LIKE', 'NOT LIKE')} '{self.pick(*PATTERNS)}'",
            f"{self.pick('', 'NOT ')}regexp_matches({text}, '{self.pick(*REGEXES)}')",
            f"{text} {self.pick(*COMPARISONS)} '{self.pick(*WORDS)}'",
            self.comparison(scope, scope),
        )

    def aggregate(self, scope):
        x = self.column(scope)
        call = self.pick(
            *("count(*)", "count(*)", f"count({x})", f"count(DISTINCT {x})", f"quantile_disc({x}, 0.5)"),
            *(f"{name}({x})" for name in ("min", "max", "sum")),
        )
        return f"{call} FILTER ({self.test(scope)})" if self.rng.random() < 0.15 else call

    def window(self, scope):
        x, order = self.column(scope), f"ORDER BY {self.column(scope, 'nmt')}{self.direction()}"
        partition = self.pick("", f"PARTITION BY {self.column(scope, 'kkns')} ")
        return self.pick(
            f"{self.pick('rank', 'dense_rank')}() OVER ({partition}{order})",
            f"{self.pick('count', 'sum', 'min')}({x}) OVER ({partition}{self.pick('', order)})",
        )

    def direction(self):
        return self.pick("", " DESC", " NULLS FIRST", " DESC NULLS FIRST")

    def bound(self):
        return f"{self.pick('<=', '<=', '<', '=', '>')} {self.rng.randrange(4)}"

    def table(self, names="abbbccppe"):
        name, alias = self.rng.choice(names), next(self.aliases)
        if self.rng.random() < 0.15:
            n = self.pick("n", "coalesce(n, 0)", "1")
            name = f"(SELECT id, k, {n} AS n, m, s, t FROM {name} z WHERE {self.test(['z'])})"
        return f"{name} {alias}", [alias]

    def joined(self, outer, depth, names="abbccppe"):
        (left, ours), (right, theirs) = self.table(names), self.table("bcpppe")
        kind = self.pick(*JOINS)
        on = self.relating(theirs, ours)
        if outer and kind in ("", "LEFT") and self.rng.random() < 0.3:
            on += f" AND {self.comparison(ours + theirs, outer)}"
        if depth and self.rng.random() < 0.3:
            seen = ours + theirs if kind == "" else self.pick(ours, theirs)
            on += f" {self.pick('AND', 'OR')} {self.predicate(seen, depth)}"
        return f"{left} {kind} JOIN {right} ON {on}", ours if kind in ("SEMI", "ANTI") else ours + theirs

    def body(self, outer, depth):
        """The FROM and WHERE of a subquery, and its own aliases."""
        source, inner = self.joined(outer, 0, "bcp") if self.rng.random() < 0.15 else self.table()
        conditions = [self.relating(inner, outer) if self.rng.random() < 0.8 else self.test(inner)]
        if depth and self.rng.random() < 0.5:
            conditions.append(self.predicate(inner + outer, depth))
        return f"FROM {source} WHERE {self.pick(' AND ', ' AND ', ' OR ').join(conditions)}", inner

    def rows(self, outer, depth, width=1):
        """A subquery of numbers, which is the same set of rows however its ties are broken."""
        body, inner = self.body(outer, depth - 1)
        values = [self.number(inner + outer if self.rng.random() < 0.15 else inner) for _ in range(width)]
        items, rest = ", ".join(values), "".join(f", {value}" for value in values[1:])
        order = ", ".join(f"{n + 1}{self.direction()}" for n in range(width))
        aggregates = ", ".join(self.aggregate(inner) for _ in values)
        key = self.column(inner)
        operator = self.pick("UNION", "INTERSECT", "EXCEPT") + self.pick("", " ALL")
        return self.pick(
            *[f"SELECT {items} {body}"] * 5,
            f"SELECT DISTINCT {items} {body}",
            f"SELECT {items} {body} ORDER BY {order} "
            f"LIMIT {self.rng.randrange(4)}{self.pick('', ' OFFSET 1')}",
            f"SELECT {aggregates} {body}",
            f"SELECT {aggregates} {body} {self.pick('', f'GROUP BY {key}')} HAVING count(*) {self.bound()}",
            f"SELECT {aggregates} {body} GROUP BY {self.pick(key, key, f'ROLLUP ({key})')}",
            f"SELECT {items} {body} QUALIFY {self.window(inner)} {self.bound()}",
            f"SELECT {self.window(inner)}{rest} {body}",
            lambda: f"(SELECT {items} {body}) {operator} ({self.rows(outer, 1, width)})",
            lambda: f"SELECT {self.scalar(inner + outer, depth - 1)}{rest} {body}",
        )

    def scalar(self, outer, depth):
        if not depth:
            return self.number(outer)
        body, inner = self.body(outer, depth - 1)
        aggregate, parent = self.aggregate(inner), next(self.aliases)
        return self.pick(
            f"(SELECT {aggregate} {body})",
            f"(SELECT coalesce({aggregate}, 7) + {self.number(outer)} {body})",
            f"(SELECT {aggregate} {body} HAVING {self.aggregate(inner)} {self.bound()})",
            f"(SELECT {self.number(inner)} {body} ORDER BY 1{self.direction()} LIMIT 1)",
            f"(SELECT {self.number([parent])} FROM p {parent} WHERE {parent}.id = {self.column(outer)})",
            lambda: f"(SELECT {self.pick('count(*)', 'sum(v)')} FROM ({self.rows(outer, depth)}) r(v))",
            lambda: f"CASE WHEN {self.predicate(outer, depth)} THEN {self.number(outer)} ELSE 3 END",
        )

    def predicate(self, outer, depth):
        x, y, operator = self.number(outer), self.number(outer), self.pick(*COMPARISONS)
        negated = self.pick("", "NOT ")

        def of_text():
            body, inner = self.body(outer, depth - 1)
            name = self.pick("s", "t")
            return f"{self.column(outer, name)} {negated}IN (SELECT {self.column(inner, name)} {body})"

        core = self.pick(
            *[lambda: f"{x} {negated}IN ({self.rows(outer, depth)})"] * 2,
            *[lambda: f"{x} {operator} {self.pick('ANY', 'ALL')} ({self.rows(outer, depth)})"] * 2,
            lambda: f"{negated}EXISTS ({self.rows(outer, depth)})",
            lambda: f"{negated}(/*row*/({x}, {y}) /*row*/IN ({self.rows(outer, depth, 2)})/*row*/)",
            lambda: f"{x} {operator} {self.scalar(outer, depth)}",
            of_text,
        )
        return self.pick(
            *[f"({core})"] * 6,
            f"(NOT ({core}))",
            f"(({core}) IS {self.pick('NULL', 'NOT NULL', 'TRUE', 'NOT TRUE', 'FALSE', 'NOT FALSE')})",
            f"(({core}) {self.pick('OR', 'AND')} {self.test(outer)})",
        )

    def query(self):
        return self.pick(
            *[self.with_subqueries] * 6,
            self.lateral,
            self.of_joins,
            self.of_joins,
            self.ranked,
            self.with_cte,
        )

    def with_subqueries(self):
        depth = self.pick(1, 1, 2)
        source, scope = self.joined([], 1) if self.rng.random() < 0.25 else self.table("aaabp")
        ids, key = ", ".join(f"{alias}.id" for alias in scope), self.pick(*scope)
        return self.pick(
            *[lambda: f"SELECT {ids}, {self.predicate(scope, depth)} FROM {source}"] * 3,
            *[lambda: f"SELECT {ids} FROM {source} WHERE {self.predicate(scope, depth)}"] * 2,
            lambda: f"SELECT {ids}, {self.scalar(scope, depth)} FROM {source}",
            lambda: f"SELECT {ids}, {self.scalar(scope, 1)} FROM {source} WHERE {self.predicate(scope, 1)}",
            lambda: (
                f"SELECT {self.aggregate(scope)} FROM {source} "
                f"GROUP BY {key}.id, {key}.k, {key}.n, {key}.m, {key}.s, {key}.t "
                f"HAVING {self.predicate([key], depth)}"
            ),
        )

    def lateral(self):
        source, scope = self.table("abp")
        on = self.pick("true", "true", f"v {self.pick(*COMPARISONS)} {self.column(scope)}")
        return (
            f"SELECT {scope[0]}.id, v, w FROM {source} {self.pick('', 'LEFT')} JOIN "
            f"LATERAL ({self.rows(scope, self.pick(1, 2), 2)}) l(v, w) ON {on} "
            f"WHERE {self.pick('true', 'true', 'v IS NULL', 'w > 0')}"
        )

    def of_joins(self):
        source, scope = self.joined([], 0, "aab")
        if self.rng.random() < 0.4:
            table, more = self.table("cpp")
            source += (
                f" {self.pick('', 'LEFT', 'RIGHT', 'FULL')} JOIN {table} ON {self.relating(more, scope)}"
            )
            scope += more
        unmatched = f"{self.column(scope[-1:], ['id', 'k', 'n'])} IS NULL"
        where = self.pick("true", unmatched, f"{unmatched} AND {self.test(scope)}", self.test(scope))
        return self.summary(f"FROM {source} WHERE {where}", scope)

    def summary(self, body, scope):
        x, text, common = self.column(scope), self.column(scope, "st"), self.test(scope)
        keys = ", ".join(self.column(scope[-1:], "sstn") for _ in range(self.pick(1, 2)))
        return self.pick(
            f"SELECT {', '.join(f'{alias}.id' for alias in scope)}, {self.number(scope)}, {text} {body}",
            f"SELECT {text} AS v, {x} AS w {body} ORDER BY v{self.direction()}, w{self.pick('', ' LIMIT 5')}",
            f"SELECT {keys}, {self.aggregate(scope)}, min({text}), max({text}) {body} GROUP BY {keys}",
            f"SELECT {keys}, {self.aggregate(scope)} {body} GROUP BY {self.pick(keys, f'ROLLUP ({keys})')}",
            f"SELECT {keys}, median({x}), quantile_disc({x}, 0.9), count({self.pick('*', x)}) "
            f"{body} GROUP BY ALL",
            f"SELECT quantile_cont({x}, 0.25), count({self.pick('*', x, text)}) {body}",
            f"SELECT count(*) FILTER ({common}), sum({x}) FILTER ({common} AND {self.test(scope)}) {body}",
        )

    def ranked(self):
        source, scope = self.joined([], 0) if self.rng.random() < 0.3 else self.table("aab")
        x, order = scope[0], f"{self.column(scope, 'nmt')}{self.direction()}"
        partition = self.pick(f"{x}.k", f"{x}.k", f"{x}.k, {x}.s", f"{x}.n")
        rank = f"{self.pick('rank', 'dense_rank')}() OVER (PARTITION BY {partition} ORDER BY {order})"
        ids = ", ".join(f"{alias}.id" for alias in scope)
        number = f"row_number() OVER (PARTITION BY {partition} ORDER BY {order}, {ids})"
        rows = f"SELECT {x}.*, {self.pick(rank, number, self.window(scope))} AS r FROM {source}"
        bound = self.pick(
            f"r {self.bound()}", "r BETWEEN 2 AND 3", "r IN (1, 3)", "2 >= r", "r < 2.5", "true"
        )
        return self.pick(
            f"{rows} QUALIFY {bound}",
            f"SELECT w.id, r, p.s FROM ({rows}) w {self.pick('', '', 'LEFT', 'RIGHT')} JOIN p ON w.k = p.id "
            f"WHERE {bound} AND {self.test(['p'])}",
            f"SELECT id, r FROM ({rows}) w WHERE {bound} AND k {self.pick('IN', 'NOT IN')} "
            f"(SELECT id FROM p WHERE {self.test(['p'])})",
        )

    def with_cte(self):
        cte = (
            f"SELECT l.id, l.k, r.n, r.m, l.s, r.t FROM {self.pick('b', 'p')} l "
            f"{self.pick('', '', 'LEFT', 'FULL')} JOIN {self.pick('b', 'c')} r "
            f"ON {self.relating(['l'], ['r'])}"
        )
        body = self.pick(
            f"FROM w u {self.pick('', 'LEFT')} JOIN w v ON u.id = v.k AND {self.comparison(['u'], ['v'])}",
            f"FROM w v WHERE n {self.pick('IN', 'NOT IN')} "
            f"(SELECT m FROM w u WHERE {self.relating(['u'], ['v'])})",
        )
        return f"WITH w AS ({cte}) {self.summary(body, ['v'])}"

"""Random queries over `random_tables`, each with exactly one right answer."""

from string import Template

from random_tables import WORDS

_MAX_ROWS = 60_000  # that the joins of a query may give, at worst
_MAX_PAIRS = 1_000_000  # that a join without an equality may compare
_JOINS = ("JOIN",) * 5 + ("LEFT JOIN",) * 3 + ("RIGHT JOIN", "FULL JOIN", "SEMI JOIN", "ANTI JOIN")
_COMPARISONS = ("=", "<>", "<", "<=", ">", ">=")


def random_query(rng, tables):
    return RandomQuery(rng, tables).text()


class RandomQuery:
    def __init__(self, rng, tables):
        self.rng, self.tables = rng, tables
        self.aliases = 0
        self.ctes = {}
        self.scope = {}  # the table behind each alias whose columns can be read
        self.rows = 0  # at most, from the joins so far

    def text(self):
        rng = self.rng
        body = f"FROM {self.joins()}"
        if conditions := [self.condition() for _ in range(rng.choice((0, 0, 1, 1, 2)))]:
            body += f" WHERE {' AND '.join(conditions)}"
        shape = rng.choice(("rows", "rows", "distinct", "total", "groups", "groups"))
        outputs = [self.value() for _ in range(rng.randint(1, 3))]
        if shape == "rows" and rng.random() < 0.3:
            outputs.append(rng.choice((self.scalar_subquery, self.subquery_test))(self.scope))
        elif shape == "total":
            outputs = [self.aggregate() for _ in outputs]
        elif shape == "groups":
            del outputs[2:]
            body += f" GROUP BY {', '.join(str(n + 1) for n in range(len(outputs)))}"
            body += rng.choice(("", "", "", " HAVING count(*) > 1"))
            outputs += [self.aggregate() for _ in range(rng.randint(1, 3))]
        if rng.random() < 0.35:
            keys = rng.sample(range(1, len(outputs) + 1), len(outputs))
            body += f" ORDER BY {', '.join(f'{key}{self.direction()}' for key in keys)}{self.limit()}"
        ctes = ", ".join(f"{name} AS ({query})" for name, query in self.ctes.items())
        select = ", ".join(f"{output} AS c{n}" for n, output in enumerate(outputs))
        return f"{f'WITH {ctes} ' * bool(ctes)}SELECT {'DISTINCT ' * (shape == 'distinct')}{select} {body}"

    def alias(self):
        self.aliases += 1
        return f"x{self.aliases}"

    def direction(self):
        return self.rng.choice(("", " DESC")) + self.rng.choice(("", " NULLS FIRST", " NULLS LAST"))

    def limit(self):
        return f" LIMIT {self.rng.choice((1, 3, 20, 1500))}{self.rng.choice(('', '', ' OFFSET 2'))}"

    def source(self, table):
        """The table, or a subquery that gives some of its rows."""
        name, roll = table.name, self.rng.random()
        if roll < 0.7:
            return name
        if roll < 0.8:
            return f"(SELECT * FROM {name} WHERE {self.predicate(name)})"
        if roll < 0.88:
            return f"(SELECT * FROM {name} ORDER BY n{self.direction()}, rid{self.limit()})"
        if roll < 0.92:
            return f"(SELECT * FROM {name} WHERE n < 2 UNION ALL SELECT * FROM {name} WHERE n > 3)"
        self.ctes.setdefault(f"some_{name}", f"SELECT * FROM {name} WHERE {self.predicate(name)}")
        return f"some_{name}"

    def joins(self):
        rng = self.rng
        table, alias = rng.choice([*self.tables, self.tables[-1]]), self.alias()
        self.scope[alias], self.rows = table, len(table.rows)
        text = f"{self.source(table)} AS {alias}"
        for _ in range(rng.choice((0, 1, 1, 1, 2, 2, 3, 4))):
            alias, kind = self.alias(), rng.choice(_JOINS)
            table, condition, matches = self.related(self.scope, alias)
            text += f" {kind} {self.source(table)} AS {alias} ON {condition}"
            if kind not in ("SEMI JOIN", "ANTI JOIN"):
                self.scope[alias] = table
                self.rows = self.rows * max(matches, 1) + len(table.rows) * (kind[0] in "RF")
        return text

    def related(self, scope, alias):
        """A table, a condition that ties it to the scope as `alias`, and the most matches a row can have."""
        for _ in range(200):
            table, condition, matches = self.any_relation(scope, alias)
            if matches is not None and self.rows * matches <= max(_MAX_ROWS, self.rows):
                return table, condition, matches
        outer = self.rng.choice(list(scope))
        return scope[outer], f"{outer}.rid = {alias}.rid", 1

    def any_relation(self, scope, alias):
        rng = self.rng
        outer = rng.choice(list(scope))
        references = [reference for table in self.tables for reference in table.references]
        ways = [(r.child_columns, r.parent, r.parent_columns) for r in references if r.child is scope[outer]]
        ways += [(r.parent_columns, r.child, r.child_columns) for r in references if r.parent is scope[outer]]
        ours, table, theirs = rng.choice(ways)
        twist, equals = rng.randrange(24), "="
        if twist == 0:  # another table of the same shape, which a link must not be trusted for
            table = rng.choice(self.tables)
        elif twist == 1:  # part of a composite key
            ours, theirs = ours[:1], theirs[:1]
        elif twist == 2:  # a composite key with its parts crossed
            theirs = theirs[::-1]
        elif twist in (3, 4):
            equals = "IS NOT DISTINCT FROM"
        elif twist in (5, 6):  # values, not keys: duplicates, NaN, signed zero and mixed types
            table = rng.choice(self.tables)
            ours, theirs = (side.split() for side in rng.choice(_VALUE_JOINS))
            equals = rng.choice(("=", "=", "IS NOT DISTINCT FROM"))
        left = [f"{outer}.{column}" for column in ours]
        if twist == 7 and ours[0].endswith("id"):
            left[0] = rng.choice((f"{left[0]} + 1", f"coalesce({left[0]}, -3)"))
        terms = [f"{a} {equals} {alias}.{b}" for a, b in zip(left, theirs, strict=True)]
        condition, matches = " AND ".join(terms), table.most_repeats(theirs, equals != "=")
        if twist in (8, 9):  # no key at all
            unequal = f"{outer}.m < {alias}.m"
            condition = f"({condition} OR {outer}.rid = {alias}.rid)" if twist == 8 else unequal
            matches = matches + 1 if twist == 8 else len(table.rows)
            if self.rows * len(table.rows) > _MAX_PAIRS:
                matches = None
        if rng.random() < 0.3:
            other = rng.choice(list(scope))
            across = f"{other}.n {rng.choice(_COMPARISONS)} {alias}.n"
            extra = (self.predicate(alias), self.predicate(other), across, f"({other}.n IS NULL OR {across})")
            condition += f" AND {rng.choice(extra)}"
        return table, condition, matches

    def predicate(self, alias):
        rng = self.rng
        compare, word = rng.choice(_COMPARISONS), rng.choice(WORDS)
        if rng.random() < 0.15:
            return self.nested(_NESTED_TESTS, alias, alias)
        return rng.choice(
            (
                f"{alias}.n {compare} {rng.randrange(-2, 9)}",
                f"{alias}.n IN ({rng.randrange(8)}, {rng.randrange(8)}{rng.choice(('', ', NULL'))})",
                f"{alias}.{rng.choice(('n', 's', 'id', 'p_id'))} IS {rng.choice(('', 'NOT '))}NULL",
                f"coalesce({alias}.n, 4) {compare} 4",
                f"{alias}.s {compare} '{word}'",
                f"{alias}.{rng.choice(('s', 'code'))} {rng.choice(('', 'NOT '))}LIKE '%{rng.choice('i1e')}%'",
                f"{alias}.m BETWEEN {rng.randrange(300)} AND {rng.randrange(200, 1000)}.50",
                f"{alias}.d {compare} DATE '2024-0{rng.randint(1, 5)}-15'",
                f"{alias}.f {compare} {rng.choice(('0', '2.5'))}",
                f"{alias}.rid {compare} {rng.choice((0, 3, 25, 1024))}",
                f"({alias}.j->'u'->>'s') {compare} '{word}'",
                f"({alias}.j->'n')::INTEGER {compare} 2",
                f"({alias}.n > 5 OR {alias}.s = '{word}')",
            )
        )

    def nested(self, templates, alias, other):
        rng = self.rng
        parts = {"x": alias, "y": other, "op": rng.choice(_COMPARISONS), "word": rng.choice(WORDS)}
        return Template(rng.choice(templates)).substitute(parts, i=rng.choice((1, 1, 2, 3, -1, 0)))

    def condition(self):
        rng = self.rng
        one, other = (self.predicate(rng.choice(list(self.scope))) for _ in range(2))
        roll = rng.random()
        if roll < 0.4:
            return one
        if roll < 0.5:
            return f"({one} OR {other})"
        if roll < 0.8:
            return self.subquery_test(self.scope)
        if roll < 0.88:
            return f"({one} OR {self.subquery_test(self.scope)})"
        return (
            f"{rng.choice(list(self.scope))}.n {rng.choice(_COMPARISONS)} {self.scalar_subquery(self.scope)}"
        )

    def correlated(self, scope, depth):
        """An alias, and a FROM and WHERE that read the scope. It may hold a subquery of its own."""
        alias = self.alias()
        table, condition, matches = self.related(scope, alias)
        if depth < 2 and self.rng.random() < 0.2:
            rows, self.rows = self.rows, max(self.rows * matches, len(table.rows))
            condition += f" AND {self.subquery_test(scope | {alias: table}, depth + 1)}"
            self.rows = rows
        return alias, f"FROM {self.source(table)} AS {alias} WHERE {condition}"

    def subquery_test(self, scope, depth=1):
        rng = self.rng
        outer, negation, roll = rng.choice(list(scope)), rng.choice(("", "NOT ")), rng.random()
        if roll < 0.65:
            alias, body = self.correlated(scope, depth)
            if roll < 0.5:
                return f"{negation}EXISTS (SELECT 1 {body})"
            return f"({outer}.n {negation}IN (SELECT {alias}.n {body}))"
        reference = rng.choice([r for r in scope[outer].references if len(r.child_columns) == 1])
        alias = self.alias()
        where = rng.choice(("", f" WHERE {self.predicate(alias)}"))
        keys = f"SELECT {alias}.{reference.parent_columns[0]} FROM {reference.parent.name} AS {alias}{where}"
        return f"({outer}.{reference.child_columns[0]} {negation}IN ({keys}))"

    def scalar_subquery(self, scope):
        alias, body = self.correlated(scope, 1)
        value = self.rng.choice(("count(*)", "count({}.s)", "sum({}.n)", "min({}.n)", "max({}.n) + 1"))
        return f"(SELECT {value.format(alias)} {body})"

    def value(self):
        rng = self.rng
        alias, other = rng.choices(list(self.scope), k=2)
        if rng.random() < 0.25:
            return self.nested(_NESTED_VALUES, alias, other)
        if rng.random() < 0.7:
            column = rng.choice(("rid", "id", "id", "code", "p_id", "a", "n", "s", "s", "m", "d", "f"))
            return f"{alias}.{column}"
        return rng.choice(
            (
                f"coalesce({alias}.n, 0)",
                f"coalesce({alias}.s, {other}.code, 'none')",
                f"{alias}.n * 10 + {other}.n",
                f"{alias}.m * (1 - {other}.n)",
                f"({alias}.rid IS NULL)",
                f"extract(month FROM {alias}.d)",
                f"substring({alias}.code, 1, 2)",
                f"upper({alias}.s)",
                f"{alias}.j{rng.choice(('', '.u', '.l[0]', '.n'))}",
                f"json_array_length({alias}.j->'l')",
                f"to_json({{'n': {alias}.n, 's': {other}.s, 'j': {other}.j}})",
                f"CASE WHEN {self.predicate(alias)} THEN {other}.s ELSE 'other' END",
                f"CASE WHEN {alias}.n <> 0 THEN 100 // {alias}.n END",
            )
        )

    def aggregate(self):
        alias, other = self.rng.choices(list(self.scope), k=2)
        if self.rng.random() < 0.2:
            return self.nested(_NESTED_AGGREGATES, alias, other)
        return self.rng.choice(
            (
                "count(*)",
                f"count({alias}.id)",
                f"count(DISTINCT {alias}.{self.rng.choice(('s', 'n', 'p_id'))})",
                f"count(*) FILTER (WHERE {self.predicate(alias)})",
                f"sum({alias}.n)",
                f"sum({alias}.m * {other}.n)",
                f"avg({alias}.n)",
                f"sum(try_cast({alias}.j->'n' AS INTEGER))",
                f"min({alias}.{self.rng.choice(('s', 'code', 'd'))})",
                f"max({alias}.{self.rng.choice(('m', 'id', 'f'))})",
            )
        )


_VALUE_JOINS = (("n", "n"), ("s", "s"), ("f", "f"), ("n", "f"), ("n", "id"), ("d", "d"), ("s n", "s n"))
_VALUE_JOINS += (("l", "l"), ("u", "u"), ("e", "e"), ("l n", "l n"))
# `$x` and `$y` are aliases, `$op` compares, and `$i` is an index.
_NESTED_TESTS = (
    "$x.l[$i] $op 3",
    "$x.l $op [2, 1]",
    "$x.u.n $op 2",
    "$x.u.s $op '$word'",
    "$x.u.w[$i] $op '$word'",
    "$x.e[$i].k $op $x.n",
    "$x.u IS NULL",
    "$x.e[$i] IS NOT NULL",
    "len($x.l) $op 2",
    "list_contains($x.u.w, '$word')",
    "len(list_filter($x.l, lambda v: v $op $x.n)) > 0",
)
_NESTED_VALUES = (
    *("$x.l", "$x.u", "$x.e") * 3,
    "$x.l[$i]",
    "$x.l[$y.n]",
    "$x.l[$i:3]",
    "$x.u.n",
    "$x.u.s",
    "$x.u.w",
    "$x.u.w[$i]",
    "$x.e[$i]",
    "$x.e[$i].s",
    "[$x.n, $y.u.n]",
    "[$x.l, $y.l]",
    "{'l': $x.l, 'u': $y.u}",
    "coalesce($x.l, $y.l, [0])",
    "CASE WHEN $x.n $op 3 THEN $x.u ELSE $y.u END",
    "list_concat($x.l, $y.l)",
    "list_sort($x.u.w)",
    "$x.u::VARCHAR",
    "$x.e::VARCHAR",
    "$x.l::VARCHAR::BIGINT[]",
    "$x.e::STRUCT(k DOUBLE, s VARCHAR)[]",
    "to_json($x.e)",
    "json_extract($x.j, '$$.l[*]')",
    "json_extract_string($x.j, ['$$.n', '$$.u.s'])",
    "list_transform($x.l, lambda v: v * 2 + $y.n)",
    "list_transform($x.u.w, lambda v, i: upper(v) || i)",
    "list_transform($x.e, lambda v: {'s': v.s, 'n': v.k + $y.u.n})",
    "list_transform($x.l, lambda v: list_filter($y.l, lambda w: w $op v))",
    "list_filter($x.e, lambda v: v.s $op $y.s)",
    "list_reduce($x.l, lambda total, v: total + coalesce(v, $y.n), 0)",
    "[v.k FOR v IN $x.e IF v.s $op '$word']",
)
_NESTED_AGGREGATES = (
    "count($x.u)",
    "count(DISTINCT $x.l)",
    "count(DISTINCT $x.e)",
    "list($x.u ORDER BY $x.u DESC) FILTER ($y.n $op 2)",
    "list(DISTINCT $x.l ORDER BY $x.l)",
    "string_agg($x.u.s ORDER BY $x.u.s)",
    "histogram($x.l[$i])::VARCHAR",
    "min($x.l)",
    "max($x.u)",
    "sum($x.u.n)",
    "sum($x.e[$i].k)",
    "max($x.u.w[$i])",
    "sum(list_sum(list_transform($x.l, lambda v: v * $y.n)))",
)

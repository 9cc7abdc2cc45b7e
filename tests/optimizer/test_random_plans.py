"""Random queries, heavy on correlation, give DuckDB's rows with all rules on, all off, and a random half."""

import itertools
import random

import pytest
from small_shop import TABLES, Shop

from oncedb.optimizer import OPTIONAL_RULES


class Writer:
    """Every relation that it writes has the columns id, p, x and y. A scope is a list of aliases."""

    def __init__(self, rng):
        self.rng, self.numbers = rng, itertools.count()

    def pick(self, *choices):
        return self.rng.choice(choices)()

    def column(self, scope):
        return f"{self.rng.choice(scope)}.{self.rng.choice(('id', 'p', 'x', 'y'))}"

    def value(self, scope):
        form = self.rng.choice(("{}", "{}", "{}", "{} + 1", "coalesce({}, 2)", "{} + {}"))
        return form.format(self.column(scope), self.column(scope))

    def aggregate(self, scope):
        form = self.rng.choice(("count(*)", "count({})", "sum({})", "max({})", "count(DISTINCT {})"))
        return form.format(self.value(scope))

    def comparison(self, ours, theirs):
        operator = self.rng.choice(("=", "=", "=", "=", "<", "<>", "IS NOT DISTINCT FROM"))
        if self.rng.random() < 0.5:
            return f"{self.column(ours)} {operator} {self.value(theirs)}"
        one, other = self.rng.sample(("id", "p"), 2)
        return f"{self.rng.choice(ours)}.{one} = {self.rng.choice(theirs)}.{other}"

    def simple(self, scope):
        test = self.rng.choice(("= 1", "= 2", "< 3", "> 0", "IN (0, 2)", "IS NULL", "IS NOT NULL"))
        return f"{self.value(scope)} {test}"

    def condition(self, scope, depth):
        choices = [
            lambda: self.simple(scope),
            lambda: self.comparison(scope, scope),
            lambda: f"(({self.simple(scope)} AND {self.simple(scope)}) OR {self.condition(scope, depth)})",
            lambda: f"NOT ({self.condition(scope, depth)})",
        ]
        subqueries = [
            lambda: f"EXISTS {self.select(scope, depth - 1)}",
            lambda: f"{self.column(scope)} IN (SELECT x FROM {self.select(scope, depth - 1)})",
            lambda: f"{self.column(scope)} <= {self.scalar(scope, depth - 1)}",
        ]
        return self.pick(*choices, *subqueries * (depth > 0))

    def scalar(self, outer, depth):
        own, body = self.body(outer, depth)
        having = self.rng.choice(("", "", " HAVING count(*) < 2"))
        return f"(SELECT {self.aggregate(own)} + {self.rng.choice(('0', self.column(outer)))} {body}{having})"

    def relation(self, outer, depth):
        if depth > 0 and self.rng.random() < 0.25:
            return self.select(outer, depth - 1)
        return self.rng.choice((*TABLES, "totals"))

    def body(self, outer, depth):
        own = [f"t{next(self.numbers)}"]
        text = f"FROM {self.relation(outer, depth)} {own[0]}"
        for _ in range(self.rng.choice((0, 0, 1, 1, 2, 3) if not outer else (0, 0, 1))):
            alias = f"t{next(self.numbers)}"
            kind = self.rng.choice(("", "", "", "LEFT", "LEFT", "RIGHT", "FULL", "SEMI", "ANTI", "LATERAL"))
            on = self.comparison([alias], own)
            if kind == "LATERAL":
                side = self.rng.choice(("", "LEFT"))
                text += f" {side} JOIN LATERAL {self.select(outer + own, 0)} {alias} ON true"
            else:
                on += self.rng.choice(("", f" AND {self.simple([*own, alias])}"))
                text += f" {kind} JOIN {self.relation(outer, depth)} {alias} ON {on}"
            own += [alias] * (kind not in ("SEMI", "ANTI"))
        terms = [self.comparison(own, outer)] if outer and self.rng.random() < 0.8 else []
        terms += (self.condition(own + own + outer, depth) for _ in range(self.rng.choice((0, 1, 1, 2))))
        return own, f"{text} WHERE {' AND '.join(terms) or 'true'}"

    def select(self, outer, depth):
        own, body = self.body(outer, depth)
        values, roll = (
            [self.column(own), *(self.value(own + own + outer) for _ in range(3))],
            self.rng.random(),
        )
        if roll < 0.25:
            values[1:] = (self.aggregate(own[-1:]) for _ in range(3))
            body += " GROUP BY 1"
        elif roll < 0.4:
            body += f" UNION ALL {self.select(outer, 0)}"
        elif roll < 0.55 and depth > 0:
            values[2] = self.pick(
                lambda: self.scalar(own + outer, depth - 1),
                lambda: f"({self.condition(own + outer, depth)})::INT",
            )
        return "(SELECT {} AS id, {} AS p, {} AS x, {} AS y {})".format(*values, body)


def check_seed(seed):
    rng = random.Random(seed)
    totals = "SELECT p AS id, x AS p, max(y) AS x, min(id) AS y FROM note GROUP BY 1, 2"
    sql = f"WITH totals AS ({totals}) SELECT * FROM {Writer(rng).select([], 2)}"
    shop = Shop(declared=rng.random() < 0.5, linked=rng.random() < 0.5)
    for disabled in ((), OPTIONAL_RULES, rng.sample(sorted(OPTIONAL_RULES), len(OPTIONAL_RULES) // 2)):
        shop.check(sql, disabled)


@pytest.mark.parametrize("seed", range(100))
def test_random_query(seed):
    check_seed(seed)

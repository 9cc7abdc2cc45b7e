"""Random related tables. All have the same columns, so that any two can be joined in the same ways.

rid                      the row's own number: unique, for ordering
id, code, (a, b)         keys: integer, text and composite. In some tables they repeat or are NULL
p_id, p_code, p_a, p_b   references to the table's first parent, with orphans and NULLs
q_id                     a reference to its second parent, which may be itself
n, m, s, f, d            values: small integer, decimal, text, double and date
j                        JSON, whose members may be missing, null or of another type
l, u, e                  a list, a struct that holds a list, and a list of structs, with NULLs at each level
"""

import datetime
import json
from collections import Counter
from dataclasses import dataclass, field
from decimal import Decimal
from random import Random

import pyarrow as pa

WORDS = ("fig", "kiwi", "lime", "", "Fig", "pêche", "a rather longer fruit name")
FLOATS = (0.0, -0.0, 1.0, 2.5, -3.0, float("nan"), float("inf"))
_NESTED = {
    "l": "INTEGER[]",
    "u": "STRUCT(n INTEGER, s VARCHAR, w VARCHAR[])",
    "e": "STRUCT(k BIGINT, s VARCHAR)[]",
}
_ARROW = {
    "SMALLINT": pa.int16(),
    "INTEGER": pa.int32(),
    "BIGINT": pa.int64(),
    "VARCHAR": pa.string(),
    "JSON": pa.string(),
    "DOUBLE": pa.float64(),
    "DATE": pa.date32(),
    "DECIMAL(9,2)": pa.decimal128(9, 2),
    _NESTED["l"]: pa.list_(pa.int32()),
    _NESTED["u"]: pa.struct({"n": pa.int32(), "s": pa.string(), "w": pa.list_(pa.string())}),
    _NESTED["e"]: pa.list_(pa.struct({"k": pa.int64(), "s": pa.string()})),
}


def _nested_values(rng):
    """Few enough to repeat. Rows share them, which keeps large tables quick to make."""

    def maybe(value):
        return None if rng.random() < 0.15 else value

    def several(make):
        return maybe([maybe(make()) for _ in range(rng.choice((0, 1, 1, 2, 3, 5)))])

    def number():
        return rng.randrange(-2, 8)

    def word():
        return rng.choice((*WORDS, "a, 'b'", "null"))

    return {
        "l": several(number),
        "u": maybe({"n": maybe(number()), "s": maybe(word()), "w": several(word)}),
        "e": several(lambda: {"k": maybe(number()), "s": maybe(word())}),
    }


_NESTED_ROWS = [_nested_values(Random(seed)) for seed in range(200)]


def _key(value):
    """Equal for values that SQL takes to be equal."""
    return str(value).removeprefix("-") if isinstance(value, float | list | dict) else value


@dataclass(frozen=True)
class Reference:
    child: "Table"
    child_columns: tuple
    parent: "Table"
    parent_columns: tuple


@dataclass(eq=False)
class Table:
    name: str
    types: dict
    key_step: int  # 1 makes dense keys
    flaws: float  # the share of rows whose keys repeat an earlier row's
    null_keys: float
    loose: float  # the share of references that are NULL, and again that match nothing
    clustered: bool  # keys ascend, and references follow their parent's order
    parents: tuple = ()
    rows: list = field(default_factory=list)

    @property
    def references(self):
        first, second = self.parents
        pairs = [(("p_id",), ("id",)), (("p_code",), ("code",)), (("p_a", "p_b"), ("a", "b"))]
        return [
            *(Reference(self, ours, first, theirs) for ours, theirs in pairs),
            Reference(self, ("q_id",), second, ("id",)),
        ]

    def most_repeats(self, columns, null_safe=False):
        """How many rows at most share a value of these columns."""
        keys = (tuple(_key(row[column]) for column in columns) for row in self.rows)
        return max(Counter(key for key in keys if null_safe or None not in key).values(), default=0)

    def create_statement(self):
        return (
            f"CREATE TABLE {self.name} ({', '.join(f'{name} {type}' for name, type in self.types.items())})"
        )

    def grow(self, rng, count, repeat_a_key=False):
        """Adds rows and returns them. Some orphans refer to the keys that their parent will get next."""
        first, second = self.parents
        numbers = list(range(len(self.rows), len(self.rows) + count))
        planned = len(self.rows) + count
        targets = [self._target(rng, len(first.rows)) for _ in numbers]
        if self.clustered:
            targets.sort()
        else:
            rng.shuffle(numbers)

        def maybe(value, share):
            return None if rng.random() < share else value

        added = []
        for number, target in zip(numbers, targets, strict=True):
            if rng.random() < self.flaws or (repeat_a_key and not added):
                number = rng.randrange(max(len(self.rows) + len(added), 1))
            row = {"rid": len(self.rows) + len(added)}
            row |= {name: maybe(value, self.null_keys) for name, value in self._keys(number).items()}
            row |= {f"p_{name}": maybe(value, self.loose) for name, value in first._keys(target).items()}
            other = self._target(rng, planned if second is self else len(second.rows))
            row["q_id"] = maybe(second._keys(other)["id"], self.loose)
            row["n"] = maybe(rng.randrange(-2, 8), 0.15)
            row["m"] = maybe(Decimal(rng.randrange(-5000, 100_000)).scaleb(-2), self.loose)
            row["s"] = maybe(rng.choice(WORDS), 0.1)
            row["f"] = maybe(rng.choice(FLOATS), 0.1)
            row["d"] = maybe(datetime.date(2023, 11, 1) + datetime.timedelta(rng.randrange(200)), self.loose)
            members = {
                "n": row["n"] or str(number % 3),
                "u": {"s": row["s"]},
                "l": [number % 5] * (number % 3),
            }
            row["j"] = maybe(json.dumps(dict(list(members.items())[number % 7 // 5 :])), 0.1)
            added.append(row | rng.choice(_NESTED_ROWS))
        self.rows += added
        return pa.Table.from_pylist(added, pa.schema((name, _ARROW[t]) for name, t in self.types.items()))

    def _keys(self, number):
        code = f"k{number}" if number % 3 else f"a key too long to inline {number}"
        return {"id": number * self.key_step - 3, "code": code, "a": number // 4, "b": number % 4}

    def _target(self, rng, parent_rows):
        if not parent_rows or rng.random() < self.loose:
            return parent_rows + rng.randrange(8)
        return rng.randrange(parent_rows)


def random_tables(rng):
    """Tables without rows, parents first, each with the number of rows that it should get.

    The first has unique keys and the last is a large child of it, so that there is always a link to use.
    """
    sizes = [rng.choice((7, 40, 300, 2500))]
    sizes += [rng.choice((0, 1, 5, 5, 30, 30, 200, 3000)) for _ in range(rng.randint(2, 3))]
    sizes.append(rng.choice((2100, 4097, 9000)))
    tables = []
    for number in range(len(sizes)):
        types = {"rid": "INTEGER", "code": "VARCHAR", "p_code": "VARCHAR"}
        types |= {name: rng.choice(("INTEGER", "INTEGER", "BIGINT")) for name in ("id", "p_id", "q_id")}
        types |= {name: rng.choice(("SMALLINT", "INTEGER")) for name in ("a", "b", "p_a", "p_b", "n")}
        types |= {"m": "DECIMAL(9,2)", "s": "VARCHAR", "f": "DOUBLE", "d": "DATE", "j": "JSON"} | _NESTED
        table = Table(
            f"t{number}",
            types,
            key_step=rng.choice((1, 1, 3, 100_003)),
            flaws=rng.choice((0, 0, 0, 0.2)) if number else 0,
            null_keys=rng.choice((0, 0, 0.1)),
            loose=rng.choice((0, 0.05, 0.3)),
            clustered=rng.random() < 0.4,
        )
        first = tables[0] if number == len(sizes) - 1 else rng.choice(tables or [table])
        tables.append(table)
        table.parents = first, rng.choice(tables)
    return list(zip(tables, sizes, strict=True))

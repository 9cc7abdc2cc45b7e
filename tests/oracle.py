"""Running SQL on OnceDB and on DuckDB, whose answers are taken to be right."""

from pathlib import Path

import pytest

from benchmarks.answers import difference, order_columns

SHARED = Path(__file__).resolve().parents[2] / "shared"


def shared(name):
    """A file or folder of test material that is kept beside the checkout; skips the test without it."""
    if not (SHARED / name).exists():
        pytest.skip(f"../shared/{name} is not beside the checkout")
    return SHARED / name


def explain(db, sql, analyze=False):
    return db.sql(f"EXPLAIN {'ANALYZE ' * analyze}{sql}").fetchall()[0][-1]


def uses_link(db, sql):
    return "method=link" in explain(db, sql)


class Pair:
    def __init__(self, db, duck):
        self.db, self.duck = db, duck

    def execute(self, sql, parameters=None):
        self.duck.execute(sql, parameters)
        self.db.sql(sql, parameters)

    def register(self, name, data):
        self.duck.register(name, data)
        self.db.register(name, data)

    def check(self, sql, parameters=None, *, types=True):
        """Asserts the same rows, in the order that the query asks for, and of the same types."""
        expected = self.duck.execute(sql, parameters).fetchall()
        result = self.db.sql(sql, parameters)
        rows = result.fetchall()
        if types:
            assert result.types == [str(column[1]) for column in self.duck.description], sql
        problem = difference(rows, expected, order_columns(sql, result.columns))
        assert problem is None, f"{problem}\n{sql}"
        return rows

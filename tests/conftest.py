"""Fixtures for tests that go through a connection. The helpers behind them are in `oracle.py`."""

import duckdb
import pytest

import oncedb

pytest.register_assert_rewrite("oracle")

from oracle import Pair  # noqa: E402


@pytest.fixture
def db():
    with oncedb.connect() as connection:
        yield connection


@pytest.fixture
def duck():
    with duckdb.connect(config={"threads": 1}) as connection:
        yield connection


@pytest.fixture
def both(db, duck):
    """OnceDB and DuckDB side by side: `both.execute(statements)`, then `both.check(query)`."""
    return Pair(db, duck)

import duckdb
import pytest

pytest.register_assert_rewrite("binder_harness")

from binder_harness import DuckNames  # noqa: E402

import oncedb  # noqa: E402
from oracle import Pair  # noqa: E402

TABLES = """
CREATE TABLE t (a INT, b INT, s TEXT, d DATE, "My Col" DECIMAL(6, 2), year INT);
INSERT INTO t VALUES (1, 10, 'x', '2020-01-31', 1.5, 1), (2, 10, 'xy', '2021-02-03', NULL, 2),
    (2, NULL, NULL, NULL, 2.25, 3), (NULL, 30, 'Z%', '2019-12-31', -1, 4), (7, 20, ' x ', '2020-01-31', 0, 5);
CREATE TABLE u (a BIGINT, c INT);
INSERT INTO u VALUES (1, 10), (2, 20), (2, 21), (5, NULL), (NULL, 30);
CREATE TABLE v (c INT, e TEXT);
INSERT INTO v VALUES (10, 'ten'), (20, 'twenty'), (99, NULL);
"""


@pytest.fixture(scope="module")
def names():
    with duckdb.connect(config={"threads": 1}) as connection:
        yield DuckNames(connection.execute(TABLES))


@pytest.fixture(scope="module")
def tables():
    """Those tables in both engines, for tests that change nothing."""
    with oncedb.connect() as db, duckdb.connect(config={"threads": 1}) as duck:
        pair = Pair(db, duck)
        pair.execute(TABLES)
        yield pair

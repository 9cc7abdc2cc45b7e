"""`x IN (subquery)` where a NULL may decide, and the subquery depends on the row."""

import pytest


@pytest.mark.parametrize(
    "where", ["a.m < b.m", "a.m < b.m AND a.k = b.k", "a.k = b.k", "a.m <> b.m OR b.k = 1"]
)
def test_each_row_sees_its_own_candidates(both, where):
    both.execute("""
        CREATE TABLE a AS
        SELECT i, nullif(i % 7, 3) AS n, nullif(i % 11, 2) AS m, i % 2 AS k FROM range(200) r(i);
        CREATE TABLE b AS
        SELECT nullif(i % 5, 1) AS n, nullif(i * 3 % 10, 6) AS m, i % 2 AS k FROM range(12) r(i)
    """)
    both.check(f"SELECT i, n IN (SELECT n FROM b WHERE {where}) FROM a")
    both.check(f"SELECT i FROM a WHERE n NOT IN (SELECT n FROM b WHERE {where})")

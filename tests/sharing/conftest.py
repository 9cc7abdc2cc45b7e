import re
from dataclasses import dataclass

import pytest

import oncedb

ROWS = 40_000


@dataclass
class Shared:
    """What a batch shared, from EXPLAIN ANALYZE."""

    text: str
    kinds: list
    rows_read: int
    answers: list


class Shop:
    def __init__(self, db):
        self.db = db

    def run(self, *queries):
        """Asserts that the batch gives the unshared answers."""
        text = str(self.db.explain_batch(queries, analyze=True))
        answers = [result.fetchall() for result in self.db.batch(queries)]
        self.db.sql("SET sharing = false")
        try:
            unshared = [result.fetchall() for result in self.db.batch(queries)]
        finally:
            self.db.sql("RESET sharing")
        for query, ours, theirs in zip(queries, answers, unshared, strict=True):
            assert ours == theirs if "ORDER BY" in str(query) else sorted(ours) == sorted(theirs), query
        read = sum(map(int, re.findall(r"scan sale .*rows_read=(\d+)", text)))
        return Shared(text, re.findall(r"^producer \d+: (.*)", text, re.M), read, answers)


@pytest.fixture(scope="module")
def shop():
    with oncedb.connect() as db:
        db.sql(f"""
            CREATE TABLE store AS SELECT i AS id, 'town ' || i % 9 AS town, 'store ' || i AS name
            FROM range(200) r(i);
            CREATE TABLE sale AS
            SELECT i AS id, i * 31 % 200 AS store, i % 7 AS day, i * 7919 % 10007 AS price, i % 5 AS units,
                   CASE WHEN i % 3 = 0 THEN 'n/a' ELSE (i % 50)::VARCHAR END AS note,
                   CASE WHEN i % 7 = 6 THEN 4000000000000000000 ELSE 1 END AS weight
            FROM range({ROWS}) r(i)
        """)
        yield Shop(db)

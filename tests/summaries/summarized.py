"""A small shop, and ways to see what summaries did."""

import subprocess
import sys
from pathlib import Path

from oracle import explain

SHOP = """
CREATE TABLE region (r INT PRIMARY KEY, zone TEXT);
INSERT INTO region SELECT i, 'zone ' || i % 3 FROM range(6) t(i);
CREATE TABLE store AS
SELECT i::INT AS id, (i % 6)::INT AS region, CASE WHEN i % 7 > 0 THEN 'kind ' || i % 4 END AS kind,
       (i % 5)::INT AS floors
FROM range(40) t(i);
CREATE TABLE sale AS
SELECT i::INT AS n, (i * 7 % 40)::INT AS store, DATE '2023-11-20' + (i * 13 % 150)::INT AS day,
       TIMESTAMP '2024-03-25' + to_minutes(i * 97 % 20000) AS moment,
       CASE WHEN i % 11 > 0 THEN (i * 31 % 97)::INT END AS qty, (i * 17 % 1000 / 8)::DECIMAL(9, 3) AS price,
       CASE WHEN i % 13 > 0 THEN i * 29 % 53 / 4 END::DOUBLE AS weight, 'tag ' || i % 5 AS tag, 0 AS spare
FROM range(3000) t(i)
"""


def listed(db, columns="*"):
    return db.sql(f"SELECT {columns} FROM oncedb_summaries()").fetchall()


def total(db, column):
    return listed(db, f"coalesce(sum({column}), 0)")[0][0]


def reads_summary(db, sql):
    return explain(db, sql).startswith(("reads ", "materialized view"))


def taught(both, *queries):
    """Each is asked until a summary answers the last."""
    for sql in (*queries, queries[-1]):
        both.check(sql)
    assert reads_summary(both.db, queries[-1]), explain(both.db, queries[-1])


def from_summary(both, sql, parameters=None):
    """Checks the answer, and that it came from a summary that was there before."""
    before = dict(listed(both.db, "name, uses"))
    rows = both.check(sql, parameters)
    after = dict(listed(both.db, "name, uses"))
    assert any(after.get(name, 0) > uses for name, uses in before.items()), explain(both.db, sql)
    return rows


def from_tables(both, sql):
    """Checks the answer, and returns why no summary gave it."""
    plan = explain(both.db, sql)
    assert not reads_summary(both.db, sql), plan
    both.check(sql)
    return plan


def in_another_process(path, *statements):
    """The last one's rows, as text. It learns as eagerly as this process does."""
    script = f"""
import sys, pytest, oncedb, thresholds
thresholds.move(pytest.MonkeyPatch(), "summarizing")
db = oncedb.connect({str(path)!r})
print([db.sql(sql) for sql in {statements!r}][-1].fetchall())
"""
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=Path(__file__).parents[1],
        capture_output=True,
        text=True,
        timeout=100,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()

"""Small changes to a large keyed table, and queries after a thousand appends against after one load."""

import argparse
import tempfile
import time
from pathlib import Path

import duckdb

import oncedb
from benchmarks.timing import take_turns
from oncedb.session.settings import default_threads

SCHEMA = """
    CREATE TABLE shop (id INTEGER PRIMARY KEY, town INTEGER);
    CREATE TABLE sale (id BIGINT PRIMARY KEY, shop INT REFERENCES shop (id), kind VARCHAR, amount INTEGER);
    INSERT INTO shop SELECT i, i * 7919 % 1000 FROM range(100000) r(i)
"""
LOAD = "INSERT INTO sale SELECT i, i * 1009 % 100000, 'kind ' || i % 20, i % 997 FROM range({}, {}) r(i)"
JOIN = "SELECT town, sum(amount) FROM sale JOIN shop ON shop = shop.id GROUP BY town ORDER BY town"
QUERIES = {
    "join": JOIN,
    "group": "SELECT kind, count(*), sum(amount) FROM sale GROUP BY kind ORDER BY kind",
    "lookup": "FROM sale WHERE id = 777",
}
INSERT = "INSERT INTO sale VALUES (?, 5, 'kind 3', ?)"


def show(label, ours, theirs):
    print(f"{label:<40}{ours:>11.2f}{theirs:>11.2f}{theirs / ours:>7.2f}x")


def heading(title, ours="OnceDB, ms", theirs="DuckDB, ms"):
    print(f"\n{title:<40}{ours:>11}{theirs:>11}{'speed':>8}")


def compare(label, one, other, work, repeats):
    show(label, *take_turns(lambda run: work(one, run), lambda run: work(other, run), repeats))


def compare_queries(one, other, repeats):
    for label, sql in QUERIES.items():
        compare(label, one, other, lambda db, _, sql=sql: db.execute(sql).fetchall(), repeats)


def small_changes(db, duck, rows, repeats):
    def statement(sql, first, then=None):
        def work(each, run):
            answer = each.execute(sql, [first + run, run]).fetchall()
            return each.execute(then).fetchall() if then else answer

        return work

    heading("one row, committed")
    for label, work in {
        "insert": statement(INSERT, rows),
        "insert, then the join": statement(INSERT, rows + repeats + 1, JOIN),
        "insert or ignore": statement(f"{INSERT} ON CONFLICT DO NOTHING", rows + 2 * repeats + 2),
        "update": statement("UPDATE sale SET amount = $2 WHERE id = $1", rows // 2),
        "delete": statement("DELETE FROM sale WHERE id = ? AND ? >= 0", rows // 3),
    }.items():
        compare(label, db, duck, work, repeats)
    heading("one row, within a transaction")
    for each in (db, duck):
        each.begin()
    compare("insert", db, duck, statement(INSERT, rows + 3 * repeats + 3), repeats)
    for each in (db, duck):
        each.commit()
    heading("queries, with deleted rows")
    compare_queries(db, duck, repeats)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.changes", description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--appends", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=31)
    arguments, threads = parser.parse_args(), default_threads()
    rows, appends = arguments.rows, arguments.appends
    with (
        tempfile.TemporaryDirectory() as folder,
        oncedb.connect(Path(folder, "loaded.oncedb"), threads=threads) as loaded,
        oncedb.connect(Path(folder, "appended.oncedb"), threads=threads) as appended,
        duckdb.connect(Path(folder, "loaded.duckdb"), config={"threads": threads}) as duck,
    ):
        for each in (loaded, duck):
            each.execute(f"{SCHEMA}; {LOAD.format(0, rows)}")
        appended.sql(SCHEMA)
        started = time.perf_counter()
        for number in range(appends):
            appended.sql(LOAD.format(rows * number // appends, rows * (number + 1) // appends))
            if number % 10 == 9:  # so that the link is extended all along
                appended.sql(JOIN)
        print(f"{appends:,} appends, with a join after every tenth: {time.perf_counter() - started:.1f} s")
        heading("queries on OnceDB, ms", "appended", "one load")
        compare_queries(appended, loaded, arguments.repeats)
        small_changes(loaded, duck, rows, arguments.repeats)


if __name__ == "__main__":
    main()

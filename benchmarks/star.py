"""A star query that picks 0.01 % of a dimension: with join filters off, on, and with an index."""

import argparse
import tempfile
from pathlib import Path

import duckdb

import oncedb
from benchmarks.timing import take_turns
from oncedb.session.settings import default_threads

QUERY = "SELECT count(*), sum(amount) FROM {fact} JOIN shop ON shop_id = id WHERE town = 77"


def statements(rows, shops):
    yield f"CREATE TABLE shop AS SELECT i AS id, i * 7919 % 10000 AS town FROM range({shops}) r(i)"
    for name, key in (("scattered", f"i * 1000003 % {shops}"), ("clustered", f"i * {shops} // {rows}")):
        yield f"CREATE TABLE {name} AS SELECT {key} AS shop_id, i % 997 AS amount FROM range({rows}) r(i)"


def timed(db, duck, sql, repeats):
    return take_turns(lambda _: db.sql(sql).fetchall(), lambda _: duck.execute(sql).fetchall(), repeats)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.star", description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000_000)
    parser.add_argument("--shops", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=7)
    arguments, threads = parser.parse_args(), default_threads()
    with (
        tempfile.TemporaryDirectory() as folder,
        oncedb.connect(Path(folder, "star.oncedb"), links=False, threads=threads) as db,
        duckdb.connect(Path(folder, "star.duckdb"), config={"threads": threads}) as duck,
    ):
        for sql in statements(arguments.rows, arguments.shops):
            db.sql(sql)
            duck.execute(sql)
        print(f"{'keys':<11}{'filters':<12}{'OnceDB, ms':>11}{'DuckDB, ms':>11}{'speed':>8}")
        for fact in ("scattered", "clustered"):
            for mode, change in (
                ("off", "SET join_filter_limit = 0"),
                ("on", "RESET join_filter_limit"),
                ("with index", f"CREATE INDEX by_{fact} ON {fact} (shop_id)"),
            ):
                db.sql(change)
                ours, theirs = timed(db, duck, QUERY.format(fact=fact), arguments.repeats)
                print(f"{fact:<11}{mode:<12}{ours:>11.2f}{theirs:>11.2f}{theirs / ours:>7.1f}x")
    print("Links are off. DuckDB has no index.")


if __name__ == "__main__":
    main()

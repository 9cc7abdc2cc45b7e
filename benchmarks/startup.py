"""Small work beside DuckDB: a repeated point query, and a new process's import and first query."""

import os
import subprocess
import sys

import duckdb

import oncedb
from benchmarks.timing import take_turns

TABLE = "CREATE TABLE item (id BIGINT PRIMARY KEY, name VARCHAR, price DOUBLE)"
ROWS = "INSERT INTO item SELECT i, 'item ' || i, i / 8 FROM range(1000000) r(i)"
POINT = "SELECT name, price FROM item WHERE id = ?"
FIRST = (
    "import {0}; print({0}.connect().sql('SELECT sum(i) FROM range(100) r(i) WHERE i % 2 = 0').fetchall())"
)


def race(title, ours, theirs, runs):
    mine, other = take_turns(ours, theirs, runs)
    print(f"{title:<24}{mine:>11.2f}{other:>11.2f}{other / mine:>7.1f}x")


def in_new_process(module):
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # an installed package has its bytecode
    return subprocess.check_output([sys.executable, "-c", FIRST.format(module)], env=environment)


def main():
    print(f"{'':<24}{'OnceDB, ms':>11}{'DuckDB, ms':>11}{'speed':>8}")
    with oncedb.connect() as db, duckdb.connect() as duck:
        for sql in (TABLE, ROWS):
            db.sql(sql)
            duck.execute(sql)
        race(
            "point query",
            lambda number: db.execute(POINT, [number * 7919 % 1_000_000]).fetchall(),
            lambda number: duck.execute(POINT, [number * 7919 % 1_000_000]).fetchall(),
            2000,
        )
    race("import and first query", lambda _: in_new_process("oncedb"), lambda _: in_new_process("duckdb"), 7)


if __name__ == "__main__":
    main()

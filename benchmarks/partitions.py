"""Joins two subqueries over partitioned tables, beside DuckDB: time, and peak working memory."""

import argparse
import multiprocessing
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import duckdb

import oncedb
from benchmarks.timing import peak_memory
from oncedb.session.settings import default_threads

QUERY = """
SELECT spent // 500 AS band, count(*), sum(visits)
FROM (SELECT tenant, person, sum(amount) AS spent FROM purchase GROUP BY tenant, person) p
JOIN (SELECT tenant, person, count(*) AS visits FROM visit GROUP BY tenant, person) v USING (tenant, person)
GROUP BY band ORDER BY band
"""


def connect(engine, folder):
    if engine == "OnceDB":
        return oncedb.connect(folder / "data.oncedb", threads=default_threads())
    duck = duckdb.connect(folder / "data.duckdb", config={"threads": default_threads()})
    duck.execute("SET enable_progress_bar = false")
    return duck


def make(folder, partitions, size):
    """Half of the rows go to each table. Both engines store them in the order of the partitions."""
    half = size // 2
    for engine, clause in (("OnceDB", "PARTITIONED BY (tenant)"), ("DuckDB", "")):
        with connect(engine, folder) as db:
            for table, step in (("purchase", 7919), ("visit", 104729)):
                db.sql(
                    f"""CREATE TABLE {table} {clause} AS
                        SELECT i // {half} AS tenant, i * {step} % {half // 2 + 1} * 1009 AS person,
                               i % 997 AS amount
                        FROM range({partitions * half}) r(i)"""
                )


def memory(engine, folder):
    with connect(engine, folder) as db:
        db.sql("SELECT sum(i) FROM range(10) r(i)").fetchall()
        return peak_memory(lambda: db.sql(QUERY).fetchall())


def measure(partitions, size, repeats):
    with tempfile.TemporaryDirectory() as name:
        make(folder := Path(name), partitions, size)
        times, answers, peaks = {"OnceDB": [], "DuckDB": []}, [], {}
        with connect("OnceDB", folder) as db, connect("DuckDB", folder) as duck:
            for engine, connection in (("OnceDB", db), ("DuckDB", duck)) * (repeats + 1):
                started = time.perf_counter()
                answers.append(connection.sql(QUERY).fetchall())
                times[engine].append(time.perf_counter() - started)
        if any(answer != answers[0] for answer in answers):
            sys.exit("Answers differ from DuckDB's.")
        for engine in times:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                peaks[engine] = pool.submit(memory, engine, folder).result() / 1e6
    ours, theirs = (statistics.median(each[1:]) * 1000 for each in times.values())
    print(
        f"{partitions:>10}{partitions * size:>12,}{ours:>12.0f}{theirs:>12.0f}{theirs / ours:>7.1f}x"
        f"{peaks['OnceDB']:>12.0f}{peaks['DuckDB']:>12.0f}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.partitions", description=__doc__)
    parser.add_argument("--partitions", type=int, nargs="+", default=[20, 200])
    parser.add_argument("--size", type=int, default=250_000, help="rows in a partition, over both tables")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    print("partitions        rows  OnceDB, ms  DuckDB, ms   speed  OnceDB, MB  DuckDB, MB")
    for partitions in arguments.partitions:
        measure(partitions, arguments.size, arguments.repeats)


if __name__ == "__main__":
    main()

"""Timing one query on both engines, and measuring its memory."""

import multiprocessing
import statistics
import sys
import tempfile
import threading
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import pyarrow as pa

from benchmarks.answers import arrow_rows, difference, order_columns
from benchmarks.first_run import first_run


def time_query(databases, sql, repeats, first_runs=1, unseen=(), peers=()):
    """Median milliseconds for each engine, taking turns, with results fetched as Arrow.

    The repeats follow a run that is not counted. Each text in `unseen` is run once, after the repeats.
    """
    problems, runs = [], defaultdict(list)

    def compare(text, ours, theirs):
        problems.append(
            difference(arrow_rows(ours), arrow_rows(theirs), order_columns(text, ours.column_names))
        )

    with databases.open_oncedb() as db, databases.open_duckdb() as duck:

        def turn(kind, text):
            started = time.perf_counter()
            ours = db.sql(text).to_arrow()
            between = time.perf_counter()
            theirs = duck.sql(text).to_arrow_table()
            runs[kind].append(((between - started) * 1000, (time.perf_counter() - between) * 1000))
            return ours, theirs

        compare(sql, *turn("warm-up", sql))
        for _ in range(repeats):
            answer, expected = turn("repeat", sql)
        compare(sql, answer, expected)
        for text in unseen:
            compare(text, *turn("unseen", text))
    for _ in range(first_runs):
        theirs, _ = first_run("duckdb", databases.duckdb_path, databases.duckdb_settings, sql)
        with tempfile.TemporaryDirectory() as code_cache:
            for kind in ("first", "cached"):
                ours, answer = first_run("oncedb", databases.oncedb_path, databases.settings, sql, code_cache)
                runs[kind].append((ours, theirs))
                compare(sql, answer, expected)
    del runs["warm-up"]
    result = {"wrong": next(filter(None, problems), None)}
    for kind, pairs in runs.items():
        ours, theirs = map(statistics.median, zip(*pairs, strict=True))
        result[kind] = {"oncedb_ms": ours, "duckdb_ms": theirs}
    return result | {"peers": {peer.name: peer.time_query(sql, repeats, expected) for peer in peers}}


def take_turns(ours, theirs, runs):
    """Each one's median milliseconds. They take a run's number, and must give the same answer.

    The first run is not counted.
    """
    times = []
    for number in range(runs + 1):
        started = time.perf_counter()
        answer = ours(number)
        between = time.perf_counter()
        expected = theirs(number)
        times.append((between - started, time.perf_counter() - between))
        if answer != expected or not answer:
            sys.exit(f"Answers differ: {answer} against DuckDB's {expected}")
    return [statistics.median(each) * 1000 for each in zip(*times[1:], strict=True)]


def working_memory(databases, sql):
    """The most anonymous memory that a query adds, in bytes; mapped files do not count. Linux only.

    It runs in a new process, where no memory is left over from other queries to be used again.
    """
    return in_new_process(_sample_memory, databases, sql)


def memory_of(work, *arguments):
    """The same for any work that can be pickled."""
    return in_new_process(peak_memory, partial(work, *arguments))


def in_new_process(work, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def _sample_memory(databases, sql):
    with databases.open_oncedb() as db:
        db.sql(
            "SELECT i || 'a' AS s, sum(i) FROM range(10) AS r(i) GROUP BY s ORDER BY s"
        ).to_arrow()  # imports
        return peak_memory(lambda: sum(map(len, pa.RecordBatchReader.from_stream(db.sql(sql)))))


def peak_memory(work):
    """The most anonymous memory that `work` adds to this process, sampled from a thread."""
    samples, done = [anonymous_bytes()], threading.Event()

    def sample():
        while not done.wait(0.0005):
            samples.append(anonymous_bytes())

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        work()
    finally:
        done.set()
        sampler.join()
    return max(samples) - samples[0]


def anonymous_bytes(process="self"):
    return int(Path(f"/proc/{process}/status").read_text().partition("RssAnon:")[2].split()[0]) * 1024

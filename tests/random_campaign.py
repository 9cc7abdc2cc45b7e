"""Compares random queries with DuckDB for as long as you like, and counts what goes wrong.

    PYTHONPATH=. python tests/random_campaign.py 1000:2000 --minutes 30

Each seed has tables and queries of its own. They run in a second process, so that a crash or a hang costs
only its seed. `ONCEDB_SEEDS=17:18 pytest tests/end_to_end/test_random_joins.py` repeats one seed.
With `--nulls` the queries are those of `random_nulls.py`, and `test_random_nulls.py` repeats a seed.
With `--times` it looks for cliffs: queries that take ten times as long as in DuckDB, or grow faster.
"""

import argparse
import math
import multiprocessing
import random
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import duckdb
import pytest

import oncedb
import thresholds
from benchmarks.answers import difference, order_columns
from oracle import Pair
from random_nulls import for_duckdb, null_query, random_change, random_columns, random_rows
from random_queries import random_query
from random_tables import random_tables

HANG_SECONDS = 600
QUERIES_PER_SEED = 10
TIMED_PER_SEED, SCALES, NOTICED_SECONDS, MOST_SECONDS = 30, (3, 12), 0.05, 3
# The first mode meets new joins, the second learns their links, and the later ones their backward indexes.
MODES = (
    "links = true; SET join_filter_limit = 10000",
    "links = true; SET join_filter_limit = 10000",
    "links = true; SET join_filter_limit = 0",
    "links = true; SET join_filter_limit = 3",
    "links = true; SET join_filter_limit = 10000",
    "links = false; SET join_filter_limit = 10000",
    "links = false; SET join_filter_limit = 0",
)
# Under this limit nearly everything spills.
SPILLING = tuple(f"memory_limit = '2kB'; SET links = {links}" for links in ("true", "false"))


def insert(both, table, rows):
    both.register("staged", rows)
    both.execute(f"INSERT INTO {table.name} SELECT * FROM staged")


def declare_some_keys(db, rng, tables):
    for reference in (reference for table in tables for reference in table.references):
        if rng.random() < 0.3 and reference.parent.most_repeats(reference.parent_columns) <= 1:
            db.sql(
                f"ALTER TABLE {reference.child.name} ADD FOREIGN KEY ({', '.join(reference.child_columns)}) "
                f"REFERENCES {reference.parent.name} ({', '.join(reference.parent_columns)}) NOT ENFORCED"
            )
    for table in tables:
        if rng.random() < 0.4:
            db.sql(f"CREATE INDEX by_{table.name} ON {table.name} ({rng.choice(('p_id', 'p_code', 'n'))})")


@contextmanager
def engines(seed, rng, folder):
    with (
        pytest.MonkeyPatch.context() as patch,
        duckdb.connect(config={"threads": 1}) as duck,
        oncedb.connect(folder / "db" if seed % 2 else None, threads=rng.choice((1, 2, 4))) as db,
    ):
        thresholds.move(patch, list(thresholds.CHOICES)[seed % 3])
        duck.execute("SET enable_progress_bar = false")
        yield Pair(db, duck)


def trials(seed, folder):
    """Yields the two engines, a query to compare them on, and whether it should come to use a link."""
    rng = random.Random(seed)
    sized = random_tables(rng)
    tables = [table for table, _ in sized]
    plain = f"SELECT p.s, count(*), sum(c.m) FROM {tables[-1].name} c JOIN t0 p ON c.p_id = p.id GROUP BY p.s"
    with engines(seed, rng, folder) as both:
        for table, size in sized:
            both.duck.execute(table.create_statement())
            keys = rng.choice(("id", "p_id", "p_code", "n", "p_id, n")) if seed % 4 == 2 else None
            both.db.sql(table.create_statement() + (f" PARTITIONED BY ({keys})" if keys else ""))
            insert(both, table, table.grow(rng, size))
        declare_some_keys(both.db, rng, tables)

        queries = [plain, *(random_query(rng, tables) for _ in range(QUERIES_PER_SEED))]
        yield from ((both, sql, sql is plain) for sql in queries)

        # New parents adopt orphans, new children lie past the end of their links, and some keys now repeat.
        for table in tables:
            if rng.random() < 0.7:
                repeat = table is not tables[0] and rng.random() < 0.3
                insert(both, table, table.grow(rng, rng.choice((1, 6, 50)), repeat_a_key=repeat))
        yield from ((both, sql, sql is plain) for sql in queries)


def null_trials(seed, folder):
    """As `trials`. Last, after changes to the tables, comes a list of the queries, to run as a batch."""
    rng = random.Random(seed)
    with engines(seed, rng, folder) as both:
        for name, rows in random_rows(rng).items():
            create = f"CREATE TABLE {name} ({random_columns(rng)})"
            both.duck.execute(create)
            both.db.sql(create + f" PARTITIONED BY ({rng.choice(('id', 'k', 's'))})" * (seed % 5 == 4))
            both.register("staged", rows)
            both.execute(f"INSERT INTO {name} SELECT * FROM staged")
        for name in rng.sample("abc", rng.randrange(4)):
            both.db.sql(f"ALTER TABLE {name} ADD FOREIGN KEY (k) REFERENCES p (id) NOT ENFORCED")
        queries = [null_query(rng) for _ in range(QUERIES_PER_SEED)]
        yield from ((both, sql, False) for sql in queries)
        for _ in range(rng.randrange(3)):
            both.execute(random_change(rng))
        yield both, queries, False


def first_difference(both, sql, spilling=False):
    """How the answer to a query, or to one of a batch, is wrong in some mode, or None."""
    is_batch = isinstance(sql, list)
    queries = sql if is_batch else [sql]
    answers = [both.duck.execute(for_duckdb(query)).fetchall() for query in queries]
    for mode in MODES[:1] if is_batch else MODES + SPILLING * spilling:
        try:
            both.db.sql(f"SET {mode}")
            results = both.db.batch(sql) if is_batch else [both.db.sql(sql)]
        except oncedb.Error as error:
            error.add_note(f"SET {mode}")
            raise
        finally:
            both.db.sql("RESET memory_limit")
        for query, result, expected in zip(queries, results, answers, strict=True):
            if problem := difference(result.fetchall(), expected, order_columns(query, result.columns)):
                return f"SET {mode}: {problem}" + f", in {query}" * is_batch
    return None


def _work(seeds, pipe, trials=trials):
    """Sends the seed, an event and its text, before and after each query."""
    for seed in seeds:
        pipe.send((seed, "seeds", "making its tables"))
        with tempfile.TemporaryDirectory() as folder:
            for both, sql, _ in trials(seed, Path(folder)):
                pipe.send((seed, "queries", sql))
                try:
                    if problem := first_difference(both, sql, spilling=True):
                        pipe.send((seed, "wrong answers", problem))
                except oncedb.Error as error:
                    pipe.send((seed, "errors", f"{type(error).__name__}: {error.message}"))
                except duckdb.Error as error:
                    pipe.send((seed, "refused by DuckDB", str(error)))


def _time(seeds, pipe):
    """As `_work`, with each query timed on tables of two sizes."""
    for seed in seeds:
        pipe.send((seed, "seeds", "making its tables"))
        times = {}
        for scale in SCALES:
            rng = random.Random(seed)
            sized = random_tables(rng)
            queries = [random_query(rng, [table for table, _ in sized]) for _ in range(TIMED_PER_SEED)]
            with oncedb.connect() as db, duckdb.connect() as duck:
                duck.execute("SET enable_progress_bar = false")
                for table, size in sized:
                    table.key_step = min(table.key_step, 10_007)  # or keys would overflow
                    Pair(db, duck).execute(table.create_statement())
                    insert(Pair(db, duck), table, table.grow(rng, size * scale))
                for sql in dict.fromkeys(queries):
                    times.setdefault(sql, []).append([_seconds(db, sql), _seconds(duck, sql)])
        for sql, ((ours, theirs), (our_larger, their_larger)) in times.items():
            pipe.send((seed, "queries", sql))
            growth = max(their_larger / theirs, SCALES[1] / SCALES[0])
            if our_larger > NOTICED_SECONDS and (
                our_larger > 10 * their_larger or our_larger > 2 * growth * ours
            ):
                shown = f"{ours:.3f} and {our_larger:.3f} s, against {theirs:.3f} and {their_larger:.3f}"
                pipe.send((seed, "cliffs", shown))


def _seconds(engine, sql):
    """Of the processor, for the best of a few runs. The first ones also learn and compile."""
    times = []
    while len(times) < 6 and sum(times) < MOST_SECONDS and min(times, default=1) > NOTICED_SECONDS / 4:
        (timer := threading.Timer(MOST_SECONDS, engine.interrupt)).start()
        started = time.process_time()
        with suppress(oncedb.InterruptError, duckdb.Error):
            result = engine.sql(sql)
            result.to_arrow() if isinstance(result, oncedb.Result) else result.to_arrow_table()
        times.append(time.process_time() - started)
        timer.cancel()
    return min(times)


def campaign(seeds, seconds=math.inf, work=_work):
    """Prints each failure as it happens, and returns the count of each kind of event."""
    counts = Counter()
    deadline = time.monotonic() + seconds
    processes = multiprocessing.get_context("spawn")
    while seeds:
        ours, theirs = processes.Pipe(duplex=False)
        worker = processes.Process(target=work, args=(seeds, theirs), daemon=True)
        worker.start()
        theirs.close()
        seed, doing = seeds[0], "starting"
        try:
            while ours.poll(HANG_SECONDS):
                seed, event, text = ours.recv()
                if event == "seeds" and time.monotonic() > deadline:
                    return counts
                counts[event] += 1
                if event in ("seeds", "queries"):
                    doing = text
                else:
                    print(f"seed {seed}, {event}: {text}\n  {doing}", flush=True)
        except EOFError:
            worker.join()
        finally:
            worker.kill()
            worker.join()
        if worker.exitcode:
            counts["crashes"] += 1
            print(f"seed {seed}, crashes: exit status {worker.exitcode}\n  {doing}", flush=True)
        seeds = range(seed + 1, seeds.stop)
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("seeds", metavar="FIRST:END", type=lambda text: range(*map(int, text.split(":"))))
    parser.add_argument("--minutes", type=float, default=math.inf, help="start no seed after so long")
    parser.add_argument("--nulls", action="store_true", help="subqueries and joins that NULLs decide")
    parser.add_argument("--times", action="store_true", help="time the queries, and compare no answers")
    arguments = parser.parse_args()
    work = _time if arguments.times else partial(_work, trials=null_trials if arguments.nulls else trials)
    counts = campaign(arguments.seeds, arguments.minutes * 60, work)
    failures = ("cliffs", "crashes") if arguments.times else ("wrong answers", "errors", "crashes")
    print(
        ", ".join(f"{counts[name]} {name}" for name in ("seeds", "queries", *failures, "refused by DuckDB"))
    )
    if not arguments.times:
        print(f"Each query ran in {len(MODES + SPILLING)} modes.")
    return any(counts[name] for name in failures)


if __name__ == "__main__":
    sys.exit(main())

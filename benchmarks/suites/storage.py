"""What storage costs: beside many tables, for one cell or a hundredth of a large table, and on disk."""

import os
import statistics
import time
from pathlib import Path

from benchmarks.harness.cases import Case
from benchmarks.harness.comparing import rows_difference
from benchmarks.harness.databases import size_on_disk, stored
from benchmarks.harness.engines import Engine, timed

OFF = ("summaries",)
INSERT = "INSERT INTO t0 (c0) VALUES (?)"
WIDE = ", ".join(f"{at} AS c{at}" if at % 2 == 0 else f"'v{at}' AS c{at}" for at in range(20))
NOTES = "CREATE TABLE note AS SELECT i AS id, i % 997 AS n, 'note ' || i AS words FROM range({}) r(i)"
SCANS = {
    "numbers": "SELECT sum(n) FROM note WHERE n > 5",
    "text": "SELECT count(*) FROM note WHERE words LIKE '%777%'",
    "lengths": "SELECT sum(strlen(words)) FROM note",
}
ACCOUNTS = "CREATE TABLE account (id BIGINT PRIMARY KEY, balance BIGINT, state VARCHAR, note VARCHAR)"
# Day 0 is the first load. A later day has a hundredth as many rows, scattered; a tenth of those are new.
DAY = (
    "INSERT INTO account SELECT id, (id * 7 + {day}) % 100000, 'state ' || (id + {day}) % 9,"
    " 'note ' || id || '.' || {day} FROM (SELECT {id} AS id FROM range({count}) r(i))"
)
UPSERT = " ON CONFLICT DO UPDATE SET balance = excluded.balance, state = excluded.state, note = excluded.note"


def run(bench, _):
    parts = {"tables": many_tables, "cell": one_cell, "upsert": upserts, "delete": deletes}
    for part in bench.named(parts).values():
        yield from part(bench)


def turns(case, workers, count, statements):
    """`statements(number)` gives those of a run, with their parameters. The first run is not counted."""
    for number in range(count + 1):
        case.turn(workers, lambda w, n=number: w.call(Engine.fetch, *statements(n)), counted=number > 0)
    return case


def many_tables(bench):
    count, alone = bench.sized(5000, least=40), bench.ours[-1].having("one table")
    part, runs = f"beside {count:,} tables", 4 * bench.options.repeats
    with bench.workers(None, sides=[*bench.ours, alone]) as workers:
        creating = Case("creating a table", part)
        for worker in workers:
            seconds = worker.call(create, "many", 1 if worker.side.is_peer else count)
            creating.figures[worker.side.name] |= {
                "ms among the first tenth": 1000 * statistics.median(seconds[: len(seconds) // 10 + 1]),
                "ms among the last": 1000 * statistics.median(seconds[-len(seconds) // 10 :]),
            }
        yield turns(Case("insert", part, differ=rows_difference), workers, runs, lambda n: [(INSERT, [n])])
        for name, work in {"open and query": reopen, "64 connections": connect_many}.items():
            case = Case(name, part, differ=rows_difference)
            for _ in range(bench.options.repeats):
                case.turn(workers, lambda worker, work=work: worker.call(work, "many"))
            yield case
        reading = Case("reading them all", part)
        for worker in workers[:-1]:
            reading.figures[worker.side.name]["s"] = worker.call(read_all, count)
        yield from (creating, reading)


def create(engine, path, count):
    engine.connect(path)
    return [timed(engine.execute, f"CREATE TABLE t{number} AS SELECT {WIDE}")[0] for number in range(count)]


def reopen(engine, path):
    """Under a new name, so that nothing of it is open."""

    def work():
        engine.connect(other)
        return engine.fetch(("SELECT c1 FROM t0 LIMIT 1",))[1]

    engine.close()
    os.rename(path, other := f"{path}-{time.time_ns()}")
    outcome = timed(work)
    engine.close()
    os.rename(other, path)
    return outcome


def connect_many(engine, path):
    def work():
        connections = [engine._connect(Path(path), False) for _ in range(64)]
        return [db.sql("SELECT c1 FROM t0 LIMIT 1").fetchall() for db in connections][-1]

    return timed(work)


def read_all(engine, count):
    engine.connect("many")
    return timed(engine.execute, *(f"FROM t{number}" for number in range(count)))[0]


def one_cell(bench):
    rows = bench.sized(50_000_000, least=100_000)
    database = stored(bench, f"notes-{rows}", (Engine.execute, NOTES.format(rows)))
    unchanged, part = bench.ours[-1].having("no updates"), f"{rows:,} rows"
    with bench.workers(database, writing=True) as workers:
        case, step = Case("one text cell", part, differ=rows_difference), rows // 50
        before = [worker.call(bytes_written) for worker in workers]
        turns(case, workers, 20, lambda n: [("UPDATE note SET words = 'new' WHERE id = ?", [n * step + 1])])
        for worker, earlier in zip(workers, before, strict=True):
            case.figures[worker.side.name]["kB written"] = (worker.call(bytes_written) - earlier) / 21 / 1000
        yield case
        ours = [worker for worker in workers if not worker.side.is_peer]
        for worker in ours:  # back to the first values, so that the answers can be compared
            worker.call(Engine.execute, "UPDATE note SET words = 'note ' || id WHERE words = 'new'")
            for change in "+-":
                worker.call(Engine.execute, f"UPDATE note SET n = n {change} 1 WHERE id % {step} = 1")
        with bench.workers(database, sides=[unchanged], writing=True) as peers:
            for name, sql in SCANS.items():
                scan = Case(name, "a scan after a few updates", differ=rows_difference)
                yield turns(scan, ours + peers, 3 * bench.options.repeats, lambda _, sql=sql: [(sql,)])


def bytes_written(_):
    return int(Path("/proc/self/io").read_text().split("wchar:")[1].split()[0])


def accounts(bench):
    rows = bench.sized(10_000_000, least=100_000)
    load = DAY.format(day=0, id="i", count=rows)
    return rows, stored(bench, f"accounts-{rows}", (Engine.execute, ACCOUNTS, load))


def upserts(bench):
    def day(number):
        id = f"CASE WHEN i % 10 = 0 THEN {rows + number * count} + i ELSE (i * 7919 + {number}) % {rows} END"
        return [(DAY.format(day=number + 1, id=id, count=count) + UPSERT,)]

    rows, database = accounts(bench)
    count, check = rows // 100, "SELECT count(*), sum(balance), max(state), sum(length(note)) FROM account"
    with bench.workers(database, writing=True) as workers:
        case = Case("1 %, mean of 14 days", "a daily upsert", statistics.mean, rows_difference)
        yield turns(case, workers, 14, day)
        yield turns(Case("a scan", "after those", differ=rows_difference), workers, 5, lambda _: [(check,)])


def deletes(bench):
    _, database = accounts(bench)
    with bench.workers(database, writing=True) as workers:
        case = Case("half the rows", "a large delete", differ=rows_difference)
        for worker in workers:
            case.figures[worker.side.name]["MB before"] = worker.call(megabytes)
        case.turn(
            workers, lambda worker: worker.call(Engine.fetch, ("DELETE FROM account WHERE balance % 2 = 0",))
        )
        for worker in workers:
            case.figures[worker.side.name]["MB after"] = worker.call(megabytes)
        yield case
        insert = "INSERT INTO account VALUES (?, 0, '', '')"
        case = Case("the next 100 inserts, mean", "after it", statistics.mean, rows_difference)
        turns(case, workers, 100, lambda number: [(insert, [10**9 + number])])
        for worker in workers:
            seconds = case.turns[worker.side.name]
            case.figures[worker.side.name] |= {
                "longest, ms": 1000 * max(seconds),
                "MB": worker.call(megabytes),
            }
        yield case


def megabytes(engine):
    """With DuckDB's log, which lies beside its file."""
    return size_on_disk(Path(engine.path).parent) / 1e6

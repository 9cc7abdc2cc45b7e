"""100,000 small commits to a table that keeps its size: times, memory and room on disk in each fifth."""

import random
import statistics
from pathlib import Path

from benchmarks.harness.cases import Case
from benchmarks.harness.comparing import rows_difference
from benchmarks.harness.databases import size_on_disk
from benchmarks.harness.engines import Engine, timed

ROWS, PARTS = 30_000, 5
SCHEMA = f"""
    CREATE TABLE shop AS SELECT i AS id, i % 37 AS town FROM range(1000) r(i);
    CREATE TABLE sale (id BIGINT PRIMARY KEY, shop INTEGER, amount INTEGER, note VARCHAR);
    INSERT INTO sale SELECT i, i * 7 % 1000, i % 997, 'the note of sale ' || i FROM range({ROWS}) r(i)
"""
QUERY = (
    "SELECT town, sum(amount), max(note) FROM sale JOIN shop ON shop = shop.id GROUP BY town ORDER BY town"
)


def run(bench, _):
    commits = bench.sized(100_000, least=1000) // PARTS
    with bench.workers(None, (Engine.connect, "shop"), (Engine.execute, SCHEMA)) as workers:
        for part in range(PARTS):
            case = Case(f"fifth {part + 1}", "a commit, mean", differ=rows_difference)

            def work(worker, case=case, part=part):
                seconds, answer, figures = worker.call(churn, part * commits, commits)
                case.figures[worker.side.name] |= figures
                return seconds, answer

            case.turn(workers, work)
            yield case


def churn(engine, first, count):
    """Of each four commits one inserts a row, one deletes the oldest, and two update any."""
    choice, commits, queries, sizes = random.Random(first), [], [], []
    for number in range(first, first + count):
        oldest, some = number // 4, number // 4 + choice.randrange(1, ROWS)
        statement = (
            (
                "INSERT INTO sale VALUES (?, ?, 5, ?)",
                [ROWS + oldest, some % 1000, f"the note of sale {number}"],
            ),
            ("UPDATE sale SET amount = amount + 1 WHERE id = ?", [some]),
            ("UPDATE sale SET note = ? WHERE id = ?", [f"the note of change {number}", some]),
            ("DELETE FROM sale WHERE id = ?", [oldest]),
        )[number % 4]
        commits.append(engine.fetch(statement)[0])
        if number % 100 == 99:
            seconds, answer = timed(lambda: engine.fetch((QUERY,))[1])
            queries.append(seconds)
            sizes.append(sum(map(size_on_disk, Path().glob("shop*"))) / 1e6)
    resident = int(Path("/proc/self/status").read_text().split("VmRSS:")[1].split()[0]) / 1000
    figures = {"query, ms": 1000 * statistics.median(queries), "MB in memory": resident}
    return statistics.mean(commits), answer, figures | {"MB on disk, at most": max(sizes)}

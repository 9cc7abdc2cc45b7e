"""32 clients of `oncedb serve` on loopback, beside a writer, with and without batching. Linux only.

Each client sends a dashboard's panels in its own random order, without a pause: three in four send SQL,
and the rest PromQL. The writer adds rows and samples four times a second. Every answer is compared: SQL's
with DuckDB's for the commit that it saw, and PromQL's with the known rates of the counters.
"""

import json
import math
import random
import statistics
import tempfile
import threading
import time
import urllib.parse
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import duckdb
import pymysql

from benchmarks import remote_writes
from benchmarks.harness.cases import Case
from benchmarks.harness.engines import Engine
from benchmarks.harness.memory import anonymous_bytes
from benchmarks.harness.servers import HOST, oncedb_server
from benchmarks.harness.workers import FAILED, WRONG, Worker

OFF = ("summaries",)
CLIENTS = 32
WRITE_SECONDS = 0.25
SHOPS = "SELECT i AS id, 'region ' || (i % 5) AS region FROM range(200) r(i)"
SALES = """
    SELECT {tick} AS tick, i % 200 AS shop, i % 8 AS kind, (i * 7919 + {tick}) % 1000 AS cents, i % 24 AS slot
    FROM range({rows}) r(i)
"""
ROWS_OF_A_WRITE = 600  # enough to reach every group, so that each row of an answer says which commit it saw
BY_SHOP = "SELECT max(tick), shop, sum(cents) AS total FROM sale GROUP BY shop ORDER BY total DESC, shop"
SQL_PANELS = (
    "SELECT max(tick), count(*), sum(cents) FROM sale",
    "SELECT max(tick), kind, sum(cents) FROM sale GROUP BY kind ORDER BY kind",
    "SELECT max(tick), slot, count(*) FROM sale GROUP BY slot ORDER BY slot",
    "SELECT max(tick), kind, count(*) FROM sale WHERE cents > 500 GROUP BY kind ORDER BY kind",
    "SELECT max(tick), region, sum(cents) FROM sale JOIN shop ON shop = id GROUP BY region ORDER BY region",
    f"{BY_SHOP} LIMIT 3",
    f"{BY_SHOP} LIMIT 10",
)
SERIES, INTERVAL, HISTORY = 100, 15, 480  # counter n grows by n a second
TOTAL_RATE = sum(range(SERIES))
PROMQL_PANELS = {  # each with the sum of its series, at any step
    "sum(rate(requests[5m]))": TOTAL_RATE,
    "sum by (job) (rate(requests[5m]))": TOTAL_RATE,
    "topk(3, rate(requests[5m]))": 3 * SERIES - 6,
    "sum(increase(requests[1m]))": 60 * TOTAL_RATE,
}
STEPS, STEP = 60, 60


@dataclass
class Report:
    errors: list[str] = field(default_factory=list)
    wrong: list[str] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)  # of each answer
    memory: list[int] = field(default_factory=list)  # the server's, over time
    elapsed: float = 0.0
    cpu_seconds: float = 0.0
    commits: int = 0
    status: dict[str, str] = field(default_factory=dict)

    def memory_in_quarter(self, number):
        size = max(len(self.memory) // 4, 1)
        return statistics.median(self.memory[(number - 1) * size :][:size])


def samples_at(*ticks):
    times = [(HISTORY + tick) * INTERVAL for tick in ticks]
    labels = ({"__name__": "requests", "job": f"job {n % 4}", "n": str(n)} for n in range(SERIES))
    each = (
        remote_writes.series(own, *((t * 1000, n * (t + 10**6)) for t in times))
        for n, own in enumerate(labels)
    )
    return remote_writes.body(*each)


class Load:
    def __init__(self, server):
        self.report, self.stop = Report(), threading.Event()
        self.answers = set()  # a panel, and its rows
        self.server = server

    def connect(self):
        port, password = self.server.ports["mysql"], self.server.password
        return pymysql.connect(host=HOST, port=port, user="root", password=password, ssl_disabled=True)

    def send_samples(self, connection, *ticks):
        headers = remote_writes.HEADERS | self.server.headers
        connection.request("POST", "/api/v1/write", samples_at(*ticks), headers)
        response = connection.getresponse()
        if (outcome := (response.status, response.read())) != (204, b""):
            raise RuntimeError(f"remote write gave {outcome}")

    def write(self):
        with self.connect() as connection, self.server.connect() as web:
            due = time.monotonic()
            while not self.stop.wait((due := due + WRITE_SECONDS) - time.monotonic()):
                tick = self.report.commits + 1
                connection.cursor().execute(
                    f"INSERT INTO sale {SALES.format(tick=tick, rows=ROWS_OF_A_WRITE)}"
                )
                connection.commit()
                self.send_samples(web, tick)
                self.report.commits = tick

    def ask_in_sql(self, chance):
        with self.connect() as connection:
            cursor = connection.cursor()
            while not self.stop.is_set():
                panel, committed, started = (
                    chance.choice(SQL_PANELS),
                    self.report.commits,
                    time.perf_counter(),
                )
                cursor.execute(panel)
                self.report.seconds.append(time.perf_counter() - started)
                self.answers.add((panel, rows := cursor.fetchall()))
                if rows[0][0] < committed:
                    self.report.wrong.append(f"{panel} missed a commit")

    def ask_in_promql(self, chance):
        with self.server.connect() as web:
            while not self.stop.is_set():
                panel, end = chance.choice(list(PROMQL_PANELS)), (HISTORY + self.report.commits) * INTERVAL
                query = {"query": panel, "start": end - (STEPS - 1) * STEP, "end": end, "step": STEP}
                started = time.perf_counter()
                path = f"/api/v1/query_range?{urllib.parse.urlencode(query)}"
                body, totals = json.loads(self.server.fetch(path, connection=web)), Counter()
                self.report.seconds.append(time.perf_counter() - started)
                for series in body["data"]["result"]:
                    totals.update({moment: float(value) for moment, value in series["values"]})
                if len(totals) != STEPS or not all(
                    math.isclose(n, PROMQL_PANELS[panel]) for n in totals.values()
                ):
                    self.report.wrong.append(f"{query} gave {totals}")


def measure(side, seconds, rows, *flags):
    with tempfile.TemporaryDirectory() as folder:
        with Worker(side, folder, (Engine.connect, path := Path(folder, "db"))) as worker:
            sales = SALES.format(tick=0, rows=rows)
            worker.call(Engine.execute, f"CREATE TABLE shop AS {SHOPS}; CREATE TABLE sale AS {sales}")
        with oncedb_server(side, path, "--allow-writes", *flags, protocols=("mysql", "http")) as server:
            _apply(load := Load(server), seconds)
    load.report.wrong += _differences(load.answers, rows, load.report.commits + 1)
    return load.report


def _apply(load, seconds):
    report, process = load.report, load.server.process
    with load.server.connect() as web:
        load.send_samples(web, *range(-HISTORY, 1))
    started, cpu = time.monotonic(), load.server.cpu_seconds()
    with ThreadPoolExecutor(CLIENTS + 1) as pool:
        try:
            askers = (load.ask_in_sql if n % 4 else load.ask_in_promql for n in range(CLIENTS))
            futures = [
                pool.submit(load.write),
                *(pool.submit(ask, random.Random(n)) for n, ask in enumerate(askers)),
            ]
            while time.monotonic() < started + seconds:
                time.sleep(0.25)
                if process.poll() is not None:
                    raise RuntimeError(f"the server ended with status {process.returncode}")
                report.memory.append(anonymous_bytes(process.pid))
        finally:
            load.stop.set()
    report.elapsed, report.cpu_seconds = time.monotonic() - started, load.server.cpu_seconds() - cpu
    report.errors += [repr(future.exception()) for future in futures if future.exception()]
    with load.connect() as connection, connection.cursor() as cursor:
        cursor.execute("SHOW STATUS")
        report.status = dict(cursor.fetchall())


def _differences(answers, rows, last_tick):
    """DuckDB makes the same commits, and answers each panel after those that a client saw."""
    with duckdb.connect() as duck:
        duck.execute(f"CREATE TABLE shop AS {SHOPS}; CREATE TABLE sale AS {SALES.format(tick=0, rows=rows)}")
        unchecked = set(answers)
        for tick in range(last_tick + 1):
            if tick:
                duck.execute(f"INSERT INTO sale {SALES.format(tick=tick, rows=ROWS_OF_A_WRITE)}")
            for panel in {panel for panel, found in unchecked if found[0][0] == tick}:
                unchecked.discard((panel, tuple(duck.execute(panel).fetchall())))
    return [f"{panel} gave {found}" for panel, found in unchecked]


def run(bench, _):
    """The time is the median wait."""
    case, unbatched = Case(f"{CLIENTS} clients"), bench.ours[-1].having("unbatched")
    for side in (*bench.ours, unbatched):
        flags = ("--batch-window", "0") * (side is unbatched)
        report = measure(side, bench.sized(60, least=3), bench.sized(5_000_000), *flags)
        case.turns[side.name] = report.seconds
        if report.wrong or report.errors:
            case.problems[side.name] = WRONG if report.wrong else FAILED, (report.wrong or report.errors)[0]
            continue
        case.figures[side.name] = {
            "answers a second": len(report.seconds) / report.elapsed,
            "answers a CPU second": len(report.seconds) / report.cpu_seconds,
            "99th percentile in ms": statistics.quantiles(report.seconds, n=100)[-1] * 1000,
            "rounds of writing": report.commits,
            "queries in a batch": int(report.status["Batched_queries"])
            / max(int(report.status["Batches"]), 1),
            **{f"MB in quarter {number}": report.memory_in_quarter(number) / 1e6 for number in (1, 2, 3, 4)},
        }
    yield case

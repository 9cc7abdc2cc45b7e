"""Remote writes of 100,000 series that churn, their labels, a restart, and one change among many samples."""

import json
import struct
import time
from contextlib import ExitStack
from urllib.parse import urlencode

import numpy as np
import pyarrow as pa

from benchmarks import remote_writes
from benchmarks.harness.cases import Case
from benchmarks.harness.databases import size_on_disk
from benchmarks.harness.engines import Engine, timed
from benchmarks.harness.servers import oncedb_server, promql_difference, running_prometheus
from benchmarks.harness.workers import come_to_rest

INTERVAL, CHURN, PER_REQUEST = 15, 0.02, 2000
STAGES = {"the first 5 scrapes": range(5), "the next 55": range(5, 60)}


def run(bench, _):
    for part in bench.named({"ingest": ingest, "change": change}).values():
        yield from part(bench)


def labels_of(number):
    """Every 20 series have one pod, and new pods replace the oldest."""
    pod = number // 20
    return {
        "__name__": f"app_metric_{number % 20 * 10 + pod % 10}_total",
        "instance": f"10.0.{pod % 500 // 250}.{pod % 250}:8080",
        "job": f"job{pod % 20}",
        "namespace": f"team-{pod % 30}",
        "pod": f"web-{pod * 7919 % 99_991:05}-{pod}",
    }


def requests(series, scrapes, start):
    """Counters, as Prometheus sends them: 2,000 series of one sample in a request."""
    random, prefixes = np.random.default_rng(scrapes[0]), {}
    for scrape in scrapes:
        numbers = range(first := round(scrape * series * CHURN), first + series)
        time = b"\x10" + remote_writes.varint((start + scrape * INTERVAL) * 1000)
        values = (np.array(numbers) % 997 * scrape + random.integers(0, 10, series)).tolist()
        for number in numbers:
            if number not in prefixes:
                prefixes[number] = remote_writes.series(labels_of(number), (start * 1000, 0.0))[
                    : -8 - len(time)
                ]
        messages = [prefixes[n] + struct.pack("<d", v) + time for n, v in zip(numbers, values, strict=True)]
        for at in range(0, series, PER_REQUEST):
            yield remote_writes.body(*messages[at : at + PER_REQUEST])


def servers_of(bench, stack):
    folder = bench.scratch / "store"
    ours = [oncedb_server(side, folder / side.name, "--allow-writes") for side in bench.ours]
    theirs = running_prometheus(bench, folder / "Prometheus", "--web.enable-remote-write-receiver")
    return [stack.enter_context(each) for each in (*ours, theirs)]


def ingest(bench):
    series, start = bench.sized(100_000, least=PER_REQUEST), int(time.time()) - 3600
    with ExitStack() as stack:
        servers = servers_of(bench, stack)
        for name, scrapes in STAGES.items():
            bodies, case = (
                list(requests(series, scrapes, start)),
                Case(name, "processor time of remote writes"),
            )
            case.turn(servers, lambda server, bodies=bodies: (write(server, bodies), None))
            for side, seconds in case.seconds.items():
                case.figures[side]["samples a CPU second"] = series * len(scrapes) / seconds
            yield case
            if not scrapes[0]:
                yield from listings(bench, servers, start)
        sums = {
            "query": 'sum by (job) ({__name__=~"app_metric_1.*"})',
            "start": start,
            "end": start + 900,
            "step": 7,
        }
        case = Case("a sum over half the series", "query", differ=promql_difference)
        case.turn(servers, lambda server: server.ask([sums], 1, bench.limit()))
        yield case
    yield restart(bench, sums)


def write(server, bodies):
    before = server.cpu_seconds()
    with server.connect() as connection:
        for body in bodies:
            server.fetch("/api/v1/write", body, connection, remote_writes.HEADERS)
    come_to_rest(server.cpu_seconds)
    return server.cpu_seconds() - before


def listings(bench, servers, start):
    def differ(ours, theirs):
        return None if json.loads(ours.answer) == json.loads(theirs.answer) else "the lists differ"

    for path in ("label/instance/values", "label/pod/values", "labels"):
        first, later = (Case(path, part, differ=differ) for part in ("labels, first", "labels, again"))
        for number in range(bench.options.repeats + 1):
            address = f"/api/v1/{path}?{urlencode({'start': start - number, 'end': start + 3600})}"
            (later if number else first).turn(servers, lambda it, a=address: timed(it.fetch, a))
        yield from (first, later)


def restart(bench, query):
    """From starting the program to its first answer."""
    case, folder = Case("and a query", "restart", differ=promql_difference), bench.scratch / "store"
    starters = {side: lambda side=side: oncedb_server(side, folder / side.name) for side in bench.ours}
    starters[bench.peer("Prometheus")] = lambda: running_prometheus(bench, folder / "Prometheus", rests=False)

    def work(starter):
        began = time.perf_counter()
        with starters[starter.side]() as server:
            ready, (seconds, answer) = time.perf_counter() - began, server.ask([query], 1, bench.limit())
        case.figures[starter.side.name]["MB on disk"] = size_on_disk(folder / starter.side.name) / 1e6
        return ready + seconds, answer

    case.turn([Starter(side) for side in starters], work)
    return case


class Starter:
    def __init__(self, side):
        self.side = side


def change(bench):
    series, scrapes = bench.sized(10_000, least=100), 10_000
    cases = {name: Case(name, f"among {series * scrapes:,} samples") for name in ("changed", "late")}
    with bench.workers(
        None, (Engine.connect, "metrics"), (fill, series, scrapes), sides=bench.ours
    ) as workers:
        for number in range(bench.options.repeats):
            for off, case in enumerate(cases.values()):
                text = f'm{{n="{number}"}} -1 {scrapes // 3 * INTERVAL + off}\n'
                case.turn(workers, lambda worker, text=text: (worker.call(load_one, text), None))
    yield from cases.values()


def fill(engine, series, scrapes):
    random, names = np.random.default_rng(0), pa.array(map(str, range(series)))
    for first in range(0, scrapes, 200):
        times, owners = np.arange(first, first + 200), np.arange(series, dtype=np.int32).repeat(200)
        values = np.tile(times * 100, series) + random.integers(0, 100, len(owners))
        labels = {"__name__": pa.repeat("m", len(owners)), "n": pa.DictionaryArray.from_arrays(owners, names)}
        engine.db.load_metrics(
            pa.table(labels | {"timestamp": np.tile(times * INTERVAL, series), "value": values})
        )


def load_one(engine, text):
    seconds, added = timed(engine.db.load_metrics, text)
    assert added == 1
    return seconds

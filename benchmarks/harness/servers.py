"""OnceDB, Prometheus and VictoriaMetrics as servers on 127.0.0.1, with nothing to scrape and no cache."""

import base64
import http.client
import json
import os
import re
import secrets
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from queue import SimpleQueue
from urllib.parse import urlencode

import numpy as np

from benchmarks.harness.databases import copied
from benchmarks.harness.engines import timed
from benchmarks.harness.workers import FAILED, REFUSED, TIMED_OUT, Failure, come_to_rest

HOST = "127.0.0.1"


class Server:
    def __init__(self, side, process, ports, password=None):
        self.side, self.process, self.ports, self.password = side, process, ports, password
        login = base64.b64encode(f"root:{password}".encode()).decode()
        self.headers = {"Authorization": f"Basic {login}"} if password else {}

    def connect(self, limit=600):
        return closing(http.client.HTTPConnection(HOST, self.ports["http"], timeout=limit))

    def fetch(self, path, body=None, connection=None, headers=None):
        """The response's body, unparsed."""
        if not connection:
            with self.connect() as connection:
                return self.fetch(path, body, connection, headers)
        try:
            connection.request("POST" if body else "GET", path, body, self.headers | (headers or {}))
            content = (response := connection.getresponse()).read()
        except (OSError, http.client.HTTPException) as error:
            raise Failure(TIMED_OUT if isinstance(error, TimeoutError) else FAILED, repr(error)) from None
        if response.status >= 300:
            kind = {400: REFUSED, 422: REFUSED, 503: TIMED_OUT}.get(response.status, FAILED)
            raise Failure(kind, f"{response.status} {content.decode(errors='replace')} for {path}")
        return content

    def ask(self, queries, at_once, limit):
        """The seconds until all the responses have been read, and each query with its response.

        A query is a dict of the API's parameters. Each client keeps its connection.
        """
        idle = SimpleQueue()

        def fetch(query):
            path, connection = f"/api/v1/{'query_range' if 'step' in query else 'query'}", idle.get()
            try:
                return query["query"], self.fetch(f"{path}?{urlencode(query)}", connection=connection)
            finally:
                idle.put(connection)

        with ExitStack() as stack, ThreadPoolExecutor(at_once) as pool:
            for _ in range(at_once):
                idle.put(stack.enter_context(self.connect(limit)))
            outcome = timed(lambda: list(pool.map(fetch, queries)))
        come_to_rest(self.cpu_seconds)
        return outcome

    def cpu_seconds(self):
        """Linux only; elsewhere 0."""
        total = 0
        for thread in Path(f"/proc/{self.process.pid}/task").glob("*/schedstat"):
            with suppress(OSError):
                total += int(thread.read_text().split()[0])
        return total / 1e9

    def wait_until(self, is_ready, rests=True):
        deadline = time.monotonic() + 120
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(Failure):
                if is_ready():
                    return rests and come_to_rest(self.cpu_seconds)
            time.sleep(0.02)
        raise RuntimeError(f"{self.side.name} did not get ready")


def promql_difference(ours, theirs):
    """What differs between two replies from `Server.ask`, or None.

    VictoriaMetrics defines `rate` and `increase` in its own way, and keeps a metric's name after some
    functions. So its names are not compared, nor the values of those.
    """
    is_victoria = "VictoriaMetrics" in (ours.side.name, theirs.side.name)
    has_points = False
    for (query, response), (_, expected_response) in zip(ours.answer, theirs.answer, strict=True):
        actual, expected = (_series(each, not is_victoria) for each in (response, expected_response))
        if actual.keys() != expected.keys():
            return f"only one has the series {dict(min(actual.keys() ^ expected.keys()))} in {query}"
        has_points |= bool(actual)
        columns = 1 if is_victoria and re.search(r"\b(rate|increase)\(", query) else 2
        for labels, points in actual.items():
            if len(points) != len(wanted := expected[labels]) or (points[:, 0] != wanted[:, 0]).any():
                return f"the series {dict(labels)} has other steps in {query}"
            if not np.allclose(points[:, :columns], wanted[:, :columns], 1e-9, 1e-12, equal_nan=True):
                return f"the series {dict(labels)} has other values in {query}"
    return None if has_points else "no query found a series"


def _series(response, with_names):
    """For each set of labels, an array of times and values."""
    return {
        tuple(sorted(pair for pair in each["metric"].items() if with_names or pair[0] != "__name__")): (
            np.array(each.get("values") or [each["value"]], object).astype(float)
        )
        for each in json.loads(response)["data"]["result"]
    }


@contextmanager
def _running(command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(20)
            process.kill()


@contextmanager
def oncedb_server(side, path, *flags, protocols=("http",)):
    command = [sys.executable, "-m", "oncedb", "serve", "--db", path, "--host", HOST, *flags]
    command += [word for protocol in protocols for word in (f"--{protocol}", "0")]
    command += [
        f"--set={name}={value}" for name, value in ({"threads": side.threads} | side.settings).items()
    ]
    environment, ports = side.environment(ONCEDB_PASSWORD=(password := secrets.token_hex())), {}
    with _running(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        while len(ports) < len(protocols):
            if not (line := process.stdout.readline()):
                raise RuntimeError(f"the server of {side.name} ended with status {process.wait()}")
            if listening := re.match(r"Listening on (\w+)://\S+:(\d+)", line):
                ports[listening[1]] = int(listening[2])
        yield Server(side, process, ports, password)


@contextmanager
def _peer_server(side, program, listen_flag, *flags):
    with socket.create_server((HOST, 0)) as free:
        port = free.getsockname()[1]
    command = [program, f"{listen_flag}={HOST}:{port}", *flags]
    quiet = subprocess.DEVNULL
    with _running(command, stdout=quiet, stderr=quiet, env=side.environment()) as process:
        yield Server(side, process, {"http": port})


@contextmanager
def running_prometheus(bench, data, *more, rests=True):
    """It is kept from compacting blocks while it is timed."""
    flags = f"--storage.tsdb.path={data}", "--storage.tsdb.retention.time=100y", *more
    flags += f"--config.file={os.devnull}", "--storage.tsdb.max-block-duration=2h"
    side, program = bench.peer("Prometheus"), bench.program("prometheus")
    with _peer_server(side, program, "--web.listen-address", *flags) as server:
        server.wait_until(lambda: server.fetch("/-/ready"), rests)
        print(f"Prometheus {json.loads(server.fetch('/api/v1/status/buildinfo'))['data']['version']}")
        yield server


@contextmanager
def prometheus(bench, database):
    """It reads a copy."""
    with copied(bench, database, bench.peer("Prometheus")) as data, running_prometheus(bench, data) as server:
        yield server


@contextmanager
def victoria_metrics(bench, text, count, end):
    """`text` has `count` samples as OpenMetrics, the last before `end`."""
    side, program = bench.peer("VictoriaMetrics"), bench.program("victoria-metrics")
    flags = f"-storageDataPath={bench.scratch / 'victoria'}", "-search.disableCache", "-retentionPeriod=100y"
    with _peer_server(side, program, "-httpListenAddr", *flags) as server:
        server.wait_until(lambda: server.fetch("/health"))
        server.fetch("/api/v1/import/prometheus", text)

        def has_them_all():
            server.fetch("/internal/force_flush")
            query = urlencode({"query": 'sum(count_over_time({__name__!=""}[30d]))', "time": end})
            found = json.loads(server.fetch(f"/api/v1/query?{query}"))["data"]["result"]
            return found and float(found[0]["value"][1]) == count

        server.wait_until(has_them_all)
        yield server


@contextmanager
def metric_servers(bench, database):
    """Each commit's server and Prometheus, on the same samples."""
    with ExitStack() as stack:
        ours = [stack.enter_context(oncedb_server(side, database / side.engine)) for side in bench.ours]
        yield [*ours, stack.enter_context(prometheus(bench, database))]

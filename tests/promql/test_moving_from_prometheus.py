"""The recipe of docs/promql.md, with the real Prometheus and promtool."""

import json
import math
import os
import re
import shlex
import socket
import struct
import subprocess
import sys
import time
import urllib.parse
import urllib.request
from contextlib import contextmanager, suppress
from datetime import UTC
from pathlib import Path

import pytest

import oncedb
from benchmarks.remote_writes import HEADERS, STALE, body, field, series, varint
from server.servers import HOST, eventually, program

pytestmark = pytest.mark.slow

DOCS = (Path(__file__).parents[2] / "docs/promql.md").read_text()
STEP, STEPS = 15, 120
START = int(time.time()) // 7200 * 7200 - 7200  # of the head; a block has the steps before it
QUERIES = [
    "sum(requests_total)",
    "sum by (job) (rate(requests_total[2m]))",
    "sum(increase(requests_total[10m]))",
    "count_over_time(requests_total[5m])",
    "latency",
    "sum(latency)",
    "count_over_time(latency[5m])",
    '{"http.größe"}',
    "extreme",
]


def request(url, data=None, headers=()):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(urllib.request.Request(url, data, dict(headers)), timeout=60) as response:
        return response.read()


@contextmanager
def prometheus(folder):
    with socket.create_server((HOST, 0)) as free:
        address = f"{HOST}:{free.getsockname()[1]}"
    (config := folder.with_suffix(".yml")).write_text("{}")
    command = [program("prometheus"), f"--config.file={config}", f"--storage.tsdb.path={folder}"]
    command += [f"--web.listen-address={address}", "--web.enable-remote-write-receiver"]
    command += ["--web.enable-admin-api", "--enable-feature=native-histograms"]

    def is_ready():
        with suppress(OSError):
            return request(f"http://{address}/-/ready")

    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            eventually(is_ready)
            yield f"http://{address}/api/v1"
        finally:
            process.terminate()


def scraped(labels, value, absent=()):
    """As a scrape stores it: with a marker at the first step of each absence."""
    steps = [n for n in range(STEPS) if n not in absent or (n and n - 1 not in absent)]
    return series(labels, *(((START + n * STEP) * 1000, STALE if n in absent else value(n)) for n in steps))


def recent_samples():
    absences = [(), [30], range(40, 44), range(50, STEPS), range(20), [*range(10, 70), STEPS - 1]]
    for i, absent in enumerate(absences):
        labels = {"__name__": "requests_total", "i": str(i), "job": "ab"[i % 2]}
        yield scraped(labels, lambda n, i=i: (n % 77 + 100) * (i + 1.1), absent)
    latency = {"__name__": "latency", "quantile": "0.5"}
    yield scraped(latency | {"z": "ends while idle"}, lambda n: math.nan, range(25, STEPS))
    yield scraped(latency | {"z": "restarts"}, lambda n: math.nan if 60 < n < 70 else 0.25, range(58, 61))
    yield scraped(latency | {"z": "falls idle"}, lambda n: math.nan if n > 100 else 0.5)
    yield scraped({"__name__": "http.größe", "a.b c": 'tab\t "\\t" \n \x01\u00a0\U000e0001 😀},'}, float)
    extremes = [math.inf, -math.inf, 1e21, 1.5e-7, 5e-324, 123456789.0, 0.1 + 0.2]
    yield scraped({"__name__": "extreme"}, lambda n: extremes[n % len(extremes)])
    two_zeros = b"\x08\x02\x19" + struct.pack("<d", 0) + b"\x30\x02" + varint(15 << 3) + varint(START * 1000)
    yield series({"__name__": "native"}, extra=field(4, two_zeros))


def theirs(api, query):
    times = {"start": START - 600, "end": START + STEP * STEPS + 600, "step": 10}
    answer = json.loads(request(f"{api}/query_range?{urllib.parse.urlencode({'query': query} | times)}"))
    return times, {
        (frozenset(each["metric"].items()), second): float(value)
        for each in answer["data"]["result"]
        for second, value in each["values"]
    }


def ours(db, query, times):
    found = {}
    for row in db.promql(query, **times).arrow().read_all().to_pylist():
        second, value = row.pop("timestamp").replace(tzinfo=UTC).timestamp(), row.pop("value")
        found[frozenset(pair for pair in row.items() if pair[1]), second] = value
    return found


def follow_recipe(data, folder):
    [recipe] = re.findall(r"(?m)^promtool tsdb dump-openmetrics .*", DOCS)
    recipe = recipe.replace("promtool", shlex.quote(program("promtool")))
    recipe = recipe.replace("| oncedb", f"| {shlex.quote(sys.executable)} -m oncedb")
    recipe = recipe.replace("/var/lib/prometheus", shlex.quote(str(data)))
    folder.mkdir()
    environment = os.environ | {"PYTHONPATH": str(Path(oncedb.__file__).parents[1])}
    return subprocess.run(recipe, shell=True, cwd=folder, env=environment, capture_output=True, text=True)


def test_the_recipe_gives_the_answers_of_prometheus(tmp_path):
    data, old = tmp_path / "data", tmp_path / "old.om"
    lines = (f'requests_total{{i="0",job="a"}} {100 + n} {START + n * STEP}\n' for n in range(-40, 0))
    old.write_text("".join(lines) + "# EOF\n")
    subprocess.run([program("promtool"), "tsdb", "create-blocks-from", "openmetrics", old, data], check=True)
    with prometheus(data) as api:
        request(f"{api}/write", body(*recent_samples()), HEADERS)
        expected = {query: theirs(api, query) for query in QUERIES}
        assert theirs(api, "histogram_count(native)")[1]
        snapshot = data / "snapshots" / json.loads(request(f"{api}/admin/tsdb/snapshot", b""))["data"]["name"]
    assert all(math.isfinite(value) for value in expected["sum(requests_total)"][1].values())
    assert {math.isnan(value) for value in expected["sum(latency)"][1].values()} == {True, False}

    failed = follow_recipe(snapshot, tmp_path / "without wal")
    assert failed.returncode == 1 and "standard input is empty" in failed.stderr
    (snapshot / "wal").mkdir()
    for source, folder in ((data, tmp_path / "stopped"), (snapshot, tmp_path / "running")):
        done = follow_recipe(source, folder)
        assert (done.returncode, done.stderr) == (0, "")
        with oncedb.connect(folder / "metrics") as db:
            for query, (times, answer) in expected.items():
                assert answer, query
                assert ours(db, query, times) == pytest.approx(answer, rel=1e-12, abs=0, nan_ok=True), query

"""Single range queries against Prometheus and VictoriaMetrics, with the answers compared.

    apt-get download prometheus victoria-metrics && for p in *.deb; do dpkg -x $p peers; done
    python -m benchmarks.promql peers/usr/bin

Each run of a query is for a later time, as a dashboard's refresh is. A peer's time ends when its response has
been read, unparsed; OnceDB's when its result is an Arrow table. The first run is shown apart.
"""

import argparse
import math
import os
import statistics
import sys
import tempfile
import time
from datetime import UTC
from pathlib import Path

import numpy as np
import pyarrow as pa

import oncedb
from benchmarks.metric_peers import points, prometheus, victoria_metrics

INTERVAL, STEP = 15, 60
# VictoriaMetrics defines some functions in its own way. For those, only its series and steps are compared.
QUERIES = {  # and whether its values are Prometheus's
    "sum by (job) (rate(m[5m]))": False,
    "topk(10, sum_over_time(m[5m]))": True,
    "max(quantile_over_time(0.9, m[30m]))": True,
    "avg by (job) (m)": True,
    "sum(increase(m[1h]))": False,
    "max by (job) (max_over_time(m[1h]))": True,
    'rate(m{instance="i7"}[5m])': False,
    'sum by (job) (rate(m{code=~"5.."}[5m])) / sum by (job) (rate(m[5m]))': False,
    "quantile by (job) (0.9, avg_over_time(m[10m]))": True,
    "sum_over_time(m[5m])": True,
}


def generated(series, samples, start):
    """Counters with a few resets. No sample lies on a window's edge, where Prometheus 2 differs from 3."""
    random = np.random.default_rng(0)
    rises = random.random((series, samples)) * random.uniform(1, 100, (series, 1))
    values = rises.cumsum(axis=1)
    for row in range(0, series, 7):
        reset = random.integers(1, samples)
        values[row, reset:] -= values[row, reset - 1]
    numbers = np.arange(series)
    labels = {
        "job": [f"j{n % 10}" for n in numbers],
        "instance": [f"i{n // 10}" for n in numbers],
        "code": [("200", "404", "500")[n % 3] for n in numbers],
    }
    times = start + 7 + np.arange(samples) * INTERVAL
    columns = {name: pa.array(each).take(numbers.repeat(samples)) for name, each in labels.items()}
    numeric = {"timestamp": np.tile(times, series), "value": (values + 10_000).round(3).ravel()}
    return pa.table({"__name__": pa.repeat("m", series * samples), **columns, **numeric})


def write_openmetrics(table, path):
    with path.open("w") as file:
        for batch in table.to_batches(100_000):
            for name, job, instance, code, seconds, value in zip(*batch.to_pydict().values(), strict=True):
                file.write(f'{name}{{job="{job}",instance="{instance}",code="{code}"}} {value} {seconds}\n')
        file.write("# EOF\n")


def our_points(table):
    found = {}
    for row in table.to_pylist():
        seconds, value = row.pop("timestamp").replace(tzinfo=UTC).timestamp(), row.pop("value")
        found[frozenset(pair for pair in row.items() if pair[1]), seconds] = value
    return found


def difference(ours, theirs, with_values):
    if not ours or ours.keys() != theirs.keys():
        return f"{len(ours)} points against {len(theirs)}, such as {list(ours.keys() ^ theirs.keys())[:1]}"
    wrong = (key for key in ours if with_values and not math.isclose(ours[key], theirs[key], rel_tol=1e-9))
    return next((f"{ours[key]} against {theirs[key]} for {key}" for key in wrong), None)


def without_names(found):
    """VictoriaMetrics keeps the metric's name after some functions."""
    return {(frozenset(p for p in labels if p[0] != "__name__"), at): v for (labels, at), v in found.items()}


def timed(work, cpu_seconds, use_cpu):
    clock = cpu_seconds if use_cpu else time.perf_counter
    began = clock()
    result = work()
    return (clock() - began) * 1000, result


def measure(db, peers, text, start, steps, given):
    times = []
    for run in range(given.repeats + 1):
        span = {"start": start + run * STEP, "end": start + (run + steps - 1) * STEP, "step": STEP}
        ours = timed(lambda s=span: db.promql(text, **s).to_arrow(), time.process_time, given.cpu)
        theirs = [timed(lambda p=p, s=span: p.query(text, **s), p.cpu_seconds, given.cpu) for p in peers]
        times.append([ms for ms, _ in (ours, *theirs)])
    answer, first, second = our_points(ours[1]), *(points(response) for _, response in theirs)
    if wrong := difference(answer, first, True):
        sys.exit(f"{text} differs from Prometheus's: {wrong}")
    if wrong := difference(without_names(answer), without_names(second), QUERIES.get(text, False)):
        sys.exit(f"{text} differs from VictoriaMetrics': {wrong}")
    return times[0][0], *map(statistics.median, zip(*times[1:], strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("programs", type=Path, help="the folder of prometheus, promtool and victoria-metrics")
    parser.add_argument("--series", type=int, default=1000)
    parser.add_argument("--samples", type=int, default=1440, help="of each series, 15 s apart")
    parser.add_argument("--loads", type=int, default=1, help="that bring the samples, in order of time")
    parser.add_argument("--repeats", type=int, default=9)
    parser.add_argument("--query", action="append", help="instead of the usual ones")
    parser.add_argument("--cpu", action="store_true", help="measure CPU time, for a busy machine")
    given = parser.parse_args()
    os.environ["ONCEDB_CODE_CACHE"] = "off"  # so that a first run compiles
    start = (int(time.time()) - given.samples * INTERVAL) // 86_400 * 86_400 - 86_400
    table, steps = generated(given.series, given.samples, start), given.samples * INTERVAL // STEP
    with tempfile.TemporaryDirectory() as name, oncedb.connect((folder := Path(name)) / "db") as db:
        rows = np.arange(len(table)).reshape(given.series, given.samples)
        for part in np.array_split(rows, given.loads, axis=1):
            db.load_metrics(table.take(part.ravel()))
        write_openmetrics(table, text := folder / "samples.om")
        with (
            prometheus(given.programs, folder, text) as first,
            victoria_metrics(given.programs, folder, text, len(table)) as second,
        ):
            print(f"{len(table):,} samples, {steps} steps; {'CPU ' * given.cpu}milliseconds")
            print(f"{'first':>8}{'OnceDB':>8}{'Prometheus':>19}{'VictoriaMetrics':>19}")
            for query in given.query or QUERIES:
                begin = start - (given.repeats - 1) * STEP  # the last run, which is compared, has every step
                cold, ours, *theirs = measure(db, (first, second), query, begin, steps, given)
                ratios = "".join(f"{ms:11.1f} {ms / ours:6.1f}x" for ms in theirs)
                print(f"{cold:8.1f}{ours:8.1f}{ratios}  {query}", flush=True)


if __name__ == "__main__":
    main()

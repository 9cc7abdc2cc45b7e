"""Replays a Kubernetes rule file for an hour over three days of samples, with sharing and without.

    python -m benchmarks.replay ../shared/corpora/rules/kube-apiserver-slo.yml

Each way has its own process and its own copy of the database. Its first run plans and compiles, as
`oncedb run` does. Each repeat replays the next hour with the file read anew: it finds the connection's plans
and machine code, but no panes or results. Every recorded sample is compared.
"""

import argparse
import multiprocessing
import os
import shutil
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import oncedb
from benchmarks.answers import difference
from benchmarks.apiserver import load_apiserver

END = 1_767_225_600  # 2026-01-01
WAYS = {  # whether it shares, and the seconds that it replays in one call
    "unshared": (False, None),
    "shared": (True, None),
    "shared, a minute at a time": (True, 60),  # as a follower runs
}
RECORDED = """SELECT labels, timestamp, value FROM samples JOIN series ON series = id
              WHERE name NOT LIKE 'apiserver_request\\_%' ESCAPE '\\'"""


def replay(source, rules, way, threads, seconds, runs):
    """The seconds and the CPU seconds of each run, and what they recorded."""
    (sharing, stride), times = WAYS[way], []
    with tempfile.TemporaryDirectory(dir=source.parent) as folder:
        path = shutil.copytree(source, Path(folder, "db"))
        with oncedb.connect(path, sharing=sharing, threads=threads) as db:
            for start in range(END - runs * seconds, END, seconds):
                began = time.perf_counter(), time.process_time()
                workload = db.workload(rules)
                for first in range(start, start + seconds, stride or seconds):
                    for evaluation in workload.replay(first + 1, first + (stride or seconds)):
                        if evaluation.error:
                            raise evaluation.error
                times.append((time.perf_counter() - began[0], time.process_time() - began[1]))
            return times, db.sql(RECORDED).fetchall()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rules", type=Path, help="kube-prometheus's rules for the API server")
    parser.add_argument("--hours", type=int, default=72, help="of samples before the first run")
    parser.add_argument("--minutes", type=int, default=60, help="to replay")
    parser.add_argument("--resources", type=int, default=4, choices=range(1, 9), help="288 series each")
    parser.add_argument("--interval", type=int, default=30, help="between samples, in seconds")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--repeats", type=int, default=1)
    given = parser.parse_args()
    os.environ["ONCEDB_CODE_CACHE"] = "off"  # so that a first run compiles
    seconds, runs = given.minutes * 60, 1 + given.repeats
    begins = END - given.hours * 3600 - runs * seconds
    with tempfile.TemporaryDirectory() as folder:
        with oncedb.connect(source := Path(folder, "source")) as db:
            series, samples = load_apiserver(
                db, begins, END, interval=given.interval, resources=given.resources
            )
        print(f"{series:,} series, a sample every {given.interval} s, {samples:,} samples")
        print(f"{'':28}{'first':>9}{'repeat':>9}{'its CPU':>9}  speed-up: first, repeat")
        baseline = expected = None
        for way in WAYS:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                work = pool.submit(replay, source, given.rules, way, given.threads, seconds, runs)
                times, recorded = work.result()
            repeat, cpu = map(statistics.median, zip(*times[1:] or times, strict=True))
            baseline, expected = baseline or (times[0][0], repeat), expected or recorded
            if wrong := difference(recorded, expected) or (not recorded and "nothing was recorded"):
                sys.exit(f"Answers differ, {way}: {wrong}")
            ratios = f"{baseline[0] / times[0][0]:.1f}x, {baseline[1] / repeat:.1f}x"
            print(f"{way:28}{times[0][0]:8.2f}s{repeat:8.2f}s{cpu:8.2f}s  {ratios}", flush=True)
        print(f"Each recorded the same {len(expected):,} samples")


if __name__ == "__main__":
    main()

"""A long git query on two one-thread Dask workers, against one.

    python -m benchmarks.cluster [--repositories 24] [--commits 600] [--files 40] [--folder PATH]

The cluster is on this machine, and listens on loopback only. Its size alternates between runs. Each answer is
compared with that of a connection without a cluster.
"""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path

import oncedb
from benchmarks.git import generate

CHURN = """
    SELECT commit_author_email, count(*), sum(commit_stats(repository_id, commit_hash).Code.Additions)
    FROM git.commits GROUP BY 1 ORDER BY 1
"""


def start_cluster():
    """With other arguments than these, Dask would reach beyond loopback."""
    from distributed import LocalCluster

    return LocalCluster(
        processes=True,
        host="127.0.0.1",
        protocol="tcp",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    )


def resize(cluster, workers):
    """To so many workers, of one thread each."""
    if cluster.new_spec["options"]["nthreads"] != 1:
        cluster.new_spec["options"]["nthreads"] = 1
        resize(cluster, 0)
    cluster.scale(workers)
    cluster.sync(cluster._correct_state)  # waits for those that start, and those that stop


def timed(db, sql):
    started = time.perf_counter()
    rows = db.sql(sql).fetchall()
    return time.perf_counter() - started, rows


def run(arguments, top):
    folder = top / f"{arguments.repositories}x{arguments.commits}x{arguments.files}"
    folder.mkdir(parents=True, exist_ok=True)
    for seed in range(arguments.repositories):
        if not (path := folder / f"r{seed:03}").exists():
            generate(path, seed, arguments.commits, arguments.files)
    attach = "ATTACH '{}' AS git (TYPE git)".format(str(folder).replace("'", "''"))
    with oncedb.connect(threads=1) as db:
        db.sql(attach)
        alone, expected = timed(db, CHURN)
    seconds, same = {1: [], 2: []}, bool(expected)
    with start_cluster() as cluster, oncedb.connect(cluster=cluster.scheduler_address) as db:
        db.sql(attach)
        for workers in [*seconds] * arguments.repeats:
            resize(cluster, workers)
            db.sql("SELECT count(*) FROM git.commits")  # a new worker imports OnceDB at its first task
            elapsed, rows = timed(db, CHURN)
            seconds[workers].append(elapsed)
            same &= rows == expected
    one, two = map(statistics.median, seconds.values())
    print(f"Lines added per author: {arguments.repositories} repositories of {arguments.commits:,} commits.")
    print(f"no cluster, one thread {alone:>8.2f} s")
    print(f"one worker             {one:>8.2f} s")
    print(
        f"two workers            {two:>8.2f} s   {one / two:.2f}x"
        + "  WRONG: the answers differ" * (not same)
    )
    return same


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in (("repositories", 24), ("commits", 600), ("files", 40), ("repeats", 3)):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument(
        "--folder", type=Path, help="keep the generated repositories here, and use them again"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        return 0 if run(arguments, (arguments.folder or Path(scratch)).resolve()) else 1


if __name__ == "__main__":
    sys.exit(main())

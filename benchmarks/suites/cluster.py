"""A long git query on two one-thread Dask workers, against one, and against one thread with no cluster.

The cluster is on this machine, and listens on loopback only.
"""

from dataclasses import replace

from benchmarks.datasets.repositories import repositories
from benchmarks.harness.cases import Case
from benchmarks.harness.comparing import rows_difference
from benchmarks.harness.engines import quoted, timed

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


def prepare(bench):
    return repositories(bench, bench.sized(24, least=2), bench.sized(600, least=20), 40)


def run(bench, folder):
    case, new = Case("lines added per author", differ=rows_difference), bench.ours[-1]
    peers = {replace(new, name="no cluster", threads=1): 0, new.having("one worker"): 1}
    sizes = dict.fromkeys(bench.ours, 2) | peers
    for _ in range(bench.options.trials):
        with bench.workers(sides=sizes) as workers:
            case.turn(workers, lambda worker: worker.call(churn, folder, sizes[worker.side]))
    yield case


def churn(engine, folder, workers):
    import oncedb

    def timed_on(db):
        db.sql(f"ATTACH {quoted(folder)} AS git (TYPE git)")
        db.sql("SELECT count(*) FROM git.commits")  # a new worker imports OnceDB at its first task
        return timed(lambda: db.sql(CHURN).fetchall())

    if not workers:
        return timed_on(engine.db)
    with start_cluster() as cluster, oncedb.connect(cluster=cluster.scheduler_address) as db:
        resize(cluster, workers)
        return timed_on(db)

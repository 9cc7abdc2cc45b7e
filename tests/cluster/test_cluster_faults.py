"""Workers that die, queries that are cancelled, and clusters that are not as they should be."""

import asyncio
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from local_cluster import eventually, executing, local_cluster

import oncedb
from benchmarks.datasets.repositories import generate

TABLE = "CREATE TABLE t PARTITIONED BY (p) AS SELECT i % 12 AS p, i AS v FROM range(1200) r(i)"


def test_cancelling_stops_the_tasks(db, cluster, small_tasks):
    db.sql("CREATE TABLE t PARTITIONED BY (p) AS SELECT i % 8 AS p, i AS v FROM range(2000000) r(i)")
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(
            db.sql, "SELECT count(*) FROM t JOIN t u ON t.p = u.p AND t.v * u.v % 7 = 9 - u.p"
        )
        try:
            eventually(lambda: len(executing(cluster)) == 2)
        finally:
            db.interrupt()
        assert isinstance(running.exception(), oncedb.InterruptError)
    eventually(lambda: not executing(cluster) and not cluster.scheduler.tasks)
    assert db.sql("SELECT count(*) FROM t").fetchall() == [(2000000,)]


@pytest.mark.slow
def test_a_killed_worker_changes_nothing(tmp_path, small_tasks):
    sql = "SELECT t.p, sum(t.v * u.v % 7) FROM t JOIN t u USING (p) GROUP BY 1 ORDER BY 1"
    with oncedb.connect(tmp_path / "db") as local:
        local.sql("CREATE TABLE t PARTITIONED BY (p) AS SELECT i % 20 AS p, i AS v FROM range(80000) r(i)")
        expected = local.sql(sql).fetchall()
    with (
        local_cluster(2) as cluster,
        oncedb.connect(tmp_path / "db", cluster=cluster.scheduler_address) as db,
        ThreadPoolExecutor(1) as pool,
    ):
        running = pool.submit(db.sql, sql)
        victim = min(eventually(lambda: executing(cluster)))
        os.kill(victim, signal.SIGKILL)
        assert not running.done()
        assert running.result().fetchall() == expected


@pytest.fixture
def impatient(monkeypatch):
    pytest.importorskip("distributed", reason="the extra `cluster` is not installed")
    monkeypatch.setattr("oncedb.cluster.scheduler.PATIENCE", 2)


@pytest.mark.parametrize("listening", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_an_unreachable_scheduler(impatient, listening):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        if listening:
            held.listen()
        address = f"tcp://127.0.0.1:{held.getsockname()[1]}"
        with pytest.raises(oncedb.OperationalError, match=f"cannot reach the scheduler at {address}"):
            oncedb.connect(cluster=address)


@pytest.mark.parametrize("address", ["", "8786", "tcp://", "tcp://127.0.0.1", "inproc://a/1", 8786, True])
def test_an_address_must_have_a_protocol_a_host_and_a_port(address):
    with pytest.raises(oncedb.InvalidInputError, match="cluster must be an address"):
        oncedb.connect(cluster=address)


@pytest.mark.slow
def test_a_cluster_without_workers_and_then_without_a_scheduler(tmp_path, request):
    with local_cluster(0) as cluster:
        db = oncedb.connect(tmp_path / "db", cluster=cluster.scheduler_address)
        request.getfixturevalue("impatient")
        db.sql(TABLE)
        with pytest.raises(oncedb.OperationalError, match="has had no workers"):
            db.sql("SELECT sum(v) FROM t")
    with pytest.raises(oncedb.OperationalError, match=r"cannot reach the scheduler|connection was lost"):
        db.sql("SELECT sum(v) FROM t")
    assert db.sql("SET partition_joins = false; SELECT count(*) FROM t").fetchall() == [(1200,)]
    db.close()


def test_a_worker_that_cannot_see_the_files(cluster, tmp_path, monkeypatch):
    """Each process finds another folder at this path."""
    if not (private := Path("/proc/self/cwd")).exists():
        pytest.skip("there is no /proc")
    pytest.importorskip("pygit2")
    monkeypatch.chdir(tmp_path)
    generate(tmp_path / "repository", 0, 2, 1)
    with oncedb.connect(private / "db", cluster=cluster.scheduler_address) as db:
        db.sql(f"{TABLE}; COPY t TO 'files' (FORMAT parquet, PARTITION_BY (p))")
        db.sql(f"ATTACH '{private}/repository' AS git (TYPE git); SET git_skip_unreadable = true")
        for source in ("t", f"'{private}/files'", "git.commits"):
            with pytest.raises(oncedb.FileError, match=f"(?s)on the worker tcp:.*{private}.*same paths"):
                db.sql(f"SELECT count(*) FROM {source}")


def test_a_query_that_ends_while_a_result_is_fetched(db, small_tasks, monkeypatch):
    """Dask fetches many results in one request, which the next query may join."""
    from distributed import Client

    fetch, interrupts = Client._gather_remote, [db.interrupt]

    async def slowly(*arguments):
        if interrupts:
            interrupts.pop()()
            await asyncio.sleep(0.5)
        return await fetch(*arguments)

    db.sql(TABLE)
    monkeypatch.setattr(Client, "_gather_remote", slowly)
    with pytest.raises(oncedb.InterruptError):
        db.sql("SELECT sum(v) FROM t")
    assert db.sql("SELECT sum(v) FROM t").fetchall() == [(719400,)]

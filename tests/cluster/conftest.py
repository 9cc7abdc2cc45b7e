import pytest
from local_cluster import local_cluster

import oncedb
from oracle import Pair
from partitioned import create_tables


@pytest.fixture(scope="session")
def cluster():
    with local_cluster(2) as started:
        yield started


@pytest.fixture
def small_tasks(monkeypatch):
    """A partition to each."""
    for name in ("_FIRST_ROWS", "_FIRST_GIT_ROWS", "_TASK_SECONDS"):
        monkeypatch.setattr(f"oncedb.cluster.client.{name}", 0)


@pytest.fixture
def db(cluster, tmp_path):
    with oncedb.connect(tmp_path / "db", cluster=cluster.scheduler_address) as connection:
        yield connection


@pytest.fixture
def parts(db, duck, small_tasks):
    create_tables(both := Pair(db, duck))
    return both


@pytest.fixture
def meanwhile(monkeypatch):
    """Has something happen once a statement has its snapshot, and before any worker has heard of it."""
    from oncedb.cluster.scheduler import Scheduler

    pending, original = [], Scheduler.tasks

    def tasks(*arguments):
        while pending:
            pending.pop()()
        return original(*arguments)

    monkeypatch.setattr(Scheduler, "tasks", tasks)
    yield pending.append
    assert not pending

"""A Dask cluster of one-thread workers on this machine, and ways to watch it."""

import time
from contextlib import contextmanager

import pytest

from benchmarks.suites.cluster import resize, start_cluster


@contextmanager
def local_cluster(workers):
    pytest.importorskip("distributed", reason="the extra `cluster` is not installed")
    with start_cluster() as cluster:
        resize(cluster, workers)
        yield cluster


def eventually(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def executing(cluster):
    """The process ids of the workers that are in one of our tasks."""
    from distributed import Client

    def busy(dask_worker):
        import os

        tasks = [*dask_worker.active_keys]
        return os.getpid() if any("job" not in task for task in tasks) else None

    with Client(cluster.scheduler_address, set_as_default=False) as client:
        return set(client.run(busy).values()) - {None}

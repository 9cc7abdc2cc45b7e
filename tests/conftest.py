"""Fixtures for tests that go through a connection. The helpers behind them are in `oracle.py`."""

import math
import os
import tempfile

import duckdb
import pytest

import oncedb
from oncedb.codegen.background import BACKGROUND
from oncedb.execution.kernels.pipeline import FusedPipeline
from oncedb.execution.runtime.results import Unfinished

pytest.register_assert_rewrite("oracle")

from oracle import Pair  # noqa: E402
from services import S3Service, WebServer, isolate, serving  # noqa: E402

collect_ignore = ["adapters"]  # `make test-tools` runs those, in an environment that has the tools


def pytest_configure(config):
    """Each run starts with an empty code cache, which its workers and their subprocesses share."""
    if not hasattr(config, "workerinput"):
        folder = tempfile.TemporaryDirectory(prefix="oncedb-code-", ignore_cleanup_errors=True)
        config.add_cleanup(folder.cleanup)
        config.add_cleanup(BACKGROUND.wait)
        os.environ["ONCEDB_CODE_CACHE"] = folder.name


@pytest.fixture(autouse=True, scope="session")
def pipelines_wait_for_all_they_read():
    """The scheduler would make up for a need that an operator forgot, by writing the kernel again."""
    write = FusedPipeline.write

    def checked(pipeline, kernel):
        try:
            return write(pipeline, kernel)
        except Unfinished as unfinished:
            pytest.fail(f"{pipeline.sink.label} does not wait for {unfinished.tasks}")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(FusedPipeline, "write", checked)
        yield


@pytest.fixture(autouse=True, scope="session")
def reopening_reads_the_disk():
    """A test that closes a database and connects again means to see what was stored."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("oncedb.session.open_databases.LINGER", 0)
        yield


@pytest.fixture(autouse=True, scope="session")
def no_summary_is_due():
    """A test that repeats a query means to run it again, however long the machine takes over it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("oncedb.learned.summaries.choosing._FIXED_COST", math.inf)
        yield


@pytest.fixture
def db():
    with oncedb.connect() as connection:
        yield connection


@pytest.fixture
def duck():
    with duckdb.connect(config={"threads": 1}) as connection:
        yield connection


@pytest.fixture
def both(db, duck):
    """OnceDB and DuckDB side by side: `both.execute(statements)`, then `both.check(query)`."""
    return Pair(db, duck)


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """The service. Tests ask for a `bucket` too."""
    service = S3Service()
    with serving(service.server):
        with pytest.MonkeyPatch.context() as patch:
            isolate(patch, tmp_path_factory.mktemp("home"), service.endpoint)
            service.owner = service.client()
        yield service


@pytest.fixture
def bucket(s3, monkeypatch, tmp_path_factory):
    """An empty one. The AWS variables name its service, and no keys."""
    isolate(monkeypatch, tmp_path_factory.getbasetemp() / "home", s3.endpoint)
    return s3.bucket(s3.owner)


@pytest.fixture
def web(monkeypatch, tmp_path):
    server = WebServer()
    isolate(monkeypatch, tmp_path, f"http://{server.address}")
    with serving(server):
        yield server


@pytest.fixture
def only_plans(monkeypatch):
    """No PromQL query is evaluated on grids."""
    monkeypatch.setattr("oncedb.promql.grids.evaluating.MOST_CELLS", 0)


@pytest.fixture(params=["grids", "plans"])
def both_ways(request):
    if request.param == "plans":
        request.getfixturevalue("only_plans")

"""A pytest plugin that shows OnceDB to Ibis's own tests for backends, which are in its package."""

import sys
from pathlib import Path

import ibis
import pytest
from ibis.backends.tests.base import BackendTest

import oncedb.adapters.ibis

LEFT_OUT = Path(__file__).with_name("left_out.txt")


class TestConf(BackendTest):
    supports_map = True
    stateful = False
    deps = ()

    @classmethod
    def name(cls):
        return "oncedb"

    @staticmethod
    def connect(**_):
        return ibis.oncedb.connect(threads=1)  # many tests presume an order that they do not ask for

    def _load_data(self, **_):
        import tables

        tables.load(self.connection, self.data_dir)


# Where the suite looks for a backend, and for the class above.
sys.modules["ibis.backends.oncedb"] = oncedb.adapters.ibis
sys.modules["ibis.backends.oncedb.tests.conftest"] = sys.modules[__name__]


@pytest.fixture(scope="session")
def worker_id():
    """As pytest-xdist names a run without workers."""
    return "master"


@pytest.hookimpl(tryfirst=True)
def pytest_fixture_setup(fixturedef, request):
    """The suite's `data_dir` is in Ibis's repository, and a plugin cannot override it by a fixture."""
    if fixturedef.argname == "data_dir":
        fixturedef.func = lambda: request.getfixturevalue("tmp_path_factory").mktemp("data")


def pytest_collection_modifyitems(config, items):
    """Leaves out what is listed, and what Ibis does not expect of the compiler that we use."""
    lines = (line.strip() for line in LEFT_OUT.read_text().splitlines())
    listed = {line for line in lines if line and not line.startswith("#")}

    def is_wanted(item):
        if item.path.is_relative_to(LEFT_OUT.parent):
            return True
        marks = (mark for name in ("notimpl", "notyet", "never") for mark in item.iter_markers(name))
        names = {f"{item.path.stem}::{name}" for name in (item.name, item.originalname)} | {item.path.stem}
        is_ours = item.get_closest_marker("oncedb")
        return is_ours and not names & listed and not any("duckdb" in mark.args[0] for mark in marks)

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)

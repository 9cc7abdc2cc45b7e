"""A pytest plugin that shows OnceDB to Ibis's own tests for backends, which are in its package."""

import sys

import ibis
import pytest
from ibis.backends.tests.base import BackendTest

import oncedb.adapters.ibis


class TestConf(BackendTest):
    supports_map = True
    stateful = False
    deps = ()

    @classmethod
    def name(cls):
        return "oncedb"

    @staticmethod
    def connect(**_):
        """Many tests presume an order that they do not ask for, so nothing may depend on timing."""
        return ibis.oncedb.connect(threads=1, summaries=False)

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
    """Keeps the cases for OnceDB, but for those that Ibis does not expect of the compiler that we use."""

    def is_wanted(item):
        marks = (mark for name in ("notimpl", "notyet", "never") for mark in item.iter_markers(name))
        return item.get_closest_marker("oncedb") and not any("duckdb" in mark.args[0] for mark in marks)

    items[:] = filter(is_wanted, items)

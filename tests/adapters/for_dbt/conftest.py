"""Each class of tests gets a dbt project, and a database of its own."""

import os

import pytest

os.environ |= {"DBT_SEND_ANONYMOUS_USAGE_STATS": "false", "DO_NOT_TRACK": "1"}


@pytest.fixture(scope="class")
def database_path(tmp_path_factory):
    return str(tmp_path_factory.mktemp("database") / "dbt.oncedb")


@pytest.fixture(scope="class")
def dbt_profile_target(database_path):
    return {"type": "oncedb", "path": database_path, "threads": 4}


@pytest.fixture(scope="class")
def logs_dir(tmp_path_factory):
    """dbt's own is in the checkout."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DBT_LOG_PATH", folder := str(tmp_path_factory.mktemp("logs")))
        yield folder

"""Sets up SQLAlchemy's plugin for the tests of dialects, which are in its package."""

import tempfile

import pytest
from sqlalchemy.testing import provision

pytest.register_assert_rewrite("sqlalchemy.testing.assertions")

from sqlalchemy.testing.plugin.pytestplugin import *  # noqa: E402, F403

_FOLDER = tempfile.TemporaryDirectory(prefix="oncedb-sqlalchemy-")


@provision.generate_driver_url.for_db("oncedb")
def _in_a_folder(url, driver, query):
    """Some tests open a second engine on the database."""
    return url.set(database=f"{_FOLDER.name}/suite.oncedb")


@provision.post_configure_engine.for_db("oncedb")
def _add_schema(url, engine, follower):
    with engine.begin() as connection:
        connection.exec_driver_sql("CREATE SCHEMA IF NOT EXISTS test_schema")


@provision.temp_table_keyword_args.for_db("oncedb")
def _temporary(cfg, engine):
    return {"prefixes": ["TEMPORARY"]}

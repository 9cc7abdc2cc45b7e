"""Sets up SQLAlchemy's plugin for the tests of dialects, which are in its package."""

import pytest
from sqlalchemy import event
from sqlalchemy.testing import provision

pytest.register_assert_rewrite("sqlalchemy.testing.assertions")

from sqlalchemy.testing.plugin.pytestplugin import *  # noqa: E402, F403


@provision.post_configure_testing_engine.for_db("oncedb")
def _add_schemas(url, engine, options, scope):
    @event.listens_for(engine, "connect")
    def add(driver, _):
        driver.connection.execute("CREATE SCHEMA IF NOT EXISTS test_schema")


@provision.temp_table_keyword_args.for_db("oncedb")
def _temporary(cfg, engine):
    return {"prefixes": ["TEMPORARY"]}

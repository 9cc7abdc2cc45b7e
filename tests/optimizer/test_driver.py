"""Every rule, sharing, exchanges and links among them, is switched, timed and checked in one place."""

import logging

import pytest

import oncedb
from oncedb import sharing
from oncedb.errors import InternalError
from oncedb.explain.report import SharingReport
from oncedb.plan.nodes import Values

TWICE = "SELECT sum(x) FROM t WHERE k = 1 UNION ALL SELECT sum(x) FROM t WHERE k = 2"


@pytest.fixture
def db():
    with oncedb.connect() as db:
        db.sql("CREATE TABLE t AS SELECT range % 3 AS k, range AS x FROM range(9)")
        yield db


@pytest.mark.parametrize(
    ("rule", "switch"),
    [
        ("share", "sharing = false"),
        ("place_exchanges", "partition_joins = false"),
        ("use_links", "links = false"),
        ("push_filters", "disabled_rules = 'push_filters'"),
    ],
)
def test_a_rule_is_timed_unless_it_is_switched_off(db, caplog, rule, switch):
    def timed():
        caplog.clear()
        with caplog.at_level(logging.DEBUG, "oncedb.optimizer"):
            assert sorted(db.sql(TWICE).fetchall()) == [(12,), (15,)]
        return {message.split()[0] for message in caplog.messages}

    assert rule in timed()
    db.sql(f"SET {switch}")
    assert rule not in (rest := timed()) and "prune_columns" in rest


def test_a_rule_that_loses_a_column_is_named(db, monkeypatch):
    monkeypatch.setattr(sharing, "share", lambda *given: (Values((), ()), SharingReport()))
    with pytest.raises(InternalError, match="the rule share lost an output column"):
        db.sql(TWICE)

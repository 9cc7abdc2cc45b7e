import logging

import pytest
from summarized import SHOP

import oncedb
import thresholds
from oracle import Pair


@pytest.fixture(autouse=True)
def summaries_are_due_at_once(monkeypatch):
    thresholds.move(monkeypatch, "summarizing")


@pytest.fixture(autouse=True)
def only_bad_values_stop_a_summary(caplog):
    """Any other failure would cost only time, and so pass unseen."""
    caplog.set_level(logging.DEBUG, "oncedb.summaries")
    yield
    for record in caplog.get_records("call"):
        if record.name == "oncedb.summaries" and not isinstance(record.exc_info[1], oncedb.DataError):
            raise record.exc_info[1]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "shop.oncedb"


@pytest.fixture
def shop(path, duck):
    with oncedb.connect(path) as db:
        (both := Pair(db, duck)).execute(SHOP)
        yield both

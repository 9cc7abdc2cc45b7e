import os

import pytest
import small_database


@pytest.fixture(scope="session")
def pristine(tmp_path_factory):
    """The small database. It is never to be changed."""
    return small_database.make(tmp_path_factory.mktemp("pristine") / "db")


@pytest.fixture
def small(pristine, tmp_path):
    """A copy of it."""
    return small_database.copy(pristine, tmp_path / "db")


@pytest.fixture
def small_thresholds(monkeypatch):
    for name, value in small_database.THRESHOLDS.items():
        monkeypatch.setattr(name, value)


@pytest.fixture
def quick_syncs(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)

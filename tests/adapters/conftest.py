"""Each test runs in an empty folder, which is its home too, and no tool reports on its use."""

import os
import re

import pytest
from examples import PROJECT, examples_of

os.environ |= {
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
    "DO_NOT_TRACK": "1",
    "PLOOMBER_STATS_ENABLED": "false",
    "PLOOMBER_VERSION_CHECK_DISABLED": "true",
}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.fixture(scope="session")
def documented():
    """The examples of docs/tools.md, by the heading of their section."""
    _, *parts = re.split(r"(?m)^#+ (.*)\n", (PROJECT / "docs/tools.md").read_text())
    return dict(zip(parts[::2], map(examples_of, parts[1::2]), strict=True))

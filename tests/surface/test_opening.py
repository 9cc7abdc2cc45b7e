"""What `connect` takes for a path, and what it says of an installation that cannot work."""

import importlib.machinery
import runpy
from pathlib import Path

import pytest
import sqlglot.parser

import oncedb
from oncedb.sql import parsing


@pytest.mark.parametrize(
    "name",
    ["md:x", "md:", ":memory:a", "s3://b/x", "sqlite:///x.db", "mysql+pymysql://u:secret@h/d"],
)
def test_what_is_no_path_makes_no_folder(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    for path in (name, Path(name)):
        with pytest.raises(oncedb.UnsupportedError, match="not supported") as caught:
            oncedb.connect(path)
        assert "secret" not in str(caught.value)
    assert list(tmp_path.iterdir()) == []


def test_a_path_may_have_a_colon_or_start_at_home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("./md:x", "md:x", "copy-10:30", "~/mine"):
        oncedb.connect(name).close()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["copy-10:30", "md:x", "mine"]


def test_a_compiled_sqlglot_is_named_as_the_cause(monkeypatch):
    monkeypatch.setattr(sqlglot.parser, "__file__", "parser" + importlib.machinery.EXTENSION_SUFFIXES[0])
    with pytest.raises(oncedb.UnsupportedError, match="pip uninstall sqlglotc"):
        runpy.run_path(parsing.__file__)["parse"]("SELECT 1")

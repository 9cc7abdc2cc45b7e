"""The statements that scripts have around their queries, each held to what DuckDB does with it."""

import re
from pathlib import Path

import duckdb
import pytest

import oncedb

_, *PARTS = re.split(r"^# (\w+)\n", (Path(__file__).parent / "scripts.sql").read_text(), flags=re.MULTILINE)
SCRIPTS = dict(zip(PARTS[::2], PARTS[1::2], strict=True))
QUICK = "housekeeping", "checks"


def outcome(run, sql, failure):
    try:
        return sorted(run(sql).fetchall(), key=repr)
    except failure as error:
        assert not isinstance(error, oncedb.InternalError), sql
        return error


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name in QUICK else pytest.mark.slow) for name in SCRIPTS]
)
def test_script(name, tmp_path, monkeypatch):
    ours, theirs, differences = tmp_path / "ours", tmp_path / "theirs", []
    ours.mkdir(), theirs.mkdir()
    with oncedb.connect() as db, duckdb.connect(config={"autoinstall_known_extensions": False}) as duck:
        for line in filter(None, SCRIPTS[name].splitlines()):
            sql = line.removeprefix("! ")
            monkeypatch.chdir(theirs)
            expected = outcome(duck.execute, sql, duckdb.Error)
            monkeypatch.chdir(ours)
            found = outcome(db.sql, sql, oncedb.Error)
            failed = [isinstance(each, Exception) for each in (found, expected)]
            if failed != [sql != line] * 2 or (sql == line and found != expected):
                differences.append(f"{line}\n  OnceDB: {found}\n  DuckDB: {expected}")
    assert not differences, "\n".join(differences)

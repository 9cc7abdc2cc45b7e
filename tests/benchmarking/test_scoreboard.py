"""Some rows of the scoreboard at the tiny scale, against this same checkout."""

import json

import pytest

import oncedb
from benchmarks.__main__ import main
from benchmarks.harness.sides import PROJECT
from benchmarks.suites import functions
from oracle import shared

ROWS = ("unseen", "parquet-once", "clickbench", "live")


@pytest.mark.slow
def test_rows_against_a_checkout(tmp_path, capsys):
    places = ["--data", tmp_path, "--corpora", shared("corpora"), "--json", tmp_path / "figures.json"]
    assert main(["--suite", ",".join(ROWS), "--tiny", *map(str, [*places, "--against", PROJECT])]) == 0
    suites = json.loads((tmp_path / "figures.json").read_text())["suites"]
    assert [suite["name"] for suite in suites if suite["cases"]] == list(ROWS)
    for case in (case for suite in suites for case in suite["cases"]):
        assert case["seconds"].keys() == {"OnceDB", "old", "DuckDB"}, case
    assert "| new over old |" in capsys.readouterr().out


@pytest.mark.slow
def test_every_function_has_a_call_to_time():
    db = oncedb.connect()
    db.sql(functions.TABLE.format(rows=1))
    for call in functions.calls().values():
        assert len(db.sql(f"DESCRIBE SELECT {call} FROM t").fetchall()) == 1

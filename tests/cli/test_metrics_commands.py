"""`oncedb load --metrics` and `oncedb promql`."""

import io
from pathlib import Path

import pytest

from surface.commands import output, run, spawn


def test_the_command_loads_all_its_files_or_none(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("good.om").write_text("m 1 1\n")
    Path("bad.om").write_text("m 2 2\nm\n")
    failed = run("load", "--metrics", "good.om", "bad.om", "--db", "db")
    assert failed.status == 1 and 'line 2 of "bad.om"' in failed.err
    assert "1 row\n" in output("load", "--metrics", "good.om", "--db", "db")
    printed = output("promql", "m", "--db", "db", "--start", 0, "--end", 9, "--step", "5s", "--format", "csv")
    assert printed.splitlines() == ["__name__,timestamp,value", "m,1970-01-01 00:00:05,1.0"]


def test_a_dump_without_its_end_is_refused_from_a_pipe_and_remarked_on_in_a_file(tmp_path, monkeypatch):
    (path := tmp_path / "cut.om").write_text("m{} 1 1.000\n")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
    piped = run("load", "--metrics", "-", "--db", tmp_path / "db")
    assert piped.status == 1 and "cut short" in piped.err
    loaded = run("load", "--metrics", path, "--db", tmp_path / "db")
    assert "1 row\n" in loaded.out and loaded.err.startswith("Warning: ") and "cut short" in loaded.err


@pytest.mark.slow
@pytest.mark.parametrize("name", ["-", "/dev/stdin"])
def test_standard_input(tmp_path, name):
    done = spawn("load", "--metrics", name, "--db", tmp_path, input=b"m{} 1 1.000\nm{} 2 2.000\n# EOF\n")
    assert (done.status, done.err) == (0, "") and "2 rows\n" in done.out

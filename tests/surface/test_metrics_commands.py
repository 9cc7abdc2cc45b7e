"""`oncedb load --metrics` and `oncedb promql`."""

from pathlib import Path

from commands import output, run


def test_the_command_loads_all_its_files_or_none(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("good.om").write_text("m 1 1\n")
    Path("bad.om").write_text("m 2 2\nm\n")
    failed = run("load", "--metrics", "good.om", "bad.om", "--db", "db")
    assert failed.status == 1 and 'line 2 of "bad.om"' in failed.err
    assert "1 row\n" in output("load", "--metrics", "good.om", "--db", "db")
    printed = output("promql", "m", "--db", "db", "--start", 0, "--end", 9, "--step", "5s", "--format", "csv")
    assert printed.splitlines() == ["__name__,timestamp,value", "m,1970-01-01 00:00:05,1.0"]

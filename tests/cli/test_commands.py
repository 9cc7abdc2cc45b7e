"""`oncedb demo`, `load` and `query`."""

import csv
import io
import json
import signal
import subprocess
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from surface.commands import COMMAND, ENDLESS, ENVIRONMENT, output, run, spawn

AWKWARD = """SELECT 'a,"b"' || chr(10) AS "x,y", '' AS e, NULL::INTEGER AS n, 12345678901234567890.10 AS d,
    'nan'::DOUBLE AS f, true AS e, DATE '2020-01-02' AS day, [{'k': 'é', 'v': 1.5}, NULL] AS list"""


def test_demo():
    out = output("demo", "--rows", 50_000)
    assert "method=link" in out and "learned" in out and "times the speed" in out and "refresh 16" in out
    assert run("demo", "--rows", 1).status == 1


def test_load(tmp_path):
    db, parquet, text = tmp_path / "shop.oncedb", tmp_path / "orders.parquet", tmp_path / "my items.csv"
    pq.write_table(pa.table({"id": [1, 2], "name": ["a", "b"]}), parquet)
    text.write_text("id\n5\n")
    assert output("load", parquet, text, "--db", db).split()[:3] == ["orders", "2", "rows"]
    assert "--replace" in run("load", parquet, "--db", db).err
    pq.write_table(pa.table({"name": ["c"], "id": [3]}), parquet)
    output("load", parquet, "--db", db, "--append")
    query = "query", "--db", db, "--format", "csv"
    assert output(*query, 'FROM orders; FROM "my items"') == "id,name\n1,a\n2,b\n3,c\nid\n5\n"
    output("load", parquet, "--db", db, "--replace")
    assert output(*query, "FROM orders") == "name,id\nc,3\n"


def test_appending_checks_keys_once_every_file_is_in(tmp_path):
    db, child, parent = tmp_path / "db", tmp_path / "child.csv", tmp_path / "parent.csv"
    schema = "CREATE TABLE parent (id INTEGER PRIMARY KEY); CREATE TABLE child (id INTEGER REFERENCES parent)"
    output("query", "--db", db, schema)
    child.write_text("id\n1\n")
    parent.write_text("id\n1\n")
    assert run("load", child, "--db", db, "--append").err.startswith("ConstraintError")
    output("load", child, parent, "--db", db, "--append")
    assert output("query", "--db", db, "--format", "csv", "FROM child") == "id\n1\n"


def test_csv():
    text = output("query", "--format", "csv", AWKWARD)
    header, row = csv.reader(io.StringIO(text))
    assert header[:3] == ["x,y", "e", "n"]
    assert row[:7] == ['a,"b"\n', "", "", "12345678901234567890.10", "nan", "true", "2020-01-02"]
    assert ',"",,' in text  # an empty string, then NULL


def test_json():
    [row] = json.loads(output("query", "--format", "json", AWKWARD), parse_float=Decimal)
    assert row == {
        **{"x,y": 'a,"b"\n', "e": "", "n": None, "d": Decimal("12345678901234567890.10"), "f": "nan"},
        **{"e_1": True, "day": "2020-01-02", "list": [{"k": "é", "v": 1.5}, None]},
    }
    assert json.loads(output("query", "--format", "json", "SELECT -0.05::DECIMAL(2,2) AS d")) == [
        {"d": -0.05}
    ]
    for rows in (0, 9000):
        text = output("query", "--format", "json", f"CREATE TABLE t AS FROM range({rows}) r(i); FROM t")
        assert json.loads(text) == [{"i": i} for i in range(rows)]


def test_a_piped_table_is_whole():
    lines = output("query", "CREATE TABLE t AS FROM range(2000)", "FROM t").splitlines()
    assert (lines[0], len(lines), lines[-1]) == ("2,000 rows written", 2004, "(2,000 rows)")


@pytest.mark.slow
def test_git(tmp_path):
    pygit2 = pytest.importorskip("pygit2")
    folder = tmp_path / "it's here"
    repository, author = (
        pygit2.init_repository(folder / "project"),
        pygit2.Signature("Ada", "ada@example.org"),
    )
    repository.create_commit("HEAD", author, author, "First", repository.TreeBuilder().write(), [])
    sql = "SELECT commit_author_name AS name FROM commits"
    assert output("query", "--git", folder, "--format", "csv", sql) == "name\nAda\n"
    status, out, _ = spawn("shell", "--git", folder, "--format", "csv", input=f".schema\n{sql}".encode())
    assert (status, "commits,commit_hash,VARCHAR" in out, out.endswith("name\nAda\n")) == (0, True, True)
    assert run("query", "--git", tmp_path / "missing", sql).err.startswith("FileError")


def test_settings_and_usage():
    limited = "--set", "memory_limit=1MB", "--set", "temp_directory="
    assert "memory_limit" in run("query", *limited, "FROM range(9000000)").err
    assert run("query", "--set", "treads=1", "SELECT 1").status == 1
    for arguments in ((), ("query", "--set", "threads"), ("query", "--format", "xml"), ("load", "x.csv")):
        assert run(*arguments).status == 2


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.slow
def test_a_script_saved_on_windows(encoding):
    script = "-- a comment\r\nSELECT 'é' AS a;\r\n".encode(encoding)
    assert spawn("query", "--format", "csv", input=script) == (0, "a\né\n", "")


def start(*arguments):
    pipe = subprocess.PIPE
    return subprocess.Popen([*COMMAND, *arguments], env=ENVIRONMENT, stdout=pipe, stderr=pipe, text=True)


@pytest.mark.slow
def test_a_closed_pipe_ends_it_quietly():
    with start("query", "--format", "csv", "FROM range(1000000)") as process:
        assert process.stdout.readline() == "range\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 141)


@pytest.mark.slow
def test_ctrl_c_ends_it_quietly():
    with start("query", "--format", "csv", "SELECT 1 AS started", ENDLESS) as process:
        try:
            assert process.stdout.readline() == "started\n"
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 130
        finally:
            process.kill()
        assert process.stderr.read() == "Interrupted\n"


@pytest.mark.parametrize("format", ["table", "csv", "json"])
def test_output_is_utf_8_in_any_locale(monkeypatch, format):
    monkeypatch.setitem(ENVIRONMENT, "PYTHONIOENCODING", "ascii")
    status, out, _ = spawn("query", "--format", format, "SELECT 'Zoë 漢' AS a, 1 AS b")
    assert status == 0 and "Zoë 漢" in out


def test_load_says_how_to_give_the_option_that_a_file_needs(tmp_path):
    (path := tmp_path / "t.csv").write_text("day\n03/04/2024\n")
    error = run("load", path, "--db", tmp_path / "db").err
    assert "dateformat" in error and "CREATE TABLE t AS FROM read_csv(" in error

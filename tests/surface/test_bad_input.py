"""Each mistake gives an Error that says what and where, and costs nothing."""

import pickle

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from commands import output, run

import oncedb

SETUP = (
    "CREATE TABLE t (id INTEGER PRIMARY KEY, name VARCHAR NOT NULL); INSERT INTO t VALUES (0, 'a'), (2, 'b')"
)
# The statement, its error, a part of the message, and the text that the carets are under.
MISTAKES = [
    ("SELEC 1", oncedb.ParseError, 'Did you mean "SELECT"', "SELEC"),
    ("SELECT id\nFROM t WHERE )", oncedb.ParseError, "LINE 2", ")"),
    ("SELECT 'open", oncedb.ParseError, "unterminated", "'open"),
    ("SELECT nam FROM t", oncedb.BindError, 'Did you mean "name"', "nam"),
    ("SELECT * FROM tt", oncedb.CatalogError, 'table "tt" does not exist', "tt"),
    ("SELECT lenght(name) FROM t", oncedb.BindError, "length", "lenght"),
    ("SELECT id + name FROM t", oncedb.BindError, "VARCHAR", "id + name"),
    ("SELECT name, count(*) FROM t", oncedb.BindError, "GROUP BY", "name"),
    ("SELECT name::INTEGER FROM t", oncedb.ConversionError, "'a'", None),
    ("SELECT id + 2147483647 FROM t", oncedb.OutOfRangeError, "2147483647", None),
    ("SELECT -2147483647 - 1 + id - 1 FROM t", oncedb.OutOfRangeError, "INTEGER", None),
    ("SELECT (id - 2147483647 - 1) // (id - 1) FROM t", oncedb.OutOfRangeError, "", None),
    ("SELECT 1 // id FROM t", oncedb.OutOfRangeError, "zero", None),
    ("SELECT 1 % id FROM t", oncedb.OutOfRangeError, "zero", None),
    ("SELECT (SELECT id FROM t)", oncedb.InvalidInputError, "one row", None),
    ("INSERT INTO t VALUES (5, 'c'), (2, 'd')", oncedb.ConstraintError, "id: 2", None),
    ("INSERT INTO t VALUES (5, NULL)", oncedb.ConstraintError, "t.name", None),
    ("INSERT INTO t VALUES (5)", oncedb.BindError, "2", None),
    (
        "INSERT INTO t SELECT 9 // (i - 70000) + i + 20, 'x' FROM range(80000) r(i)",
        oncedb.DataError,
        "zero",
        None,
    ),
    ("CREATE OR REPLACE TABLE t AS SELECT 1 // id FROM t", oncedb.OutOfRangeError, "zero", None),
    ("CREATE TABLE t (a INTEGER)", oncedb.CatalogError, "already exists", None),
    ("FROM 'no such file.parquet'", oncedb.FileError, "no such file.parquet", None),
    ("SET thread = 1", oncedb.CatalogError, 'Did you mean "threads"', None),
    ("SET threads = 0", oncedb.InvalidInputError, "from 1", None),
    ("SET memory_limit = 'lots'", oncedb.InvalidInputError, "lots", None),
    ("SAVEPOINT s", oncedb.UnsupportedError, "SAVEPOINT", "SAVEPOINT"),
    ("SELECT " + "(" * 5000 + "1" + ")" * 5000, oncedb.UnsupportedError, "deep", None),
]
each_mistake = pytest.mark.parametrize(
    ("sql", "error", "message", "place"), MISTAKES, ids=[mistake[0][:40] for mistake in MISTAKES]
)


@each_mistake
def test_in_python(db, sql, error, message, place):
    db.sql(SETUP)
    with pytest.raises(error) as caught:
        db.sql(sql)
    assert message in str(caught.value)
    if place:
        lines = str(caught.value).splitlines()
        carets = next(number for number, line in enumerate(lines) if line.endswith("^"))
        assert lines[carets - 1][lines[carets].index("^") :].startswith(place)
    assert db.sql("FROM t").fetchall() == [(0, "a"), (2, "b")]


@each_mistake
def test_on_the_command_line(sql, error, message, place):
    status, _, err = run("query", SETUP, sql)
    assert status == 1
    assert issubclass(getattr(oncedb, err.partition(":")[0]), error)
    assert message in err


def test_an_error_survives_a_trip_between_processes(db):
    with pytest.raises(oncedb.BindError) as caught:
        db.sql("SELECT x")
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize(
    ("sql", "parameters"),
    [
        (None, None),
        (b"SELECT 1", None),
        (["SELECT 1"], None),
        ("SELECT ?", None),
        ("SELECT ?", [1, 2]),
        ("SELECT ?", "a"),
        ("SELECT ?", 1),
        ("SELECT $a", {"b": 1}),
        ("SELECT $a", [1]),
        ("SELECT ?", [object()]),
        ("SELECT ?", [2**200]),
        ("SELECT ?", ["\ud800"]),
    ],
)
def test_wrong_arguments(db, sql, parameters):
    with pytest.raises((oncedb.InvalidInputError, oncedb.UnsupportedError)):
        db.sql(sql, parameters)


def test_what_is_no_database_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for path in (tmp_path, tmp_path / "notes.txt", tmp_path / "notes.txt" / "db", 3, "a\0b"):
        with pytest.raises((oncedb.FileError, oncedb.InvalidInputError)):
            oncedb.connect(path)
    with pytest.raises(oncedb.FileError):
        oncedb.connect(tmp_path / "missing", read_only=True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("damage", ["missing", "empty", "cut", "garbled", "folder"])
def test_a_failed_load_leaves_the_database_as_it_was(tmp_path, damage):
    db, good, bad = tmp_path / "db", tmp_path / "kept.csv", tmp_path / "bad.parquet"
    good.write_text("a\n1\n")
    output("load", good, "--db", db)
    before = {file: file.read_bytes() for file in db.rglob("*") if file.is_file()}
    pq.write_table(pa.table({"b": list(map(str, range(20_000)))}), bad, row_group_size=5000)
    data = bad.read_bytes()
    bad.unlink()
    half = len(data) // 2
    contents = {
        "empty": b"",
        "cut": data[:half],
        "garbled": data[:half] + b"\xff" * 40_000 + data[half + 40_000 :],
    }
    if damage in contents:
        bad.write_bytes(contents[damage])
    elif damage == "folder":
        bad.mkdir()
    good.write_text("a\n2\n3\n")
    status, out, err = run("load", good, bad, "--db", db, "--replace")
    assert (status, out) == (1, "")
    assert err.startswith("FileError") and "bad.parquet" in err
    assert {file: file.read_bytes() for file in db.rglob("*") if file.is_file()} == before


def test_a_damaged_column_is_reported(tmp_path):
    output(
        "query", "--db", tmp_path, "CREATE TABLE t AS SELECT i * 7919 % 100003 AS a FROM range(50000) r(i)"
    )
    largest = max((file for file in tmp_path.rglob("*") if file.is_file()), key=lambda f: f.stat().st_size)
    with largest.open("r+b") as file:
        file.seek(1000)
        file.write(b"damage")
    status, _, err = run("query", "--db", tmp_path, "SELECT sum(a) FROM t")
    assert status == 1 and err.startswith("FileError") and "damaged" in err


def test_an_error_cannot_drive_the_terminal():
    status, _, err = run("query", "SELECT '\x1b[2J'::INTEGER")
    assert status == 1 and "\x1b" not in err

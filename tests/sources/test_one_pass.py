"""Large CSV and JSON files are read by compiled code, in one pass, and give what a whole survey gives."""

import json
import os
import random
import threading

import pytest

import oncedb
from oncedb.cli import main
from oncedb.sources.text import decoding
from oncedb.sources.text.csv_reader import CsvReader
from oncedb.sources.text.flat_records import FlatRecords

ROUNDS = int(os.environ.get("ONCEDB_TEST_ROUNDS", "25"))


def moment(r, time=""):
    return f"{r.choice([1000, 1900, 2000, 2023, 2024])}-{r.randint(1, 12):02}-{r.randint(1, 28):02}" + time


def clock(r):
    fraction = r.choice(["", "", ".5", ".123456"])
    return f"{r.choice(' T')}{r.randint(0, 23):02}:{r.randint(0, 59):02}:{r.randint(0, 59):02}{fraction}"


USUAL = [
    lambda r: str(r.randint(-50, 10 ** r.randint(1, 15))),
    lambda r: str(r.randint(-(10**18), 10**18)),
    lambda r: f"{r.uniform(-1000, 1000):.{r.randint(1, 4)}f}",
    lambda r: f"{r.uniform(1, 999):.3f}",
    lambda r: repr(r.random() * 10 ** r.randint(-4, 11)),
    lambda r: f"{r.random() * 10 ** r.randint(0, 9):.{r.randint(8, 19)}f}",
    lambda r: f"{r.randint(1, 28):02}/{r.randint(1, 12):02}/2024",
    moment,
    lambda r: moment(r, clock(r)),
    lambda r: moment(r, clock(r) + r.choice(["Z", "+02", "-03:30"])),
    lambda r: r.choice(["true", "false"]),
    lambda r: r.choice(["US", "NO", "DE", "Oslo"]),
    lambda r: "".join(r.choices('ab ,;"\n\\é😀', k=r.randint(1, 40))),
    lambda r: "",
]
ODD = [
    *(
        "",
        "",
        "NA",
        "NA",
        "NULL",
        "n/a",
        " ",
        "x",
        "007",
        "-0",
        "-0.0",
        "+5",
        "1.",
        ".5",
        "2.5",
        "1e-7",
        "1,5",
    ),
    *(
        "1,234",
        "9007199254740993",
        "1" * 20,
        "0.1000000000000000055",
        "99999999999999.99",
        "nan",
        "-",
        "'=A1",
    ),
    *("2023-02-29", "2024-02-29", "2024-13-01", "0000-01-01", "2024-01-01 24:00:00", "2024-01-01 10:00"),
    *(
        "2024-01-01 10:00:00.1234567",
        "2024-01-01T10:00:00+25",
        "01/13/2024",
        "total",
        " 12 ",
        "\N{NO-BREAK SPACE}3",
    ),
]


def random_rows(r):
    makers = r.choices(USUAL, k=r.randint(1, 4))
    rows = [[make(r) for make in makers] for _ in range(r.randint(20, 150))]
    for _ in range(r.choice([0, 1, 1, 2, 6])):
        r.choice(rows)[r.randrange(len(makers))] = r.choice(ODD)
    return rows


def csv_text(r, rows):
    delimiter, end, share = r.choice(",,;\t"), r.choice(["\n", "\n", "\r\n"]), r.choice([0, 0, 0.2, 1])

    def cell(text):
        has_quotes = any(mark in text for mark in f'{delimiter}"\n') or r.random() < share
        return '"' + text.replace('"', '""') + '"' if has_quotes else text

    lines = [delimiter.join(map(cell, row)) for row in [[f"c{n}" for n in range(len(rows[0]))], *rows]]
    if r.random() < 0.2:
        odd = r.choice(
            ["", delimiter * (len(rows[0]) - 1), lines[0], 'a"b', '"a"b', lines[1] + delimiter, "a\rb"]
        )
        lines.insert(r.randint(2, len(lines)), odd)
    return end.join(lines) + r.choice([end, "", end * 2])


def json_text(r, rows):
    is_ascii, gap = r.random() < 0.5, r.choice(["", "", " "])

    def member(at, text):
        is_bare = text in ("true", "false") or (
            text[-1:].isdigit() and not set(text[1:]) - set("0123456789.e")
        )
        value = text if is_bare else "null" if not text else json.dumps(text, ensure_ascii=is_ascii)
        return f"{json.dumps(f'é{at}', ensure_ascii=is_ascii)}:{gap}{value}"

    records = [[member(*each) for each in enumerate(row) if r.random() < 0.97] for row in rows]
    for members in r.sample(records, 3):
        r.shuffle(members)
    if r.random() < 0.3:
        odd = [
            '"new":1',
            '"l":[1,{"a":"]"}]',
            '"b":"\\x"',
            '"b":"\\ud800"',
            '"b":tru',
            '"b":1,"b":2',
            '"b":"\t"',
            "",
        ]
        r.choice(records).append(r.choice(odd))
    lines = ["{" + f",{gap}".join(members) + "}" for members in records]
    return "[" + ",\n ".join(lines) + "]" if r.random() < 0.3 else "\n".join(lines) + r.choice(["", "\n"])


def outcome(sql):
    with oncedb.connect() as db:
        try:
            result = db.sql(sql)
            return repr((result.columns, result.to_arrow().schema.types, result.fetchall()))
        except oncedb.Error as error:
            assert not isinstance(error, oncedb.InternalError)
            return error.message


@pytest.mark.slow
@pytest.mark.parametrize("format", ["csv", "json"])
def test_random_files_read_as_by_a_whole_survey(format, save, as_large, monkeypatch):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 700)
    answered = 0
    for seed in range(ROUNDS):
        r = random.Random(seed)
        rows, write = random_rows(r), csv_text if format == "csv" else json_text
        parts = [rows] if r.random() < 0.7 else [rows[: len(rows) // 2], rows[len(rows) // 2 :]]
        paths = [str(save(write(r, part), f"{n}.{format}")) for n, part in enumerate(parts)]
        options = r.choice(["", "", "", ", ignore_errors = true", ", dateformat = '%Y-%d-%m'"])
        if format == "csv" and r.random() < 0.3:
            type = r.choice(["INTEGER", "DECIMAL(9,3)", "DECIMAL(18,4)", "DOUBLE", "DATE", "TIMESTAMP"])
            options += r.choice(
                [f", types = {{'c0': '{type}'}}"] * 3 + [", nullstr = 'NA'", ", trim = false"]
            )
        sql = f"SELECT {r.choice(['*', '*', '#1'])} FROM read_{format}({paths}{options})"
        as_large(False)
        expected = outcome(sql)
        as_large(True)
        found = outcome(sql)
        assert found == expected or not (found.startswith("(") or expected.startswith("(")), (seed, sql)
        answered += found.startswith("(")
    assert answered > ROUNDS // 3


@pytest.fixture
def db(as_large, monkeypatch):
    as_large(True)
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 1000)
    with oncedb.connect() as db:
        db.sql("SET keep_files = false")
        yield db


@pytest.fixture
def parsed(monkeypatch):
    """For each time that a block is parsed, whether compiled code took it."""
    calls, fields, records = [], CsvReader._fields, FlatRecords.of

    def noting(parse):
        return lambda *given: calls.append((found := parse(*given)) is not None) or found

    monkeypatch.setattr(CsvReader, "_fields", noting(fields))
    monkeypatch.setattr(FlatRecords, "of", noting(records))
    return calls


def numbers(format, last):
    values = [*range(5000), last]
    lines = (
        ["n,s", *(f"{n},v" for n in values)] if format == "csv" else (f'{{"n":{n},"s":"v"}}' for n in values)
    )
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize("format", ["csv", "json"])
def test_a_file_is_parsed_once_and_a_start_serves_limit_and_describe(format, db, save, parsed):
    path = save(text := numbers(format, 5), f"t.{format}")
    assert db.sql(f"DESCRIBE '{path}'").fetchall()[0][:2] == ("n", "BIGINT")
    assert len(parsed) == 1
    db.sql("SET threads = 1")
    assert db.sql(f"FROM '{path}' LIMIT 2").fetchall() == [(0, "v"), (1, "v")]
    assert len(parsed) <= 3
    assert db.sql(f"SELECT count(*) FROM (FROM '{path}' LIMIT 2)").fetchall() == [(2,)]
    assert db.sql(f"FROM '{path}' ORDER BY n LIMIT 0").fetchall() == []
    assert len(parsed) <= 6
    assert db.sql(f"SELECT sum(n) FROM '{path}'").fetchall() == [(sum(range(5000)) + 5,)]
    assert all(parsed) and len(parsed) <= 11 + len(text) // 1000


@pytest.mark.parametrize("format", ["csv", "json"])
@pytest.mark.parametrize(
    ("statements", "expected"),
    [
        ("SELECT typeof(any_value(n)), max(n) FILTER (n < 3) FROM $", ("DOUBLE", 2.5)),
        ("SELECT typeof(n), count(*) FROM $ GROUP BY ALL", ("DOUBLE", 5001)),
        ("SELECT count(*) FROM $ WHERE typeof(n) = 'DOUBLE'", (5001,)),
        ("SELECT count(*) FROM $ WHERE typeof(n) = 'DOUBLE' LIMIT 1", (5001,)),
        ("SELECT s FROM $ WHERE typeof(n) = 'DOUBLE' LIMIT 1", ("v",)),
        ("SELECT typeof(n) FROM range(1) LEFT JOIN $ ON false LIMIT 9", ("DOUBLE",)),
        ("SELECT column_type FROM (SUMMARIZE FROM $)", ("DOUBLE",)),
        ("CREATE TABLE t AS FROM $; SELECT count(*), sum(n) FROM t", (5001, 12497502.5)),
        ("CREATE TABLE t AS FROM $ LIMIT 0; SELECT column_type FROM (DESCRIBE t)", ("DOUBLE",)),
        ("CREATE VIEW v AS FROM $; SELECT sum(n) FROM v", (12497502.5,)),
        ("FROM $ LIMIT 1; BEGIN; CREATE TABLE t AS FROM $; COMMIT; SELECT sum(n) FROM t", (12497502.5,)),
        ("COPY (FROM $ LIMIT 1) TO '@.parquet'; SELECT typeof(n) FROM '@.parquet'", ("DOUBLE",)),
    ],
)
def test_a_late_value_starts_the_statement_again(format, statements, expected, db, save):
    path = save(numbers(format, 2.5), f"t.{format}")
    assert db.sql(statements.replace("$", f"'{path}'").replace("@", str(path))).fetchone() == expected


def test_a_load_starts_again_too(as_large, db, save, tmp_path):
    assert main(["load", str(save(numbers("csv", 2.5))), "--db", str(tmp_path / "db")]) in (0, None)
    with oncedb.connect(tmp_path / "db") as loaded:
        assert loaded.sql("SELECT count(*), sum(n) FROM t").fetchall() == [(5001, 12497502.5)]


def test_a_statement_that_only_the_whole_file_makes_valid(db, save):
    path = save(numbers("csv", "none"))
    assert db.sql(f"SELECT count(*) FROM '{path}' WHERE n LIKE 'no%' OR n = 'x'").fetchall() == [(1,)]
    path = save(numbers("json", '1,"late":7'), "t.json")
    assert db.sql(f"SELECT sum(late) FROM '{path}'").fetchall() == [(7,)]


def test_a_malformed_number_spoils_its_record_though_it_is_not_read(db, save):
    path = save(numbers("json", "007"), "t.json")
    for options in ("ignore_errors = true", "ignore_errors = true, sample_size = 5"):
        assert db.sql(f"SELECT count(s) FROM read_json('{path}', {options})").fetchall() == [(5000,)]
    with pytest.raises(oncedb.FileError, match="line 5001: invalid JSON"):
        db.sql(f"SELECT count(s) FROM read_json('{path}', sample_size = 5)")


def test_the_start_goes_on_while_it_is_ambiguous(db, save):
    path = save("day,n\n" + "03/04/2024,1\n" * 900 + "03/24/2024,1\n" * 900)
    assert str(db.sql(f"FROM '{path}' LIMIT 1").fetchone()[0]) == "2024-03-04"


def test_a_late_total_is_refused(db, save):
    path = save("s,n\n" + "v,2\n" * 2000 + "Total,4000\n")
    with pytest.raises(oncedb.InvalidInputError, match="holds the total"):
        db.sql(f"SELECT sum(n) FROM '{path}'")


def test_a_pipe_gets_each_row_once(db, save, tmp_path):
    path, got = save(numbers("csv", 2.5)), []
    os.mkfifo(pipe := tmp_path / "pipe")
    (reader := threading.Thread(target=lambda: got.extend(pipe.read_text().split()))).start()
    db.sql(f"COPY (SELECT n FROM '{path}') TO '{pipe}'")
    reader.join()
    assert got == ["n", *(f"{n}.0" for n in range(5000)), "2.5"]

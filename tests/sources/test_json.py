"""JSON is held to the same standard as CSV."""

import datetime as dt
import gzip
import json
import random
from decimal import Decimal

import pytest
from reading import read, type_names

from oncedb.errors import BindError, ConversionError, FileError, InvalidInputError
from oncedb.sources import read_file, read_json

RECORDS = [
    {"id": 1, "name": 'José "J", {x}\\', "amount": 1.5, "day": "2024-01-31", "tags": ["a"], "at": {"x": 1}},
    {"day": "2024-02-03", "id": 2, "name": "007", "amount": None, "tags": [], "at": {"y": "2020-01-01"}},
] * 6
TABLE = {
    "id": [1, 2] * 6,
    "name": [record["name"] for record in RECORDS],
    "amount": [1.5, None] * 6,
    "day": [dt.date(2024, 1, 31), dt.date(2024, 2, 3)] * 6,
    "tags": [["a"], []] * 6,
    "at": [{"x": 1, "y": None}, {"x": None, "y": dt.date(2020, 1, 1)}] * 6,
}
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
SAVED = {
    "lines": LINES,
    "array": json.dumps(RECORDS),
    "indented array": "\n" + json.dumps(RECORDS, indent=2) + "\n",
    "trailing comma": json.dumps(RECORDS)[:-1] + ",]",
    "indented records": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "one line": LINES.replace("\n", ""),
    "commas after lines": LINES.replace("\n", ",\n"),
    "empty lines": "\n" + LINES.replace("\n", "\r\n \r\n"),
    "cr": LINES.replace("\n", "\r"),
    "NA": LINES.replace("null", '"NA"'),
    "some numbers as text": LINES.replace('"id": 1', '"id": "1"'),
    "dates": LINES.replace("2024-01-31", "31/01/2024").replace("2024-02-03", "03/02/2024"),
    **{name: LINES.encode(name) for name in ("utf-8-sig", "utf-16")},
    "gzip": gzip.compress(LINES.encode()),
}


@pytest.mark.parametrize("way", SAVED)
@pytest.mark.parametrize("is_large", [False, True])
def test_the_same_table_however_it_was_saved(save, request, way, is_large):
    if is_large:
        request.getfixturevalue("small_blocks")
    source = read_file(save(SAVED[way], "t.json"))
    assert read(source) == TABLE
    assert type_names(source) == [
        "BIGINT",
        "VARCHAR",
        "DOUBLE",
        "DATE",
        "VARCHAR[]",
        "STRUCT(x BIGINT, y DATE)",
    ]


@pytest.mark.parametrize(
    ("early", "late", "type", "first", "last"),
    [
        ("1", "2.5", "DOUBLE", 1.0, 2.5),
        ("1", "-Infinity", "DOUBLE", 1.0, -float("inf")),
        ("1", "1e30", "DOUBLE", 1.0, 1e30),
        ("1", str(2**64 + 1), "HUGEINT", 1, 2**64 + 1),
        (str(2**53 + 1), "0.5", "DECIMAL(38,1)", 2**53 + 1, Decimal("0.5")),
        ("1.5", "99999999999999.99", "DECIMAL(38,2)", Decimal("1.5"), Decimal("99999999999999.99")),
        ("[1.5]", "[99999999999999.99]", "VARCHAR[]", ["1.5"], ["99999999999999.99"]),
        ("1.5", "0.30000000000000004", "DOUBLE", 1.5, 0.1 + 0.2),
        ("1.50", '"007"', "VARCHAR", "1.50", "007"),
        ("1", "true", "VARCHAR", "1", "true"),
        ("null", "true", "BOOLEAN", None, True),
        ('"12"', '"NA"', "VARCHAR", "12", "NA"),
        ('"2024-01-31T10:00:00"', '"soon"', "VARCHAR", "2024-01-31T10:00:00", "soon"),
        (
            '"2024-01-31T10:00:00+02:00"',
            "null",
            "TIMESTAMP WITH TIME ZONE",
            dt.datetime(2024, 1, 31, 8, tzinfo=dt.UTC),
            None,
        ),
        ("[null, null]", "[null, 1.5]", "DOUBLE[]", [None, None], [None, 1.5]),
        ("[1]", '["a"]', "VARCHAR[]", ["1"], ["a"]),
        ('{"a": 1}', "[1]", "VARCHAR", '{"a":1}', "[1]"),
        ("{}", "{}", "VARCHAR", "{}", "{}"),
        ("{}", '{"a": [{"b": 1}]}', "STRUCT(a STRUCT(b BIGINT)[])", {"a": None}, {"a": [{"b": 1}]}),
    ],
)
@pytest.mark.parametrize("rows", [1, 40])
def test_a_late_value_widens_its_column(save, small_blocks, rows, early, late, type, first, last):
    source = read_json(save(f'{{"x": {early}}}\n' * rows + f'{{"x": {late}}}\n'))
    assert (type_names(source), read(source)) == ([type], {"x": [first] * rows + [last]})


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (
            '{"a": 1}\n' * 40 + '{"b": 2, "A": 3}',
            {},
            {"a": [1] * 40 + [None], "b": [None] * 40 + [2], "A_1": [None] * 40 + [3]},
        ),
        ("[1, 2]", {}, {"json": [1, 2]}),
        ("[1, 2]\n[3]\n", {}, {"json": [[1, 2], [3]]}),
        ('{"a": 1}', {"records": False}, {"json": [{"a": 1}]}),
        ("[1, 2]", {"format": "newline_delimited"}, {"json": [[1, 2]]}),
        ('{"a": 1}\n{"a": 2\nx\n{"a": 3}\n{"a"', {"ignore_errors": True}, {"a": [1, 3]}),
        ('{"a": "03/04/2024"}', {"dateformat": "%d/%m/%Y"}, {"a": [dt.date(2024, 4, 3)]}),
        ("[]", {"columns": {"a": "INT"}}, {"a": []}),
        (
            '{"A": 1.10, "b": 2, "c": [1], "d": "5", "e": {"x": 1}, "f": 3, "other": 0}',
            {
                "columns": {
                    "a": "DECIMAL(3,2)",
                    "b": "VARCHAR",
                    "c": "TINYINT[]",
                    "d": "INT",
                    "e": "JSON",
                    "f": "FLOAT",
                    "g": "DATE[]",
                }
            },
            {
                "a": [Decimal("1.10")],
                "b": ["2"],
                "c": [[1]],
                "d": [5],
                "e": ['{"x":1}'],
                "f": [3.0],
                "g": [None],
            },
        ),
    ],
)
def test_layouts_and_their_options(save, small_blocks, text, options, expected):
    assert read(read_json(save(text), options)) == expected


MANY = '{"a": 1}\n' * 50


@pytest.mark.parametrize(
    ("text", "options", "error", "message"),
    [
        (MANY + '{"a": oops}\n' + MANY, {}, FileError, "line 51: invalid JSON in '{\"a\": oops}'"),
        (MANY + '{"a": 1, "b": tru}\n', {"columns": {"a": "INT"}}, FileError, "line 51"),
        (MANY + '{"a": 1\n' + MANY, {}, FileError, "line 51: .*ignore_errors"),
        (MANY + '{"a": {"b": 1}', {}, FileError, "line 51"),
        (MANY + '{"a": "x}', {}, FileError, "line 51"),
        (MANY + '{"\\ud800": 1}', {}, FileError, "line 51: .*surrogates"),
        (MANY + "5\n" + MANY, {}, FileError, "line 51: .*expected an object"),
        (MANY + '{"a": 1, "a": 2}', {}, FileError, 'line 51: .*"a" is there twice'),
        ("[" + MANY.replace("\n", ",\n"), {}, FileError, "line 50: the array is never closed"),
        ('[{"a": 1}] [{"a": 2}]', {}, FileError, "line 1"),
        ("// note\n" + MANY, {}, FileError, "line 1: invalid JSON in '// note'"),
        ('{"a":' * 5000 + "1" + "}" * 5000, {}, FileError, "t.csv"),
        ((MANY + '{"a": "Ayşe"}').encode("cp1254"), {}, FileError, "line 51: .*encoding"),
        (MANY, {"auto_detect": False}, BindError, "columns"),
        ("", {}, FileError, "empty"),
        (
            MANY + '{"a": "x"}',
            {"columns": {"a": "INT"}},
            ConversionError,
            "line 51: 'x' does not fit column \"a\"",
        ),
        (MANY + '{"a": 1.5}', {"sample_size": 2}, ConversionError, 'line 51: 1.5 does not fit column "a"'),
        (MANY + '{"d": "03/04/2024"}', {}, InvalidInputError, 'line 51: .* "d" is ambiguous'),
    ],
    ids=lambda value: value[-20:] if isinstance(value, str) else "",
)
def test_a_fault_is_given_with_its_line(save, small_blocks, text, options, error, message):
    with pytest.raises(error, match="(?s)" + message):
        read(read_json(save(text), options))


def test_files_have_the_keys_of_them_all(save, tmp_path):
    (
        save('{"x": 1, "d": "2024-01-31"}', "a.json"),
        save('[{"x": 0.5, "y": "b"}]', "b.json"),
        save("", "c.json"),
    )
    assert read(read_file(tmp_path / "*.json")) == {
        "x": [1, 0.5],
        "d": [dt.date(2024, 1, 31), None],
        "y": [None, "b"],
    }


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(15))
def test_random_records_survive_any_cut_into_blocks(save, small_blocks, seed):
    rng = random.Random(seed)

    def maker(depth):
        kind = rng.randrange(6 if depth else 4)
        inner = [maker(depth - 1) for _ in range(2 if kind > 3 else 0)]
        make = [
            lambda: rng.randrange(-(2**62), 2**62),
            rng.random,
            lambda: rng.random() < 0.5,
            lambda: "".join(rng.choices('x é"\\{}[],\n', k=5)),
            lambda: [inner[0]() for _ in range(rng.randrange(4))],
            lambda: {"p": inner[0](), "q": inner[1]()},
        ][kind]
        return lambda: None if rng.random() < 0.3 else make()

    columns = {
        name: [make() for _ in range(40)] for name, make in zip("abc", [maker(3) for _ in "abc"], strict=True)
    }
    records = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    text = (
        json.dumps(records, indent=rng.choice([None, 1])) if seed % 2 else "\n".join(map(json.dumps, records))
    )
    assert read(read_json(save(text))) == columns


@pytest.mark.parametrize("number", ["1e-400", "-2.0E-324", "1e999"])
def test_a_number_beyond_doubles_is_text(db, tmp_path, number):
    (tmp_path / "t.json").write_text(f'{{"x": {number}}}\n{{"x": 1.5}}\n')
    assert db.sql(f"FROM '{tmp_path}/t.json'").fetchall() == [(number,), ("1.5",)]


@pytest.mark.parametrize("number", ["1e-400", "99999999999999.99"])
def test_a_number_beyond_doubles_is_found_across_two_pieces(save, monkeypatch, number):
    monkeypatch.setattr("oncedb.sources.text.json_reader._PIECE", 32)
    for padding in range(32):
        columns = read(read_json(save(f'{{"x": {" " * padding}{number}}}\n{{"x": 1.5}}\n')))
        assert not isinstance(columns["x"][0], float) and Decimal(columns["x"][0]) == Decimal(number)

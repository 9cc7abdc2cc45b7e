"""A column's type fits its every value, and text that could mean two things is an error."""

import datetime as dt
import re
from decimal import Decimal

import pytest
from reading import read, type_names

from oncedb.columns.tables import Field
from oncedb.datatypes.types import DATE, INTEGER, VARCHAR
from oncedb.errors import ConversionError, InvalidInputError
from oncedb.sources import read_csv, read_into

DAY = dt.date(2024, 1, 31)
MOMENT = dt.datetime(2024, 1, 31, 13, 5)
ZONED = "TIMESTAMP WITH TIME ZONE"


@pytest.fixture
def column(save):
    def parsed(texts, delimiter="\t", **options):
        source = read_csv(save(f"id{delimiter}x\n" + "".join(f"1{delimiter}{t}\n" for t in texts)), options)
        return type_names(source)[1], read(source)["x"]

    return parsed


@pytest.mark.parametrize(
    ("texts", "type", "expected"),
    [
        (
            ["1", " -2", "+3", "NA", "", "0", "#N/A", "\\N", "\N{MINUS SIGN}4"],
            "BIGINT",
            [1, -2, 3, None, None, 0, None, None, -4],
        ),
        (["1,234,567", "12"], "BIGINT", [1234567, 12]),
        (["1'234", "5\N{NO-BREAK SPACE}000"], "BIGINT", [1234, 5000]),
        (["1", str(2**63)], "HUGEINT", [1, 2**63]),
        (
            ["1", "0.5", "+1e3", ".5", "-inf", "1e300"],
            "DOUBLE",
            [1.0, 0.5, 1000.0, 0.5, -float("inf"), 1e300],
        ),
        (["1.234", "5"], "DOUBLE", [1.234, 5.0]),
        (["0,125", "1.000"], "DOUBLE", [0.125, 1000.0]),
        (["1 234,5", "1,5E+3"], "DOUBLE", [1234.5, 1500.0]),
        (["0.30000000000000004", "0.10000000000000001", "1E5"], "DOUBLE", [0.1 + 0.2, 0.1, 1e5]),
        (["99999999999999.99", "NA", "-1"], "DECIMAL(38,2)", [Decimal("99999999999999.99"), None, -1]),
        (["99.999.999.999.999,99"], "DECIMAL(38,2)", [Decimal("99999999999999.99")]),
        (["0.123456789012345678"], "DECIMAL(38,18)", [Decimal("0.123456789012345678")]),
        (["99/12/31"], "DATE", [dt.date(1999, 12, 31)]),
        (["true", "FALSE", "null"], "BOOLEAN", [True, False, None]),
        *(
            ([text, "N/A"], "DATE", [DAY, None])
            for text in [
                "2024-01-31",
                "2024/1/31",
                "31/01/2024",
                "1/31/2024",
                "31.1.2024",
                "31-01-2024",
                "1/31/24",
                "31 Jan 2024",
                "31-JAN-24",
                "January 31, 2024",
            ]
        ),
        (["03/04/2024", "31/01/2024"], "DATE", [dt.date(2024, 4, 3), DAY]),
        (["03.04.2024"], "DATE", [dt.date(2024, 4, 3)]),
        (["01/01/2024"], "DATE", [dt.date(2024, 1, 1)]),
        (
            ["01:02:03.5", "23:59", "12:30 am"],
            "TIME",
            [dt.time(1, 2, 3, 500000), dt.time(23, 59), dt.time(0, 30)],
        ),
        *(
            ([text], "TIMESTAMP", [MOMENT])
            for text in (
                "2024-01-31T13:05",
                "2024-01-31 13:05:00.000000001",
                "1/31/2024 1:05 PM",
                "31.01.2024, 13:05:00",
            )
        ),
        (["2024-01-31", "2024-01-31 13:05"], "TIMESTAMP", [dt.datetime(2024, 1, 31), MOMENT]),
        *(
            ([text], ZONED, [MOMENT.replace(tzinfo=dt.UTC)])
            for text in (
                "2024-01-31T15:05:00+02:00",
                "2024-01-31 08:05:00 -0500",
                "Wed, 31 Jan 2024 13:05:00 GMT",
            )
        ),
        (["N14228", "NA", '"NA"'], "VARCHAR", ["N14228", "NA", "NA"]),
        (["text", "NA", ""], "VARCHAR", ["text", "NA", None]),
        *(
            (texts.split(";"), "VARCHAR", texts.split(";"))
            for texts in (
                *("1;007", "1;-01.5", "0x1F", "+4712345678", "1e999", "1e-400;1", "true;1", "yes;no", "NA"),
                *(
                    "US;NA;DE",
                    "text;NULL",
                    "1.5;1,5",
                    "1.2.10",
                    "192.168.100.200",
                    "12,34,567",
                    "NA;Europe;Asia",
                    "101,102;103,104,105",
                    "2310009E13;1234567",
                    "7E12;1234",
                    "0." + "1" * 40,
                    "99999999999999.99;1.5e3",
                ),
                *("2023-02-29", "31/01/2024;01/31/2024", "25:00", "2024-01-31T13:05Z;2024-01-31T13:05"),
                *("$5", "(5)", "5-", "1_000"),
            )
        ),
        (["123 456 789"], "VARCHAR", ["123 456 789"]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) and isinstance(value[0], str) else "",
)
def test_types_are_guessed_without_misreading(column, texts, type, expected):
    assert column(texts) == (type, expected)


@pytest.mark.parametrize(
    ("text", "delimiter", "meanings", "option", "value"),
    [
        ("03/04/2024", ",", "2024-04-03 or 2024-03-04", {"dateformat": "%m/%d/%Y"}, dt.date(2024, 3, 4)),
        (
            "03-04-24",
            ",",
            "2024-04-03 or 2024-03-04 or 2003-04-24",
            {"dateformat": "%y-%m-%d"},
            dt.date(2003, 4, 24),
        ),
        (
            "3/4/24 1:00",
            ",",
            "2024-04-03 01:00:00 or",
            {"dateformat": "%d/%m/%y"},
            dt.datetime(2024, 4, 3, 1),
        ),
        ("24/01/15", ",", "2015-01-24 or 2024-01-15", {"dateformat": "%y/%m/%d"}, dt.date(2024, 1, 15)),
        ("24.01.15", ",", "2015-01-24 or 2024-01-15", {"dateformat": "%y.%m.%d"}, dt.date(2024, 1, 15)),
        ("1.234", ";", "1.234 or 1234|1234 or 1.234", {"decimal_separator": ","}, 1234),
        ("1,234", ";", "1234 or 1.234", {"decimal_separator": ","}, 1.234),
        ('"1,234"', ",", "1234 or 1.234", {"decimal_separator": "."}, 1234),
    ],
)
def test_ambiguity_names_the_option_that_settles_it(column, text, delimiter, meanings, option, value):
    with pytest.raises(
        InvalidInputError, match=f'line 3: .* in column "x" is ambiguous: it could be ({meanings})'
    ) as caught:
        column(["", text], delimiter)
    assert all(f"{name} = '{setting}'" in caught.value.hint for name, setting in option.items())
    assert column([text], delimiter, **option)[1] == [value]
    assert column([text], delimiter, types={"x": "VARCHAR"})[1] == [text.strip('"')]


def test_other_columns_and_files_settle_what_is_ambiguous(save):
    source = read_csv(save("a;b;c;d\n1.234;0,5;03/04/2024;31/01/2024\n"))
    assert read(source) == {"a": [1234], "b": [0.5], "c": [dt.date(2024, 4, 3)], "d": [DAY]}
    days = [save("n,day\n1,03/04/2024\n", "a.csv"), save("n,day\n1,1/31/2024\n", "b.csv")]
    assert read(read_csv(days))["day"] == [dt.date(2024, 3, 4), DAY]
    assert read(read_csv(save('a,b\n"1,2",0.5\n'))) == {"a": ["1,2"], "b": [0.5]}


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["101,102", "103,104,105"], None),
        (["101,102"], None),
        (["7,10", "7,1"], None),
        (["7,10", "7,05"], [7.1, 7.05]),
        (["101,102", "103,000,105"], [101102, 103000105]),
        (["1,234,567", "12,345"], [1234567, 12345]),
        (["101,102.5"], [101102.5]),
    ],
)
@pytest.mark.parametrize("others", [("", ""), ("x,", "0,")])
def test_what_may_be_lists_stays_text(save, texts, expected, others):
    path = save(f"{others[0]}ids\n" + "".join(f'{others[1]}"{text}"\n' for text in texts))
    assert read(read_csv(path))["ids"] == (expected or texts)


def test_a_german_date_has_its_day_first(column):
    assert column(["31.01.24"], ";") == ("DATE", [DAY])


def test_a_marker_in_text_is_missing_if_other_columns_show_that_it_is(save):
    source = read_csv(save("n,note,land,none\n1,NULL,NA,NA\nNULL,NA,US,NA\nNA,fine,DE,NA\n"))
    assert read(source) == {
        "n": [1, None, None],
        "note": [None, None, "fine"],
        "land": ["NA", "US", "DE"],
        "none": [None] * 3,
    }


@pytest.mark.parametrize(
    ("early", "late", "type", "first", "last"),
    [
        ("2", "2.5", "DOUBLE", 2.0, 2.5),
        ("2", "2,5", "DOUBLE", 2.0, 2.5),
        ("1.000", "2,5", "DOUBLE", 1000.0, 2.5),
        ("2", "007", "VARCHAR", "2", "007"),
        ("2.50", "none", "VARCHAR", "2.50", "none"),
        (str(2**53 + 1), "0.5", "DECIMAL(38,1)", 2**53 + 1, Decimal("0.5")),
        ("true", "2", "VARCHAR", "true", "2"),
        ("2024-01-31", "2024-01-31 13:05", "TIMESTAMP", dt.datetime(2024, 1, 31), MOMENT),
        ("03/04/2024", "01/31/2024", "DATE", dt.date(2024, 3, 4), DAY),
    ],
)
def test_a_late_value_widens_its_column(column, small_blocks, early, late, type, first, last):
    assert column([early] * 100 + [late, early]) == (type, [first] * 100 + [last, first])


def test_a_sample_that_was_too_small_is_an_error(column, small_blocks):
    texts = ["2"] * 300 + ["2.5"]
    with pytest.raises(ConversionError, match=r"(?s)line 302: '2\.5' does not fit column .x.*sample_size"):
        column(texts, sample_size=10)
    assert column(texts, sample_size=10, ignore_errors=True) == ("BIGINT", [2] * 300)


@pytest.mark.parametrize(
    ("texts", "type", "options", "expected"),
    [
        (["007", "12.0", "NA"], "INTEGER", {}, [7, 12, None]),
        (["1.005", "1,234.50"], "DECIMAL(9,2)", {}, [Decimal("1.01"), Decimal("1234.50")]),
        (["1,5"], "FLOAT", {}, [1.5]),
        (["1_000"], "SMALLINT", {"thousands": "_"}, [1000]),
        (["1 000"], "BIGINT", {"thousands": " "}, [1000]),
        (["yes", "0"], "BOOLEAN", {}, [True, False]),
        (["31/01/2024"], "DATE", {}, [DAY]),
        (["2024-01-31 13:05"], ZONED, {}, [MOMENT.replace(tzinfo=dt.UTC)]),
        (["{'a': [1, NULL], 'b': x}"], "STRUCT(a INTEGER[], b VARCHAR)", {}, [{"a": [1, None], "b": "x"}]),
        (["2 days"], "INTERVAL", {}, [dt.timedelta(2)]),
        (["a\\x00"], "BLOB", {}, [b"a\0"]),
        (["1.10", "NA"], "VARCHAR", {}, ["1.10", "NA"]),
        (["1", "x", "300", "2"], "TINYINT", {"ignore_errors": True}, [1, 2]),
    ],
)
def test_a_given_type_is_read(column, texts, type, options, expected):
    assert column(texts, types={"X": type}, **options) == (type, expected)


@pytest.mark.parametrize(
    ("good", "bad", "type"),
    [
        ("1", "x", "INTEGER"),
        ("1", "1.5", "INTEGER"),
        ("1", "1.234", "INTEGER"),
        ("1", "1,500", "INTEGER"),
        ("[1]", "[x]", "INTEGER[]"),
        ("1", "128", "TINYINT"),
        ("1", "-1", "UINTEGER"),
        ("1", "1000", "DECIMAL(4,2)"),
        ("1.5", "1,5", "DOUBLE"),
        ("31/01/2024", "31/02/2024", "DATE"),
    ],
)
def test_a_value_that_misfits_a_given_type_is_an_error(column, small_blocks, good, bad, type):
    with pytest.raises(ConversionError, match=re.escape(f"line 102: '{bad}' does not fit column \"x\"")):
        column([good] * 100 + [bad, good], types={"x": type})


def test_given_formats_come_first(column):
    assert column(["20240131"], dateformat="%Y%m%d") == ("DATE", [DAY])
    assert column(["31/01/24"], dateformat="%d/%m/%Y") == ("VARCHAR", ["31/01/24"])
    assert column(["2024 31.1 13:05:00.000000009"], timestampformat="%Y %d.%m %X.%n")[1] == [MOMENT]
    assert column(["2024-031"], dateformat="%Y-%j") == ("DATE", [DAY])
    assert column(["01h05 pm, 31 January 2024"], timestampformat="%Ih%M %p, %-d %B %Y") == (
        "TIMESTAMP",
        [MOMENT],
    )


@pytest.mark.parametrize("header", ["", "n,code,day\n", "number,Kode,when\n"])
def test_copy_reads_into_a_table_s_own_types(save, header):
    fields = [Field("n", INTEGER), Field("code", VARCHAR), Field("day", DATE)]
    source = read_into(save(header + "01,1.10,31.01.2024\n", "k=1/t.dat"), fields)
    assert list(source.fields) == fields and read(source) == {"n": [1], "code": ["1.10"], "day": [DAY]}


@pytest.mark.parametrize(
    "text", ["x,y\nz,w\n", "a,b\n x , y \n,\n\n  ,  \nNA,NULL\n,\n", "name,\nz,w\n", "x,y\n1,2\n3,4\n"]
)
def test_copy_into_text_is_as_in_duckdb(save, duck, text):
    duck.execute(f"CREATE TABLE t (a VARCHAR, b VARCHAR); COPY t FROM '{save(text)}'")
    source = read_into(save(text), [Field(name, VARCHAR) for name in "ab"])
    assert read(source) == duck.sql("FROM t").to_arrow_table().to_pydict()


def test_copy_drops_no_first_row_that_is_like_the_others(save):
    assert read(read_into(save("1,x\n2,y\n"), [Field(name, VARCHAR) for name in "ab"]))["a"] == ["1", "2"]

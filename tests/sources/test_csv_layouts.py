"""A CSV file gives the same table however it was saved, or an error that says where and why."""

import bz2
import csv
import datetime as dt
import gzip
import io
import lzma
import random
import zipfile

import pyarrow as pa
import pytest
from reading import read, type_names

from oncedb.errors import BindError, FileError, InterruptError, InvalidInputError, UnsupportedError
from oncedb.sources import file_stem, read_csv, read_file, reporting_to

PLAIN = """id,name,amount,day,zip
1,José €,1234.5,2024-01-15,01234
2,"Smith, Ann",-20.25,2024-02-03,90210
3,Bob,,2024-12-31,00501
"""
TABLE = {
    "id": [1, 2, 3],
    "name": ["José €", "Smith, Ann", "Bob"],
    "amount": [1234.5, -20.25, None],
    "day": [dt.date(2024, 1, 15), dt.date(2024, 2, 3), dt.date(2024, 12, 31)],
    "zip": ["01234", "90210", "00501"],
}
GERMAN = """id;name;amount;day;zip
1;José €;1.234,5;15.01.2024;01234
2;Smith, Ann;-20,25;03.02.2024;90210
3;Bob;;31.12.2024;00501
"""


def resaved(**dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(csv.reader(PLAIN.splitlines()))
    return text.getvalue()


def zipped(members):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


SAVED = {
    "plain": PLAIN,
    "german": GERMAN,
    "excel": ("sep=;\n" + GERMAN).replace("\n", "\r\n").encode("utf-8-sig"),
    **{f"delimiter {name}": resaved(delimiter=d) for name, d in (("tab", "\t"), (";", ";"), ("|", "|"))},
    **{name: PLAIN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-32")},
    "utf-16-be": ("\ufeff" + PLAIN).encode("utf-16-be"),
    "quote all": resaved(quoting=csv.QUOTE_ALL),
    "cr": PLAIN.replace("\n", "\r"),
    "mixed line ends": PLAIN.replace("\n", "\r\n", 2),
    "no last line end": PLAIN.rstrip(),
    "ctrl-z": PLAIN + "\x1a",
    "title": "Sales report\n\n" + PLAIN,
    "title with commas": "Sales, by region, 2024\n" + PLAIN,
    "padded title": "Sales report,,,,\n,,,,\n" + PLAIN,
    "title with quotes": '"Sales" report\n' + PLAIN,
    "metadata": "Exported;2024-01-01;;;\nUser;ann;;;\n" + GERMAN,
    "long preamble": "".join(f"key {n}:,value\n" for n in range(12)) + "\n" + PLAIN,
    "remarks": "# made by hand\n# version 2\n" + PLAIN,
    "remarks as wide as the table": "# by Ann, Bo, Cy, Di, and Ed\n#\n" + PLAIN,
    "many remarks": '# "one, two\n' * 300 + "\n" + PLAIN,
    "title and trailing delimiters": "Sales report\n" + PLAIN.replace("\n", ",\n"),
    "trailing delimiters everywhere": ("Sales report\n\n" + PLAIN).replace("\n", ",\n"),
    "title and trailing delimiters below": "Sales\n" + PLAIN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "title in the middle": ",,Sales report,,\n,,,,\n" + PLAIN,
    "title over semicolons": "Umsatz, 2024\n\n" + GERMAN.replace("\n", ";\n"),
    "empty rows": "\n" + PLAIN.replace("\n2", "\n\n  \n,,,,\n2") + ",,,,\n\n\n",
    "padding": PLAIN.replace(",", " , ").replace("Smith ,  ", "Smith, "),
    "trailing delimiters": PLAIN.replace("\n", ",\n"),
    "trailing delimiters below": PLAIN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "trailing delimiter above": PLAIN.replace("\n", ",\n", 1),
    "NA": PLAIN.replace(",,", ",NA,"),
    "thousands": PLAIN.replace("1234.5", '"1,234.5"'),
    "gzip": gzip.compress(PLAIN.encode("utf-16")),
    "bz2": bz2.compress(PLAIN.encode()),
    "xz": lzma.compress(PLAIN.encode()),
    "zstd": pa.compress(PLAIN.encode(), "zstd", asbytes=True),
    "zip": zipped({"data/t.csv": PLAIN, "__MACOSX/._t.csv": "x"}),
}


@pytest.mark.parametrize("way", SAVED)
def test_the_same_table_however_it_was_saved(save, way):
    source = read_csv(save(SAVED[way]))
    assert read(source) == TABLE and type_names(source) == ["BIGINT", "VARCHAR", "DOUBLE", "DATE", "VARCHAR"]


def test_files_saved_in_different_ways_are_one_table(save, tmp_path):
    (
        save(PLAIN, "a.csv"),
        save(SAVED["excel"], "b.csv"),
        save("", "c.csv"),
        save("id,name,amount,day,zip", "d.csv"),
    )
    assert read(read_file(tmp_path / "*.csv")) == {name: column * 2 for name, column in TABLE.items()}
    assert read(read_file(tmp_path)) == read(read_file(tmp_path / "*"))


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("a;A;\r\n1;x,y;2\r\n", {}, {"a": [1], "A_1": ["x,y"], "column2": [2]}),
        ("1\tx\n2\ty", {}, {"column0": [1, 2], "column1": ["x", "y"]}),
        ("1,5;2,5\n3,5;4,5\n", {}, {"column0": [1.5, 3.5], "column1": [2.5, 4.5]}),
        ("1,a|b,3\n2,c|d,4\n", {}, {"column0": [1, 2], "column1": ["a|b", "c|d"], "column2": [3, 4]}),
        (
            "1,,\n2,x,3\n3,y,4\n",
            {},
            {"column0": [1, 2, 3], "column1": [None, "x", "y"], "column2": [None, 3, 4]},
        ),
        (",a\n0,x\n1,y\n", {}, {"column0": [0, 1], "a": ["x", "y"]}),
        ("a,,\nx,y,z\n", {"skip": 0}, {"a": ["x"], "column1": ["y"], "column2": ["z"]}),
        ("a,,c\nx,y,z\np,q,r\n", {}, {"a": ["x", "p"], "column1": ["y", "q"], "c": ["z", "r"]}),
        ("a,,c\nx,y,NA\np,q,1\n", {}, {"a": ["x", "p"], "column1": ["y", "q"], "c": [None, 1]}),
        ("who,2020,2021\nx,1,2\n", {}, {"who": ["x"], "2020": [1], "2021": [2]}),
        ("Title\nwho,2020,2021\nx,1,2\n", {}, {"who": ["x"], "2020": [1], "2021": [2]}),
        ("Title\n\nname,city\nAnn,Oslo\n", {}, {"name": ["Ann"], "city": ["Oslo"]}),
        ("Title\nname,city,\nAnn,Oslo,\n", {}, {"name": ["Ann"], "city": ["Oslo"]}),
        ("Title,\nname,city,\nAnn,Oslo,\n", {}, {"name": ["Ann"], "city": ["Oslo"]}),
        ("Title\na,b,c\nx,y,z\n", {}, {"a": ["x"], "b": ["y"], "c": ["z"]}),
        ("a\nb\nc\nd\ne;f;g\nh;i;j\n", {}, {"a": ["b", "c", "d", "e;f;g", "h;i;j"]}),
        ("a\n1\n\n2\n\n", {}, {"a": [1, None, 2]}),
        ('a\nx\n""\ny\n', {}, {"a": ["x", None, "y"]}),
        ("amount\n1,5\n2,25\n", {}, {"amount": [1.5, 2.25]}),
        ("name\nSmith, Ann\nLee, Bob\n", {}, {"name": ["Smith, Ann", "Lee, Bob"]}),
        ("note\nplain\na; b\nc, d\n", {}, {"note": ["plain", "a; b", "c, d"]}),
        ("a,b\n", {}, {"a": [], "b": []}),
        ("a,b", {}, {"a": [], "b": []}),
        ('"a\nb","c""d"\n1,2\n', {}, {"a\nb": [1], 'c"d': [2]}),
        ('a,b\n5",x\n6,"y\n"\n', {}, {"a": ['5"', "6"], "b": ["x", "y\n"]}),
        ('a,b\n" x ", y \n" ",""\n', {}, {"a": [" x ", " "], "b": ["y", ""]}),
        ('"a","b"\n"x",""\n"y","z"\n', {}, {"a": ["x", "y"], "b": [None, "z"]}),
        ('a,b\n"say \\"hi\\", \\\\",C:\\x\n', {}, {"a": ['say "hi", \\'], "b": ["C:\\x"]}),
        ('a,b\n"C:\\",x\n', {}, {"a": ["C:\\"], "b": ["x"]}),
        ('a,b\n"",\n1,2\n', {}, {"a": [None, 1], "b": [None, 2]}),
        ("a,b\n,\n1,2\n", {"skip_empty_rows": False}, {"a": [None, 1], "b": [None, 2]}),
        ("a,b\n x ,1\n", {"trim": False}, {"a": [" x "], "b": [1]}),
        ("a:b\n1:2\n", {"sep": ":", "header": False}, {"column0": ["a", "1"], "column1": ["b", "2"]}),
        ('a||b\n"x||y"||2\n', {"delim": "||"}, {"a": ["x||y"], "b": [2]}),
        ('a b\n1 "x y"\n', {"delim": " "}, {"a": [1], "b": ["x y"]}),
        ("1,2\n3,4\n", {"header": True}, {"1": [3], "2": [4]}),
        ("x,y\nz,w\na,b\n1,2\n", {"skip": 2}, {"a": [1], "b": [2]}),
        ("a,b\n'x,y',2\n", {"quote": "'"}, {"a": ["x,y"], "b": [2]}),
        ('a,b\n"x" y,2\n', {"quote": ""}, {"a": ['"x" y'], "b": [2]}),
        ('a,b\n# "no\n1,"#" # one\n2,x#two\n', {"comment": "#"}, {"a": [1, 2], "b": ["#", "x"]}),
        ("a,b\n1\n2,3,4\n", {"null_padding": True}, {"a": [1, 2], "b": [None, 3], "column2": [None, 4]}),
        ('a,b\n1\n2,3\n"4"x,5\n6,7,8\n9,0\n', {"ignore_errors": True}, {"a": [2, 9], "b": [3, 0]}),
        ("a,b\n1,2\n(1 row)\n\n", {"skip_footer": 1}, {"a": [1], "b": [2]}),
        ("a,b\n-,NA\n1,\n", {"nullstr": "-"}, {"a": [None, 1], "b": ["NA", ""]}),
        ('a,b\n"",1\n,2\n', {"allow_quoted_nulls": False}, {"a": ["", None], "b": [1, 2]}),
        ("a,b\n,1\n", {"force_not_null": ["A"]}, {"a": [""], "b": [1]}),
        ("a,b\n1,2\n", {"names": ["x"], "all_varchar": True}, {"x": ["1"], "b": ["2"]}),
        (
            "Café Price (€),1st,select\n1,2,3\n",
            {"normalize_names": True},
            {"cafe_price": [1], "_1st": [2], "_select": [3]},
        ),
        ("a\nщи\n".encode("cp1251"), {"encoding": "windows-1251"}, {"a": ["щи"]}),
        ("a\n表示\n".encode("shift_jis"), {"encoding": "shift_jis"}, {"a": ["表示"]}),
    ],
)
def test_layouts_and_their_options(save, text, options, expected):
    assert read(read_csv(save(text), options)) == expected


ROWS = "a,b\n" + '1,"x\ny"\r\n' * 100


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ROWS + "3\n4,z\n", "line 202: '3' has 1 field, but the table has 2.*null_padding"),
        (ROWS + "3,4,5\n4,z\n", "line 202: '3,4,5' has 3 fields"),
        (ROWS + "(100 rows)\n", "line 202: .*skip_footer = 1"),
        (ROWS + '2,"open\n3,x\n', 'line 202: the quote that opens \'"open\' in column "b"'),
        (ROWS + '2,"open\n3,"x"\n', "line 202: the quote"),
        (ROWS + '"Big"Joe,1\n', "line 202: .*quote = ''"),
        ("a,b\n1,2,3\n4,5,6\n", "line 2: '1,2,3' has 3 fields"),
        ("Title\nname,city\nAnn,Oslo\n", "line 2: .*skip"),
        ("a,b,c\nx,1,2\ny,3,4\n\np,q,r,s\n1,2,3,4\n", "line 5: .*skip"),
        ("address\nMain St, Oslo, NO\nHigh St, Bath, UK\n", "line 2: "),
        ("a,b,c\n1,2\n3,4\n", "line 2: '1,2' has 2 fields"),
        ("a,b\nx,y,z\np,q,r\ns,t,u\n", "line 2: .*skip"),
        ((ROWS + "1,é\n").encode() + b"2,\xe9\n", r"line 203: '2,\\xe9' is not UTF-8.*encoding"),
        (b"a,b\n1,\xe9\n" + (ROWS[4:] + "1,é\n").encode(), "line 2: .* is not UTF-8"),
        ("a,b\n1,Привет\n".encode("cp1251"), "line 2: .*encoding"),
        ("a,b\n1,Łukasz\n".encode("cp1250"), "line 2: .*encoding"),
        ((ROWS + "1,Ayşe\n").encode("cp1254"), "line 202: .*encoding"),
        (b"\xef\xbb\xbfa,b\n1,x\n2,\xe9\n", "line 3: .* is not UTF-8"),
        (ROWS.encode("utf-16") + b"\0\xdc1\0", "line 202: .* is not UTF-16"),
        *((PLAIN.encode(name), "line 1: .*encoding") for name in ("utf-16-le", "utf-16-be")),
        ("".join(f"key {n},value\n" for n in range(12)) + "\n" + PLAIN, "line 14: .*skip"),
        ("name\nAda\nBen\n\n" + PLAIN, "line 5: .*skip"),
        ("tags\na|b|c\nd|e|f\n", "line 2: "),
        (ROWS + "a,b\n2,z\n", "line 202: this row repeats the header.*ignore_errors"),
        ("a,b\nx,y\n\ufeffa,b\nz,w\n", "line 3: this row repeats the header"),
        ("n\n1\n2\nn\n3\n", "line 4: this row repeats the header"),
        ("a,b\n1,2\n".encode("utf-16")[:-1], "is not UTF-16"),
        (zipped({"a.csv": "a", "b.csv": "b"}), "holds 2 files"),
        (zipped({"[Content_Types].xml": "a", "xl/workbook.xml": "b"}), "Excel workbook"),
        (b"PAR1\x15\0", "Parquet"),
        ("\n \n", "empty"),
    ],
    ids=lambda value: value[-25:] if isinstance(value, str) else "",
)
def test_a_fault_is_given_with_its_line(save, small_blocks, text, message):
    with pytest.raises(FileError, match="(?s)t.csv.*" + message):
        read(read_csv(save(text)))


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16-be", "utf-16"])
def test_a_named_encoding_is_read_across_blocks(save, small_blocks, encoding):
    path = save((ROWS + "2,Größe “é”\n" * 30).encode(encoding))
    assert read(read_csv(path, {"encoding": encoding}))["b"][100:] == ["Größe “é”"] * 30


def test_a_row_of_totals_needs_an_answer(save):
    path = save("who,n\nann,1.5\nbob,2\nTotal,3.5\n")
    with pytest.raises(InvalidInputError, match=r'(?s)line 4: .* total of column "n".*skip_footer = 1'):
        read_csv(path)
    assert [read(read_csv(path, {"skip_footer": rows}))["n"] for rows in (0, 1)] == [[1.5, 2, 3.5], [1.5, 2]]
    assert read(read_csv(save("firm,n\nShell,1\nBP,2\nTotal,7\n")))["n"] == [1, 2, 7]


def test_a_second_header_row_needs_an_answer(save):
    path = save("who,height,weight\n,m,kg\nann,1.5,50\nbob,2,90\n")
    with pytest.raises(InvalidInputError, match=r"(?s)line 2: .*header_rows = 2"):
        read_csv(path)
    assert read(read_csv(path, {"header_rows": 2}))["weight"] == [50, 90]
    assert read(read_csv(path, {"header_rows": 1}))["weight"] == ["kg", "50", "90"]
    for first in ("cy,tall,70", "cy,?,?", "cy,tbd,unknown"):
        assert read(read_csv(save(f"who,a,b\n{first}\nann,1,2\nbob,?,3\neve,4,5\n")))["who"][0] == "cy"


def test_files_are_matched_by_name(save):
    paths = [save("x,y\n1,a\n", "a.csv"), save("Y,x,z\nb,2.5,true\n", "b.csv")]
    with pytest.raises(FileError, match=r'(?s)a\.csv" has no column "z".*union_by_name'):
        read_csv(paths)
    source = read_csv(paths, {"union_by_name": True, "filename": "file"})
    assert read(source) == {"x": [1, 2.5], "y": ["a", "b"], "z": [None, True], "file": list(map(str, paths))}


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"delimeter": ";"}, UnsupportedError, 'Did you mean "delimiter"'),
        ({"sep": ",", "delim": ","}, InvalidInputError, "same option"),
        ({"header": "maybe"}, InvalidInputError, "true or false"),
        ({"strict_mode": False}, UnsupportedError, "strict_mode"),
        ({"skip": -1}, InvalidInputError, "skip"),
        ({"quote": ",", "delim": ","}, InvalidInputError, "differ"),
        ({"encoding": "rot13"}, InvalidInputError, "encoding"),
        ({"types": {"c": "INT"}}, BindError, '"c"'),
        ({"types": {"a": "NUMBERS"}}, InvalidInputError, "NUMBERS"),
        ({"names": ["x", "y", "z"]}, BindError, "more columns"),
        ({"dateformat": "%d/%Q"}, InvalidInputError, "%Q"),
        ({"filename": "a"}, BindError, "filename"),
    ],
)
def test_bad_options_are_named(save, options, error, message):
    with pytest.raises(error, match=message):
        read_csv(save("a,b\n1,2\n"), options)


def test_opening_reports_its_progress_and_can_be_stopped(save, small_blocks):
    def listen(label, fraction):
        fractions.append(fraction)
        if fraction > 0.6:
            raise InterruptError("stop")

    fractions = []
    with reporting_to(listen), pytest.raises(InterruptError):
        read_csv([save(ROWS, "a.csv"), save(ROWS, "b.csv")])
    assert len(fractions) > 5 and fractions == sorted(fractions) and fractions[-1] < 0.8


def test_a_table_is_named_after_its_file():
    assert list(map(file_stem, ["x/a.b.CSV.zip", "a.jsonl", "a.gz", "x/a/"])) == ["a.b", "a", "a", "a"]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(25))
def test_random_text_survives_any_cut_into_blocks(save, small_blocks, seed):
    rng = random.Random(seed)
    delimiter, end, pad = rng.choice(",;\t|"), rng.choice(["\n", "\r\n", "\r"]), rng.choice(["", "", " "])
    letters = ["x", "é", "漢", " ", ",", ";", '"', "\n", "\r\n", "NA", "#"]

    def cell(text):
        needs_quotes = set(text) & {delimiter, "\n"} or text != text.strip() or text[0] == '"' or text == "NA"
        return (
            pad + ('"' + text.replace('"', '""') + '"' if needs_quotes or rng.random() < 0.2 else text) + pad
        )

    columns = {
        name: ["".join(rng.choices(letters, k=rng.randint(1, 6))) for _ in range(60)] for name in "abc"
    }
    rows = [map(cell, row) for row in zip(*columns.values(), strict=True)]
    lines = [delimiter.join(row) for row in [["a", cell("b"), cell("c")], *rows]]  # `"a"` keeps empty rows
    text = "".join(line + end + rng.choice(["", "", "", end, delimiter * 2 + end]) for line in lines)
    assert read(read_csv(save(text.encode(rng.choice(["utf-8", "utf-16"]))))) == columns


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("# Source: ONS, 2024\nname,n\nAl,1\n", {"name": ["Al"], "n": [1]}),
        ("#name,city\nAl,Oslo\nBo,Rome\n", {"#name": ["Al", "Bo"], "city": ["Oslo", "Rome"]}),
        ('#tag,"a, b"\nx,y\nz,w\n', {"#tag": ["x", "z"], "a, b": ["y", "w"]}),
        ("# remark\n# x,y\n1,2\n3,4\n", {"# x": [1, 3], "y": [2, 4]}),
        ("#,n\nAl,tbd\nBo,1\n", {"#": ["Al", "Bo"], "n": ["tbd", "1"]}),
        ("name,n\n\nAl,tbd\n\nBo,1\n\nCy,2\n", {"name": ["Al", "Bo", "Cy"], "n": ["tbd", "1", "2"]}),
    ],
)
def test_remarks_are_told_from_a_header(save, text, expected):
    assert read(read_csv(save(text))) == expected


@pytest.mark.parametrize("titles", ["Sales, Q1 2024\n\n", "Account,12345\r\nPeriod,January\r\n,\r\n"])
def test_titles_as_wide_as_the_table_are_not_taken_for_it(save, titles):
    path, skip = save(titles + "name,n\nAl,1\nBo,2\n"), titles.count("\n")
    with pytest.raises(InvalidInputError, match=f"line {skip + 1}: .* like a header.*\\n.*skip = {skip} "):
        read_csv(path)
    assert read(read_csv(path, {"skip": skip})) == {"name": ["Al", "Bo"], "n": [1, 2]}
    assert list(read(read_csv(path, {"header_rows": 1})).values())[1][-3:] == ["n", "1", "2"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "shop,sold,,,\nn,5,,,\ns,6,,,\n,,,,\nwho,day,town,by,cost\nAda,Wed,Oslo,rail,40\nBen,Thu,Leeds,air,90",
            "line 5: .*skip = 4",
        ),
        (
            "shop,town,,\nn,Oslo,,\n,,,\nwho,day,to,by\nAda,Wed,Oslo,rail\nBen,Thu,Leeds,air\n",
            "line 4: .*skip = 3",
        ),
        ("n,5,,\ns,6,,\n,,,\nwho,day,to,n\nAda,Wed,Oslo,1\nBen,Thu,Leeds,2\n", "line 4: .*skip = 3"),
        ("who,to,n\nAda,Oslo,1\nBen,Rome,2\n,,\nshop,sold,\nn,5,\ns,6,\n", "line 5: .*skip = 4"),
        ("name,,\nAda,Oslo,late\nBen,Leeds,fine\n", "line 2: .*header_rows = 1"),
        ("Id,Which?,,Why?,\nResponse,Response,Other,Response,Other\n1,a,b,c,d\n2,e,f,g,h\n", "line 2: "),
        ("How old?,,\nResponse,Response,Response\n1,2,3\n4,5,6\n", "line 2: "),
        ("name,,\nAda,Oslo,late\nBen,Leeds,5\nCy,York,6\n", "line 2: .*header_rows = 1"),
        ('"Item name",cost\nname,pounds\nTea,£9\nBun,£40\n', "line 2: .*header_rows = 2"),
        ("item,cost\nItem,Q1\nTea,$9\nBun,$40\n", "line 2: .*header_rows = 2"),
        ("who,,what,,\n" + PLAIN, "line 2: .*skip = 1"),
        ("Staff list,\nname,city\nAnn,Oslo\nBo,Rome\n", "line 2: .*skip = 1"),
        ("Title\n\nn\n1\n2\n", "line 3: .*skip = 2"),
        ("Sales report\namount\n1\n2\n", "line 2: .*skip = 1"),
        ("when,cost\ndate,GBP\n2024-01-01,£90\n", "line 2: .*header_rows = 2"),
        ("Staff,Staff\nname,city\nAnn,Oslo\nBo,Rome\n", "line 2: .*skip = 1"),
        ("Staff, by city\n\nname,city\nAnn,Oslo\nBo,Rome\n", "line 3: .*skip = 2"),
        ("Staff, by city\nname,city\nAnn,Oslo\nBo,Rome\n", "line 2: .*skip = 1"),
        ("Staff,2024\n\nname,city\nAnn,Oslo\nBo,Rome\n", "line 3: .*skip = 2"),
        *(
            (f"Trip,Price\nwho,fare\nAda,{a}\nBen,{b}\n", "line 2: .*header_rows = 2")
            for a, b in (("£90", "£40"), ("12%", "7.5%"), ("5 kg", "7 kg"), ("90 €", "USD 4"), (9, 4))
        ),
        *(
            (text, "line 1: this row could be the header or data.*header = true")
            for text in (
                "name,1,2,3\nAnn,5,9,2\nBo,7,1,1\n",
                "0,1,2\n5,9,2\n7,1,1\n",
                "sample,400,520\na,0.5,0.25\nb,0.1,0.75\n",
                "land,2020\nNO,5.3\nSE,10.1\n",
                "id,10,20\n7,5,6\n8,1,2\n",
                "Staff,2024\nname,city\nAnn,Oslo\n",
                "1,abc\n2,12\n3,14\n",
                "x,A7\ny,12\nz,B3\nw,4\nv,5\n",
                "Ada,Oslo\nBen,Oslo\nCy,Rome\n",
                "Ada,X\nBen,12\nCy,Y\nDi,64\nEd,71\n",
                "Ada,\nBen,1\nCy,2\n",
            )
        ),
        ("who,n\nann,1.5\nbob,2\n,3.5\n", 'line 4: .* total of column "n"'),
        ("id,who,n\n1,ann,5\n2,bob,2\n,,\n9,Grand Total,7\n", 'line 5: .* total of column "n"'),
        ("wer;n\na;1,5\nb;2\nGesamtergebnis;3,5\nQuelle: Amt;\n", "line 4: .*skip_footer = 2"),
    ],
)
def test_rows_with_two_readings_need_an_answer(save, text, message):
    with pytest.raises(InvalidInputError, match="(?s)" + message):
        read_csv(save(text))


@pytest.mark.parametrize(
    ("text", "first", "rows"),
    [
        ("1,7B\n2,12\n3,3C\n4,64\n5,71\n", "column0", 5),
        ("1,AB\n2,12\n3,CD\n4,64\n5,71\n", "column0", 5),
        ("7B\n12\n3C\n", "column0", 3),
        ("Ada,£90\nBen,£40\n", "column0", 2),
        ("Ada,NA\nBen,1\nCy,2\n", "column0", 3),
        ("1,2,3\n5,9,2\n", "column0", 2),
        ("who,100m,200m\nAda,9.8s,19.2s\n", "who", 1),
        ("land,1/22/20,1/23/20\nNO,5,6\n", "land", 1),
        ('"who","7"\n"Ada",5\n', "who", 1),
        ("name,size\nAda,XL\nBen,38\nCy,40\n", "name", 3),
        ("word,tag\nthe,DET\nword,NOUN\n", "word", 2),
        ("Game,NA,EU\nWii,41.4,29\nMario,29,3.5\n", "Game", 2),
        ("Sales\nExported by,Ann\nDate,2024-01-05\n\nname,city,n\nAda,Oslo,1\n", "name", 1),
        ("who,cost\nAda,£90\nBen,£40\n", "who", 2),
        ("who,n\nann,1\nbob,2\n,4\n", "who", 3),
        ("name,city\n\nAnn,Oslo\nBo,Rome\n", "name", 2),
    ],
)
def test_a_first_row_like_the_others_is_data(save, text, first, rows):
    name, cells = next(iter(read(read_csv(save(text))).items()))
    assert (name, len(cells)) == (first, rows)


def test_a_repeated_header_is_skipped_or_kept_as_asked(save):
    path = save("a,b\n1,x\na,b\n2,y\n")
    assert read(read_csv(path, {"ignore_errors": True}))["a"] == [1, 2]
    assert read(read_csv(path, {"header_rows": 1}))["a"] == ["1", "a", "2"]


@pytest.mark.parametrize(
    ("delimiter", "early", "texts"),
    [
        ("\t", 0, ['"Go" said the fox', '"Go"', '"Go, go", said "he"']),
        ("\t", 0, ['"Tis the season', "plain", "more"]),
        ("\t", 5000, ['"Go" said the fox', '"Go"!']),
        (",", 0, ['"Go" said the fox']),
    ],
)
def test_a_value_may_start_with_a_quote_of_its_own(save, delimiter, early, texts):
    texts = ["x"] * early + texts
    path = save(f"s{delimiter}n\n" + "".join(f"{text}{delimiter}1\n" for text in texts))
    assert read(read_csv(path)) == {"s": texts, "n": [1] * len(texts)}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strict_mode": True}, "line 3: its end is not"),
        ({"new_line": "\\r\\n"}, "line 2: its end is not"),
        ({"max_line_size": 7}, "line 3: this row has 8 bytes"),
    ],
)
def test_options_that_restrict_a_file_are_honoured(save, options, message):
    with pytest.raises(FileError, match=message):
        read_csv(save("a,b\n1,x\n2,yyyyyy\r\n3,z\n"), options)
    assert read(read_csv(save('a,b\r\n1,"x\ny"\r\n2,z\r\n'), options))["a"] == [1, 2]

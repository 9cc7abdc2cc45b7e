"""CSV that we write reads back the same, and holds nothing that a spreadsheet would run."""

import csv
import random

import pytest

from oncedb.cli import main

RUN = [
    *("=1+1", "=", " =A1", "\t=A1", "+SUM(1,2)", "-A1", "@SUM(1)", "-2+3+cmd|' /C calc'!A0", "+Sheet2!total"),
    *('+HYPERLINK ("x")', "-$B$2", "-1\n+f(2)", "'=1", "''+A1", "-A:A"),
]
INERT = [
    "-5",
    "-1e5",
    "+47 123 45 678",
    "+1 (555) 123-4567 x12",
    "@ann",
    "@bob1",
    "- milk",
    "-",
    "'tis",
    "a=1",
]


def cells(path):
    with open(path, newline="") as file:
        return [row[0] for row in csv.reader(file)]


def test_formulas_are_written_as_text(db, tmp_path):
    path = tmp_path / "t.csv"
    db.execute('CREATE TABLE t AS SELECT unnest(?) AS "=name"', [RUN + INERT])
    db.sql(f"COPY t TO '{path}'")
    assert cells(path) == [f"'{text}" for text in ["=name", *RUN]] + INERT
    back = db.sql(f"FROM '{path}'")
    assert (back.columns, back.fetchall()) == (["=name"], db.sql("FROM t").fetchall())
    db.sql(f"COPY t TO '{path}' (ESCAPE_FORMULAS false)")
    assert cells(path) == ["=name", *RUN, *INERT]
    assert (
        db.sql(f"FROM read_csv('{path}', escape_formulas = false)").fetchall() == db.sql("FROM t").fetchall()
    )


def test_the_commands_write_formulas_as_text(tmp_path, capsys):
    query = "SELECT '=1+1' AS \"=a\", -5 AS b"
    main(["query", "--format", "csv", query])
    assert capsys.readouterr().out == "'=a,b\n'=1+1,-5\n"
    (tmp_path / "w.yaml").write_text(f"queries:\n  - name: q\n    sql: {query}\n")
    main(["run", str(tmp_path / "w.yaml"), "--out", str(tmp_path)])
    assert (tmp_path / "q.csv").read_text() == "'=a,b\n'=1+1,-5\n"


@pytest.mark.parametrize(
    "query",
    [
        "FROM (VALUES (1, '101,102'), (2, '103,104,105')) t(k, ids)",
        "SELECT 0.5::DOUBLE AS x, '101,102' AS ids",
        "SELECT 'x' AS \"a,b\"",
        "FROM (VALUES ('a', 'x'), (NULL, NULL), ('b', 'y'), ('c', '12%')) t(k, v)",
        "FROM (VALUES ('7,10'), ('7,1')) t(ids)",
        "FROM (VALUES ('', NULL), (NULL, NULL), (NULL, ''), ('', ''), ('x', 'y')) t(a, b)",
        "FROM (VALUES (NULL), (''), ('x'), (NULL)) t(a)",
        "FROM (VALUES ('a;b;c'), ('d|e'), ('f' || chr(9) || 'g')) t(\"x;y\")",
        'SELECT 1, 2.5::DOUBLE AS "2", \'x\' AS "#"',
        "FROM (VALUES ('a', 'b'), ('name', 'city'), ('name', 'x')) t(name, city)",
        "FROM (VALUES ('host', 'example'), ('port', '80'), ('tries', '3')) t(k, v)",
        "SELECT k, sum(n) AS n FROM (VALUES ('a', 1), ('b', 2)) t(k, n) GROUP BY ROLLUP (k) ORDER BY k",
        "FROM (VALUES ('a', 1), ('b', 2), ('Total', 3)) t(k, n)",
        "FROM (VALUES ('x'), ('')) t(a)",
        "SELECT substr(a, 1, 2) FROM (VALUES ('xyz'), (''), (NULL)) t(a)",
        "FROM (VALUES ('x', 'y'), (NULL, NULL)) t(\"a b\", c)",
        "FROM (VALUES ('x', 'y'), (NULL, NULL)) t(\"a b\", \"c d\")",
        "FROM (VALUES (NULL::INT, NULL::INT)) t(a, b)",
        "FROM (VALUES (NULL, ''), (NULL, 'a|b'), ('2024 on', '£9'), (NULL, '£5')) t(a, b)",
        "FROM (VALUES (chr(65279) || 'x', 1), ('y', NULL), (NULL, NULL)) t(a, b)",
        "SELECT 99999999999999.99 AS money, 0.1::DOUBLE + 0.2 AS x",
    ],
)
@pytest.mark.parametrize("name", ["t.csv", "t.tsv"])
def test_a_query_reads_back_the_same(db, tmp_path, query, name):
    db.sql(f"COPY ({query}) TO '{tmp_path / name}'")
    back, written = db.sql(f"FROM '{tmp_path / name}'"), db.sql(query)
    assert (back.columns, back.fetchall()) == (written.columns, written.fetchall())


def test_other_readers_see_empty_strings_and_nulls_as_empty(db, tmp_path):
    db.sql(f"COPY (FROM (VALUES ('', NULL), (NULL, NULL)) t(a, b)) TO '{tmp_path}/t.csv'")
    with open(tmp_path / "t.csv", newline="") as file:
        assert list(csv.reader(file)) == [["a", "b"], ["", ""], ["", ""]]


@pytest.mark.parametrize("value", ["range", "'x' || range"])
def test_a_late_row_of_nulls_reads_back(db, tmp_path, value):
    rows = f"SELECT CASE WHEN range < 150000 THEN {value} END AS a, 'y' || a AS b FROM range(150002)"
    db.sql(f"COPY ({rows}) TO '{tmp_path}/t.csv'")
    assert db.sql(f"SELECT count(*), count(a) FROM '{tmp_path}/t.csv'").fetchall() == [(150002, 150000)]


def test_a_header_like_a_formula_is_no_row_of_a_table(db, tmp_path):
    db.sql(
        f"CREATE TABLE t AS SELECT 1 AS \"=a\"; COPY t TO '{tmp_path}/t.csv'; COPY t FROM '{tmp_path}/t.csv'"
    )
    assert db.sql("FROM t").fetchall() == [(1,), (1,)]


@pytest.mark.parametrize("options", ["", "(NULL 'NA')", "(DELIMITER ';', FORCE_QUOTE *)", "(HEADER false)"])
@pytest.mark.parametrize("width", [1, 3])
def test_random_text_fills_a_table_again(db, tmp_path, width, options):
    rng, path = random.Random(width), tmp_path / "t.csv"
    parts = ["", "", "x", " ", ",", ";", '"', "\\", "\n", "\r", "\t", "NA", "#", "=", "'", "1", "-A1"]
    rows = [
        tuple(
            None if rng.random() < 0.4 else "".join(rng.choices(parts, k=rng.randint(1, 3)))
            for _ in range(width)
        )
        for _ in range(300)
    ]
    db.sql(f"CREATE TABLE t ({', '.join(f'c{at} VARCHAR' for at in range(width))})")
    db.executemany(f"INSERT INTO t VALUES ({', '.join('?' * width)})", rows)
    db.sql(f"COPY t TO '{path}' {options}; COPY t FROM '{path}' {options.replace(', FORCE_QUOTE *', '')}")
    assert db.sql("FROM t").fetchall() == rows * 2

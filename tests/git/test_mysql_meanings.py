"""In the MySQL dialect a name has MySQL's meaning, or is refused."""

import datetime as dt
import itertools
from decimal import Decimal
from pathlib import Path

import pytest

import oncedb

TABLE = r"""
SET dialect = 'mysql';
CREATE TABLE v (
    id INTEGER, n BIGINT, x DOUBLE, price DECIMAL(9, 2), s TEXT, b BLOB, d DATE, ts DATETIME(6), flag BOOLEAN
);
INSERT INTO v VALUES
    (1, -3, -1.5, 0.25, '1.5', x'ff0041', '2024-01-02', '2024-01-02 12:00:00.250000', TRUE),
    (2, 0, 0, -7.50, ' 2 apples', 'é\\x41', '2023-01-01', '2023-12-31 23:59:59.000001', FALSE),
    (3, 9007199254740993, 1e20, 3.00, 'éxaéxa', '', '2024-12-30', '1969-12-31 00:00:00.500001', TRUE),
    (4, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)
"""
LINES = Path(__file__).with_name("mysql_cases.txt").read_text(encoding="utf-8").splitlines()
CASES = dict(line.split("  =>  ") for line in LINES if not line.startswith("#"))
QUERIES = [case for case in CASES if case.startswith("SELECT")]
EXPRESSIONS = [case for case in CASES if case not in QUERIES]


@pytest.fixture
def mysql(db):
    db.sql(TABLE)
    return db


def shown(value):
    match value:
        case None:
            return "NULL"
        case bytes():
            return f"x{value.hex()}"
        case float():
            return f"{value + 0.0:.12g}"
        case int() | Decimal():
            return f"{Decimal(value).normalize() + 0:f}"
    return repr(value) if isinstance(value, str) else str(value)


@pytest.mark.parametrize("start", range(0, len(EXPRESSIONS), 20))
def test_expressions(mysql, start):
    chosen = EXPRESSIONS[start : start + 20]
    columns = zip(*mysql.sql(f"SELECT {', '.join(chosen)} FROM v ORDER BY v.id").fetchall(), strict=True)
    found = {case: " | ".join(map(shown, column)) for case, column in zip(chosen, columns, strict=True)}
    assert found == {case: CASES[case] for case in chosen}


@pytest.mark.parametrize("query", QUERIES)
def test_query(mysql, query):
    assert " | ".join(", ".join(map(shown, row)) for row in mysql.sql(query).fetchall()) == CASES[query]


def test_the_eight_ways_to_number_weeks(mysql):
    calls = (f"{name}(d, {mode})" for name, mode in itertools.product(("WEEK", "YEARWEEK"), range(8)))
    days = "SELECT DATE '2000-01-01' AS d UNION SELECT DATE '2008-12-31' UNION SELECT DATE '2015-01-04'"
    assert mysql.sql(f"SELECT {', '.join(calls)} FROM ({days}) days ORDER BY d").fetchall() == [
        (0, 0, 52, 52, 0, 0, 52, 52, 199952, 199952, 199952, 199952, 199952, 199952, 199952, 199952),
        (52, 53, 52, 1, 53, 52, 53, 52, 200852, 200901, 200852, 200901, 200853, 200852, 200853, 200852),
        (1, 1, 1, 1, 1, 0, 1, 52, 201501, 201501, 201501, 201501, 201501, 201452, 201501, 201452),
    ]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (r"REGEXP_REPLACE('ab ab', '(a)(b)', '$2\\$$1')", "b$a b$a"),
        ("[REGEXP_LIKE('A', 'a'), REGEXP_LIKE('A', 'a', 'i')]", [False, True]),
        ("REGEXP_MATCHES('foobar Baz', '(?:b)(a)(r)?', 'i')", ["bar", "a", "r", "Ba", "a", ""]),
        ("REGEXP_MATCHES('a1b22', '[0-9]+')", ["1", "22"]),
        ("REGEXP_MATCHES('a', 'b')", None),
        ("CAST('2024-12-31 23:59:59.5' AS DATETIME)", dt.datetime(2025, 1, 1)),
        ("TIMESTAMP '2024-01-02 10:00:00' = '2024-01-02 12:00:00+02:00'", True),
        ("UNIX_TIMESTAMP('1969-01-01')", 0),
        ("""JSON_KEYS('{"bb": 1, "c": {"a": 2}}')""", ["c", "bb"]),
        ("LAG(1, 1, '1.5') OVER ()", "1.5"),
        ("NOW() <= NOW(6)", True),
        ("CAST(0.1 AS REAL)", 0.1),
    ],
)
def test_what_mariadb_lacks_or_does_otherwise(mysql, expression, expected):
    assert mysql.sql(f"SELECT {expression}").fetchall() == [(expected,)]


def test_parameters_are_compared_as_constants_are(mysql):
    def ids(condition, value):
        return [
            id for (id,) in mysql.sql(f"SELECT id FROM v WHERE {condition} ORDER BY id", [value]).fetchall()
        ]

    assert [ids("id = ?", text) for text in ("2", "1.5", "3")] == [[2], [], [3]]
    assert [ids("n = ?", str(2**53 + more)) for more in (0, 1)] == [[], [3]]
    assert [ids("d >= ?", f"2024-01-02 {hour}:00:00") for hour in ("00", "12")] == [[1, 3], [3]]
    assert ids("b = ?", r"é\x41") == [2]


def test_text_is_stored_in_a_blob_as_it_is(mysql):
    mysql.sql(r"CREATE TABLE c (b BLOB); INSERT INTO c VALUES ('\\x41'); INSERT INTO c SELECT '\\x41'")
    mysql.sql("INSERT INTO c VALUES (?)", [r"\x41"])
    mysql.executemany("INSERT INTO c VALUES (?)", [[r"\x41"]] * 40)
    assert mysql.sql("SELECT b, count(*) FROM c GROUP BY b").fetchall() == [(rb"\x41", 43)]
    mysql.sql(r"UPDATE c SET b = '\\x42é'; UPDATE v SET s = b WHERE id = 2")
    assert mysql.sql("SELECT DISTINCT b FROM c").fetchall() == [(r"\x42é".encode(),)]
    assert mysql.sql("SELECT s FROM v WHERE id = 2").fetchall() == [(r"é\x41",)]


def test_a_default_of_now_is_no_later_than_now(mysql):
    mysql.sql("CREATE TABLE c (n INT, made DATETIME DEFAULT CURRENT_TIMESTAMP); INSERT INTO c (n) VALUES (1)")
    assert mysql.sql("SELECT made <= NOW(), MICROSECOND(made) FROM c").fetchall() == [(True, 0)]


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("DELETE FROM v WHERE s = 0", "cannot read ' 2 apples' as a number"),
        ("UPDATE v SET d = s", "as a date"),
        ("ALTER TABLE v ALTER s TYPE DATE", "as a date"),
        ("UPDATE v SET s = b", "UTF-8"),
        ("UPDATE v SET id = id + 1, n = id", "a column which it has already assigned"),
        ("SELECT id FROM v WHERE d = '2024-02-30'", "cannot read '2024-02-30' as a date"),
        ("SELECT DATE '2024-02-30'", "2024-02-30"),
        ("SELECT ts + INTERVAL '1:30' MINUTE_SECOND FROM v", "the unit MINUTE_SECOND"),
        ("SELECT d + 1 FROM v", "DATE as a number"),
        ("SELECT ts - ts FROM v", "TIMESTAMP as a number"),
        ("SELECT x'41' + 1", "hexadecimal string as a number"),
        ("SELECT GREATEST(id, s) FROM v", "both numbers and text"),
        ("SELECT POW(x, 99) FROM v", "out of range"),
        ("SELECT REGEXP_REPLACE(s, 'a', 'b', 2) FROM v", r"REGEXP_REPLACE takes \(text, text, text\)"),
        ("SELECT WEEK(d, id) FROM v", "must be a constant"),
        ("SELECT 1 = 2 < 3", "syntax error"),
        ("SELECT 1 --word", '"word" does not exist'),
        ("CREATE TABLE c (x DOUBLE DEFAULT (LOG(10)))", "a DEFAULT with this function"),
    ],
)
def test_refused(mysql, sql, message):
    before = mysql.sql("SELECT * FROM v").fetchall()
    with pytest.raises(oncedb.Error, match=message):
        mysql.sql(sql).fetchall()
    assert mysql.sql("SELECT * FROM v").fetchall() == before

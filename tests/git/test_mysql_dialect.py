"""`SET dialect = 'mysql'`."""

from decimal import Decimal

import pytest

import oncedb

LINES = "LOC('a.py', 'x = 1\\n# a\\n# b\\n')"
POSITIONS = """UAST_EXTRACT(UAST("<?php echo 'hi';", 'PHP', "//uast:String"), '@pos')"""


@pytest.fixture
def mysql(db):
    db.sql(r"CREATE TABLE t AS SELECT 'caf\xC3\xA9\x0A\xFF 50%'::BLOB AS content; SET dialect = 'mysql'")
    return db


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ('"a"', "a"),
        (r'''"a""b\"c'"''', 'a"b"c\''),
        (r"""'a''b\'c"'""", "a'b'c\""),
        (r"""'""' "''" """, "\"\"''"),
        (r"'\n\t\0\\\d\%'", "\n\t\0\\d\\%"),
        ("`t`.`content` IS NULL # a comment's end\n", False),
        ("1 /* /* */ + 1", 2),
        ("10--1", 11),
        ("10--(1)--.5", Decimal("11.5")),
        ("10 -- it's a comment\n + 1 --\n + 1 --LENGTH('a')", 13),
        ("10 -- 1\r + 1\n", 10),
        ("1 = 2 || 1 = 1 && 2 = 2", True),
        ("NULL <=> NULL", True),
        ("7 DIV 2", 3),
        (r"content REGEXP 'caf.\\n'", True),
        ("content NOT RLIKE '^afé'", True),
        ("'a' REGEXP NULL", None),
        (r"content LIKE '%é%50\%'", True),
        (r"'50x' LIKE '50\%'", False),
        (r"'a\\' LIKE 'a\\' ESCAPE '!'", True),
        (r"content = 'é\n'", False),
        ("UPPER(content)", "CAFÉ\n\ufffd 50%"),
        ("CAST(content AS CHAR)", "café\n\ufffd 50%"),
        (r"ARRAY_LENGTH(SPLIT(content, '\n'))", 2),
        ("SPLIT('a1b22c', '[0-9]+')", ["a", "b", "c"]),
        ("LENGTH(content) + LENGTH('é')", 13),
        ("CONCAT('a', 1, 'b')", "a1b"),
        ("CONCAT('a', NULL)", None),
        ("DATE_FORMAT('2009-10-04 22:23:00', '%W %M %Y')", "Sunday October 2009"),
        ("DATE_FORMAT('1997-10-04 22:23:00', '%H %k %I %r %T %S %w')", "22 22 10 10:23:00 PM 22:23:00 00 6"),
        ("DATE_FORMAT(DATE '1999-01-01', '%x %v %c/%e %i %q 5%% %')", "1998 53 1/1 00 q 5% %"),
        ("DATEDIFF('2007-12-31 23:59:59', '2007-12-30')", 1),
        ("DATEDIFF(TIMESTAMP '2010-11-30 23:59:59', DATE '2010-12-31')", -31),
        ("DATEDIFF(CURDATE(), DATE_SUB(CURDATE(), INTERVAL 30 DAY))", 30),
        ("CAST(DATE_SUB('2025-01-01', INTERVAL 1 SECOND) AS CHAR)", "2024-12-31 23:59:59"),
        ("[SUBSTRING_INDEX('www.mysql.com', '.', 2), SUBSTRING_INDEX('a.b', '.', 9)]", ["www.mysql", "a.b"]),
        ("[SUBSTRING_INDEX('www.mysql.com', '.', -2), SUBSTRING_INDEX('a.', '.', -9)]", ["mysql.com", "a."]),
        ("[SUBSTRING_INDEX('a.b', '.', 0), SUBSTRING_INDEX('ab', '', 1)]", ["", ""]),
        ("[SUBSTRING_INDEX(content, 'f', 1), SUBSTRING_INDEX(NULL, '.', 1)]", ["ca", None]),
        ("[LOCATE('bar', 'foobarbar'), LOCATE('x', content)]", [4, 0]),
        ("SUBSTRING_INDEX('a.b', '.', -99999999999999999999)", "a.b"),
        ("RAND() < 1", True),
        ("REPLACE('a', 'a', 'b') AS separator", "b"),
        (f'JSON_EXTRACT({LINES}, "$.Comment")', 2),
        (f"SUM(JSON_EXTRACT({LINES}, '$.Code'))", 1),
        (f"JSON_UNQUOTE(JSON_EXTRACT({LINES}, '$.\"Language\"'))", "Python"),
        (f"JSON_EXTRACT({LINES}, '$.Code.more')", None),
        ("""JSON_UNQUOTE(JSON_EXTRACT(LOC('"a".py', 'x'), '$.Name'))""", '"a".py'),
        (f"JSON_EXTRACT({POSITIONS}, '$[1]')", None),
        (f"SUM(JSON_EXTRACT({POSITIONS}, '$[0].start.offset'))", 11.0),
        (f"JSON_EXTRACT({POSITIONS}, '$[0].end.col') - 1", 15.0),
        (f"JSON_EXTRACT({POSITIONS}, '$[0].end.col') > 9", True),
        ("""JSON_EXTRACT('{"a": ["x"]}', '$.a[0]')""", '"x"'),
        ("""JSON_EXTRACT('{"a": "x"}', '$.a') = 'x'""", True),
        ("""'{"a": "x"}'->>'$.a'""", "x"),
        (r"""JSON_UNQUOTE('"a\\tb"')""", "a\tb"),
        ("""JSON_UNQUOTE('"a')""", '"a'),
    ],
)
def test_expression(mysql, expression, expected):
    assert mysql.sql(f"SELECT {expression} FROM t").fetchall() == [(expected,)]


def test_json_text_is_summed_through_a_subquery(mysql):
    ends = f"SELECT JSON_EXTRACT(p, '$.end.offset') AS e FROM (SELECT EXPLODE({POSITIONS}) AS p)"
    assert mysql.sql(f"SELECT SUM(e) FROM ({ends}) WHERE e > 9").fetchall() == [(15.0,)]


def test_constants_of_functions_may_be_parameters(mysql):
    sql = "SELECT DATE_FORMAT(DATE '2024-03-01', ?), SUBSTRING_INDEX('a.b', ?, ?)"
    assert mysql.sql(sql, ["%Y", ".", 1]).fetchall() == [("2024", "a")]
    assert mysql.sql(sql, ["%m", ".", -1]).fetchall() == [("03", "b")]


def test_explode_and_limit(mysql):
    rows = mysql.sql('SELECT EXPLODE(SPLIT("a b c d", " ")) AS word ORDER BY word LIMIT 1, 2')
    assert rows.fetchall() == [("b",), ("c",)]


def test_the_same_text_means_what_the_dialect_says(mysql):
    query = 'SELECT "a" FROM (SELECT 1 AS a)'
    assert mysql.sql(query).fetchall() == [("a",)]
    mysql.sql("RESET dialect")
    assert mysql.sql(query).fetchall() == [(1,)]


def test_a_script_changes_dialect_as_it_goes(db):
    script = r"""CREATE TABLE s AS SELECT 'a\' AS v; SET dialect = 'mysql'; INSERT INTO s VALUES ('it\'s;');
        SET dialect TO duckdb; SELECT "v" || '\', 2 ^ 3 FROM s ORDER BY 1"""
    assert db.sql(script).fetchall() == [("a\\\\", 8.0), ("it's;\\", 8.0)]


def test_a_view_keeps_its_dialect(db):
    db.sql("CREATE VIEW ours AS SELECT concat('a', NULL); SET dialect = 'mysql'")
    db.sql('CREATE VIEW theirs AS SELECT CONCAT("a", NULL)')
    for dialect in ("mysql", "duckdb"):
        assert db.sql(f"SET dialect = '{dialect}'; FROM ours, theirs").fetchall() == [("a", None)]


@pytest.mark.parametrize(
    ("sql", "error", "message"),
    [
        ("SELECT 1; SELECT 2 ^ 3", oncedb.UnsupportedError, r"(?s)operator \^ is not supported.*\n {27}\^$"),
        ("INSERT IGNORE INTO t VALUES ('')", oncedb.UnsupportedError, "^INSERT IGNORE is not"),
        ("SELECT 1; replace into t VALUES ('')", oncedb.UnsupportedError, "^REPLACE is not"),
        ("INSERT INTO t VALUES ('') ON DUPLICATE KEY UPDATE a = 1", oncedb.UnsupportedError, "^ON DUPLICATE"),
        ("LOCK TABLES t READ", oncedb.UnsupportedError, "^LOCK TABLES is not"),
        ("SELECT DATE_FORMAT(now(), '%D')", oncedb.UnsupportedError, "%D is not"),
        ("SELECT true XOR false", oncedb.UnsupportedError, "XOR"),
        (r"SELECT 'a\'", oncedb.ParseError, "unterminated"),
        ('CREATE TABLE d (a TEXT DEFAULT "a")', oncedb.UnsupportedError, "DEFAULT in double quotes"),
        (f"SELECT JSON_EXTRACT({LINES}, '$.Cod')", oncedb.BindError, "Cod"),
        (f"SELECT JSON_EXTRACT({LINES}, '$[0]')", oncedb.BindError, "not a member"),
        (f"SELECT JSON_EXTRACT({LINES}, 'Code')", oncedb.BindError, "must be a constant such as"),
        (f"SELECT JSON_EXTRACT({POSITIONS}, '$[*]')", oncedb.UnsupportedError, "not supported in a path"),
    ],
)
def test_errors(mysql, sql, error, message):
    with pytest.raises(error, match=message):
        mysql.sql(sql)

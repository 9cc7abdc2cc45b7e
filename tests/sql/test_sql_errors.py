"""In each case, «» marks the text that the error must point at."""

import re

import pytest

from oncedb.errors import BindError, CatalogError, InvalidInputError, ParseError, UnsupportedError
from oncedb.sql import bind, parse

SYNTAX = [
    ("«SELEC» 1", 'Did you mean "SELECT"'),
    ("SELECT * FORM «t»", 'Did you mean "FROM"'),
    ("SELECT «FROM» t", "syntax error"),
    ("SELECT«»", "end of input"),
    ("«1» + 1", "syntax error"),
    ("SELECT 1,«,»2", "syntax error"),
    ("SELECT 1 AS«»", "end of input"),
    ("SELECT (1«»", "end of input"),
    ("SELECT 1 +«»", "end of input"),
    ("SELECT «'abc»", "unterminated"),
    ("SELECT «1e»", "not a number"),
    ("SELECT CAST(1 AS INT«»", "end of input"),
    ("SELECT d + 1 «MONTH» FROM t", "syntax error"),
    ("SELECT 1 BETWEEN 0 «2»", "syntax error"),
    ("SELECT {: 1}«»", "syntax error"),
    ("FROM t «ORDER»", "syntax error"),
    ("FROM t JOIN u USING (t«.»a)", "syntax error"),
    ("SELECT 1 FROM t GROUP BY«»", "end of input"),
    ("FROM t JOIN u «WHERE» true", "syntax error"),
    ("FROM t LEFT JOIN u ON«»", "end of input"),
    ("FROM t LIMIT 1 «WHERE» true", "syntax error"),
    ("FROM t WHERE true «JOIN» u ON true", "syntax error"),
    ("FROM t, (SELECT 1 +«)»", "syntax error"),
    ("SELECT 1; SELECT 2 «3»", "syntax error"),
    ("EXPLAIN«»", "end of input"),
    ("CREATE «TABEL» w (a INT)", 'Did you mean "TABLE"'),
    ("CREATE TABLE w («a»)", "needs a type"),
    ("SELECT $a, «?»", "cannot be mixed"),
]
NAMES_AND_TYPES = [
    ("SELECT «yeer» FROM t", 'Did you mean "year"'),
    ('FROM t WHERE s = «"Robert"»', "single quotes"),
    ("SELECT «filename» FROM t", "filename = true"),
    ("SELECT «t.c» FROM t, u", 'table "t" has no column "c"'),
    ("SELECT «t.a» FROM t x", "not in the FROM clause"),
    ("SELECT «a» FROM t, u", 'Write "t.a" or "u.a"'),
    ("SELECT «u.a» FROM u, u", "ambiguous"),
    ("SELECT «e» FROM u SEMI JOIN v USING (c)", "does not exist"),
    ("SELECT «x» + 1, a AS x FROM u", "does not exist"),
    ("SELECT * EXCLUDE («z») FROM u", "in EXCLUDE"),
    ("SELECT «*»", "needs a FROM"),
    ("SELECT a, «b» FROM t GROUP BY a", 'column "b" must appear in GROUP BY'),
    ("SELECT (SELECT «t.b») FROM t GROUP BY a", 'column "b" must appear in GROUP BY'),
    ("SELECT count(*) FROM t ORDER BY «a»", "must appear in GROUP BY"),
    ("FROM t WHERE «sum(a») > 1", "not allowed in WHERE"),
    ("SELECT sum(a) AS x FROM t WHERE «x > 1»", "not allowed in WHERE"),
    ("SELECT sum(a) FROM t GROUP BY «1»", "not allowed in GROUP BY"),
    ("SELECT sum(«max(a»)) FROM t", "arguments of an aggregate"),
    ("SELECT «abs(DISTINCT a») FROM t", "need an aggregate"),
    ("SELECT a FROM t ORDER BY «2»", "not from 1 to 1"),
    ("SELECT a FROM t ORDER BY «'a'»", "has no effect"),
    ("SELECT 1, «d * 2» FROM t", "DATE"),
    ("SELECT (SELECT «a, c FROM u»)", "returns 2 columns"),
    ("SELECT 1 UNION SELECT «1, 2»", "1 and 2 columns"),
    ("VALUES (1), («1, 2»)", "has 2 values"),
    ("FROM u «x(p, q, r»)", "3 names"),
    ("FROM t JOIN «v USING (a»)", "does not exist on the right"),
    ("FROM t NATURAL JOIN «v»", "in common"),
    ("FROM t RIGHT JOIN (SELECT «a») ON true", "cannot read its left"),
    ("FROM t LIMIT -«1»", "negative"),
    ("FROM «range(1, 2, 0»)", "cannot be 0"),
    ("WITH x AS (SELECT «nothing») FROM x", "does not exist"),
    ("INSERT INTO v (c, «C») VALUES (1, 2)", "listed twice"),
    ("INSERT INTO v SELECT «1»", "needs 2 columns"),
    ("CREATE TABLE w (a TEXT REFERENCES «v (c»))", "is VARCHAR"),
    ("CREATE TABLE w (a INT REFERENCES «v»)", "no primary key"),
    ("FROM t WHERE «rank»() OVER () = 1", "not allowed in WHERE"),
    ("SELECT rank() OVER () AS r FROM t WHERE «r = 1»", "not allowed in WHERE"),
    ("SELECT rank() OVER () FROM t GROUP BY «1»", "not allowed in GROUP BY"),
    ("SELECT rank() OVER () AS r, «sum(r») FROM t", "arguments of an aggregate"),
    ("SELECT rank() OVER (ORDER BY «rank»() OVER ()) FROM t", "not allowed in a window"),
    ("SELECT rank() OVER (ORDER BY «b») FROM t GROUP BY a", "must appear in GROUP BY"),
    ("SELECT «rank»() FROM t", "needs OVER"),
    ("SELECT rank() OVER «ww» FROM t WINDOW w AS ()", 'Did you mean "w"'),
    ("FROM t QUALIFY «a > 1»", "needs a window function"),
    ("FROM t WHERE «unnest([1»]) = 1", "UNNEST is not allowed in WHERE"),
    ("SELECT «unnest(a») FROM t", "takes a LIST or a STRUCT"),
    ("SELECT a, «a + sum(b») FROM t GROUP BY ALL", "mixes aggregates and columns"),
    ("SELECT «a.x» FROM t", "not a STRUCT"),
    ("SELECT «COLUMNS('z'») FROM t", "no column matches"),
    ("WITH RECURSIVE r(n) AS (SELECT 1 UNION SELECT «n, n FROM r») FROM r", "1 and 2 columns"),
    ("CREATE VIEW w (p, «q») AS SELECT 1", "2 names"),
    ("CREATE TABLE w (a INT DEFAULT «b»)", "does not exist"),
]
MISSING = [
    ("FROM «tt»", 'Did you mean "t"'),
    ("INSERT INTO «w» VALUES (1)", "does not exist"),
    ("DROP TABLE «w»", "does not exist"),
    ("DROP VIEW «t»", "is a table, not a view"),
    ("FROM «other.t»", 'schema "other" does not exist'),
    ("FROM «sales.csv»", "takes quotes"),
    ("USE «other»", 'schema "other" does not exist'),
    ("FROM information_schema.«colums»", 'Did you mean "columns"'),
    ("CREATE TABLE w (a INT, «A» INT)", "defined twice"),
]
REFUSED = {
    "SELECT s COLLATE de FROM t": "collation",
    "SELECT histogram(1, [1, 2])": "bins",
    "UPDATE t SET (a, b) = (SELECT 1, 2)": "several columns",
    "WITH x AS (DELETE FROM t) SELECT 1": "DELETE inside WITH",
    "WITH x AS (INSERT INTO v VALUES (1, NULL)) SELECT 1": "INSERT inside WITH",
    "SELECT (WITH c AS (SELECT random() + a AS r) SELECT x.r - y.r FROM c x, c y) FROM t": "volatile",
    "SELECT * EXCLUDE (t.a) FROM t JOIN u USING (a)": "USING pair",
    "SAVEPOINT s": "SAVEPOINT",
    "ROLLBACK TO s": "savepoint",
    "VACUUM FULL": "VACUUM with options",
    "FROM t FOR UPDATE": "FOR UPDATE",
    "SELECT a FROM t GROUP BY a WITH ROLLUP": "WITH ROLLUP",
    "CREATE INDEX i ON t (a) WHERE a > 0": "an index with WHERE",
    "CREATE TABLE w (a INT) WITH (x = 1)": "WITH (...)",
    "ATTACH 'other.db' (TYPE sqlite)": "ATTACH",
    "COPY t TO STDOUT": "STDOUT",
    "EXPLAIN (FORMAT json) FROM t": "json",
    "CREATE TABLE w (a INT REFERENCES v (c) ON DELETE CASCADE)": "ON DELETE CASCADE",
    "ALTER TABLE t ADD y INT, ADD z INT": "several actions",
    "ALTER TABLE t DROP CONSTRAINT k": "DROP CONSTRAINT",
    "INSERT INTO v VALUES (1, 'a') ON CONFLICT (c) WHERE c > 0 DO NOTHING": "ON CONFLICT",
    "INSERT OR ABORT INTO v VALUES (1, 'a')": "OR ABORT",
    "EXPLAIN DROP TABLE t": "EXPLAIN",
}
CASES = [
    (error, *case)
    for error, cases in ((ParseError, SYNTAX), (BindError, NAMES_AND_TYPES), (CatalogError, MISSING))
    for case in cases
]


@pytest.mark.parametrize(("error", "marked", "message"), CASES)
def test_error_says_what_and_where(names, caplog, error, marked, message):
    sql = re.sub("[«»]", "", marked)
    with pytest.raises(error, match=re.escape(message)) as caught:
        for parsed in parse(sql):
            bind(parsed, names, [])
    span = caught.value.span
    assert caught.value.sql == sql
    assert f"{sql[: span.start]}«{sql[span.start : span.end]}»{sql[span.end :]}" == marked
    assert not caplog.records


@pytest.mark.parametrize(("sql", "feature"), REFUSED.items())
def test_unsupported_sql_is_refused_by_name(names, caplog, sql, feature):
    with pytest.raises(UnsupportedError) as caught:
        names.bind(sql)
    assert feature in caught.value.message
    assert not caplog.records


def test_wrong_number_of_parameters(names):
    with pytest.raises(InvalidInputError, match="takes 2 parameters, but is given 1"):
        names.bind("SELECT ?, ?", 1)

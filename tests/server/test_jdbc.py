"""MariaDB's JDBC driver itself, and the kinds of statement that Connector/J sends."""

import subprocess
from pathlib import Path

import pytest
from pymysql.constants import FLAG
from servers import HOST, PROGRAMS, error_of, program, rows

REFERENCE = "sale customer customer id"
THROUGH_JDBC = {
    "values": "true null 0.50 2024-01-03",
    "limited": "0; 1",
    "streamed": "0; 250; 500; 750",
    "bytes": "5C783431; FF0027",
    "catalogs": "archive; shop",
    "tables": "customer TABLE; sale TABLE; samples TABLE; series TABLE; takings VIEW",
    "views": "takings",
    "columns": "id -5 BIGINT 19 0; customer 4 INT 10 1; price 3 DECIMAL 9 1; day 91 DATE 10 1",
    "primary": "id 1",
    "imported": REFERENCE,
    "exported": REFERENCE,
    "crossed": REFERENCE,
    "indexes": "PRIMARY id; sale_day day",
    "identifier": "id",
    "procedures": "",
}


@pytest.mark.parametrize("options", ["", pytest.param("&useServerPrepStmts=true", marks=pytest.mark.slow)])
def test_mariadbs_driver(writable, options):
    drivers = (top / "share/java/mariadb-java-client.jar" for top in (PROGRAMS.parent, Path("/usr")))
    if not (driver := next(filter(Path.exists, drivers), None)):
        pytest.skip("needs libmariadb-java; tools/fetch_test_programs unpacks Debian's")
    program("javac")  # a JDK can run a source file
    url = f"jdbc:mariadb://{HOST}:{writable.mysql_port}/shop?user=root{options}"
    command = [program("java"), "-cp", driver, Path(__file__).with_name("Jdbc.java"), url]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    assert dict(line.split("=") for line in done.stdout.splitlines()) == THROUGH_JDBC


def test_numbers_lack_the_flag_that_makes_bytes_of_them(client):
    cursor = client.cursor()
    cursor.execute("SELECT true, 1, 1.5, x'00'")
    assert [bool(field.flags & FLAG.BINARY) for field in cursor._result.fields] == [False, False, False, True]


def test_a_limit_on_rows(client):
    rows(client, "SET SQL_SELECT_LIMIT=2")
    assert rows(client, "SELECT id FROM sale ORDER BY id DESC -- the last") == [(999,), (998,)]
    assert len(rows(client, "SELECT * FROM (SELECT id FROM sale LIMIT 5) s UNION ALL SELECT 1")) == 2
    assert rows(client, "SELECT count(*) FROM (SELECT id FROM sale) s") == [(1000,)]
    assert len(rows(client, "SELECT id FROM sale LIMIT 3")) == 3
    rows(client, "SET SQL_SELECT_LIMIT=DEFAULT")
    assert len(rows(client, "SELECT id FROM sale")) == 1000


def test_streaming_may_ask_for_more_time_but_gets_none(client):
    rows(client, "SET net_write_timeout=600")
    assert rows(client, "SELECT @@net_write_timeout") == [(60,)]


def test_a_variable_is_set_to_an_expression(client):
    rows(client, "set autocommit=1, sql_mode = concat(@@sql_mode,',STRICT_TRANS_TABLES'), threads = 3 - 2")
    modes = "ONLY_FULL_GROUP_BY,STRICT_ALL_TABLES,STRICT_TRANS_TABLES"
    assert rows(client, "SELECT @@sql_mode, @@threads") == [(modes, 1)]
    for mode in ("ANSI_QUOTES", "HIGH_NOT_PRECEDENCE", "REAL_AS_FLOAT"):
        assert mode in error_of(client, f"SET sql_mode = CONCAT(@@sql_mode, ', {mode}')")[1]


def test_tables_are_chosen_by_an_alias_in_having(client):
    listing = """
        SELECT TABLE_SCHEMA AS TABLE_CAT, NULL AS TABLE_SCHEM, TABLE_NAME,
            CASE WHEN TABLE_TYPE='BASE TABLE' THEN 'TABLE' ELSE TABLE_TYPE END AS TABLE_TYPE,
            TABLE_COMMENT AS REMARKS
        FROM INFORMATION_SCHEMA.TABLES WHERE TABLE_SCHEMA = 'shop' AND TABLE_NAME LIKE '%'
        HAVING TABLE_TYPE IN ('TABLE',null,null,null,null) ORDER BY TABLE_TYPE, TABLE_SCHEMA, TABLE_NAME"""
    names = "customer", "sale", "samples", "series"
    assert rows(client, listing) == [("shop", None, name, "TABLE", "") for name in names]


def test_columns(client):
    listing = """
        SELECT TABLE_SCHEMA, NULL, COLUMN_NAME,
            CASE WHEN UPPER(DATA_TYPE)='INT' THEN 4 WHEN UPPER(DATA_TYPE)='LONGTEXT' THEN -1 END AS DATA_TYPE,
            UPPER(CASE WHEN LOCATE('UNSIGNED', UPPER(COLUMN_TYPE)) != 0 THEN CONCAT(DATA_TYPE, ' UNSIGNED')
                ELSE UPPER(DATA_TYPE) END) AS TYPE_NAME,
            UPPER(CASE WHEN UPPER(DATA_TYPE)='TIME' THEN 8+DATETIME_PRECISION
                WHEN CHARACTER_MAXIMUM_LENGTH IS NULL THEN NUMERIC_PRECISION
                WHEN CHARACTER_OCTET_LENGTH > 2147483647 THEN 2147483647 END) AS COLUMN_SIZE,
            CASE WHEN IS_NULLABLE='NO' THEN 0 ELSE 1 END AS NULLABLE, COLUMN_COMMENT, COLUMN_DEFAULT,
            IF (EXTRA LIKE '%auto_increment%','YES','NO') AS IS_AUTOINCREMENT
        FROM INFORMATION_SCHEMA.COLUMNS WHERE TABLE_SCHEMA = 'shop' AND TABLE_NAME = 'customer'
        ORDER BY TABLE_SCHEMA, TABLE_NAME, ORDINAL_POSITION"""
    assert [row[2:] for row in rows(client, listing)] == [
        ("id", 4, "INT", "10", 0, "", None, "NO"),
        ("name", -1, "LONGTEXT", "2147483647", 0, "", None, "NO"),
        ("city", -1, "LONGTEXT", "2147483647", 1, "", "Cork", "NO"),
    ]


def test_keys(client):
    indexes = """
        SELECT NON_UNIQUE, INDEX_NAME,3 AS TYPE, SEQ_IN_INDEX AS ORDINAL_POSITION, COLUMN_NAME,
            COLLATION AS ASC_OR_DESC, CARDINALITY
        FROM INFORMATION_SCHEMA.STATISTICS WHERE TABLE_SCHEMA = 'shop' AND TABLE_NAME = 'sale'
        ORDER BY NON_UNIQUE, INDEX_NAME, SEQ_IN_INDEX"""
    assert rows(client, indexes) == [
        (0, "PRIMARY", 3, 1, "id", None, None),
        (1, "sale_day", 3, 1, "day", None, None),
    ]
    references = """
        SELECT DISTINCT A.REFERENCED_TABLE_SCHEMA AS PKTABLE_CAT, A.REFERENCED_TABLE_NAME AS PKTABLE_NAME,
            A.REFERENCED_COLUMN_NAME, A.TABLE_NAME, A.COLUMN_NAME, A.ORDINAL_POSITION AS KEY_SEQ,
            R.UPDATE_RULE, A.CONSTRAINT_NAME AS FK_NAME, R.UNIQUE_CONSTRAINT_NAME,7 AS DEFERRABILITY
        FROM INFORMATION_SCHEMA.KEY_COLUMN_USAGE A
        JOIN INFORMATION_SCHEMA.TABLE_CONSTRAINTS B USING (CONSTRAINT_SCHEMA, CONSTRAINT_NAME, TABLE_NAME)
        JOIN INFORMATION_SCHEMA.REFERENTIAL_CONSTRAINTS R ON (R.CONSTRAINT_NAME = B.CONSTRAINT_NAME
            AND R.TABLE_NAME = B.TABLE_NAME AND R.CONSTRAINT_SCHEMA = B.TABLE_SCHEMA)
        LEFT JOIN INFORMATION_SCHEMA.TABLE_CONSTRAINTS TC ON (A.REFERENCED_TABLE_SCHEMA = TC.TABLE_SCHEMA
            AND A.REFERENCED_TABLE_NAME = TC.TABLE_NAME AND TC.CONSTRAINT_TYPE IN ('UNIQUE', 'PRIMARY KEY'))
        WHERE B.CONSTRAINT_TYPE = 'FOREIGN KEY' AND A.TABLE_SCHEMA = 'shop' AND A.TABLE_NAME='sale'
        ORDER BY A.REFERENCED_TABLE_SCHEMA, A.REFERENCED_TABLE_NAME, A.ORDINAL_POSITION"""
    assert rows(client, references) == [
        ("shop", "customer", "id", "sale", "customer", 1, "NO ACTION", "sale_ibfk_1", "PRIMARY", 7)
    ]


def test_bytes_that_look_like_an_escape_are_stored_as_they_are(writable):
    with writable.connect() as connection:
        rows(connection, "CREATE TABLE files (content BLOB)")
        for content in (rb"\x41", r"\x41"):
            rows(connection, "INSERT INTO files VALUES (%s)", [content])
        assert rows(connection, "SELECT * FROM files WHERE content = %s", [rb"\x41"]) == [(rb"\x41",)] * 2

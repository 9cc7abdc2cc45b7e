"""Real clients get right answers, with the right types."""

import datetime as dt
import json
import os
import pickle
import subprocess
import sys
from decimal import Decimal

import mysql.connector
import pymysql
import pytest
import sqlalchemy as sa
from pymysql.constants import CLIENT, FIELD_TYPE
from servers import HOST, error_of, program, rows, running

import oncedb

VALUES = {
    "true": 1,
    "(-128)::TINYINT": -128,
    "255::UTINYINT": 255,
    "(-32768)::SMALLINT": -32768,
    "4294967295::UINTEGER": 2**32 - 1,
    "-9223372036854775807": 1 - 2**63,
    "18446744073709551615::UBIGINT": 2**64 - 1,
    "170141183460469231731687303715884105727": Decimal(2**127 - 1),
    "-12.50::DECIMAL(9, 2)": Decimal("-12.50"),
    "(-0.125)::DECIMAL(3, 3)": Decimal("-0.125"),
    "1.5::FLOAT": 1.5,
    "0.1::DOUBLE + 0.2": 0.1 + 0.2,
    "1e300": 1e300,
    "TRY_CAST('nan' AS DOUBLE)": None,
    "TRY_CAST('-inf' AS FLOAT)": None,
    "[{'x': TRY_CAST('inf' AS DOUBLE)}, {'x': 1.5}, NULL]": '[{"x":null},{"x":1.5},null]',
    "'Zoë 🦆'": "Zoë 🦆",
    "''": "",
    "repeat('x', 251)": "x" * 251,
    "repeat('y', 70000)": "y" * 70_000,
    "x'00ff27'": b"\x00\xff'",
    "DATE '0001-02-28'": dt.date(1, 2, 28),
    "TIME '01:02:03.04'": dt.timedelta(hours=1, minutes=2, seconds=3.04),
    "TIMESTAMP '1969-12-31 23:59:59.5'": dt.datetime(1969, 12, 31, 23, 59, 59, 500_000),
    "TIMESTAMP '2024-02-29 10:00:00'": dt.datetime(2024, 2, 29, 10),
    "TIMESTAMPTZ '2024-02-29 10:00:00+02'": dt.datetime(2024, 2, 29, 8),
    "INTERVAL 1 MONTH": "1 month",
    "['a', NULL]": '["a",null]',
    "{'n': 1}": '{"n":1}',
    "MAP {'a': TRY_CAST('inf' AS DOUBLE), 'b': 1.5}": '{"a":null,"b":1.5}',
    "[1, 2]::FLOAT[2]": "[1.0,2.0]",
    "NULL": None,
}
EVERY_TYPE = "SELECT {} FROM range(2) t(i) ORDER BY i".format(
    ", ".join(f"CASE WHEN i = 0 THEN {value} END" for value in VALUES)
)
EVERY_VALUE = [tuple(VALUES.values()), (None,) * len(VALUES)]


# The C extension brings its own OpenSSL, and so may only load in a process that has none yet.
THROUGH_THE_EXTENSION = """
import _mysql_connector, mysql.connector, pickle, sys
port, requests = pickle.load(sys.stdin.buffer)
connection = mysql.connector.connect(host="127.0.0.1", port=port, user="root", use_pure=False)
answers = []
for sql, parameters, prepared in requests:
    with connection.cursor(prepared=prepared) as cursor:
        for _ in range(2):
            cursor.execute(sql, parameters)
            found = cursor.fetchall()
        answers.append(found)
pickle.dump(answers, sys.stdout.buffer)
"""


@pytest.fixture
def connector(server):
    with mysql.connector.connect(host=HOST, port=server.mysql_port, user="root", use_pure=True) as connection:
        yield connection


def fetched(connection, sql, parameters=(), *, prepared=True):
    with connection.cursor(prepared=prepared) as cursor:
        cursor.execute(sql, parameters)
        return cursor.fetchall()


def test_every_type_reaches_pymysql(client):
    assert rows(client, EVERY_TYPE) == EVERY_VALUE


@pytest.mark.parametrize("prepared", [False, True])
def test_every_type_reaches_the_connector(connector, prepared):
    assert fetched(connector, EVERY_TYPE, prepared=prepared) == EVERY_VALUE


@pytest.mark.parametrize("prepared", [False, True])
def test_refined_types_reach_the_connector(connector, prepared):
    key, moment = "550e8400-e29b-41d4-a716-446655440000", "'2024-02-29 01:02:03.123456789'"
    sql = f"""SELECT '[1]'::JSON, '{key}'::UUID, 'b'::ENUM('a', 'b'), {moment}::TIMESTAMP_S,
        {moment}::TIMESTAMP_NS, ['b'::ENUM('a', 'b')], concat('b'::ENUM('a', 'b'), '1'::JSON)"""
    seconds = dt.datetime(2024, 2, 29, 1, 2, 3)
    expected = "[1]", key, "b", seconds, seconds.replace(microsecond=123456), '["b"]', "b1"
    assert fetched(connector, sql, prepared=prepared) == [expected]


def test_the_connectors_c_extension(server):
    # For a Decimal at position i the extension writes to its binding 2i, which may lie past its array.
    values = [Decimal("1.25"), "O'Brien", -5, 2.5, dt.datetime(2024, 2, 29, 1, 2, 3, 4), dt.date(2024, 2, 29)]
    requests = [(EVERY_TYPE, (), False), (EVERY_TYPE, (), True), ("SELECT ?, ?, ?, ?, ?, ?", values, True)]
    done = subprocess.run(
        [sys.executable, "-c", THROUGH_THE_EXTENSION],
        input=pickle.dumps((server.mysql_port, requests)),
        capture_output=True,
        timeout=120,
    )
    if b"_mysql_connector" in done.stderr and b"ImportError" in done.stderr:
        pytest.skip("the C extension of mysql-connector-python does not load here")
    assert done.stderr == b""
    signed = tuple(-1 if value == 2**64 - 1 else value for value in EVERY_VALUE[0])  # as it reads any BIGINT
    assert pickle.loads(done.stdout) == [EVERY_VALUE, [signed, EVERY_VALUE[1]], [tuple(values)]]


def test_types_come_from_the_plan_even_without_rows(client):
    cursor = client.cursor()
    cursor.execute("SELECT id, customer, price, day, NULL::DOUBLE FROM sale WHERE false")
    codes = FIELD_TYPE.LONGLONG, FIELD_TYPE.LONG, FIELD_TYPE.NEWDECIMAL, FIELD_TYPE.DATE, FIELD_TYPE.DOUBLE
    assert tuple(column[1] for column in cursor.description) == codes
    assert cursor.description[2][5] == 2


def test_a_date_that_the_protocol_lacks_is_an_error_and_the_connection_lives(client):
    number, message = error_of(client, "SELECT 'infinity'::DATE")
    assert (number, "VARCHAR" in message) == (1264, True)
    assert rows(client, "SELECT 'infinity'::DATE::VARCHAR") == [("infinity",)]


def test_a_select_without_from_goes_to_the_engine(client):
    assert rows(client, 'SELECT 7 / 2, is_tag("refs/tags/v1"), 1 <=> NULL FROM DUAL') == [(3.5, 1, 0)]
    assert error_of(client, "SELECT 9223372036854775807 + 1")[0] == 1264


@pytest.mark.parametrize("name", ["O'Brien", "Zoë", "back\\slash"])
def test_text_stays_text(client, connector, name):
    assert rows(client, "SELECT name FROM customer WHERE name = %s", [name]) == [(name,)]
    assert fetched(connector, "SELECT name FROM customer WHERE name = ?", [name]) == [(name,)]


def test_a_prepared_value_is_never_sql(connector):
    hostile = "x' OR '1' = '1' -- ? \\1 \\' @@version"
    sql = "SELECT ?, '?', (SELECT count(*) FROM customer WHERE name = ?), ? /* ? */"
    assert fetched(connector, sql, [hostile, hostile, 5]) == [(hostile, "?", 0, 5)]


def test_values_of_each_type_are_bound(connector, client):
    moment = dt.datetime(2024, 2, 29, 1, 2, 3, 4)
    values = [None, -5, 2**40, 2.5, Decimal("1.25"), "é", b"\xff\x00'", moment, moment.date()]
    marks = ", ".join(["%s"] * len(values))
    typed = marks.removesuffix("%s, %s") + "%s::TIMESTAMP, %s::DATE"
    assert fetched(connector, f"SELECT {marks}", values) == [tuple(values)]
    assert rows(client, f"SELECT {typed}", values) == [tuple(values)]
    assert fetched(connector, "SELECT %s", [b"\xff\x00'"], prepared=False) == [(b"\xff\x00'",)]


def test_a_statement_is_prepared_once_and_run_often(connector):
    sql = "SELECT id FROM sale WHERE id >= ? ORDER BY id LIMIT ?"
    with connector.cursor(prepared=True) as cursor:
        for first, count in ((3, 1), (998, 5)):
            cursor.execute(sql, [first, count])
            assert cursor.fetchall() == [(id,) for id in range(first, 1000)][:count]
    with pytest.raises(mysql.connector.Error, match="syntax error"):
        fetched(connector, "SELECT ? FROM FROM", [1])


@pytest.mark.parametrize("prepared", [False, True])
def test_a_long_result_is_the_same_as_in_process(connector, shop, prepared):
    sql = (
        "SELECT i, nullif(i % 5, 0), repeat('é', i % 300), DATE(DATE '1960-01-01' + to_hours(i)), c.name "
        "FROM range(3000) t(i) LEFT JOIN customer c ON c.id = i % 4 ORDER BY i"
    )
    with oncedb.connect(shop, read_only=True) as db:
        assert fetched(connector, sql, prepared=prepared) == db.sql(sql).fetchall()


def test_a_row_may_span_packets(client):
    size = 0xFFFFFF - 4  # with its length, exactly one full packet
    assert [len(text) for (text,) in rows(client, f"SELECT repeat('x', {size} + i) FROM range(2) t(i)")] == [
        size,
        size + 1,
    ]


@pytest.mark.parametrize(
    ("sql", "number"),
    [
        ("SELEC 1", 1064),
        ("SELECT 'open", 1064),
        ("SELECT 1; SELECT 2", 1064),
        ("SHOW TABLES LIKE", 1064),
        (" ", 1065),
        ("SELECT * FROM nowhere", 1146),
        ("DESCRIBE nowhere", 1146),
        ("USE nowhere", 1049),
        ("SELECT nothing FROM sale", 1054),
        ("SELECT name::INTEGER FROM customer", 1366),
        ("SELECT @@nothing", 1193),
        ("SELECT @mine", 1235),
        ("SHOW BINARY LOGS", 1235),
        ("SET sql_mode = 'NO_BACKSLASH_ESCAPES'", 1231),
        ("SET time_zone = '+02:00'", 1231),
        ("SET NAMES gbk", 1115),
    ],
)
def test_errors_have_mysqls_numbers(client, sql, number):
    assert error_of(client, sql)[0] == number
    assert rows(client, "SELECT 1") == [(1,)]


def test_several_statements_for_a_client_that_asks(server):
    with server.connect(client_flag=CLIENT.MULTI_STATEMENTS) as connection:
        cursor = connection.cursor()
        cursor.execute("SELECT ';'; USE archive; SELECT * FROM old; SELECT nothing; USE shop")
        assert cursor.fetchall() == ((";",),)
        assert cursor.nextset() and cursor.nextset()
        assert cursor.fetchall() == (("kept",),)
        with pytest.raises(pymysql.Error, match="nothing"):
            cursor.nextset()
        assert rows(connection, "SELECT DATABASE()") == [("archive",)]


def test_what_only_the_server_knows(client):
    cursor = client.cursor()
    cursor.execute("SELECT @@version_comment, @@session.autocommit + 1 AS n, CONNECTION_ID(), '@@x', USER()")
    assert cursor.fetchall() == (("OnceDB", 2, client.thread_id(), "@@x", f"root@{HOST}"),)
    assert [column[0] for column in cursor.description[:3]] == ["@@version_comment", "n", "CONNECTION_ID()"]
    listed = "SELECT t.table_name FROM information_schema.tables t WHERE table_schema = DATABASE() ORDER BY 1"
    assert rows(client, listed) == rows(client, "SHOW TABLES")


def test_what_grafanas_macros_become(client):
    query = """
        SELECT UNIX_TIMESTAMP(`timestamp`) DIV 300 * 300 AS "time", count(*) AS 'n' FROM shop.samples
        WHERE `timestamp` BETWEEN FROM_UNIXTIME(240) AND FROM_UNIXTIME(360) GROUP BY 1 ORDER BY 1
    """
    assert rows(client, query) == [(0, 3), (300, 6)]


def test_show(client):
    assert rows(client, "SHOW DATABASES") == [("archive",), ("shop",)]
    assert rows(client, "SHOW FULL TABLES LIKE 't%'") == [("takings", "VIEW")]
    assert rows(client, "SHOW FULL TABLES FROM archive WHERE Table_type != 'VIEW'") == [("old", "BASE TABLE")]
    assert rows(client, "DESCRIBE customer") == [
        ("id", "int", "NO", "PRI", None, ""),
        ("name", "longtext", "NO", "UNI", None, ""),
        ("city", "longtext", "YES", "", "Cork", ""),
    ]
    assert [row[2:5] for row in rows(client, "SHOW INDEX FROM sale")] == [
        ("PRIMARY", 1, "id"),
        ("sale_day", 1, "day"),
    ]
    assert rows(client, "SHOW VARIABLES LIKE 'max\\_allowed%'") == [("max_allowed_packet", "4194304")]
    assert any("scan sale" in line.lower() for (line,) in rows(client, "EXPLAIN SELECT * FROM sale"))


def test_a_clients_database_and_settings_are_its_own(server, client):
    with server.connect(database="archive") as other:
        rows(other, "SET links = off, @@session.threads = 1")
        assert rows(other, "SELECT note, @@links, @@threads FROM old") == [("kept", 0, 1)]
        assert error_of(client, "SELECT note, @@links, @@threads FROM old")[0] == 1146
        assert rows(client, "SELECT @@links") == [(1,)]
        assert error_of(other, "SET links = on, threads = 1000")[0] == 1227
        assert rows(other, "SELECT @@links") == [(0,)]
    with pytest.raises(pymysql.Error, match="1049"):
        server.connect(database="nowhere")


def test_a_pool_can_reset_a_connection(connector):
    connector.cmd_query("SET links = off")
    assert connector.cmd_reset_connection()
    assert fetched(connector, "SELECT @@links") == [(1,)]


def test_latin1(server):
    with server.connect(charset="latin1") as connection:
        assert rows(connection, "SELECT id, name || '' AS `é` FROM customer WHERE false") == []
        assert rows(connection, "SELECT name, '€', chr(129414) FROM customer WHERE name = 'Zoë'") == [
            ("Zoë", "€", "?")
        ]


@pytest.mark.parametrize("driver", ["pymysql", "mysqlconnector"])
@pytest.mark.filterwarnings("error::sqlalchemy.exc.SAWarning")
def test_sqlalchemy_reflects(server, driver):
    engine = sa.create_engine(f"mysql+{driver}://root@{HOST}:{server.mysql_port}/shop")
    inspector, metadata = sa.inspect(engine), sa.MetaData()
    assert inspector.get_schema_names() == ["archive", "shop"]
    assert inspector.get_view_names() == ["takings"]
    assert inspector.get_table_names("archive") == ["old"]
    assert inspector.has_table("sale") and not inspector.has_table("nowhere")
    assert [(index["name"], index["column_names"]) for index in inspector.get_indexes("sale")] == [
        ("sale_day", ["day"])
    ]
    assert [each["column_names"] for each in inspector.get_unique_constraints("customer")] == [["name"]]
    metadata.reflect(engine, views=True)
    sale, customer, takings = (metadata.tables[name] for name in ("sale", "customer", "takings"))
    assert [str(column.type) for column in sale.columns] == ["BIGINT", "INTEGER", "DECIMAL(9, 2)", "DATE"]
    assert (sale.primary_key.columns.keys(), customer.c.name.nullable) == (["id"], False)
    assert takings.columns.keys() == ["customer", "total"]
    with engine.connect() as connection:  # the join's condition is the reflected foreign key
        query = sa.select(sa.func.sum(sale.c.price)).join(customer).where(customer.c.name == "O'Brien")
        assert connection.scalar(query) == sum(range(0, 1000, 3)) / 4
    engine.dispose()


def mariadb(server, *arguments, input=""):
    command = [program("mariadb"), "--no-defaults", "-h", HOST, "-P", str(server.mysql_port), "-u", "root"]
    environment = {**os.environ, "LC_ALL": "C.UTF-8"}
    return subprocess.run(
        [*command, *arguments],
        input=input,
        env=environment,
        capture_output=True,
        encoding="utf-8",
        timeout=120,
    )


def test_the_mariadb_command(server):
    script = (
        "SHOW DATABASES; SELECT name, city FROM customer WHERE id < 3 ORDER BY id; USE archive; SHOW TABLES;"
    )
    done = mariadb(server, "shop", input=script)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout == (
        "Database\narchive\nshop\nname\tcity\nO'Brien\tCork\nZoë\tNULL\nTables_in_archive\nold\n"
    )
    assert "8.0.29-OnceDB" in mariadb(server, "-e", "status").stdout
    assert "ERROR 1146 (42S02)" in mariadb(server, "-e", "SELECT * FROM nowhere").stderr


def test_git_is_served_in_the_mysql_dialect(shop, tmp_path):
    for name in ("a", "b"):
        (folder := tmp_path / name).mkdir()
        (folder / "x.py").write_text(f"# {name}\nprint(1)\n")
        for command in ("init -q", "add .", "-c user.name=N -c user.email=n@example.com commit -qm first"):
            subprocess.run([program("git"), *command.split()], cwd=folder, check=True)
    query = """
        SELECT repository_id, blob_content, LOC(file_path, blob_content) FROM refs
        NATURAL JOIN commit_files NATURAL JOIN blobs WHERE ref_name = "HEAD" ORDER BY 1
    """
    for database in (None, shop):
        with running(database, git=str(tmp_path)) as server, server.connect() as connection:
            found = rows(connection, query)
            assert [row[:2] for row in found] == [("a", b"# a\nprint(1)\n"), ("b", b"# b\nprint(1)\n")]
            assert json.loads(found[0][2])["Comment"] == 1
            assert rows(connection, "DESCRIBE refs")[1][:2] == ("ref_name", "longtext")
            assert ("commits",) in rows(connection, "SHOW TABLES")
            if database:
                assert rows(connection, "SELECT count(*) FROM sale") == [(1000,)]
                assert server.data("label/job/values") == ["api", "web"]

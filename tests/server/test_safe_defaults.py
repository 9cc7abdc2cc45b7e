"""Who gets in, what they can do, and the limits."""

import asyncio
import signal
import socket
import ssl
import subprocess
from base64 import b64encode
from contextlib import closing
from http.client import HTTPConnection

import mysql.connector
import pymysql
import pytest
from servers import ENDLESS, HOST, error_of, eventually, program, rows, running

import oncedb
from benchmarks.remote_writes import series
from oncedb.server.accounts import read_accounts
from oncedb.server.options import ServerOptions
from surface.commands import COMMAND, ENVIRONMENT, run

ELSEWHERE = "0.0.0.0", "::", "", "192.0.2.1", "db.example", "localhost.example", "127.0.0.1.example"
QUERY = "/api/v1/query?query=1"


@pytest.fixture
def nothing_listens(monkeypatch):
    """So that a fault in a refusal fails the test, and opens no port."""

    def refuse(*arguments, **options):
        raise AssertionError("it went on to listen")

    monkeypatch.setattr(asyncio.BaseEventLoop, "create_server", refuse)
    monkeypatch.delenv("ONCEDB_PASSWORD", raising=False)


@pytest.mark.parametrize("host", ELSEWHERE)
def test_another_address_is_refused_without_a_password(nothing_listens, tmp_path, host):
    status, _, error = run(
        "serve", "--db", tmp_path / "db", "--allow-writes", "--no-password", "--host", host
    )
    assert (status, "without a password" in error) == (1, True)
    assert not (tmp_path / "db").exists()


def test_with_a_password_another_address_is_accepted_and_root_needs_one_too(users):
    assert list(read_accounts(ServerOptions(host="192.0.2.1", password="secret"))) == ["root"]
    assert list(read_accounts(ServerOptions(host="192.0.2.1", users_file=users))) == ["ann", "bob"]


@pytest.mark.parametrize(
    ("arguments", "content", "message"),
    [
        ("--password-file FILE", "\n", "the password is empty"),
        ("--password-file MISSING", "", "cannot read the file"),
        ("--password secret", "", "unrecognized arguments"),
        ("--users FILE", "[ann]\npassword = ''", "needs a password"),
        ("--users FILE", "[ann]\npassword = 'x'\nwrite = true", "can only have"),
        ("--users FILE", "[ann]\npassword = 'x'\nwrites = 'no'", "can only have"),
        ("--users FILE", "[root]\npassword = 'x'", "another name"),
        ("--users FILE", "", "no user"),
        ("--no-password --password-file FILE", "secret", "cannot go with"),
        ("--no-password --users FILE", "[ann]\npassword = 'x'", "cannot go with"),
        ("--users FILE", "ann:", "cannot read the users"),
        ("--users FILE --allow-writes", "[ann]\npassword = 'x'", "cannot connect"),
        ("--tls-cert FILE", "nonsense", "cannot use the certificate"),
        ("--tls-key FILE", "", "needs --tls-cert"),
        ("--mysql 70000", "", "expected a number"),
        ("--set dialect=duckdb", "", "MySQL dialect"),
        ("--rules MISSING", "", "missing"),
        ("--db MISSING", "", "missing"),
        ("--git MISSING", "", "cannot read the folder"),
    ],
)
def test_bad_options_are_clear_errors(nothing_listens, shop, tmp_path, arguments, content, message):
    (tmp_path / "file").write_text(content)
    paths = {"FILE": tmp_path / "file", "MISSING": tmp_path / "missing"}
    status, _, error = run("serve", "--db", shop, *(paths.get(word, word) for word in arguments.split()))
    assert status and message in error


def test_a_port_in_use_is_a_clear_error(server, shop):
    status, _, error = run("serve", "--db", shop, "--mysql", 0, "--http", server.http_port)
    assert (status, "already in use" in error) == (1, True)


def test_the_command_listens_on_loopback_and_stops_on_sigterm(shop, threads):
    command = [*COMMAND, "serve", "--db", shop, "--mysql", "0", "--http", "0"]
    environment = ENVIRONMENT | {"ONCEDB_PASSWORD": "secret"}
    with subprocess.Popen(command, env=environment, stdout=-1, stderr=-1, text=True) as process:
        try:
            (first, port), (second, _) = (process.stdout.readline().rsplit(":", 1) for _ in range(2))
            assert (first, second) == (f"Listening on mysql://{HOST}", f"Listening on http://{HOST}")
            busy, watcher = (
                pymysql.connect(host=HOST, port=int(port), user="root", password="secret") for _ in range(2)
            )
            outcome = threads.submit(error_of, busy, ENDLESS)
            eventually(
                lambda: rows(watcher, "SHOW STATUS LIKE 'Threads_running'") == [("Threads_running", "1")]
            )
            process.send_signal(signal.SIGTERM)
            assert (process.wait(60), process.stderr.read(), outcome.result()[0]) == (0, "", 2013)
        finally:
            process.kill()


def test_the_command_makes_a_password_for_both_ports(shop):
    command = [*COMMAND, "serve", "--db", shop, "--mysql", "0", "--http", "0"]
    environment = {name: value for name, value in ENVIRONMENT.items() if name != "ONCEDB_PASSWORD"}
    with subprocess.Popen(command, env=environment, stdout=-1, text=True) as process:
        try:
            port, http_port, password = (process.stdout.readline().split(":")[-1].strip() for _ in range(3))
            assert len(password) == 32
            with pytest.raises(pymysql.OperationalError, match="1045"):
                pymysql.connect(host=HOST, port=int(port), user="root")
            with pymysql.connect(host=HOST, port=int(port), user="root", password=password) as connection:
                assert rows(connection, "SELECT count(*) FROM sale") == [(1000,)]
            login = {"Authorization": f"Basic {b64encode(f'root:{password}'.encode()).decode()}"}
            for headers, status in (({}, 401), (login, 200)):
                with closing(HTTPConnection(HOST, int(http_port))) as web:
                    web.request("GET", QUERY, headers=headers)
                    assert web.getresponse().status == status
        finally:
            process.kill()


def test_without_a_password_only_root_gets_in(server):
    assert {host for host, _ in server.addresses.values()} == {HOST}
    for user, password in (("anyone", ""), ("anyone", "x"), ("root", "x")):
        with pytest.raises(pymysql.OperationalError, match="1045"):
            server.connect(user, password=password)
    assert server.request(QUERY, headers={"Host": "localhost:9090"})[0] == 200
    assert server.request(QUERY, headers={"Host": "rebound.example"})[0] == 403


def test_passwords(shop, users):
    with running(shop, password="r-secret", users_file=users) as server:
        for user, password in (("root", ""), ("root", "a-secret"), ("ann", ""), ("eve", "a-secret")):
            with pytest.raises(pymysql.OperationalError, match="1045"):
                server.connect(user, password=password)
            assert server.request(QUERY, login=f"{user}:{password}")[0] == 401
        for user, password in (("root", "r-secret"), ("ann", "a-secret")):
            with server.connect(user, password=password) as connection:
                assert rows(connection, "SELECT CURRENT_USER") == [(f"{user}@{HOST}",)]
            assert server.request(QUERY, login=f"{user}:{password}")[0] == 200
        assert (
            server.request(QUERY)[0] == server.request(QUERY, headers={"Authorization": "Basic ?é"})[0] == 401
        )
        assert server.request("/-/ready")[0] == 200

        options = {"host": HOST, "port": server.mysql_port, "use_pure": True}
        connection = mysql.connector.connect(user="ann", password="a-secret", **options)
        connection.cmd_change_user("root", "r-secret")
        assert rows(connection, "SELECT USER()") == [(f"root@{HOST}",)]
        with pytest.raises(mysql.connector.Error, match="1045"):
            connection.cmd_change_user("bob", "wrong")
        assert not connection.is_connected()


def test_tls_is_required_once_there_is_a_certificate(shop, tmp_path):
    certificate, key = str(tmp_path / "certificate.pem"), str(tmp_path / "key.pem")
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost -addext"
    arguments = *request.split(), f"subjectAltName=IP:{HOST}", "-out", certificate, "-keyout", key
    subprocess.run([program("openssl"), *arguments], check=True, capture_output=True)
    context = ssl.create_default_context(cafile=certificate)
    with running(shop, password="secret", tls_certificate=certificate, tls_key=key) as server:
        for _ in range(5):  # the handshake follows its request at once, and must not be lost
            with server.connect(password="secret", ssl=context) as connection:
                assert len(rows(connection, "SELECT repeat('x', 500) FROM sale")) == 1000
        with pytest.raises(pymysql.Error, match="only connections with TLS"):
            server.connect(password="secret")
        with pytest.raises(pymysql.Error, match="CERTIFICATE_VERIFY_FAILED"):
            server.connect(password="secret", ssl=ssl.create_default_context())
        assert server.request(QUERY, login="root:secret", context=context)[0] == 200
        with pytest.raises(OSError):
            server.request(QUERY, login="root:secret")


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


WRITES = (
    "INSERT INTO customer VALUES (9, 'x', 'y')",
    "/* SELECT */ insert INTO archive.old SELECT 'x'",
    "WITH n AS (SELECT 'x') INSERT INTO archive.old FROM n",
    "UPDATE sale SET price = 0",
    "WITH n AS (SELECT 1 AS id) DELETE FROM sale WHERE id IN (FROM n)",
    "TRUNCATE sale",
    "VACUUM",
    "CREATE TABLE t AS SELECT 1",
    "CREATE TEMP TABLE t (a INTEGER)",
    "CREATE VIEW v AS SELECT 1",
    "CREATE SCHEMA s",
    "CREATE INDEX i ON sale (price)",
    "DROP TABLE archive.old",
    "ALTER TABLE sale ADD FOREIGN KEY (id) REFERENCES customer (id) NOT ENFORCED",
)


def test_clients_are_read_only(own_shop):
    before = files_of(own_shop)
    with running(own_shop) as server, server.connect() as connection:
        rows(connection, "SET SESSION TRANSACTION READ WRITE")
        rows(connection, "START TRANSACTION READ WRITE")
        assert {sql: error_of(connection, sql)[0] for sql in WRITES} == dict.fromkeys(WRITES, 1290)
        assert error_of(connection, "EXPLAIN ANALYZE INSERT INTO archive.old VALUES ('x')")[0] == 1235
        assert error_of(connection, "SHOW TABLES WHERE true; DROP TABLE archive.old")[0] == 1064
        rows(connection, "ROLLBACK")
        for _ in range(3):  # which would store a learned link
            rows(connection, "SELECT count(*) FROM sale a JOIN sale b ON a.customer = b.id")
        assert server.write(series({"a": "b"}, (0, 1.0)))[0] == 403
    assert files_of(own_shop) == before


@pytest.mark.slow
def test_a_reader_cannot_advance_a_sequence(own_shop, users):
    with oncedb.connect(own_shop) as db:
        db.sql("CREATE SEQUENCE ids; CREATE TABLE numbered (id INT DEFAULT nextval('ids'), v INT)")
    draw = "SELECT nextval('ids')"
    with running(own_shop, password="r-secret", users_file=users) as server:
        with server.connect("ann", password="a-secret") as reader:
            for sql in (draw, f"EXPLAIN ANALYZE {draw}", "PRAGMA threads = 1", "EXPORT DATABASE 'out'"):
                assert error_of(reader, sql)[0] == 1235
        with server.connect("bob", password="b-secret") as writer:
            rows(writer, "INSERT INTO numbered (v) VALUES (7)")
            assert rows(writer, "SELECT id, v FROM numbered") == [(1, 7)]


def test_only_those_who_may_write_can(own_shop, users):
    with running(own_shop, password="r-secret", users_file=users) as server:
        for user, may in (("root", False), ("ann", False), ("bob", True)):
            password = f"{user[0]}-secret"
            with server.connect(user, password=password) as connection:
                assert rows(connection, WRITES[0]) == 1 if may else error_of(connection, WRITES[0])[0] == 1290
            assert server.write(series({"a": "b"}, (0, 1.0)), login=f"{user}:{password}")[0] == (
                204 if may else 403
            )


@pytest.mark.parametrize(
    "sql",
    [
        "SET enable_external_access = true",
        "SET memory_limit = '1000TB'",
        "SET @@session.threads = 1024",
        "SET git_max_blob_size = '1GB'",
        "SET max_temp_directory_size = '1000TB'",
        "SET temp_directory = 'elsewhere'",
        "SET dialect = 'duckdb'",
        "SET max_execution_time = 999999999",
        "SET max_allowed_packet = 1000000000",
        "SET wait_timeout = 99999999",
        "SET read_only = 0",
        "SET GLOBAL links = false",
    ],
)
def test_a_client_cannot_raise_a_limit(client, sql):
    before = rows(client, "SHOW VARIABLES")
    assert error_of(client, sql)[0] in (1227, 1231)
    rows(client, "RESET enable_external_access")
    assert rows(client, "SHOW VARIABLES") == before
    assert rows(client, "SELECT @@enable_external_access") == [(0,)]


def test_sql_cannot_reach_files(own_shop, tmp_path):
    secret, target = tmp_path / "secret.csv", tmp_path / "out.csv"
    secret.write_text("note\nhidden\n")
    for name in ("served", "private"):
        subprocess.run([program("git"), "init", "-q", tmp_path / name], check=True)
    with oncedb.connect(own_shop) as db:
        db.sql(f"CREATE VIEW peek AS FROM '{secret}'")
    with (
        running(own_shop, allow_writes=True, git=str(tmp_path / "served")) as server,
        server.connect() as client,
    ):
        for sql in (
            f"SELECT * FROM '{secret}'",
            f"SELECT * FROM read_csv('{secret}')",
            f"DESCRIBE SELECT * FROM '{secret}'",
            f"SHOW TABLES WHERE EXISTS (FROM '{secret}')",
            f"CREATE TABLE t AS FROM '{secret}'",
            f"COPY archive.old FROM '{secret}'",
            f"COPY archive.old TO '{target}'",
            "SELECT * FROM peek",
        ):
            assert "enable_external_access is false" in error_of(client, sql)[1]
        assert error_of(client, f"ATTACH '{tmp_path}' AS more (TYPE git)")[0] == 1227
        assert error_of(client, f"LOAD DATA INFILE '{secret}' INTO TABLE archive.old")[0] == 1235
        for path in ("../private", tmp_path / "private"):
            assert "repository" in error_of(client, f"SELECT commit_stats('{path}', 'HEAD')")[1]
    assert not target.exists()


def test_limits_of_size(shop):
    settings = {"memory_limit": "5MB", "max_temp_directory_size": "5MB"}
    with running(shop, {"request_bytes": 1000, "samples": 5}, settings=settings) as server:
        with server.connect() as connection:
            assert (
                "max_temp_directory_size"
                in error_of(connection, "FROM range(2000) a(i), range(2000) b(j)")[1]
            )
            assert rows(connection, f"SELECT length('{'x' * 900}')") == [(900,)]
            assert error_of(connection, f"SELECT '{'x' * 1000}'")[0] == 1153
        assert server.request("/api/v1/query", b"query=1" + b" " * 1000)[0] == 413
        assert server.api("query_range", query="1", start=1, end=5, step=1)[0] == 200
        assert server.api("query_range", query="1", start=0, end=5, step=1)[0] == 422


def test_limits_of_number(shop):
    with running(shop, {"connections": 2, "prepared_statements": 1}) as server:
        first = mysql.connector.connect(host=HOST, port=server.mysql_port, user="root", use_pure=True)
        with first, server.connect():
            with pytest.raises(pymysql.OperationalError, match="1040"):
                server.connect()
            prepared = first.cmd_stmt_prepare(b"SELECT 1")
            with pytest.raises(mysql.connector.Error, match="1461"):
                first.cmd_stmt_prepare(b"SELECT 2")
            first.cmd_stmt_close(prepared["statement_id"])
            first.cmd_stmt_prepare(b"SELECT 2")
        address = server.addresses["http"]
        with socket.create_connection(address), socket.create_connection(address):
            eventually(lambda: server.request(QUERY)[0] == 503)
        eventually(lambda: server.request(QUERY)[0] == 200)


def test_a_statement_has_a_time_limit_that_a_client_can_lower(shop, client, server):
    with running(shop, {"query_time": 0.1}) as hasty, hasty.connect() as connection:
        assert (
            error_of(connection, ENDLESS)[0] == error_of(connection, f"EXPLAIN ANALYZE {ENDLESS}")[0] == 3024
        )
        hasty.wait_until_running(0)
    rows(client, "SET max_execution_time = 50")
    assert error_of(client, ENDLESS) == (3024, "the statement took longer than 0.05 seconds")
    server.wait_until_running(0)


@pytest.mark.parametrize("function", ["levenshtein", "damerau_levenshtein", "jaro_winkler_similarity"])
def test_a_comparison_that_could_not_be_stopped_is_refused(client, duck, function):
    sql = f"SELECT {function}(repeat('abc', {{0}}), repeat('bad', {{0}}))".format
    assert "too long to compare" in error_of(client, sql(1_000_000))[1]
    assert rows(client, sql(1400))[0] == pytest.approx(duck.sql(sql(1400)).fetchall()[0], rel=1e-12)

"""Whatever one connection sends, or fails to send, costs only that connection."""

import random
import socket
import struct

import pymysql
import pytest
from servers import eventually, rows, running

PROTOCOL_41_WITH_DB_AND_PLUGIN = 0x200 | 0x8000 | 0x8 | 0x80000
LOGIN_HEAD = struct.pack("<IIB23x", PROTOCOL_41_WITH_DB_AND_PLUGIN, 1 << 24, 45)
LOGIN = LOGIN_HEAD + b"root\0" + b"\0" + b"shop\0" + b"mysql_native_password\0"
QUERY, PREPARE, EXECUTE, LONG_DATA, PING = b"\x03", b"\x16", b"\x17", b"\x18", b"\x0e"
FIRST_STATEMENT = struct.pack("<I", 1)


class Raw:
    def __init__(self, server, log_in=True):
        self.socket = socket.create_connection(server.addresses["mysql"], timeout=60)
        self._file = self.socket.makefile("rb")
        assert self.read()[0] == 10
        if log_in:
            assert self.ask(LOGIN, 1)[0] == 0

    def send(self, payload, sequence=0):
        self.socket.sendall(struct.pack("<I", len(payload) | sequence << 24) + payload)

    def read(self):
        """None once the server has hung up."""
        try:
            header = self._file.read(4)
        except ConnectionError:
            return None
        return self._file.read(int.from_bytes(header[:3], "little")) if header else None

    def ask(self, payload, sequence=0):
        self.send(payload, sequence)
        return self.read()

    def prepare(self, sql):
        """One that has one parameter."""
        assert [self.ask(PREPARE + sql)[0], self.read()[0], self.read()[0]] == [0, 3, 0xFE]

    def result(self, payload):
        """The one row of a result that has one column."""
        assert self.ask(payload) == b"\x01"
        return [self.read() for _ in range(4)][2]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._file.close()
        self.socket.close()


def number_of(packet):
    assert packet[0] == 0xFF
    return int.from_bytes(packet[1:3], "little")


@pytest.fixture(autouse=True)
def others_are_served(client, caplog):
    yield
    assert rows(client, "SELECT count(*) FROM sale") == [(1000,)]
    assert caplog.get_records("call") == []


def test_a_login_that_is_cut_short_anywhere_is_refused(server):
    for size in range(len(LOGIN_HEAD) + len(b"root\0\0shop\0")):
        with Raw(server, log_in=False) as raw:
            assert (number_of(raw.ask(LOGIN[:size], 1)), raw.read()) == (1835, None)


def test_a_refused_client_cannot_go_on_to_send_queries(server):
    with Raw(server, log_in=False) as raw:
        assert number_of(raw.ask(LOGIN.replace(b"root", b"toor"), 1)) == 1045
        assert raw.read() is None


def test_a_client_that_offers_another_plugin_is_asked_to_switch(server):
    with Raw(server, log_in=False) as raw:
        request = raw.ask(LOGIN.replace(b"mysql_native_password", b"caching_sha2_password"), 1)
        assert request.startswith(b"\xfemysql_native_password\0")
        assert raw.ask(b"", 3)[0] == 0
        assert raw.result(QUERY + b"SELECT 7") == b"\x017"


@pytest.mark.parametrize(
    ("sent", "number"),
    [
        (b"\0\0\0\0", 1835),  # no command
        (b"\x01\0\0\x05" + PING, 1835),  # out of order
        (b"\x03\0\0\0" + EXECUTE + b"\x01\0", 1835),
        (b"\x05\0\0\0\x04sale", 1835),  # a name without its end
        (b"\x05\0\0\0\x11root", 1835),
    ],
)
def test_a_malformed_command_closes_the_connection(server, sent, number):
    with Raw(server) as raw:
        raw.socket.sendall(sent)
        assert (number_of(raw.read()), raw.read()) == (number, None)


def test_a_large_packet_is_refused_before_the_login_without_being_read(server):
    with Raw(server, log_in=False) as raw:
        raw.socket.sendall(b"\xff\xff\xff\x01")
        assert (number_of(raw.read()), raw.read()) == (1153, None)


def test_a_well_formed_mistake_is_only_an_error(server):
    with Raw(server) as raw:
        assert number_of(raw.ask(b"\x63")) == 1047
        assert number_of(raw.ask(EXECUTE + FIRST_STATEMENT + bytes(5))) == 1243
        assert number_of(raw.ask(QUERY + b"SELECT \xff")) == 1064
        raw.prepare(b"SELECT ?")
        no_date = b"\0\x01\x0a\0" + b"\x04\xe8\x07\x02\x1e"
        assert number_of(raw.ask(EXECUTE + FIRST_STATEMENT + bytes(5) + no_date)) == 1210
        assert raw.ask(PING)[0] == 0


def test_long_data_and_types_that_were_sent_earlier(server):
    with Raw(server) as raw:
        raw.prepare(b"SELECT ?")
        for part in (b"O'", b"Brien"):
            raw.send(LONG_DATA + FIRST_STATEMENT + b"\0\0" + part)
        start = EXECUTE + FIRST_STATEMENT + bytes(5)
        assert raw.result(start + b"\0\x01\xfd\0") == b"\0\0\x07O'Brien"
        assert raw.result(start + b"\0\0" + b"\x02ok") == b"\0\0\x02ok"


def test_random_commands(server):
    chance = random.Random(8)
    for _ in range(150):
        with Raw(server) as raw:
            raw.prepare(b"SELECT ?")
            start = chance.choice(
                [bytes([chance.randrange(32)]), EXECUTE + FIRST_STATEMENT + bytes(5) + b"\0\x01"]
            )
            start += bytes([chance.choice([*range(17), 0xF6, 0xFC, 0xFD])])
            raw.send(start + chance.randbytes(chance.randrange(14)))
            raw.send(b"\x01")
            while (packet := raw.read()) is not None:
                assert b"bug in OnceDB" not in packet


def test_random_statements_that_the_server_reads_itself(client):
    chance = random.Random(8)
    words = (
        "@ @@ . , = ( ) 1 - 'a' `` ² NAMES SESSION TRANSACTION FULL TABLES FROM LIKE WHERE sale DUAL QUERY"
    )
    words += " autocommit threads DEFAULT NULL CREATE TABLE COLUMNS information_schema _binary DATABASE READ"
    for _ in range(400):
        first = chance.choice(["SET", "SHOW", "KILL", "USE", "DESC", "RESET", "SELECT", "START", "ROLLBACK"])
        try:
            rows(client, " ".join([first, *chance.choices(words.split(), k=chance.randrange(5))]))
        except pymysql.Error as error:
            assert "bug in OnceDB" not in str(error) and error.args[0] < 2000


@pytest.mark.parametrize(
    "sent", [b"\x16\x03\x01\0\0\r\n\r\n", b"GET / HTTP/9\r\n\r\n", b"GET /" + b"x" * 70_000]
)
def test_what_is_not_http(server, sent):
    with socket.create_connection(server.addresses["http"], timeout=60) as connection:
        connection.sendall(sent)
        assert b" 400 " in connection.recv(100)
    assert server.request("/-/ready")[0] == 200


@pytest.mark.slow
def test_silence_runs_out_of_time(shop):
    with running(shop, {"login_time": 0.3}) as server, Raw(server, log_in=False) as raw:
        assert raw.read() is None
    with running(shop, {"idle_time": 0.3}) as server, Raw(server) as raw:
        assert raw.read() is None
    with running(shop, {"transfer_time": 0.3}) as server:
        with Raw(server) as raw:
            raw.socket.sendall(b"\x09\0\0\0" + QUERY + b"SEL")
            assert raw.read() is None
        with Raw(server) as raw, server.connect() as watcher:  # one that never takes its rows
            assert raw.ask(QUERY + b"SELECT repeat('x', 1000) FROM range(50000)") == b"\x01"
            eventually(lambda: len(rows(watcher, "SHOW PROCESSLIST")) == 1)
        head = b"POST /api/v1/query HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n"
        for sent, answer in ((b"GET /api", b""), (head + b"query", b"HTTP/1.1 408")):
            with socket.create_connection(server.addresses["http"], timeout=60) as connection:
                connection.sendall(sent)
                assert connection.recv(12) == answer

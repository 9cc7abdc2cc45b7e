"""With writes allowed: a client's transaction and temporary tables are its own."""

import datetime as dt
import socket
import threading

import mysql.connector
import pytest
import sqlalchemy as sa
from servers import ENDLESS, HOST, error_of, eventually, rows, running

import oncedb
from benchmarks.remote_writes import series
from oncedb.session import Session

NOTES = "SELECT note FROM archive.old ORDER BY note"
ADD = "INSERT INTO archive.old VALUES (%s)"


def notes(connection):
    return [note for (note,) in rows(connection, NOTES)]


def test_a_write_is_counted_and_seen_by_others(writable, own_shop):
    with writable.connect() as writer, writable.connect() as reader:
        assert notes(reader) == ["kept"]
        assert writer.cursor().executemany(ADD, [["O'Brien"], ["a\\b"]]) == 2
        assert rows(writer, "DELETE FROM archive.old WHERE note = 'kept'") == 1
        assert notes(reader) == ["O'Brien", "a\\b"]
        with oncedb.connect(own_shop) as db:
            db.sql("UPDATE archive.old SET note = 'outside'")
        assert notes(reader) == ["outside"] * 2


def test_broken_constraints_have_mysqls_numbers(writable):
    with writable.connect(autocommit=False) as writer:
        assert error_of(writer, "INSERT INTO customer VALUES (1, 'x', NULL)")[0] == 1062
        assert error_of(writer, "INSERT INTO customer VALUES (9, NULL, NULL)")[0] == 1048
        assert error_of(writer, "INSERT INTO sale VALUES (-1, 9, 0, NULL)")[0] == 1452
        assert error_of(writer, "CREATE TABLE sale (a INTEGER)")[0] == 1050


def test_without_autocommit_a_write_waits_for_its_commit(writable):
    with writable.connect(autocommit=False) as writer, writable.connect(autocommit=False) as reader:
        rows(writer, ADD, ["undone"])
        assert (notes(writer), notes(reader)) == (["kept", "undone"], ["kept"])
        writer.rollback()
        rows(writer, ADD, ["new"])
        writer.commit()
        assert notes(reader) == ["kept", "new"]
        rows(writer, ADD, ["z"])
        writer.autocommit(True)
        assert notes(reader) == ["kept", "new", "z"]


@pytest.mark.parametrize(
    "start",
    [
        "BEGIN",
        "SET autocommit = 0, transaction_isolation = 'REPEATABLE-READ'",
        "SET autocommit = 0, TRANSACTION ISOLATION LEVEL SERIALIZABLE, READ WRITE",
    ],
)
def test_a_transaction_reads_one_snapshot_and_loses_no_update(writable, start):
    with writable.connect() as first, writable.connect() as second:
        rows(first, start)
        assert notes(first) == ["kept"]
        rows(second, ADD, ["new"])
        assert notes(first) == ["kept"]
        assert error_of(first, "DELETE FROM archive.old")[0] == 1213
        first.rollback()
        assert notes(first) == ["kept", "new"]


@pytest.mark.parametrize("autocommit", [False, True])
def test_set_transaction_holds_for_the_next_one_only(writable, autocommit):
    options = {"user": "root", "use_pure": True, "ssl_disabled": True, "autocommit": autocommit}
    with mysql.connector.connect(host=HOST, port=writable.mysql_port, **options) as writer:
        writer.start_transaction(isolation_level="SERIALIZABLE", readonly=True)
        for sql, number in ("DELETE FROM archive.old", 1290), ("SET TRANSACTION READ WRITE", 1568):
            with pytest.raises(mysql.connector.Error) as caught:
                rows(writer, sql)
            assert caught.value.errno == number
        writer.rollback()
        assert rows(writer, "SELECT @@transaction_isolation") == [("READ-COMMITTED",)]
        assert rows(writer, "DELETE FROM archive.old") == 1


def test_a_commit_after_an_error_says_that_nothing_was_committed(writable):
    with writable.connect(autocommit=False) as writer, writable.connect() as other:
        rows(writer, ADD, ["lost"])
        assert error_of(writer, "SELECT name::INTEGER FROM customer")[0] == 1366
        rows(other, ADD, ["other"])  # it need not wait
        assert error_of(writer, "COMMIT")[0] == 1180
        assert notes(writer) == ["kept", "other"]
        rows(writer, "START TRANSACTION READ ONLY")
        assert error_of(writer, "DELETE FROM archive.old")[0] == 1290


def test_writers_take_turns_and_a_vanished_one_is_rolled_back(writable, threads):
    gone, waiting, killed, watcher = (writable.connect(autocommit=n > 0) for n in range(4))
    rows(gone, ADD, ["gone"])
    outcomes = [
        threads.submit(rows, waiting, ADD, ["waited"]),
        threads.submit(error_of, killed, "DELETE FROM archive.old"),
        threads.submit(writable.write, series({"a": "b"}, (0, 1.0))),
    ]
    eventually(lambda: [row[4] for row in rows(watcher, "SHOW PROCESSLIST")][1:3] == ["Query"] * 2)
    rows(watcher, f"KILL QUERY {killed.thread_id()}")
    assert outcomes[1].result()[0] == 1317
    gone._sock.shutdown(socket.SHUT_RDWR)
    assert (outcomes[0].result(), outcomes[2].result()[0], notes(watcher)) == (1, 204, ["kept", "waited"])


def test_a_killed_write_changes_nothing(writable, threads):
    with writable.connect() as writer, writable.connect() as killer:
        outcome = threads.submit(error_of, writer, f"INSERT INTO archive.old {ENDLESS}")
        eventually(lambda: rows(killer, "SHOW PROCESSLIST")[0][6] == "running")
        rows(killer, f"KILL QUERY {writer.thread_id()}")
        assert outcome.result()[0] == 1317
        assert (rows(writer, ADD, ["new"]), notes(killer)) == (1, ["kept", "new"])


@pytest.mark.parametrize("how", ["kill", "time limit"])
def test_a_write_that_is_stopped_while_it_is_parsed_never_runs(writable, threads, monkeypatch, how):
    parsing, stopped, parse = threading.Event(), threading.Event(), Session.parse

    def slowly(session, text):
        if text.startswith("DELETE"):
            parsing.set()
            assert stopped.wait(60)
        return parse(session, text)

    monkeypatch.setattr(Session, "parse", slowly)
    monkeypatch.setattr(Session, "interrupt", lambda _: stopped.set())
    with writable.connect() as writer, writable.connect() as other:
        if how == "time limit":
            rows(writer, "SET max_execution_time = 200")
        outcome = threads.submit(error_of, writer, "DELETE FROM archive.old")
        if how == "kill":
            assert parsing.wait(60)
            rows(other, f"KILL QUERY {writer.thread_id()}")
        assert (outcome.result()[0], notes(other)) == (1317 if how == "kill" else 3024, ["kept"])


def test_a_negative_value_after_a_minus_starts_no_comment(writable):
    with writable.connect() as writer:
        assert rows(writer, "UPDATE sale SET price = price-%s WHERE id = %s", [-5, 4]) == 1
        assert rows(writer, "SELECT price FROM sale WHERE id = 4") == [(6,)]


def test_an_idle_transaction_does_not_hold_writers_up_for_ever(own_shop):
    with running(own_shop, {"idle_transaction_time": 0.2}, allow_writes=True) as server:
        idle, other = server.connect(autocommit=False), server.connect()
        rows(idle, ADD, ["idle"])
        rows(other, ADD, ["new"])
        assert error_of(idle, "COMMIT")[0] in (2006, 2013)
        assert notes(other) == ["kept", "new"]


def test_temporary_tables_are_a_clients_own(writable):
    with writable.connect(autocommit=False) as owner, writable.connect() as other:
        rows(owner, "CREATE TEMPORARY TABLE sale (n INTEGER)")
        rows(owner, "INSERT INTO sale VALUES (1)")
        rows(other, ADD, ["new"])  # it need not wait
        assert [rows(each, "SELECT count(*) FROM sale") for each in (owner, other)] == [[(1,)], [(1000,)]]
        assert rows(owner, "DESCRIBE sale")[0][0] == "n"


def test_sqlalchemy_creates_fills_and_reads_a_table(writable):
    engine, metadata = sa.create_engine(f"mysql+pymysql://root@{HOST}:{writable.mysql_port}"), sa.MetaData()
    kinds = {"text": sa.String(20), "at": sa.DateTime, "flag": sa.Boolean, "data": sa.LargeBinary}
    key = sa.Column("id", sa.Integer, primary_key=True, autoincrement=False)
    table = sa.Table("made", metadata, key, *(sa.Column(name, kind) for name, kind in kinds.items()))
    row = 1, "it's", dt.datetime(2024, 1, 2, 3, 4, 5), True, b"\xff\0"
    metadata.create_all(engine)
    with engine.begin() as connection:
        connection.execute(table.insert().values(row))
    with engine.connect() as connection:
        assert connection.execute(table.select()).all() == [row]
    engine.dispose()

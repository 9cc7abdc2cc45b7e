"""What a commit, a connection and a query touch does not grow with the other tables."""

import os
import shutil
import subprocess
import sys
from unittest.mock import patch

import pytest
from small_database import excess, problems

import oncedb
from oncedb.columns.mapping import mapping_count
from oncedb.storage import Database
from oncedb.storage.catalog import json_form
from oncedb.storage.media import disk_file

pytestmark = pytest.mark.usefixtures("quick_syncs")

TABLES = 120


@pytest.fixture
def path(tmp_path):
    with oncedb.connect(tmp_path / "made") as db:
        creations = (f"CREATE TABLE t{n} AS SELECT {n} AS n, 'x' AS s" for n in range(TABLES))
        db.sql(f"BEGIN; {'; '.join(creations)}; COMMIT")
    return (tmp_path / "made").rename(tmp_path / "db")  # so that nothing of it is open


def elsewhere(path, sql):
    """That process ends without a word."""
    script = "import os, sys, oncedb; (db := oncedb.connect(sys.argv[1])).sql(sys.argv[2]); os._exit(0)"
    subprocess.run([sys.executable, "-c", script, path, sql], check=True)


def test_only_the_tables_that_are_named_are_read_and_written(path):
    length = Database(path, read_only=True).snapshot().manifest.catalog.length
    with (
        patch.object(json_form, "decode_table", wraps=json_form.decode_table) as decode,
        patch.object(os, "listdir", wraps=os.listdir) as listdir,
        oncedb.connect(path) as db,
    ):
        db.sql("INSERT INTO t7 VALUES (1, 'x')")
        assert Database(path).snapshot().manifest.catalog.length - length < 5000
        db.sql("CREATE INDEX i ON t7 (n); CREATE TABLE u AS FROM t7; DROP TABLE t8; DROP INDEX i")
        assert len(db.sql("SHOW TABLES")) == TABLES and len(db.sql("FROM u")) == 2
        with pytest.raises(oncedb.CatalogError, match="Did you mean"):
            db.sql("FROM t1000")
    assert {call.args[0]["name"] for call in decode.call_args_list} == {"t7", "t8"}
    assert str(path) not in [call.args[0] for call in listdir.call_args_list]


def test_tables_keep_their_order_and_the_catalog_its_size(path, monkeypatch):
    monkeypatch.setattr("oncedb.storage.catalog.stored._LEAST_WASTE", 0)
    reader, db = oncedb.connect(path, read_only=True), oncedb.connect(path)
    reader.sql("BEGIN; FROM t0")
    db.sql("ALTER TABLE t1 RENAME TO Renamed")
    [first], size = path.glob("*.catalog"), Database(path).snapshot().manifest.catalog.length
    for _ in range(80):
        db.sql("INSERT INTO t5 VALUES (1, 'x')")
        assert sum(file.stat().st_size for file in path.glob("*.catalog")) < 2.5 * size + 40_000
    assert not first.exists() and reader.sql("FROM t5, t99").fetchall() == [(5, "x", 99, "x")]
    assert [table.name for table in Database(path).snapshot().tables[:3]] == ["t0", "Renamed", "t2"]


def test_a_transaction_reads_what_another_process_drops_and_holds_up_nothing_newer(path):
    reader = oncedb.connect(path)
    reader.sql("BEGIN; FROM t0")
    files = len(list(path.glob("*.col")))
    elsewhere(path, "DROP TABLE t1; " + "CREATE OR REPLACE TABLE t2 AS SELECT -2 AS n, 'y' AS s;" * 5)
    assert len(list(path.glob("*.col"))) == files + 4
    assert reader.sql("FROM t1, t2").fetchall() == [(1, "x", 2, "x")] and not problems(path)
    reader.sql("COMMIT; CREATE SCHEMA later")
    assert len(list(path.glob("*.col"))) == files - 4 and not excess(path)


def test_a_list_of_retired_files_is_void_once_an_older_state_is_copied_back(path, tmp_path):
    saved, reader = shutil.copytree(path, tmp_path / "saved"), Database(path)
    elsewhere(path, "DROP TABLE t1")
    assert (path / "oncedb.retired").exists()
    shutil.copytree(saved, path, dirs_exist_ok=True)
    with reader.begin() as transaction:
        transaction.set_schemas(["later"])
    assert oncedb.connect(path).sql("FROM t1").fetchall() == [(1, "x")] and not excess(path)


def test_without_leases_a_snapshot_maps_its_files_at_once(path, monkeypatch):
    monkeypatch.setattr("oncedb.storage.media.leases.Lease.cover", lambda *_: False)
    reader = oncedb.connect(path)
    reader.sql("INSERT INTO t1 VALUES (0, 'x'); BEGIN; FROM t0")
    elsewhere(path, "DROP TABLE t1; VACUUM; DELETE FROM t2; VACUUM")
    assert not excess(path) and reader.sql("SELECT t1.n, t2.n FROM t1, t2").fetchall() == [(1, 2), (0, 2)]


def test_a_killed_writer_is_cleared_up_after(path):
    elsewhere(path, "BEGIN; CREATE TABLE u AS FROM t1")
    assert excess(path)
    oncedb.connect(path)
    assert not excess(path)


def test_tables_are_unmapped_to_make_room_and_the_limit_is_an_error(path, monkeypatch):
    db = oncedb.connect(path)
    start = mapping_count()
    monkeypatch.setattr(disk_file, "MANY_MAPPINGS", start + 30)
    monkeypatch.setattr(disk_file, "MOST_MAPPINGS", start + 150)
    assert [db.sql(f"FROM t{n}").fetchone() for n in range(TABLES)] == [(n, "x") for n in range(TABLES)]
    assert not problems(path)
    monkeypatch.setattr(disk_file, "MOST_MAPPINGS", 0)
    with pytest.raises(oncedb.FileError, match="cannot read more than"):
        db.sql("FROM t3, t4")
    monkeypatch.undo()
    assert db.sql("FROM t3").fetchall() == [(3, "x")]


def test_more_files_than_can_be_mapped_are_dropped_once_no_snapshot_has_them(path, monkeypatch):
    monkeypatch.setattr(disk_file, "MANY_MAPPINGS", 0)
    reader, db = oncedb.connect(path), oncedb.connect(path)
    reader.sql("BEGIN; FROM t0")
    db.sql("DROP TABLE t1; INSERT INTO t2 VALUES (1, 'x'); DROP TABLE t2")
    assert reader.sql("FROM t1, t2").fetchall() == [(1, "x", 2, "x")]
    monkeypatch.undo()
    db.sql("CREATE SCHEMA later")
    assert not excess(path)


def test_the_number_of_tables_has_a_limit(path, monkeypatch):
    monkeypatch.setattr("oncedb.storage.transaction.MOST_NAMES", TABLES)
    with pytest.raises(oncedb.CatalogError, match=f"more than {TABLES} tables and views"):
        oncedb.connect(path).sql("CREATE VIEW v AS SELECT 1")

"""A database on disk: other processes, failures and damage."""

import itertools
import os
import subprocess
import sys

import forgery
import numpy as np
import pyarrow as pa
import pytest

from oncedb.columns.arrow import to_arrow
from oncedb.columns.tables import Field
from oncedb.datatypes import types
from oncedb.errors import FileError, InvalidInputError
from oncedb.storage import Database, TableSchema

ROWS = pa.record_batch(
    {"n": [3, None, 1] * 100, "code": ["a", "b", None] * 100, "text": [f"row {i}" for i in range(300)]}
)
SCHEMA = TableSchema((Field("n", types.BIGINT), Field("code", types.VARCHAR), Field("text", types.VARCHAR)))


@pytest.fixture
def path(tmp_path):
    with Database(tmp_path / "db").begin() as transaction:
        transaction.create_table("t", SCHEMA)
        transaction.append("t", [ROWS])
    return tmp_path / "db"


def contents(snapshot):
    table = snapshot.table("t")
    return pa.record_batch({field.name: to_arrow(table.vector(i)) for i, field in enumerate(table.fields)})


def sizes(path):
    return {file.name: file.stat().st_size for file in path.iterdir() if file.suffix != ".catalog"}


def in_another_process(path, code):
    script = f"import os, sys; from oncedb.storage import *; t = Database(sys.argv[1]).begin(); {code}"
    subprocess.run([sys.executable, "-c", script, path], check=True)


def test_a_snapshot_survives_a_drop_by_another_process(path):
    db = Database(path, read_only=True)
    before = db.snapshot()
    in_another_process(path, "t.drop_table('t'); t.commit()")
    assert db.snapshot().find("t") is None
    in_another_process(path, "t.rollback()")
    assert not list(path.glob("*.col")) and contents(before) == ROWS


def test_a_killed_writer_leaves_the_last_commit_and_its_files_are_cleared(path):
    before = sizes(path)
    append = "t.append('u', [pa.record_batch({'a': [1], 'b': ['x'], 'c': ['y']})])"
    create = "t.create_table('u', t.snapshot().table('t').schema)"
    in_another_process(path, f"import pyarrow as pa; {create}; {append}; os._exit(0)")
    assert sizes(path) != before
    db = Database(path)
    db.begin(timeout=0).rollback()
    assert sizes(path) == before and contents(db.snapshot()) == ROWS


@pytest.mark.parametrize("call", ["pwrite", "fsync"])
def test_a_commit_is_whole_or_absent_wherever_it_fails(path, monkeypatch, call):
    real = getattr(os, call)
    for failing in itertools.count():
        before, files, calls = contents(Database(path).snapshot()), sizes(path), itertools.count()

        def full_disk(*args, calls=calls, failing=failing):
            if next(calls) == failing:
                raise OSError(28, "No space left on device")
            return real(*args)

        with monkeypatch.context() as patch:
            patch.setattr(os, call, full_disk)
            try:
                with Database(path).begin(timeout=0) as transaction:
                    transaction.append("t", [ROWS])
                break
            except FileError as error:
                assert "No space left" in str(error)
        after = contents(Database(path).snapshot())
        assert (after == before and sizes(path) == files) or after == pa.concat_batches([before, ROWS])
    assert failing > 0 and contents(Database(path).snapshot()) == pa.concat_batches([before, ROWS])


@pytest.mark.parametrize("damage", ["flip", "cut", "remove"])
def test_damage_to_any_file_is_an_error_that_names_it(path, damage):
    for file in [*path.glob("*.col"), path / "oncedb.manifest"]:
        original = file.read_bytes()
        file.unlink()
        if damage != "remove":
            file.write_bytes(original[:-1] if damage == "cut" else bytes([original[0] ^ 1]) + original[1:])
        with pytest.raises(FileError, match=file.name):
            contents(Database(path).snapshot())
        file.write_bytes(original)
    assert contents(Database(path).snapshot()) == ROWS


@pytest.mark.parametrize("position", [300_000, 799_999])
def test_an_append_never_vouches_for_earlier_damage(tmp_path, position):
    batch = pa.record_batch({"x": np.zeros(100_000)})
    with Database(tmp_path).begin() as transaction:
        transaction.create_table("t", TableSchema((Field("x", types.DOUBLE),)))
        transaction.append("t", [batch])
    [file] = tmp_path.glob("*.col")
    with file.open("r+b") as stream:
        stream.seek(position)
        stream.write(b"\1")
    with pytest.raises(FileError, match="checksum"):
        with Database(tmp_path).begin() as transaction:
            transaction.append("t", [batch])
        contents(Database(tmp_path).snapshot())


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda c: c[0].update(bounds=[1, 2]), "out of bounds"),
        (lambda c: c[0].update(ascending=True), "false order"),
        (lambda c: c[0].update(width=2), "do not fit"),
        (lambda c: c[1].update(bounds=[0, 0]), "out of bounds"),
        (lambda c: c[1].update(bounds=[0, 2]), "do not fit"),
        (lambda c: c[2]["parts"].pop("bytes"), "bad offsets"),
        (lambda c: c[0]["parts"].update(valid=c[1]["parts"].pop("valid")), "NULL holds a value"),
        (lambda c: c[0]["parts"]["values"].update(file="../outside.col"), "not the name of a column file"),
        (lambda c: c[0].pop("type"), "damaged"),
    ],
)
def test_a_manifest_is_not_believed_for_its_checksum(path, edit, message):
    with forgery.manifest(path) as raw:
        edit(raw["tables"][0]["columns"])
    with pytest.raises(FileError, match=message):
        contents(Database(path).snapshot())


def test_a_symbolic_link_is_not_followed(path, tmp_path):
    file = next(path.glob("*.col"))
    file.rename(tmp_path / "outside")
    file.symlink_to(tmp_path / "outside")
    with pytest.raises(FileError, match=file.name):
        contents(Database(path).snapshot())


def test_a_newer_format_is_refused_by_name(path):
    (path / "oncedb.manifest").write_bytes(b"oncedb 7 anything\n")
    with pytest.raises(FileError, match="format version 7"):
        Database(path)


def test_other_folders_are_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(FileError, match="not a OnceDB database"):
        Database(tmp_path)
    with pytest.raises(FileError, match=r'notes\.txt" is a file, but a OnceDB database is a folder'):
        Database(tmp_path / "notes.txt")
    with pytest.raises(FileError, match="no database"):
        Database(tmp_path / "absent", read_only=True)
    assert sizes(tmp_path) == {"notes.txt": 4}


def test_a_reader_cannot_write_and_holds_one_descriptor(path):
    before = len(os.listdir("/dev/fd"))
    db = Database(path, read_only=True)
    assert contents(db.snapshot()) == ROWS and len(os.listdir("/dev/fd")) <= before + 1
    with pytest.raises(InvalidInputError, match="read-only"):
        db.begin()

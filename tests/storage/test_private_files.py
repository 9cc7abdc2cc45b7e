"""Who may read what is written, copies made of hard links, and syncs."""

import fcntl
import os
import shutil
import stat

import pytest

import oncedb
from oncedb import file_system

JOIN = "SELECT sum(p.n) FROM c JOIN p USING (id)"
CHANGES = f"""
    INSERT INTO c VALUES (1, 1000000); UPDATE p SET n = n + 1; DELETE FROM c WHERE n = 3; VACUUM;
    CREATE INDEX i ON c (n); CREATE TABLE u AS SELECT 'x'; {JOIN}; {JOIN}; {JOIN}
"""
PARTITIONED = "COPY (SELECT i AS k, i FROM range({}) r(i)) TO '{}' (FORMAT csv, PARTITION_BY k, {})"


@pytest.fixture(autouse=True)
def usual_umask():
    earlier = os.umask(0o022)
    yield
    os.umask(earlier)


@pytest.fixture
def path(tmp_path):
    with oncedb.connect(tmp_path / "db") as db:
        db.sql("CREATE TABLE p AS SELECT i AS id, i AS n FROM range(9) r(i); CREATE TABLE c AS FROM p")
    return tmp_path / "db"


def modes(paths):
    return {(path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in paths}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(("file", "folder"), [(0o600, 0o700), (0o640, 0o750), (0o664, 0o775)])
def test_new_files_of_a_database_are_like_the_old(path, tmp_path, file, folder):
    for each in path.iterdir():
        each.chmod(file)
    shutil.copytree(path, tmp_path / "backup", copy_function=os.link)
    with oncedb.connect(path) as db:
        db.sql(CHANGES)
    assert list((path / "links").iterdir())
    assert modes(path.rglob("*")) == {(False, file), (True, folder)}


def test_what_is_made_from_a_private_column_is_private(path):
    for each in path.glob("*.col"):
        each.chmod(0o600)
    with oncedb.connect(path) as db:
        db.sql(CHANGES)
    assert modes([*path.glob("*.col"), *path.glob("links/*")]) == {(False, 0o600)}


def test_a_private_column_counts_among_many_files_after_a_copy_of_it_has_gone(path, monkeypatch):
    monkeypatch.setattr("oncedb.storage.media.folder._COMPARED_FILES", 0)
    for each in path.glob("*.col"):
        each.chmod(0o600)
    with oncedb.connect(path) as db:
        for statement in ("CREATE TABLE u AS FROM p", "FROM u", "DROP TABLE u", "CREATE TABLE u AS FROM p"):
            db.sql(statement)
    assert modes(path.glob("*.col")) == {(False, 0o600)}


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_the_owner_and_the_group_stay(path, tmp_path):
    (out := tmp_path / "out.csv").touch()
    for each in (out, *path.iterdir()):
        os.chown(each, 1234, 5678)
    with oncedb.connect(path) as db:
        db.sql(f"{CHANGES}; COPY p TO '{out}'")
    assert {(each.stat().st_uid, each.stat().st_gid) for each in (out, *path.rglob("*"))} == {(1234, 5678)}


@pytest.mark.parametrize("mode", ["OVERWRITE", "OVERWRITE_OR_IGNORE", "APPEND"])
def test_what_copy_replaces_stays_private_even_while_it_is_written(tmp_path, mode):
    db, file, folder, drafts = oncedb.connect(), tmp_path / "out.csv", tmp_path / "parts", set()
    db.sql(f"COPY (SELECT 1) TO '{file}'; {PARTITIONED.format(2, folder, mode)}")
    for each in tmp_path.rglob("*"):
        each.chmod(0o700 if each.is_dir() else 0o600)
    db.create_function("look", lambda: drafts.update(modes(tmp_path.glob(".*"))), [], int, side_effects=True)
    db.sql(f"COPY (SELECT look()) TO '{file}'")
    db.sql(PARTITIONED.replace(", i FROM", ", look() FROM").format(3, folder, mode))
    assert (folder / "k=2").is_dir()
    assert modes(tmp_path.rglob("*")) == drafts == {(False, 0o600), (True, 0o700)}


@pytest.mark.parametrize("first", ["original", "backup", "original, while it is copied"])
def test_a_copy_made_of_hard_links_is_another_database(path, tmp_path, first):
    original = oncedb.connect(path, lock_timeout=0)
    original.sql(f"{JOIN}; {JOIN}; {JOIN}")
    if "while" in first:
        original.sql("BEGIN; INSERT INTO p VALUES (100, 100)")
    copy = shutil.copytree(path, tmp_path / "backup", copy_function=os.link)
    both = [(path, original), (copy, oncedb.connect(copy, lock_timeout=0))]
    (_, one), (other_path, other) = both[::-1] if first == "backup" else both
    before = contents(other_path)
    one.sql("BEGIN; INSERT INTO p VALUES (100, 100)" if "while" not in first else "SELECT 1")
    assert contents(other_path) == before
    other.sql("INSERT INTO p VALUES (50, 50)")
    before = contents(other_path)
    one.sql(f"COMMIT; {CHANGES}")
    assert contents(other_path) == before
    assert [db.sql("SELECT count(*), max(id) FROM p").fetchone() for db in (one, other)] == [
        (10, 100),
        (10, 50),
    ]


def test_a_copy_lets_no_second_writer_into_the_original(path, tmp_path):
    with oncedb.connect(path) as db, oncedb.connect(path, lock_timeout=0) as other:
        db.sql("BEGIN; DELETE FROM p")
        shutil.copytree(path, tmp_path / "backup", copy_function=os.link)
        with pytest.raises(oncedb.FileError, match="locked"):
            other.sql("DELETE FROM c")


def test_every_sync_is_a_full_one_where_the_system_has_that(path, tmp_path, monkeypatch):
    synced, out, parts = [], tmp_path / "out.csv", tmp_path / "parts"

    def full_sync(descriptor, command, *arguments, other=fcntl.fcntl):
        if command != 51:
            return other(descriptor, command, *arguments)
        synced.append((os.fstat(descriptor).st_ino, out.exists(), parts.exists()))

    with oncedb.connect(path) as db:
        monkeypatch.setattr(file_system, "_FULL_SYNC", 51)
        monkeypatch.setattr(fcntl, "fcntl", full_sync)
        monkeypatch.delattr(os, "fsync")
        db.sql(f"DELETE FROM p WHERE n = 1; COPY c TO '{out}'; {PARTITIONED.format(2, parts, 'APPEND')}")
    inodes = {inode for inode, *_ in synced}
    assert {each.stat().st_ino for each in (path, path / "oncedb.manifest", out, *parts.rglob("*"))} <= inodes
    after_renames = {(tmp_path.stat().st_ino, True, False), (tmp_path.stat().st_ino, True, True)}
    assert after_renames <= set(synced)

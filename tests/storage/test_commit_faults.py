"""A fault at every write, sync and rename of each kind of commit: it is whole or absent."""

import itertools
import os
from contextlib import suppress

import numpy as np
import pytest
from faulty_disk import Recorder, distinct, failing, no_room, restore
from old_formats import unpack
from small_database import (
    COMMITS,
    FEW_PARENTS,
    JOIN,
    answers,
    commit,
    contents,
    copy,
    excess,
    problems,
    spelled_out,
)

import oncedb
from oncedb import file_system
from oncedb.columns.vectors import Flat
from oncedb.datatypes.types import INTEGER
from oncedb.session.opening import open_database
from oncedb.storage import Database

pytestmark = pytest.mark.usefixtures("quick_syncs")

QUICK = ("replace table",)
KINDS = [kind if kind in QUICK else pytest.param(kind, marks=pytest.mark.slow) for kind in COMMITS]


def check_crashes(path, kind):
    before = contents(Database(path))
    with oncedb.connect(path) as db, Recorder(path).recording() as recorder:
        commit(db, kind)
    after = contents(Database(path))
    assert after != before

    seen = set()
    for images, allowed in (recorder.images, [before, after]), (recorder.final_images, [after]):
        for how, image in distinct(images):
            crashed = restore(image, path.with_name("crashed"))
            found = contents(Database(crashed))
            assert found in allowed, how
            assert not excess(crashed), how
            if (case := (found == after, how.startswith("a kill"))) not in seen:
                seen.add(case)
                assert all(problem.subject == "link cache" for problem in problems(crashed)), how
                with oncedb.connect(crashed, lock_timeout=0) as db:
                    if found == before:
                        commit(db, kind)
                assert contents(Database(crashed)) == after and not list(crashed.glob("links/*.new")), how
    assert {whole for whole, _ in seen} == {False, True}


@pytest.mark.parametrize("kind", KINDS)
def test_a_crash_leaves_the_last_commit_or_the_next(small, kind):
    check_crashes(small, kind)


@pytest.mark.slow
@pytest.mark.parametrize("skipped", ["columns", "catalog", "folder", "manifest"])
def test_the_crashes_would_show_a_missing_sync(small, monkeypatch, skipped):
    class Careless:
        def __getattr__(self, name):
            return getattr(os, name)

        def fsync(self, descriptor):
            status = os.fstat(descriptor)
            kinds = {small: "folder", small / "oncedb.manifest": "manifest"}
            kinds |= dict.fromkeys(small.glob("*.catalog"), "catalog")
            what = next(
                (kind for path, kind in kinds.items() if os.path.samestat(status, path.stat())), "columns"
            )
            if what != skipped:
                os.fsync(descriptor)

    monkeypatch.setattr(file_system, "os", Careless())
    with pytest.raises((AssertionError, oncedb.FileError)):
        check_crashes(small, "replace table")


@pytest.mark.parametrize("kind", KINDS)
def test_a_connection_outlives_a_full_disk(pristine, small, kind):
    check_failures(pristine, small, kind, full=True)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["insert", "replace table", "transaction"])
def test_a_connection_outlives_an_error_of_any_one_call(pristine, small, kind):
    check_failures(pristine, small, kind, full=False)


def check_failures(pristine, small, kind, full):
    before = contents(Database(small))
    with oncedb.connect(small) as db:
        commit(db, kind)
    after = contents(Database(small))

    db, refused = oncedb.connect(copy(pristine, small), lock_timeout=0), 0
    for number in itertools.count():
        with failing(number, full=full) as failed:
            try:
                commit(db, kind)
                error = None
            except oncedb.FileError as raised:
                error = raised
        found = contents(Database(small, read_only=True))
        if error and "has been made" not in str(error):  # and the same connection tries again
            assert str(small) in str(error) and ("No space left" in str(error)) == full
            assert found == before and not excess(small), (number, failed)
            refused += 1
            continue
        assert found == after, (number, failed)
        db.sql("CREATE SCHEMA later")
        assert not excess(small), (number, failed)
        if not failed:
            break
        db = oncedb.connect(copy(pristine, small), lock_timeout=0)
    assert refused >= 3


@pytest.fixture
def half_compacted(small, small_thresholds):
    """It needs two more steps. Returns the rows of the table."""
    with (database := Database(small)).begin() as transaction:
        transaction.delete("child", np.arange(0, 3000, 3))
    with database.begin() as transaction:
        transaction.compact("child")
    with database.begin() as transaction:
        transaction.update("child", np.array([1, 2]), {2: Flat(INTEGER, np.array([70, 80]))})
        transaction.delete("child", np.array([4]))
    return children(small)


def children(path):
    with oncedb.connect(path, read_only=True, links=False) as db:
        return db.sql("SELECT rowid, * FROM child").fetchall()


def compact(path):
    database = Database(path)
    while database.snapshot().manifest.wasteful_table():
        with database.begin(0) as transaction:
            transaction.compact("child")


@pytest.mark.slow
def test_a_crash_in_any_step_of_compaction_changes_no_row(small, half_compacted):
    with Recorder(small).recording() as recorder:
        compact(small)
    for how, image in distinct(recorder.images + recorder.final_images):
        crashed = restore(image, small.with_name("crashed"))
        assert children(crashed) == half_compacted, how
        compact(crashed)
        assert children(crashed) == half_compacted and not excess(crashed), how


@pytest.mark.slow
@pytest.mark.parametrize("full", [False, True])
def test_a_failure_in_any_step_of_compaction_changes_no_row(small, half_compacted, full):
    for number in itertools.count():
        path = copy(small, small.with_name("failing"))
        with failing(number, full=full) as failed, suppress(oncedb.FileError):
            compact(path)
        assert children(path) == half_compacted, number
        compact(path)
        assert children(path) == half_compacted and not excess(path), number
        if not failed:
            break
    assert number > 20


@pytest.fixture(params=[1, 2])
def old(request, tmp_path):
    """A database that an earlier release wrote."""
    return unpack(request.param, tmp_path / "old")


def migrate(path):
    with oncedb.connect(path, lock_timeout=0) as db:
        db.sql("INSERT INTO shop.sale VALUES ('r1', 7)")


def everything(path):
    return spelled_out(path), len(oncedb.connect(path, read_only=True).sql("FROM shop.sale"))


@pytest.mark.slow
def test_a_crash_in_the_first_commit_leaves_an_old_format_whole(old):
    before = everything(old)
    with Recorder(old).recording() as recorder:
        migrate(old)
    after, formats = everything(old), set()
    for images, allowed in (recorder.images, [before, after]), (recorder.final_images, [after]):
        for how, image in distinct(images):
            found = everything(crashed := restore(image, old.with_name("crashed")))
            assert found in allowed, how
            formats.add((found == after, image["oncedb.manifest"].startswith(b"oncedb 3 ")))
            open_database(crashed)
            assert not excess(crashed), how
    assert formats == {(False, False), (True, True)}


@pytest.mark.slow
@pytest.mark.parametrize("full", [False, True])
def test_a_failure_in_the_first_commit_leaves_an_old_format_whole(old, full):
    before, manifest = everything(old), (old / "oncedb.manifest").read_bytes()
    for number in itertools.count():
        path, error = copy(old, old.with_name("failing")), None
        with failing(number, full=full) as failed:
            try:
                migrate(path)
            except oncedb.FileError as raised:
                error = raised
        if error and "has been made" not in str(error):
            assert everything(path) == before and (path / "oncedb.manifest").read_bytes() == manifest, number
            migrate(path)
        assert everything(path)[1] == before[1] + 1, number
        if not failed:
            break
    assert number > 8 and not problems(path) and not excess(path)


@pytest.mark.parametrize("statement", ["DROP TABLE child", "TRUNCATE shop.sale", "DROP SCHEMA shop CASCADE"])
def test_sql_can_free_a_full_disk(small, statement):
    db, before = oncedb.connect(small), len(list(small.glob("*.col")))
    with no_room():
        with pytest.raises(oncedb.FileError, match="No space left"):
            for number in range(1000):  # these need only room in the catalog, and leave enough of it
                db.sql(f"CREATE VIEW v{number} AS SELECT 1")
        db.sql(statement)
    assert len(list(small.glob("*.col"))) < before and not excess(small) and not problems(small)


def test_a_crash_while_a_database_is_created(tmp_path):
    (root := tmp_path / "root").mkdir()
    with Recorder(root).recording() as recorder:
        oncedb.connect(root / "new" / "db").sql("CREATE TABLE t AS SELECT 1")
    for images, allowed in (recorder.images, ([], [("t",)])), (recorder.final_images, ([("t",)],)):
        for how, image in distinct(images):
            path = restore(image, tmp_path / "crashed") / "new" / "db"
            assert oncedb.connect(path).sql("SHOW TABLES").fetchall() in allowed, how
            assert not excess(path), how


def test_a_full_disk_while_a_database_is_created(tmp_path):
    for number in itertools.count():
        with failing(number, full=True) as failed:
            try:
                oncedb.connect(tmp_path / str(number))
            except oncedb.FileError as error:
                assert "No space left" in str(error)
        assert oncedb.connect(tmp_path / str(number)).sql("SHOW TABLES").fetchall() == []
        if not failed:
            break
    assert number > 4


def learn(db):
    return [db.sql(query).fetchall() for query in (JOIN, *[FEW_PARENTS] * 3)]


@pytest.mark.slow
def test_a_crash_while_a_link_is_learned(small):
    expected = answers(oncedb.connect(small))
    restore({}, small / "links")
    with oncedb.connect(small) as db, Recorder(small).recording() as recorder:
        learn(db)
    assert len(list(small.glob("links/*"))) == 3
    for how, image in distinct(recorder.images)[::3] + distinct(recorder.final_images):
        with oncedb.connect(crashed := restore(image, small.with_name("crashed"))) as db:
            assert [db.sql(query).fetchall() for query in (JOIN, FEW_PARENTS)] == expected[:2], how
            db.sql("CREATE SCHEMA later")
        assert not list(crashed.glob("links/*.new")), how


@pytest.mark.slow
def test_a_full_disk_fails_no_query_that_learns_a_link(small):
    expected = learn(oncedb.connect(small))
    for number in itertools.count(step=2):
        restore({}, small / "links")
        with oncedb.connect(small) as db, failing(number, full=True) as failed:
            assert learn(db) == expected
        assert not list(small.glob("links/*.new"))
        if not failed:
            break
    assert number > 10

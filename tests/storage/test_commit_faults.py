"""A fault at every write, sync and rename of each kind of commit: it is whole or absent."""

import itertools
import os
import stat

import pytest
from faulty_disk import Recorder, distinct, failing, restore
from small_database import COMMITS, FEW_PARENTS, JOIN, answers, commit, contents, copy, excess, problems

import oncedb
from oncedb import file_system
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
@pytest.mark.parametrize("skipped", ["columns", "manifest", "folder before", "folder after"])
def test_the_crashes_would_show_a_missing_sync(small, monkeypatch, skipped):
    class Careless:
        def __getattr__(self, name):
            return getattr(os, name)

        def fsync(self, descriptor):
            drafted = (small / "oncedb.manifest.new").exists()
            if stat.S_ISDIR(os.fstat(descriptor).st_mode):
                what = "folder before" if drafted else "folder after"
            else:
                what = "manifest" if drafted else "columns"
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
    assert refused >= 4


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

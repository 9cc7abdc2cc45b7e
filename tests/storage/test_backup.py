"""`oncedb backup`"""

import itertools
import stat

import pytest
from faulty_disk import failing
from old_formats import unpack
from small_database import answers, commit, contents, excess, files, problems, spelled_out

import oncedb
from oncedb.cli import main
from oncedb.session.opening import open_database
from oncedb.storage.backup import back_up

pytestmark = pytest.mark.usefixtures("quick_syncs")


def backup(path, target):
    return main(["backup", "--db", str(path), str(target)])


def test_it_copies_one_snapshot_while_others_write(small, tmp_path):
    expected, db = answers(oncedb.connect(small)), oncedb.connect(small, lock_timeout=0)
    kinds = ["insert", "update", "vacuum", "drop table", "drop schema"]
    back_up(
        open_database(small, read_only=True),
        str(copy := tmp_path / "copy"),
        lambda *_: kinds and commit(db, kinds.pop(0)),
    )
    assert not kinds and not excess(copy) and not problems(copy)
    with oncedb.connect(copy) as restored:
        assert answers(restored) == expected
        commit(restored, "upsert")


def test_it_leaves_out_what_is_not_committed_and_keeps_the_rights(small, tmp_path, capsys):
    expected = contents(open_database(small))
    for each in (small, *small.iterdir()):
        each.chmod(0o700 if each.is_dir() else 0o600)
    with oncedb.connect(small) as db:
        db.sql("BEGIN; INSERT INTO parent VALUES (300, 'uncommitted')")
        before = files(small)
        assert backup(small, copy := tmp_path / "new" / "copy") == 0 and files(small) == before
    assert (
        "copied 3 tables" in capsys.readouterr().out
        and contents(open_database(copy, read_only=True)) == expected
    )
    assert not any(b"uncommitted" in data for data in files(copy).values())
    assert {stat.S_IMODE(each.stat().st_mode) for each in (copy, *copy.iterdir())} == {0o700, 0o600}


@pytest.mark.parametrize("version", [1, 2])
def test_an_old_format_is_copied_whole(tmp_path, version):
    assert backup(old := unpack(version, tmp_path / "old"), copy := tmp_path / "copy") == 0
    assert spelled_out(copy) == spelled_out(old)


def test_what_it_refuses(small, tmp_path, capsys):
    (taken := tmp_path / "taken").mkdir()
    (taken / "notes.txt").write_text("mine")
    damaged = open_database(small).snapshot().table("child").record.columns[2].first_file
    (small / damaged).write_bytes(b"\1" * (small / damaged).stat().st_size)
    before = files(tmp_path)
    for path, target, message in (
        (small, taken, "exists already"),
        (small, taken / "notes.txt", "exists already"),
        (small, small / "inside", "inside the database"),
        (tmp_path / "absent", tmp_path / "copy", "there is no database"),
        (small, tmp_path / "copy", f'{damaged}" is damaged'),
    ):
        assert backup(path, target) == 1 and message in capsys.readouterr().err
    assert files(tmp_path) == before and sorted(tmp_path.iterdir()) == [small, taken]


@pytest.mark.slow
def test_a_failure_leaves_a_whole_copy_or_nothing(small, tmp_path):
    for number in itertools.count():
        (parent := tmp_path / str(number)).mkdir()
        with failing(number, full=False) as failed:
            backup(small, parent / "copy")
        if list(parent.iterdir()):
            assert contents(open_database(parent / "copy")) == contents(open_database(small)), number
        if not failed:
            break
    assert number > 20

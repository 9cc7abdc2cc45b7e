"""The tables against the `git` command."""

import gc
import os
import random
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
from git_command import Git, generate
from git_scanning import bag, read, scan

import oncedb
from oncedb.columns.tables import Restriction
from oncedb.git import scans, workers
from oncedb.sources.git import TABLE_NAMES, GitFolder, tables

COMPARED = [name for name in TABLE_NAMES if name != "remotes"]
PROJECT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def expected(repositories):
    return cache(lambda table: [(id, *row) for id, git in repositories.items() for row in git.rows(table)])


@pytest.mark.parametrize("table", COMPARED)
def test_a_scan_matches_git(folder, expected, table):
    assert expected(table)
    assert bag(scan(folder, table)) == bag(expected(table))


@pytest.mark.parametrize("table", COMPARED)
def test_small_batches_and_any_choice_of_columns(folder, expected, table, monkeypatch):
    for name, value in (("_BATCH_ROWS", 50), ("_BATCH_OBJECTS", 7), ("_BATCH_BYTES", 300)):
        monkeypatch.setattr(scans, name, value)
    source = GitFolder(folder).snapshot().table(table)
    assert len(read(source, "")) == len(expected(table))
    for position, field in enumerate(source.fields):
        assert bag(read(source, field.name)) == bag(row[position : position + 1] for row in expected(table))
    for key in source.unique_keys:
        assert len({tuple(row[field] for field in key) for row in expected(table)}) == len(expected(table))


@pytest.mark.parametrize("table", COMPARED)
def test_a_lookup_gives_what_a_scan_gives(folder, repositories, expected, table):
    rng = random.Random(table)
    source, rows = GitFolder(folder).snapshot().table(table), expected(table)
    keys = {
        f.name: n for n, f in enumerate(source.fields) if f.name.endswith(("_id", "_hash", "_name", "_path"))
    }
    alpha = repositories["alpha"]
    head = alpha("rev-parse", "HEAD")
    decoys = {
        alpha.unreachable_commit,
        alpha.unreachable_tree,
        head,
        head.upper(),
        head[:8],
        "0" * 40,
        "",
        "é",
    }
    decoys |= {alpha("rev-parse", name) for name in ("v7", "HEAD^{tree}", "HEAD:src", "HEAD:image.png")}
    for _ in range(12):
        sample = rng.choices(rows, k=rng.choice([1, 3, 60]))
        wanted = {
            name: {row[keys[name]] for row in sample} | (decoys if rng.random() < 0.6 else set())
            for name in rng.sample(sorted(keys), min(rng.choice([1, 1, 2]), len(keys)))
        }
        matching = [row for row in rows if all(row[keys[name]] in values for name, values in wanted.items())]
        assert bag(read(source, **wanted)) == bag(matching)


def test_looking_up_head_reads_no_history(folder, repositories, objects_read):
    heads = [hash for (hash,) in scan(folder, "refs", "commit_hash", ref_name=["HEAD"])]
    files = scan(folder, "commit_files", "file_path", commit_hash=heads, repository_id=["alpha"])
    assert sorted(path for (path,) in files) == sorted(
        e[3] for e in repositories["alpha"].listing("HEAD", "-r")
    )
    assert objects_read["commit"] == heads[:1]
    assert not objects_read["blob"] and not objects_read["tag"]


def test_content_is_read_only_when_asked_for(folder, repositories, objects_read):
    assert scan(folder, "files", "file_path blob_size") and scan(folder, "blobs", "blob_size")
    assert not objects_read["blob"]
    assert set(scan(folder, "files", "blob_content", file_path=["image.png"])) == {(b"\x89PNG\0\xff\xfe",)}
    assert len(set(objects_read["blob"])) == 1


def test_partitions(folder, repositories):
    table = GitFolder(folder).snapshot().table("repositories")
    assert [partition.key for partition in table.partitions()] == [(id,) for id in repositories]
    assert read(table.only([0, 2])) == [("alpha",), ("team/deep/fork",)]
    skipped = [reader is None for reader in table.morsels([0], [Restriction(0, "b", "team/c")])]
    assert skipped == [True, False, True]


def test_progress_names_each_repository(folder, repositories):
    reports = []
    scan(folder, "refs", settings={"progress": lambda *report: reports.append(report)})
    assert reports == [(f"refs of {id}", position / 3) for position, id in enumerate(repositories)]


def test_remotes(tmp_path):
    git = Git.init(tmp_path / "r")
    git("remote", "add", "origin", "https://example.com/a.git")
    git("remote", "add", "two.dots", "/one")
    git("remote", "set-url", "--add", "two.dots", "/two")
    git("remote", "set-url", "--push", "two.dots", "/push")
    git("config", "remote.two.dots.push", "refs/heads/a:refs/heads/b")
    origin, other = (f"+refs/heads/*:refs/remotes/{name}/*" for name in ("origin", "two.dots"))
    assert scan(tmp_path, "remotes") == [
        ("r", "origin", "https://example.com/a.git", "https://example.com/a.git", origin, origin),
        ("r", "two.dots", "/push", "/one", "refs/heads/a:refs/heads/b", other),
        ("r", "two.dots", None, "/two", None, None),
    ]


def test_one_snapshot_keeps_its_refs_and_the_next_sees_new_ones(tmp_path):
    git = Git.init(tmp_path / "r")
    first = git.commit({"a": "1"})
    attached = GitFolder(tmp_path)
    snapshot = attached.snapshot()
    assert set(read(snapshot.table("refs"), "commit_hash")) == {(first,)}
    git.commit({"a": "2"})
    assert read(snapshot.table("commits"), "commit_hash") == [(first,)]
    assert len(read(attached.snapshot().table("commits"))) == 2


def test_nothing_is_changed(tmp_path):
    def state():
        return {path: (path.lstat().st_mtime_ns, path.lstat().st_size) for path in tmp_path.rglob("*")}

    generate(tmp_path / "r", 3, commits=8)
    before = state()
    for table in TABLE_NAMES:
        scan(tmp_path, table)
    assert state() == before


def test_scans_leave_no_file_open(folder, repositories):
    gc.collect()
    gc.disable()
    try:
        before = len(os.listdir("/dev/fd"))
        for table in TABLE_NAMES:
            scan(folder, table)
        assert len(os.listdir("/dev/fd")) == before
    finally:
        gc.enable()


@pytest.fixture
def eager_workers(monkeypatch):
    monkeypatch.setattr(tables, "_WORTH_WORKERS", 0)
    monkeypatch.setattr(tables, "_WORTH_A_TRIP", range(10**6))
    yield
    workers.stop_workers()


def test_workers_give_the_same_rows(folder, expected, eager_workers, objects_read):
    assert bag(scan(folder, "commits")) == bag(expected("commits"))
    history = [row for row in expected("ref_commits") if row[2] == "HEAD"]
    assert bag(scan(folder, "ref_commits", ref_name=["HEAD"])) == bag(history)
    assert not objects_read["commit"]


def test_a_worker_that_has_died_or_cannot_start_loses_nothing(folder, expected, eager_workers, monkeypatch):
    scan(folder, "commits")
    (worker,) = workers._idle
    worker._process.kill()
    assert bag(scan(folder, "commits")) == bag(expected("commits"))
    workers.stop_workers()
    monkeypatch.setattr(sys, "executable", str(folder / "no-such-python"))
    assert bag(scan(folder, "commits")) == bag(expected("commits"))


def test_a_worker_reports_damage(tmp_path, eager_workers):
    for name in "ab":
        git = Git.init(tmp_path / name)
        first, _ = git.commit({"a": "1"}), git.commit({"a": "2"})
    (git.path / ".git/objects" / first[:2] / first[2:]).unlink()
    with pytest.raises(oncedb.FileError, match=f'"b": the commit {first} is missing'):
        scan(tmp_path, "commits")


def test_workers_do_not_import_the_main_script(folder, repositories, tmp_path):
    script = tmp_path / "unguarded.py"
    script.write_text(
        "from oncedb.git import workers\n"
        "from oncedb.sources.git import GitFolder, tables\n"
        f"with open({str(tmp_path / 'runs')!r}, 'a') as runs: runs.write('run')\n"
        "tables._WORTH_WORKERS, tables._WORTH_A_TRIP = 0, range(10**6)\n"
        f"assert list(GitFolder({str(folder)!r}).snapshot().table('commits').batches()) and workers._idle\n"
    )
    done = subprocess.run([sys.executable, "-W", "error", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr, (tmp_path / "runs").read_text()) == (0, "", "run")


@pytest.mark.skipif(not (PROJECT / ".git").is_dir(), reason="this is not a clone of the project")
@pytest.mark.parametrize(
    "table", [t if t in ("refs", "commits") else pytest.param(t, marks=pytest.mark.slow) for t in COMPARED]
)
def test_this_project(table):
    rows = Git(PROJECT).frozen().rows(table)
    if table == "files":  # every version of every file is too much to hold
        rows, found = (
            [row[:4] + row[5:] for row in rows],
            "file_path blob_hash tree_hash tree_entry_mode blob_size",
        )
        assert bag(scan(PROJECT, table, found)) == bag(rows)
    else:
        assert bag(scan(PROJECT, table)) == bag((PROJECT.name, *row) for row in rows)

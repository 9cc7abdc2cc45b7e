"""Repositories that break tools: each works, or is named in an error."""

import datetime as dt
import os
import shutil
import sys

import pytest
from git_command import Git
from git_scanning import bag, scan

import oncedb
from oncedb.git.text import escape_name, unescape_name
from oncedb.sources.git import TABLE_NAMES, GitFolder

SKIPPING = {"skip_unreadable": True}


@pytest.fixture
def git(tmp_path):
    return Git.init(tmp_path / "r")


def assert_matches(git):
    for table in set(TABLE_NAMES) - {"remotes"}:
        assert bag(row[1:] for row in scan(git.path, table)) == bag(git.rows(table)), table


def test_empty(git):
    assert {table: rows for table in TABLE_NAMES if (rows := scan(git.path, table))} == {
        "repositories": [("r",)]
    }


@pytest.mark.parametrize("head", ["ref: refs/heads/unborn", "1" * 40])
def test_head_that_does_not_resolve(git, head):
    commit = git.commit({"a": "1"})
    (git.path / ".git/HEAD").write_text(f"{head}\n")
    assert scan(git.path, "refs") == [("r", "refs/heads/main", commit)]
    assert scan(git.path, "refs", ref_name=["HEAD"]) == []
    assert scan(git.path, "commits", "commit_hash") == [(commit,)]


def test_detached_head_and_an_empty_commit(git):
    git.commit({})
    git("checkout", "-q", "--detach")
    git.commit({"a": "1"})
    assert_matches(git)


def test_tags_to_tags_trees_and_blobs(git):
    commit = git.commit({"a": "1"})
    for name, target in (("one", "HEAD"), ("two", "one"), ("tree", "HEAD^{tree}"), ("blob", "HEAD:a")):
        git("tag", "-a", "-m", "A tag", name, target)
    git("tag", "light", "HEAD:a")
    tags = {
        name.removeprefix("refs/tags/"): hash for _, name, hash in scan(git.path, "refs") if "tags" in name
    }
    assert tags == {"one": commit, "two": commit, "tree": None, "blob": None, "light": None}
    assert_matches(git)


WHEN = dt.datetime(2001, 9, 9, 1, 46, 40)


@pytest.mark.parametrize(
    ("author", "header", "expected"),
    [
        (b"Zo\xeb <z@x> 1000000000 +0000", b"encoding ISO-8859-1\n", ("Zoë", "z@x", WHEN)),
        (b"\x91\xbe\x98\x59 <z@x> 1000000000 +0000", b"encoding Shift_JIS\n", ("太郎", "z@x", WHEN)),
        (b"Zo\xeb <z@x> 1000000000 +0000", b"encoding unheard-of\n", ("Zo\\xeb", "z@x", WHEN)),
        (b"Zo\xc3\xab <z@x> 1000000000 +0000", b"encoding hex\n", ("Zoë", "z@x", WHEN)),
        (b"Zo\xeb <z@x> 1000000000 +0000", b"", ("Zo\\xeb", "z@x", WHEN)),
        (b"Ann <> 1000000000 +0000", b"", ("Ann", "", WHEN)),
        (b"Ann Lee 1000000000 +0000", b"", ("Ann Lee", None, WHEN)),
        (b"<a@x> 1000000000 +51800", b"", ("", "a@x", WHEN)),
        (b"Ann <a@x> 253402300800 +0000", b"", ("Ann", "a@x", None)),
        (b"Ann <a@x> 99999999999999999999999 +0000", b"", ("Ann", "a@x", None)),
        (b"Ann <a@x> -1 +0000", b"", ("Ann", "a@x", dt.datetime(1969, 12, 31, 23, 59, 59))),
        (b"Ann <a@x>", b"gpgsig a\n \n encoding b\n", ("Ann", "a@x", None)),
    ],
)
def test_odd_authors(git, author, header, expected):
    raw = b"tree %s\nauthor %s\n%s\nA\ncommitter B <b@x> 1 +0000\n" % (
        git("write-tree").encode(),
        author,
        header,
    )
    (git.path / ".git/refs/heads/main").write_text(git.write("commit", raw))
    columns = "commit_author_name commit_author_email commit_author_when committer_name commit_message"
    assert scan(git.path, "commits", columns) == [(*expected, None, "A\ncommitter B <b@x> 1 +0000\n")]


def test_names_that_are_not_utf8_stay_distinct(git):
    names = [
        b"a\xff",
        b"a\xfe",
        rb"a\xff",
        rb"a\x5cxff",
        b"a\\\xff",
        rb"a\b",
        b"d\xe9/new\nline",
        "é".encode(),
    ]
    git.commit(dict.fromkeys(names, "1"))
    git("branch", b"caf\xe9")
    paths = [path for (path,) in scan(git.path, "files", "file_path")]
    assert sorted(map(unescape_name, paths)) == sorted(names)
    assert [escape_name(name) for name in (b"a\xff", rb"a\b")] == [r"a\xff", r"a\b"]
    assert all(len(scan(git.path, "commit_files", file_path=[path])) == 1 for path in paths)
    assert scan(git.path, "refs", ref_name=[r"refs/heads/caf\xe9"])


def test_submodules_are_only_tree_entries(git):
    inner = Git.init(git.path / "inner").commit({"x": "1"})
    git.commit({"a": "1"})
    assert ("inner", inner, "160000") in scan(
        git.path, "tree_entries", "tree_entry_name blob_hash tree_entry_mode"
    )
    assert scan(git.path.parent, "files", "repository_id file_path") == [("r", "a")]
    assert_matches(git)


def clone(git, name, *options):
    git("config", "uploadpack.allowFilter", "true")
    git("clone", "-q", *options, git.path.as_uri(), git.path.parent / name)
    return Git(git.path.parent / name)


def test_shallow_clone(git):
    for content in "123":
        git.commit({"a": content})
    shallow = clone(git, "shallow", "--depth=2")
    assert len(scan(shallow.path, "commits")) == 2
    assert_matches(shallow)


@pytest.mark.parametrize("old_style", [False, True])
def test_partial_clone(git, old_style):
    git.commit({"a": "1"})
    partial = clone(git, "partial", "--filter=blob:none", "--no-checkout")
    if old_style:
        partial("config", "--unset", "remote.origin.promisor")
        partial("config", "extensions.partialClone", "origin")
    with pytest.warns(UserWarning, match='"partial": it is a partial clone'):
        assert scan(partial.path, "files", "file_path blob_size blob_content") == [("a", None, None)]
    assert scan(partial.path, "blobs") == []
    treeless = clone(git, "treeless", "--filter=tree:0", "--no-checkout")
    with pytest.warns(UserWarning, match="partial clone"):
        assert scan(treeless.path, "commit_files") == []


def test_objects_borrowed_from_another_repository(git):
    git.commit({f"f{number}": str(number) for number in range(20)})
    git("clone", "-q", "--shared", git.path, git.path.parent / "borrower")
    borrower = Git(git.path.parent / "borrower")
    assert len(scan(borrower.path, "blobs", blob_hash=[row[0] for row in git.rows("blobs")])) == 20
    assert_matches(borrower)


def test_large_blobs_and_long_lines(git):
    git.commit({"long": "x" * (5 << 20), "large": "x" * ((5 << 20) + 1)})
    with pytest.warns(UserWarning, match="git_max_blob_size"):
        rows = scan(git.path, "files", "blob_size blob_content")
    assert [(size, content and len(content)) for size, content in rows] == [
        (5242881, None),
        (5242880, 5242880),
    ]
    assert all(content for (content,) in scan(git.path, "blobs", "blob_content", {"max_blob_size": 6 << 20}))


def test_worktrees(git):
    first, second = git.commit({"a": "1"}), git.commit({"a": "2"})
    git("gc", "-q")
    git("worktree", "add", "-q", "--detach", git.path.parent / "tree", first)
    assert scan(git.path.parent, "refs", ref_name=["HEAD"]) == [
        ("r", "HEAD", second),
        ("tree", "HEAD", first),
    ]
    assert_matches(Git(git.path.parent / "tree"))


def test_symlink_loops(git, tmp_path_factory):
    outside, top = Git.init(tmp_path_factory.mktemp("outside")), git.path.parent
    for name, target in {
        "again": git.path,
        "loop": top,
        "self": "self",
        "void": "x",
        "far": outside.path,
    }.items():
        (top / name).symlink_to(target)
    assert scan(top, "repositories") == [("far",), ("r",)]


def _sha256(git):
    shutil.rmtree(git.path)
    Git.init(git.path, "--object-format=sha256").commit({"a": "1"})


def _loose(git, name):
    hash = git("rev-parse", name)
    (path := git.path / ".git/objects" / hash[:2] / hash[2:]).chmod(0o644)
    return path


def _spoil_pack(git, spoil):
    git("gc", "-q")
    (pack,) = (git.path / ".git/objects/pack").glob("*.pack")
    pack.chmod(0o644)
    pack.write_bytes(spoil(pack.read_bytes()))


def _point_main_at(git, content):
    (git.path / ".git/refs/heads/main").write_text(git.write("commit", content))


DAMAGE = {
    "SHA-256": _sha256,
    "missing commit": lambda git: _loose(git, "HEAD~").unlink(),
    "missing tip": lambda git: _loose(git, "HEAD").unlink(),
    "missing tree": lambda git: _loose(git, "HEAD^{tree}").unlink(),
    "missing blob": lambda git: _loose(git, "HEAD:a").unlink(),
    "garbled blob": lambda git: _loose(git, "HEAD:a").write_bytes(b"garbage"),
    "emptied commit": lambda git: _loose(git, "HEAD").write_bytes(b""),
    "truncated pack": lambda git: _spoil_pack(git, lambda data: data[: len(data) // 2]),
    "garbled pack": lambda git: _spoil_pack(git, lambda data: data[:30] + bytes(20) + data[50:]),
    "malformed commit": lambda git: _point_main_at(git, b"nonsense"),
    "malformed tree": lambda git: _point_main_at(git, f"tree {git.write('tree', b'nonsense')}\n\n".encode()),
    "garbled config": lambda git: (git.path / ".git/config").write_text("[[["),
    "garbled HEAD": lambda git: (git.path / ".git/HEAD").write_text("nonsense"),
    "no objects": lambda git: shutil.rmtree(git.path / ".git/objects"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_an_unreadable_repository_is_named_or_skipped(git, tmp_path, damage):
    git.commit({"a": "1"}), git.commit({"a": "2"})
    shutil.copytree(git.path, tmp_path / "sound")
    DAMAGE[damage](git)
    named = 'cannot read the git repository "r": ' + "it uses SHA-256" * (damage == "SHA-256")
    with pytest.raises(oncedb.FileError, match=named):
        scan(tmp_path, "files")
    with pytest.warns(UserWarning, match=named):
        rows = scan(tmp_path, "files", "repository_id blob_content", SKIPPING)
    assert rows == [("sound", b"2"), ("sound", b"1")]
    assert len(scan(tmp_path, "files", repository_id=["sound"])) == 2


def test_a_stray_dot_git_is_no_repository(git, tmp_path):
    git.commit({"a": "1"})
    for folder in (".git", "empty/.git", "hooks/.git/hooks", "file", "pruned", "link", "blank"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "file/.git").write_bytes(b"\xff\0")
    (tmp_path / "blank/.git").touch()
    (tmp_path / "pruned/.git").write_text("gitdir: ../gone/.git/worktrees/pruned\n")
    (tmp_path / "link/.git").symlink_to("nowhere")
    shutil.copytree(git.path, tmp_path / "empty/below")
    assert scan(tmp_path, "commits", "repository_id") == [("empty/below",), ("r",)]


def test_a_reftable_repository_is_named_as_such(git):
    git("config", "core.repositoryFormatVersion", "1")
    git("config", "extensions.refStorage", "reftable")
    with pytest.raises(oncedb.FileError, match=r'(?s)"r": it keeps its refs as a reftable.*git refs migrate'):
        scan(git.path, "commits")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder to another user")
def test_another_users_repository_is_named_as_such(git):
    os.chown(git.path, 54321, 54321)
    with pytest.raises(oncedb.FileError, match=r'(?s)"r": it belongs to another user.*safe\.directory'):
        scan(git.path, "commits")


def test_folders_without_repositories(git, tmp_path):
    git.commit({"inside/a": "1"})
    for path in (git.path / "inside", ""):
        with pytest.raises(oncedb.FileError, match="there is no git repository in"):
            GitFolder(path)
    for path in (tmp_path / "missing", git.path / "inside/a", "a\0b"):
        with pytest.raises(oncedb.FileError, match="cannot read the folder"):
            GitFolder(path)


def test_a_missing_extra_says_how_to_install_it(git, monkeypatch):
    monkeypatch.setitem(sys.modules, "pygit2", None)
    with pytest.raises(oncedb.UnsupportedError, match=r"pip install 'oncedb\[git\]'"):
        GitFolder(git.path)

"""Languages, line counts, diffs and blame."""

import datetime as dt
import subprocess
import sys
from pathlib import Path

import pytest
from git_command import Git, generate
from git_scanning import compute

import oncedb
from oncedb.git import linguist

PROJECT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("content", "expected"),
    [(b"", False), (None, False), ("é", False), (b"x" * 7999 + b"\0", True), (b"x" * 8000 + b"\0", False)],
    ids=range(5),
)
def test_is_binary(content, expected):
    assert compute("is_binary", content) is expected


def test_is_vendor():
    assert all(
        compute("is_vendor", path) for path in ("vendor/a.php", "a/node_modules/b.js", "jquery.min.js")
    )
    assert not any(compute("is_vendor", path) for path in ("src/vendors.php", "main.go", ""))


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (("a.php",), "PHP"),
        (("a.php", b""), "PHP"),
        (("a.php", b"<?hh\n"), "Hack"),
        (("d.x/A.GO",), "Go"),
        (("a.cc",), "C++"),
        (("a.h",), "C"),
        (("a.h", b"#include <vector>\n"), "C++"),
        (("a.rs",), "Rust"),
        (("a.ts", b"let a"), "TypeScript"),
        (("README.md",), "Markdown"),
        (("a.yaml",), "YAML"),
        (("a.yaml", b"a: 1"), "YAML"),
        (("a.blade.php",), "Blade"),
        (("src/Makefile",), "Makefile"),
        (("CMakeLists.txt",), "CMake"),
        (("run", b"#!/usr/bin/env -S A=1 python3.11 -u\n"), "Python"),
        (("run.txt", "#! /bin/bash\n"), "Shell"),
        (("data", b"<?xml version='1.0'?>"), "XML"),
        (("libc.so.1", b"text"), None),
        (("a.unheard-of",), None),
        (("a.py", b"\0"), None),
        (("a.py", None), None),
        (("",), None),
    ],
)
def test_language(arguments, expected):
    assert compute("language", *arguments) == expected


@pytest.mark.filterwarnings("error")
def test_every_heuristic_compiles():
    assert all(linguist._rules(extension) for extension in linguist._data()["heuristics"])


@pytest.mark.parametrize(
    ("path", "content", "expected"),
    [
        ("a.go", 'package a // b\n\n/* c\n\n d */\ns := "/*"\nt := `\n// u`', (4, 2, 2)),
        ("a.py", '"""Doc\nmore"""\n# c\nx = """\n# d\n"""\ny = "#"\n', (4, 3, 0)),
        ("a.php", "<?php\r\n# a\r\n#[B]\r\n\r\necho 'it\\'s //';\r\n// c\r\n", (3, 2, 1)),
        ("a.rs", "fn f<'a>() {}\n// it's\nlet c = '\"';\n// d\n", (2, 2, 0)),
        ("a.rb", "=begin\na\n=end\nputs 1 # b\n", (1, 3, 0)),
        ("a.sh", "#!/bin/sh\necho $#\n", (1, 1, 0)),
        ("a.lua", "--[[ a\nb ]]\nx = 1\n-- c\n", (1, 3, 0)),
        ("a.json", "{\n\n}", (2, 0, 1)),
        ("a.c", "", (0, 0, 0)),
        pytest.param("a.js", "'\\" * 300_000 + "\n" + "/*" * 300_000, (2, 0, 0), id="long lines"),
    ],
)
def test_loc(path, content, expected):
    counts = dict(zip(("Code", "Comment", "Blank"), expected, strict=True))
    assert compute("loc", path, content) == {**counts, "Name": path, "Language": compute("language", path)}


def test_loc_of_an_unknown_language():
    assert compute("loc", "a.unheard-of", "x") is None


def numstat(git, start, end):
    """The additions and deletions of each path that is not vendored."""
    counts, words = {}, iter(git("diff", "--numstat", "-z", start, end).split("\0"))
    for word in filter(None, words):
        added, deleted, path = word.split("\t", 2)
        path = path or [next(words), next(words)][1]
        if not linguist.is_vendor(path):
            counts[path] = {
                "Additions": int(added.replace("-", "0")),
                "Deletions": int(deleted.replace("-", "0")),
            }
    return counts


def assert_stats_match(folder, id, git, *log_options):
    empty = git("hash-object", "-t", "tree", "/dev/null")
    for commit, *parents in map(str.split, git.lines("log", "--format=%H %P", *log_options)):
        files = compute("commit_file_stats", id, commit, folder=folder)
        expected = numstat(git, parents[0] if parents else empty, commit)
        assert {file["Path"]: file["Total"] for file in files} == expected, commit
        total = compute("commit_stats", id, commit, folder=folder)
        assert total["Files"] == len(expected)
        for count in ("Additions", "Deletions"):
            by_kind = sum(total[kind][count] for kind in ("Code", "Comment", "Blank", "Other"))
            assert total["Total"][count] == by_kind == sum(file[count] for file in expected.values())


@pytest.mark.parametrize("id", ["alpha", pytest.param("team/beta.git", marks=pytest.mark.slow)])
def test_stats_match_git(folder, repositories, id):
    git = repositories[id]
    assert_stats_match(folder, id, git, "--all")
    for start, end in (("v7", "HEAD"), ("v28", "v14"), ("main~2", "topic"), ("HEAD", "HEAD")):
        files = compute("commit_file_stats", id, start, end, folder=folder)
        assert {file["Path"]: file["Total"] for file in files} == numstat(git, start, end)


@pytest.mark.slow
@pytest.mark.skipif(not (PROJECT / ".git").is_dir(), reason="this is not a clone of the project")
def test_stats_of_this_project():
    assert_stats_match(PROJECT, PROJECT.name, Git(PROJECT), "-100")


def test_stats_by_kind_of_line(tmp_path):
    git = Git.init(tmp_path / "r")
    body = "".join(f"x{number} = 1\n" for number in range(20))
    git.commit({"old.py": f"# a\n{body}", "d": "file\n", "vendor/v.py": "1\n"})
    git.commit(
        {
            "old.py": None,
            "d": None,
            "d/e": "1\n2",
            "new.py": f"{body}\ny = 2\n",
            "b": b"\0",
            "vendor/v.py": "",
        }
    )
    files = compute("commit_file_stats", "r", "HEAD", folder=tmp_path)
    kinds = ("Code", "Comment", "Blank", "Other")
    assert [(f["Path"], f["Language"], *(tuple(f[kind].values()) for kind in kinds)) for f in files] == [
        ("b", None, (0, 0), (0, 0), (0, 0), (0, 0)),
        ("d", None, (0, 0), (0, 0), (0, 0), (0, 1)),
        ("d/e", None, (0, 0), (0, 0), (0, 0), (2, 0)),
        ("new.py", "Python", (1, 0), (0, 1), (1, 0), (0, 0)),
    ]
    assert_stats_match(tmp_path, "r", git)


def assert_blame_matches(folder, id, git, revision):
    for *_, path in git.listing(revision, "-r"):
        output = git("blame", "--line-porcelain", revision, "--", path).split("\n")
        authors = [line[13:-1] for line in output if line.startswith("author-mail ")]
        texts = [line[1:] for line in output if line.startswith("\t")]
        expected = [(number, *pair) for number, pair in enumerate(zip(authors, texts, strict=True))]
        assert [
            tuple(line.values()) for line in compute("blame", id, revision, path, folder=folder)
        ] == expected


@pytest.mark.parametrize("id", ["alpha", "team/beta.git"])
def test_blame_matches_git(folder, repositories, id):
    assert_blame_matches(folder, id, repositories[id], "v28")


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(10, 13))
def test_longer_histories(tmp_path, seed):
    git = generate(tmp_path / "r", seed, commits=120, bare=True)
    assert_stats_match(tmp_path, "r", git, "--all")
    for branch in ("main", "topic"):
        assert_blame_matches(tmp_path, "r", git, branch)


def test_line_counts_follow_attributes(tmp_path):
    git = Git.init(tmp_path / "r")
    git("config", "diff.opaque.binary", "true")
    names = "a.lock", "b.svg", "c.dat", "d.own", "e.txt", "sub/f.txt", "sub/keep.lock", "g.py", "h.local"
    rules = "*.lock -diff\n*.svg binary\n*.dat diff\n*.own diff=opaque\n*.py diff=python\n"
    git.commit({name: "1\n2\n" + "\0" * name.endswith("dat") for name in names})
    git.commit({".gitattributes": rules, "sub/.gitattributes": "*.txt -diff\nkeep.lock !diff\n"})
    (git.path / ".git/info/attributes").write_text("*.local -diff\n")
    (git.path / "link.lock").symlink_to("a.lock")
    git.commit(dict.fromkeys(names, "1\n3\n4\n5\n6\n"))
    git.commit({"a.lock": None, "renamed": "1\n3\n4\n5\n6\n7\n"})
    assert_stats_match(tmp_path, "r", git)
    counted = [
        f["Path"]
        for f in compute("commit_file_stats", "r", "HEAD~", folder=tmp_path)
        if f["Total"]["Additions"]
    ]
    assert counted == ["c.dat", "e.txt", "g.py", "link.lock", "sub/keep.lock"]
    git.commit({b"\xff.lock": "1\n"})
    assert compute("commit_stats", "r", "HEAD", folder=tmp_path)["Total"]["Additions"] == 0


def test_blame_follows_the_mailmap(db, tmp_path):
    git, lines = Git.init(tmp_path / "r"), ""
    for author in ("Ann <OLD@x.org>", "Bob <shared@x.org>", "Cy <shared@x.org>"):
        commit = git.commit({"a": (lines := f"{lines}{author}\n")}, "Add", f"--author={author}")
    db.sql(f"ATTACH '{tmp_path}' AS git (TYPE git)")

    def authors(id):
        return [line["author"] for line in db.sql(f"SELECT blame('{id}', '{commit}', 'a')").fetchall()[0][0]]

    assert authors("r") == ["OLD@x.org", "shared@x.org", "shared@x.org"]
    git.commit({".mailmap": "<ann@x.org> <old@x.org>\nBob <bob@x.org> Bob <shared@x.org>\n"})
    git("clone", "-q", "--bare", ".", tmp_path / "bare")
    assert authors("r") == authors("bare") == ["ann@x.org", "bob@x.org", "shared@x.org"]


def test_blame_of_odd_files(folder, repositories, tmp_path):
    paths = "empty.php", "image.png", "missing", "src", ""
    assert [compute("blame", "alpha", "HEAD", path, folder=folder) for path in paths] == [[], *[None] * 4]
    Git.init(tmp_path / "r").commit({b"a\xff": b"\xfe\nno end"})
    lines = compute("blame", "r", "HEAD", r"a\xff", folder=tmp_path)
    assert [line["text"] for line in lines] == [r"\xfe", "no end"]


def test_shallow_and_partial_clones(tmp_path):
    git = Git.init(tmp_path / "r")
    git.commit({"a": "1\n"}), git.commit({"a": "1\n2\n"})
    git("config", "uploadpack.allowFilter", "true")
    git("clone", "-q", "--depth=1", git.path.as_uri(), tmp_path / "shallow")
    assert_stats_match(tmp_path, "shallow", Git(tmp_path / "shallow"))
    assert len(compute("blame", "shallow", "HEAD", "a", folder=tmp_path)) == 2
    git("clone", "-q", "--filter=blob:none", git.path.as_uri(), tmp_path / "partial")
    for arguments in (("commit_stats", "partial", "HEAD"), ("blame", "partial", "HEAD", "a")):
        with pytest.warns(UserWarning, match="partial clone"):
            assert compute(*arguments, folder=tmp_path) is None


def test_bad_arguments(folder, repositories):
    for revision in ("nonsense", "", "0" * 40, "HEAD^{tree}", "a\0b", "HEAD~999", "^{"):
        with pytest.raises(oncedb.InvalidInputError, match='is not a commit of the git repository "alpha"'):
            compute("commit_stats", "alpha", revision, folder=folder)
    with pytest.raises(oncedb.InvalidInputError, match="no attached git repository has"):
        compute("commit_stats", f"../{folder.name}/alpha", "HEAD", folder=folder)
    with pytest.raises(oncedb.CatalogError, match="none is attached"):
        compute("blame", "alpha", "HEAD", "a")
    with pytest.raises(oncedb.BindError, match="does not exist"):
        compute("_commit_stats", 0, "[]", dt.datetime(2024, 1, 1), "alpha", "HEAD")
    assert compute("commit_stats", "alpha", None, folder=folder) is None


def test_the_extra_is_imported_only_when_used():
    script = (
        "import sys, oncedb.functions, oncedb.sources.git, oncedb.sql\n"
        "assert not [m for m in sys.modules if m.startswith(('pygit2', 'tree_sitter', 'lxml'))]\n"
        f"sys.path.append({str(Path(__file__).parent)!r}); sys.modules['tree_sitter'] = None\n"
        "from git_scanning import compute; compute('uast', 'x', 'Go')"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stderr.endswith("Install it with: pip install 'oncedb[git]'\n")

"""SQL over attached repositories, and the recipes of docs/git.md, against the `git` command."""

import re
from collections import Counter
from pathlib import Path

import pytest
from git_command import Git
from git_scanning import bag

import oncedb
from oncedb.git.changes import Comparer
from oncedb.git.syntax.grammars import Grammar

PROJECT = Path(__file__).parents[2]
PHP_STRINGS = PROJECT.parent / "shared/corpora/git/php_strings.sql"
RECIPES = dict(
    re.findall(r"### ([^\n]*)\n\n```sql\n(.*?)```", (PROJECT / "docs/git.md").read_text(), re.DOTALL)
)


@pytest.fixture
def git(db, folder, repositories):
    db.sql(f"ATTACH '{folder}' AS git (TYPE git); USE git")
    return db


@pytest.fixture(scope="module")
def head_files(repositories):
    """The repository, path and content of each."""
    return [
        (id, path, contents[hash])
        for id, git in repositories.items()
        for contents in [{hash: content for hash, _, content in git.rows("blobs")}]
        for *_, hash, path in git.listing("HEAD", "-r")
    ]


@pytest.fixture(scope="module")
def blobs_at_head(repositories):
    return {hash for git in repositories.values() for _, _, hash, _ in git.listing("HEAD", "-r")}


@pytest.mark.parametrize("table", ["repositories", "refs", "commits", "files"])
def test_select_star(git, repositories, table):
    expected = [(id, *row) for id, repository in repositories.items() for row in repository.rows(table)]
    assert bag(git.sql(f"SELECT * FROM {table}").fetchall()) == bag(expected)


def _commits_per_author(repositories, files):
    return Counter(row[2] for git in repositories.values() for row in git.rows("commits")).items()


def _merges(repositories, files):
    log = "log", "--merges", "--format=%cd", "--date=format-local:%Y-%m"
    months = Counter((id, month) for id, git in repositories.items() for month in git.lines(*log))
    return [(*key, count) for key, count in months.items()]


def _tags(repositories, files):
    return [
        (id, name, commit[6])
        for id, git in repositories.items()
        for commits in [git.rows("commits")]
        for name, hash in git.rows("refs")
        for commit in commits
        if commit[0] == hash and name.startswith("refs/tags/")
    ]


def _largest(repositories, files):
    return sorted(((id, path, len(content)) for id, path, content in files), key=lambda f: (-f[2], f))[:10]


def _lines_of_code(repositories, files):
    syntax = ("PHP", ".php", (b"//", b"#")), ("Python", ".py", b"#"), ("Text", ".txt", ())
    for language, extension, marks in syntax:
        lines = [
            line for _, path, text in files if path.endswith(extension) for line in text.split(b"\n") if line
        ]
        comments = sum(line.startswith(marks) for line in lines)
        yield language, len(lines) - comments, comments


def _churn(repositories, files):
    totals = {}
    for id, git in repositories.items():
        words = iter(git("log", "--all", "--no-merges", "--format=", "--numstat", "-z").split("\0"))
        for word in filter(None, words):
            *counts, path = word.split("\t", 2)
            key = id, path or [next(words), next(words)][1]
            totals[key] = [
                a + int(b.replace("-", "0")) for a, b in zip(totals.get(key, (0, 0)), counts, strict=True)
            ]
    return [(*key, *counts) for key, counts in totals.items()]


def _survivors(repositories, files):
    blamed = (
        repositories[id].lines("blame", "--line-porcelain", "HEAD", "--", p)
        for id, p, _ in files
        if p.endswith(".py")
    )
    return Counter(
        line[13:-1] for lines in blamed for line in lines if line.startswith("author-mail ")
    ).items()


def _literals(repositories, files):
    return [
        (id, path, text.decode())
        for id, path, content in files
        if path.endswith(".php")
        for text in re.findall(rb"'(\w+)'", content)
    ]


def _search(repositories, files):
    return [(id, path, content.count(b"\n// ")) for id, path, content in files if b"\n// " in content]


EXPECTED = {
    "Commits per author": _commits_per_author,
    "Merges per month on the current branch": _merges,
    "Tags and their dates": _tags,
    "The largest files at HEAD": _largest,
    "Lines of code per language": _lines_of_code,
    "Lines added and deleted per file": _churn,
    "Whose lines survive": _survivors,
    "Every string literal in PHP files": _literals,
    "Searching files, as gitbase's users write it": _search,
}


@pytest.mark.parametrize("title", RECIPES | EXPECTED)
def test_recipe(git, repositories, head_files, title):
    expected = bag(EXPECTED[title](repositories, head_files))
    assert expected and bag(git.sql(RECIPES[title]).fetchall()) == expected


@pytest.mark.skipif(not PHP_STRINGS.exists(), reason="../shared/corpora/git is absent")
@pytest.mark.parametrize("limit", [1, 10_000])
def test_php_strings_reads_no_history(
    git, repositories, head_files, blobs_at_head, objects_read, monkeypatch, limit
):
    parsed, parse = [], Grammar.parse
    monkeypatch.setattr(Grammar, "parse", lambda self, source: parsed.append(source) or parse(self, source))
    git.sql(f"SET dialect = 'mysql'; SET join_filter_limit = {limit}")
    rows = git.sql(PHP_STRINGS.read_text()).fetchall()
    starts = [
        (id, path, [int(re.findall(r'"offset":(\d+)', p)[1]) for p in found]) for found, id, path in rows
    ]
    literals = [
        (id, path, [m.start() for m in re.finditer(rb"'\w+'", text)]) for id, path, text in head_files
    ]
    assert starts and bag(starts) == bag(row for row in literals if row[2] and row[1].endswith(".php"))
    assert not Counter(parsed) - Counter(text for _, path, text in head_files if path.endswith(".php"))
    # The fork's HEAD is its own, so no repository is asked for a commit in the middle of its history.
    assert set(objects_read["commit"]) == {
        repository("rev-parse", "HEAD") for repository in repositories.values()
    }
    assert set(objects_read["blob"]) <= blobs_at_head


@pytest.mark.parametrize(
    "tables",
    [
        "refs NATURAL JOIN commits",
        "refs NATURAL JOIN commit_blobs NATURAL JOIN (FROM blobs WHERE blob_size % 2 = 1 AND blob_size > 1)",
        "refs NATURAL LEFT JOIN commits",
        "refs NATURAL JOIN commit_files NATURAL JOIN blobs",
        "blobs NATURAL JOIN commit_blobs NATURAL JOIN refs",
        "refs NATURAL JOIN commit_files NATURAL JOIN files",
        "refs NATURAL JOIN commits NATURAL JOIN files",
        "refs NATURAL JOIN commit_trees NATURAL JOIN tree_entries",
        "refs NATURAL JOIN commits NATURAL JOIN commit_files NATURAL JOIN blobs",
        "repositories NATURAL JOIN refs NATURAL JOIN commits NATURAL JOIN commit_files",
    ],
)
def test_a_join_from_head_reads_no_history(git, repositories, blobs_at_head, objects_read, tables):
    assert git.sql(f"SELECT * FROM {tables} WHERE ref_name = 'HEAD'").fetchall()
    assert set(objects_read["commit"]) <= {each("rev-parse", "HEAD") for each in repositories.values()}
    assert set(objects_read["blob"]) <= blobs_at_head


def test_a_result_is_computed_once_however_often_it_is_read(git, repositories, monkeypatch):
    compared, compare = [], Comparer.changes
    monkeypatch.setattr(Comparer, "changes", lambda *args: compared.append(args[1:]) or compare(*args))
    git.sql("SET keep_files = false")
    stats = "SELECT commit_stats(repository_id, commit_hash) AS s FROM commits WHERE repository_id = 'alpha'"
    assert git.sql(f"SELECT sum(s.Code.Additions), max(s.Files) FROM ({stats}) WHERE s.Files > 1").fetchall()
    assert len(compared) == len(repositories["alpha"].lines("rev-list", "--all"))


def test_a_parameter_is_looked_up(git, repositories, objects_read):
    alpha = repositories["alpha"]
    for hash, count in ((alpha("rev-parse", "HEAD"), 1), ("nonsense", 0)):
        assert git.sql("SELECT count(*) FROM commits WHERE commit_hash = ?", [hash]).fetchall() == [(count,)]
    assert len(objects_read["commit"]) == 1
    assert git.sql("FROM commits WHERE commit_hash = ?", [alpha.unreachable_commit]).fetchall() == []


def test_ordinary_tables_join_with_them(git, repositories):
    git.sql(
        "CREATE TABLE teams AS SELECT * FROM (VALUES ('alpha', 'red'), ('gone', 'blue'))"
        " t(repository_id, team)"
    )
    rows = git.sql(
        "SELECT team, count(commit_hash) FROM teams NATURAL LEFT JOIN commits GROUP BY 1 ORDER BY 1"
    )
    assert rows.fetchall() == [("blue", 0), ("red", len(repositories["alpha"].rows("commits")))]
    git.sql("CREATE TABLE copied AS FROM commits")
    assert git.sql("FROM commits EXCEPT FROM copied").fetchall() == []


def test_names_of_refs(git):
    rows = git.sql(
        "SELECT is_tag(n), is_remote(n) FROM (VALUES ('refs/tags/a'), ('refs/remotes/a'), ('HEAD')) t(n)"
    )
    assert rows.fetchall() == [(True, False), (False, True), (False, False)]


def test_a_repeated_query_sees_new_commits(db, tmp_path):
    repository = Git.init(tmp_path / "r")
    db.sql(f"ATTACH '{tmp_path}' AS code (TYPE git)")
    for count in (1, 2):
        repository.commit({"a": "".join(f"{count} {line}\n" for line in range(count))})
        assert db.sql("SELECT count(*) FROM code.commits").fetchall() == [(count,)]
        assert db.sql("SELECT commit_stats('r', 'HEAD').Total.Additions").fetchall() == [(count,)]


def test_settings(db, tmp_path):
    Git.init(tmp_path / "sound").commit({"a": "x" * 2000})
    Git.init(tmp_path / "other", "--object-format=sha256")
    db.sql(f"ATTACH '{tmp_path}' AS git (TYPE git); USE git")
    with pytest.raises(oncedb.FileError, match='"other": it uses SHA-256'):
        db.sql("FROM blobs").fetchall()
    db.sql("SET git_skip_unreadable = true; SET git_max_blob_size = '1KB'")
    with pytest.warns(UserWarning, match="SHA-256|git_max_blob_size") as caught:
        assert db.sql("SELECT blob_size, blob_content FROM blobs").fetchall() == [(2000, None)]
    assert len(caught) == 2

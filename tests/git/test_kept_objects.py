"""What is kept of git's objects is used again, and never when the answer would be another."""

import os
import random
import re
import shutil
import threading
from collections import Counter

import pytest
from git_command import Git
from git_scanning import bag

import oncedb
from oncedb.git import kept, kept_changes, lines, linguist, workers
from oncedb.git.syntax.grammars import Grammar
from oncedb.sources.git import tables

COMMITS = "SELECT repository_id, commit_hash, commit_parents FROM commits"
STATS = "SELECT commit_hash, commit_stats(repository_id, commit_hash).Total.Additions FROM commits"
BLAME = "SELECT unnest(blame('r', 'HEAD', 'a.py')).author"
OF_FILES = """SELECT file_path, language(file_path, blob_content), loc(file_path, blob_content).Code,
    uast_extract(uast(blob_content, 'Python', '//uast:Identifier'), 'Name') FROM files"""


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    git, text = Git.init(tmp_path_factory.mktemp("original"), "--template="), ""
    git.commit({"sub/same.py": "same = 0\n"})
    for name in ("ann", "bob", "cy"):
        git.commit({"a.py": (text := f"{text}{name} = 1\n")}, "Add", f"--author={name} <{name}@x.org>")
    return git


@pytest.fixture
def git(db, original, tmp_path):
    shutil.copytree(original.path, tmp_path / "code/r")
    db.sql(f"ATTACH '{tmp_path}/code' AS git (TYPE git); USE git")
    return Git(tmp_path / "code/r")


@pytest.fixture
def ask(db):
    return lambda sql: db.sql(sql).fetchall()


@pytest.fixture
def calls(monkeypatch):
    """The arguments of each call that has examined a file's content."""
    found = {"language": [], "parse": []}
    language, parse = linguist.language, Grammar.parse
    monkeypatch.setattr(linguist, "language", lambda *it: found["language"].append(it) or language(*it))
    monkeypatch.setattr(Grammar, "parse", lambda *it: found["parse"].append(it[1]) or parse(*it))
    return found


def since(log):
    """What has been logged since this was last asked."""
    found = {kind: list(entries) for kind, entries in log.items() if entries}
    for entries in log.values():
        entries.clear()
    return found


def additions(git):
    log = git("log", "--all", "--format=@%H", "--numstat").split("@")[1:]
    return bag((it[:40], sum(map(int, re.findall(r"(?m)^(\d+)\t", it)))) for it in log)


def authors(git):
    blamed = git.lines("blame", "--line-porcelain", "HEAD", "a.py")
    return [(line[13:-1],) for line in blamed if line.startswith("author-mail ")]


def loose(git, name):
    hash = git("rev-parse", name)
    return git.path / ".git/objects" / hash[:2] / hash[2:]


@pytest.mark.parametrize("sql", [COMMITS, STATS, BLAME, "FROM commit_files", "FROM ref_commits"])
def test_another_connection_reads_nothing(git, ask, objects_read, sql):
    first = ask(sql)
    assert since(objects_read)
    with oncedb.connect() as other:
        other.sql(f"ATTACH '{git.path.parent}' AS git (TYPE git); USE git")
        assert bag(other.sql(sql).fetchall()) == bag(first)
    assert not since(objects_read)


def test_after_a_commit_only_its_objects_are_read(git, ask, objects_read):
    ask(STATS), ask(BLAME), since(objects_read)
    new = git.commit({"a.py": "ann = 1\nnew = 2\ncy = 1\n"})
    assert (new,) in ask("SELECT commit_hash FROM commits")
    assert since(objects_read) == {"commit": [new]}
    either_side = set(git.lines("rev-parse", *(f"{c}{s}" for c in ("@", "@~") for s in ("", ":", ":a.py"))))
    assert bag(ask(STATS)) == additions(git)
    assert ask(BLAME) == authors(git)
    assert set().union(*since(objects_read).values()) == either_side


def test_each_version_of_a_file_is_examined_once(git, ask, calls):
    ask("SELECT language(file_path, blob_content) FROM files")
    assert list(Counter(since(calls)["language"]).values()) == [1] * 4
    first = ask(OF_FILES)
    assert len(since(calls)["parse"]) == 4
    assert bag(ask(OF_FILES.replace("files", "files AS again"))) == bag(first) and not since(calls)
    git.commit({"a.py": "xyz = 1\n"})  # as long as its first version
    assert bag(ask(OF_FILES)) == bag(
        [*first, ("a.py", "Python", 1, ["xyz"]), ("sub/same.py", "Python", 1, ["same"])]
    )
    assert since(calls)["parse"] == [b"xyz = 1\n"]


def test_the_other_arguments_are_part_of_the_key(ask):
    rows = "(VALUES ('a.php', '<?hh '), ('a.php', '<?php'), ('a.py', '<?php'), ('a.py', NULL), ('a.py', ''))"
    for alias in "tu":
        found = ask(f"SELECT language(p, c) FROM {rows} {alias}(p, c)")
        assert found == [("Hack",), ("PHP",), ("Python",), (None,), ("Python",)]
    for key, expected in (("Name", "f"), ("@type", "uast:Function")):
        sql = f"SELECT uast_extract(uast('def f(): 1', 'Python', '//uast:Function'), '{key}')"
        assert ask(sql) == [([expected],)]


def test_a_kept_result_warns_again(ask):
    for path in ("a.pl", "b.pl"):
        with pytest.warns(UserWarning, match='no grammar for "Perl"'):
            assert ask(
                f"SELECT uast(c, language(p)) FROM (VALUES ('{path}', '1')) t(p, c) LIMIT {ord(path[0])}"
            )


def test_keep_files_turns_it_off(git, ask, objects_read):
    ask("SET keep_files = false")
    answers = [bag(ask(sql)) for sql in (STATS, BLAME, OF_FILES)]
    assert kept.kept_kinds() == []
    ask("SET keep_files = true")
    assert [bag(ask(sql)) for sql in (STATS, BLAME, OF_FILES)] == answers
    listed = {each.kind: each.entries for each in kept.kept_kinds()}
    assert listed.items() >= {"commit_stats": 4, "commits": 1, "blame": 1, "loc": 4, "uast": 4}.items()
    since(objects_read), ask("SET keep_files = false"), ask(STATS)
    assert len(since(objects_read)["blob"]) == 4


def test_refs_are_read_every_time(git, ask):
    head = "SELECT commit_stats('r', 'HEAD').Files, len(blame('r', 'HEAD', 'a.py'))"
    assert (len(ask(COMMITS)), ask(head)) == (4, [(1, 3)])
    git("update-ref", "HEAD", "HEAD~")
    assert (len(ask(COMMITS)), ask(head)) == (3, [(1, 2)])


def test_attributes_and_their_drivers(git, ask):
    (git.path / ".git/info").mkdir()
    totals = []
    for change in (
        lambda: None,
        lambda: (git.path / ".gitattributes").write_text("a.py -diff\n"),
        lambda: (git.path / ".git/info/attributes").write_text("*.py diff=own\n"),
        lambda: git("config", "diff.own.binary", "true"),
    ):
        change()
        rows = ask(STATS)
        assert bag(rows) == additions(git)
        totals.append(sum(count for _, count in rows))
    assert totals == [4, 1, 4, 0]


def test_the_mailmap(git, ask, objects_read):
    before = ask(BLAME)
    (git.path / ".mailmap").write_text("<robert@x.org> <bob@x.org>\n")
    since(objects_read)
    assert ask(BLAME) == authors(git) != before and not since(objects_read)


def test_a_history_that_is_cut_and_deepened(git, ask):
    shallow, middle = git.path / ".git/shallow", git("rev-parse", "HEAD~")
    for change in (lambda: None, lambda: shallow.write_text(f"{middle}\n"), shallow.unlink):
        change()
        assert bag(ask(STATS)) == additions(git) and ask(BLAME) == authors(git)


def test_replacements_and_grafts_are_still_ignored(git, ask):
    before = ask(BLAME), set(ask(STATS))
    (git.path / ".git/info").mkdir()
    (git.path / ".git/info/grafts").write_text(git("rev-parse", "HEAD~2") + "\n")
    git("replace", "-f", "HEAD~", "HEAD~2")
    assert (ask(BLAME), set(ask(STATS))) == before


@pytest.mark.parametrize(
    ("name", "queries"), [("HEAD~", [COMMITS, STATS, BLAME]), ("@~:a.py", [STATS, BLAME])]
)
@pytest.mark.parametrize("is_missing", [True, False])
def test_damage_is_met_and_so_is_repair(git, ask, name, queries, is_missing):
    before, path = [bag(ask(sql)) for sql in queries], loose(git, name)
    content = path.read_bytes()
    path.chmod(0o644)
    path.unlink() if is_missing else path.write_bytes(bytes(len(content)))
    for sql in queries:
        with pytest.raises(oncedb.FileError, match='cannot read the git repository "r"'):
            ask(sql)
    path.write_bytes(content)
    assert [bag(ask(sql)) for sql in queries] == before


def test_a_pack_that_is_touched_and_then_damaged(git, ask, objects_read):
    git("repack", "-adq")
    (pack,) = git.path.glob(".git/objects/pack/*.pack")
    first = bag(ask(STATS))
    since(objects_read), pack.touch()
    assert bag(ask(STATS)) == first and not since(objects_read)
    status, content = pack.stat(), pack.read_bytes()
    pack.chmod(0o644)
    pack.write_bytes(content[:30] + bytes(20) + content[50:])
    os.utime(pack, ns=(status.st_atime_ns, status.st_mtime_ns))
    with pytest.raises(oncedb.FileError, match='cannot read the git repository "r"'):
        ask(STATS)


def test_one_repository_lends_nothing_to_another(git, ask):
    stats = "SELECT commit_stats('{}', '" + git("rev-parse", "HEAD") + "').Files"
    Git.init(git.path.parent / "empty")
    git("clone", "-q", "--shared", ".", "../borrower")
    assert ask(stats.format("r")) == ask(stats.format("borrower")) == [(1,)]
    with pytest.raises(oncedb.InvalidInputError, match="is not a commit"):
        ask(stats.format("empty"))
    loose(git, "HEAD~:a.py").unlink()
    with pytest.raises(oncedb.FileError, match=r'"borrower": the object \w+ is missing'):
        ask(stats.format("borrower"))


def test_a_partial_clone_warns_until_it_has_fetched(git, ask):
    git("config", "remote.origin.promisor", "true")
    content = (path := loose(git, "HEAD:a.py")).read_bytes()
    path.unlink()
    queries = "SELECT commit_stats('r', 'HEAD').Files", "SELECT count(*) - count(blob_size) FROM files"
    for sql, expected in [*zip(queries, (None, 1), strict=True)] * 2:
        with pytest.warns(UserWarning, match="partial clone"):
            assert ask(sql) == [(expected,)]
    path.write_bytes(content)
    assert list(map(ask, queries)) == [[(1,)], [(0,)]]


def test_a_scan_that_stops_early_is_not_taken_for_whole(git, ask, monkeypatch):
    monkeypatch.setattr("oncedb.git.scans._BATCH_COMMITS", 1)
    ask("SET threads = 1")
    assert len(ask(f"{COMMITS} LIMIT 1")) == 1 and len(ask(COMMITS)) == 4


def test_what_workers_read_is_kept_here(git, ask, objects_read, monkeypatch):
    monkeypatch.setattr(kept_changes, "_WORTH_A_WORKER", 1)
    monkeypatch.setattr(tables, "_WORTH_A_TRIP", range(10**6))
    monkeypatch.setattr(tables.GitTable, "_has_long_history", lambda *_: True)
    assert bag(ask(STATS)) == additions(git)
    workers.stop_workers()
    monkeypatch.setattr(workers, "_ask", lambda call: None)
    assert bag(ask(STATS)) == additions(git) and len(ask(COMMITS)) == 4
    assert not since(objects_read)


def test_the_least_useful_go_first():
    shelf = kept.Kept(100_000)
    of_store = shelf.of_store("folder", "a state", 8000, lambda last: True)
    of_store.put("small", "used", 1, 100)
    for number in range(500):
        shelf.put("large", number, 1, 2000)
        assert of_store.get("small", "used")
        assert sum(each.size_bytes for each in kept.kept_kinds()) <= shelf.budget
    assert shelf.get("large", 499) and not shelf.get("large", 0)
    assert shelf.of_store("folder", "the next", 8000, lambda last: True) == of_store
    shelf.put("large", "too", 1, shelf.budget // 2)
    assert not shelf.get("large", "too")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_child_keeps_results_although_another_thread_held_the_lock():
    (holder := threading.Thread(target=kept._SHELF.lock.acquire)).start()
    holder.join()
    if not (child := os.fork()):
        is_free = not kept._SHELF.lock.locked()
        os._exit(0 if is_free and (kept.Kept(10_000).put("kind", 1, 1, 1) or kept.kept_kinds()) else 1)
    kept._SHELF.lock.release()
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize(("languages", "comments", "literals"), lines._SYNTAX, ids=lambda it: it[:8])
def test_skipping_plain_text_misses_no_comment(languages, comments, literals):
    stepwise = re.compile(f"(?P<comment>{comments})|{literals}".encode(), re.MULTILINE)
    words = r'''// /* */ # " ' """ ` \ -- [[ ]] <!-- --> =begin =end =cut #= =# <# #> {- -} (* *) ; % r a'''
    rng, tokens = random.Random(0), [*words.split(), *"\n\n\n\n\n   \t\r"]
    for _ in range(150):
        content = "".join(rng.choices(tokens, k=rng.randrange(30))).encode()
        code = stepwise.sub(lambda it: b"\n" * it[0].count(b"\n") if it["comment"] else it[0], content)
        pairs = zip(lines.split_lines(content), code.split(b"\n"), strict=False)
        kinds = [0 if left.strip() else 1 if line.strip() else 2 for line, left in pairs]
        assert lines.Source(content, languages.split(",")[0]).count() == tuple(map(kinds.count, range(4)))


def test_regrouping_the_vendor_patterns_changes_no_match():
    published = linguist._data()["vendor"]
    names = set(re.findall(r"[\w./-]{3,}", published.replace("\\.", ".")))
    paths = [path for name in names for path in (name, f"a/{name}", f"a{name}", f"{name}/b.js")]
    expected = [re.search(published, path) is not None for path in paths]
    assert list(map(linguist.is_vendor, paths)) == expected and 100 < sum(expected) < len(paths)

"""Queries over git repositories, against a plain Python loop and the `git` command.

A first run is in a new process. Its time includes importing the libraries that it uses, but not
`import oncedb`. A second run follows it in the same process.
"""

import json
import subprocess
import time
from collections import Counter

from benchmarks.datasets.repositories import repositories
from benchmarks.harness.cases import Case
from benchmarks.harness.comparing import rows_difference
from benchmarks.harness.engines import quoted, timed
from benchmarks.harness.sides import Side

PER_AUTHOR = "SELECT commit_author_email, count(*) FROM commits GROUP BY 1"
CHANGED_LINES = """
    SELECT repository_id, sum(stats.Total.Additions), sum(stats.Total.Deletions)
    FROM (SELECT repository_id, commit_stats(repository_id, commit_hash) AS stats FROM commits)
    GROUP BY 1"""
BLAMED_FOLDER = "src/user/"
BLAME = f"""
    SELECT line.author, count(*)
    FROM (
        SELECT unnest(blame(repository_id, commit_hash, file_path)) AS line
        FROM refs NATURAL JOIN commit_files
        WHERE ref_name = 'HEAD' AND file_path LIKE '{BLAMED_FOLDER}%'
    )
    GROUP BY 1"""
LANGUAGES = "SELECT language(file_path, blob_content), count(*) FROM files GROUP BY 1"


def prepare(bench):
    commits, files = bench.sized(2000, least=20), bench.sized(200, least=5)
    return {count: repositories(bench, count, commits, files) for count in (bench.sized(50, least=3), 2)}


def run(bench, folders):
    def compare(name, count, sql, rival=None, rival_name=None):
        def work(worker, is_first):
            side_work = (rival,) if worker.side.is_peer else (with_oncedb, sql, is_first)
            return worker.call(*side_work, folders[count], limit=bench.limit())

        peers = [Side(rival_name, "none", bench.options.threads)] if rival else []
        first, second = (
            Case(f"{count} repositories", f"{name}, {run} run", differ=rows_difference)
            for run in ("first", "second")
        )
        for _ in range(bench.options.trials):
            with bench.workers(sides=(*bench.ours, *peers)) as workers:
                first.turn(workers, lambda worker: work(worker, True))
                second.turn(workers, lambda worker: work(worker, False))
        return first, second

    many, few = max(folders), min(folders)
    strings = bench.corpus("git/php_strings.sql").read_text()
    comparisons = {
        "authors": ("commits per author", many, PER_AUTHOR, authors_by_git_log, "git"),
        "stats": ("changed lines", few, CHANGED_LINES, changed_lines_by_git_log, "git"),
        "blame": ("blame", few, BLAME, authors_by_git_blame, "git"),
        "languages": ("language of every version", few, LANGUAGES),
        "strings-many": ("PHP strings", many, strings, strings_by_loop, "Python loop"),
        "strings-few": ("PHP strings", few, strings, strings_by_loop, "Python loop"),
    }
    for comparison in bench.named(comparisons).values():
        yield from compare(*comparison)


def with_oncedb(engine, sql, is_first, folder):
    def query():
        if is_first:
            engine.execute(f"ATTACH {quoted(folder)} AS git (TYPE git); USE git; SET dialect = 'mysql'")
        return engine.arrow(sql)

    seconds, table = timed(query)
    return seconds, [tuple(row.values()) for row in table.to_pylist()]


def strings_by_loop(_, folder):
    started = time.perf_counter()
    import pygit2
    import tree_sitter
    import tree_sitter_php

    language = tree_sitter.Language(tree_sitter_php.language_php())
    parser = tree_sitter.Parser(language)
    query = tree_sitter.Query(language, "[(string) (encapsed_string) (heredoc) (nowdoc)] @literal")

    def point(offset, place):
        return {"offset": offset, "line": place[0] + 1, "col": place[1] + 1}

    def php_files(tree, prefix):
        for entry in tree:
            if entry.type_str == "tree":
                yield from php_files(entry, f"{prefix}{entry.name}/")
            elif entry.name.endswith(".php") and not entry.is_binary:
                yield prefix + entry.name, entry.data

    rows = []
    for path in sorted(folder.iterdir()):
        repository = pygit2.Repository(path)
        for name, content in php_files(repository[repository.head.target].tree, ""):
            root = parser.parse(content).root_node
            if nodes := tree_sitter.QueryCursor(query).captures(root).get("literal"):
                nodes.sort(key=lambda node: (node.start_byte, -node.end_byte))
                places = [
                    {"end": point(n.end_byte, n.end_point), "start": point(n.start_byte, n.start_point)}
                    for n in nodes
                ]
                rows.append((places, path.name, name))
    seconds = time.perf_counter() - started  # the loop is spared writing its positions as text
    return seconds, [([json.dumps(p, separators=(",", ":")) for p in row[0]], *row[1:]) for row in rows]


def git(path, *arguments):
    return subprocess.run(["git", "-C", path, *arguments], capture_output=True, check=True).stdout.decode()


def authors_by_git_log(_, folder):
    started = time.perf_counter()
    counts = Counter()
    for path in sorted(folder.iterdir()):
        counts.update(git(path, "log", "--all", "--format=%ae").splitlines())
    return time.perf_counter() - started, list(counts.items())


def changed_lines_by_git_log(_, folder):
    paths = sorted(folder.iterdir())
    seconds, logs = timed(lambda: [git(path, "log", "--all", "--numstat", "--format=") for path in paths])
    rows = []
    for path, log in zip(paths, logs, strict=True):
        files = [line.split() for line in log.splitlines() if line and "/cache/" not in line]  # vendored
        rows.append((path.name, sum(int(file[0]) for file in files), sum(int(file[1]) for file in files)))
    return seconds, rows


def authors_by_git_blame(_, folder):
    def blame():
        return [
            git(path, "blame", "--line-porcelain", "HEAD", "--", name)
            for path in sorted(folder.iterdir())
            for name in git(path, "ls-tree", "-r", "--name-only", "HEAD", BLAMED_FOLDER).splitlines()
        ]

    seconds, blamed = timed(blame)
    lines = (line for text in blamed for line in text.splitlines() if line.startswith("author-mail "))
    return seconds, list(Counter(line[13:-1] for line in lines).items())

"""Queries over git repositories, against a plain Python loop and the `git` command.

Each run is the first in a new process. Its time includes importing the libraries that it uses, but not
`import oncedb`.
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


def prepare(bench):
    commits, files = bench.sized(2000, least=20), bench.sized(200, least=5)
    return {count: repositories(bench, count, commits, files) for count in (bench.sized(50, least=3), 2)}


def run(bench, folders):
    def compare(name, count, sql, rival, rival_name):
        def work(worker):
            side_work = (rival,) if worker.side.is_peer else (with_oncedb, sql)
            return worker.call(*side_work, folders[count], limit=bench.limit())

        case = Case(f"{count} repositories", name, differ=rows_difference)
        for _ in range(bench.options.trials):
            with bench.workers(
                sides=(*bench.ours, Side(rival_name, "none", bench.options.threads))
            ) as workers:
                case.turn(workers, work)
        return case

    yield compare("commits per author", max(folders), PER_AUTHOR, authors_by_git_log, "git log")
    strings = bench.corpus("git/php_strings.sql").read_text()
    for count in folders:
        yield compare("PHP strings", count, strings, strings_by_loop, "Python loop")


def with_oncedb(engine, sql, folder):
    def query():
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


def authors_by_git_log(_, folder):
    started = time.perf_counter()
    counts = Counter()
    for path in sorted(folder.iterdir()):
        log = subprocess.run(
            ["git", "-C", path, "log", "--all", "--format=%ae"], capture_output=True, check=True
        )
        counts.update(log.stdout.decode().splitlines())
    return time.perf_counter() - started, list(counts.items())

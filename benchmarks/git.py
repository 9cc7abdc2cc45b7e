"""Queries over git repositories, against a plain Python loop and the `git` command.

    python -m benchmarks.git [--repositories 50] [--commits 2000] [--files 200] [--folder PATH]

Each run is the first in a new process, and its time includes importing the libraries that it uses. OnceDB's
own import, which is the same for any query, is shown apart.
"""

import argparse
import json
import multiprocessing
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

PHP_STRINGS = Path(__file__).parents[2] / "shared/corpora/git/php_strings.sql"
PER_AUTHOR = "SELECT commit_author_email, count(*) FROM commits GROUP BY 1"
_WORDS = "user", "order", "route", "cache", "token", "header", "stream", "request", "value", "error"


def php_method(rng):
    one, other = rng.sample(_WORDS, 2)
    return f"""
    /** Finds the {one} for a {other}. */
    public function {one}{rng.randrange(10**6)}(array ${one}, ?string ${other} = null): array
    {{
        if (!isset(${one}['{other}']) || count(${one}) > {rng.randrange(100)}) {{
            throw new \\RuntimeException("No {other} in ${other}");
        }}
        return array_merge($this->{one}, ['{one}' => strtolower(${other} ?? 'none')]);
    }}
"""


def generate(path, seed, commits, files):
    """A packed repository whose commits each change a method in one file."""
    rng = random.Random(seed)
    methods = [[php_method(rng) for _ in range(rng.randrange(2, 20))] for _ in range(files)]
    script = []
    for number in range(commits):
        author = rng.randrange(40)
        who = f"Author {author} <author{author}@example.com> {1_500_000_000 + number * 3600} +0000"
        message = f"Change the {' and the '.join(rng.sample(_WORDS, 3))}\n"
        script.append(
            f"commit refs/heads/main\nauthor {who}\ncommitter {who}\ndata {len(message)}\n{message}"
        )
        for file in [rng.randrange(files)] if number else range(files):
            methods[file][rng.randrange(len(methods[file]))] = php_method(rng)
            content = f"<?php\n\nnamespace App;\n\nclass C{file}\n{{{''.join(methods[file])}}}\n"
            name = f"src/{_WORDS[file % len(_WORDS)]}/C{file}.php"
            script.append(f"M 100644 inline {name}\ndata {len(content)}\n{content}")
    building = path.with_suffix(".part")
    subprocess.run(["git", "init", "-q", "--bare", "-b", "main", building], check=True)
    subprocess.run(
        ["git", "-C", building, "fast-import", "--quiet", "--force"],
        input="".join(script).encode(),
        check=True,
    )
    subprocess.run(["git", "-C", building, "repack", "-adq"], check=True)
    building.rename(path)


def with_oncedb(folder, sql):
    """The seconds of a first run, those of importing OnceDB, the seconds of a second run, and the rows."""
    started = time.perf_counter()
    import oncedb

    with oncedb.connect() as db:
        imported = time.perf_counter()
        quoted = str(folder).replace("'", "''")
        db.sql(f"ATTACH '{quoted}' AS git (TYPE git); USE git; SET dialect = 'mysql'")
        table = db.sql(sql).to_arrow()
        ended = time.perf_counter()
        db.sql(sql).to_arrow()
        times = {
            "first": ended - imported,
            "import": imported - started,
            "second": time.perf_counter() - ended,
        }
    return times, [tuple(row.values()) for row in table.to_pylist()]


def strings_by_loop(folder):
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
    return {"first": seconds}, [
        ([json.dumps(p, separators=(",", ":")) for p in row[0]], *row[1:]) for row in rows
    ]


def authors_by_git_log(folder):
    started = time.perf_counter()
    counts = Counter()
    for path in sorted(folder.iterdir()):
        log = subprocess.run(
            ["git", "-C", path, "log", "--all", "--format=%ae"], capture_output=True, check=True
        )
        counts.update(log.stdout.decode().splitlines())
    return {"first": time.perf_counter() - started}, list(counts.items())


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def compare(title, folder, sql, rival, rival_name, repeats):
    """Prints a line of medians, and returns whether the answers were the same."""
    ours, theirs, same = [], [], True
    for _ in range(repeats):
        times, rows = in_new_process(with_oncedb, folder, sql)
        rival_times, expected = in_new_process(rival, folder)
        same &= bool(rows) and sorted(rows) == sorted(expected)
        ours.append(times)
        theirs.append(rival_times["first"])
    first, second, imported = (
        statistics.median(t[key] for t in ours) for key in ("first", "second", "import")
    )
    other = statistics.median(theirs)
    figures = f"{imported:>8.2f}{first:>8.2f}{second:>8.2f}{other:>8.2f}{other / first:>7.1f}x"
    print(f"{title:<42}{figures}  {rival_name}" + "  WRONG: the answers differ" * (not same), flush=True)
    return same


def run(arguments, top):
    whole = top / f"{arguments.repositories}x{arguments.commits}x{arguments.files}"
    pair = whole.with_name(f"{whole.name}-pair")
    for folder in (whole, pair):
        folder.mkdir(parents=True, exist_ok=True)
    for seed in range(arguments.repositories):
        if not (path := whole / f"r{seed:03}").exists():
            generate(path, seed, arguments.commits, arguments.files)
        if seed < 2 and not (pair / path.name).exists():
            (pair / path.name).symlink_to(path)
    many = f"{arguments.repositories} repositories"
    cases = [(f"commits per author, {many}", whole, PER_AUTHOR, authors_by_git_log, "git log")]
    if PHP_STRINGS.exists():
        for size, folder in ((many, whole), ("2 repositories", pair)):
            cases.append(
                (f"PHP strings, {size}", folder, PHP_STRINGS.read_text(), strings_by_loop, "Python loop")
            )
    else:
        print(f"The PHP strings query is skipped: {PHP_STRINGS} is absent.")
    print(f"Each repository has {arguments.commits:,} commits and {arguments.files} PHP files.")
    print(f"{'seconds':<42}{'import':>8}{'first':>8}{'second':>8}{'other':>8}{'speed':>8}")
    verdicts = [compare(*case, arguments.repeats) for case in cases]
    return all(verdicts)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in (("repositories", 50), ("commits", 2000), ("files", 200), ("repeats", 3)):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument(
        "--folder", type=Path, help="keep the generated repositories here, and use them again"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        return 0 if run(arguments, (arguments.folder or Path(scratch)).resolve()) else 1


if __name__ == "__main__":
    sys.exit(main())

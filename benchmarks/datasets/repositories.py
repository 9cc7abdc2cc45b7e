"""Git repositories of PHP files."""

import random
import subprocess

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


def repositories(bench, count, commits, files):
    """A folder of that many."""

    def make(folder):
        folder.mkdir()
        for seed in range(count):
            generate(folder / f"r{seed:03}", seed, commits, files)

    return bench.kept(f"git-{count}x{commits}x{files}", make)

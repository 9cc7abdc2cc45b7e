"""Makes repositories with the `git` command, and asks it for the rows that each table should have."""

import datetime as dt
import functools
import os
import random
import subprocess
from pathlib import Path

ENVIRONMENT = {
    "PATH": os.environ["PATH"],
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{role}_NAME": "Ada" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "ada@example.com" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_DATE": "1700000000 +0100" for role in ("AUTHOR", "COMMITTER")},
}
AUTHORS = ["Ada <ada@example.com>", "Zoë Ñandú <zoe@example.org>", "李 雷 <li@example.net>"]


class Git:
    def __init__(self, path):
        self.path = Path(path)

    def frozen(self):
        """It will not change any more, so git is asked each question once."""
        self.raw = functools.cache(self.raw)
        return self

    @classmethod
    def init(cls, path, *options):
        Path(path).mkdir(parents=True, exist_ok=True)
        git = cls(path)
        git("init", "-q", "-b", "main", *options)
        return git

    def raw(self, *arguments, input=None):
        command = ["git", "-c", "safe.directory=*", "-C", self.path, *arguments]
        done = subprocess.run(command, input=input, env=ENVIRONMENT, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def __call__(self, *arguments, input=None):
        return self.raw(*arguments, input=input).decode().rstrip("\n")

    def lines(self, *arguments):
        return self(*arguments).splitlines()

    def commit(self, files, message="Change", *options):
        """`files` maps a path to its content, or to None to remove it."""
        for name, content in files.items():
            path = self.path / os.fsdecode(name)
            if content is None:
                path.unlink()
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content.encode() if isinstance(content, str) else content)
        self("add", "-A")
        self("commit", "-q", "--allow-empty", "-m", message, *options)
        return self("rev-parse", "HEAD")

    def write(self, kind, content):
        """Stores an object, however malformed."""
        return self("hash-object", "-w", "--literally", "-t", kind, "--stdin", input=content)

    # The oracle: rows without their repository_id.

    def rows(self, table):
        return getattr(self, f"_{table}")()

    def _repositories(self):
        return [()]

    def _refs(self):
        lines = self.lines("for-each-ref", "--format=%(refname) %(symref)")
        names = ["HEAD", *(line.strip() for line in lines if line.endswith(" "))]
        asked = "".join(f"{name}^{{}}\n" for name in names).encode()
        found = self("cat-file", "--batch-check", input=asked).splitlines()
        answers = zip(names, map(str.split, found), strict=True)
        return [(n, a[0] if a[1] == "commit" else None) for n, a in answers if a[1] != "missing"]

    def _commits(self):
        rows = []
        log = self("log", "--all", "-z", "--format=%H%n%an%n%ae%n%at%n%cn%n%ce%n%ct%n%T%n%P%n%B")
        for entry in filter(None, log.split("\0")):
            hash, author, email, written, committer, address, made, tree, parents, text = entry.split("\n", 9)
            people = author, email, _time(written), committer, address, _time(made)
            rows.append((hash, *people, text, tree, parents.split()))
        return rows

    def _objects(self, kind):
        listing = map(str.split, self.lines("cat-file", "--batch-all-objects", "--batch-check"))
        return [hash for hash, found, _ in listing if found == kind]

    def _blobs(self):
        rows, hashes = [], self._objects("blob")
        output, at = self.raw("cat-file", "--batch", input="".join(f"{h}\n" for h in hashes).encode()), 0
        for hash in hashes:
            start = output.index(b"\n", at) + 1
            size = int(output[at:start].split()[2])
            rows.append((hash, size, output[start : start + size]))
            at = start + size + 1
        return rows

    def listing(self, tree, *options):
        """The mode, kind, hash and path of each entry."""
        entries = (
            entry.split("\t", 1) for entry in self("ls-tree", "-z", *options, tree).split("\0") if entry
        )
        return [(*details.lstrip("0").split(), path) for details, path in entries]

    def _tree_entries(self):
        trees = self._objects("tree")
        return [(name, hash, tree, mode) for tree in trees for mode, _, hash, name in self.listing(tree)]

    def _snapshots(self):
        roots = map(str.split, self.lines("log", "--all", "--format=%H %T"))
        return [(commit, tree, self.listing(tree, "-r", "-t")) for commit, tree in roots]

    def _files(self):
        contents = {hash: (content, size) for hash, size, content in self._blobs()}
        roots = {tree: entries for _, tree, entries in self._snapshots()}
        return [
            (path, hash, tree, mode, *contents[hash])
            for tree, entries in roots.items()
            for mode, kind, hash, path in entries
            if kind == "blob"
        ]

    def _ref_commits(self):
        graph = map(str.split, self.lines("log", "--all", "--format=%H %P"))
        parents = {hash: before for hash, *before in graph}
        rows = []
        for name, tip in self._refs():
            depths, pending = {}, [(tip, 0)] if tip else []
            while pending:
                hash, depth = pending.pop()
                if hash not in depths:
                    depths[hash] = depth
                    pending += [(parent, depth + 1) for parent in reversed(parents[hash])]
            assert set(depths) == set(self.lines("rev-list", tip) if tip else ())
            rows += [(hash, name, depth) for hash, depth in depths.items()]
        return rows

    def _commit_trees(self):
        return [
            (commit, hash)
            for commit, tree, entries in self._snapshots()
            for hash in {tree, *(hash for _, kind, hash, _ in entries if kind == "tree")}
        ]

    def _commit_blobs(self):
        return list({(commit, blob) for commit, _, blob, _ in self._commit_files()})

    def _commit_files(self):
        return [
            (commit, path, hash, tree)
            for commit, tree, entries in self._snapshots()
            for _, kind, hash, path in entries
            if kind == "blob"
        ]


def _time(seconds):
    return dt.datetime(1970, 1, 1) + dt.timedelta(seconds=int(seconds))


def generate(path, seed, commits=30, bare=False):
    """Branches, merges, renames, copies, deletions and tags; packed, loose and unreachable objects."""
    rng = random.Random(seed)
    git = Git.init(path, *["--bare"] * bare)
    script, tips, files = [], {}, {}

    def data(text):
        script.append(f"data {len(text.encode())}\n{text}")

    for mark in range(1, commits + 1):
        branch = "main" if mark == 1 else rng.choice(["main", "main", "topic", "fix/ü"])
        parent = tips.get(branch) or tips.get("main")
        state = files[mark] = dict(files.get(parent, {}))
        script.append(f"commit refs/heads/{branch}\nmark :{mark}")
        for role, zone in (("author", "-0730"), ("committer", "+0200")):
            script.append(f"{role} {rng.choice(AUTHORS)} {1_600_000_000 + mark * 90_000 + len(role)} {zone}")
        data(f"Change {mark} of {seed}\n\nauthor of a body line\n")
        if parent:
            script.append(f"from :{parent}")
            others = sorted(set(tips.values()) - {parent})
            script += [f"merge :{other}" for other in others if rng.random() < 0.25]
        for _ in range(rng.randrange(4) if state else 4):
            folder = rng.choice(["", "src/", "src/deep/er/", "lib é/"])
            name = f"{folder}f{rng.randrange(5)}.{rng.choice(['php', 'py', 'txt'])}"
            if (action := rng.random()) < 0.3 and state and name not in state:
                old = rng.choice(sorted(state))
                script.append(f'{"R" if action < 0.2 else "C"} "{old}" "{name}"')
                state[name] = state.pop(old) if action < 0.2 else state[old]
            elif action < 0.4 and name in state:
                script.append(f"D {name}")
                del state[name]
            else:
                lines = list(state.get(name) or [_line(name, rng, first=True)])
                for _ in range(rng.randrange(1, 5)):
                    at = rng.randrange(1, len(lines) + 1)
                    lines[at : at + rng.randrange(2)] = [_line(name, rng)]
                state[name] = lines
                script.append(f"M {rng.choice(['100644'] * 5 + ['100755'])} inline {name}")
                data("".join(lines))
        tips[branch] = mark
        if mark % 7 == 0:
            script.append(f"tag v{mark}\nfrom :{mark}\ntagger {AUTHORS[0]} 1600000000 +0000")
            data("A release\n")
        elif mark % 11 == 0:
            script.append(f"reset refs/tags/light{mark}\nfrom :{mark}")
    git("-c", "fastimport.unpackLimit=0", "fast-import", "--quiet", input="\n".join([*script, ""]).encode())
    git("pack-refs", "--all")
    git("update-ref", "refs/remotes/origin/main", "main~1")
    git("symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/main")
    if not bare:
        git("reset", "-q", "--hard")
        (git.path / "link").symlink_to("src")
        git.commit({"image.png": b"\x89PNG\0\xff\xfe", "empty.php": ""}, "Add loose objects")
    blob = git.write("blob", f"unreachable {seed}\n".encode())
    git.unreachable_tree = git("mktree", input=f"100644 blob {blob}\tlost.txt\n".encode())
    git.unreachable_commit = git("commit-tree", "-m", "Lost", "-p", "main", git.unreachable_tree)
    return git


def _line(name, rng, first=False):
    number = rng.randrange(10**9)
    if name.endswith(".php"):
        return "<?php\n" if first else rng.choice([f"echo 's{number}';\n"] * 3 + [f"// {number}\n", "\n"])
    return rng.choice([f"x = {number}\n"] * 3 + [f"# {number}\n"])

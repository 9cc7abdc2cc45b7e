"""The entries of a tree, and the files and trees below it."""

from __future__ import annotations

import re
import stat
from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple

from oncedb.git.repository import TREE, DamageError, Repository
from oncedb.git.text import escape_name

FOLDER, SYMLINK, SUBMODULE = "40000", "120000", "160000"
_ENTRY = re.compile(rb"[0-7]+ [^\0]+\0.{20}", re.DOTALL)
_REMEMBERED_FILES = 1 << 20


class Entry(NamedTuple):
    name: str
    hash: str
    mode: str


class Files(NamedTuple):
    """Columns of equal length."""

    paths: list[str]
    blobs: list[str]
    modes: list[str]


def entries(repository: Repository, tree: str) -> list[Entry]:
    """None at all for a tree that a partial clone lacks."""
    return list(map(entry_of, raw_entries(tree, repository.read_promised(tree, TREE) or b"")))


def raw_entries(tree: str, raw: bytes) -> list[bytes]:
    found: list[bytes] = _ENTRY.findall(raw)
    if sum(map(len, found)) != len(raw):
        raise DamageError(f"the tree {tree} is malformed")
    return found


@lru_cache(maxsize=1 << 15)  # from one version of a tree to the next, most entries stay
def entry_of(raw: bytes) -> Entry:
    mode, _, name = raw[:-21].partition(b" ")
    return Entry(escape_name(name), raw[-20:].hex(), _canonical_mode(int(mode, 8)))


def _canonical_mode(mode: int) -> str:
    """Old trees hold modes such as 100664, which git shows as it would write them today."""
    mode &= 0xFFFF
    if stat.S_ISREG(mode):
        return "100755" if mode & stat.S_IXUSR else "100644"
    return FOLDER if stat.S_ISDIR(mode) else SYMLINK if stat.S_ISLNK(mode) else SUBMODULE


class TreeWalker:
    """Lists what is below root trees. A subtree that the last few roots had too is not read again."""

    def __init__(
        self,
        repository: Repository,
        paths: Collection[str] | None = None,
        blobs: Collection[str] | None = None,
    ) -> None:
        """With `paths` or `blobs`, only such files are listed, and only folders on those paths are read."""
        self._repository, self._paths, self._blobs = repository, paths, blobs
        self._folders = {path[: slash.end()] for path in paths or () for slash in re.finditer("/", path)}
        self._files: dict[tuple[str, str], Files] = {}
        self._trees: dict[str, list[str]] = {}
        self._remembered = 0

    def files(self, tree: str, prefix: str = "") -> Files:
        """Submodules are left out. The lists must not be changed."""
        if known := self._files.get((tree, prefix)):
            return known
        paths, blobs, modes = found = Files([], [], [])
        for name, hash, mode in entries(self._repository, tree):
            path = prefix + name
            if mode == FOLDER:
                if self._paths is None or f"{path}/" in self._folders:
                    below = self.files(hash, f"{path}/")
                    paths += below.paths
                    blobs += below.blobs
                    modes += below.modes
            elif (
                mode != SUBMODULE
                and (self._paths is None or path in self._paths)
                and (self._blobs is None or hash in self._blobs)
            ):
                paths.append(path)
                blobs.append(hash)
                modes.append(mode)
        self._make_room(len(paths))
        self._files[tree, prefix] = found
        return found

    def trees(self, tree: str) -> list[str]:
        """The tree itself and those below it, each once."""
        if known := self._trees.get(tree):
            return known
        found = [tree]
        for _, hash, mode in entries(self._repository, tree):
            if mode == FOLDER:
                found += self.trees(hash)
        self._make_room(len(found))
        self._trees[tree] = found = list(dict.fromkeys(found))
        return found

    def _make_room(self, rows: int) -> None:
        self._remembered += rows + 10
        if self._remembered > _REMEMBERED_FILES:
            self._files.clear()
            self._trees.clear()
            self._remembered = rows

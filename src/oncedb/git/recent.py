"""Reads the objects of neighbouring commits, which share most of them, and compares their trees."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache, partial

from oncedb.bounded_cache import BoundedCache
from oncedb.errors import InvalidInputError
from oncedb.git import commits
from oncedb.git.commits import Commit
from oncedb.git.repository import BLOB, TREE, DamageError, Repository
from oncedb.git.trees import FOLDER, SUBMODULE, Entry, entry_of, raw_entries

HASH = re.compile("[0-9a-f]{40}")
_MOST_BLOBS, _MOST_BLOB_BYTES = 1024, 1 << 24


class UnfetchedError(Exception):
    """A partial clone lacks an object that the answer needs."""


class RecentObjects:
    """It remembers the latest few, for as long as it lives."""

    def __init__(self, repository: Repository) -> None:
        self.repository = repository
        self.commit = lru_cache(1 << 13)(partial(commits.read_commit, repository))
        self._entries = lru_cache(256)(partial(_entries, repository))
        self._child = lru_cache(1 << 16)(partial(_child, repository))
        self._blobs = BoundedCache[str, bytes](_MOST_BLOBS, _MOST_BLOB_BYTES)

    def resolve(self, revision: str) -> Commit:
        """A hash, a ref, or anything else that `git rev-parse` takes."""
        if HASH.fullmatch(revision):
            with suppress(DamageError):  # it may be a tag's, or nothing's
                return self.commit(revision)
        return self.commit(commit_named(self.repository, revision))

    def content(self, blob: str) -> bytes:
        if (content := self._blobs.get(blob)) is None:
            content = _read(self.repository, blob, BLOB)
            self._blobs.put(blob, content, len(content))
        return content

    def file(self, tree: str, path: str) -> Entry | None:
        """Named by its path."""
        *folders, name = path.split("/")
        for folder in folders:
            if (below := self._child(tree, folder, True)) is None:
                return None
            tree = below.hash
        found = self._child(tree, name, False)
        return found and Entry(path, found.hash, found.mode)

    def differences(
        self, old: str | None, new: str | None, prefix: str = ""
    ) -> Iterator[tuple[Entry | None, Entry | None]]:
        """The files that differ between two trees, each named by its path. Equal folders are not read."""
        olds, news = self._entries(old), self._entries(new)
        before, after = _by_name(olds - news), _by_name(news - olds)
        for name in sorted(before.keys() | after.keys()):
            one, other = before.get(name), after.get(name)
            if one == other:  # their modes are only spelled differently
                continue
            path = prefix + name
            if name.endswith("/"):
                yield from self.differences(one.hash if one else None, other.hash if other else None, path)
            else:
                yield one and Entry(path, one.hash, one.mode), other and Entry(path, other.hash, other.mode)


def commit_named(repository: Repository, revision: str) -> str:
    try:
        hash = revision
        if revision == "HEAD":
            hash = repository.head() or ""
        elif not HASH.fullmatch(revision):
            hash = str(repository.git.revparse_single(revision).id)
        commit = repository.peel(hash) if repository.header(hash) else None
    except (KeyError, ValueError):
        commit = None
    if commit is None:
        name = repository.pinned.location.id
        raise InvalidInputError(f'"{revision:.80}" is not a commit of the git repository "{name}"')
    return commit


def _read(repository: Repository, hash: str, kind: int) -> bytes:
    if (content := repository.read_promised(hash, kind)) is None:
        raise UnfetchedError
    return content


def _entries(repository: Repository, tree: str | None) -> frozenset[bytes]:
    return frozenset(raw_entries(tree, _read(repository, tree, TREE)) if tree else ())


def _child(repository: Repository, tree: str, name: str, is_folder: bool) -> Entry | None:
    for entry in map(entry_of, raw_entries(tree, _read(repository, tree, TREE))):
        if entry.name == name and entry.mode != SUBMODULE and (entry.mode == FOLDER) == is_folder:
            return entry
    return None


def _by_name(raws: frozenset[bytes]) -> dict[str, Entry]:
    """A malformed tree may name a file twice. Sorting settles which one counts."""
    found = map(entry_of, sorted(raws))
    return {entry.name + "/" * (entry.mode == FOLDER): entry for entry in found if entry.mode != SUBMODULE}

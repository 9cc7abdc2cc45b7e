"""Who last changed each line. libgit2's own blame takes a blob that it cannot read for a new file."""

from __future__ import annotations

import heapq
from bisect import bisect_right
from functools import cache, lru_cache, partial
from typing import NamedTuple

from oncedb.git import commits
from oncedb.git.changes import UnfetchedError, blob_content, differences, hunks, resolve
from oncedb.git.lines import split_lines
from oncedb.git.mailmap import Mailmap
from oncedb.git.renames import find_renames
from oncedb.git.repository import Repository
from oncedb.git.text import decode, is_binary
from oncedb.git.trees import Entry, TreeWalker

Lines = list[tuple[int, int]]  # each one's number in some version of the file, and in the last


class _Version(NamedTuple):
    commit: str
    file: Entry


def blame(repository: Repository, revision: str, path: str) -> list[tuple[str | None, str]] | None:
    """Each line's author, by e-mail address, and its text. None for a binary file, or if there is none."""
    search = _Search(repository)
    try:
        last = search.version(resolve(repository, revision)[0], path)
        if last is None or is_binary(content := search.content(last.file.hash)):
            return None
        texts = split_lines(content)
        authors = search.authors(last, len(texts))
    except UnfetchedError:
        return None
    return None if "partial" in repository.warnings else list(zip(authors, map(decode, texts), strict=True))


class _Search:
    """A version hands each line that a parent's version has too on to that one, and keeps the rest."""

    def __init__(self, repository: Repository) -> None:
        self._repository, self._mailmap = repository, Mailmap(repository)
        self.content = lru_cache(16)(partial(blob_content, repository))
        self._commit = lru_cache(1024)(partial(commits.read_commit, repository))
        self._walker = cache(lambda path: TreeWalker(repository, [path]))

    def version(self, commit: str, path: str) -> _Version | None:
        paths, blobs, modes = self._walker(path).files(self._commit(commit)[1])
        return _Version(commit, Entry(path, blobs[0], modes[0])) if paths else None

    def authors(self, last: _Version, count: int) -> list[str | None]:
        authors: list[str | None] = [None] * count
        held = {last: [(line, line) for line in range(count)]}
        queue = [(0, last)]  # newest first, so that branches meet again before their base is looked at
        while queue:
            _, version = heapq.heappop(queue)
            lines = held.pop(version)
            for earlier in self._earlier(version):
                shared, lines = self._divide(earlier.file.hash, version.file.hash, lines)
                if shared and earlier not in held:
                    time = commits.microseconds(self._commit(earlier.commit)[3], commits.COMMITTER)
                    heapq.heappush(queue, (-(time or 0), earlier))
                    held[earlier] = shared
                elif shared:
                    held[earlier] += shared
            author = self._author(version.commit) if lines else None
            for _, line in lines:
                authors[line] = author
        return authors

    def _author(self, commit: str) -> str | None:
        name, email = commits.person(self._commit(commit)[3], commits.AUTHOR)
        return email if email is None else self._mailmap.address(name or "", email)

    def _earlier(self, version: _Version) -> list[_Version]:
        """The file in each parent, or only in one that has it unchanged. Its own path is tried first."""
        parents = self._commit(version.commit)[2]
        found: dict[str, _Version] = {}
        for find in (partial(self.version, path=version.file.name), partial(self._renamed, version)):
            for parent in parents:
                if parent not in found and (earlier := find(parent)):
                    if earlier.file.hash == version.file.hash:
                        return [earlier]
                    found[parent] = earlier
        return [found[parent] for parent in parents if parent in found]

    def _renamed(self, version: _Version, parent: str) -> _Version | None:
        pairs = differences(self._repository, self._commit(parent)[1], self._commit(version.commit)[1], "")
        renames = find_renames([old for old, new in pairs if old and not new], [version.file], self.content)
        return _Version(parent, renames[0][0]) if renames else None

    def _divide(self, old: str, new: str, lines: Lines) -> tuple[Lines, Lines]:
        """Those that the blob `old` has too, numbered as they are there; and the others."""
        if old == new or not lines:
            return lines, []
        changes = [(range(0), range(0)), *hunks(self.content(old), self.content(new))]
        starts = [inserted.start for _, inserted in changes]
        shared, own = [], []
        for line, final in lines:
            removed, inserted = changes[bisect_right(starts, line) - 1]
            if line in inserted:
                own.append((line, final))
            else:
                shared.append((line - inserted.stop + removed.stop, final))
        return shared, own

"""Who last changed each line. libgit2's own blame takes a blob that it cannot read for a new file."""

from __future__ import annotations

import heapq
from bisect import bisect_right
from functools import partial
from typing import NamedTuple

from oncedb.git import commits
from oncedb.git.changes import hunks
from oncedb.git.kept import Kept
from oncedb.git.lines import split_lines
from oncedb.git.mailmap import Mailmap
from oncedb.git.recent import HASH, RecentObjects, UnfetchedError, commit_named
from oncedb.git.renames import find_renames
from oncedb.git.repository import Repository
from oncedb.git.text import decode, is_binary
from oncedb.git.trees import Entry

Lines = list[tuple[int, int]]  # each one's number in some version of the file, and in the last
Author = tuple[str | None, str | None]  # the name and the address, as recorded

_AUTHORS = "blame"  # by commit and path: the blob, and each line's author
_TEXTS = "blamed files"  # by blob: its content


class _Version(NamedTuple):
    commit: str
    file: Entry


class Blamer:
    """A version hands each line that a parent's version has too on to that one, and keeps the rest.

    The search ends at a version whose authors are kept. They are kept as recorded, since the mailmap changes.
    """

    def __init__(self, repository: Repository, kept: Kept) -> None:
        self._repository, self._kept, self._mailmap = repository, kept, Mailmap(repository)
        self._objects = RecentObjects(repository)
        self._commit, self._content = self._objects.commit, self._objects.content

    def blame(self, revision: str, path: str) -> list[tuple[str | None, str]] | None:
        """Each line's author, by e-mail address, and its text. None for a binary file, or for no file."""
        commit = revision if HASH.fullmatch(revision) else commit_named(self._repository, revision)
        try:
            if known := self._kept.load(_AUTHORS, (commit, path)):
                blob, authors = known
                texts = self._texts(blob)
            elif last := self._version(self._objects.resolve(commit)[0], path):
                texts = self._texts(last.file.hash)
                authors = self._authors(last, len(texts)) if texts else []
                self._kept.save(_AUTHORS, (last.commit, path), (last.file.hash, authors))
            else:
                return None
        except UnfetchedError:
            return None
        addresses = {author: self._address(*author) for author in set(authors)}
        return None if texts is None else list(zip(map(addresses.get, authors), texts, strict=True))

    def _address(self, name: str | None, email: str | None) -> str | None:
        return email if email is None else self._mailmap.address(name or "", email)

    def _texts(self, blob: str) -> list[str] | None:
        if (content := self._kept.get(_TEXTS, blob)) is None:
            content = self._content(blob)
            self._kept.put(_TEXTS, blob, content, len(content))
        return None if is_binary(content) else list(map(decode, split_lines(content)))

    def _version(self, commit: str, path: str) -> _Version | None:
        file = self._objects.file(self._commit(commit)[1], path)
        return _Version(commit, file) if file else None

    def _authors(self, last: _Version, count: int) -> list[Author]:
        authors: list[Author] = [(None, None)] * count
        held = {last: [(line, line) for line in range(count)]}
        queue = [(0, last)]  # newest first, so that branches meet again before their base is looked at
        while queue:
            _, version = heapq.heappop(queue)
            lines = held.pop(version)
            known = self._kept.load(_AUTHORS, (version.commit, version.file.name))
            if known and known[1]:  # a binary version has none
                for line, final in lines:
                    authors[final] = known[1][line]
                continue
            for earlier in self._earlier(version):
                shared, lines = self._divide(earlier.file.hash, version.file.hash, lines)
                if shared and earlier not in held:
                    heapq.heappush(queue, (-self._time(earlier.commit), earlier))
                    held[earlier] = shared
                elif shared:
                    held[earlier] += shared
            if lines:
                name, email = commits.person(self._commit(version.commit)[3], commits.AUTHOR)
                author = name, email
                for _, final in lines:
                    authors[final] = author
        return authors

    def _time(self, commit: str) -> int:
        return commits.microseconds(self._commit(commit)[3], commits.COMMITTER) or 0

    def _earlier(self, version: _Version) -> list[_Version]:
        """The file in each parent, or only in one that has it unchanged. Its own path is tried first."""
        parents = self._commit(version.commit)[2]
        found: dict[str, _Version] = {}
        for find in (partial(self._version, path=version.file.name), partial(self._renamed, version)):
            for parent in parents:
                if parent not in found and (earlier := find(parent)):
                    if earlier.file.hash == version.file.hash:
                        return [earlier]
                    found[parent] = earlier
        return [found[parent] for parent in parents if parent in found]

    def _renamed(self, version: _Version, parent: str) -> _Version | None:
        pairs = self._objects.differences(self._commit(parent)[1], self._commit(version.commit)[1])
        renames = find_renames([old for old, new in pairs if old and not new], [version.file], self._content)
        return _Version(parent, renames[0][0]) if renames else None

    def _divide(self, old: str, new: str, lines: Lines) -> tuple[Lines, Lines]:
        """Those that the blob `old` has too, numbered as they are there; and the others."""
        if old == new or not lines:
            return lines, []
        changes = [(range(0), range(0)), *hunks(self._content(old), self._content(new))]
        starts = [inserted.start for _, inserted in changes]
        shared, own = [], []
        for line, final in lines:
            removed, inserted = changes[bisect_right(starts, line) - 1]
            if line in inserted:
                own.append((line, final))
            else:
                shared.append((line - inserted.stop + removed.stop, final))
        return shared, own

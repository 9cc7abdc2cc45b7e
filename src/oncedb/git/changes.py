"""What differs between two commits."""

from __future__ import annotations

from collections.abc import Iterator

import pygit2
from pygit2.enums import DiffOption

from oncedb.bounded_cache import BoundedCache
from oncedb.git import linguist
from oncedb.git.lines import Source
from oncedb.git.recent import RecentObjects, UnfetchedError
from oncedb.git.renames import find_renames
from oncedb.git.repository import Repository
from oncedb.git.text import is_binary
from oncedb.git.trees import SYMLINK, Entry

# The path, the language, and the lines added and deleted of each of `lines.KINDS`. Plain tuples are kept.
FileChange = tuple[str, str | None, tuple[int, ...], tuple[int, ...]]
Attributes = dict[str, bool | None]  # what `Repository.diffs_as_text` said of some paths
Changes = tuple[list[FileChange], Attributes]  # and all that they rest on, besides objects

_DIFF_OPTIONS = DiffOption.FORCE_TEXT | DiffOption.INDENT_HEURISTIC
_MOST_SOURCES, _MOST_SOURCE_BYTES = 1024, 1 << 23
_MOST_PAIRS = 1 << 16
_NO_LINES = (0, 0, 0, 0)


class Comparer:
    """A blob is one commit's new version and another's old, and a merge repeats its branch's changes.

    So it remembers the latest blobs' lines, and what the latest pairs of files came to.
    """

    def __init__(self, repository: Repository) -> None:
        self._repository, self._objects = repository, RecentObjects(repository)
        self._sources = BoundedCache[tuple[str, str | None], Source](_MOST_SOURCES, _MOST_SOURCE_BYTES)
        self._pairs: dict[tuple[Entry | None, Entry | None], FileChange] = {}

    def changes(self, start: str | None, end: str) -> Changes | None:
        """By path; a renamed file has its new one. Without a `start`, from the first parent, or nothing."""
        _, tree, parents, _ = self._objects.resolve(end)
        start = next(iter(parents), None) if start is None else start
        earlier = None if start is None else self._objects.resolve(start)[1]
        attributes: Attributes = {}
        try:
            changes = [
                self._change(entry, old, new, attributes)
                for old, new in self._with_renames(list(self._objects.differences(earlier, tree)))
                if (entry := new or old) and not linguist.is_vendor(entry.name)
            ]
        except UnfetchedError:
            return None
        return sorted(changes, key=lambda change: change[0]), attributes

    def _with_renames(
        self, pairs: list[tuple[Entry | None, Entry | None]]
    ) -> list[tuple[Entry | None, Entry | None]]:
        deleted = [old for old, new in pairs if old and not new]
        added = [new for old, new in pairs if new and not old]
        if not deleted or not added:
            return pairs
        renames = find_renames(deleted, added, self._objects.content)
        renamed = {entry for pair in renames for entry in pair}
        return [*renames, *(pair for pair in pairs if renamed.isdisjoint(pair))]

    def _change(
        self, entry: Entry, old: Entry | None, new: Entry | None, attributes: Attributes
    ) -> FileChange:
        for side in (old, new):
            if side and side.mode != SYMLINK:
                attributes[side.name] = self._repository.diffs_as_text(side.name)
        if (change := self._pairs.get((old, new))) is None:
            if len(self._pairs) >= _MOST_PAIRS:
                self._pairs.clear()
            change = self._pairs[old, new] = self._compare(entry.name, old, new)
        return change

    def _compare(self, path: str, old: Entry | None, new: Entry | None) -> FileChange:
        before = self._objects.content(old.hash) if old else b""
        after = self._objects.content(new.hash) if new else b""
        language = linguist.language(path, after if new else before)
        if before == after or not self._has_lines(old, before) or not self._has_lines(new, after):
            return path, language, _NO_LINES, _NO_LINES
        removed = inserted = None  # every line
        if before and after:
            found = list(hunks(before, after))
            removed, inserted = [run for run, _ in found], [run for _, run in found]
        return (
            path,
            language,
            self._count(new, after, language, inserted),
            self._count(old, before, language, removed),
        )

    def _has_lines(self, entry: Entry | None, content: bytes) -> bool:
        is_text = self._repository.diffs_as_text(entry.name) if entry and entry.mode != SYMLINK else None
        return not is_binary(content) if is_text is None else is_text

    def _count(
        self, entry: Entry | None, content: bytes, language: str | None, runs: list[range] | None
    ) -> tuple[int, ...]:
        if entry is None or (runs is not None and not any(runs)):
            return _NO_LINES
        if (source := self._sources.get((entry.hash, language))) is None:
            self._sources.put((entry.hash, language), source := Source(content, language), len(content))
        return source.count(runs)


def hunks(before: bytes, after: bytes) -> Iterator[tuple[range, range]]:
    """Each run of old lines, counted from 0, and the new ones in its place. Either may be empty."""
    for hunk in pygit2.Patch.create_from(before, after, flag=_DIFF_OPTIONS, context_lines=0).hunks:
        old, new = hunk.old_start - bool(hunk.old_lines), hunk.new_start - bool(hunk.new_lines)
        yield range(old, old + hunk.old_lines), range(new, new + hunk.new_lines)

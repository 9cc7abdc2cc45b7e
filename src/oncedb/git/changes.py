"""What differs between two commits."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import pygit2
from pygit2.enums import DiffOption

from oncedb.errors import InvalidInputError
from oncedb.git import commits, linguist
from oncedb.git.commits import Commit
from oncedb.git.lines import classify
from oncedb.git.renames import find_renames
from oncedb.git.repository import BLOB, Repository
from oncedb.git.text import is_binary
from oncedb.git.trees import FOLDER, SUBMODULE, SYMLINK, Entry, entries


class FileChange(NamedTuple):
    path: str
    language: str | None
    added: Counter[str]  # lines, by kind
    deleted: Counter[str]


class UnfetchedError(Exception):
    """A partial clone lacks an object that the answer needs."""


def resolve(repository: Repository, revision: str) -> Commit:
    """A hash, a ref, or anything else that `git rev-parse` takes."""
    try:
        hash = revision
        if not re.fullmatch("[0-9a-f]{40}", revision):
            hash = repository.head() or "" if revision == "HEAD" else _parse_revision(repository, revision)
        commit = repository.peel(hash) if repository.header(hash) else None
    except (KeyError, ValueError):
        commit = None
    if commit is None:
        name = repository.pinned.location.id
        raise InvalidInputError(f'"{revision:.80}" is not a commit of the git repository "{name}"')
    return commits.read_commit(repository, commit)


def _parse_revision(repository: Repository, revision: str) -> str:
    return str(repository.git.revparse_single(revision).id)


def file_changes(repository: Repository, start: str | None, end: str) -> list[FileChange] | None:
    """By path; a renamed file has its new one. Without a `start`, from the first parent, or from nothing."""
    _, tree, parents, _ = resolve(repository, end)
    start = next(iter(parents), None) if start is None else start
    content = partial(blob_content, repository)
    pairs = list(differences(repository, None if start is None else resolve(repository, start)[1], tree, ""))
    deleted = [old for old, new in pairs if old and not new]
    added = [new for old, new in pairs if new and not old]
    try:
        renames = find_renames(deleted, added, content)
        renamed = {entry for pair in renames for entry in pair}
        changes = [
            _change(repository, old, new)
            for old, new in [*renames, *(pair for pair in pairs if renamed.isdisjoint(pair))]
            if (entry := new or old) and not linguist.is_vendor(entry.name)
        ]
    except UnfetchedError:
        return None
    return None if "partial" in repository.warnings else sorted(changes, key=lambda change: change.path)


def blob_content(repository: Repository, blob: str) -> bytes:
    if (content := repository.read_promised(blob, BLOB)) is None:
        raise UnfetchedError
    return content


def differences(
    repository: Repository, old: str | None, new: str | None, prefix: str
) -> Iterator[tuple[Entry | None, Entry | None]]:
    """The files that differ between two trees, each named by its path."""
    before, after = (
        {entry.name + "/" * (entry.mode == FOLDER): entry for entry in listed if entry.mode != SUBMODULE}
        for listed in (entries(repository, tree) if tree else () for tree in (old, new))
    )
    for name in sorted({name for name, _ in before.items() ^ after.items()}):
        one, other = before.get(name), after.get(name)
        path = prefix + name
        if name.endswith("/"):
            yield from differences(repository, one.hash if one else None, other.hash if other else None, path)
        else:
            yield one and one._replace(name=path), other and other._replace(name=path)


def _change(repository: Repository, old: Entry | None, new: Entry | None) -> FileChange:
    entry = new or old
    assert entry
    before, after = (blob_content(repository, side.hash) if side else b"" for side in (old, new))
    change = FileChange(
        entry.name, linguist.language(entry.name, after if new else before), Counter(), Counter()
    )
    if before != after and _has_lines(repository, old, before) and _has_lines(repository, new, after):
        old_kinds, new_kinds = classify(before, change.language), classify(after, change.language)
        for removed, inserted in hunks(before, after):
            change.deleted.update(old_kinds[removed.start : removed.stop])
            change.added.update(new_kinds[inserted.start : inserted.stop])
    return change


def _has_lines(repository: Repository, entry: Entry | None, content: bytes) -> bool:
    is_text = repository.diffs_as_text(entry.name) if entry and entry.mode != SYMLINK else None
    return not is_binary(content) if is_text is None else is_text


def hunks(before: bytes, after: bytes) -> Iterator[tuple[range, range]]:
    """Each run of old lines, counted from 0, and the new ones in its place. Either may be empty."""
    options = DiffOption.FORCE_TEXT | DiffOption.INDENT_HEURISTIC
    for hunk in pygit2.Patch.create_from(before, after, flag=options, context_lines=0).hunks:
        old, new = hunk.old_start - bool(hunk.old_lines), hunk.new_start - bool(hunk.new_lines)
        yield range(old, old + hunk.old_lines), range(new, new + hunk.new_lines)

"""The changes of many commits: those that are kept, and the others from this process or a worker."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

from oncedb.git.changes import Changes, Comparer, FileChange
from oncedb.git.kept import Kept
from oncedb.git.recent import HASH, commit_named
from oncedb.git.repository import Pinned, Repository, reading
from oncedb.git.workers import in_worker

T = TypeVar("T")
Span = tuple[str | None, str]  # from one revision, or else the first parent, to another
Summarise = Callable[[list[list[FileChange]]], Sequence[T]]  # each commit's changes to a plain value

_WORTH_A_WORKER = 256  # commits: about as long to compare as a process takes to start


def changes_of(
    repository: Repository, kept: Kept, spans: Sequence[Span], kind: str, summarise: Summarise[T]
) -> list[T | None]:
    """A summary of each one's changes, which is what is kept. None where a partial clone lacks an object."""

    def hash_of(revision: str) -> str:
        return revision if HASH.fullmatch(revision) else commit_named(repository, revision)

    keys = [(None if start is None else hash_of(start), hash_of(end)) for start, end in spans]
    found: dict[Span, T] = {
        key: known[0]
        for key in keys
        if (known := kept.load(kind, key)) and repository.has_attributes(known[1])
    }
    if missing := [key for key in dict.fromkeys(keys) if key not in found]:
        if len(missing) >= _WORTH_A_WORKER:
            [(compared, warnings)] = in_worker(_compare, repository.pinned, missing)
            repository.warnings.update(warnings)
        else:
            compared = _compared(repository, missing)
        whole = {key: changes for key, changes in zip(missing, compared, strict=True) if changes}
        found.update(zip(whole, summarise([files for files, _ in whole.values()]), strict=True))
        for key, (_, attributes) in whole.items():
            kept.save(kind, key, (found[key], attributes))
    return list(map(found.get, keys))


def _compared(repository: Repository, spans: Sequence[Span]) -> list[Changes | None]:
    comparer = Comparer(repository)
    return [comparer.changes(*span) for span in spans]


def _compare(pinned: Pinned, spans: Sequence[Span]) -> list[tuple[list[Changes | None], dict[str, str]]]:
    with reading(pinned.location):
        return [(_compared(repository := Repository(pinned), spans), repository.warnings)]

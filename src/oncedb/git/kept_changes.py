"""The changes of many commits: those that are kept, and the others from this process or a worker."""

from __future__ import annotations

from collections.abc import Sequence

from oncedb.git.changes import Changes, Comparer, FileChange
from oncedb.git.kept import Kept
from oncedb.git.recent import HASH, commit_named
from oncedb.git.repository import Pinned, Repository, reading
from oncedb.git.workers import in_worker

Span = tuple[str | None, str]  # from one revision, or else the first parent, to another

_KIND = "changes"
_WORTH_A_WORKER = 256  # commits: about as long to compare as a process takes to start


def changes_of(repository: Repository, kept: Kept, spans: Sequence[Span]) -> list[list[FileChange] | None]:
    """None where a partial clone lacks an object."""

    def hash_of(revision: str) -> str:
        return revision if HASH.fullmatch(revision) else commit_named(repository, revision)

    keys = [(None if start is None else hash_of(start), hash_of(end)) for start, end in spans]
    found = {key: _if_current(repository, kept.load(_KIND, key)) for key in keys}
    missing = [key for key, changes in found.items() if changes is None]
    if len(missing) >= _WORTH_A_WORKER:
        [(compared, warnings)] = in_worker(_compare, repository.pinned, missing)
        repository.warnings.update(warnings)
    else:
        compared = _compared(repository, missing)
    for key, changes in zip(missing, compared, strict=True):
        if changes:
            kept.save(_KIND, key, changes)
            found[key] = changes[0]
    return [found[key] for key in keys]


def _if_current(repository: Repository, changes: Changes | None) -> list[FileChange] | None:
    if changes is None:
        return None
    for path, answer in changes[1].items():
        if repository.diffs_as_text(path) is not answer:
            return None
    return changes[0]


def _compared(repository: Repository, spans: Sequence[Span]) -> list[Changes | None]:
    comparer = Comparer(repository)
    return [comparer.changes(*span) for span in spans]


def _compare(pinned: Pinned, spans: Sequence[Span]) -> list[tuple[list[Changes | None], dict[str, str]]]:
    with reading(pinned.location):
        return [(_compared(repository := Repository(pinned), spans), repository.warnings)]

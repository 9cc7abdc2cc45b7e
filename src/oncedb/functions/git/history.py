"""The functions that read a repository, which they name by its repository_id.

Each binds to one whose name starts with an underscore, and which takes the attached folders first.
"""

from __future__ import annotations

import json
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import starmap
from typing import TYPE_CHECKING, Any

from oncedb.columns.vectors import Vector
from oncedb.datatypes.types import BIGINT, VARCHAR, SqlType, list_of, struct_of
from oncedb.errors import InvalidInputError
from oncedb.functions.git import READING_REPOSITORIES
from oncedb.functions.git.results import each_row, refuse
from oncedb.functions.registry import Implementation, Values, declare
from oncedb.git.extra import require
from oncedb.plan.expressions import Call, Literal

if TYPE_CHECKING:
    from oncedb.git.changes import FileChange
    from oncedb.git.repository import Repository

_KINDS = ("Code", "Comment", "Blank", "Other")
_COUNTS = [(kind, struct_of([("Additions", BIGINT), ("Deletions", BIGINT)])) for kind in (*_KINDS, "Total")]


def _in_repository(function: Callable[..., Any]) -> Implementation:
    def batch(call: Call, args: Sequence[Values], rows: int) -> Vector:
        require("pygit2")
        from oncedb.git.discovery import find_repositories
        from oncedb.git.repository import Pinned, Repository, reading

        folders = call.args[0]
        assert isinstance(folders, Literal)
        paths = reversed(json.loads(str(folders.value))[1:])
        locations = {location.id: location for path in paths for location in find_repositories(path)}
        opened: dict[str, Repository] = {}  # only the last: each holds its packs open

        def compute(id: str, *arguments: str) -> Any:
            if id not in locations:
                raise InvalidInputError(f'no attached git repository has the repository_id "{id:.200}"')
            with reading(locations[id]):
                repository = opened.get(id) or Repository(Pinned(locations[id]))
                opened.clear()
                opened[id] = repository
                result = function(repository, *arguments)
            while repository.warnings:
                warnings.warn(repository.warnings.popitem()[1], stacklevel=1)
            return result

        return each_row(partial(starmap, compute), call, args[1:], rows)

    return Implementation(on_batch=batch, costly=True)


def _declare(
    name: str, function: Callable[..., Any], counts: Sequence[int], type: SqlType, about: str
) -> None:
    READING_REPOSITORIES.add(name)
    signatures = [", ".join(["VARCHAR"] * count) + " -> ?" for count in counts]
    declare(name, *signatures, bind=lambda call: replace(call, type=type), about=about)
    with_more = (f"VARCHAR, {signature}" for signature in signatures)
    declare(f"_{name}", *with_more, implementation=_in_repository(function), bind=refuse, can_raise=True)


def _changes(repository: Repository, *revisions: str) -> list[FileChange] | None:
    from oncedb.git.changes import file_changes

    return file_changes(repository, revisions[0] if len(revisions) == 2 else None, revisions[-1])


def _counts(added: Counter[str], deleted: Counter[str]) -> list[tuple[int, int]]:
    return [*((added[kind], deleted[kind]) for kind in _KINDS), (added.total(), deleted.total())]


def _file_stats(repository: Repository, *revisions: str) -> list[tuple[Any, ...]] | None:
    if (changes := _changes(repository, *revisions)) is None:
        return None
    return [(path, language, *_counts(added, deleted)) for path, language, added, deleted in changes]


def _stats(repository: Repository, *revisions: str) -> tuple[Any, ...] | None:
    if (changes := _changes(repository, *revisions)) is None:
        return None
    added = sum((change.added for change in changes), Counter[str]())
    deleted = sum((change.deleted for change in changes), Counter[str]())
    return len(changes), *_counts(added, deleted)


def _blame(repository: Repository, revision: str, path: str) -> list[tuple[int, str | None, str]] | None:
    from oncedb.git.blame import blame

    lines = blame(repository, revision, path)
    return None if lines is None else [(number, *line) for number, line in enumerate(lines)]


_declare(
    "commit_file_stats",
    _file_stats,
    (2, 3),
    list_of(struct_of([("Path", VARCHAR), ("Language", VARCHAR), *_COUNTS])),
    "For each file, the lines that a commit added and deleted: (repository, [from,] to).",
)
_declare(
    "commit_stats",
    _stats,
    (2, 3),
    struct_of([("Files", BIGINT), *_COUNTS]),
    "The files that a commit changed, and the lines that it added and deleted: (repository, [from,] to).",
)
_declare(
    "blame",
    _blame,
    (3,),
    list_of(struct_of([("linenum", BIGINT), ("author", VARCHAR), ("text", VARCHAR)])),
    "Each line of a file, and who last changed it: (repository, commit, path).",
)

"""The functions that read a repository, which they name by its repository_id.

Each binds to one whose name starts with an underscore, and which takes the attached folders too.
"""

from __future__ import annotations

import json
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from operator import add
from typing import TYPE_CHECKING

from oncedb.columns.vectors import Vector
from oncedb.datatypes.types import BIGINT, VARCHAR, Datum, SqlType, list_of, struct_of
from oncedb.errors import InvalidInputError
from oncedb.functions.git import READING_REPOSITORIES
from oncedb.functions.git.results import Row, budget_of, datums_of, declare_kept, each_row
from oncedb.functions.registry import Implementation, Values
from oncedb.git.extra import require
from oncedb.git.kept import Kept
from oncedb.git.lines import KINDS
from oncedb.plan.expressions import Call

if TYPE_CHECKING:
    from oncedb.git.changes import FileChange
    from oncedb.git.repository import Pinned, Repository

    Function = Callable[[Call, Repository, Kept, Sequence[Row]], Sequence[Datum]]  # one for each row

_COUNTS = [(kind, struct_of([("Additions", BIGINT), ("Deletions", BIGINT)])) for kind in (*KINDS, "Total")]


@lru_cache(maxsize=8)
def _repositories(folders: str, statement: int) -> dict[str, Pinned]:
    """By id. All of one statement's calls see them alike."""
    from oncedb.git.discovery import find_repositories
    from oncedb.git.repository import Pinned

    paths = reversed(json.loads(folders))
    return {location.id: Pinned(location) for path in paths for location in find_repositories(path)}


def _in_repository(function: Function) -> Implementation:
    def batch(call: Call, args: Sequence[Values], rows: int) -> Vector:
        require("pygit2")
        from oncedb.git.repository import Repository, reading
        from oncedb.git.stores import kept_of

        def compute(wanted: Sequence[Row]) -> list[Datum]:
            """Each row starts with the folders, the statement's time and the id."""
            repositories, by_id = _repositories(*wanted[0][:2]), defaultdict(list)
            for row in wanted:
                by_id[row[2]].append(row[3:])
            results = {}
            for id, arguments in by_id.items():
                if id not in repositories:
                    raise InvalidInputError(f'no attached git repository has the repository_id "{id:.200}"')
                with reading(repositories[id].location):
                    repository = Repository(repositories[id])
                    kept, _ = kept_of(repository, budget_of(call))
                    results[id] = iter(function(call, repository, kept, arguments))
                for message in repository.warnings.values():
                    warnings.warn(message, stacklevel=1)
            return [next(results[row[2]]) for row in wanted]

        return each_row(compute, call, args[1:], rows)

    return Implementation(on_batch=batch, costly=True)


def _declare(name: str, function: Function, counts: Sequence[int], type: SqlType, about: str) -> None:
    READING_REPOSITORIES.add(name)
    declare_kept(
        name,
        *(", ".join(["VARCHAR"] * count) + " -> ?" for count in counts),
        implementation=_in_repository(function),
        about=about,
        bind=lambda call: replace(call, type=type),
        first="BIGINT, VARCHAR, TIMESTAMP",
        can_raise=True,
    )


def _of_changes(summary: Callable[[list[FileChange]], object]) -> Function:
    def function(call: Call, repository: Repository, kept: Kept, rows: Sequence[Row]) -> list[Datum]:
        from oncedb.git.kept_changes import changes_of

        kind = call.name.removeprefix("_")
        spans = [(row[0] if len(row) == 2 else None, row[-1]) for row in rows]
        return changes_of(
            repository, kept, spans, kind, lambda each: datums_of(map(summary, each), call.type)
        )

    return function


def _counts(added: Sequence[int], deleted: Sequence[int]) -> list[tuple[int, int]]:
    return [*zip(added, deleted, strict=True), (sum(added), sum(deleted))]


def _file_stats(changes: Sequence[FileChange]) -> list[Row]:
    return [(path, language, *_counts(added, deleted)) for path, language, added, deleted in changes]


def _stats(changes: Sequence[FileChange]) -> Row:
    added = deleted = (0,) * len(KINDS)
    for _, _, more, fewer in changes:
        added, deleted = tuple(map(add, added, more)), tuple(map(add, deleted, fewer))
    return len(changes), *_counts(added, deleted)


def _blame(call: Call, repository: Repository, kept: Kept, rows: Sequence[Row]) -> list[Datum]:
    from oncedb.git.blame import Blamer

    blamer = Blamer(repository, kept)
    files = (blamer.blame(revision, path) for revision, path in rows)
    numbered = (None if lines is None else [(at, *line) for at, line in enumerate(lines)] for lines in files)
    return datums_of(numbered, call.type)


_declare(
    "commit_file_stats",
    _of_changes(_file_stats),
    (2, 3),
    list_of(struct_of([("Path", VARCHAR), ("Language", VARCHAR), *_COUNTS])),
    "For each file, the lines that a commit added and deleted: (repository, [from,] to).",
)
_declare(
    "commit_stats",
    _of_changes(_stats),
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

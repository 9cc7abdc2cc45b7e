"""The tables' columns and keys, and guesses at their sizes. The names are gitbase's."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from oncedb.caching import cached_property
from oncedb.columns.tables import Field
from oncedb.data_classes import dataclass
from oncedb.datatypes.types import BIGINT, BLOB, TIMESTAMP, VARCHAR, list_of
from oncedb.git.discovery import Location

_TYPES = {
    "commit_author_when": TIMESTAMP,
    "committer_when": TIMESTAMP,
    "commit_parents": list_of(VARCHAR),
    "blob_size": BIGINT,
    "blob_content": BLOB,
    "history_index": BIGINT,
}


class Size(NamedTuple):
    """Guesses from the number of objects, since counting would mean reading."""

    refs: int
    commits: int
    trees: int
    blobs: int
    files: int  # in one commit

    @classmethod
    def of(cls, location: Location) -> Size:
        third = location.objects // 3 + 1
        return cls(location.refs, location.commits, third, third, min(int(location.objects**0.6), third))


@dataclass(frozen=True)
class Schema:
    """Each text lists columns. `repository_id` comes before them all, and is part of the key."""

    columns: str
    key: str | None
    lookups: str  # whose values save reading most of the repository
    rows: Callable[[Size], int]
    nullable: str = ""

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        return tuple(
            Field(name, _TYPES.get(name, VARCHAR)) for name in ["repository_id", *self.columns.split()]
        )

    def positions(self, columns: str) -> tuple[int, ...]:
        return tuple(position for position, field in enumerate(self.fields) if field.name in columns.split())


_URLS = "remote_push_url remote_fetch_url remote_push_refspec remote_fetch_refspec"
_PEOPLE = (
    "commit_author_name commit_author_email commit_author_when committer_name committer_email committer_when"
)

# A tree may name a file twice, so no key has a name or a path in it.
SCHEMAS = {
    "repositories": Schema("", "", "", lambda size: 1),
    "remotes": Schema(f"remote_name {_URLS}", None, "", lambda size: 1, _URLS),
    "refs": Schema("ref_name commit_hash", "ref_name", "", lambda size: size.refs, "commit_hash"),
    "commits": Schema(
        f"commit_hash {_PEOPLE} commit_message tree_hash commit_parents",
        "commit_hash",
        "commit_hash",
        lambda size: size.commits,
        _PEOPLE,
    ),
    "blobs": Schema(
        "blob_hash blob_size blob_content", "blob_hash", "blob_hash", lambda size: size.blobs, "blob_content"
    ),
    "tree_entries": Schema(
        "tree_entry_name blob_hash tree_hash tree_entry_mode", None, "tree_hash", lambda size: size.trees * 12
    ),
    "files": Schema(
        "file_path blob_hash tree_hash tree_entry_mode blob_content blob_size",
        None,
        "tree_hash",
        lambda size: size.commits * size.files,
        "blob_content blob_size",
    ),
    "ref_commits": Schema(
        "commit_hash ref_name history_index",
        "commit_hash ref_name",
        "ref_name",
        lambda size: size.commits * size.refs,
    ),
    "commit_trees": Schema(
        "commit_hash tree_hash",
        "commit_hash tree_hash",
        "commit_hash",
        lambda size: size.commits * (size.files // 8 + 1),
    ),
    "commit_blobs": Schema(
        "commit_hash blob_hash",
        "commit_hash blob_hash",
        "commit_hash",
        lambda size: size.commits * size.files,
    ),
    "commit_files": Schema(
        "commit_hash file_path blob_hash tree_hash",
        None,
        "commit_hash",
        lambda size: size.commits * size.files,
    ),
}
TABLE_NAMES = tuple(SCHEMAS)


def distinct_values(table: str, column: str, sizes: list[Size]) -> int | None:
    match column:
        case "repository_id":
            return len(sizes)
        case "ref_name":
            return max((size.refs for size in sizes), default=0)
        case "history_index":
            return max((size.commits for size in sizes), default=0)
        case "commit_hash":
            return sum(size.refs if table == "refs" else size.commits for size in sizes)
        case "tree_hash":
            only_roots = table not in ("tree_entries", "commit_trees")
            return sum(size.commits if only_roots else size.trees for size in sizes)
        case "blob_hash":
            return sum(size.blobs for size in sizes)
        case "file_path" | "tree_entry_name":
            return sum(size.files for size in sizes)
    return None

"""The files of the link cache."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from enum import StrEnum

from xxhash import xxh3_128_hexdigest

from oncedb.columns.vectors import Array
from oncedb.data_classes import dataclass
from oncedb.storage.cache_folder import CacheFile, CacheFolder, require_counts
from oncedb.storage.extents import checksums
from oncedb.storage.media.folder import Folder

Versions = tuple[tuple[str, ...], tuple[str, ...]]  # the ids of the child's key columns, and of the parent's

_GREATEST_FACT = 2**62


class Role(StrEnum):
    NOTES = "notes"
    PARENTS = "parents"
    CHILDREN = "children"


@dataclass(frozen=True, eq=False)
class Item:
    """One thing known about one join. It stays readable after its file is removed."""

    versions: Versions
    role: Role
    facts: Mapping[str, int]  # a missing fact is 0
    arrays: Sequence[Array] = ()  # padded uint8
    checksums: Sequence[tuple[int, ...]] = ()  # one for each array, if they came from a file
    marks: tuple[tuple[int, ...], ...] = ()  # of the state that it holds for: the child's, then the parent's

    @property
    def name(self) -> str:
        return f"{xxh3_128_hexdigest(json.dumps(self.versions).encode())}.{self.role}"

    @property
    def size(self) -> int:
        return sum(map(len, self.arrays))

    def is_intact(self) -> bool:
        return all(checksums(a) == expected for a, expected in zip(self.arrays, self.checksums, strict=False))


class LinkFolder(CacheFolder[Item]):
    def __init__(self, database: Folder, *, writable: bool) -> None:
        super().__init__(database, "links", r"[0-9a-f]{32}\.(notes|parents|children)", writable=writable)

    def write(self, item: Item) -> None:
        header = {"versions": item.versions, "facts": item.facts, "marks": item.marks}
        self.write_file(item.name, header, item.arrays)

    def remove_stale(self, exists: Callable[[str], object]) -> None:
        """Removes the items that name a column's id for which that does not hold."""
        self.remove_unless(lambda item: is_current(item.versions, exists))

    def _item(self, file: CacheFile) -> Item:
        facts, role = file.header["facts"], Role(file.name.partition(".")[2])
        marks = tuple(map(tuple, file.header.get("marks", ())))  # none if it was written for format version 1
        require_counts([*facts.values(), *(number for mark in marks for number in mark)])
        if any(fact > _GREATEST_FACT for fact in facts.values()):
            raise ValueError("a count that nothing could reach")
        child, parent = (tuple(map(str, side)) for side in file.header["versions"])
        item = Item((child, parent), role, facts, file.arrays, file.checksums, marks)
        if not 0 < len(child) == len(parent) or item.name != file.name:
            raise ValueError("a malformed header")
        return item


def is_current(versions: Versions, exists: Callable[[str], object]) -> bool:
    return all(exists(version) for side in versions for version in side)

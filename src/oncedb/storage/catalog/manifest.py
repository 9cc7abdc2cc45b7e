"""All that a database holds as of one commit. A changed copy shares all that has not changed."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import field, replace
from typing import NamedTuple

from oncedb.data_classes import dataclass
from oncedb.datatypes.definitions import Definitions
from oncedb.datatypes.types import SqlType
from oncedb.storage.catalog.pages import Entry, Page, PagedMap
from oncedb.storage.media.medium import File, new_token
from oncedb.storage.records import Declarations, TableRecord
from oncedb.storage.schema import StoredView

FAMILY = 12  # so many leading characters are the same in the ids of a table's columns, from format 3 on
BLOCK = "\0block "  # how the name of a table's block starts
_WASTEFUL = "wasteful"


class CatalogFile(NamedTuple):
    file: File
    length: int
    first_length: int  # when it was new, and had no page that was out of use


@dataclass(frozen=True)
class Manifest:
    version: str = field(default_factory=new_token)
    generation: int = 0  # how many commits there have been
    last_change: int = 0  # the generation of the last that did more than compact a table
    size: int = 0  # bytes in the tables' files
    tables: PagedMap[TableRecord] = field(default_factory=PagedMap)
    views: PagedMap[StoredView] = field(default_factory=PagedMap)
    # The tables that make each claim, so that no question about them all needs them all to be read.
    claims: PagedMap[tuple[str, ...]] = field(default_factory=PagedMap)
    declarations: Page[Declarations] = field(default_factory=lambda: Page(Declarations()))
    catalog: CatalogFile | None = None

    @property
    def schemas(self) -> tuple[str, ...]:
        return self.declarations.value.schemas

    @property
    def types(self) -> Mapping[str, SqlType]:
        return self.declarations.value.types

    @property
    def definitions(self) -> Definitions:
        return self.declarations.value.definitions

    def with_table(self, name: str, table: TableRecord | None, serial: int | None = None) -> Manifest:
        """In place of any of that name. Without a `table`, there is then none."""
        old, claims = self.tables.get(key := name.lower()), self.claims
        before, after = (_claims_of(each) if each else set() for each in (old, table))
        for claim in before ^ after:
            others = tuple(each for each in claims.get(claim, ()) if each != key)
            claims = claims.changed(claim, (*others, key) if claim in after else others or None)
        size = max(self.size + (table.size if table else 0) - (old.size if old else 0), 0)
        tables = self.tables.changed(name, table, serial)
        return replace(self, version=new_token(), size=size, tables=tables, claims=claims)

    def named_tables(self) -> list[Entry[TableRecord]]:
        """Those that are not blocks, in order of creation."""
        return [entry for entry in self.tables.entries() if not entry.name.startswith(BLOCK)]

    def children_of(self, parent: str) -> list[TableRecord]:
        """The tables with a foreign key to it."""
        return list(self._claiming(f"parent {parent.lower()}"))

    def index_owner(self, index: str) -> TableRecord | None:
        return next(self._claiming(f"index {index.lower()}"), None)

    def column_owner(self, id: str) -> TableRecord | None:
        tables = self._claiming(f"column {id[:FAMILY].lower()}")
        return next((table for table in tables if any(column.id == id for column in table.columns)), None)

    def wasteful_table(self, is_fit: Callable[[TableRecord], bool] | None = None) -> TableRecord | None:
        """Of those that are fit, the one that has been due for compaction the longest."""
        return next(filter(is_fit, self._claiming(_WASTEFUL)), None)

    def has_all_claims(self, table: TableRecord) -> bool:
        return all(table.name.lower() in self.claims.get(it, ()) for it in _claims_of(table) - {_WASTEFUL})

    def _claiming(self, claim: str) -> Iterator[TableRecord]:
        tables = filter(None, map(self.tables.get, self.claims.get(claim, ())))
        return (table for table in tables if claim in _claims_of(table))

    def lengths(self, tables: Iterable[str] | None = None) -> dict[str, int]:
        """Of the files of those of the named tables that it has, or else of all its files."""
        records = self.tables.values() if tables is None else (self.tables.get(it.lower()) for it in tables)
        lengths = {file: length for table in records if table for file, length in table.lengths.items()}
        if tables is None and self.catalog:
            lengths[self.catalog.file.name] = self.catalog.length
        return lengths


class Difference(NamedTuple):
    """What one commit has changed."""

    entries: Sequence[Entry[TableRecord]]  # of the tables that are new or changed
    lengths: Mapping[str, int]  # of their files
    retired: Set[str]  # the files that it no longer names
    drops_columns: bool

    @staticmethod
    def between(before: Manifest, after: Manifest) -> Difference:
        pairs = list(after.tables.differences(before.tables))
        entries = [new for _, new in pairs if new]
        olds, news = [old.page.value for old, _ in pairs if old], [new.page.value for new in entries]
        lengths = {file: length for table in news for file, length in table.lengths.items()}
        retired = {file for table in olds for file in table.lengths} - lengths.keys()
        was, now = ({column.id for table in each for column in table.columns} for each in (olds, news))
        return Difference(entries, lengths, retired, not was <= now)

    def with_catalog(self, before: Manifest, after: Manifest) -> Difference:
        old, new = (each.catalog and each.catalog.file.name for each in (before, after))
        if not after.catalog or old == new:
            return self
        lengths = {**self.lengths, after.catalog.file.name: after.catalog.length}
        return self._replace(lengths=lengths, retired=self.retired | ({old} if old else set()))


def _claims_of(table: TableRecord) -> set[str]:
    return {
        *(f"column {column.id[:FAMILY].lower()}" for column in table.columns),
        *(f"parent {key.parent.lower()}" for key in table.schema.foreign_keys),
        *(f"index {index.name.lower()}" for index in table.schema.indexes),
        *([_WASTEFUL] if table.is_wasteful else []),
    }

"""Descriptions of tables, from which a worker opens the very state that the client's statement sees.

A description names files and their versions, and holds no rows. If the worker cannot have that state it
raises FileError; it never reads another.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable
from dataclasses import field
from functools import lru_cache, partial

from oncedb.columns.tables import Table, TableRef
from oncedb.data_classes import dataclass
from oncedb.errors import InternalError
from oncedb.execution import CODEC, SURVEYOR
from oncedb.sources import FileSource
from oncedb.sources.files import FileRecipe
from oncedb.sources.git.tables import GitRecipe, GitTable
from oncedb.storage import Database, StoredTable
from oncedb.storage.media.folder import Folder
from oncedb.storage.records import TableRecord

_IN_THIS_PROCESS = {
    "temporary": "a temporary table",
    "attached": "in an attached database",
    "registered": "a data frame",
    "variable": "a data frame",
}


def unreachable(database: Database, ref: TableRef, table: Table) -> str | None:
    """Why workers cannot read a table, if they cannot."""
    if isinstance(table, GitTable):
        return None
    if isinstance(table, FileSource):
        return "standard input is this process's own" if table.reads_standard_input else None
    if ref.source != "stored" or not isinstance(table, StoredTable):
        return f"{ref.name} is {_IN_THIS_PROCESS.get(ref.source, 'known only to this process')}"
    if database.path is None:
        return f"{ref.name} is in memory"
    return None if table.is_committed else f"{ref.name} has changes that are not committed"


@dataclass(frozen=True)
class StoredRecipe:
    """Committed bytes never change, so the record holds for as long as its files are there."""

    folder: str
    record: TableRecord

    def open(self) -> StoredTable:
        folder = Folder(self.folder)
        folder.codec, folder.surveyor = CODEC, SURVEYOR
        return StoredTable(folder, self.record, None, draft=False)


Recipe = StoredRecipe | FileRecipe | GitRecipe


def recipe_of(
    database: Database, table: Table, keys: Collection[object], check: Callable[[], None]
) -> Recipe:
    """Of git, only the repositories named in `keys` are described. `check` is called between them."""
    if isinstance(table, GitTable):
        return table.recipe(keys, check)
    if isinstance(table, FileSource):
        return table.recipe()
    if not isinstance(table, StoredTable) or database.path is None:
        raise InternalError(f"a {type(table).__name__} cannot be sent to a worker")
    return StoredRecipe(database.path, table.record)


def open_table(recipe: Recipe, warn: Callable[[str], None]) -> Table:
    """On a worker."""
    if isinstance(recipe, GitRecipe):
        return recipe.open(warn)
    if isinstance(recipe, FileRecipe):
        listing = recipe.listing.seen_from_here()
        return _opened(_Same((recipe.kind, repr(recipe.options), listing), partial(recipe.open, listing)))
    return _opened(_Same((recipe.folder, recipe.record.version), recipe.open))


@dataclass(frozen=True)
class _Same:
    identity: Hashable
    open: Callable[[], Table] = field(compare=False)


@lru_cache(maxsize=32)
def _opened(table: _Same) -> Table:
    """Kept between queries, so that checksums are verified and footers read only once."""
    return table.open()

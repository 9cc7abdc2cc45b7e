"""The column store: tables, transactions and the link cache, on disk or in memory.

Start at `Database`. docs/storage.md has the format and the guarantees.
"""

from oncedb.storage.database import Database
from oncedb.storage.links.cache import EarlierLink, LinkCache, LinkEntry
from oncedb.storage.schema import ForeignKey, IndexDefinition, StoredView, TableSchema
from oncedb.storage.snapshot import Snapshot
from oncedb.storage.tables import StoredTable
from oncedb.storage.transaction import Transaction

__all__ = [
    "Database",
    "EarlierLink",
    "ForeignKey",
    "IndexDefinition",
    "LinkCache",
    "LinkEntry",
    "Snapshot",
    "StoredTable",
    "StoredView",
    "TableSchema",
    "Transaction",
]

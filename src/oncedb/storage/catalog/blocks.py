"""A table may keep rows in blocks: files that never change, and whose contents storage does not know.

Each is stored as a table of one column of bytes, which no listing of tables shows. So a commit costs nothing
for the blocks that it leaves alone, and they are leased, backed up and checked as any table is.
"""

from __future__ import annotations

from dataclasses import replace

from oncedb.columns.tables import Field
from oncedb.columns.vectors import Array
from oncedb.datatypes.types import TINYINT
from oncedb.storage.catalog.manifest import BLOCK, Manifest
from oncedb.storage.encoding import empty_column
from oncedb.storage.extents import extend
from oncedb.storage.media.medium import Medium
from oncedb.storage.records import Part, TableRecord
from oncedb.storage.schema import TableSchema

_SCHEMA = TableSchema((Field("byte", TINYINT),))


def name_of(owner: TableRecord, number: int) -> str:
    return f"{_prefix(owner)}{number:x}"


def names_in(manifest: Manifest, owner: TableRecord) -> list[str]:
    prefix = _prefix(owner)
    return [name for name in manifest.tables if name.startswith(prefix)]


def _prefix(owner: TableRecord) -> str:
    return f"{BLOCK}{owner.columns[0].id.lower()} "


def record(medium: Medium, owner: TableRecord, number: int, data: Array) -> TableRecord:
    parts = {Part.VALUES: extend(medium, None, data)}
    column = replace(
        empty_column(TINYINT), rows=data.nbytes, parts=parts, bounds=TINYINT.bounds, ascending=False
    )
    return TableRecord(name_of(owner, number), "", _SCHEMA, (column,), {})


def is_one(table: TableRecord) -> bool:
    return table.schema.fields == _SCHEMA.fields and not table.columns[0].patch

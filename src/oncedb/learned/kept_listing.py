"""The table function `oncedb_kept()`."""

from __future__ import annotations

import sys

from oncedb.columns.datum import from_datums
from oncedb.columns.tables import Table, TableRef
from oncedb.columns.vector_table import VectorTable
from oncedb.datatypes.types import BIGINT, VARCHAR, Datum
from oncedb.learned.kept_files import SHELF

KEPT_LISTING = TableRef("oncedb_kept", "oncedb_kept")

_COLUMNS = {"file": VARCHAR, "columns": VARCHAR} | dict.fromkeys(
    ("rows", "links", "size_bytes", "uses"), BIGINT
)


def list_kept() -> Table:
    rows: list[tuple[Datum, ...]] = []
    with SHELF.lock:
        for file in sorted(SHELF.all(), key=lambda each: each.ref.name):
            if table := file.table:
                names = ", ".join(table.fields[field].name for field in sorted(table.columns))
                links = sum(each.link is not None for each in list(file.links.values()))
                rows.append((file.ref.name, names, table.rows, links, file.size, file.uses))
    if git := sys.modules.get("oncedb.git.kept"):  # without which nothing of git has been kept
        rows += [("git", each.kind, each.entries, 0, each.size_bytes, each.uses) for each in git.kept_kinds()]
    vectors = [from_datums([row[n] for row in rows], type) for n, type in enumerate(_COLUMNS.values())]
    return VectorTable(list(_COLUMNS), vectors)

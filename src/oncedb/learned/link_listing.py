"""The table function `oncedb_links()`."""

from __future__ import annotations

from oncedb.columns.datum import from_datums
from oncedb.columns.tables import LinkKey, Table, TableRef
from oncedb.columns.vector_table import VectorTable
from oncedb.datatypes.types import BIGINT, VARCHAR, Datum
from oncedb.learned.links import Links, declared_links
from oncedb.storage import Snapshot

LINK_LISTING = TableRef("oncedb_links", "oncedb_links")

_COLUMNS = {
    "child": VARCHAR,
    "child_columns": VARCHAR,
    "parent": VARCHAR,
    "parent_columns": VARCHAR,
    "origin": VARCHAR,
    "size_bytes": BIGINT,
    "orphans": BIGINT,
}


def list_links(snapshot: Snapshot, links: Links, *, build: bool) -> Table:
    """With `build`, declared links are brought up to date first. One that is not has no size or orphans."""
    declared = declared_links(snapshot, snapshot.tables)
    if build:
        links.entries_among(snapshot, {table.ref for table in snapshot.tables})
        for key in declared:
            links.want(snapshot, (key,), saving=0)
    built = {key: entry for key, entry in links.cache.entries(snapshot).items() if entry.linked}

    def side(ref: TableRef, fields: tuple[int, ...]) -> tuple[str, str]:
        return ref.name, ", ".join(snapshot.table(ref.name).fields[field].name for field in fields)

    def names(key: LinkKey) -> tuple[str, ...]:
        return *side(key.child, key.child_fields), *side(key.parent, key.parent_fields)

    def row(key: LinkKey) -> tuple[Datum, ...]:
        figures = (built[key].size, built[key].orphans) if key in built else (None, None)
        return *names(key), "declared" if key in declared else "learned", *figures

    rows = [row(key) for key in sorted({*declared, *built}, key=names)]
    vectors = [from_datums([row[n] for row in rows], type) for n, type in enumerate(_COLUMNS.values())]
    return VectorTable(list(_COLUMNS), vectors)

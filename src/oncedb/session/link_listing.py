"""The table function `oncedb_links()`."""

from __future__ import annotations

from oncedb.plan.datum import from_datums
from oncedb.plan.tables import LinkKey, Table, TableRef
from oncedb.plan.types import BIGINT, VARCHAR, Datum
from oncedb.session.links import LinkPolicy, declared_links
from oncedb.session.relations import VectorTable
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


def list_links(snapshot: Snapshot, policy: LinkPolicy, *, build: bool) -> Table:
    """With `build`, declared links are brought up to date first. One that is not has no size or orphans."""
    declared = declared_links(snapshot, snapshot.tables)
    if build:
        policy.catch_up(snapshot, {table.ref for table in snapshot.tables})
        policy.before_run(snapshot, [(key,) for key in declared], count=False)
    built = {key: entry for key, entry in policy.cache.entries(snapshot).items() if entry.linked}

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

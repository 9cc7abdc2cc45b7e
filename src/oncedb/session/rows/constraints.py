"""Checks keys, after a change and before its commit. Storage checks NOT NULL in the rows that it writes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from oncedb.columns.arrow import take
from oncedb.columns.datum import show, to_datums
from oncedb.columns.vector_table import live_flags
from oncedb.columns.vectors import Array, Vector
from oncedb.engine.keys import Lookup, find_repeat
from oncedb.engine.runner import Runner
from oncedb.errors import ConstraintError
from oncedb.functions.batches import data_of
from oncedb.loading import loading
from oncedb.storage import ForeignKey, Snapshot, StoredTable

Rows = Array | slice


def check_appended(runner: Runner, before: Snapshot, after: Snapshot, name: str) -> None:
    """Checks the rows that a table gained between two snapshots. The older rows are known to be good."""
    old, table = before.table(name), after.table(name)
    added = slice(old.rows, table.rows)
    for fields, description in _unique_keys(after, table).items():
        _check_new_keys(runner, table, fields, added, old.rows, description)
    for key in table.schema.foreign_keys:
        if key.enforced:
            # As in DuckDB, a row cannot refer to another that the same statement adds.
            parent = old if key.parent == table.name else after.table(key.parent)
            check_references(runner, table, key, parent, added)


def check_updated(runner: Runner, old: StoredTable, after: Snapshot, changed: Mapping[int, Array]) -> None:
    """`changed` has the rows in which each field took another value."""
    table = after.table(old.name)

    def touched(fields: Sequence[int]) -> Array:
        return np.unique(
            np.concatenate([np.zeros(0, np.int64), *(changed[f] for f in fields if f in changed)])
        )

    for fields, description in _unique_keys(after, table).items():
        if len(rows := touched(fields)):
            others = np.ones(table.rows, bool)
            others[rows] = False
            _check_new_keys(runner, table, fields, rows, others, description)
    for key in table.schema.foreign_keys:
        if key.enforced and len(rows := touched(key.fields)):
            check_references(runner, table, key, after.table(key.parent), rows)
    for child, key in _references_to(after, table):
        _check_unreferenced(runner, after, old, touched(key.parent_fields), child, key)


def check_deleted(runner: Runner, old: StoredTable, after: Snapshot, rows: Array) -> None:
    for child, key in _references_to(after, old):
        _check_unreferenced(runner, after, old, rows, child, key)


def check_not_null(table: StoredTable, field: int) -> None:
    if (valid := table.vector(field).valid) is not None:
        live = live_flags(table)
        if not (valid if live is None else valid[live]).all():
            raise ConstraintError(f"NOT NULL constraint failed: {table.name}.{table.fields[field].name}")


def check_unique(runner: Runner, table: StoredTable, fields: Sequence[int], purpose: str) -> None:
    """Of all the table's rows."""
    keys = [table.vector(field) for field in fields]
    if (at := find_repeat(runner, keys, live_flags(table))) is not None:
        shown = _show(table, fields, keys, at)
        raise ConstraintError(f'{purpose}, but "{shown}" repeats in "{table.name}"')


def check_parent_key(runner: Runner, parent: StoredTable, fields: tuple[int, ...]) -> None:
    """A foreign key can only refer to columns that are unique, whether or not they are declared so."""
    if not any(set(key) <= set(fields) for key in parent.unique_keys):
        check_unique(runner, parent, fields, "a foreign key needs a unique key")


def check_references(
    runner: Runner, child: StoredTable, key: ForeignKey, parent: StoredTable, rows: Rows | None = None
) -> None:
    """Each of the rows, by default all, has a parent, unless some part of its key is NULL."""
    keys = _keys(child, key.fields, slice(0, child.rows) if rows is None else rows)
    among = live_flags(child) if rows is None else None
    if (at := Lookup(runner, parent, key.parent_fields).find(keys, present=False, among=among)) is not None:
        orphan, own = _show(child, key.fields, keys, at), key.parent == child.name and parent is not child
        raise ConstraintError(
            f'key "{orphan}" of "{child.name}" violates a foreign key: it does not exist in "{parent.name}"',
            hint="Insert a row in an earlier statement than the rows that refer to it." if own else None,
        )


def _check_new_keys(
    runner: Runner,
    table: StoredTable,
    fields: Sequence[int],
    rows: Rows,
    others: Array | int,
    description: str,
) -> None:
    keys = _keys(table, fields, rows)
    if (at := find_repeat(runner, keys)) is None:
        at = Lookup(runner, table, fields, others).find(keys, present=True)
    if at is not None:
        raise ConstraintError(f'duplicate key "{_show(table, fields, keys, at)}" violates {description}')


def _check_unreferenced(
    runner: Runner, after: Snapshot, parent: StoredTable, rows: Array, child: StoredTable, key: ForeignKey
) -> None:
    keys = _keys(parent, key.parent_fields, rows)
    at = Lookup(runner, child, key.fields).find(keys, present=True) if len(rows) else None
    if at is None and child.blocks and len(rows):  # then the key is its series
        with loading():
            from oncedb.metrics.directory import Directory
            from oncedb.metrics.runs import FAR

        have_samples = Directory.of(after, child).have_samples(data_of(keys[0]), -FAR, FAR)
        at = int(have_samples.argmax()) if have_samples.any() else None
    if at is not None:
        shown = _show(parent, key.parent_fields, keys, at)
        raise ConstraintError(
            f'key "{shown}" of "{parent.name}" is still referenced by a foreign key of "{child.name}"'
        )


def _references_to(snapshot: Snapshot, parent: StoredTable) -> Iterator[tuple[StoredTable, ForeignKey]]:
    return ((child, key) for child, key in snapshot.references_to(parent.name) if key.enforced)


def _unique_keys(snapshot: Snapshot, table: StoredTable) -> dict[tuple[int, ...], str]:
    """Each set of fields that must stay unique, and why."""
    keys = dict.fromkeys(table.unique_keys, f'a unique key of "{table.name}"')
    if table.schema.primary_key:
        keys[table.schema.primary_key] = f'the primary key of "{table.name}"'
    for child, key in _references_to(snapshot, table):
        reason = f'the foreign key from "{child.name}", which needs it to be unique in "{table.name}"'
        keys.setdefault(key.parent_fields, reason)
    return keys


def _keys(table: StoredTable, fields: Sequence[int], rows: Rows) -> list[Vector]:
    return [take(table.vector(field), rows) for field in fields]


def _show(table: StoredTable, fields: Sequence[int], keys: Sequence[Vector], at: int) -> str:
    values = (show(to_datums(take(key, slice(at, at + 1)))[0], key.type) for key in keys)
    return ", ".join(f"{table.fields[f].name}: {value}" for f, value in zip(fields, values, strict=True))

"""Columns that stand for a key by holding the number of the parent row that has it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from oncedb.columns.tables import Catalog, LinkKey, RowNumber, Slot, TableRef
from oncedb.data_classes import dataclass
from oncedb.datatypes.types import INTEGER
from oncedb.optimizer.facts import ColumnSets
from oncedb.plan.expressions import Column, new_column
from oncedb.plan.nodes import Scan

ParentKey = tuple[TableRef, tuple[int, ...]]


@dataclass(frozen=True)
class KeyNumber:
    """`number` is the row of the parent whose key is `columns`, or NULL if there is none."""

    columns: tuple[Column, ...]
    parent: ParentKey
    number: Column
    own: bool  # the rows are the parent's
    total: bool  # every key without a NULL has a parent
    exact: bool  # and different keys have different numbers, even with NULLs


def slot_column(table: str, slot: LinkKey | RowNumber) -> Column:
    return new_column(
        f"row_of_{table}" if isinstance(slot, RowNumber) else f"link_to_{slot.parent.name}", INTEGER
    )


def numbered(scan: Scan, links: Iterable[LinkKey], catalog: Catalog) -> tuple[Scan, list[KeyNumber]]:
    """`scan` with a column for each link from its table, and for its own rows if any leads to it."""
    read = {slot: column for column, slot in scan.slots}
    table, name = catalog.table(scan.table), scan.alias or scan.table.name
    added: dict[Slot, Column] = {}
    numbers: dict[KeyNumber, None] = {}

    def add(
        fields: Sequence[int], link: LinkKey, slot: LinkKey | RowNumber, total: bool, exact: bool
    ) -> None:
        if all(field in read for field in fields):
            number = added[slot] = added.get(slot) or slot_column(name, slot)
            columns, parent = tuple(read[field] for field in fields), (link.parent, link.parent_fields)
            numbers[KeyNumber(columns, parent, number, slot is RowNumber.SLOT, total, exact)] = None

    for link in links:
        if link.parent == scan.table:
            never_null = not any(table.statistics(field).nullable for field in link.parent_fields)
            add(link.parent_fields, link, RowNumber.SLOT, True, never_null)
        if link.child == scan.table:
            stored = catalog.link(link)
            total = not stored.orphans
            add(
                link.child_fields,
                link,
                link,
                total,
                total and (len(link.child_fields) == 1 or not stored.null_keys),
            )
    if not added:
        return scan, []
    return replace(scan, slots=(*scan.slots, *((column, slot) for slot, column in added.items()))), [*numbers]


def equals_of(column: Column, classes: ColumnSets) -> Iterator[Column]:
    """`column` first, then those that always hold the same value."""
    yield column
    for members in classes:
        if column in members:
            yield from sorted(members - {column})

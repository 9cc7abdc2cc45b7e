"""GROUP BY a parent's key and its other columns  =>  GROUP BY its row number, and fetch those per group."""

from __future__ import annotations

from dataclasses import replace

from oncedb import functions
from oncedb.optimizer.building import computed, fresh
from oncedb.optimizer.facts import ColumnSets, Facts
from oncedb.optimizer.links.numbers import KeyNumber, equals_of, slot_column
from oncedb.plan.expressions import Column, Expr, new_column, predicate
from oncedb.plan.nodes import Aggregate, Join, JoinKind, Plan, Scan
from oncedb.plan.tables import Catalog, LinkKey, RowNumber, Slot, TableRef
from oncedb.plan.types import Form

_Path = tuple[tuple[LinkKey, ...], int]  # from a parent's row along links, to a field


class Grouping:
    def __init__(self, catalog: Catalog, facts: Facts) -> None:
        self._catalog, self._facts = catalog, facts
        self._scans: dict[Column, Scan] = {}  # by their row numbers
        self._fetching: set[Column] = set()  # the row numbers of the scans that this adds

    def note_scan(self, scan: Scan) -> None:
        self._scans.update({column: scan for column, slot in scan.slots if slot is RowNumber.SLOT})

    def by_rows(
        self, node: Aggregate, numbers: list[KeyNumber], classes: ColumnSets
    ) -> tuple[Plan, list[KeyNumber]]:
        """`classes` are the input's equivalences as they were before its joins took to row numbers."""
        keys = dict(node.keys)
        grouped = {
            e: key for key, expr in node.keys if isinstance(expr, Column) for e in equals_of(expr, classes)
        }
        usable = [
            each
            for each in numbers
            if each.exact and all(map(_is_plain, each.columns)) and grouped.keys() >= set(each.columns)
        ]
        choices = [(each, self._determined(node, each, classes)) for each in usable]
        chosen: list[tuple[KeyNumber, dict[Column, _Path]]] = []
        for each, paths in sorted(choices, key=lambda choice: (-len(choice[1]), choice[0].own)):
            if all(grouped[column] in keys for column in each.columns):
                paths = {key: path for key, path in paths.items() if keys.pop(key, None)}
                keys[number := fresh(each.number)] = each.number
                chosen.append(
                    (
                        replace(
                            each, columns=tuple(grouped[c] for c in each.columns), number=number, own=False
                        ),
                        paths,
                    )
                )
        plan: Plan = replace(node, keys=tuple(keys.items())) if chosen else node
        for each, paths in chosen:
            plan = self._fetch(plan, each.number, each.parent[0], paths)
        return plan, [each for each, _ in chosen]

    def _determined(self, node: Aggregate, start: KeyNumber, classes: ColumnSets) -> dict[Column, _Path]:
        """The keys of `node` whose values follow from a row number."""
        paths: dict[Column, _Path] = {
            c: ((), field) for c, field in zip(start.columns, start.parent[1], strict=True)
        }
        linked, seen = self._facts.equivalences(node.input), set()
        pending: list[tuple[Column, tuple[LinkKey, ...]]] = [(start.number, ())]
        for number, links in pending:
            for equal in equals_of(number, linked):
                if equal in self._scans and equal not in seen:
                    seen.add(equal)
                    for column, slot in self._scans[equal].slots:
                        if isinstance(slot, int):
                            paths.setdefault(column, (links, slot))
                        elif isinstance(slot, LinkKey):
                            pending.append((column, (*links, slot)))
        return {
            key: paths[source]
            for key, expr in node.keys
            if isinstance(expr, Column)
            and (source := next((e for e in equals_of(expr, classes) if e in paths), None))
        }

    def _fetch(self, plan: Plan, number: Column, table: TableRef, paths: dict[Column, _Path]) -> Plan:
        fields, row = self._catalog.table(table).fields, slot_column(table.name, RowNumber.SLOT)
        self._fetching.add(row)
        slots: dict[Slot, Column] = {RowNumber.SLOT: row}
        definitions: list[tuple[Column, Expr]] = []
        onward: dict[LinkKey, dict[Column, _Path]] = {}
        for key, (links, field) in paths.items():
            if links:
                onward.setdefault(links[0], {})[key] = links[1:], field
            else:
                column = slots.setdefault(field, new_column(fields[field].name, fields[field].type))
                definitions.append((key, functions.cast(column, key.type)))
        slots.update({link: slot_column(table.name, link) for link in onward})
        scan = Scan(table, tuple((column, slot) for slot, column in slots.items()))
        plan = Join(JoinKind.LEFT, plan, scan, (predicate("=", number, row),), linked=True)
        for link, rest in onward.items():
            plan = self._fetch(plan, slots[link], link.parent, rest)
        return computed(plan, definitions)

    def without_idle_fetch(self, plan: Plan) -> Plan:
        idle = (
            isinstance(plan, Join)
            and isinstance(plan.right, Scan)
            and plan.right.columns
            and plan.right.columns <= self._fetching
        )
        return plan.left if idle and isinstance(plan, Join) else plan


def _is_plain(column: Column) -> bool:
    """Whether equal values are the very same, as 0.0 and -0.0 are not."""
    return column.type.is_ordinal or column.type.form is Form.TEXT

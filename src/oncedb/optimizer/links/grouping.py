"""GROUP BY a parent's key and its other columns  =>  GROUP BY its row number, and fetch those per group."""

from __future__ import annotations

from dataclasses import replace

from oncedb import functions
from oncedb.columns.tables import Catalog, LinkKey, RowNumber, Slot, TableRef
from oncedb.optimizer.building import computed
from oncedb.optimizer.facts import ColumnSets, Facts
from oncedb.optimizer.links.row_numbers import KeyNumber, equals_of, slot_column
from oncedb.plan.expressions import Column, Expr, columns_of, fresh, new_column, predicate, substitute
from oncedb.plan.nodes import Aggregate, Join, JoinKind, Plan, Scan, Shared

_Path = tuple[tuple[LinkKey, ...], int]  # from a parent's row along links, to a field


class Grouping:
    def __init__(self, catalog: Catalog, facts: Facts) -> None:
        self._catalog, self._facts = catalog, facts
        self._scans: dict[Column, Scan] = {}  # by their row numbers
        self._handed_on: dict[
            Column, dict[Column, _Path]
        ] = {}  # what follows from a row number, past its scan
        self._fetching: set[Column] = set()  # the row numbers of the scans that this adds

    def note_scan(self, scan: Scan) -> None:
        self._scans.update({column: scan for column, slot in scan.slots if slot is RowNumber.SLOT})

    def note_reading(self, node: Shared, numbers: list[KeyNumber], classes: ColumnSets) -> None:
        """`numbers` and `classes` are those of its input."""
        renamed = {old: new for new, old in node.outputs}
        for each in numbers:
            if each.number in renamed:
                paths = self._paths(node.input, each, classes, frozenset(renamed))
                self._handed_on[renamed[each.number]] = {renamed[old]: path for old, path in paths.items()}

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
            if each.exact
            and all(c.type.is_plain for c in each.columns)
            and grouped.keys() >= set(each.columns)
        ]
        read = columns_of(keys.values())
        choices = [(each, self._paths(node.input, each, classes, read)) for each in usable]
        chosen: list[tuple[KeyNumber, dict[Column, _Path]]] = []
        afterwards: list[tuple[Column, Expr]] = []
        for each, known in sorted(choices, key=lambda choice: (-len(choice[1]), choice[0].own)):
            if all(grouped[column] in keys for column in each.columns):
                paths, computed_keys = _take_determined(keys, known)
                afterwards += computed_keys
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
            self._handed_on[each.number] = paths
        return computed(plan, afterwards), [each for each, _ in chosen]

    def _paths(
        self, plan: Plan, start: KeyNumber, classes: ColumnSets, wanted: frozenset[Column]
    ) -> dict[Column, _Path]:
        """To those of the wanted columns whose values follow from a row number."""
        paths: dict[Column, _Path] = {
            c: ((), field) for c, field in zip(start.columns, start.parent[1], strict=True)
        }
        paths |= self._handed_on.get(start.number, {})
        linked, seen = self._facts.equivalences(plan), set()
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
            column: paths[source]
            for column in sorted(wanted)
            if (source := next((e for e in equals_of(column, classes) if e in paths), None))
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


def _take_determined(
    keys: dict[Column, Expr], known: dict[Column, _Path]
) -> tuple[dict[Column, _Path], list[tuple[Column, Expr]]]:
    """Removes the keys that read only known columns. Gives what to fetch, and then what to compute."""
    paths: dict[Column, _Path] = {}
    definitions: list[tuple[Column, Expr]] = []
    for key, expr in list(keys.items()):
        if expr.columns and expr.columns <= known.keys() and not functions.is_volatile(expr):
            del keys[key]
            fetched = {expr: key} if isinstance(expr, Column) else {c: fresh(c) for c in sorted(expr.columns)}
            paths.update({new: known[old] for old, new in fetched.items()})
            definitions += () if isinstance(expr, Column) else ((key, substitute(expr, fetched)),)
    return paths, definitions

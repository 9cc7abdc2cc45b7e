"""The links that a plan would have use for, and why a join has none."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from math import prod

from oncedb.columns.tables import Catalog, LinkKey
from oncedb.optimizer.facts import origin
from oncedb.optimizer.predicates import merge_classes, without_widening
from oncedb.plan.expressions import Column, Expr
from oncedb.plan.nodes import Aggregate, Compute, Join, JoinKind, Plan, Scan, Shared
from oncedb.plan.traversal import bottom_up, nodes

_SURELY_REPEATS = 0.3  # an estimate of distinct values below this share of the rows
_FEW_ROWS = 10_000  # so few that proof is as cheap as an estimate


def link_candidates(plan: Plan, catalog: Catalog) -> list[tuple[LinkKey, ...]]:
    """For each two tables or files that are equated, even through others, the ways that a link could go."""
    scans = [node for node in nodes(plan) if isinstance(node, Scan)]
    scans = [scan for scan in scans if scan.table.source == "stored" or scan.table.may_be_kept]
    if len(scans) < 2:
        return []
    fields = {
        column: (at, slot)
        for at, scan in enumerate(scans)
        for column, slot in scan.slots
        if isinstance(slot, int)
    }
    shared: dict[tuple[int, int], list[tuple[int, int]]] = {}
    for members in merge_classes([pair for node in nodes(plan) for pair in _equated(node)]):
        by_scan = dict(sorted((fields[column] for column in members if column in fields), reverse=True))
        for one, other in combinations(sorted(by_scan), 2):
            shared.setdefault((one, other), []).append((by_scan[one], by_scan[other]))
    candidates = []
    for (one, other), pairs in shared.items():
        ways = (
            _link(scans[one], scans[other], pairs),
            _link(scans[other], scans[one], [p[::-1] for p in pairs]),
        )
        likely = [way for way in ways if ways[0] != ways[1] and _may_be_unique(way, catalog)]
        candidates.append(tuple(sorted(likely, key=lambda way: catalog.table(way.parent).rows)))
    return candidates


def _equated(node: Plan) -> Iterator[frozenset[Column]]:
    pairs: Sequence[tuple[Expr, Expr]] = ()
    if isinstance(node, Join) and node.kind is not JoinKind.FULL:
        pairs = [(without_widening(k.left), without_widening(k.right)) for k in node.keys if not k.null_safe]
    elif isinstance(node, Compute | Aggregate | Shared):
        pairs = (
            node.definitions
            if isinstance(node, Compute)
            else node.keys
            if isinstance(node, Aggregate)
            else node.outputs
        )
    for a, b in pairs:
        if isinstance(a, Column) and isinstance(b, Column):
            yield frozenset((a, b))


def _link(child: Scan, parent: Scan, pairs: Sequence[tuple[int, int]]) -> LinkKey:
    fields, parent_fields = zip(*sorted(pairs, key=lambda pair: pair[::-1]), strict=True)
    return LinkKey(child.table, fields, parent.table, parent_fields)


def _may_be_unique(link: LinkKey, catalog: Catalog) -> bool:
    parent = catalog.table(link.parent)
    statistics = [parent.statistics(field) for field in link.parent_fields]
    if parent.rows <= _FEW_ROWS or any(each.nullable for each in statistics):
        return True
    return prod(each.distinct or parent.rows for each in statistics) >= _SURELY_REPEATS * parent.rows


def explain_missing_links(plan: Plan, catalog: Catalog) -> Plan:
    def noted(node: Plan) -> Plan:
        return (
            replace(node, notes=(("no link", _why_not(node, catalog)), *node.notes))
            if isinstance(node, Join) and not node.linked and "no link" not in dict(node.notes)
            else node
        )

    return bottom_up(plan, noted)


def _why_not(join: Join, catalog: Catalog) -> str:
    if join.kind is JoinKind.FULL:
        return "a full join cannot follow a link"
    if not (keys := [key for key in join.keys if not key.null_safe]):
        return "no two columns are equated" if not join.keys else "its key matches NULL to NULL"
    by_scans: dict[tuple[Scan, Scan], list[tuple[int, int]]] = {}
    for key in keys:
        sides = ((join.left, without_widening(key.left)), (join.right, without_widening(key.right)))
        ours, theirs = (origin(side, expr) if isinstance(expr, Column) else None for side, expr in sides)
        if ours and theirs and isinstance(ours[1], int) and isinstance(theirs[1], int):
            by_scans.setdefault((ours[0], theirs[0]), []).append((ours[1], theirs[1]))
    for (child, parent), pairs in by_scans.items():
        link = _link(child, parent, pairs)
        return (
            catalog.why_no_link(link)
            if _may_be_unique(link, catalog)
            else f"the key is not unique in {parent.table.name}"
        )
    return "its keys are not columns of stored tables"

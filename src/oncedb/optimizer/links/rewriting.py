"""Join(a.key = b.key)  =>  Join(a.link = b.row), and likewise between two children of one parent."""

from __future__ import annotations

from dataclasses import replace
from itertools import product

from oncedb.optimizer.context import Context
from oncedb.optimizer.facts import ColumnSets
from oncedb.optimizer.links.grouping import Grouping
from oncedb.optimizer.links.row_numbers import KeyNumber, equals_of, numbered
from oncedb.optimizer.predicates import without_widening
from oncedb.optimizer.rules.prune_columns import prune_columns
from oncedb.plan.expressions import Column, Expr, fresh, predicate
from oncedb.plan.nodes import Aggregate, Exchange, Join, JoinKind, Plan, Scan, Shared, Window
from oncedb.plan.traversal import bottom_up, inputs, map_inputs, nodes


def use_links(plan: Plan, context: Context) -> Plan:
    """An optimized plan, with the catalog's links in place of the keys that they resolve."""
    catalog = context.catalog
    tables = dict.fromkeys(node.table for node in nodes(plan) if isinstance(node, Scan))
    links = [link for table in tables for link in context.facts.links(table)]
    if not links:
        return plan
    facts, grouping = context.facts, Grouping(catalog, context.facts)
    done: dict[Plan, Plan] = {}
    known: dict[Plan, list[KeyNumber]] = {}

    def visit(old: Plan) -> Plan:
        if isinstance(old, Exchange) and old.remote:  # links are a cache, which a worker may lack
            done[old], known[old] = old, []
        elif old not in done:
            done[old], known[old] = rewrite(old, map_inputs(old, visit))
        return done[old]

    def rewrite(old: Plan, new: Plan) -> tuple[Plan, list[KeyNumber]]:
        below = [(known[side], facts.equivalences(side)) for side in inputs(old)]
        if isinstance(new, Scan):
            new, numbers = numbered(new, links, catalog)
            grouping.note_scan(new)
            return new, numbers
        if isinstance(new, Aggregate) and "group_by_rows" not in context.disabled:
            return grouping.by_rows(new, *below[0])
        if isinstance(new, Shared):
            reading, numbers = _through_shared(new, *below[0])
            grouping.note_reading(reading, *below[0])
            return reading, numbers
        if isinstance(new, Window):
            new = _partitioned_by_numbers(new, below[0][0])
        if isinstance(new, Join) and new.kind is not JoinKind.FULL:
            new = _on_numbers(new, *below[0], *below[1])
        return new, [each for numbers, _ in below for each in numbers if each.number in new.columns]

    plan = prune_columns(visit(plan), context)
    while (lighter := bottom_up(plan, grouping.without_idle_fetch)) is not plan:
        plan = prune_columns(lighter, context)
    return plan


def _partitioned_by_numbers(window: Window, numbers: list[KeyNumber]) -> Window:
    """So that a join above it, which now filters by row number, can still drop whole partitions early."""
    for each in numbers:
        if (
            each.exact
            and not each.own
            and all(c in window.partition and c.type.is_plain for c in each.columns)
        ):
            others = (key for key in window.partition if key not in each.columns)
            window = replace(window, partition=(each.number, *others))
    return window


def _on_numbers(
    join: Join, ours: list[KeyNumber], left: ColumnSets, theirs: list[KeyNumber], right: ColumnSets
) -> Join:
    """Two keys are equal just when their numbers are, provided that:

    (1) one of them is sure to have a parent, and
    (2) they are not both the parent's own rows, which have numbers even where their keys are NULL.
    """
    equalities: dict[tuple[Column, Column], Expr] = {}
    for conjunct in join.conjuncts:
        if (key := join.key_of(conjunct)) and not key.null_safe:
            x, y = without_widening(key.left), without_widening(key.right)
            if isinstance(x, Column) and isinstance(y, Column):
                equalities.update(dict.fromkeys(product(equals_of(x, left), equals_of(y, right)), conjunct))
    pairs = [
        (a, b)
        for b in theirs
        for a in ours
        if a.parent == b.parent
        and (a.total or b.total)  # (1)
        and (a.exact or not (a.own and b.own))  # (2)
        and all(pair in equalities for pair in zip(a.columns, b.columns, strict=True))
    ]
    conjuncts, added = list(join.conjuncts), []
    for a, b in sorted(
        pairs, key=lambda pair: (not pair[1].own, -len(pair[0].columns), not pair[0].own, pair[0].own)
    ):
        covered = {equalities[pair] for pair in zip(a.columns, b.columns, strict=True)}
        if covered.issubset(conjuncts):
            conjuncts = [conjunct for conjunct in conjuncts if conjunct not in covered]
            added.append(predicate("=", a.number, b.number))
    return replace(join, conjuncts=(*added, *conjuncts), linked=True) if added else join


def _through_shared(
    node: Shared, numbers: list[KeyNumber], classes: ColumnSets
) -> tuple[Shared, list[KeyNumber]]:
    names = {equal: new for new, old in node.outputs for equal in equals_of(old, classes)}
    passed = [each for each in numbers if all(column in names for column in each.columns)]
    outputs = {each.number: fresh(each.number) for each in passed}
    renamed = [
        replace(each, columns=tuple(names[column] for column in each.columns), number=outputs[each.number])
        for each in passed
    ]
    return replace(node, outputs=(*node.outputs, *((new, old) for old, new in outputs.items()))), renamed

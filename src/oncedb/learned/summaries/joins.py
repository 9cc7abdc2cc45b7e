"""What links prove about the joins of a source."""

from __future__ import annotations

from collections.abc import Iterator, Sequence, Set
from typing import NamedTuple

from oncedb.learned.links import Links
from oncedb.learned.summaries.definitions import Definition, Leaf, Source, leaf_of, leaves_of
from oncedb.optimizer.predicates import without_widening
from oncedb.plan.expressions import Column, Expr
from oncedb.plan.patterns import is_call
from oncedb.storage import LinkEntry, Snapshot


class Linked(NamedTuple):
    """Each child row joins at most one row of the parent."""

    child: Leaf
    parent: Leaf
    equalities: frozenset[Expr]
    entry: LinkEntry


def linked_joins(source: Source, snapshot: Snapshot, links: Links) -> Iterator[Linked]:
    leaves, lookups = [leaf for leaf in source.leaves if leaf.is_stored], dict(source.lookups)
    if len(leaves) < 2 or not links.are_on:
        return
    entries = links.entries_among(snapshot, {leaf.table for leaf in leaves})
    for parent in leaves:
        equated: dict[Leaf, dict[tuple[str, str], Expr]] = {}
        for each in lookups.get(parent, source.joins):
            sides = list(map(without_widening, each.args)) if is_call(each, "=") else []
            for ours, theirs in (sides, sides[::-1]) if sides else ():
                if isinstance(ours, Column) and isinstance(theirs, Column) and leaf_of(theirs) == parent:
                    equated.setdefault(leaf_of(ours), {})[ours.label, theirs.label] = each
        for child, pairs in equated.items():
            for key, entry in entries.items():
                if (
                    entry.linked
                    and child != parent
                    and (key.child, key.parent) == (child.table, parent.table)
                ):
                    names = (
                        [snapshot.table(ref.name).fields[field].name for field in fields]
                        for ref, fields in ((key.child, key.child_fields), (key.parent, key.parent_fields))
                    )
                    if all(found := [pairs.get(pair) for pair in zip(*names, strict=True)]):
                        yield Linked(child, parent, frozenset(filter(None, found)), entry)


def roots_of(source: Source, joins: Sequence[Linked]) -> set[Leaf]:
    """The stored leaves from which links lead to all the others."""
    reached = {leaf: {leaf} for leaf in source.leaves if leaf.is_stored}
    for _ in joins:
        for join in joins:
            reached[join.child] |= reached[join.parent]
    return {leaf for leaf, others in reached.items() if others.issuperset(source.leaves)}


def have_same_rows(question: Definition, summary: Definition, snapshot: Snapshot, links: Links) -> bool:
    """Whether their sources differ only by joins that keep every row, and that no condition reads."""
    ours, theirs = set(question.leaves), set(summary.leaves)
    if ours == theirs or ours.isdisjoint(theirs):
        return False
    if not leaves_of(question.expressions) <= theirs or not leaves_of(summary.filters) <= ours:
        return False
    core = _without(question.source, ours - theirs, snapshot, links)
    return core is not None and core == _without(summary.source, theirs - ours, snapshot, links)


def _without(source: Source, extra: Set[Leaf], snapshot: Snapshot, links: Links) -> Source | None:
    linked = list(linked_joins(source, snapshot, links)) if extra else []
    while extra:
        for each in linked:
            if each.parent in extra and (smaller := _without_parent(source, each)):
                source, extra = smaller, extra - {each.parent}
                break
        else:
            return None
    return source


def _without_parent(source: Source, join: Linked) -> Source | None:
    if join.parent not in source.inner:
        source = source._replace(lookups=tuple(each for each in source.lookups if each[0] != join.parent))
    elif join.child in source.inner and not join.entry.orphans and not join.entry.null_keys:
        source = source._replace(inner=source.inner - {join.parent}, joins=source.joins - join.equalities)
    else:
        return None
    return None if join.parent in leaves_of(source.expressions) else source

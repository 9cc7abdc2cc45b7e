"""Makes a summary's state from its tables, and a later state from an earlier one and the changes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from functools import reduce
from itertools import combinations
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from oncedb.columns.datum import to_datums
from oncedb.columns.gathering import take
from oncedb.columns.tables import Catalog, Field, Table, TableRef
from oncedb.columns.vectors import Array, Flat, Relation, padded
from oncedb.data_classes import dataclass
from oncedb.datatypes.types import INTEGER
from oncedb.learned.links import Links
from oncedb.learned.summaries import queries
from oncedb.learned.summaries.changes import Change, Stamp, change_since, merged, stamp_of, version_of
from oncedb.learned.summaries.definitions import Definition, Leaf, Opaque
from oncedb.learned.summaries.joins import Linked, linked_joins, roots_of
from oncedb.learned.summaries.queries import Limit, Part, Upkeep
from oncedb.learned.summaries.rows import Rows, compact
from oncedb.plan.expressions import Column, Literal, Parameter
from oncedb.plan.nodes import Query
from oncedb.storage import Snapshot, StoredTable

if TYPE_CHECKING:
    from oncedb.sources import Source

# Plans and runs a query on a snapshot, with parameters and some further tables.
RunUpkeep = Callable[[Upkeep, Snapshot, Sequence[Literal], Mapping[TableRef, Table]], Relation]

_UNFOLDED_ROWS = 8192  # may always follow the folded ones. Otherwise they are folded in once they are as many
_MOST_SHRUNK = 3  # leaves that have lost rows; each doubles the number of queries
_LIST_LENGTHS = 4, 32  # for the values of a key, among the groups that are worked out again


class Tables(Catalog, Protocol):
    snapshot: Snapshot

    def origin(self, ref: TableRef) -> StoredTable | Source: ...

    def require_certain_types(self) -> None: ...


@dataclass(frozen=True, eq=False)
class State:
    """A summary's rows for one version of each table. A group may have several, which readers roll up."""

    rows: Rows
    stamps: Mapping[TableRef, Stamp]
    closed: frozenset[tuple[Leaf, Leaf]] = frozenset()  # joins in which every child's key has its parent
    folded: int = 0  # how many rows there were when each was a group

    def is_current(self, tables: Tables) -> bool:
        return all(stamp.version == version_of(tables.origin(ref)) for ref, stamp in self.stamps.items())


class _Term(NamedTuple):
    """A join of the changed rows of some leaves with the old rows of others, and with all of the rest."""

    changed: Sequence[Leaf]
    old: Sequence[Leaf]


class Keeper:
    def __init__(self, tables: Tables, links: Links, run: RunUpkeep, most_bytes: int) -> None:
        self._tables, self._links, self._run_upkeep, self._most_bytes = tables, links, run, most_bytes

    def made(self, definition: Definition | Opaque, query: Query | None, most_rows: float) -> State | None:
        """None if it would have more rows, or if a table has no stamp."""
        if not all(version_of(self._tables.origin(leaf.table)) for leaf in definition.leaves):
            return None
        if isinstance(definition, Opaque):
            relation = self._run(Upkeep(queries.as_given, (query,)))
        else:
            relation = self._run(Upkeep(queries.summarized, (definition, self._whole(definition))))
        if relation.rows > most_rows:
            return None
        rows = _compact(definition, relation)
        closed = _closed(self._linked(definition)) if isinstance(definition, Definition) else frozenset()
        return self._stamped(definition, State(rows, {}, closed, rows.rows))

    def extended(self, peers: Sequence[tuple[Definition | Opaque, State]]) -> list[State] | None:
        """For summaries with one source, filters and versions. One pass over the changes serves them all."""
        (first, state), changes = peers[0], dict[TableRef, Change]()
        for ref in state.stamps:
            stamp = merged([each.stamps[ref] for _, each in peers])
            if (change := change_since(stamp, self._tables.origin(ref), self._most_bytes)) is None:
                return None
            changes[ref] = change
        own = [(definition, each) for definition, each in peers if isinstance(definition, Definition)]
        later: list[State] | None = [each for _, each in peers]
        if any(change.added or change.removed for change in changes.values()):
            later = self._changed(own, {leaf: changes[leaf.table] for leaf in first.leaves}) if own else None
        stamped = [self._stamped(it, each) for (it, _), each in zip(peers, later or (), strict=False)]
        return list(filter(None, stamped)) if later and all(stamped) else None

    def _changed(
        self, peers: Sequence[tuple[Definition, State]], changes: Mapping[Leaf, Change]
    ) -> list[State] | None:
        cover = _cover([definition for definition, _ in peers])
        closed = _closed(linked := self._linked(cover))
        # The old children cannot join a new row of such a parent: its key is still unique.
        inert = {
            (child, parent)
            for child, parent in closed.intersection(*(state.closed for _, state in peers))
            if not changes[parent].removed
        }
        lookups = [leaf for leaf, _ in cover.source.lookups if changes[leaf].added or changes[leaf].removed]
        if not {parent for _, parent in inert}.issuperset(lookups):
            return None
        inner = [leaf for leaf in cover.leaves if leaf in cover.source.inner]
        inner.sort(key=lambda leaf: (not leaf.is_stored, -self._tables.table(leaf.table).rows))
        adding = list(_adding(inner, changes, inert))
        removing = [] if cover.calls is None else list(_removing(inner, changes, inert))
        if len(removing) >= 2**_MOST_SHRUNK:
            return None
        if any(changes[leaf].old_rows is None for term in (*adding, *removing) for leaf in term.old):
            return None
        added = list(
            filter(
                None,
                (
                    self._term(cover, term, changes, roots_of(cover.source, linked), adds=True)
                    for term in adding
                ),
            )
        )
        removed = list(filter(None, (self._term(cover, term, changes, adds=False) for term in removing)))
        states = []
        for definition, state in peers:
            own = [[_projected(it, cover, definition) for it in side] for side in (added, removed)]
            states.append(replace(self._with(definition, state, changes, *own), closed=closed))
        return states

    def _with(
        self,
        definition: Definition,
        state: State,
        changes: Mapping[Leaf, Change],
        added: Sequence[Relation],
        removed: Sequence[Relation],
    ) -> State:
        rows, keys = state.rows, range(len(definition.keys))
        for at, leaf in enumerate(definition.numbered, len(keys)):
            if changes[leaf].removed and (numbers := rows.numbers(at)) is not None:
                rows = rows.picked(~np.isin(numbers, changes[leaf].removed_rows))
        rows = reduce(Rows.followed_by, added, rows)
        is_due = rows.rows > state.folded + max(state.folded, _UNFOLDED_ROWS)
        if definition.calls is None or not (removed or is_due):
            return replace(state, rows=rows)
        staying, rows = rows.rows, reduce(Rows.followed_by, removed, rows)
        touched = rows.alike(np.arange(staying, rows.rows), () if is_due else keys)
        groups, doubtful = self._folded(definition, rows.picked(touched), int(touched[:staying].sum()))
        lists, others = _key_lists(definition, groups, doubtful), rows.picked(~touched)
        if len(doubtful) and all(at in lists for at in keys if rows.numbers(at) is not None):
            groups = self._renewed(definition, groups, doubtful, lists)  # all are touched
            doubtful = doubtful[:0]
        rows = others.followed_by(groups.relation) if others.rows else groups
        if len(doubtful):
            rows = self._renewed(
                definition, rows, doubtful + others.rows, _key_lists(definition, rows, doubtful + others.rows)
            )
        return replace(state, rows=rows, folded=rows.rows if is_due else state.folded)

    def _folded(self, definition: Definition, rows: Rows, staying: int) -> tuple[Rows, Array]:
        """The groups, without the rows past those staying; and which of them are now in doubt."""
        ref = rows.outline.ref("summary")
        result = self._run(
            Upkeep(queries.folded, (definition, ref)), [Literal(staying, INTEGER)], {ref: rows}
        )
        *vectors, doubts = result.vectors
        assert isinstance(doubts, Flat)
        return _compact(definition, Relation(tuple(vectors), result.rows)), np.flatnonzero(doubts.data)

    def _renewed(
        self, definition: Definition, rows: Rows, doubtful: Array, lists: Mapping[int, Sequence[Literal]]
    ) -> Rows:
        """Reads the source again where its keys are like those of the doubtful groups."""
        length = next(n for n in _LIST_LENGTHS if all(len(each) <= n for each in lists.values()))
        listed = [each[min(n, len(each) - 1)] for each in lists.values() for n in range(length)]
        again = self._run(
            Upkeep(queries.among, (definition, self._whole(definition), tuple(lists), length)), listed
        )
        return rows.picked(~rows.alike(doubtful, lists)).followed_by(again)

    def _term(
        self,
        definition: Definition,
        term: _Term,
        changes: Mapping[Leaf, Change],
        roots: Set[Leaf] = frozenset(),
        *,
        adds: bool,
    ) -> Relation | None:
        parts, given, limits = [], dict[TableRef, Table](), list[Literal]()

        def handed(leaf: Leaf, columns: Sequence[Column], relation: Relation) -> TableRef:
            rows = Rows(tuple(Field(each.label, each.type) for each in columns), relation)
            given[ref := rows.outline.ref(f"changes to {leaf.table.name}", len(given))] = rows
            return ref

        def limited(leaf: Leaf, sign: str) -> Part:
            limits.append(Literal(changes[leaf].old_rows, INTEGER))
            limit = Limit(sign, Parameter(len(limits) - 1, INTEGER, changes[leaf].old_rows))
            return Part.whole(definition, leaf, self._tables, limit)

        for leaf in definition.leaves:
            updated = changes[leaf].updated_rows
            if leaf in term.old:
                numbers = Relation((Flat(INTEGER, padded(updated, np.int32)),), len(updated))
                parts.append(
                    limited(leaf, "<")._replace(
                        without=handed(leaf, [leaf.row], numbers) if len(updated) else None
                    )
                )
                continue
            if leaf not in term.changed:
                parts.append(Part.whole(definition, leaf, self._tables))
                continue
            if adds and leaf in roots and not len(updated):  # so they are read in place, with their links
                parts.append(limited(leaf, ">="))
                continue
            read, columns = changes[leaf].added if adds else changes[leaf].removed, definition.columns[leaf]
            assert read
            if not (relation := read(columns)).rows:
                return None
            columns = [*columns, *[leaf.row] * leaf.is_stored]
            slots = tuple((column, at) for at, column in enumerate(columns))
            parts.append(Part(leaf, handed(leaf, columns, relation), slots))
        found = self._run(Upkeep(queries.summarized, (definition, tuple(parts))), limits, given)
        return found if found.rows else None

    def _whole(self, definition: Definition) -> tuple[Part, ...]:
        return tuple(Part.whole(definition, leaf, self._tables) for leaf in definition.leaves)

    def _linked(self, definition: Definition) -> list[Linked]:
        return list(linked_joins(definition.source, self._tables.snapshot, self._links))

    def _stamped(self, definition: Definition | Opaque, state: State) -> State | None:
        """None if a file has changed while it was read."""
        names: dict[TableRef, dict[str, None]] = {}
        for leaf, columns in definition.columns.items():
            names.setdefault(leaf.table, {}).update((column.label, None) for column in columns)
        stamps = {}
        for ref, read in names.items():
            table = self._tables.origin(ref)
            if not (isinstance(table, StoredTable) or table.is_current()) or not (
                stamp := stamp_of(table, read)
            ):
                return None
            stamps[ref] = stamp
        return replace(state, stamps=stamps)

    def _run(
        self, query: Upkeep, parameters: Sequence[Literal] = (), given: Mapping[TableRef, Table] | None = None
    ) -> Relation:
        return self._run_upkeep(query, self._tables.snapshot, parameters, given or {})


def _key_lists(definition: Definition, rows: Rows, some: Array) -> dict[int, list[Literal]]:
    """By position, the values that some rows have of each key that has only a few."""
    lists = {}
    for at, key in enumerate(definition.keys if len(some) else ()):
        values = list(dict.fromkeys(to_datums(take(rows.vector(at), some))))
        if rows.numbers(at) is not None and None not in values and len(values) <= _LIST_LENGTHS[-1]:
            lists[at] = [Literal(value, key.type) for value in values]
    return lists


def _closed(joins: Sequence[Linked]) -> frozenset[tuple[Leaf, Leaf]]:
    return frozenset((join.child, join.parent) for join in joins if not join.entry.orphans)


def _adding(
    inner: Sequence[Leaf], changes: Mapping[Leaf, Change], inert: set[tuple[Leaf, Leaf]]
) -> Iterator[_Term]:
    """Each new row of the join is counted at the first leaf in which it has a new row."""
    for at, leaf in enumerate(inner):
        if changes[leaf].added and not any((child, leaf) in inert for child in inner[:at]):
            yield _Term([leaf], [each for each in inner[:at] if changes[each].added])


def _removing(
    inner: Sequence[Leaf], changes: Mapping[Leaf, Change], inert: set[tuple[Leaf, Leaf]]
) -> Iterator[_Term]:
    """A row that has left the join has lost its rows of some leaves, and kept those of the others."""
    shrunk = [leaf for leaf in inner if changes[leaf].removed][: _MOST_SHRUNK + 1]
    grown = [
        leaf for leaf in inner if changes[leaf].added and not any((each, leaf) in inert for each in inner)
    ]
    for count in range(len(shrunk)):
        for changed in combinations(shrunk, count + 1):
            yield _Term(changed, [leaf for leaf in grown if leaf not in changed])


def _cover(definitions: Sequence[Definition]) -> Definition:
    if len(definitions) == 1:
        return definitions[0]
    keys = dict.fromkeys(key for each in definitions for key in each.keys)
    calls = dict.fromkeys(call for each in definitions for call in each.calls or ())
    return replace(definitions[0], keys=tuple(keys), calls=tuple(calls))


def _projected(relation: Relation, cover: Definition, definition: Definition) -> Relation:
    if definition is cover:
        return relation
    vectors = dict(zip((*cover.keys, *(cover.calls or ())), relation.vectors, strict=True))
    return Relation(
        tuple(vectors[each] for each in (*definition.keys, *(definition.calls or ()))), relation.rows
    )


def _compact(definition: Definition | Opaque, relation: Relation) -> Rows:
    return compact(
        definition.fields,
        relation,
        len(definition.keys if isinstance(definition, Definition) else definition.fields),
    )

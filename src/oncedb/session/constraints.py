"""Checks keys, by running plans that look for one offending row. Storage checks NOT NULL itself.

A plan takes longer to make than a small insert takes, so a few keys are first looked for without one.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from oncedb.errors import ConstraintError, InternalError
from oncedb.functions import call
from oncedb.plan.arrow import take, to_arrow
from oncedb.plan.datum import show, to_datums
from oncedb.plan.expressions import AggregateCall, Column, Literal, new_column, predicate
from oncedb.plan.nodes import Aggregate, Filter, Join, JoinKind, Limit, Plan, Query, Scan
from oncedb.plan.tables import Link, LinkKey, Table, TableRef
from oncedb.plan.types import BIGINT, Kind
from oncedb.session.relations import VectorTable
from oncedb.session.runner import Runner
from oncedb.storage import ForeignKey, Snapshot, StoredTable

_FEW_KEYS = 64
_SMALL_TABLE = 200_000  # rows


def check_appended(runner: Runner, before: Snapshot, after: Snapshot, name: str) -> None:
    """Checks the rows that a table gained between two snapshots. The older rows are known to be good."""
    old, table = before.table(name), after.table(name)
    for fields, description in _unique_keys(after, table).items():
        search = _Search(runner)
        added = _tail(table, fields, old.rows)
        repeated = search.first(_repeated(search.keys(added))) if added.rows > 1 else None
        if repeated is None and old.rows and not _surely_new(added, old, fields):
            repeated = search.first(_join(JoinKind.SEMI, search.keys(old, fields), search.keys(added)))
        if repeated is not None:
            raise ConstraintError(f'duplicate key "{repeated}" violates {description}')
    for key in table.schema.foreign_keys:
        if key.enforced:
            # As in DuckDB, a row cannot refer to another that the same statement adds.
            parent = old if key.parent == table.name else after.table(key.parent)
            check_references(runner, table, key, parent, first_row=old.rows)


def check_parent_key(runner: Runner, parent: StoredTable, fields: tuple[int, ...]) -> None:
    """A foreign key can only refer to columns that are unique, whether or not they are declared so."""
    if not parent.rows or any(set(key) <= set(fields) for key in parent.unique_keys):
        return
    search = _Search(runner)
    if repeated := search.first(_repeated(search.keys(parent, fields))):
        raise ConstraintError(
            f'a foreign key needs a unique key, but "{repeated}" repeats in "{parent.name}"'
        )


def check_references(
    runner: Runner, child: StoredTable, key: ForeignKey, parent: StoredTable, first_row: int = 0
) -> None:
    """Each row from `first_row` on has a parent, unless some part of its key is NULL."""
    search = _Search(runner)
    added = _tail(child, key.fields, first_row)
    if len(key.fields) == 1 and (found := _found(added, 0, parent, key.parent_fields[0])) and found.all:
        return
    parents = search.keys(parent, key.parent_fields)
    if added.rows < parent.rows:  # so that a small insert does not build a table of every parent
        parents = _join(JoinKind.SEMI, parents, search.keys(added))
    if orphan := search.first(_join(JoinKind.ANTI, search.keys(added), parents)):
        own = key.parent == child.name and parent is not child
        raise ConstraintError(
            f'key "{orphan}" of "{child.name}" violates a foreign key: it does not exist in "{parent.name}"',
            hint="Insert a row in an earlier statement than the rows that refer to it." if own else None,
        )


def _unique_keys(snapshot: Snapshot, table: StoredTable) -> dict[tuple[int, ...], str]:
    """Each set of fields that must stay unique, and why."""
    keys = dict.fromkeys(table.unique_keys, f'a unique key of "{table.name}"')
    if table.schema.primary_key:
        keys[table.schema.primary_key] = f'the primary key of "{table.name}"'
    for child in snapshot.tables:
        for key in child.schema.foreign_keys:
            if key.enforced and key.parent == table.name:
                reason = f'the foreign key from "{child.name}", which needs it to be unique in "{table.name}"'
                keys.setdefault(key.parent_fields, reason)
    return keys


class _Found(NamedTuple):
    any: bool
    all: bool


def _surely_new(added: VectorTable, old: StoredTable, fields: Sequence[int]) -> bool:
    """Keys are new if, in some one field, all their values are."""
    return any((found := _found(added, k, old, field)) and not found.any for k, field in enumerate(fields))


def _found(added: VectorTable, position: int, table: StoredTable, field: int) -> _Found | None:
    """Whether the values, NULL apart, are in a table's field. None if that is for a plan to find out."""
    import pyarrow.compute as pc  # here, since it is slow to import

    type = table.fields[field].type
    plain = type.kind is Kind.VARCHAR or (
        type.is_ordinal and type.bounds[1] < 2**64
    )  # Arrow's equality is ours
    if (
        not plain
        or type != added.fields[position].type
        or added.rows > _FEW_KEYS
        or table.rows > _SMALL_TABLE
    ):
        return None
    values = to_arrow(added.vector(position)).drop_null().unique()
    held = to_arrow(table.vector(field))
    matches = held.filter(pc.is_in(held, values.cast(held.type))).unique()
    return _Found(len(matches) > 0, len(matches) == len(values))


def _tail(table: StoredTable, fields: Sequence[int], first_row: int) -> VectorTable:
    """Some columns from a row on. It declares no keys, so the optimizer cannot assume what is in question."""
    vectors = [table.vector(field) for field in fields]
    if first_row:
        vectors = [take(vector, slice(first_row, table.rows)) for vector in vectors]
    return VectorTable([table.fields[field].name for field in fields], vectors)


@dataclass(frozen=True)
class _Keys:
    plan: Plan
    columns: tuple[Column, ...]


def _repeated(keys: _Keys) -> _Keys:
    groups = tuple(new_column(column.label, column.type) for column in keys.columns)
    count = new_column("count", BIGINT)
    counted = Aggregate(
        keys.plan,
        tuple(zip(groups, keys.columns, strict=True)),
        ((count, AggregateCall("count", (), BIGINT)),),
    )
    return _Keys(Filter(counted, (predicate(">", count, Literal(1, BIGINT)),)), groups)


def _join(kind: JoinKind, left: _Keys, right: _Keys) -> _Keys:
    equalities = tuple(call("=", pair) for pair in zip(left.columns, right.columns, strict=True))
    return _Keys(Join(kind, left.plan, right.plan, equalities), left.columns)


class _Search:
    """Runs plans over the tables that it has been shown. To the engine it is a catalog without links."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._tables: dict[TableRef, Table] = {}

    def keys(self, table: Table, fields: Sequence[int] | None = None) -> _Keys:
        """The rows in which none of the fields, by default all, is NULL."""
        ref = TableRef("keys", str(len(self._tables)))
        self._tables[ref] = table
        fields = fields or range(len(table.fields))
        columns = tuple(new_column(table.fields[field].name, table.fields[field].type) for field in fields)
        scan = Scan(ref, tuple(zip(columns, fields, strict=True)))
        return _Keys(Filter(scan, tuple(predicate("is_not_null", column) for column in columns)), columns)

    def first(self, keys: _Keys) -> str | None:
        """One of the keys, as text, if there are any."""
        names = tuple(column.label for column in keys.columns)
        query = self._runner.optimize(Query(Limit(keys.plan, 1), keys.columns, names), self)
        found = self._runner.program(query, self).run(self._runner.new_run(self))
        if not found.rows:
            return None
        values = (show(to_datums(vector)[0], vector.type) for vector in found.vectors)
        return ", ".join(f"{name}: {value}" for name, value in zip(names, values, strict=True))

    def table(self, ref: TableRef) -> Table:
        return self._tables[ref]

    def links(self, child: TableRef) -> Sequence[LinkKey]:
        return ()

    def link(self, key: LinkKey) -> Link:
        raise InternalError("a constraint check asked for a link")

    def why_no_link(self, key: LinkKey) -> str:
        return "constraints are checked without links"

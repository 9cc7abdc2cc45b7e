"""The queries that make a summary's rows, and that fold changes into them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

from oncedb import functions
from oncedb.columns.tables import Catalog, RowNumber, Slot, TableRef
from oncedb.data_classes import dataclass
from oncedb.datatypes.types import BIGINT, BOOLEAN, INTEGER, Form
from oncedb.functions import aggregate_traits
from oncedb.learned.summaries.definitions import COUNT, Definition, Leaf
from oncedb.learned.summaries.matching import is_exact
from oncedb.learned.summaries.rows import columns_for
from oncedb.optimizer.building import column_for, computed, filtered, only_if, or_else
from oncedb.optimizer.combining import count_of, pooled, rolled_up
from oncedb.plan.expressions import (
    FALSE,
    TRUE,
    AggregateCall,
    Column,
    Expr,
    Literal,
    Parameter,
    all_of,
    any_of,
    fresh,
    new_column,
    predicate,
)
from oncedb.plan.nodes import Aggregate, Filter, Join, JoinKind, Plan, Query, Scan
from oncedb.sharing.predicates import in_order
from oncedb.sql.statements import Select

_ZERO = Literal(0, BIGINT)
_BEATS = {"min": "<=", "max": ">="}


@dataclass(frozen=True)
class Upkeep:
    """One of the queries below, as the planner takes it. Equal ones share a plan."""

    make: Callable[..., Query]
    arguments: tuple[Hashable, ...]
    text = ""

    def bind(self) -> Select:
        return Select(self.make(*self.arguments))


class Limit(NamedTuple):
    """Compares rows' numbers with a parameter."""

    sign: str
    number: Parameter


class Part(NamedTuple):
    """How a leaf is read."""

    leaf: Leaf
    table: TableRef
    slots: tuple[tuple[Column, Slot], ...]
    limit: Limit | None = None
    without: TableRef | None = None  # a table of further numbers to leave out

    @staticmethod
    def whole(definition: Definition, leaf: Leaf, catalog: Catalog, limit: Limit | None = None) -> Part:
        fields = {field.name: at for at, field in enumerate(catalog.table(leaf.table).fields)}
        slots: list[tuple[Column, Slot]] = [(each, fields[each.label]) for each in definition.columns[leaf]]
        if limit is not None or leaf in definition.numbered:
            slots.append((leaf.row, RowNumber.SLOT))
        return Part(leaf, leaf.table, tuple(slots), limit)

    @property
    def plan(self) -> Plan:
        scan = Scan(self.table, self.slots)
        if self.limit is None:
            return scan
        old = Filter(scan, (predicate(self.limit.sign, self.leaf.row, self.limit.number),))
        row = fresh(self.leaf.row)
        if self.without is None:
            return old
        return Join(
            JoinKind.ANTI, old, Scan(self.without, ((row, 0),)), (predicate("=", self.leaf.row, row),)
        )


def joined(definition: Definition, parts: Sequence[Part]) -> Plan:
    """The rows of its source."""
    source, plans = definition.source, {part.leaf: part.plan for part in parts}
    plan, *others = (plans[leaf] for leaf in definition.leaves if leaf in source.inner)
    waiting = in_order(source.joins)
    while others:
        ready = [[c for c in waiting if c.columns <= plan.columns | other.columns] for other in others]
        at = next((at for at, conjuncts in enumerate(ready) if conjuncts), 0)
        plan = Join(JoinKind.INNER, plan, others.pop(at), tuple(ready[at]))
        waiting = [each for each in waiting if each not in ready[at]]
    for leaf, on in source.lookups:
        plan = Join(JoinKind.LEFT, plan, plans[leaf], on)
    return filtered(plan, waiting)


def summarized(definition: Definition, parts: Sequence[Part], tests: Sequence[Expr] = ()) -> Query:
    rows = filtered(joined(definition, parts), (*definition.filters, *tests))
    keys = [(column_for(key), key) for key in definition.keys]
    if definition.calls is None:
        return _query(
            computed(rows, keys), [*(c for c, _ in keys), *(leaf.row for leaf in definition.numbered)]
        )
    states = [(new_column(call.name, call.type), call) for call in definition.calls]
    groups = Aggregate(rows, tuple(keys), tuple(states))
    return _query(groups if keys else _with_rows(groups, states[0][0]), [c for c, _ in (*keys, *states)])


def as_given(query: Query) -> Query:
    return query


def folded(definition: Definition, table: TableRef) -> Query:
    """One row for each group of the table, whose rows from the first parameter's number on are taken out.

    A last column tells the groups that must be worked out again, since that was not possible.
    """
    assert definition.calls
    columns, row = columns_for(definition.fields), new_column("row", INTEGER)
    scan = Scan(table, (*((column, at) for at, column in enumerate(columns)), (row, RowNumber.SLOT)))
    stays, goes = (predicate(sign, row, Parameter(0, INTEGER)) for sign in ("<", ">="))
    keys = [(fresh(column), column) for column in columns[: len(definition.keys)]]
    states = dict(zip(definition.calls, columns[len(keys) :], strict=True))
    kept = {call: only_if(stays, column) for call, column in states.items()}
    totals = {call: fresh(column) for call, column in states.items()}
    signed: list[tuple[Column, Expr]] = []
    parts: list[tuple[Column, AggregateCall, Column | None]] = []
    results, doubts = dict[AggregateCall, Expr](totals), list[Expr]()
    for call, column in states.items():
        if is_exact(call):
            signed.append((part := fresh(column), only_if(stays, column, functions.call("-", [column]))))
            parts.append((totals[call], call, part))
            if not aggregate_traits(call).counts:
                results[call] = only_if(predicate(">", totals[count_of(call)], _ZERO), totals[call])
            continue
        own = (
            pooled(call, kept)
            if aggregate_traits(call).pools
            else AggregateCall(call.name, (kept[call],), call.type)
        )
        gone = fresh(column)
        taken = AggregateCall(
            call.name if call.name in _BEATS else "any_value", (column,), call.type, filter=goes
        )
        parts += (totals[call], own, None), (gone, taken, None)
        beats = call.name in _BEATS
        doubts.append(
            predicate(_BEATS[call.name], gone, totals[call]) if beats else predicate("is_not_null", gone)
        )
    # Equal keys may be spelled differently, and a group's spelling may have gone with its rows.
    spelled = [
        predicate("=", key, Literal(0.0, key.type)) if key.type.form is Form.FLOAT else TRUE
        for key, _ in keys
        if not key.type.is_plain
    ]
    if spelled:
        parts.append((lost := new_column("lost", BIGINT), replace(COUNT, filter=goes), None))
        doubts.append(all_of([predicate(">", lost, _ZERO), any_of(spelled)]))
    groups = _with_rows(rolled_up(computed(scan, signed), keys, parts), totals[COUNT])
    last = [(fresh(totals[call]), result) for call, result in results.items()]
    last.append((new_column("in_doubt", BOOLEAN), or_else(any_of(doubts), FALSE)))
    return _query(computed(groups, last), [column for column, _ in (*keys, *last)])


def among(definition: Definition, parts: Sequence[Part], keys: Sequence[int], listed: int) -> Query:
    """Only the groups in which each of these keys is one of `listed` parameters."""
    tests = [
        predicate("in", key, *(Parameter(n * listed + k, key.type) for k in range(listed)))
        for n, key in enumerate(definition.keys[at] for at in keys)
    ]
    return summarized(definition, parts, tests)


def _with_rows(groups: Plan, count: Column) -> Plan:
    return Filter(groups, (predicate(">", count, _ZERO),))


def _query(plan: Plan, outputs: Sequence[Column]) -> Query:
    return Query(plan, tuple(outputs), tuple(column.label for column in outputs))

"""Choosing how to group: in tables or by adjacent rows, and with the rows kept for quantiles and lists."""

from __future__ import annotations

from dataclasses import replace
from itertools import chain
from typing import Any

from oncedb import functions
from oncedb.columns.tables import LinkKey, RowNumber, Slot
from oncedb.columns.vectors import Relation
from oncedb.datatypes.types import INTEGER
from oncedb.execution.kernels.pipeline import Stream
from oncedb.execution.kernels.scope import Gathered, Scope, is_batch_call, vector_of
from oncedb.execution.lowering.context import Lowering
from oncedb.execution.operators.aggregate.described import from_statistics
from oncedb.execution.operators.aggregate.grouping import Group, GroupScan
from oncedb.execution.operators.aggregate.lists import GroupLists, kept_for
from oncedb.execution.operators.aggregate.ordered import GroupAdjacent
from oncedb.execution.operators.aggregate.quantiles import quantiles
from oncedb.execution.operators.aggregate.side_by_side import GroupedValues, number_groups
from oncedb.execution.operators.aggregate.sketching import sketches_of
from oncedb.execution.operators.scan.access_paths import SCATTERED_COST
from oncedb.execution.operators.scan.table import TableScan
from oncedb.execution.structures.collect import collect
from oncedb.execution.structures.entry_tables import tabulate
from oncedb.execution.structures.relations import over
from oncedb.execution.structures.shared_scan import SharedScan, result_of
from oncedb.functions import aggregate_traits
from oncedb.functions.aggregates import null_unless
from oncedb.functions.sketches import is_sketch
from oncedb.physical.methods import GroupMethod, NamedMethod
from oncedb.physical.tasks import either
from oncedb.physical.values import Constant, Value
from oncedb.plan.expressions import AggregateCall, Call, Column, Expr, Literal, columns_of, new_column, walk
from oncedb.plan.nodes import Aggregate
from oncedb.plan.traversal import expressions, map_expressions, nodes

_MOST_ROWS_PER_GROUP = 1000  # larger groups are few, so that a table is cheap, and would make uneven morsels


def lower_aggregate(lowering: Lowering, node: Aggregate) -> Stream:
    stream = _computed(lowering, node)
    if not (described := from_statistics(node)):
        return stream
    columns = [column for column, _ in node.aggregates]
    row: Value[Any] = either(described, described, collect(stream, columns))
    return over(row, columns, "totals")


def _computed(lowering: Lowering, node: Aggregate) -> Stream:
    if any(is_sketch(call) for _, call in node.aggregates):
        return _sketches(lowering, node)
    if any(aggregate_traits(call).holistic for _, call in node.aggregates):
        return _with_rows_kept(lowering, node)
    stream = lowering.branch(node.input, columns_of(expressions(node)))
    groups, rows = lowering.advice.rows(node), lowering.advice.rows(node.input)
    planned, (stream, node) = node, _steadied(stream, node)
    # A branch's own filter would cut the trunk's batches up, and with them the groups.
    rows_in = (
        stream.source.trunk if isinstance(stream.source, SharedScan) and not stream.conditions else stream
    )
    if (
        isinstance(scan := rows_in.source, TableScan)
        and (slot := _ascending_key(lowering, node, rows_in, scan)) is not None
    ):
        rows_in.source = replace(scan, clustering=slot)
        stream.steps.append(GroupAdjacent(stream.scope, node, groups / rows))
        lowering.methods[planned].append(NamedMethod("in_order"))
        return stream
    return _in_tables(lowering, stream, node, planned)


def _in_tables(lowering: Lowering, stream: Stream, node: Aggregate, planned: Aggregate) -> Stream:
    """`node` does the grouping of the plan's own node, `planned`."""
    depth, scope = sum(isinstance(below, Aggregate) for below in nodes(node.input)), Scope(tabulate)
    groups = result_of(stream, Group(node, lowering.advice.rows(planned), depth))
    lowering.methods[planned].append(GroupMethod(groups))
    return Stream(GroupScan(scope, node, groups, stream.scope), scope)


def _sketches(lowering: Lowering, node: Aggregate) -> Stream:
    exprs = [*(expr for _, expr in node.keys), *(call.args[0] for _, call in node.aggregates)]
    rows = collect(lowering.stream(node.input, columns_of(exprs)), exprs)
    lowering.methods[node].append(NamedMethod("sketch"))
    return over(sketches_of(rows, node), [column for column, _ in (*node.keys, *node.aggregates)], "sketches")


def _with_rows_kept(lowering: Lowering, node: Aggregate) -> Stream:
    """The rows are kept and numbered by group. Each group looks up its quantiles and lists by that number."""
    ranked: dict[Expr, dict[Column, AggregateCall]] = {
        _filtered_value(call): {} for _, call in node.aggregates if aggregate_traits(call).quantile
    }
    listed, others = {}, []
    for column, call in node.aggregates:
        is_size = call.name == "count" and node.keys and call.args and _filtered_value(call) in ranked
        if is_size or aggregate_traits(call).quantile:
            ranked[_filtered_value(call)][column] = call
        elif aggregate_traits(call).lists:
            listed[column] = call
        else:
            others.append((column, call))
    kept = (
        *expressions(replace(node, aggregates=tuple(others))),
        *ranked,
        *chain(*map(kept_for, listed.values())),
    )
    stored, by = {expr: new_column("value", expr.type) for expr in kept}, [expr for _, expr in node.keys]
    exprs, relation = list(stored), lowering.relation(node.input, list(stored))
    groups = number_groups(relation, exprs, by)
    lists = GroupLists(relation, exprs, by, groups)
    values = [GroupedValues(vector_of(relation, exprs.index(value)), value.type, groups) for value in ranked]
    keys, number = tuple((column, stored[expr]) for column, expr in node.keys), new_column("group", INTEGER)
    if others:
        rows = over(relation, list(stored.values()))
        calls = [(column, call.map(stored.__getitem__)) for column, call in others]
        if keys:
            numbers = rows.scope.define("group", INTEGER, Gathered(groups.attr("numbers"), rows.source.row))
            calls.append((number, AggregateCall("any_value", (numbers,), INTEGER)))
        stream = _in_tables(lowering, rows, Aggregate(node.input, keys, tuple(calls)), node)
    elif keys:  # one row of each group gives its keys
        counted = values[0] if values else lists.members(next(iter(listed.values())))
        stream = over(counted.examples(), [number, example := new_column("row", INTEGER)], "groups")
        stream.scope.gather(relation, list(stored.values()), example)
        for column, key in keys:
            stream.scope.derive(column, key)
    else:
        stream = over(Constant(Relation((), 1)), [], "totals")
    if not keys:
        stream.scope.derive(number, Literal(0, INTEGER))
    for grouped, (value, own) in zip(values, ranked.items(), strict=True):
        stream.scope.gather(quantiles(grouped, value.type, list(own.values())), list(own), number)
    for column, call in listed.items():
        stream.scope.gather(lists.values(call), [column], number)
    return stream


def _filtered_value(call: AggregateCall) -> Expr:
    return null_unless(call.filter, call.args[0]) if call.filter else call.args[0]


def _steadied(stream: Stream, node: Aggregate) -> tuple[Stream, Aggregate]:
    """Keys and arguments are computed more than once, so volatile ones are stored first.

    Without keys there is only one loop over the rows, so that is seldom needed.
    """
    volatile = {e: new_column("value", e.type) for e in expressions(node) if functions.is_volatile(e)}
    if not volatile or (not node.keys and all(map(_is_drawn_once, volatile))):
        return stream, node
    columns = sorted(columns_of(expressions(node)))
    steady = map_expressions(node, lambda expr: volatile.get(expr, expr))
    assert isinstance(steady, Aggregate)
    return over(collect(stream, [*columns, *volatile]), [*columns, *volatile.values()]), steady


def _is_drawn_once(expr: Expr) -> bool:
    """Whether `Batch.prepare` settles its value. It does not call batch functions for `list_reduce`."""
    calls = [part for part in walk(expr) if isinstance(part, Call)]
    if any(functions.traits_of(call).binds for call in calls):
        return False
    return all(
        is_batch_call(call) or any(map(functions.draws, call.args)) for call in calls if functions.draws(call)
    )


def _ascending_key(lowering: Lowering, node: Aggregate, stream: Stream, scan: TableScan) -> Slot | None:
    if len(node.keys) != 1 or scan.clustering is not None or scan.is_split:
        return None
    key = node.keys[0][1]
    slot, table = scan.slot_of(stream.scope, key), lowering.catalog.table(scan.ref)
    if slot is None or lowering.advice.values(node.input, key) * _MOST_ROWS_PER_GROUP < table.rows:
        return None
    if isinstance(slot, LinkKey):
        link = lowering.catalog.link(slot)
        ascending = link.parents.ascending and link.children is not None
    elif slot is RowNumber.SLOT:
        return slot
    else:
        ascending = isinstance(slot, int) and key.type.is_ordinal and table.statistics(slot).is_ordered
    if not ascending:
        return None
    passing = lowering.advice.rows(node.input) / max(table.rows, 1)
    keyed = scan.key_slots(stream.scope, stream.conditions).values()
    has_other_ways_in = scan.is_indexed or any(
        isinstance(other, LinkKey) and other != slot for other in keyed
    )
    return None if has_other_ways_in and passing * SCATTERED_COST < 1 else slot

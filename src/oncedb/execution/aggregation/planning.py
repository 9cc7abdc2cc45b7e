"""Choosing how to group: in tables or by adjacent rows, and with the rows kept for quantiles."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from oncedb import functions
from oncedb.execution.aggregation.grouping import Group, GroupScan
from oncedb.execution.aggregation.ordered import GroupAdjacent
from oncedb.execution.aggregation.quantiles import GroupedValues, number_groups
from oncedb.execution.aggregation.sketching import lower_sketches
from oncedb.execution.collecting import collect
from oncedb.execution.entries import tabulate
from oncedb.execution.fanning import Fan, result_of
from oncedb.execution.pipeline import Stream
from oncedb.execution.run import Late
from oncedb.execution.scans import over
from oncedb.execution.scope import Gathered, Scope
from oncedb.execution.table_scan import TableScan
from oncedb.functions.aggregates import QUANTILES, null_unless
from oncedb.functions.sketches import SKETCHES
from oncedb.plan.expressions import AggregateCall, Column, Expr, columns_of, new_column
from oncedb.plan.nodes import Aggregate
from oncedb.plan.tables import LinkKey, RowNumber, Slot
from oncedb.plan.traversal import expressions, map_expressions, nodes
from oncedb.plan.types import INTEGER

if TYPE_CHECKING:
    from oncedb.execution.lowering import Lowering

_MOST_ROWS_PER_GROUP = 1000  # larger groups are few, so that a table is cheap, and would make uneven morsels


def lower_aggregate(lowering: Lowering, node: Aggregate) -> Stream:
    if any(call.name in SKETCHES for _, call in node.aggregates):
        return lower_sketches(lowering, node)
    if any(call.name in QUANTILES for _, call in node.aggregates):
        return _with_quantiles(lowering, node)
    stream = lowering.branch(node.input, columns_of(expressions(node)))
    groups, rows = lowering.advice.rows(node), lowering.advice.rows(node.input)
    stream, node = _steadied(stream, node)
    # A branch's own filter would cut the trunk's batches up, and with them the groups.
    rows_in = stream.source.trunk if isinstance(stream.source, Fan) and not stream.conditions else stream
    if (
        isinstance(scan := rows_in.source, TableScan)
        and (slot := _ascending_key(lowering, node, rows_in, scan)) is not None
    ):
        scan.clustering = slot
        stream.steps.append(GroupAdjacent(stream.scope, node, groups / rows))
        lowering.describe(node, lambda _: [("method", "in_order")])
        return stream
    lowering.describe_spills(node, "tables")
    return _in_tables(stream, node, groups)


def _in_tables(stream: Stream, node: Aggregate, groups: float) -> Stream:
    depth, scope = sum(isinstance(below, Aggregate) for below in nodes(node.input)), Scope(tabulate)
    return Stream(GroupScan(scope, node, result_of(stream, Group(node, groups, depth)), stream.scope), scope)


def _with_quantiles(lowering: Lowering, node: Aggregate) -> Stream:
    """The rows are kept and numbered by group. Each group then looks up its quantiles by that number."""
    ranked: dict[Expr, dict[Column, AggregateCall]] = {
        _filtered_value(call): {} for _, call in node.aggregates if call.name in QUANTILES
    }
    others = []
    for column, call in node.aggregates:
        is_size = call.name == "count" and node.keys and call.args and _filtered_value(call) in ranked
        if is_size or call.name in QUANTILES:
            ranked[_filtered_value(call)][column] = call
        else:
            others.append((column, call))
    rest = replace(node, aggregates=tuple(others))
    stored = {expr: new_column("value", expr.type) for expr in (*expressions(rest), *ranked)}
    exprs, relation = list(stored), lowering.relation(node.input, list(stored))
    groups = number_groups(relation, exprs, [expr for _, expr in node.keys])
    values = [GroupedValues(relation, exprs.index(value), value.type, groups) for value in ranked]
    keys, number = tuple((column, stored[expr]) for column, expr in node.keys), new_column("group", INTEGER)
    if others or not keys:
        rows = over(relation, list(stored.values()))
        numbers = Gathered(groups.map(lambda found: found.numbers), rows.source.row)
        calls = [(column, call.map(stored.__getitem__)) for column, call in others]
        calls.append(
            (number, AggregateCall("any_value", (rows.scope.define("group", INTEGER, numbers),), INTEGER))
        )
        rest = Aggregate(node.input, keys, tuple(calls))
        stream = _in_tables(rows, rest, lowering.advice.rows(node))
        lowering.describe_spills(node, "tables", rest)
    else:  # one row of each group gives its keys
        stream = over(Late(values[0].examples), [number, example := new_column("row", INTEGER)], "groups")
        stream.scope.gather(relation, list(stored.values()), example)
        for column, key in keys:
            stream.scope.derive(column, key)
    for grouped, own in zip(values, ranked.values(), strict=True):
        stream.scope.gather(grouped.quantiles(list(own.values())), list(own), number)
    return stream


def _filtered_value(call: AggregateCall) -> Expr:
    return null_unless(call.filter, call.args[0]) if call.filter else call.args[0]


def _steadied(stream: Stream, node: Aggregate) -> tuple[Stream, Aggregate]:
    """Keys and arguments are computed more than once, so volatile ones are stored first."""
    volatile = {e: new_column("value", e.type) for e in expressions(node) if functions.is_volatile(e)}
    if not volatile:
        return stream, node
    columns = sorted(columns_of(expressions(node)))
    steady = map_expressions(node, lambda expr: volatile.get(expr, expr))
    assert isinstance(steady, Aggregate)
    return over(collect(stream, [*columns, *volatile]), [*columns, *volatile.values()]), steady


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
        statistics = table.statistics(slot)
        ascending = (
            statistics.ascending
            and key.type.is_ordinal
            and max(map(abs, statistics.bounds or (2**63,))) < 2**62
        )
    if not ascending:
        return None
    passing = lowering.advice.rows(node.input) / max(table.rows, 1)
    return None if scan.may_skip_by_others(stream, slot, passing) else slot

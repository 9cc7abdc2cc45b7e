"""Lowering a Window: its input is collected and sorted, and each call becomes a column of the sorted rows."""

from __future__ import annotations

from collections.abc import Iterator

from oncedb.codegen import ScalarOnly
from oncedb.columns.vectors import Array, Relation
from oncedb.datatypes.types import INTEGER
from oncedb.execution.arrays.numbers import numbers_vector
from oncedb.execution.kernels.expressions import Row
from oncedb.execution.kernels.pipeline import Stream
from oncedb.execution.kernels.readers import Reading
from oncedb.execution.kernels.scope import Applied
from oncedb.execution.lowering.context import Lowering
from oncedb.execution.operators.sort.top import KeepTopPerPartition
from oncedb.execution.operators.window.calls import BY_PEERS, window_function
from oncedb.execution.operators.window.current_row import CurrentRow
from oncedb.execution.operators.window.frames import needs_peers
from oncedb.execution.structures.collect import collect
from oncedb.execution.structures.relations import over
from oncedb.execution.structures.sorted_rows import SortedRows
from oncedb.functions.aggregates import QUANTILES
from oncedb.physical.methods import SortMethod
from oncedb.plan.expressions import Column, Expr, Literal, Parameter, WindowCall, columns_of, new_column
from oncedb.plan.nodes import Window

_WITH_SETTINGS = QUANTILES | {"lag", "lead", "nth_value", "string_agg"}  # after their first argument


def lower_window(lowering: Lowering, node: Window, needed: frozenset[Column]) -> Stream:
    passed = sorted(needed & node.input.columns)
    calls = [call for _, call in node.calls]
    keys = (*node.partition, *(key.expr for key in node.order))
    exprs = list(dict.fromkeys((*passed, *keys, *(expr for call in calls for expr in _stored(call)))))
    if last := lowering.last_ranks.get(node):
        leaders = lowering.stream(node.input, columns_of(exprs))
        leaders.steps.append(KeepTopPerPartition(node, last))
        relation = collect(leaders, exprs)
    else:
        relation = lowering.relation(node.input, exprs)
    with_peers = any(call.name in BY_PEERS or needs_peers(call.frame) for call in calls)
    rows = SortedRows(relation, exprs, node.partition, node.order, with_peers=with_peers)
    lowering.methods[node].append(SortMethod(rows.sorts))
    if rows.order:
        order = rows.order.map(row_numbers)
        stream = over(order, [source_row := new_column("row", INTEGER)], "window")
        stream.scope.gather(relation, passed, source_row)
    else:
        stream = over(relation, passed, "window")
    for column, call in node.calls:
        stream.scope.bindings[column] = _applied(rows, call, stream.source.row)
    return stream


def row_numbers(order: Array) -> Relation:
    return Relation((numbers_vector(order, len(order)),), len(order))


def _stored(call: WindowCall) -> Iterator[Expr]:
    """What the call needs as vectors. A constant offset or default is an argument of the kernel instead."""
    settings = call.args[1:] if call.name in _WITH_SETTINGS and not call.distinct else ()
    yield from call.aggregate.expressions[: len(call.args) - len(settings)]
    yield from call.aggregate.expressions[len(call.args) :]
    yield from (e for e in (*settings, *call.frame.expressions) if not isinstance(e, Literal | Parameter))


def _applied(rows: SortedRows, call: WindowCall, position: Column) -> Applied:
    function = window_function(rows, call)

    def emit(row: Row) -> Reading:
        if row.simd:
            raise ScalarOnly
        return function.evaluate(CurrentRow(row.kernel, rows, row.number(position)[0]))

    safe = not call.frame.expressions and call.name not in ("sum", "ntile")
    needs = *rows.needs, *function.needs
    return Applied((position,), emit, cost=10 if call.args else 3, safe=safe, closed=False, needs=needs)

"""The Window operator.

Its input is materialised and sorted (`arrangement`). The stream then scans the sorted positions, and each
call is a column that is computed where it is read (`calls`), from arrays that were prepared for it. No call
walks its frame: see `counted` for those that choose a row, `states` and `sliding` for aggregates.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from oncedb.codegen import ScalarOnly
from oncedb.execution.collecting import collect
from oncedb.execution.pipeline import Stream
from oncedb.execution.readers import Reading
from oncedb.execution.rows import Row
from oncedb.execution.scope import Applied
from oncedb.execution.windows.arrangement import Arrangement, Place, numbers_vector
from oncedb.execution.windows.calls import BY_PEERS, evaluate
from oncedb.execution.windows.frames import needs_peers
from oncedb.execution.windows.leaders import KeepLeaders
from oncedb.functions.aggregates import QUANTILES
from oncedb.plan.expressions import Column, Expr, Literal, Parameter, WindowCall, columns_of, new_column
from oncedb.plan.nodes import Window
from oncedb.plan.types import INTEGER
from oncedb.plan.vectors import Relation

if TYPE_CHECKING:
    from oncedb.execution.lowering import Lowering

_WITH_SETTINGS = QUANTILES | {"lag", "lead", "nth_value", "string_agg"}  # after their first argument


def lower_window(lowering: Lowering, node: Window, needed: frozenset[Column]) -> Stream:
    passed = sorted(needed & node.input.columns)
    calls = [call for _, call in node.calls]
    keys = (*node.partition, *(key.expr for key in node.order))
    exprs = list(dict.fromkeys((*passed, *keys, *(expr for call in calls for expr in _stored(call)))))
    if last := lowering.last_ranks.get(node):
        leaders = lowering.stream(node.input, columns_of(exprs))
        leaders.steps.append(KeepLeaders(node, last))
        relation = collect(leaders, exprs)
    else:
        relation = lowering.relation(node.input, exprs)
    with_peers = any(call.name in BY_PEERS or needs_peers(call.frame) for call in calls)
    rows = Arrangement(relation, exprs, node.partition, node.order, with_peers=with_peers)
    lowering.describe_spills(node, "sorted ranges", rows)
    if rows.order:
        order = rows.order.map(lambda order: Relation((numbers_vector(order, len(order)),), len(order)))
        stream = lowering.over(order, [source_row := new_column("row", INTEGER)], "window")
        stream.scope.gather(relation, passed, source_row)
    else:
        stream = lowering.over(relation, passed, "window")
    for column, call in node.calls:
        stream.scope.bindings[column] = _applied(rows, call, stream.source.row)
    return stream


def _stored(call: WindowCall) -> Iterator[Expr]:
    """What the call needs as vectors. A constant offset or default is an argument of the kernel instead."""
    settings = call.args[1:] if call.name in _WITH_SETTINGS and not call.distinct else ()
    yield from call.aggregate.expressions[: len(call.args) - len(settings)]
    yield from call.aggregate.expressions[len(call.args) :]
    yield from (e for e in (*settings, *call.frame.expressions) if not isinstance(e, Literal | Parameter))


def _applied(rows: Arrangement, call: WindowCall, position: Column) -> Applied:
    def emit(row: Row) -> Reading:
        if row.simd:
            raise ScalarOnly
        return evaluate(Place(row.kernel, rows, row.number(position)[0]), call)

    safe = not call.frame.expressions and call.name not in ("sum", "ntile")
    return Applied((position,), emit, cost=10 if call.args else 3, safe=safe, closed=False)

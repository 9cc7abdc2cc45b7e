from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import TypeVar, assert_never

from oncedb.optimizer.context import Context
from oncedb.optimizer.fragments import rewrite_fragments
from oncedb.plan.expressions import Column, columns_of
from oncedb.plan.nodes import (
    Aggregate,
    Compute,
    Exchange,
    Filter,
    Join,
    Limit,
    Panes,
    Plan,
    PreviousRound,
    Recursive,
    Resample,
    Scan,
    Series,
    Shared,
    Sort,
    Together,
    UnionAll,
    Unnest,
    Values,
    Window,
)
from oncedb.plan.traversal import expressions, map_inputs

_Definition = TypeVar("_Definition")


def prune_columns(plan: Plan, context: Context) -> Plan:
    """Drops the slots, definitions, aggregates, marks and outputs that nothing reads, after `unnest`."""
    wanted: defaultdict[Plan, frozenset[Column]] = defaultdict(frozenset, {plan: context.outputs})

    def visit(node: Plan, needed: frozenset[Column]) -> Plan:
        node = _narrowed(node, needed)
        if isinstance(node, Scan):
            return node
        if isinstance(node, Shared):
            wanted[node.input] |= columns_of(expressions(node))
            return node
        if isinstance(node, UnionAll | Recursive):
            branches = tuple(map(visit, node.inputs, map(frozenset, node.sources)))
            return node if branches == node.inputs else replace(node, inputs=branches)
        if isinstance(node, Together):
            return map_inputs(node, lambda query: visit(query, needed & query.columns))
        below = needed | columns_of(expressions(node))
        return map_inputs(node, lambda child: visit(child, below))

    return rewrite_fragments(plan, lambda fragment: visit(fragment, wanted[fragment]))


def _only(
    pairs: tuple[tuple[Column, _Definition], ...], needed: frozenset[Column]
) -> tuple[tuple[Column, _Definition], ...]:
    kept = tuple(pair for pair in pairs if pair[0] in needed)
    return pairs if len(kept) == len(pairs) else kept


def _narrowed(node: Plan, needed: frozenset[Column]) -> Plan:
    """`node`, defining no column but those `needed`; its inputs are as they were."""
    match node:
        case Scan():
            slots = _only(node.slots, needed)
            return node if slots is node.slots else replace(node, slots=slots)
        case Join():
            return _narrowed(node.left, needed) if node.mark and node.mark not in needed else node
        case PreviousRound():
            positions = _only(node.slots, needed)
            return node if positions is node.slots else replace(node, slots=positions)
        case Window():
            if not (window_calls := _only(node.calls, needed)):
                return _narrowed(node.input, needed)
            return node if window_calls is node.calls else replace(node, calls=window_calls)
        case (
            Filter()
            | Sort()
            | Limit()
            | Exchange()
            | Series()
            | Unnest()
            | Resample()
            | Panes()
            | Recursive()
        ):
            return node
        case Together():
            return node
        case Compute():
            if not (definitions := _only(node.definitions, needed)):
                return _narrowed(node.input, needed)
            return node if definitions is node.definitions else Compute(node.input, definitions)
        case Aggregate():
            if not (calls := _only(node.aggregates, needed)) and not node.keys:
                return Values((), ((),))
            return node if calls is node.aggregates else Aggregate(node.input, node.keys, calls)
        case Shared():
            outputs = _only(node.outputs, needed)
            return node if outputs is node.outputs else replace(node, outputs=outputs)
        case Values() | UnionAll():
            kept = [position for position, column in enumerate(node.outputs) if column in needed]
            if len(kept) == len(node.outputs):
                return node
            columns = tuple(node.outputs[position] for position in kept)
            if isinstance(node, Values):
                return Values(columns, tuple(tuple(row[k] for k in kept) for row in node.rows))
            return UnionAll(node.inputs, tuple(tuple(s[k] for k in kept) for s in node.sources), columns)
        case _:
            assert_never(node)

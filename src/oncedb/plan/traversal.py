"""Walking and rebuilding plans. An unchanged node comes back as the same object."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, assert_never

from oncedb.columns.tables import TableRef
from oncedb.plan.expressions import Column, Expr
from oncedb.plan.nodes import (
    Aggregate,
    Compute,
    Exchange,
    Filter,
    Join,
    Leaf,
    Limit,
    Panes,
    Plan,
    PreviousRound,
    Query,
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

_Many = UnionAll | Recursive | Together


def inputs(plan: Plan) -> tuple[Plan, ...]:
    if isinstance(plan, Leaf):
        return ()
    if isinstance(plan, Join):
        return plan.left, plan.right
    return plan.inputs if isinstance(plan, _Many) else (plan.input,)


def map_inputs(plan: Plan, visit: Callable[[Plan], Plan]) -> Plan:
    old = inputs(plan)
    new = tuple(map(visit, old))
    if new == old or isinstance(plan, Leaf):
        return plan
    if isinstance(plan, Join):
        return replace(plan, left=new[0], right=new[1])
    return replace(plan, inputs=new) if isinstance(plan, _Many) else replace(plan, input=new[0])


def bottom_up(plan: Plan, rewrite: Callable[[Plan], Plan]) -> Plan:
    """Rewrites each node after its inputs. A shared node is rewritten once and stays shared."""
    done: dict[Plan, Plan] = {}

    def visit(node: Plan) -> Plan:
        if node not in done:
            done[node] = rewrite(map_inputs(node, visit))
        return done[node]

    return visit(plan)


def nodes(plan: Plan) -> Iterator[Plan]:
    """Each node once, starting from the root."""
    seen, pending = {plan}, [plan]
    while pending:
        yield (node := pending.pop())
        for child in reversed(inputs(node)):
            if child not in seen:
                seen.add(child)
                pending.append(child)


def feeds_readers_in_one_pass(producer: Plan) -> bool:
    """Whether a producer's rows flow straight to its readers. Otherwise they are kept, and read again."""
    while isinstance(producer, Filter | Compute):
        producer = producer.input
    return isinstance(producer, Scan | Join) or (
        isinstance(producer, Shared) and producer.producer and feeds_readers_in_one_pass(producer.input)
    )


def panes_of(reader: Resample) -> Panes | None:
    """Those that its windows are merged from."""
    node = reader.input
    while isinstance(node, Shared | Compute):
        node = node.input
    return node if isinstance(node, Panes) else None


def rounds_read(plan: Plan) -> set[int]:
    """The enclosing recursions whose previous round `plan` reads."""
    found = [node for node in nodes(plan) if isinstance(node, PreviousRound | Recursive)]
    return {node.id for node in found} - {node.id for node in found if isinstance(node, Recursive)}


def expressions(plan: Plan) -> tuple[Expr, ...]:
    """What this node itself evaluates or reads."""
    match plan:
        case Scan() | Values() | Series() | PreviousRound() | Limit() | Exchange() | Together():
            return ()
        case Filter():
            return plan.conjuncts
        case Compute():
            return tuple(expr for _, expr in plan.definitions)
        case Join():
            return (*plan.conjuncts, plan.test) if plan.test else plan.conjuncts
        case Aggregate():
            arguments = (expr for _, call in plan.aggregates for expr in call.expressions)
            return (*(expr for _, expr in plan.keys), *arguments)
        case Sort():
            return tuple(key.expr for key in plan.keys)
        case Window():
            arguments = (expr for _, window_call in plan.calls for expr in window_call.expressions)
            return (*plan.partition, *(key.expr for key in plan.order), *arguments)
        case Unnest():
            return tuple(expr for _, expr in plan.lists)
        case Resample() | Panes():
            return (*plan.sample, plan.grid.origin)
        case UnionAll() | Recursive():
            return tuple(column for source in plan.sources for column in source)
        case Shared():
            return tuple(source for _, source in plan.outputs)
        case _:
            assert_never(plan)


def fields_read(*queries: Query) -> dict[TableRef, frozenset[int]]:
    """For each table that is scanned, at least the fields that pruning the plan's columns would leave."""
    used, feeds = {column for query in queries for column in query.outputs}, dict[Column, Column]()
    for node in (planned := [node for query in queries for node in nodes(query.plan)]):
        if isinstance(node, Shared):
            feeds.update(node.outputs)
        else:
            used.update(column for expr in expressions(node) for column in expr.columns)
    while sources := {feeds[column] for column in used & feeds.keys()} - used:
        used |= sources
    fields: dict[TableRef, frozenset[int]] = {}
    for scan in (node for node in planned if isinstance(node, Scan)):
        read = {slot for column, slot in scan.slots if column in used and isinstance(slot, int)}
        fields[scan.table] = fields.get(scan.table, frozenset()) | read
    return fields


def map_expressions(plan: Plan, visit: Callable[[Expr], Expr]) -> Plan:
    """`plan` with its own expressions visited. The columns that unions and Shared read are not."""
    if isinstance(plan, Leaf | Limit | Exchange | _Many | Shared):
        return plan
    visited = {expr: visit(expr) for expr in expressions(plan)}
    if all(new is old for old, new in visited.items()):
        return plan
    new = visited.__getitem__
    match plan:
        case Filter():
            return replace(plan, conjuncts=tuple(map(new, plan.conjuncts)))
        case Compute():
            return replace(plan, definitions=tuple((column, new(expr)) for column, expr in plan.definitions))
        case Join():
            return replace(plan, conjuncts=tuple(map(new, plan.conjuncts)), test=plan.test and new(plan.test))
        case Aggregate():
            keys = tuple((column, new(expr)) for column, expr in plan.keys)
            calls = tuple((column, call.map(new)) for column, call in plan.aggregates)
            return replace(plan, keys=keys, aggregates=calls)
        case Sort():
            return replace(plan, keys=tuple(replace(key, expr=new(key.expr)) for key in plan.keys))
        case Window():
            order = tuple(replace(key, expr=new(key.expr)) for key in plan.order)
            window_calls = tuple((column, call.map(new)) for column, call in plan.calls)
            return Window(plan.input, tuple(map(new, plan.partition)), order, window_calls)
        case Unnest():
            return replace(plan, lists=tuple((column, new(expr)) for column, expr in plan.lists))
        case Resample() | Panes():
            grid: Any = replace(plan.grid, origin=new(plan.grid.origin))
            return replace(plan, sample=tuple(map(new, plan.sample)), grid=grid)
        case _:
            assert_never(plan)

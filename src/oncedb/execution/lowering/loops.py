"""Subplans that are lowered once and run many times: under a partition exchange, or in a recursion."""

from __future__ import annotations

from collections.abc import Sequence

from oncedb.columns.vectors import Relation
from oncedb.execution.kernels.pipeline import Stream
from oncedb.execution.lowering.context import Lowering, OpenExchange
from oncedb.execution.operators.exchange import PartitionExchange
from oncedb.execution.operators.recursion import RecursiveUnion
from oncedb.execution.runtime.remote import RemotePlan
from oncedb.execution.structures.relations import end_to_end, over, vectors_at
from oncedb.physical.methods import ExchangeMethod
from oncedb.physical.tasks import LoopVariable
from oncedb.physical.values import Value
from oncedb.plan.expressions import Column
from oncedb.plan.nodes import Exchange, Filter, Plan, PreviousRound, Recursive


def lower_exchange(lowering: Lowering, node: Exchange, needed: frozenset[Column]) -> Stream:
    columns = tuple(sorted(needed))
    remote = RemotePlan(node.input, columns, node.enough, lowering.join_filter_limit) if node.remote else None
    exchange = exchange_over(lowering, node.input, columns, node.enough, remote)
    lowering.methods[node].append(ExchangeMethod(exchange))
    return over(end_to_end(exchange.attr("results")), columns, "union")


def exchange_over(
    lowering: Lowering, plan: Plan, columns: Sequence[Column], enough: int | None, remote: RemotePlan | None
) -> PartitionExchange:
    lowering.exchanges.append(exchange := OpenExchange())
    result = lowering.relation(plan, columns)
    lowering.exchanges.pop()
    return PartitionExchange(exchange.batch, exchange.scans, result, enough, remote)


def lower_recursive(lowering: Lowering, node: Recursive) -> Stream:
    wanted: Value[Relation] = (previous := _previous_round(lowering, node.id))
    start, step = (lowering.relation(*branch) for branch in zip(node.inputs, node.sources, strict=True))
    if node.wanted:
        added = PreviousRound(node.id, tuple((column, k) for k, column in enumerate(node.outputs)), node.name)
        wanted = lowering.relation(Filter(added, node.wanted), [])
    return over(RecursiveUnion(node, previous, start, step, wanted), node.outputs, node.name or "recursion")


def lower_previous_round(lowering: Lowering, node: PreviousRound) -> Stream:
    rows = _previous_round(lowering, node.id).map(vectors_at, positions=tuple(at for _, at in node.slots))
    return over(rows, [column for column, _ in node.slots], "previous round")


def _previous_round(lowering: Lowering, id: int) -> LoopVariable[Relation]:
    return lowering.rounds.setdefault(id, LoopVariable("previous round"))

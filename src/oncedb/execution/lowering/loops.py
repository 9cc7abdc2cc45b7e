"""Subplans that are lowered once and run many times: under a partition exchange, or in a recursion."""

from __future__ import annotations

from collections.abc import Sequence

from oncedb.columns.vectors import Relation
from oncedb.execution.kernels.pipeline import Stream
from oncedb.execution.lowering.context import Lowering, OpenExchange
from oncedb.execution.operators.exchange import PartitionExchange
from oncedb.execution.operators.recursion.union import RecursiveUnion
from oncedb.execution.operators.recursion.worklist import Worklist
from oncedb.execution.runtime.remote import RemotePlan
from oncedb.execution.structures.collect import collect
from oncedb.execution.structures.relations import end_to_end, over, vectors_at
from oncedb.physical.methods import ExchangeMethod
from oncedb.physical.tasks import LoopVariable
from oncedb.physical.values import Value
from oncedb.plan.expressions import Column
from oncedb.plan.nodes import Exchange, Filter, Plan, PreviousRound, Recursive
from oncedb.plan.traversal import nodes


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
    start, outputs = lowering.relation(node.inputs[0], node.sources[0]), node.sources[1]
    stream = lowering.branch(node.inputs[1], frozenset(outputs))
    reads = [each for each in nodes(node.inputs[1]) if isinstance(each, PreviousRound) and each.id == node.id]
    is_by_row = len(reads) == 1 and lowering.round_scans.get(reads[0]) is stream.source
    is_by_row &= not node.distinct and node.enough is None and not node.shows_all
    worklist = Worklist(stream, dict(reads[0].slots), outputs) if is_by_row else None
    step = collect(stream, outputs)
    if node.wanted:
        added = PreviousRound(node.id, tuple((column, k) for k, column in enumerate(node.outputs)), node.name)
        wanted = lowering.relation(Filter(added, node.wanted), [])
    return over(
        RecursiveUnion(node, previous, start, step, wanted, worklist), node.outputs, node.name or "recursion"
    )


def lower_previous_round(lowering: Lowering, node: PreviousRound) -> Stream:
    rows = _previous_round(lowering, node.id).map(vectors_at, positions=tuple(at for _, at in node.slots))
    stream = over(rows, [column for column, _ in node.slots], "previous round")
    lowering.round_scans[node] = stream.source
    return stream


def _previous_round(lowering: Lowering, id: int) -> LoopVariable[Relation]:
    return lowering.rounds.setdefault(id, LoopVariable("previous round"))

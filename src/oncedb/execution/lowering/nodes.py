"""A query's program, and the lowering of each kind of node. The simple kinds are here too."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import assert_never

from oncedb import functions
from oncedb.columns.datum import from_datums
from oncedb.columns.tables import Catalog, ResidentTable, StreamedTable
from oncedb.columns.vectors import Relation
from oncedb.errors import InternalError
from oncedb.execution.kernels.pipeline import Stream
from oncedb.execution.kernels.scope import Scope
from oncedb.execution.lowering.aggregates import lower_aggregate
from oncedb.execution.lowering.context import Advice, Extensions, Lowering, is_branch
from oncedb.execution.lowering.joins import lower_join
from oncedb.execution.lowering.loops import (
    exchange_over,
    lower_exchange,
    lower_previous_round,
    lower_recursive,
)
from oncedb.execution.lowering.windows import lower_window
from oncedb.execution.operators.exchange import ExchangeScan, PartitionExchange
from oncedb.execution.operators.scan.partitions import by_exchange_key, passing_partitions, positions_with
from oncedb.execution.operators.scan.series import SeriesScan
from oncedb.execution.operators.scan.streamed import scan_pieces
from oncedb.execution.operators.scan.table import scan_table
from oncedb.execution.operators.sort.limit import rows_between
from oncedb.execution.operators.sort.top import MOST_TOP_ROWS, KeepTop, ranks_wanted
from oncedb.execution.operators.unnest import unnested
from oncedb.execution.runtime.remote import RemotePlan
from oncedb.execution.runtime.run import table_named
from oncedb.execution.structures.collect import collect
from oncedb.execution.structures.entry_tables import tabulate
from oncedb.execution.structures.relations import end_to_end, over, sort, vectors_at
from oncedb.execution.structures.shared_scan import SharedScan
from oncedb.physical.methods import NamedMethod, ScanMethod, SortMethod
from oncedb.physical.program import Program
from oncedb.physical.tasks import Forward
from oncedb.physical.values import Constant, Fact, Value, tuple_of
from oncedb.plan.expressions import Column, columns_of
from oncedb.plan.nodes import (
    Aggregate,
    Compute,
    Exchange,
    Extension,
    Filter,
    Join,
    Limit,
    Plan,
    PreviousRound,
    Query,
    Recursive,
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


def lower_query(
    query: Query,
    catalog: Catalog,
    advice: Advice,
    join_filter_limit: int,
    extensions: Extensions,
    partitioned: frozenset[Join],
) -> Program:
    lowering = Lowering(
        query.plan, catalog, advice, join_filter_limit, partial(_lower, extensions), partitioned
    )
    if isinstance(query.plan, Together):
        parts = ((plan, [c for c in query.outputs if c in plan.columns]) for plan in query.plan.inputs)
        results = [lowering.relation(plan, outputs) for plan, outputs in parts]
    else:
        results = [collect(lowering.stream(query.plan, frozenset(query.outputs)), query.outputs)]
    lowering.finish()
    return Program(results, lowering.methods, frozenset(lowering.wanted_children))


def lower_remote_plan(remote: RemotePlan, catalog: Catalog, advice: Advice) -> PartitionExchange:
    lowering = Lowering(remote.plan, catalog, advice, remote.join_filter_limit, partial(_lower, {}), None)
    exchange = exchange_over(lowering, remote.plan, remote.columns, remote.enough, None)
    lowering.finish()
    return exchange


def _lower(extensions: Extensions, lowering: Lowering, plan: Plan, needed: frozenset[Column]) -> Stream:
    match plan:
        case Scan():
            return _scan(lowering, plan)
        case Values():
            by_column = ([row[at] for row in plan.rows] for at in range(len(plan.outputs)))
            vectors = tuple(map(from_datums, by_column, (column.type for column in plan.outputs)))
            return over(Constant(Relation(vectors, len(plan.rows))), plan.outputs, "values")
        case Series():
            return Stream(SeriesScan(scope := Scope(tabulate), plan), scope)
        case Filter():
            lowering.last_ranks[plan.input] = ranks_wanted(plan)
            stream = lowering.branch(plan.input, needed | columns_of(plan.conjuncts))
            lowering.require(stream, plan.input, plan.conjuncts)
            return stream
        case Compute():
            return _compute(lowering, plan, needed)
        case Join():
            return lower_join(lowering, plan, needed)
        case Aggregate():
            return lower_aggregate(lowering, plan)
        case Sort():
            return _sort(lowering, plan, sorted(needed), None)
        case Limit():
            return _limit(lowering, plan, sorted(needed))
        case UnionAll():
            kept = [at for at, column in enumerate(plan.outputs) if column in needed]
            branches = zip(plan.inputs, plan.sources, strict=True)
            parts = [lowering.relation(branch, [source[at] for at in kept]) for branch, source in branches]
            return over(end_to_end(tuple_of(parts)), [plan.outputs[at] for at in kept], "union")
        case Exchange():
            return lower_exchange(lowering, plan, needed)
        case Shared():
            return _branch(lowering, plan) if is_branch(plan) else _reader(lowering, plan)
        case Together():
            raise InternalError("queries that are planned together have a stream each")
        case Window():
            return lower_window(lowering, plan, needed)
        case Unnest():
            passed = sorted(needed & plan.input.columns)
            return unnested(
                lowering.relation(plan.input, [*passed, *(e for _, e in plan.lists)]), passed, plan
            )
        case Recursive():
            return lower_recursive(lowering, plan)
        case PreviousRound():
            return lower_previous_round(lowering, plan)
        case Extension():
            return extensions[type(plan)](lowering, plan, needed)
        case _:
            assert_never(plan)


def _scan(lowering: Lowering, scan: Scan) -> Stream:
    table, chosen, by_key = lowering.catalog.table(scan.table), None, None
    assert isinstance(table, StreamedTable | ResidentTable)
    if table.partitioned_by:  # which of them pass depends on the conditions that its stream is yet to get
        chosen = passing = Forward[Sequence[int]]()
        lowering.at_end(lambda: passing.define(passing_partitions(scan, table, stream)))
        if scan.split:
            by_key = Fact(by_exchange_key, passing, table_named(scan.table), fields=scan.split.fields)
            lowering.exchanges[-1].scans.append(ExchangeScan(by_key, scan.split.required))
    read: Value[Sequence[int]] | None = (
        Fact(positions_with, by_key, lowering.exchanges[-1].batch) if by_key else chosen
    )
    if isinstance(table, StreamedTable):
        stream = scan_pieces(Scope(tabulate), scan, table, read)
    else:
        stream = scan_table(Scope(tabulate), scan, table, read)
        if scan.table.may_be_kept:
            lowering.methods[scan].append(NamedMethod("kept"))
    lowering.methods[scan].append(ScanMethod(stream.source.row, len(table.partitions()), read, by_key))
    return stream


def _compute(lowering: Lowering, plan: Compute, needed: frozenset[Column]) -> Stream:
    definitions = {column: expr for column, expr in plan.definitions if column in needed}
    stream = lowering.branch(plan.input, needed | columns_of(definitions.values()))
    for column, expr in definitions.items():
        stream.scope.derive(column, expr)
    if any(map(functions.is_volatile, definitions.values())):  # each must have one value, however often read
        return over(collect(stream, columns := sorted(needed)), columns)
    return stream


def _sort(lowering: Lowering, plan: Sort, columns: Sequence[Column], limit: int | None) -> Stream:
    exprs = list(dict.fromkeys([*columns, *(key.expr for key in plan.keys)]))
    stream = lowering.branch(plan.input, columns_of(exprs))
    first = plan.keys[0] if plan.keys else None
    if (
        first
        and limit
        and limit <= min(MOST_TOP_ROWS, lowering.advice.rows(plan.input) / 8)
        and not functions.is_volatile(first.expr)
    ):
        stream.steps.append(KeepTop(first, limit, is_only_key=len(plan.keys) == 1))
    keys = [(exprs.index(key.expr), key.descending, key.nulls_first) for key in plan.keys]
    ordered = sort(collect(stream, exprs), keys, len(columns), limit)
    lowering.methods[plan].append(SortMethod([ordered]))
    return over(ordered, columns, "sorted")


def _limit(lowering: Lowering, plan: Limit, columns: Sequence[Column]) -> Stream:
    end = None if plan.count is None else plan.offset + plan.count
    if isinstance(plan.input, Sort):
        stream = _sort(lowering, plan.input, columns, end)
    else:
        stream = lowering.stream(plan.input, frozenset(columns))
    return over(
        Fact(rows_between, collect(stream, columns, end), first=plan.offset, end=end), columns, "limit"
    )


def _branch(lowering: Lowering, plan: Shared) -> Stream:
    if not isinstance(shared := lowering.shared.get((plan.input, SharedScan)), SharedScan):
        trunk = lowering.branch(plan.input, frozenset(lowering.shared_columns[plan.input]))
        shared = lowering.shared[plan.input, SharedScan] = SharedScan(trunk)
        lowering.at_end(shared.close)
    lowering.methods[plan].append(NamedMethod("one_pass"))
    return shared.branch(plan.outputs)


def _reader(lowering: Lowering, plan: Shared) -> Stream:
    sources = list(lowering.shared_columns[plan.input])
    if plan.input not in lowering.shared:
        lowering.shared[plan.input] = lowering.relation(plan.input, sources)
    positions = tuple(sources.index(source) for _, source in plan.outputs)
    read = lowering.shared[plan.input].map(vectors_at, positions=positions)
    return over(read, [column for column, _ in plan.outputs], plan.name or "shared")

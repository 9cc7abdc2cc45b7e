"""Which exchanges can go to a cluster, and for EXPLAIN why the rest of a plan cannot."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from oncedb import functions
from oncedb.columns.tables import Catalog, Table, TableRef
from oncedb.functions.python_functions import PYTHON_FUNCTIONS
from oncedb.optimizer.partitioning import with_exchanges
from oncedb.plan.expressions import Call, walk
from oncedb.plan.nodes import Aggregate, Exchange, Join, Limit, Plan, Scan, Window
from oncedb.plan.traversal import bottom_up, expressions, inputs, map_inputs, nodes

Unreachable = Callable[[TableRef, Table], str | None]  # why workers cannot read a table, if they cannot


def distribute(plan: Plan, catalog: Catalog, unreachable: Unreachable) -> Plan:
    """With exchanges wherever workers could help, each marked `remote` or with the reason why not."""

    def marked(node: Plan) -> Plan:
        if not isinstance(node, Exchange):
            return node
        if obstacle := next(_obstacles(node.input, catalog, unreachable), None):
            return replace(node, notes=(("runs locally", obstacle),))
        return replace(node, remote=True, notes=(("runs on", "cluster"),))

    return bottom_up(with_exchanges(plan, catalog, distributed=True), marked)


def _obstacles(plan: Plan, catalog: Catalog, unreachable: Unreachable) -> Iterator[str]:
    split: dict[Plan, bool] = {}

    def is_split(node: Plan) -> bool:
        if node not in split:
            below = () if isinstance(node, Exchange) else inputs(node)
            split[node] = node.split is not None if isinstance(node, Scan) else any(map(is_split, below))
        return split[node]

    for node in nodes(plan):
        if isinstance(node, Scan) and (reason := unreachable(node.table, catalog.table(node.table))):
            yield reason
        for part in (part for expr in expressions(node) for part in walk(expr)):
            if isinstance(part, Call) and part.name in PYTHON_FUNCTIONS:
                yield f"{PYTHON_FUNCTIONS[part.name].name} is a Python function"
        if not is_split(node):  # each worker would work it out for itself
            if isinstance(node, Exchange) or (isinstance(node, Scan) and node.table.source == "git"):
                yield "each worker would have to read every partition of a joined side"
            if _may_vary(node):
                yield "workers might disagree on the rows of a joined side"


def _may_vary(node: Plan) -> bool:
    """Whether two evaluations of the node may differ, given the same rows in another order."""
    if isinstance(node, Aggregate) and not all(
        functions.aggregate_traits(call).ignores_order for _, call in node.aggregates
    ):
        return True
    return isinstance(node, Limit | Window) or any(map(functions.is_volatile, expressions(node)))


def explain_local_scans(plan: Plan, catalog: Catalog, unreachable: Unreachable, *, enabled: bool) -> Plan:
    """Says why of each scan that is under no exchange. Joins on workers say why they follow no link."""

    def why(scan: Scan) -> str:
        table = catalog.table(scan.table)
        if reason := unreachable(scan.table, table):
            return reason
        if not table.partitioned_by:
            return f"{scan.table.name} is not partitioned"
        return "its rows are needed here as they are" if enabled else "partition_joins is off"

    def unlinked(node: Plan) -> Plan:
        if not isinstance(node, Join):
            return node
        return replace(node, notes=(("no link", "workers follow no links"), *node.notes))

    done: dict[Plan, Plan] = {}

    def visit(node: Plan) -> Plan:
        if isinstance(node, Exchange):
            return bottom_up(node, unlinked) if node.remote else node
        if isinstance(node, Scan):
            return replace(node, notes=(("runs locally", why(node)),))
        if node not in done:
            done[node] = map_inputs(node, visit)
        return done[node]

    return visit(plan)

from __future__ import annotations

from oncedb.optimizer.building import computed
from oncedb.optimizer.context import Context
from oncedb.plan.expressions import Literal
from oncedb.plan.nodes import (
    Aggregate,
    Filter,
    Join,
    JoinKind,
    Limit,
    Plan,
    Recursive,
    Together,
    UnionAll,
    Values,
)
from oncedb.plan.traversal import bottom_up, inputs


def remove_empty(plan: Plan, context: Context) -> Plan:
    """Filter(x, FALSE)  =>  no rows, and so on upward as far as no rows in means no rows out.

    It goes by the query alone, never by a table's contents, so a plan names every table that it depends on.
    """

    def rewrite(node: Plan) -> Plan:
        if isinstance(node, UnionAll):
            return _without_empty_branches(node)
        return _no_rows(node) if _yields_nothing(node) else node

    return bottom_up(plan, rewrite)


def _no_rows(plan: Plan) -> Values:
    return Values(tuple(sorted(plan.columns)), ())


def _is_empty(plan: Plan) -> bool:
    return isinstance(plan, Values) and not plan.rows


def _yields_nothing(node: Plan) -> bool:
    if isinstance(node, Join):
        if node.kind in (JoinKind.INNER, JoinKind.SEMI) and (_is_empty(node.right) or _is_false(node)):
            return True
        return _is_empty(node.left) and (node.kind is not JoinKind.FULL or _is_empty(node.right))
    if isinstance(node, Recursive):
        return all(map(_is_empty, node.inputs))
    if isinstance(node, Together) or (isinstance(node, Aggregate) and not node.keys):
        return False
    if (isinstance(node, Filter) and _is_false(node)) or (isinstance(node, Limit) and node.count == 0):
        return True
    return any(map(_is_empty, inputs(node)))


def _is_false(node: Filter | Join) -> bool:
    return any(isinstance(conjunct, Literal) and not conjunct.value for conjunct in node.conjuncts)


def _without_empty_branches(union: UnionAll) -> Plan:
    kept = [position for position, branch in enumerate(union.inputs) if not _is_empty(branch)]
    if len(kept) == len(union.inputs):
        return union
    if not kept:
        return _no_rows(union)
    branches, sources = tuple(union.inputs[k] for k in kept), tuple(union.sources[k] for k in kept)
    if len(kept) == 1:
        return computed(branches[0], zip(union.outputs, sources[0], strict=True))
    return UnionAll(branches, sources, union.outputs)

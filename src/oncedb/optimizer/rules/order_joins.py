from __future__ import annotations

from dataclasses import replace

from oncedb.optimizer.building import computed, filtered
from oncedb.optimizer.context import Context
from oncedb.optimizer.estimates import Estimates
from oncedb.optimizer.join_order.block import JoinBlock, take_apart
from oncedb.optimizer.join_order.graph import Graph
from oncedb.optimizer.join_order.search import Tree, cheapest_tree
from oncedb.plan.expressions import columns_of
from oncedb.plan.nodes import Join, JoinKind, Plan
from oncedb.plan.traversal import map_inputs

_SELECTIVE = 0.5
_FILTERING = (JoinKind.SEMI, JoinKind.ANTI)


def order_joins(plan: Plan, context: Context) -> Plan:
    """Rebuilds each run of inner joins in its cheapest order, with the other joins among them put back.

    A SEMI or ANTI join that is selective, and small beside the one relation that it tests, goes onto that
    relation. Any other goes where the fewest rows pass. LEFT and MARK joins go on top.
    """
    done: dict[Plan, Plan] = {}

    def visit(node: Plan) -> Plan:
        if node not in done:
            if isinstance(node, Join) and (block := take_apart(node)):
                block.leaves = list(map(visit, block.leaves))
                block.attached = [replace(join, right=visit(join.right)) for join in block.attached]
                done[node] = _ordered(node, block, context)
            else:
                done[node] = map_inputs(node, visit)
        return done[node]

    return visit(plan)


def _ordered(original: Join, block: JoinBlock, context: Context) -> Plan:
    attached = [join for join in reversed(block.attached) if not _sank(join, block, context.estimates)]
    graph = Graph(original, block.leaves, block.conjuncts, context)
    root = cheapest_tree(graph)
    places: dict[int, list[Join]] = {}
    for join in attached:
        needs = graph.leaves_of(columns_of(join.conjuncts))
        place = _narrowest(root, needs) if join.kind in _FILTERING else root
        places.setdefault(place.leaves, []).append(join)

    def build(tree: Tree) -> Plan:
        if tree.left and tree.right:
            conjuncts = graph.conjuncts_between(tree.left.leaves, tree.right.leaves, tree.link)
            plan: Plan = Join(JoinKind.INNER, build(tree.left), build(tree.right), conjuncts)
        else:
            plan = graph.leaves[tree.leaves.bit_length() - 1]
        for join in sorted(places.get(tree.leaves, ()), key=lambda join: join.kind not in _FILTERING):
            plan = replace(join, left=plan)
        return plan

    plan = filtered(build(root), graph.constants)
    for definitions in reversed(block.definitions):
        plan = computed(plan, definitions)
    return plan


def _sank(join: Join, block: JoinBlock, estimates: Estimates) -> bool:
    """Moves `join` onto one of the block's leaves, if it belongs there."""
    needs = columns_of(join.conjuncts) - join.right.columns
    for position, leaf in enumerate(block.leaves):
        if join.kind in _FILTERING and needs and needs <= leaf.columns:
            reduced = replace(join, left=leaf)
            if max(estimates.rows(reduced), estimates.rows(join.right)) <= _SELECTIVE * estimates.rows(leaf):
                block.leaves[position] = reduced
                return True
    return False


def _narrowest(tree: Tree, needs: int) -> Tree:
    """The subtree with the fewest rows among those that have the leaves `needs`; the highest of equals."""
    for side in (tree.left, tree.right):
        if side and side.leaves & needs == needs and (below := _narrowest(side, needs)).rows < tree.rows:
            return below
    return tree

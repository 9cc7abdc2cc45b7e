"""A run of joins, taken apart into the pieces that may be put together in any order."""

from __future__ import annotations

from dataclasses import field

from oncedb.data_classes import dataclass
from oncedb.datatypes.types import Form
from oncedb.functions import is_volatile
from oncedb.optimizer.predicates import is_safe
from oncedb.plan.expressions import Column, Expr, columns_of, substitute
from oncedb.plan.nodes import Compute, Join, JoinKind, Plan
from oncedb.plan.traversal import expressions, map_expressions


@dataclass
class JoinBlock:
    """The inner join of `leaves` on `conjuncts`, then the `attached` joins, then the `definitions`.

    The last two are listed from the top down. An attached join reads only leaves and its own right side,
    so its left side may be any plan that has those leaves.
    """

    leaves: list[Plan] = field(default_factory=list)
    conjuncts: list[Expr] = field(default_factory=list)
    attached: list[Join] = field(default_factory=list)
    definitions: list[tuple[tuple[Column, Expr], ...]] = field(default_factory=list)

    def add(self, plan: Plan) -> None:
        if isinstance(plan, Join) and plan.kind is JoinKind.INNER and _may_move(plan):
            self.conjuncts += plan.conjuncts
            for side in (plan.left, plan.right):
                if _parses_key_of(plan, side) and not _has_cross_product(side):
                    self.leaves.append(side)  # whole, as its own joins may drop the rows that would raise
                else:
                    self.add(side)
        elif isinstance(plan, Join) and self._may_attach(plan):
            self.attached.append(plan)
            self.add(plan.left)
        elif isinstance(plan, Compute) and _hides_joins(plan):
            self._inline(plan)
            self.add(plan.input)
        else:
            self.leaves.append(plan)

    def _may_attach(self, join: Join) -> bool:
        if join.kind in (JoinKind.INNER, JoinKind.FULL, JoinKind.SINGLE):
            return False
        read = columns_of(
            (*self.conjuncts, *(expr for above in self.attached for expr in expressions(above)))
        )
        return read.isdisjoint(join.columns - join.left.columns) and all(map(is_safe, expressions(join)))

    def _inline(self, compute: Compute) -> None:
        definitions = dict(compute.definitions)
        self.definitions.append(compute.definitions)
        self.conjuncts = [substitute(conjunct, definitions) for conjunct in self.conjuncts]
        for position, join in enumerate(self.attached):
            inlined = map_expressions(join, lambda expr: substitute(expr, definitions))
            assert isinstance(inlined, Join)
            self.attached[position] = inlined


def take_apart(join: Join) -> JoinBlock | None:
    """The block that `join` is the top of, if it has any inner join to order."""
    block = JoinBlock()
    block.add(join)
    return block if len(block.leaves) > 1 else None


def _may_move(join: Join) -> bool:
    return all(is_safe(c) or (join.key_of(c) and not is_volatile(c)) for c in join.conjuncts)


def _parses_key_of(join: Join, side: Plan) -> bool:
    exprs = (key.left if side is join.left else key.right for key in join.keys)
    return any(not is_safe(e) and any(c.type.form is Form.TEXT for c in e.columns) for e in exprs)


def _has_cross_product(plan: Plan) -> bool:
    if isinstance(plan, Join):
        if plan.kind is not JoinKind.INNER:
            return _has_cross_product(plan.left)
        return not plan.keys or _has_cross_product(plan.left) or _has_cross_product(plan.right)
    return isinstance(plan, Compute) and _has_cross_product(plan.input)


def _hides_joins(plan: Plan) -> bool:
    while isinstance(plan, Compute) and all(map(is_safe, expressions(plan))):
        plan = plan.input
    return isinstance(plan, Join)

from __future__ import annotations

from collections.abc import Sequence

from oncedb.optimizer.predicates import rejects_nulls
from oncedb.plan.expressions import Expr
from oncedb.plan.nodes import Join, JoinKind


def outer_to_inner(join: Join, conditions: Sequence[Expr]) -> Join | None:
    """LEFT  =>  INNER, and FULL  =>  LEFT or INNER, where one of `conditions` drops the padded rows anyway.

    Never SINGLE, which must still raise on a second match.
    """
    if join.kind not in (JoinKind.LEFT, JoinKind.FULL):
        return None
    pads_right = not any(rejects_nulls(condition, join.right.columns) for condition in conditions)
    if join.kind is JoinKind.FULL and not any(rejects_nulls(c, join.left.columns) for c in conditions):
        return None if pads_right else Join(JoinKind.LEFT, join.right, join.left, join.conjuncts)
    kind = JoinKind.LEFT if pads_right else JoinKind.INNER
    return None if kind is join.kind else Join(kind, join.left, join.right, join.conjuncts)

from __future__ import annotations

from collections.abc import Sequence

from oncedb.plan.expressions import FALSE, TRUE, Expr, operands, predicate
from oncedb.plan.nodes import Compute, Join, JoinKind, Plan


def mark_to_semi(join: Join, conjuncts: Sequence[Expr]) -> Plan | None:
    """Filter(MARK, mark)  =>  SEMI, and Filter(MARK, NOT mark)  =>  ANTI; the mark is then a constant.

    ANTI only without a test: NOT IN drops a row whose mark is NULL, though it has no match.
    """
    if join.mark is None:
        return None
    if join.mark in conjuncts:
        condition = join.conjuncts + (operands("and", join.test) if join.test else ())
        return Compute(Join(JoinKind.SEMI, join.left, join.right, condition), ((join.mark, TRUE),))
    if join.test is None and predicate("not", join.mark) in conjuncts:
        return Compute(Join(JoinKind.ANTI, join.left, join.right, join.conjuncts), ((join.mark, FALSE),))
    return None

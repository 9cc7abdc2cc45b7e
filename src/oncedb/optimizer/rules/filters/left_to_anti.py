from __future__ import annotations

from collections.abc import Sequence

from oncedb.optimizer.building import computed
from oncedb.optimizer.facts import Facts
from oncedb.optimizer.predicates import rejects_nulls
from oncedb.plan.copying import copy_plan
from oncedb.plan.expressions import Call, Column, Expr, Literal, substitute
from oncedb.plan.nodes import Join, JoinKind, Plan


def left_to_anti(join: Join, conjuncts: Sequence[Expr], facts: Facts) -> Plan | None:
    """Filter(LEFT, right.x IS NULL)  =>  ANTI, with NULL for the right side's columns.

    Only if no match can have a NULL x: the column has none, or the join's condition rejects them.
    """
    if join.kind is not JoinKind.LEFT:
        return None
    for conjunct in conjuncts:
        match conjunct:
            case Call("is_null", (Column() as x,)) if x in join.right.columns and (
                any(rejects_nulls(c, {x}) for c in join.conjuncts) or not facts.nullable(join.right, x)
            ):
                right, names = copy_plan(join.right)  # a column is defined once, and these are now NULL
                condition = tuple(substitute(c, names) for c in join.conjuncts)
                padding = ((column, Literal(None, column.type)) for column in sorted(join.right.columns))
                return computed(Join(JoinKind.ANTI, join.left, right, condition), padding)
    return None

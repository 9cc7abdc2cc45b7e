from __future__ import annotations

from collections.abc import Sequence

from oncedb.optimizer.facts import Facts
from oncedb.optimizer.predicates import column_test, equated_columns, merge_classes
from oncedb.plan.expressions import Expr, predicate
from oncedb.plan.nodes import Join


def derive_from_equalities(conjuncts: Sequence[Expr], join: Join, facts: Facts) -> list[Expr]:
    """a.k = b.k AND a.k < 5  implies  b.k < 5

    Returns the new comparisons with constants that hold for each pair of rows that passes `conjuncts`.
    """
    tests = [test for conjunct in conjuncts if (test := column_test(conjunct))]
    if not tests:
        return []
    below = (*facts.equivalences(join.left), *facts.equivalences(join.right))
    classes = merge_classes((*below, *equated_columns(conjuncts)))
    implied = dict.fromkeys(
        (other, operator, constants)
        for column, operator, constants in tests
        for members in classes
        if column in members
        for other in sorted(members)
    )
    known = set(tests) if implied else ()
    return [predicate(test[1], test[0], *test[2]) for test in implied if test not in known]

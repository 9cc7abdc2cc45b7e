from __future__ import annotations

from collections.abc import Sequence

from oncedb.optimizer.facts import Facts
from oncedb.optimizer.predicates import equated_columns, merge_classes
from oncedb.plan.expressions import Column, Expr, predicate
from oncedb.plan.nodes import Join
from oncedb.plan.patterns import column_test


def derive_from_equalities(conjuncts: Sequence[Expr], join: Join, facts: Facts) -> list[Expr]:
    """a.k = b.k AND a.k < 5  implies  b.k < 5

    Returns the new comparisons with constants that hold for each pair of rows that passes `conjuncts`.
    """
    tests = [test for conjunct in conjuncts if (test := column_test(conjunct))]
    if not tests:
        return []
    below = (*facts.equivalences(join.left), *facts.equivalences(join.right))
    classes = merge_classes((*below, *equated_columns(conjuncts)))
    class_of = {column: members for members in classes for column in members}
    known: dict[tuple[frozenset[Column], str, tuple[Expr, ...]], set[Column]] = {}
    for column, operator, constants in tests:
        if members := class_of.get(column):
            known.setdefault((members, operator, constants), set()).add(column)
    return [
        predicate(operator, column, *constants)
        for (members, operator, constants), tested in known.items()
        for column in sorted(members - tested)
    ]

from __future__ import annotations

from oncedb.functions import is_volatile
from oncedb.plan.expressions import Call, Expr, any_of, predicate
from oncedb.plan.patterns import is_constant


def or_to_in(disjunction: Call) -> Expr | None:
    """x = 1 OR x = 2 OR x IN (3, 4)  =>  x IN (1, 2, 3, 4), unless x is volatile."""
    candidates: dict[Expr, list[Expr]] = {}
    branches: list[tuple[Expr, list[Expr]]] = []  # a value and its candidates, or a condition and none
    for branch in disjunction.args:
        match branch:
            case Call("=" | "in", (value, *rest)) if all(map(is_constant, rest)) and not is_volatile(value):
                if value not in candidates:
                    branches.append((value, candidates.setdefault(value, [])))
                candidates[value] += rest
            case _:
                branches.append((branch, []))
    if len(branches) == len(disjunction.args):
        return None
    return any_of(predicate("in", expr, *dict.fromkeys(among)) if among else expr for expr, among in branches)

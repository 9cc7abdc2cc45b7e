from __future__ import annotations

from oncedb.optimizer.predicates import is_safe
from oncedb.plan.expressions import Call, Expr, all_of, any_of, operands


def factor_or(disjunction: Call) -> Expr | None:
    """(a AND b) OR (a AND c)  =>  a AND (b OR c), which frees `a` to become a join key or a filter.

    Not if `a` can raise or is volatile: it would no longer be guarded by what is written before it.
    """
    branches = [operands("and", branch) for branch in disjunction.args]
    everywhere = set(branches[0]).intersection(*branches[1:])
    common = [term for term in branches[0] if term in everywhere and is_safe(term)]
    if not common:
        return None
    return all_of((*common, any_of(all_of(t for t in branch if t not in common) for branch in branches)))

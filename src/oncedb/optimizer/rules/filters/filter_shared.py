from __future__ import annotations

from collections.abc import Sequence

from oncedb.optimizer.context import Context
from oncedb.optimizer.predicates import is_safe
from oncedb.optimizer.rules.expressions.simplify import conjuncts_of, simplified
from oncedb.plan.expressions import Expr, all_of, any_of, substitute
from oncedb.plan.nodes import Shared


def filter_shared(readers: Sequence[tuple[Shared, Sequence[Expr]]], context: Context) -> tuple[Expr, ...]:
    """The conjuncts that a shared input may apply itself: the OR of its readers' filters, which they keep.

    None if any reader takes every row.
    """
    wanted = []
    for reader, conjuncts in readers:
        sources = dict(reader.outputs)
        own = [substitute(c, sources) for c in conjuncts if c.columns <= reader.columns and is_safe(c)]
        if not own:
            return ()
        wanted.append(all_of(own))
    return conjuncts_of((simplified(any_of(wanted), context),)) if wanted else ()

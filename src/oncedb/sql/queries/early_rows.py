"""Running a query while its statement is being bound, where its rows decide the statement's columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from oncedb.datatypes.types import Datum
from oncedb.errors import UnsupportedError
from oncedb.functions.dates.connection_zone import binding_in
from oncedb.functions.text.collations import collating
from oncedb.plan.expressions import Expr, Parameter, map_args
from oncedb.plan.nodes import Limit, PreviousRound, Query, Recursive
from oncedb.plan.tracing import pinned
from oncedb.plan.traversal import bottom_up, map_expressions, nodes
from oncedb.sql.building import outer_columns
from oncedb.sql.context import Context


def rows_now(
    query: Query, feature: str, context: Context, most: int | None = None
) -> Sequence[tuple[Datum, ...]]:
    """The statement's plan then serves one run only."""
    parts = list(nodes(query.plan))
    recursions = {part.id for part in parts if isinstance(part, Recursive)}
    if outer_columns(query.plan) or any(
        isinstance(part, PreviousRound) and part.id not in recursions for part in parts
    ):
        raise UnsupportedError(f"{feature} is not supported where it depends on an outer query")

    def fixed(expr: Expr) -> Expr:
        return context.assume(expr.index) if isinstance(expr, Parameter) else map_args(pinned(expr), fixed)

    plan = bottom_up(query.plan, lambda node: map_expressions(node, fixed))
    with binding_in("UTC"), collating(None):
        return context.names.rows(replace(query, plan=plan if most is None else Limit(plan, most)))

"""The plan that answers a question from a summary's rows."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

from oncedb import functions
from oncedb.columns.tables import TableRef
from oncedb.data_classes import dataclass
from oncedb.datatypes.types import DOUBLE, HUGEINT
from oncedb.functions import aggregate_traits
from oncedb.functions.aggregates import as_written
from oncedb.learned.summaries.definitions import Definition, Opaque
from oncedb.learned.summaries.matching import Derivation
from oncedb.learned.summaries.rows import Outline, columns_for
from oncedb.optimizer.building import computed, filtered, only_if
from oncedb.optimizer.combining import rolled_up
from oncedb.plan.expressions import (
    AggregateCall,
    Column,
    Expr,
    Frame,
    FrameUnit,
    Literal,
    Parameter,
    WindowCall,
    all_of,
    fresh,
    map_args,
    new_column,
    predicate,
)
from oncedb.plan.nodes import Plan, Scan, Window


@dataclass(frozen=True, eq=False)
class Layout:
    """All that such a plan depends on. It serves every summary of that outline, whatever its filters are."""

    template: Definition | Opaque
    derivation: Derivation
    outline: Outline


layout_of = lru_cache(maxsize=4096)(Layout)  # so that equal ones are one object, which is quick to look up


def reading_plan(
    layout: Layout, table: TableRef, outputs: Sequence[Column], parameters: Sequence[Parameter]
) -> Plan:
    """`outputs` are the keys and then the aggregates. `parameters` has the statement's for each of ours."""
    names = {column: fresh(column) for column in columns_for(layout.outline.fields)}

    def own(expr: Expr) -> Expr:
        if isinstance(expr, Parameter):
            return parameters[expr.index]
        return names.get(expr, expr) if isinstance(expr, Column) else map_args(expr, own)

    conjuncts, key_exprs, calls = layout.derivation
    scan = Scan(table, tuple((column, at) for at, column in enumerate(names.values())))
    groups, keys = filtered(scan, map(own, conjuncts)), list(zip(outputs, map(own, key_exprs), strict=False))
    if calls is None:
        return computed(groups, keys)
    parts = []
    for column, (call, state) in zip(outputs[len(keys) :], calls, strict=True):
        call, state = call.map(own), state and own(state)
        if state and aggregate_traits(call).quantile:
            (groups, call), state = _weighted(groups, [expr for _, expr in keys], call, state), None
        parts.append((column, call, state))
    return rolled_up(groups, keys, parts)


def _weighted(
    groups: Plan, keys: Sequence[Expr], quantile: AggregateCall, count: Expr
) -> tuple[Plan, AggregateCall]:
    """A quantile of values that each stand for `count` rows: the first that has enough rows up to it."""
    (value, fraction), [order] = quantile.args, quantile.order
    assert isinstance(fraction, Literal) and isinstance(fraction.value, float)
    counts = all_of(filter(None, (predicate("is_not_null", value), quantile.filter)))
    weight, so_far, total = only_if(counts, count), new_column("so_far", HUGEINT), new_column("rows", HUGEINT)
    sums = WindowCall("sum", (weight,), HUGEINT, Frame(FrameUnit.ROWS)), WindowCall("sum", (weight,), HUGEINT)
    if quantile.name == "quantile_disc":
        exact = as_written(fraction.value)
        sides = (so_far, exact.denominator), (total, exact.numerator)
        enough = functions.call(">=", [functions.call("*", [n, Literal(by, HUGEINT)]) for n, by in sides])
    else:
        last = functions.cast(functions.call("-", [total, Literal(1, HUGEINT)]), DOUBLE)
        rounding = "floor" if quantile.name == "quantile_below" else "ceil"
        enough = functions.call(
            ">", [so_far, functions.call(rounding, [functions.call("*", [last, fraction])])]
        )
    first = AggregateCall(
        "max" if order.descending else "min", (value,), value.type, False, all_of([counts, enough])
    )
    return Window(groups, tuple(keys), (order,), tuple(zip((so_far, total), sums, strict=True))), first

"""What rules and the executor may assume of a function, so that none of them goes by its name.

Most traits are promises: leaving one out costs a rewrite, and changes no answer. The others "must be stated".
"""

from __future__ import annotations

from dataclasses import replace

from oncedb.data_classes import dataclass
from oncedb.plan.expressions import AggregateCall, WindowCall


@dataclass(frozen=True)
class Traits:
    """Of a scalar function, whatever types it is given. One of its declarations states them."""

    never_null: bool = False
    null_only_from_null: bool = False  # it is not NULL unless an operand is
    total: bool = False  # it cannot even overflow; only an overload that `can_raise` ever fails
    overflows: bool = False  # plain arithmetic, which fails where the result does not fit; must be stated
    lazy: bool = False  # it may skip operands, so the executor evaluates it; must be stated
    binds: bool = False  # it gives its operands the variables of a lambda; must be stated
    searches_text: bool = False  # it looks for a pattern, which few texts are expected to hold


NO_TRAITS = Traits()
LOGIC = Traits(null_only_from_null=True, total=True)  # of comparisons and the like
ARITHMETIC = Traits(null_only_from_null=True, overflows=True)


@dataclass(frozen=True)
class OverloadTraits:
    """Of one signature. These must be stated where they differ from the default."""

    strict: bool = True  # NULL whenever any operand is NULL
    can_raise: bool = False  # on bad data; plain overflow does not count
    volatile: bool = False


@dataclass(frozen=True)
class AggregateTraits:
    """Of a primitive aggregate: one that plans hold, and of which SQL's aggregates are made."""

    combines: bool = False  # its results over parts of the rows give its result over them all
    rolls_up: bool = False  # it is also computed so from finer groups, where that saves work
    pools: bool = False  # a moment, which is combined from those of finer groups with their counts and means
    beside_distinct: bool = False  # and from the groups that a DISTINCT aggregate makes of its argument
    additive: bool = False  # its DISTINCT form is the plain one, over the groups of its argument
    counts: bool = False  # 0 over no rows, where the others are NULL; its parts are combined by `sum`
    subtracts: bool = False  # where it is exact, rows can be taken out of it again
    skips_nulls: bool = False  # a row whose argument is NULL is as good as no row
    null_only_from_null: bool = False  # over some rows, it is not NULL unless its argument is
    ignores_repeats: bool = False
    ignores_order: bool = False  # but for rounding
    ordered: bool = False  # it obeys an ORDER BY among its arguments; must be stated
    holistic: bool = False  # it has no state of a fixed size, and needs its rows side by side; must be stated
    quantile: bool = False
    lists: bool = False  # it holds every value, in order
    tallies: bool = False  # it maps each value of its argument to the number of its rows; must be stated
    by_position: str | None = None  # the aggregate that picks the same row by the rows' numbers


_ANY_ORDER = AggregateTraits(combines=True, rolls_up=True, ignores_order=True)
_BASIC = replace(_ANY_ORDER, beside_distinct=True, skips_nulls=True)
_HOLISTIC = AggregateTraits(holistic=True, ordered=True)
_PRIMITIVES = {
    "count": replace(_BASIC, additive=True, counts=True, subtracts=True),
    "sum": replace(_BASIC, additive=True, null_only_from_null=True, subtracts=True),
    "min max": replace(_BASIC, ignores_repeats=True, null_only_from_null=True),
    "any_value": AggregateTraits(
        combines=True, rolls_up=True, beside_distinct=True, ignores_repeats=True, null_only_from_null=True
    ),
    "bit_and bit_or": replace(_ANY_ORDER, ignores_repeats=True),
    "bit_xor": replace(_ANY_ORDER, additive=True),
    "product": AggregateTraits(combines=True, additive=True),
    "squares comoment running_mean": AggregateTraits(pools=True),
    "arg_min arg_max": AggregateTraits(ignores_repeats=True, ordered=True),
    "first": replace(_HOLISTIC, by_position="arg_min"),
    "last": replace(_HOLISTIC, by_position="arg_max"),
    "mode": _HOLISTIC,
    "list string_agg": replace(_HOLISTIC, lists=True),
    "histogram": AggregateTraits(tallies=True, ignores_order=True),
    "quantile_disc quantile_below quantile_above": replace(_HOLISTIC, quantile=True),
}
PRIMITIVES = {name: traits for names, traits in _PRIMITIVES.items() for name in names.split()}
NO_AGGREGATE_TRAITS = AggregateTraits()


def aggregate_traits(call: AggregateCall | WindowCall) -> AggregateTraits:
    return PRIMITIVES.get(call.name, NO_AGGREGATE_TRAITS)

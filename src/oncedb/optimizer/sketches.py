"""Sketches in place of exact aggregates, for a query that states an error; and what its answer then promises.

Exact meets any error, so a sketch is used only where it pays. It is no quicker than a sort or a hash table
over a few rows; it wins by keeping a few kilobytes for a group instead of every value.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from oncedb.columns.tables import Catalog
from oncedb.datatypes.types import BIGINT, BLOB, BOOLEAN, INTEGER, VARCHAR, Form, Kind
from oncedb.functions import aggregate_traits, is_volatile
from oncedb.functions.sketches import CONFIDENCE, SKETCHES, is_estimate, is_sketch, size_for, size_of
from oncedb.optimizer.building import computed, only_if, or_else
from oncedb.optimizer.estimates import Estimates
from oncedb.optimizer.facts import Facts
from oncedb.plan.expressions import AggregateCall, Call, Column, Expr, Literal, new_column, walk
from oncedb.plan.guarantees import EXACT, Guarantee
from oncedb.plan.nodes import Aggregate, Plan, Query, Shared
from oncedb.plan.traversal import bottom_up, expressions, nodes

LEAST_SAVING = 8  # how many times smaller than a group's values its sketch must be
LEAST_ROWS_PER_GROUP = 4096
# HLL, and KLL for more groups than this, are slower than the exact way, since Python feeds them.
MOST_QUICK_GROUPS = 256
SHARE_OF_MEMORY = 1 / 16  # of `memory_limit`; an exact way that needs more gives way to a slower sketch

_SORTED_BYTES, _HASHED_BYTES = 16, 32  # for a value, in the exact ways


def with_sketches(query: Query, error: float, catalog: Catalog, memory_limit: int) -> Query:
    """For a plan as it was bound."""
    facts = Facts(catalog)
    facts.survey(query.plan)
    estimates = Estimates(catalog, facts)

    def rewrite(node: Plan) -> Plan:
        if (
            not isinstance(node, Aggregate)
            or facts.outer_columns(node)
            or not all(map(_is_simple, node.keys))
        ):
            return node
        sketches = {
            (family, value): (new_column(family, BLOB), size)
            for _, call in node.aggregates
            if (family := _family(call))
            and (size := size_for(family, error))
            and _pays(node, family, size, value := _value(call), estimates, memory_limit)
        }
        return _sketched(node, sketches) if sketches else node

    return replace(query, plan=bottom_up(query.plan, rewrite))


def _is_simple(key: tuple[Column, Expr]) -> bool:
    """Whether equal values of it have equal bits."""
    return key[0].type.is_ordinal or key[0].type.kind is Kind.VARCHAR


def _family(call: AggregateCall) -> str | None:
    is_quantile = aggregate_traits(call).quantile and not call.distinct
    is_count = aggregate_traits(call).counts and call.distinct and len(call.args) == 1
    family = "kll" if is_quantile else "hll" if is_count else None
    fits = (
        family and SKETCHES[family].takes(call.args[0].type) and not any(map(is_volatile, call.expressions))
    )
    return family if fits else None


def _value(call: AggregateCall) -> Expr:
    return only_if(call.filter, call.args[0]) if call.filter else call.args[0]


def _pays(
    node: Aggregate, family: str, size: int, value: Expr, estimates: Estimates, memory_limit: int
) -> bool:
    rows, groups = estimates.rows(node.input), max(estimates.rows(node), 1)
    if family == "kll":
        exact_bytes = rows * _SORTED_BYTES
    else:
        exact_bytes = min(rows, groups * estimates.distinct(node.input, value)) * _HASHED_BYTES
    if (family == "hll" or groups > MOST_QUICK_GROUPS) and exact_bytes < memory_limit * SHARE_OF_MEMORY:
        return False
    sketch_bytes = groups * SKETCHES[family].footprint(size)
    return rows >= groups * LEAST_ROWS_PER_GROUP and exact_bytes >= sketch_bytes * LEAST_SAVING


def _sketched(node: Aggregate, sketches: dict[tuple[str, Expr], tuple[Column, int]]) -> Plan:
    calls = [
        (column, AggregateCall(family, (value, Literal(size, INTEGER)), BLOB))
        for (family, value), (column, size) in sketches.items()
    ]
    read: list[tuple[Column, Expr]] = []
    for column, call in node.aggregates:
        counts_values = aggregate_traits(call).counts and len(call.args) == 1 and not call.distinct
        family = "kll" if counts_values else _family(call)
        if not family or not (found := sketches.get((family, _value(call)))):
            calls.append((column, call))
        elif aggregate_traits(call).counts:
            read.append((column, or_else(Call(f"{family}.count", found[:1], BIGINT), Literal(0, BIGINT))))
        else:
            flags = (
                Literal(flag, BOOLEAN) for flag in (call.order[0].descending, call.type.form is Form.FLOAT)
            )
            args = found[0], Literal(call.name, VARCHAR), call.args[1], *flags
            read.append((column, Call("kll.quantile", args, call.type)))
    return computed(Aggregate(node.input, node.keys, tuple(calls)), read)


def guarantee_of(plan: Plan) -> Guarantee:
    """By the sketches that it reads, which may be larger than it asked for if they are shared."""
    everything = list(nodes(plan))
    read = [
        expr.args[0]
        for node in everything
        for whole in expressions(node)
        for expr in walk(whole)
        if is_estimate(expr)
    ]
    errors = dict.fromkeys(SKETCHES, 0.0)
    for call in _sources(list(read), everything):
        errors[call.name] = max(errors[call.name], SKETCHES[call.name].error(size_of(call)))
    return Guarantee(errors["kll"], errors["hll"], CONFIDENCE) if read else EXACT


def _sources(sketches: list[Expr], plan: Iterable[Plan]) -> Iterable[AggregateCall]:
    origins: dict[Column, Expr | AggregateCall] = {}
    for node in plan if sketches else ():
        pairs = (
            node.aggregates
            if isinstance(node, Aggregate)
            else node.outputs
            if isinstance(node, Shared)
            else ()
        )
        origins.update(getattr(node, "definitions", pairs))
    while sketches:
        for origin in (origins[column] for column in sketches.pop().columns):
            if not isinstance(origin, AggregateCall):
                sketches.append(origin)
            elif is_sketch(origin):
                yield origin

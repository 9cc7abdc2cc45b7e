"""Definitions from plans: filters, projections and joins of tables, flattened, under an aggregate or not."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from enum import Enum
from itertools import islice
from typing import NamedTuple

from xxhash import xxh3_128_hexdigest

from oncedb.columns.tables import Catalog, Field, TableRef
from oncedb.datatypes.types import SqlType
from oncedb.functions import draws
from oncedb.functions.python_functions import PYTHON_FUNCTIONS
from oncedb.learned.summaries.definitions import Definition, Leaf, Opaque, Source, leaf_of, leaves_of
from oncedb.learned.summaries.matching import needs
from oncedb.optimizer.building import computed
from oncedb.optimizer.combining import can_roll_up, rolled_up
from oncedb.optimizer.predicates import is_safe
from oncedb.plan.copying import copy_plan
from oncedb.plan.expressions import Call, Column, Expr, Literal, Parameter, fresh, substitute, walk
from oncedb.plan.nodes import (
    Aggregate,
    Compute,
    Filter,
    Join,
    JoinKind,
    Plan,
    PreviousRound,
    Query,
    Recursive,
    Scan,
    UnionAll,
)
from oncedb.plan.patterns import is_call
from oncedb.plan.traversal import expressions, fields_read, inputs, nodes

_MOST_TERMS = 1000  # in an expression; inlining may double them at each projection
_MOST_LEAVES, _MOST_BRANCHES = 12, 32


class _Flat(NamedTuple):
    inner: tuple[Leaf, ...]
    lookups: tuple[tuple[Leaf, tuple[Expr, ...]], ...]
    conjuncts: tuple[Expr, ...]
    names: Mapping[Column, Expr]


class _NoBlock(Exception):
    pass


def scans_of_block(plan: Plan) -> list[Scan] | None:
    """If it is made of filters, projections, and inner and left joins, of tables that have stamps."""
    scans, pending = [], [plan]
    while pending:
        match node := pending.pop():
            case Scan() if has_stamps(node.table) and all(isinstance(slot, int) for _, slot in node.slots):
                scans.append(node)
            case Filter() | Compute() | Join(kind=JoinKind.INNER | JoinKind.LEFT):
                pending += inputs(node)
            case _:
                return None
    return scans if len(scans) <= _MOST_LEAVES else None


def has_stamps(table: TableRef) -> bool:
    return table.source == "stored" or table.is_file


def is_steady(plan: Plan) -> bool:
    """Whether its expressions give the same again, in any process."""
    exprs = [expr for node in nodes(plan) for expr in expressions(node)]
    calls = (term for expr in exprs for term in walk(expr) if isinstance(term, Call))
    return not any(map(draws, exprs)) and not any(call.name in PYTHON_FUNCTIONS for call in calls)


def grouped(node: Aggregate, catalog: Catalog) -> Definition | None:
    """For an aggregate over a block."""
    if not all(needs(call) for _, call in node.aggregates):
        return None
    try:
        flat = _flattened(node.input, catalog, Counter())
        keys = tuple(_inlined(expr, flat.names) for _, expr in node.keys)
        calls = tuple(call.map(lambda expr: _inlined(expr, flat.names)) for _, call in node.aggregates)
        return replace(_definition(flat, keys), calls=calls)
    except _NoBlock:
        return None


def ungrouped(block: Plan, outputs: Sequence[Column], catalog: Catalog) -> Definition | None:
    try:
        flat = _flattened(block, catalog, Counter())
        return _definition(flat, tuple(flat.names[column] for column in outputs))
    except _NoBlock:
        return None


def _definition(flat: _Flat, keys: tuple[Expr, ...]) -> Definition:
    joins = {each: _in_order(each) for each in flat.conjuncts if _is_join(each)}
    filters = tuple(dict.fromkeys(each for each in flat.conjuncts if each not in joins))
    return Definition(
        Source(frozenset(flat.inner), frozenset(joins.values()), flat.lookups), filters, keys, None
    )


def _flattened(plan: Plan, catalog: Catalog, instances: Counter[TableRef]) -> _Flat:
    if isinstance(plan, Scan):
        leaf, table = Leaf(plan.table, instances[plan.table]), catalog.table(plan.table)
        instances[plan.table] += 1
        slots = ((column, table.fields[slot]) for column, slot in plan.slots if isinstance(slot, int))
        return _Flat((leaf,), (), (), {column: leaf.column(it.name, it.type) for column, it in slots})
    left, *others = (_flattened(each, catalog, instances) for each in inputs(plan))
    if isinstance(plan, Compute):
        defined = {column: _inlined(expr, left.names) for column, expr in plan.definitions}
        return left._replace(names={**left.names, **defined})
    if isinstance(plan, Filter):
        return left._replace(conjuncts=left.conjuncts + _all_inlined(plan.conjuncts, left.names))
    assert isinstance(plan, Join)
    [right] = others
    names = {**left.names, **right.names}
    on = right.conjuncts + _all_inlined(plan.conjuncts, names)
    if plan.kind is JoinKind.INNER:
        return _Flat(left.inner + right.inner, left.lookups + right.lookups, left.conjuncts + on, names)
    # A computed column would not be NULL where the row is padded.
    is_table = len(right.inner) == 1 and not right.lookups
    if not is_table or not all(isinstance(e, Column) for e in right.names.values()) or _has_parameters(on):
        raise _NoBlock
    lookup = right.inner[0], tuple(_in_order(each) if _is_join(each) else each for each in on)
    return _Flat(left.inner, (*left.lookups, lookup), left.conjuncts, names)


def _all_inlined(exprs: Iterable[Expr], names: Mapping[Column, Expr]) -> tuple[Expr, ...]:
    return tuple(_inlined(expr, names) for expr in exprs)


def _inlined(expr: Expr, names: Mapping[Column, Expr]) -> Expr:
    """It may read a column from outside, if it is in a correlated subquery."""
    inlined = substitute(expr, names)
    if not expr.columns <= names.keys() or any(islice(walk(inlined), _MOST_TERMS, None)):
        raise _NoBlock
    return inlined


def _has_parameters(exprs: Iterable[Expr]) -> bool:
    return any(isinstance(term, Parameter) for expr in exprs for term in walk(expr))


def _is_join(conjunct: Expr) -> bool:
    if not is_call(conjunct, "=") or not is_safe(conjunct) or _has_parameters([conjunct]):
        return False
    ours, theirs = (leaves_of([arg]) for arg in conjunct.args)
    return len(ours) == len(theirs) == 1 and ours != theirs


def _in_order(equality: Expr) -> Expr:
    assert isinstance(equality, Call)
    args = sorted(equality.args, key=lambda arg: leaf_of(min(arg.columns)).place)
    return Call(equality.name, tuple(args), equality.type)


def by_branches(node: Plan) -> Plan:
    """Aggregate(UnionAll(a, b))  =>  a roll-up of UnionAll(Aggregate(a), Aggregate(b)), which are blocks."""
    if not isinstance(node, Aggregate) or not all(can_roll_up(call) for _, call in node.aggregates):
        return node
    above: list[Aggregate | Filter | Compute] = [node]
    while isinstance(union := above[-1].input, Filter | Compute):
        above.append(union)
    if not isinstance(union, UnionAll) or len(union.inputs) > _MOST_BRANCHES or not node.columns:
        return node
    if not all(map(scans_of_block, union.inputs)):
        return node
    outputs, branches, sources = [column for column, _ in (*node.keys, *node.aggregates)], [], []
    for branch, source in zip(union.inputs, union.sources, strict=True):
        branch = computed(branch, zip(union.outputs, source, strict=True))
        for step in reversed(above):
            branch = replace(step, input=branch)
        branch, names = copy_plan(branch)
        branches.append(branch)
        sources.append(tuple(names[column] for column in outputs))
    parts = {column: fresh(column) for column in outputs}
    return rolled_up(
        UnionAll(tuple(branches), tuple(sources), tuple(parts.values())),
        [(column, parts[column]) for column, _ in node.keys],
        [(column, call, parts[column]) for column, call in node.aggregates],
    )


def opaque(query: Query, catalog: Catalog) -> Opaque | None:
    """None if something that it reads could change unnoticed."""
    scanned = fields_read(query)
    exprs = (expr for node in nodes(query.plan) for expr in expressions(node))
    if not all(map(has_stamps, scanned)) or _has_parameters(exprs):
        return None
    named = [
        (Leaf(ref), catalog.table(ref).fields[at]) for ref, read in scanned.items() for at in sorted(read)
    ]
    text = ascii((_spelled((query.plan, query.outputs), {}), named))
    return Opaque(
        xxh3_128_hexdigest(text.encode()),
        frozenset(leaf.column(field.name, field.type) for leaf, field in named),
        tuple(map(Leaf, scanned)),
        tuple(Field(column.label, column.type) for column in query.outputs),
    )


def _spelled(value: object, numbers: dict[object, int]) -> object:
    """Plain data, in which columns, shared nodes and recursions are numbered as they come."""
    if isinstance(value, Column):
        return numbers.setdefault(value, len(numbers)), value.type
    if isinstance(value, Literal):
        return value.value, value.type
    if type(value) is tuple:
        return [_spelled(each, numbers) for each in value]
    if not is_dataclass(value) or isinstance(value, type | SqlType | TableRef | Enum):
        return value
    if isinstance(value, Plan):
        if value in numbers:
            return numbers[value]
        numbers[value] = len(numbers)
    own = {each.name: getattr(value, each.name) for each in fields(value)}
    if isinstance(value, Recursive | PreviousRound):
        own["id"] = numbers.setdefault(value.id, len(numbers))
    return type(value).__name__, _spelled(tuple(own.values()), numbers)

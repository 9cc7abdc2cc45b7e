"""The general removal of dependent joins, after Neumann and Kemper, "Unnesting Arbitrary Queries" (2015)."""

from __future__ import annotations

from dataclasses import replace
from typing import assert_never

from oncedb.datatypes.types import BIGINT
from oncedb.errors import InternalError, UnsupportedError
from oncedb.functions import is_volatile
from oncedb.optimizer.building import computed, filtered, or_else, reading, same_value, value_or_empty
from oncedb.optimizer.context import Context
from oncedb.optimizer.facts import Facts
from oncedb.optimizer.inlining import private_copy
from oncedb.plan.copying import copy_plan
from oncedb.plan.expressions import (
    Column,
    Expr,
    Literal,
    SortKey,
    WindowCall,
    fresh,
    new_column,
    predicate,
    substitute,
)
from oncedb.plan.nodes import (
    Aggregate,
    Compute,
    Exchange,
    Filter,
    Join,
    JoinKind,
    Limit,
    Panes,
    Plan,
    PreviousRound,
    Recursive,
    Resample,
    Scan,
    Series,
    Shared,
    Sort,
    Together,
    UnionAll,
    Unnest,
    Values,
    Window,
    new_recursion_id,
)
from oncedb.plan.traversal import bottom_up, expressions, map_expressions, map_inputs, nodes

_Names = dict[Column, Column]  # for each outer column, the one that stands for it inside the subquery


def unnest(plan: Plan, context: Context) -> Plan:
    """Join(l, r(l))  =>  Join(l, r(D), l = D), where the domain D is the distinct outer values that r reads.

    The outermost join goes first, so that a domain never depends on anything itself.
    """
    facts = context.facts
    if not any(isinstance(node, Join) and facts.is_dependent(node) for node in nodes(plan)):
        return plan
    done: dict[Plan, Plan] = {}

    def visit(node: Plan) -> Plan:
        if node not in done:
            flat = _unnested(node, facts) if isinstance(node, Join) and facts.is_dependent(node) else node
            done[node] = map_inputs(flat, visit)
        return done[node]

    return visit(bottom_up(plan, lambda node: _unshared(node, facts)))


def without_idle_limit(join: Join, facts: Facts) -> Plan:
    """The right side of `join`, without a Limit at its top that cannot change what the join yields."""
    existence = not join.kind.keeps_right_columns and not join.conjuncts and not join.test

    def visit(node: Plan) -> Plan:
        if isinstance(node, Compute):
            return map_inputs(node, visit)
        if isinstance(node, Sort):
            return visit(node.input)
        if isinstance(node, Limit) and (
            _is_idle(node, facts) or (existence and node.count and not node.offset)
        ):
            return visit(node.input)
        return node

    return visit(join.right)


def _as_numbered_rows(limit: Limit) -> Plan:
    """Limit(Sort(x))  =>  Filter(Window(x, row_number)), which can be partitioned by the outer values."""
    number = new_column("row_number", BIGINT)
    source, order = _unsorted(limit.input)
    numbered = Window(source, (), order, ((number, WindowCall("row_number", (), BIGINT)),))
    tests = [predicate(">", number, Literal(limit.offset, BIGINT))] if limit.offset else []
    if limit.count is not None:
        tests.append(predicate("<=", number, Literal(min(limit.offset + limit.count, 2**63 - 1), BIGINT)))
    return filtered(numbered, tests)


def _unsorted(plan: Plan) -> tuple[Plan, tuple[SortKey, ...]]:
    """The same rows without the Sort that orders them, and its keys."""
    if isinstance(plan, Compute | Filter):
        source, keys = _unsorted(plan.input)
        return replace(plan, input=source), keys
    if isinstance(plan, Limit):
        return plan, _unsorted(plan.input)[1]
    return (plan.input, plan.keys) if isinstance(plan, Sort) else (plan, ())


def _is_idle(limit: Limit, facts: Facts) -> bool:
    if limit.offset or limit.count == 0:
        return False
    return limit.count is None or facts.has_at_most_one_row(limit.input)


def _unshared(node: Plan, facts: Facts) -> Plan:
    """A shared input that reads outer columns may meet a different domain at each reader."""
    if not isinstance(node, Shared) or not facts.outer_columns(node):
        return node
    if any(is_volatile(expr) for inner in nodes(node) for expr in expressions(inner)):
        raise UnsupportedError("a correlated CTE with a volatile function is not supported")
    return private_copy(node)


def _unnested(join: Join, facts: Facts) -> Plan:
    outer = sorted(facts.outer_columns(join.right) & join.left.columns)
    source, renamed = copy_plan(join.left)
    left = Shared(source, tuple((column, renamed[column]) for column in sorted(join.left.columns)), "outer")
    values, read = reading(source, (renamed[column] for column in outer), "outer")
    keys = {column: fresh(column) for column in outer}
    distinct = Aggregate(values, tuple((key, read[renamed[column]]) for column, key in keys.items()))
    right, names = _Domain(distinct, keys, facts).push(without_idle_limit(join, facts))
    same = tuple(same_value(left, column, right, names[column], facts) for column in outer)
    return replace(join, left=left, right=right, conjuncts=same + join.conjuncts)


def _rebound(node: Plan, names: _Names) -> Plan:
    return map_expressions(node, lambda expr: substitute(expr, names))


class _Domain:
    """The distinct values of some outer columns, and how to evaluate a subquery for all of them at once."""

    def __init__(self, plan: Plan, keys: _Names, facts: Facts) -> None:
        self._plan = plan
        self._keys = keys
        self._facts = facts
        self._recursions: dict[
            int, tuple[int, int]
        ] = {}  # those being rewritten: the new id, and the old width

    def push(self, plan: Plan) -> tuple[Plan, _Names]:
        """The rows of `plan` for each value of the domain, with that value beside them."""
        if not self._is_read_by(plan):
            domain, names = self._read()
            return Join(JoinKind.INNER, plan, domain), names
        match plan:
            case Filter() | Compute() | Sort() | Unnest():
                source, names = self.push(plan.input)
                return _rebound(replace(plan, input=source), names), names
            case Join():
                return self._join(plan)
            case Aggregate():
                return self._aggregate(plan)
            case Limit():
                if plan.count == 0:
                    return self.push(Values(tuple(sorted(plan.columns)), ()))
                return self.push(plan.input if _is_idle(plan, self._facts) else _as_numbered_rows(plan))
            case Window():
                source, names = self.push(plan.input)
                return _rebound(
                    replace(plan, input=source, partition=(*names, *plan.partition)), names
                ), names
            case Recursive():
                return self._recursive(plan)
            case PreviousRound():
                id, width = self._recursions[plan.id]
                names = {column: fresh(column) for column in self._keys}
                slots = ((column, width + position) for position, column in enumerate(names.values()))
                return PreviousRound(id, (*plan.slots, *slots), plan.name), names
            case Shared():  # it reads the previous round of a recursion that is correlated
                return self.push(private_copy(plan))
            case UnionAll():
                return self._union(plan)
            case Scan() | Values() | Series() | Exchange() | Together() | Resample() | Panes():
                raise InternalError(f"a {type(plan).__name__} node reads an outer column")
            case _:
                assert_never(plan)

    def _is_read_by(self, plan: Plan) -> bool:
        if not self._facts.outer_columns(plan).isdisjoint(self._keys):
            return True
        return bool(self._recursions) and self._reads_round(plan)

    def _reads_round(self, plan: Plan) -> bool:
        return any(isinstance(node, PreviousRound) and node.id in self._recursions for node in nodes(plan))

    def _read(self) -> tuple[Plan, _Names]:
        domain, read = reading(self._plan, self._keys.values(), "domain")
        return domain, {column: read[key] for column, key in self._keys.items()}

    def _same(self, left: Plan, ours: _Names, right: Plan, theirs: _Names) -> tuple[Expr, ...]:
        return tuple(same_value(left, ours[column], right, theirs[column], self._facts) for column in ours)

    def _join(self, join: Join) -> tuple[Plan, _Names]:
        dependent = self._facts.is_dependent(join)
        if join.kind is JoinKind.INNER and not dependent and not self._is_read_by(join.left):
            right, names = self.push(join.right)
            return _rebound(replace(join, right=right), names), names
        left, names = self.push(join.left)
        if (dependent and not self._reads_round(join.right)) or (
            join.kind is not JoinKind.FULL and not self._is_read_by(join.right)
        ):
            # The right side takes its outer values from the left, and is unnested in its turn.
            right = bottom_up(join.right, lambda node: _rebound(node, names))
            return _rebound(replace(join, left=left, right=right), names), names
        right, theirs = self.push(join.right)
        conjuncts = self._same(left, names, right, theirs) + join.conjuncts
        plan = _rebound(replace(join, left=left, right=right, conjuncts=conjuncts), names)
        if join.kind is not JoinKind.FULL:
            return plan, names
        either = {column: fresh(column) for column in names}
        return computed(plan, ((either[c], or_else(names[c], theirs[c])) for c in names)), either

    def _aggregate(self, aggregate: Aggregate) -> tuple[Plan, _Names]:
        source, inner = self.push(aggregate.input)
        names = {column: fresh(column) for column in inner}
        keys = (*aggregate.keys, *((names[column], inner[column]) for column in inner))
        if aggregate.keys:
            return _rebound(Aggregate(source, keys, aggregate.aggregates), inner), names
        # Without keys there is a row for each outer value, also for one that has no input.
        results = {column: (fresh(column), call) for column, call in aggregate.aggregates}
        groups = _rebound(Aggregate(source, keys, tuple(results.values())), inner)
        domain, ours = self._read()
        padded = Join(JoinKind.LEFT, domain, groups, self._same(domain, ours, groups, names))
        return computed(
            padded, ((c, value_or_empty(call, result)) for c, (result, call) in results.items())
        ), ours

    def _recursive(self, recursive: Recursive) -> tuple[Plan, _Names]:
        """Each row carries its outer values from round to round."""
        id = new_recursion_id()
        self._recursions[recursive.id] = id, len(recursive.outputs)
        both, names = self._union(UnionAll(recursive.inputs, recursive.sources, recursive.outputs))
        del self._recursions[recursive.id]
        return replace(
            recursive, id=id, inputs=both.inputs, sources=both.sources, outputs=both.outputs
        ), names

    def _union(self, union: UnionAll) -> tuple[UnionAll, _Names]:
        branches = [self.push(branch) for branch in union.inputs]
        sources = tuple(
            (*(inner.get(column, column) for column in source), *(inner[column] for column in self._keys))
            for source, (_, inner) in zip(union.sources, branches, strict=True)
        )
        names = {column: fresh(column) for column in self._keys}
        return UnionAll(
            tuple(plan for plan, _ in branches), sources, (*union.outputs, *names.values())
        ), names

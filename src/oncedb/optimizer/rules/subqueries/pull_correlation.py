from __future__ import annotations

from dataclasses import field, replace

from oncedb.data_classes import dataclass
from oncedb.datatypes.types import BOOLEAN
from oncedb.functions import is_volatile
from oncedb.optimizer.building import column_for, computed, filtered, only_if, value_or_empty
from oncedb.optimizer.context import Context
from oncedb.optimizer.facts import Facts
from oncedb.optimizer.predicates import is_null_without, is_safe
from oncedb.optimizer.rules.subqueries.unnest import without_idle_limit
from oncedb.plan.expressions import (
    FALSE,
    TRUE,
    Column,
    Expr,
    all_of,
    columns_of,
    fresh,
    is_equality,
    new_column,
    predicate,
    substitute,
)
from oncedb.plan.nodes import Aggregate, Compute, Filter, Join, JoinKind, Plan, Unnest, Values
from oncedb.plan.traversal import bottom_up, expressions, map_expressions


def pull_correlation(plan: Plan, context: Context) -> Plan:
    """Join(l, Filter(r, r.k = l.k))  =>  Join(l, r, r.k = l.k): a subquery unnested without a domain.

    Whatever reads the outer row is lifted into the join. An equality passes an Aggregate by adding its
    inner side to the keys. The subquery then runs on rows that no outer row asked for, so what can raise
    is lifted too, and if it cannot be, the join is left to `unnest`.
    """
    facts = context.facts

    def rewrite(node: Plan) -> Plan:
        if not isinstance(node, Join) or not facts.is_dependent(node):
            return node
        if node.kind is JoinKind.INNER and (extended := _grafted(node.right, node.left)):
            return filtered(extended, node.conjuncts)
        right = _PullUp(node.left.columns, facts).lift(without_idle_limit(node, facts))
        return _joined(node, right) if right else node

    return bottom_up(plan, rewrite)


def _grafted(plan: Plan, rows: Plan) -> Plan | None:
    """`plan` over `rows` in place of its missing FROM, if it works row by row: `FROM t, unnest(t.list)`."""
    if isinstance(plan, Filter | Compute | Unnest):
        source = _grafted(plan.input, rows)
        return source and replace(plan, input=source)
    return rows if isinstance(plan, Values) and plan.rows == ((),) else None


@dataclass(frozen=True)
class _PulledUp:
    """A subquery as the rows of `plan`, which reads no outer column, that pass `conjuncts`."""

    plan: Plan
    conjuncts: tuple[Expr, ...] = ()
    values: dict[Column, Expr] = field(default_factory=dict)  # its columns that `plan` does not have
    # For an aggregate without keys: how an outer row finds its group. It has one row even if it finds none.
    lookup: tuple[Expr, ...] | None = None

    def inlined(self, exprs: tuple[Expr, ...]) -> tuple[Expr, ...]:
        return tuple(substitute(expr, self.values) for expr in exprs)


class _PullUp:
    def __init__(self, outer: frozenset[Column], facts: Facts) -> None:
        self._outer = outer
        self._facts = facts

    def lift(self, plan: Plan) -> _PulledUp | None:
        if self._facts.outer_columns(plan).isdisjoint(self._outer):
            return _PulledUp(plan)
        if any(map(is_volatile, expressions(plan))):
            return None
        if isinstance(plan, Join):
            return self._join(plan)
        if not isinstance(plan, Filter | Compute | Aggregate) or not (below := self.lift(plan.input)):
            return None
        match plan:
            case Filter():
                kept, lifted = self._split(below.inlined(plan.conjuncts), below)
                return replace(below, plan=filtered(below.plan, kept), conjuncts=below.conjuncts + lifted)
            case Compute():
                return self._compute(plan, below)
            case Aggregate():
                return self._aggregate(plan, below)

    def _must_lift(self, expr: Expr, below: _PulledUp) -> bool:
        if below.lookup is not None or not expr.columns.isdisjoint(self._outer):
            return True
        return bool(below.conjuncts) and not is_safe(expr)

    def _split(
        self, conjuncts: tuple[Expr, ...], below: _PulledUp
    ) -> tuple[tuple[Expr, ...], tuple[Expr, ...]]:
        kept: list[Expr] = []
        lifted: list[Expr] = []
        for conjunct in conjuncts:
            lifts = self._must_lift(conjunct, below) or (lifted and not is_safe(conjunct))
            (lifted if lifts else kept).append(conjunct)
        return tuple(kept), tuple(lifted)

    def _compute(self, compute: Compute, below: _PulledUp) -> _PulledUp:
        definitions = [(column, substitute(expr, below.values)) for column, expr in compute.definitions]
        lifted = {column: expr for column, expr in definitions if self._must_lift(expr, below)}
        plan = computed(below.plan, (pair for pair in definitions if pair[0] not in lifted))
        return replace(below, plan=plan, values=below.values | lifted)

    def _aggregate(self, original: Aggregate, below: _PulledUp) -> _PulledUp | None:
        aggregate = map_expressions(original, lambda expr: substitute(expr, below.values))
        assert isinstance(aggregate, Aggregate)
        if below.lookup is not None or any(self._must_lift(e, below) for e in expressions(aggregate)):
            return None
        added: dict[Expr, Column] = {}
        conjuncts = []
        for conjunct in below.conjuncts:
            if not is_safe(conjunct):
                return None
            if not conjunct.columns.isdisjoint(below.plan.columns):
                if not (sides := self._sides(conjunct, below.plan)):
                    return None
                name, outer, inner = sides
                conjunct = predicate(name, outer, added.setdefault(inner, column_for(inner)))
            conjuncts.append(conjunct)
        keys = (*aggregate.keys, *((column, expr) for expr, column in added.items()))
        if aggregate.keys:
            return _PulledUp(Aggregate(below.plan, keys, aggregate.aggregates), tuple(conjuncts))
        results = {column: (fresh(column), call) for column, call in aggregate.aggregates}
        values = {column: value_or_empty(call, result) for column, (result, call) in results.items()}
        return _PulledUp(Aggregate(below.plan, keys, tuple(results.values())), (), values, tuple(conjuncts))

    def _sides(self, conjunct: Expr, plan: Plan) -> tuple[str, Expr, Expr] | None:
        """The operator, outer side and inner side of an equality between the two."""
        if is_equality(conjunct):
            for outer, inner in (conjunct.args, conjunct.args[::-1]):
                if outer.columns.isdisjoint(plan.columns) and inner.columns.isdisjoint(self._outer):
                    return conjunct.name, outer, inner
        return None

    def _join(self, join: Join) -> _PulledUp | None:
        if join.kind in (JoinKind.FULL, JoinKind.SINGLE) or self._facts.is_dependent(join):
            return None
        left, right = self.lift(join.left), self.lift(join.right)
        if not left or not right or left.lookup is not None or right.lookup is not None:
            return None
        both = _PulledUp(join, left.conjuncts + right.conjuncts, left.values | right.values)
        kept, lifted = self._split(both.inlined(join.conjuncts), both)
        test = join.test and substitute(join.test, both.values)
        stays_inside = not lifted and right.plan is join.right and not (test and self._must_lift(test, both))
        if join.kind is not JoinKind.INNER and not stays_inside:
            return None
        plan = Join(join.kind, left.plan, right.plan, kept, join.mark, test)
        return _PulledUp(plan, both.conjuncts + lifted, both.values)


def _joined(join: Join, right: _PulledUp) -> Plan:
    conjuncts = right.conjuncts + right.inlined(join.conjuncts)
    test = join.test and substitute(join.test, right.values)
    if right.lookup is not None:
        row = Join(JoinKind.LEFT, join.left, right.plan, right.lookup)
        return _with_one_row(join, row, conjuncts, right.values, test)
    plan, values = right.plan, right.values if join.kind.keeps_right_columns else {}
    if join.kind is not JoinKind.INNER:
        # These are evaluated above the join now, and must still be NULL where it pads.
        matched = new_column("matched", BOOLEAN)
        values = {
            column: expr if is_safe(expr) and is_null_without(expr, plan.columns) else only_if(matched, expr)
            for column, expr in values.items()
        }
        if matched in columns_of(values.values()):
            plan = Compute(plan, ((matched, TRUE),))
    return computed(Join(join.kind, join.left, plan, conjuncts, join.mark, test), values.items())


def _with_one_row(
    join: Join, row: Plan, conjuncts: tuple[Expr, ...], values: dict[Column, Expr], test: Expr | None
) -> Plan:
    """`join`, given each left row beside the only right row that it can match."""
    matches = all_of(conjuncts)
    if join.mark:
        return Compute(
            row, ((join.mark, only_if(matches, test or TRUE, FALSE) if conjuncts else test or TRUE),)
        )
    if join.kind in (JoinKind.INNER, JoinKind.SEMI):
        return computed(filtered(row, conjuncts), values.items())
    if join.kind is JoinKind.ANTI:
        return Filter(row, (only_if(matches, FALSE, TRUE),))
    return computed(row, ((c, only_if(matches, expr) if conjuncts else expr) for c, expr in values.items()))

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from typing import assert_never

from oncedb.functions import is_volatile
from oncedb.optimizer.building import filtered
from oncedb.optimizer.context import Context
from oncedb.optimizer.fragments import rewrite_fragments
from oncedb.optimizer.predicates import is_safe
from oncedb.optimizer.rules.expressions.simplify import conjuncts_of, simplified
from oncedb.optimizer.rules.filters.derive_from_equalities import derive_from_equalities
from oncedb.optimizer.rules.filters.derive_from_or import derive_from_or
from oncedb.optimizer.rules.filters.filter_shared import filter_shared
from oncedb.optimizer.rules.filters.hoist_filter import hoist_filter
from oncedb.optimizer.rules.filters.left_to_anti import left_to_anti
from oncedb.optimizer.rules.filters.mark_to_semi import mark_to_semi
from oncedb.optimizer.rules.filters.outer_to_inner import outer_to_inner
from oncedb.plan.expressions import Call, Column, Expr, substitute, walk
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
)
from oncedb.plan.patterns import is_call
from oncedb.plan.traversal import feeds_readers_in_one_pass, map_inputs

# These are tried on the way down, when all the conjuncts that apply to a node are in hand.
PUSHDOWN_RULES = (
    mark_to_semi,
    left_to_anti,
    outer_to_inner,
    hoist_filter,
    derive_from_equalities,
    derive_from_or,
    filter_shared,
)

Conjuncts = Sequence[Expr]

_LARGE = 500  # subexpressions; each Compute that a conjunct passes may double it
_DEEP, _FEW = 100, 8  # below so many Computes only so many conjuncts go on: each is rewritten at every one


def push_filters(plan: Plan, context: Context) -> Plan:
    """Moves each conjunct of a Filter or a Join as far down as it can go.

    One that can raise or is volatile never passes a join, or a conjunct written before it, except to
    become a join's key. Columns of an enclosing query count as constants.
    """
    return rewrite_fragments(plan, _Pushdown(context).fragment)


def _split(conjuncts: Conjuncts, may_move: Callable[[Expr], bool]) -> tuple[list[Expr], list[Expr]]:
    """Those that move and those that stay; an unsafe one stays behind any that does."""
    moved: list[Expr] = []
    kept: list[Expr] = []
    for conjunct in conjuncts:
        (moved if may_move(conjunct) and (not kept or is_safe(conjunct)) else kept).append(conjunct)
    return moved, kept


class _Pushdown:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._readers: defaultdict[Plan, list[tuple[Shared, Conjuncts]]] = defaultdict(list)
        self._safe: dict[Expr, bool] = {}
        self._computes = 0  # above the node in hand

    def fragment(self, plan: Plan) -> Plan:
        return self._push(
            plan, self._context.attempt(filter_shared, self._readers[plan], self._context) or ()
        )

    def _push(self, plan: Plan, conjuncts: Conjuncts, later: Conjuncts = ()) -> Plan:
        """`plan` under `conjuncts`. Rows that fail one of `later` have no effect on the result."""
        match plan:
            case Join():
                return self._join(plan, conjuncts, later)
            case Filter():
                new = self._push(plan.input, conjuncts_of((*plan.conjuncts, *conjuncts)), later)
                same = isinstance(new, Filter) and (new.input, new.conjuncts) == (plan.input, plan.conjuncts)
                return plan if same else new
            case Scan() | Values() | Series() | PreviousRound():
                return filtered(plan, conjuncts)
            case Compute():
                return self._compute(plan, conjuncts, later)
            case Aggregate():
                plan = self._context.attempt(hoist_filter, plan) or plan
                keys = {column: expr for column, expr in plan.keys if not is_volatile(expr)}
                others = plan.columns.difference(keys)
                moved, kept = _split(
                    conjuncts, lambda c: bool(keys) and c.columns.isdisjoint(others) and not is_volatile(c)
                )
                moved += self._from_ors(kept, frozenset(keys))
                return self._through(plan, self._rewritten(moved, keys), kept)
            case Sort():
                return self._through(plan, conjuncts, (), later)
            case Window():
                return self._through(plan, *_split(conjuncts, lambda c: _keeps_partitions_whole(c, plan)))
            case Unnest():
                elements = plan.columns - plan.input.columns
                moved, kept = _split(conjuncts, lambda c: c.columns.isdisjoint(elements) and is_safe(c))
                return self._through(plan, moved, kept)
            case Limit() | Recursive() | Exchange() | Together() | Resample() | Panes():
                return self._through(plan, (), conjuncts)
            case UnionAll():
                branches = tuple(
                    self._push(
                        branch, self._rewritten(conjuncts, dict(zip(plan.outputs, source, strict=True)))
                    )
                    for branch, source in zip(plan.inputs, plan.sources, strict=True)
                )
                return plan if branches == plan.inputs else replace(plan, inputs=branches)
            case Shared():
                if not (plan.producer and feeds_readers_in_one_pass(plan.input)):  # that has its own filter
                    self._readers[plan.input].append((plan, conjuncts))
                return filtered(plan, conjuncts)
            case _:
                assert_never(plan)

    def _through(self, plan: Plan, moved: Conjuncts, kept: Conjuncts, later: Conjuncts = ()) -> Plan:
        return filtered(map_inputs(plan, lambda child: self._push(child, moved, later)), kept)

    def _compute(self, compute: Compute, conjuncts: Conjuncts, later: Conjuncts) -> Plan:
        definitions = dict(compute.definitions)

        def may_inline(condition: Expr) -> bool:
            read = (definitions[column] for column in condition.columns if column in definitions)
            calls = [expr for expr in read if isinstance(expr, Call)]
            return not calls or not (
                any(map(is_volatile, calls)) or any(islice(walk(condition), _LARGE, None))
            )

        is_open = self._computes < _DEEP or len(conjuncts) + len(later) <= _FEW
        moved, kept = _split(conjuncts, lambda condition: is_open and may_inline(condition))
        later = [
            substitute(condition, definitions) for condition in later if is_open and may_inline(condition)
        ]
        self._computes += 1
        pushed = self._push(compute.input, self._rewritten(moved, definitions), later)
        self._computes -= 1
        return filtered(map_inputs(compute, lambda _: pushed), kept)

    def _rewritten(self, conjuncts: Conjuncts, definitions: dict[Column, Expr]) -> Conjuncts:
        return conjuncts_of(
            conjunct
            if (new := substitute(conjunct, definitions)) is conjunct
            else simplified(new, self._context)
            for conjunct in conjuncts
        )

    def _join(self, join: Join, conjuncts: Conjuncts, later: Conjuncts) -> Plan:
        if join.kind is not JoinKind.INNER:
            if semi := self._context.attempt(mark_to_semi, join, conjuncts):
                return self._push(semi, conjuncts, later)
            if anti := self._context.attempt(left_to_anti, join, conjuncts, self._context.facts):
                return self._push(anti, conjuncts, later)
            join = self._context.attempt(outer_to_inner, join, (*conjuncts, *later)) or join
        if join.kind is JoinKind.INNER:
            return self._inner_join(join, conjuncts, later)
        if join.kind is JoinKind.FULL:
            return self._through(join, (), conjuncts)
        return self._one_sided_join(join, conjuncts, later)

    def _inner_join(self, join: Join, conjuncts: Conjuncts, later: Conjuncts, *, derive: bool = True) -> Plan:
        if join.conjuncts:
            conjuncts = conjuncts_of((*join.conjuncts, *conjuncts))
        if derive:
            conjuncts = (*conjuncts, *self._implied(conjuncts, join))
        left: list[Expr] = []
        right: list[Expr] = []
        here: list[Expr] = []
        above: list[Expr] = []
        for conjunct in conjuncts:
            if not self._may_enter(conjunct, join):
                above.append(conjunct)
            elif conjunct.columns.isdisjoint(join.right.columns):
                left.append(conjunct)
            else:
                (right if conjunct.columns.isdisjoint(join.left.columns) else here).append(conjunct)
        later = (*later, *here, *above)

        def side(plan: Plan, own: list[Expr]) -> Plan:
            own += (term for term in self._from_ors((*here, *above), plan.columns) if term not in own)
            if isinstance(plan, Join) and plan.kind is JoinKind.INNER:  # this join has derived for it already
                return self._inner_join(plan, own, later, derive=bool(plan.conjuncts))
            return self._push(plan, own, later)

        return filtered(_rebuilt(join, side(join.left, left), side(join.right, right), here), above)

    def _one_sided_join(self, join: Join, conjuncts: Conjuncts, later: Conjuncts) -> Plan:
        """A join whose left rows pass or fail as a whole, and whose right rows matter only if they match."""
        added = join.columns - join.left.columns
        left, above = _split(
            conjuncts, lambda c: c.columns.isdisjoint(added) and self._may_enter(c, join.left)
        )
        right, here = _split(join.conjuncts, lambda c: c.columns.isdisjoint(join.left.columns) and is_safe(c))
        implied = self._implied((*left, *join.conjuncts), join)
        right += (conjunct for conjunct in implied if conjunct.columns <= join.right.columns)
        right += self._from_ors(here, join.right.columns)
        left += self._from_ors(above, join.left.columns)
        later = (*later, *above)
        if join.kind is JoinKind.SEMI:
            own, here = _split(here, lambda c: c.columns.isdisjoint(join.right.columns) and is_safe(c))
            left += (*own, *(conjunct for conjunct in implied if conjunct.columns <= join.left.columns))
            later = (*later, *here)
        sides = (
            self._push(join.left, conjuncts_of(left), later),
            self._push(join.right, conjuncts_of(right), here),
        )
        return filtered(_rebuilt(join, *sides, here), above)

    def _may_enter(self, conjunct: Expr, side: Plan) -> bool:
        if (safe := self._safe.get(conjunct)) is None:
            safe = self._safe[conjunct] = is_safe(conjunct)
        return safe or _becomes_key(conjunct, side)

    def _implied(self, conjuncts: Conjuncts, join: Join) -> Conjuncts:
        return self._context.attempt(derive_from_equalities, conjuncts, join, self._context.facts) or ()

    def _from_ors(self, conjuncts: Conjuncts, columns: frozenset[Column]) -> Conjuncts:
        if not any(is_call(conjunct, "or") for conjunct in conjuncts):
            return ()
        return self._context.attempt(derive_from_or, conjuncts, columns, self._context) or ()


def _keeps_partitions_whole(conjunct: Expr, window: Window) -> bool:
    """Whether all the rows of a partition pass or fail together.

    Equal floats and intervals need not be the same (0.0 and -0.0), so such keys do not count.
    """
    keys = {key for key in window.partition if key.type.is_plain}

    def is_fixed(expr: Expr) -> bool:
        if expr in keys or expr.columns.isdisjoint(window.columns):
            return True
        return isinstance(expr, Call) and all(map(is_fixed, expr.args))

    return is_fixed(conjunct) and not is_volatile(conjunct)


def _becomes_key(conjunct: Expr, plan: Plan) -> bool:
    """Whether `conjunct` is an equality between the two sides of `plan`, or of an inner join inside it."""
    while isinstance(plan, Join) and plan.kind is not JoinKind.FULL and not is_volatile(conjunct):
        if conjunct.columns <= plan.left.columns:
            plan = plan.left
        elif plan.kind is JoinKind.INNER and conjunct.columns <= plan.right.columns:
            plan = plan.right
        else:
            return plan.kind is JoinKind.INNER and plan.key_of(conjunct) is not None
    return False


def _rebuilt(join: Join, left: Plan, right: Plan, conjuncts: Conjuncts) -> Join:
    if (left, right, tuple(conjuncts)) == (join.left, join.right, join.conjuncts):
        return join
    return Join(join.kind, left, right, tuple(conjuncts), join.mark, join.test)

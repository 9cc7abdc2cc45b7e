"""Joining two parts of a FROM clause."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from oncedb import functions
from oncedb.datatypes.types import BIGINT
from oncedb.errors import BindError, ParseError
from oncedb.functions.text.collations import pass_on
from oncedb.plan.expressions import Expr, SortKey, new_column, operands
from oncedb.plan.nodes import Compute, Join, JoinKind, Plan, Unnest
from oncedb.sql.building import is_one_row, outer_columns
from oncedb.sql.context import Clause, Environment, Subqueries
from oncedb.sql.expressions.scalars import bind_condition, bind_constant
from oncedb.sql.expressions.subqueries import filtered, split_conjuncts
from oncedb.sql.queries.ordered_joins import asof_join, nearest_join, positional_join
from oncedb.sql.scope import Binding, Scope
from oncedb.sql.syntax import did_you_mean, identifier, only, pointing_at, span_of, unsupported

_KINDS = {
    **{("", kind): JoinKind.INNER for kind in ("", "INNER", "CROSS")},
    **{(side, kind): JoinKind.LEFT for side in ("LEFT", "RIGHT") for kind in ("", "OUTER")},
    **{("FULL", kind): JoinKind.FULL for kind in ("", "OUTER")},
    **{(side, kind): JoinKind[kind] for side in ("", "LEFT") for kind in ("SEMI", "ANTI")},
}
_RANKED = ("", ""), ("", "INNER"), ("", "CROSS"), ("LEFT", ""), ("LEFT", "OUTER")


def cross_join(left: Scope, right: Scope) -> Scope:
    plan: Plan = Join(JoinKind.INNER, left.plan, right.plan)
    if isinstance(right.plan, Unnest) and is_one_row(right.plan.input):
        plan = replace(right.plan, input=left.plan)  # which spares a dependent join
    return Scope(plan, left.star + right.star, left.qualified + right.qualified)


def bind_join(node: exp.Expr, left: Scope, right: Scope, environment: Environment) -> Scope:
    only(node, "this", "side", "kind", "method", "on", "using", "pivots", "nearest")
    method, side, word = node.text("method"), node.text("side"), node.text("kind")
    if nearest := node.args.get("nearest"):
        if method or (side, word) not in _RANKED or node.args.get("on") or node.args.get("using"):
            raise ParseError("a NEAREST join is INNER or LEFT, and has no condition", span=span_of(node))
        return _nearest(nearest, left, right, bool(side), environment)
    kind = _KINDS.get((side, word))
    if kind is None or method not in ("", "NATURAL", "ASOF", "POSITIONAL"):
        raise unsupported(node, " ".join(filter(None, (method, side, word, "JOIN"))))
    apart = method if method in ("ASOF", "POSITIONAL") else side if side in ("RIGHT", "FULL") else ""
    if apart and outer_columns(right.plan) & left.plan.columns:
        raise BindError(f"the right side of this {apart} JOIN cannot read its left side", span=span_of(node))
    if method == "POSITIONAL":
        if side or word or node.args.get("on") or node.args.get("using"):
            raise ParseError("a POSITIONAL JOIN has no other kind, and no condition", span=span_of(node))
        return replace(cross_join(left, right), plan=positional_join(left.plan, right.plan))

    clause = Clause("a join condition", environment, cross_join(left, right))
    with pointing_at(node):
        pairs = _common_columns(node, left, right)
        conjuncts: Sequence[Expr] = [
            environment.context.call(
                ">=" if method == "ASOF" and k == len(pairs) else "=", a.column, b.column
            )
            for k, (a, b) in enumerate(pairs, 1)
        ]
    if on := node.args.get("on"):
        conjuncts = operands("and", bind_condition(on, clause))
    if method == "ASOF":
        if clause.subqueries.joins:
            raise unsupported(node, "a subquery in the condition of an ASOF JOIN")
        with pointing_at(node):
            return _asof(left, right, conjuncts, pairs, kind, side)
    first, second = (right, left) if side == "RIGHT" else (left, right)
    plan = _join(node, kind, first.plan, second.plan, conjuncts, clause.subqueries)
    if not kind.keeps_right_columns:
        return replace(left, plan=plan)
    scope = replace(clause.scope, plan=plan)
    if pairs and environment.context.mysql:  # `*` has the common columns first
        lefts = {pair[side == "RIGHT"]: pair[0] for pair in pairs}
        common = [lefts[binding] for binding in first.star if binding in lefts]
        scope = replace(scope, star=tuple(dict.fromkeys((*common, *first.star, *second.star))))
    return _merge(scope, pairs, side)


def _nearest(node: exp.Expr, left: Scope, right: Scope, keeps_left: bool, environment: Environment) -> Scope:
    clause = Clause("the ranking of a NEAREST join", environment, cross_join(left, right))
    count = bind_constant(node.args["count"], clause.name, environment, BIGINT).value
    if not isinstance(count, int) or count < 1:
        raise BindError("a NEAREST join needs a number of rows from 1 up", span=span_of(node))
    key = SortKey(clause.bind(node.this), descending=bool(node.args.get("similarity")))
    if clause.subqueries.joins or functions.is_volatile(key.expr):
        raise unsupported(node, f"a subquery or a volatile function in {clause.name}")
    return replace(clause.scope, plan=nearest_join(left.plan, right.plan, key, count, keeps_left))


def _asof(
    left: Scope,
    right: Scope,
    conjuncts: Sequence[Expr],
    pairs: Sequence[tuple[Binding, Binding]],
    kind: JoinKind,
    side: str,
) -> Scope:
    kind = JoinKind.INNER if side == "RIGHT" else kind
    plan, columns = asof_join(left, right, conjuncts, kind, keeps_right=side in ("RIGHT", "FULL"))

    def moved(binding: Binding) -> Binding:
        return binding._replace(column=columns[binding.column])

    seen = cross_join(left, right) if kind.keeps_right_columns else left
    scope = Scope(plan, tuple(map(moved, seen.star)), tuple(map(moved, seen.qualified)))
    return _merge(scope, [(moved(a), moved(b)) for a, b in pairs if kind.keeps_right_columns], side)


def _common_columns(node: exp.Expr, left: Scope, right: Scope) -> list[tuple[Binding, Binding]]:
    """The columns that USING or NATURAL pairs up."""
    names = [identifier(name) for name in node.args.get("using") or ()]
    if node.text("method") == "NATURAL":
        theirs = {binding.name.lower() for binding in right.star}
        names = [binding.name for binding in left.star if binding.name.lower() in theirs]
        if not names:
            raise BindError("the two sides of the NATURAL JOIN have no column name in common")

    def find(name: str, scope: Scope, side: str) -> Binding:
        if binding := scope.find(name):
            return binding
        hint = did_you_mean(name, (binding.name for binding in scope.star))
        raise BindError(f'column "{name}" in USING does not exist on the {side} of the join', hint=hint)

    return list(dict.fromkeys((find(name, left, "left"), find(name, right, "right")) for name in names))


def _join(
    node: exp.Expr, kind: JoinKind, left: Plan, right: Plan, conjuncts: Sequence[Expr], subqueries: Subqueries
) -> Plan:
    if kind is JoinKind.INNER:
        early, late = split_conjuncts(conjuncts, subqueries)
        return filtered(Join(kind, left, right, early), late, subqueries)
    # A subquery goes to the side that it reads. One that reads both makes the right side dependent.
    for column in subqueries.joins:
        read = subqueries.reads([column])
        if not read & right.columns:
            left = subqueries.attach(left, [column])
        elif kind is JoinKind.FULL and read & left.columns:
            raise unsupported(node, "a subquery that reads both sides of a FULL JOIN")
        else:
            right = replace(subqueries.joins[column], left=right)
    return Join(kind, left, right, tuple(conjuncts))


def _merge(scope: Scope, pairs: Sequence[tuple[Binding, Binding]], side: str) -> Scope:
    """Each pair becomes one column, in the left one's place: that of the side whose rows are all kept."""
    if not pairs:
        return scope
    merged = {}
    definitions = []
    for left, right in pairs:
        column = right.column if side == "RIGHT" else left.column
        if side == "FULL":
            either = functions.call("coalesce", [left.column, right.column])
            column = pass_on(new_column(left.name, either.type), [either])
            definitions.append((column, either))
        merged[left] = left._replace(column=column)
    dropped = {right for _, right in pairs}
    star = tuple(merged.get(binding, binding) for binding in scope.star if binding not in dropped)
    return Scope(
        Compute(scope.plan, tuple(definitions)) if definitions else scope.plan, star, scope.qualified
    )

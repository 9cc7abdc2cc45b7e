"""Binary operators. Matching two vectors is a join on the matched labels and the step."""

from __future__ import annotations

from dataclasses import replace

from oncedb.functions.promql.labels import NAME
from oncedb.plan.expressions import Column, Expr, new_column
from oncedb.plan.nodes import Join, JoinKind, Plan, Shared, UnionAll
from oncedb.promql.expressions import double, op, sql
from oncedb.promql.syntax import Binary, Grouping
from oncedb.promql.values import Groups, Known, Scalar, Vector, combined

_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
_MANY_TO_MANY = (
    "many-to-many matching not allowed: found duplicate series for the match group {} on the %s-hand side"
)
_MANY_TO_ONE = (
    "multiple matches for labels {}: many-to-one matching must be explicit (group_left/group_right)"
)
_SAME_RESULT = "multiple matches for labels {}: grouping labels must ensure unique matches"


def binary(node: Binary, left: Scalar | Vector, right: Scalar | Vector) -> Scalar | Vector:
    if isinstance(left, Scalar):
        if isinstance(right, Scalar):
            return combined(arithmetic(node, left.value, right.value), (left, right))
        vector, (value,) = right.reading(left)
        return _with_scalar(node, vector, value, vector.value)
    if isinstance(right, Scalar):
        vector, (value,) = left.reading(right)
        return _with_scalar(node, vector, vector.value, value)
    if node.operator == "or":
        return _union(left, right, node.matching)
    if node.operator in ("and", "unless"):
        kind = JoinKind.SEMI if node.operator == "and" else JoinKind.ANTI
        return replace(left, plan=_joined(kind, left.grouped(node.matching), right.grouped(node.matching)))
    return _matched(node, left, right)


def filters(node: Binary) -> bool:
    return node.operator in _COMPARISONS and not node.as_bool


def arithmetic(node: Binary, left: Expr, right: Expr) -> Expr:
    """A comparison gives 1 or 0."""
    result = op(node.operator, left, right)
    return double(result) if node.operator in _COMPARISONS else result


def _with_scalar(node: Binary, vector: Vector, left: Expr, right: Expr) -> Vector:
    if filters(node):
        return vector.where(op(node.operator, left, right))
    return vector.with_value(arithmetic(node, left, right)).nameless()


def _joined(kind: JoinKind, left: Vector, right: Vector) -> Plan:
    """Pairs the rows that have the same labels and step."""
    left, ours = left.define("labels", left.labels)
    right, theirs = right.define("labels", right.labels)
    return Join(kind, left.plan, right.plan, (sql("=", ours, theirs), sql("=", left.step, right.step)))


def _matched(node: Binary, left: Vector, right: Vector) -> Vector:
    many, one = (right, left) if node.many == "right" else (left, right)
    partner, value, labels, count = one.grouped(node.matching), one.value, one.labels, None
    if not one.known.tells_apart(node.matching):
        groups = Groups(partner)
        value, labels, count = (
            groups.any(value),
            groups.any(labels) if node.copied else labels,
            groups.count(),
        )
        partner = groups.vector(value)
    pairs = replace(many, plan=_joined(JoinKind.INNER, many.grouped(node.matching), partner), order=())
    if count:
        message = _MANY_TO_MANY % ("left" if node.many == "right" else "right")
        pairs = pairs.where(op("check", sql("=", count, 1), message, partner.labels))
    a, b = (value, many.value) if node.many == "right" else (many.value, value)
    result = _relabelled(node, pairs, labels)
    if not _stays_distinct(node, many.known):
        groups = Groups(result if node.many else pairs.grouped(node.matching))
        own = groups.any(result.labels) if filters(node) and not node.many else groups.labels
        a, b, count = groups.any(a), groups.any(b), groups.count()
        check = op("check", sql("=", count, 1), _SAME_RESULT if node.many else _MANY_TO_ONE, groups.labels)
        result = replace(groups.vector(a).where(check), labels=own, known=result.known)
        if not node.many and not filters(node):  # `on (__name__)` has left the name in
            signed = replace(result, known=many.grouped(node.matching).known)
            return signed.with_value(arithmetic(node, a, b)).nameless()
    if filters(node):
        return result.where(op(node.operator, a, b)).with_value(a)
    return result.with_value(arithmetic(node, a, b))


def _relabelled(node: Binary, pairs: Vector, partner_labels: Expr) -> Vector:
    if not node.many:
        pairs = (pairs.keeping if node.matching.keeps else pairs.dropping)(node.matching.labels)
    if not filters(node):
        pairs = pairs.dropping(frozenset({NAME}))
    for name in node.copied:
        pairs = pairs.setting(name, op("label", partner_labels, name))
    return pairs


def _stays_distinct(node: Binary, many: Known) -> bool:
    """Whether no two series of the many side can give results that clash."""
    names_help = not filters(node) and many.may_have(NAME) and not many.one_name
    if node.many:
        return not names_help and not any(map(many.may_have, node.copied))
    return not names_help and many.tells_apart(node.matching)


def _union(left: Vector, right: Vector, matching: Grouping) -> Vector:
    left, columns = settled(left)

    def reading() -> tuple[Vector, tuple[Column, ...]]:
        labels, step, value = own = tuple(new_column(column.label, column.type) for column in columns)
        shared = Shared(left.plan, tuple(zip(own, columns, strict=True)), "left of or")
        return Vector(shared, labels, step, value, left.known), own

    first, first_columns = reading()
    unmatched = _joined(JoinKind.ANTI, right.grouped(matching), reading()[0].grouped(matching))
    rest, rest_columns = settled(replace(right, plan=unmatched))
    labels, step, value = outputs = tuple(new_column(column.label, column.type) for column in columns)
    plan = UnionAll((first.plan, rest.plan), (first_columns, rest_columns), outputs)
    ours, theirs = left.known.within, right.known.within
    within = None if ours is None or theirs is None else ours | theirs
    lacks = left.known.lacks | right.known.lacks
    lacks = frozenset(name for name in lacks if not (left.known.may_have(name) or right.known.may_have(name)))
    return Vector(plan, labels, step, value, Known(within, lacks))


def settled(vector: Vector) -> tuple[Vector, tuple[Column, ...]]:
    """With columns for its labels, step and value."""
    vector, labels = vector.define("labels", vector.labels)
    vector, value = vector.define("value", vector.value)
    return vector, (labels, vector.step, value)

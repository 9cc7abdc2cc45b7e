"""Operators between aggregations of one grouping, such as `sum by (a) (x) / sum by (a) (y)`, need no join.

Their series match just where their groups are the same. So the operands' rows are put end to end and grouped
once, with an aggregate for each operand. It is NULL in a group where that operand has no series.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from oncedb.datatypes.types import DOUBLE, INTEGER
from oncedb.functions.promql.labels import NAME
from oncedb.plan.expressions import Call, Column, Expr, Literal, Parameter, new_column
from oncedb.plan.nodes import UnionAll
from oncedb.promql.aggregations import PLAIN
from oncedb.promql.expressions import cases, expr, op, sql
from oncedb.promql.operators import arithmetic, filters, settled
from oncedb.promql.syntax import Aggregation, Binary, Function, Grouping, Node
from oncedb.promql.values import Groups, Scalar, Vector

_MOST_OPERANDS = 16  # each row is tested against them all
_STEPS_FOR_A_JOIN = 64  # over more, copying the operands' rows costs more than a join of their groups
_NULL_IF_EMPTY = ("sum", "min", "max")
_ABSENT = Literal(None, DOUBLE)


def most_aligned_steps(node: Binary) -> int:
    """0 unless `node` is a tree of such operators, whose other leaves are constants."""
    parts = list(_parts(node, _MOST_OPERANDS))
    operands = [part for part in parts if isinstance(part, Aggregation | Function)]
    groupings = {part.grouping for part in operands if isinstance(part, Aggregation)}
    if len(groupings) != 1 or not 2 <= len(operands) <= _MOST_OPERANDS:
        return 0
    [grouping] = groupings
    if not all(_fits(part, grouping) for part in parts) or (grouping.keeps and NAME in grouping.labels):
        return 0
    return _STEPS_FOR_A_JOIN * (len(operands) - 1)


def aligned(node: Binary, steps: int, lower: Callable[[Node], Scalar | Vector]) -> Vector | None:
    """None if it needs joins, or they are quicker."""
    if steps > most_aligned_steps(node):
        return None
    operands = [part for part in _parts(node, _MOST_OPERANDS) if isinstance(part, Aggregation | Function)]
    grouping = next(part.grouping for part in operands if isinstance(part, Aggregation))
    vectors = [lower(part.operand if isinstance(part, Aggregation) else part) for part in operands]
    rows, tag = _end_to_end([vector for vector in vectors if isinstance(vector, Vector)])
    groups, numbers = Groups(rows.grouped(grouping)), iter(range(len(operands)))

    def value(part: Node) -> Expr:
        if _is_constant(part):
            return lower(part).value
        if isinstance(part, Binary):
            return _combined(part, value(part.left), value(part.right))
        own = groups.only(sql("=", tag, Literal(next(numbers), INTEGER)))
        operator = part.operator if isinstance(part, Aggregation) else "min"
        result = expr(PLAIN[operator](own, rows.value))
        return result if operator in _NULL_IF_EMPTY else _where(sql(">", own.count(), 0), result)

    vector = groups.vector(value(node))
    return vector.where(sql("is_not_null", vector.value))


def _parts(node: Node, depth: int) -> Iterator[Node | None]:
    """The operators and their leaves, from left to right. None stands for what lies too deep."""
    yield node if depth else None
    if isinstance(node, Binary) and depth:
        yield from _parts(node.left, depth - 1)
        yield from _parts(node.right, depth - 1)


def _is_constant(node: Node) -> bool:
    return all(isinstance(part, Binary | float | Parameter) for part in _parts(node, _MOST_OPERANDS))


def _fits(part: Node | None, grouping: Grouping) -> bool:
    match part:
        case float() | Parameter():
            return True
        case Function("vector", (operand,)):
            return _is_constant(operand)
        case Aggregation():
            return part.operator in PLAIN
        case Binary():  # a filter uses its operands twice, so nested ones would double the plan each time
            sides = (part.left, part.right) if filters(part) else ()
            is_flat = all(_is_constant(side) or not isinstance(side, Binary) for side in sides)
            return is_flat and not part.many and _compares_all(part.matching, grouping)
    return False


def _compares_all(matching: Grouping, grouping: Grouping) -> bool:
    """Whether it leaves out none of the labels that a group may have."""
    if matching.keeps:
        return grouping.keeps and grouping.labels <= matching.labels
    return (
        matching.labels.isdisjoint(grouping.labels) if grouping.keeps else matching.labels <= grouping.labels
    )


def _end_to_end(vectors: Sequence[Vector]) -> tuple[Vector, Column]:
    """With a column that has the position of each row's vector."""
    plans, sources = [], []
    for number, vector in enumerate(vectors):
        vector, columns = settled(replace(vector, labels=_with_name(vector.labels)))
        vector, tag = vector.define("operand", Literal(number, INTEGER))
        plans.append(vector.plan)
        sources.append((*columns, tag))
    labels, step, value, tag = outputs = tuple(new_column(each.label, each.type) for each in sources[0])
    return Vector(UnionAll(tuple(plans), tuple(sources), outputs), labels, step, value), tag


def _with_name(labels: Expr) -> Expr:
    """The grouping drops the metric's name, so an operand need not."""
    if isinstance(labels, Call) and labels == op("without_labels", labels.args[0], NAME):
        return labels.args[0]
    return labels


def _combined(node: Binary, left: Expr, right: Expr) -> Expr:
    match node.operator:
        case "or":
            return sql("coalesce", left, right)
        case "and" | "unless":
            return _where(sql("is_not_null" if node.operator == "and" else "is_null", right), left)
    if filters(node):
        return _where(op(node.operator, left, right), right if _is_constant(node.left) else left)
    return arithmetic(node, left, right)


def _where(condition: Expr, value: Expr) -> Expr:
    return cases((condition, value), otherwise=_ABSENT)

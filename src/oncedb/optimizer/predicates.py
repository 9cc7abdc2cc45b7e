"""What an expression says by itself, whichever plan it stands in."""

from __future__ import annotations

from collections.abc import Iterable, Set

from oncedb.functions import can_raise, is_strict, is_volatile
from oncedb.plan.expressions import Call, Column, Expr, Literal, Parameter
from oncedb.plan.patterns import case_results, is_call, unwidened


def is_safe(expr: Expr) -> bool:
    """Whether `expr` may be evaluated on more rows, or more often, than the query asks for."""
    return not isinstance(expr, Call) or not (can_raise(expr) or is_volatile(expr))


def is_null_without(expr: Expr, columns: Set[Column]) -> bool:
    """Whether `expr` is certain to be NULL when all of `columns` are."""
    match expr:
        case Column():
            return expr in columns
        case Literal():
            return expr.is_null
        case Parameter():
            return False
        case Call("and" | "or" | "coalesce", args):
            return all(is_null_without(arg, columns) for arg in args)
        case Call("case"):
            return all(is_null_without(result, columns) for result in case_results(expr))
        case Call("in", args):
            return is_null_without(args[0], columns)
    return is_strict(expr) and any(is_null_without(arg, columns) for arg in expr.args)


def rejects_nulls(condition: Expr, columns: Set[Column]) -> bool:
    """Whether `condition` cannot be TRUE when all of `columns` are NULL."""
    if condition.columns.isdisjoint(columns):
        return False
    match condition:
        case Call("and", args):
            return any(rejects_nulls(arg, columns) for arg in args)
        case Call("or", args):
            return all(rejects_nulls(arg, columns) for arg in args)
        case Call("is_not_null", (operand,)):
            return is_null_without(operand, columns)
    return is_null_without(condition, columns)


def equated_columns(conjuncts: Iterable[Expr]) -> list[frozenset[Column]]:
    """The pairs of columns that `conjuncts` say are equal."""
    return [
        conjunct.columns
        for conjunct in conjuncts
        if is_call(conjunct, "=")
        and isinstance(conjunct.args[0], Column)
        and isinstance(conjunct.args[1], Column)
    ]


def merge_classes(classes: Iterable[frozenset[Column]]) -> tuple[frozenset[Column], ...]:
    """`classes`, with those that overlap made one and those of fewer than two members left out."""
    merged: list[frozenset[Column]] = []
    for members in classes:
        if len(members) > 1:
            overlapping = [other for other in merged if not other.isdisjoint(members)]
            if overlapping:
                merged = [other for other in merged if other.isdisjoint(members)]
            merged.append(members.union(*overlapping))
    return tuple(merged)


def without_widening(expr: Expr) -> Expr:
    """The operand of a cast from one integer type to another that holds all its values; else `expr`."""
    between_integers = is_call(expr, "cast") and expr.type.is_integer and expr.args[0].type.is_integer
    return unwidened(expr) if between_integers and unwidened(expr).type.is_integer else expr

"""Functions that take a lambda. The executor evaluates them; here they are typed.

A call's operands are a list, the number of its first variable, and then expressions. Those read the element,
its position and the result so far as calls of `VARIABLE`, with that number and the next two.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from oncedb.datatypes.types import BIGINT, BOOLEAN, INTEGER, NULL, SqlType, list_of
from oncedb.errors import BindError
from oncedb.functions import resolution
from oncedb.functions.casts import cast
from oncedb.functions.registry import VARIABLE, VARIABLES, declare, rewritten
from oncedb.functions.text.collations import pass_on
from oncedb.functions.traits import Traits
from oncedb.plan.expressions import FALSE, TRUE, Call, Column, Expr, Literal, new_column, substitute

Lambda = Callable[[Sequence[Column]], Expr]  # binds a body, given what its parameters stand for

TRANSFORM, REDUCE = "lambda.transform", "lambda.reduce"
TRANSFORMING = "list_transform list_apply array_transform array_apply apply"
FILTERING = "list_filter array_filter filter"
REDUCING = "list_reduce array_reduce reduce"

declare(VARIABLE, "INTEGER -> ?", strict=False, traits=Traits(total=True, lazy=True))
declare(TRANSFORM, "ANY... -> ?", strict=False, traits=Traits(lazy=True, binds=True))
declare(REDUCE, "ANY... -> ?", strict=False, can_raise=True, traits=Traits(lazy=True, binds=True))


def _without_lambda(call: Call) -> Expr:
    raise BindError(f"{call.name} takes a list and a lambda", hint="Write one as in lambda x: x + 1.")


for _names, _about in (
    (
        TRANSFORMING,
        "`lambda x: ...` of each element, or `lambda x, position: ...`. Also `[... for x in list]`.",
    ),
    (FILTERING, "The elements for which a lambda is TRUE. Also `[x for x in list if ...]`."),
    (REDUCING, "The elements, folded by `lambda total, x: ...`. A third argument is the first total."),
):
    rewritten(_names, "LIST, ANY... -> ?", about=_about)(_without_lambda)


def transform(lists: Expr, body: Lambda | None, condition: Lambda | None, depth: int) -> Expr:
    """Of the elements that meet the condition. `depth` is how many lambdas it lies within."""
    if lists.type == NULL:
        return Literal(None, NULL)
    variables = _element_and_position(lists)
    value = body(variables) if body else variables[0]
    test = cast(condition(variables), BOOLEAN) if condition else TRUE
    return pass_on(_call(TRANSFORM, lists, depth, variables, (test, value), list_of(value.type)), [value])


def reduce(lists: Expr, step: Lambda, initial: Expr | None, depth: int) -> Expr:
    """The total takes a type that holds both its first value and what `step` makes of that."""
    if lists.type == NULL:
        return Literal(None, NULL)
    variables = _element_and_position(lists)
    start = initial or variables[0]
    value = step((total := pass_on(new_column("total", start.type), [start]), *variables))
    start, widened = resolution.unify((start, value))
    if start.type != total.type:
        widened = cast(step((total := new_column("total", start.type), *variables)), start.type)
    operands = TRUE if initial else FALSE, start, widened
    return _call(REDUCE, lists, depth, (*variables, total), operands, start.type)


def _element_and_position(lists: Expr) -> tuple[Column, Column]:
    if not lists.type.is_list:
        raise BindError(f"a lambda is applied to the elements of a list, not to {lists.type}")
    return pass_on(new_column("element", lists.type.element), [lists]), new_column("position", BIGINT)


def _call(
    name: str, lists: Expr, depth: int, variables: Sequence[Column], operands: Sequence[Expr], type: SqlType
) -> Expr:
    first = depth * VARIABLES
    calls = {each: variable(number, each.type) for number, each in enumerate(variables, first)}
    return Call(name, (lists, Literal(first, INTEGER), *(substitute(each, calls) for each in operands)), type)


def variable(number: int, type: SqlType) -> Call:
    return Call(VARIABLE, (Literal(number, INTEGER),), type)

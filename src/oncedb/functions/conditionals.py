"""Logic and choices. The executor evaluates `and`, `or`, `case` and `coalesce`; here they are typed."""

from __future__ import annotations

from dataclasses import replace

from oncedb.codegen import Bool, Code
from oncedb.datatypes.types import BOOLEAN, NULL, VARCHAR, Kind
from oncedb.errors import BindError, ConstraintError, InvalidInputError
from oncedb.functions import resolution
from oncedb.functions.batches import by_row
from oncedb.functions.casts import coerce
from oncedb.functions.comparisons import bind_to_common_type
from oncedb.functions.registry import declare, generated, rewritten
from oncedb.functions.traits import LOGIC, Traits
from oncedb.plan.expressions import Call, CastLiteral, Expr, Literal, all_of, any_of, predicate

_CONNECTIVE = replace(LOGIC, lazy=True)
_CHOICE = Traits(total=True, lazy=True)


def _condition(expr: Expr) -> Expr:
    if not (expr.type.is_numeric or expr.type.kind in (Kind.BOOLEAN, Kind.NULL, Kind.VARCHAR)):
        raise BindError(f"a condition must be BOOLEAN, not {expr.type}")
    return coerce(expr, BOOLEAN)


@rewritten(
    "and",
    "ANY... -> BOOLEAN",
    strict=False,
    traits=_CONNECTIVE,
    about="FALSE if any is, else NULL if any is, else TRUE.",
)
def _and(call: Call) -> Expr:
    return all_of(map(_condition, call.args))


@rewritten(
    "or",
    "ANY... -> BOOLEAN",
    strict=False,
    traits=_CONNECTIVE,
    about="TRUE if any is, else NULL if any is, else FALSE.",
)
def _or(call: Call) -> Expr:
    return any_of(map(_condition, call.args))


@generated(
    "not",
    "ANY -> BOOLEAN",
    bind=lambda call: predicate("not", _condition(call.args[0])),
    traits=LOGIC,
    about="Negation.",
)
def _not(code: Code, call: Call, x: Bool) -> Bool:
    return ~x


@rewritten(
    "case",
    "ANY, ANY... -> ?",
    strict=False,
    traits=_CHOICE,
    about="The result after the first true condition.",
)
@rewritten("if", "ANY, ANY, ANY -> ?", about="The second argument if the first is true, else the third.")
def _case(call: Call) -> Expr:
    args = call.args if len(call.args) % 2 else (*call.args, Literal(None, NULL))
    otherwise, *results = resolution.unify([args[-1], *args[1::2]])
    branches = zip(map(_condition, args[:-1:2]), results, strict=True)
    return Call("case", (*(expr for branch in branches for expr in branch), otherwise), otherwise.type)


@rewritten(
    "coalesce", "ANY... -> ?", strict=False, traits=_CHOICE, about="The first argument that is not NULL."
)
@rewritten("ifnull", "ANY, ANY -> ?", about="The first argument, or the second if that is NULL.")
def _coalesce(call: Call) -> Expr:
    return bind_to_common_type(Call("coalesce", call.args, call.type)) if call.args[1:] else call.args[0]


@rewritten("nullif", "ANY, ANY -> ?", about="NULL if the arguments are equal, else the first.")
def _nullif(call: Call) -> Expr:
    value = call.args[0]
    return Call("case", (resolution.call("=", call.args), Literal(None, value.type), value), value.type)


@rewritten("typeof", "ANY -> VARCHAR", about="The name of the argument's type.")
def _typeof(call: Call) -> Expr:
    type = call.args[0].type
    return CastLiteral('"NULL"' if type.kind is Kind.NULL else str(type), VARCHAR)


declare(
    "pg_typeof",
    "ANY -> VARCHAR",
    bind=lambda call: resolution.call("lower", [_typeof(call)]),
    about="typeof, in lower case.",
)


@rewritten("cast_to_type", "ANY, ANY -> ?", about="The first argument, cast to the type of the second.")
def _cast_to_type(call: Call) -> Expr:
    return coerce(call.args[0], call.args[1].type)


@rewritten("constant_or_null", "ANY, ANY... -> ?", about="The first argument, or NULL if any other is NULL.")
def _constant_or_null(call: Call) -> Expr:
    value, *others = call.args
    if value.columns:
        raise BindError("the first argument of constant_or_null must be a constant")
    return resolution.call(
        "if", (all_of(predicate("is_not_null", other) for other in others), value, Literal(None, NULL))
    )


@by_row("error", "VARCHAR -> ?", can_raise=True, volatile=True, about="Ends the query with this message.")
def _error(message: str) -> None:
    raise InvalidInputError(message)


@by_row("constraint.failed", "VARCHAR -> BOOLEAN", strict=False, can_raise=True, volatile=True)
def _constraint_failed(message: str | None) -> None:
    """For CHECK and MERGE. No SQL can spell its name."""
    raise ConstraintError(message or "a constraint failed")


@by_row(
    "assert_true",
    "BOOLEAN -> ?",
    "BOOLEAN, VARCHAR -> ?",
    strict=False,
    can_raise=True,
    volatile=True,
    about="NULL if the condition is true; else ends the query, with a message.",
)
def _assert_true(condition: bool | None, message: str | None = None) -> None:
    if not condition:
        raise InvalidInputError(f"assertion failed: {message}" if message else "assertion failed")

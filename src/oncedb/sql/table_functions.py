"""Functions in FROM. Their arguments are constants."""

from __future__ import annotations

from sqlglot import exp

from oncedb.errors import BindError
from oncedb.plan.datum import to_python
from oncedb.plan.expressions import new_column
from oncedb.plan.nodes import Series
from oncedb.plan.tables import TableRef
from oncedb.plan.types import BIGINT
from oncedb.sql.context import Environment
from oncedb.sql.scalars import bind_constant
from oncedb.sql.syntax import bare_name, span_of, unsupported

SERIES_FUNCTIONS = "range", "generate_series"


def bind_series(call: exp.Anonymous, environment: Environment) -> Series:
    """`generate_series` includes its end; `range` does not."""
    name = call.name.lower()
    if not 1 <= len(call.expressions) <= 3:
        raise BindError(f"{name} takes an end; a start and an end; or a start, an end and a step")
    output = new_column(name, BIGINT)
    numbers = []
    for node in call.expressions:
        argument = bind_constant(node, f"the arguments of {name}", environment)
        if argument.value is None:
            return Series(output, 0, 1, 0)
        if not argument.type.is_integer or not isinstance(argument.value, int):
            raise unsupported(node, f"{name} over {argument.type}")
        if not BIGINT.bounds[0] <= argument.value <= BIGINT.bounds[1]:
            raise BindError(f"the arguments of {name} must fit in a BIGINT", span=span_of(node))
        numbers.append(argument.value)
    start, end, step = (0, *numbers, 1) if len(numbers) == 1 else (*numbers, 1)[:3]
    if step == 0:
        raise BindError(f"the step of {name} cannot be 0")
    if name == "generate_series":
        end += 1 if step > 0 else -1
    return Series(output, start, step, max(0, -((start - end) // step)))


def bind_source(call: exp.Anonymous, environment: Environment) -> TableRef:
    """Any other function is one of the connection's: `read_csv('a.csv', header = true)`."""
    place = f"the arguments of {call.name}"
    args = []
    options: dict[str, object] = {}
    for node in call.expressions:
        if isinstance(node, exp.PropertyEQ | exp.Kwarg) or (
            isinstance(node, exp.EQ) and bare_name(node.this)
        ):
            option = node.this.name.lower()
            if option in options:
                raise BindError(f'option "{option}" is given twice', span=span_of(node))
            options[option] = python_value(node.expression, place, environment)
        else:
            args.append(python_value(node, place, environment))
    return environment.context.names.function(call.name.lower(), args, options)


def python_value(node: exp.Expr, place: str, environment: Environment) -> object:
    """A constant, or a list or struct of them. A bare word is a string."""
    if isinstance(node, exp.Array):
        return [python_value(item, place, environment) for item in node.expressions]
    if isinstance(node, exp.Struct) and all(isinstance(item, exp.PropertyEQ) for item in node.expressions):
        return {
            item.this.name: python_value(item.expression, place, environment) for item in node.expressions
        }
    if isinstance(node, exp.Var) or bare_name(node) is not None:
        return node.name
    constant = bind_constant(node, place, environment)
    return to_python(constant.value, constant.type)

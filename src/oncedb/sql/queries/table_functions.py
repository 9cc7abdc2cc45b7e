"""Functions in FROM. Those that give numbers or elements may read columns; the others take constants."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from oncedb import functions
from oncedb.columns.datum import show, to_python
from oncedb.columns.tables import TableRef
from oncedb.datatypes.type_names import parse_type
from oncedb.datatypes.types import BIGINT, NULL, VARCHAR, Datum
from oncedb.errors import BindError
from oncedb.functions.dates.connection_zone import ZONE
from oncedb.plan.expressions import Literal, new_column
from oncedb.plan.nodes import Query, Series, Unnest
from oncedb.sql.building import one_row, project
from oncedb.sql.context import Clause, Environment, Unnests
from oncedb.sql.expressions.scalars import bind_constant
from oncedb.sql.expressions.unnesting import struct_fields, unnested, with_unnests
from oncedb.sql.expressions.windows import numbered
from oncedb.sql.syntax import bare_name, span_of

GENERATORS = "range", "generate_series", "unnest", "repeat", "json_each", "json_tree"
_CSV_TYPES = "columns", "types", "dtypes", "column_types"  # options


def bind_generator(call: exp.Anonymous, environment: Environment) -> Query:
    """One of `GENERATORS`. `generate_series` includes its end; `range` does not."""
    name = call.name.lower()
    unnests = Unnests()
    clause = Clause(
        f"the arguments of {name}", environment, constant=name in ("range", "generate_series", "repeat")
    )
    if name == "unnest":
        columns = unnested(call.expressions, replace(clause, unnests=unnests))
        if not unnests.columns:
            raise BindError("UNNEST in FROM takes a LIST")
    elif name in ("json_each", "json_tree"):
        if not 1 <= len(call.expressions) <= 2:
            raise BindError(f"{name} takes JSON, and may take a path")
        document, path, *_ = *map(clause.bind, call.expressions), Literal("$", VARCHAR)
        columns = list(struct_fields(unnests.define(functions.call(f"table.{name}", [document, path]), 0)))
    elif name == "repeat":
        if len(call.expressions) != 2:
            raise BindError("repeat takes a value and a number of rows")
        value = bind_constant(call.expressions[0], clause.name, environment)
        count = bind_constant(call.expressions[1], clause.name, environment, BIGINT).value
        if not isinstance(count, int) or count < 0:
            raise BindError("repeat needs a number of rows from 0 up")
        return project(_series(name, [count]), [value], [show(value.value, value.type)])
    else:
        if not 1 <= len(call.expressions) <= 3:
            raise BindError(f"{name} takes an end; a start and an end; or a start, an end and a step")
        args = [clause.bind(node) for node in call.expressions]
        if all(not arg.columns and (arg.type.is_integer or arg.type == NULL) for arg in args):
            series = _series(name, [clause.context.value(arg) for arg in args])
            return Query(series, (series.output,), (name,))
        columns = [(None, unnests.define(clause.context.call(name, *args), 0))]
    plan = with_unnests(one_row(), unnests.columns.values(), unnests, clause.subqueries, lambda expr: expr)
    return project(plan, [expr for _, expr in columns], [label or name for label, _ in columns])


def with_ordinality(query: Query) -> Query:
    """One more column, which counts the rows from 1."""
    plan = query.plan
    if isinstance(plan, Unnest) and not isinstance(plan.input, Unnest):
        number, one = new_column("ordinality", BIGINT), Literal(1, BIGINT)
        positions = functions.call("generate_series", [one, functions.call("len", [plan.lists[0][1]])])
        plan = replace(plan, lists=(*plan.lists, (number, positions)))
    else:
        plan, number = numbered(plan)
    return Query(plan, (*query.outputs, number), (*query.names, "ordinality"))


def _series(name: str, values: Sequence[Datum]) -> Series:
    output = new_column(name, BIGINT)
    numbers = [value for value in values if isinstance(value, int)]
    if len(numbers) < len(values):
        return Series(output, 0, 1, 0)
    if not all(BIGINT.bounds[0] <= number <= BIGINT.bounds[1] for number in numbers):
        raise BindError(f"the arguments of {name} must fit in a BIGINT")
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
    name = call.name.lower()
    for option in options.keys() & {"hive_types", *(_CSV_TYPES if name.startswith("read_csv") else ())}:
        options[option] = _in_zone(options[option])
    return environment.context.names.function(name, args, options)


def _in_zone(types: object) -> object:
    """Text that is read as TIMESTAMPTZ is in the connection's zone, unless it has an offset."""
    if isinstance(types, dict):
        return {name: _in_zone(type) for name, type in types.items()}
    if isinstance(types, list):
        return list(map(_in_zone, types))
    return parse_type(types).in_zone(zone) if isinstance(types, str) and (zone := ZONE.get()) else types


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

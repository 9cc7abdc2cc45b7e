"""The statements that scripts have around their queries: variables, PREPARE, CHECKPOINT and the like."""

from __future__ import annotations

from collections.abc import Callable

from sqlglot import exp

from oncedb.errors import BindError
from oncedb.plan.expressions import Literal
from oncedb.sql.commands.column_lists import positions
from oncedb.sql.commands.definitions import bind_comment, bind_create_definition, bind_drop_definition
from oncedb.sql.commands.exporting import bind_copy_database, bind_export, bind_import, catalog_named
from oncedb.sql.context import Environment
from oncedb.sql.expressions.scalars import bind_constant
from oncedb.sql.lookup import stored_table
from oncedb.sql.statements import Execute, NoChange, Prepare, SetVariable, Statement
from oncedb.sql.syntax import named_argument, span_of


def bind_script_statement(node: exp.Expr, environment: Environment) -> Statement:
    return _BINDERS[node.args["verb"]](node, environment)


def _checkpoint(node: exp.Expr, environment: Environment) -> NoChange:
    """A commit leaves nothing to write later."""
    catalog_named(node.this, environment)
    return NoChange()


def _analyze(node: exp.Expr, environment: Environment) -> NoChange:
    """Statistics are always up to date."""
    if node.this:
        table, _ = stored_table(node.this, environment)
        positions(node.expressions, table.name, environment.context.names.table(table).fields)
    return NoChange()


def _variable(node: exp.Expr, environment: Environment) -> SetVariable:
    query = environment.bind_query(node.expression) if node.expression else None
    if query and len(query.outputs) != 1:
        raise BindError("a variable takes one value", span=span_of(node.expression))
    return SetVariable(node.name.lower(), query)


def _execute(node: exp.Expr, environment: Environment) -> Execute:
    arguments: dict[int | str, Literal] = {}
    for position, argument in enumerate(node.expressions):
        name, value = named_argument(argument) or ("", argument)
        if name.lower() in arguments:
            raise BindError(f"the parameter ${name} is given twice", span=span_of(argument))
        arguments[name.lower() or position] = bind_constant(value, "the arguments of EXECUTE", environment)
    return Execute(node.name.lower(), tuple(arguments.items()))


_BINDERS: dict[str, Callable[[exp.Expr, Environment], Statement]] = {
    "create": bind_create_definition,
    "drop": bind_drop_definition,
    "comment": bind_comment,
    "export": bind_export,
    "import": bind_import,
    "copy": bind_copy_database,
    "checkpoint": _checkpoint,
    "analyze": _analyze,
    "load": lambda *_: NoChange(),  # the grammar takes only what is built in
    "variable": _variable,
    "prepare": lambda node, _: Prepare(node.name.lower(), node.args.get("sql")),
    "execute": _execute,
}

"""A statement's syntax to its bound form."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from oncedb.errors import Error, InvalidInputError, ParseError
from oncedb.loading import loading
from oncedb.plan.expressions import Literal
from oncedb.plan.tracing import FIRST_SPELLING, Trace
from oncedb.sql.building import presented
from oncedb.sql.commands.alter import bind_alter
from oncedb.sql.commands.copy_attach import bind_attach, bind_copy, bind_use
from oncedb.sql.commands.create_drop import bind_create, bind_drop, bind_refresh
from oncedb.sql.commands.insert import bind_insert
from oncedb.sql.commands.update_delete import bind_delete, bind_update
from oncedb.sql.commands.user_types import bind_type
from oncedb.sql.context import Context, Environment
from oncedb.sql.expressions.scalars import bind_expr
from oncedb.sql.grammar.changes import VacuumSyntax
from oncedb.sql.grammar.statements import ExplainSyntax, RefreshSyntax, ScriptSyntax, SecretSyntax, TypeSyntax
from oncedb.sql.lookup import named_in, stored_table
from oncedb.sql.names import Names
from oncedb.sql.parsing import ParsedStatement
from oncedb.sql.queries.query import bind_query
from oncedb.sql.queries.table_functions import python_value
from oncedb.sql.statements import Begin, Detach, End, Explain, Reset, Select, Set, Statement, Use, Vacuum
from oncedb.sql.syntax import identifier, is_query, only, span_of, too_deep, unsupported

_SCHEMA_SETTINGS = "schema", "search_path"  # other ways to write USE


def bind(
    parsed: ParsedStatement,
    names: Names,
    parameters: Sequence[Literal] = (),
    trace: Trace | None = None,
    first_place: int = FIRST_SPELLING,
) -> Statement:
    """`parameters` has a value for each of `parsed.parameters`. `first_place` is that of its spellings."""
    if len(parameters) != len(parsed.parameters):
        expected = len(parsed.parameters)
        raise InvalidInputError(f"the statement takes {expected} parameters, but is given {len(parameters)}")
    writes = not is_query(parsed.tree)
    context = Context(
        parsed.text,
        names,
        parsed.parameters,
        parameters,
        bind_query,
        bind_expr,
        parsed.dialect,
        writes,
        trace,
        parsed.shape,
        first_place,
    )
    try:
        try:
            statement = _bind_statement(parsed.tree, Environment(context))
        except RecursionError:
            raise too_deep(None) from None
    except Error as error:
        error.span = error.span or span_of(parsed.tree)
        error.sql = parsed.text
        raise
    return replace(statement, assumed_parameters=frozenset(context.assumed)) if context.assumed else statement


def transaction_control(node: exp.Expr) -> Begin | End | None:
    """These need no catalog, so they can be told apart even in a transaction that has failed."""
    if isinstance(node, exp.Transaction):
        return Begin(read_only=bool(node.args["modes"]))
    return End(commit=isinstance(node, exp.Commit)) if isinstance(node, exp.Commit | exp.Rollback) else None


def _bind_statement(node: exp.Expr, environment: Environment) -> Statement:
    if control := transaction_control(node):
        return control
    match node:
        case exp.Update():
            return bind_update(node, environment)
        case exp.Delete():
            return bind_delete(node, environment)
        case VacuumSyntax():
            return Vacuum(stored_table(node.this, environment)[0] if node.this else None)
        case exp.Create():
            return bind_create(node, environment)
        case TypeSyntax():
            return bind_type(node, environment)
        case exp.Insert():
            return bind_insert(node, environment)
        case exp.Alter():
            return bind_alter(node, environment)
        case exp.Drop():
            return bind_drop(node, environment)
        case RefreshSyntax():
            return bind_refresh(node.this, environment)
        case exp.Set():
            return _bind_set(node, environment)
        case exp.Command(this="RESET"):
            return _reset(node.expression.lower(), environment)
        case exp.Copy():
            return bind_copy(node, environment)
        case exp.Use():
            return bind_use(node, environment)
        case exp.Attach():
            return bind_attach(node, environment)
        case exp.Detach():
            return Detach(node.name, bool(node.args.get("exists")))
        case SecretSyntax():
            with loading():
                from oncedb.sql.commands.secrets import bind_secret

            return bind_secret(node, environment)
        case exp.Merge():
            with loading():
                from oncedb.sql.commands.merge import bind_merge

            return bind_merge(node, environment)
        case ScriptSyntax():
            with loading():
                from oncedb.sql.commands.scripts import bind_script_statement

            return bind_script_statement(node, environment)
        case ExplainSyntax():
            if not is_query(node.this):
                raise unsupported(node, "EXPLAIN of anything but a query")
            return Explain(bind_query(node.this, environment), node.args["analyze"], node.args["format"])
    return Select(presented(bind_query(node, environment)))


def _bind_set(node: exp.Set, environment: Environment) -> Set | Reset | Use:
    only(node, "expressions")
    if len(node.expressions) != 1 or not isinstance(assignment := node.expressions[0].this, exp.EQ):
        raise ParseError("expected SET name = value")
    if (kind := node.expressions[0].text("kind")) not in ("", "GLOBAL", "SESSION"):
        raise unsupported(node, f"SET {kind}")
    name, value = identifier(assignment.this).lower(), assignment.expression
    if isinstance(value, exp.Var) and value.name.upper() == "DEFAULT":
        return _reset(name, environment)
    given = python_value(value, "SET", environment)
    if name not in _SCHEMA_SETTINGS:
        return Set(name, given)
    if "," in str(given):
        raise unsupported(node, f"a {name} of several schemas")
    return bind_use(exp.Use(this=named_in(str(given))), environment) if given else _reset(name, environment)


def _reset(name: str, environment: Environment) -> Reset | Use:
    if name not in _SCHEMA_SETTINGS:
        return Reset(name)
    return Use(environment.context.names.schemas()[0])

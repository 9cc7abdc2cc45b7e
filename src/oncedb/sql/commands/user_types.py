"""CREATE TYPE and DROP TYPE."""

from __future__ import annotations

from sqlglot import exp

from oncedb import functions
from oncedb.datatypes.type_names import enum_type, is_type_name
from oncedb.datatypes.types import VARCHAR, SqlType
from oncedb.errors import BindError, CatalogError
from oncedb.sql.building import project
from oncedb.sql.context import Environment
from oncedb.sql.grammar.statements import TypeSyntax
from oncedb.sql.lookup import attached_catalog, find_type, new_name
from oncedb.sql.names import TEMPORARY
from oncedb.sql.statements import NoChange, SetType
from oncedb.sql.syntax import is_query, span_of
from oncedb.sql.type_names import data_type


def bind_type(node: TypeSyntax, environment: Environment) -> SetType | NoChange:
    target = node.this
    if not node.expression:
        if found := find_type(target, environment):
            return SetType(
                found[0].stored.lower(),
                None,
                found[0].schema == TEMPORARY,
                catalog=attached_catalog(found[0].schema, environment),
            )
        problem = "does not exist"
    else:
        name = new_name(target, environment, node.args["temporary"])
        is_taken = environment.context.names.find_type(name) and not node.args["replace"]
        if not is_taken and not is_type_name(name.name):
            return SetType(
                name.stored.lower(),
                (_enum_of if is_query(node.expression) else data_type)(node.expression, environment),
                name.schema == TEMPORARY,
                catalog=attached_catalog(name.schema, environment),
            )
        problem = "already exists"
    if node.args["exists"]:
        return NoChange()
    raise CatalogError(f'type "{target.name}" {problem}', span=span_of(target))


def _enum_of(node: exp.Expr, environment: Environment) -> SqlType:
    """A query's values, each where it first comes."""
    query = environment.bind_query(node)
    if len(query.outputs) != 1 or environment.context.parameter_keys:
        raise BindError(
            "the query of an ENUM must give one column, and take no parameters", span=span_of(node)
        )
    rows = environment.context.names.rows(
        project(query.plan, [functions.cast(query.outputs[0], VARCHAR)], query.names)
    )
    return enum_type(list(dict.fromkeys(label for (label,) in rows if isinstance(label, str))))

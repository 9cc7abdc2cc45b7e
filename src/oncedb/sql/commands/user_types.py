"""CREATE TYPE and DROP TYPE."""

from __future__ import annotations

from oncedb.datatypes.type_names import is_type_name
from oncedb.errors import CatalogError
from oncedb.sql.context import Environment
from oncedb.sql.grammar.statements import TypeSyntax
from oncedb.sql.lookup import attached_catalog, find_type, new_name
from oncedb.sql.names import TEMPORARY
from oncedb.sql.statements import NoChange, SetType
from oncedb.sql.syntax import span_of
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
                data_type(node.expression, environment),
                name.schema == TEMPORARY,
                catalog=attached_catalog(name.schema, environment),
            )
        problem = "already exists"
    if node.args["exists"]:
        return NoChange()
    raise CatalogError(f'type "{target.name}" {problem}', span=span_of(target))

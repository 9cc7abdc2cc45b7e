"""The functions that are given the name of a sequence, a variable or a setting."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from oncedb.datatypes.definitions import SEQUENCE
from oncedb.datatypes.types import BIGINT, NULL, VARCHAR
from oncedb.errors import BindError, CatalogError
from oncedb.plan.expressions import Expr, Literal
from oncedb.sql.context import Clause
from oncedb.sql.lookup import find_definition, named_in
from oncedb.sql.syntax import did_you_mean, unsupported


def bind_state_function(function: str, arguments: Sequence[exp.Expr], clause: Clause) -> Expr:
    context, names = clause.context, clause.context.names
    if len(arguments) != 1:
        raise BindError(f"{function} takes one name, as text")
    given = replace(clause, constant=True).bind(arguments[0])
    if given.columns:
        raise unsupported(arguments[0], f"{function} of a name that is not a constant")
    if given.type not in (VARCHAR, NULL):
        raise BindError(f"{function} takes a name as text, not {given.type}")
    if not isinstance(name := context.value(given), str):
        return Literal(None, BIGINT if function in ("nextval", "currval") else NULL)
    if function == "getvariable":
        return names.sql_variable(name.lower()) or Literal(None, NULL)
    if function == "current_setting":
        if (value := (settings := names.inventory().settings).get(name.lower())) is None:
            raise CatalogError(f'there is no setting "{name}"', hint=did_you_mean(name, settings))
        return value
    if not (found := find_definition(SEQUENCE, named_in(name), clause.environment)):
        raise CatalogError(f'sequence "{name}" does not exist')
    return names.sequence_function(found[0], function == "nextval").call([])

"""Reading a view: its stored text is parsed and bound wherever it is named."""

from __future__ import annotations

import functools
from dataclasses import replace

from oncedb.datatypes.names import unique_names
from oncedb.errors import BindError, Error
from oncedb.plan.expressions import fresh
from oncedb.plan.nodes import Query, Shared
from oncedb.sql.context import Environment
from oncedb.sql.names import Name, View
from oncedb.sql.parsing import ParsedStatement, parse


def bind_view(name: Name, view: View, environment: Environment) -> Query:
    """It sees neither the CTEs nor the columns of the query around it."""
    if any(
        outer.schema == name.schema and outer.name.lower() == name.name.lower() for outer in environment.views
    ):
        raise BindError(f'view "{name.name}" is defined in terms of itself')
    try:
        parsed = _parsed(view)
        context = environment.context.of_text(parsed.text, parsed.dialect)
        inner = Environment(context, views=(*environment.views, name))
        query = inner.bind_query(parsed.tree)
    except Error as error:  # its span points into the view's text, which the user has not written here
        raise type(error)(f'in view "{name.name}": {error.message}', hint=error.hint) from None
    if view.materialized:
        names = {column: fresh(column) for column in query.outputs}
        reading = Shared(
            query.plan, tuple((new, old) for old, new in names.items()), name.stored, False, True
        )
        query = Query(reading, tuple(names[column] for column in query.outputs), query.names)
    given = view.columns[: len(query.names)]
    return replace(query, names=tuple(unique_names((*given, *query.names[len(given) :]))))


@functools.lru_cache(maxsize=256)
def _parsed(view: View) -> ParsedStatement:
    statements = parse(view.sql, dialect=view.dialect)
    if len(statements) != 1 or statements[0].parameters:
        raise BindError("its definition is not one query")
    return statements[0]

"""Checks and runs the queries of relations, and makes views of them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from itertools import count

from oncedb.columns.tables import Field
from oncedb.errors import UnsupportedError
from oncedb.relations.query import Query, Rows, of_source
from oncedb.relations.spelling import name_of, name_parts, qualified
from oncedb.session import Session
from oncedb.session.answers import Answer
from oncedb.session.catalog.external import RelationSql, check_name, table_of
from oncedb.sql.syntax import is_query
from oncedb.variables import CallersVariables, collected

_numbers = count(1)


class RelationRunner:
    """For one connection or cursor."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self._views: dict[str, list[str]] = {}  # the inputs of each temporary one, by its lower-case name

    def query_of(self, data: object, name: str = "the data") -> Query:
        """Of a relation, or of anything else that can be a table."""
        if hasattr(type(data), "_query_in"):
            return data._query_in(self.session)  # type: ignore[attr-defined, no-any-return]
        return of_source(Rows(table_of(collected(data), name)))

    def checked(self, query: Query, variables: CallersVariables | None) -> tuple[Query, list[str]]:
        """Raises if it cannot be bound. Gives it with the variables that it names, and its columns."""
        definition, named = self._definition(query), dict[str, Query]()

        def find(name: str) -> object:
            if name in definition.inputs or not variables or (data := variables.find(name)) is None:
                return definition.inputs.get(name)
            named[name] = self.query_of(data, f'the variable "{name}"')
            return named[name].definition(f" of {name}")

        fields = self.session.outline(definition.sql, find, certain=False)
        query = replace(query, named=(*named.items(), *query.named)) if named else query
        return query, [field.name for field in fields]

    def fields(self, query: Query) -> list[Field]:
        sql, inputs = self._definition(query)
        return self.session.outline(sql, inputs.get, certain=True)

    def run(self, query: Query, before: str = "", after: str = "") -> Answer:
        """Alone, or within a statement."""
        sql, inputs = self._definition(query)
        return self.session.execute(before + sql + after, None, inputs.get)

    def query_in(self, text: str) -> str | None:
        """The last of its statements, if that is a query."""
        statements = self.session.parse(text)
        return statements[-1].text if statements and is_query(statements[-1].tree) else None

    def create_view(self, name: str, query: Query, replaces: bool) -> None:
        """It is stored, unless it reads rows that Python holds."""
        self._check_dialect()
        definition, parts = query.definition(f" of view {next(_numbers)}", self.query_in), name_parts(name)
        if not definition.inputs:
            self.session.execute(
                f"CREATE {'OR REPLACE ' * replaces}VIEW {qualified(name)} AS {definition.sql}"
            )
            if replaces and len(parts) == 1:
                self.forget_view(parts[0])  # which would hide it
        elif len(parts) == 1:
            self._create_temporary(parts[0], definition, replaces)
        else:
            raise UnsupportedError("a view of a data frame in a schema is not supported")

    def register(self, name: str, query: Query) -> None:
        check_name(name)
        self._create_temporary(name, self._definition(query, f" of view {next(_numbers)}"), replaces=True)

    def unregister(self, name: str) -> None:
        self.forget_view(name)
        self.session.unregister(name)

    def forget_view(self, name: str) -> None:
        if str(name).lower() in self._views:
            self.session.execute(f"DROP VIEW IF EXISTS temp.main.{name_of(name)}")
            self._set_inputs(name, None)

    def _create_temporary(self, name: str, definition: RelationSql, replaces: bool) -> None:
        if replaces:
            self.session.unregister(name)
        try:
            for each, table in definition.inputs.items():
                self.session.register(each, table)
            self.session.execute(
                f"CREATE {'OR REPLACE ' * replaces}TEMP VIEW {name_of(name)} AS {definition.sql}"
            )
        except BaseException:
            self._forget(definition.inputs)
            raise
        self._set_inputs(name, definition.inputs)

    def _set_inputs(self, name: str, inputs: Iterable[str] | None) -> None:
        """None if the view is gone. In a transaction its earlier ones stay, since a rollback restores it."""
        if not self.session.is_in_transaction:
            self._forget(self._views.pop(name.lower(), ()))
        if inputs is not None:
            self._views.setdefault(name.lower(), []).extend(inputs)

    def _forget(self, inputs: Iterable[str]) -> None:
        for each in inputs:
            self.session.unregister(each)

    def _definition(self, query: Query, owner: str = "") -> RelationSql:
        self._check_dialect()
        return query.definition(owner)

    def _check_dialect(self) -> None:
        if self.session.settings.dialect != "duckdb":
            raise UnsupportedError("relations are not supported in MySQL's dialect", hint="Use sql().")

"""The one query that a chain of relation methods adds up to."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import count

from oncedb.columns.tables import Table
from oncedb.columns.vector_table import VectorTable
from oncedb.data_classes import dataclass
from oncedb.datatypes.names import unique_names
from oncedb.errors import InvalidInputError
from oncedb.relations.spelling import fragment, name_of
from oncedb.session.answers import Answer
from oncedb.session.catalog.external import RelationSql
from oncedb.sql.names import INPUT

_UNNAMED = "unnamed_relation_"
_numbers = count(1)


@dataclass(frozen=True, eq=False)
class Rows:
    """A frame's or a result's."""

    table: Table
    sql: str | None = None  # the text that gave them, if it needs nothing from Python


@dataclass(frozen=True)
class Alias:
    name: str


@dataclass(frozen=True, eq=False)
class Query:
    """One SELECT. A step joins it while that keeps its meaning, so a join's tables can still be named."""

    source: tuple[str | Query | Rows | Alias, ...]  # the pieces of the FROM clause
    alias: str
    where: tuple[str, ...] = ()
    select: str = ""
    group: str = ""
    order: str = ""
    limit: str = ""
    named: tuple[tuple[str, Query], ...] = ()  # the variables that its clauses name
    is_join: bool = False
    operator: str = ""  # if `source` is the whole of a set operation
    table: str = ""  # its name in SQL, if the query is just that

    def filtered(self, condition: str) -> Query:
        query = self._with_room(not (self.select or self.limit))
        return replace(query, where=(*query.where, fragment(condition)))

    def selected(self, items: str, group: str = "") -> Query:
        query = self._with_room(not (self.select or self.order or self.limit))
        return replace(query, select=fragment(items), group=group and fragment(group))

    def ordered(self, keys: str) -> Query:
        return replace(self._with_room(not (self.select or self.order or self.limit)), order=fragment(keys))

    def limited(self, rows: int, offset: int = 0) -> Query:
        limit = f"{rows} OFFSET {offset}" if offset else str(rows)
        return replace(self._with_room(not self.limit), limit=limit)

    def joined(self, how: str, other: Query, condition: str) -> Query:
        if self.alias.lower() == other.alias.lower():
            raise InvalidInputError(
                f'both relations have the alias "{self.alias}"', hint="Give one another with set_alias()."
            )
        left, right = self._with_room(self._is_bare), other._with_room(other._is_bare)
        tables = ("(", *right.source, ")") if right.is_join else right.source
        source = *left.source, f" {how} JOIN ", *tables, f" {condition}".rstrip(" ")
        return Query(source, new_alias(), is_join=True)

    def combined(self, operator: str, other: Query) -> Query:
        left = self.source if self.operator == operator else ("(", self, ")")
        return Query((*left, f" {operator} (", other, ")"), self.alias, operator=operator)

    def renamed(self, alias: str) -> Query:
        return Query(("(", self, ")", Alias(alias)), alias)

    def definition(self, owner: str = "", query_in: Callable[[str], str | None] | None = None) -> RelationSql:
        """Its inputs are numbered as they come, so that the same chain over other rows has the same plan.

        `owner` tells them from another relation's. With `query_in`, a result stands for its query.
        """
        names: dict[Rows, str] = {}

        def text(query: Query) -> str:
            pieces = (piece for piece in query.source if isinstance(piece, str))
            words = " ".join((*pieces, *query.where, query.select, query.group, query.order))
            source = ""
            for piece in query.source:
                if isinstance(piece, Alias):  # a new one each time would make a new plan each time
                    is_needed = not piece.name.startswith(_UNNAMED) or piece.name in words
                    source += f" AS {name_of(piece.name)}" if is_needed else ""
                elif isinstance(piece, Rows):
                    own = query_in and piece.sql and query_in(piece.sql)
                    name = f"{INPUT}{len(names) + 1}{owner}>"
                    source += f"({fragment(own)})" if own else name_of(names.setdefault(piece, name))
                else:
                    source += piece if isinstance(piece, str) else text(piece)
            clauses = {
                "WITH": ", ".join(f"{name_of(name)} AS ({text(each)})" for name, each in query.named),
                "SELECT": query.select or "*",
                "FROM": source,
                "WHERE": " AND ".join(f"({condition})" for condition in query.where),
                "GROUP BY": query.group,
                "ORDER BY": query.order,
                "LIMIT": query.limit,
            }
            return source if query.operator else " ".join(f"{k} {it}" for k, it in clauses.items() if it)

        return RelationSql(text(self), {name: rows.table for rows, name in names.items()})

    @property
    def _is_bare(self) -> bool:
        return not (self.where or self.select or self.order or self.limit)

    def _with_room(self, has_room: bool) -> Query:
        if has_room and not (self.named or self.operator):
            return replace(self, table="")
        return self.renamed(self.alias)


def new_alias() -> str:
    return f"{_UNNAMED}{next(_numbers):08x}"


def of_source(source: str | Rows, alias: str | None = None, table: str = "") -> Query:
    alias = alias or new_alias()
    return Query((source, Alias(alias)), alias, table=table)


def table_of(answer: Answer) -> Table:
    if not answer.names:
        raise InvalidInputError("the statement gave no table to read")
    return VectorTable(unique_names(answer.names), answer.relation.vectors)


def of_answer(answer: Answer, sql: str | None = None, alias: str | None = None) -> Query:
    return of_source(Rows(table_of(answer), sql), alias)

"""Several queries as one statement, so that the planner can plan and keep them together."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Generic, Protocol, TypeVar

from oncedb.caching import cached_property
from oncedb.data_classes import dataclass
from oncedb.errors import Error, InterruptError, InvalidInputError
from oncedb.plan.copying import with_parameters
from oncedb.plan.expressions import Literal
from oncedb.plan.nodes import Plan, Query, Together
from oncedb.sql import ParsedStatement, Statement
from oncedb.sql.shapes import Spelling
from oncedb.sql.statements import Select


class _HasText(Hashable, Protocol):
    @property
    def text(self) -> str: ...


Member = TypeVar("Member", bound=_HasText)


@dataclass(frozen=True)
class QueryBatch(Generic[Member]):
    """Each member comes with the batch's index for each of its parameters. Equal values have one index."""

    members: tuple[tuple[Member, tuple[int, ...]], ...]
    explained: tuple[str, ...] = ()  # a name for each member, if the plan is to be shown
    text: str = ""
    is_traced: bool = False  # the plan is to serve other literals too

    @cached_property
    def shape(self) -> Hashable:
        shapes = (isinstance(member, ParsedStatement) and member.shape for member, _ in self.members)
        pairs = zip(shapes, self.members, strict=True)
        return self.is_traced and tuple((shape or member, indexes) for shape, (member, indexes) in pairs)

    @cached_property
    def spellings(self) -> Sequence[Spelling]:
        return [each for member, _ in self.members if self.is_traced for each in spellings_of(member)]

    @staticmethod
    def of(members: Sequence[tuple[Member, Sequence[Literal]]]) -> tuple[QueryBatch[Member], list[Literal]]:
        """With the batch's parameters."""
        index: dict[Literal, int] = {}
        numbered = ((m, tuple([index.setdefault(value, len(index)) for value in own])) for m, own in members)
        return QueryBatch(tuple(numbered)), list(index)

    def bind(
        self, bind_one: Callable[[Member, Sequence[Literal], int], Statement], parameters: Sequence[Literal]
    ) -> BatchSelect:
        """A member that is not a query, or has an error, is left out. It meets that again on its own.

        If the batch is to be explained, the error is raised. `bind_one` is told how many spellings precede.
        """
        queries: dict[int, Query] = {}
        assumed: set[int] = set()
        starts = [0, *accumulate(len(spellings_of(member)) for member, _ in self.members)]
        for position, (member, indexes) in enumerate(self.members):
            try:
                statement = require_query(
                    bind_one(member, [parameters[n] for n in indexes], starts[position])
                )
            except Error as error:
                if self.explained or isinstance(error, InterruptError):
                    error.sql = error.sql or member.text
                    raise
                continue
            assumed.update(indexes[own] for own in statement.assumed_parameters)
            queries[position] = with_parameters(statement.query, indexes)
        return BatchSelect(_joined(list(queries.values())), queries, assumed_parameters=frozenset(assumed))


@dataclass(frozen=True)
class BatchSelect(Select):
    """`query` is the Together of `members`, which are keyed by their place in the batch."""

    members: dict[int, Query]

    def sharing(self, before: Plan, after: Plan) -> BatchSelect:
        """Only the members that sharing changed, with their new plans."""
        assert isinstance(before, Together) and isinstance(after, Together)
        plans = zip(self.members.items(), before.inputs, after.inputs, strict=True)
        return self.with_members(
            {at: replace(query, plan=new) for (at, query), old, new in plans if new is not old}
        )

    def with_members(self, members: dict[int, Query]) -> BatchSelect:
        return replace(self, query=_joined(list(members.values())), members=members)


def spellings_of(query: object) -> Sequence[Spelling]:
    return query.spellings if isinstance(query, ParsedStatement | QueryBatch) else ()


def require_query(statement: Statement) -> Select:
    if not isinstance(statement, Select):
        raise InvalidInputError("a batch takes only queries", hint="Run other statements with sql().")
    return statement


def _joined(queries: Sequence[Query]) -> Query:
    outputs = tuple(column for query in queries for column in query.outputs)
    names = tuple(name for query in queries for name in query.names)
    return Query(Together(tuple(query.plan for query in queries)), outputs, names)

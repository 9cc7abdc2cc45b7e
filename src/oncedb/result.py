"""The rows that a statement returned."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NoReturn, Self

from oncedb.columns.tables import Field
from oncedb.errors import Error
from oncedb.loading import deferred
from oncedb.plan.guarantees import Guarantee
from oncedb.relations.conversion import Place
from oncedb.relations.relation import Owner, Relation
from oncedb.session import Session
from oncedb.session.answers import Answer, AnswerKind

if TYPE_CHECKING:
    from oncedb.relations import query as queries
else:
    queries = deferred("oncedb.relations.query")


class Result(Relation):
    """Complete and unchanging: it can be read many times, and after its connection has closed.

    Only the `fetch` methods keep a place. A relation that is built on it reads these very rows.
    """

    __slots__ = ("_answer", "_sql")

    def __init__(self, answer: Answer, owner: Owner | None = None, sql: str | None = None) -> None:
        """`sql` is the text that gave it, if that needs nothing from Python, for making a view of."""
        self._answer, self._owner, self._sql = answer, owner, sql
        self._place = None

    @property
    def error(self) -> Error | None:
        """None, unless it stands for a query of a batch that failed."""
        return None

    @property
    def guarantee(self) -> Guarantee:
        """Exact, unless the query stated an `error` in a workload and was answered from a sketch."""
        return self._answer.guarantee

    @property
    def rowcount(self) -> int:
        return rowcount(self._answer)

    def __len__(self) -> int:
        return self._answer.relation.rows

    def _query(self, alias: str | None = None) -> queries.Query:
        if not hasattr(self, "_built"):
            self._built = queries.of_answer(self._answer, self._sql, alias)
        return self._built

    def _rows(self) -> Answer:
        return self._answer

    def _column_names(self) -> Sequence[str]:
        return self._answer.names

    def _fields(self) -> Sequence[Field]:
        pairs = zip(self._answer.names, self._answer.relation.vectors, strict=True)
        return [Field(name, vector.type) for name, vector in pairs]

    def _shown(self, rows: int) -> Answer:
        return self._answer

    def _query_in(self, session: Session) -> queries.Query:
        if self._owner and self._owner._session.shares_connection(session):
            return self._query()
        return queries.of_answer(self._answer, None, self.alias)

    def _as_variable(self, name: str, session: Session) -> object:
        return queries.table_of(self._answer)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy has the rows, but not the connection."""
        return Result, (self._answer,)


class Executed(Result):
    """What a connection's `execute` gives. In DuckDB that is the connection, so calls can be chained."""

    __slots__ = ()

    def __init__(self, place: Place, connection: Owner) -> None:
        self._answer, self._owner, self._sql, self._place = place.answer, connection, None, place

    def execute(self, *arguments: Any, **keywords: Any) -> Self:
        """It then stands for that statement, as a cursor would."""
        return self._become(self._owner.execute(*arguments, **keywords))  # type: ignore[union-attr]

    def executemany(self, *arguments: Any, **keywords: Any) -> Self:
        return self._become(self._owner.executemany(*arguments, **keywords))  # type: ignore[union-attr]

    def _become(self, other: Executed) -> Self:
        self._answer, self._place = other._answer, other._place
        if hasattr(self, "_built"):
            del self._built
        return self

    def query(self, *arguments: Any, **keywords: Any) -> Any:
        return self._attribute("query")(*arguments, **keywords)

    def close(self) -> None:
        """Closes the connection."""
        self._attribute("close")()

    def _attribute(self, name: str) -> Any:
        is_method = not name.startswith("_") and hasattr(type(self._owner), name)
        return getattr(self._owner, name) if is_method else super()._attribute(name)


class Failure(Result):
    """The result of a query that failed within a batch. Any way of reading it raises the error."""

    __slots__ = ("_error",)

    def __init__(self, error: Error) -> None:
        self._error, self._owner, self._sql, self._place = error, None, None, None

    @property
    def error(self) -> Error:
        return self._error

    def _attribute(self, name: str) -> NoReturn:
        raise self._error if name == "_answer" else AttributeError(name)

    def __reduce__(self) -> tuple[Any, ...]:
        return Failure, (self._error,)

    def __repr__(self) -> str:
        return f"{type(self._error).__name__}: {self._error}"

    def _repr_html_(self) -> None:
        return None


def rowcount(answer: Answer) -> int:
    """As PEP 249 has it."""
    if answer.kind is AnswerKind.NOTHING:
        return -1
    return answer.rows_written if answer.kind is AnswerKind.COUNT else answer.relation.rows

"""What a connection and a cursor can both do, as in DuckDB, where a cursor is another connection."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import IO, TYPE_CHECKING, Any, Literal, Protocol, Self, TypeVar

from oncedb.datatypes.types import SqlType
from oncedb.errors import InvalidInputError
from oncedb.loading import deferred, loading, pa
from oncedb.relations import conversion
from oncedb.relations.conversion import BATCH_ROWS, CHUNK_ROWS, Place, Row
from oncedb.relations.relation import Description, Relation
from oncedb.result import Result, rowcount
from oncedb.session import Parameters, Session
from oncedb.session.answers import Answer, AnswerKind
from oncedb.session.catalog.user_functions import UserFunction
from oncedb.session.cursors import Cursors
from oncedb.variables import CallersVariables, collected

if TYPE_CHECKING:
    import pandas

    from oncedb.relations import files, spelling
    from oncedb.relations import query as queries
    from oncedb.relations.runner import RelationRunner
else:
    files, spelling = deferred("oncedb.relations.files"), deferred("oncedb.relations.spelling")
    queries = deferred("oncedb.relations.query")

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
_Outcome = TypeVar("_Outcome", covariant=True)


class _RunsMany(Protocol[_Outcome]):
    """Tells a type checker that `executemany` returns what a subclass's `_after_many` does."""

    def _forget_result(self) -> Session: ...

    def _after_many(self, answer: Answer) -> _Outcome: ...


class BaseConnection(ABC):
    def __init__(self, session: Session, cursors: Cursors) -> None:
        self._session, self._cursors = session, cursors
        self._place: Place | None = None  # in the rows of the last `execute`
        self._columns: tuple[Sequence[str], Sequence[SqlType]] | None = None  # of those rows
        self._runner: RelationRunner | None = None
        self.arraysize = 1
        self.rowcount = -1

    @abstractmethod
    def execute(self, sql: str = ..., parameters: Parameters = None, *, query: str | None = None) -> Any:
        """As `sql`, and the `fetch` methods then read its rows."""

    def executemany(
        self: _RunsMany[_Outcome],
        sql: str = "",
        parameter_sets: Iterable[Parameters] | None = None,
        *,
        query: str | None = None,
        parameters: Iterable[Parameters] | None = None,
    ) -> _Outcome:
        """Runs one statement for each set, and gives the number of rows written.

        A plain `INSERT ... VALUES (...)` is fast, and stores all its rows or none.
        """
        sql, sets = sql if query is None else query, parameter_sets if parameters is None else parameters
        session = self._forget_result()
        return self._after_many(session.execute_many(sql, sets, CallersVariables(session)))

    @abstractmethod
    def _after_many(self, answer: Answer) -> Any: ...

    @abstractmethod
    def cursor(self) -> BaseConnection: ...

    @abstractmethod
    def commit(self) -> None: ...

    @abstractmethod
    def rollback(self) -> None: ...

    @abstractmethod
    def interrupt(self) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    def sql(
        self,
        sql: str = "",
        parameters: Parameters = None,
        *,
        query: str | None = None,
        params: Parameters = None,
        alias: str | None = None,
    ) -> Result:
        """Runs one or more statements, and gives the last one's result. Without BEGIN, each commits.

        `parameters` is a sequence for `?` and `$1`, or a mapping for `$name`. Only the last statement
        can have any. A table's name can be that of the caller's variable that holds a data frame or a
        relation. `query` and `params` are DuckDB's names for the first two.
        """
        session = self._open_session()
        sql, parameters = sql if query is None else query, parameters if params is None else params
        answer = session.execute(sql, parameters, variables := CallersVariables(session))
        result = Result(answer, self._for_results(), None if parameters or variables.were_read else sql)
        if alias:
            result._query(alias)
        return result

    query = from_query = sql

    def begin(self) -> None:
        """Starts a transaction, as BEGIN does. Outside of one, each statement commits as it ends."""
        self._open_session().execute("BEGIN")

    def checkpoint(self) -> None:
        self._open_session().execute("CHECKPOINT")

    def install_extension(self, extension: str, *, force_install: bool = False) -> None:
        """There is nothing to force: an extension is built in, or refused."""
        self._open_session().execute(f"INSTALL {spelling.value_of(extension)}")

    def load_extension(self, extension: str) -> None:
        self._open_session().execute(f"LOAD {spelling.value_of(extension)}")

    # Relations

    def table(self, table_name: str) -> Relation:
        """A table or a view. Nothing is read until the relation's rows are."""
        name = spelling.qualified(table_name)
        return Relation(self, queries.of_source(name, spelling.name_parts(table_name)[-1], table=name))

    def view(self, view_name: str) -> Relation:
        return self.table(view_name)

    def table_function(self, name: str, parameters: Sequence[object] = ()) -> Relation:
        arguments = ", ".join(map(spelling.value_of, parameters))
        return Relation(self, queries.of_source(f"{spelling.option_name(name)}({arguments})"))

    def values(self, *rows: Sequence[object]) -> Relation:
        """Its columns are `col0`, `col1` and so on."""
        return Relation(self, queries.of_source(f"(VALUES {', '.join(map(spelling.row_of, rows))})"))

    def from_df(self, df: object) -> Relation:
        """Of anything that `register` takes, as it is now."""
        return Relation(self, self._relations().query_of(df))

    def from_arrow(self, arrow_object: object) -> Relation:
        return self.from_df(arrow_object)

    def read_csv(self, /, path_or_buffer: Paths | IO[Any], **options: object) -> Relation:
        """It takes the options of SQL's `read_csv`, and pandas' names for them, such as `skiprows`."""
        return self._read("read_csv", path_or_buffer, options)

    def read_json(self, /, path_or_buffer: Paths | IO[Any], **options: object) -> Relation:
        return self._read("read_json", path_or_buffer, options)

    def read_parquet(self, /, path_or_buffer: Paths | IO[Any], **options: object) -> Relation:
        return self._read("read_parquet", path_or_buffer, options)

    from_csv_auto, from_parquet = read_csv, read_parquet

    def _read(self, function: str, source: object, options: Mapping[str, object]) -> Relation:
        if not hasattr(source, "read"):
            return Relation(self, queries.of_source(files.reader(function, source, options)))
        with files.copied(source, options) as path:
            rows = self._read(function, path, options)._rows()
        return Relation(self, queries.of_answer(rows))

    def append(self, table_name: str, df: object, *, by_name: bool = False) -> None:
        """Inserts a frame's rows, matching its columns by position or by name."""
        runner, target = self._relations(), spelling.qualified(table_name)
        runner.run(runner.query_of(df), f"INSERT INTO {target} {'BY NAME ' * bool(by_name)}")

    # What Python gives to SQL

    def register(
        self, name: str = "", data: object = None, *, view_name: str = "", python_object: object = None
    ) -> Self:
        """Lets SQL read a pandas frame, a relation, or anything with the Arrow stream interface, by name."""
        name, data = view_name or name, data if python_object is None else python_object
        if type(data) is Relation:
            self._relations().register(name, self._relations().query_of(data))
        else:
            self._open_session().register(name, collected(data))
            if self._runner:
                self._runner.forget_view(name)
        return self

    def unregister(self, name: str) -> None:
        self._relations().unregister(name)
        self._cursors.forget_idle()

    def create_function(
        self,
        name: str,
        function: Callable[..., Any],
        parameters: Sequence[object] | None = None,
        return_type: object = None,
        *,
        type: Literal["native", "arrow"] = "native",
        null_handling: Literal["default", "special"] = "default",
        exception_handling: Literal["default", "return_null"] = "default",
        side_effects: bool = False,
    ) -> None:
        """Lets this connection's SQL call a Python function, in place of any earlier one of that name.

        A type is SQL text or a Python class; those not given come from the function's annotations.
        """
        options = {
            "arrow": _chooses("type", type, "native", "arrow"),
            "takes_nulls": _chooses("null_handling", null_handling, "default", "special"),
            "errors_are_null": _chooses("exception_handling", exception_handling, "default", "return_null"),
            "volatile": bool(side_effects),
        }
        self._open_session().create_function(UserFunction(name, function, parameters, return_type, **options))

    def remove_function(self, name: str) -> None:
        self._open_session().remove_function(name)

    # The rows of the last `execute`. Each method goes on from where the one before it stopped.

    @property
    def description(self) -> Description | None:
        """Made when it is read, since most callers of `execute` never ask."""
        if self._columns is None:
            return None
        pairs = zip(*self._columns, strict=True)
        return [(name, str(type), None, None, None, None, None) for name, type in pairs]

    def fetchone(self) -> Row | None:
        return next(iter(self._unfetched().tuples(1)), None)

    def fetchmany(self, size: int | None = None) -> list[Row]:
        return self._unfetched().tuples(self.arraysize if size is None else size)

    def fetchall(self) -> list[Row]:
        return self._unfetched().tuples()

    def df(self, *, date_as_object: bool = False) -> pandas.DataFrame:
        return conversion.pandas_frame(self._unfetched().part(), date_as_object)

    def fetch_df_chunk(self, vectors_per_chunk: int = 1, *, date_as_object: bool = False) -> pandas.DataFrame:
        return conversion.pandas_frame(self._unfetched().part(vectors_per_chunk * CHUNK_ROWS), date_as_object)

    def pl(self, batch_size: int = BATCH_ROWS, *, lazy: bool = False) -> Any:
        return Result(self._unfetched().part()).pl(lazy=lazy)

    def fetchnumpy(self) -> dict[str, Any]:
        return conversion.numpy_columns(self._unfetched().part())

    def to_arrow_table(self, batch_size: int = BATCH_ROWS) -> pa.Table:
        return conversion.arrow_table(self._unfetched().part())

    def to_arrow_reader(
        self, batch_size: int = BATCH_ROWS, *, rows_per_batch: int = 0
    ) -> pa.RecordBatchReader:
        return conversion.arrow_reader(self._unfetched().part(), rows_per_batch or batch_size)

    fetch_df = fetchdf = df
    fetch_arrow_table = to_arrow_table
    arrow = fetch_record_batch = to_arrow_reader

    def _for_results(self) -> BaseConnection:
        return self

    def _open_session(self) -> Session:
        return self._session

    def _relations(self) -> RelationRunner:
        session = self._open_session()
        if self._runner is None:
            with loading():
                from oncedb.relations.runner import RelationRunner

                self._runner = self._runner or RelationRunner(session)
        return self._runner

    def _forget_result(self) -> Session:
        session = self._open_session()
        self._place, self._columns, self.rowcount = None, None, -1
        return session

    def _keep(self, answer: Answer) -> Place:
        self._place = place = Place(answer)
        if answer.kind is not AnswerKind.NOTHING:
            self._columns = answer.names, [vector.type for vector in answer.relation.vectors]
            self.rowcount = rowcount(answer)
        return place

    def _unfetched(self) -> Place:
        if (place := self._place) is None:
            self._open_session().check_open()
            raise InvalidInputError("there is no result to fetch")
        return place


DuckDBPyConnection = BaseConnection


def _chooses(option: str, given: object, default: str, other: str) -> bool:
    if given not in (default, other):
        raise InvalidInputError(f"{option} must be {default!r} or {other!r}, not {given!r}")
    return given == other

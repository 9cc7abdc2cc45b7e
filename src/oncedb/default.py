"""The module's functions, such as `oncedb.sql`. Each is a method of the default connection."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

from oncedb.base_connection import BaseConnection
from oncedb.connection import Connection, default_connection
from oncedb.relations.relation import Description, Relation

P = ParamSpec("P")
T = TypeVar("T")


def _on_default(method: Callable[Concatenate[Connection, P], T]) -> Callable[P, T]:
    """The keyword `connection` names another."""

    def function(*arguments: P.args, **keywords: P.kwargs) -> T:
        connection = _chosen(keywords.pop("connection", None))
        return getattr(connection, method.__name__)(*arguments, **keywords)  # type: ignore[no-any-return]

    return _named_as(method, function)


def _on_frame(method: Callable[..., T]) -> Callable[..., T]:
    """A relation's method, whose first argument is a frame."""

    def function(df: object, *arguments: Any, connection: BaseConnection | None = None, **keywords: Any) -> T:
        return method(_chosen(connection).from_df(df), *arguments, **keywords)

    return _named_as(method, function)


def _named_as(method: Callable[..., object], function: Callable[P, T]) -> Callable[P, T]:
    """Pickle finds a function by its name."""
    function.__name__ = function.__qualname__ = method.__name__
    function.__doc__ = method.__doc__
    return function


def _chosen(connection: Any) -> BaseConnection:
    return default_connection() if connection is None else connection


append = _on_default(Connection.append)
begin = _on_default(Connection.begin)
checkpoint = _on_default(Connection.checkpoint)
close = _on_default(Connection.close)
commit = _on_default(Connection.commit)
create_function = _on_default(Connection.create_function)
cursor = _on_default(Connection.cursor)
execute = _on_default(Connection.execute)
executemany = _on_default(Connection.executemany)
fetch_df_chunk = _on_default(Connection.fetch_df_chunk)
fetchall = _on_default(Connection.fetchall)
fetchmany = _on_default(Connection.fetchmany)
fetchnumpy = _on_default(Connection.fetchnumpy)
fetchone = _on_default(Connection.fetchone)
from_arrow = _on_default(Connection.from_arrow)
from_df = _on_default(Connection.from_df)
install_extension = _on_default(Connection.install_extension)
interrupt = _on_default(Connection.interrupt)
load_extension = _on_default(Connection.load_extension)
pl = _on_default(Connection.pl)
read_csv = _on_default(Connection.read_csv)
read_json = _on_default(Connection.read_json)
read_parquet = _on_default(Connection.read_parquet)
register = _on_default(Connection.register)
remove_function = _on_default(Connection.remove_function)
rollback = _on_default(Connection.rollback)
sql = _on_default(Connection.sql)
table = _on_default(Connection.table)
table_function = _on_default(Connection.table_function)
to_arrow_reader = _on_default(Connection.to_arrow_reader)
to_arrow_table = _on_default(Connection.to_arrow_table)
unregister = _on_default(Connection.unregister)
values = _on_default(Connection.values)
view = _on_default(Connection.view)

aggregate = _on_frame(Relation.aggregate)
distinct = _on_frame(Relation.distinct)
filter = _on_frame(Relation.filter)
limit = _on_frame(Relation.limit)
order = _on_frame(Relation.order)
project = _on_frame(Relation.project)
write_csv = _on_frame(Relation.write_csv)


def description(*, connection: BaseConnection | None = None) -> Description | None:
    return _chosen(connection).description


def df(df: object = None, *, connection: BaseConnection | None = None, **options: Any) -> Any:
    """The rows of the last `execute` as a frame; or, given a frame, its relation."""
    connection = _chosen(connection)
    return connection.df(**options) if df is None else connection.from_df(df)


def arrow(data: object = None, *, connection: BaseConnection | None = None, **options: Any) -> Any:
    """The rows of the last `execute` as record batches; or, given an Arrow table, its relation."""
    connection = _chosen(connection)
    if data is None or isinstance(data, int):
        return connection.arrow(**options) if data is None else connection.arrow(data)
    return connection.from_arrow(data)


def query_df(
    df: object, virtual_table_name: str, sql_query: str, *, connection: BaseConnection | None = None
) -> Relation:
    return _chosen(connection).from_df(df).query(virtual_table_name, sql_query)


duplicate, from_csv_auto, from_parquet = cursor, read_csv, read_parquet
fetch_arrow_table, fetch_record_batch = to_arrow_table, to_arrow_reader
fetch_df = fetchdf = df
query = from_query = sql

"""A relation: a query that methods build on, and that runs whenever its rows are read."""

from __future__ import annotations

import html
import operator
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Protocol

from oncedb.columns.sizes import picked
from oncedb.columns.tables import Field
from oncedb.errors import InvalidInputError, UnsupportedError
from oncedb.loading import deferred, pa
from oncedb.relations import conversion
from oncedb.relations.conversion import BATCH_ROWS, CHUNK_ROWS, Place, Row
from oncedb.session import Session
from oncedb.session.answers import Answer, AnswerKind
from oncedb.variables import CallersVariables

if TYPE_CHECKING:
    import pandas

    from oncedb import formats
    from oncedb.relations import files, spelling, statistics
    from oncedb.relations import query as queries
    from oncedb.relations.query import Query
    from oncedb.relations.runner import RelationRunner
else:
    formats, queries = deferred("oncedb.formats"), deferred("oncedb.relations.query")
    files, spelling = deferred("oncedb.relations.files"), deferred("oncedb.relations.spelling")
    statistics = deferred("oncedb.relations.statistics")

Description = list[tuple[str, str, None, None, None, None, None]]

_SHOWN_ROWS, _SHOWN_WIDTH = 40, 60
_COUNTED_ROWS = 10_000  # for showing, a query stops after so many
_JOINS = {"outer": "FULL"} | {how: how.upper() for how in ("inner", "left", "right", "full", "semi", "anti")}


class Owner(Protocol):
    """A connection or a cursor."""

    _session: Session

    def _relations(self) -> RelationRunner: ...


def _aggregate(function: str) -> Callable[..., Relation]:
    def method(
        self: Relation, expression: str, groups: str = "", window_spec: str = "", projected_columns: str = ""
    ) -> Relation:
        return self._applied(function, expression, "", groups, window_spec, projected_columns)

    method.__doc__ = f"`{function}` of each column or expression: over all rows, by groups, or over a window."
    return method


def _quantile(function: str) -> Callable[..., Relation]:
    def method(
        self: Relation,
        expression: str,
        q: float | Sequence[float] = 0.5,
        groups: str = "",
        window_spec: str = "",
        projected_columns: str = "",
    ) -> Relation:
        more = f", {spelling.value_of(q)}"
        return self._applied(function, expression, more, groups, window_spec, projected_columns)

    return method


def _of_extreme(function: str) -> Callable[..., Relation]:
    def method(
        self: Relation,
        arg_column: str,
        value_column: str,
        groups: str = "",
        window_spec: str = "",
        projected_columns: str = "",
    ) -> Relation:
        more = f", {self._column(value_column)}"
        return self._applied(function, arg_column, more, groups, window_spec, projected_columns)

    return method


def _of_neighbour(function: str) -> Callable[..., Relation]:
    def method(
        self: Relation,
        expression: str,
        window_spec: str,
        offset: int = 1,
        default_value: str = "NULL",
        ignore_nulls: bool = False,
        projected_columns: str = "",
    ) -> Relation:
        more = f", {operator.index(offset)}, {spelling.fragment(default_value)}"
        more += " IGNORE NULLS" if ignore_nulls else ""
        return self._applied(function, expression, more, "", window_spec, projected_columns)

    return method


def _window(function: str) -> Callable[..., Relation]:
    def method(self: Relation, window_spec: str, projected_columns: str = "") -> Relation:
        call = f"{function}() {spelling.fragment(window_spec)}"
        return self.project(f"{spelling.fragment(projected_columns)}, {call}" if projected_columns else call)

    method.__doc__ = f"`{function}` over a window such as `OVER (ORDER BY a)`."
    return method


class Relation:
    """Each method that gives a relation checks its SQL at once, and runs nothing."""

    __slots__ = ("__weakref__", "_built", "_names", "_owner", "_place")

    def __init__(self, owner: Owner, query: Query, variables: CallersVariables | None = None) -> None:
        self._owner: Owner | None = owner
        self._place: Place | None = None
        self._built, self._names = owner._relations().checked(query, variables)

    # What a result does otherwise, since it has its rows.

    def _query(self) -> Query:
        return self._built

    def _rows(self) -> Answer:
        return self._runner().run(self._built)

    def _column_names(self) -> Sequence[str]:
        return self._names

    def _fields(self) -> Sequence[Field]:
        return self._runner().fields(self._built)

    def _shown(self, rows: int) -> Answer:
        answer = self._runner().run(self._built.limited(max(rows, _COUNTED_ROWS) + 1))
        if answer.relation.rows <= max(rows, _COUNTED_ROWS):
            return answer
        return replace(answer, relation=picked(answer.relation, slice(0, rows)), has_more=True)

    def _query_in(self, session: Session) -> Query:
        """Another connection has other tables, so it gets the rows."""
        if self._runner().session.shares_connection(session):
            return self._built
        return queries.of_answer(self._rows(), alias=self.alias)

    def _as_variable(self, name: str, session: Session) -> object:
        return self._query_in(session).definition(f" of {name}")

    def __len__(self) -> int:
        counted = self._runner().run(self._built.renamed(self.alias).selected("count(*)"))
        return int(next(conversion.tuples(counted))[0])

    # Its columns

    @property
    def columns(self) -> list[str]:
        return [field.name for field in self._fields()]

    @property
    def types(self) -> list[str]:
        """The SQL type of each column, such as `DECIMAL(15,2)`."""
        return [str(field.type) for field in self._fields()]

    dtypes = types

    @property
    def description(self) -> Description:
        return [(field.name, str(field.type), None, None, None, None, None) for field in self._fields()]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), len(self._fields())

    @property
    def alias(self) -> str:
        """The name by which its expressions and a join's condition can qualify its columns."""
        return self._query().alias

    def __getitem__(self, column: str) -> Relation:
        if not isinstance(column, str):
            raise TypeError(f"a relation is indexed by a column's name, not by {type(column).__name__}")
        return self.project(spelling.name_of(column))

    def __contains__(self, item: object) -> bool:
        """A column's name, or a row."""
        return item in (self.columns if isinstance(item, str) else iter(self))

    def _attribute(self, name: str) -> Any:
        """A column. To `dict`, anything that has `keys` is a mapping."""
        if name.startswith("_") or name == "keys" or name not in self._column_names():
            raise AttributeError(f"a relation has no method or column {name!r}")
        return self[name]

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            return self._attribute(name)

    # Other relations

    def filter(self, filter_expr: str) -> Relation:
        return self._then(self._query().filtered(filter_expr))

    def project(self, *args: str, groups: str = "") -> Relation:
        """One list of expressions, or several names of columns."""
        return self._then(self._query().selected(self._listed(args), groups))

    select = project

    def aggregate(self, aggr_expr: str | Sequence[str], group_expr: str = "") -> Relation:
        """Without `group_expr`, it groups by those of its expressions that are no aggregates."""
        items = self._listed(aggr_expr if isinstance(aggr_expr, list | tuple) else [aggr_expr])
        return self._then(self._query().selected(items, group_expr or "ALL"))

    def order(self, order_expr: str) -> Relation:
        return self._then(self._query().ordered(order_expr))

    def sort(self, *args: str) -> Relation:
        return self.order(", ".join(map(self._column, args)))

    def limit(self, n: int, offset: int = 0) -> Relation:
        return self._then(self._query().limited(operator.index(n), operator.index(offset)))

    def distinct(self) -> Relation:
        return self._then(self._query().selected("DISTINCT *"))

    def unique(self, unique_aggr: str) -> Relation:
        return self._then(self._query().selected(f"DISTINCT {self._column(unique_aggr)}"))

    def set_alias(self, alias: str) -> Relation:
        return self._then(self._query().renamed(alias))

    def join(self, other_rel: object, condition: str, how: str = "inner") -> Relation:
        """`condition` is an expression, or the names of columns that both have."""
        if (kind := _JOINS.get(str(how).strip().lower())) is None:
            raise InvalidInputError(f"how must be one of {', '.join(_JOINS)}, not {how!r}")
        keys = spelling.items(condition)
        if all(map(_is_name, keys)):
            clause = f"USING ({', '.join(keys)})"
        else:
            clause = f"ON ({spelling.fragment(condition)})"
        return self._then(self._query().joined(kind, self._runner().query_of(other_rel), clause))

    def cross(self, other_rel: object) -> Relation:
        return self._then(self._query().joined("CROSS", self._runner().query_of(other_rel), ""))

    def union(self, union_rel: object) -> Relation:
        """It keeps repeated rows, as do `except_` and `intersect`."""
        return self._combined("UNION ALL", union_rel)

    def except_(self, other_rel: object) -> Relation:
        return self._combined("EXCEPT ALL", other_rel)

    def intersect(self, other_rel: object) -> Relation:
        return self._combined("INTERSECT ALL", other_rel)

    def query(self, virtual_table_name: str, sql_query: str) -> Relation:
        """A query in which this relation has a name."""
        runner = self._runner()
        if len(runner.session.parse(sql_query)) != 1 or (text := runner.query_in(sql_query)) is None:
            raise UnsupportedError("query() of anything but one query is not supported", hint="Use sql().")
        query = queries.of_source(f"({spelling.fragment(text)})")
        return self._then(replace(query, named=((virtual_table_name, self._query()),)))

    def describe(self) -> Relation:
        """Each column's count, mean, standard deviation, least and greatest value, and median."""
        whole = self._query().renamed(self.alias)
        return self._then(statistics.described(whole, self._runner().fields(whole)))

    def value_counts(self, expression: str, groups: str = "") -> Relation:
        return self.count(expression, groups or self._column(expression), "", self._column(expression))

    any_value, count, first, last = map(_aggregate, ("any_value", "count", "first", "last"))
    max, median, min, mode, product, sum = map(_aggregate, ("max", "median", "min", "mode", "product", "sum"))
    bool_and, bool_or, stddev_pop, var_pop = map(_aggregate, ("bool_and", "bool_or", "stddev_pop", "var_pop"))
    avg = mean = _aggregate("avg")
    std = stddev = stddev_samp = _aggregate("stddev_samp")
    var = variance = var_samp = _aggregate("var_samp")
    cume_dist, dense_rank, percent_rank = map(_window, ("cume_dist", "dense_rank", "percent_rank"))
    rank, row_number = map(_window, ("rank", "row_number"))
    quantile = quantile_disc = _quantile("quantile_disc")
    quantile_cont = _quantile("quantile_cont")
    arg_max, arg_min = map(_of_extreme, ("arg_max", "arg_min"))
    lag, lead = map(_of_neighbour, ("lag", "lead"))

    def apply(
        self,
        function_name: str,
        function_aggr: str,
        group_expr: str = "",
        function_parameter: str = "",
        projected_columns: str = "",
    ) -> Relation:
        """Any aggregate, as `sum` is applied. `function_parameter` is its further arguments, as SQL."""
        more = function_parameter and f", {spelling.fragment(function_parameter)}"
        function = spelling.option_name(function_name)
        return self._applied(function, function_aggr, more, group_expr, "", projected_columns)

    def string_agg(
        self,
        expression: str,
        sep: str = ",",
        groups: str = "",
        window_spec: str = "",
        projected_columns: str = "",
    ) -> Relation:
        more = f", {spelling.value_of(sep)}"
        return self._applied("string_agg", expression, more, groups, window_spec, projected_columns)

    # Statements, which run at once

    def create(self, table_name: str) -> None:
        self._runner().run(self._query(), f"CREATE TABLE {spelling.qualified(table_name)} AS ")

    def insert_into(self, table_name: str) -> None:
        self._runner().run(self._query(), f"INSERT INTO {spelling.qualified(table_name)} ")

    def insert(self, values: Sequence[object]) -> None:
        """Adds one row to the table that this relation is."""
        if not (table := self._query().table):
            raise InvalidInputError("only a relation that table() gave can take a row")
        self._runner().run(queries.of_source(f"(VALUES {spelling.row_of(values)})"), f"INSERT INTO {table} ")

    def create_view(self, view_name: str, replace: bool = True) -> Relation:
        """Of its query. One that reads a frame lasts only as long as the connection."""
        self._runner().create_view(view_name, self._query(), bool(replace))
        return self

    def write_csv(self, file_name: str | os.PathLike[str], **options: object) -> None:
        self._runner().run(self._query(), "COPY (", f") {files.copy_target('csv', file_name, options)}")

    def write_parquet(self, file_name: str | os.PathLike[str], **options: object) -> None:
        self._runner().run(self._query(), "COPY (", f") {files.copy_target('parquet', file_name, options)}")

    to_table, to_view, to_csv, to_parquet = create, create_view, write_csv, write_parquet

    def explain(self, type: str = "standard") -> str:
        if (kind := str(type).lower()) not in ("standard", "analyze"):
            raise InvalidInputError(f"type must be 'standard' or 'analyze', not {type!r}")
        before = "EXPLAIN ANALYZE " if kind == "analyze" else "EXPLAIN "
        return formats.plan_text(self._runner().run(self._query(), before))

    def sql_query(self) -> str:
        return self._query().definition("", self._runner().query_in).sql

    # Its rows

    def execute(self) -> Relation:
        """Runs it now, for the `fetch` methods that give tuples."""
        self._place = Place(self._rows())
        return self

    def fetchone(self) -> Row | None:
        """The next row, or None after the last."""
        return next(iter(self.fetchmany(1)), None)

    def fetchmany(self, size: int = 1) -> list[Row]:
        self._place = self._place or Place(self._rows())
        return self._place.tuples(size)

    def fetchall(self) -> list[Row]:
        """The rows not yet fetched. Fetching then starts again from the first."""
        place, self._place = self._place, None
        return place.tuples() if place else list(conversion.tuples(self._rows()))

    def fetch_df_chunk(self, vectors_per_chunk: int = 1, *, date_as_object: bool = False) -> pandas.DataFrame:
        """The next 2,048 rows, times `vectors_per_chunk`."""
        self._place = self._place or Place(self._rows())
        return conversion.pandas_frame(self._place.part(vectors_per_chunk * CHUNK_ROWS), date_as_object)

    def close(self) -> None:
        """Fetching starts again from the first row."""
        self._place = None

    def to_arrow(self, batch_size: int = BATCH_ROWS) -> pa.Table:
        return conversion.arrow_table(self._rows())

    def to_arrow_reader(
        self, batch_size: int = BATCH_ROWS, *, rows_per_batch: int = 0
    ) -> pa.RecordBatchReader:
        return conversion.arrow_reader(self._rows(), rows_per_batch or batch_size)

    def to_pandas(self, *, date_as_object: bool = False) -> pandas.DataFrame:
        """Decimals and HUGEINTs become floats, unless they pass 2 ** 53, where floats skip whole numbers.

        Integers and booleans with NULLs are masked.
        """
        return conversion.pandas_frame(self._rows(), date_as_object)

    def to_polars(self, batch_size: int = BATCH_ROWS, *, lazy: bool = False) -> Any:
        frame = conversion.polars_frame(self._rows())
        return frame.lazy() if lazy else frame

    def fetchnumpy(self) -> dict[str, Any]:
        """An array for each column, which is masked if it has NULLs."""
        return conversion.numpy_columns(self._rows())

    df = fetchdf = fetch_df = to_df = to_pandas
    arrow = fetch_arrow_reader = fetch_record_batch = record_batch = to_arrow_reader
    fetch_arrow_table = to_arrow_table = to_arrow
    pl = to_polars

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Many rows are converted a batch at a time, as their reader asks."""
        return conversion.arrow_stream(self._rows(), requested_schema)

    def __iter__(self) -> Iterator[Row]:
        return conversion.tuples(self._rows())

    def show(
        self, max_rows: int | None = None, *, max_width: int | None = None, max_col_width: int | None = None
    ) -> None:
        """Prints the table, leaving out rows past `max_rows`, and columns to fit `max_width`."""
        rows = _SHOWN_ROWS if max_rows is None else max(max_rows, 0)
        if max_width and not max_col_width:
            lines = formats.screen_lines(self._shown(rows), rows, max_width)
        else:
            lines = formats.table_lines(self._shown(rows), rows, max_col_width or _SHOWN_WIDTH)
        for line in lines:
            print(line)

    def __repr__(self) -> str:
        return "\n".join(formats.table_lines(self._shown(_SHOWN_ROWS), _SHOWN_ROWS, _SHOWN_WIDTH))

    def _repr_html_(self) -> str | None:
        """What a notebook shows; None makes it use `repr`. A page is framed to keep its styles to itself."""
        if formats.is_page(answer := self._shown(_SHOWN_ROWS)):
            page = html.escape(formats.plan_text(answer))
            return f'<iframe sandbox style="width:100%;height:720px;border:0" srcdoc="{page}"></iframe>'
        if answer.kind in (AnswerKind.PLAN, AnswerKind.NOTHING):
            return None
        return formats.html_table(answer, _SHOWN_ROWS, _SHOWN_WIDTH)

    def _runner(self) -> RelationRunner:
        return self._connection()._relations()

    def _connection(self) -> Owner:
        if self._owner is None:
            raise InvalidInputError("this result has no connection", hint="Give it to one's from_df().")
        return self._owner

    def _then(self, query: Query) -> Relation:
        return Relation(self._connection(), query, CallersVariables(self._runner().session))

    def _combined(self, operator: str, other: object) -> Relation:
        return Relation(self._connection(), self._query().combined(operator, self._runner().query_of(other)))

    def _column(self, item: object) -> str:
        """A column's name needs no quotes."""
        return spelling.name_of(str(item)) if item in self._column_names() else spelling.fragment(item)

    def _listed(self, items: Sequence[object]) -> str:
        return spelling.fragment(items[0]) if len(items) == 1 else ", ".join(map(self._column, items))

    def _applied(
        self, function: str, expression: str, more: str, groups: str, window: str, projected: str
    ) -> Relation:
        if groups and window:
            raise InvalidInputError("give groups or a window, not both")
        arguments = [expression] if expression in self._column_names() else spelling.items(expression)
        over = window and f" {spelling.fragment(window)}"
        calls = [f"{function}({self._column(argument)}{more}){over}" for argument in arguments]
        items = ", ".join([spelling.fragment(projected), *calls] if projected else calls)
        return self.project(items) if window else self.aggregate(items, groups)

    histogram, list = map(_aggregate, ("histogram", "list"))  # last, since it hides the type `list`


DuckDBPyRelation = Relation


def _is_name(key: str) -> bool:
    if key.isidentifier():
        return key.lower() not in ("true", "false")
    return len(key) > 2 and key[0] == key[-1] == '"' and '"' not in key[1:-1].replace('""', "")

"""The rows that a statement returned."""

from __future__ import annotations

import datetime as dt
import html
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib import import_module
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from oncedb.columns.arrow import to_arrow
from oncedb.columns.arrow_buffers import floats_of
from oncedb.columns.datum import to_datums, to_python
from oncedb.columns.integers import extremes, zero_nulls
from oncedb.columns.refined import as_base
from oncedb.columns.sizes import pieces, python_pieces
from oncedb.columns.vectors import Array, Flat, Vector
from oncedb.datatypes.moments import INFINITY
from oncedb.datatypes.types import BIGINT, Form, Kind
from oncedb.errors import ConversionError, Error, InvalidInputError
from oncedb.loading import deferred, pa
from oncedb.plan.guarantees import Guarantee
from oncedb.session.answers import Answer, AnswerKind

if TYPE_CHECKING:
    import pandas
    import polars

    from oncedb import formats
    from oncedb.execution import spelling
else:
    formats, spelling = deferred("oncedb.formats"), deferred("oncedb.execution.spelling")

Row = tuple[Any, ...]
Convert = Callable[[Vector], "pa.Array"]

_FEW_ROWS = 128  # not worth measuring
_ARROW_BYTES = 1 << 22
_WHOLE_IN_FLOAT = 2**53
_SHOWN_ROWS, _SHOWN_WIDTH = 40, 60
_NUMPY_UNITS = {Kind.DATE: "datetime64[D]", Kind.TIMESTAMP: "datetime64[us]"}
_PYTHON_MOMENTS: dict[Kind, Array] = {  # the least and the greatest
    kind: np.array([dt.datetime.min, dt.datetime.max], _NUMPY_UNITS.get(kind, "datetime64[us]")).view(
        np.int64
    )
    for kind in INFINITY
    if kind is not Kind.TIMESTAMP_NS
}


class Result:
    """Complete and unchanging: it can be read many times, and after its connection has closed.

    Only the `fetch` methods keep a place.
    """

    __slots__ = ("_answer", "_unfetched")

    def __init__(self, answer: Answer) -> None:
        self._answer = answer
        self._unfetched: Iterator[Row] | None = None

    @property
    def error(self) -> Error | None:
        """None, unless it stands for a query of a batch that failed."""
        return None

    @property
    def columns(self) -> list[str]:
        return list(self._answer.names)

    @property
    def types(self) -> list[str]:
        """The SQL type of each column, such as `DECIMAL(15,2)`."""
        return [str(vector.type) for vector in self._answer.relation.vectors]

    @property
    def guarantee(self) -> Guarantee:
        """Exact, unless the query stated an `error` in a workload and was answered from a sketch."""
        return self._answer.guarantee

    def fetchone(self) -> Row | None:
        """The next row, or None after the last."""
        return next(iter(self.fetchmany(1)), None)

    def fetchmany(self, size: int = 1) -> list[Row]:
        self._unfetched = self._unfetched or iter(self)
        return list(islice(self._unfetched, max(size, 0)))

    def fetchall(self) -> list[Row]:
        """The rows not yet fetched. Fetching then starts again from the first."""
        rows, self._unfetched = self._unfetched or iter(self), None
        return list(rows)

    def show(self, max_rows: int = _SHOWN_ROWS) -> None:
        """Prints the table, leaving out the rows in the middle past `max_rows`."""
        for line in formats.table_lines(self._answer, max(max_rows, 0), _SHOWN_WIDTH):
            print(line)

    def to_arrow(self) -> pa.Table:
        arrays = list(map(self._to_arrow, self._answer.relation.vectors))
        return pa.Table.from_arrays(arrays, names=self._answer.names)

    def _to_arrow(self, vector: Vector) -> pa.Array:
        return spelling.arrow_array(vector, self._answer.threads)

    def to_pandas(self) -> pandas.DataFrame:
        """Decimals and HUGEINTs become floats, unless they pass 2 ** 53, where floats skip whole numbers.

        Integers and booleans with NULLs are masked.
        """
        pd = _optional("pandas")
        return pd.DataFrame(self._frame_columns(partial(_pandas_column, pd, self._to_arrow)), copy=False)

    def to_polars(self) -> polars.DataFrame:
        pl = _optional("polars")
        columns = self._frame_columns(
            lambda v: pl.Series(_frame_array(self._to_arrow, v)), pl.exceptions.PolarsError
        )
        return pl.DataFrame(columns)

    df, pl = to_pandas, to_polars  # as DuckDB names them

    def _frame_columns(self, convert: Callable[[Vector], Any], *failures: type[Exception]) -> dict[str, Any]:
        columns = {}
        for name, vector in zip(
            formats.distinct_names(self.columns), self._answer.relation.vectors, strict=True
        ):
            try:
                columns[name] = convert(vector)
            except (pa.ArrowException, ValueError, OverflowError, *failures) as error:
                message = f'a data frame cannot hold the column "{name}", of type {vector.type}: {error}'
                raise ConversionError(message, hint="Cast it, as to VARCHAR.") from error
        return columns

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """A large result is converted a batch at a time, as its reader asks."""
        names, relation = self._answer.names, self._answer.relation
        batches = (
            pa.RecordBatch.from_arrays(list(map(to_arrow, piece.vectors)), names=names)
            for piece in pieces(relation, _ARROW_BYTES)
        )
        first = next(batches)
        if len(first) == relation.rows:
            return pa.Table.from_batches([first]).__arrow_c_stream__(requested_schema)
        reader = pa.RecordBatchReader.from_batches(first.schema, chain([first], batches))
        return reader.__arrow_c_stream__(requested_schema)

    def __iter__(self) -> Iterator[Row]:
        if (relation := self._answer.relation).rows <= _FEW_ROWS:
            return _python_rows(relation.vectors)
        return chain.from_iterable(_python_rows(piece.vectors) for piece in python_pieces(relation))

    def __len__(self) -> int:
        return self._answer.relation.rows

    def __repr__(self) -> str:
        return "\n".join(formats.table_lines(self._answer, _SHOWN_ROWS, _SHOWN_WIDTH))

    def _repr_html_(self) -> str | None:
        """What a notebook shows; None makes it use `repr`. A page is framed to keep its styles to itself."""
        if formats.is_page(self._answer):
            page = html.escape(formats.plan_text(self._answer))
            return f'<iframe sandbox style="width:100%;height:720px;border:0" srcdoc="{page}"></iframe>'
        if self._answer.kind in (AnswerKind.PLAN, AnswerKind.NOTHING):
            return None
        return formats.html_table(self._answer, _SHOWN_ROWS, _SHOWN_WIDTH)


class Failure(Result):
    """The result of a query that failed within a batch. Any way of reading it raises the error."""

    __slots__ = ("_error",)

    def __init__(self, error: Error) -> None:
        self._error = error

    @property
    def error(self) -> Error:
        return self._error

    def __getattr__(self, name: str) -> NoReturn:
        raise self._error if name in Result.__slots__ else AttributeError(name)

    def __repr__(self) -> str:
        return f"{type(self._error).__name__}: {self._error}"

    def _repr_html_(self) -> None:
        return None


def _python_rows(vectors: Sequence[Vector]) -> Iterator[Row]:
    return zip(*map(_python_values, vectors), strict=True)


def _python_values(vector: Vector) -> list[Any]:
    vector = vector if vector.type.kind is Kind.UUID else as_base(vector)
    type = vector.type
    if type.kind in _NUMPY_UNITS and len(vector) > 16 and (moments := _moments(vector)):
        return moments
    values = to_datums(vector)
    if type.is_integer or type.form in (Form.FLOAT, Form.BOOL) or type.kind in (Kind.VARCHAR, Kind.BLOB):
        return values
    return [None if value is None else to_python(value, type) for value in values]


def _moments(vector: Vector) -> list[Any] | None:
    """Dates or timestamps, converted by NumPy. None unless Python can hold them all."""
    assert isinstance(vector, Flat)
    least, greatest = _PYTHON_MOMENTS[vector.type.kind]
    if vector.data.min() < least or vector.data.max() > greatest:
        return None
    moments = vector.data.astype(np.int64).view(_NUMPY_UNITS[vector.type.kind])
    if vector.valid is not None:
        moments[vector.valid == 0] = None
    return list(moments.tolist())


def _frame_array(convert: Convert, vector: Vector) -> pa.Array:
    """Data frames have neither intervals nor infinite moments, so those become what `fetchall` gives."""
    kind = vector.type.kind
    if kind is Kind.INTERVAL:
        return pa.array(_python_values(vector), pa.duration("us"))
    if kind in _PYTHON_MOMENTS and isinstance(vector, Flat):
        infinite = np.abs(vector.data.astype(np.int64)) == INFINITY[kind]
        if infinite.any():
            data = np.where(infinite, np.clip(vector.data, *_PYTHON_MOMENTS[kind]), vector.data)
            vector = Flat(vector.type, data, vector.valid)
    return convert(vector)


def _pandas_column(pd: Any, convert: Convert, vector: Vector) -> Any:
    if vector.type.kind is Kind.UUID or vector.type.includes(Kind.MAP) or vector.type.has_union:
        return pd.Series(_python_values(vector), dtype=object)
    array = _frame_array(convert, vector)
    if pa.types.is_decimal(array.type):
        assert isinstance(vector, Flat)
        low, high = extremes(zero_nulls(vector.data, vector.valid)) if len(vector) else (0, 0)
        if max(-low, high) <= _WHOLE_IN_FLOAT * 10**vector.type.scale:
            array = floats_of(array, pa.float64())
        elif vector.type.scale == 0 and BIGINT.bounds[0] <= low and high <= BIGINT.bounds[1]:
            array = array.cast(pa.int64())
        else:
            return pd.Series(_python_values(vector), dtype=object)
    if pa.types.is_date(array.type):
        array = array.cast(pa.timestamp("us"))
    elif array.null_count and (pa.types.is_integer(array.type) or pa.types.is_boolean(array.type)):
        name = str(array.type).replace("uint", "UInt").replace("int", "Int").replace("bool", "boolean")
        return array.to_pandas(types_mapper=lambda _: pd.api.types.pandas_dtype(name)).copy()
    # Arrow's memory is read-only, and people write to data frames. A NULL would turn a list's ints to floats.
    return array.to_pandas(integer_object_nulls=True).copy()


def _optional(module: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise InvalidInputError(f"{module} is not installed", hint=f"Run: pip install {module}") from None

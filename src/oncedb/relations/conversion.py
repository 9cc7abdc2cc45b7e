"""An answer as Python's tuples, as Arrow, as NumPy arrays or as a data frame."""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from itertools import chain, compress, count, islice
from typing import TYPE_CHECKING, Any

import numpy as np

from oncedb.columns.arrow import to_arrow
from oncedb.columns.arrow_buffers import floats_of
from oncedb.columns.datum import to_datums, to_python
from oncedb.columns.integers import extremes, zero_nulls
from oncedb.columns.refined import as_base
from oncedb.columns.sizes import picked, pieces, python_pieces
from oncedb.columns.vectors import Array, Flat, Vector
from oncedb.datatypes.moments import INFINITY
from oncedb.datatypes.types import BIGINT, Form, Kind
from oncedb.errors import ConversionError, InvalidInputError
from oncedb.loading import deferred, pa
from oncedb.session.answers import Answer

if TYPE_CHECKING:
    import pandas
    import polars

    from oncedb import formats
    from oncedb.execution import spelling
else:
    formats, spelling = deferred("oncedb.formats"), deferred("oncedb.execution.spelling")

Row = tuple[Any, ...]
Convert = Callable[[Vector], "pa.Array"]

BATCH_ROWS = 131_072
CHUNK_ROWS = 2048
_FEW_ROWS = 128  # not worth measuring
_ARROW_BYTES = 1 << 22
_WHOLE_IN_FLOAT = 2**53
_NUMPY_UNITS = {Kind.DATE: "datetime64[D]", Kind.TIMESTAMP: "datetime64[us]"}
_PYTHON_MOMENTS: dict[Kind, Array] = {  # the least and the greatest
    kind: np.array([dt.datetime.min, dt.datetime.max], _NUMPY_UNITS.get(kind, "datetime64[us]")).view(
        np.int64
    )
    for kind in INFINITY
    if kind is not Kind.TIMESTAMP_NS
}


class Place:
    """How far an answer's rows have been fetched."""

    __slots__ = ("_numbers", "_rows", "_start", "answer")

    def __init__(self, answer: Answer) -> None:
        self.answer, self._start = answer, 0
        self._rows: Iterator[Row] | None = None

    def __iter__(self) -> Iterator[Row]:
        if self._rows is None:
            self._numbers = count(self._start + 1)  # `compress` draws one for each row, with no Python code
            self._rows = compress(tuples(_sliced(self.answer, self._start, None)), self._numbers)
        return self._rows

    def tuples(self, size: int | None = None) -> list[Row]:
        """The next so many, or all that are left."""
        return list(self if size is None else islice(self, max(size, 0)))

    def part(self, size: int | None = None) -> Answer:
        """Likewise, for another conversion."""
        start = self._start if self._rows is None else next(self._numbers) - 1
        part = _sliced(self.answer, start, None if size is None else start + max(size, 0))
        self._start, self._rows = start + part.relation.rows, None
        return part


def _sliced(answer: Answer, start: int, stop: int | None) -> Answer:
    if not start and stop is None:
        return answer
    return replace(answer, relation=picked(answer.relation, slice(start, stop)))


def tuples(answer: Answer) -> Iterator[Row]:
    if (relation := answer.relation).rows <= _FEW_ROWS:
        return _python_rows(relation.vectors)
    return chain.from_iterable(_python_rows(piece.vectors) for piece in python_pieces(relation))


def arrow_table(answer: Answer) -> pa.Table:
    return pa.Table.from_arrays(list(map(_converter(answer), answer.relation.vectors)), names=answer.names)


def arrow_reader(answer: Answer, batch_size: int) -> pa.RecordBatchReader:
    """Each batch is converted when its reader asks."""
    if not isinstance(batch_size, int | np.integer) or batch_size < 1:
        raise InvalidInputError(f"a batch must have one row or more, not {batch_size!r}")
    starts = range(0, max(answer.relation.rows, 1), batch_size)
    batches = (_batch(answer, _sliced(answer, at, at + batch_size).relation.vectors) for at in starts)
    first = next(batches)
    return pa.RecordBatchReader.from_batches(first.schema, chain([first] if len(first) else [], batches))


def arrow_stream(answer: Answer, requested_schema: object) -> object:
    batches = (_batch(answer, piece.vectors) for piece in pieces(answer.relation, _ARROW_BYTES))
    first = next(batches)
    if len(first) == answer.relation.rows:
        return pa.Table.from_batches([first]).__arrow_c_stream__(requested_schema)
    reader = pa.RecordBatchReader.from_batches(first.schema, chain([first], batches))
    return reader.__arrow_c_stream__(requested_schema)


def numpy_columns(answer: Answer) -> dict[str, Any]:
    return _frame_columns(answer, partial(_numpy_column, _converter(answer)))


def pandas_frame(answer: Answer, date_as_object: bool) -> pandas.DataFrame:
    pd = _optional("pandas")
    convert = partial(_pandas_column, pd, _converter(answer), date_as_object)
    return pd.DataFrame(_frame_columns(answer, convert), copy=False)


def polars_frame(answer: Answer) -> polars.DataFrame:
    pl, convert = _optional("polars"), _converter(answer)
    columns = _frame_columns(answer, lambda v: pl.Series(_frame_array(convert, v)), pl.exceptions.PolarsError)
    return pl.DataFrame(columns)


def _batch(answer: Answer, vectors: Sequence[Vector]) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays(list(map(to_arrow, vectors)), names=answer.names)


def _converter(answer: Answer) -> Convert:
    return lambda vector: spelling.arrow_array(vector, answer.threads)


def _frame_columns(
    answer: Answer, convert: Callable[[Vector], Any], *failures: type[Exception]
) -> dict[str, Any]:
    columns = {}
    for name, vector in zip(formats.distinct_names(answer.names), answer.relation.vectors, strict=True):
        try:
            columns[name] = convert(vector)
        except (pa.ArrowException, ValueError, OverflowError, *failures) as error:
            message = f'a data frame cannot hold the column "{name}", of type {vector.type}: {error}'
            raise ConversionError(message, hint="Cast it, as to VARCHAR.") from error
    return columns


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


def _machine_array(convert: Convert, vector: Vector) -> pa.Array | None:
    """With decimals and dates in types that NumPy has. None if only Python's objects can hold the values."""
    if vector.type.kind is Kind.UUID or vector.type.includes(Kind.MAP) or vector.type.is_limited:
        return None
    array = _frame_array(convert, vector)
    if pa.types.is_decimal(array.type):
        assert isinstance(vector, Flat)
        low, high = extremes(zero_nulls(vector.data, vector.valid)) if len(vector) else (0, 0)
        if max(-low, high) <= _WHOLE_IN_FLOAT * 10**vector.type.scale:
            return floats_of(array, pa.float64())
        fits = vector.type.scale == 0 and BIGINT.bounds[0] <= low and high <= BIGINT.bounds[1]
        return array.cast(pa.int64()) if fits else None
    return array.cast(pa.timestamp("us")) if pa.types.is_date(array.type) else array


def _numpy_column(convert: Convert, vector: Vector) -> Any:
    array = _machine_array(convert, vector)
    if array is None or vector.type.is_nested or pa.types.is_dictionary(array.type):
        values = np.fromiter(_python_values(vector), object, len(vector))
        missing = np.fromiter((value is None for value in values), bool, len(values))
    else:
        missing = array.is_null().to_numpy(zero_copy_only=False)
        if pa.types.is_integer(array.type) or pa.types.is_boolean(array.type):
            array = array.fill_null(pa.scalar(0).cast(array.type))  # or it would become floats
        values = array.to_numpy(zero_copy_only=False).copy()
    return np.ma.masked_array(values, missing) if missing.any() else values


def _pandas_column(pd: Any, convert: Convert, date_as_object: bool, vector: Vector) -> Any:
    as_objects = date_as_object and vector.type.kind is Kind.DATE
    if as_objects or (array := _machine_array(convert, vector)) is None:
        return pd.Series(_python_values(vector), dtype=object)
    if array.null_count and (pa.types.is_integer(array.type) or pa.types.is_boolean(array.type)):
        name = str(array.type).replace("uint", "UInt").replace("int", "Int").replace("bool", "boolean")
        return array.to_pandas(types_mapper=lambda _: pd.api.types.pandas_dtype(name)).copy()
    # Arrow's memory is read-only, and people write to data frames. A NULL would turn a list's ints to floats.
    return array.to_pandas(integer_object_nulls=True).copy()


def _optional(module: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise InvalidInputError(f"{module} is not installed", hint=f"Run: pip install {module}") from None

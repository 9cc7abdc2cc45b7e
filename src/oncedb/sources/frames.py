"""Arrow tables, DataFrames, and anything else with the Arrow stream interface."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import pyarrow as pa

from oncedb.caching import cached_property
from oncedb.columns.arrow_types import UNITS
from oncedb.columns.gathering import to_text
from oncedb.columns.tables import Field, Restriction, Statistics
from oncedb.columns.vectors import Relation, Vector
from oncedb.datatypes.types import TIMESTAMP, VARCHAR, Kind, enum_of
from oncedb.errors import InvalidInputError
from oncedb.functions.nested.list_rules import check_maps
from oncedb.sources.objects import array_of_objects
from oncedb.sources.source import MORSEL_ROWS, Source, fields_of


class FrameSource(Source):
    """The data is taken once, sharing its memory where Arrow can, so even a stream can be read again.

    A pandas index is left out, and pandas' NaN is NULL.
    """

    def __init__(self, data: object, name: str = "the data") -> None:
        self._table, refused = _as_table(data, name)
        if (pandas := sys.modules.get("pandas")) and isinstance(data, pandas.DataFrame):
            self._view = data.copy(deep=False)  # while it lasts, pandas copies a column before changing it
        fields, unreadable = fields_of(self._table.schema, name)
        self.fields, self._unreadable = (
            tuple(map(_refined, fields, self._table.columns)),
            unreadable | refused,
        )
        self.rows = self._table.num_rows
        self._is_fixed = isinstance(data, pa.Table | pa.RecordBatch) or type(data).__module__.startswith(
            "polars."
        )
        self._statistics = [Statistics(nullable=_has_nulls(column)) for column in self._table.columns]

    @cached_property
    def marks(self) -> tuple[str, ...] | None:
        return (os.urandom(16).hex(),) if self._is_fixed else None

    def statistics(self, field: int) -> Statistics:
        return self._statistics[field]

    def morsels(
        self, fields: Sequence[int], restrictions: Sequence[Restriction]
    ) -> Iterator[Callable[[], Relation] | None]:
        self._require_readable(fields)
        return (partial(self._read, fields, start) for start in range(0, self.rows, MORSEL_ROWS))

    def batches(self) -> Iterator[pa.RecordBatch]:
        self._require_readable(range(len(self.fields)))
        yield from self._table.to_batches(MORSEL_ROWS)

    def _vector(self, field: int, column: pa.Array | pa.ChunkedArray) -> Vector:
        """Arrow lets a map repeat a key."""
        vector = super()._vector(field, column)
        try:
            if vector.type.includes(Kind.MAP):
                check_maps(to_text(vector))
        except InvalidInputError as error:
            raise InvalidInputError(f'column "{self.fields[field].name}": {error.message}') from None
        return vector

    def _read(self, fields: Sequence[int], start: int) -> Relation:
        rows = min(MORSEL_ROWS, self.rows - start)
        return self._relation(fields, [self._table.column(f).slice(start, rows) for f in fields], rows)


def _as_table(data: object, name: str) -> tuple[pa.Table, dict[int, str]]:
    """Also, by position, why Arrow refused any columns."""
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    try:
        if isinstance(data, pa.Table):
            return data, {}
        if pandas is not None and isinstance(data, pandas.DataFrame):
            return _by_column(list(data.items()), partial(_from_pandas, pandas), name)
        if polars is not None and isinstance(data, polars.LazyFrame):
            data = data.collect() if polars.Object in data.collect_schema().dtypes() else data
        if polars is not None and isinstance(data, polars.DataFrame) and polars.Object in data.dtypes:
            return _by_column(list(data.to_dict().items()), partial(_from_polars, polars), name)
        if hasattr(data, "__arrow_c_stream__"):
            return pa.RecordBatchReader.from_stream(data).read_all(), {}
    except (pa.ArrowException, OSError, ValueError, TypeError, OverflowError) as error:
        raise InvalidInputError(f"cannot read {name} as a table: {error}") from error
    raise InvalidInputError(
        f"cannot read {name} as a table: it is a {type(data).__name__}",
        hint="Give a DataFrame, an Arrow table, or an object with __arrow_c_stream__.",
    )


def _by_column(
    columns: Sequence[tuple[object, Any]], convert: Callable[[Any], Any], name: str
) -> tuple[pa.Table, dict[int, str]]:
    arrays, refused = [], {}
    for position, (label, column) in enumerate(columns):
        try:
            arrays.append(convert(column))
        except (pa.ArrowException, ValueError, TypeError, OverflowError) as error:
            arrays.append(pa.nulls(len(column), pa.string()))
            refused[position] = f'column "{label}" of {name} has values of no one SQL type: {error}'
    return pa.Table.from_arrays(arrays, [str(label) for label, _ in columns]), refused


def _from_pandas(pandas: Any, column: Any) -> pa.Array | pa.ChunkedArray:
    is_coded = isinstance(column.dtype, pandas.CategoricalDtype)
    values = column.dtype.categories if is_coded else column
    if values.dtype == object and pandas.api.types.infer_dtype(values) != "string":
        return array_of_objects(column.tolist())
    return pa.array(column, from_pandas=True)


def _from_polars(polars: Any, column: Any) -> pa.Array | pa.ChunkedArray:
    """Polars would give the addresses of its objects."""
    return array_of_objects(column.to_list()) if column.dtype == polars.Object else column.to_arrow()


def _refined(field: Field, column: pa.ChunkedArray) -> Field:
    """A frame's timestamps keep their unit, and its ordered categories of text their order."""
    arrow = column.type
    if field.type == TIMESTAMP and pa.types.is_timestamp(arrow):
        return Field(
            field.name, next((type for type, unit in UNITS.items() if unit == arrow.unit), TIMESTAMP)
        )
    if field.type == VARCHAR and pa.types.is_dictionary(arrow) and arrow.ordered and column.chunks:
        labels = column.chunks[0].dictionary
        if len(labels) and all(chunk.dictionary.equals(labels) for chunk in column.chunks):
            return Field(field.name, enum_of(dict.fromkeys(labels.drop_null().to_pylist())))
    return field


def _has_nulls(column: pa.ChunkedArray) -> bool:
    if column.null_count:
        return True
    return pa.types.is_dictionary(column.type) and any(chunk.dictionary.null_count for chunk in column.chunks)

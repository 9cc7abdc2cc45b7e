"""The rows that a statement returned."""

from __future__ import annotations

from collections.abc import Iterator
from importlib import import_module
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from oncedb.errors import InvalidInputError
from oncedb.formats import distinct_names, table_lines
from oncedb.plan.arrow import to_arrow
from oncedb.plan.datum import to_datums, to_python
from oncedb.plan.types import Form, Kind
from oncedb.plan.vectors import Vector
from oncedb.session.answers import Answer

if TYPE_CHECKING:
    import pandas
    import polars

Row = tuple[Any, ...]


class Result:
    """Complete and unchanging: it can be read many times, and after its connection has closed."""

    __slots__ = ("_answer",)

    def __init__(self, answer: Answer) -> None:
        self._answer = answer

    @property
    def columns(self) -> list[str]:
        return list(self._answer.names)

    @property
    def types(self) -> list[str]:
        """The SQL type of each column, such as `DECIMAL(15,2)`."""
        return [str(vector.type) for vector in self._answer.relation.vectors]

    def fetchall(self) -> list[Row]:
        return list(self)

    def to_arrow(self) -> pa.Table:
        arrays = [to_arrow(vector) for vector in self._answer.relation.vectors]
        return pa.Table.from_arrays(arrays, names=self._answer.names)

    def to_pandas(self) -> pandas.DataFrame:
        """As DuckDB's: decimals become floats, and integers and booleans with NULLs are masked."""
        pd = _optional("pandas")
        columns = [_pandas_column(pd, vector) for vector in self._answer.relation.vectors]
        return pd.DataFrame(dict(zip(distinct_names(self.columns), columns, strict=True)), copy=False)

    def to_polars(self) -> polars.DataFrame:
        pl = _optional("polars")
        arrays = map(_frame_array, self._answer.relation.vectors)
        return pl.DataFrame(pa.Table.from_arrays(list(arrays), names=distinct_names(self.columns)))

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.to_arrow().__arrow_c_stream__(requested_schema)

    def __iter__(self) -> Iterator[Row]:
        return zip(*map(_python_values, self._answer.relation.vectors), strict=True)

    def __len__(self) -> int:
        return self._answer.relation.rows

    def __repr__(self) -> str:
        return "\n".join(table_lines(self._answer, max_rows=40, max_width=60))


def _python_values(vector: Vector) -> list[Any]:
    type, values = vector.type, to_datums(vector)
    if type.is_integer or type.form is not Form.INT:
        return values
    return [None if value is None else to_python(value, type) for value in values]


def _frame_array(vector: Vector) -> pa.Array:
    """Data frames have durations, not intervals; a month is 30 days, as in `fetchall`."""
    if vector.type.kind is Kind.INTERVAL:
        return pa.array(_python_values(vector), pa.duration("us"))
    return to_arrow(vector)


def _pandas_column(pd: Any, vector: Vector) -> Any:
    array = _frame_array(vector)
    if pa.types.is_decimal(array.type):
        # Arrow's direct cast is not correctly rounded: it can turn 0.07 into 0.07000000000000001.
        array = array.cast(pa.large_string()).cast(pa.float64())
    elif pa.types.is_date(array.type):
        array = array.cast(pa.timestamp("us"))
    elif array.null_count and (pa.types.is_integer(array.type) or pa.types.is_boolean(array.type)):
        name = str(array.type).replace("uint", "UInt").replace("int", "Int").replace("bool", "boolean")
        return array.to_pandas(types_mapper=lambda _: pd.api.types.pandas_dtype(name)).copy()
    return array.to_pandas().copy()  # Arrow's memory is read-only, and people write to data frames


def _optional(module: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise InvalidInputError(f"{module} is not installed", hint=f"Run: pip install {module}") from None

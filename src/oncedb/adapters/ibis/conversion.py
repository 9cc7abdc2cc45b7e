"""Values on their way between Ibis and OnceDB."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import pandas as pd
import pyarrow as pa
from ibis.backends.sql.datatypes import DuckDBType
from ibis.common.exceptions import IbisInputError
from ibis.expr.datatypes import DataType
from ibis.formats.pandas import PandasData
from ibis.formats.pyarrow import PyArrowData


def literal(value: object) -> str:
    """An option of a reader. A view cannot have parameters."""
    match value:
        case bool() | int() | float():
            return str(value)
        case str() | os.PathLike():
            return "'" + os.fsdecode(value).replace("'", "''") + "'"
        case DataType():
            return literal(DuckDBType.to_string(value))
        case Mapping():
            return "{" + ", ".join(f"{literal(key)}: {literal(each)}" for key, each in value.items()) + "}"
        case list() | tuple():
            return "[" + ", ".join(map(literal, value)) + "]"
    raise IbisInputError(f"an option cannot be {value!r}")


def conformed(table: pa.Table, schema: Any) -> pa.Table:
    """With the types that Ibis expects, which may be narrower: to it, a sum of integers is no HUGEINT."""
    columns = list(map(_conformed, table.columns, schema.types))
    fields = (
        field.with_type(column.type) for field, column in zip(schema.to_pyarrow(), columns, strict=True)
    )
    return pa.Table.from_arrays(columns, schema=pa.schema(fields))


def _conformed(column: pa.ChunkedArray, type: Any) -> pa.ChunkedArray:
    """A column stays as it is if a cast would lose something, as of a sum past 64 bits."""
    try:
        return PyArrowData.convert_column(column, type)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return column


def frame(table: pa.Table, schema: Any) -> pd.DataFrame:
    """Ibis has nested values as Python's lists and dicts, and a missing one as None."""
    columns = {
        name: pd.Series(column.to_pylist(), dtype=object)
        if pa.types.is_nested(column.type)
        else column.to_pandas()
        for name, column in zip(schema.names, table.columns, strict=True)
    }
    return PandasData.convert_table(pd.DataFrame(columns), schema)
